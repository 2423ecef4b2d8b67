"""Measure fastsmooth against its peers and its targets, and print the tables as Markdown.

python benchmarks/compare.py               everything, in about fifteen minutes
python benchmarks/compare.py main memory   only these sections
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from workloads import CURVES, DESIGNS, UNIT_DESIGNS, data, kernsmooth, statsmodels, variants

import fastsmooth as fs

H = 0.01
MILLION = 10**6
CRITERIA = "auto", "aicc", "loocv", "gcv", "cp"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def interleaved(*calls, rounds):
    """Each call's median time, taking turns so that the machine's noise falls on all alike."""
    times = [[seconds(call) for call in calls] for _ in range(rounds + 1)]
    return np.median(times[1:], axis=0)


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def ms(duration):
    return f"{1e3 * duration:.3g} ms" if duration < 1 else f"{duration:.3g} s"


def main_job():
    targets = {  # times the peer's speed, on sorted and on shuffled x
        "gaussian": {100: (1, 1), 1000: (2, 2), 10**4: (2, 2), MILLION: (4, 12), 10**7: (4, 12)},
        "epanechnikov": {MILLION: (1, 3), 10**7: (1, 3)},
    }
    for kernel, sizes in targets.items():
        for n, pair in sizes.items():
            for design, order, target in zip(
                ("sorted", "uniform"), ("sorted", "shuffled"), pair, strict=True
            ):
                x, y = data(design, n)
                ours, peer, floor = interleaved(
                    partial(fs.loclin, x, y, H, kernel=kernel),
                    partial(kernsmooth, x, y, H),
                    partial(np.add, x, y),
                    rounds=min(max(3 * 10**7 // n, 11), 500),
                )
                yield (
                    kernel,
                    f"{n:,}",
                    order,
                    ms(ours),
                    ms(peer),
                    ms(floor),
                    f"{peer / ours:.2f}",
                    f"{target}",
                )


def exact_peers():
    x, y = data("uniform", 10**4)
    methods = {
        "fastsmooth": fs.loclin,
        "fastsmooth.reference": fs.reference.loclin,
        "statsmodels": statsmodels,
        "KernSmooth": kernsmooth,
    }
    calls = [partial(method, x, y, H) for method in methods.values()]
    times, expected = interleaved(*calls, rounds=3), fs.reference.loclin(x, y, H)
    for name, call, duration in zip(methods, calls, times, strict=True):
        yield (
            name,
            ms(duration),
            f"{duration / times[0]:,.0f}",
            f"{np.abs(call() - expected).max():.0e}",
        )


def hard_cases(x, y, degree, kernels, fractions):
    for (variant, options), kernel, fraction in itertools.product(
        variants(x).items(), kernels, fractions
    ):
        call = partial(
            fs.locpoly, x, y, fraction * np.ptp(x), degree=degree, kernel=kernel, **options
        )
        yield f"{kernel}, h = {fraction:g}, {variant}", call


def worst_cases():
    """Time every case once, then the three slowest again beside the peer."""
    peer = partial(kernsmooth, *data("uniform", MILLION), H)
    for design in DESIGNS:
        row = [design]
        for degree in 1, 3:
            cases = dict(
                hard_cases(
                    *data(design, MILLION), degree, fs.kernels.KERNELS, 10.0 ** np.arange(-6, 1)
                )
            )
            slowest = sorted(cases, key=lambda name: seconds(cases[name]))[-3:]
            p, *times = interleaved(peer, *map(cases.get, slowest), rounds=3)
            row += [f"{max(times) / p:.1f} P", slowest[np.argmax(times)]]
        yield row


def grids():
    grid = np.geomspace(0.001, 0.1, 100)
    million, ten_million = data("uniform", MILLION), data("uniform", 10 * MILLION)
    peer = partial(kernsmooth, *million, H)
    for kernel, rows, unit, yardstick, target in (
        ("gaussian", million, "P", peer, 1),
        ("gaussian", ten_million, "fits", partial(fs.loclin, *ten_million, H), 4),
        ("epanechnikov", million, "P", peer, 15),
    ):
        search = partial(fs.select_bandwidth, *rows, grid, kernel=kernel)
        calls = [partial(search, criterion=name) for name in CRITERIA]
        base, *times = interleaved(yardstick, *calls, rounds=5)
        figures = (f"{ms(duration)}, {duration / base:.2f} {unit}" for duration in times)
        yield kernel, f"{len(rows[0]):,}", *figures, f"{target} {unit}"


def automatic():
    peer = partial(kernsmooth, *data("uniform", MILLION), H)
    for design in DESIGNS:
        p, ours = interleaved(peer, partial(fs.loclin, *data(design, MILLION)), rounds=5)
        yield design, ms(ours), f"{ours / p:.1f} P", "2 P" if design == "uniform" else "20 P"


def loops():
    for kernel, design in itertools.product(("gaussian", "epanechnikov"), ("sorted", "uniform")):
        row = [kernel, design.replace("uniform", "shuffled")]
        for n in 10 ** np.arange(2, 7):
            calls = (partial(f, *data(design, n), H, kernel=kernel) for f in (fs.loclin, fs.loocv))
            fit, score = interleaved(*calls, rounds=min(3 * 10**7 // n, 1000))
            row.append(f"{score / fit:.2f}")
        yield row


def error_ratios(curve, design, seed):
    """The squared errors of the selected h and of the automatic fit, over that of the best h."""
    rng = np.random.default_rng(seed)
    x = design(rng, 500)
    truth = curve(x)
    y = truth + 0.3 * rng.normal(size=len(x))
    tried = fs.select_bandwidth(x, y), None, *np.geomspace(0.003, 0.5, 100)
    errors = np.array([np.mean((fs.loclin(x, y, h) - truth) ** 2) for h in tried])
    return errors[:2] / errors[2:].min()


def quality():
    for name, curve in CURVES.items():
        row = [name]
        for design in UNIT_DESIGNS.values():
            ratios = np.median([error_ratios(curve, design, seed) for seed in range(200)], axis=0)
            row.append("{:.2f}, {:.2f}".format(*ratios))
        yield row


def peak_columns(call, n):
    """Compiled code allocates nothing, so tracing NumPy sees it all."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * n)


