"""Converts a column of times, which are dates or durations, to datetime64 or timedelta64."""

import contextlib
import datetime
import re
import reprlib
from typing import Any, NamedTuple

import numpy as np

_TIME_TYPES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64
_ISO_START = re.compile(r"\s*\d{4}-\d\d(-\d\d|\s*$)")  # Bare digits might be a number instead.
_MISSING_TEXT = "", "NaT", "nan", "None"  # Among text, NumPy turns NaN and None into words.
_DATE_LENGTH = len("2024-01-31")
_NANOSECOND_LENGTH = len("2024-01-31T12:00:00.123456789")


class Times(NamedTuple):
    """An array of datetime64 or timedelta64, and its time zone. Dates with a zone are in UTC."""

    values: Any
    zone: Any = None


def _is_time(kind: type) -> bool:
    """Test for a type of date or duration. A pandas Period counts, and stands for its start."""
    return issubclass(kind, _TIME_TYPES) or kind.__name__ == "Period"


def first_text(array: Any) -> str | None:
    """Return the first string that does not stand for a missing value, if there is one."""
    if array.dtype.kind not in "OUT":
        return None
    texts = (value for value in np.ma.compressed(array) if isinstance(value, str))
    return next((str(text) for text in texts if text not in _MISSING_TEXT), None)


def holds_times(array: Any) -> bool:
    """Tell whether an array has dates or durations, or text that starts with an ISO date."""
    if array.dtype.kind not in "OUT":
        return array.dtype.kind in "Mm"
    kinds = set(map(type, np.ma.compressed(array))) if array.dtype.kind == "O" else {str}
    if any(map(_is_time, kinds)):
        return True
    has_text = any(issubclass(kind, str) for kind in kinds)
    return has_text and bool(_ISO_START.match(first_text(array) or ""))


def without_overflow(times: Any, source: Any) -> Any:
    """Return `times`, which NumPy made of `source`, or redo it in microseconds if it overflowed.

    NumPy takes the finest unit among the values, and nanoseconds count only 292 years each way.
    """
    if np.datetime_data(times.dtype)[0] not in ("ns", "ps", "fs", "as"):
        return times
    coarse = np.array(source, f"{times.dtype.kind}8[us]")
    return times if np.array_equal(times.astype(coarse.dtype), coarse, equal_nan=True) else coarse


def _read_text(array: Any, name: str) -> Any:
    """Parse ISO dates: quickly to datetime64 if NumPy can, and otherwise one by one to objects."""
    text = np.strings.strip(np.ma.filled(array, "").astype(np.dtypes.StringDType()))
    known = ~np.isin(text, _MISSING_TEXT)
    text[~known] = ""
    # NumPy warns of a time zone, and it takes a bare number for a year and "now" for a date.
    has_zone = (np.strings.rfind(text, "-") >= _DATE_LENGTH) | (np.strings.find(text, "+") >= 0)
    is_plain = (np.strings.find(text, "-") == 4) & ~has_zone & ~np.strings.endswith(text, "Z")
    if (length := np.strings.str_len(text).max()) <= _NANOSECOND_LENGTH and is_plain[known].all():
        with contextlib.suppress(ValueError):
            plain = text.astype(f"U{length}")
            return without_overflow(plain.astype("M8"), plain)
    dates = np.full(len(text), None)
    for row in np.flatnonzero(known):
        try:
            dates[row] = datetime.datetime.fromisoformat(text[row])
        except ValueError:
            raise ValueError(
                f"{name} must hold dates, which as text are written like '2024-01-31' or "
                f"'2024-01-31T12:00', got {reprlib.repr(text[row])} at position {row}"
            ) from None
    return dates


def _as_scalar(value: Any) -> Any:
    """Convert one date or duration to NumPy's type, in UTC if it has a time zone."""
    if hasattr(value, "to_timestamp"):  # a pandas Period
        value = value.to_timestamp()
    if hasattr(value, "to_numpy"):  # Only pandas's own conversion keeps its nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, (datetime.timedelta, np.timedelta64))
    return np.timedelta64(value) if is_duration else np.datetime64(value)


def as_times(array: Any, name: str) -> Times:
    """Convert an array of times, of ISO text, or of objects with None for the missing ones."""
    zones: set[Any] = set()
    if first_text(array) is not None:
        array = _read_text(array, name)
    if array.dtype.kind == "O":
        known = np.array([value is not None and value == value for value in array.tolist()])
        objects = array[known].tolist()
        zones = {getattr(value, "tzinfo", None) for value in objects}
        scalars = [_as_scalar(value) if _is_time(type(value)) else value for value in objects]
        if len({*map(type, scalars)}) > 1 or (None in zones and len(zones) > 1):
            raise TypeError(
                f"{name} must hold one kind of time, got a mixture: dates with a time zone, dates "
                "without, durations and numbers do not compare"
            )
        found = without_overflow(np.array(scalars), scalars)
        array = np.full(len(known), "NaT", found.dtype)
        array[known] = found
    unit = np.datetime_data(array.dtype)[0]
    if unit in ("Y", "M") and array.dtype.kind == "m":
        raise ValueError(f"{name} must be in days or shorter units, as months and years vary")
    # Dates in months or years become days, so that the unit has a fixed length.
    plain = np.dtype(f"{array.dtype.kind}8[{'D' if unit in ('Y', 'M', 'generic') else unit}]")
    values = np.ma.filled(array.astype(plain, copy=False), plain.type("NaT", unit))
    return Times(np.ascontiguousarray(values), min(zones, key=str, default=None))
