"""The regressogram. The files named test_every_smoother hold more of its tests."""

import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(400), RNG.normal(size=400)


def test_a_regressogram_shows_its_bins_and_ignores_rows_outside_them():
    fit = fs.Regressogram([0, 1, 2, 3]).fit(
        [-1, 0, 0.5, 3, 2, 9], [5, 1, 4, 7, None, 5], weights=[1, 2, 1, 1, 1, 1]
    )
    assert (fit.edges.tolist(), fit.counts.tolist(), fit.n) == ([0, 1, 2, 3], [2, 0, 1], 3)
    assert fit.means == pytest.approx([2, np.nan, 7], nan_ok=True)
    assert fit.fitted == pytest.approx([np.nan, 2, 2, 7, 7, np.nan], nan_ok=True)
    assert fit.leverage == pytest.approx([0, 2 / 3, 1 / 3, 1, 0, 0])
    assert (fit.df, fit.mse) == pytest.approx((2, 6 / 4))
    assert np.isnan(fs.Regressogram([5, 6]).fit(X, NOISE).mse)
