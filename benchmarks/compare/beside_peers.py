"""The registry's workloads, each timed in turns with its peer."""

import functools
import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

import fastsmooth as fs
from benchmarks.compare.pages import duration, number, speed_up, table
from benchmarks.designs import MILLION, Sample, sample
from benchmarks.measure import interleaved
from benchmarks.workloads import SIZES, USUAL_DESIGNS, WORKLOADS, sample_for

_PASSES = 5  # over the targets, so that no one busy spell decides a row
_HEADLINES = {"loclin": "Gaussian", "loclin, epanechnikov": "Epanechnikov"}

# The users' words for the cases that they are shown, as (workload, design, n).
_BESIDE_PEERS = {
    ("loclin", "uniform", 100): "`loclin`",
    ("loclin", "uniform", 10_000): "`loclin`",
    ("loclin", "uniform", MILLION): "`loclin`",
    ("loclin", "sorted", MILLION): "`loclin`, sorted x",
    ("loclin, epanechnikov", "uniform", MILLION): "`loclin`, Epanechnikov",
    ("loclin, epanechnikov", "sorted", MILLION): "`loclin`, Epanechnikov, sorted x",
    ("loclin, no h", "uniform", 100): "`loclin` with no h",
    ("loclin, no h", "uniform", 2000): "`loclin` with no h",
    ("loclin, no h", "uniform", 20_000): "`loclin` with no h",
    ("loclin, groups of 100", "uniform", MILLION): "`loclin`, 10,000 groups, h = 5%",
    ("loclin, even x, h = 1 steps", "uniform", MILLION): "`loclin`, even x, h = 1 step",
    ("loclin, even x, h = 20 steps", "uniform", MILLION): "`loclin`, even x, h = 20 steps",
    (
        "locpoly, even x, boxcar quadratic of 21 rows",
        "uniform",
        MILLION,
    ): "quadratic of 21 even rows",
    ("nadaraya_watson, even x, boxcar of 101 rows", "uniform", MILLION): "mean of 101 even rows",
    ("regressogram", "uniform", MILLION): "`regressogram`, 100 bins",
    ("knn", "uniform", MILLION): "`knn`, k = 50",
    ("lowess", "uniform", MILLION): "`lowess`, span 0.05, no iterations",
    ("lowess, robust", "uniform", MILLION): "`lowess`, span 0.05, 3 iterations",
    ("spline", "uniform", MILLION): "`spline`, 30 knots",
}

# The users' words for the workloads and designs in their table of a million rows.
_CALLS = {
    "loclin": "`loclin`",
    "loclin, narrow": "`loclin`, h = a millionth of the range",
    "locpoly, cubic": "`locpoly`, degree 3",
    "loocv": "`loocv`",
    "select_bandwidth, 100 given": "`select_bandwidth`, 100 candidates",
    "select_bandwidth, 10 epanechnikov": "`select_bandwidth`, 10 candidates, Epanechnikov",
    "loclin, no h": "`loclin` with no h",
    "Fit.se": "`fit`, then `se`",
    "Fit.interval": "`fit`, then `interval`",
}
_SPREADS = {"uniform": "uniform x", "lognormal": "lognormal x", "10 clusters": "10 tight clusters"}


class Timing(NamedTuple):
    ours: float
    peer: float = math.inf  # where there is none, or it raises an error
    peer_has_holes: bool = False

    @property
    def speed(self):
        return self.peer / self.ours


def beside_peer(name, data):
    workload = WORKLOADS[name]
    ours = partial(workload.call, fs, data)
    if workload.peer is None:
        return Timing(*interleaved(ours))
    with warnings.catch_warnings(action="ignore"):  # peers divide by empty bins
        try:
            has_holes = not np.isfinite(np.asarray(workload.peer(data))).all()
        except ValueError:
            return Timing(*interleaved(ours))
        return Timing(*interleaved(ours, partial(workload.peer, data), rounds=3), has_holes)


def peer_cell(timing):
    """The peer's time as users are shown it, or that it could not do the job."""
    if timing.peer == math.inf:
        return "grid too coarse"
    return "gives NaN" if timing.peer_has_holes else duration(timing.peer)


def _cell(timing, n):
    per_point = number(1e9 * timing.ours / n)
    if timing.peer == math.inf:
        return per_point
    return f"{per_point} ({speed_up(timing.speed)}{'†' if timing.peer_has_holes else ''})"


