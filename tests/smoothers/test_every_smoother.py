"""What the regressogram, k-NN, LOWESS and the spline share: awkward input, fits and searches."""

import pickle

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.compiled import SORT

RNG = np.random.default_rng(0)
X, NOISE, W = RNG.random(300), RNG.normal(size=300), RNG.uniform(0.5, 2, 300)
Y = np.sin(9 * X) + 0.3 * NOISE
KINDS = {
    "regressogram": (fs.Regressogram, 12),
    "knn": (fs.NearestNeighbors, 20),
    "lowess": (fs.Lowess, 0.2),
    "spline": (fs.Spline, 6),
}


@pytest.fixture(params=KINDS)
def name(request):
    return request.param


@pytest.fixture
def kind(name):
    return KINDS[name][0]


@pytest.fixture
def smoother(name, kind):
    return kind(KINDS[name][1])


@pytest.fixture
def smooth(name):
    return lambda x, y, **options: getattr(fs, name)(x, y, KINDS[name][1], **options)


def test_separated_groups_get_their_means(smooth, name):
    x, y = np.repeat([1.0, 2, 3, 4], 30), NOISE[:120]
    fitted = fs.lowess(x, y, 0.2, iterations=0) if name == "lowess" else smooth(x, y)
    assert fitted == pytest.approx(np.repeat(y.reshape(4, 30).mean(axis=1), 30), abs=1e-12)


def test_a_constant_comes_back_to_the_bit(smooth):
    assert (smooth(X, np.full(300, 0.1), weights=W) == 0.1).all()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1.7e9)])
def test_a_line_in_any_units(scale, shift):
    x = X * scale + shift
    y = 2 * (x - shift) / scale + 1
    assert fs.spline(x, y, 20) == pytest.approx(y, rel=0, abs=1e-12)
    for span in 0.02, 0.1, 2 / 3, 1:
        for degree in 1, 2:
            assert fs.lowess(x, y, span, degree=degree) == pytest.approx(y, rel=0, abs=1e-10)


def test_an_offset_in_y_changes_no_score(smoother):
    plain, raised = smoother.fit(X, (1e9 + Y) - 1e9), smoother.fit(X, 1e9 + Y)
    assert raised.fitted - 1e9 == pytest.approx(plain.fitted, rel=0, abs=5e-7)
    assert (raised.loocv, raised.sigma2) == pytest.approx((plain.loocv, plain.sigma2), rel=1e-6)


@pytest.mark.parametrize(("x_power", "y_power", "w_power"), [(600, -900, 300), (-600, 900, -300)])
def test_units_change_nothing(smoother, x_power, y_power, w_power):
    scaled = smoother.fit(X * 2.0**x_power, Y * 2.0**y_power, weights=W * 2.0**w_power)
    plain = smoother.fit(X, Y, weights=W)
    for part in "fitted", "loo_residuals":
        assert getattr(scaled, part) * 2.0**-y_power == pytest.approx(
            getattr(plain, part), abs=1e-9
        )
    assert scaled.leverage == pytest.approx(plain.leverage)


@pytest.mark.parametrize(
    "local", [fs.Regressogram(20), fs.NearestNeighbors(9), fs.Lowess(0.03, iterations=0)]
)
def test_a_huge_y_is_not_felt_far_away(local):
    row = np.abs(X - 0.5).argmin()
    far, y = np.abs(X - 0.5) > 0.1, np.where(np.arange(300) == row, 1e15, Y)
    assert local.fit(X, y).fitted[far] == pytest.approx(local.fit(X, Y).fitted[far], abs=1e-9)


@pytest.mark.parametrize("far", [1e9, -1e300])
def test_a_far_x_changes_nothing_nearby(far):
    x, y = np.append(X, far), np.append(Y, 5)
    assert fs.knn(x, y, 9)[:-1] == pytest.approx(fs.knn(X, Y, 9), abs=1e-12)
    expected = np.append(fs.lowess(X, Y, 0.1, iterations=0), 5)
    assert fs.lowess(x, y, 0.1, iterations=0) == pytest.approx(expected, abs=1e-9)


