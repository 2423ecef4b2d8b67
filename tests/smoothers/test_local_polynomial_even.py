"""Evenly spaced x gets a filter, and the same values as any other x."""

import numpy as np
import pandas as pd
import pytest

import fastsmooth as fs
from tests.support.compiled import FILTER, NARROW, RUNNING_MEANS, SORT, SWEEP

N = 2500
RNG = np.random.default_rng(0)
Y, WEIGHTS = RNG.normal(size=N), RNG.lognormal(size=N)
HOLES = np.where((RNG.random(N) < 0.2) | (np.arange(N) // 40 == 9), np.nan, Y)
PICKS = np.r_[:12, 355:406:3, N // 2 : N // 2 + 9, N - 12 : N]


def h_for(rows, kernel):
    """The h, in steps, of a window that reaches that many rows on each side."""
    return rows / fs.kernels.KERNELS[kernel].radius


def assert_as_reference(x, y, h, picks=PICKS, **options):
    found = fs.locpoly(x, y, h, **options)[picks]
    expected = fs.reference.locpoly(x, y, h, at=x[picks], **options)
    is_filled = ~(np.isnan(found) & np.isnan(y[picks]))
    scale = np.nanmax(np.abs(expected), initial=0)
    np.testing.assert_allclose(found[is_filled], expected[is_filled], 0, 1e-9 * scale)


@pytest.mark.parametrize("rows", [0.7, 1, 2, 3.5, 8, 30])
@pytest.mark.parametrize("data", ["plain", "holes", "weights"])
def test_values_and_derivatives_are_the_references(data, rows, kernel, degree):
    x, weights = np.linspace(-3, 7, N), WEIGHTS if data == "weights" else None
    h, y = h_for(rows, kernel) * (x[1] - x[0]), HOLES if data == "holes" else Y
    for deriv in {0, degree}:
        assert_as_reference(x, y, h, degree=degree, deriv=deriv, kernel=kernel, weights=weights)


@pytest.mark.parametrize("jitter", [1e-11, 1e-10, 4e-10, 2e-9, 1e-8, 1e-6])
@pytest.mark.parametrize("rows", [2, 2.001, 6, 40])
def test_x_that_is_only_nearly_even_keeps_the_promise(jitter, rows, kernel, degree):
    rng = np.random.default_rng(1)
    x, y = np.arange(N) + jitter * rng.choice([-1, 1], N), 1.0 * (Y > 0)
    smoother = fs.LocalPolynomial(h_for(rows, kernel), degree, kernel)
    fit = smoother.fit(x, y)
    sizes = abs(fit.matrix(x)).sum(axis=1)
    assert (np.abs(fit.fitted - fit.predict(x)) <= 1e-9 * sizes).all()


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        (Y, {}, {FILTER, NARROW}),
        (Y, {"kernel": "boxcar", "h": "100D"}, {RUNNING_MEANS, NARROW}),
        (HOLES, {}, {FILTER, NARROW}),
        (Y, {"weights": WEIGHTS}, {NARROW}),
    ],
)
def test_dates_take_the_even_routes(y, options, expected, calls):
    days = pd.date_range("2020-01-01", periods=N, unit="ns")
    options = {"h": "3D"} | options
    found = fs.loclin(days, y, **options)
    assert calls.among(FILTER, RUNNING_MEANS, NARROW, SORT, SWEEP) == expected
    order = RNG.permutation(N)
    options |= {"weights": WEIGHTS[order]} if "weights" in options else {}
    np.testing.assert_allclose(found[order], fs.loclin(days[order], y[order], **options), 0, 1e-9)


@pytest.mark.parametrize("h", [4.0, 100.0])
def test_a_constant_is_kept_exactly_and_a_huge_y_stays_local(h, kernel):
    x, y = np.arange(N), np.full(N, 0.1)
    y[700] = 1e300
    far = np.abs(x - 700) > 2 * h * fs.kernels.KERNELS[kernel].radius
    assert (fs.loclin(x, y, h / 8 if kernel == "gaussian" else h, kernel=kernel)[far] == 0.1).all()


@pytest.mark.parametrize("place", [0, 3, N // 3, N - 1])
@pytest.mark.parametrize("h", [4.0, 100.0])
def test_one_irregular_row_is_noticed(place, h):
    x, y, picks = np.arange(float(N)), Y.copy(), np.clip(place + np.arange(-3, 4), 0, N - 1)
    y[place] = np.nan
    assert_as_reference(x, y, h, picks, kernel="boxcar")
    x[place] += 0.25
    assert_as_reference(x, Y, h, picks, kernel="boxcar")
    y[place] = np.inf
    with pytest.raises(ValueError, match="y must be finite"):
        fs.loclin(np.arange(N), y, h, kernel="boxcar")


def test_leverages_and_a_linspace_of_a_million(calls):
    x = np.linspace(0, 10, 1_000_000)
    assert np.abs(fs.loclin(x, x, x[1]) - x).max() < 1e-12
    assert calls[FILTER]
    found, expected = fs.leverage(x[:N], 2 * x[1]), fs.reference.leverage(x[:99], 2 * x[1])
    np.testing.assert_allclose(found[:50], expected[:50], 1e-9)
