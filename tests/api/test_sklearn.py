"""The scikit-learn regressors."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastsmooth as fs
from fastsmooth import sklearn as regressors

RNG = np.random.default_rng(0)
X, W = RNG.lognormal(size=(150, 1)), RNG.uniform(0.5, 2, 150)
Y = np.log(X[:, 0]) + 0.1 * RNG.normal(size=150)
GRIDS = {
    "LocalPolynomial": ("h", [1e-4, 0.1]),
    "Regressogram": ("bins", [2, 50]),
    "NearestNeighbors": ("k", [90, 3]),
    "Lowess": ("span", [1.0, 0.1]),
    "Spline": ("knots", [0, 6]),
}


def regressor(name, **parameters):
    return getattr(regressors, f"{name}Regressor")(**parameters)


def is_excused(result, name):
    """Lowess and Spline refuse several columns, and a precision weight is not a repeated row."""
    error, refusals = result["exception"], []
    while error is not None:
        refusals.append("takes one column of x" in str(error))
        error = error.__cause__ or error.__context__
    one_column = name in ("Lowess", "Spline") and any(refusals)
    return one_column or "sample_weight_equivalence" in result["check_name"]


@pytest.mark.parametrize("name", GRIDS)
def test_scikit_learn_s_own_checks(name):
    results = check_estimator(regressor(name), on_fail=None, on_skip=None)
    failed = [
        result
        for result in results
        if result["status"] == "failed" and not is_excused(result, name)
    ]
    assert not failed
    assert sum(result["status"] == "passed" for result in results) > 15


@pytest.mark.parametrize("name", GRIDS)
def test_it_is_its_smoother(name):
    parameter, (_, value) = GRIDS[name]
    fitted = regressor(name, **{parameter: value}).fit(pd.DataFrame(X), Y, sample_weight=W)
    assert fitted.smoother_ == getattr(fs, name)(value)
    assert np.array_equal(fitted.predict(X), fitted.smoother_.fit(X, Y, weights=W).fitted)


@pytest.mark.parametrize("name", GRIDS)
def test_a_parallel_search_over_a_pipeline_has_no_nan(name):
    parameter, values = GRIDS[name]
    pipeline = make_pipeline(StandardScaler(), regressor(name))
    grid = {f"{name.lower()}regressor__{parameter}": values}
    search = GridSearchCV(pipeline, grid, n_jobs=2, error_score="raise").fit(X, Y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_score_ > 0.8


def test_an_empty_window_gets_the_fit_at_the_nearest_row_that_took_part():
    x, y = [[0, 0], [0, 1], [10, 500], [9, 0]], [1, 3, 8, 100]
    fitted = regressors.LocalPolynomialRegressor([0.1, 10], 0).fit(x, y, [1, 1, 1, 0])
    assert fitted.predict([[8, 0], [-5, 0]]) == pytest.approx(fitted.fit_.fitted[[2, 0]])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_dates_in_any_unit(table):
    days = np.arange(150).astype("M8[D]")
    early, whole = (
        {"t": days[:100].astype("M8[ns]"), "w": W[:100]},
        {"t": days.astype("M8[ms]"), "w": W},
    )
    fitted = regressors.LocalPolynomialRegressor(["2D", 100]).fit(table(early), Y[:100])
    expected = fs.loclin(np.column_stack([range(100), W[:100]]), Y[:100], [2, 100])
    assert fitted.predict(table(whole))[[5, -1]] == pytest.approx(expected[[5, -1]])


@pytest.mark.parametrize(
    ("number", "y"), [(1.0, [[1, 2], [3, 4]]), (1.0, [1, 2, np.nan, 4]), (np.nan, [1, 2, 3, 4])]
)
def test_a_frame_with_dates_is_checked_too(number, y):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=4), "number": [0, 1, 2, number]})
    with pytest.raises(ValueError, match=r"1d array|NaN"):
        regressors.LocalPolynomialRegressor(["7D", 1.0]).fit(X, y)


@pytest.mark.parametrize("name", GRIDS)
def test_weights_are_taken_as_its_own_regressors_take_them(name):
    parameter, (_, value) = GRIDS[name]
    estimator = regressor(name, **{parameter: "9D" if parameter == "h" else value})
    days, shuffled = pd.DataFrame({"day": np.arange(150).astype("M8[D]")}), RNG.permutation(150)
    expected = estimator.fit(days, Y, W).predict(days)
    assert np.array_equal(estimator.fit(days, Y, pd.Series(W, shuffled)).predict(days), expected)
    assert estimator.fit(days, Y, 2.0).predict(days) == pytest.approx(
        estimator.fit(days, Y).predict(days)
    )


def test_periods_and_text_are_dates_and_other_text_is_named():
    days = pd.period_range("2024", periods=150, freq="D")
    for column in days, days.astype(str):
        X = pd.DataFrame({"day": column})
        found = regressors.LocalPolynomialRegressor("2D").fit(X, Y).predict(X)
        assert found == pytest.approx(fs.loclin(range(150), Y, 2))
    with pytest.raises(TypeError, match="column 'arm' of X must hold real numbers"):
        regressors.SplineRegressor().fit(pd.DataFrame({"arm": ["a"] * 150}), Y)


def test_numbers_written_as_text_are_read_as_scikit_learn_reads_them():
    text, model = pd.DataFrame({"x": X[:, 0].astype(str)}), regressor("LocalPolynomial", h=1.0)
    assert model.fit(text, Y).predict(text) == pytest.approx(fs.loclin(X, Y, 1.0))


@pytest.mark.parametrize("dtype", [str, object])
def test_an_array_may_hold_dates_as_text_or_objects(dtype):
    days = np.datetime64("2024-01-01") + np.arange(150)[:, None]
    given, model = days.astype(dtype), regressor("LocalPolynomial", h="9D")
    assert model.fit(given, Y).predict(given) == pytest.approx(fs.loclin(days, Y, "9D"))


def test_the_classifier_passes_the_checks_that_one_feature_allows():
    results = check_estimator(regressors.LocalPolynomialClassifier(), on_fail=None, on_skip=None)
    failed = [result for result in results if result["status"] == "failed"]
    assert [result for result in failed if not is_excused(result, "Spline")] == []
    assert len(results) - len(failed) > 10


def test_the_classifier_gives_the_binomial_fit_s_chances():
    model = regressors.LocalPolynomialClassifier().fit(X, np.where(Y > 0.2, "high", "low"))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], fs.loclin(X[:, 0], Y <= 0.2))
    classes = np.digitize(Y, [-0.5, 0.5])
    assert model.fit(X, classes).score(X, classes) > 0.85
    np.testing.assert_allclose(model.predict_proba([[0.1], [1], [1e9]]).sum(axis=1), 1)
