"""Local polynomials in several columns against the definitions, by each method."""

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine.columns import direct
from tests.support.column_designs import DESIGNS, column_case
from tests.support.compiled import BOUND_PATCH, FIT_WINDOWS, READ_GRID
from tests.support.oracles.columns import (
    assert_curve_exact,
    assert_local_fit_exact,
    distances,
)

KERNELS = list(fs.kernels.KERNELS)
RNG = np.random.default_rng(0)
X = RNG.integers(200, size=(150, 2)).astype(float)
Y = np.sin(X[:, 0] / 30) + X[:, 1] / 100 + RNG.normal(0, 0.2, 150)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("degree", range(3))
@pytest.mark.parametrize("gaussian", [True, False])
def test_every_part_of_a_local_fit(design, degree, gaussian):
    rng, x, y, w = column_case(design, 16, 2 + (degree == 1 and gaussian), degree + 3 * gaussian)
    kernel = "gaussian" if gaussian else str(rng.choice(KERNELS[1:]))
    h = 10 ** rng.uniform(-1.3, 0, x.shape[1]) * (1 if gaussian else 4)
    smoother = fs.LocalPolynomial(h, degree, kernel, int(rng.choice([0, 0, 3])))
    assert_local_fit_exact(smoother, x, y, w)
    at = np.vstack([x[:2], x[:4] + h * rng.normal(size=x[:4].shape), x[:1] + 20 * h])
    assert_curve_exact(smoother.fit(x, y, weights=w), x, y, w, at)


@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_rows_all_but_on_the_edge_have_exact_weights(kernel):
    angles, gaps = np.array([0.3, 1.9, 3.1, 4.4, 5.5]), 10.0 ** np.array([-7, -8, -7.5, -8.3, -7])
    x = 0.7 * (1 - gaps[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)]) + 0.1
    for degree in 0, 1:
        fit = fs.LocalPolynomial(0.7 / fs.kernels.KERNELS[kernel].radius, degree, kernel).fit(
            x, angles
        )
        assert_curve_exact(fit, x, angles, np.ones(5), np.array([[0.1, 0.1]]))


@pytest.mark.parametrize("far", [1e6, 1e9])
def test_a_light_outlier_whose_widened_window_holds_the_rest(far):
    rng = np.random.default_rng(0)
    x, y = np.vstack([rng.random((12, 2)), [far, far]]), rng.normal(size=13)
    w, smoother = np.append(np.ones(12), 1e-12), fs.LocalPolynomial([0.2, 0.3], 2, min_neighbors=3)
    assert_curve_exact(smoother.fit(x, y, weights=w), x, y, w, x[-1:])


def test_rounding_in_x_supports_no_bend():
    arm, middle = np.linspace(0, 0.6, 8), np.tile([0.3, 0.1 + 0.2], 4)
    x = np.vstack([np.column_stack([arm, middle]), np.column_stack([middle, arm])])
    y = np.random.default_rng(0).normal(size=16)
    assert_curve_exact(
        fs.LocalPolynomial(0.5, 2).fit(x, y), x, y, np.ones(16), np.full((1, 2), 0.3)
    )


def test_a_lattice_has_the_same_window_everywhere_inside():
    x = np.stack(np.meshgrid(*[np.linspace(-1, 1, 21)] * 2), -1).reshape(-1, 2)
    inside = np.abs(x).max(axis=1) < 0.55
    assert fs.leverage(x, 1.0, degree=0, kernel="boxcar")[inside] == pytest.approx(1 / 81)
    row = fs.NearestNeighbors(3).fit(x, x[:, 0]).matrix([0.1, -0.3]).data
    assert np.sort(row) == pytest.approx([1 / 6] * 4 + [1 / 3])


def assert_matches_direct_sums(fit, x, y, chosen):
    """The matrix never comes from a grid or from proxies."""
    rows, h = fit.matrix(x[chosen]), np.full(x.shape[1], fit.smoother.h)
    near = [y[distances(x, point, h) <= 16] for point in x[chosen]]
    units = np.array(
        [1e-9 * np.ptp(nearby_y) + 1e-13 * np.abs(nearby_y).max() for nearby_y in near]
    )
    levels = np.array([np.median(nearby_y) for nearby_y in near])
    expected = [(rows[[k]] @ (y - level)).item() for k, level in enumerate(levels)]
    assert np.all(abs(fit.fitted[chosen] - levels - expected) <= units * abs(rows).sum(axis=1))
    assert fit.leverage[chosen] == pytest.approx(rows[range(len(chosen)), chosen], rel=1e-9, abs=0)


def outermost_and_others(rng, x):
    return np.unique([*x.argmin(axis=0), *x.argmax(axis=0), *rng.integers(len(x), size=6)])


@pytest.mark.parametrize("design", sorted(set(DESIGNS) - {"few values"}))
@pytest.mark.parametrize(
    ("d", "degree", "h"), [(2, 0, 0.05), (2, 1, 0.04), (2, 2, 0.9), (3, 1, 0.2)]
)
def test_the_grid(design, d, degree, h, calls):
    rng, x, y, _ = column_case(design, 6000, d)
    fit = fs.LocalPolynomial(h, degree).fit(x, y, weights=rng.uniform(0.5, 2, len(x)))
    assert_matches_direct_sums(fit, x, y, outermost_and_others(rng, x))
    assert calls[READ_GRID] or (design, d) == ("Cauchy", 3)  # whose windows hold too few


