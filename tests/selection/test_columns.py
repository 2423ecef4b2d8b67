"""Choosing a parameter for several columns."""

import pickle

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._smoothers.local_polynomial import estimator

RNG = np.random.default_rng(0)


def wave(n, d, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, d))
    truth = np.sin(7 * x[:, 0]) * np.cos(4 * x[:, 1])
    return x, truth, truth + rng.normal(0, 0.3, n)


@pytest.mark.parametrize("criterion", ["auto", "loocv", "gcv", "cp"])
def test_the_search_beats_a_grid(criterion):
    x, _, y = wave(300, 2)
    grid = np.stack(np.meshgrid(*[np.geomspace(0.03, 0.3, 7)] * 2), -1).reshape(-1, 2)
    found, given = (
        fs.select_bandwidth(x, y, candidates, criterion=criterion) for candidates in (None, grid)
    )
    assert np.array_equal(given.grid, grid)
    assert found.best == pytest.approx(given.best, rel=0.3)
    if criterion != "cp":  # whose σ² depends on the candidates
        assert found.scores.min() <= given.scores.min()


def test_the_automatic_fit_follows_units_and_smooths_out_an_irrelevant_column():
    x, truth, y = wave(600, 4)
    x[:, 3], units = 5, np.array([1e-3, 1e4, 1, 1])
    fit, scaled = (fs.LocalPolynomial().fit(table, y) for table in (x, x * units))
    assert scaled.smoother.h == pytest.approx(fit.smoother.h * units, rel=1e-6)
    assert fit.smoother.h[2] > 1 > 5 * max(fit.smoother.h[:2])
    assert fit.smoother.min_neighbors == 10
    assert np.mean((fit.fitted - truth) ** 2) < 0.015


def test_the_automatic_fit_has_a_value_in_empty_corners_unless_it_is_bounded():
    x = RNG.lognormal(size=(400, 2))
    y, corners = np.tanh(x[:, 0] - x[:, 1]), [x.max(axis=0), [0, 3 * x.max()], [1e30, 1]]
    y += RNG.normal(0, 0.1, 400)
    assert np.isfinite(fs.LocalPolynomial(bounded=False).fit(x, y).predict(corners)).all()
    assert np.isnan(fs.loclin(x, y, at=corners[1:])).all()


def test_repeated_rows_do_not_make_the_automatic_fit_interpolate():
    x, _, y = wave(200, 2)
    once, twice = (fs.LocalPolynomial().fit(np.tile(x, (c, 1)), np.tile(y, c)) for c in (1, 2))
    assert twice.df == pytest.approx(once.df, rel=0.05)


def test_a_lattice_is_not_widened():
    x = np.stack(np.meshgrid(np.arange(12), np.arange(15) / 10), -1).reshape(-1, 2)
    assert fs.LocalPolynomial().fit(x, np.sin(x[:, 0]) * x[:, 1]).smoother.min_neighbors == 1


def test_selected_bandwidths_are_an_array_too():
    x, _, y = wave(200, 2)
    h = fs.select_bandwidth(x, y)
    assert type(2 * h) is np.ndarray
    assert np.array_equal(fs.loclin(x, y, h), h.smoother.fit(x, y).fitted)
    assert np.array_equal(pickle.loads(pickle.dumps(h)).scores, h.scores)
    assert fs.select_bandwidth(x, y, [0.02, 0.1, 0.5]) == 0.1
    with pytest.warns(UserWarning, match="the roughest of the grid, 0.3, 0.4"):
        fs.select_bandwidth(x, y, [[0.3, 0.4], [1, 2]])


@pytest.mark.parametrize(("kind", "counts"), [(fs.NearestNeighbors, 80), (fs.Regressogram, 15)])
def test_the_search_for_a_count(kind, counts):
    x, _, y = wave(400, 2)
    assert kind().select(x, y).best == kind().select(x, y, range(1, counts)).best


def test_the_automatic_surface_stays_with_the_y_nearby_and_is_nan_far_away():
    rng = np.random.default_rng(0)
    streets = rng.random((40, 2)).repeat(20, axis=0)
    x = streets + rng.normal(size=(800, 2)) * [0.02, 0.001]
    y = np.exp(rng.normal(size=40).repeat(20) + 0.3 * rng.normal(size=800))
    fit, at = fs.LocalPolynomial().fit(x, y), rng.random((2000, 2))
    surface = fit.predict(at)
    assert np.isfinite(fit.fitted).all()
    assert y.min() <= np.nanmin(surface) <= np.nanmax(surface) <= y.max()
    distances = np.hypot.reduce((at[:, None] - x) / fit.smoother.h, axis=-1)
    near = y[distances.argsort(axis=1)[:, :10]]
    margin = 0.1001 * np.ptp(near, axis=1)
    is_beyond = (surface < near.min(axis=1) - margin) | (surface > near.max(axis=1) + margin)
    assert not is_beyond[np.sort(distances)[:, 9] > 1].any()
    assert np.isnan([fit.predict([5, 5]), fit.se([5, 5]), *fit.interval([5, 5])]).all()
    assert np.array_equal(fit.smoother.fit(x, y).predict(at), surface, equal_nan=True)
    assert np.isfinite(fs.LocalPolynomial(bounded=False).fit(x, y).predict([5, 5]))


def test_many_rows_are_searched_on_a_sample_that_ignores_their_order(monkeypatch):
    monkeypatch.setattr(estimator, "_ROWS_ON_GRIDS", 1500)
    rng = np.random.default_rng(0)
    x = rng.random((6000, 2))
    y = np.sin(6 * x[:, 0]) * np.cos(4 * x[:, 1]) + 0.3 * rng.normal(size=6000)
    h = fs.LocalPolynomial().fit(x, y).smoother.h
    assert h == pytest.approx(fs.select_bandwidth(x, y).best, rel=0.2)
    assert fs.LocalPolynomial().fit(x[::-1], y[::-1]).smoother.h == pytest.approx(h)


def test_a_run_of_equal_y_gets_a_band_of_some_width():
    x = np.random.default_rng(0).random((3000, 2))
    lower, upper = fs.LocalPolynomial(0.03).fit(x, x[:, 0] > x[:, 1]).interval([0.9, 0.1])
    assert 0.99 < lower < 1 < upper < 1.01
