"""Bins whose outer edges are infinite."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, Y = np.append(RNG.normal(7, 4, 996), [5, 10, 0.3 - 0.1 - 0.2, 60]), RNG.normal(size=1000)
INF = np.inf


@pytest.mark.parametrize(
    "edges", [[-INF, 5, 10, INF], [-INF, 0, 5], [5, INF], [-INF, 5, INF], [-INF, INF]]
)
def test_they_are_bins_that_reach_past_every_row(edges):
    wide = fs.Regressogram(np.clip(edges, -100, 100)).fit(X, Y)
    for fit in fs.Regressogram(edges).fit(X, Y), fs.Regressogram(edges).fit(da.asarray(X), Y):
        assert np.array_equal(fit.edges, edges)
        assert np.array_equal(fit.counts, wide.counts)
        assert np.asarray(fit.fitted) == pytest.approx(wide.fitted, nan_ok=True)
        assert fit.loocv == pytest.approx(wide.loocv)
    for module, given in (fs, np.c_[edges]), (fs, pd.Series(edges)), (fs.reference, edges):
        assert module.regressogram(X, Y, given) == pytest.approx(wide.fitted, nan_ok=True)


def test_any_finite_point_has_a_bin():
    found = fs.regressogram([0, 7, 20], [1, 2, 3], [-INF, 5, 10, INF], at=[-1e308, np.nan, 1e308])
    assert found == pytest.approx([1, np.nan, 3], nan_ok=True)


def test_a_row_alone_in_an_open_bin_is_predicted_by_the_nearest():
    edges, x = [-INF, 5, 40, INF], np.column_stack([X, X[::-1]])
    for given in X, da.asarray(X):
        error = fs.Regressogram(edges).fit(given, Y).loo_residuals[-1]
        assert float(error) == pytest.approx(Y[-1] - Y[X[:-1].argmax()])
    fit = fs.Regressogram([edges, 2]).fit(x, Y)
    assert fit.fitted == pytest.approx(fs.reference.regressogram(x, Y, [edges, 2]))
    assert np.isfinite(fit.loocv)


@pytest.mark.parametrize("edges", [[INF, 5], [0, INF, INF], [0, np.nan]])
def test_only_the_outer_edges_may_be_infinite(edges):
    with pytest.raises(ValueError, match="bins must be finite, except for an open end"):
        fs.regressogram(X, Y, edges)


def test_the_edges_of_open_bins_of_dates_can_be_used_again():
    days = np.datetime64("2024-01-01") + np.arange(4)
    edges = fs.Regressogram([-INF, days[2], INF]).fit(days, [1, 2, 3, 4]).edges
    assert fs.regressogram(days, [2, 4, 6, 8], edges).tolist() == [3, 3, 7, 7]
    with pytest.raises(ValueError, match="increasing, got 2024-01-03 and then 2024-01-02"):
        fs.Regressogram([-INF, days[2], days[1], INF])
