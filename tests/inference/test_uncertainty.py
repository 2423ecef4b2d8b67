"""Standard errors and intervals, against their formulas and against the truth."""

import gc
import math
import weakref
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import fastsmooth as fs
from benchmarks.coverage import NOISES, TARGETS, coverage
from benchmarks.designs import CURVES
from fastsmooth._api.fit import model_of
from tests.support.column_designs import DESIGNS as COLUMN_DESIGNS
from tests.support.compiled import READ_GRID
from tests.support.designs import DESIGNS
from tests.support.examples import CONTINUOUS, SMOOTHERS, W, X, Y
from tests.support.oracles.local_polynomial import assert_errors_exact

AT = np.linspace(X.min(), X.max(), 41)


def rows_by_linearity(smoother, x, w, at, deriv):
    return np.stack([smoother.fit(x, y, weights=w).predict(at, deriv) for y in np.eye(len(x))], -1)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("noise", ["normal", "one huge", "fading", "half none"])
def test_errors_of_many_rows_by_every_method(design, noise):
    rng = np.random.default_rng([len(design), len(noise)])
    x, w = DESIGNS[design](rng, 6000), rng.lognormal(size=6000) ** rng.integers(2)
    rank = x.argsort().argsort() / len(x)
    sizes = {
        "one huge": np.where(rank == 0.5, 1e9, 1),
        "fading": 1e-8**rank,
        "half none": rank > 0.5,
    }
    y = rng.normal(size=len(x)) * sizes.get(noise, 1)
    h = np.subtract(*np.percentile(x, [90, 10])) * 10 ** rng.uniform(-2, -1)
    at = np.append(rng.choice(x, 12) + h * rng.normal(size=12), [x.min(), x.max()])
    for smoother in (
        fs.LocalPolynomial(h, rng.integers(4)),
        fs.LocalPolynomial(
            h, rng.integers(4), rng.choice([*fs.kernels.KERNELS]), 5, bridge_gaps=True
        ),
        fs.Lowess(0.03, rng.integers(3), 2),
        fs.NearestNeighbors(150),
        fs.Regressogram(40),
    ):
        fit = smoother.fit(x, y, weights=w)
        assert_errors_exact(fit, fit.matrix(at).toarray(), w, at)


@pytest.mark.parametrize("design", ["uniform", "lognormal", "ties", "offset"])
@pytest.mark.parametrize("knots", [3, 25])
def test_errors_of_a_spline_with_many_rows(design, knots):
    rng = np.random.default_rng(knots)
    x, y, w = DESIGNS[design](rng, 3000), rng.standard_cauchy(3000), rng.lognormal(size=3000)
    fit, at = fs.Spline(knots).fit(x, y, weights=w), rng.choice(x, (9, 2)).mean(axis=1)
    assert_errors_exact(fit, fit.matrix(at).toarray(), w, at)


@pytest.mark.parametrize(
    ("smoother", "highest"),
    [
        (fs.LocalPolynomial(0.2, 3), 3),
        (fs.LocalPolynomial(0.4, 2, "tricube"), 2),
        (fs.LocalPolynomial(0.02, 2, min_neighbors=4, bridge_gaps=True), 2),
        (fs.Lowess(0.4, 2, 0), 2),
        (fs.Spline(4), 3),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-80, 1e80])
def test_errors_of_derivatives_in_any_units(smoother, highest, unit):
    x, w, at = unit * (X[:40] + (X[:40] > 0.5)), W[:40], unit * 2 * AT
    smoother = replace(smoother, h=unit * smoother.h) if hasattr(smoother, "h") else smoother
    fit = smoother.fit(x, Y[:40], weights=w)
    for deriv in range(1, highest + 1):
        assert_errors_exact(fit, rows_by_linearity(smoother, x, w, at, deriv), w, at, deriv)


@pytest.mark.parametrize("degree", [1, 2])
def test_errors_of_a_gradient(degree):
    x, smoother = X[:80].reshape(40, 2) * [1, 50], fs.LocalPolynomial([0.3, 20], degree)
    fit, at = smoother.fit(x, Y[:40], weights=W[:40]), 0.9 * x[:7]
    assert_errors_exact(fit, rows_by_linearity(smoother, x, W[:40], at, 1), W[:40], at, 1)
    assert fit.interval(at, deriv=1)[0].shape == (7, 2)


