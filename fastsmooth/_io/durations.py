"""Lengths of time, in whatever form a bandwidth is given, counted exactly in nanoseconds."""

import datetime
import re
import sys
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

Duration = datetime.timedelta | np.timedelta64  # the second only if it needs nanoseconds

_NANOSECOND, _MICROSECOND = np.timedelta64(1, "ns"), datetime.timedelta(microseconds=1)
_LONGEST = 10**22  # nanoseconds, which is 300,000 years and within what a timedelta holds

# NumPy's units, each with its name and then its other spellings. Those may be in any case, but
# NumPy's own may not: to pandas users "MS" is a month's start, and "M" is a month.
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

# Units of the calendar as pandas, polars and people write them, with their mean lengths in days.
_CALENDAR = frozendict(
    {
        r"[bc]": 1.4,  # business days
        r"b?m[se]?|mo|mos|mon|months?": 30.44,
        r"sm[se]?": 15.22,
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
_LONGEST_TEXT = 200  # characters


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
    """The longest, up to days, that this is two or more of: its nanoseconds, and its name."""
    units = (own for own in _SPELLINGS if own != "W" and 2 * nanoseconds_in(own) <= nanoseconds)
    unit = next(units, "ns")
    return float(nanoseconds_in(unit)), _SPELLINGS[unit].split()[0]


def duration_text(duration: Duration) -> str:
    size, name = readable_unit(nanoseconds := nanoseconds_of(duration))
    return f"{nanoseconds / size:.4g} {name}"


class _NotFixedError(Exception):
    """The length depends on where in the calendar it starts. Its argument is the usual days."""


def _refuse_calendar(count: Any, unit: str) -> None:
    for pattern, days in _CALENDAR.items():
        if re.fullmatch(pattern, unit, re.IGNORECASE):
            raise _NotFixedError(count * days)


def _in_text(text: str) -> Fraction | None:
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
    if _TERM.sub("", text):
        return None
    for number, word in _TERM.findall(text):
        count, unit = (
            Fraction(number or 1),
            word if word in _SPELLINGS else _UNITS.get(word.lower()),
        )
        if unit is None:
            _refuse_calendar(count, word)
            return None
        nanoseconds += count * nanoseconds_in(unit)
    return sign * nanoseconds


def _in_offset(offset: Any, offsets: Any) -> Fraction:
    """Of one of pandas's date offsets, given the module that has them."""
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
        if not word.endswith("s"):  # A singular word sets that part of a date.
            raise _NotFixedError(1)
    lengths = (Fraction(count) * nanoseconds_in(_UNITS[word]) for word, count in terms.items())
    return Fraction(offset.n * sum(lengths))


def _nanoseconds(value: Any) -> Fraction | None:
    if isinstance(value, str):
        return _in_text(value)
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
        return _in_offset(value, pandas.offsets)
    return None


def _refuse(value: Any, name: str, advice: str = "") -> NoReturn:
    raise ValueError(
        f"{name} must be a positive duration in a unit from weeks to nanoseconds, "
        f"got {value!r}{advice}"
    ) from None


def as_duration(value: Any, name: str) -> Duration | None:
    """A positive one, or None if the value is no kind of duration."""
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
