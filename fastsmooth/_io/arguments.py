"""Checking every argument but the data.

Each `as_` function returns an argument's plain value, or raises an error that names the argument.
"""

import math
import operator
import reprlib
from collections.abc import Callable, Collection, Sized
from typing import Any

import numpy as np

from fastsmooth._engine.ordering import MOST_ROWS
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arrays import (
    as_array,
    as_column,
    has_huge_integers,
    holds_numbers,
    real_floats,
    refuse_units,
)
from fastsmooth._io.axis import columns_of, read_column
from fastsmooth._io.durations import Duration, as_duration
from fastsmooth._io.frames import Columns, refuse_lazy
from fastsmooth._io.times import holds_times
from fastsmooth.kernels import KERNELS, Kernel

HIGHEST_DEGREE = 3
SMALLEST_H, LARGEST_H = 1e-300, 1e300  # Between these, 1/h and the window's width are finite.


def is_listed(value: Any) -> bool:
    """Whether the value is a container of values. Text and arrays with no axes are not."""
    return (
        isinstance(value, Sized)
        and not isinstance(value, str)
        and getattr(value, "shape", None) != ()
    )


def _as_number(value: Any, name: str, kind: str) -> float:
    """Return any one real number as a float. `kind` only words the error, and is not checked."""
    if isinstance(value, float):
        return float(value)
    refuse_lazy(value)
    refuse_units(value, name)
    refusal = TypeError(f"{name} must be a {kind} number, got {reprlib.repr(value)}")
    if value is None or isinstance(value, (bool, np.bool_)):
        raise refusal
    try:
        array = real_floats(value, name)
    except TypeError:
        raise refusal from None
    if array.size != 1:
        raise ValueError(f"{name} must be a single number, got shape {array.shape}")
    return float(array.item())


def as_positive(value: Any, name: str) -> float:
    number = _as_number(value, name, "positive")
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, got {number}")
    return number


def as_bandwidth(h: Any, name: str = "h") -> float | Duration:
    if type(h) is float and SMALLEST_H <= h <= LARGEST_H:
        return h
    if (duration := as_duration(h, name)) is not None:
        return duration
    if isinstance(h, str):
        raise TypeError(f'{name} must be a positive number, or a duration such as "7D", got {h!r}')
    if callable(h):
        raise TypeError(
            f"{name} must be a number or a duration, got a function; "
            "a function of x can only be the whole of h, for one column"
        )
    number = as_positive(h, name)
    if not SMALLEST_H <= number <= LARGEST_H:
        raise ValueError(
            f"{name} must be between {SMALLEST_H:g} and {LARGEST_H:g}, got {number}; rescale x"
        )
    return number


def _as_values(listed: Any, name: str) -> Any:
    """Return an array of floats, or of objects if some of the values may be durations."""
    given = as_array(listed, name)
    if isinstance(given, Columns) or holds_numbers(given):
        return real_floats(given, name)
    if given.dtype.kind == "m" and not isinstance(listed, (list, tuple)):
        return np.fromiter(given.flat, object).reshape(given.shape)
    return np.array(listed, object)  # NumPy would otherwise turn numbers into text or durations.


def as_bandwidths(h: Any, name: str = "h") -> Any:
    """Return one bandwidth for all the columns, or a tuple with one for each."""
    if type(h) is float or not is_listed(h):
        return as_bandwidth(h, name)
    values = _as_values(h, name)
    if values.size == 1:
        return as_bandwidth(values.item(), name)
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"{name} must be a single number or one for each column, got shape {values.shape}"
        )
    return tuple(as_bandwidth(value, name) for value in values.tolist())


def one_for_each(h: Any, columns: int) -> tuple[Any, ...]:
    """Return a bandwidth for each column, given what `as_bandwidths` returned."""
    if isinstance(h, tuple) and len(h) != columns:
        each = (
            f" or one for each of the {columns} columns of x"
            if columns > 1
            else " for one column of x"
        )
        raise ValueError(f"h must be a single number{each}, got {len(h)} numbers")
    return h if isinstance(h, tuple) else (h,) * columns


def for_each_column(h: float | tuple[float, ...], columns: int) -> Floats:
    return read_only(np.array(one_for_each(h, columns)))


def as_variance(sigma2: Any) -> float:
    number = _as_number(sigma2, "sigma2", "non-negative")
    if number < 0:
        raise ValueError(f"sigma2 must be 0 or more, got {number}")
    return number


def as_grid(grid: Any, columns: int) -> list[Any]:
    """Return a search's candidates, which are single values or lists with one for each column."""
    array = _as_values(grid, "grid")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"grid must list one or more candidates, got {reprlib.repr(grid)}")
    if columns > 1 and array.shape[1:] not in ((), (1,)):
        if array.shape[1:] != (columns,):
            raise ValueError(
                f"grid must hold numbers or rows of {columns} numbers, got shape {array.shape}"
            )
        return list(array.tolist())
    return list(as_column(array, "grid").tolist())


