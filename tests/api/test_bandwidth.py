"""The h that a fit has in use at each point."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
from tests.support.examples import W, X, Y
from tests.support.oracles.local_polynomial import widened

AT = np.array([0.7, np.nan, -2.0, 0.1])
START, HOUR = np.datetime64("2024-01-01"), np.timedelta64(1, "h")
DATES = np.array(["2024-01-01", "NaT", "2024-01-03", "2024-01-09"], "M8[D]")
HOURS = np.array([36, "NaT", 36, 36], "m8[h]")


@pytest.mark.parametrize(("h", "neighbors"), [(0.01, 0), (0.01, 9), (lambda t: 0.1 + t**2, 0)])
def test_a_local_polynomial(h, neighbors, kernel):
    x, y = np.where(W < 0.6, np.nan, X), np.where(X > 0.8, np.nan, Y)
    fit = fs.LocalPolynomial(h, 1, kernel, neighbors).fit(x, y)
    for at, points in (None, x), (AT, AT):
        expected = widened(x[~np.isnan(x + y)], points, h, kernel, neighbors)
        assert_allclose(fit.bandwidth(at), np.where(np.isnan(points), np.nan, expected), 1e-14)
    assert type(fit.bandwidth(0.7)) is float
    assert fit.bandwidth([]).shape == (0,)
    assert fit.predict(0.7) == pytest.approx(
        fs.loclin(x, y, fit.bandwidth(0.7), at=0.7, kernel=kernel)
    )


def test_the_result_is_the_callers_own():
    fit = fs.LocalPolynomial(lambda t: t).fit(X, Y)
    fit.bandwidth()[:] = 0
    assert_array_equal(fit.bandwidth(), X)


@pytest.mark.parametrize("x", [X, X.round()])
def test_lowess(x):
    fit = fs.Lowess(0.1).fit(x, Y, weights=W)
    for at, points in (None, x), (AT, AT):
        assert_array_equal(fit.bandwidth(at), np.sort(np.abs(points[:, None] - x))[:, 39])


@pytest.mark.parametrize("neighbors", [0, 7])
@pytest.mark.parametrize("is_tied", [False, True])
def test_several_columns(neighbors, is_tied):
    x, h = np.column_stack([X, W]).round(1 if is_tied else 9), np.array([0.02, 0.05])
    fit, sites = fs.LocalPolynomial(h, min_neighbors=neighbors).fit(x, Y), np.unique(x, axis=0)
    distances = np.sort(np.linalg.norm((x[:, None] - sites) / h, axis=-1))
    stretches = np.maximum(distances[:, max(neighbors - 1, 0)] / 2, 1)
    assert_allclose(fit.bandwidth(), stretches[:, None] * h)
    assert_allclose(fit.bandwidth(x[5]), stretches[5] * h)
    assert_allclose(fit.bandwidth([x[5], [0, np.nan]]), [stretches[5] * h, [np.nan] * 2])


@pytest.mark.parametrize("smoother", [fs.Spline(3), fs.NearestNeighbors(5), fs.Regressogram(4)])
def test_the_other_smoothers_have_none(smoother):
    with pytest.raises(TypeError, match="bandwidth is for local polynomials and LOWESS"):
        smoother.fit(X, Y).bandwidth()


def test_containers_are_those_of_predict():
    table = pd.DataFrame({"a": X, "b": W, "y": Y}, 2 * np.arange(len(X)))
    fit = fs.LocalPolynomial(0.1).fit(table["a"], table["y"])
    for at in None, [0.2, 0.4]:
        pd.testing.assert_series_equal(fit.bandwidth(at), 0 * fit.predict(at) + 0.1)
    fit = fs.LocalPolynomial([0.1, 0.2]).fit(table[["a", "b"]], table["y"])
    pd.testing.assert_frame_equal(fit.bandwidth(), 0 * fit.predict(deriv=1) + [0.1, 0.2])
    assert fs.LocalPolynomial(0.1).fit(X, Y[:, None]).bandwidth().shape == (len(X), 1)
    fit = fs.LocalPolynomial(0.1).fit(X, pl.Series(Y))
    assert fit.bandwidth([0.5, None]).to_list() == [0.1, None]


def test_dates_give_durations():
    fit = fs.LocalPolynomial("36h").fit(DATES, Y[:4])
    assert_array_equal(fit.bandwidth(), HOURS)
    assert fit.bandwidth("2024-02-01") == 36 * HOUR
    assert_array_equal(
        fs.Lowess(0.7).fit(DATES, Y[:4]).bandwidth(DATES[2:]), [48 * HOUR, 144 * HOUR]
    )
    fit = fs.LocalPolynomial(lambda t: HOUR + (t - START) / 24).fit(DATES, Y[:4])
    assert_array_equal(fit.bandwidth(), np.array([1, "NaT", 3, 9], "m8[h]"))


@pytest.mark.parametrize("h", [np.timedelta64(1500, "ns"), np.timedelta64(200_000, "D")])
def test_durations_on_an_axis_of_nanoseconds_neither_round_nor_overflow(h):
    found = fs.LocalPolynomial(h).fit(DATES.astype("M8[ns]"), Y[:4]).bandwidth(START)
    assert isinstance(found, np.timedelta64)
    assert found == h


@pytest.mark.parametrize(
    "container", [pd.Series, pl.Series, pa.array, lambda y: pl.DataFrame({"y": y})]
)
def test_durations_in_containers(container):
    fit = fs.LocalPolynomial("36h").fit(DATES, container(Y[:4]))
    assert type(fit.bandwidth()) is type(fit.predict())
    assert_array_equal(fit.bandwidth().to_numpy().ravel(), HOURS)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_date_among_several_columns(library):
    x = library.DataFrame({"day": DATES.astype("M8[us]"), "dose": X[:4]})
    smoother = fs.LocalPolynomial(["36h", 0.5])
    found = smoother.fit(x, library.Series(Y[:4])).bandwidth()
    assert found["day"].to_numpy().dtype.kind == "m"
    assert_array_equal(found["day"].to_numpy(), HOURS)
    assert_array_equal(found["dose"].to_numpy(), [0.5, np.nan, 0.5, 0.5])
    assert smoother.fit(x, Y[:4]).bandwidth()[0].tolist() == [36 * HOUR, 0.5]


@pytest.mark.parametrize(("x", "h"), [(AT, 0.5), (DATES, "36h")])
@pytest.mark.parametrize("y", [Y[:4], Y[:4, None]])
def test_dask_is_lazy_without_points(x, h, y):
    smoother = fs.LocalPolynomial(h)
    fit, held = smoother.fit(da.from_array(x, 2), y), smoother.fit(x, y)
    assert isinstance(fit.bandwidth(), da.Array)
    assert fit.bandwidth().dtype == held.bandwidth().dtype
    assert_array_equal(fit.bandwidth().compute(), held.bandwidth(), strict=True)
    assert_array_equal(fit.bandwidth(x[:2]), held.bandwidth(x[:2]), strict=True)


def test_a_regressogram_on_dask_has_none():
    with pytest.raises(TypeError, match="bandwidth is for local polynomials and LOWESS"):
        fs.Regressogram(4).fit(da.from_array(X), Y).bandwidth()
