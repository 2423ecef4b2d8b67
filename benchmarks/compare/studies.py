"""Measurements with a yardstick of their own: worst cases, searches, memory and start-up."""

import itertools
import tempfile
from functools import cache, partial
from pathlib import Path

import numba
import numpy as np

import fastsmooth as fs
from benchmarks.compare.pages import ROOT, duration, table
from benchmarks.designs import DESIGNS, MILLION, REAL_DESIGNS, Sample, autoregressive
from benchmarks.measure import cold, interleaved, peak_bytes, run_script, seconds
from benchmarks.workloads import FIRST_CALLS, WORKLOADS

_CRITERIA = "auto", "aicc", "loocv", "gcv", "cp"
_KERNELS, _ORDERS = ("gaussian", "epanechnikov"), ("sorted", "uniform")


def _workload(name, data):
    return partial(WORKLOADS[name].call, fs, data)


def unit_call():
    """The call whose time is the unit P."""
    return partial(WORKLOADS["loclin"].peer, Sample("uniform", MILLION))


def _hard_cases(data, degree, kernels, fractions):
    variants = {"plain": {}, "weights": {"weights": data.weights}, "at": {"at": data.at}}
    return {
        f"{kernel}, h = {fraction:g}, {variant}": partial(
            fs.locpoly, data.x, data.y, fraction * data.range, degree=degree, kernel=kernel, **more
        )
        for (variant, more), kernel, fraction in itertools.product(
            variants.items(), kernels, fractions
        )
    }


def _slowest(cases, peer, again):
    """Time every case once, then that many of the slowest again beside the peer."""
    slowest = sorted(cases, key=lambda name: seconds(cases[name]))[-again:]
    p, *times = interleaved(peer, *map(cases.get, slowest), rounds=3)
    return f"{max(times) / p:.1f} P", slowest[np.argmax(times)]


def worst_cases():
    """The slowest local polynomial on a million rows. Targets: 4 P at degree 1, 10 P at degree 3.

    It is over all kernels and h from 1e-6 of the range to all of it: plain, with weights, and at
    a million other points.
    """
    peer = unit_call()

    def worst(data, degree):
        return _slowest(
            _hard_cases(data, degree, fs.kernels.KERNELS, 10.0 ** np.arange(-6, 1)), peer, 3
        )

    samples = ((design, Sample(design, MILLION)) for design in DESIGNS)
    rows = ((design, *worst(data, 1), *worst(data, 3)) for design, data in samples)
    return table(["design", "degree 1", "its slowest case", "degree 3", "its slowest case"], rows)


def _other_smoothers(data):
    """Each over the range of its parameter, and again with weights at other points."""
    n, lowess = len(data.x), partial(fs.lowess, iterations=0)
    spans = [k / n for k in (3, 10, 100, 10**4)] + [0.05, 0.15, 2 / 3]
    families = {
        "regressogram": (fs.regressogram, (1, 100, 10**4, n)),
        "knn": (fs.knn, (1, 2, 50, 10**4, n)),
        "lowess, no iterations": (lowess, spans),
        "lowess": (fs.lowess, spans),
        "lowess, degree 2": (partial(fs.lowess, degree=2), spans),
        "spline": (fs.spline, (0, 30, 1000, 10**5)),
    }
    variants = {"": {}, ", weights, at": {"weights": data.weights, "at": data.at}}
    for name, (function, values) in families.items():
        yield (
            name,
            {
                f"{value:g}{variant}": partial(function, data.x, data.y, value, **options)
                for value, (variant, options) in itertools.product(values, variants.items())
            },
        )


def worst_of_others():
    """The slowest call on a million rows, with its parameter in brackets. The target is 10 P."""
    peer, names, rows = unit_call(), [], []
    for design in DESIGNS:
        names, cases = zip(*_other_smoothers(Sample(design, MILLION)), strict=True)
        rows.append((design, *("{} ({})".format(*_slowest(some, peer, 1)) for some in cases)))
    return table(["design", *names], rows)


def grids():
    """`select_bandwidth` over 100 candidates. A fit is one `loclin` on the same rows."""

    def row(kernel, data, yardstick, unit, target):
        search = partial(fs.select_bandwidth, data.x, data.y, data.grid, kernel=kernel)
        base, *times = interleaved(yardstick, *(partial(search, criterion=c) for c in _CRITERIA))
        figures = (f"{duration(time)}, {time / base:.2f} {unit}" for time in times)
        return kernel, f"{len(data.x):,}", *figures, f"{target} {unit}"

    million, ten_million = Sample("uniform", MILLION), Sample("uniform", 10 * MILLION)
    rows = [
        row("gaussian", million, unit_call(), "P", 1),
        row("gaussian", ten_million, _workload("loclin", ten_million), "fits", 4),
        row("epanechnikov", million, unit_call(), "P", 15),
    ]
    return table(["kernel", "n", *_CRITERIA, "target"], rows)


def _with_band(smoother, x, y, cluster=None):
    return lambda: smoother.fit(x, y, cluster=cluster).interval()


def automatic():
    """The automatic local line on a million rows, alone and with `interval` at every row."""
    peer = unit_call()

    def row(design):
        data = Sample(design, MILLION, central=True)
        band = _with_band(fs.LocalPolynomial(), data.x, data.y)
        p, curve, both = interleaved(peer, _workload("loclin, no h", data), band, rounds=3)
        target, arrays = "3 P" if design == "uniform" else "5 P", peak_bytes(band) / 8 / MILLION
        return design, f"{curve / p:.1f} P", f"{both / p:.1f} P", target, f"{arrays:.1f}", "8"

    header = "design", "curve", "with its band", "target", "peak, in arrays of n", "target"
    return table(header, map(row, [*DESIGNS, *REAL_DESIGNS]))


