"""How each column of x is measured in floats, and how lengths and places come back from them."""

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

_SAMPLED = 255  # times, whose median is the origin


class Axis(NamedTuple):
    """Numbers, less an origin if they are huge integers."""

    origin: float = 0.0

    @property
    def per_second(self) -> float:
        """What turns a slope into the caller's units."""
        return 1.0

    def measure(self, column: Any, name: str) -> Floats:
        plain = column.values if isinstance(column, Times) else column
        return as_floats(as_real_array(plain, name), name, self.origin)

    def places(self, floats: Floats) -> Any:
        return floats + self.origin if self.origin else floats

    def measure_length(self, length: float | Duration, name: str) -> float:
        if not isinstance(length, float):
            raise TypeError(
                f"{name} must be a number, as x holds numbers, got the duration {length}"
            )
        return length

    def length(self, measured: float) -> float | Duration:
        return measured


NUMBERS = Axis()


class TimeAxis(NamedTuple):
    """Dates or durations, as counts of their own unit from an origin."""

    origin: int
    kind: str  # NumPy's letter
    unit: str
    zone: Any

    @property
    def per_second(self) -> float:
        return float(10**9 / nanoseconds_in(self.unit))

    def _described(self) -> str:
        return (
            "durations"
            if self.kind == "m"
            else f"dates with{'' if self.zone else 'out'} a time zone"
        )

    def _as_times(self, column: Any, name: str) -> Times:
        """Text is read as ISO dates, and missing values of any kind will do."""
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
        own = self._replace(
            kind=values.dtype.kind, unit=np.datetime_data(values.dtype)[0], zone=zone
        )
        if own._described() != self._described():
            raise TypeError(
                f"{name} must hold {self._described()}, as x does, got {own._described()}"
            )
        if own.unit == self.unit:
            return read_only(offsets_from(values, self.origin))
        ratio = nanoseconds_in(own.unit) / nanoseconds_in(self.unit)
        origin, rest = divmod(self.origin, ratio)
        offsets = offsets_from(values, origin) * ratio.numerator / ratio.denominator
        return read_only(offsets - float(rest))

    def places(self, floats: Floats) -> Any:
        """To the microsecond at least, and in UTC if there is a time zone. Infinity is NaT."""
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
        """From a second up, it is rounded to the microsecond."""
        nanoseconds = Fraction(measured) * nanoseconds_in(self.unit)
        return duration_of(round(nanoseconds, -3) if nanoseconds >= 10**9 else nanoseconds)


def _times_in(column: Any, name: str) -> Times:
    if isinstance(column, Times):
        return as_times(column.values, name)._replace(zone=column.zone)
    return as_times(column, name)


def columns_of(given: Any, count: int, name: str) -> list[tuple[Any, str]]:
    """Each column of an argument, with what a message is to call it."""
    if isinstance(given, Columns):
        parts, labels = given.parts, given.names
    else:
        parts, labels = [*given.reshape(-1, count).T], [*range(count)] if count > 1 else [None]
    return [(part, in_column(name, label)) for part, label in zip(parts, labels, strict=True)]


def read_column(column: Any, name: str) -> tuple[Axis | TimeAxis, Floats]:
    """A column of x on its own, and the axis that suits it."""
    if isinstance(column, Times) or holds_times(column):
        values, zone = times = _times_in(column, name)
        sample = values[:: len(values) // _SAMPLED + 1]
        sample = (
            sample[~np.isnat(sample)] if not np.isnat(sample).all() else values[~np.isnat(values)]
        )
        origin = np.sort(sample.view(np.int64)).item(len(sample) // 2) if len(sample) else 0
        axis = TimeAxis(origin, values.dtype.kind, np.datetime_data(values.dtype)[0], zone)
        return axis, axis.measure(times, name)
    floats = NUMBERS.measure(column, name)
    if not has_huge_integers(column, floats):
        return NUMBERS, floats
    shifted = Axis(integer_origin(np.asarray(column)[floats == floats]))
    return shifted, shifted.measure(column, name)


def side_by_side(columns: list[Floats]) -> Floats:
    return columns[0] if len(columns) == 1 else read_only(np.stack(columns, axis=-1))
