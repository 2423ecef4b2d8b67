"""Compiled code stays inside its arrays and its stack."""

import tracemalloc

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine.sweep import in_order
from tests.support.processes import CHECKOUT, output, start


def test_no_access_is_out_of_bounds(tmp_path):
    script = """
        from tests.support.designs import DESIGNS
        from tests.support.racing import change_between_steps
        from tests.support.designs import hostile_case
        rng, fits = np.random.default_rng(0), 0
        for design in DESIGNS:
            for kernel in fs.kernels.KERNELS:
                for n in 2, 9, 130, 1025, 9001:
                    data, options = hostile_case(design, rng, n, kernel)
                    fits += fs.locpoly(*data, degree=rng.integers(4), **options).size == n
                    smoother = fs.LocalPolynomial(data[2], rng.integers(4), kernel, rng.integers(3))
                    fit = smoother.fit(*data[:2], weights=options["weights"])
                    fit.sigma2, fit.interval(), fit.matrix(data[0][:9])
                    k = int(rng.integers(1, n)) // int(rng.choice([1, 30])) + 1
                    others = fs.Regressogram(k), fs.NearestNeighbors(k), fs.Spline(k)
                    other = fit.refit([*others, fs.Lowess(k / n, k % 3, k % 2)][fits % 4])
                    other.sigma2, other.interval(data[0][:9] * 2)
                    other.matrix(data[0][:2] * [1, 1.01])
        fs.select_bandwidth(x, np.sin(9 * x) + x[::-1], np.geomspace(0.002, 0.5, 9), criterion="cp")
        fs.select_bandwidth(x, np.sin(9 * x) + x[::-1], [0.1]), fs.loclin(x**9, x + x[::-1])
        print(fits == len(DESIGNS) * 35, line_is_kept(), change_between_steps(154) > 1000)
    """
    printed = output(start(script, CHECKOUT, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path))
    assert printed == "True True True"


def test_no_access_is_out_of_bounds_in_several_columns(tmp_path):
    script = """
        from fastsmooth._engine.columns import direct
        from fastsmooth._engine.columns.grid import patches
        from tests.support.column_designs import DESIGNS
        direct._PROXY_PAIRS, patches._PATCH_PAIRS, patches._ROW_PAIRS = -np.inf, 1e5, [0] * 4
        rng, fits = np.random.default_rng(0), 0
        for design in DESIGNS.values():
            for n in 1, 9, 1501:
                table, h = design(rng, n, rng.integers(2, 4)), 10 ** rng.uniform(-1.3, 0.5)
                kernel = "gaussian" if fits % 4 else "tricube"
                local = fs.LocalPolynomial(h, rng.integers(3), kernel, rng.integers(2) * 3)
                for smoother in local, fs.NearestNeighbors(rng.integers(n) + 1):
                    fit = smoother.fit(table, x[:n])
                    fit.sigma2, fit.se(table[::3]), fit.predict(1.1 * table), fit.matrix(table[:9])
                fits += 1
        print(fits == 3 * len(DESIGNS))
    """
    assert output(start(script, CHECKOUT, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path)) == "True"


def test_a_thread_that_writes_to_the_input_causes_no_crash_or_hang():
    script = """
        from tests.support.racing import change_from_a_thread
        change_from_a_thread(2, 300_000)
        print(line_is_kept("tricube"))
    """
    assert output(start(script, CHECKOUT)) == "True"


def test_a_change_that_is_noticed_is_named(monkeypatch):
    x, sweep = np.linspace(0, 1, 1000), in_order.sweep

    def spoil_and_sweep(*args):
        x[500] = np.nan
        return sweep(*args)

    monkeypatch.setattr(in_order, "sweep", spoil_and_sweep)
    with pytest.raises(RuntimeError, match="the data changed during the call"):
        fs.loclin(x, x, 0.1, kernel="boxcar")


@pytest.mark.parametrize(
    ("kernel", "order"), [("gaussian", np.array), ("gaussian", np.sort), ("epanechnikov", np.sort)]
)
def test_the_main_calls_copy_nothing(kernel, order):
    x = order(np.random.default_rng(0).random(2_000_000))
    with fs.threads(2):
        fs.loclin(x, x, 0.01, kernel=kernel)
        tracemalloc.start()
        fs.loclin(x, x, 0.01, kernel=kernel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes


def test_every_method_runs_in_a_small_stack():
    script = """
        import threading
        def work():
            y, table = np.sin(9 * x) + x[::-1], x[:60_000].reshape(-1, 2)
            kernels = fs.LocalPolynomial(), fs.LocalPolynomial(0.01, 2, "tricube"), fs.Lowess(0.1)
            for smoother in *kernels, fs.NearestNeighbors(9), fs.Spline(9), fs.Regressogram(9):
                fit = smoother.fit(x**4, y)
                fit.sigma2, fit.interval(x[:9]), fit.matrix(x[:2])
            for smoother in fs.LocalPolynomial(0.1, 2), fs.NearestNeighbors(9):
                smoother.fit(table, y[:30_000]).se()
            print(line_is_kept("epanechnikov"))
        threading.stack_size(128 * 1024)
        (thread := threading.Thread(target=work)).start()
        thread.join()
    """
    assert output(start(script)) == "True"
