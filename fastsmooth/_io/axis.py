"""Converts between the caller's x, which may be dates, and the floats that the engine takes.

Each column of x has an axis, which fixes an origin and a unit. To measure a value is to convert it
to floats on that axis. A place, such as a point or a knot, has the origin subtracted. A length,
such as a bandwidth, does not. `Axis` and `TimeAxis` have the same methods.
"""

import reprlib
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.arrays import offsets_from
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arrays import (
    as_floats,
    as_real_array,
    has_huge_integers,
    in_column,
    integer_origin,
)
from fastsmooth._io.durations import Duration, duration_of, nanoseconds_in, nanoseconds_of
from fastsmooth._io.frames import Columns
from fastsmooth._io.times import Times, as_times, first_text, holds_times

_ORIGIN_SAMPLE = 255  # times at most; the origin need only lie among the bulk of them
_MOST_TICKS = 2.0**63 - 1024  # This is the greatest float that a timedelta64 can count to.


class Axis(NamedTuple):
    """An axis of plain numbers. Its origin is 0 unless they are huge integers."""

    origin: float = 0.0

    @property
    def per_second(self) -> float:
        """The factor that makes a slope per second on an axis of times. Numbers need none."""
        return 1.0

    def measure(self, column: Any, name: str) -> Floats:
        """Convert places to floats."""
        plain = column.values if isinstance(column, Times) else column
        return as_floats(as_real_array(plain, name), name, self.origin)

    def places(self, floats: Floats) -> Any:
        """Convert floats back to places."""
        return floats + self.origin if self.origin else floats

    def measure_length(self, length: float | Duration, name: str) -> float:
        """Convert a length to a float."""
        if not isinstance(length, float):
            raise TypeError(
                f"{name} must be a number, as x holds numbers, got the duration {length}"
            )
        return length

    def length(self, measured: float) -> float | Duration:
        """Convert a float back to a length."""
        return measured

    def measure_lengths(self, column: Any, name: str) -> Floats:
        """Convert a column of lengths to floats, whatever their values."""
        if isinstance(column, Times) or holds_times(column):
            raise TypeError(f"{name} must be numbers, as x holds numbers, got durations or dates")
        return NUMBERS.measure(column, name)

    def lengths(self, floats: Floats, longest: float | None = None) -> Any:
        """Convert floats back to an array of lengths."""
        return floats


NUMBERS = Axis()


class TimeAxis(NamedTuple):
    """An axis of dates or durations, which it measures as counts of their unit from an origin."""

    origin: int  # a count of the unit, from 1970 for dates
    kind: str  # NumPy's "M" for dates or "m" for durations
    unit: str  # NumPy's code, such as "D" or "ns"
    zone: Any  # the time zone, or None

    @property
    def per_second(self) -> float:
        return float(10**9 / nanoseconds_in(self.unit))

    def _described(self) -> str:
        """Name the kind of time. Two axes can be compared only if they have the same kind."""
        if self.kind == "m":
            return "durations"
        return "dates with a time zone" if self.zone else "dates without a time zone"

    def _as_times(self, column: Any, name: str) -> Times:
        """Read a column as times. Text must be ISO dates, and numbers must all be missing."""
        if isinstance(column, Times) or holds_times(column):
            return _times_in(column, name)
        if self.kind == "M" and first_text(column) is not None:
            return as_times(column, name)
        if not np.isnan(NUMBERS.measure(column, name)).all():
            got = reprlib.repr(column.tolist())
            raise TypeError(
                f"{name} must hold {self._described()}, as x does, got the numbers {got}"
            )
        return Times(np.full(len(column), "NaT", f"{self.kind}8[{self.unit}]"), self.zone)

    def measure(self, column: Any, name: str) -> Floats:
        values, zone = self._as_times(column, name)
        given = TimeAxis(0, values.dtype.kind, np.datetime_data(values.dtype)[0], zone)
        if given._described() != self._described():
            raise TypeError(
                f"{name} must hold {self._described()}, as x does, got {given._described()}"
            )
        if given.unit == self.unit:
            return read_only(offsets_from(values, self.origin))
        # Subtract the origin in the column's unit, in which it is exact, and only then rescale.
        ratio = nanoseconds_in(given.unit) / nanoseconds_in(self.unit)
        origin, rest = divmod(self.origin, ratio)
        offsets = offsets_from(values, origin) * ratio.numerator / ratio.denominator
        return read_only(offsets - float(rest))

    def places(self, floats: Floats) -> Any:
        """Convert floats to times, in microseconds or finer. Zones give UTC; infinity gives NaT."""
        unit = min(self.unit, "us", key=nanoseconds_in)
        ratio = int(nanoseconds_in(self.unit) / nanoseconds_in(unit))
        offsets = np.rint(np.where(np.isinf(floats), np.nan, floats) * ratio).astype(f"m8[{unit}]")
        return np.array(self.origin * ratio, f"{self.kind}8[{unit}]") + offsets

    def measure_length(self, length: float | Duration, name: str) -> float:
        if isinstance(length, float):
            raise TypeError(
                f'{name} needs a unit, as x holds times: give a timedelta or text such as "7D", '
                f"got the number {length:g}"
            )
        return float(nanoseconds_of(length) / nanoseconds_in(self.unit))

    def length(self, measured: float) -> float | Duration:
        """Convert a float to a duration, rounded to the microsecond if it is a second or more."""
        nanoseconds = Fraction(measured) * nanoseconds_in(self.unit)
        return duration_of(round(nanoseconds, -3) if nanoseconds >= 10**9 else nanoseconds)

    def measure_lengths(self, column: Any, name: str) -> Floats:
        column = column.values if isinstance(column, Times) else column
        # A timedelta64 with no unit is a bare number.
        if holds_times(column) and column.dtype.name != "timedelta64":
            times = as_times(column, name)
            if times.values.dtype.kind == "m":
                return TimeAxis(0, "m", self.unit, None).measure(times, name)
        raise TypeError(
            f"{name} must be durations, as x holds times: an array of timedelta64, one timedelta "
            f'or one text such as "7D", got {reprlib.repr(column.item(0))}'
        )

    def lengths(self, floats: Floats, longest: float | None = None) -> Any:
        """Convert floats to timedelta64, in the unit of `places` if that can hold the longest.

        Otherwise they are in microseconds. For one part of an array, give the whole's `longest`.
        """
        longest = np.fmax.reduce(floats, initial=0) if longest is None else longest
        unit = min(self.unit, "us", key=nanoseconds_in) if longest <= _MOST_TICKS else "us"
        ticks = floats * float(nanoseconds_in(self.unit) / nanoseconds_in(unit))
        return np.rint(ticks.clip(-_MOST_TICKS, _MOST_TICKS)).astype(f"m8[{unit}]")


