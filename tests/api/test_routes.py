"""A call's route depends on its arguments alone, and takes no option that it does not know."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=20_000).round(3)
Y = np.sin(X) + RNG.normal(size=len(X))
RESULTS = {
    "fitted": lambda fit: fit.fitted,
    "slopes": lambda fit: fit.predict(X[:50], min(getattr(fit.smoother, "degree", 0), 1)),
    "leverage": lambda fit: fit.leverage,
    "loo_residuals": lambda fit: fit.loo_residuals,
    "scores": lambda fit: [fit.loocv, fit.sigma2],
    "interval": lambda fit: fit.interval(variance="constant"),
    "matrix": lambda fit: fit.matrix(X[:2]).toarray(),
}
SMOOTHERS = [
    fs.LocalPolynomial(0.1),
    fs.LocalPolynomial(0.1, 3),
    fs.LocalPolynomial(0.02, min_neighbors=5),
    fs.LocalPolynomial(0.3, kernel="tricube"),
    fs.Lowess(0.1),
    fs.NearestNeighbors(9),
    fs.Regressogram(50),
    fs.Spline(9),
]


@pytest.mark.parametrize("smoother", SMOOTHERS, ids=repr)
def test_what_was_asked_before_changes_no_bit(smoother):
    used = smoother.fit(X, Y)
    for name, result in reversed(RESULTS.items()):
        np.testing.assert_array_equal(result(used), result(smoother.fit(X, Y)), name)


def test_an_automatic_fit_is_that_of_its_smoother_to_the_bit():
    fit = fs.LocalPolynomial().fit(X, Y)
    for name, result in RESULTS.items():
        np.testing.assert_array_equal(result(fit), result(fit.smoother.fit(X, Y)), name)


@dataclass(frozen=True, init=False)
class WithNewOption(fs.LocalPolynomial):
    novelty: float | None

    def __init__(self, h, novelty):
        super().__init__(h)
        vars(self).update(novelty=novelty)


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
@pytest.mark.parametrize("method", ["fit", "select"])
def test_an_option_that_a_route_does_not_know_is_refused(container, method):
    with pytest.raises(TypeError, match="novelty"):
        getattr(WithNewOption(0.1, 24.0), method)(container(X), container(Y))
