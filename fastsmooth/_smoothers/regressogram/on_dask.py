"""A regressogram on Dask arrays.

One pass sums the bins, and a second tallies the rows. A row of high leverage is doubted, and a bin
has at most one. Its refit is the mean of the bin's ordinary rows, which the second pass sums afresh
so that nothing cancels. A row is *lone* if its bin has no other, and the nearest rows then predict
it. Those take a third pass, which only loo residuals need.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._core.estimator import Judge, Scale, Scorer, Scoring
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale
from fastsmooth._dask.chunks import ByRow, Chunks, joined_rows, usable_rows
from fastsmooth._dask.model import ChunkedEstimator, ChunkedModel, Curve, leverages, pilot_on_dask
from fastsmooth._engine.arrays import Intervals, concatenated_ranges, intervals_to, locate
from fastsmooth._engine.means import Binned, bin_rows, look_up, merged_bins
from fastsmooth._engine.ordering import Sites, sorted_rows
from fastsmooth._engine.problem import ABSENT, Rows, Target
from fastsmooth._engine.runtime import Floats, Indices, Meter, OutFloats, batches, spans
from fastsmooth._engine.solving import (
    TALLY_SIZE,
    LeftOut,
    ScoredRows,
    loo_residuals,
    put_back,
    tally_left_out,
    tally_rows,
)
from fastsmooth._engine.windows import add_slack
from fastsmooth._io.presentation import At
from fastsmooth._models.means import step_target
from fastsmooth._selection.search import Choice, select
from fastsmooth._smoothers.regressogram.bins import BinLayout, Breaks, binned_outputs, lay_out
from fastsmooth._smoothers.regressogram.breaks import breaks_by_column
from fastsmooth._smoothers.regressogram.estimator import BinsEstimator, bins_judge

_MOST_BINS = 1 << 22  # A pass sums about this many at most, which take 100 to 200 MB.
_BATCH = 12  # A pass of a search tries this many counts, which is three octaves.
_CACHED_ROWS = 1 << 15  # The outputs of this many rows stay in cache until they are tallied.


def _inside(layout: BinLayout, rows: Rows) -> Rows:
    """Return the rows within the outer edges, as the others take no part."""
    inside = layout.holds(rows.x)
    return rows if inside.all() else rows.chosen(inside)


def _look_up(intervals: Intervals, values: Floats, points: Floats) -> OutFloats:
    look_up(values, intervals, points, out := np.empty(len(points)))
    return out


def _binned(rows: Rows, intervals: Intervals) -> Binned:
    """Return the sums in the intervals, without the one that each row was `found` in."""
    return bin_rows(rows, intervals)._replace(found=np.empty(0, np.int32))


def _reduce_each[S, T](
    chunks: Chunks, function: Callable[[S, Rows], T], merge: Callable[[T, T], T], cases: list[S]
) -> list[T]:
    """Make one pass that merges, for each case, a function of it and a slice's usable rows."""
    return chunks.reduce(partial(_apply_each, function, cases), partial(_merge_each, merge))


def _apply_each[S, T](function: Callable[[S, Rows], T], cases: list[S], rows: Rows) -> list[T]:
    usable = usable_rows(rows)
    return [function(case, usable) for case in cases]


def _merge_each[T](merge: Callable[[T, T], T], firsts: list[T], seconds: list[T]) -> list[T]:
    return [*map(merge, firsts, seconds, strict=True)]


class _Sums(NamedTuple):
    """The sums in one layout's bins, which hold n rows."""

    layout: BinLayout
    binned: Binned
    n: int

    def merged(self, other: _Sums) -> _Sums:
        return _Sums(self.layout, merged_bins(self.binned, other.binned), self.n + other.n)


def _sum_slice(layout: BinLayout, rows: Rows) -> _Sums:
    inside = _inside(layout, rows)
    return _Sums(layout, _binned(inside, layout.intervals), len(inside.x))


class _Tallied(NamedTuple):
    """The tally of one layout's ordinary rows, and what the refits of its doubted rows need."""

    tally: OutFloats
    ordinary: Binned
    doubted: Rows
    lows: Floats  # Each interval has its least x here,
    highs: Floats  # and its greatest here. Rows outside the edges count, as they may be nearest.

    def merged(self, other: _Tallied) -> _Tallied:
        return _Tallied(
            self.tally + other.tally,
            merged_bins(self.ordinary, other.ordinary),
            joined_rows(self.doubted, other.doubted),
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
        )


