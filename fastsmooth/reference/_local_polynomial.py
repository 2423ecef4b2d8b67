"""Local polynomials, by one weighted least-squares solve for each point."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import ArrayLike, NDArray

from fastsmooth._api.description import estimator_of
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.families import FAMILIES
from fastsmooth._core.sample import Sample, read_sample
from fastsmooth._io.arguments import as_deriv, as_kernel, for_each_column
from fastsmooth._io.reading import NO_Y
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth.kernels import Kernel
from fastsmooth.reference._columns import smoother_rows
from fastsmooth.reference._groups import for_each_group
from fastsmooth.reference._likelihood import likelihood_estimate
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
    """Return which rows are in the window. One on its edge counts if K is positive there."""
    slack = slack_at(point, radius)
    if kernel(kernel.radius) > 0:
        return distances <= radius + slack
    return distances < radius - slack


def _kernel_weights(x: Floats, point: Any, h: Any, kernel: Kernel) -> Floats:
    """Return K(u)/K(0) for x in the window. Long doubles keep 1 − |u| accurate near the edge."""
    u = lengths((x.astype(np.longdouble) - point) / h)
    if kernel.exponents is None:
        return np.asarray(np.exp(-(u**2) / 2, dtype=np.float64))
    inner, outer = kernel.exponents
    return np.asarray((1 - u**inner) ** outer, np.float64)


def _count_distinct(x: Floats, most: int) -> int:
    """Count distinct x, up to `most`. Each must be more than rounding above the last counted."""
    count = 0
    while len(x) and count < most:
        count, least = count + 1, x.min()
        x = x[x - least > ROUNDING * np.maximum(-least, x)]
    return count


def _basis(
    x: Floats, w: Floats, point: float, h: float, degree: int, orders: int
) -> tuple[Floats, Floats]:
    """Return a basis of the polynomials at x, and that many of its derivatives at the point.

    Powers of x − point would do in exact arithmetic. Lagrange polynomials on heavy, well-spread x
    also do in float64.
    """
    unit = np.ptp(x) or np.float64(h)
    # Each node is the x with the greatest √w times its distances to the nodes before it.
    nodes, merit = [], np.sqrt(w)
    for _ in range(degree + 1):
        nodes.append(x[merit.argmax()])
        merit = merit / merit.max() * (np.abs(x - nodes[-1]) / unit)
    basis, derivatives = np.ones((degree + 1, len(x))), np.zeros((degree + 1, orders))
    for a, node in enumerate(nodes):
        others = np.delete(nodes, a)
        for other in others:
            basis[a] *= (x - other) / (node - other)
        taylor = polyfromroots((others - point) / unit) / np.prod((node - others) / unit)
        for k, coefficient in enumerate(taylor[:orders]):
            derivatives[a, k] = coefficient * math.factorial(k) / unit**k
    norms = np.sqrt(basis**2 @ w)[:, None]
    return basis / norms, derivatives / norms


def _smoother_row(
    x: Floats, w: Floats, point: float, h: float, kernel: Kernel, degree: int, deriv: int
) -> Floats:
    """Return ℓ(point) over the rows of a window: ℓ = W B (BᵀW B)⁻¹ b, with W = diag(w K).

    B holds a basis of the polynomials at x, and b its derivative at the point.
    """
    w = w / w.max() * _kernel_weights(x, point, h, kernel)
    basis, derivatives = _basis(x, w, point, h, degree, deriv + 1)
    row: Floats = np.linalg.solve((basis * w) @ basis.T, derivatives[:, deriv]) @ (basis * w)
    return row


def _bandwidth_at(h: Any, point: Any) -> Any:
    """Return the bandwidth at a point. Throughout, `h` may be a function of one point."""
    return h(point) if callable(h) else h


def _weights_at(
    x: Floats, w: Floats, point: Any, h: Any, kernel: Kernel, degree: int, deriv: int
) -> tuple[NDArray[np.bool_], Floats | None]:
    """Return which rows are in the window, and ℓ over them.

    ℓ is None if the window is empty or, in one column, cannot support the derivative. For a
    gradient it has a row for each slope.
    """
    h = _bandwidth_at(h, point)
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
    """Return Σ ℓ_i y_i at one point, or NaN if its window cannot support the derivative."""
    inside, row = _weights_at(x, w, point, h, kernel, degree, deriv)
    if row is None:
        return math.nan
    # Σ ℓ_i is 1, or 0 for a derivative, so y may be measured from that of the weightiest row.
    baseline = y[inside][np.abs(row).argmax(axis=-1).max()]
    return row @ (y[inside] - baseline) + (baseline if deriv == 0 else 0)


def _by_likelihood(
    x: Floats,
    y: Floats,
    w: Floats,
    point: float,
    h: Any,
    kernel: Kernel,
    degree: int,
    deriv: int,
    is_binomial: bool,
) -> float:
    h = _bandwidth_at(h, point)
    inside = _in_window(np.abs(x - point), point, kernel.radius * h, kernel)
    x, y, degree = x[inside], y[inside], _count_distinct(x[inside], degree + 1) - 1
    if degree < deriv:
        return math.nan
    w = w[inside] / w.max() * _kernel_weights(x, point, h, kernel)
    basis_for = partial(_basis, x, point=point, h=h, degree=degree, orders=3)
    return likelihood_estimate(x, y, w, basis_for, degree, deriv, is_binomial)


def extrapolates(
    x: Floats, w: Floats, point: Any, h: Any, kernel: Kernel, degree: int, x_from: Any = None
) -> bool:
    """Return whether the fit extrapolates at a hole. `x_from` gives the x that a point sees."""

    def variance(at: Any) -> float:
        """Return Σ ℓ²/w or, for several columns, Σ ℓ²."""
        at, own = x_from(at) if x_from else (at, x)
        inside, row = _weights_at(own, w, at, h, kernel, degree, 0)
        if row is None:
            return math.nan
        return float(np.sum(row**2 / (w[inside] if x.ndim == 1 else 1)))

    if degree == 0:
        return False
    deviation = math.sqrt(kernel.mu2) * _bandwidth_at(h, point)
    if x.ndim == 1:
        return is_beyond_support(x, point, deviation, variance)
    is_near = lengths((x - point) / deviation).min() <= 2 * LENIENCE
    return not (is_near and variance(point) <= MOST_GROWTH)


def _leverages(x: Floats, w: Floats, h: Any, kernel: Kernel, degree: int) -> Floats:
    """Return ℓ_i(x_i) for rows that all take part."""
    values = np.empty(len(x))
    for i, point in enumerate(x):
        inside, row = _weights_at(x, w, point, h, kernel, degree, 0)
        values[i] = np.asarray(row)[np.count_nonzero(inside[:i])]  # ℓ covers the window only.
    return values


def _read_form(
    sample: Sample, h: Any, degree: int, kernel: str | Kernel, family: str | None = None
) -> tuple[Any, Kernel, int]:
    """Return valid h, kernel and degree. For several columns, h has a value for each."""
    smoother = LocalPolynomial(h, degree, kernel, family=family)
    given, options = measured(smoother, sample), (as_kernel(kernel), smoother.degree)
    if callable(given):
        return lambda point: given(np.array([point])).item(), *options
    each = for_each_column(given, sample.columns)
    return each if sample.columns > 1 else each.item(), *options


def locpoly(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    deriv: int = 0,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Return Σ ℓ_i y_i at each point, with ℓ from the weighted least squares of its window.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.locpoly`.
    h : float, duration, array_like or callable
        As in `fastsmooth.locpoly`.
    degree, deriv : int, optional
        As in `fastsmooth.locpoly`.
    at : array_like, optional
        As in `fastsmooth.locpoly`.
    kernel : str or Kernel, optional
        As in `fastsmooth.locpoly`.
    weights : array_like, optional
        As in `fastsmooth.locpoly`.
    by : array_like, optional
        As in `fastsmooth.locpoly`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `fastsmooth.locpoly`.
    period : float or duration, optional
        As in `fastsmooth.locpoly`.
    side : {"both", "past", "future"}, optional
        As in `fastsmooth.locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve or its derivative at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.locpoly([0, 1, 2], [0, 1, 4], 1.0, degree=2, deriv=1, at=[1.5]).round(9)
    array([3.])
    """
    if by is not None:
        return for_each_group(
            partial(
                locpoly,
                h=h,
                degree=degree,
                deriv=deriv,
                kernel=kernel,
                family=family,
                period=period,
                side=side,
            ),
            x,
            y,
            weights,
            at,
            by,
            deriv,
        )
    sample = read_sample(x, y, weights)
    form, at_point = _read_form(sample, h, degree, kernel, family), estimate
    if chosen := FAMILIES[family or "normal"]:
        chosen.check(sample)
        at_point = partial(_by_likelihood, is_binomial=chosen.is_binomial)
    deriv = as_deriv(deriv, degree if sample.columns == 1 else min(degree, 1))
    _, xs, ys, ws = usable_rows(sample)
    smoother = LocalPolynomial(h, degree, kernel, period=period, side=side)
    circle = estimator_of(smoother, SampleCache(sample)).circle

    def seen_from(point: Any) -> tuple[Any, Floats, Floats, Floats]:
        """Return the point and its rows. On a circle, each row is at its nearest image."""
        if circle:
            (point,), half = circle.fold(np.array([point])), circle.period / 2
            phases = circle.fold(xs)
            turns = np.floor((phases - point + half + circle.slack) / circle.period)
            return point, phases - turns * circle.period, ys, ws
        kept = slice(None) if side == "both" else xs <= point if side == "past" else xs >= point
        return point, xs[kept], ys[kept], ws[kept]

    def curve(point: Any) -> Any:
        point, x, y, w = seen_from(point)
        return at_point(x, y, w, point, *form, deriv)

    def is_unfilled(point: Any) -> bool:
        point, x, _, w = seen_from(point)
        if side == "both":
            return extrapolates(x, w, point, *form, lambda at: seen_from(at)[:2])
        reach = 1.5 * LENIENCE * math.sqrt(form[1].mu2) * _bandwidth_at(form[0], point)
        return degree > 0 and not np.abs(x - point).min(initial=math.inf) <= reach

    return at_each(sample, at, curve, deriv, is_unfilled)


