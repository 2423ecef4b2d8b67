"""The definitions in 400-digit arithmetic, and the error that each result is allowed."""

import math
from decimal import Context, Decimal, localcontext

import numpy as np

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
