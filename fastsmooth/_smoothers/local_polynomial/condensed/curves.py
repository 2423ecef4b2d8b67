"""The outputs at any points, each from the quickest method that is sure of it.

1. The cells' pieces serve nearly all points at a fixed h.
2. Uneven panels serve the others where they crowd together.
3. The few that are left are sorted, and solved one by one: on the cells' grid, or on a summary.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from fastsmooth._engine.arrays import NO_ROWS, require_sorted, require_unchanged
from fastsmooth._engine.gaussian import (
    Summary,
    Transformed,
    evaluate_cells,
    evaluate_panels,
    fit_panels,
    reach_of,
    solve_points,
    tally_pieces,
)
from fastsmooth._engine.ordering import order_points
from fastsmooth._engine.problem import ABSENT, Rows, Target, part_of, read_only
from fastsmooth._engine.runtime import (
    Flags,
    Floats,
    Indices,
    OutFloats,
    OutTable,
    is_present,
    run,
    stream_spans,
)
from fastsmooth._engine.solving import (
    TALLY_SIZE,
    LeftOut,
    RowOutputs,
    ScoredRows,
    loo_residuals,
    tally_with_refits,
)
from fastsmooth._io.reading import usable_in
from fastsmooth._smoothers.local_polynomial.condensed.on_summary import (
    Asked,
    left_out_on,
    marked_for_refits,
    outputs_on,
)
from fastsmooth._smoothers.local_polynomial.condensed.refining import (
    Refiner,
    Snapshot,
    TooCoarseError,
    attempt,
    merge_attempts,
    until_settled,
)
from fastsmooth._smoothers.local_polynomial.condensed.sources import (
    RowSource,
    TooFineError,
    merge_each,
)
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, bandwidths_at, typical_of
from fastsmooth.kernels import gaussian

_SAMPLED = 1 << 12  # This many of the points show where they crowd together.
# Panels need this many doubted points in all, and this many in each. Single points are far cheaper
# on the cells' grid, so the second figures are for a curve that has one.
_FEW_POINTS, _POINTS_PER_PANEL = (1 << 11, 1 << 14), (32, 128)
_MOSTLY = 1 / 16  # Unless this share of the points is doubted, they are copied out from the others.
_POINT_WORK = 12  # To sort and solve a point costs at least this many vectors of direct sums.


def _doubted(points: Floats, values: Floats) -> Indices:
    """Return the points that are not missing but have no value."""
    parts = run(lambda s: s.start + np.flatnonzero(np.isnan(values[s])), stream_spans(len(values)))
    found: Indices = np.concatenate([NO_ROWS, *parts])
    return found[~np.isnan(points[found])]


@dataclass(frozen=True)
class Curve:
    """One target of a Gaussian local polynomial. With a `Snapshot`, it can be pickled.

    Without `press`, its tallies may have any value for that sum. If it is `cells_only`, it raises
    TooFineError at the first doubt.
    """

    h: Bandwidth
    target: Target
    transformed: Transformed | None
    summaries: Refiner | Snapshot
    press: bool = True
    cells_only: bool = False

    @property
    def few_points(self) -> int:
        """Panels need this many doubted points."""
        return _FEW_POINTS[self.transformed is not None]

    @property
    def sizes_guide(self) -> Rows | None:
        """The rows whose y show how great an error in the fit may be."""
        return self.summaries.guide

    def solve_on(self, summary: Summary, asked: Asked, blurs: Floats | None) -> OutTable:
        """Return the outputs, or raise TooCoarseError."""
        return outputs_on(summary, asked, self.summaries.most_work, blurs)

    def _asked(self, x: Floats, h: Floats) -> Asked:
        window = Form(self.target.degree, gaussian, neighbors=0).window(self.h)
        return Asked(read_only(x), read_only(h), window, self.target, not isinstance(self.h, float))

    def _singly(
        self, x: Floats, h: Floats, blurs: Floats | None = None, needs_refit: Flags | None = None
    ) -> OutTable:
        """Return the outputs at sorted points, and mark any rows there that need a refit."""
        if (is_tied := x[1:] == x[:-1]).any():
            is_first = np.append(True, ~is_tied)
            firsts, back = np.flatnonzero(is_first), is_first.cumsum() - 1
            marked = None if needs_refit is None else needs_refit[firsts]
            some_blurs = None if blurs is None else np.maximum.reduceat(blurs, firsts)
            table = self._singly(x[firsts], h[firsts], some_blurs, marked)
            if marked is not None and needs_refit is not None:
                needs_refit[:] = marked[back]
            return table[:, back]
        if self.transformed and not self.summaries.is_exact:
            table = solve_points(self.transformed, x)
        else:
            table = np.full((self.target.outputs, len(x)), math.nan)
        if not (rest := np.isnan(table[0])).any():
            return table
        marked = None if needs_refit is None else needs_refit[rest]
        if self.transformed and blurs is None and rest.sum() >= _FEW_POINTS[False]:
            # The grid was no help, so fewer points now make panels worth having.
            table[:, rest] = replace(self, transformed=None).outputs(read_only(x[rest]), marked)
        else:
            asked = self._asked(x[rest], h[rest])
            table[:, rest] = self._on_summary(asked, None if blurs is None else blurs[rest], marked)
        if needs_refit is not None:
            needs_refit[rest] = marked
        return table

    def _on_summary(
        self, asked: Asked, blurs: Floats | None, needs_refit: Flags | None
    ) -> OutTable:
        def solve(summary: Summary) -> OutTable:
            table = self.solve_on(summary, asked, blurs)
            if needs_refit is not None:
                marked = marked_for_refits(summary, asked)
                needs_refit[:] = False if marked is None else marked
            return table

        reach = reach_of(asked.x, asked.h) + (0.0 if blurs is None else blurs)
        return self.summaries.settle(solve, asked.x - reach, asked.x + reach)

    def _set_by_panels(self, points: Floats, bandwidths: Floats, table: OutTable) -> None:
        """Replace the table's NaNs wherever most points have one, and they crowd together."""
        has_grid, step = self.transformed is not None, len(points) // _SAMPLED | 1
        if len(points) < self.few_points:
            return
        picked = points[::step]
        sample = np.sort(picked[np.isnan(table[0, ::step]) & np.isfinite(picked)])
        if len(sample) < max(_MOSTLY * len(picked), self.few_points / step):
            return
        h_at = partial(bandwidths_at, self.h) if isinstance(self.h, float) else self.h.where_valid
        least, guide = max(_POINTS_PER_PANEL[has_grid] // step, 2), self.sizes_guide
        breaks = ABSENT if isinstance(self.h, float) else self.h.breaks
        solving = self._singly, self.target, guide
        if panels := fit_panels(sample, least, len(points), h_at, breaks, *solving):
            evaluate_panels(panels, points, bandwidths, table)

    def _set_doubted(
        self, points: Floats, bandwidths: Floats, table: OutTable, needs_refit: Flags | None
    ) -> None:
        """Replace the table's NaNs. A varying h gives the points' `bandwidths`."""
        self._set_by_panels(points, bandwidths, table)
        if not len(rest := _doubted(points, table[0])):
            return
        marked = None if needs_refit is None else np.zeros(len(rest), np.bool_)
        if self.few_points <= len(rest) < len(points) / 2:
            # A sample of these points alone shows more closely where they crowd.
            values = np.full((len(table), len(rest)), math.nan)
            self._set_doubted(read_only(points[rest]), part_of(bandwidths, rest), values, marked)
        else:
            is_dear = not is_present(bandwidths) and not self.summaries.is_exact
            if is_dear and _POINT_WORK * len(rest) > self.summaries.most_work + len(points):
                raise TooFineError
            ordered = order_points(points[rest])[1]
            require_unchanged(len(ordered.x) == len(rest))
            rest = rest[ordered.places(len(rest))]
            h = bandwidths[rest] if is_present(bandwidths) else bandwidths_at(self.h, ordered.x)
            values = self._singly(ordered.x, h, None, marked)
        table[:, rest] = values
        if needs_refit is not None:
            needs_refit[rest] = marked

    def outputs(self, points: Floats, needs_refit: Flags | None = None) -> OutTable:
        """Return a row of each output, with NaN where a point is missing or its window is empty.

        If the points are rows, it can mark those that need a refit whatever their leverage.
        """
        table = np.empty((self.target.outputs, len(points)))
        if self.transformed is None:
            run(lambda span: table[:, span].fill(math.nan), stream_spans(len(points)))
        elif evaluate_cells(self.transformed, points, table):
            return table
        if self.cells_only:
            raise TooFineError
        if len(points):
            bandwidths = ABSENT if isinstance(self.h, float) else self.h(points)
            self._set_doubted(points, bandwidths, table, needs_refit)
        return table

    def _leave_out(self, x: Floats) -> LeftOut:
        """Refit without the heaviest row at each of these distinct x, which are in any order."""
        order, left = x.argsort(), np.empty((len(LeftOut._fields), len(x)))
        require_sorted(x := read_only(x[order]))
        asked, most_work = self._asked(x, bandwidths_at(self.h, x)), self.summaries.most_work
        # PRESS predicts a lone row from the nearest rows, which may be anywhere.
        reach = math.inf if self.press else reach_of(x, asked.h)
        work = partial(left_out_on, asked=asked, most_work=most_work, press=self.press)
        left[:, order] = self.summaries.settle(work, x - reach, x + reach)
        return LeftOut(*left)

    def loo_residuals(self, rows: Rows) -> OutFloats:
        """Return y less the fit without the row, for rows that may have holes."""
        needs_refit, usable = np.zeros(len(rows.x), np.bool_), usable_in(rows)
        fitted, leverage = self.outputs(rows.x, needs_refit)
        leverage[~usable] = 0
        if is_present(rows.w):
            np.multiply(leverage, rows.w, out=leverage, where=usable)

        def refit(chosen: Indices) -> Floats:
            return self._leave_out(rows.x[chosen]).loo_residuals

        return loo_residuals(rows.y, fitted, leverage, refit, needs_refit & usable)

    def tally(self, scored: ScoredRows) -> OutFloats:
        """Return the tally of those of these rows that take part and are not widened."""
        h = typical_of(self.h)
        if self.transformed is None:
            tally, unscored = np.zeros(TALLY_SIZE), usable_in(scored.rows)
        else:
            tally, marked = tally_pieces(self.transformed, scored, h)
            if marked is None:
                return tally
            if self.cells_only:
                raise TooFineError
            unscored = marked & usable_in(scored.rows)
        if is_present(scored.floors):
            unscored &= scored.floors <= h
        if not len(chosen := np.flatnonzero(unscored)):
            return tally
        rest = scored._replace(floors=ABSENT)
        rest = rest if len(chosen) == len(unscored) else rest.part(chosen)
        x, needs_refit = rest.rows.x, np.zeros(len(chosen), np.bool_)
        del chosen
        outputs = RowOutputs(self.outputs(x, needs_refit).ravel(), needs_refit)
        return tally + tally_with_refits(
            rest, outputs, self.target, lambda k: self._leave_out(x[k])
        )


def _attempt_each[T](
    work: Callable[[Curve, Rows], T], curves: list[Curve], rows: Rows
) -> list[T | TooCoarseError]:
    return [attempt(work, curve, rows) for curve in curves]


def over_rows[Key, T](
    source: RowSource,
    curves: dict[Key, Curve],
    work: Callable[[Curve, Rows], T],
    merge: Callable[[T, T], T],
) -> dict[Key, T]:
    """Merge each curve's work on all the chunks. Their refiners are then fine enough for it."""

    def attempt_all(snapshots: dict[Key, Snapshot]) -> list[T | TooCoarseError]:
        frozen = [replace(curves[key], summaries=each) for key, each in snapshots.items()]
        merging = partial(merge_each, partial(merge_attempts, merge))
        return source.reduce(partial(_attempt_each, work, frozen), merging)

    refiners = {key: cast(Refiner, curve.summaries) for key, curve in curves.items()}
    for key, curve in curves.items():  # This saves the pass that would find that it is needed.
        if curve.transformed is None or curve.transformed.doubts_rows:
            refiners[key].want()
    return until_settled(refiners, attempt_all)
