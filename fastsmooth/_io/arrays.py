"""Whatever container of numbers a caller holds, as float64 with NaN for what is missing."""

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
_FIRST_FEW = 64  # items of a list, which are looked at for units; NumPy refuses any single number


def _is_real(kind: type) -> bool:
    """Decimal and NumPy's bool are real too, but are not registered so."""
    if issubclass(kind, numbers.Complex):
        return issubclass(kind, numbers.Real) and not issubclass(kind, np.timedelta64)
    return issubclass(kind, (numbers.Number, np.bool_))


def _is_huge(values: Floats) -> bool:
    found = survey(values.ravel()) if values.size else None
    return found is not None and found.greatest > _HUGE_INTEGER


def in_column(name: str, label: Any) -> str:
    """What a message calls the column of this argument that has this label, if it has one."""
    return name if label is None or label == "" else f"column {label!r} of {name}"


def refuse_units(values: Any, name: str) -> None:
    """NumPy would drop the unit of an astropy or pint quantity, and so mix hours with days."""
    if isinstance(values, (list, tuple, collections.deque)):
        for item in itertools.islice(values, _FIRST_FEW):
            if not isinstance(item, (float, int, list, tuple)):
                refuse_units(item, name)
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


def _refuse_many(size: int, name: str) -> None:
    if size > MOST_ROWS:
        raise ValueError(f"{name} may hold at most {MOST_ROWS:,} values, got {size:,}")


def _from_range(values: range, name: str) -> Any:
    """Its size is checked before it takes any memory. `len` fails from 2^63 on."""
    _refuse_many((values[-1] - values[0]) // values.step + 1 if values else 0, name)
    if max(abs(values.start), abs(values.stop), abs(values.step)) >= 2**62:
        return values
    array = np.arange(len(values))
    array *= values.step
    array += values.start
    return array


def as_array(values: Any, name: str) -> Any:
    """An array in its own dtype, perhaps masked or holding None; or else `Columns`."""
    array = values if type(values) is np.ndarray else open_up(values).contents
    if isinstance(array, Times):
        return Columns(array.values.shape, [array], [None])
    if isinstance(array, Columns):
        parts = [
            own if isinstance(own, Times) else as_array(own, in_column(name, label))
            for own, label in zip(array.parts, array.names, strict=True)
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
    _refuse_many(array.size, name)
    return with_none_for_missing(array) if array.dtype.kind == "O" and _strangers(array) else array


def _strangers(objects: Any) -> list[type]:
    """The types in it that are neither real nor None."""
    kinds = set(map(type, np.ma.compressed(objects))) - {type(None)}
    return [kind for kind in kinds if not _is_real(kind)]


def holds_numbers(array: Any) -> bool:
    return not _strangers(array) if array.dtype.kind == "O" else array.dtype.kind not in "UTMm"


def _refuse_objects(objects: Any, kind: type, name: str) -> NoReturn:
    """`kind` is a type among them that is not a real number."""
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
    """As `as_array`, for real numbers."""
    if type(values) is np.ndarray and values.dtype.kind == "f" and values.size <= MOST_ROWS:
        return values
    array = as_array(values, name)
    if isinstance(array, Columns):
        parts = [
            real_floats(own.values if isinstance(own, Times) else own, in_column(name, label))
            for own, label in zip(array.parts, array.names, strict=True)
        ]
        return np.array(parts).T.reshape(array.shape)
    if array.dtype.kind == "O":
        if strangers := _strangers(array):
            _refuse_objects(array, strangers[0], name)
    elif array.dtype.kind in "UT":
        text = reprlib.repr(first_text(array) or "")
        raise TypeError(f"{name} must hold real numbers, got text such as {text}; {_FOR_TEXT}")
    elif array.dtype.kind not in "biuf":
        got = _NOT_REAL.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, got {got}")
    return array


def _less_origin(array: Any, origin: float) -> Any:
    """array − origin, with integers subtracted before they are rounded."""
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        low = array % 2**32
        return ((array - low) - origin) + low
    if array.dtype.kind == "O":

        def less(value: Any) -> Any:
            if isinstance(value, numbers.Integral):
                return int(value) - int(origin)
            return None if value is None else float(value) - origin

        return np.frompyfunc(less, 1, 1)(array)
    return array - np.float64(origin)


def as_floats(array: Any, name: str, origin: float = 0.0) -> Floats:
    """A real array less `origin`, as read-only, aligned, contiguous float64."""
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
    """Whether `rounded`, its plain conversion, may have lost the array's last digits."""
    return array.dtype.kind in "iuO" and _is_huge(rounded)


def integer_origin(array: Any) -> float:
    """Their median or 0, whichever leaves more of a sample of these numbers exact in float64."""
    sample = array[:: len(array) // 1000 + 1].tolist()
    integers = sorted(int(value) for value in sample if isinstance(value, numbers.Integral))
    if len(integers) < max(len(sample), 1):
        return 0.0

    def rounded(origin: float) -> int:
        return sum(float(value - int(origin)) != value - int(origin) for value in integers)

    return min(float(integers[len(integers) // 2]), 0.0, key=rounded)


def as_column(array: Floats, name: str, rows: int | None = None) -> Floats:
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
    if not (len(shape) == 1 or (len(shape) == 2 and shape[1])):
        raise ValueError(f"{name} must have shape (n,) or (n, {symbol}), got shape {shape}")
    return shape[1] if len(shape) == 2 else 1


def shape_of_points(shape: tuple[int, ...], columns: int) -> tuple[int, ...]:
    """(m,) for a list of m points, and () for a single one."""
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
