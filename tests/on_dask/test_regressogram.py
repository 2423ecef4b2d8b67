"""A regressogram on Dask arrays refits its rows of high leverage as it does in memory."""

import pickle

import dask
import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._dask import passes
from tests.on_dask.test_chunks import NOISE, WEIGHTS, X, Y, assert_same_fit, lazy


@pytest.fixture(autouse=True)
def sizes(monkeypatch):
    """How many bytes each pass over the chunks brought back. The passes run in this thread."""
    found, summarise = [], passes.Passes.summarise

    def record(*args):
        found.append(len(pickle.dumps(result := summarise(*args))))
        return result

    monkeypatch.setattr(passes.Passes, "summarise", record)
    with dask.config.set(scheduler="synchronous"):
        yield found


def loo_residuals(bins, x, y, w=None):
    *columns, weights = lazy(x, y, w)
    return fs.Regressogram(bins).fit(*columns, weights=weights).loo_residuals.compute()


def test_a_lone_row_is_predicted_by_ties_on_both_sides_in_other_chunks():
    x = np.array([0.1 + 0.2, 0.0, 0.7, 0.9, 0.5, 0.3, 0.7, 0.2999, 0.7001, 0.7])
    y, w = Y[:10], WEIGHTS[:10]
    tied = [0, 2, 5, 6, 9]
    expected = y[4] - np.average(y[tied], weights=w[tied])
    assert loo_residuals([0, 0.4, 0.6, 1], x, y, w)[4] == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize(("origin", "step"), [(0, 0.1), (1e15, 0.125), (-1e15, 1), (0, 1e-200)])
@pytest.mark.parametrize("w", [None, WEIGHTS[:300] ** 4], ids=["plain", "weights"])
def test_lone_rows_of_a_lattice_predict_each_other(origin, step, w):
    x = origin + step * np.random.default_rng(0).integers(0, 500, 300)
    for bins in 60, 499, 2000:
        assert_same_fit(fs.Regressogram(bins), x, Y[:300], w)


def test_the_rows_tied_for_nearest_may_fill_several_bins_and_serve_several_lone_rows():
    x = np.append(X, [-3e9, 2e9, 1e20, 1.5])
    edges = [-np.inf, -1, 0.2, 0.5, 1.2, 2, 1e10, np.inf]
    assert_same_fit(fs.Regressogram(edges), x, np.append(100 * X + NOISE, NOISE[:4]))


@pytest.mark.parametrize("heavy", [1e6, 1e30])
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_dominant_weight_does_not_cancel_the_rest_of_its_bin(heavy, is_tied):
    x, w = X.round(2) if is_tied else X, np.append(WEIGHTS[:-1], heavy)
    others = np.flatnonzero((x < 0.505) == (x[-1] < 0.505))[:-1]
    expected = Y[-1] - np.average(Y[others], weights=w[others])
    assert loo_residuals([0, 0.505, 1], x, Y, w)[-1] == pytest.approx(expected, 1e-12)
    assert_same_fit(fs.Regressogram([0, 0.505, 1]), x, Y, w)


@pytest.mark.parametrize(
    "edges",
    [
        [-np.inf, -2, 2, np.inf],
        [-np.inf, -2],
        [2.5, np.inf],
        [-np.inf, np.inf],
        [2.5, 3.5],
        [-2, 2.5, 3.5],
        [5, 6],
    ],
    ids=str,
)
def test_open_bins_and_rows_outside_the_edges(edges):
    x, y = np.append(X[:997], [-3, 3, 4]), Y[:1000]
    assert_same_fit(fs.Regressogram(edges), x, y, WEIGHTS[:1000])


def test_a_hole_is_never_nearest():
    x, y = np.array([0, 0.1, 4.9, 5, 5.1, 7, 7.2]), np.array([1, 2, np.nan, 3, 9, 5, 6])
    w = np.array([1, 1, 1, 1, 0, 1, 1])
    assert loo_residuals([0, 4, 6, 8], x, y, w)[3] == 3 - 5


def test_only_the_loo_residuals_of_lone_rows_take_another_pass(sizes):
    fit = fs.Regressogram(4).fit(*lazy(np.append(X[1:], 1e12), Y))
    assert fit.sigma2 > 0
    assert len(sizes) == 3
    assert fit.loocv == pytest.approx((fit.loo_residuals**2).mean().compute())
    assert len(sizes) == 4
    assert max(sizes[1:]) < 10_000  # All the other rows are in one bin, and tie for nearest.


def test_a_dominant_weight_takes_no_other_pass(sizes):
    x, y, w = lazy(X, Y, np.append(WEIGHTS[1:], 1e9))
    assert fs.Regressogram(4).fit(x, y, weights=w).loocv > 0
    assert len(sizes) == 3
    assert max(sizes[1:]) < 10_000


@pytest.mark.parametrize(("criterion", "count"), [("aicc", 3), ("gcv", 3), ("loocv", 4)])
def test_a_grid_shares_its_passes(sizes, criterion, count):
    smoother, grid = fs.Regressogram(), [3, 40, 9000, 20_000]
    found = smoother.select(*lazy(X, Y), grid, criterion=criterion)
    assert found.scores == pytest.approx(smoother.select(X, Y, grid, criterion=criterion).scores)
    assert len(sizes) == count