def dependent():
    """Each automatic fit with its band, on a million uniform rows."""
    peer, data = unit_call(), Sample("uniform", MILLION)
    correlated = data.y + autoregressive(0.9)(np.random.default_rng(0), data.x)
    cases = (correlated,), (data.walk,), (data.y, data.clusters)

    def row(smoother, target):
        calls = (_with_band(smoother, data.x, *case) for case in cases)
        p, *times = interleaved(peer, *calls, rounds=3)
        return type(smoother).__name__, *(f"{time / p:.1f} P" for time in times), target

    others = fs.Lowess(None), fs.NearestNeighbors(), fs.Spline(), fs.Regressogram()
    rows = [row(fs.LocalPolynomial(), "6 P"), *(row(each, "30 P") for each in others)]
    return table(["smoother", "AR(1)", "random walk", "clusters of 12", "target"], rows)


def loops():
    """The time of `loocv` over that of `loclin`. The target is 1.5."""

    def ratio(kernel, data):
        calls = (partial(f, data.x, data.y, data.h, kernel=kernel) for f in (fs.loclin, fs.loocv))
        fit, score = interleaved(*calls, budget=1.0)
        return f"{score / fit:.2f}"

    sizes = [10**power for power in range(2, 7)]
    rows = (
        (kernel, design, *(ratio(kernel, Sample(design, n)) for n in sizes))
        for kernel, design in itertools.product(_KERNELS, _ORDERS)
    )
    return table(["kernel", "x", *(f"n = {n:,}" for n in sizes)], rows)


def memory():
    """The peak beyond float64 inputs at ten million rows, with the output included."""
    n = 10 * MILLION

    def columns(call):
        return peak_bytes(call) / (8 * n)

    def row(name, design, target=""):
        call = _workload(name, Sample(design, n))
        call()
        return f"{name}; {design}", f"{columns(call):.2f}", target

    rows = [
        row("loclin", "sorted", "1.2"),
        row("loclin", "uniform", "1.2"),
        row("loocv", "uniform"),
        row("loclin, no h", "uniform"),
    ]
    hard = partial(_hard_cases, degree=3, kernels=("gaussian", "tricube"), fractions=(4e-5, 0.1, 1))
    for call in hard(Sample("10 clusters", 10**5)).values():  # compile first
        call()
    peak, name = max(
        (columns(call), f"worst: {name}; {design}")
        for design in ("lognormal", "10 clusters", "5 values", "far outlier", "large offset")
        for name, call in hard(Sample(design, n)).items()
    )
    return table(["call", "peak, in arrays of n", "target"], [*rows, (name, f"{peak:.2f}", "8")])


_BASELINE = """
import numba, numpy as np
@numba.njit(cache=True)
def first(x):
    return x[0]
first(np.ones(3))
"""


@cache
def _start_up(name):
    """The times of the baseline, and of that first call with a full and an empty compile cache."""
    script = FIRST_CALLS[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "baseline.py").write_text(_BASELINE)
        baseline = partial(run_script, "import baseline", folder)
        base, warm = interleaved(baseline, partial(run_script, script, ROOT), rounds=7)
    return base, warm, seconds(partial(run_script, cold(script), ROOT))


def start_targets():
    """A new process that makes one call, beside one that loads one cached Numba function.

    The targets are 1.3 times that baseline when warm, and 10 times at the very first call, or 22
    for the fit with its plot.
    """

    def row(name):
        base, warm, first = _start_up(name)
        return name, duration(warm), f"{warm / base:.2f}", duration(first), f"{first / base:.1f}"

    header = "call", "warm", "times the baseline", "very first", "times the baseline"
    return table(header, map(row, FIRST_CALLS))


def start_times():
    """A new process that makes one call on 1,000 rows."""

    def row(name, words):
        _, warm, first = _start_up(name if name in FIRST_CALLS else f"{name}, n = 1,000")
        return words, duration(first), duration(warm)

    calls = {
        "gaussian": "Gaussian",
        "epanechnikov": "Epanechnikov",
        "no h": "with no h",
        "fit, interval and plot, n = 700": "automatic `fit`, `interval` and `plot` of 700 rows",
    }
    header = "`loclin`", "first after installing", "from then on"
    return table(header, itertools.starmap(row, calls.items()))


def thread_scaling():
    """`loclin` by number of threads."""
    counts = [count for count in (1, 2, 4, 8, 16) if count <= numba.config.NUMBA_NUM_THREADS]

    def on_threads(count, call):
        with fs.threads(count):
            call()

    def row(name, n, design):
        call = _workload(name, Sample(design, n))
        times = interleaved(*(partial(on_threads, count, call) for count in counts), rounds=9)
        return name, f"{n:,}", design, *map(duration, times)

    cases = itertools.product(("loclin", "loclin, epanechnikov"), (MILLION, 10 * MILLION), _ORDERS)
    cases = [*cases, ("loclin, groups of 100", MILLION, "uniform")]
    header = "workload", "n", "x", *(f"{count} thread{'s' * (count > 1)}" for count in counts)
    return table(header, itertools.starmap(row, cases))