def wide(names=WORKLOADS, sizes=SIZES, designs=USUAL_DESIGNS):
    """Nanoseconds per row, with the speed as a multiple of the peer's. The worst gap comes first.

    † marks a peer's result that holds NaN or infinity. A cell with no ratio has no peer, or one
    that raised an error.
    """
    columns = [(design, n) for n in sizes for design in designs]
    timings = {
        (name, *column): beside_peer(name, sample_for(name, *column))
        for column in columns
        for name in names
    }

    def least_speed(name):
        return min(timings[name, *column].speed for column in columns)

    rows = (
        (
            name
            + (
                f" (up to {most:,} rows)"
                if (most := WORKLOADS[name].most_rows) < max(sizes)
                else ""
            ),
            WORKLOADS[name].peer_name if WORKLOADS[name].peer else "none",
            *(
                _cell(timings[name, design, n], min(n, WORKLOADS[name].most_rows))
                for design, n in columns
            ),
        )
        for name in sorted(names, key=least_speed)
    )
    return table(["workload", "peer", *(f"{design}, {n:,}" for design, n in columns)], rows)


def call_times():
    """Common calls on a million rows, as the spread of x varies."""

    def time(name, design):
        return duration(*interleaved(partial(WORKLOADS[name].call, fs, sample(design, MILLION))))

    times = ([time(name, design) for name in _CALLS] for design in _SPREADS)
    return table(["call", *_SPREADS.values()], zip(_CALLS.values(), *times, strict=True))


@functools.cache
def _target_times():
    """For each target, the times of ours, the peer and x + y in each pass, by rising speed."""
    passes = {(name, *where): [] for name, work in WORKLOADS.items() for where in work.targets}
    for _ in range(_PASSES):
        for name, design, n in sorted(passes, key=lambda case: case[1:]):
            workload, data = WORKLOADS[name], sample(design, n)
            calls = partial(workload.call, fs, data), partial(workload.peer, data)
            times = interleaved(*calls, partial(np.add, data.x, data.y), rounds=3)
            passes[name, design, n].append(times)
    return {case: sorted(times, key=lambda t: t[1] / t[0]) for case, times in passes.items()}


def targets():
    """The middle of five passes, with the range of its ratio. A target is the least ratio.

    x + y in NumPy, on one thread, is the cost of moving the same memory.
    """

    def row(name, design, n, passes):
        least, *_, most = speeds = [peer / ours for ours, peer, _ in passes]
        speed, target = speeds[_PASSES // 2], WORKLOADS[name].targets[design, n]
        return (
            name,
            f"{n:,}",
            design,
            *map(duration, passes[_PASSES // 2]),
            number(speed),
            f"{number(least)}–{number(most)}",
            f"{target}" if speed >= target else f"{target}, missed",
        )

    header = "workload", "n", "x", "fastsmooth", "peer", "x + y", "times the peer's speed"
    rows = (row(*case, passes) for case, passes in _target_times().items())
    return table([*header, "range", "target"], rows)


def peers():
    """Each smoother beside its peer."""

    def row(name, design, n):
        ours, peer, _ = _target_times()[name, design, n][_PASSES // 2]
        figures = duration(ours), WORKLOADS[name].peer_name, duration(peer), speed_up(peer / ours)
        return _BESIDE_PEERS[name, design, n], f"{n:,}", *figures

    header = "call", "rows", "time", "peer", "its time", "speed-up"
    return table(header, (row(*case) for case in _BESIDE_PEERS))


def headline():
    """`loclin` on ten million rows."""

    def row(name, design, order):
        ours, peer, _ = _target_times()[name, design, 10 * MILLION][_PASSES // 2]
        return f"{_HEADLINES[name]}, {order} x", duration(ours), duration(peer)

    orders = {"uniform": "shuffled", "sorted": "sorted"}
    rows = [row(name, *order) for name in _HEADLINES for order in orders.items()]
    skewed = beside_peer("loclin", Sample("lognormal", 10 * MILLION, central=True))
    rows.insert(1, ("Gaussian, lognormal x", duration(skewed.ours), peer_cell(skewed)))
    return table(["", "fastsmooth, exact", "KernSmooth, Gaussian on a grid"], rows)
