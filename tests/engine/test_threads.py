"""Threads, forks, workers and interrupts."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from dask.distributed import Client

import fastsmooth as fs
from fastsmooth._engine.runtime import pool
from tests.support.processes import output, posix_only, start

X = np.random.default_rng(0).random(400_000)


def test_eight_threads_at_once():
    def fit(k):
        return fs.loclin(X, np.sin(k * X), 0.01, kernel=["gaussian", "biweight"][k % 2])

    with ThreadPoolExecutor(8) as executor:
        assert np.array_equal(list(executor.map(fit, range(16))), list(map(fit, range(16))))


def test_a_search_does_not_depend_on_the_threads():
    def scores(kernel):
        return fs.select_bandwidth(
            X**2, np.sin(9 * X) + X[::-1], np.geomspace(1e-4, 0.1, 16), kernel=kernel
        ).scores

    with fs.threads(1):
        alone = [scores("gaussian"), scores("biweight")]
    assert np.array_equal([scores("gaussian"), scores("biweight")], alone)


def test_threads_limits_the_threads_and_restores_the_limit():
    before = pool._limit.get()
    with fs.threads(1):
        assert set(pool.run(lambda _: threading.get_ident(), range(999))) == {threading.get_ident()}
    assert pool._limit.get() == before


def test_default_follows_numba_num_threads():
    script = """
        import threading
        from fastsmooth._engine.runtime.pool import run
        barrier = threading.Barrier(5, timeout=60)
        print(len(set(run(lambda _: (barrier.wait(), threading.get_ident())[1], range(20)))))
    """
    assert output(start(script, NUMBA_NUM_THREADS=5)) == "5"


@posix_only
def test_fork_after_a_first_call():
    script = """
        import multiprocessing
        assert line_is_kept()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(line_is_kept, ["gaussian", "boxcar"]))
    """
    assert output(start(script, PYTHONWARNINGS="ignore::DeprecationWarning")) == "[True, True]"


def test_joblib_workers():
    fits = joblib.Parallel(2)(joblib.delayed(fs.loclin)(X, X**2, h) for h in (0.01, 0.02))
    assert np.array_equal(fits, [fs.loclin(X, X**2, h) for h in (0.01, 0.02)])


def test_a_call_while_python_is_exiting():
    assert (
        output(
            start("import atexit; line_is_kept(); atexit.register(lambda: print(line_is_kept()))")
        )
        == "True"
    )


@posix_only
def test_ctrl_c_stops_a_call_and_the_next_one_works():
    script = """
        import os, signal
        from fastsmooth._engine.sweep import in_order
        long, sweep, started = np.arange(4e6) ** 1.01, in_order.sweep, []
        def interrupting(*args):
            started.append(args)
            if len(started) == 3:
                os.kill(os.getpid(), signal.SIGINT)
            return sweep(*args)
        assert line_is_kept("tricube")
        in_order.sweep = interrupting
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            fs.loclin(long, long, 50, kernel="tricube")
        except KeyboardInterrupt:
            in_order.sweep = sweep
            print(line_is_kept("tricube"), sum(len(args[1]) for args in started) < len(long) / 2)
    """
    assert output(start(script, NUMBA_NUM_THREADS=2)) == "True True"


@posix_only
def test_ctrl_c_stops_minutes_of_work_in_several_columns():
    script = """
        import os, signal
        from fastsmooth._engine.columns import direct
        table, fit_windows, points = x.reshape(-1, 4), direct.fit_windows, []
        def interrupting(*args):
            points.append(len(args[2]))
            if len(points) == 3:
                os.kill(os.getpid(), signal.SIGINT)
            return fit_windows(*args)
        direct.fit_windows = interrupting
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            fs.loclin(table, table[:, 0], 0.5)
        except KeyboardInterrupt:
            direct.fit_windows = fit_windows
            print(round(fs.loclin(table, table[:, 0], 0.5, at=[0.25] * 4), 9), sum(points) < 1000)
    """
    assert output(start(script, NUMBA_NUM_THREADS=2)) == "0.25 True"


@pytest.mark.parametrize(
    ("before", "env", "count"),
    [
        ("", {"OMP_NUM_THREADS": "1"}, "1"),
        ("", {"OMP_NUM_THREADS": "1,4"}, "1"),
        ("", {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}, "2"),
        ("", {"PYTHON_CPU_COUNT": "1"}, "1"),
        ("import joblib; joblib.cpu_count = lambda: 1  # as under a quota", {}, "1"),
    ],
)
def test_the_limits_of_the_process_are_kept(before, env, count):
    script = f"""
        {before}
        import threading, time
        from fastsmooth._engine.runtime.pool import run
        print(len(set(run(lambda _: time.sleep(0.01) or threading.get_ident(), range(20)))))
    """
    assert output(start(script, **{"NUMBA_NUM_THREADS": None, **env})) == count


def _threads_used():
    return len(set(pool.run(lambda _: time.sleep(0.01) or threading.get_ident(), range(20))))


def test_a_dask_worker_with_one_thread_uses_no_more():
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=1, threads_per_worker=1, processes=False, **options) as client:
        assert client.submit(_threads_used).result() == 1


def test_the_first_call_may_come_while_python_is_exiting():
    assert output(start("import atexit; atexit.register(lambda: print(line_is_kept()))")) == "True"


@pytest.mark.parametrize("long", [False, True])
def test_an_error_in_any_task_reaches_the_caller(long):
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda task: 1 / task, range(-50, 50), long)


def test_long_tasks_leave_the_caller_free():
    assert threading.get_ident() not in pool.run(
        lambda _: threading.get_ident(), range(99), long=True
    )
