"""Every part of a fit against the definitions, by each method that can produce it."""

import math
import zlib

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.compiled import REFIT, SWEEP, TALLY_LEAVES, TALLY_PIECES
from tests.support.condensing import as_if_wide
from tests.support.designs import DESIGNS, clusters, hostile_case
from tests.support.oracles.local_polynomial import assert_scores_exact

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(200), RNG.normal(size=200)
Y = np.sin(9 * X) + 0.3 * NOISE
SCORES = "df", "mse", "loocv", "gcv", "aicc", "sigma2"


def scores(fit):
    return [getattr(fit, name) for name in SCORES]


@pytest.mark.parametrize("design", DESIGNS)
def test_fit_meets_the_bounds(design, kernel):
    rng = np.random.default_rng(zlib.crc32(f"{design} {kernel}".encode()))
    for degree in range(4):
        data, options = hostile_case(design, rng, rng.integers(3, 30), kernel)
        neighbors, weights = rng.choice([0, 0, 1, 4]), options["weights"]
        assert_scores_exact(
            *data, degree=degree, kernel=kernel, weights=weights, neighbors=neighbors
        )


@pytest.mark.parametrize("heavy", [1, 1e3, 1e20])
def test_a_row_that_outweighs_its_ties(heavy, degree):
    x, weights = np.repeat([0.0, 1, 2, 9], 3), np.tile([1, heavy, 2.0], 4)
    assert_scores_exact(x, NOISE[:12], 0.6, degree=degree, weights=weights)


@pytest.mark.parametrize("ulps", [[0, 4, 9], [0, 3, 6], [0, 1, 9, 10, 30]])
def test_a_row_of_low_leverage_that_holds_up_the_degree(ulps, degree):
    assert_scores_exact(1 + 2.0**-52 * np.array(ulps), NOISE[: len(ulps)], 1.0, degree=degree)


def test_isolated_rows_are_predicted_by_the_nearest(kernel):
    fit = fs.LocalPolynomial(0.01, kernel=kernel).fit(
        [0.1, 0.2, 0.3, 0.7], [1, 2, 7, 4], weights=[1, 1, 3, 1]
    )
    assert fit.loo_residuals == pytest.approx([1 - 2, 2 - 22 / 4, 7 - 2, 4 - 7])
    assert (fit.df, fit.mse, fit.gcv, fit.aicc) == (4, 0, math.inf, math.inf)
    assert math.isnan(fit.sigma2)


def test_functions_match_the_reference(kernel, degree):
    options = {"degree": degree, "kernel": kernel, "weights": 1 + X[:60]}
    for name in "loocv", "gcv":
        value, expected = (
            getattr(m, name)(X[:60], Y[:60], 0.1, **options) for m in (fs, fs.reference)
        )
        assert type(value) is float
        assert value == pytest.approx(expected, rel=1e-7)


def by_formula(fit, y, w):
    """The scores, from the smoother matrix alone."""
    matrix, n = fit.matrix(), len(y)
    residuals, leverage = y - matrix @ y, matrix.diagonal()
    df, rss = leverage.sum(), w @ residuals**2
    mse, loocv = rss / w.sum(), np.average(fit.loo_residuals**2, weights=w)
    sigma2 = rss / (n - 2 * df + w @ (matrix.power(2) @ (1 / w)))
    return [df, mse, loocv, mse / (1 - df / n) ** 2, np.log(mse) + (n + df) / (n - df - 2), sigma2]


@pytest.mark.parametrize("design", ["uniform", "lognormal", "clusters", "ties", "outlier"])
@pytest.mark.parametrize("name", ["gaussian", "boxcar", "tricube"])
def test_scores_of_long_windows_follow_their_formulas(design, name, degree):
    rng = np.random.default_rng(degree)
    x, y = DESIGNS[design](rng, 1500), rng.normal(size=1500)
    weights, h = (
        0.1 + rng.random(1500) if degree % 2 else None,
        np.subtract(*np.percentile(x, [90, 10])),
    )
    fit = fs.LocalPolynomial(h / 20 / fs.kernels.KERNELS[name].mu2 ** 0.5, degree, name).fit(
        x, y, weights=weights
    )
    found = scores(fit)  # before anything has sorted the rows
    assert found == pytest.approx(
        by_formula(fit, y, np.ones(1500) if weights is None else weights), rel=1e-7
    )


N = 150_000
UNIFORM, NORMAL, BIG_NOISE = RNG.random(N), RNG.normal(size=N), RNG.normal(size=N)
CASES = {
    "cells": (UNIFORM, 0.01, {}, {TALLY_PIECES}),
    "cells, weights": (np.sort(UNIFORM), 0.01, {"weights": 0.1 + UNIFORM}, {TALLY_PIECES}),
    "cells, then tails": (NORMAL, 0.004, {}, {TALLY_PIECES, SWEEP, REFIT}),
    "cells, then an outlier": (np.append(UNIFORM[1:], 1e3), 0.01, {}, {TALLY_PIECES, SWEEP, REFIT}),
    "cells, then a farther one": (
        np.append(UNIFORM[1:], 5e8),
        0.01,
        {},
        {TALLY_PIECES, SWEEP, REFIT},
    ),
    "cells, missing x": (np.where(NORMAL > 2, np.nan, UNIFORM), 0.01, {}, {TALLY_PIECES}),
    "sweep": (UNIFORM, 0.01, {"kernel": "epanechnikov"}, {SWEEP}),
    "sweep, ties": (np.floor(30 * UNIFORM), 0.1, {}, {SWEEP}),
    "sweep, clusters": (clusters(RNG, N, 9, 1e-7), 1e-4, {}, {SWEEP, REFIT}),
}


