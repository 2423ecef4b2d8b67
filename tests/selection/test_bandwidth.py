"""Choosing the bandwidth: from a grid, by search, by degrees of freedom and by folds."""

import pickle

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.designs import DESIGNS

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(300), RNG.normal(size=300)
Y = np.sin(9 * X) + 0.3 * NOISE
GRID = [0.03, 0.3, 0.0004, 0.01, 0.03]
CRITERIA = "auto", "aicc", "loocv", "gcv", "cp"
at_an_end = pytest.mark.filterwarnings("ignore:the best h is the")


@pytest.mark.parametrize("criterion", CRITERIA[1:])
def test_a_grid_keeps_its_order_and_gets_the_fits_scores(criterion):
    chosen = fs.LocalPolynomial(degree=0).select(X, Y, GRID, criterion=criterion, weights=1 + X)
    fits = [fs.LocalPolynomial(h, 0).fit(X, Y, weights=1 + X) for h in GRID]
    assert fits[2].df > 150 > fits[3].df  # so Cp takes its variance from h = 0.01
    expected = [
        fit.cp(fits[3].sigma2) if criterion == "cp" else getattr(fit, criterion) for fit in fits
    ]
    assert chosen.grid.tolist() == GRID
    assert chosen.scores == pytest.approx(expected, rel=1e-9)
    assert chosen.df == pytest.approx([fit.df for fit in fits], rel=1e-9)
    assert chosen.smoother == fs.LocalPolynomial(GRID[np.argmin(expected)], 0)
    assert chosen.best == chosen.smoother.h


def test_select_bandwidth_is_a_float_and_a_selection():
    h = fs.select_bandwidth(X, Y, GRID)
    for same in h, pickle.loads(pickle.dumps(h)):
        assert isinstance(same, fs.Selection)
        assert (same, same.best, repr(same), f"{same:.1f}") == (0.03, 0.03, "0.03", "0.0")
        assert np.array_equal(fs.loclin(X, Y, same), fs.loclin(X, Y, 0.03))


@pytest.mark.parametrize(
    ("grid", "end"), [([0.5, 0.1, 0.2], "smallest"), ([0.002, 0.004], "largest")]
)
def test_the_best_at_an_end_of_the_grid_warns(grid, end):
    for select in fs.select_bandwidth, fs.LocalPolynomial().select:
        with pytest.warns(UserWarning, match=f"the best h is the {end} of the grid") as caught:
            select(X, Y, grid)
        assert caught[0].filename == __file__


def test_equal_scores_go_to_the_smoothest():
    x = np.repeat([0.0, 1, 2, 3], 30)
    chosen = fs.select_bandwidth(
        x, x % 2 + 0.1 * NOISE[:120], [0.1, 0.9, 0.5, 5], kernel="epanechnikov", criterion="aicc"
    )
    assert chosen == 0.9


@at_an_end
@pytest.mark.parametrize("design", ["uniform", "regular", "lognormal", "ties", "outlier"])
@pytest.mark.parametrize("criterion", ["auto", "gcv"])
@pytest.mark.parametrize("n", [400, 30_000])
def test_search_finds_the_least_score_to_half_a_percent(design, criterion, n):
    rng = np.random.default_rng(n)
    x = DESIGNS[design](rng, n)
    y = np.sin(9 * x.argsort().argsort() / n) + 0.3 * rng.normal(size=n)
    chosen = fs.select_bandwidth(x, y, criterion=criterion)
    grid = np.append(chosen * np.geomspace(0.01, 100, 41), [chosen * 0.99, chosen * 1.01])
    assert (
        chosen.scores.min()
        <= fs.select_bandwidth(x, y, grid, criterion=criterion).scores.min() + 1e-9
    )
    assert np.all(np.diff(chosen.grid) > 0)


