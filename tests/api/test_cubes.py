"""A y of three or more dimensions, and xarray."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastsmooth as fs

TIME = pd.date_range("2024-01-01", periods=60, name="time")
VALUES = np.random.default_rng(0).normal(size=(60, 6, 7))
VALUES[::9, 0], VALUES[:, 1, 1] = np.nan, np.nan
COORDINATES = {"time": TIME, "lat": range(6), "day": ("time", np.arange(60.0))}
CUBE = xr.DataArray(VALUES, COORDINATES, ["time", "lat", "lon"], "heat", {"units": "K"})
EXPECTED = fs.loclin(range(60), VALUES.reshape(60, -1), 3).reshape(VALUES.shape)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 1, 0), (1, 0, 2)])
def test_an_array_is_smoothed_along_its_first_axis_however_it_lies_in_memory(order):
    y = VALUES.transpose(order).copy().transpose(np.argsort(order))
    np.testing.assert_allclose(fs.loclin(range(60), y, 3), EXPECTED, atol=1e-9)
    np.testing.assert_allclose(fs.loclin(range(60), y, 3, at=7), EXPECTED[7], atol=1e-9)
    assert fs.knn(range(60), y, 3, at=[1, 2], by=np.arange(60) % 4).shape == (2, 4, 6, 7)
    assert np.isnan(fs.loclin(range(60), y[:, 1:2, 1:2], 3)).all()


@pytest.mark.parametrize(
    "dims", [("time", "lat", "lon"), ("lat", "time", "lon"), ("lon", "lat", "time")]
)
@pytest.mark.parametrize(("x", "h"), [("time", "3D"), (CUBE.time, "3D"), ("day", 3)])
def test_an_xarray_keeps_its_labels(dims, x, h):
    found, expected = (
        fs.loclin(x, CUBE.transpose(*dims), h),
        CUBE.copy(data=EXPECTED).transpose(*dims),
    )
    xr.testing.assert_allclose(found, expected, atol=1e-9)
    assert (found.name, found.attrs) == ("heat", {"units": "K"})


def test_points_become_the_coordinate():
    found = fs.loclin("time", CUBE, "3D", at=["2024-01-03", "2024-01-05"])
    expected = CUBE.copy(data=EXPECTED).drop_vars("day")
    xr.testing.assert_allclose(found, expected[[2, 4]], atol=1e-9)
    xr.testing.assert_allclose(fs.loclin("time", CUBE, "3D", at=TIME[2]), expected[2], atol=1e-9)


def test_it_is_lazy_over_the_other_dimensions():
    found = fs.loclin("time", CUBE.chunk(lat=2, time=20), "3D")
    assert isinstance(found.data, da.Array)
    assert found.chunks == ((60,), (2, 2, 2), (7,))
    np.testing.assert_allclose(found, EXPECTED, atol=1e-9)
    with pytest.raises(TypeError, match="h needs a unit"):
        fs.loclin("time", CUBE.chunk(), 3)


def test_other_options_and_smoothers_pass_through():
    series, months = CUBE[:, 2, 2], CUBE.time.dt.month
    found = fs.lowess("time", series, 0.5, by=months, weights=1 + CUBE.day)
    expected = fs.lowess(TIME, series.values, 0.5, by=months.values, weights=1 + np.arange(60))
    np.testing.assert_allclose(found, expected)
    assert fs.quantile("time", series, [0.1, 0.9]).sizes == {"time": 60, "quantile": 2}


def test_an_x_that_names_nothing_or_disagrees_is_refused():
    with pytest.raises(ValueError, match="x must name a dimension of y"):
        fs.loclin("depth", CUBE, 3)
    with pytest.raises(ValueError, match="cannot align"):
        fs.loclin(CUBE.time[::-1], CUBE, "3D")


@pytest.mark.parametrize("h", [0.3, 3, 30])
def test_series_that_lie_end_to_end_get_what_each_would_alone(kernel, degree, h):
    y = 1e6 + np.random.default_rng(1).normal(size=(400, 300))
    options = {"kernel": kernel, "degree": degree}
    alone = [fs.locpoly(range(300), y[k], h, **options) for k in (0, 1, 399)]
    found = fs.locpoly(range(300), y.T, h, **options)
    np.testing.assert_allclose(found.T[[0, 1, 399]], alone, rtol=0, atol=3e-9)
