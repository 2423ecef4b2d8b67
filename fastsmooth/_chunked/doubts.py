"""The cells that the Gaussian leaves in doubt, and what the sorted methods make of their rows."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._chunked.chunks import Chunks, usable_rows
from fastsmooth._chunked.strays import NO_MARKS, Findings, Needs, Summary, marks_of
from fastsmooth._chunked.zones import RAW, around
from fastsmooth._engine.compiled import Flags, Floats, Indices
from fastsmooth._engine.gauss_cells import Cells, flips, runs_in
from fastsmooth._engine.gauss_pieces import with_neighbors
from fastsmooth._engine.in_order import estimate_span, tally_in_order
from fastsmooth._engine.indices import concatenated_ranges, runs_of
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Target, Window
from fastsmooth._engine.sites import Sites, sites_of
from fastsmooth._engine.tally import HIGH_LEVERAGE, TALLY_SIZE, groups_of
from fastsmooth._engine.thinning import allowed_in_fit

_STRETCH = 1 / 16  # of h at most: degree 9 matches the kernel across it, which leaves 6 for G
# How far an answer may move as the edges pass over two stretches. Proxies misplace a small part of
# the weight of one, so the error is well below this.
_FOR_VALUES, _FOR_SCORES, _FOR_WITNESS = 1e-9, 2.5e-8, 1e-7


def stretch_for(h: float) -> float:
    return math.ldexp(0.5, math.frexp(_STRETCH * h)[1])


def near_points(points: Floats, window: Window) -> Needs:
    """For sorted points."""
    return Needs(around(points, points, window.radius + window.h, stretch_for(window.h)))


def _moves(sites: Sites, points: Floats, window: Window, target: Target, allowed: float) -> Flags:
    """Whether the outputs depend on just where the edges are.

    A fit's change may cancel by chance, so the leverage's is always looked at too.
    """
    is_witness, step = target.last == FIT, stretch_for(window.h)
    target = target._replace(last=LEVERAGE)
    inner, outer = (
        estimate_span(sites, points, window._replace(radius=radius), target).reshape(
            -1, len(points)
        )
        for radius in (window.radius - step, window.radius + step)
    )
    bounds = (_FOR_WITNESS if is_witness else allowed) * np.abs(outer)
    if target.first == FIT:
        bounds[FIT] = allowed_in_fit(sites.rows, points, window, target, allowed)
    is_steady = (np.abs(inner - outer) <= bounds) | (np.isnan(inner) & np.isnan(outer))
    return np.asarray(~is_steady.all(axis=0))


def edge_marks(
    summary: Summary, points: Floats, window: Window, target: Target, allowed: float = _FOR_VALUES
) -> Floats:
    """Of the edges that are too blurred for the outputs at these sorted points."""
    points = runs_of(points)[0]
    blurred, edges = summary.blurred_edges(points, np.full(len(points), window.radius))
    if summary.sites and (some := blurred.any(axis=0)).any():
        blurred[:, some] &= _moves(summary.sites, points[some], window, target, allowed)
    return marks_of(points, edges, blurred)


def refit_marks(summary: Summary, rows: Rows, window: Window, degree: int) -> Floats:
    """Of the blurred edges of sorted rows that are fitted without themselves."""
    x, nearest = rows.x, summary.blurred_nearest(rows.x, window.radius)
    blurred, edges = summary.blurred_edges(x, np.full(len(x), window.radius))
    if summary.sites and (some := blurred.any(axis=0)).any():
        unit = estimate_span(summary.sites, x[some], window, Target(degree, 0, LEVERAGE, LEVERAGE))
        blurred[:, some] &= unit * (rows.w[some] if len(rows.w) else 1) > HIGH_LEVERAGE
    return np.hstack([marks_of(x, edges, blurred), nearest])


class Doubt(NamedTuple):
    """Runs of cells, given by their `flips`, whose rows are strays."""

    cells: Cells
    bounds: Indices
    window: Window
    target: Target
    refits: bool  # whether the errors of rows that are left out are wanted
    beside: Indices  # the same with the next occupied cells, if so

    def _ranges(self, bounds: Indices) -> tuple[Floats, Floats]:
        per_x, first, size = self.cells
        x = np.select(
            [bounds <= 0, bounds >= size], [-np.inf, np.inf], (first + bounds - 0.5) / per_x
        )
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

    def marks(self, summary: Summary, strays: Rows, allowed: float = _FOR_VALUES) -> Floats:
        marks = edge_marks(summary, strays.x, self.window, self.target, allowed)
        if not self.refits:
            return marks
        refitted = refit_marks(summary, usable_rows(strays), self.window, self.target.degree)
        return np.hstack([marks, refitted])

    def examine(self, summary: Summary, rows: Rows) -> Findings:
        return Findings(np.empty(0), self.marks(summary, self.among(rows)))

    def tally(self, summary: Summary, rows: Rows) -> Findings:
        """For sorted rows that all take part."""
        if not (len((strays := self.among(rows)).x) and summary.sites):
            return Findings(np.zeros(TALLY_SIZE))
        groups = groups_of(sites_of(*strays, tied=not len(strays.w)))
        tally = tally_in_order(summary.sites, groups, self.window, self.target)
        return Findings(tally, self.marks(summary, strays, _FOR_SCORES))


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
    bounds, beside_bounds = (merged * flips(own) for own in (marked, beside))
    return Doubt(cells, bounds, window, target, occupied is not None, beside_bounds)


def tally_doubts(doubts: list[Doubt], summary: Summary, rows: Rows) -> Findings:
    """With a row of values for each."""
    rows = usable_rows(rows)
    tallies, marks = zip(*(doubt.tally(summary, rows) for doubt in doubts), strict=True)
    return Findings(np.array(tallies), np.hstack([NO_MARKS, *marks]))
