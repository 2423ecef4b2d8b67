"""Hostile calls that between them reach every entry function, for runs under bounds checks.

They check few values. An access out of bounds raises IndexError.
"""

from unittest import mock

import dask
import dask.array as da
import numpy as np

import fastsmooth as fs
from fastsmooth._engine.columns import direct
from fastsmooth._engine.columns.grid import patches
from fastsmooth._engine.ordering import may_have_ties
from fastsmooth._engine.problem import read_only
from tests.support import column_designs
from tests.support.compiled import before_each_call
from tests.support.condensing import condensing
from tests.support.designs import DESIGNS, hostile_case
from tests.support.racing import change_between_steps

UNIFORM = np.random.default_rng(0).random(400_000)


def _fit_every_design():
    rng, fits = np.random.default_rng(0), 0
    for design in DESIGNS:
        for kernel in fs.kernels.KERNELS:
            for n in 2, 9, 130, 1025, 9001:
                data, options = hostile_case(design, rng, n, kernel)
                assert fs.locpoly(*data, degree=rng.integers(4), **options).size == n
                fits += 1
                smoother = fs.LocalPolynomial(data[2], rng.integers(4), kernel, rng.integers(3))
                fit = smoother.fit(*data[:2], weights=options["weights"])
                fit.sigma2, fit.interval(variance="robust"), fit.matrix(data[0][:9])
                k = int(rng.integers(1, n)) // int(rng.choice([1, 30])) + 1
                others = fs.Regressogram(k), fs.NearestNeighbors(k), fs.Spline(k)
                other = fit.refit([*others, fs.Lowess(k / n, k % 3, k % 2)][fits % 4])
                other.sigma2, other.interval(data[0][:9] * 2)
                other.matrix(data[0][:2] * [1, 1.01])


def _choose_on_every_design():
    rng = np.random.default_rng(4)
    for design in DESIGNS:
        for n in 1, 2, 9, 130, 9001:
            kernel = rng.choice([*fs.kernels.KERNELS])
            (x, y, _), options = hostile_case(design, rng, n, kernel)
            smoother = fs.LocalPolynomial(None, degree := rng.integers(4), kernel)
            fit = smoother.fit(x, y, weights=options["weights"])
            fit.interval(np.linspace(2 * np.nanmin(x), 2 * np.nanmax(x), 33), deriv=int(degree))


def _search_many_rows():
    x, y = UNIFORM, np.sin(9 * UNIFORM) + UNIFORM[::-1]
    fs.select_bandwidth(x, y, np.geomspace(0.002, 0.5, 9), criterion="cp")
    fs.NearestNeighbors().select(x[:999], y[:999], criterion="gcv")
    assert not may_have_ties(read_only(x), None)
    fs.loclin(x**9, x + x[::-1])
    assert np.abs(fs.loclin(x, x, 0.01) - x).max() < 1e-9


def _score_a_sparse_tail():
    """Score a tail whose rows stay raw, and folds with empty windows."""
    x, y = np.sort(-np.log(UNIFORM[:50_000])), UNIFORM[-50_000:]
    fs.select_bandwidth(x, y, np.geomspace(0.01, 0.5, 9))
    fs.LocalPolynomial().select(x, y, [0.01], folds=np.arange(len(x)) % 3)


def _condense_every_design():
    rng = np.random.default_rng(3)
    for design in DESIGNS:
        for n in 9, 130, 1025:
            (x, y, h), options = hostile_case(design, rng, n, "gaussian")
            with condensing(with_cells=n > 130):
                for bandwidth in h, lambda t, h=h: np.full(t.shape, h):
                    smoother = fs.LocalPolynomial(bandwidth, rng.integers(4))
                    fit = smoother.fit(x, y, weights=options["weights"])
                    fit.sigma2, fit.loocv, fit.se(), fit.predict(options["at"])


def _fit_dates():
    for n in 3, 9, 1025:
        days = np.arange(n).astype("M8[D]")
        days[1] = "NaT"
        fs.loclin(days, UNIFORM[:n], "3D", at=days.astype("M8[h]"))


def _smooth_many_series():
    """Multiply by sparse factors, with numbers of series that leave the last block part empty."""
    rng = np.random.default_rng(1)
    for design in DESIGNS:
        (x, _, h), options = hostile_case(design, rng, 130, "gaussian")
        y = rng.normal(size=(130, rng.integers(300, 340)))
        fs.loclin(x, y, h, **options)
        fs.knn(x, y, rng.integers(1, 30), at=options["at"])


