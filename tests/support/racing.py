"""Calls whose input changes under them. They may give any values or raise, but must return.

Each runs in a process apart, as a failure is a crash or a hang.
"""

import contextlib
import itertools
import threading
import warnings

import numpy as np

import fastsmooth as fs
from tests.support.compiled import before_each_call

CALLS = [
    lambda x, y, w, at: fs.loclin(x, y, 0.01, weights=w, at=at),
    lambda x, y, w, at: fs.loclin(x, y, 0.01, kernel="epanechnikov", weights=w, at=at),
    lambda x, y, w, at: fs.locpoly(x, y, 2 / len(x), degree=2, kernel="tricube", at=at),
    lambda x, y, w, at: fs.lowess(x, y, 0.05, iterations=1, weights=w, at=at),
    lambda x, y, w, at: fs.knn(x, y, 50, weights=w, at=at),
    lambda x, y, w, at: fs.spline(x, y, 20, weights=w, at=at),
    lambda x, y, w, at: fs.regressogram(x, y, 20, weights=w, at=at),
    lambda x, y, w, at: fs.loocv(x, y, 0.003, weights=w),
    lambda x, y, w, at: fs.Regressogram().select(x, y, [len(x) // 2], weights=w),
    lambda x, y, w, at: fs.Spline(9).fit(x, y, weights=w).se(at),
    lambda x, y, w, at: fs.knn(x, np.broadcast_to(y[:, None], (len(y), 2)), 50, at=at),
]


def _write(values, where, value):
    values[where] = value


CHANGES = [
    lambda values: _write(values, slice(None, None, 7), np.nan),
    lambda values: _write(values, slice(len(values) // 16 * 8, None), np.nan),
    lambda values: _write(values, slice(None, None, 100), np.inf),
    lambda values: _write(values, slice(None), 1e300),
    lambda values: _write(values, slice(None), values[::-1].copy()),
    lambda values: _write(values, slice(None), 1e-6 * values),
    lambda values: _write(values, slice(None), np.random.default_rng(0).permutation(values) - 0.5),
]


def arrays(rng, n, in_order):
    """x with a sparse tail, y, and perhaps weights and points."""
    x, at = np.append(rng.random(n - 9), 1 + rng.random(9)), rng.random(n)
    x, at = (np.sort(x), np.sort(at)) if in_order else (x, at)
    return [
        x,
        rng.normal(size=n),
        *(array if rng.random() < 0.4 else None for array in (1 + at, at)),
    ]


def _attempt(call, given):
    """An IndexError would be from the bounds checks in compiled code."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(RuntimeError, ValueError):
        call(*given)


def change_between_steps(cases, n=6000):
    """Change an array just before each compiled step in turn. Returns how many calls met that."""
    rng, met = np.random.default_rng(0), 0
    every = itertools.product(CHANGES, CALLS, (True, False))
    for change, call, in_order in itertools.islice(itertools.cycle(every), cases):
        clean = arrays(rng, n, in_order)
        target = rng.choice([k for k in (0, 0, 0, 1, 2, 3) if clean[k] is not None])
        for when in range(40):
            given, steps = (
                [array if array is None else array.copy() for array in clean],
                itertools.count(),
            )

            def step(*_, when=when, change=change, values=given[target], steps=steps):
                if next(steps) == when:
                    change(values)

            with before_each_call(step):
                _attempt(call, given)
            if next(steps) <= when:
                break
            met += 1
    return met


def _spoil(values, change, pause, done):
    clean = values.copy()
    while not done.wait(pause):
        change(values)
        if not done.wait(pause):
            values[:] = clean


def change_from_a_thread(rounds, n):
    """Spoil and restore x or the points for as long as each call lasts."""
    rng = np.random.default_rng(0)
    for _, call, in_order in itertools.product(range(rounds), CALLS, (True, False)):
        given, done = arrays(rng, n, in_order), threading.Event()
        values, change = given[0 if given[3] is None else rng.choice([0, 3])], rng.choice(CHANGES)
        thread = threading.Thread(
            target=_spoil, args=(values, change, rng.random() * n / 1e8, done)
        )
        thread.start()
        try:
            _attempt(call, given)
        finally:
            done.set()
            thread.join()
