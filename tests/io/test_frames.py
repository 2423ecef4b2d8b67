"""pandas and polars in, and the same kind out."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastsmooth as fs
from fastsmooth._core.sample import read_sample

RNG = np.random.default_rng(0)
X, Z, W = RNG.permutation(60).astype(float), RNG.random(60), RNG.integers(1, 4, 60).astype(float)
Y = (X % 7) + 1
FRAME = pd.DataFrame({"x": X, "z": Z, "cost in $ and $": Y, "w": W}, RNG.permutation(60) + 100)
POLARS = pl.DataFrame(FRAME.to_dict("list"))
NAME = FRAME.columns[2]
FUNCTIONS = {
    fs.loclin: 5.0,
    fs.nadaraya_watson: None,
    fs.regressogram: 6,
    fs.knn: 4,
    fs.lowess: 0.4,
    fs.spline: 3,
    fs.reference.loclin: 5.0,
    fs.reference.regressogram: 6,
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_series_comes_back_as_one(function):
    expected = function(X, Y, FUNCTIONS[function], weights=W)
    for frame in FRAME, POLARS:
        found = function(frame["x"], frame[NAME], FUNCTIONS[function], weights=frame["w"])
        assert (type(found), found.name) == (type(frame["x"]), NAME)
        assert np.array_equal(found, expected)
        assert type(function(frame["x"], Y, FUNCTIONS[function])) is np.ndarray
    assert function(X, FRAME[NAME], FUNCTIONS[function]).index.equals(FRAME.index)


@pytest.mark.parametrize("names", [[NAME], [NAME, "w", "z"]])
def test_a_frame_comes_back_as_one(names):
    expected = fs.loclin(X, FRAME[names].to_numpy(), 5)
    found = fs.loclin(FRAME["x"], FRAME[names], 5)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, FRAME.index, names))
    assert fs.loclin(POLARS["x"], POLARS[names], 5).equals(
        pl.DataFrame(expected, names, orient="row")
    )
    assert fs.loclin(X, FRAME[names], 5, at=X[0]).to_dict() == pytest.approx(
        found.iloc[0].to_dict()
    )


def test_results_at_other_points_are_labelled_by_them():
    x, y = FRAME["x"], FRAME[NAME]
    assert fs.loclin(x, y, 5, at=x[:3]).index.equals(FRAME.index[:3])
    pd.testing.assert_index_equal(fs.loclin(x, y, 5, at=[3, 9]).index, pd.Index([3.0, 9], name="x"))
    assert type(fs.loclin(x, y, 5, at=3)) is float
    assert fs.loclin(POLARS["x"], POLARS[NAME], 5, at=[3, 9]).shape == (2,)


@pytest.mark.parametrize("frame", [FRAME, POLARS], ids=["pandas", "polars"])
def test_every_part_of_a_fit_is_labelled(frame):
    smoother = fs.LocalPolynomial([5, 0.3])
    fit = pickle.loads(pickle.dumps(smoother.fit(frame[["x", "z"]], frame[NAME])))
    plain = smoother.fit(np.column_stack([X, Z]), Y)

    def parts(fit):
        return fit.fitted, fit.residuals, fit.leverage, fit.loo_residuals, fit.se(), *fit.interval()

    for found, expected in zip(parts(fit), parts(plain), strict=True):
        assert (found.name, found.to_list()) == (NAME, expected.tolist())
    assert [*fit.predict(deriv=1).columns] == ["x", "z"]
    assert fit.predict(frame[["w", "z", "x"]]).to_list() == pytest.approx(plain.fitted)
    with pytest.raises(ValueError, match="at must have the columns of x"):
        fit.predict(frame[["x", "w"]])
    assert fs.leverage(frame["x"], 5).name == "leverage"


def test_a_labelled_row_is_never_paired_with_other_columns():
    x, row = FRAME[["x", "z"]], pd.Series({"z": 0.3, "x": 9})
    assert fs.loclin(x, Y, [5, 1], at=row) == fs.loclin(x, Y, [5, 1], at=[9, 0.3])
    assert fs.loocv(x, Y, row[::-1]) == fs.loocv(x, Y, [9, 0.3])
    for function in fs.loclin, fs.loocv:
        with pytest.raises(ValueError, match="h must follow the columns of x"):
            function(x, Y, row)


def test_labels_reach_a_plot_as_plain_text():
    plt.switch_backend("agg")
    ax = fs.Lowess().fit(FRAME["x"].rename(r"$\nonsense$"), FRAME[NAME]).plot()
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\nonsense$", NAME)
    assert not ax.yaxis.label.get_parse_math()
    plt.close("all")


HOLES = {
    **{
        dtype: lambda values, dtype=dtype: pd.Series(values).astype(dtype)
        for dtype in ("Int64", "UInt8", "Float32", "category", "Sparse[float]")
    },
    "pd.NA in a list": lambda values: [pd.NA if value is None else value for value in values],
    "NaT among objects": lambda values: pd.Series(
        [value or pd.NaT for value in values], dtype=object
    ),
    "an index": lambda values: pd.Index(values, "Int64"),
    "an extension array": lambda values: pd.array(values, "Int64"),
    "a frame": lambda values: pd.DataFrame({"a": pd.array(values, "Int64")}),
    **{
        f"polars {dtype}": lambda values, dtype=dtype: pl.Series(values).cast(dtype)
        for dtype in (pl.Int8, pl.Float32, pl.Decimal(9, 2))
    },
    "a polars frame": lambda values: pl.DataFrame({"a": values}),
}


@pytest.mark.parametrize("container", HOLES)
@pytest.mark.parametrize("column", ["x", "y", "weights"])
def test_any_missing_value_takes_the_row_out(container, column):
    data = {"x": X + 1, "y": Y, "weights": W}
    data[column] = [None if k % 9 == 0 else int(value) for k, value in enumerate(data[column])]
    expected = fs.loclin(h=5, **data)
    found = fs.loclin(h=5, **{**data, column: HOLES[container](data[column])})
    assert np.array_equal(np.ravel(found), expected, equal_nan=True)


@pytest.mark.parametrize("series", [lambda values: pd.Series(values, dtype="Int64"), pl.Series])
def test_huge_integers_with_holes_keep_their_digits(series):
    x = series([None, *(2**62 + int(value) for value in X[1:])])
    expected = fs.loclin([None, *X[1:]], Y, 2)
    assert fs.loclin(x, Y, 2) == pytest.approx(expected, nan_ok=True)
    assert fs.loclin(x, Y, 2, at=x[:4]) == pytest.approx(expected[:4], nan_ok=True)


@pytest.mark.parametrize("frame", [FRAME, POLARS], ids=["pandas", "polars"])
def test_floats_are_not_copied(frame):
    rows = read_sample(frame["x"], frame[NAME], frame["w"]).rows
    assert all(
        map(
            np.shares_memory,
            rows,
            (frame[name].to_numpy() for name in ("x", NAME, "w")),
            strict=True,
        )
    )


@pytest.mark.parametrize("name", ["y", "weights", "folds"])
def test_different_indexes_are_never_paired_by_position(name):
    data = {"x": FRAME["x"], "y": FRAME[NAME], "weights": FRAME["w"], "folds": FRAME["w"]}
    with pytest.raises(ValueError, match=f"x and {name} must have the same index"):
        fs.LocalPolynomial().select(**{**data, name: data[name].sort_index()})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (FRAME.assign(z="a"), "column 'z' of x must hold real numbers.* 'a'; convert it"),
        (POLARS.with_columns(z=pl.lit("a")), "column 'z' of x must hold real numbers"),
        (pd.Series(["a", "b"] * 30, name="arm", dtype="category"), "'arm' of x .* a fit for each"),
        (pl.Series("arm", ["a", "b"] * 30, pl.Enum(["a", "b"])), "'arm' of x .* a fit for each"),
        (pd.Series(X.astype(str), name="dose"), "'dose' of x .* pandas.to_numeric"),
        (pd.Index(["1/2/2024"] * 60, name="day"), "'day' of x .* pandas.to_datetime"),
        (pl.DataFrame({"pair": np.ones((60, 2))}), "column 'pair' has the type Array"),
        (POLARS.lazy(), "collect"),
    ],
)
def test_what_is_not_numbers_is_named(x, message):
    with pytest.raises(TypeError, match=message):
        fs.loclin(x, Y, 5)


@pytest.mark.parametrize("frame", [FRAME.assign(z="a"), POLARS.with_columns(z=pl.lit("a"))])
def test_text_in_y_or_the_weights_is_named_too(frame):
    for y in frame["z"], frame[["x", "z"]]:
        with pytest.raises(TypeError, match="column 'z' of y must hold real numbers"):
            fs.loclin(X, y, 5)
    with pytest.raises(TypeError, match="column 'z' of weights must hold real numbers"):
        fs.loclin(X, Y, 5, weights=frame["z"])


def test_polars_gets_null_where_there_is_no_value():
    x, y = pl.Series([None, *X[1:]]), POLARS[NAME]
    fit = fs.LocalPolynomial(5).fit(x, y)
    frame = fs.loclin(x, POLARS[[NAME, "z"]], 5)
    for found in fs.knn(x, y, 3), frame["z"], fit.residuals, fit.leverage, *fit.interval():
        assert found.is_null().arg_true().to_list() == [0]
    assert fit.predict([9, 1e6]).is_null().to_list() == [False, True]


def test_a_polars_array_column_is_many_series_or_several_columns():
    table, x = np.column_stack([Y, Z]), [None, *X[1:]]
    found = fs.loclin(x, pl.Series("pair", table), 5)
    assert (found.name, found.dtype) == ("pair", pl.Array(pl.Float64, 2))
    assert found[0].to_list() == [None, None]
    assert np.array_equal(found.to_numpy()[1:], fs.loclin(x, table, 5)[1:])
    slopes = fs.locpoly(pl.Series("pair", table), pl.Series(X), 5, deriv=1)
    assert slopes.columns == ["pair[0]", "pair[1]"]
    assert np.array_equal(slopes, fs.locpoly(table, X, 5, deriv=1))


@pytest.mark.parametrize("sites", ["a", "ab"])
def test_the_recipe_for_groups_takes_any_number_of_them(sites):
    table = FRAME.assign(site=np.resize([*sites], 60), y=Y).set_axis([0, 1, 2] * 20)
    by_site = table.assign(x=X // 2).set_index("x").groupby("site")["y"]
    table["fit"] = by_site.transform(lambda y: fs.loclin(y.index, y, 5)).to_numpy()
    at_site = (table["site"] == "a").to_numpy()
    assert np.array_equal(table["fit"][at_site], fs.loclin(X[at_site] // 2, Y[at_site], 5))
