"""Dates and durations, in whatever form, as NumPy's."""

import contextlib
import datetime
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
lazy import pandas

TIME_TYPES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
Duration = datetime.timedelta | np.timedelta64  # the second only if it needs nanoseconds

_NANOSECOND, _MICROSECOND = np.timedelta64(1, "ns"), datetime.timedelta(microseconds=1)
_LONGEST = 10**22  # nanoseconds, which is 300,000 years and within what a timedelta holds
# pandas would take a bare number as nanoseconds, "P1M" as a minute, and "1,5D" as 15 days.
_MISREAD = r"^[^A-Za-z:]*$|^\W*P|\d[, ]+\d"
_UNITS: dict[Any, str] = {
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}


class Times(NamedTuple):
    """datetime64 or timedelta64. Dates that have a time zone are in UTC."""

    values: Any
    zone: Any = None


def holds_times(array: Any) -> bool:
    if array.dtype.kind != "O":
        return array.dtype.kind in "Mm"
    return any(issubclass(kind, TIME_TYPES) for kind in set(map(type, np.ma.compressed(array))))


def _as_scalar(value: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas's, which have nanoseconds
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, (datetime.timedelta, np.timedelta64))
    return np.timedelta64(value) if is_duration else np.datetime64(value)


def as_times(array: Any, name: str) -> Times:
    """From an array of them, or of objects with None for the missing ones."""
    zones: set[Any] = set()
    if array.dtype.kind == "O":
        known = np.array([value is not None and value == value for value in array.tolist()])
        objects = array[known].tolist()
        zones = {getattr(value, "tzinfo", None) for value in objects}
        scalars = [_as_scalar(own) if isinstance(own, TIME_TYPES) else own for own in objects]
        if len({*map(type, scalars)}) > 1 or (None in zones and len(zones) > 1):
            raise TypeError(
                f"{name} must hold one kind of time, got a mixture: dates with a time zone, dates "
                "without, durations and numbers do not compare"
            )
        found = np.array(scalars)
        array = np.full(len(known), "NaT", found.dtype)
        array[known] = found
    unit = np.datetime_data(array.dtype)[0]
    if unit in ("Y", "M") and array.dtype.kind == "m":
        raise ValueError(f"{name} must be in days or shorter units, as months and years vary")
    plain = np.dtype(f"{array.dtype.kind}8[{'D' if unit in ('Y', 'M', 'generic') else unit}]")
    values = np.ma.filled(array.astype(plain, copy=False), plain.type("NaT", unit))
    return Times(np.ascontiguousarray(values), min(zones, key=str, default=None))


def nanoseconds_in(unit: Any) -> Fraction:
    return Fraction(np.timedelta64(1, unit) / _NANOSECOND).limit_denominator(10**9)


def nanoseconds_of(duration: Duration) -> Fraction:
    if isinstance(duration, datetime.timedelta):
        return Fraction(1000 * (duration // _MICROSECOND))
    unit, count = np.datetime_data(duration.dtype)
    return nanoseconds_in(unit) * count * int(duration.astype(np.int64))


def duration_of(nanoseconds: float | Fraction) -> Duration:
    """To the nanosecond or, beyond the 292 years that those can count, to the microsecond."""
    whole = min(max(round(nanoseconds), 1), _LONGEST)
    if whole % 1000 and whole < 2**63:
        return np.timedelta64(whole, "ns")
    return datetime.timedelta(microseconds=whole // 1000)


def readable_unit(nanoseconds: float | Fraction) -> tuple[float, str]:
    """The longest that this is two or more of: its nanoseconds, and its name."""
    unit = next((own for own in _UNITS if 2 * nanoseconds_in(own) <= nanoseconds), "ns")
    return float(nanoseconds_in(unit)), _UNITS[unit]


def duration_text(duration: Duration) -> str:
    size, name = readable_unit(nanoseconds := nanoseconds_of(duration))
    return f"{nanoseconds / size:.4g} {name}"


def _parsed(text: Any) -> Any:
    """NumPy reads a whole number of one unit, and pandas the rest."""
    if re.search(_MISREAD, text):
        return None
    with contextlib.suppress(TypeError, ValueError):
        return np.timedelta64(1, text)
    with contextlib.suppress(ValueError):
        return pandas.Timedelta(text)
    return None


def as_duration(value: Any, name: str) -> Duration | None:
    """A positive one, or None if the value is no kind of duration."""
    found = _parsed(value) if isinstance(value, str) else value
    if not isinstance(found, (datetime.timedelta, np.timedelta64)):
        return None
    exact = _as_scalar(getattr(found, "best", found))  # a chosen bandwidth may have nanoseconds
    if np.datetime_data(exact.dtype)[0] in ("Y", "M", "generic") or not nanoseconds_of(exact) >= 1:
        raise ValueError(
            f"{name} must be a positive duration in a unit from weeks to nanoseconds, got {value!r}"
        )
    return duration_of(nanoseconds_of(exact))
