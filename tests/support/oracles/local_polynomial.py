"""Local polynomials in 400-digit arithmetic, and the error that each result is allowed."""

import math
from decimal import Context, Decimal, localcontext

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._api.fit import model_of
from fastsmooth.kernels import KERNELS
from tests.support.oracles.arithmetic import EPS, decimals, distinct, inverse, slack

_PRECISE, _BRIEF = Context(prec=400), Context(prec=30)


def kernel_weight(kernel, u):
    if kernel.exponents is None:
        return (-u * u / 2).exp(_BRIEF)
    inner, outer = kernel.exponents
    return (1 - abs(u) ** inner) ** outer if outer else Decimal(1)


def _hat(x, w, point, h, kernel, degree):
    """The window, and ℓ over it for each derivative that it supports, and the unit leverage."""
    radius, distance = kernel.radius * h, np.abs(x - point)
    if kernel.name in ("gaussian", "boxcar"):
        inside = distance <= radius + slack(point, radius)
    else:
        inside = distance < radius - slack(point, radius)
    if not inside.any():
        return inside, [], math.nan
    offsets = decimals(x[inside]) - Decimal(point)
    weights = decimals(w[inside]) * [kernel_weight(kernel, d / Decimal(h)) for d in offsets]
    size = distinct(x[inside], degree + 1)
    design = np.array(
        [[d**j / math.factorial(j) if j else 1 for d in offsets] for j in range(size)]
    )
    inverted = inverse((design * weights) @ design.T)
    return inside, inverted @ (design * weights), float(inverted[0, 0])


def _unit(x, y, point, radius):
    """The error allowed for each unit of Σ|ℓ|."""
    near = y[np.abs(x - point) <= 2 * radius]
    return 1e-9 * np.ptp(near) + 1e-13 * np.abs(near).max() if len(near) else 0.0


def exact(x, y, w, point, h, kernel, degree):
    """(value, allowed error) for derivatives 0 to `degree`, and the leverage of a unit weight."""
    radius, results = KERNELS[kernel].radius * h, [(math.nan, 0.0)] * (degree + 1)
    with localcontext(_PRECISE):
        inside, hat, unit_leverage = _hat(x, w, point, h, KERNELS[kernel], degree)
        norms = [float(abs(row).sum()) for row in hat] + [0.0]
        for j, row in enumerate(hat):
            norm = norms[j] + (j > 0) * 1e-5 * radius * norms[j + 1]
            results[j] = float(row @ decimals(y[inside])), norm * _unit(x, y, point, radius)
    return results, unit_leverage


def widened(x, points, h, kernel, neighbors):
    """The bandwidth at each point, under `min_neighbors` or as a function gives it."""
    if callable(h):
        return h(points)
    if not neighbors:
        return np.full(len(points), h)
    kept = [x.min()]
    for value in np.unique(x):
        if value - kept[-1] > 4 * EPS * max(-kept[-1], value):
            kept.append(value)
    distances = np.sort(np.abs(points[:, None] - kept))[:, min(neighbors, len(kept)) - 1]
    return np.maximum(h, distances * (0.5 / math.sqrt(KERNELS[kernel].mu2)))


def _exact_row(x, y, w, i, h, kernel, degree):
    """Row i of S; its residual and its error when left out, each with the error allowed."""
    ys, row, unit = decimals(y), np.zeros(len(x), object), _unit(x, y, x[i], kernel.radius * h)
    inside, hat, _ = _hat(x, w, x[i], h, kernel, degree)
    row[inside] = hat[0]
    others = np.arange(len(x)) != i
    inside, without, _ = _hat(x[others], w[others], x[i], h, kernel, degree)
    if not inside.any():
        distance = np.abs(x[others] - x[i])
        inside = distance <= distance.min() + slack(x[i], distance.min())
        without = [decimals(w[others][inside]) / decimals(w[others][inside]).sum()]
        unit = 1e-13 * np.abs(y[others][inside]).max() + unit
    error, norm = ys[i] - without[0] @ ys[others][inside], float(abs(without[0]).sum())
    return row, (ys[i] - row @ ys, unit * float(abs(row).sum())), (error, 10 * unit * (1 + norm))


def mean_square(values, allowed, weights, scale=1.0):
    """Within 1e-7, and what the error allowed in each value implies."""
    value = scale * np.average(values**2, weights=weights)
    room = scale * np.average(allowed * (2 * abs(values) + allowed), weights=weights)
    return pytest.approx(value, rel=0, abs=1e-7 * value + room)


