"""Several columns as users hold them, and choosing a parameter for them."""

import pickle

import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X = RNG.integers(200, size=(150, 2)).astype(float)
Y = np.sin(X[:, 0] / 30) + X[:, 1] / 100 + RNG.normal(0, 0.2, 150)


@pytest.fixture(
    params=[fs.LocalPolynomial([20, 40]), fs.NearestNeighbors(7), fs.Regressogram([4, 3])], ids=repr
)
def smoother(request):
    return request.param


def parts(fit):
    return np.hstack([fit.fitted, fit.leverage, fit.loo_residuals, fit.loocv, fit.sigma2])


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(np.int64) + np.array([2**60, 0]),
    ],
)
def test_any_container_gives_the_same_fit(smoother, hold):
    fit, expected = smoother.fit(hold(X), Y), smoother.fit(X, Y)
    assert parts(fit) == pytest.approx(parts(expected), rel=1e-9)
    assert fit.predict(hold(X[:3])) == pytest.approx(expected.fitted[:3], rel=1e-9)


def test_row_order_does_not_matter(smoother):
    order = RNG.permutation(len(X))
    assert smoother.fit(X[order], Y[order]).fitted == pytest.approx(
        smoother.fit(X, Y).fitted[order]
    )


@pytest.mark.parametrize("where", ["x", "y", "weights"])
def test_a_hole_takes_the_row_out(smoother, where):
    gone, x, y, w = np.arange(len(X)) % 7 == 0, X.copy(), Y.copy(), np.ones(len(X))
    {"x": x[:, 1], "y": y, "weights": w}[where][gone] = 0 if where == "weights" else np.nan
    fit, clean = smoother.fit(x, y, weights=w), smoother.fit(X[~gone], Y[~gone])
    assert fit.fitted == pytest.approx(clean.predict(x), nan_ok=True)
    assert fit.leverage[gone] == pytest.approx(np.nan if where == "x" else 0, nan_ok=True)
    assert (fit.n, fit.loocv) == (clean.n, pytest.approx(clean.loocv))
    known = ~np.isnan(fit.fitted)
    assert (fit.matrix() @ np.nan_to_num(y))[known] == pytest.approx(fit.fitted[known])
    assert not fit.matrix()[~known].nnz


def test_shapes_of_points(smoother):
    fit = smoother.fit(X, Y)
    assert fit.predict(X[3]) == pytest.approx(fit.fitted[3])
    assert type(fit.predict(X[3])) is float
    assert fit.predict([]).shape == fit.predict(X[:0]).shape == (0,)
    assert np.isnan(fit.predict([[np.nan, 1]])).all()
    assert fit.matrix([]).shape == (0, len(X))


def test_a_gradient_has_a_last_axis():
    plane = X @ [2, -3]
    assert fs.locpoly(X, plane, 40, deriv=1) == pytest.approx(np.tile([2, -3], (len(X), 1)))
    assert fs.locpoly(X, plane, 40, deriv=1, at=[50, 60]) == pytest.approx([2, -3])
    assert fs.locpoly(X, plane, 40, deriv=1, at=[]).shape == (0, 2)


def test_a_fit_pickles_and_keeps_its_own_data(smoother):
    x = X.copy()
    fit = smoother.fit(x, Y)
    x[:] = 0
    assert parts(pickle.loads(pickle.dumps(fit))) == pytest.approx(parts(smoother.fit(X, Y)))


@pytest.mark.parametrize("units", [(1e-9, 1e9), (1e-250, 1e250)])
def test_units_change_nothing(units):
    h, scaled = np.array([20, 40]), (X * units, Y * 1e-200)
    fit = fs.LocalPolynomial(h * units, min_neighbors=10).fit(*scaled)
    expected = fs.LocalPolynomial(h, min_neighbors=10).fit(X, Y)
    assert fit.fitted * 1e200 == pytest.approx(expected.fitted, abs=1e-9)
    assert fit.predict(deriv=1)[:, 0] * units[0] * 1e200 == pytest.approx(
        expected.predict(deriv=1)[:, 0]
    )
    assert fs.knn(X * units[0], Y, 5) == pytest.approx(fs.knn(X, Y, 5))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_fewest_rows(n):
    assert fs.loclin(X[:n], Y[:n], 500) == pytest.approx(Y[:n])
    for smooth in fs.loclin, fs.knn, fs.regressogram:
        assert smooth(np.ones((n, 2)), Y[:n]) == pytest.approx(np.full(n, Y[:n].mean()))