def remeasured(floats: Floats, old: Axis | TimeAxis, new: Axis | TimeAxis, name: str) -> Floats:
    """Convert places from one axis to another of the same kind."""
    ratio = Fraction(1)
    if isinstance(old, TimeAxis) or isinstance(new, TimeAxis):
        origin = old.places(np.zeros(1))
        # This refuses another kind.
        new.measure(Times(origin, old.zone) if isinstance(old, TimeAxis) else origin, name)
    if isinstance(old, TimeAxis) and isinstance(new, TimeAxis):
        ratio = nanoseconds_in(old.unit) / nanoseconds_in(new.unit)
    return floats * float(ratio) + float(Fraction(old.origin) * ratio - Fraction(new.origin))


def _times_in(column: Any, name: str) -> Times:
    """Apply `as_times`, keeping the time zone of a column that already has one."""
    if isinstance(column, Times):
        return as_times(column.values, name)._replace(zone=column.zone)
    return as_times(column, name)


def columns_of(given: Any, count: int, name: str) -> list[tuple[Any, str]]:
    """Split an argument into `count` columns, each paired with its name for messages."""
    if isinstance(given, Columns):
        parts, labels = given.parts, given.names
    else:
        parts = [*given.reshape(-1, count).T]
        labels = [*range(count)] if count > 1 else [None]
    return [(part, in_column(name, label)) for part, label in zip(parts, labels, strict=True)]


def _time_origin(times: Any) -> int:
    """Return the median of a sample of the times, as a count of their unit, or 0 if all are NaT."""
    sample = times[:: len(times) // _ORIGIN_SAMPLE + 1]
    if np.isnat(sample).all():
        sample = times
    counts = np.sort(sample[~np.isnat(sample)].view(np.int64))
    return int(counts[len(counts) // 2]) if len(counts) else 0


def read_column(column: Any, name: str) -> tuple[Axis | TimeAxis, Floats]:
    """Choose the axis for one column of x, and measure the column on it."""
    if isinstance(column, Times) or holds_times(column):
        values, zone = times = _times_in(column, name)
        unit = np.datetime_data(values.dtype)[0]
        axis = TimeAxis(_time_origin(values), values.dtype.kind, unit, zone)
        return axis, axis.measure(times, name)
    floats = NUMBERS.measure(column, name)
    if not has_huge_integers(column, floats):
        return NUMBERS, floats
    shifted = Axis(integer_origin(np.asarray(column)[~np.isnan(floats)]))
    return shifted, shifted.measure(column, name)


def side_by_side(columns: list[Floats]) -> Floats:
    """Stack columns into a table. A single column stays a vector."""
    return columns[0] if len(columns) == 1 else read_only(np.stack(columns, axis=-1))
