"""Each function is compiled once, for one signature, and the tests can see it being called."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from numba.core import event

import fastsmooth as fs
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.runtime.compiling import compiled
from tests.support.compiled import SORT, SWEEP, entry_functions
from tests.support.processes import PACKAGE, output, start

# Whole numbers, which every dtype below holds exactly.
TABLE = np.random.default_rng(0).integers(1, 250, (4, 600)).astype(float)
SMOOTHERS = [
    (fs.LocalPolynomial(20), 1),
    (fs.LocalPolynomial(20, 2, "tricube"), 1),
    (fs.Lowess(0.2), 1),
    (fs.NearestNeighbors(9), 1),
    (fs.Regressogram(9), 1),
    (fs.Spline(9), 1),
    (fs.LocalPolynomial(40), 2),
    (fs.NearestNeighbors(9), 2),
    (fs.Regressogram(3), 2),
]
HELD_AS = {
    "float32": lambda values: values.astype(np.float32),
    "int64": lambda values: values.astype(np.int64),
    "uint8": lambda values: values.astype(np.uint8),
    "big-endian": lambda values: values.astype(">f8"),
    "strided": lambda values: np.repeat(values, 2, axis=0)[::2],
    "backwards": lambda values: values[::-1].copy()[::-1],
    "Fortran order": np.asfortranarray,
    "read-only": lambda values: np.frombuffer(values.tobytes()).reshape(values.shape),
}


def results(hold):
    """Fit every smoother to sorted and to shuffled rows, with each argument passed through hold."""
    found = []
    for table in TABLE, TABLE[:, TABLE[0].argsort()]:
        for smoother, columns in SMOOTHERS:
            x = table[0] if columns == 1 else table[:2].T
            x, y, weights, at = (hold(array.copy()) for array in (x, *table[2:], x[:50]))
            fit = smoother.fit(x, y, weights=weights)
            found += fit.fitted, fit.loo_residuals, fit.predict(at), fit.se(at)
        x, y, weights = (hold(array.copy()) for array in table[[0, 2, 3]])
        for kernel in "gaussian", "boxcar":  # Unlike a fit, a function reads its input in place.
            found.append(fs.loclin(x, y, 20, kernel=kernel, weights=weights, at=x[:50]))
    return np.concatenate(found)


@pytest.mark.parametrize("kind", HELD_AS)
def test_other_dtypes_and_layouts_need_no_more_compiling(kind):
    expected = results(np.asarray)
    # Numba holds this lock to compile, and also to load from the cache.
    with event.install_recorder("numba:compiler_lock") as recorder:
        found = results(HELD_AS[kind])
    assert not recorder.buffer
    np.testing.assert_array_equal(found, expected)


@compiled
def _first(values: Floats) -> float:
    return values[0]


def test_one_signature_serves_read_only_and_writable_arrays_and_no_others():
    assert _first(TABLE[0]) == _first(HELD_AS["read-only"](TABLE[0])) == TABLE[0, 0]
    for kind in "float32", "int64", "strided":
        with pytest.raises(TypeError, match="No matching definition"):
            _first(HELD_AS[kind](TABLE[0]))


def test_every_entry_function_refuses_other_types():
    assert len(entry_functions()) > 10
    for function in entry_functions().values():
        arguments = [np.zeros(1, np.float32)] * len(inspect.signature(function).parameters)
        with pytest.raises(TypeError, match="No matching definition"):
            function(*arguments)


def test_the_command_lets_each_function_load_without_the_compiler():
    """Loading skips the compiler's set-up, so no cached function may need a symbol from that."""
    functions = entry_functions().values()
    subprocess.run([sys.executable, "-m", "fastsmooth", "compile"], cwd=PACKAGE.parent, check=True)
    script = f"""
        import importlib, sys
        for module, name in {[(function.__module__, function.__name__) for function in functions]}:
            getattr(importlib.import_module(module), name).dispatcher
        print(line_is_kept(), "numba.np.arraymath" in sys.modules)
    """
    assert output(start(script)) == "True False"


def test_the_record_of_calls_refuses_an_unknown_or_ambiguous_name(calls):
    fs.loclin(np.arange(600.0), TABLE[0], 200, kernel="boxcar")
    assert calls.among(SORT, SWEEP) == {SWEEP}
    for name in "no_such_function", "sweep.sli", "ordering":
        with pytest.raises(KeyError, match="must name one entry function"):
            calls[name]
