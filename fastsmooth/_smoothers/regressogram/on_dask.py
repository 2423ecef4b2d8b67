"""A regressogram on Dask arrays.

One pass sums the bins, and a second tallies the rows. A row of high leverage is doubted, and gets
a refit from a digest of its bin. A bin has at most one such row.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastsmooth._core.estimator import Scale, Scorer, Scoring
from fastsmooth._core.model import refuse_bandwidth
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale
from fastsmooth._dask.chunks import ByRow, Chunks, batches, joined_rows, usable_rows
from fastsmooth._dask.model import ChunkedEstimator, ChunkedModel, Curve, leverages
from fastsmooth._dask.settling import Findings, Needs, Settler
from fastsmooth._dask.summary import NO_MARKS, Summary
from fastsmooth._dask.zones import DROPPED, WIDEST, Zones, around, union
from fastsmooth._engine.arrays import locate
from fastsmooth._engine.gaussian import with_neighbors
from fastsmooth._engine.means import Binned, bin_rows, look_up, merged_bins
from fastsmooth._engine.ordering import sorted_rows
from fastsmooth._engine.problem import Rows, Target
from fastsmooth._engine.runtime import Floats, Indices, Meter, OutFloats, spans
from fastsmooth._engine.solving import (
    TALLY_SIZE,
    LeftOut,
    ScoredRows,
    loo_residuals,
    tally_left_out,
    tally_rows,
)
from fastsmooth._io.presentation import At
from fastsmooth._models.means import means_left_out, step_target
from fastsmooth._selection.search import Choice, select
from fastsmooth._smoothers.regressogram.bins import BinLayout, Breaks, binned_outputs, lay_out
from fastsmooth._smoothers.regressogram.breaks import breaks_by_column
from fastsmooth._smoothers.regressogram.estimator import BinsEstimator

_MOST_BINS = 1 << 22  # A pass sums about this many at most, which take 100 MB.
_BATCH = 12  # A pass of a search tries this many counts, which is three octaves.
_CACHED_ROWS = 1 << 15  # The outputs of this many rows stay in cache until they are tallied.


def _inside(layout: BinLayout, rows: Rows) -> Rows:
    """Return the rows within the outer edges, as the others take no part."""
    inside = layout.holds(rows.x)
    return rows if inside.all() else rows.chosen(inside)


def _look_up(layout: BinLayout, values: Floats, points: Floats) -> OutFloats:
    look_up(values, layout.intervals, points, out := np.empty(len(points)))
    return out


class _Sums(NamedTuple):
    """The sums in one layout's bins, which hold n rows."""

    layout: BinLayout
    binned: Binned  # It does not keep the bin that each row was `found` in.
    n: int


def _bin_slice(layouts: list[BinLayout], rows: Rows) -> list[_Sums]:
    usable = usable_rows(rows)

    def sums(layout: BinLayout) -> _Sums:
        inside = _inside(layout, usable)
        binned = bin_rows(inside, layout.intervals)
        return _Sums(layout, binned._replace(found=binned.found[:0].copy()), len(inside.x))

    return [*map(sums, layouts)]


def _merge_sums(firsts: list[_Sums], seconds: list[_Sums]) -> list[_Sums]:
    pairs = zip(firsts, seconds, strict=True)
    return [_Sums(a.layout, merged_bins(a.binned, b.binned), a.n + b.n) for a, b in pairs]


class _Tallied(NamedTuple):
    tally: OutFloats
    doubted: Rows  # The tally lacks these.


def _tally_slice(all_sums: list[_Sums], target: Target, rows: Rows) -> list[_Tallied]:
    usable = usable_rows(rows)

    def tallied(sums: _Sums) -> _Tallied:
        inside, tally = _inside(sums.layout, usable), np.zeros(TALLY_SIZE)
        found, unscored = locate(sums.layout.intervals, inside.x), np.zeros(len(inside.x), np.bool_)
        at_rows = binned_outputs(sums.binned._replace(found=found), target)
        for span in spans(len(found), _CACHED_ROWS):
            scored = ScoredRows(inside.part(span))
            tally_rows(scored, at_rows(span), target.outputs, tally, unscored[span])
        return _Tallied(tally, inside.chosen(unscored.nonzero()[0]))

    return [*map(tallied, all_sums)]


def _merge_tallies(firsts: list[_Tallied], seconds: list[_Tallied]) -> list[_Tallied]:
    pairs = zip(firsts, seconds, strict=True)
    return [_Tallied(a.tally + b.tally, joined_rows(a.doubted, b.doubted)) for a, b in pairs]


def _zones(chunks: Chunks, sums: _Sums, doubted: Rows) -> Zones:
    """Return the zones that the refits read, with one for each doubted bin so that it is exact.

    A row that is alone in its bin is predicted by the nearest others. Those are in the next
    occupied bin on either side, or outside all the bins.
    """
    uppers, occupied = sums.layout.intervals.uppers, sums.binned.weights > 0
    is_doubted = np.bincount(uppers.searchsorted(doubted.x), minlength=len(uppers)) > 0
    bins = Zones(uppers, np.where(is_doubted, WIDEST, DROPPED))
    beside = np.flatnonzero(with_neighbors(is_doubted, occupied))
    ends, reach = np.append(-math.inf, uppers), chunks.tie_reach
    outside = Zones(uppers[[0, -2, -1]], np.array([WIDEST, DROPPED, WIDEST]))
    return union([bins, outside, around(ends[beside], ends[beside + 1], reach, WIDEST)])


