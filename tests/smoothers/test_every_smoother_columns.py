"""What the smoothers that take several columns share."""

import pickle

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._api.description import value_of
from tests.support.column_designs import DESIGNS, column_case
from tests.support.oracles.columns import (
    assert_cells_exact,
    assert_neighbors_exact,
)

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


def test_results_do_not_depend_on_the_threads():
    x, y = RNG.normal(size=(70_000, 2)), RNG.normal(size=70_000)
    with fs.threads(1):
        alone = fs.loclin(x, y, 0.1), fs.knn(x, y, 9)
    assert np.array_equal(alone, (fs.loclin(x, y, 0.1), fs.knn(x, y, 9)))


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


def test_degrees_of_freedom_and_folds(smoother):
    chosen = smoother.select(X, Y, df=16).smoother
    assert chosen.fit(X, Y).df == pytest.approx(16, rel=0.06)
    value, folds = value_of(chosen), np.arange(len(X)) % 3
    errors = np.empty(len(X))
    for held in (folds == fold for fold in range(3)):
        errors[held] = Y[held] - chosen.fit(X[~held], Y[~held]).predict(X[held])
    known = ~np.isnan(errors)  # the nearest rows predict the others
    score = chosen.select(X, Y, [value], folds=folds).scores[0] * len(X)
    assert 0 <= score * (1 + 1e-9) - errors[known] @ errors[known] <= 1e-6 + np.sum(~known)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_part_of_the_means(design):
    rng, x, y, w = column_case(design, 40, 3)
    for k in 1, int(rng.integers(2, 20)), len(x):
        assert_neighbors_exact(k, x, y, w)
    assert_cells_exact(3, x, y, w)


@pytest.mark.parametrize("design", ["uniform", "lattice", "constant column", "repeated column"])
def test_the_reference_agrees(design):
    _, x, y, w = column_case(design, 60, 3, 2)
    w = np.clip(w, 0.1, 10)
    for name, args, options in (
        ("locpoly", (x, y, 0.4), {"degree": 2, "deriv": 1}),
        ("leverage", (x, [0.5, 0.7, 0.9]), {"kernel": "tricube"}),
        ("loocv", (x, y, 0.3), {"degree": 0, "kernel": "boxcar"}),
        ("gcv", (x, y, 0.4), {}),
        ("regressogram", (x, y, [2, [0, 0.3, 0.8], 3]), {}),
    ):
        ours, naive = (
            getattr(module, name)(*args, weights=w, **options) for module in (fs, fs.reference)
        )
        assert ours == pytest.approx(naive, rel=1e-7, abs=1e-9, nan_ok=True), name
