"""Local likelihood at a given h, against the reference and statsmodels."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import fastsmooth as fs

GLM = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
pytestmark = pytest.mark.parametrize("family", GLM)


def rows(family, n, design="normal", base=-1.0):
    rng = np.random.default_rng(n)
    x = {
        "normal": rng.normal(size=n),
        "lognormal": rng.lognormal(size=n),
        "tied": rng.integers(0, 30, n) / 7,
        "clusters": rng.integers(0, 5, n) + rng.normal(0, 1e-3, n),
    }[design]
    links, w = base + np.sin(2 * x), rng.integers(1, 4, n) * 1.0
    if family == "binomial":
        return x, rng.binomial(w.astype(int), expit(links)) / w, w
    return x, rng.poisson(w * np.exp(links)) / w, w


def assert_matches_reference(x, y, h, count=12, **options):
    picks = np.append(np.arange(count), [x.argmin(), x.argmax()])
    expected = fs.reference.locpoly(x, y, h, at=x[picks], **options)
    least = 1e-9 if options.get("deriv") else 1e-30
    np.testing.assert_allclose(fs.locpoly(x, y, h, **options)[picks], expected, 1e-8, least)


@pytest.mark.parametrize("degree", range(3))
def test_every_kernel_matches_the_reference(family, kernel, degree):
    x, y, w = rows(family, 400)
    assert_matches_reference(x, y, 0.7, degree=degree, kernel=kernel, weights=w, family=family)


@pytest.mark.parametrize("design", ["normal", "lognormal", "tied", "clusters"])
@pytest.mark.parametrize("h", [0.2, lambda t: 0.2 + 0.05 * t * t / (1 + t * t)])
def test_many_rows_match_the_reference(family, design, h):
    x, y, w = rows(family, 30_000, design)
    assert_matches_reference(x, y, h, 4, weights=w, family=family)


@pytest.mark.parametrize(("degree", "deriv"), [(1, 1), (2, 1), (2, 2)])
def test_derivatives_are_those_of_the_curve_s_own_scale(family, degree, deriv):
    x, y, w = rows(family, 3000)
    assert_matches_reference(x, y, 0.4, degree=degree, deriv=deriv, weights=w, family=family)
    line = GLM[family].fitted(x - 1)
    exact = GLM[family].variance(line) * (1 - 2 * line * (family == "binomial")) ** (deriv - 1)
    found = fs.locpoly(x, line, 0.4, degree=degree, deriv=deriv, family=family)
    np.testing.assert_allclose(found, exact, 1e-7, 1e-9)


@pytest.mark.parametrize("degree", range(3))
def test_rare_events_and_separated_windows_match_the_reference(family, degree):
    x, y, w = rows(family, 300, base=-4.5)
    assert_matches_reference(x, y, 0.05, 40, degree=degree, weights=w, family=family)
    fitted = fs.locpoly(x, y, 0.05, degree=degree, family=family)
    assert fitted.min() == 0
    assert fitted.max() <= y.max() * 1.001


def test_a_window_of_three_rows_converges_at_the_far_ones(family):
    x, y = np.array([0, 4.832, 4.838]), np.array([0.143, 0.091, 0.133])
    assert_matches_reference(x, y, 1.0, 3, deriv=1, family=family)


@pytest.mark.parametrize("degree", range(3))
def test_it_is_the_glm_with_kernel_weights(family, degree):
    x, y, w = rows(family, 500)
    fit = fs.LocalPolynomial(0.5, degree, family=family).fit(x, y, weights=w)
    for row in range(4):
        u = (x - x[row]) / 0.5
        kernel, terms = np.exp(-(u**2) / 2) * (np.abs(u) < 8), np.vander(u, degree + 1, True)
        glm = sm.GLM(y, terms, GLM[family], var_weights=w * kernel + 1e-300).fit(tol=1e-13)
        assert fit.fitted[row] == pytest.approx(glm.mu[row], rel=1e-8)
        leverage = w[row] * GLM[family].variance(glm.mu[row]) * glm.normalized_cov_params[0, 0]
        assert fit.leverage[row] == pytest.approx(leverage, rel=1e-6)


def test_a_huge_h_gives_the_glm_s_scores_and_errors(family):
    x, y, w = rows(family, 500)
    fit = fs.LocalPolynomial(1e7, family=family).fit(x, y, weights=w)
    glm = sm.GLM(y, sm.add_constant(x), GLM[family], var_weights=w).fit(scale="X2", tol=1e-13)
    assert (fit.df, fit.deviance, fit.sigma2) == pytest.approx((2, glm.deviance, glm.scale))
    np.testing.assert_allclose(fit.se(variance="constant"), glm.get_prediction().se_mean, 1e-6)
    without = fs.loclin(x[1:], y[1:], 1e7, at=x[0], weights=w[1:], family=family)
    assert y[0] - fit.loo_residuals[0] == pytest.approx(without, rel=1e-3)


def test_holes_groups_dates_and_units_change_nothing(family):
    x, y, w = rows(family, 600, "tied")
    y[::9], labels = np.nan, np.arange(600) % 2
    options = {"weights": w, "by": labels, "family": family}
    expected = fs.loclin(x, y, 1.0, **options)
    at = x[:3]
    np.testing.assert_allclose(
        fs.loclin(x, y, 1.0, at=at, **options), fs.reference.loclin(x, y, 1.0, at=at, **options)
    )
    days = (7 * x).round().astype("M8[D]")
    np.testing.assert_allclose(fs.loclin(days, y, "7D", **options), expected, 1e-8)
    for unit in 1e-200, 1e200:
        scaled = fs.loclin(x * unit, y, unit, **options | {"weights": w * unit})
        np.testing.assert_allclose(scaled, expected, 1e-8)


@pytest.mark.parametrize("h", [0.3, None])
def test_dask_gives_the_results_of_memory(family, h):
    x, y, w = rows(family, 20_000)
    y[::50], smoother = np.nan, fs.LocalPolynomial(h, family=family)
    fit = smoother.fit(x, y, weights=w)
    chunked = smoother.fit(*(da.from_array(each, 7000) for each in (x, y)), weights=w)
    for part in "fitted", "leverage", "loo_residuals", "df", "deviance", "loocv", "sigma2":
        np.testing.assert_allclose(getattr(chunked, part), getattr(fit, part), 1e-6, 1e-8)
    np.testing.assert_allclose(chunked.predict([0, 1], 1), fit.predict([0, 1], 1), 1e-6)


def test_every_way_of_choosing_one_h_works(family):
    x, y, w = rows(family, 600)
    smoother, grid = fs.LocalPolynomial(family=family), [0.03, 0.3, 9]
    for options in {}, {"criterion": "loocv"}, {"criterion": "gcv"}, {"folds": np.arange(600) % 3}:
        assert smoother.select(x, y, grid, weights=w, **options).best == 0.3
    assert smoother.fit(x, y, df=5).df == pytest.approx(5, rel=1e-4)


def test_what_it_cannot_take_is_named(family):
    x, y, _ = rows(family, 50)
    with pytest.raises(ValueError, match=f"family='{family}' needs y .*got -0.5"):
        fs.loclin(x, np.append(y[1:], -0.5), 1.0, family=family)
    with pytest.raises(ValueError, match=r"from 0 to 1, got 3.0; divide counts by their trials"):
        fs.loclin([1, 2], [0, 3], family="binomial")
    with pytest.raises(ValueError, match="takes one column of x"):
        fs.loclin(np.c_[x, x**2], y, 1.0, family=family)
    with pytest.raises(ValueError, match=f"degree must be .* for family='{family}'"):
        fs.locpoly(x, y, 1.0, degree=3, family=family)
    with pytest.raises(ValueError, match="family must be one of"):
        fs.loclin(x, y, 1.0, family="gamma")
    with pytest.raises(TypeError, match="matrix is for linear smoothers"):
        fs.LocalPolynomial(1.0, family=family).fit(x, y).matrix()


def test_events_at_the_very_edge_of_a_long_window_are_felt(family):
    x = np.arange(1000) % 5 + np.random.default_rng(0).normal(0, 1e-13, 1000)
    options = {"degree": 0, "kernel": "tricube", "family": family, "at": 0}
    expected = fs.reference.locpoly(x, x > 3.5, 4.0001, **options)
    assert fs.locpoly(x, x > 3.5, 4.0001, **options) == pytest.approx(expected, rel=1e-8, abs=0)