def test_a_constant_or_repeated_column_leaves_the_fit_of_the_other():
    x, alone = X[:, :1], fs.locpoly(X[:, 0], Y, 15, degree=2)
    assert fs.locpoly(np.hstack([x, 0 * x + 7]), Y, 15, degree=2) == pytest.approx(alone, abs=1e-9)
    assert fs.locpoly(np.hstack([x, x]), Y, 15 * 2**0.5, degree=2) == pytest.approx(alone, abs=1e-9)


def test_results_do_not_depend_on_the_threads():
    x, y = RNG.normal(size=(70_000, 2)), RNG.normal(size=70_000)
    with fs.threads(1):
        alone = fs.loclin(x, y, 0.1), fs.knn(x, y, 9)
    assert np.array_equal(alone, (fs.loclin(x, y, 0.1), fs.knn(x, y, 9)))


def test_bins_for_each_column():
    fit = fs.Regressogram([4, [0, 50, 150]]).fit(X + 0.01, Y)
    counts, edges = np.histogramdd(X + 0.01, [4, [0, 50, 150]])
    assert np.array_equal(fit.counts, counts)
    assert all(map(np.array_equal, fit.edges, edges, strict=True))
    assert fit.means == pytest.approx(np.histogramdd(X + 0.01, edges, weights=Y)[0] / counts)
    assert fs.Regressogram([5, 2]).fit(X, Y).counts.shape == (5, 2)
    assert fs.Regressogram([0, 90, 200]).fit(X, Y).counts.shape == (2, 2)
    assert fs.Regressogram([50.0, 90.0]).fit(X, Y).counts.shape == (1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.lowess(X, Y), "LOWESS takes one column of x, got 2"),
        (lambda: fs.Spline().select(X, Y), "a spline takes one column of x, got 2"),
        (lambda: fs.reference.spline(X, Y, 3), "a spline takes one column"),
        (lambda: fs.LocalPolynomial(9, bridge_gaps=True).fit(X, Y), "bridge_gaps takes one column"),
        (lambda: fs.locpoly(X, Y, 9, degree=3), "degree must be .* 0 to 2 for several columns"),
        (lambda: fs.locpoly(X, Y, 9, degree=2, deriv=2), "deriv must be .* 0 to 1"),
        (lambda: fs.loclin(X, Y, [1, 2, 3]), "one for each of the 2 columns of x, got 3"),
        (lambda: fs.loclin(Y, Y, [1, 2]), "h must be a single number for one column"),
        (lambda: fs.loclin(X, Y, [1, 0]), "h must be a positive"),
        (lambda: fs.loclin(X, Y, 9, at=[1, 2, 3]), r"at must have shape \(m, 2\) or \(2,\)"),
        (
            lambda: fs.loclin(X, Y, 9, at=[[1, np.inf]]),
            "at must be finite, got inf at position 0, 1",
        ),
        (lambda: fs.knn([[0, 1], [-np.inf, 2]], [1, 2], 1), "x must be finite.* position 1, 0"),
        (lambda: fs.loclin(X.T, Y, 9), "y must have one value for each of the 2 rows"),
        (lambda: fs.locpoly(np.eye(150), Y, 9, degree=2), "at most 256 terms"),
        (lambda: fs.select_bandwidth(X, Y, [[1, 2, 3]]), "grid must hold numbers or rows of 2"),
        (lambda: fs.LocalPolynomial().select(X, Y, df=2.5), "df must be at least 3 "),
        (lambda: fs.regressogram(X, Y, 10**5), "product of the columns' bins .* GB"),
        (lambda: fs.regressogram(X, Y, [2, 2, [0, 1]]), "each of the 2 columns of x, got 3"),
        (lambda: fs.regressogram(Y, Y, [5, 2]), "bins must be strictly increasing"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("large", [fs.LocalPolynomial(0.5), fs.NearestNeighbors(50_000)])
def test_a_huge_matrix_is_refused(large):
    x = RNG.random((100_000, 2))
    with pytest.raises(ValueError, match="GB"):
        large.fit(x, x[:, 0]).matrix()


def wave(n, d, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, d))
    truth = np.sin(7 * x[:, 0]) * np.cos(4 * x[:, 1])
    return x, truth, truth + rng.normal(0, 0.3, n)


