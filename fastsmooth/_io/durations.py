"""Reads a length of time, such as a bandwidth, from text, a timedelta or a pandas offset.

Lengths are counted in nanoseconds as fractions, so that no conversion between units rounds.
"""

import datetime
import re
import sys
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

Duration = datetime.timedelta | np.timedelta64  # NumPy's only where nanoseconds are needed

_NANOSECOND, _MICROSECOND = np.timedelta64(1, "ns"), datetime.timedelta(microseconds=1)
_LONGEST = 10**22  # nanoseconds, which is 300,000 years and within what a timedelta holds

# Each of NumPy's unit codes has its full name and then its other spellings, all in any case. The
# codes themselves must match in case: to pandas users "MS" is a month's start, and "M" is a month.
_SPELLINGS = frozendict(
    W="weeks week wk w",
    D="days day d",
    h="hours hour hrs hr h",
    m="minutes minute mins min",
    s="seconds second secs sec s",
    ms="milliseconds millisecond millis milli",
    us="microseconds microsecond micros micro µs μs",
    ns="nanoseconds nanosecond nanos nano",
)
_UNITS = frozendict({word: unit for unit, words in _SPELLINGS.items() for word in words.split()})

# Calendar units, as pandas, polars and people write them, have no fixed length and are refused.
# The error suggests their mean length in days instead.
_CALENDAR = frozendict(
    {
        r"[bc]": 1.4,  # business days
        r"b?m[se]?|mo|mos|mon|months?": 30.44,
        r"sm[se]?": 15.22,  # half months
        r"b?q[se]?|quarters?": 91.31,
        r"b?y[se]?|yrs?|years?": 365.25,
    }
)

# Text is any number of terms such as "1.5 days", and then perhaps a time such as "02:30:00".
_NUMBER = r"\d+\.?\d*|\.\d+"
_TERM = re.compile(rf"({_NUMBER}|^)\s*([^\W\d_]+)[\s,]*")
_CLOCK = re.compile(rf"\+?(\d+):(\d\d?):({_NUMBER})$")
_ISO = re.compile(r"P(?=.)(\d[^T]*)?(?:T(\d.*))?")  # such as "P1DT30M"
_ANCHOR = re.compile(r"-[A-Z]{3}$")  # as in "QS-OCT", which says where pandas's periods start
_LONGEST_TEXT = 200  # characters, which bounds the time that the patterns can take


def nanoseconds_in(unit: Any) -> Fraction:
    """Return the length of one of NumPy's units. Attoseconds, the finest, give 1/10⁹."""
    return Fraction(np.timedelta64(1, unit) / _NANOSECOND).limit_denominator(10**9)