def memory():
    n = 10 * MILLION
    for degree, kernel in itertools.product((1, 3), ("gaussian", "tricube")):  # compile first
        fs.locpoly(*data("10 clusters", MILLION), H, degree=degree, kernel=kernel)
    for design, order in ("sorted", "sorted"), ("uniform", "shuffled"):
        call = partial(fs.loclin, *data(design, n), H)
        call()
        yield f"Gaussian, h = 0.01, {order}", f"{peak_columns(call, n):.2f}", "1.2"
    x, y = data("uniform", n)
    for name, call in {
        "loocv": partial(fs.loocv, x, y, H),
        "no h": partial(fs.loclin, x, y),
    }.items():
        call()
        yield f"Gaussian, {name}", f"{peak_columns(call, n):.2f}", ""
    peaks = (
        (peak_columns(call, n), f"worst: {design}, {name}")
        for design in ("lognormal", "10 clusters", "5 values", "far outlier", "large offset")
        for name, call in hard_cases(*data(design, n), 3, ("gaussian", "tricube"), (4e-5, 0.1, 1))
    )
    peak, name = max(peaks)
    yield name, f"{peak:.2f}", "8"


BASELINE = """
import numba, numpy as np
@numba.njit(cache=True)
def first(x):
    return x[0]
first(np.ones(3))
"""
FIRST_CALL = """
import numpy as np, fastsmooth as fs
x = np.random.default_rng(0).random({n})
fs.loclin(x, x, {h}, kernel={kernel!r})
"""


def start_up():
    with tempfile.TemporaryDirectory() as folder:

        def script(name, source):
            Path(folder, name).write_text(source)

            def call(cache=folder):
                env = {**os.environ, "NUMBA_CACHE_DIR": cache or tempfile.mkdtemp(dir=folder)}
                subprocess.run([sys.executable, Path(folder, name)], env=env, check=True)

            return call

        baseline = script("baseline.py", BASELINE)
        given = itertools.product(("gaussian", "epanechnikov"), [H], (100, 1000, MILLION))
        for kernel, h, n in *given, ("gaussian", None, 1000):
            ours = script("ours.py", FIRST_CALL.format(n=n, h=h, kernel=kernel))
            base, warm = interleaved(baseline, ours, rounds=7)
            cold = seconds(partial(ours, cache=None))
            name = kernel if h else f"{kernel}, no h"
            yield name, f"{n:,}", ms(warm), f"{warm / base:.2f}", ms(cold), f"{cold / base:.1f}"


def on_threads(count, x, y, kernel):
    with fs.threads(count):
        fs.loclin(x, y, H, kernel=kernel)


def thread_scaling():
    counts = [count for count in (1, 2, 4, 8, 16) if count <= (os.cpu_count() or 1)]
    for kernel, n, design in itertools.product(
        ("gaussian", "epanechnikov"), (MILLION, 10 * MILLION), ("sorted", "uniform")
    ):
        x, y = data(design, n)
        calls = [partial(on_threads, count, x, y, kernel) for count in counts]
        times = interleaved(*calls, rounds=9)
        yield (
            kernel,
            f"{n:,}",
            design,
            ", ".join(f"{c}: {ms(t)}" for c, t in zip(counts, times, strict=True)),
        )


SECTIONS = {
    "main": (
        main_job,
        "kernel | n | x | fastsmooth | peer | x + y | times the peer's speed | target",
    ),
    "exact": (exact_peers, "method | time | times fastsmooth's | greatest error"),
    "worst": (worst_cases, "design | degree 1 | its slowest case | degree 3 | its slowest case"),
    "grid": (grids, f"kernel | n | {' | '.join(CRITERIA)} | target"),
    "automatic": (automatic, "design | time | in P | target"),
    "loop": (loops, "kernel | x | n = 100 | 1,000 | 10,000 | 100,000 | 1,000,000"),
    "quality": (quality, f"curve | {' | '.join(UNIT_DESIGNS)}"),
    "memory": (memory, "call | peak, in arrays of n | target"),
    "start": (start_up, "kernel | n | warm | times the baseline | very first | times the baseline"),
    "threads": (thread_scaling, "kernel | n | x | time by threads"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    for rows, header in map(SECTIONS.get, names):
        table(header.split(" | "), rows())
