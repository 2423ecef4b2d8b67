"""The regressogram, k-NN, LOWESS and the spline by their definitions, in 600-digit arithmetic.

Each oracle gives ℓ at a point, as a row of Decimals, or None where the curve is NaN.
"""

import math
from decimal import Context, Decimal, localcontext
from itertools import pairwise

import numpy as np
import pytest

import fastsmooth as fs
from tests.oracle import EPS, assert_errors_exact, decimals, distinct, inverse, mean_square, slack

_PRECISE = Context(prec=600)


def _mean(weights):
    return weights / weights.sum() if weights.any() else None


class Oracle:
    def __init__(self, smoother, x, y, w):
        self.smoother, self.x, self.y = smoother, x, y
        self.xs, self.ys, self.ws = decimals(x), decimals(y), decimals(w)
        self.doubt = 0.0  # of the weights, where they come from residuals in float64

    def others(self, i):
        return (np.arange(len(self.x)) != i).astype(object)

    def kth(self, point, k):
        distances = abs(self.xs - Decimal(point))
        radius = np.sort(distances)[k - 1]
        return distances, radius, Decimal(slack(point, float(radius)))

    def nearest(self, i, weights):
        distances, weights = abs(self.xs - self.xs[i]), weights * self.others(i)
        least = distances[weights > 0].min()
        return _mean(weights * (distances <= least + Decimal(slack(self.x[i], float(least)))))

    def without(self, i):
        row = self.row(self.x[i], self.others(i))
        return self.nearest(i, self.ws) if row is None else row

    def near(self, point, row):
        """The y that the tolerance at a point is measured in."""
        return self.y[row != 0]


class Bins(Oracle):
    def __init__(self, *args):
        super().__init__(*args)
        self.edges = np.linspace(self.x.min(), self.x.max(), self.smoother.bins + 1)
        self.bins = np.array([*map(self.bin_of, self.x)])

    def bin_of(self, point):
        widths = np.diff(self.edges)
        slacks = np.array([*map(slack, self.edges, [widths[0], *widths], strict=True)])
        reached = np.count_nonzero((self.edges - point <= slacks)[:-1])
        return 0 if point - self.edges[-1] > slacks[-1] else reached

    def row(self, point, kept=1):
        return _mean(self.ws * kept * (self.bins == self.bin_of(point)))


class Neighbors(Oracle):
    def row(self, point, kept=1):
        k = min(self.smoother.k + (np.ndim(kept) > 0), len(self.x))
        distances, radius, near = self.kth(point, k)
        tied, nearer = abs(distances - radius) <= near, distances < radius - near
        share = Decimal(int(k - nearer.sum())) / int(tied.sum())
        return _mean(self.ws * kept * (nearer.astype(object) + share * tied))


