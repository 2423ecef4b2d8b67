"""The cells that the Gaussian leaves in doubt, and what the sorted methods make of their rows."""

from typing import NamedTuple

import numpy as np

from fastsmooth._dask.chunks import Chunks, usable_rows
from fastsmooth._dask.settling import Findings, Needs
from fastsmooth._dask.summary import NO_MARKS, Summary, stretch_for
from fastsmooth._dask.zones import RAW, around
from fastsmooth._engine.arrays import concatenated_ranges
from fastsmooth._engine.gaussian import Cells, run_bounds, runs_in, with_neighbors
from fastsmooth._engine.ordering import sites_of
from fastsmooth._engine.problem import Rows, Target, Window
from fastsmooth._engine.runtime import Flags, Floats, Indices, is_present
from fastsmooth._engine.solving import TALLY_SIZE, scored_rows_of
from fastsmooth._engine.sweep import tally_in_order
from fastsmooth._engine.tolerances import SCORE_ERROR_LIMIT, VALUE_PROMISE


def near_points(points: Floats, window: Window) -> Needs:
    """Return what a digest needs in order to serve these sorted points."""
    return Needs(around(points, points, window.radius + window.h, stretch_for(window.h)))


class Doubts(NamedTuple):
    """The cells whose rows are doubted, for one window and target."""

    cells: Cells
    bounds: Indices  # These are the `run_bounds` of the doubted cells.
    window: Window
    target: Target
    refits: bool  # Loo residuals are wanted, and a lone row's come from its nearest neighbours.
    beside: Indices  # For refits, these bounds also take in the next occupied cell on each side.

    def _ranges(self, bounds: Indices) -> tuple[Floats, Floats]:
        """Return the least and the greatest x of each run of cells."""
        per_x, first, size = self.cells
        x = (first + bounds - 0.5) / per_x
        x[bounds <= 0], x[bounds >= size] = -np.inf, np.inf
        return x[0::2], x[1::2]

    def needs(self, chunks: Chunks, margin: float = 0.0) -> Needs:
        """Return the zones for these rows. They also suit any h within the share `margin`."""
        h = self.window.h
        reach = (1 + margin) * (self.window.radius + h) + self.refits * chunks.tie_reach
        near = around(*self._ranges(self.beside), reach, stretch_for(h / (1 + margin)))
        return Needs(near, around(*self._ranges(self.bounds), h * (1e-6 + 2 * margin), RAW))

    def _among(self, rows: Rows) -> Rows:
        """Return those of the sorted rows that lie in the doubted cells."""
        return rows.chosen(concatenated_ranges(*runs_in(rows.x, self.cells, self.bounds)))

    def _marks(self, summary: Summary, doubted: Rows, allowed: float) -> Floats:
        marks = summary.edge_marks(doubted.x, self.window, self.target, allowed)
        if not self.refits:
            return marks
        refitted = summary.refit_marks(usable_rows(doubted), self.window, self.target.degree)
        return np.hstack([marks, refitted])

    def examine(self, summary: Summary, rows: Rows) -> Findings:
        """Mark the blurred edges that would show in the values at the doubted rows."""
        return Findings(self._marks(summary, self._among(rows), VALUE_PROMISE))

    def tally(self, summary: Summary, rows: Rows) -> Findings:
        """Tally the doubted rows, among sorted rows that all take part, and mark their edges."""
        doubted = self._among(rows)
        if not (len(doubted.x) and summary.sites):
            return Findings(NO_MARKS, np.zeros(TALLY_SIZE))
        scored = scored_rows_of(sites_of(*doubted, tied=not is_present(doubted.w)))
        tally = tally_in_order(summary.sites, scored, self.window, self.target)
        return Findings(self._marks(summary, doubted, SCORE_ERROR_LIMIT), tally)


def doubts_in(
    cells: Cells,
    doubted: Flags,
    occupied: Flags | None,
    window: Window,
    target: Target,
    merged: int = 1,
) -> Doubts:
    """Return the `Doubts` from a flag for every `merged` cells. Only refits give `occupied`."""
    beside = doubted if occupied is None else with_neighbors(doubted, occupied)
    bounds, beside_bounds = merged * run_bounds(doubted), merged * run_bounds(beside)
    return Doubts(cells, bounds, window, target, occupied is not None, beside_bounds)


def tally_doubts(all_doubts: list[Doubts], summary: Summary, rows: Rows) -> Findings:
    """Return the marks of several bandwidths together, and a table with the tally of each."""
    rows = usable_rows(rows)
    marks, tallies = zip(*(doubts.tally(summary, rows) for doubts in all_doubts), strict=True)
    return Findings(np.hstack([NO_MARKS, *marks]), np.array(tallies))
