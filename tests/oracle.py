"""The definitions in 400-digit arithmetic, and the error that each result is allowed."""

import math
from decimal import Context, Decimal, localcontext

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth.kernels import KERNELS

EPS = 2.0**-52
_PRECISE, _BRIEF = Context(prec=400), Context(prec=30)


def _kernel_weight(kernel, u):
    if kernel.exponents is None:
        return (-u * u / 2).exp(_BRIEF)
    inner, outer = kernel.exponents
    return (1 - abs(u) ** inner) ** outer if outer else Decimal(1)


def _distinct(x, most):
    count, counted = 0, -math.inf
    for value in np.unique(x):
        if count < most and (not count or value - counted > 4 * EPS * max(-counted, value)):
            count, counted = count + 1, value
    return count


def _inverse(matrix):
    size = len(matrix)
    work = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for a in range(size):
        work[a] = work[a] / work[a, a]
        for b in set(range(size)) - {a}:
            work[b] = work[b] - work[b, a] * work[a]
    return work[:, size:]


def exact(x, y, w, point, h, kernel, degree):
    """(value, allowed error) for derivatives 0 to `degree`, and the leverage of a unit weight."""
    kernel = KERNELS[kernel]
    radius = kernel.radius * h
    slack = min(4 * EPS * abs(point) + 1e-9 * radius, radius / 8)
    distance = np.abs(x - point)
    closed = kernel.name in ("gaussian", "boxcar")
    inside = distance <= radius + slack if closed else distance < radius - slack
    results = [(math.nan, 0.0)] * (degree + 1)
    if not inside.any():
        return results, math.nan
    near = y[distance <= 2 * radius]
    unit = 1e-9 * np.ptp(near) + 1e-13 * np.abs(near).max()
    size = _distinct(x[inside], degree + 1)
    with localcontext(_PRECISE):
        xs, ys, ws = (np.array([*map(Decimal, column[inside])]) for column in (x, y, w))
        offsets = xs - Decimal(point)
        weights = ws * np.array([_kernel_weight(kernel, d / Decimal(h)) for d in offsets])
        design = np.array(
            [[d**j / math.factorial(j) if j else 1 for d in offsets] for j in range(size)]
        )
        inverse = _inverse((design * weights) @ design.T)
        hat = inverse @ (design * weights)
        norms = [float(abs(row).sum()) for row in hat] + [0.0]
        for j in range(size):
            results[j] = (
                float(hat[j] @ ys),
                unit * (norms[j] + (j > 0) * 1e-5 * radius * norms[j + 1]),
            )
        return results, float(inverse[0, 0])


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
    for i in {*loneliest, *np.random.default_rng(0).integers(len(points), size=samples // 2)}:
        expected, unit_leverage = exact(x, y, w, points[i], h, kernel, degree)
        for j, (value, allowed) in enumerate(expected):
            assert curves[j][i] == pytest.approx(value, rel=0, abs=allowed, nan_ok=True), (i, j)
        if leverage is not None:
            assert leverage[i] == pytest.approx(w[i] * unit_leverage, rel=1e-9, abs=0), i