def _tally_slice(target: Target, sums: _Sums, rows: Rows) -> _Tallied:
    intervals, inside = sums.layout.intervals, _inside(sums.layout, rows)
    found, is_doubted = locate(intervals, inside.x), np.zeros(len(inside.x), np.bool_)
    at_rows, tally = binned_outputs(sums.binned._replace(found=found), target), np.zeros(TALLY_SIZE)
    for span in spans(len(found), _CACHED_ROWS):
        scored = ScoredRows(inside.part(span))
        tally_rows(scored, at_rows(span), target.outputs, tally, is_doubted[span])
    ordinary = _binned(inside.chosen(~is_doubted) if is_doubted.any() else inside, intervals)
    lows, highs = (np.full(len(intervals.uppers), end) for end in (math.inf, -math.inf))
    found = found if inside is rows else locate(intervals, rows.x)
    np.minimum.at(lows, found, rows.x)
    np.maximum.at(highs, found, rows.x)
    return _Tallied(tally, ordinary, inside.chosen(is_doubted), lows, highs)


def _tally(chunks: Chunks, all_sums: list[_Sums], residual_df: bool) -> list[_Tallied]:
    tally_slice = partial(_tally_slice, scoring_target(residual_df))
    return _reduce_each(chunks, tally_slice, _Tallied.merged, all_sums)


def _lone_rows(tallied: _Tallied) -> Floats:
    """Return a table of the lone rows' x, and under each its distance to the nearest other row."""
    lows, highs = tallied.lows, tallied.highs
    is_lone = (tallied.ordinary.weights == 0) & (lows <= highs)
    bins = 1 + np.flatnonzero(is_lone[1:-1])  # The first and last intervals are not bins.
    below = np.maximum.accumulate(highs)[bins - 1]
    above = np.minimum.accumulate(lows[::-1])[::-1][bins + 1]
    with np.errstate(over="ignore"):
        return np.array([x := lows[bins], np.minimum(x - below, above - x)])


def _sum_nearest(lone: Intervals, reaches: Floats, rows: Rows) -> Binned:
    """Sum the other rows within each lone row's reach, in the interval that ends at its x.

    A row may be within several reaches, so a copy of it is moved to the centre of each.
    """
    rows, points = sorted_rows(usable_rows(rows)), lone.uppers[:-1]
    with np.errstate(over="ignore"):
        # The search allows for rounding, and the distances then decide just as they do in memory.
        wider = np.nextafter(reaches, math.inf)
        starts = rows.x.searchsorted(points - wider)
        stops = rows.x.searchsorted(points + wider, "right")
        near = rows.chosen(concatenated_ranges(starts, stops))
        centres, radii = np.repeat([points, reaches], stops - starts, axis=1)
        is_tied = (near.x != centres) & (np.abs(near.x - centres) <= radii)
    return _binned(near._replace(x=centres).chosen(is_tied), lone)


def _nearest_means(chunks: Chunks, all_tallied: list[_Tallied]) -> Curve:
    """Return a function that gives, at a lone row's x, the mean y of the rows tied for nearest.

    That mean does not depend on the bins, so one pass finds it once for all the layouts.
    """
    x, distances = np.hstack([*map(_lone_rows, all_tallied)])
    if not len(x):
        return partial(np.full_like, fill_value=math.nan)
    points, firsts = np.unique(x, return_index=True)
    add_slack(points, reaches := distances[firsts])
    lone = intervals_to(np.append(points, math.inf), slots=2 * len(points))
    binned = chunks.reduce(partial(_sum_nearest, lone, reaches), merged_bins)
    return partial(_look_up, lone, binned.means)


def _leave_out(layout: BinLayout, tallied: _Tallied, nearest: Curve | None) -> LeftOut:
    """Refit without each doubted row, in order of x. A lone row's loo residual needs `nearest`."""
    doubted, target = sorted_rows(tallied.doubted), scoring_target(residual_df=True)
    others = tallied.ordinary._replace(found=locate(layout.intervals, doubted.x))
    without = binned_outputs(others, target)(slice(0, len(doubted.x)))
    refits = others.means[others.found]
    if nearest:
        refits = np.where(np.isnan(refits), nearest(doubted.x), refits)
    return put_back(Sites(doubted, doubted, ABSENT), doubted.x, without, refits, target)


def _totals(
    chunks: Chunks, sums: _Sums, tallied: _Tallied, nearest: Curve | None, residual_df: bool
) -> Totals:
    """Complete the tally with the doubted rows. Without `nearest`, the PRESS is NaN."""
    tally_left_out(_leave_out(sums.layout, tallied, nearest), tally := tallied.tally.copy())
    totals = Totals.from_tally(tally, sums.n, residual_df, *chunks.scales)
    return totals if nearest else totals._replace(press=math.nan)


