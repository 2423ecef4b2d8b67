"""The registry's workloads, each timed in turns with its peer."""

import functools
import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

import fastsmooth as fs
from benchmarks.compare.pages import duration, number, table
from benchmarks.designs import MILLION, sample
from benchmarks.measure import interleaved
from benchmarks.workloads import SIZES, USUAL_DESIGNS, WORKLOADS, sample_for

_PASSES = 5  # over the targets, so that no one busy spell decides a row
_HEADLINES = {"loclin": "Gaussian", "loclin, epanechnikov": "Epanechnikov"}


class Timing(NamedTuple):
    ours: float
    peer: float = math.inf  # where there is none, or it raises an error
    peer_has_holes: bool = False

    @property
    def speed(self):
        return self.peer / self.ours


def _beside_peer(name, design, n):
    workload, data = WORKLOADS[name], sample_for(name, design, n)
    ours = partial(workload.call, fs, data)
    if workload.peer is None:
        return Timing(*interleaved(ours))
    with warnings.catch_warnings(action="ignore"):  # peers divide by empty bins
        try:
            has_holes = not np.isfinite(workload.peer(data)).all()
        except ValueError:
            return Timing(*interleaved(ours))
        return Timing(*interleaved(ours, partial(workload.peer, data), rounds=3), has_holes)


def _cell(timing, n):
    per_point = number(1e9 * timing.ours / n)
    if timing.peer == math.inf:
        return per_point
    speed = f"{timing.speed:.2g}" if timing.speed < 10 else f"{timing.speed:.0f}"
    return f"{per_point} ({speed}×{'†' if timing.peer_has_holes else ''})"


def wide(names=WORKLOADS, sizes=SIZES, designs=USUAL_DESIGNS):
    """ns per point, with the speed as a multiple of the peer's. The worst gap comes first."""
    columns = [(design, n) for n in sizes for design in designs]
    timings = {(name, *column): _beside_peer(name, *column) for column in columns for name in names}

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


def headline():
    def row(name, design, order):
        ours, peer, _ = _target_times()[name, design, 10 * MILLION][_PASSES // 2]
        return f"{_HEADLINES[name]}, {order} x", duration(ours), duration(peer)

    orders = {"uniform": "shuffled", "sorted": "sorted"}
    rows = (row(name, *order) for name in _HEADLINES for order in orders.items())
    return table(["", "fastsmooth, exact", "KernSmooth, Gaussian on a grid"], rows)
