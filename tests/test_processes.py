"""Threads, forks, workers, interrupts and the compile cache."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine import threads

PACKAGE = Path(fs.__file__).parent
X = np.random.default_rng(0).random(400_000)
PRELUDE = """
import numpy as np, fastsmooth as fs
x = np.random.default_rng(0).random(400_000)
def line_is_kept(kernel="gaussian"):
    return bool(np.abs(fs.loclin(x, x, 0.01, kernel=kernel) - x).max() < 1e-9)
"""
# The smallest use of compiled code, for the tests that must compile from nothing.
SURVEY = "from fastsmooth._engine.survey import survey; print(survey(x).has_nan)"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or /dev/null")


def start(script, root=PACKAGE.parent, **env):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    inherited = {name: value for name, value in os.environ.items() if name not in env}
    env = {**inherited, **{name: str(value) for name, value in env.items() if value}}
    return subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.PIPE, text=True)


def output(process):
    with process:
        try:
            printed = process.communicate(timeout=240)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return printed.strip()


@pytest.fixture
def installed(tmp_path):
    """A folder holding a copy of the package that has never been compiled."""
    shutil.copytree(PACKAGE, tmp_path / "fastsmooth", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_eight_threads_at_once():
    def fit(k):
        return fs.loclin(X, np.sin(k * X), 0.01, kernel=["gaussian", "biweight"][k % 2])

    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(fit, range(16))), list(map(fit, range(16))))


def test_a_search_does_not_depend_on_the_threads():
    def scores(kernel):
        return fs.select_bandwidth(
            X**2, np.sin(9 * X) + X[::-1], np.geomspace(1e-4, 0.1, 16), kernel=kernel
        ).scores

    with fs.threads(1):
        alone = [scores("gaussian"), scores("biweight")]
    assert np.array_equal([scores("gaussian"), scores("biweight")], alone)


def test_threads_limits_the_threads_and_restores_the_limit():
    before = threads._limit.get()
    with fs.threads(1):
        assert set(threads.run(lambda _: threading.get_ident(), range(999))) == {
            threading.get_ident()
        }
    assert threads._limit.get() == before


def test_default_follows_numba_num_threads():
    script = """
        import threading
        from fastsmooth._engine.threads import run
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
        from fastsmooth._engine import in_order
        long, sweep, started = np.arange(4e6), in_order.sweep, []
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
        from fastsmooth._engine.space import direct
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


def test_several_processes_compile_at_once(tmp_path):
    processes = [start("print(line_is_kept())", NUMBA_CACHE_DIR=tmp_path) for _ in range(3)]
    assert [output(process) for process in processes] == ["True"] * 3
    log = output(start("assert line_is_kept()", NUMBA_CACHE_DIR=tmp_path, NUMBA_DEBUG_CACHE=1))
    assert "data loaded" in log
    assert "data saved" not in log
    assert not list(tmp_path.rglob("sweep*")), "the call compiled more than it needed"


@posix_only
def test_no_writable_cache_folder(installed):
    (installed / "fastsmooth/_engine/__pycache__").touch()  # a file, which stops even root
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    assert output(start(SURVEY, installed, **nowhere)) == "False"
    assert not list(installed.rglob("*.nbi"))


def test_an_upgrade_does_not_run_stale_code(installed):
    assert output(start(SURVEY, installed, NUMBA_CACHE_DIR=None)) == "False"
    callee = installed / "fastsmooth/_engine/simd.py"
    callee.write_text(
        callee.read_text("utf-8").replace("e.select(mask, chosen, other)", "other"), "utf-8"
    )
    assert output(start(SURVEY, installed, NUMBA_CACHE_DIR=None)) == "True"


def test_import_loads_no_optional_library():
    script = "import sys; print({'scipy.linalg', 'scipy.sparse', 'pandas'} & set(sys.modules))"
    assert output(start(script)) == "set()"


def test_no_access_is_out_of_bounds(tmp_path):
    script = """
        from tests.designs import DESIGNS
        from tests.test_exactness import hostile_case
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
        print(fits == len(DESIGNS) * 35, line_is_kept())
    """
    root = Path(__file__).parents[1]
    assert output(start(script, root, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path)) == "True True"


def test_no_access_is_out_of_bounds_in_several_columns(tmp_path):
    script = """
        from fastsmooth._engine.space import direct, patches
        from tests.column_designs import DESIGNS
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
    root = Path(__file__).parents[1]
    assert output(start(script, root, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path)) == "True"