class _Scored(NamedTuple):
    """A layout's totals, with the sorted x of its doubted rows and their loo residuals."""

    totals: Totals
    x: Floats
    loo_residuals: Floats


def _leave_out(sums: _Sums, doubted: Rows, summary: Summary | None, target: Target) -> LeftOut:
    if not (len(doubted.x) and summary and (sites := summary.sites)):
        return LeftOut(*np.empty((len(LeftOut._fields), 0)))
    edges = sums.layout.neighborhoods(sites.members.x, doubted.x)
    return means_left_out(sites, doubted.x, edges, 0, target)


def _score(chunks: Chunks, all_sums: list[_Sums], residual_df: bool, press: bool) -> list[_Scored]:
    """Score several layouts in one pass, and refit all their doubted rows from one digest."""
    target, summary = scoring_target(residual_df), None
    tallied = chunks.reduce(partial(_tally_slice, all_sums, target), _merge_tallies)
    all_doubted = [sorted_rows(each.doubted) for each in tallied]
    pairs = [*zip(all_sums, all_doubted, strict=True)]
    if zones := [_zones(chunks, sums, doubted) for sums, doubted in pairs if len(doubted.x)]:

        def examine(summary: Summary, _: Rows) -> Findings:
            marks = [summary.nearest_marks(doubted.x, 0.0) for doubted in all_doubted if press]
            return Findings(np.hstack([NO_MARKS, *marks]))

        summary = Settler(chunks).settle(Needs(union(zones)), examine)[0]
    scored = []
    for (sums, doubted), each in zip(pairs, tallied, strict=True):
        left, tally = _leave_out(sums, doubted, summary, target), each.tally.copy()
        tally_left_out(left, tally)
        totals = Totals.from_tally(tally, sums.n, residual_df, *chunks.scales)
        totals = totals if press else totals._replace(press=math.nan)
        scored.append(_Scored(totals, doubted.x, left.loo_residuals))
    return scored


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
        all_sums = chunks.reduce(partial(_bin_slice, layouts), _merge_sums)
        found += [scored.totals for scored in _score(chunks, all_sums, residual_df, press)]
        meter.advance(len(layouts))
    return found


def _count_slice(layout: BinLayout, rows: Rows) -> NDArray[np.int64]:
    found = locate(layout.intervals, usable_rows(rows).x)
    return np.bincount(found, minlength=len(layout.intervals.uppers))


def _loo_residuals(means: Curve, unit: Curve, scored: _Scored, rows: Rows) -> OutFloats:
    def refit(chosen: Indices) -> Floats:
        return scored.loo_residuals[scored.x.searchsorted(rows.x[chosen])]

    return loo_residuals(rows.y, means(rows.x), leverages(unit, rows), refit)


class BinsModel(ChunkedModel):
    def __init__(self, chunks: Chunks, bins: Breaks) -> None:
        super().__init__(chunks)
        self.layouts = [_layout(chunks, bins)]
        self.shape = (len(self.layouts[0].edges) - 1,)

    @cached_property
    def _sums(self) -> _Sums:
        return self.chunks.reduce(partial(_bin_slice, self.layouts), _merge_sums)[0]

    @cached_property
    def _scored(self) -> _Scored:
        return _score(self.chunks, [self._sums], residual_df=True, press=True)[0]

    @property
    def n(self) -> int:
        return self._sums.n

    def means(self) -> OutFloats:
        return rescale(self._sums.binned.means.copy(), in_units(self.chunks.sample, Target(0))[1])

    def counts(self) -> NDArray[np.int64]:
        return self.chunks.reduce(partial(_count_slice, self.layouts[0]), np.add)

    def curve(self, at: At, deriv: Any) -> Curve:
        step_target(deriv)
        return partial(_look_up, self.layouts[0], self.means())

    def bandwidths(self, at: At) -> NoReturn:
        refuse_bandwidth()

    def unit_leverage(self) -> Curve:
        weights = self._sums.binned.weights
        units = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        return partial(_look_up, self.layouts[0], units)

    def scaled_loo_residuals(self) -> ByRow:
        means = partial(_look_up, self.layouts[0], self._sums.binned.means)
        return partial(_loo_residuals, means, self.unit_leverage(), self._scored)

    @property
    def extrapolates_at(self) -> None:
        """None, as a mean never extrapolates."""

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return self._scored.totals


class BinsOnDask(ChunkedEstimator[BinsEstimator]):
    supports = frozendict()

    def model(self, value: Any) -> ChunkedModel:
        return BinsModel(self.chunks, breaks_by_column(value, self.chunks.sample)[0])

    def scale(self) -> Scale:
        return self.guide.scale()._replace(batch=_BATCH, limits=(1 / _MOST_BINS, 1))

    def scorer(self, scoring: Scoring) -> Scorer:
        return partial(_score_counts, self.chunks, scoring.press)

    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        return select(self.guide, grid, criterion, df, all_rows=self)
