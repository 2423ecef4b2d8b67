"""The definitions for several columns in 120-digit arithmetic, and the error that is allowed."""

import math
from decimal import Context, Decimal, localcontext
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth.kernels import KERNELS
from tests.support.oracles.arithmetic import EPS, decimals, slack
from tests.support.oracles.local_polynomial import assert_errors_exact, kernel_weight, mean_square

_PRECISE, _THIN, _SETTLED = Context(prec=120), Decimal("1e-12"), Decimal("1e-160")


def _principal(functions, w):
    """The functions turned to their principal axes by Jacobi's method, and their mean squares."""
    values = functions[: len(w)]
    moments, turn = (values.T * w) @ values, np.eye(values.shape[1], dtype=int).astype(object)
    pairs = list(combinations(range(len(turn)), 2))
    while unsettled := [pair for pair in pairs if moments[pair] ** 2 > _SETTLED]:
        a, b = max(unsettled, key=lambda pair: abs(moments[pair]))
        half = (moments[b, b] - moments[a, a]) / 2
        tangent = moments[a, b] / (half + (half**2 + moments[a, b] ** 2).sqrt().copy_sign(half))
        rotation = np.array([[1, tangent], [-tangent, 1]]) / (1 + tangent**2).sqrt()
        for matrix in moments, moments.T, turn:
            matrix[:, [a, b]] = matrix[:, [a, b]] @ rotation
    return functions @ turn, moments.diagonal()


def _unit_sized(functions, squares, least):
    return [
        function / square.sqrt()
        for function, square in zip(functions.T, squares, strict=True)
        if square > least
    ]


def distances(x, point, h):
    return np.hypot.reduce((x - point) / h, axis=1)


def hat(x, w, point, h, kernel, degree):
    """ℓ over all the rows for the fit and then each slope, with None for what is undefined."""
    (n, d), edge = x.shape, slack(math.hypot(*point / h), kernel.radius)
    edge = edge if kernel.name in ("gaussian", "boxcar") else -edge
    inside = distances(x, point, h) <= kernel.radius + edge
    if not (m := inside.sum()):
        return None, None
    u = (decimals(x[inside].ravel()).reshape(m, d) - decimals(point)) / decimals(h)
    w = decimals(w[inside]) * [kernel_weight(kernel, (row @ row).sqrt()) for row in u]
    w = w / w.sum()
    # An orthonormal basis. A function is its values at the rows, then its value and slopes at 0.
    basis = [np.array([Decimal(1)] * (m + 1) + [Decimal(0)] * d)]

    def less_projection(functions):
        return functions - np.transpose(basis) @ ((np.array(basis)[:, :m] * w) @ functions[:m])

    if degree:
        linear = np.vstack([u, [0] * d, np.diag(1 / decimals(h))])
        turned, squares = _principal(less_projection(linear), w)
        basis += _unit_sized(turned, squares, max(Decimal(edge) ** 2, _THIN * max(squares)))
    if degree == 2 and len(basis) > 1:
        z, products = (
            [function / (w @ function[:m] ** 4).sqrt().sqrt() for function in basis[1:]],
            [],
        )
        for a, b in combinations_with_replacement(z, 2):
            product = np.append((a * b)[: m + 1], a[m] * b[m + 1 :] + b[m] * a[m + 1 :])
            products.append(product * Decimal(1 + (a is not b)).sqrt())
        basis += _unit_sized(*_principal(less_projection(np.transpose(products)), w), _THIN)
    rows = np.full((d + 1, n), Decimal(0))
    rows[:, inside] = np.array(basis)[:, m:].T @ (np.array(basis)[:, :m] * w)
    return rows[0], rows[1:] if len(basis) > 1 else None


def _unit(x, y, point, h, kernel):
    near = y[distances(x, point, h) <= 2 * kernel.radius]
    return 1e-9 * np.ptp(near) + 1e-13 * np.abs(near).max() if len(near) else 0.0


def widened(x, point, h, kernel, neighbors):
    if not neighbors:
        return h
    reach = np.sort(distances(np.unique(x, axis=0), point, h))[:neighbors][-1]
    return h * max(1, reach / (2 * math.sqrt(kernel.mu2)))


def assert_curve_exact(fit, x, y, w, points):
    """The fit and its gradient."""
    smoother, kernel = fit.smoother, KERNELS[fit.smoother.kernel]
    values = fit.predict(points)
    slopes = fit.predict(points, 1) if smoother.degree else np.full(points.shape, np.nan)
    for point, value, slope in zip(points, values, slopes, strict=True):
        h = widened(x, point, np.full(len(point), smoother.h), kernel, smoother.min_neighbors)
        with localcontext(_PRECISE):
            row, gradient = hat(x, w, point, h, kernel, smoother.degree)
            assert np.isnan(value) == (row is None)
            assert np.isnan(slope).all() == (gradient is None)
            unit = _unit(x, y, point, h, kernel)
            if row is not None:
                assert abs(value - float(row @ decimals(y))) <= unit * float(abs(row).sum())
            if gradient is not None:
                norms = abs(gradient).sum(axis=1).astype(float)
                allowed = unit * (norms + 1e-5 * (norms * h).max() / h)
                assert np.all(abs(slope - (gradient @ decimals(y)).astype(float)) <= allowed)


