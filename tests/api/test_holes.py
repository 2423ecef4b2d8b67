"""Rows with no y: short holes are filled, and NaN stands where the fit would be extrapolating."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure

import fastsmooth as fs

DAYS = np.arange(300.0)
SHORT, LONG = [5, 20, 21, 280], [*range(100, 140), *range(288, 300)]
Y = np.random.default_rng(0).lognormal(3.5, 0.8, 300)
Y[SHORT + LONG] = np.nan
CALLS = {
    "gaussian": ("loclin", {"h": 1}),
    "wider": ("loclin", {"h": 3}),
    "cubic": ("locpoly", {"h": 2, "degree": 3}),
    "epanechnikov": ("loclin", {"h": 6, "kernel": "epanechnikov"}),
    "boxcar": ("locpoly", {"h": 14, "kernel": "boxcar", "degree": 2}),
    "lowess": ("lowess", {"span": 0.03, "iterations": 0}),
    "robust lowess": ("lowess", {"span": 0.04, "degree": 2}),
    "spline": ("spline", {"knots": 60}),
}


def call(name, module=fs):
    return partial(getattr(module, CALLS[name][0]), **CALLS[name][1])


@pytest.mark.parametrize("name", CALLS)
def test_only_long_outages_are_left_unfilled(name):
    found, textbook = call(name)(DAYS, Y), call(name)(DAYS, Y, at=DAYS)
    filled = ~np.isnan(found)
    assert found[filled] == pytest.approx(textbook[filled])
    assert np.delete(filled, LONG).all()
    assert not filled[[108, 131, 294, 299]].any()
    allowed = 0.2 * np.nanmax(Y)
    assert -allowed < np.nanmin(found) < np.nanmax(found) < np.nanmax(Y) + allowed


@pytest.mark.parametrize("name", CALLS)
def test_the_reference_leaves_the_same_rows(name):
    rng = np.random.default_rng(len(name))
    for x, w in (DAYS, None), (DAYS + rng.normal(0, 2, 300), rng.lognormal(size=300)):
        y = np.where(rng.random(300) < 0.15, np.nan, Y)
        expected = call(name, fs.reference)(x, y, weights=w)
        assert call(name)(x, y, weights=w) == pytest.approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("name", CALLS)
def test_order_units_and_the_kind_of_hole_change_nothing(name):
    order, expected = np.random.default_rng(1).permutation(300), call(name)(DAYS, Y)
    weights = np.where(np.isnan(Y), 0, 1e30)[order]
    found = call(name)(DAYS[order] + 1e9, np.nan_to_num(Y)[order], weights=weights)
    assert found == pytest.approx(expected[order], abs=1e-4, nan_ok=True)
    for series in 2, 200:
        found = call(name)(DAYS, np.tile(Y, (series, 1)).T)
        assert found[:, -1] == pytest.approx(expected, nan_ok=True)


def test_points_that_are_asked_for_get_the_textbook_value():
    y = [1, 2, 3, 4, None, None, None]
    assert np.isnan(fs.loclin(range(7), y, 1.0)[4:]).all()
    assert fs.loclin(range(7), y, 1.0, at=range(7)) == pytest.approx(range(1, 8))


@pytest.mark.parametrize("function", [partial(fs.nadaraya_watson, h=9), partial(fs.knn, k=5)])
def test_a_mean_stays_in_range_and_so_fills_every_hole(function):
    assert not np.isnan(function(DAYS, Y)).any()


@pytest.mark.parametrize("h", [0.3, 1, 5])
def test_single_holes_and_tied_ones_are_filled_at_any_bandwidth(h):
    x, y = np.append(DAYS, 99), np.append(Y, np.nan)
    assert not np.isnan(fs.loclin(x, y, h)[[5, 280, -1]]).any()


def test_every_part_of_a_fit_is_nan_at_the_same_rows():
    fit = fs.LocalPolynomial(3).fit(DAYS, np.nan_to_num(Y), weights=~np.isnan(Y))
    unfilled = np.isnan(fs.loclin(DAYS, Y, 3))
    parts = fit.fitted, fit.residuals, fit.loo_residuals, fit.predict(deriv=1), fit.se()
    for part in *parts, *fit.interval(), *fit.interval(kind="prediction"):
        assert np.array_equal(np.isnan(part), unfilled)
    assert np.array_equal(np.diff(fit.matrix().indptr) == 0, unfilled)
    assert not fit.leverage[LONG].any()


def test_a_plot_is_blank_across_an_outage():
    y = np.where((DAYS >= 50) & (DAYS < 60), np.nan, Y)
    x, curve = fs.LocalPolynomial(1).fit(DAYS, y).plot(Figure().subplots()).lines[0].get_data()
    assert np.isnan(curve[(x > 49) & (x < 60)]).all()
    assert not np.isnan(curve[x <= 49]).any()


@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_the_automatic_fit_does_not_run_on_past_the_data(noise):
    x = np.arange(3000.0)
    y = np.sin(x / 200) + noise * np.random.default_rng(0).normal(size=3000)
    y[[50, 70, 71]] = y[2000:] = np.nan
    found = fs.loclin(x, y)
    assert not np.isnan(found[:2000]).any()
    assert np.isnan(found[2100:]).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_many_rows_in_memory_and_in_chunks(weighted):
    rng = np.random.default_rng(0)
    x = np.append(rng.random(40_000), 1 + rng.exponential(0.1, 40))
    w, h = rng.lognormal(size=len(x)) if weighted else None, 0.01
    gone = (abs(x - 0.5) < 5 * h) | (x < 5 * h) | (rng.random(len(x)) < 0.3)
    y = np.where(gone, np.nan, np.sin(9 * x))
    found = fs.loclin(x, y, h, weights=w)
    assert np.isnan(found[(abs(x - 0.5) < 4 * h) | (x < 4 * h)]).all()
    assert not np.isnan(found[(abs(x - 0.5) > 4.6 * h) & (x > 4.6 * h) & (x < 1)]).any()
    lazy = da.from_array(x, 9000)
    np.testing.assert_allclose(fs.loclin(lazy, y, h, weights=w), found, atol=1e-8)
    textbook = fs.loclin(x, y, h, at=x, weights=w)
    np.testing.assert_allclose(fs.loclin(lazy, y, h, at=lazy, weights=w), textbook, 1e-6, 1e-6)


@pytest.mark.parametrize("degree", [1, 2])
def test_several_columns(degree):
    rng = np.random.default_rng(0)
    x, noise = rng.random((600, 2)), rng.normal(size=600)
    scattered = (rng.random(600) < 0.1) & (abs(x - 0.35) < 0.2).all(axis=1)
    y = np.where(scattered | (x[:, 0] > 0.6), np.nan, noise)
    found = fs.locpoly(x, y, 0.06, degree=degree)
    assert not np.isnan(found[scattered]).any()
    assert np.isnan(found[x[:, 0] > 0.73]).all()
    assert np.nanmax(abs(found)) < 1.2 * np.nanmax(abs(y))
    expected = fs.reference.locpoly(x, y, 0.06, degree=degree)
    assert found == pytest.approx(expected, abs=1e-7, nan_ok=True)
