"""Bins in one column."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale
from fastsmooth._engine.arrays import Intervals, Survey, intervals_to, slots_for, survey
from fastsmooth._engine.means import TASK_ROWS, Binned, bin_rows, gather, look_up, set_uppers
from fastsmooth._engine.ordering import IN_PLACE, Points
from fastsmooth._engine.problem import Rows, Target
from fastsmooth._engine.runtime import (
    Flags,
    Floats,
    IndexTable,
    Numbers,
    OutFloats,
    is_present,
    run,
    spans,
)
from fastsmooth._io.presentation import At
from fastsmooth._models.means import MeanModel, step_target

Breaks = int | tuple[float, ...]  # how many bins, or their edges


class BinLayout(NamedTuple):
    """The bins' edges, and the intervals that locate an x among them.

    There is an interval for each bin, and also a first below the edges and a last above them.
    """

    edges: Floats
    intervals: Intervals

    @property
    def mean_width(self) -> float:
        """The mean width of the finite bins, or 1 if those have no width."""
        finite = self.edges[np.isfinite(self.edges)]
        if len(finite) < 2:
            return 1.0
        return float(np.ptp(finite) / (len(finite) - 1)) or 1.0

    def holds(self, x: Floats) -> Flags:
        """Return which x are within the edges."""
        low, high = self.intervals.uppers[[0, -2]]
        return np.asarray((low < x) & (x <= high))

    def neighborhoods(self, x: Floats, points: Floats) -> IndexTable:
        """Return each point's bin as a neighbourhood of sorted x, which is empty if it has none."""
        uppers = self.intervals.uppers
        bins = uppers.searchsorted(points)
        ends = x.searchsorted(uppers[[bins - 1, bins]], "right")
        ends[:, (bins == 0) | (bins == len(uppers) - 1)] = 0
        return np.ascontiguousarray(ends.T.repeat(2, axis=1))


def lay_out(bins: Breaks, x: Survey, rows: int) -> BinLayout:
    """Lay out the given edges, or equal bins over the range of x, for locating that many rows."""
    if isinstance(bins, int):
        refuse_extreme_x(x.low, x.high)
        edges = np.linspace(x.low, x.high, bins + 1)
    else:
        edges = np.array(bins)
    uppers = np.empty(len(edges) + 1)
    set_uppers(edges, uppers)
    return BinLayout(edges, intervals_to(uppers, slots_for(len(uppers), rows)))


def binned_outputs(binned: Binned, target: Target) -> Callable[[slice], OutFloats]:
    """Return what `RowModel.outputs_at_rows` does. A bin's leverage and variance are both 1/Σ w."""
    found, means, weights = binned
    with np.errstate(divide="ignore"):
        outputs = means, *[1 / weights] * target.last

    def at_rows(span: slice) -> OutFloats:
        table = np.empty((len(outputs), span.stop - span.start))
        for values, out in zip(outputs, table, strict=True):
            gather(values, found[span], out)
        return table.reshape(-1)

    return at_rows


class Bins(MeanModel):
    """A regressogram. It sorts only for a matrix, or for a row that is nearly alone in its bin."""

    may_skip_check = True  # Whether `predict` may try the rows before y has been checked.

    def __init__(self, cache: SampleCache, bins: Breaks) -> None:
        super().__init__(cache)
        self._bins = bins

    @cached_property
    def layout(self) -> BinLayout:
        x, checked = self.sample.rows.x, self.sample.checked
        found = checked.x if checked.usable is None else survey(x[checked.usable])
        return lay_out(self._bins, found, len(x))

    @cached_property
    def layouts(self) -> list[BinLayout]:
        """The layout of each column of the caller's x."""
        return [self.layout]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(layout.edges) - 1 for layout in self.layouts)

    @cached_property
    def arranged(self) -> tuple[Rows, Points]:
        """The rows that take part, in the order given. Those outside the edges take none."""
        x, (kept, found, _, _) = self.sample.rows.x, self.sample.checked
        if not self.layout.holds(np.array([found.low, found.high])).all():
            kept = self.sample.usable_among(self.layout.holds(x))
        rows = self.sample.scaled_rows(kept)
        order = IN_PLACE if kept is None else kept.nonzero()[0].astype(np.uint32)
        return rows, Points(rows.x, order)

    @cached_property
    def _binned(self) -> Binned:
        return bin_rows(self.rows, self.layout.intervals)

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        return binned_outputs(self._binned, target)

    def neighborhoods(self, points: Floats) -> IndexTable:
        return self.layout.neighborhoods(self.cache.sites.members.x, points)

    def means(self) -> OutFloats:
        """Return the mean of y in every interval, in the caller's units."""
        return rescale(self._binned.means.copy(), in_units(self.sample, Target(0))[1])

    def counts(self) -> NDArray[np.int64]:
        """Return the number of rows in every interval."""
        return np.bincount(self._binned.found, minlength=len(self._binned.means))

    def _unchecked(self) -> tuple[Intervals, Numbers, OutFloats] | None:
        """Return the intervals, each row's interval and the means, without first checking y.

        A missing, infinite or overflowing y spoils its bin's mean, and the result is then None.
        """
        sample = self.sample
        if not (self.may_skip_check and sample.is_borrowed):  # A copy is checked as it is made.
            return None
        if is_present(sample.rows.w) or sample.x_survey.has_nan:
            return None
        intervals = lay_out(self._bins, sample.x_survey, len(sample.rows.x)).intervals
        found, means, weights = bin_rows(sample.rows, intervals)
        if np.count_nonzero(np.isfinite(means)) < np.count_nonzero(weights):
            return None
        means[0] = means[-1] = np.nan
        return intervals, found, means

    def _read(self, at: At, intervals: Intervals, found: Numbers, values: Floats) -> OutFloats:
        """Return the value of each point's interval. `found` has each binned row's interval."""
        points = self.sample.points(at)
        at_rows = at is None and len(found) == len(points)
        out = np.empty(len(points))

        def read_span(span: slice) -> None:
            if at_rows:
                gather(values, found[span], out[span])
            else:
                look_up(values, intervals, points[span], out[span])

        run(read_span, spans(len(points), TASK_ROWS))
        return out

    def predict(self, at: At, deriv: Any) -> OutFloats:
        step_target(deriv)  # This refuses a derivative.
        read = self._unchecked() or (self.layout.intervals, self._binned.found, self.means())
        return self._read(at, *read)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        """The variance of a bin's mean is Σ w²·Var y/(Σ w)²."""
        found, _, weights = self._binned
        variance_weights = self.arranged[1].arrange(noise.variance_rows().w)
        squares = np.bincount(found, variance_weights, len(weights))
        with np.errstate(invalid="ignore"):
            errors = noise.roots(squares / weights / weights, step_target(deriv))
        return self._read(at, self.layout.intervals, found, errors)
