"""A bandwidth that is a function of x."""

import dataclasses
import datetime
import math
import pickle
import warnings
import zlib

import dask
import dask.array as da
import matplotlib.figure
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import fastsmooth as fs
from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.local_polynomial.varying import GivenBandwidth
from fastsmooth.sklearn import LocalPolynomialRegressor
from tests.support.designs import DESIGNS, hostile_case
from tests.support.examples import W, X, Y
from tests.support.oracles.local_polynomial import assert_exact, assert_scores_exact


def hashed(t):
    """A number from 0 to 1 that is unrelated to that of any other t, however near."""
    bits = (t + 0.0).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits ^ bits >> 32) * np.uint64(0xBF58476D1CE4E5B9) >> 11) / 2**53


# Each gives h at t, from a usual h and the place u of t, which is 0 to 1 over the bulk of x.
SHAPES = {
    "smooth": lambda t, u, h, spread: h * (1.5 + np.sin(5 * u)),
    "steep": lambda t, u, h, spread: h + 3 * spread * np.abs(u - 0.5),
    "stepped": lambda t, u, h, spread: h * 3 ** (np.floor(7 * u) % 3 - 1),
    "random": lambda t, u, h, spread: h * 10 ** (3 * hashed(t) - 1.5),
    "vast": lambda t, u, h, spread: h * 10 ** (9 * np.sin(4 * u - 2)),
}


def shaped(shape, x, h):
    low, high = np.percentile(x, [10, 90])
    spread = high - low or 1.0
    return lambda t: SHAPES[shape](t, (t - low) / spread, h, spread)


def varying_case(shape, design, rng, n, kernel):
    (x, y, h), options = hostile_case(design, rng, n, kernel)
    return (x, y, shaped(shape, x, h)), options


def seeded(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def rising(t):
    return 0.02 + 0.1 * t


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


def test_every_point_meets_the_bound(shape, kernel, degree):
    rng = seeded(shape, kernel, degree)
    for design in rng.choice([*DESIGNS], 3, replace=False):
        data, options = varying_case(shape, design, rng, 20, kernel)
        assert_exact(*data, degree=degree, samples=2 * 20, **options)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_part_of_a_fit_meets_the_bound(shape, design):
    rng = seeded(shape, design)
    for degree, kernel in enumerate(rng.choice([*fs.kernels.KERNELS], 4, replace=False).tolist()):
        data, options = varying_case(shape, design, rng, 14, kernel)
        assert_scores_exact(*data, degree=degree, kernel=kernel, weights=options["weights"])


@pytest.mark.parametrize("design", DESIGNS)
def test_crowded_windows_meet_the_bound(shape, design):
    rng = seeded(shape, design, "crowded")
    for kernel in "gaussian", rng.choice([*fs.kernels.KERNELS][1:]).item():
        data, options = varying_case(shape, design, rng, 700, kernel)
        assert_exact(*data, degree=rng.integers(4), samples=4, **options)


def test_the_reference_meets_the_bound(shape, degree):
    rng = seeded(shape, degree, "reference")
    for kernel in "gaussian", "boxcar", "tricube":
        data, options = varying_case(shape, rng.choice([*DESIGNS]), rng, 20, kernel)
        assert_exact(*data, degree=degree, smoother=fs.reference, **options)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_many_rows(shape, kernel):
    rng = seeded(shape, kernel, "many")
    x, noise = rng.random(200_000), rng.normal(size=200_000)
    y, h, rows = np.sin(9 * x) + noise, shaped(shape, x, 0.003), [x.argmin(), x.argmax(), *range(6)]
    expected = fs.reference.loclin(x, y, h, kernel=kernel, at=x[rows])
    assert fs.loclin(x, y, h, kernel=kernel)[rows] == pytest.approx(expected, rel=0, abs=1e-8)


@pytest.mark.parametrize("name", ["loclin", "nadaraya_watson", "leverage", "loocv", "gcv"])
def test_the_functions_match_the_reference_with_holes(name):
    x, y, w = X[:150].copy(), Y[:150].copy(), W[:150].copy()
    x[3], y[(x > 0.05) & (x < 0.4)], w[::17] = np.nan, np.nan, 0
    data, options = (x,) if name == "leverage" else (x, y), {"kernel": "biweight", "weights": w}
    found = getattr(fs, name)(*data, rising, **options)
    expected = getattr(fs.reference, name)(*data, rising, **options)
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("result", [0.05, np.float32(0.0625), np.array(0.05), 1])
def test_a_scalar_is_the_same_h_everywhere(result):
    assert fs.loclin(X, Y, lambda t: result) == pytest.approx(fs.loclin(X, Y, result), abs=1e-9)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, lambda h: h.repeat(2)[::2]])
