"""The input boundary: whatever callers hold goes in; float64 or a clear error comes out."""

import math
import numbers
import operator
import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._engine.compiled import Flags, Floats
from fastsmooth._engine.problem import UNWEIGHTED, Rows, read_only
from fastsmooth._engine.sort import MOST_ROWS
from fastsmooth._engine.survey import Survey, survey
from fastsmooth.kernels import KERNELS, Kernel

_SMALLEST_H, _LARGEST_H = 1e-300, 1e300  # so that 1/h and the window's width are finite
_WIDEST_WEIGHTS = 1e100  # the greatest ratio of positive weights; sums underflow beyond it

_NOT_REAL = {
    "c": "complex numbers; smooth the real and imaginary parts separately",
    "M": "dates; convert them to numbers, such as days since the first",
    "m": "durations; convert them to numbers, such as seconds",
    **dict.fromkeys("SUT", "text; convert it to numbers first"),
}


def _as_floats(values: Any, name: str) -> Floats:
    """Any array of real numbers as aligned, contiguous float64, with NaN for what is missing."""
    if type(values) is not np.ndarray or values.dtype != np.float64:
        values = _convert(values, name)
    if not (values.flags.c_contiguous and values.flags.aligned):
        values = values.copy()
    return read_only(values)


def _convert(values: Any, name: str) -> Floats:
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise ValueError(
            f"{name} must be an array of numbers, got rows of unequal length"
        ) from None
    if array.size > MOST_ROWS:
        raise ValueError(f"{name} may hold at most {MOST_ROWS:,} values, got {array.size:,}")
    if array.dtype.kind not in "biufO":
        got = _NOT_REAL.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{name} must hold real numbers, got {got}")
    if hasattr(array, "filled"):  # masked; what lies under the mask is never looked at
        array = np.where(np.ma.getmaskarray(array), np.nan, np.ma.getdata(array))
    if array.dtype.kind == "O":
        for kind in set(map(type, array.flat)):
            if kind is not type(None) and not _is_real(kind):
                raise TypeError(
                    f"{name} must hold real numbers, got a value of type {kind.__name__}"
                )
    try:
        with np.errstate(over="raise"):
            return np.asarray(array, dtype=np.float64)
    except (OverflowError, FloatingPointError):
        raise ValueError(f"{name} must fit in float64, got a value beyond 1.8e308") from None


def _is_real(kind: type) -> bool:
    """Decimal, NumPy's bool and its masked constant are real too, but are not registered so."""
    if issubclass(kind, numbers.Complex):
        return issubclass(kind, numbers.Real) and not issubclass(kind, np.timedelta64)
    return issubclass(kind, (numbers.Number, np.bool_))


def _as_column(values: ArrayLike, name: str, rows: int | None = None) -> Floats:
    array = _as_floats(values, name)
    if array.ndim != 1:
        if array.shape[1:] != (1,):
            raise ValueError(f"{name} must have shape (n,) or (n, 1), got shape {array.shape}")
        array = array.reshape(-1)
    if rows is not None and len(array) != rows:
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows of x, got {len(array)}"
        )
    return array


def _finite_survey(values: Floats, name: str) -> Survey:
    found = survey(values)
    if found.low == -math.inf or found.high == math.inf:
        row = int(np.isinf(values).argmax())
        raise ValueError(
            f"{name} must be finite, got {values[row]} at position {row}; use NaN for a missing value"
        )
    return found


class Checked(NamedTuple):
    """What a look at every value found."""

    usable: Flags | None  # the rows that take part; None if all do
    x: Survey
    y_size: float  # the greatest |y|


class Data:
    """x, y and weights as float64 columns of one length. They may be views of the caller's arrays.

    The values of x and y are examined by `check`, as late as possible: a pass over them would
    cost a third of the Gaussian method, which notices any irregular row by itself.
    """

    def __init__(self, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> None:
        column = _as_column(x, "x")
        if not len(column):
            raise ValueError("x must have at least one row, got none")
        w = UNWEIGHTED if weights is None else _as_column(weights, "weights", len(column))
        self.rows = Rows(column, column if y is x else _as_column(y, "y", len(column)), w)
        self.heaviest, self._weight_holes = (1.0, False) if weights is None else _check_weights(w)
        self._checked: Checked | None = None

    def check(self) -> Checked:
        """Refuse infinite values and data with no usable row."""
        if self._checked is None:
            x, y, w = self.rows
            found_x = _finite_survey(x, "x")
            found_y = found_x if y is x else _finite_survey(y, "y")
            usable = None
            if found_x.has_nan or found_y.has_nan or self._weight_holes:
                usable = (x == x) & (y == y) & (w > 0 if len(w) else True)
                if not usable.any():
                    raise ValueError(
                        f"x, y and weights must leave a row to fit, but each of the {len(x)} rows has a missing value or weight 0"
                    )
            self._checked = Checked(usable, found_x, max(-found_y.low, found_y.high))
        return self._checked


def _check_weights(w: Floats) -> tuple[float, bool]:
    """The greatest weight, and whether any is missing or 0."""
    found = _finite_survey(w, "weights")
    if found.low < 0:
        row = int((w < 0).argmax())
        raise ValueError(f"weights must be 0 or more, got {w[row]} at position {row}")
    lightest = found.low or float(w.min(initial=math.inf, where=w > 0))
    if lightest * _WIDEST_WEIGHTS < found.high:
        raise ValueError(
            f"positive weights must be within a factor of {_WIDEST_WEIGHTS:g}, got {lightest:g} "
            f"and {found.high:g}; set the negligible ones to 0"
        )
    return found.high, found.has_nan or found.low == 0


def as_points(at: ArrayLike) -> tuple[Floats, bool]:
    """The points, with NaN for missing ones, and whether `at` was a single number."""
    array = _as_floats(at, "at")
    points = _as_column(array.reshape(1) if array.ndim == 0 else array, "at")
    if len(points):
        _finite_survey(points, "at")
    return points, array.ndim == 0


def as_bandwidth(h: Any) -> float:
    if type(h) is not float:
        if h is None or isinstance(h, (bool, np.bool_)):
            raise TypeError(f"h must be a positive number, got {h}")
        array = _as_floats(h, "h")
        if array.size != 1:
            raise ValueError(f"h must be a single number, got shape {array.shape}")
        h = array.item()
    if not 0 < h < math.inf:
        raise ValueError(f"h must be a positive, finite number, got {h}")
    if not _SMALLEST_H <= h <= _LARGEST_H:
        raise ValueError(
            f"h must be between {_SMALLEST_H:g} and {_LARGEST_H:g}, got {h}; rescale x"
        )
    return float(h)


def as_kernel(kernel: Any) -> Kernel:
    name = kernel.name if isinstance(kernel, Kernel) else kernel
    if isinstance(name, str) and name in KERNELS and (name is kernel or kernel == KERNELS[name]):
        return KERNELS[name]
    error = ValueError if isinstance(name, str) else TypeError
    raise error(
        f"kernel must be one of {', '.join(map(repr, KERNELS))}, got {reprlib.repr(kernel)}"
    )


def as_order(value: Any, name: str, most: int) -> int:
    """A degree or the order of a derivative."""
    wanted = f"{name} must be a whole number from 0 to {most}"
    try:
        order = operator.index(value)
    except TypeError:
        raise TypeError(f"{wanted}, got {reprlib.repr(value)}") from None
    if not 0 <= order <= most:
        raise ValueError(f"{wanted}, got {order}")
    return order