def test_one_row_two_rows_and_equal_x(name, kind):
    smoother = kind(1)
    assert smoother.fit([2], [7]).fitted == [7]
    assert np.isnan(smoother.fit([2], [7]).loocv)
    equal = smoother.fit([4] * 4, [1, 1, 3, 3])
    assert (*equal.fitted, equal.df, equal.loocv) == pytest.approx([2, 2, 2, 2, 1, 16 / 9])
    assert smoother.fit([0, 1], [1, 3]).loo_residuals == pytest.approx([-2, 2])
    for x in [2], [0, 1], [4, 4, 4]:
        assert getattr(fs, name)(x, x, None) == pytest.approx(x, abs=0.5)


@pytest.mark.parametrize("column", ["x", "y", "weights", "zero"])
def test_a_missing_value_takes_the_row_out(smoother, column):
    gone, data = np.abs(NOISE) > 1.5, {"x": X, "y": Y, "weights": W}
    gone[[X.argmin(), X.argmax()]] = True
    key = "weights" if column == "zero" else column
    data[key] = np.where(gone, 0 if column == "zero" else np.nan, data[key])
    fit, clean = smoother.fit(**data), smoother.fit(X[~gone], Y[~gone], weights=W[~gone])
    assert fit.fitted == pytest.approx(clean.predict(data["x"]), nan_ok=True)
    assert fit.leverage[gone] == pytest.approx(np.nan if column == "x" else 0, nan_ok=True)
    assert fit.leverage[~gone] == pytest.approx(clean.leverage)
    assert fit.loo_residuals[gone] == pytest.approx(fit.residuals[gone], nan_ok=True)
    assert fit.loo_residuals[~gone] == pytest.approx(clean.loo_residuals)
    assert (fit.n, fit.loocv, fit.sigma2) == pytest.approx((clean.n, clean.loocv, clean.sigma2))
    assert fit.matrix(X[:9])[:, ~gone].toarray() == pytest.approx(clean.matrix(X[:9]).toarray())


def test_containers_and_shapes(smooth):
    x = RNG.permutation(300)
    before, expected = x.copy(), smooth(x.astype(float), Y)
    assert np.array_equal(smooth(x[:, None], Y.tolist()), expected)
    assert smooth(x + 2**62, Y) == pytest.approx(expected)
    assert np.array_equal(x, before)
    assert smooth(x, Y, at=x[0]) == pytest.approx(expected[0])
    assert type(smooth(x, Y, at=3)) is float
    assert smooth(x, Y, at=[]).shape == (0,)
    assert np.isnan(smooth(x, Y, at=[None, 3])).tolist() == [True, False]
    assert np.isnan(smooth(x, Y, at=np.nan))


def test_huge_integers_as_edges_and_knots():
    x, places, origin = np.arange(300), np.array([0, 101, 299]), 2**62 + 1
    for smooth in fs.regressogram, fs.spline:
        assert smooth(x + origin, Y, places + origin) == pytest.approx(smooth(x, Y, places))


def test_a_fit_pickles_and_a_smoother_is_a_value(smoother):
    fit = smoother.fit(X, Y)
    clone = pickle.loads(pickle.dumps(fit))
    assert (type(clone), clone.smoother, clone.loocv) == (type(fit), smoother, fit.loocv)
    assert len({fs.Spline([0.5]), fs.Spline(np.array([0.5])), smoother, clone.smoother}) == 2


def test_any_smoothers_share_one_sort(calls):
    x, y = np.random.default_rng(1).random((2, 5000))
    fit = fs.NearestNeighbors().fit(x, y)
    for kind, _ in KINDS.values():
        assert fit.refit(kind(None)).loocv > 0
    assert len(calls[SORT]) == 1


@pytest.mark.parametrize("criterion", ["aicc", "loocv", "gcv"])
def test_the_search_finds_the_least_score(name, kind, criterion):
    x, y = X[:60], Y[:60]
    smoother = fs.Lowess(iterations=0) if name == "lowess" else kind()
    counts = {"regressogram": range(1, 30), "knn": range(2, 61), "spline": range(25)}
    grid = counts.get(name, np.arange(5, 61) / 60)
    every, found = (smoother.select(x, y, g, criterion=criterion) for g in (grid, None))
    assert found.scores.min() <= every.scores.min() + 1e-12
    assert found.scores.min() == pytest.approx(getattr(found.smoother.fit(x, y), criterion))
    assert np.all(np.diff(found.grid) > 0)
    assert type(found.best) is type(KINDS[name][1])


def test_the_automatic_fit_follows_the_curve(name):
    rng = np.random.default_rng(2)
    x = rng.random(20_000)
    fitted = getattr(fs, name)(x, np.sin(9 * x) + rng.normal(size=len(x)), None)
    assert np.mean((fitted - np.sin(9 * x)) ** 2) < 0.006


