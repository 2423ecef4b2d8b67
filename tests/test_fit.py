"""LocalPolynomial and Fit as objects, and the options that only they have."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import fastsmooth as fs
from tests.oracle import exact, widened

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=6000)
Y = np.log(X) + RNG.normal(size=6000)
AT = np.array([3.0, np.nan, -1, 0.5, 25, 200, 0.5])


def test_a_smoother_is_an_immutable_value():
    smoother = fs.LocalPolynomial(np.float32(0.5), np.int8(2), fs.kernels.boxcar)
    assert {smoother} == {fs.LocalPolynomial(0.5, degree=2, kernel="boxcar")}
    assert eval(repr(smoother), vars(fs)) == smoother
    with pytest.raises(dataclasses.FrozenInstanceError):
        smoother.h = 1


def test_a_fit_agrees_with_the_functions(kernel):
    fit = fs.LocalPolynomial(0.3, 2, kernel).fit(X, Y)
    assert repr(fit) == f"Fit({fit.smoother!r}, n=6000)"
    options = {"degree": 2, "kernel": kernel}
    assert fit.fitted == pytest.approx(fs.locpoly(X, Y, 0.3, **options), abs=1e-9)
    assert fit.leverage == pytest.approx(fs.leverage(X, 0.3, **options), rel=1e-9)
    assert fit.predict(1.0, deriv=1) == pytest.approx(
        fs.locpoly(X, Y, 0.3, deriv=1, at=1, **options)
    )
    assert np.array_equal(fit.residuals, Y - fit.fitted)


@pytest.mark.parametrize("h", [0.3, None])
def test_a_fit_keeps_its_own_data(h, kernel):
    x, y, w = np.sort(X[:300]), Y[:300].copy(), 1 + X[:300]
    fit, expected = (
        fs.LocalPolynomial(h, kernel=kernel).fit(*d[:2], weights=d[2])
        for d in ((x, y, w), np.array([x, y, w]))
    )
    x[:] = y[:] = w[:] = 0
    assert np.array_equal(fit.fitted, expected.fitted)
    assert fit.loocv == expected.loocv
    for part in fit.fitted, fit.residuals, fit.leverage, fit.loo_residuals:
        with pytest.raises(ValueError, match="read-only"):
            part[0] = 0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit, 2))])
def test_a_fit_pickles(clone, kernel):
    x = 2**60 + np.arange(0, 3000, 10)[::-1]
    fit = fs.LocalPolynomial(kernel=kernel).fit(x, np.append(Y[:299], np.nan))
    other = clone(fit)
    assert (other.smoother, other.n) == (fit.smoother, 299)
    assert other.sigma2 == pytest.approx(fit.sigma2)
    assert other.predict(x[:5] + 1) == pytest.approx(fit.predict(x[:5] + 1))


def test_refit_neither_checks_nor_sorts_again(calls):
    fit = fs.LocalPolynomial(0.3, kernel="tricube").fit(X, Y)
    expected = [fs.loclin(X, Y, 0.5, kernel="boxcar"), fs.loocv(X, Y, 0.5, kernel="boxcar")]
    assert fit.gcv > 0
    calls.clear()
    other = fit.refit(fs.LocalPolynomial(0.5, kernel="boxcar"))
    assert np.array_equal(other.fitted, expected[0])
    assert other.loocv == expected[1]
    assert not {"survey_span", "_deal"} & set(calls)
    assert fit.refit(fs.LocalPolynomial()).smoother == fs.LocalPolynomial().fit(X, Y).smoother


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