@pytest.mark.parametrize("case", CASES)
def test_loocv_of_many_rows_is_the_mean_over_them(case, calls):
    x, h, options, expected = CASES[case]
    value, weights = fs.loocv(x, BIG_NOISE, h, **options), options.get("weights")
    with as_if_wide():
        calls.clear()
        assert fs.loocv(x, BIG_NOISE, h, **options) == pytest.approx(value, rel=1e-9)
    assert calls.among(TALLY_PIECES, TALLY_LEAVES, SWEEP, REFIT) == expected
    fit = fs.LocalPolynomial(h, kernel=options.get("kernel", "gaussian")).fit(
        x, BIG_NOISE, weights=weights
    )
    assert value == pytest.approx(
        np.average(fit.loo_residuals[x == x] ** 2, weights=weights), rel=1e-9
    )


SHARED = {
    "uniform": (UNIFORM, 1.0, None),
    "tails": (NORMAL, 1.0, None),
    "faint noise": (UNIFORM, 1e-6, None),
    "weights with holes": (UNIFORM, 1.0, np.maximum(NORMAL + 2, 0)),
    "rows on the cells' edges": (
        np.round(UNIFORM / 1.2e-4) * 1.2e-4 + 1e-3 * (UNIFORM > 0.5),
        1.0,
        None,
    ),
}


@pytest.mark.parametrize("case", SHARED)
@pytest.mark.parametrize(
    ("criterion", "degree"), [("loocv", 1), ("gcv", 0), ("cp", 1), ("aicc", 2)]
)
@pytest.mark.filterwarnings("ignore:the best h is the")
def test_a_grid_scores_as_its_bandwidths_do_alone(case, criterion, degree, calls):
    x, noise, weights = SHARED[case]
    y, grid = np.sin(9 * x) + noise * BIG_NOISE, np.ptp(x) * np.geomspace(0.002, 0.3, 17)
    chosen = fs.select_bandwidth(x, y, grid, criterion=criterion, degree=degree, weights=weights)
    assert bool(calls[TALLY_LEAVES]) == (weights is None or criterion != "loocv")
    roughest = fs.LocalPolynomial(grid[0], degree).fit(x, y, weights=weights)
    for k in 0, 5, 11, 16:
        fit = roughest.refit(fs.LocalPolynomial(grid[k], degree))
        expected = fit.cp(roughest.sigma2) if criterion == "cp" else getattr(fit, criterion)
        assert (chosen.scores[k], chosen.df[k]) == pytest.approx(
            (expected, fit.df), rel=1e-8, abs=0
        )


def test_a_search_shares_its_widened_rows(kernel):
    x, smoother = np.exp(9 * X), fs.LocalPolynomial(kernel=kernel, min_neighbors=7)
    chosen = smoother.select(x, Y, criterion="loocv")
    alone = [fs.LocalPolynomial(h, 1, kernel, 7).fit(x, Y).loocv for h in chosen.grid]
    assert chosen.scores == pytest.approx(alone, rel=1e-9)


def test_a_bandwidth_within_rounding_of_the_floors_counts_each_row_once():
    x, y, h = np.linspace(0, 1, 8001), BIG_NOISE[:8001], 0.0625 * (1 - 1e-13)
    chosen = fs.LocalPolynomial(min_neighbors=1001).select(x, y, [h])
    assert chosen.df == pytest.approx([fs.LocalPolynomial(h, min_neighbors=1001).fit(x, y).df])


def test_an_offset_in_y_leaves_the_scores(kernel):
    smoother = fs.LocalPolynomial(0.1, kernel=kernel)
    assert scores(smoother.fit(X, 1e9 + NOISE)) == pytest.approx(
        scores(smoother.fit(X, NOISE)), rel=1e-6
    )


@pytest.mark.parametrize(("y_unit", "w_unit"), [(1e140, 1e-200), (1e-140, 1e200), (1e3, 1e-3)])
def test_scores_follow_the_units(y_unit, w_unit, kernel):
    smoother = fs.LocalPolynomial(0.1, kernel=kernel)
    plain, scaled = (
        smoother.fit(X, Y, weights=1 + X),
        smoother.fit(X, y_unit * Y, weights=w_unit * (1 + X)),
    )
    assert scaled.loocv == pytest.approx(plain.loocv * y_unit**2, rel=1e-9, abs=0)
    assert scaled.aicc == pytest.approx(plain.aicc + 2 * math.log(y_unit))
    assert scaled.sigma2 == pytest.approx(plain.sigma2 * y_unit**2 * w_unit, rel=1e-9, abs=0)
    assert scaled.cp(scaled.sigma2) == pytest.approx(
        plain.cp(plain.sigma2) * y_unit**2, rel=1e-9, abs=0
    )
    unweighted = fs.loocv(X, y_unit * Y, 0.1, kernel=kernel)
    assert unweighted == pytest.approx(
        fs.loocv(X, Y, 0.1, kernel=kernel) * y_unit**2, rel=1e-9, abs=0
    )


def test_rows_that_take_no_part_leave_the_scores(kernel):
    x, y, w = (
        np.append(X, [np.nan, 0.5, 7.0]),
        np.append(Y, [1, np.nan, 1e300]),
        np.append(np.ones(202), 0),
    )
    smoother = fs.LocalPolynomial(0.1, kernel=kernel, min_neighbors=30)
    fit = smoother.fit(x, y, weights=w)
    assert fit.n == 200
    assert scores(fit) == pytest.approx(scores(smoother.fit(X, Y)), rel=1e-9)
    assert fit.leverage[200:] == pytest.approx([np.nan, 0, 0], nan_ok=True)
    assert fs.gcv(x[:-1], y[:-1], 0.1, kernel=kernel) == pytest.approx(
        fs.gcv(X, Y, 0.1, kernel=kernel)
    )
