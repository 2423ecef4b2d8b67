"""The rows folded into one cycle, and unrolled again with *images* of them on either side."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import indices_outside
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime import Floats, Indices, is_present, run, stream_spans
from fastsmooth._engine.tolerances import FOLDING_ROUNDING, X_ROUNDING
from fastsmooth._io.axis import NUMBERS
from fastsmooth._smoothers.local_polynomial.varying import VaryingBandwidth

# Folded x are rounded to steps that divide the period, so that those of one phase become equal.
# Seconds, hours, days, weeks and months are all on those steps if their number has this factor.
_CALENDAR = 27 * 125 * 7 * 13 * 73
_MOST_CYCLES = 1e13  # With more, too few digits of a phase would be left.


class Circle:
    """One cycle, which begins at `start`. That is 0 for most numbers, and the first x for dates."""

    def __init__(self, cache: SampleCache, period: float) -> None:
        self._given, self.period, x = cache, period, cache.sample.x_survey
        is_plain = cache.sample.conventions.axes[0] == NUMBERS
        self._is_one_cycle = not x.high - x.low >= period
        starts_at_zero = is_plain and (not self._is_one_cycle or 0 <= x.low <= x.high < period)
        self.start = 0.0 if starts_at_zero or not math.isfinite(x.low) else x.low
        cycles = max(x.greatest / period, 1.0) if math.isfinite(x.low) else 1.0
        if cycles > _MOST_CYCLES:
            raise ValueError(
                f"|x| may be at most {_MOST_CYCLES:g} periods, got {cycles:g}; give period in the "
                "units of x"
            )
        most_steps = 1 / (FOLDING_ROUNDING * cycles)
        factor = _CALENDAR if most_steps >= _CALENDAR else 1
        self._steps = factor * 2.0 ** math.floor(math.log2(most_steps / factor))
        # A row that is opposite a point, to within this, is taken to come before it.
        self.slack = 2 * X_ROUNDING * (abs(self.start) + 2 * period)

    def _phases(self, points: Floats) -> Floats:
        out, steps = np.empty(len(points)), self._steps

        def set_span(span: slice) -> None:
            counts = np.subtract(points[span], self.start, out=out[span])
            counts *= steps / self.period
            np.rint(counts, out=counts)
            counts -= np.floor(counts / steps) * steps
            counts /= steps / self.period
            counts += self.start

        run(set_span, stream_spans(len(points)))
        return read_only(out)

    def fold(self, points: Floats) -> Floats:
        """Return each point's place in the cycle."""
        if not self._is_one_cycle:
            return self._phases(points)
        last = math.nextafter(self.start + self.period, -math.inf)
        if not len(outside := indices_outside(points, self.start, last)):
            return points
        folded = points.copy()
        folded[outside] = self._phases(points[outside])
        return read_only(folded)

    @cached_property
    def cache(self) -> SampleCache:
        """The same rows, with their x folded."""
        if self._is_one_cycle:
            return self._given
        sample = self._given.sample
        x = self.fold(sample.x)
        return SampleCache(replace(sample, x=x, rows=sample.rows._replace(x=x)))

    def images(self, reach: float) -> tuple[Indices, Indices]:
        """Return the rows whose images lie that near before the cycle, and those after it."""
        x, end = self.cache.sample.x, self.start + self.period

        def in_span(span: slice) -> list[Indices]:
            tests = x[span] >= end - reach, x[span] <= self.start + reach
            return [span.start + np.flatnonzero(each) for each in tests]

        before, after = map(np.concatenate, zip(*run(in_span, stream_spans(len(x))), strict=True))
        return before, after

    def unrolled(self, before: Indices, after: Indices) -> Sample:
        """Return the folded rows, followed by the images of these."""
        sample, images = self.cache.sample, np.append(before, after)
        n = len(sample.x)

        def extended(column: Any) -> Any:
            if not is_present(column):
                return ABSENT
            out = np.empty(n + len(images), column.dtype)
            out[:n] = column
            column.take(images, out=out[n:], mode="clip")
            return out

        x, y, w = run(extended, sample.rows)
        x[n : n + len(before)] -= self.period
        x[n + len(before) :] += self.period
        rows = Rows(*map(read_only, (x, y, w)))
        clusters = None if sample.clusters is None else extended(sample.clusters)
        return replace(sample, x=rows.x, rows=rows, clusters=clusters, is_borrowed=False)

    @cached_property
    def for_choosing(self) -> SampleCache:
        """The rows with half a cycle of images on each side, so that a pilot sees no end."""
        return SampleCache(self.unrolled(*self.images(self.period / 2)))

    def repeated(self, places: Floats, origin: float) -> Floats:
        """Return the places of the cycle that begins at `origin`, in this and the nearby cycles."""
        own = places[(origin <= places) & (places < origin + self.period)]
        shifts = round((self.start - origin) / self.period) + np.arange(-2, 3)
        return read_only(np.add.outer(self.period * shifts, own).ravel())


def circle_of(cache: SampleCache, period: float) -> Circle:
    return cache.once((Circle, period), lambda: Circle(cache, period))


class PeriodicBandwidth:
    """A `VaryingBandwidth` that repeats one cycle of another.

    A profile's knots are those of five cycles, of which this takes the middle one.
    """

    def __init__(self, h: VaryingBandwidth, circle: Circle) -> None:
        self._h, self._circle, self.typical = h, circle, h.typical
        self._origin = h.breaks[2 * len(h.breaks) // 5] if len(h.breaks) else circle.start
        self.breaks = circle.repeated(h.breaks, self._origin)

    def _folded(self, points: Floats) -> Floats:
        period = self._circle.period
        return read_only(points - np.floor((points - self._origin) / period) * period)

    def __call__(self, points: Floats) -> Floats:
        return self._h(self._folded(points))

    def where_valid(self, points: Floats) -> Floats:
        return self._h.where_valid(self._folded(points))

    def for_deriv(self, deriv: int) -> PeriodicBandwidth:
        return PeriodicBandwidth(self._h.for_deriv(deriv), self._circle)
