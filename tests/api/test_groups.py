"""With `by`, each group gets what it would get alone, whichever route fits it."""

import enum
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastsmooth as fs
from fastsmooth._api import groups

CURVES = {
    "narrow": partial(fs.loclin, h=0.01),
    "wide": partial(fs.loclin, h=0.3),
    "slopes": partial(fs.locpoly, h=0.2, degree=3, deriv=1, kernel="tricube"),
    "means": partial(fs.nadaraya_watson, h=0.1, kernel="boxcar"),
    "varying": partial(fs.loclin, h=lambda t: 0.03 + 0.05 * t * t, kernel="epanechnikov"),
    "automatic": fs.loclin,
    "automatic slopes": partial(fs.locpoly, deriv=1),
    "automatic parabola": partial(fs.locpoly, degree=2, kernel="biweight"),
    "lowess": fs.lowess,
    "plain lowess": partial(fs.lowess, span=0.2, degree=2, iterations=0),
    "knn": partial(fs.knn, k=4),
    "bins": partial(fs.regressogram, bins=7),
    "edges": partial(fs.regressogram, bins=[0.1, 0.25, 0.5, np.inf]),
    "spline": partial(fs.spline, knots=3),
    "many knots": partial(fs.spline, knots=25),
    "given knots": partial(fs.spline, knots=[0.2, 0.5, 1.5]),
    "automatic knn": fs.knn,
}
SIZES = [1, 2, 3, 5, 9, 17, 40, 60, 100, 100, 130, 300, 700, 3200]


def mixed_groups(seed, has_holes):
    """Shuffled groups of many sizes, with even, tied, gapped and skewed x and several noises."""
    rng, parts = np.random.default_rng(seed), []
    for label, n in enumerate(rng.permutation(SIZES + SIZES[:-2])):
        u, noise = np.sort(rng.random(n)), rng.normal(0, 0.3, n)
        x = [u, np.linspace(0, 1, n), u.round(1), u + (u > 0.7), u**4][rng.integers(5)]
        y = [noise, noise.cumsum() / 3, noise**3 * 9, noise + np.sin(np.arange(n))][label % 4]
        y = 1.0 * (noise > 0) if label % 7 == 6 else y + np.sin(5 * x)
        parts.append([x, y, rng.lognormal(size=n), np.full(n, label)])
    x, y, w, labels = rng.permutation(np.hstack(parts), axis=1)
    if has_holes:
        y[(rng.random(len(y)) < 0.1) | ((abs(x - 0.4) < 0.1) & (labels % 2 == 0))] = np.nan
        x[::97], w[::53], labels[::89], y[labels == 3] = np.nan, 0, np.nan, np.nan
    return x, y, w if has_holes else None, labels


def alone(curve, x, y, w, rows, at=None):
    try:
        return curve(x[rows], y[rows], weights=None if w is None else w[rows], at=at)
    except ValueError as error:
        if "must leave a row" not in str(error) and "k must be at most" not in str(error):
            raise
        return np.nan


@pytest.mark.parametrize("at", [None, np.array([0.7, np.nan, -0.1, 0.33, 1.2, 0.33])])
@pytest.mark.parametrize("has_holes", [False, True])
@pytest.mark.parametrize("name", CURVES)
def test_each_group_gets_what_it_would_alone(name, has_holes, at):
    x, y, w, labels = mixed_groups(len(name), has_holes)
    found = CURVES[name](x, y, weights=w, at=at, by=labels)
    tolerance = 1e-6 if "automatic" in name else 1e-8  # A choice magnifies the order of sums.
    for column, label in enumerate(np.unique(labels[labels == labels])):
        own = found[labels == label] if at is None else found[:, column]
        expected = alone(CURVES[name], x, y, w, labels == label, at)
        np.testing.assert_allclose(own, expected, tolerance, tolerance, err_msg=str(label))
    assert at is not None or np.isnan(found[np.isnan(labels)]).all()


@pytest.mark.parametrize("name", [name for name in CURVES if "automatic" not in name])
@pytest.mark.parametrize("at", [None, [0.5, 0.2]])
def test_the_reference_agrees(name, at):
    rng, curve = np.random.default_rng(1), CURVES[name]
    x, y, labels = rng.random(150), rng.normal(size=150), rng.choice([*"abc"], 150)
    y[::11] = np.nan
    naive = getattr(fs.reference, getattr(curve, "func", curve).__name__)
    expected = naive(x, y, at=at, by=labels, **getattr(curve, "keywords", {}))
    np.testing.assert_allclose(curve(x, y, at=at, by=labels), expected, 1e-7, 1e-7)


