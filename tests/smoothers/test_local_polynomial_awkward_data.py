"""Data that breaks other smoothers."""

import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(3000), RNG.normal(size=3000)


def radius(kernel):
    return fs.kernels.KERNELS[kernel].radius


def test_separated_groups_get_their_means(kernel, degree):
    x, y, h = np.repeat([1.0, 2, 3, 4], 30), NOISE[:120], 0.9 / radius(kernel)
    means = np.repeat(y.reshape(4, 30).mean(axis=1), 30)
    assert fs.locpoly(x, y, h, degree=degree, kernel=kernel) == pytest.approx(means, abs=1e-12)
    assert fs.leverage(x, h, degree=degree, kernel=kernel) == pytest.approx(1 / 30)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
def test_a_line_in_any_units(scale, shift, kernel):
    x = X * scale + shift
    y = 2 * (x - shift) / scale + 1
    assert fs.loclin(x, y, 0.02 * scale, kernel=kernel) == pytest.approx(y, rel=0, abs=1e-10)
    assert fs.locpoly(x, y, 0.02 * scale, deriv=1, kernel=kernel) == pytest.approx(
        2 / scale, rel=1e-8
    )


def test_a_constant_comes_back_to_the_bit(kernel, degree):
    assert (fs.locpoly(X, np.full(len(X), 0.1), 0.02, degree=degree, kernel=kernel) == 0.1).all()


def test_an_offset_in_y(kernel, degree):
    y, options = 1e9 + NOISE, {"degree": degree, "kernel": kernel}
    expected = fs.locpoly(X, y - 1e9, 0.02, **options)
    assert fs.locpoly(X, y, 0.02, **options) - 1e9 == pytest.approx(expected, rel=0, abs=5e-7)


@pytest.mark.parametrize("huge", [1e15, 1.7e308])
def test_a_huge_y_is_not_felt_beyond_two_radii(huge, kernel, degree):
    h, options = 0.05 / radius(kernel), {"degree": degree, "kernel": kernel}
    row = np.abs(X - 0.5).argmin()
    far, y = np.abs(X - X[row]) > 0.1, np.where(np.arange(len(X)) == row, huge, NOISE)
    fitted = fs.locpoly(X, y, h, **options)
    assert np.isfinite(fitted).all()
    assert fitted[far] == pytest.approx(fs.locpoly(X, NOISE, h, **options)[far], rel=0, abs=1e-9)


@pytest.mark.parametrize("far", [2e7, -1e300, 1.7e308])
def test_a_far_x_keeps_its_y_and_changes_nothing(far, kernel):
    fitted = fs.loclin(np.append(X, far), np.append(NOISE, 5), 0.02, kernel=kernel)
    expected = np.append(fs.loclin(X, NOISE, 0.02, kernel=kernel), 5)
    assert fitted == pytest.approx(expected, rel=0, abs=1e-9)


def test_most_x_on_two_values(kernel):
    x = np.where(X < 0.6, np.round(X * 2) * 10, X * 100 - 60)[:500]
    options = {"degree": 2, "kernel": kernel}
    expected = fs.reference.locpoly(x, NOISE[:500], 0.2, **options)
    assert np.isfinite(expected).all()
    assert fs.locpoly(x, NOISE[:500], 0.2, **options) == pytest.approx(expected, rel=0, abs=1e-9)


def test_empty_windows_give_nan(kernel, degree):
    x, h = np.where(X < 0.5, X, X + 1), 0.1 / radius(kernel)
    fitted = fs.locpoly(x, NOISE, h, at=[-0.2, 0.2, 1.0, 2.2, 1e308], degree=degree, kernel=kernel)
    assert np.isnan(fitted).tolist() == [True, False, True, True, True]


def test_one_row_two_rows_and_equal_x(kernel):
    assert fs.loclin([2], [7], 1, at=[2, 2.25], kernel=kernel) == pytest.approx([7, 7])
    assert fs.loclin([0, 1], [1, 3], 9, at=[0, 0.5, 2], kernel=kernel) == pytest.approx([1, 2, 5])
    assert fs.loclin([4, 4, 4], [1, 2, 6], 1, kernel=kernel) == pytest.approx([3, 3, 3])


def test_derivatives_above_the_supported_degree_are_nan(kernel):
    values = [
        fs.locpoly([0, 1], [1, 3], 9, degree=3, deriv=j, at=0.5, kernel=kernel) for j in range(4)
    ]
    assert values == pytest.approx([2, 2, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize("h", [1e6, 1e100, 1e300])
def test_a_vast_bandwidth_gives_the_global_polynomial(h, degree):
    expected = np.polynomial.Polynomial.fit(X, NOISE, degree)(X)
    assert fs.locpoly(X, NOISE, h, degree=degree) == pytest.approx(expected, rel=0, abs=1e-9)
    naive = fs.reference.locpoly(X, NOISE, h, degree=degree, at=X[:5])
    assert naive == pytest.approx(expected[:5], rel=0, abs=1e-9)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("h", [0.002, 0.2])
def test_derivatives_in_extreme_units(sign, h, kernel):
    x_unit, options = 2.0 ** (400 * sign), {"degree": 3, "deriv": 3, "kernel": kernel}
    scaled = fs.locpoly(X * x_unit, NOISE * 2.0 ** (900 * sign), h * x_unit, **options)
    expected = fs.locpoly(X, NOISE, h, **options) * 2.0 ** (-300 * sign)
    # Where the derivative crosses 0, the promise is relative to its usual size.
    usual = np.nanmedian(np.abs(expected))
    assert scaled == pytest.approx(expected, rel=1e-7, abs=1e-9 * usual, nan_ok=True)


def test_tiny_y_with_tiny_weights(kernel):
    fitted = fs.loclin(X, NOISE * 1e-300, 0.05, weights=np.full(len(X), 1e-29), kernel=kernel)
    assert fitted * 1e300 == pytest.approx(fs.loclin(X, NOISE, 0.05, kernel=kernel), abs=1e-9)


def test_a_vanishing_bandwidth_gives_y(kernel):
    assert fs.loclin(X, NOISE, 1e-300, kernel=kernel) == pytest.approx(NOISE, rel=1e-15)