def loclin(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Return the local linear fit, which is `locpoly` at degree 1.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.loclin`.
    h : float, duration, array_like or callable
        As in `fastsmooth.loclin`.
    at : array_like, optional
        As in `fastsmooth.loclin`.
    kernel : str or Kernel, optional
        As in `fastsmooth.loclin`.
    weights : array_like, optional
        As in `fastsmooth.loclin`.
    by : array_like, optional
        As in `fastsmooth.loclin`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `fastsmooth.loclin`.
    period : float or duration, optional
        As in `fastsmooth.loclin`.
    side : {"both", "past", "future"}, optional
        As in `fastsmooth.loclin`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.loclin([3, 1, 2, 4], [7, 3, None, 9], 1.0).round(6)
    array([7., 3., 5., 9.])
    """
    return locpoly(
        x,
        y,
        h,
        degree=1,
        at=at,
        kernel=kernel,
        weights=weights,
        by=by,
        family=family,
        period=period,
        side=side,
    )


def nadaraya_watson(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Return the kernel-weighted mean of y, which is `locpoly` at degree 0.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.nadaraya_watson`.
    h : float, duration, array_like or callable
        As in `fastsmooth.nadaraya_watson`.
    at : array_like, optional
        As in `fastsmooth.nadaraya_watson`.
    kernel : str or Kernel, optional
        As in `fastsmooth.nadaraya_watson`.
    weights : array_like, optional
        As in `fastsmooth.nadaraya_watson`.
    by : array_like, optional
        As in `fastsmooth.nadaraya_watson`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `fastsmooth.nadaraya_watson`.
    period : float or duration, optional
        As in `fastsmooth.nadaraya_watson`.
    side : {"both", "past", "future"}, optional
        As in `fastsmooth.nadaraya_watson`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.nadaraya_watson([1, 2, 3, 4], [0, 3, 0, 6], 2.0, kernel="boxcar").round(6)
    array([1.5, 1. , 3. , 3. ])
    """
    return locpoly(
        x,
        y,
        h,
        degree=0,
        at=at,
        kernel=kernel,
        weights=weights,
        by=by,
        family=family,
        period=period,
        side=side,
    )


def leverage(
    x: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Floats:
    """Return ℓ_i(x_i), the weight of each row in the fit at its own x.

    Parameters
    ----------
    x : array_like
        As in `fastsmooth.leverage`.
    h : float, duration, array_like or callable
        As in `fastsmooth.leverage`.
    degree : int, optional
        As in `fastsmooth.leverage`.
    kernel : str or Kernel, optional
        As in `fastsmooth.leverage`.
    weights : array_like, optional
        As in `fastsmooth.leverage`.

    Returns
    -------
    ndarray
        A leverage for each row.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.leverage([1, 2, 3, 9], 2.0, degree=0, kernel="boxcar").round(3)
    array([0.5  , 0.333, 0.5  , 1.   ])
    """
    sample = read_sample(x, NO_Y, weights)
    form = _read_form(sample, h, degree, kernel)
    usable, xs, _, ws = usable_rows(sample)
    values = np.where(np.isnan(sample.rows.x), np.nan, 0.0)
    values[usable] = _leverages(xs, ws, *form)
    return values


def loocv(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Return Σ w e² / Σ w, where each e comes from really fitting without that row.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.loocv`.
    h : float, duration, array_like or callable
        As in `fastsmooth.loocv`.
    degree : int, optional
        As in `fastsmooth.loocv`.
    kernel : str or Kernel, optional
        As in `fastsmooth.loocv`.
    weights : array_like, optional
        As in `fastsmooth.loocv`.

    Returns
    -------
    float
        The leave-one-out cross-validation score.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> round(fs.reference.loocv([1, 2, 3, 4], [0, 3, 0, 6], 2.0, degree=0, kernel="boxcar"), 6)
    18.5625
    """
    sample = read_sample(x, y, weights)
    form = _read_form(sample, h, degree, kernel)
    _, xs, ys, ws = usable_rows(sample)
    unit = form[0] if sample.columns > 1 else 1.0  # Several columns are compared in units of h.
    errors = np.full(len(xs), np.nan)
    for i in range(len(xs) if len(xs) > 1 else 0):
        other_x, other_y, other_w = (np.delete(column, i, 0) for column in (xs, ys, ws))
        predicted = estimate(other_x, other_y, other_w, xs[i], *form, 0)
        if math.isnan(predicted):  # The window is empty, so the nearest rows predict.
            distance = lengths((other_x - xs[i]) / unit)
            nearest = distance <= distance.min() + slack_at(xs[i] / unit, distance.min())
            predicted = np.average(other_y[nearest], weights=other_w[nearest])
        errors[i] = ys[i] - predicted
    return float(np.average(errors**2, weights=ws))


def gcv(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Return mse/(1 − ν/n)², which loses digits to cancellation as ν nears n.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.gcv`.
    h : float, duration, array_like or callable
        As in `fastsmooth.gcv`.
    degree : int, optional
        As in `fastsmooth.gcv`.
    kernel : str or Kernel, optional
        As in `fastsmooth.gcv`.
    weights : array_like, optional
        As in `fastsmooth.gcv`.

    Returns
    -------
    float
        The generalised cross-validation score.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> round(fs.reference.gcv([1, 2, 3, 4], [0, 3, 0, 6], 2.0, degree=0, kernel="boxcar"), 3)
    17.816
    """
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    form = _read_form(sample, h, degree, kernel)
    fitted = np.array([estimate(xs, ys, ws, point, *form, 0) for point in xs])
    mean_leverage = _leverages(xs, ws, *form).mean()
    if mean_leverage < 1:
        return float(np.average((ys - fitted) ** 2, weights=ws) / (1 - mean_leverage) ** 2)
    return math.inf