def assert_errors_exact(fit, rows, w, at=None, deriv=0):
    """Given ℓ along the last axis, and taking the fit's residuals as right."""
    undefined = np.isnan(fit.predict(at, deriv))
    for variance, sizes in ("robust", fit.loo_residuals), ("constant", np.sqrt(fit.sigma2 / w)):
        expected = np.where(undefined, np.nan, np.hypot.reduce(rows * sizes, axis=-1))
        near = np.where(rows, np.minimum(abs(sizes), np.ptp(model_of(fit).sample.rows.y)), 0).max(
            axis=-1
        )
        rounding = 1e-9 * abs(rows).sum(axis=-1) * near
        found = fit.se(at, deriv=deriv, variance=variance)
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        assert not np.any(abs(found - expected) > 1e-5 * expected + rounding)


def assert_scores_exact(x, y, h, *, degree, kernel="gaussian", weights=None, neighbors=0):
    """Check every part of a fit. Scores may be off by 1e-7, and by what their residuals may be."""
    fit = fs.LocalPolynomial(h, degree, kernel, neighbors).fit(x, y, weights=weights)
    n, w = len(x), np.ones(len(x)) if weights is None else weights
    bandwidths, ws = widened(x, x, h, kernel, neighbors), decimals(w)
    with localcontext(_PRECISE):
        rows = [_exact_row(x, y, w, i, bandwidths[i], KERNELS[kernel], degree) for i in range(n)]
        matrix = np.array([row[0] for row in rows])
        rest = np.eye(n, dtype=int) - matrix
        spare, residual_df = float(rest.trace()), float(ws @ (rest * rest) @ (1 / ws))
    matrix = matrix.astype(float)
    (r, r_allowed), (e, e_allowed) = (np.array([row[k] for row in rows], float).T for k in (1, 2))

    assert np.all(np.abs(fit.residuals - r) <= r_allowed + EPS * abs(r))
    assert np.all(np.abs(fit.loo_residuals - e) <= e_allowed + 1e-8 * abs(e))
    assert fit.leverage == pytest.approx(matrix.diagonal(), rel=1e-9, abs=0)
    assert np.all(np.abs(fit.matrix().toarray() - matrix).sum(1) <= 1e-9 * np.abs(matrix).sum(1))
    assert_errors_exact(fit, matrix, w)
    assert fit.df == pytest.approx(matrix.trace(), rel=1e-7)
    assert fit.mse == mean_square(r, r_allowed, w)
    assert fit.loocv == mean_square(e, e_allowed, w)
    if abs(spare) < 1e-200:
        assert (fit.gcv, fit.aicc, math.isnan(fit.sigma2)) == (math.inf, math.inf, True)
    elif spare > 1e-100:
        # Where S is nearly I, a residual is held to a share 1 − S of its error when left out.
        r_allowed = np.minimum(r_allowed, abs(rest.diagonal().astype(float)) * e_allowed)
        assert fit.gcv == mean_square(r, r_allowed, w, (n / spare) ** 2)
        assert fit.sigma2 == mean_square(r, r_allowed, w, w.sum() / residual_df)


def assert_exact(
    x, y, h, *, degree, kernel="gaussian", weights=None, at=None, samples=6, smoother=fs
):
    """Check every derivative, and the leverage, at the loneliest points and some random ones."""
    options = {"degree": degree, "kernel": kernel, "weights": weights}
    curves = [smoother.locpoly(x, y, h, deriv=j, at=at, **options) for j in range(degree + 1)]
    leverage = smoother.leverage(x, h, **options) if at is None else None
    points, w = x if at is None else at, np.ones(len(x)) if weights is None else weights
    order = np.argsort(points)
    gaps = np.diff(points[order], prepend=-np.inf, append=np.inf)
    loneliest = order[np.argsort(-np.maximum(gaps[1:], gaps[:-1]))[: samples // 2]]
    chosen = {*loneliest, *np.random.default_rng(0).integers(len(points), size=samples // 2)}
    bandwidths = widened(x, points, h, kernel, 0).tolist()
    for i in chosen:
        expected, unit_leverage = exact(x, y, w, points[i], bandwidths[i], kernel, degree)
        for j, (value, allowed) in enumerate(expected):
            assert curves[j][i] == pytest.approx(value, rel=0, abs=allowed, nan_ok=True), (i, j)
        if leverage is not None:
            assert leverage[i] == pytest.approx(w[i] * unit_leverage, rel=1e-9, abs=0), i
