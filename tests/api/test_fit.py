"""Smoothers and fits as objects."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.compiled import SORT, SURVEY

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=6000)
Y = np.log(X) + RNG.normal(size=6000)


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
    assert not calls.among(SURVEY, SORT)
    assert fit.refit(fs.LocalPolynomial()).smoother == fs.LocalPolynomial().fit(X, Y).smoother
