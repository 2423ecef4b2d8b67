"""Converts any container of numbers to float64, with NaN for what is missing.

There are three steps. `as_array` unpacks the container, `as_real_array` refuses what is not real,
and `as_floats` rounds. Rounding comes last so that huge integers, such as timestamps, can first
have an origin subtracted. Throughout, `name` is what an error message calls the argument.
"""

import collections
import itertools
import numbers
import reprlib
from typing import Any, NoReturn

import numpy as np

from fastsmooth._engine.arrays import survey
from fastsmooth._engine.ordering import MOST_ROWS
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.frames import Columns, open_up, with_none_for_missing
from fastsmooth._io.times import Times, first_text, without_overflow

_HUGE_INTEGER = 2.0**49  # from here on, neighbouring integers are within rounding of each other

_NOT_REAL = {
    "c": "complex numbers; smooth the real and imaginary parts separately",
    "M": "dates; convert them to numbers, such as days since the first",
    "m": "durations; convert them to numbers, such as seconds",
    "S": "bytes; convert them to numbers or dates first",
}
_FOR_CATEGORIES = "if it holds categories, make a fit for each or code them as columns of 0 and 1"
_FOR_TEXT = f"convert it with pandas.to_numeric or pandas.to_datetime or, {_FOR_CATEGORIES}"
# Only this many items of a list are checked for units, so that a long list stays quick to read.
# NumPy itself refuses a single number with a unit, wherever in the list it is.
_ITEMS_CHECKED = 64
_ORIGIN_SAMPLE = 1000  # integers at most, which keeps the exact arithmetic in Python quick


def _is_real(kind: type) -> bool:
    """Test for a real type. Decimal and NumPy's bool count, though neither is a `numbers.Real`."""
    if issubclass(kind, numbers.Complex):
        return issubclass(kind, numbers.Real) and not issubclass(kind, np.timedelta64)
    return issubclass(kind, (numbers.Number, np.bool_))


def _is_huge(values: Floats) -> bool:
    return values.size > 0 and survey(values.ravel()).greatest > _HUGE_INTEGER


def in_column(name: str, label: Any) -> str:
    """Name a column of an argument for a message. A column with no label takes the argument's."""
    return name if label is None or label == "" else f"column {label!r} of {name}"


def refuse_units(values: Any, name: str) -> None:
    """Refuse an astropy or pint quantity, as NumPy would drop its unit and mix hours with days."""
    if isinstance(values, (list, tuple, collections.deque)):
        for item in itertools.islice(values, _ITEMS_CHECKED):
            if not isinstance(item, (float, int, list, tuple)):
                refuse_units(item, name)
    elif hasattr(type(values), "data_vars"):
        raise TypeError(
            f"{name} must be one variable, got an xarray Dataset; pick one, or use .map"
        )
    # A masked array or an xarray may wrap a quantity, and xarray's own `units` is only a note.
    elif type(values) is np.ma.MaskedArray or hasattr(type(values), "coords"):
        refuse_units(values.data, name)
    elif not hasattr(type(values), "iloc"):  # to pandas, any label is an attribute
        unit = getattr(values, "unit", None) or getattr(values, "units", None)
        if not (unit is None or isinstance(unit, str) or str(unit) in ("", "dimensionless")):
            raise TypeError(
                f"{name} must be plain numbers, got a quantity in the unit {unit}; take them out "
                "with astropy's .to_value(unit) or pint's .m_as(unit), using one unit for x, h, "
                "at, bins and knots"
            )


def _refuse_too_many(size: int, name: str) -> None:
    if size > MOST_ROWS:
        raise ValueError(f"{name} may hold at most {MOST_ROWS:,} values, got {size:,}")


