"""y with several columns: each gets the result that it would get alone."""

from functools import partial

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.compiled import BUILD_KD_TREE, MULTIPLY, PLAN_SORT
from tests.support.designs import DESIGNS
from tests.support.oracles.local_polynomial import exact

RNG = np.random.default_rng(0)
X, W = RNG.random(200), RNG.uniform(0.5, 2, 200)
CALLS = {
    "gaussian": partial(fs.loclin, h=0.05),
    "slope": partial(fs.locpoly, h=0.1, deriv=1),
    "cubic": partial(fs.locpoly, h=0.02, degree=3),
    "boxcar": partial(fs.nadaraya_watson, h=0.1, kernel="boxcar"),
    "bins": partial(fs.regressogram, bins=9),
    "knn": partial(fs.knn, k=7),
    "lowess": partial(fs.lowess, span=0.2, iterations=0),
    "robust": partial(fs.lowess, span=0.2, iterations=1),
    "spline": partial(fs.spline, knots=4),
}


def alone(call, x, y, **options):
    return np.stack([call(x, column, **options) for column in y.T], axis=1)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("columns", [3, 141])
@pytest.mark.parametrize("holes", [False, True])
def test_each_column_is_as_if_alone(name, columns, holes):
    x, y, options = X.copy(), np.random.default_rng(1).normal(size=(200, columns)), {}
    if holes:
        x[0], y[5:9, 1:], y[X > 0.8, 2], y[50, -1] = np.nan, np.nan, np.nan, np.nan
        options = {"weights": W * (X > 0.02), "at": [0.01, 0.5, np.nan, 0.99, 1.2, 30]}
    found, expected = CALLS[name](x, y, **options), alone(CALLS[name], x, y, **options)
    np.testing.assert_allclose(found, expected, 1e-8, 1e-9)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("degree", range(3))
def test_shared_factors_meet_the_bound(design, degree):
    rng = np.random.default_rng([len(design), degree])
    x = DESIGNS[design](rng, 150)
    h, noise = np.ptp(x) * 10 ** rng.uniform(-1.7, 0), rng.normal(size=150)
    kinds = [
        noise,
        1e9 + noise,
        1e6 * (x > np.median(x)) + 0.1,
        np.where(x == x.max(), 1e15, noise),
    ]
    at, w = np.append(x[:2], x.max() + h * np.array([-9, 1, 5])), rng.lognormal(size=150)
    found = fs.locpoly(x, np.tile(kinds, (100, 1)).T, h, degree=degree, at=at, weights=w)
    for y, values in zip(kinds, found.T[-4:], strict=True):
        for point, value in zip(at, values, strict=True):
            expected, allowed = exact(x, y, w, point, h, "gaussian", degree)[0][0]
            assert value == pytest.approx(expected, rel=0, abs=allowed, nan_ok=True)


@pytest.mark.parametrize(("name", "factors"), [("gaussian", 2), ("slope", 2), ("knn", 1)])
def test_many_columns_share_the_smoother_matrix(name, factors, calls):
    CALLS[name](X, np.zeros((200, 320)))
    assert len(calls[MULTIPLY]) == 10 * factors


def test_few_columns_share_one_sort_and_one_tree(calls):
    x, y = RNG.random((5000, 2)), RNG.normal(size=(5000, 3))
    found = fs.lowess(x[:, 0], y, 0.01), fs.knn(x, y, 5), fs.locpoly(x, y, 0.01, deriv=1)
    assert (len(calls[PLAN_SORT]), len(calls[BUILD_KD_TREE])) == (1, 2)
    assert np.array_equal(found[0], alone(partial(fs.lowess, span=0.01), x[:, 0], y))
    np.testing.assert_allclose(found[1], alone(partial(fs.knn, k=5), x, y))
    np.testing.assert_allclose(found[2], alone(partial(fs.locpoly, h=0.01, deriv=1), x, y))


@pytest.mark.parametrize("function", [fs.loclin, fs.knn, fs.spline])
def test_each_column_gets_its_own_smoothing(function):
    y = np.column_stack([X, np.sin(30 * X), 1e250 * X**2]) * (1 + 0.1 * RNG.normal(size=(200, 3)))
    assert function(X, y) == pytest.approx(alone(function, X, y))


@pytest.mark.parametrize("call", [*CALLS.values(), fs.loclin], ids=[*CALLS, "automatic"])
def test_a_series_with_no_value_is_nan_and_spoils_no_other(call):
    y = np.column_stack([np.nan * X, np.sin(9 * X) + W, np.nan * X])
    found = call(X, y)
    assert np.isnan(found[:, [0, 2]]).all()
    assert found[:, 1] == pytest.approx(call(X, y[:, 1]))


def test_a_series_with_fewer_than_k_values_is_nan():
    found = fs.knn(X, np.column_stack([np.where(X < 0.01, 1, np.nan), X]), 9)
    assert np.isnan(found).sum(axis=0).tolist() == [200, 0]


def test_shapes_and_mistakes():
    y = np.ones((200, 3))
    assert fs.loclin(X, y, 0.1, at=0.5).shape == (3,)
    assert fs.loclin(X, y, 0.1, at=[]).shape == (0, 3)
    with pytest.raises(ValueError, match="the data must leave a row"):
        fs.loclin(X, y * [1, np.nan, 1], 0.1, weights=0 * W)
    with pytest.raises(ValueError, match="k must be at most the 200 rows"):
        fs.knn(X, y * [1, np.nan, 1], 201)
    with pytest.raises(ValueError, match="y must be finite, got inf at position 0, 2"):
        fs.loclin(X, y * [1, 1, np.inf], 0.1)
    with pytest.raises(ValueError, match="each of the 200 rows of x, got 3"):
        fs.loclin(X, y.T, 0.1)
    with pytest.raises(ValueError, match="y must have one column here"):
        fs.LocalPolynomial(0.1).fit(X, y)
