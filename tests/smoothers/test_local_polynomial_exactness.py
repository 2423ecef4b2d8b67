"""The promised error bound, against the definitions in 400-digit arithmetic."""

import zlib

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.designs import DESIGNS, hostile_case
from tests.support.oracles.local_polynomial import assert_exact

pytestmark = pytest.mark.usefixtures("each_route")


@pytest.mark.parametrize("design", DESIGNS)
def test_engine_meets_the_bound(design, kernel, degree):
    rng = np.random.default_rng(zlib.crc32(f"{design} {kernel} {degree}".encode()))
    for n in 7, 60, 900:
        data, options = hostile_case(design, rng, n, kernel)
        assert_exact(*data, degree=degree, **options)


@pytest.mark.parametrize("design", DESIGNS)
def test_reference_meets_the_bound(design, degree):
    rng = np.random.default_rng(zlib.crc32(f"{design} {degree}".encode()))
    for kernel in "gaussian", "boxcar", "tricube":
        data, options = hostile_case(design, rng, 40, kernel)
        assert_exact(*data, degree=degree, smoother=fs.reference, **options)


@pytest.mark.parametrize("distance", [7.9, 8.0, 8.1])
def test_gaussian_is_cut_at_8h_beside_a_heavy_cluster(distance, degree):
    rng = np.random.default_rng(1)
    x = np.append(rng.uniform(-0.05, 0, 2000), [0, distance, distance + 0.3])
    weights = np.where(x < 1, 1e9, 1.0)
    assert_exact(x, rng.normal(size=len(x)), 1.0, degree=degree, weights=weights)


def test_edges_that_cut_through_tight_clusters(kernel, degree):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 4, 2400) + 1e-6 * rng.random(2400)
    h = 1 / fs.kernels.KERNELS[kernel].radius
    assert_exact(x, rng.normal(size=len(x)), h, degree=degree, kernel=kernel)


def test_local_linear_is_the_closed_form(kernel):
    rng = np.random.default_rng(3)
    x, y, w, h = rng.random(3000), rng.normal(size=3000), rng.uniform(0.5, 2, 3000), 0.03
    at = np.linspace(0, 1, 101)
    d = x - at[:, None]
    wk = w * fs.kernels.KERNELS[kernel](d / h)
    s1, s2 = (wk * d).sum(axis=1, keepdims=True), (wk * d**2).sum(axis=1, keepdims=True)
    b = wk * (s2 - d * s1)
    expected = b @ y / b.sum(axis=1)
    assert fs.loclin(x, y, h, at=at, kernel=kernel, weights=w) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("name", "h", "rows"), [("boxcar", 0.04, 5), ("triangular", 0.01, 1)])
def test_rounding_never_decides_who_is_in_a_window(name, h, rows):
    leverage = fs.leverage(np.linspace(-10, 10, 2001), h, degree=0, kernel=name)
    assert leverage[2:-2] == pytest.approx(1 / rows, rel=1e-12)


def test_x_within_rounding_count_once(kernel):
    x, y = [0.3, 0.1 + 0.2], [1.0, 3.0]
    assert fs.loclin(x, y, 1.0, kernel=kernel) == pytest.approx([2, 2])
    assert np.isnan(fs.locpoly(x, y, 1.0, deriv=1, kernel=kernel)).all()


@pytest.mark.parametrize("h", [0.3, 0.6])
def test_leverage_where_it_dips_steeply_between_nodes(h):
    for seed in range(12):
        x = np.random.default_rng(seed).lognormal(sigma=2, size=300)
        assert fs.leverage(x, h) == pytest.approx(fs.reference.leverage(x, h), rel=1e-9, abs=0)


@pytest.mark.parametrize("inside", [1e-3, 1e-4, 1e-5, 3e-6])
def test_a_window_whose_rows_are_all_at_its_edge(inside):
    x = 0.1 + inside * np.array([0, 0.3, 0.5])
    assert_exact(x, np.array([0.0, 1, 3]), 1.0, degree=0, kernel="triweight", at=x[:1] - 1 + inside)


@pytest.mark.parametrize("gap", [1e-7, 1e-9, 1e-11])
def test_light_rows_beside_a_far_heavier_one(gap, kernel):
    x, y = np.array([-0.2, gap / 7, gap]), np.array([0.3, 1.1, -0.7])
    assert_exact(x, y, 1.0, degree=1, kernel=kernel, weights=np.array([1, 1, gap**-2]))