def _from_range(values: range, name: str) -> Any:
    """Write a range out as int64, unless that might overflow. Its size is checked first."""
    # The size is worked out by hand because `len` fails from 2^63 on.
    _refuse_too_many((values[-1] - values[0]) // values.step + 1 if values else 0, name)
    if max(abs(values.start), abs(values.stop), abs(values.step)) >= 2**62:
        return values
    array = np.arange(len(values))
    array *= values.step
    array += values.start
    return array


def as_array(values: Any, name: str) -> Any:
    """Unpack a container into an array of its own dtype, which may be masked or hold None.

    A table of mixed types, or dates with a time zone, gives `Columns` instead.
    """
    array = values if type(values) is np.ndarray else open_up(values).contents
    if isinstance(array, Times):
        return Columns(array.values.shape, [array], [None])
    if isinstance(array, Columns):
        parts = [
            part if isinstance(part, Times) else as_array(part, in_column(name, label))
            for part, label in zip(array.parts, array.names, strict=True)
        ]
        return array._replace(parts=parts)
    if isinstance(array, range):
        array = _from_range(array, name)
    elif type(array) is not np.ndarray:
        refuse_units(array, name)
    try:
        array = np.asanyarray(array)
    except ValueError:
        raise ValueError(
            f"{name} must be an array of numbers, got rows of unequal length"
        ) from None
    if isinstance(values, (list, tuple)) and array.dtype == np.float64 and _is_huge(array):
        array = np.array(values, dtype=object)  # a NaN among integers has made NumPy round them
    if isinstance(values, (list, tuple)) and array.dtype.kind in "Mm":
        array = without_overflow(array, values)
    _refuse_too_many(array.size, name)
    if array.dtype.kind == "O" and _non_real_types(array):  # pandas's NA and NaT may be among them
        return with_none_for_missing(array)
    return array


def _non_real_types(objects: Any) -> list[type]:
    """List the types in an array of objects that are neither real numbers nor None."""
    kinds = set(map(type, np.ma.compressed(objects))) - {type(None)}
    return [kind for kind in kinds if not _is_real(kind)]


def holds_numbers(array: Any) -> bool:
    """Tell whether an array is free of text, times and objects that are not real numbers."""
    return not _non_real_types(array) if array.dtype.kind == "O" else array.dtype.kind not in "UTMm"


def _refuse_objects(objects: Any, kind: type, name: str) -> NoReturn:
    """Raise the error that best explains why these objects, one of them a `kind`, are not real."""
    if (text := first_text(objects)) is not None:
        raise TypeError(
            f"{name} must hold real numbers rather than text, got a str such as "
            f"{reprlib.repr(text)}; {_FOR_TEXT}"
        )
    if issubclass(kind, (list, np.ndarray)):
        raise TypeError(
            f"{name} must hold real numbers, one to a cell, got a {kind.__name__} in one; "
            "make a table of them with numpy.stack or polars's .list.to_array(width)"
        )
    advice = f"; {_FOR_CATEGORIES}" if kind.__name__ == "Interval" else ""
    raise TypeError(
        f"{name} must hold real numbers in an array or a list, got a {kind.__name__}{advice}"
    )


def as_real_array(values: Any, name: str) -> Any:
    """Unpack a container into one array of real numbers, or say what it holds instead."""
    if type(values) is np.ndarray and values.dtype.kind == "f" and values.size <= MOST_ROWS:
        return values
    array = as_array(values, name)
    if isinstance(array, Columns):
        parts = [
            real_floats(part.values if isinstance(part, Times) else part, in_column(name, label))
            for part, label in zip(array.parts, array.names, strict=True)
        ]
        return np.array(parts).T.reshape(array.shape)
    if array.dtype.kind == "O":
        if kinds := _non_real_types(array):
            _refuse_objects(array, kinds[0], name)
    elif array.dtype.kind in "UT":
        text = reprlib.repr(first_text(array) or "")
        raise TypeError(f"{name} must hold real numbers, got text such as {text}; {_FOR_TEXT}")
    elif array.dtype.kind not in "biuf":
        got = _NOT_REAL.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, got {got}")
    return array


def _less_origin(array: Any, origin: float) -> Any:
    """Return array − origin. Integers are rounded to float64 only after the subtraction."""
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        low = array % 2**32  # Each half of a 64-bit integer is exact in float64.
        return ((array - low) - origin) + low
    if array.dtype.kind == "O":

        def less(value: Any) -> Any:
            if isinstance(value, numbers.Integral):
                return int(value) - int(origin)
            return None if value is None else float(value) - origin

        return np.frompyfunc(less, 1, 1)(array)
    return array - np.float64(origin)


def as_floats(array: Any, name: str, origin: float = 0.0) -> Floats:
    """Return array − origin as read-only, aligned, contiguous float64, with NaN where masked."""
    if origin or type(array) is not np.ndarray or array.dtype != np.float64:
        masked, array = np.ma.getmask(array), np.asarray(array)
        try:
            with np.errstate(over="raise"):
                array = np.where(masked, 0, array) if masked.any() else array
                array = np.asarray(_less_origin(array, origin) if origin else array, np.float64)
        except OverflowError, FloatingPointError:
            raise ValueError(f"{name} must fit in float64, got a value beyond 1.8e308") from None
        array = np.where(masked, np.nan, array) if masked.any() else array
    flags = array.flags
    return read_only(array if flags.c_contiguous and flags.aligned else array.copy())


def has_huge_integers(array: Any, rounded: Floats) -> bool:
    """Tell whether the array needs an origin, given `rounded`, its conversion without one."""
    return array.dtype.kind in "iuO" and _is_huge(rounded)


def integer_origin(array: Any) -> float:
    """Choose the median or 0, whichever leaves more of a sample exact in float64 once subtracted.

    The origin is 0 unless the whole sample is integers.
    """
    sample = array[:: len(array) // _ORIGIN_SAMPLE + 1].tolist()
    integers = sorted(int(value) for value in sample if isinstance(value, numbers.Integral))
    if len(integers) < max(len(sample), 1):
        return 0.0

    def count_inexact(origin: float) -> int:
        return sum(float(value - int(origin)) != value - int(origin) for value in integers)

    return min(float(integers[len(integers) // 2]), 0.0, key=count_inexact)


def as_column(array: Floats, name: str, rows: int | None = None) -> Floats:
    """Flatten a single column, and check its length if `rows` is given."""
    if array.ndim != 1:
        if array.shape[1:] != (1,):
            raise ValueError(f"{name} must have shape (n,) or (n, 1), got shape {array.shape}")
        array = array.reshape(-1)
    if rows is not None and len(array) != rows:
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows of x, got {len(array)}"
        )
    return array


def count_columns(shape: tuple[int, ...], name: str, symbol: str) -> int:
    """Count the columns of a vector or a table. `symbol` stands for that count in the message."""
    if not (len(shape) == 1 or (len(shape) == 2 and shape[1])):
        raise ValueError(f"{name} must have shape (n,) or (n, {symbol}), got shape {shape}")
    return shape[1] if len(shape) == 2 else 1


def shape_of_points(shape: tuple[int, ...], columns: int) -> tuple[int, ...]:
    """Check the shape of `at`, and return (m,) for a list of m points or () for a single one."""
    single = (columns,) if columns > 1 else ()
    if shape == single:
        return ()
    if shape == (0,) or (shape and shape[1:] in (single, (columns,))):
        return shape[:1]
    wanted = (
        "(n,) or (n, 1)"
        if columns == 1
        else f"(m, {columns}) or ({columns},), as x has {columns} columns"
    )
    raise ValueError(f"at must have shape {wanted}, got shape {shape}")


def real_floats(values: Any, name: str) -> Floats:
    return as_floats(as_real_array(values, name), name)
