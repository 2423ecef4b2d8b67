"""Every argument but the data: its plain value, or an error that names it."""

import math
import operator
import reprlib
from typing import Any

import numpy as np

from fastsmooth._arrays import as_column, real_floats
from fastsmooth._engine.sort import MOST_ROWS
from fastsmooth.kernels import KERNELS, Kernel

SMALLEST_H, LARGEST_H = 1e-300, 1e300  # so that 1/h and the window's width are finite


def _as_number(value: Any, name: str, kind: str) -> float:
    if isinstance(value, float):
        return float(value)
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


def as_bandwidth(h: Any, name: str = "h") -> float:
    if type(h) is float and SMALLEST_H <= h <= LARGEST_H:
        return h
    number = as_positive(h, name)
    if not SMALLEST_H <= number <= LARGEST_H:
        raise ValueError(
            f"{name} must be between {SMALLEST_H:g} and {LARGEST_H:g}, got {number}; rescale x"
        )
    return number


def as_variance(sigma2: Any) -> float:
    number = _as_number(sigma2, "sigma2", "non-negative")
    if number < 0:
        raise ValueError(f"sigma2 must be 0 or more, got {number}")
    return number


def as_grid(grid: Any) -> list[float]:
    array = real_floats(grid, "grid")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"grid must list one or more candidates, got {reprlib.repr(grid)}")
    return list(as_column(array, "grid").tolist())


def as_kernel(kernel: Any) -> Kernel:
    name = kernel.name if isinstance(kernel, Kernel) else kernel
    if isinstance(name, str) and name in KERNELS and (name is kernel or kernel == KERNELS[name]):
        return KERNELS[name]
    error = ValueError if isinstance(name, str) else TypeError
    raise error(
        f"kernel must be one of {', '.join(map(repr, KERNELS))}, got {reprlib.repr(kernel)}"
    )


def _as_order(value: Any, name: str, most: int, why: str = "") -> int:
    try:
        order = operator.index(value)
    except TypeError:
        order = None
    if order is None or not 0 <= order <= most:
        error = TypeError if order is None else ValueError
        raise error(
            f"{name} must be a whole number from 0 to {most}{why}, got {reprlib.repr(value)}"
        )
    return order


def as_degree(degree: Any) -> int:
    return _as_order(degree, "degree", 3)


def as_deriv(deriv: Any, degree: int) -> int:
    return _as_order(deriv, "deriv", degree, " (the degree; raise that for higher derivatives)")


def as_count(count: Any, name: str) -> int:
    return _as_order(count, name, MOST_ROWS)


def as_flag(flag: Any, name: str) -> bool:
    if not isinstance(flag, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(flag)}")
    return bool(flag)