def test_the_result_may_be_in_any_container(container):
    found = fs.loclin(X, Y, lambda t: container(rising(t)))
    assert np.array_equal(found, fs.loclin(X, Y, rising))


@pytest.mark.parametrize("kind", ["pointwise", "simultaneous", "prediction"])
@pytest.mark.parametrize("variance", ["robust", "constant"])
def test_intervals(kind, variance):
    def interval(h):
        return np.array(fs.LocalPolynomial(h).fit(X, Y).interval(kind=kind, variance=variance))

    assert interval(lambda t: 0.05) == pytest.approx(interval(0.05), abs=1e-7)
    (lower, upper), fitted = interval(rising), fs.loclin(X, Y, rising)
    assert np.all((lower <= fitted + 1e-9) & (fitted - 1e-9 <= upper) & (upper - lower < 10))


def test_the_smoother_is_a_value():
    smoother = fs.LocalPolynomial(rising, 2, min_neighbors=0)
    assert {smoother} == {dataclasses.replace(fs.LocalPolynomial(0.1, 2, "gaussian", 0), h=rising)}
    assert smoother != dataclasses.replace(smoother, h=np.exp)
    assert repr(smoother).startswith(f"LocalPolynomial(h={rising!r}, degree=2")
    fit = smoother.fit(X, Y)
    assert fit.smoother.h is rising
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted)
    assert np.array_equal(fs.Spline(3).fit(X, Y).refit(smoother).fitted, fit.fitted)


def test_select_ignores_the_function():
    chosen = fs.LocalPolynomial(lambda t: 1 / 0).select(X, Y)
    assert chosen.smoother == fs.LocalPolynomial().select(X, Y).smoother


@pytest.mark.parametrize("count", [3, 600])
def test_many_series(count, kernel):
    y = np.random.default_rng(0).normal(size=(len(X), count))
    y[:9, 1], y[:, 2] = np.nan, np.nan
    found = fs.loclin(X, y, rising, kernel=kernel)
    for column in 0, 1:
        alone = fs.loclin(X, y[:, column], rising, kernel=kernel)
        assert found[:, column] == pytest.approx(alone, abs=1e-9, nan_ok=True)
    assert np.isnan(found[:, 2]).all()


def test_plot():
    fit = fs.LocalPolynomial(rising).fit(X, Y)
    places, curve = fit.plot(matplotlib.figure.Figure().subplots()).lines[0].get_data()
    assert curve == pytest.approx(fit.predict(places), abs=1e-9)


def test_the_regressor_clones_and_fills_empty_windows():
    regressor = clone(LocalPolynomialRegressor(rising, kernel="tricube")).fit(X[:, None], Y)
    expected = fs.loclin(X, Y, rising, kernel="tricube", at=[0.5, X.max()])
    assert regressor.predict([[0.5], [9.0]]) == pytest.approx(expected)


def test_dask_matches_memory(degree):
    rng = np.random.default_rng(degree)
    x, w = rng.random(20_000), rng.uniform(0.5, 2, 20_000)
    y = np.where(rng.random(20_000) < 0.01, np.nan, np.sin(9 * x) + rng.normal(size=20_000))
    smoother = fs.LocalPolynomial(rising, degree)
    held = smoother.fit(x, y, weights=w)
    with dask.config.set(scheduler="synchronous"):
        x, y, w = (da.from_array(column, 6000) for column in (x, y, w))
        fit = smoother.fit(x, y, weights=w)
        for part in "fitted", "leverage", "loo_residuals":
            np.testing.assert_allclose(getattr(fit, part), getattr(held, part), 1e-8, 1e-8)
        for score in "df", "loocv", "gcv", "sigma2":
            assert getattr(fit, score) == pytest.approx(getattr(held, score), 1e-7), score
        at = [0.0, 0.3, np.nan, 1.1]
        np.testing.assert_allclose(fit.predict(at, degree), held.predict(at, degree), 1e-7)
        np.testing.assert_array_equal(fit.bandwidth(), held.bandwidth())


