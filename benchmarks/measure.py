"""Taking times and peaks of memory."""

import functools
import subprocess
import sys
import time
import tracemalloc
import warnings

import numpy as np

# The Python before each script in a cold start: Numba then finds nothing compiled.
_EMPTY_CACHE = """import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""


def cold(script):
    """The script, as it runs for the first time after an install."""
    return _EMPTY_CACHE + script


def run_script(script, folder):
    """Run it in a new process, which imports from `folder` before anywhere else."""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


def ignore_grid_warnings():
    """Timed grids are the same for all data, so the best value is often at one end."""
    warnings.filterwarnings("ignore", "the best .* of the grid")


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turns(*timers, rounds, budget):
    """times[round, timer], for at least `rounds` rounds and `budget` seconds.

    Taking turns lets the machine's noise fall on all alike. The order reverses in each round.
    """
    times, end = [], time.perf_counter() + budget
    while len(times) < rounds or time.perf_counter() < end:
        step = -1 if len(times) % 2 else 1
        times.append([timer() for timer in timers[::step]][::step])
    return np.array(times)


def interleaved(*calls, rounds=5, budget=0.2):
    """Each call's median time, after one call that may compile."""
    for call in calls:
        call()
    timers = [functools.partial(seconds, call) for call in calls]
    return np.median(in_turns(*timers, rounds=rounds, budget=budget), axis=0)


def peak_bytes(call):
    """The most that a call holds at once. Compiled code allocates nothing, so this sees it all."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
