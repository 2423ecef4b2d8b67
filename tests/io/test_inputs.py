"""The input boundary: containers, missing values and mistakes."""

import collections
from decimal import Decimal
from fractions import Fraction

import astropy.units
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr

import fastsmooth as fs
from fastsmooth.sklearn import SplineRegressor

X = np.random.default_rng(0).permutation(100).astype(float)
Y, W = X % 7, 1 + X % 3


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), offset=1)


CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "strided": lambda a: np.repeat(a, 2)[::2],
    "reversed view": lambda a: a[::-1].copy()[::-1],
    "read-only": lambda a: np.frombuffer(a.tobytes()),
    "unaligned": unaligned,
    "masked": np.ma.array,
    "Decimal": lambda a: [*map(Decimal, a)],
    "Fraction": lambda a: [*map(Fraction, a)],
    **{
        dtype: lambda a, dtype=dtype: a.astype(dtype)
        for dtype in ("i1", "u8", "i8", "f2", "f4", ">f8", "g", "O")
    },
}


@pytest.fixture(params=["gaussian", "tricube"])
def kernel(request):
    return request.param


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_result_for_float64(container, kernel):
    x, y, w, at = map(CONTAINERS[container], (X, Y, W, X[:9]))
    fitted = fs.loclin(x, y, 9, at=at, weights=w, kernel=kernel)
    assert type(fitted) is np.ndarray
    assert np.array_equal(fitted, fs.loclin(X, Y, 9.0, at=X[:9], weights=W, kernel=kernel))
    expected = fs.leverage(X, 9.0, weights=W, kernel=kernel)
    assert np.array_equal(fs.leverage(x, 9, weights=w, kernel=kernel), expected)


def test_ranges_booleans_and_columns():
    expected = fs.loclin(np.arange(100.0), 1.0 * (Y > 3), 5)
    assert np.array_equal(fs.loclin(range(100), Y > 3, np.float32(5)), expected)
    assert np.array_equal(fs.loclin(np.arange(100)[:, None], Y > 3, 5), expected)
    assert np.array_equal(fs.loclin(range(100), (Y > 3)[:, None], 5), expected[:, None])


def test_shapes_of_at(kernel):
    assert type(fs.loclin(X, Y, 9, at=3, kernel=kernel)) is float
    assert fs.loclin(X, Y, 9, at=[], kernel=kernel).shape == (0,)
    assert fs.loclin(X, Y, 9, at=[[3], [4]], kernel=kernel).shape == (2,)
    assert np.isnan(fs.loclin(X, Y, 9, at=np.nan, kernel=kernel))
    assert np.isnan(fs.loclin(X, Y, 9, at=[3, None], kernel=kernel)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("dtype", "origin"), [("i8", -(2**62) - 1), ("u8", 2**64 - 200), ("O", 10**25)]
)
def test_huge_integers_keep_their_last_digits(dtype, origin, kernel):
    x = np.array([origin + int(value) for value in X], dtype)
    expected = fs.loclin(X, Y, 3, kernel=kernel)
    assert fs.loclin(x, Y, 3, kernel=kernel) == pytest.approx(expected, abs=1e-9)
    assert fs.loclin(x, Y, 3, at=x[5], kernel=kernel) == pytest.approx(expected[5], abs=1e-9)


NANOSECONDS = [1_700_000_000_000_000_000 + i for i in (1, 2, 3, 4, 5)]


@pytest.mark.parametrize(
    ("rows", "others", "other_y"),
    [
        ([1, 2, 3, 4, 5], [17 * 10**17] * 9, 0),
        ([1.0, 2.0, 3.0, 4.0, 5.0], [None, *np.arange(1, 9) * 1e20], 0),
        ([1, 2, 3, 4, 5], [-(2**63) + 1] * 9, np.nan),
        (NANOSECONDS, [0] * 9, np.nan),
        (NANOSECONDS, [0], 0),
        (NANOSECONDS, [np.nan], 0),
    ],
)
def test_distant_rows_cost_integers_no_digits(rows, others, other_y):
    expected = fs.loclin([1, 2, 3, 4, 5], Y[:5], 1)
    x, y = rows + others, [*Y[:5], *[other_y] * len(others)]
    assert fs.loclin(x, y, 1)[:5] == pytest.approx(expected, abs=1e-9)
    assert fs.loclin(x, y, 1, at=[*rows, np.nan])[:5] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("order", [np.argsort(X), np.arange(100)], ids=["sorted", "shuffled"])