@pytest.mark.parametrize("n", [2000, 200_000])
@pytest.mark.parametrize(("ripple", "resolved"), [(0.1, False), (0.6, True)])
def test_search_finds_the_lower_of_two_minima(n, ripple, resolved):
    rng = np.random.default_rng(1)
    x = rng.random(n)
    y = 3 * np.sin(6 * x) + ripple * np.sin(x * n / 10) + rng.normal(size=n)
    assert (fs.select_bandwidth(x, y, criterion="aicc") < 20 / n) == resolved


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("unit", "origin", "y_unit"), [(1e-9, 0, 1e200), (1e200, 0, 1e-200), (86400, 1.7e9, 1)]
)
def test_the_choice_follows_the_units(unit, origin, y_unit, criterion):
    moved = fs.select_bandwidth(origin + unit * X, y_unit * Y, criterion=criterion)
    assert moved / unit == pytest.approx(fs.select_bandwidth(X, Y, criterion=criterion), rel=1e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_far_outlier_does_not_derail_the_search(criterion):
    found = fs.select_bandwidth(np.append(X, 1e12), np.append(Y, 0.5), criterion=criterion)
    assert found == pytest.approx(fs.select_bandwidth(X, Y, criterion=criterion), rel=0.05)


@at_an_end
def test_auto_counts_repeated_rows_once_in_several_columns():
    x, y = np.column_stack([X, X[::-1]]), NOISE.copy()
    x[:2], y[:2] = 0.5, (1, 2)  # tied in x only, so they count twice
    for again, counted in (
        (slice(0), 300),
        (slice(5, 25), 300),
        (slice(1, 2), 301),
        (slice(None), 300),
    ):
        data = np.concatenate([x, x[again]]), np.append(y, y[again])
        fit = fs.LocalPolynomial(0.1).fit(*data)
        expected = np.log(fit.mse) + (counted + fit.df) / (counted - fit.df - 2)
        assert fs.select_bandwidth(*data, [0.1]).scores == pytest.approx([expected], abs=1e-11)


@pytest.mark.parametrize("df", [4.5, 10, 200])
def test_df_is_met(df, degree):
    for name in "gaussian", "tricube":
        chosen = fs.LocalPolynomial(degree=degree, kernel=name).select(X, Y, df=df)
        assert chosen.smoother.fit(X, Y).df == pytest.approx(df, rel=1e-6)


def test_df_reports_aicc():
    by_auto = fs.LocalPolynomial().select(X, Y, GRID, df=12, criterion="auto")
    by_aicc = fs.LocalPolynomial().select(X, Y, GRID, df=12, criterion="aicc")
    assert np.array_equal(by_auto.scores, by_aicc.scores)


def test_df_at_its_limits_in_steps_and_from_a_grid():
    for df in 2, 300:
        assert fs.LocalPolynomial().select(X, Y, df=df).smoother.fit(X, Y).df == pytest.approx(df)
    stepped = fs.LocalPolynomial(kernel="boxcar").select(X, Y, df=10)
    assert stepped.smoother.fit(X, Y).df == pytest.approx(10, rel=1e-2)
    assert fs.LocalPolynomial().select(X, Y, GRID, df=12).best == 0.03
    with pytest.warns(UserWarning, match="the largest of the grid"):
        assert fs.LocalPolynomial().select(X, Y, GRID, df=2).best == 0.3


@at_an_end
@pytest.mark.parametrize("name", ["gaussian", "epanechnikov"])
def test_folds_score_by_leaving_out_each_label(name):
    labels = np.array([*"abcd"])[(4 * X).astype(int)]
    y, w, expected = np.append(np.nan, Y[1:]), 1 + X, []
    for h in GRID:
        errors = np.zeros(300)
        for held in labels == np.unique(labels)[:, None]:
            x_left, y_left, w_left = (column[1:][~held[1:]] for column in (X, y, w))
            predicted = fs.reference.loclin(
                x_left, y_left, h, at=X[held], kernel=name, weights=w_left
            )
            nearest = y_left[np.abs(X[held, None] - x_left).argmin(axis=1)]
            errors[held] = y[held] - np.where(np.isnan(predicted), nearest, predicted)
        expected.append(np.average(errors[1:] ** 2, weights=w[1:]))
    chosen = fs.LocalPolynomial(kernel=name).select(X, y, GRID, weights=w, folds=labels.tolist())
    assert chosen.scores == pytest.approx(expected, rel=1e-7)


@at_an_end
def test_folds_on_many_rows():
    x, y = np.random.default_rng(4).random((2, 30_000))
    labels, errors = np.arange(30_000) % 2 == 1, np.empty(30_000)
    for held in labels, ~labels:
        errors[held] = y[held] - fs.loclin(x[~held], y[~held], 3e-4, at=x[held], kernel="gaussian")
    chosen = fs.LocalPolynomial().select(x, y, [3e-4, 1e-6, 1e3], folds=labels)
    assert chosen.scores[0] == pytest.approx(np.mean(errors**2))
    assert chosen.best == 1e3


def test_one_huge_y_far_away_does_not_hide_the_others():
    found = fs.select_bandwidth(np.append(X, 1e6), np.append(Y, 1e15))
    assert found == pytest.approx(fs.select_bandwidth(X, Y), rel=0.25)
    found = fs.select_bandwidth(np.append(X, 1e6), np.append(Y, 1e15), criterion="aicc")
    assert found == pytest.approx(fs.select_bandwidth(X, Y, criterion="aicc"), rel=0.05)


def test_a_fold_for_each_row_is_loocv():
    by_folds = fs.LocalPolynomial().select(X, Y, folds=range(300))
    assert by_folds.best == fs.select_bandwidth(X, Y, criterion="loocv")


def test_folds_resist_correlated_noise():
    x, rng = np.linspace(0, 1, 3000), np.random.default_rng(3)
    truth = np.sin(6 * x)
    y = truth + np.convolve(rng.normal(size=3009), np.full(10, 0.1), "valid")
    plain = fs.LocalPolynomial().select(x, y, criterion="aicc")
    blocked = fs.LocalPolynomial().select(x, y, folds=np.arange(3000) // 60 % 5)
    plain_error, blocked_error = (
        np.std(s.smoother.fit(x, y).fitted - truth) for s in (plain, blocked)
    )
    assert blocked_error < plain_error / 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"criterion": "bic"}, ValueError, "criterion must be one of 'auto'"),
        ({"grid": []}, ValueError, "grid must list one or more"),
        ({"grid": 20}, ValueError, "grid must list one or more candidates, got 20"),
        ({"grid": [0.1, 0]}, ValueError, "each value of grid must be a positive"),
        ({"grid": [0.1, None]}, ValueError, "each value of grid must be a positive"),
        ({"grid": ["a"]}, TypeError, "each value of grid must be a positive number"),
        ({"df": 1.5}, ValueError, "df must be at least 2 .* got 1.5"),
        ({"df": 301}, ValueError, "df must be at most 300 .* got 301"),
        ({"df": np.nan}, ValueError, "df must be a positive"),
        ({"folds": 5}, ValueError, "folds must have a label for each of the 300 rows"),
        ({"folds": np.zeros(300)}, ValueError, "at least two labels"),
        ({"folds": [np.nan, 1, 2] * 100}, ValueError, "a missing one"),
        ({"folds": [None, "a"] * 150}, ValueError, "a missing one"),
        ({"folds": [1, "a"] * 150}, TypeError, "labels of one kind"),
        ({"folds": [np.nan, "a", "b"] * 100}, ValueError, "a missing one"),
        ({"folds": [([0, 1], [2]), ([2], [0, 1])]}, ValueError, "a label for each"),
        ({"folds": X > 0.5, "criterion": "gcv"}, ValueError, "leave out criterion='gcv'"),
        ({"folds": X > 0.5, "df": 5}, ValueError, "only one of them"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        fs.LocalPolynomial().select(X, Y, **options)