@pytest.mark.parametrize("criterion", ["auto", "loocv", "gcv", "cp"])
def test_the_search_beats_a_grid(criterion):
    x, _, y = wave(300, 2)
    grid = np.stack(np.meshgrid(*[np.geomspace(0.03, 0.3, 7)] * 2), -1).reshape(-1, 2)
    found, given = (fs.select_bandwidth(x, y, own, criterion=criterion) for own in (None, grid))
    assert np.array_equal(given.grid, grid)
    assert found.best == pytest.approx(given.best, rel=0.3)
    if criterion != "cp":  # whose σ² depends on the candidates
        assert found.scores.min() <= given.scores.min()


def test_the_automatic_fit_follows_units_and_smooths_out_an_irrelevant_column():
    x, truth, y = wave(600, 4)
    x[:, 3], units = 5, np.array([1e-3, 1e4, 1, 1])
    fit, scaled = (fs.LocalPolynomial().fit(own, y) for own in (x, x * units))
    assert scaled.smoother.h == pytest.approx(fit.smoother.h * units, rel=1e-6)
    assert fit.smoother.h[2] > 1 > 5 * max(fit.smoother.h[:2])
    assert fit.smoother.min_neighbors == 10
    assert np.mean((fit.fitted - truth) ** 2) < 0.015


def test_the_automatic_fit_has_a_value_in_empty_corners():
    x = RNG.lognormal(size=(400, 2))
    y, corners = np.tanh(x[:, 0] - x[:, 1]), [x.max(axis=0), [0, 3 * x.max()], [1e30, 1]]
    assert np.isfinite(fs.loclin(x, y + RNG.normal(0, 0.1, 400), at=corners)).all()


def test_repeated_rows_do_not_make_the_automatic_fit_interpolate():
    x, _, y = wave(200, 2)
    once, twice = (fs.LocalPolynomial().fit(np.tile(x, (c, 1)), np.tile(y, c)) for c in (1, 2))
    assert twice.df == pytest.approx(once.df, rel=0.05)


def test_a_lattice_is_not_widened():
    x = np.stack(np.meshgrid(np.arange(12), np.arange(15) / 10), -1).reshape(-1, 2)
    assert fs.LocalPolynomial().fit(x, np.sin(x[:, 0]) * x[:, 1]).smoother.min_neighbors == 1


def test_selected_bandwidths_are_an_array_too():
    x, _, y = wave(200, 2)
    h = fs.select_bandwidth(x, y)
    assert type(2 * h) is np.ndarray
    assert np.array_equal(fs.loclin(x, y, h), h.smoother.fit(x, y).fitted)
    assert np.array_equal(pickle.loads(pickle.dumps(h)).scores, h.scores)
    assert fs.select_bandwidth(x, y, [0.02, 0.1, 0.5]) == 0.1
    with pytest.warns(UserWarning, match="the roughest of the grid, 0.3, 0.4"):
        fs.select_bandwidth(x, y, [[0.3, 0.4], [1, 2]])


@pytest.mark.parametrize(("kind", "counts"), [(fs.NearestNeighbors, 80), (fs.Regressogram, 15)])
def test_the_search_for_a_count(kind, counts):
    x, _, y = wave(400, 2)
    assert kind().select(x, y).best == kind().select(x, y, range(1, counts)).best


def test_constant_columns_do_not_change_the_number_of_bins():
    padded = fs.Regressogram().fit(np.hstack([X, np.ones((len(X), 30))]), Y)
    assert padded.fitted == pytest.approx(fs.regressogram(X, Y))


def test_degrees_of_freedom_and_folds(smoother):
    chosen = smoother.select(X, Y, df=16).smoother
    assert chosen.fit(X, Y).df == pytest.approx(16, rel=0.06)
    value, folds = getattr(chosen, chosen._parameter), np.arange(len(X)) % 3
    errors = np.empty(len(X))
    for held in (folds == fold for fold in range(3)):
        errors[held] = Y[held] - chosen.fit(X[~held], Y[~held]).predict(X[held])
    known = ~np.isnan(errors)  # the nearest rows predict the others
    score = chosen.select(X, Y, [value], folds=folds).scores[0] * len(X)
    assert 0 <= score * (1 + 1e-9) - errors[known] @ errors[known] <= 1e-6 + np.sum(~known)