def test_the_function_sees_only_read_only_vectors_of_known_points():
    def h(t):
        assert (t.ndim, t.dtype, t.flags.writeable) == (1, np.float64, False)
        assert len(t)
        assert np.isfinite(t).all()
        return rising(t)

    fit = fs.LocalPolynomial(h).fit(np.where(W < 0.7, np.nan, X), np.where(W > 1.9, np.nan, Y))
    for at in None, [], [np.nan], [0.5, np.nan], 0.5:
        for method in fit.predict, fit.se, fit.interval, fit.matrix, fit.bandwidth:
            method(at)
    with pytest.raises(ValueError, match="x must be finite"):
        fs.loclin([0, 1, np.inf], [1, 2, 3], h)


def test_h_need_be_valid_only_where_it_is_used():
    found = fs.loclin(X, Y, lambda t: np.sqrt(t - 0.5), at=0.75)
    assert found == pytest.approx(fs.loclin(X, Y, 0.5, at=0.75))


def test_huge_integers_have_their_origin_put_back():
    start, steps = 2**60, 1024 * np.arange(len(Y))
    found = fs.loclin(start + steps, Y, lambda t: 5000 + (t - start) / 10)
    assert found == pytest.approx(fs.loclin(steps, Y, lambda t: 5000 + t / 10), abs=1e-9)


START, DAY = np.datetime64("2024-01-01"), np.timedelta64(1, "D")
DAYS = np.arange(len(Y))
DATES = {
    "days": START + DAYS * DAY,
    "nanoseconds": (START + DAYS * DAY).astype("M8[ns]"),
    "zoned": pd.date_range("2024-01-01", periods=len(Y), tz="UTC").tz_convert("Asia/Tokyo"),
}


@pytest.mark.parametrize("dates", DATES)
@pytest.mark.parametrize(
    "container",
    [np.asarray, pd.Series, pd.Index, pl.Series, lambda h: h.astype("m8[s]").tolist()],
)
def test_dates(dates, container):
    found = fs.loclin(DATES[dates], Y, lambda t: container(2 * DAY + (t - START) / 10))
    assert found == pytest.approx(fs.loclin(DAYS, Y, lambda t: 2 + t / 10), abs=1e-9)


def test_durations_in_the_reference():
    found = fs.reference.gcv(DAYS[:50] * DAY, Y[:50], lambda t: 2 * DAY + t / 10)
    assert found == pytest.approx(fs.gcv(DAYS[:50], Y[:50], lambda t: 2 + t / 10))


@pytest.mark.parametrize(
    "week", ["7D", 7 * DAY, datetime.timedelta(7), pd.Timedelta("7D"), pd.offsets.Day(7)]
)
def test_one_duration_is_the_same_h_everywhere(week):
    found = fs.loclin(DATES["days"], Y, lambda t: week)
    assert found == pytest.approx(fs.loclin(DAYS, Y, 7), abs=1e-9)


@pytest.mark.parametrize(
    ("h", "error", "message"),
    [
        (lambda t: 2 - t, ValueError, r"h must be positive and finite, got 0.0 at x = 2.0"),
        (lambda t: -1, ValueError, r"got -1.0 at x = 0.0"),
        (lambda t: np.where(t > 2, np.nan, 1), ValueError, r"got nan at x = 3.0"),
        (lambda t: np.where(t > 2, np.inf, 1), ValueError, r"got inf at x = 3.0"),
        (lambda t: np.ma.masked_equal(t + 1, 2), ValueError, r"got nan at x = 1.0"),
        (lambda t: 1e-305, ValueError, r"h must be between 1e-300 and 1e\+300"),
        (lambda t: [1.0], ValueError, r"h must return a scalar or one value .* shape \(1,\)"),
        (lambda t: 1 + t[:, None], ValueError, r"h must return .* shape \(5, 1\)"),
        (lambda t: None, TypeError, "h must return a bandwidth for each x, got None"),
        (lambda t: t + 1j, TypeError, "result of h must hold real numbers"),
        (lambda t: "wide", TypeError, "result of h must hold real numbers"),
        (lambda t: "7D", TypeError, "result of h must be numbers, as x holds numbers"),
        (lambda t: np.full(len(t), DAY), TypeError, "result of h must be numbers"),
        (lambda t: np.add(t, 1, out=t), ValueError, "h failed on a read-only array"),
        (lambda t: {}["h"], KeyError, "h"),
        ([rising], TypeError, "a function of x can only be the whole of h"),
    ],
)
def test_a_bad_function_of_numbers(h, error, message):
    with pytest.raises(error, match=message):
        fs.loclin(np.arange(5.0), Y[:5], h)


