"""Checks of a regressogram, k-NN, LOWESS or spline fit against its oracle, in 600 digits."""

import math
from decimal import Context, localcontext

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.oracles.arithmetic import EPS
from tests.support.oracles.local_polynomial import assert_errors_exact, mean_square
from tests.support.oracles.lowess import Lowess
from tests.support.oracles.neighbors import Neighbors
from tests.support.oracles.regressogram import Bins
from tests.support.oracles.spline import Spline

_PRECISE = Context(prec=600)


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
        complement, residual_df = float(rest.trace()), float(ws @ (rest * rest) @ (1 / ws))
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
    if abs(complement) < 1e-130:
        assert (fit.gcv, fit.aicc, math.isnan(fit.sigma2)) == (math.inf, math.inf, True)
    elif complement > 1e-70:
        r_allowed = np.minimum(r_allowed, abs(rest.diagonal().astype(float)) * e_allowed)
        assert fit.gcv == mean_square(r, r_allowed, w, (n / complement) ** 2)
        assert fit.sigma2 == mean_square(r, r_allowed, w, w.sum() / residual_df)