def _fit_chunks():
    """Condense the chunks of Dask arrays, and merge their leaves."""
    rng = np.random.default_rng(2)
    with dask.config.set(scheduler="synchronous"):
        for design in DESIGNS.values():
            x, y = design(rng, 9001), rng.normal(size=9001)
            smoother = fs.LocalPolynomial(np.ptp(x) * 10 ** rng.uniform(-2, 1), rng.integers(4))
            fit = smoother.fit(da.from_array(x, 4000), da.from_array(y, 4000))
            fit.predict(np.linspace(x.min() - 3 * smoother.h, x.max() + 3 * smoother.h, 33))
        x, y = da.from_array(UNIFORM, 150_000), da.from_array(UNIFORM[::-1], 150_000)
        fs.select_bandwidth(x, x + y, np.geomspace(0.002, 0.5, 9))


def _fit_groups_and_lattices():
    rng = np.random.default_rng(5)
    labels = np.repeat(np.arange(9), [1, 2, 3, 9, 60, 64, 130, 700, 2047])
    for design in DESIGNS.values():
        x, y = design(rng, len(labels)), rng.normal(size=len(labels)).cumsum()
        y[::7], at = np.nan, rng.choice([None, 1]) and np.linspace(2 * x.min(), 2 * x.max(), 9)
        for h in None, np.ptp(x) / 999, np.ptp(x) / 3:
            fs.locpoly(
                x, y, h, degree=(degree := rng.integers(4)), deriv=degree // 2, by=labels, at=at
            )
        for curve, value in (fs.lowess, 0.3), (fs.knn, 4), (fs.regressogram, 5), (fs.spline, 2):
            curve(x, y, value, by=labels, at=at)
    x, y = np.arange(2051.0), UNIFORM[:2051]
    for kernel in fs.kernels.KERNELS:
        for h in 0.4, 3.0, 70.0:
            fs.loclin(x, y, h, kernel=kernel), fs.loclin(x, y, h, kernel=kernel, weights=y)


def _fit_beyond_means():
    rng = np.random.default_rng(6)
    for design in DESIGNS.values():
        for n in 1, 9, 130, 9001:
            x, y = design(rng, n), rng.poisson(rng.choice([0.3, 9]), n)
            h, kernel = (
                (np.ptp(x) or 1) / rng.choice([3, 30]),
                "tricube" if n == 130 else "gaussian",
            )
            fs.LocalPolynomial(h, 1, kernel, family="poisson").fit(x, y).se(x[:99])
            fs.loclin(x, y > 0, at=x[:99], family="binomial")
            fs.quantile(x, y + rng.choice([0, 1]) * rng.random(n), [0.5, 0.99], h)


def one_column():
    _fit_beyond_means()
    _fit_groups_and_lattices()
    _fit_every_design()
    _choose_on_every_design()
    _search_many_rows()
    _score_a_sparse_tail()
    _condense_every_design()
    _fit_dates()
    _smooth_many_series()
    _fit_chunks()
    assert change_between_steps(154) > 1000


# With these costs, even small tables get proxies and grids.
@mock.patch.object(direct, "_PROXY_PAIRS", -np.inf)
@mock.patch.multiple(patches, _PATCH_PAIRS=1e5, _ROW_PAIRS=[0] * 4)
def several_columns():
    rng, fits = np.random.default_rng(0), 0
    for design in column_designs.DESIGNS.values():
        for n in 1, 9, 1501:
            table, h = design(rng, n, rng.integers(2, 4)), 10 ** rng.uniform(-1.3, 0.5)
            kernel = "gaussian" if fits % 4 else "tricube"
            local = fs.LocalPolynomial(h, rng.integers(3), kernel, rng.integers(2) * 3)
            for smoother in local, fs.NearestNeighbors(rng.integers(n) + 1):
                fit = smoother.fit(table, UNIFORM[:n])
                fit.sigma2, fit.se(table[::3]), fit.predict(1.1 * table), fit.matrix(table[:9])
            fits += 1


def reached_by(exercise):
    """Run an exercise, and return the names of the entry functions that it called."""
    reached = set()
    with before_each_call(lambda name, _: reached.add(name)):
        exercise()
    return reached
