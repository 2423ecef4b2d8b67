"""The regression spline. The files named test_every_smoother hold more of its tests."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import fastsmooth as fs
from tests.support.designs import DESIGNS
from tests.support.oracles.checks import assert_fit_exact

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(400), RNG.normal(size=400)


@pytest.mark.parametrize("design", ["uniform", "regular", "lognormal", "ties", "offset"])
@pytest.mark.parametrize("knots", [10, 12, 14, 25])
def test_a_spline_with_about_as_many_knots_as_rows_is_exact(design, knots):
    x = DESIGNS[design](np.random.default_rng(knots), 14)
    assert_fit_exact(fs.Spline(knots), x, NOISE[:14], at=np.linspace(x.min(), x.max(), 7))


def test_a_spline_whose_sites_pin_a_late_coefficient_but_not_an_early_one():
    x = np.array([0.0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13])
    assert_fit_exact(fs.Spline([2.9, 4.3, 5, 6, 7, 9.5]), x, 1e9 + NOISE[:12])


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