@pytest.mark.parametrize("design", ["uniform", "collinear column", "narrow column", "dummy column"])
@pytest.mark.parametrize(("d", "degree"), [(2, 2), (3, 1)])
def test_the_grid_gives_gradients_and_scores_at_any_points(design, d, degree, calls):
    rng, x, y, _ = column_case(design, 5000, d)
    h, at = (
        rng.uniform(0.15, 0.3, d),
        x + 0.1 * rng.normal(size=x.shape) * (rng.random((5000, 1)) < 0.5),
    )
    fit = fs.LocalPolynomial(h, degree).fit(x, y)
    for deriv in 0, 1:
        expected = fs.reference.locpoly(x, y, h, degree=degree, deriv=deriv, at=at[:20])
        assert fit.predict(at, deriv)[:20] == pytest.approx(expected, rel=1e-8, abs=1e-9)
    scores = fit.df, fit.loocv, fit.sigma2
    assert calls[READ_GRID]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastsmooth._engine.columns.grid.patches._PATCH_PAIRS", np.inf)
        summed = fit.refit(fit.smoother)
        assert scores == pytest.approx((summed.df, summed.loocv, summed.sigma2), rel=1e-7)


@pytest.mark.parametrize(
    "design", ["uniform", "normal", "outlier", "constant column", "repeated column"]
)
@pytest.mark.parametrize("h", [0.03, 0.3, 30])
def test_few_points_need_direct_sums_whatever_the_window(design, h, calls):
    _, x, y, _ = column_case(design, 40_000, 2)
    fs.loclin(x, y, h)
    assert sum(len(args[2]) for args in calls[FIT_WINDOWS]) < len(x) / 100


def test_a_grid_too_large_to_hold_is_laid_in_patches(calls):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.linspace(0, 5000, 60_000), np.linspace(0, 70, 60_000) ** 2])
    x += rng.normal(size=x.shape)
    y = rng.normal(size=len(x))
    assert_matches_direct_sums(
        fs.LocalPolynomial(8.0).fit(x, y), x, y, outermost_and_others(rng, x)
    )
    assert len(calls[BOUND_PATCH]) > 2


@pytest.mark.parametrize(
    "y_of", [lambda x: 1.0 * (x > 0.5), lambda x: np.where(x == x.max(), 1e15, x)]
)
def test_the_grid_keeps_its_error_local(y_of):
    _, x, _, _ = column_case("uniform", 30_000, 2)
    y, chosen = y_of(x[:, 0]), x[:, 0].argsort()[::1500]
    assert_matches_direct_sums(fs.LocalPolynomial(0.015).fit(x, y), x, y, chosen)


def test_lone_rows_either_side_of_the_edge_of_a_crowd():
    rng, radii = np.random.default_rng(0), np.array([7.0, 7.9, 8.1, 8.6, 9.5])
    angles = np.arange(5) * 1.25
    lone = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    x, y = np.vstack([lone, 0.01 * rng.normal(size=(20_000, 2))]), rng.normal(size=20_005)
    for degree in 0, 1:
        assert_matches_direct_sums(fs.LocalPolynomial(1.0, degree).fit(x, y), x, y, np.arange(8))


@pytest.mark.parametrize("design", ["clusters", "circle", "nearly collinear", "Cauchy"])
@pytest.mark.parametrize("degree", range(3))
def test_proxies(design, degree, calls, monkeypatch):
    monkeypatch.setattr(direct, "_PROXY_PAIRS", -np.inf)
    rng, x, y, w = column_case(design, 2500, 2, degree)
    fit = fs.LocalPolynomial(1.5, degree).fit(x, y, weights=w)
    monkeypatch.setattr("fastsmooth._engine.columns.grid.patches._PATCH_PAIRS", np.inf)
    assert_matches_direct_sums(fit, x, y, outermost_and_others(rng, x))
    assert any(len(args[0].proxies.rows) for args in calls[FIT_WINDOWS])


def test_the_edge_of_a_window_never_cuts_through_proxies(monkeypatch):
    monkeypatch.setattr(direct, "_PROXY_PAIRS", -np.inf)
    _, x, _, _ = column_case("uniform", 3000, 2)
    x[:, 1] += 0.1 * x[:, 0]  # so that the principal axes are oblique
    at = np.column_stack([np.linspace(-7.01, -6.6, 16), np.full(16, 0.5)])
    for point in at:
        assert fs.nadaraya_watson(x, x[:, 1], 1.0, at=point) == pytest.approx(
            fs.reference.nadaraya_watson(x, x[:, 1], 1.0, at=point), rel=0, abs=1e-10
        )


def test_a_gradient_has_a_last_axis():
    plane = X @ [2, -3]
    assert fs.locpoly(X, plane, 40, deriv=1) == pytest.approx(np.tile([2, -3], (len(X), 1)))
    assert fs.locpoly(X, plane, 40, deriv=1, at=[50, 60]) == pytest.approx([2, -3])
    assert fs.locpoly(X, plane, 40, deriv=1, at=[]).shape == (0, 2)


def test_a_constant_or_repeated_column_leaves_the_fit_of_the_other():
    x, alone = X[:, :1], fs.locpoly(X[:, 0], Y, 15, degree=2)
    assert fs.locpoly(np.hstack([x, 0 * x + 7]), Y, 15, degree=2) == pytest.approx(alone, abs=1e-9)
    assert fs.locpoly(np.hstack([x, x]), Y, 15 * 2**0.5, degree=2) == pytest.approx(alone, abs=1e-9)