def as_kernel(kernel: Any) -> Kernel:
    is_ours = isinstance(kernel, Kernel) and kernel == KERNELS.get(kernel.name)
    return KERNELS[kernel.name if is_ours else as_choice(kernel, "kernel", KERNELS)]


def as_whole(value: Any, name: str, least: int, most: int, why: str = "") -> int:
    """Return an integer from `least` to `most`. An error gives `why` after that range."""
    try:
        whole = operator.index(value)
    except TypeError:
        whole = None
    if whole is None or not least <= whole <= most:
        error = TypeError if whole is None else ValueError
        wanted = f"a whole number from {least} to {most}" if least < most else least
        raise error(f"{name} must be {wanted}{why}, got {reprlib.repr(value)}")
    return whole


def as_size(value: Any, name: str, least: int, most: int, bytes_each: int = 0) -> int:
    """Return a number of things. It may be given as a whole float, such as 1e3."""
    number, why = _as_number(value, name, "whole"), ""
    if most < number < math.inf and bytes_each:
        why = f" (this many would take {number * bytes_each / 1e9:,.1f} GB)"
    return as_whole(int(number) if number.is_integer() else value, name, least, most, why)


def as_degree(degree: Any) -> int:
    return as_whole(degree, "degree", 0, HIGHEST_DEGREE)


def as_deriv(
    deriv: Any, degree: int, why: str = "the degree; raise that for higher derivatives"
) -> int:
    return as_whole(deriv, "deriv", 0, degree, f" ({why})")


def as_count(count: Any, name: str) -> int:
    return as_whole(count, name, 0, MOST_ROWS)


def as_breaks(
    value: Any, name: str, fewest: int, most: int, as_number: Callable[[Any, str], int]
) -> int | tuple[Any, ...]:
    """Return bins or knots: either their count, read by `as_number`, or their increasing places.

    Times and huge integers stay exact, as they can only be measured once x has an origin.
    """
    if not is_listed(value):
        return as_number(value, name)
    if isinstance(value, range) and value[most:]:
        raise ValueError(f"{name} must list from {fewest} to {most:,} places, got {value}")
    given = as_array(value, name)
    are_times = len(given.shape) == 1 and (isinstance(given, Columns) or holds_times(given))
    if are_times:
        exact = places = read_column(*columns_of(given, 1, name)[0])[1]
    else:
        places = as_column(real_floats(given, name), name)
        exact = np.asarray(given).reshape(-1) if has_huge_integers(given, places) else places
    if not fewest <= len(places) <= most:
        raise ValueError(f"{name} must list from {fewest} to {most:,} places, got {len(places):,}")
    times = given if isinstance(given, np.ndarray) else value
    listed = tuple(times if are_times else exact.tolist())
    if not (is_finite := np.abs(places) <= LARGEST_H).all():
        wrong = is_finite.argmin()
        raise ValueError(
            f"{name} must be finite, except for an open end of bins, got {listed[wrong]}"
        )
    if not (rises := exact[1:] > exact[:-1]).all():
        wrong = rises.argmin()
        raise ValueError(
            f"{name} must be strictly increasing, got {listed[wrong]} and then {listed[wrong + 1]}"
        )
    return listed


def split_open_ends(places: Any) -> tuple[tuple[float, ...], Any, tuple[float, ...]]:
    """Split the places into a leading (−∞,), the rest and a trailing (∞,). An end may be ().

    An array of times cannot hold infinity, so NaT stands for it.
    """

    def end(index: int, infinity: float) -> tuple[float, ...]:
        place = places[index] if len(places) > 1 else None
        if isinstance(place, (np.datetime64, np.timedelta64)):
            return (infinity,) if np.isnat(place) else ()
        return (infinity,) if isinstance(place, (float, np.floating)) and place == infinity else ()

    below, above = end(0, -math.inf), end(-1, math.inf)
    return below, places[len(below) : len(places) - len(above)], above


def as_flag(flag: Any, name: str) -> bool:
    if not isinstance(flag, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(flag)}")
    return bool(flag)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(map(repr, choices))}, got {reprlib.repr(value)}")


def as_levels(q: Any) -> float | tuple[float, ...]:
    """Return the level of a quantile, or a tuple of several."""
    if np.ndim(q) > 1 or not np.size(q):
        raise ValueError(f"q must be a level or a list of levels, got {reprlib.repr(q)}")
    levels = tuple(as_level(each, "q") for each in (q if np.ndim(q) else [q]))
    return levels if np.ndim(q) else levels[0]


def as_level(level: Any, name: str = "level") -> float:
    number = _as_number(level, name, "real")
    if not 0 < number < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95, got {number}")
    return number