def nanoseconds_of(duration: Duration) -> Fraction:
    if isinstance(duration, datetime.timedelta):
        return Fraction(1000 * (duration // _MICROSECOND))
    unit, count = np.datetime_data(duration.dtype)
    return nanoseconds_in(unit) * count * int(duration.astype(np.int64))


def duration_of(nanoseconds: float | Fraction) -> Duration:
    """Round to a positive duration: in nanoseconds, or in microseconds beyond int64's 292 years."""
    whole = min(max(round(nanoseconds), 1), _LONGEST)
    if whole % 1000 and whole < 2**63:
        return np.timedelta64(whole, "ns")
    return datetime.timedelta(microseconds=whole // 1000)


def readable_unit(nanoseconds: float | Fraction) -> tuple[float, str]:
    """Return the nanoseconds in, and the name of, the longest unit up to days that fits twice."""
    units = (unit for unit in _SPELLINGS if unit != "W")
    unit = next((unit for unit in units if 2 * nanoseconds_in(unit) <= nanoseconds), "ns")
    return float(nanoseconds_in(unit)), _SPELLINGS[unit].split()[0]


def duration_text(duration: Duration) -> str:
    size, name = readable_unit(nanoseconds := nanoseconds_of(duration))
    return f"{nanoseconds / size:.4g} {name}"


class _NotFixedError(Exception):
    """A length depends on its starting date. The error's argument is a typical length in days."""


def _refuse_calendar(count: Any, unit: str) -> None:
    for pattern, days in _CALENDAR.items():
        if re.fullmatch(pattern, unit, re.IGNORECASE):
            raise _NotFixedError(count * days)


def _nanoseconds_in_text(text: str) -> Fraction | None:
    """Parse text such as "7D", "1 day 02:30:00" or "PT30M". Return None if it is no duration."""
    sign = -1 if text.strip().startswith("-") else 1
    text, nanoseconds = text.strip().lstrip("+-"), Fraction()
    if not 0 < len(text) <= _LONGEST_TEXT:
        return None
    if iso := _ISO.fullmatch(text):
        text = (iso[1] or "") + (iso[2] or "").lower()  # After the T, an M is minutes.
    text = _ANCHOR.sub("", text)
    if clock := _CLOCK.search(text):
        hours, minutes, seconds = map(Fraction, clock.groups())
        text, nanoseconds = text[: clock.start()], 10**9 * (3600 * hours + 60 * minutes + seconds)
    if _TERM.sub("", text):  # Something other than terms is left.
        return None
    for number, word in _TERM.findall(text):
        count = Fraction(number or 1)
        unit = word if word in _SPELLINGS else _UNITS.get(word.lower())
        if unit is None:
            _refuse_calendar(count, word)
            return None
        nanoseconds += count * nanoseconds_in(unit)
    return sign * nanoseconds


def _nanoseconds_in_offset(offset: Any, offsets: Any) -> Fraction:
    """Return the length of a date offset. `offsets` is the module pandas.offsets."""
    if isinstance(offset, (offsets.Tick, offsets.Day)):
        return Fraction(offset.nanos)
    if isinstance(offset, offsets.Week):
        return Fraction(offset.n * nanoseconds_in("W"))
    if type(offset) is not offsets.DateOffset:
        _refuse_calendar(offset.n, offset.rule_code.partition("-")[0])
        raise _NotFixedError(1)  # Business hours and the like skip part of the day.
    given = offset.kwds or {"days": 1}
    terms = {word: count for word, count in given.items() if count or not word.endswith("s")}
    for word, count in terms.items():
        _refuse_calendar(offset.n * count, word)
        if not word.endswith("s"):  # A singular, as in day=1, sets that part of a date.
            raise _NotFixedError(1)
    lengths = (Fraction(count) * nanoseconds_in(_UNITS[word]) for word, count in terms.items())
    return Fraction(offset.n * sum(lengths))


def _nanoseconds(value: Any) -> Fraction | None:
    """Return the length of any kind of duration, 0 if it is NaT or has no unit, or else None."""
    if isinstance(value, str):
        return _nanoseconds_in_text(value)
    if isinstance(value, datetime.timedelta):
        value = getattr(value, "best", value)  # A chosen bandwidth may have nanoseconds too.
        value = value.to_numpy() if hasattr(value, "to_numpy") else value  # So may pandas's.
    if isinstance(value, np.timedelta64):
        if np.isnat(value) or (unit := np.datetime_data(value.dtype)[0]) == "generic":
            return Fraction()
        if unit in ("Y", "M"):
            _refuse_calendar(int(value.astype(np.int64)), unit)
    if isinstance(value, Duration):
        return nanoseconds_of(value)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.offsets.BaseOffset):
        return _nanoseconds_in_offset(value, pandas.offsets)
    return None


def _refuse(value: Any, name: str, advice: str = "") -> NoReturn:
    raise ValueError(
        f"{name} must be a positive duration in a unit from weeks to nanoseconds, "
        f"got {value!r}{advice}"
    ) from None


def as_duration(value: Any, name: str) -> Duration | None:
    """Read a duration, which must be positive and fixed. Return None for any other type or text."""
    try:
        nanoseconds = _nanoseconds(value)
    except _NotFixedError as error:
        days = max(round(error.args[0]), 1)
        _refuse(value, name, f', whose length varies with the calendar; try "{days}D"')
    if nanoseconds is None:
        return None
    if nanoseconds < 1:
        _refuse(value, name)
    return duration_of(nanoseconds)