def _layout(chunks: Chunks, bins: Breaks) -> BinLayout:
    if (count := bins if isinstance(bins, int) else len(bins) - 1) > _MOST_BINS:
        raise ValueError(f"bins must be at most {_MOST_BINS:,} on Dask arrays, got {count:,}")
    return lay_out(bins, chunks.x, chunks.n)


def _score_counts(
    chunks: Chunks, press: bool, values: Sequence[int], meter: Meter, residual_df: bool = False
) -> list[Totals]:
    """Return the totals at each count of bins. With two arguments bound, this is a `Scorer`."""
    found = []
    for batch in batches(values, values, _MOST_BINS):
        layouts = [_layout(chunks, count) for count in batch]
        all_sums = _reduce_each(chunks, _sum_slice, _Sums.merged, layouts)
        all_tallied = _tally(chunks, all_sums, residual_df)
        nearest = _nearest_means(chunks, all_tallied) if press else None
        for sums, tallied in zip(all_sums, all_tallied, strict=True):
            found.append(_totals(chunks, sums, tallied, nearest, residual_df))
        meter.advance(len(layouts))
    return found


def _count_slice(layout: BinLayout, rows: Rows) -> NDArray[np.int64]:
    found = locate(layout.intervals, usable_rows(rows).x)
    return np.bincount(found, minlength=len(layout.intervals.uppers))


def _loo_residuals(means: Curve, unit: Curve, x: Floats, refitted: Floats, rows: Rows) -> OutFloats:
    """Return the rows' loo residuals, given those of the doubted rows at these sorted x."""

    def refit(chosen: Indices) -> Floats:
        return refitted[x.searchsorted(rows.x[chosen])]

    return loo_residuals(rows.y, means(rows.x), leverages(unit, rows), refit)


class BinsModel(ChunkedModel):
    def __init__(self, chunks: Chunks, bins: Breaks) -> None:
        super().__init__(chunks)
        self.layouts = [_layout(chunks, bins)]
        self.shape = (len(self.layouts[0].edges) - 1,)

    @cached_property
    def _sums(self) -> _Sums:
        return _reduce_each(self.chunks, _sum_slice, _Sums.merged, self.layouts)[0]

    @cached_property
    def _tallied(self) -> _Tallied:
        return _tally(self.chunks, [self._sums], residual_df=True)[0]

    @cached_property
    def _nearest(self) -> Curve:
        return _nearest_means(self.chunks, [self._tallied])

    @property
    def n(self) -> int:
        return self._sums.n

    def means(self) -> OutFloats:
        return rescale(self._sums.binned.means.copy(), in_units(self.chunks.sample, Target(0))[1])

    def counts(self) -> NDArray[np.int64]:
        return self.chunks.reduce(partial(_count_slice, self.layouts[0]), np.add)

    def curve(self, at: At, deriv: Any) -> Curve:
        step_target(deriv)
        return partial(_look_up, self.layouts[0].intervals, self.means())

    def unit_leverage(self) -> Curve:
        weights = self._sums.binned.weights
        units = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        return partial(_look_up, self.layouts[0].intervals, units)

    def scaled_loo_residuals(self) -> ByRow:
        means = partial(_look_up, self.layouts[0].intervals, self._sums.binned.means)
        left = _leave_out(self.layouts[0], self._tallied, self._nearest)
        x = np.sort(self._tallied.doubted.x)
        return partial(_loo_residuals, means, self.unit_leverage(), x, left.loo_residuals)

    @property
    def extrapolates_at(self) -> None:
        """None, as a mean never extrapolates."""

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        nearest = self._nearest if press else None
        return _totals(self.chunks, self._sums, self._tallied, nearest, residual_df=True)


class BinsOnDask(ChunkedEstimator[BinsEstimator]):
    supports = frozendict()

    def model(self, value: Any) -> ChunkedModel:
        return BinsModel(self.chunks, breaks_by_column(value, self.chunks.sample)[0])

    def scale(self) -> Scale:
        return self.guide.scale()._replace(batch=_BATCH, limits=(1 / _MOST_BINS, 1))

    def scorer(self, scoring: Scoring) -> Scorer:
        return partial(_score_counts, self.chunks, scoring.press)

    def judge(self) -> Judge:
        return bins_judge(pilot_on_dask(self.chunks))

    def choose(self) -> dict[str, Any]:
        return {"bins": bins_judge(pilot_on_dask(self.chunks)).best}

    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        return select(self.guide, grid, criterion, df, all_rows=self)