def test_inputs_are_never_changed(order, kernel):
    arrays = [X[order] // 2, Y[order] * 1e300, W[order] * 1e-200]
    before = np.array(arrays)
    fs.loclin(arrays[0], arrays[1], 9, weights=arrays[2], kernel=kernel)
    fs.leverage(arrays[0], 9, weights=arrays[2], kernel=kernel)
    assert np.array_equal(arrays, before)


HOLES = {
    "nan": lambda a, gone: np.where(gone, np.nan, a),
    "None": lambda a, gone: np.where(gone, None, a).tolist(),
    "masked inf": lambda a, gone: np.ma.array(np.where(gone, -np.inf, a), mask=gone),
    "masked int": lambda a, gone: np.ma.array(a.astype(int), mask=gone),
}


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize("column", ["x", "y", "weights"])
def test_a_missing_value_takes_the_row_out(hole, column, kernel):
    gone, data = (X % 9 == 0), {"x": X, "y": Y, "weights": W}
    data[column] = HOLES[hole](data[column], gone)
    expected = fs.loclin(X[~gone], Y[~gone], 9, at=X, weights=W[~gone], kernel=kernel)
    expected[gone & (column == "x")] = np.nan
    for module in fs, fs.reference:
        assert module.loclin(h=9, kernel=kernel, **data) == pytest.approx(
            expected, abs=1e-9, nan_ok=True
        )


def test_weight_zero_is_a_missing_y_with_no_leverage(kernel):
    gone = X > 10
    x, w = np.where(X == 50, np.nan, X), np.where(gone, np.where(X % 2, 0, np.nan), W)
    expected = fs.loclin(x, np.where(gone, np.nan, Y), 3, weights=W, kernel=kernel)
    fitted = fs.loclin(x, np.where(gone, 1e200, Y), 3, weights=w, kernel=kernel)
    assert fitted == pytest.approx(expected, abs=1e-9, nan_ok=True)
    leverage = np.where(np.isnan(x), np.nan, 0)
    leverage[~gone] = fs.leverage(X[~gone], 3, weights=W[~gone], kernel=kernel)
    for module in fs, fs.reference:
        assert module.leverage(x, 3, weights=w, kernel=kernel) == pytest.approx(
            leverage, nan_ok=True
        )


def spoiled(values, value):
    return np.where(np.arange(100) == 40, value, values)


MISTAKES = [
    ({"x": spoiled(X, np.inf)}, ValueError, "x must be finite, got inf at position 40"),
    ({"y": spoiled(Y, -np.inf)}, ValueError, "y must be finite, got -inf at position 40"),
    ({"y": spoiled(Y, np.inf), "at": []}, ValueError, "y must be finite"),
    ({"y": spoiled(Y, np.inf), "weights": spoiled(W, 0)}, ValueError, "y must be finite"),
    ({"at": [np.inf]}, ValueError, "at must be finite"),
    ({"weights": spoiled(W, np.inf)}, ValueError, "weights must be finite"),
    ({"weights": spoiled(W, -1)}, ValueError, "weights must be 0 or more, got -1.0 at position 40"),
    ({"weights": spoiled(W, 1e-200)}, ValueError, "weights must be within a factor of 1e\\+100"),
    ({"weights": W[:-1]}, ValueError, "weights must have one value for each of the 100 rows"),
    ({"weights": 0 * W}, ValueError, "must leave a row to fit"),
    ({"weights": np.nan * W}, ValueError, "must leave a row to fit"),
    ({"y": np.nan * Y}, ValueError, "must leave a row to fit"),
    ({"x": np.nan * X}, ValueError, "must leave a row to fit"),
    ({"x": [], "y": []}, ValueError, "x must have at least one row"),
    ({"y": Y[:-1]}, ValueError, "y must have one value for each of the 100 rows of x, got 99"),
    ({"x": X + 0j}, TypeError, "x must hold real numbers, got complex"),
    ({"y": Y.astype(str)}, TypeError, "y must hold real numbers, got text"),
    ({"y": [None, "1"] * 50}, TypeError, "y must hold real numbers .* got a str"),
    ({"y": iter(Y)}, TypeError, "y must hold real numbers in an array or a list"),
    ({"y": X.astype("M8[D]")}, TypeError, "y must hold real numbers, got dates"),
    ({"x": [10**400] * 100}, ValueError, "x must fit in float64"),
    ({"x": [[1, 2], [3]]}, ValueError, "x must be an array of numbers"),
    (
        {"x": np.ones((100, 2, 1))},
        ValueError,
        r"x must have shape \(n,\) or \(n, d\), got shape \(100, 2, 1\)",
    ),
    ({"x": 3.0}, ValueError, "x must have shape"),
    ({"x": np.broadcast_to(1.0, 2**33)}, ValueError, "x may hold at most 4,294,967,295 values"),
    *[
        ({name: values}, ValueError, f"{name} may hold at most 4,294,967,295 values")
        for name in ("x", "y", "weights", "at")
        for values in (range(2**33), range(2**70), pd.RangeIndex(2**33))
    ],
    *[
        ({"h": h}, ValueError, "h must be a positive, finite number")
        for h in (0, -1.0, np.nan, np.inf)
    ],
    ({"h": 1e-310}, ValueError, "h must be between 1e-300 and 1e\\+300"),
    ({"h": "1"}, TypeError, "h must be a positive number, or a duration .* got '1'"),
    ({"h": [1, 2]}, ValueError, "h must be a single number"),
    ({"kernel": "normal"}, ValueError, "kernel must be one of 'gaussian', .* got 'normal'"),
    ({"kernel": ["gaussian"]}, TypeError, "kernel must be one of"),
    ({"degree": 4}, ValueError, "degree must be a whole number from 0 to 3, got 4"),
    ({"degree": 1.5}, TypeError, "degree must be a whole number"),
    ({"deriv": 2}, ValueError, "deriv must be a whole number from 0 to 1 .the degree.*, got 2"),
]


@pytest.mark.parametrize(("change", "error", "message"), MISTAKES)
def test_a_mistake_is_named(change, error, message, kernel):
    with pytest.raises(error, match=message):
        fs.locpoly(**{"x": X, "y": Y, "h": 9.0, "kernel": kernel, **change})


def test_a_huge_range_of_edges_or_folds_is_refused_before_it_is_written_out():
    with pytest.raises(ValueError, match="bins must list from 2 to 33,554,432 places"):
        fs.regressogram(X, Y, range(2**31))
    with pytest.raises(ValueError, match="folds may hold at most"):
        fs.LocalPolynomial().select(X, Y, folds=range(2**33))


@pytest.mark.parametrize("hour", [astropy.units.hour, pint.Unit("hour")], ids=["astropy", "pint"])
def test_a_unit_is_never_dropped(hour):
    times = X * hour
    calls = {
        "x": [lambda: fs.loclin(times, Y, 9), lambda: fs.knn([times, times], [1, 2], 1)],
        "y": [lambda: fs.loclin(X, times, 9), lambda: SplineRegressor(2).fit(X[:, None], times)],
        "h": [lambda: fs.loclin(X, Y, 9 * hour), lambda: fs.LocalPolynomial([1, 9 * hour])],
        "at": [lambda: fs.loclin(X, Y, 9, at=times), lambda: fs.knn(X, Y, 9, at=3 * hour)],
        "weights": [lambda: fs.loclin(X, Y, 9, weights=xr.DataArray(times))],
        "bins": [lambda: fs.regressogram(X, Y, np.sort(times))],
        "knots": [lambda: fs.spline(X, Y, [3 * hour])],
        "grid": [lambda: fs.select_bandwidth(X, Y, times)],
        "X": [lambda: SplineRegressor(2).fit(X[:, None], Y).predict(times[:, None])],
    }
    calls["at"].append(lambda: fs.loclin(X, Y, 9, at=collections.deque([times[:1]])))
    if hour is astropy.units.hour:  # pint's quantities do not survive in these containers.
        calls["x"].append(lambda: fs.loclin(np.ma.array(times), Y, 9))
        calls["y"].append(lambda: SplineRegressor(2).fit(X[:, None], pd.Series(times)))
    for name, attempts in calls.items():
        for call in attempts:
            with pytest.raises(TypeError, match=f"^{name} must be plain numbers, got a quantity"):
                call()


def test_a_label_or_a_pure_number_is_no_unit():
    noted = xr.DataArray(Y, {"unit": ("row", W)}, ["row"], attrs={"units": "K"})
    for y in noted, Y * astropy.units.one:
        assert np.array_equal(fs.loclin(X, y, 9), fs.loclin(X, Y, 9))


@pytest.mark.parametrize("order", [np.sort, np.array])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("row", [0, 123_457, -1])
def test_one_infinity_among_many_rows_is_found(order, column, row, kernel):
    data = order(np.random.default_rng(0).random((2, 300_001)))
    data[column, row] = np.inf
    with pytest.raises(ValueError, match="must be finite"):
        fs.loclin(*data, 0.01, kernel=kernel)


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (1.5, TypeError), (None, TypeError)])
def test_a_bad_thread_count(n, error):
    with pytest.raises(error, match="n must be"):
        fs.threads(n)


def test_cells_that_hold_more_than_a_number_are_refused_with_a_remedy():
    with pytest.raises(TypeError, match="got a Interval; if it holds categories"):
        fs.loclin(pd.cut(X, 3), Y, 9)
    with pytest.raises(TypeError, match="one to a cell, got a list in one; make a table"):
        fs.loclin(X, pd.Series(np.c_[Y, Y].tolist()), 9)