@pytest.mark.parametrize("design", ["uniform", "normal", "clusters", "dummy column"])
@pytest.mark.parametrize(("d", "degree"), [(2, 1), (2, 2), (3, 1)])
def test_errors_from_grids_and_proxies(design, d, degree, calls):
    rng = np.random.default_rng(d + degree)
    x, w = COLUMN_DESIGNS[design](rng, 5000, d), rng.uniform(0.5, 2, 5000)
    fit = fs.LocalPolynomial(0.2, degree).fit(x, rng.normal(size=5000) * x[:, 0], weights=w)
    expected = np.hypot.reduce(fit.matrix(x[:20]).toarray() * fit.loo_residuals, axis=1)
    assert fit.se(variance="robust")[:20] == pytest.approx(expected, rel=1e-5)
    assert calls[READ_GRID]


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("far", [1e3, 1e6])
def test_a_far_row_with_a_huge_error_and_hardly_any_say(columns, far):
    x = np.column_stack([np.append(X[:30], far), W[:31]])[:, :columns]
    fit = fs.LocalPolynomial([2 * far, 1][:columns]).fit(x, Y[:31])
    assert_errors_exact(fit, fit.matrix().toarray(), np.ones(31))


def student(rows, tail):
    return stats.t.isf(tail, (rows**2).sum(axis=1) ** 2 / (rows**4).sum(axis=1))


@pytest.mark.parametrize("smoother", CONTINUOUS[:2] + CONTINUOUS[3:4])
@pytest.mark.parametrize("weights", [None, W])
def test_a_pointwise_interval_is_that_of_the_next_degree(smoother, weights):
    fit = smoother.fit(X, Y, weights=weights)
    higher = fit.refit(replace(smoother, degree=smoother.degree + 1))
    half = student(higher.matrix(AT).toarray(), 0.05) * higher.se(AT, variance="robust")
    ends = higher.predict(AT) + np.array([-half, half])
    expected = np.minimum(ends[0], fit.predict(AT)), np.maximum(ends[1], fit.predict(AT))
    found = fit.interval(AT, level=0.9, variance="robust")
    assert np.all(abs(np.subtract(found, expected)) <= 0.005 * half)


@pytest.mark.parametrize(
    "smoother", [fs.LocalPolynomial(0.003), fs.Lowess(0.01, 1, 0), fs.Spline(90)]
)
def test_degrees_of_freedom_are_close_among_many_rows(smoother):
    x = np.random.default_rng(1).normal(size=20_000) / 5
    fit, at = smoother.fit(x, np.cos(x * 1e6)), np.sort(x)[np.geomspace(4, 9999, 60).astype(int)]
    lower, upper = fit.interval(at, variance="robust", bias_correction=False)
    expected = student(fit.matrix(at).toarray(), 0.025)
    assert (upper - lower) / 2 / fit.se(at, variance="robust") == pytest.approx(
        expected, rel=0.1 if isinstance(smoother, fs.Spline) else 0.005
    )


@pytest.mark.parametrize("smoother", CONTINUOUS)
def test_a_simultaneous_band_follows_the_tube_formula(smoother):
    x = X[:150] + 0.3 * (X[:150] > 0.6)
    fit = smoother.fit(x, Y[:150])
    path = fit.matrix(np.linspace(x.min(), x.max(), 2000)).toarray()
    path = path[path.any(axis=1)]
    length = np.hypot.reduce(np.diff(path / np.hypot.reduce(path, 1)[:, None], axis=0), 1).sum()
    c = optimize.brentq(
        lambda c: length / np.pi * np.exp(-c * c / 2) + 2 * stats.norm.sf(c) - 0.05, 0, 9
    )
    lower, upper = fit.interval(x, kind="simultaneous", variance="constant", bias_correction=False)
    rest = np.eye(150) - fit.matrix().toarray()
    expected = stats.t.isf(stats.norm.sf(c), (rest**2).sum()) * fit.se(x, variance="constant")
    assert (upper - lower) / 2 == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("smoother", [fs.LocalPolynomial(), fs.Lowess(0.2)])
def test_intervals_cover(smoother, noise):
    kinds = ["pointwise", "prediction"] if noise == "heavy tails" else TARGETS
    found = coverage(smoother, CURVES["one wave"], NOISES[noise], 500, 150, kinds)
    assert all(TARGETS[kind][0] <= found[kind] <= TARGETS[kind][1] for kind in kinds), found


@pytest.mark.parametrize("smoother", [s for s in SMOOTHERS if getattr(s, "iterations", 0) == 0])
@pytest.mark.parametrize("shared", [0, 1])
def test_pooled_errors_are_near_the_true_ones(smoother, shared):
    rng = np.random.default_rng(0)
    sites, which = rng.random(1500), rng.integers(1500, size=6000)
    x, deviations = sites[which], 0.1 + sites[which]
    noise = rng.normal(size=1500)[which] if shared else rng.normal(size=6000)
    fit, at = smoother.fit(x, np.sin(6 * x) + deviations * noise), np.linspace(0.1, 0.9, 9)
    parts = fit.matrix(at).toarray() * deviations
    parts = np.array([np.bincount(which, row) for row in parts]) if shared else parts
    assert fit.se(at) == pytest.approx(np.hypot.reduce(parts, axis=1), rel=0.2)


