"""The regressogram in several columns."""

import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X = RNG.integers(200, size=(150, 2)).astype(float)
Y = np.sin(X[:, 0] / 30) + X[:, 1] / 100 + RNG.normal(0, 0.2, 150)


def test_bins_for_each_column():
    fit = fs.Regressogram([4, [0, 50, 150]]).fit(X + 0.01, Y)
    counts, edges = np.histogramdd(X + 0.01, [4, [0, 50, 150]])
    assert np.array_equal(fit.counts, counts)
    assert all(map(np.array_equal, fit.edges, edges, strict=True))
    assert fit.means == pytest.approx(np.histogramdd(X + 0.01, edges, weights=Y)[0] / counts)
    assert fs.Regressogram([5, 2]).fit(X, Y).counts.shape == (5, 2)
    assert fs.Regressogram([0, 90, 200]).fit(X, Y).counts.shape == (2, 2)
    assert fs.Regressogram([50.0, 90.0]).fit(X, Y).counts.shape == (1, 1)


def test_constant_columns_do_not_change_the_number_of_bins():
    padded = fs.Regressogram().fit(np.hstack([X, np.ones((len(X), 30))]), Y)
    assert padded.fitted == pytest.approx(fs.regressogram(X, Y))
