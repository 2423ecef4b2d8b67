"""The options that only local polynomials have, and their smoother matrix."""

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.oracles.local_polynomial import exact, widened

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=6000)
Y = np.log(X) + RNG.normal(size=6000)
AT = np.array([3.0, np.nan, -1, 0.5, 25, 200, 0.5])


@pytest.mark.parametrize("neighbors", [1, 10, 10**6])
def test_min_neighbors_widens_the_kernel(neighbors, kernel):
    x, y = X[:80].round(1), Y[:80]
    fit = fs.LocalPolynomial(0.05, 1, kernel, neighbors).fit(x, y)
    points = np.append(x[:4], AT[AT == AT])
    curves = fit.predict(points), fit.predict(points, deriv=1)
    for i, h in enumerate(widened(x, points, 0.05, kernel, neighbors)):
        for curve, (value, allowed) in zip(
            curves, exact(x, y, np.ones(80), points[i], h, kernel, 1)[0], strict=True
        ):
            assert curve[i] == pytest.approx(value, rel=0, abs=allowed, nan_ok=True)


def test_widened_rows_return_to_their_places():
    y = np.where(np.arange(6000) % 7, Y, np.nan)
    for response in Y, y:
        fit = fs.LocalPolynomial(0.01, min_neighbors=10).fit(X, response)
        assert fit.fitted == pytest.approx(fit.matrix() @ np.nan_to_num(response), abs=1e-9)


@pytest.mark.parametrize("options", [{}, {"min_neighbors": 5}, {"bridge_gaps": True}])
def test_matrix_gives_the_curve(options, kernel):
    fit = fs.LocalPolynomial(0.1, kernel=kernel, **options).fit(X, Y, weights=X > 0.1)
    matrix, curve = fit.matrix(AT), fit.predict(AT)
    assert matrix.shape == (7, 6000)
    assert np.array_equal(np.diff(matrix.indptr) == 0, np.isnan(curve))
    assert matrix @ Y == pytest.approx(np.nan_to_num(curve), rel=1e-8)
    assert not matrix[:, X <= 0.1].nnz
    assert (fit.matrix([]).shape, fit.matrix(1.0).shape) == ((0, 6000), (1, 6000))


def test_bridges_are_straight_and_leave_the_rows_alone():
    x = np.append(np.linspace(0, 1, 50), np.linspace(5, 6, 50))
    plain, bridged = (fs.LocalPolynomial(0.1, 2, bridge_gaps=b).fit(x, x**2) for b in (False, True))
    assert np.array_equal(bridged.fitted, plain.fitted)
    assert bridged.predict([0.5, 2, 3, 99]) == pytest.approx([0.25, 7, 13, np.nan], nan_ok=True)
    assert [bridged.predict(2, deriv=j) for j in (1, 2)] == pytest.approx([6, 0])


def test_a_matrix_too_large_is_refused():
    fit = fs.LocalPolynomial(1e6).fit(np.arange(10**6), np.zeros(10**6))
    with pytest.raises(ValueError, match=r"1,000,000,000,000 and take 12,000\.0 GB"):
        fit.matrix()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: fs.LocalPolynomial(-1), ValueError, "h must be a positive"),
        (lambda _: fs.LocalPolynomial(degree=4), ValueError, "degree must be"),
        (lambda _: fs.LocalPolynomial(min_neighbors=-1), ValueError, "min_neighbors must be"),
        (lambda _: fs.LocalPolynomial(min_neighbors=2.5), TypeError, "min_neighbors must be"),
        (lambda _: fs.LocalPolynomial(1).fit([1, 2], [1, np.inf]), ValueError, "y must be finite"),
        (lambda _: fs.loocv(X, Y, None), TypeError, "h must be a positive number, got None"),
        (lambda _: fs.loocv(X, Y * np.inf, 1.0), ValueError, "y must be finite"),
        (lambda fit: fit.predict(1, deriv=2), ValueError, "deriv must be"),
        (lambda fit: fit.cp(-1), ValueError, "sigma2 must be 0 or more"),
        (lambda fit: fit.refit(0.5), TypeError, "smoother must be"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(fs.LocalPolynomial(1).fit([1, 2], [3, 4]))
