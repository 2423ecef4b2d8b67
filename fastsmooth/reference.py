"""The estimators as their formulas state them, one point at a time in plain NumPy.

These take the same arguments as their namesakes in ``fastsmooth`` and cost O(n) for each point.
They share no numerical code with the engine, so they can check it:

>>> import numpy as np, fastsmooth as fs
>>> x = np.linspace(0, 1, 200)
>>> y = np.sin(9 * x)
>>> bool(np.abs(fs.loclin(x, y, 0.05) - fs.reference.loclin(x, y, 0.05)).max() < 1e-9)
True
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import ArrayLike, NDArray

from fastsmooth._arguments import as_bandwidth, as_degree, as_deriv, as_kernel
from fastsmooth._inputs import Data
from fastsmooth.kernels import Kernel

__all__ = ["gcv", "leverage", "loclin", "locpoly", "loocv", "nadaraya_watson"]

_Floats = NDArray[np.float64]
_ROUNDING = 4 * 2.0**-52


def _slack(point: float, radius: float) -> float:
    return min(_ROUNDING * abs(point) + 1e-9 * radius, radius / 8)


def _in_window(x: _Floats, point: float, h: float, kernel: Kernel) -> NDArray[np.bool_]:
    """An x within the slack of the edge is on it, and counts if the kernel is positive there."""
    radius = kernel.radius * h
    slack = _slack(point, radius)
    if kernel(kernel.radius) > 0:
        return np.abs(x - point) <= radius + slack
    return np.abs(x - point) < radius - slack


def _kernel_weights(x: _Floats, point: float, h: float, kernel: Kernel) -> _Floats:
    """K(u) for x in the window. Extended precision keeps 1 − |u| accurate near the edge."""
    u = np.abs(x.astype(np.longdouble) - point) / h
    if kernel.exponents is None:
        return np.asarray(np.exp(-(u**2) / 2, dtype=np.float64))
    inner, outer = kernel.exponents
    return np.asarray((1 - u**inner) ** outer, np.float64)


def _count_distinct(x: _Floats, most: int) -> int:
    """Going upwards, an x counts if it is more than rounding above the last one that did."""
    count = 0
    while len(x) and count < most:
        count, least = count + 1, x.min()
        x = x[x - least > _ROUNDING * np.maximum(-least, x)]
    return count


def _smoother_row(
    x: _Floats, w: _Floats, point: float, h: float, kernel: Kernel, degree: int, deriv: int
) -> _Floats:
    """ℓ(point) over the rows of a window: ℓ = W B (BᵀW B)⁻¹ b, with W = diag(w K).

    B holds a basis of the polynomials at x, and b its derivative at the point. Powers of x − point
    would do in exact arithmetic. Lagrange polynomials on heavy, well-spread x also do in float64.
    """
    w = w / w.max() * _kernel_weights(x, point, h, kernel)
    nodes, score, unit = [], np.sqrt(w), np.ptp(x) or np.float64(h)
    for _ in range(degree + 1):
        nodes.append(x[score.argmax()])
        score = score / score.max() * (np.abs(x - nodes[-1]) / unit)
    basis, at_point = np.ones((degree + 1, len(x))), np.ones(degree + 1)
    for a, node in enumerate(nodes):
        others = np.delete(nodes, a)
        for other in others:
            basis[a] *= (x - other) / (node - other)
        taylor = polyfromroots((others - point) / unit) / np.prod((node - others) / unit)
        at_point[a] = taylor[deriv] * math.factorial(deriv) / unit**deriv
    norms = np.sqrt(basis**2 @ w)
    basis, at_point = basis / norms[:, None], at_point / norms
    row: _Floats = np.linalg.solve((basis * w) @ basis.T, at_point) @ (basis * w)
    return row


def _estimate(
    x: _Floats,
    y: _Floats,
    w: _Floats,
    point: float,
    h: float,
    kernel: Kernel,
    degree: int,
    deriv: int,
) -> float:
    inside = _in_window(x, point, h, kernel)
    supported = _count_distinct(x[inside], degree + 1) - 1
    if supported < deriv:
        return math.nan
    row = _smoother_row(x[inside], w[inside], point, h, kernel, supported, deriv)
    level = y[inside][np.abs(row).argmax()]  # Σ ℓ_i is 1, or 0 for a derivative
    return float(row @ (y[inside] - level) + (level if deriv == 0 else 0))


def _usable_rows(data: Data) -> tuple[NDArray[np.bool_], _Floats, _Floats, _Floats]:
    x, y, w = data.rows
    usable = data.check().usable
    usable = np.ones(len(x), np.bool_) if usable is None else usable
    return usable, x[usable], y[usable], (w if len(w) else np.ones(len(x)))[usable]


def locpoly(
    x: ArrayLike,
    y: ArrayLike,
    h: float,
    *,
    degree: int = 1,
    deriv: int = 0,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """Σ ℓ_i y_i at each point. See `fastsmooth.locpoly`."""
    degree = as_degree(degree)
    deriv, h, kernel = as_deriv(deriv, degree), as_bandwidth(h), as_kernel(kernel)
    data = Data(x, y, weights)
    _, xs, ys, ws = _usable_rows(data)
    points, shape = data.points(at)
    values = np.array([_estimate(xs, ys, ws, point, h, kernel, degree, deriv) for point in points])
    return values.reshape(shape) if shape else values.item()


def loclin(
    x: ArrayLike,
    y: ArrayLike,
    h: float,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """`locpoly` at degree 1."""
    return locpoly(x, y, h, degree=1, at=at, kernel=kernel, weights=weights)


def nadaraya_watson(
    x: ArrayLike,
    y: ArrayLike,
    h: float,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """`locpoly` at degree 0."""
    return locpoly(x, y, h, degree=0, at=at, kernel=kernel, weights=weights)


def leverage(
    x: ArrayLike,
    h: float,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> _Floats:
    """ℓ_i(x_i) for each row. See `fastsmooth.leverage`."""
    degree, h, kernel = as_degree(degree), as_bandwidth(h), as_kernel(kernel)
    data = Data(x, x, weights)
    usable, xs, _, ws = _usable_rows(data)
    values = np.where(np.isnan(data.rows.x), np.nan, 0.0)
    for i, place in enumerate(np.flatnonzero(usable)):
        inside = _in_window(xs, xs[i], h, kernel)
        supported = _count_distinct(xs[inside], degree + 1) - 1
        row = _smoother_row(xs[inside], ws[inside], xs[i], h, kernel, supported, 0)
        values[place] = row[np.count_nonzero(inside[:i])]
    return values


def loocv(
    x: ArrayLike,
    y: ArrayLike,
    h: float,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Σ w e² / Σ w, by really fitting without each row. See `fastsmooth.loocv`."""
    degree, h, kernel = as_degree(degree), as_bandwidth(h), as_kernel(kernel)
    _, xs, ys, ws = _usable_rows(Data(x, y, weights))
    errors = np.full(len(xs), np.nan)
    for i in range(len(xs) if len(xs) > 1 else 0):
        other_x, other_y, other_w = (np.delete(column, i) for column in (xs, ys, ws))
        predicted = _estimate(other_x, other_y, other_w, xs[i], h, kernel, degree, 0)
        if math.isnan(predicted):
            distance = np.abs(other_x - xs[i])
            nearest = distance <= distance.min() + _slack(xs[i], distance.min())
            predicted = np.average(other_y[nearest], weights=other_w[nearest])
        errors[i] = ys[i] - predicted
    return float(np.average(errors**2, weights=ws))


def gcv(
    x: ArrayLike,
    y: ArrayLike,
    h: float,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """mse / (1 − ν/n)², which cancels as ν nears n. See `fastsmooth.gcv`."""
    _, xs, ys, ws = _usable_rows(Data(x, y, weights))
    fitted = locpoly(xs, ys, h, degree=degree, kernel=kernel, weights=ws)
    share = leverage(xs, h, degree=degree, kernel=kernel, weights=ws).mean()
    return (
        float(np.average((ys - fitted) ** 2, weights=ws) / (1 - share) ** 2)
        if share < 1
        else math.inf
    )
