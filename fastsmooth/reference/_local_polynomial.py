"""Local polynomials."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import ArrayLike, NDArray

from fastsmooth._core.sample import Sample, read_sample
from fastsmooth._io.arguments import as_deriv, as_kernel, for_each_column
from fastsmooth._io.reading import NO_Y
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth.kernels import Kernel
from fastsmooth.reference._columns import smoother_rows
from fastsmooth.reference._shared import (
    LENIENCE,
    MOST_GROWTH,
    ROUNDING,
    Floats,
    at_each,
    is_beyond_support,
    lengths,
    measured,
    slack_at,
    usable_rows,
)


def _in_window(distances: Floats, point: Any, radius: float, kernel: Kernel) -> NDArray[np.bool_]:
    """A row within the slack of the edge is on it, and counts if the kernel is positive there."""
    slack = slack_at(point, radius)
    if kernel(kernel.radius) > 0:
        return distances <= radius + slack
    return distances < radius - slack


def _kernel_weights(x: Floats, point: Any, h: Any, kernel: Kernel) -> Floats:
    """K(u) for x in the window. Extended precision keeps 1 − |u| accurate near the edge."""
    u = lengths((x.astype(np.longdouble) - point) / h)
    if kernel.exponents is None:
        return np.asarray(np.exp(-(u**2) / 2, dtype=np.float64))
    inner, outer = kernel.exponents
    return np.asarray((1 - u**inner) ** outer, np.float64)


def _count_distinct(x: Floats, most: int) -> int:
    """Going upwards, an x counts if it is more than rounding above the last one that did."""
    count = 0
    while len(x) and count < most:
        count, least = count + 1, x.min()
        x = x[x - least > ROUNDING * np.maximum(-least, x)]
    return count


def _smoother_row(
    x: Floats, w: Floats, point: float, h: float, kernel: Kernel, degree: int, deriv: int
) -> Floats:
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
    row: Floats = np.linalg.solve((basis * w) @ basis.T, at_point) @ (basis * w)
    return row


def _weights_at(
    x: Floats, w: Floats, point: Any, h: Any, kernel: Kernel, degree: int, deriv: int
) -> tuple[NDArray[np.bool_], Floats | None]:
    """The window, and ℓ over it if it supports the derivative: a row for each of several slopes."""
    if x.ndim == 1:
        inside = _in_window(np.abs(x - point), point, kernel.radius * h, kernel)
        supported = _count_distinct(x[inside], degree + 1) - 1
        if supported < deriv:
            return inside, None
        return inside, _smoother_row(x[inside], w[inside], point, h, kernel, supported, deriv)
    u = (x - point) / h
    inside = _in_window(lengths(u), point / h, kernel.radius, kernel)
    if not inside.any():
        return inside, None
    w = w[inside] / w.max() * _kernel_weights(x[inside], point, h, kernel)
    rows = smoother_rows(u[inside], w, slack_at(point / h, kernel.radius), degree, deriv)
    return inside, rows / h[:, None] if deriv else rows


def estimate(
    x: Floats, y: Floats, w: Floats, point: Any, h: Any, kernel: Kernel, degree: int, deriv: int
) -> Any:
    inside, row = _weights_at(x, w, point, h, kernel, degree, deriv)
    if row is None:
        return math.nan
    level = y[inside][np.abs(row).argmax(axis=-1).max()]  # Σ ℓ_i is 1, or 0 for a derivative
    return row @ (y[inside] - level) + (level if deriv == 0 else 0)


def extrapolates(x: Floats, w: Floats, point: Any, h: Any, kernel: Kernel, degree: int) -> bool:
    """Whether the fit would be extrapolating at a hole. `h` may be a function of the point."""

    def variance(at: Any) -> float:
        """Σ ℓ²/w or, for several columns, Σ ℓ²."""
        inside, row = _weights_at(x, w, at, h(at) if callable(h) else h, kernel, degree, 0)
        return (
            math.nan if row is None else float(np.sum(row**2 / (w[inside] if x.ndim == 1 else 1)))
        )

    if degree == 0:
        return False
    deviation = math.sqrt(kernel.mu2) * (h(point) if callable(h) else h)
    if x.ndim == 1:
        return is_beyond_support(x, point, deviation, variance)
    is_near = lengths((x - point) / deviation).min() <= 2 * LENIENCE
    return not (is_near and variance(point) <= MOST_GROWTH)


def _checked(
    sample: Sample, h: ArrayLike, degree: int, kernel: str | Kernel
) -> tuple[Any, Kernel, int]:
    smoother = LocalPolynomial(h, degree, kernel)
    each = for_each_column(measured(smoother, sample), sample.columns)
    return each if sample.columns > 1 else each.item(), as_kernel(kernel), smoother.degree


def locpoly(
    x: ArrayLike,
    y: ArrayLike,
    h: ArrayLike,
    *,
    degree: int = 1,
    deriv: int = 0,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """Σ ℓ_i y_i at each point. See `fastsmooth.locpoly`."""
    sample = read_sample(x, y, weights)
    form = _checked(sample, h, degree, kernel)
    deriv = as_deriv(deriv, degree if sample.columns == 1 else min(degree, 1))
    _, xs, ys, ws = usable_rows(sample)
    return at_each(
        sample,
        at,
        lambda point: estimate(xs, ys, ws, point, *form, deriv),
        deriv,
        lambda point: extrapolates(xs, ws, point, *form),
    )


def loclin(
    x: ArrayLike,
    y: ArrayLike,
    h: ArrayLike,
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
    h: ArrayLike,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """`locpoly` at degree 0."""
    return locpoly(x, y, h, degree=0, at=at, kernel=kernel, weights=weights)


def leverage(
    x: ArrayLike,
    h: ArrayLike,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Floats:
    """ℓ_i(x_i) for each row. See `fastsmooth.leverage`."""
    sample = read_sample(x, NO_Y, weights)
    form = _checked(sample, h, degree, kernel)
    usable, xs, _, ws = usable_rows(sample)
    values = np.where(np.isnan(sample.rows.x), np.nan, 0.0)
    for i, place in enumerate(np.flatnonzero(usable)):
        inside, row = _weights_at(xs, ws, xs[i], *form, 0)
        values[place] = np.asarray(row)[np.count_nonzero(inside[:i])]
    return values


def loocv(
    x: ArrayLike,
    y: ArrayLike,
    h: ArrayLike,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Σ w e² / Σ w, by really fitting without each row. See `fastsmooth.loocv`."""
    sample = read_sample(x, y, weights)
    form, (_, xs, ys, ws) = _checked(sample, h, degree, kernel), usable_rows(sample)
    unit = form[0] if sample.columns > 1 else 1.0
    errors = np.full(len(xs), np.nan)
    for i in range(len(xs) if len(xs) > 1 else 0):
        other_x, other_y, other_w = (np.delete(column, i, 0) for column in (xs, ys, ws))
        predicted = estimate(other_x, other_y, other_w, xs[i], *form, 0)
        if math.isnan(predicted):
            distance = lengths((other_x - xs[i]) / unit)
            nearest = distance <= distance.min() + slack_at(xs[i] / unit, distance.min())
            predicted = np.average(other_y[nearest], weights=other_w[nearest])
        errors[i] = ys[i] - predicted
    return float(np.average(errors**2, weights=ws))


def gcv(
    x: ArrayLike,
    y: ArrayLike,
    h: ArrayLike,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """mse / (1 − ν/n)², which cancels as ν nears n. See `fastsmooth.gcv`."""
    sample = read_sample(x, y, weights)
    (_, xs, ys, ws), h = usable_rows(sample), _checked(sample, h, degree, kernel)[0]
    fitted = locpoly(xs, ys, h, degree=degree, kernel=kernel, weights=ws)
    share = leverage(xs, h, degree=degree, kernel=kernel, weights=ws).mean()
    return (
        float(np.average((ys - fitted) ** 2, weights=ws) / (1 - share) ** 2)
        if share < 1
        else math.inf
    )
