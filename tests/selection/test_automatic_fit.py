"""With no bandwidth given, the curve has to look right."""

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.designs import DESIGNS

RNG = np.random.default_rng(0)
NOISE, STEPS = RNG.normal(size=2000), np.arange(2000.0)
PEAKS = 5 * np.exp(-(((STEPS - 300) / 2) ** 2) / 2) + 8 * np.exp(-(((STEPS - 1400) / 4) ** 2) / 2)
SKEWED = RNG.lognormal(size=2000)
GROUPS = RNG.choice([0, 1, 3], 2000) + 0.02 * RNG.normal(size=2000)
KEPT = (STEPS < 1403) | (STEPS > 1700)

DATA = {
    "skewed": (SKEWED, np.log(SKEWED) + 0.3 * NOISE),
    "skewed ties, growing noise": (SKEWED.round(1), SKEWED * np.exp(0.2 * NOISE)),
    "peaks": (STEPS, PEAKS + 0.05 * NOISE),
    "a hole beside a peak": (STEPS[KEPT], (PEAKS + 0.05 * NOISE)[KEPT]),
    "steep clusters": (GROUPS, np.sin(40 * GROUPS) + 0.1 * NOISE),
    "a far outlier": (np.append(SKEWED, 1e9), np.append(np.log(SKEWED) + 0.3 * NOISE, 0)),
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("shape", ["gaussian", "boxcar"])
def test_the_curve_is_finite_and_stays_with_the_data(name, shape):
    x, y = DATA[name]
    curve = fs.loclin(x, y, at=np.linspace(x.min(), x.max(), 1000), kernel=shape)
    assert y.min() - np.ptp(y) / 10 <= curve.min() <= curve.max() <= y.max() + np.ptp(y) / 10


@pytest.mark.parametrize("name", DATA)
def test_repeating_rows_hardly_matters(name):
    x, y = DATA[name]
    fitted = fs.loclin(x, y)
    assert fs.loclin(np.tile(x, 3), np.tile(y, 3), at=x) == pytest.approx(
        fitted, abs=1e-8 * np.ptp(y)
    )
    some = fs.loclin(np.append(x, x[::20]), np.append(y, y[::20]), at=x)
    assert np.std(some - fitted) < 0.2 * np.std(y - fitted)


@pytest.mark.parametrize(
    ("x", "neighbors"),
    [
        (SKEWED, 10),
        (SKEWED[:59], 5),
        (np.tile(SKEWED[:8], 9), 1),
        (SKEWED.round(1), 10),
        (STEPS / 7, 1),
        (np.cumsum(np.resize([31, 28, 31, 30], 500)), 1),
        (STEPS[NOISE < 1.5], 1),
    ],
)
def test_the_fit_says_what_it_chose(x, neighbors):
    y = np.sqrt(x) + NOISE[: len(x)]
    fit = fs.LocalPolynomial().fit(x, y)
    assert fit.smoother == fs.LocalPolynomial(min_neighbors=neighbors).select(x, y).smoother
    assert fs.loclin(x, y) == pytest.approx(fit.smoother.fit(x, y).fitted, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_is_not_fitted_by_the_slope_of_the_bulk(seed, degree):
    rng = np.random.default_rng(seed)
    for n, far in (9, 1000), (20_000, 10):
        x = np.append(rng.random(n), far)
        y = np.append(x[:-1] + 0.1 * rng.normal(size=n), 0.5)
        curve = fs.locpoly(x, y, degree=degree, at=np.linspace(x.min(), far, 1000))
        assert y.min() - np.ptp(y) / 10 <= curve.min() <= curve.max() <= y.max() + np.ptp(y) / 10


def test_widening_is_lowered_no_further_than_an_outlier_needs():
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=5000)
    fit = fs.LocalPolynomial().fit(x, np.log(x) + 0.3 * rng.normal(size=5000))
    assert 1 < fit.smoother.min_neighbors < 10


@pytest.mark.parametrize("name", ["skewed", "skewed ties, growing noise", "peaks"])
def test_the_band_is_narrower_than_the_data_but_for_the_last_rows(name):
    x, y = DATA[name]
    lower, upper = fs.LocalPolynomial().fit(x, y).interval(np.linspace(*np.sort(x)[[4, -5]], 1000))
    assert np.all(upper - lower < np.ptp(y))


def test_rounding_does_not_choose_among_equal_scores(kernel, degree):
    x = np.arange(50.0) % 6
    y = np.sin(3 * x) + 0.01 * NOISE[:50]
    plain, moved = (
        fs.LocalPolynomial(None, degree, kernel).fit(*d) for d in ((x, y), (37.1 * x + 5, 1e3 * y))
    )
    assert moved.smoother.h / 37.1 == pytest.approx(plain.smoother.h, rel=1e-6)


def test_a_given_min_neighbors_is_kept():
    x, y = DATA["steep clusters"]
    assert fs.LocalPolynomial(min_neighbors=0).fit(x, y).smoother.h == fs.select_bandwidth(x, y)


def test_sharp_peaks_keep_their_height():
    assert fs.loclin(*DATA["peaks"])[[300, 1400]] == pytest.approx([5, 8], rel=0.15)


@pytest.mark.parametrize("design", DESIGNS)
def test_noise_free_data_is_followed(design):
    x = DESIGNS[design](np.random.default_rng(1), 300)
    line = (x - x.min()) / np.ptp(x)
    assert fs.loclin(x, line) == pytest.approx(line, abs=1e-9)
    assert np.array_equal(fs.loclin(x, np.full(300, 0.1)), np.full(300, 0.1))


@pytest.mark.parametrize("x", [STEPS[:200] / 200, RNG.random(200)])
def test_a_noise_free_curve_is_followed(x):
    at = np.linspace(0.02, 0.98, 500)
    assert fs.loclin(x, np.sin(6 * x), at=at) == pytest.approx(np.sin(6 * at), abs=0.02)


def test_tiny_data(kernel, degree):
    def fit(x, y, at):
        return fs.locpoly(x, y, degree=degree, kernel=kernel, at=at)

    assert fit([5], [2], 5) == 2
    assert fit([0, 0, 0], [1, 2, 6], 0) == pytest.approx(3)
    assert fit([1, 3], [2, 6], 2) == pytest.approx(4)
    assert fit([1, 2, 3], [2, 4, 6], [2, 3]) == pytest.approx([4, 6 if degree else 4], abs=0.1)


def test_the_choice_is_nearly_the_best_one():
    ratios = []
    for seed in range(21):
        rng = np.random.default_rng(seed)
        x = rng.random(500)
        truth = x + 2 * np.exp(-200 * (x - 0.5) ** 2)
        y = truth + 0.3 * rng.normal(size=500)
        errors = [
            np.mean((fs.loclin(x, y, h) - truth) ** 2)
            for h in [None, *np.geomspace(0.005, 0.05, 25)]
        ]
        ratios.append(errors[0] / min(errors[1:]))
    assert np.median(ratios) < 1.15
