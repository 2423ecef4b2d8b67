"""A bandwidth that the caller gives as a function of x."""

import collections
import contextlib
import math
import reprlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol, Self

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import spread_picks, survey
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Flags, Floats, spans
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._io.arrays import as_array
from fastsmooth._io.axis import columns_of
from fastsmooth._io.durations import Duration, as_duration

_NAME = "the result of h"  # Errors call the function's values by this name.
_SAMPLED = 63  # The typical h is the median at this many rows, as only its magnitude matters.
_CACHED_POINTS = 1 << 15  # The function gets this many at a time, so its work stays in cache.
# Halving finds each end of a function's domain among a million sorted points in 40 calls.
_MOST_CALLS = 128
# All threads share the warning filters, so they must restore them in the order that they set them.
_FILTERS_LOCK = threading.RLock()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide what a function has to say about places that the caller never asked for."""
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def _is_valid(h: Floats) -> Flags:
    return (h >= SMALLEST_H) & (h <= LARGEST_H)


def _where_finite(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Apply the function to the finite points, if there are any, and give the others NaN."""
    is_finite = np.isfinite(points)
    if len(points) and is_finite.all():
        return function(points)
    out = np.full(len(points), math.nan)
    if is_finite.any():
        out[is_finite] = function(points[is_finite])
    return read_only(out)


def _some_x(sample: Sample) -> Floats:
    """Return the finite x of a few rows. All the rows are examined only if these have none."""
    x = sample.x[np.unique(spread_picks(len(sample.x), _SAMPLED))]
    x = x[np.isfinite(x)]
    return x if len(x) else sample.usable_part(sample.x)[:_SAMPLED]


class GivenBandwidth:
    """The caller's function, made into a `VaryingBandwidth` on the axis of x."""

    breaks = ABSENT

    def __init__(self, function: Callable[[Any], Any], sample: Sample) -> None:
        """Try the function on a few rows, so that one that can never work is refused at once."""
        if sample.columns > 1:
            raise ValueError(
                f"h may be a function only for one column of x, got {sample.columns} columns; "
                "give a number for each"
            )
        self._function, self._axis = function, sample.conventions.axes[0]
        x = _some_x(sample)
        with _quietly():
            h = self._unchecked(x)
        if not len(valid := h[_is_valid(h)]):
            self._refuse(x, h)
        self.typical = float(np.median(valid))

    def __call__(self, points: Floats) -> Floats:
        """Return h at these points, or NaN at missing ones. Any other invalid h is an error."""
        if len(points) <= _CACHED_POINTS:
            return _where_finite(self._checked, points)
        h = np.empty(len(points))
        for span in spans(len(points), _CACHED_POINTS):
            h[span] = _where_finite(self._checked, points[span])
        return read_only(h)

    def where_valid(self, points: Floats) -> Floats:
        """Return h at places that the caller never asked for, with NaN wherever it is not valid.

        It never raises or warns.
        """
        with _quietly():
            return _where_finite(self._salvaged, points)

    def for_deriv(self, deriv: int) -> Self:
        return self

    def _result_at(self, points: Floats) -> Any:
        """Call the function on a read-only array of the points, in the caller's terms."""
        try:
            return self._function(read_only(self._axis.places(points)))
        except (AttributeError, TypeError, ValueError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(
                f"h failed on a read-only array of x, with {error!r}; if it is not vectorised, "
                "so that it takes one x at a time, wrap it in np.vectorize"
            ) from error

    def _unchecked(self, points: Floats) -> Floats:
        """Return h at finite points. Its type and shape are checked, but its values are not."""
        if (result := self._result_at(points)) is None:
            raise TypeError("h must return a bandwidth for each x, got None")
        if not isinstance(result, Duration):  # Text and pandas's offsets are durations too.
            result = as_duration(result, _NAME) or result
        given = as_array(result, _NAME)
        if given.shape not in ((), points.shape):
            raise ValueError(
                f"h must return a scalar or one value for each x, got shape {given.shape} "
                f"for x of shape {points.shape}: {reprlib.repr(result)}"
            )
        h = self._axis.measure_lengths(*columns_of(given, 1, _NAME)[0])
        return h if given.shape else read_only(h.repeat(len(points)))

    def _checked(self, points: Floats) -> Floats:
        found = survey(h := self._unchecked(points))
        if found.has_nan or found.low < SMALLEST_H or found.high > LARGEST_H:
            self._refuse(points, h)
        return h

    def _salvaged(self, points: Floats) -> Floats:
        """Return h where it is valid. One point can make a call fail, so such a span is halved."""
        h, spans = np.full(len(points), math.nan), collections.deque([(0, len(points))])
        for _ in range(_MOST_CALLS):
            start, stop = spans.popleft()
            try:
                h[start:stop] = self._unchecked(points[start:stop])
            except Exception:
                if start < (middle := (start + stop) // 2):
                    spans += (start, middle), (middle, stop)
            if not spans:
                break
        h[~_is_valid(h)] = math.nan
        return read_only(h)

    def _refuse(self, points: Floats, h: Floats) -> NoReturn:
        """Raise the error for the first point whose h is not valid."""
        first = [_is_valid(h).argmin()]
        [x], [value] = self._axis.places(points[first]), self._axis.lengths(h[first])
        wanted = "positive and finite"
        if 0 < h[first].item() < math.inf:
            wanted = f"between {SMALLEST_H:g} and {LARGEST_H:g}"
        raise ValueError(f"h must be {wanted}, got {value} at x = {x}")


class VaryingBandwidth(Protocol):
    """A function of measured x. It holds none of the rows, so it is cheap to pickle."""

    typical: float  # This size at the rows only guides the choice of units and of work.
    breaks: Floats  # If any are present, it is smooth between them.

    def __call__(self, points: Floats) -> Floats: ...

    def where_valid(self, points: Floats) -> Floats: ...

    def for_deriv(self, deriv: int) -> VaryingBandwidth: ...


type Bandwidth = float | VaryingBandwidth


def for_deriv(h: Bandwidth, deriv: int) -> Bandwidth:
    """Return the bandwidth of a derivative, which differs only if it was chosen automatically."""
    return h if isinstance(h, float) or not deriv else h.for_deriv(deriv)


class _Scaled:
    """A `VaryingBandwidth` that is another times a factor."""

    def __init__(self, h: VaryingBandwidth, factor: float) -> None:
        self._h, self._factor, self.typical, self.breaks = h, factor, h.typical * factor, h.breaks

    def __call__(self, points: Floats) -> Floats:
        return read_only(self._h(points) * self._factor)

    def where_valid(self, points: Floats) -> Floats:
        return read_only(self._h.where_valid(points) * self._factor)

    def for_deriv(self, deriv: int) -> _Scaled:
        return _Scaled(self._h.for_deriv(deriv), self._factor)


def scaled_by(h: Bandwidth, factor: float) -> Bandwidth:
    if factor == 1:
        return h
    return h * factor if isinstance(h, float) else _Scaled(h, factor)


def typical_of(h: Bandwidth) -> float:
    return h if isinstance(h, float) else h.typical


def bandwidths_at(h: Bandwidth, points: Floats) -> Floats:
    """Return h at each point, or NaN at a missing one."""
    return read_only(np.where(points == points, h, math.nan)) if isinstance(h, float) else h(points)
