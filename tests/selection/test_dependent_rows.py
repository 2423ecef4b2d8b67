"""Time series, and rows in clusters."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastsmooth as fs
from benchmarks import accuracy
from benchmarks.coverage import cluster_coverage, coverage
from benchmarks.designs import CURVES, DEPENDENT_NOISES, UNIT_DESIGNS, autoregressive, in_clusters
from fastsmooth.sklearn import LocalPolynomialRegressor

STEPS = np.arange(2000.0)
AUTOMATIC = fs.LocalPolynomial(), fs.Lowess(None), fs.Spline(), fs.NearestNeighbors()
X, Y, LABELS = in_clusters(np.random.default_rng(0), 100, 12, 0.03)


def series(correlation, seed=0, x=STEPS):
    return autoregressive(correlation)(np.random.default_rng(seed), x)


@pytest.mark.parametrize("noise", DEPENDENT_NOISES)
@pytest.mark.parametrize("design", ["regular", "uniform"])
def test_correlated_noise_is_not_traced(noise, design):
    case = CURVES["one wave"], UNIT_DESIGNS[design], 2000, DEPENDENT_NOISES[noise], 5
    assert accuracy.error_ratio(accuracy.simulated(*case)) < 1.4


@pytest.mark.parametrize("smoother", [*AUTOMATIC, *map(fs.LocalPolynomial, (0.003, 0.04))])
def test_bands_cover_in_correlated_noise(smoother):
    found = coverage(smoother, CURVES["one wave"], autoregressive(0.6), 2000, 25, ["pointwise"])
    assert 0.9 < found["pointwise"] < 0.98


@pytest.mark.parametrize("h", [5, 50])
def test_correlated_noise_alone_seldom_has_a_significant_slope(h):
    fits = (fs.LocalPolynomial(h).fit(STEPS, series(0.5, seed)) for seed in range(20))
    lower, upper = np.hstack([fit.interval(deriv=1) for fit in fits])
    assert 0.02 < np.mean((lower > 0) | (upper < 0)) < 0.08


@pytest.mark.parametrize("period", [12, 52, 365])
def test_a_cycle_stays(period):
    truth = 5 * np.sin(2 * np.pi * STEPS / period) + STEPS / 100
    assert np.std(fs.loclin(STEPS, truth + series(0.5)) - truth) < 0.6


@pytest.mark.parametrize(("n", "period"), [(1000, 7), (5000, 12), (10_000, 24), (100_000, 240)])
def test_a_short_cycle_in_much_noise_stays(n, period):
    x = np.arange(float(n))
    truth = np.sin(2 * np.pi * x / period)
    y = truth + series(0, x=x)
    assert np.std(fs.loclin(x, y) - truth) < 0.4
    assert fs.select_bandwidth(x, y) < period / 4


@pytest.mark.parametrize("seed", range(8))
def test_the_many_peaks_of_a_spectrum_are_not_taken_for_noise(seed):
    rng = np.random.default_rng(seed)
    truth = sum(
        rng.uniform(1, 5) * np.exp(-(((STEPS - c) / 8) ** 2)) for c in rng.uniform(0, 2000, 30)
    )
    assert np.std(fs.loclin(STEPS, truth + 0.3 * rng.normal(size=2000)) - truth) < 0.15


def test_rare_events_are_not_taken_for_dependent():
    rng = np.random.default_rng(0)
    for n in [2000, 10_000] * 5:
        y = rng.random(n) < 1 / (1 + np.exp(4 - 1.5 * (x := rng.normal(size=n))))
        assert "dependence" not in repr(fs.LocalPolynomial().fit(x, y))


@pytest.mark.parametrize("smoother", [fs.LocalPolynomial(), fs.Spline()])
@pytest.mark.parametrize("kind", ["pointwise", "prediction"])
def test_a_lone_row_among_clusters_gets_a_band_of_ordinary_size(smoother, kind):
    fit = smoother.fit([*X, 10], [*Y, 0], cluster=[*LABELS, 0])
    assert np.ptp(fit.interval(10, kind=kind)) < 2 * np.ptp(Y)


def test_a_pulse_stays():
    truth = 10 * np.exp(-(((STEPS % 300 - 50) / 3) ** 2) / 2)
    assert fs.loclin(STEPS, truth + series(0.9))[50::300] == pytest.approx([10] * 7, abs=2.5)


@pytest.mark.parametrize("smoother", AUTOMATIC)
@pytest.mark.parametrize("n", [2000, 100_000])
def test_a_random_walk_gets_a_trend(smoother, n):
    assert smoother.fit(np.arange(n), np.random.default_rng(0).normal(size=n).cumsum()).df < 40


def test_independent_noise_of_any_kind_is_seldom_taken_for_dependent():
    rng, found = np.random.default_rng(0), 0
    for _ in range(15):
        sizes = np.exp(STEPS / 400)
        kinds = rng.normal(size=2000) * sizes, rng.standard_t(2, 2000), rng.random(2000) < 0.02
        for noise in kinds:
            found += "dependence" in repr(fs.LocalPolynomial().fit(STEPS, noise))
    assert found <= 1


@pytest.mark.parametrize("n", [2000, 200_000])
def test_the_repr_gives_the_length_of_the_dependence(n):
    x = np.arange(float(n))
    fit = fs.LocalPolynomial().fit(x, series(0.8, x=x))
    assert float(repr(fit).rpartition("over ")[2][:-1]) == pytest.approx(9, rel=0.3)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_dates_and_chunks_find_the_same_dependence():
    y = np.sin(STEPS / 300) + series(0.8)
    fit = fs.LocalPolynomial().fit(STEPS.astype("M8[D]"), y)
    assert "dependence" in repr(fit)
    with dask.config.set(scheduler="synchronous"):
        on_dask = fs.loclin(da.from_array(STEPS, 700), da.from_array(y, 700)).compute()
    assert on_dask == pytest.approx(fit.fitted, abs=1e-6)


def test_robust_lowess_chooses_its_span_without_a_blunder():
    y = np.sin(STEPS / 100) + series(0)
    clean = fs.Lowess(None).fit(STEPS, y)
    spoilt = fs.Lowess(None).fit(STEPS, np.where(STEPS == 700, -9999, y))
    assert spoilt.smoother.span == pytest.approx(clean.smoother.span, rel=0.2)
    assert spoilt.se(700) == pytest.approx(clean.se(700), rel=0.2)


@pytest.mark.parametrize("amounts", [1, np.exp(series(0, 1))])
def test_default_lowess_gives_the_local_mean_of_a_y_that_is_mostly_zero(amounts):
    x, y = STEPS[:300], (amounts * (series(0) > 0.5))[:300]
    assert np.array_equal(fs.lowess(x, y), fs.lowess(x, y, iterations=0))
    assert fs.reference.lowess(x, y) == pytest.approx(fs.lowess(x, y))
    assert np.abs(fs.lowess(x, y, iterations=3)).max() < 0.01 < fs.lowess(x, y).min()


@pytest.mark.parametrize(("count", "size", "spread"), [(200, 12, 0.03), (200, 12, 9), (8, 100, 9)])
def test_bands_cover_in_clusters(count, size, spread):
    assert 0.92 < cluster_coverage(fs.LocalPolynomial(), count, size, spread, 40) < 0.98


@pytest.mark.parametrize(
    "smoother", [fs.LocalPolynomial(0.05), fs.Lowess(0.3, 1, 0), fs.Spline(3), fs.Regressogram(5)]
)
@pytest.mark.parametrize("weights", [None, 1 + X])
def test_errors_are_the_sandwichs(smoother, weights):
    fit, at = smoother.fit(X, Y, weights=weights, cluster=LABELS), np.linspace(0.1, 0.9, 9)
    terms = fit.matrix(at).toarray() * fit.loo_residuals
    sandwich = np.hypot.reduce([np.bincount(LABELS, row) for row in terms], axis=1)
    assert np.median(fit.se(at) / sandwich) == pytest.approx(1.05, abs=0.07)
    assert np.array_equal(
        fit.se(at, variance="robust"), smoother.fit(X, Y, weights=weights).se(at, variance="robust")
    )


def test_a_shared_offset_cancels_in_a_slope():
    x, y, labels = in_clusters(np.random.default_rng(0), 20, 500, 9)
    fit = fs.LocalPolynomial(0.1).fit(x, y, cluster=labels)
    assert fit.se(0.5) > 5 * fit.se(0.5, variance="robust")
    assert fit.se(0.5, deriv=1) < 1.5 * fit.se(0.5, deriv=1, variance="robust")


@pytest.mark.parametrize("smoother", [*AUTOMATIC, fs.Regressogram()])
def test_whole_clusters_are_left_out_in_choosing(smoother):
    x, y, labels = in_clusters(np.random.default_rng(1), 60, 30, 0.002)
    assert smoother.fit(x, y, cluster=labels).df < 20
    assert smoother.select(x, y, cluster=labels).smoother.fit(x, y).df < 20


def test_clusters_in_several_columns():
    rng = np.random.default_rng(0)
    x = rng.random((60, 2)).repeat(10, axis=0) + 0.003 * rng.normal(size=(600, 2))
    labels = np.arange(600) // 10
    y = x[:, 0] + rng.normal(size=60)[labels] + 0.1 * rng.normal(size=600)
    fit = fs.LocalPolynomial().fit(x, y, cluster=labels)
    assert fit.df < 20
    assert np.median(fit.se() / fit.se(variance="robust")) == pytest.approx(10**0.5, rel=0.2)
    assert fit.interval(x[:3], deriv=1)[0].shape == (3, 2)


def test_labels_of_any_kind_in_any_order_give_one_fit():
    expected = fs.LocalPolynomial().fit(X, Y, cluster=LABELS)
    text = [f"subject {99 - label}" for label in LABELS]
    kinds = text, np.array(text), pd.Categorical(text), pl.Series(text), LABELS / 7
    fits = [fs.LocalPolynomial().fit(X, Y, cluster=labels) for labels in kinds]
    fits.append(fs.LocalPolynomial().fit(X[::-1], Y[::-1], cluster=LABELS[::-1]))
    fits.append(fs.LocalPolynomial().fit([*X, 0.5], [*Y, np.nan], cluster=[*text, None]))
    fits.append(LocalPolynomialRegressor().fit(X[:, None], Y, cluster=pd.Series(text)).fit_)
    fits.append(pickle.loads(pickle.dumps(expected)))
    for fit in fits:
        assert repr(fit).endswith("in 100 clusters)")
        assert np.ravel(fit.interval(X[:9])) == pytest.approx(np.ravel(expected.interval(X[:9])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": LABELS[1:]}, "a label for each of the 1200 rows"),
        ({"cluster": np.zeros(1200)}, "at least two labels"),
        ({"cluster": np.where(LABELS, LABELS, np.nan)}, "a missing one"),
        ({"cluster": [None, "a", "b"] * 400}, "a missing one"),
        ({"cluster": pd.Series([pd.NA, "a", "b"] * 400)}, "a missing one"),
        ({"cluster": LABELS, "criterion": "gcv"}, "leave out criterion"),
    ],
)
def test_mistakes_with_clusters(options, message):
    with pytest.raises(ValueError, match=message):
        fs.LocalPolynomial().select(X, Y, **options)


def test_dask_refuses_clusters():
    with pytest.raises((TypeError, ValueError), match="cluster"):
        fs.LocalPolynomial().fit(da.from_array(X), da.from_array(Y), cluster=LABELS)
