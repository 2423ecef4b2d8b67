"""The regressogram, k-NN, LOWESS and the spline against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import make_lsq_spline

import fastsmooth as fs
from tests.support.designs import DESIGNS, clusters
from tests.support.oracles.checks import assert_curve_exact, assert_fit_exact

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(400), RNG.normal(size=400)

SMOOTHERS = {
    "regressogram": lambda rng, n: fs.Regressogram(rng.integers(1, n)),
    "knn": lambda rng, n: fs.NearestNeighbors(rng.integers(1, n + 1)),
    "lowess": lambda rng, n: fs.Lowess(rng.random(), rng.integers(3), 0),
    "robust lowess": lambda rng, n: fs.Lowess(rng.random(), rng.integers(3), 2),
    "spline": lambda rng, n: fs.Spline(rng.integers(n // 3)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", SMOOTHERS)
def test_every_part_of_a_fit_is_exact(name, design):
    rng = np.random.default_rng([*map(ord, name + design)])
    for weights in None, 10 ** rng.uniform(-6, 6, 16):
        x = DESIGNS[design](rng, 16)
        if (name, design) == ("spline", "near ties"):  # which count once; see below
            x = x.round(1)
        at = [*rng.uniform(x.min(), x.max(), 3), x.max() + 1e7 * np.ptp(x)]
        assert_fit_exact(SMOOTHERS[name](rng, 16), x, rng.normal(size=16), weights, at)


@pytest.mark.parametrize(
    "smoother", [fs.Regressogram(9), fs.NearestNeighbors(170), fs.Lowess(0.8, 2, 0), fs.Spline(0)]
)
def test_long_windows_are_exact(smoother):
    x, weights = clusters(np.random.default_rng(1), 400, 3, 1e-7), 10 ** (3 * NOISE[::-1])
    assert_curve_exact(smoother, x, NOISE, weights, np.append(x[:2], [0.4, 0.5]))


@pytest.mark.parametrize(
    ("name", "value"),
    [("regressogram", 3000), ("knn", 7), ("knn", 40_000), ("lowess", 0.01), ("spline", 1500)],
)
def test_many_rows_on_any_number_of_threads(name, value):
    rng = np.random.default_rng(3)
    x, y, w = rng.normal(size=(3, 300_000))
    smooth, options = getattr(fs, name), {"weights": np.exp(w)}
    options |= {"iterations": 0} if name == "lowess" else {}
    fitted, rows = smooth(x, y, value, **options), np.argsort(x)[[0, 1, 99, 150_000, -1]]
    with fs.threads(1):
        assert np.array_equal(smooth(x, y, value, **options), fitted)
    if name == "spline":
        order, knots = np.argsort(x), np.quantile(x, np.arange(value + 2) / (value + 1))
        roots = np.exp(w[order] / 2)
        expected = make_lsq_spline(x[order], y[order], np.pad(knots, 3, "edge"), w=roots)(x[rows])
    else:
        expected = getattr(fs.reference, name)(x, y, value, at=x[rows], **options)
    assert fitted[rows] == pytest.approx(expected, rel=0, abs=1e-9)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from(["regular", "ties", "normal"]), st.integers(3, 40))
def test_the_reference_agrees_and_row_order_changes_nothing(seed, design, n):
    rng = np.random.default_rng(seed)
    x, y, w = DESIGNS[design](rng, n), rng.normal(size=n), rng.integers(1, 4, n)
    at, order = np.append(x, x + 0.5), rng.permutation(n)
    values = {"regressogram": n // 2, "knn": n // 2, "lowess": 0.6, "spline": n // 6}
    for name, value in values.items():
        expected = getattr(fs.reference, name)(x, y, value, at=at, weights=w)
        found = getattr(fs, name)(x[order], y[order], value, at=at, weights=w[order])
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-8, nan_ok=True)


def test_rounding_does_not_decide_a_bin_or_a_neighbour():
    x = np.arange(31) * 0.1
    assert fs.Regressogram(10).fit(x, x).counts.tolist() == [3] * 9 + [4]
    assert fs.Regressogram([0.3, 0.6, 2.9]).fit(x, x).counts.tolist() == [3, 24]
    assert fs.knn(x, x, 4)[2:-2] == pytest.approx(x[2:-2], rel=0, abs=1e-14)
