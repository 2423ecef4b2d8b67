"""Compiled code stays inside its arrays and its stack."""

import tracemalloc

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine.sweep import in_order
from tests.support.compiled import entry_functions
from tests.support.processes import CHECKOUT, output, start


def reached_under_bounds_checks(exercise, cache):
    """Run one of the exercises in a new process, and return the entry functions that it called."""
    script = f"""
        from tests.support import exercises
        print(*exercises.reached_by(exercises.{exercise}))
    """
    process = start(script, CHECKOUT, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=cache)
    return set(output(process, seconds=600).split())  # It compiles most of the engine afresh.


def functions_for_several_columns():
    """The second test below must call these entry functions, and the first all the others."""
    return {name for name in entry_functions() if name.startswith("columns.")}


def test_no_access_is_out_of_bounds(tmp_path):
    wanted = entry_functions().keys() - functions_for_several_columns()
    missed = wanted - reached_under_bounds_checks("one_column", tmp_path)
    assert not missed, "add calls to tests/support/exercises.py"


def test_no_access_is_out_of_bounds_in_several_columns(tmp_path):
    wanted = functions_for_several_columns()
    missed = wanted - reached_under_bounds_checks("several_columns", tmp_path)
    assert not missed, "add calls to tests/support/exercises.py"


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
