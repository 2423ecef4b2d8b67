"""With no bandwidth given, the curve has to look right."""

import pickle

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import fastsmooth as fs
from benchmarks import accuracy
from benchmarks.designs import CURVES, SHARP_CURVES, UNIT_DESIGNS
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
        fitted, abs=1e-6 * np.ptp(y)
    )
    some = fs.loclin(np.append(x, x[::20]), np.append(y, y[::20]), at=x)
    assert np.std(some - fitted) < 0.2 * np.std(y - fitted)


@pytest.mark.parametrize("name", DATA)
def test_the_fit_is_the_textbooks_at_the_bandwidth_that_it_shows(name, kernel, degree):
    x, y = (column[::4] for column in DATA[name])
    fit = fs.LocalPolynomial(None, degree, kernel).fit(x, y, weights=1 + STEPS[: len(x)] % 3)
    for deriv in {0, degree}:
        options = {"degree": degree, "kernel": kernel, "weights": 1 + STEPS[: len(x)] % 3}
        expected = fs.locpoly(
            x, y, lambda t, deriv=deriv: fit.bandwidth(t, deriv), deriv=deriv, **options
        )
        assert fit.predict(deriv=deriv) == pytest.approx(expected, rel=1e-7, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("name", DATA)
def test_the_smoother_reproduces_the_fit(name):
    x, y = DATA[name]
    fit, at = fs.LocalPolynomial().fit(x, y), np.linspace(x.min(), x.max(), 50)
    assert isinstance(fit.smoother.h, float)
    assert fs.loclin(x, y) == pytest.approx(fit.fitted, abs=1e-9)
    for smoother in fit.smoother, pickle.loads(pickle.dumps(fit.smoother)):
        assert smoother == fit.smoother
        for deriv in 0, 1:
            assert np.array_equal(smoother.fit(x, y).predict(at, deriv), fit.predict(at, deriv))


@pytest.mark.parametrize("name", DATA)
def test_order_units_holes_and_chunks_change_nothing(name):
    x, y = DATA[name]
    at = np.append(x[:40], np.linspace(x.min(), x.max(), 40))
    expected = pytest.approx(fs.loclin(x, y, at=at), abs=1e-4 * np.ptp(y))
    order = np.random.default_rng(1).permutation(len(x))
    assert fs.loclin(x[order], y[order], at=at) == expected
    for x_unit, y_unit in (-3.7, -0.1), (1e-150, 1e200), (1e150, 1e-200):
        assert fs.loclin(x_unit * x, y_unit * (y + 5), at=x_unit * at) / y_unit - 5 == expected
    assert fs.loclin(np.append(x, [np.nan, 1]), np.append(y, [1, np.nan]), at=at) == expected
    assert fs.loclin(x, y, at=at, weights=np.full(len(x), 1e-30)) == expected
    with dask.config.set(scheduler="synchronous"):
        assert fs.loclin(da.from_array(x, 700), da.from_array(y, 700), at=at) == expected


def test_dates_get_the_fit_of_their_numbers():
    x, y = DATA["a hole beside a peak"]
    days = np.datetime64("2020-01-01") + x.astype("m8[D]")
    fit = fs.LocalPolynomial().fit(days, y)
    assert fit.fitted == pytest.approx(fs.loclin(x, y), abs=1e-6)
    assert fit.smoother.fit(days.astype("M8[ms]"), y).fitted == pytest.approx(fit.fitted, abs=1e-6)
    zoned = pd.DatetimeIndex(days, tz="UTC")
    later = fs.LocalPolynomial().fit(zoned, y).smoother.fit(zoned[50:], y[50:])
    assert later.fitted[1000:] == pytest.approx(fit.fitted[1050:], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_is_not_fitted_by_the_slope_of_the_bulk(seed, degree):
    rng = np.random.default_rng(seed)
    for n, far in (9, 1000), (20_000, 10):
        x = np.append(rng.random(n), far)
        y = np.append(x[:-1] + 0.1 * rng.normal(size=n), 0.5)
        curve = fs.locpoly(x, y, degree=degree, at=np.linspace(x.min(), far, 1000))
        assert y.min() - np.ptp(y) / 10 <= curve.min() <= curve.max() <= y.max() + np.ptp(y) / 10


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
    assert fit([1, 2, 3], [2, 4, 6], [2, 3]) == pytest.approx([4, 6], abs=1e-9 if degree else 1.01)


@pytest.mark.parametrize(
    ("curve", "design", "most"),
    [
        (CURVES["one wave"], "uniform", 1.2),
        (CURVES["bump"], "lognormal", 1.2),
        (SHARP_CURVES["blocks"], "regular", 0.5),
        (SHARP_CURVES["narrow peaks"], "regular", 0.6),
    ],
)
def test_the_error_beside_that_of_the_best_single_h(curve, design, most):
    runs = accuracy.simulated(curve, UNIT_DESIGNS[design], 2048, accuracy.normal(0.3), 8)
    assert accuracy.error_ratio(runs) < most


def test_a_slope_gets_a_bandwidth_that_suits_it():
    case = CURVES["one wave"], UNIT_DESIGNS["uniform"], 1000, accuracy.normal(0.3), 12
    runs = accuracy.simulated(*case, deriv=1)
    assert accuracy.error_ratio(runs, lambda x, y: fs.locpoly(x, y, deriv=1)) < 1.3


def single_df(x, y, **options):
    return fs.LocalPolynomial().select(x, y, **options).smoother.fit(x, y, **options).df


@pytest.mark.parametrize("n", [1000, 10_000])
def test_rare_events_give_a_smooth_s(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = rng.random(n) < expit(2.5 * x - 6)
    fit, at = fs.LocalPolynomial().fit(x, y), np.linspace(-2, 2.5, 200)
    assert max(fit.df, single_df(x, y)) < 20
    assert np.diff(fit.predict(at)).clip(max=0).sum() > -0.01


def test_a_calibration_curve_is_the_diagonal():
    rng = np.random.default_rng(0)
    p = expit(rng.normal(-4, 1.5, 200_000))
    y = rng.random(len(p)) < p
    at = np.array([0.01, 0.1, 0.5])
    for scale, family in (np.asarray, "normal"), (logit, None):
        fit = fs.LocalPolynomial(family=family).fit(scale(p), y)
        assert max(fit.df, single_df(p, y)) < 8
        assert fit.predict(scale(at)) == pytest.approx(at, rel=0.06)


def test_noise_that_grows_with_x_leaves_a_line():
    y = SKEWED * (1 + 0.3 * NOISE)
    assert max(fs.LocalPolynomial().fit(SKEWED, y).df, single_df(SKEWED, y)) < 6


def test_a_wild_row_in_a_thin_tail_is_not_chased():
    x = np.append(np.repeat(np.arange(50.0), 40), [55, 56, 57, 58, 59, 60])
    y = np.append(300 * np.exp(0.6 * NOISE), [250, 300, 240, 7000, 200, 280])
    fit = fs.LocalPolynomial().fit(x, y)
    assert np.all(fit.predict([57, 58, 59]) < 700)
    assert np.all(np.diff(fit.interval([57, 58, 59]), axis=0) < np.ptp(y) / 2)


@pytest.mark.parametrize("are_precisions", [False, True])
def test_weights_may_be_precisions_or_a_surveys(are_precisions):
    rng, x = np.random.default_rng(1), STEPS / 2000
    w = rng.lognormal(sigma=1.5, size=2000)
    deviations = w**-0.5 if are_precisions else np.ones(2000)
    y = np.sin(2 * np.pi * x) + deviations * NOISE
    fit = fs.LocalPolynomial().fit(x, y, weights=w)
    assert 5 < fit.df < 15
    assert 5 < single_df(x, y, weights=w) < 15
    exact = np.hypot.reduce(fit.matrix(x[::50]).toarray() * deviations, axis=1)
    assert fit.se(x[::50]) == pytest.approx(exact, rel=0.2)


def test_tenfold_doses_keep_their_means():
    x = np.repeat(10.0 ** np.arange(-3, 4), 4)
    noises = 3 * NOISE[:1400].reshape(50, 28)
    fits = [fs.LocalPolynomial().fit(x, 100 * x / (x + 0.1) + noise) for noise in noises]
    fit, mean = fits[0], np.mean([each.predict([0.001, 0.01, 0.1]) for each in fits], axis=0)
    assert mean == pytest.approx([1, 9, 50], abs=1)
    assert fit.predict([0.001, 0.01, 0.1]) == pytest.approx([1, 9, 50], abs=3.5)
    assert np.diff(fit.predict(np.geomspace(0.001, 1000, 500))).clip(max=0).sum() > -8
    places, curve = (ax := fit.plot()).lines[0].get_data()
    plt.close(ax.figure)
    assert np.isfinite(curve).all()
    assert np.isin(x, places).all()


@pytest.mark.parametrize("shape", ["gaussian", "epanechnikov"])
def test_the_band_keeps_widening_beyond_the_data(shape):
    fit = fs.LocalPolynomial(kernel=shape).fit(STEPS, np.sin(STEPS / 300) + 0.3 * NOISE)
    lower, upper = fit.interval(2000 + np.geomspace(1, 1e7, 30))
    assert np.all(np.diff(upper - lower) > 0)


def test_a_lone_narrow_peak_and_its_baseline_are_both_right():
    y = 10 * np.exp(-(((STEPS - 1000) / 4) ** 2) / 2) + 0.5 * NOISE
    fitted = fs.loclin(STEPS, y)
    assert fitted[1000] == pytest.approx(10, abs=0.8)
    assert np.sqrt(np.mean(fitted[np.abs(STEPS - 1000) > 20] ** 2)) < 0.08
    assert fs.select_bandwidth(STEPS, y) < 8


def test_a_blunder_in_y_spoils_only_its_neighbourhood():
    truth = np.sin(STEPS / 50)
    y = np.where(STEPS == 1900, -9999, truth + 0.2 * NOISE)
    assert np.std((fs.loclin(STEPS, y) - truth)[:1500]) < 0.07


@pytest.mark.parametrize("options", [{"criterion": "gcv"}, {"df": 9}, {"folds": STEPS % 5}])
def test_fit_takes_the_options_of_select(options):
    x, y = DATA["skewed"]
    for kind, given in (fs.LocalPolynomial, 1), (fs.Spline, 4):
        assert kind().fit(x, y, **options).smoother == kind().select(x, y, **options).smoother
        with pytest.raises(ValueError, match="ways to choose"):
            kind(given).fit(x, y, **options)
