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
    """For sorted points."""
    return Needs(around(points, points, window.radius + window.h, stretch_for(window.h)))


class Doubt(NamedTuple):
    """Runs of cells, given by their `run_bounds`, whose rows are strays."""

    cells: Cells
    bounds: Indices
    window: Window
    target: Target
    refits: bool  # whether the errors of rows that are left out are wanted
    beside: Indices  # the same with the next occupied cells, if so

    def _ranges(self, bounds: Indices) -> tuple[Floats, Floats]:
        per_x, first, size = self.cells
        x = (first + bounds - 0.5) / per_x
        x[bounds <= 0], x[bounds >= size] = -np.inf, np.inf
        return x[0::2], x[1::2]

    def needs(self, chunks: Chunks, spare: float = 0.0) -> Needs:
        """With this share to `spare`, they may suit a neighbouring bandwidth too."""
        h = self.window.h
        reach = (1 + spare) * (self.window.radius + h) + self.refits * chunks.tie_reach
        near = around(*self._ranges(self.beside), reach, stretch_for(h / (1 + spare)))
        return Needs(near, around(*self._ranges(self.bounds), h * (1e-6 + 2 * spare), RAW))

    def among(self, rows: Rows) -> Rows:
        """The strays among sorted rows."""
        return rows.chosen(concatenated_ranges(*runs_in(rows.x, self.cells, self.bounds)))

    def marks(self, summary: Summary, strays: Rows, allowed: float = VALUE_PROMISE) -> Floats:
        marks = summary.edge_marks(strays.x, self.window, self.target, allowed)
        if not self.refits:
            return marks
        refitted = summary.refit_marks(usable_rows(strays), self.window, self.target.degree)
        return np.hstack([marks, refitted])

    def examine(self, summary: Summary, rows: Rows) -> Findings:
        return Findings(np.empty(0), self.marks(summary, self.among(rows)))

    def tally(self, summary: Summary, rows: Rows) -> Findings:
        """For sorted rows that all take part."""
        if not (len((strays := self.among(rows)).x) and summary.sites):
            return Findings(np.zeros(TALLY_SIZE))
        scored = scored_rows_of(sites_of(*strays, tied=not is_present(strays.w)))
        tally = tally_in_order(summary.sites, scored, self.window, self.target)
        return Findings(tally, self.marks(summary, strays, SCORE_ERROR_LIMIT))


def doubt_in(
    cells: Cells,
    marked: Flags,
    occupied: Flags | None,
    window: Window,
    target: Target,
    merged: int = 1,
) -> Doubt:
    """Each mark is for `merged` cells. Refits need to know which are `occupied`."""
    beside = marked if occupied is None else with_neighbors(marked, occupied)
    bounds, beside_bounds = (merged * run_bounds(own) for own in (marked, beside))
    return Doubt(cells, bounds, window, target, occupied is not None, beside_bounds)


def tally_doubts(doubts: list[Doubt], summary: Summary, rows: Rows) -> Findings:
    """With a row of values for each."""
    rows = usable_rows(rows)
    tallies, marks = zip(*(doubt.tally(summary, rows) for doubt in doubts), strict=True)
    return Findings(np.array(tallies), np.hstack([NO_MARKS, *marks]))
