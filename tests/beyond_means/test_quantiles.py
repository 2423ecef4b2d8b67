"""Quantile curves."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import QuantileRegressor

import fastsmooth as fs

NOISES = {
    "normal": lambda rng, m: rng.normal(m, 0.3),
    "Cauchy": lambda rng, m: m + rng.standard_cauchy(len(m)),
    "counts": lambda rng, m: rng.poisson(np.exp(m)),
    "many zeros": lambda rng, m: np.maximum(rng.normal(m), 0),
    "none": lambda rng, m: m,
}


def rows(n, noise="normal"):
    x = 4 * (rng := np.random.default_rng(n)).random(n)
    return x, NOISES[noise](rng, np.sin(2 * x)) * 1.0, rng.lognormal(size=n)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    ("n", "h"), [(1, 1), (7, 2), (300, 0.2), (300, lambda t: 0.2 + t / 9), (5000, 0.3)]
)
def test_it_matches_the_reference(noise, n, h):
    x, y, w = rows(n, noise)
    options = {"at": [x[0], 2.6, 4.1, 99, np.nan], "weights": w}
    for q in 0.4871, [0.9913, 0.0137]:
        expected = fs.reference.quantile(x, y, q, h, **options)
        np.testing.assert_allclose(fs.quantile(x, y, q, h, **options), expected, 1e-7, 1e-7)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.99])
def test_it_is_near_the_check_loss_line_between_nodes_and_on_it_at_the_first(q):
    x, y, _ = rows(2000)
    for point, tolerance in (x.min(), 1e-7), (1.3, 0.03), (2.9, 0.03):
        u = (x - point)[:, None] / 0.2
        line = QuantileRegressor(quantile=q, alpha=0).fit(u, y, np.exp(-(u[:, 0] ** 2) / 2))
        assert fs.quantile(x, y, q, 0.2, at=point) == pytest.approx(line.intercept_, abs=tolerance)


def test_a_band_of_many_ties_finds_room():
    x = np.linspace(0, 1, 400_000)
    y = np.random.default_rng(0).poisson(np.exp(2 * x))
    at = np.array([0, 0.3, 0.6, 1])
    assert (
        np.abs(fs.quantile(x, y, 0.5, 0.05, at=at) - stats.poisson.median(np.exp(2 * at))).max()
        < 0.6
    )


def test_the_automatic_levels_never_cross_and_have_their_share_below():
    rng, levels = np.random.default_rng(0), [0.01, 0.5, 0.51, 0.99]
    x = rng.lognormal(size=50_000)
    y = np.log1p(x) + rng.exponential(0.2 + x)
    curves = fs.quantile(x, y, levels)
    assert (np.diff(curves) >= 0).all()
    np.testing.assert_allclose((y[:, None] < curves).mean(axis=0), levels, atol=0.005)


def test_the_automatic_fit_is_reproduced_and_follows_units_and_order():
    x, y, w = rows(800)
    fit = fs.LocalQuantile([0.2, 0.8]).fit(x, y, weights=w)
    assert np.array_equal(fit.smoother.fit(x, y, weights=w).fitted, fit.fitted)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.fitted)
    assert fit.bandwidth([1, 2, 3]).shape == (3, 2)
    moved = fs.quantile(1e6 * x[::-1], 5 + y[::-1] / 1e3, [0.2, 0.8], weights=w[::-1])
    np.testing.assert_allclose((moved[::-1] - 5) * 1e3, fit.fitted, atol=1e-6)


def test_the_automatic_curves_stay_among_the_rows_beside_a_plunge():
    x = np.linspace(0, 1, 130)
    y = -100 * np.exp(-(((x - 0.4) / 0.06) ** 2)) + np.random.default_rng(0).normal(size=130)
    assert np.abs(fs.quantile(x, y, [0.1, 0.9], at=[0, 0.1, 0.8])).max() < 5


@pytest.mark.parametrize(
    ("q", "noise"),
    [
        (0.5, stats.cauchy),
        (0.95, lambda m: stats.expon(m, 2 + m)),
        (0.7, lambda m: stats.poisson(4 + 2 * m)),
    ],
)
def test_intervals_cover(q, noise):
    at, covered = np.linspace(0.1, 3.9, 15), []
    for seed in range(20):
        x = 4 * (rng := np.random.default_rng(seed)).random(3000)
        lower, upper = (
            fs.LocalQuantile(q).fit(x, noise(np.sin(x)).rvs(random_state=rng)).interval(at)
        )
        covered.append((lower <= noise(np.sin(at)).ppf(q)) & (noise(np.sin(at)).ppf(q) <= upper))
        assert np.median(upper - lower) < 3
    assert np.mean(covered) > 0.91


def test_groups_holes_series_and_dates():
    x, y, w = rows(120)
    y[::7], labels = np.nan, np.arange(120) % 2
    for at in None, [1, 2, 3]:
        options = {"by": labels, "weights": w, "at": at}
        expected = fs.reference.quantile(x, y, [0.3, 0.8], 1.0, **options)
        np.testing.assert_allclose(
            fs.quantile(x, y, [0.3, 0.8], 1.0, **options), expected, 1e-7, 1e-7
        )
    assert expected.shape == (3, 2, 2)
    assert np.array_equal(
        fs.quantile(x, y, by=labels)[::2], fs.quantile(x[::2], y[::2]), equal_nan=True
    )
    both = fs.quantile(x, np.c_[y, -y], 0.5, 0.5, weights=w)
    np.testing.assert_allclose(both[:, 0], -both[:, 1], atol=1e-9)
    days = np.arange(120).astype("M8[D]")
    np.testing.assert_allclose(
        fs.quantile(days, y, 0.3, "10D"), fs.quantile(range(120), y, 0.3, 10)
    )


def test_frames_get_a_column_for_each_level():
    x, y, _ = rows(50)
    assert [*fs.quantile(x, pd.Series(y), [0.1, 0.9], 1).columns] == [0.1, 0.9]
    assert fs.quantile(x, pl.Series(y), [0.1, 0.9], 1).columns == ["0.1", "0.9"]
    assert fs.quantile(x, pd.Series(y, name="wage"), 0.1, 1).name == "wage"
    assert fs.quantile(x, y, [0.1], 1).shape == (50, 1)


@pytest.mark.parametrize("n", [1, 2, 3, 9])
def test_very_few_rows_and_constant_y(n):
    fit = fs.LocalQuantile([0.01, 0.5]).fit(np.arange(n), np.full(n, 3.5))
    assert np.all(np.array([fit.fitted, *fit.interval()]) == 3.5)


def test_the_plot_is_a_fan_or_a_curve_with_its_band():
    x, y, _ = rows(200)
    ax = fs.LocalQuantile([0.9, 0.5, 0.1]).fit(x, y).plot(Figure().subplots(), data=False)
    low, middle, high = (line.get_ydata() for line in ax.lines)
    assert np.all((low <= middle) & (middle <= high))
    assert len(ax.collections) == 1
    ax = fs.LocalQuantile(0.9).fit(x, y).plot(Figure().subplots())
    assert ax.get_legend_handles_labels()[1] == ["90%", "95% pointwise interval"]


def test_what_it_cannot_take_is_named():
    x, y, _ = rows(50)
    for q in 0, 1, 95, [0.5, np.nan], -0.1:
        with pytest.raises(ValueError, match="q must be between 0 and 1"):
            fs.quantile(x, y, q)
    with pytest.raises(ValueError, match="q must be a level or a list"):
        fs.quantile(x, y, [])
    with pytest.raises(ValueError, match="quantile takes one column of x"):
        fs.quantile(np.c_[x, y], y)
    with pytest.raises(ValueError, match="a list for q takes one column of y"):
        fs.quantile(x, np.c_[y, y], [0.1, 0.9])
    with pytest.raises(TypeError, match="LocalQuantile cannot work on Dask"):
        fs.quantile(da.from_array(x), y)


def test_an_outer_level_follows_a_plunge_in_few_rows():
    x = np.linspace(0, 1, 130)
    y = -100 * np.exp(-(((x - 0.4) / 0.08) ** 2)) + np.random.default_rng(0).normal(0, 12, 130)
    assert fs.quantile(x, y, 0.95, at=0.4) < -50


def test_a_far_row_does_not_pinch_the_interval():
    x, y, _ = rows(200)
    fit = fs.LocalQuantile([0.1, 0.9]).fit(np.append(x, 9), np.append(y - np.sin(2 * x), 0))
    lower, upper = fit.interval(9)
    assert (upper - lower).min() > 0.2


def test_a_row_that_outweighs_the_rest_beyond_rounding_leaves_a_finite_curve():
    x, y, w = [0, 2.1165144, 4.2330288, 6.34954321], [1.5, 0.88, 1e15, 1.4], [1e-10, 3e-8, 3e14, 48]
    fitted = fs.quantile(x, y, 0.05, 1.0, weights=w)
    assert np.isfinite(fitted).all()
    assert fitted[2] == pytest.approx(1e15)
