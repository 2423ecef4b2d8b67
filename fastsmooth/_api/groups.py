"""A curve for each group of rows, which is the one that the group would get alone.

Small groups are fitted many at a time in compiled code, if the estimator can do that. Large groups,
and any that a batch leaves unsettled, each go the way of an ordinary call.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._api.description import (
    Description,
    apply_in_memory,
    curves_of,
    estimator_of,
    has_enough_rows,
    left_open,
    measured_value,
    value_of,
)
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import BatchFitter, CurveEstimator
from fastsmooth._core.sample import Sample
from fastsmooth._core.units import is_ordinary
from fastsmooth._engine.arrays import NO_ROWS, concatenated_ranges
from fastsmooth._engine.groups import batch_of, order_by_group
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import (
    STREAM_ROWS,
    Flags,
    Indices,
    Meter,
    OutFloats,
    Table,
    run,
    spans,
)
from fastsmooth._engine.tolerances import DOUBT_LIMIT, EPS
from fastsmooth._io.presentation import At

LARGEST_BATCHED = 3000  # A group with more rows or points is fitted sooner alone.
_BATCH_SIZE = 1 << 14  # A batch has about this many rows and points, which then stay in cache.
_STACKED_ROWS = 1 << 20  # Series are stacked up to this many rows and values at a time.


@dataclass(frozen=True)
class Groups:
    """A sample whose rows are numbered by their group, from 0 to below `count`, or else with −1.

    If x has lost digits on one axis for all, `alone` reads some rows and the points afresh.
    """

    sample: Sample
    numbers: Indices
    count: int
    alone: Callable[[Sample, Indices], tuple[Sample, At]] | None = None

    @cached_property
    def _order(self) -> tuple[Indices, Indices]:
        """The rows that have an x, in order of their groups. One with no usable row is empty."""
        numbers, usable = self.numbers, self.sample.checked.usable
        if usable is not None:
            has_rows = np.bincount(numbers[usable] + 1, minlength=self.count + 1) > 0
            numbers = np.where(has_rows[numbers + 1] & ~np.isnan(self.sample.rows.x), numbers, -1)
        return order_by_group(numbers, self.count)

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self._order[1])

    def feel_rounding(self, h: float) -> Flags:
        """Return, of the groups that have rows, those whose h or gaps need the lost digits."""
        (order, starts), sizes = self._order, self.sizes[self.sizes > 0]
        x, firsts = self.sample.x[order], starts[:-1][self.sizes > 0]
        ranges = np.maximum.reduceat(x, firsts) - np.minimum.reduceat(x, firsts)
        shortest = EPS * self.sample.checked.x.greatest / DOUBT_LIMIT
        return np.asarray((h < shortest) | (ranges < shortest * (sizes - 1)))

    def stacked(self, table: Table) -> Groups:
        """Return the rows again for each series, whose groups follow those of the one before."""
        (n, series), (_, _, w) = table.shape, self.sample.rows
        x = read_only(np.concatenate([self.sample.x] * series))
        numbered = (
            x
            if x.ndim == 1
            else read_only(np.arange(len(x)) + 0 * np.tile(self.sample.rows.x, series))
        )
        rows = Rows(numbered, read_only(table.T.ravel()), read_only(np.tile(w, series)))
        numbers = np.where(
            self.numbers < 0, -1, self.numbers + self.count * np.arange(series)[:, None]
        )
        sample = replace(self.sample, x=x, rows=rows)
        return Groups(sample, numbers.reshape(n * series), self.count * series, self.alone)

    def members(self, groups: Indices) -> Indices:
        """Return the rows of these groups, which must be in increasing order."""
        order, starts = self._order
        first, stop = starts[groups[0]], starts[groups[-1] + 1]
        if stop - first == self.sizes[groups].sum():
            return order[first:stop]
        return order[concatenated_ranges(starts[groups], starts[groups + 1])]


def _set_in_batches(
    fit: BatchFitter, groups: Groups, chosen: Indices, at: At, out: OutFloats, meter: Meter
) -> Indices:
    """Set the curves of the chosen groups, and return those that were left unsettled."""
    sample, sizes = groups.sample, groups.sizes[chosen]
    places = NO_ROWS if at is None else at.argsort()[: np.count_nonzero(at == at)]
    points = None if at is None else at[places]

    def set_batch(some: Indices) -> Indices:
        starts = np.append(0, groups.sizes[some].cumsum())
        given = sample.rows, sample.checked.usable, groups.members(some), starts, points
        batch, members = batch_of(*given)
        values, unsettled = fit(batch)
        if at is None:
            out[members] = values
        else:
            out[places[:, None], some] = values.reshape(len(some), -1).T
        unsettled = np.unique(unsettled) if len(unsettled) else unsettled
        meter.advance(len(some) - len(unsettled))
        return some[unsettled]

    cuts = np.flatnonzero(np.diff((sizes + len(places)).cumsum() // _BATCH_SIZE)) + 1
    return np.concatenate(run(set_batch, np.split(chosen, cuts)))


def _batch_fitter(smoother: Description, groups: Groups, deriv: Any) -> BatchFitter | None:
    sample, is_open = groups.sample, value_of(smoother) is None
    described = left_open(smoother) if is_open else smoother
    estimator: CurveEstimator = estimator_of(described, SampleCache(sample))
    if sample.columns > 1 or not is_ordinary(sample):
        return None
    return estimator.batch_fitter(None if is_open else measured_value(smoother, sample), deriv)


def smooth_groups(smoother: Description, groups: Groups, at: At, deriv: Any) -> OutFloats:
    """Return a value for each row or, at points, a column for each group. A gradient adds an axis.

    A group with too few rows is NaN. What would be wrong for the rows as a whole is an error.
    """
    sample, fit = groups.sample, _batch_fitter(smoother, groups, deriv)
    shape = (len(sample.x),) if at is None else (len(at), groups.count)
    curves = (len(names),) if (names := curves_of(smoother)) else ()
    out = np.full(shape + curves + (sample.x.shape[1:] if deriv else ()), np.nan)
    if at is not None and np.isnan(at).all():
        return out

    def set_alone(group: int) -> None:
        members = groups.members(np.array([group]))
        own, points = groups.alone(sample, members) if groups.alone else (sample.part(members), at)
        if has_enough_rows(smoother, own):
            values = apply_in_memory(smoother, SampleCache(own))[1].curve(points, deriv)
            out[members if at is None else np.s_[:, group]] = values
        meter.advance()

    rest, sizes = np.flatnonzero(groups.sizes), groups.sizes
    is_small = sizes[rest] + (0 if at is None else len(at)) // 4 <= LARGEST_BATCHED
    if groups.alone and len(rest):
        h = None if getattr(smoother, "h", None) is None else measured_value(smoother, sample)
        is_small &= ~groups.feel_rounding(h if isinstance(h, float) else math.inf)
    with Meter("smoothing", len(rest)) as meter:
        if fit and is_small.any():
            unsettled = _set_in_batches(fit, groups, rest[is_small], at, out, meter)
            rest = np.append(rest[~is_small], unsettled)
        # A small group is mostly Python, and a large one uses every thread itself.
        is_shared = (sizes[rest] > LARGEST_BATCHED) & (sizes[rest] <= STREAM_ROWS)
        run(set_alone, rest[is_shared].tolist())
        for group in rest[~is_shared].tolist():
            set_alone(group)
    return out


def smooth_stacked(
    smoother: Description, groups: Groups, table: Table, at: At, deriv: Any
) -> OutFloats:
    """Do as `smooth_groups` does for each series, along an axis that precedes a gradient's."""
    sample, (n, series) = groups.sample, table.shape
    shape, gradient = (
        (n,) if at is None else (len(at), groups.count),
        sample.x.shape[1:] if deriv else (),
    )
    out = np.full((*shape, series, *gradient), np.nan)
    # If x itself has too few rows, no series is skipped, so that the first raises the error.
    may_skip = has_enough_rows(smoother, sample.with_y(None))
    for span in spans(series, max(_STACKED_ROWS // (n + math.prod(shape)), 1)):
        stacked, count = groups.stacked(table[:, span]), span.stop - span.start
        if may_skip and not has_enough_rows(smoother, stacked.sample):
            continue
        values = smooth_groups(smoother, stacked, at, deriv)
        if at is None:
            out[:, span] = values.reshape(count, n, *gradient).swapaxes(0, 1)
        else:
            out[:, :, span] = values.reshape(len(at), count, groups.count, *gradient).swapaxes(1, 2)
    return out
