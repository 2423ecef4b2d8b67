"""Simulate how near the automatic fit comes to the truth, and write the tables into the docs.

Each figure is a mean squared error at the rows, over that of the best single h in hindsight. This
takes a few minutes. It is seeded, so any machine gives the same figures.
"""

import itertools
import statistics

import numpy as np

import fastsmooth as fs
from benchmarks.designs import CURVES, DEPENDENT_NOISES, SHARP_CURVES, UNIT_DESIGNS
lazy from benchmarks.compare import pages

_BANDWIDTHS = np.geomspace(0.0003, 2, 45)
_RUNS = 40


def simulated(curve, design, n, noise, runs, deriv=0):
    """Yield x, y, the truth, and the squared error of each single h.

    `noise` is a function of a generator and the sorted x.
    """
    for seed in range(runs):
        rng = np.random.default_rng([n, seed])
        x = np.sort(design(rng, n))
        y = curve(x) + noise(rng, x)
        truth = (curve(x + 1e-6) - curve(x - 1e-6)) / 2e-6 if deriv else curve(x)
        fits = np.array([fs.locpoly(x, y, h, deriv=deriv) for h in _BANDWIDTHS])
        yield x, y, truth, np.mean((fits - truth) ** 2, axis=1)


def error_ratio(runs, estimate=fs.loclin):
    """The estimate's mean error over the runs, over that of the h that does best on them all."""
    errors = [(np.mean((estimate(x, y) - truth) ** 2), single) for x, y, truth, single in runs]
    own, single = zip(*errors, strict=True)
    return np.mean(own) / np.nanmin(np.mean(single, axis=0))


def normal(deviation):
    return lambda rng, x: rng.normal(0, deviation, len(x))


def smooth_cases(runs=_RUNS):
    curves = [name for name in CURVES if name != "chirp"]
    designs = "uniform", "bell", "lognormal"
    for curve, design, n in itertools.product(curves, designs, (100, 500, 5000)):
        case = CURVES[curve], UNIT_DESIGNS[design], n, normal(0.3), runs
        yield f"{curve}, {design} x, n = {n:,}", simulated(*case)


def sharp_cases(runs=_RUNS):
    """The signal's standard deviation is seven times the noise's, as is usual for these curves."""
    for name, curve in SHARP_CURVES.items():
        noise = normal(curve(np.linspace(0, 1, 2048)).std() / 7)
        yield name, simulated(curve, UNIT_DESIGNS["regular"], 2048, noise, runs // 4)


def slope_cases(runs=_RUNS):
    for curve, n in itertools.product(("one wave", "five waves", "bump"), (500, 5000)):
        case = CURVES[curve], UNIT_DESIGNS["uniform"], n, normal(0.3), runs
        yield f"{curve}, n = {n:,}", simulated(*case, deriv=1)


def dependent_cases(runs=_RUNS):
    for (name, noise), design in itertools.product(
        DEPENDENT_NOISES.items(), ("regular", "uniform")
    ):
        case = CURVES["one wave"], UNIT_DESIGNS[design], 2000, noise, runs
        yield f"{name}, {design} x", simulated(*case)


def _single(x, y):
    return fs.loclin(x, y, fs.select_bandwidth(x, y))


def _slope(x, y):
    return fs.locpoly(x, y, deriv=1)


def _row(kind, cases, estimate=fs.loclin):
    ratios = {name: error_ratio(runs, estimate) for name, runs in cases}
    worst = max(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    return kind, len(ratios), f"{mean:.2f}", f"{ratios[worst]:.2f} ({worst})"


def main():
    rows = [
        _row("smooth curves", smooth_cases()),
        _row("peaks, jumps and Doppler", sharp_cases()),
        _row("a wave in correlated noise", dependent_cases()),
        _row("slopes of smooth curves", slope_cases(), _slope),
        _row("smooth curves, with `select_bandwidth`", smooth_cases(), _single),
    ]
    print(block := pages.table(["truth", "cases", "geometric mean", "worst"], rows))
    pages.write({"accuracy": block}, [pages.ROOT / "docs" / "automatic.md"])


if __name__ == "__main__":
    main()