@pytest.mark.parametrize(
    ("h", "error", "message"),
    [
        (lambda t: 7, TypeError, "result of h must be durations, as x holds times.* got 7"),
        (lambda t: (t - START) / DAY, TypeError, "result of h must be durations"),
        (lambda t: t, TypeError, "result of h must be durations"),
        (lambda t: pd.Series(t).dt.tz_localize("UTC"), TypeError, "result of h must be durations"),
        (lambda t: "1 month", ValueError, "result of h .* varies with the calendar"),
        (lambda t: t - START, ValueError, "positive and finite, got 0 .* at x = 2024-01-01"),
        (lambda t: np.timedelta64("NaT", "s"), ValueError, "got NaT at x = 2024-01-01"),
    ],
)
def test_a_bad_function_of_dates(h, error, message):
    with pytest.raises(error, match=message):
        fs.loclin(DATES["days"], Y, h)


@pytest.mark.parametrize("h", [math.exp, lambda t: 0.1 if t < 0.5 else 0.2, lambda t: max(t, 0.1)])
def test_a_function_that_is_not_vectorised(h):
    with pytest.raises((TypeError, ValueError), match=r"not vectorised.*np\.vectorize") as caught:
        fs.LocalPolynomial(h).fit(X, Y)
    assert type(caught.value.__cause__) is caught.type
    assert np.isfinite(fs.loclin(X, Y, np.vectorize(h))).all()


def test_what_cannot_go_with_a_function():
    with pytest.raises(ValueError, match="function only for one column of x, got 2"):
        fs.loclin(np.column_stack([X, W]), Y, rising)
    with pytest.raises(ValueError, match="min_neighbors=3 needs a fixed h"):
        fs.LocalPolynomial(rising, min_neighbors=3)
    with pytest.raises(ValueError, match="bridge_gaps=True needs a fixed h"):
        fs.LocalPolynomial(rising, bridge_gaps=True)
    with pytest.raises(TypeError, match=r"each value of grid must be .* got a function"):
        fs.select_bandwidth(X, Y, [0.1, rising])


def test_where_valid_neither_raises_nor_warns():
    def h(t):
        if t.max() > 1:
            raise LookupError
        warnings.warn("a remark", stacklevel=1)
        return np.sqrt(t)

    bandwidth, points = GivenBandwidth(h, read_sample(X, Y)), np.linspace(-1, 2, 3001)
    points[1500] = np.nan
    expected = np.sqrt(np.where((points > 0) & (points <= 1), points, np.nan))
    found = bandwidth.where_valid(points[:2004])
    np.testing.assert_array_equal(found, expected[:2004])
    found = bandwidth.where_valid(points)  # It may give up on the last few points before a failure.
    np.testing.assert_array_equal(found[:1950], expected[:1950])
    assert np.isnan(found[2001:]).all()


def test_the_bandwidth_neither_examines_nor_holds_the_rows():
    x = np.linspace(0, 1, 100_000)
    bandwidth = GivenBandwidth(rising, sample := read_sample(x, x))
    assert not {"checked", "x_survey"} & vars(sample).keys()
    assert len(pickle.dumps(bandwidth)) < 1000
    assert bandwidth.typical == pytest.approx(rising(0.5), rel=0.1)


def test_x_that_is_nearly_all_missing():
    x, y = np.full((2, 5000), np.nan)
    with pytest.raises(ValueError, match="must leave a row to fit"):
        fs.loclin(x, y, rising)
    x[1], y[1] = 0.5, 3
    assert fs.loclin(x, y, rising)[1] == 3
