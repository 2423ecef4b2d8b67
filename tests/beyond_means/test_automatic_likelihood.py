"""The automatic fit of rates and counts, with its band."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy.special import expit

import fastsmooth as fs

RNG = np.random.default_rng(0)
X = RNG.normal(size=900)
Y = RNG.random(900) < expit(2 * X - 1)


def test_only_the_automatic_fit_of_zeros_and_ones_takes_the_binomial():
    fit = fs.LocalPolynomial().fit(X, Y)
    assert fit.smoother.family == "binomial"
    assert np.array_equal(fit.fitted, fs.loclin(X, Y, family="binomial"))
    assert np.array_equal(fit.fitted, pickle.loads(pickle.dumps(fit.smoother)).fit(X, Y).fitted)
    assert fs.LocalPolynomial().fit(da.from_array(X, 400), Y).smoother.family == "binomial"
    assert np.array_equal(fs.loclin(X, Y, 1.0), fs.loclin(X, Y, 1.0, family="normal"))
    assert fs.LocalPolynomial(family="normal").fit(X, Y).smoother.family == "normal"
    for other in np.append(Y[1:], 0.5), 2 * Y, 0 * Y:
        assert fs.LocalPolynomial().fit(X, other).smoother.family is None


def test_each_group_and_series_takes_its_own_family():
    table = np.column_stack([Y, Y + X, Y[::-1]])
    alone = np.column_stack([fs.loclin(X, column) for column in table.T])
    np.testing.assert_allclose(fs.loclin(X, table), alone, 1e-7)
    stacked = fs.loclin(np.tile(X, 3), table.T.ravel(), by=np.arange(2700) // 900)
    np.testing.assert_allclose(stacked, alone.T.ravel(), 1e-7)


def test_the_band_covers_a_rare_chance():
    at, covered = np.linspace(-2.5, 2.5, 11), []
    for seed in range(40):
        x = (rng := np.random.default_rng(seed)).normal(size=5000)
        lower, upper = (
            fs.LocalPolynomial().fit(x, rng.random(5000) < expit(1.2 * x - 6)).interval(at)
        )
        covered.append((lower <= expit(1.2 * at - 6)) & (expit(1.2 * at - 6) <= upper))
    assert 0.92 < np.mean(covered) < 0.99
    assert np.mean(covered, axis=0).min() >= 0.85


def test_the_band_widens_with_overdispersion_and_with_clusters():
    rng = np.random.default_rng(1)
    x, smoother = rng.random(4000), fs.LocalPolynomial(0.1, family="poisson")
    plain = smoother.fit(x, rng.poisson(8, 4000)).se(0.5)
    assert plain == pytest.approx(np.sqrt(8 / (4000 * 0.1 * 2 * np.sqrt(np.pi))), rel=0.05)
    assert smoother.fit(x, 4 * rng.poisson(2, 4000)).se(0.5) == pytest.approx(2 * plain, rel=0.1)
    labels = np.arange(4000) // 40
    shared = rng.poisson(8 * rng.gamma(8, 1 / 8, 100)[labels])
    assert smoother.fit(x, shared, cluster=labels).se(0.5) > 2.5 * plain


@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "prediction"])
@pytest.mark.parametrize("y", [Y, X > 0.3, X > 2.5, np.abs(X) < 0.002])
@pytest.mark.parametrize("h", [None, 0.1])
def test_bands_are_in_range_even_if_the_classes_separate(kind, y, h):
    fit = fs.LocalPolynomial(h, family="binomial").fit(X, y)
    lower, upper = fit.interval(kind=kind)
    assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()
    assert kind == "prediction" or ((lower <= fit.fitted) & (fit.fitted <= upper)).all()
    assert kind == "prediction" or (lower < upper).all()


def test_a_window_with_no_event_gets_wilson_s_bound():
    x, y = np.repeat([0.0, 1.0], 100), np.arange(200) > 150
    lower, upper = fs.LocalPolynomial(0.01, family="binomial").fit(x, y).interval(0)
    assert (lower, upper) == pytest.approx((0, 3.8415 / 103.8415), rel=1e-4)


def test_a_slope_s_band_covers():
    lower, upper = fs.LocalPolynomial().fit(X, Y).interval(at := np.linspace(-2, 2, 9), deriv=1)
    slopes = 2 * expit(2 * at - 1) * expit(1 - 2 * at)
    assert np.mean((lower < slopes) & (slopes < upper)) > 0.7
    assert np.median(upper - lower) < 0.3


def test_chance_runs_of_rare_events_are_not_taken_for_peaks():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        assert np.ptp(fs.loclin(np.linspace(0, 1, 10_000), rng.random(10_000) < 0.03)) < 0.035


def test_a_poisson_curve_does_not_shoot_up_in_a_gap():
    x = np.append(np.linspace(0, 1, 30), np.linspace(6, 7, 30))
    y = np.random.default_rng(0).poisson(np.where(x < 3, np.exp(4 * x), 20))
    assert fs.loclin(x, y, at=np.linspace(0, 7, 200), family="poisson").max() < 1.5 * y.max()


@pytest.mark.parametrize("n", [1, 2, 3, 8])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_very_few_rows_and_constant_y_give_a_curve(n, family):
    for y in np.arange(n) % 2, np.zeros(n), np.ones(n):
        fit = fs.LocalPolynomial(family=family).fit(np.arange(n), y)
        assert np.sum(fit.fitted) == pytest.approx(y.sum(), abs=0.5)
        assert n == 1 or np.isfinite(fit.interval()).all()


def test_a_prediction_interval_holds_the_likely_outcomes():
    ends = fs.LocalPolynomial().fit(X, Y).interval([-3, -0.6, 1.6, 3.5], kind="prediction")
    assert np.array_equal(ends, [[0, 0, 0, 1], [0, 1, 1, 1]])