@pytest.mark.parametrize("name", ["narrow", "wide", "automatic", "lowess", "knn", "bins", "spline"])
def test_ordinary_small_groups_never_go_alone(name, monkeypatch):
    rng = np.random.default_rng(2)
    x, labels = rng.random(30_000), rng.integers(300, size=30_000)
    y = np.sin(5 * x) + rng.normal(size=len(x))
    monkeypatch.setattr(groups, "apply_in_memory", None)
    with fs.threads(1):
        on_one_thread = CURVES[name](x, y, by=labels)
    assert np.isfinite(on_one_thread).all()
    np.testing.assert_array_equal(CURVES[name](x, y, by=labels), on_one_thread)


X, Y = np.arange(12.0) // 3, np.arange(12.0) ** 2
Arm = enum.Enum("Arm", "CONTROL TREATED")
TEXT = ["b", "a", None] * 4
LABELS = {
    "list": TEXT,
    "NaN among text": ["b", "a", np.nan] * 4,
    "objects": np.array(TEXT, object),
    "masked": np.ma.masked_equal([7, -2, 0] * 4, 0),
    "far apart": np.ma.masked_equal(np.array([2**64 - 1, 1, 0] * 4, np.uint64), 0),
    "floats": np.array([0.5, -np.inf, np.nan] * 4),
    "dates": np.array(["2021", "2020", "NaT"] * 4, "M8[D]"),
    "pandas text": pd.Series(TEXT),
    "pandas index": pd.Index(TEXT),
    "pandas integers": pd.array([2, 1, None] * 4, "Int64"),
    "categories": pd.Categorical(["a", "z", None] * 4, ["unused", "z", "a"]),
    "polars text": pl.Series(TEXT),
    "polars categories": pl.Series(TEXT, dtype=pl.Categorical),
    "polars enum": pl.Series(["a", "z", None] * 4, dtype=pl.Enum(["z", "a"])),
    "polars flags": pl.Series([True, False, None] * 4),
    "polars integers": pl.Series([2**60 + 1, 2**60, None] * 4),
    "NumPy text": np.array(["b", "a", np.nan] * 4, np.dtypes.StringDType(na_object=np.nan)),
    "polars nanoseconds": pl.Series(np.array([1002, 1001, "NaT"] * 4, "M8[ns]")),
    "Arrow integers": pa.array([2**60 + 1, 2**60, None] * 4),
    "enum": [Arm.TREATED, Arm.CONTROL, None] * 4,
    "tuples": [("u", label) for label in TEXT],
    "rows": [[1.0, label] for label in [2, 1, np.nan] * 4],
    "two lists": [["u"] * 12, TEXT],
    "two series": [pd.Series([2, 1, 1] * 4), pd.Series(["a", "b", None] * 4)],
    "table": np.array([[1, 2], [1, 1], [np.nan, 1]] * 4),
    "pandas frame": pd.DataFrame({"site": 1, "arm": TEXT}),
    "polars frame": pl.DataFrame({"site": [1] * 12, "arm": TEXT}),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_every_kind_give_the_same_groups_in_order(kind):
    first, second = (fs.loclin(X[k::3], Y[k::3], 1.0) for k in (1, 0))
    found = fs.loclin(X, Y, 1.0, by=LABELS[kind]).reshape(4, 3)
    np.testing.assert_allclose(found, np.column_stack([second, first, np.full(4, np.nan)]))
    np.testing.assert_allclose(
        fs.loclin(X, Y, 1.0, by=LABELS[kind], at=range(4)).T, [first, second]
    )


def test_columns_are_named_by_their_labels():
    table = pd.DataFrame(
        {"x": X, "y": Y, "site": [*"ab"] * 6, "arm": [1, 2, 3] * 4}, [*"abcdefghijkl"]
    )
    x, y = table["x"], table["y"]
    assert fs.loclin(x, y, 1.0, by=table["site"]).index.equals(table.index)
    wide = fs.loclin(x, y, 1.0, by=table["site"], at=[1, 2])
    assert (wide.columns.name, [*wide.columns], [*wide.index]) == ("site", ["a", "b"], [1, 2])
    assert fs.loclin(x, y, 1.0, by=table["site"], at=1).to_dict() == wide.loc[1].to_dict()
    crossed = fs.loclin(x, y, 1.0, by=table[["site", "arm"]], at=[1]).columns
    assert (crossed.names, crossed[1], len(crossed)) == (["site", "arm"], ("a", 2), 6)
    frame = pl.DataFrame(table.to_dict("list"))
    wide = fs.loclin(frame["x"], frame["y"], 1.0, by=frame["site", "arm"], at=[1])
    assert wide.columns[:2] == ["a, 1", "a, 2"]
    assert fs.loclin(frame["x"], frame["y"], 1.0, by=TEXT).null_count() == 4


def test_several_series_and_several_columns():
    rng = np.random.default_rng(3)
    x, y, labels = rng.random((200, 2)), rng.normal(size=(200, 3)), rng.integers(2, size=200)
    y[:, 2], y[::9, 1] = np.nan, np.nan
    for own, deriv in (x[:, 0], 0), (x, 0), (x, 1):
        curve = partial(fs.locpoly, h=0.3, deriv=deriv)
        at_rows, at_points = curve(own, y, by=labels), curve(own, y, by=labels, at=own[:5])
        for label in 0, 1:
            rows = labels == label
            np.testing.assert_allclose(at_rows[rows], curve(own[rows], y[rows]), atol=1e-9)
            expected = curve(own[rows], y[rows], at=own[:5])
            np.testing.assert_allclose(at_points[:, label], expected, atol=1e-9)


@pytest.mark.parametrize(("step", "h"), [("1s", "3s"), ("1s", None), ("7ns", "20ns")])
def test_groups_of_times_years_apart_keep_their_digits(step, h):
    rng = np.random.default_rng(4)
    starts = pd.to_datetime(["1990", "2020", "2021"]).as_unit("ns").tz_localize("UTC")
    x = starts.repeat(60) + np.tile(np.arange(60), 3) * pd.Timedelta(step)
    y, labels = np.sin(np.arange(180) / 4) + rng.normal(0, 0.2, 180), np.arange(180) // 60
    expected = [fs.locpoly(x[labels == k], y[labels == k], h, deriv=1) for k in range(3)]
    np.testing.assert_allclose(fs.locpoly(x, y, h, deriv=1, by=labels), np.ravel(expected), 1e-8)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"by": "site"}, ValueError, "pass the column itself"),
        ({"by": [1, 2]}, ValueError, "a label for each of the 12 rows"),
        ({"by": [1, "a"] * 6}, TypeError, "labels of one kind"),
        ({"by": pd.Series(X, X)}, ValueError, "same index"),
        ({"by": [pd.Series(X), pd.Series(X, X)]}, ValueError, "same index"),
        ({"by": da.from_array(X)}, TypeError, "by cannot work on Dask"),
        ({"by": X, "deriv": 2}, ValueError, "deriv"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fs.locpoly(X, pd.Series(Y), 1.0, **options)


def test_runs_of_text_end_at_a_missing_label():
    labels = np.array(["a", np.nan, "b"], np.dtypes.StringDType(na_object=np.nan)).repeat(20)
    found = fs.loclin(np.arange(60), np.arange(60) // 20, 100.0, by=labels, at=1)
    np.testing.assert_allclose(found, [0, 2])


def test_a_series_too_short_for_k_is_nan():
    sparse = np.where(np.arange(12) < 2, 1.0, np.nan)
    found = fs.knn(X, np.column_stack([sparse, Y]), 3, by=[0, 1] * 6)
    np.testing.assert_array_equal(found.T, [np.full(12, np.nan), fs.knn(X, Y, 3, by=[0, 1] * 6)])


def test_huge_unsigned_x_keep_their_digits():
    x = np.uint64(2**63) + np.array([0, 1, 10**17, 10**17 + 1], np.uint64)
    np.testing.assert_allclose(fs.loclin(x, [1, 2, 3, 4], 1.0, by=[0, 0, 1, 1]), [1, 2, 3, 4])


def test_nanoseconds_that_no_window_needs_are_still_batched(monkeypatch):
    rng = np.random.default_rng(5)
    x, y = rng.integers(0, 3 * 10**16, 400).astype("M8[ns]"), rng.normal(size=400)
    expected = [fs.loclin(x[k::4], y[k::4], "30D") for k in range(4)]
    monkeypatch.setattr(groups, "apply_in_memory", None)
    found = fs.loclin(x, y, "30D", by=np.arange(400) % 4)
    np.testing.assert_allclose(found.reshape(-1, 4).T, expected, atol=1e-9)


def test_too_many_values_are_refused_at_once():
    x = np.arange(100_000.0)
    with pytest.raises(ValueError, match="leave out at"):
        fs.loclin(x, x, 1.0, at=x, by=x)


def test_no_label_at_all_gives_no_curve():
    assert np.isnan(fs.loclin(X, Y, 1.0, by=[None] * 12)).all()
    assert fs.loclin(X, Y, 1.0, by=[None] * 12, at=[1]).shape == (1, 0)