def test_pooled_errors_of_many_rows_with_heavy_tails():
    rng = np.random.default_rng(0)
    x, at = rng.random(100_000), np.linspace(0.1, 0.9, 9)
    fit = fs.LocalPolynomial(0.02).fit(x, rng.standard_t(3, len(x)))
    exact = np.hypot.reduce(fit.matrix(at).toarray(), axis=1) * 3**0.5
    assert np.median(fit.se(at) / exact) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("columns", [1, 2])
def test_a_prediction_interval_follows_the_size_and_the_skew_of_the_noise(columns):
    rng = np.random.default_rng(0)
    x = rng.random((20_000, columns)) * [1, 1e6][:columns]
    y = x[:, 0] + (0.1 + x[:, 0]) * (rng.exponential(size=len(x)) - 1)
    fit = fs.LocalPolynomial(10 * x.max(axis=0)).fit(x, y)
    at = x[(x[:, 0] > 0.2) & (x[:, 0] < 0.8)]
    ends = (fit.interval(at, kind="prediction") - at[:, 0]) / (0.1 + at[:, 0])
    assert np.median(ends, axis=1) == pytest.approx(stats.expon.ppf([0.025, 0.975]) - 1, rel=0.15)
    assert np.ptp(np.diff(fit.interval(at, kind="prediction", variance="constant"), axis=0)) < 1e-9


@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize("kind", ["pointwise", "prediction"])
def test_holes_order_and_units_change_nothing(smoother, kind):
    expected = np.array(smoother.fit(X, Y, weights=W).interval(kind=kind))
    x, y, w = (
        np.append(X, [np.nan, X[0], X[1]]),
        np.append(Y, [0, np.nan, 1e90]),
        np.append(W, [1, 1, 0]),
    )
    order = np.random.default_rng(0).permutation(len(x))
    for y_unit, w_unit in (1, 1), (1e200, 1e-150), (1e-200, 1e150):
        fit = smoother.fit(x[order], y_unit * y[order], weights=w_unit * w[order])
        found = np.array(fit.interval(kind=kind))[:, order.argsort()] / y_unit
        assert found == pytest.approx(
            np.column_stack([expected, [np.nan] * 2, expected[:, :2]]), abs=1e-6, nan_ok=True
        )
        assert fit.se(X, variance="constant") / y_unit == pytest.approx(
            smoother.fit(X, Y, weights=W).se(variance="constant"), rel=1e-6
        )


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_a_point_does_not_depend_on_the_others(smoother):
    x = np.random.default_rng(2).random(30_000)
    fit = smoother.fit(x, np.sin(x * 1e5))
    assert fit.interval(x[:3]) == pytest.approx(np.array(fit.interval())[:, :3], abs=1e-9)
    assert [*map(type, [fit.se(0.5), *fit.interval(0.5)])] == [float] * 3
    assert fit.se([]).shape == fit.interval([])[0].shape == (0,)
    assert np.isnan([fit.se(np.nan), *fit.interval(np.nan)]).all()


@pytest.mark.parametrize("smoother", [*CONTINUOUS, fs.NearestNeighbors(1), fs.Regressogram(2)])
@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "prediction"])
def test_data_that_says_little(smoother, kind):
    kind = "pointwise" if kind == "simultaneous" and smoother not in CONTINUOUS else kind
    assert np.isnan(smoother.fit([1], [2]).interval(kind=kind)).all()
    assert np.array_equal(smoother.fit(X, 0 * X).interval(kind=kind), np.zeros((2, 400)))
    lower, upper = smoother.fit([1, 1, 1], [1, 2, 6]).interval(1, kind=kind)
    assert -math.inf < lower < 3 < upper < math.inf


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"level": 95}, ValueError, "level"),
        ({"level": "high"}, TypeError, "level"),
        ({"kind": "band"}, ValueError, "'simultaneous'"),
        ({"variance": None}, TypeError, "'robust'"),
        ({"bias_correction": "no"}, TypeError, "bias_correction"),
        ({"deriv": 2}, ValueError, "deriv"),
        ({"deriv": 1, "kind": "prediction"}, ValueError, "prediction"),
    ],
)
def test_bad_options_are_named(options, error, named):
    with pytest.raises(error, match=named):
        fs.LocalPolynomial(0.1).fit(X, Y).interval(**options)


def test_a_simultaneous_band_is_refused_where_the_tube_formula_fails():
    for smoother in fs.LocalPolynomial(0.1, kernel="boxcar"), *SMOOTHERS[-2:]:
        with pytest.raises(ValueError, match="continuous"):
            smoother.fit(X, Y).interval(kind="simultaneous")
    with pytest.raises(ValueError, match="one column"):
        fs.LocalPolynomial(0.1).fit(np.column_stack([X, W]), Y).interval(kind="simultaneous")


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_a_fit_is_freed_without_the_cycle_collector(smoother):
    fit = smoother.fit(X, Y)
    fit.interval(), fit.interval(kind="prediction")
    gc.disable()
    try:
        data = weakref.ref(model_of(fit).cache)
        del fit
        assert data() is None
    finally:
        gc.enable()
