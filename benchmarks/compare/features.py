"""Rates, quantiles, cycles, one-sided windows, cubes, and the plotting libraries."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
lazy import plotnine as gg
lazy import seaborn.objects as so

import fastsmooth as fs
from benchmarks.compare.pages import duration, speed_up, table
from benchmarks.designs import MILLION, Sample
from benchmarks.measure import interleaved
from benchmarks.peers import KernSmooth
lazy from fastsmooth.plotnine import smooth
lazy from fastsmooth.seaborn import Smooth

# Each has its design, its call on a sample, and its target in P.
_CALLS = {
    "binomial": ("uniform", lambda d: fs.loclin(d.x, d.events, d.h, family="binomial"), 0.5),
    "Poisson": ("uniform", lambda d: fs.loclin(d.x, d.counts, d.h, family="poisson"), 0.5),
    "binomial, Epanechnikov": (
        "uniform",
        lambda d: fs.loclin(d.x, d.events, d.h, kernel="epanechnikov", family="binomial"),
        None,
    ),
    "binomial with no h, and its band": (
        "uniform",
        lambda d: fs.LocalPolynomial().fit(d.x, d.events).interval(),
        8,
    ),
    "one quantile": ("uniform", lambda d: fs.quantile(d.x, d.y, 0.9, d.h), 5),
    "one quantile of counts": ("uniform", lambda d: fs.quantile(d.x, d.counts, 0.9, d.h), None),
    "three quantiles with no h": ("uniform", lambda d: fs.quantile(d.x, d.y, [0.1, 0.5, 0.99]), 40),
    "`period`": ("uniform", lambda d: fs.loclin(d.x, d.y, d.h, period=1.0), 0.15),
    "`period`, over four cycles": (
        "uniform",
        lambda d: fs.loclin(d.x, d.y, d.h / 4, period=0.25),
        None,
    ),
    "`side`, sorted x": ("sorted", lambda d: fs.loclin(d.x, d.y, d.h, side="past"), 0.5),
}


def feature_targets():
    """On a million rows, in P."""
    plain = Sample("uniform", MILLION)

    def row(name, design, call, target):
        d = Sample(design, MILLION)
        time, p = interleaved(lambda: call(d), lambda: KernSmooth.fitted(plain), budget=3.0)
        return name, f"{time / p:.2f}", f"{target}{'' if time <= target * p else ', missed'}"

    rows = (row(name, *case) for name, case in _CALLS.items() if case[-1])
    return table(["call", "P", "target"], rows)


def feature_times():
    """At three sizes."""
    sizes = 1000, MILLION, 10 * MILLION

    def time(design, call, n):
        d = Sample(design, n)
        return duration(*interleaved(lambda: call(d), budget=1.0))

    def row(name, design, call, _):
        is_slow = "Epanechnikov" in name
        return name, *("" if is_slow and n > MILLION else time(design, call, n) for n in sizes)

    return table(["call", *(f"{n:,} rows" for n in sizes)], (row(k, *v) for k, v in _CALLS.items()))


def _in_seaborn(frame, stat):
    so.Plot(frame, x="x", y="y").add(so.Line(), stat).on(Figure()).plot()


def _in_plotnine(frame, method):
    plt.close((gg.ggplot(frame, gg.aes("x", "y")) + gg.geom_smooth(method=method)).draw())


def _beside_others():
    cube, frame = (
        np.random.default_rng(0).random((100, 100, 3650)),
        Sample("uniform", MILLION).frame,
    )
    for h in 3.0, 30.0:
        for name, y, axis in ("last", cube, 2), ("first", cube.reshape(3650, 100, 100), 0):
            yield (
                f"100 × 100 × 3,650 with time {name}, h = {h:g}",
                lambda h=h, y=y, axis=axis: fs.loclin(range(3650), np.moveaxis(y, axis, 0), h),
                "`gaussian_filter1d`",
                lambda h=h, y=y, axis=axis: gaussian_filter1d(y, h, axis),
            )
    for name, stat in ("", Smooth()), ("level=None", Smooth(level=None)):
        yield (
            f"seaborn's plot with `Smooth({name})`",
            lambda stat=stat: _in_seaborn(frame, stat),
            "`PolyFit(1)`",
            lambda: _in_seaborn(frame, so.PolyFit(1)),
        )
    yield (
        "plotnine's plot with `smooth`",
        lambda: _in_plotnine(frame, smooth),
        '`method="lm"`',
        lambda: _in_plotnine(frame, "lm"),
    )


def cubes_and_plots():
    """Cubes, and whole plots of a million rows."""

    def row(name, ours, other_name, other):
        time, beside = interleaved(ours, other, budget=4.0)
        return name, duration(time), other_name, speed_up(beside / time)

    with warnings.catch_warnings(action="ignore"):
        return table(["work", "time", "beside", "speed-up"], [row(*c) for c in _beside_others()])
