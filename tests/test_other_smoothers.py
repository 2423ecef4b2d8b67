"""The regressogram, k-NN, LOWESS and the spline against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline, make_lsq_spline

import fastsmooth as fs
from tests.designs import DESIGNS, clusters
from tests.other_oracles import assert_curve_exact, assert_fit_exact

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(400), RNG.normal(size=400)

SMOOTHERS = {
    "regressogram": lambda rng, n: fs.Regressogram(rng.integers(1, n)),
    "knn": lambda rng, n: fs.NearestNeighbors(rng.integers(1, n + 1)),
    "lowess": lambda rng, n: fs.Lowess(rng.random(), rng.integers(3), 0),
    "robust lowess": lambda rng, n: fs.Lowess(rng.random(), rng.integers(3), 2),
    "spline": lambda rng, n: fs.Spline(rng.integers(n // 3)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", SMOOTHERS)
def test_every_part_of_a_fit_is_exact(name, design):
    rng = np.random.default_rng([*map(ord, name + design)])
    for weights in None, 10 ** rng.uniform(-6, 6, 16):
        x = DESIGNS[design](rng, 16)
        if (name, design) == ("spline", "near ties"):  # which count once; see below
            x = x.round(1)
        at = [*rng.uniform(x.min(), x.max(), 3), x.max() + 1e7 * np.ptp(x)]
        assert_fit_exact(SMOOTHERS[name](rng, 16), x, rng.normal(size=16), weights, at)


@pytest.mark.parametrize("design", ["uniform", "regular", "lognormal", "ties", "offset"])
@pytest.mark.parametrize("knots", [10, 12, 14, 25])
def test_a_spline_with_about_as_many_knots_as_rows_is_exact(design, knots):
    x = DESIGNS[design](np.random.default_rng(knots), 14)
    assert_fit_exact(fs.Spline(knots), x, NOISE[:14], at=np.linspace(x.min(), x.max(), 7))


def test_a_spline_whose_sites_pin_a_late_coefficient_but_not_an_early_one():
    x = np.array([0.0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13])
    assert_fit_exact(fs.Spline([2.9, 4.3, 5, 6, 7, 9.5]), x, 1e9 + NOISE[:12])


@pytest.mark.parametrize(
    "smoother", [fs.Regressogram(9), fs.NearestNeighbors(170), fs.Lowess(0.8, 2, 0), fs.Spline(0)]
)
def test_long_windows_are_exact(smoother):
    x, weights = clusters(np.random.default_rng(1), 400, 3, 1e-7), 10 ** (3 * NOISE[::-1])
    assert_curve_exact(smoother, x, NOISE, weights, np.append(x[:2], [0.4, 0.5]))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("span", "degree", "iterations"), [(0.004, 1, 0), (0.3, 2, 1), (0.8, 0, 1)]
)
def test_the_lowess_sweep_agrees_with_fitting_each_point_alone(design, span, degree, iterations):
    rng = np.random.default_rng(2)
    x, y, w = DESIGNS[design](rng, 700), rng.standard_t(3, 700), rng.uniform(0.5, 2, 700)
    fit = fs.Lowess(span, degree, iterations).fit(x, y, weights=w)
    matrix = fit.matrix().toarray()
    rest = np.eye(700) - matrix
    assert np.all(np.abs(fit.fitted - matrix @ y) <= 1e-9 * np.ptp(y) * np.abs(matrix).sum(1))
    assert fit.leverage == pytest.approx(matrix.diagonal(), rel=1e-9, abs=0)
    if fit.df < 699:
        assert fit.sigma2 == pytest.approx(w @ (rest @ y) ** 2 / (w @ rest**2 @ (1 / w)), rel=1e-7)


def test_lowess_follows_a_cluster_at_the_edge_without_starting_afresh(calls):
    x = np.append(1e-7 * X, 0.1 + 1e-7 * X)
    y = np.append(NOISE, NOISE)
    expected = fs.reference.lowess(x, y, 0.7, iterations=0, at=x[::50])
    assert fs.lowess(x, y, 0.7, iterations=0)[::50] == pytest.approx(expected, rel=0, abs=1e-9)
    assert calls["_solve_from"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("regressogram", 3000), ("knn", 7), ("knn", 40_000), ("lowess", 0.01), ("spline", 1500)],
)
def test_many_rows_on_any_number_of_threads(name, value):
    rng = np.random.default_rng(3)
    x, y, w = rng.normal(size=(3, 300_000))
    smooth, options = getattr(fs, name), {"weights": np.exp(w)}
    options |= {"iterations": 0} if name == "lowess" else {}
    fitted, rows = smooth(x, y, value, **options), np.argsort(x)[[0, 1, 99, 150_000, -1]]
    with fs.threads(1):
        assert np.array_equal(smooth(x, y, value, **options), fitted)
    if name == "spline":
        order, knots = np.argsort(x), np.quantile(x, np.arange(value + 2) / (value + 1))
        roots = np.exp(w[order] / 2)
        expected = make_lsq_spline(x[order], y[order], np.pad(knots, 3, "edge"), w=roots)(x[rows])
    else:
        expected = getattr(fs.reference, name)(x, y, value, at=x[rows], **options)
    assert fitted[rows] == pytest.approx(expected, rel=0, abs=1e-9)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from(["regular", "ties", "normal"]), st.integers(3, 40))
def test_the_reference_agrees_and_row_order_changes_nothing(seed, design, n):
    rng = np.random.default_rng(seed)
    x, y, w = DESIGNS[design](rng, n), rng.normal(size=n), rng.integers(1, 4, n)
    at, order = np.append(x, x + 0.5), rng.permutation(n)
    values = {"regressogram": n // 2, "knn": n // 2, "lowess": 0.6, "spline": n // 6}
    for name, value in values.items():
        expected = getattr(fs.reference, name)(x, y, value, at=at, weights=w)
        found = getattr(fs, name)(x[order], y[order], value, at=at, weights=w[order])
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-8, nan_ok=True)


def test_rounding_does_not_decide_a_bin_or_a_neighbour():
    x = np.arange(31) * 0.1
    assert fs.Regressogram(10).fit(x, x).counts.tolist() == [3] * 9 + [4]
    assert fs.Regressogram([0.3, 0.6, 2.9]).fit(x, x).counts.tolist() == [3, 24]
    assert fs.knn(x, x, 4)[2:-2] == pytest.approx(x[2:-2], rel=0, abs=1e-14)


def test_a_regressogram_shows_its_bins_and_ignores_rows_outside_them():
    fit = fs.Regressogram([0, 1, 2, 3]).fit(
        [-1, 0, 0.5, 3, 2, 9], [5, 1, 4, 7, None, 5], weights=[1, 2, 1, 1, 1, 1]
    )
    assert (fit.edges.tolist(), fit.counts.tolist(), fit.n) == ([0, 1, 2, 3], [2, 0, 1], 3)
    assert fit.means == pytest.approx([2, np.nan, 7], nan_ok=True)
    assert fit.fitted == pytest.approx([np.nan, 2, 2, 7, 7, np.nan], nan_ok=True)
    assert fit.leverage == pytest.approx([0, 2 / 3, 1 / 3, 1, 0, 0])
    assert (fit.df, fit.mse) == pytest.approx((2, 6 / 4))
    assert np.isnan(fs.Regressogram([5, 6]).fit(X, NOISE).mse)


def test_an_unpinned_spline_is_the_natural_one():
    x, at = np.sort(X[:50]), np.linspace(X[:50].min(), X[:50].max(), 200)
    fit, natural = fs.Spline(x).fit(x, NOISE[:50]), CubicSpline(x, NOISE[:50], bc_type="natural")
    for deriv in range(4):
        size = np.abs(natural(at, deriv)).max()
        assert fit.predict(at, deriv) == pytest.approx(natural(at, deriv), abs=1e-10 * size)
    assert fit.df == pytest.approx(50)


@pytest.mark.parametrize("knots", [396, 398, 5000])
def test_a_spline_with_knots_to_spare_passes_through_every_row(knots):
    assert fs.spline(X, NOISE, knots) == pytest.approx(NOISE, rel=0, abs=1e-9)


def test_near_ties_pin_a_spline_once():
    x, y = [0, 0.1 + 0.2, 0.3, 0.7, 0.7 + 1e-16, 1.0], [0, 1, 3, 4, 6, 1]
    fit = fs.Spline(9).fit(x, y)
    assert fit.fitted == pytest.approx([0, 2, 2, 5, 5, 1])
    assert fit.matrix() @ np.array(y) == pytest.approx(fit.fitted)
    assert fit.leverage == pytest.approx([1, 0.5, 0.5, 0.5, 0.5, 1])


@pytest.mark.parametrize("seed", range(8))
def test_a_spline_that_is_steep_among_near_ties_keeps_its_values_at_the_rows(seed):
    fit = fs.Spline(11).fit(DESIGNS["near ties"](np.random.default_rng(seed), 28), NOISE[:28])
    assert fit.fitted == pytest.approx(fit.matrix() @ NOISE[:28], abs=1e-9)


def test_lowess_gives_derivatives():
    fit = fs.Lowess(0.2, degree=2).fit(X, 3 * X**2)
    assert (fit.predict(0.5, 1), fit.predict(0.5, 2)) == pytest.approx((3, 6))


def test_a_window_that_robustness_empties_keeps_its_fit():
    x, y = np.arange(60.0), 0.01 * NOISE[:60]
    y[27:34] += [9, -9, 9, -9, 9, -9, 9]
    smoother = fs.Lowess(0.1, iterations=2)
    assert_fit_exact(smoother, x, y, at=[29.5, 30.25])
    assert smoother.fit(x, y).predict(30) == pytest.approx(
        fs.lowess(x, y, 0.1, iterations=0, at=30)
    )