@pytest.mark.parametrize("smooth", [fs.spline, fs.lowess])
@pytest.mark.parametrize("seed", range(4))
def test_the_automatic_fit_stays_with_the_data_between_tied_x(smooth, seed):
    rng = np.random.default_rng(seed)
    x = rng.poisson(8, 1001) + 0.01 * rng.integers(2, size=1001) * (seed % 2)
    y = np.sin(x) + 0.3 * rng.normal(size=1001)
    assert np.abs(smooth(x, y, None, at=np.linspace(x.min(), x.max(), 2000))).max() < 3


def test_equal_degrees_of_freedom(kind):
    assert kind().select(X, Y, df=12).smoother.fit(X, Y).df == pytest.approx(12, abs=0.2)
    with pytest.raises(ValueError, match="df must be at most"):
        kind().select(X, Y, df=301)


def test_folds_and_cp(smoother, name):
    folds, value = np.arange(300) % 3, KINDS[name][1]
    errors = np.empty(300)
    for held in (folds == fold for fold in range(3)):
        curve = smoother.fit(X[~held], Y[~held]).predict(X[held])
        nearest = Y[~held][np.abs(X[held, None] - X[~held]).argmin(axis=1)]
        errors[held] = Y[held] - np.where(np.isnan(curve), nearest, curve)
    assert smoother.select(X, Y, [value], folds=folds).scores == pytest.approx(np.mean(errors**2))
    assert smoother.select(X, Y, folds=folds).scores.min() <= np.mean(errors**2) * 1.02
    fit = smoother.fit(X, Y)
    assert smoother.select(X, Y, [value], criterion="cp").scores == pytest.approx(
        fit.cp(fit.sigma2)
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fs.knn(X, Y, 301), ValueError, "k must be at most the 300 rows"),
        (lambda: fs.knn(X, Y, 0), ValueError, "k must be a whole number from 1"),
        (lambda: fs.knn(X, Y, 2.5), TypeError, "k must be a whole number"),
        (lambda: fs.knn(X, Y, True), TypeError, "k must be a whole number"),
        (lambda: fs.knn(X * 1e305, Y, 3), ValueError, "rescale x"),
        (lambda: fs.regressogram(X, Y, 1e12), ValueError, "bins .* would take 64,000.0 GB"),
        (lambda: fs.regressogram(X, Y, "auto"), TypeError, "bins must be a whole number"),
        (lambda: fs.regressogram(X, Y, [0]), ValueError, "bins must list from 2"),
        (lambda: fs.regressogram(X, Y, [0, 2, 1]), ValueError, "bins .* strictly increasing"),
        (lambda: fs.regressogram(X, Y, [0, np.inf, 1]), ValueError, "bins must be finite"),
        (lambda: fs.regressogram(X, Y + np.inf, 3), ValueError, "y must be finite"),
        (lambda: fs.lowess(X, Y, 0), ValueError, "span must be a positive"),
        (lambda: fs.lowess(X, Y, degree=3), ValueError, "degree .* from 0 to 2"),
        (lambda: fs.lowess(X, Y, iterations=-1), ValueError, "iterations must be"),
        (lambda: fs.spline(X, Y, -1), ValueError, "knots must be a whole number from 0"),
        (lambda: fs.spline(X, Y, 10**9), ValueError, "knots .* would take 800.0 GB"),
        (lambda: fs.spline(X, Y, [0.5, 0.5]), ValueError, "knots .* strictly increasing"),
        (lambda: fs.spline([*X, 1e99], [*Y, 0], 3), ValueError, "mark fill values"),
        (lambda: fs.Spline(3).fit(X, Y).predict(0.5, 4), ValueError, "deriv .* 0 to 3"),
        (lambda: fs.Regressogram(3).fit(X, Y).predict(0.5, 1), ValueError, "step function"),
        (lambda: fs.Spline().select(X, Y, [1.5]), TypeError, "each value of grid"),
        (lambda: fs.reference.knn(X, Y, None), TypeError, "k must be a whole number"),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_matrix_too_large_is_refused(name, kind):
    x = np.arange(100_000.0)
    with pytest.raises(ValueError, match="GB"):
        (kind(50_000) if name == "knn" else kind(1)).fit(x, x).matrix()