class Lowess(Oracle):
    def __init__(self, *args):
        super().__init__(*args)
        n, roots = len(self.x), np.array([w.sqrt() for w in self.ws])
        self.k, self.stages = min(max(int(self.smoother.span * n + 1e-7), 2), n), [self.ws]
        for _ in range(self.smoother.iterations):
            sizes = roots * abs(self.ys - [self.row(point) @ self.ys for point in self.x])
            cutoff = 3 * (np.sort(sizes)[n // 2] + np.sort(sizes)[(n - 1) // 2])
            if cutoff <= max(sizes.sum() / n / 10**7, abs(roots * self.ys).max() / 10**13):
                break
            self.doubt += 1e4 * EPS * float(abs(roots * self.ys).max() / cutoff)
            self.stages.append(self.ws * (1 - np.minimum(sizes / cutoff, 1) ** 2) ** 2)

    def window(self, point):
        """The kernel, the weights of the last iteration that has any there, and the degree."""
        distances, h, near = self.kth(point, self.k)
        kernel, degree = (distances <= h + near).astype(object), 0
        if (inside := distances < h - near).any():
            kernel, degree = inside * (1 - (distances / h) ** 3) ** 3, self.smoother.degree
        return kernel, next(w for w in self.stages[::-1] if (w * kernel).any()), degree

    def row(self, point, kept=1):
        kernel, w, degree = self.window(point)
        if not (weights := kernel * w * kept).any():
            return None
        offsets, size = self.xs - Decimal(point), distinct(self.x[weights > 0], degree + 1)
        design = np.array([[d**j if j else Decimal(1) for d in offsets] for j in range(size)])
        return inverse((design * weights) @ design.T)[0] @ (design * weights)

    def without(self, i):
        row = self.row(self.x[i], self.others(i))
        if row is not None:
            return row
        stage = next(j for j, w in enumerate(self.stages) if w is self.window(self.x[i])[1])
        latest = self.stages[stage]
        for later in self.stages[stage + 1 :]:
            latest = np.where(later > 0, later, latest)
        return self.nearest(i, latest)

    def near(self, point, row):
        distances, h, _ = self.kth(point, self.k)
        return self.y if len(self.stages) > 1 else self.y[distances <= 2 * h]


class Spline(Oracle):
    """In truncated powers, with a weight of 1e-250 on ∫ f″²."""

    def __init__(self, *args, knots):
        super().__init__(*args)
        self.low, self.range = self.xs.min(), self.xs.max() - self.xs.min()
        self.knots = (decimals(knots) - self.low) / self.range
        self.design = np.array([*map(self.basis, self.x)]).T
        gram, ends = (self.design * self.ws) @ self.design.T, [0, *self.knots, 1]
        for a, b in pairwise(ends):
            left, right = (
                np.array([0, 0, 2, 6 * t, *(6 * max(t - k, 0) for k in self.knots)], object)
                for t in (a, b)
            )
            bends = (
                np.outer(left, left) + np.outer(right, right) + np.outer(left + right, left + right)
            )
            gram = gram + bends * (Decimal(b - a) * Decimal("1e-250") * self.ws.max())
        self.hat = inverse(gram) @ (self.design * self.ws)

    def basis(self, point):
        t = (Decimal(point) - self.low) / self.range
        return np.array([Decimal(1), t, t * t, t**3, *(max(t - k, 0) ** 3 for k in self.knots)])

    def row(self, point):
        return self.basis(point) @ self.hat if self.x.min() <= point <= self.x.max() else None

    def without(self, i):
        if len(np.unique(np.delete(self.x, i))) == 1 and self.x[i] != self.x[i - 1]:
            return self.nearest(i, self.ws)
        row = self.row(self.x[i]) * self.others(i)
        return row / row.sum()

    def near(self, point, row):
        return self.y


def _oracle(fit, *data):
    if isinstance(fit.smoother, fs.Spline):
        return Spline(fit.smoother, *data, knots=fit.knots)
    kinds = {fs.Regressogram: Bins, fs.NearestNeighbors: Neighbors, fs.Lowess: Lowess}
    return kinds[type(fit.smoother)](fit.smoother, *data)


def _allowed(oracle, point, row):
    y = oracle.near(point, row)
    return float(abs(row).sum()) * (1e-9 * np.ptp(y) + 1e-13 * np.abs(y).max())


def assert_curve_exact(smoother, x, y, weights, at):
    """Check the values and the matrix at these points."""
    fit, w = smoother.fit(x, y, weights=weights), np.ones(len(x)) if weights is None else weights
    values, matrix = fit.predict(at), fit.matrix(at).toarray()
    with localcontext(_PRECISE):
        oracle = _oracle(fit, x, y, w)
        for point, value, found in zip(at, values, matrix, strict=True):
            if (row := oracle.row(point)) is None:
                assert math.isnan(value), point
                assert not found.any(), point
                continue
            allowed, expected = _allowed(oracle, point, row), row.astype(float)
            assert value == pytest.approx(float(row @ oracle.ys), rel=0, abs=allowed), point
            assert (
                np.abs(found - expected).sum() <= (1e-8 + oracle.doubt) * np.abs(expected).sum()
            ), point
    return fit, oracle


def assert_fit_exact(smoother, x, y, weights=None, at=()):
    """Check every part of a fit."""
    fit, oracle = assert_curve_exact(smoother, x, y, weights, np.append(x, at))
    n, w, ys, ws = len(x), oracle.ws.astype(float), oracle.ys, oracle.ws
    with localcontext(_PRECISE):
        matrix, refits = np.array([*map(oracle.row, x)]), np.array([*map(oracle.without, range(n))])
        r = (ys - matrix @ ys).astype(float)
        e = (ys - refits @ ys).astype(float)
        rest = np.eye(n, dtype=int) - matrix
        spare, residual_df = float(rest.trace()), float(ws @ (rest * rest) @ (1 / ws))
        r_allowed = np.array([*map(_allowed, [oracle] * n, x, matrix, strict=True)]) + EPS * abs(y)
        e_allowed = 10 * (
            r_allowed + np.array([*map(_allowed, [oracle] * n, x, refits, strict=True)])
        )

    leverage = matrix.diagonal().astype(float)
    assert np.all(np.abs(fit.residuals - r) <= r_allowed)
    assert np.all(np.abs(fit.loo_residuals - e) <= e_allowed + 1e-8 * abs(e))
    assert fit.leverage == pytest.approx(leverage, rel=1e-9, abs=oracle.doubt)
    assert_errors_exact(fit, matrix.astype(float), w)
    assert fit.df == pytest.approx(leverage.sum(), rel=1e-7 + oracle.doubt)
    assert fit.mse == mean_square(r, r_allowed, w)
    assert fit.loocv == mean_square(e, e_allowed, w)
    if abs(spare) < 1e-130:
        assert (fit.gcv, fit.aicc, math.isnan(fit.sigma2)) == (math.inf, math.inf, True)
    elif spare > 1e-70:
        r_allowed = np.minimum(r_allowed, abs(rest.diagonal().astype(float)) * e_allowed)
        assert fit.gcv == mean_square(r, r_allowed, w, (n / spare) ** 2)
        assert fit.sigma2 == mean_square(r, r_allowed, w, w.sum() / residual_df)
