"""Choosing the number of bins or knots."""

import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, NOISE, W = RNG.random(300), RNG.normal(size=300), RNG.uniform(0.5, 2, 300)
Y = np.sin(9 * X) + 0.3 * NOISE


def test_the_automatic_spline_resists_a_wild_swing_but_still_fits_beside_a_wide_gap():
    rng, at = np.random.default_rng(0), np.linspace(5, 23, 200)
    selected, automatic = [], []
    for _ in range(10):
        hours = rng.choice(np.arange(5, 24), 20_000, p=np.r_[1, [10] * 16, 2, 1] / 164)
        y = hours / 10 + rng.normal(0, 0.1, 24)[hours] + rng.normal(0, 0.3, len(hours))
        selected.append(fs.spline(hours, y, fs.Spline().select(hours, y).best, at=at))
        automatic.append(fs.spline(hours, y, at=at))
    assert np.abs(automatic).max() < 3 < 30 < np.abs(selected).max()
    x, y = np.append(X, 3), np.append(Y, 0)
    assert np.mean((fs.spline(x, y)[:-1] - np.sin(9 * X)) ** 2) < 0.01


def test_the_search_finds_the_bins_of_a_staircase():
    x = np.linspace(0, 1, 500)
    assert (
        fs.Regressogram().select(x, np.floor(6.999 * x) % 2 + 0.1 * np.resize(NOISE, 500)).best == 7
    )


def test_only_an_end_of_the_grid_that_can_be_extended_warns():
    assert fs.Regressogram().select(X, 0 * Y, [1, 2, 3]).best == 1
    with pytest.warns(UserWarning, match="best bins is the largest of the grid, 3"):
        fs.Regressogram().select(X, X, [1, 2, 3])