def nearest_row(x, w, point, h, k):
    """ℓ for the k nearest rows, or for all those tied as nearest if k is None."""
    lengths = distances(x, point, h)
    radius = np.sort(lengths)[(k or 1) - 1]
    tied = np.abs(lengths - radius) <= slack(math.hypot(*point / h), radius)
    nearer = (lengths < radius) & ~tied
    shares = decimals(w * (nearer + tied * ((k or 1) - nearer.sum()) / tied.sum()))
    return shares / shares.sum()


def assert_parts_exact(fit, y, w, matrix, without, units):
    """Given S, the like for fits without each row, and the error allowed for a unit of Σ|ℓ|."""
    n, ys, ws = len(y), decimals(y), decimals(w)
    with localcontext(_PRECISE):
        rest = np.eye(n, dtype=int) - matrix
        r, e = (rest @ ys).astype(float), (ys - without @ ys).astype(float)
        spare, residual_df = float(rest.trace()), float(ws @ (rest * rest) @ (1 / ws))
    matrix = matrix.astype(float)
    r_allowed = units * abs(matrix).sum(axis=1)
    e_allowed = 10 * (units + 1e-13 * abs(y - e)) * (1 + abs(without).sum(axis=1).astype(float))
    assert np.all(np.abs(fit.residuals - r) <= r_allowed + EPS * abs(r))
    assert np.all(np.abs(fit.loo_residuals - e) <= e_allowed + 1e-8 * abs(e))
    assert fit.leverage == pytest.approx(matrix.diagonal(), rel=1e-9, abs=0)
    assert np.all(np.abs(fit.matrix().toarray() - matrix).sum(1) <= 1e-9 * np.abs(matrix).sum(1))
    assert_errors_exact(fit, matrix, w)
    assert fit.df == pytest.approx(matrix.trace(), rel=1e-7)
    assert fit.mse == mean_square(r, r_allowed, w)
    assert fit.loocv == mean_square(e, e_allowed, w)
    if abs(spare) < 1e-60:
        assert (fit.gcv, fit.aicc, math.isnan(fit.sigma2)) == (math.inf, math.inf, True)
    elif spare > 0.01:
        assert fit.gcv == mean_square(r, r_allowed, w, (n / spare) ** 2)
        assert fit.sigma2 == mean_square(r, r_allowed, w, w.sum() / residual_df)


def _whole_and_left_out(x, w, row_at):
    """`row_at(i, x, w, is_whole)` gives ℓ at row i over some rows."""
    matrix, without = np.full((2, len(x), len(x)), Decimal(0))
    with localcontext(_PRECISE):
        for i in range(len(x)):
            others = np.arange(len(x)) != i
            matrix[i], without[i, others] = (
                row_at(i, x, w, True),
                row_at(i, x[others], w[others], False),
            )
    return matrix, without


def assert_local_fit_exact(smoother, x, y, w):
    kernel, base = KERNELS[smoother.kernel], np.full(x.shape[1], smoother.h)
    hs = [widened(x, point, base, kernel, smoother.min_neighbors) for point in x]

    def row_at(i, some, weights, is_whole):
        row = hat(some, weights, x[i], hs[i], kernel, smoother.degree)[0]
        return nearest_row(some, weights, x[i], base, None) if row is None else row

    units = np.array([_unit(x, y, point, h, kernel) for point, h in zip(x, hs, strict=True)])
    assert_parts_exact(
        smoother.fit(x, y, weights=w), y, w, *_whole_and_left_out(x, w, row_at), units
    )


def assert_neighbors_exact(k, x, y, w):
    def row_at(i, some, weights, is_whole):
        return nearest_row(some, weights, x[i], 1.0, min(k, len(some)))

    matrix, without = _whole_and_left_out(x, w, row_at)
    near = [y[(row != 0) | (other != 0)] for row, other in zip(matrix, without, strict=True)]
    units = np.array(
        [1e-9 * np.ptp(nearby_y) + 1e-13 * np.abs(nearby_y).max() for nearby_y in near]
    )
    assert_parts_exact(fs.NearestNeighbors(k).fit(x, y, weights=w), y, w, matrix, without, units)


def assert_cells_exact(bins, x, y, w):
    fit = fs.Regressogram(bins).fit(x, y, weights=w)
    cells = np.column_stack(
        [fs.regressogram(column, np.arange(len(x)) ** 0.5, bins) for column in x.T]
    )
    widths = np.array([np.ptp(column) / bins or 1 for column in x.T])

    def row_at(i, some, weights, is_whole):
        together = np.all((cells if is_whole else np.delete(cells, i, 0)) == cells[i], axis=1)
        shares = decimals(weights * together)
        return (
            shares / shares.sum()
            if together.any()
            else nearest_row(some, weights, x[i], widths, None)
        )

    units = np.full(len(x), 1e-9 * np.ptp(y) + 1e-13 * np.abs(y).max())
    assert_parts_exact(fit, y, w, *_whole_and_left_out(x, w, row_at), units)
