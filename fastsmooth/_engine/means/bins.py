"""The weighted mean of y in each of some intervals, with no sort.

Each task sums its rows into a table of its own, and the tables are then merged in order.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.intervals import BLOCK, Intervals, locate_block
from fastsmooth._engine.problem import Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Numbers, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import item, lane, prefetch, put, scratch, splat
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import EPS, MOST_SLACK, X_ROUNDING
from fastsmooth._engine.windows.edges import slack

# A table holds _SUMS numbers for each bin: its first y as a baseline, Σ w and Σ w (y − baseline).
_BASELINE, _WEIGHT, _MOMENT, _SUMS = range(4)
TASK_ROWS = 2 * STREAM_ROWS  # These passes are quicker than most, so their tasks are longer.
_PAGE = 512  # This many floats part the tasks' tables, or each core would prefetch the other's.
_ROWS_PER_BIN = 8  # With fewer, a task's table would cost more than its rows.


@inlined
def _width_beside(edges: Floats, k: int) -> float:
    """The width that sets the slack at edge k: that of the finite bin below it, or else above it.

    If neither is finite, it is a width whose slack is just the rounding of the edge.
    """
    for right in range(max(k, 1), min(k + 2, len(edges))):
        width = item(edges, right) - item(edges, right - 1)
        if width < math.inf:
            return float(width)
    return float(X_ROUNDING * abs(item(edges, k)) / MOST_SLACK)


@compiled
def set_uppers(edges: Floats, uppers: OutFloats) -> None:
    """Turn bin edges into `Intervals.uppers`: the greatest x below, in and above the bins.

    Bins are [a, b), except that the last is closed. An x within the slack of an edge is on it.
    """
    last = len(edges) - 1
    for k in range(last + 1):
        edge, width = item(edges, k), _width_beside(edges, k)
        offset = lane(slack(splat(edge), splat(width)), 0) * (1.0 if k == last else -1.0)
        upper = edge + offset
        if upper - edge > offset or (upper - edge == offset and k < last):
            upper -= max(0.6 * EPS * abs(upper), 5e-324)  # Step down to the float before.
        put(uppers, k, edge if math.isinf(edge) else upper)
    put(uppers, last + 1, math.inf)


@compiled
def _sum_bins(rows: Rows, intervals: Intervals, found: Numbers, sums: OutFloats) -> None:
    """Set each row's interval in `found`, and add the row to that interval's sums."""
    for start in range(0, len(found), BLOCK):
        for i in range(start, start + BLOCK, LANES):
            prefetch(rows.y, i)
        locate_block(intervals, rows.x[start : start + BLOCK], found[start:])
        for i in range(start, min(start + BLOCK, len(found))):
            at, w, y = _SUMS * item(found, i), weight_of(rows, i), item(rows.y, i)
            weight = item(sums, at + _WEIGHT)
            if weight == 0:
                put(sums, at + _BASELINE, y)
            put(sums, at + _WEIGHT, weight + w)
            put(sums, at + _MOMENT, item(sums, at + _MOMENT) + w * (y - item(sums, at + _BASELINE)))


@compiled
def _merge_bins(parts: Table, means: OutFloats, weights: OutFloats) -> None:
    """Set each bin's mean and weight from tables of sums, one to a row of `parts`."""
    for k in range(len(means)):
        baseline = weight = moment = 0.0
        for at in range(_SUMS * k, parts.size, parts.shape[1]):
            part_weight, part_baseline = item(parts, at + _WEIGHT), item(parts, at + _BASELINE)
            if part_weight:
                baseline = baseline if weight else part_baseline
                weight += part_weight
                moment += item(parts, at + _MOMENT) + part_weight * (part_baseline - baseline)
        put(means, k, baseline + moment / weight)
        put(weights, k, weight)


class Binned(NamedTuple):
    """Rows in bins, with each bin's weighted mean of y and total weight."""

    found: Numbers  # each row's interval
    means: OutFloats  # NaN for an empty interval
    weights: OutFloats


def bin_rows(rows: Rows, intervals: Intervals) -> Binned:
    n, count = len(rows.x), len(intervals.uppers)
    tasks = spans(n, max(TASK_ROWS, n // 64, _ROWS_PER_BIN * count))
    parts, found = np.zeros((len(tasks), _SUMS * count + _PAGE)), np.empty(n, np.int32)

    def sum_part(k: int) -> None:
        _sum_bins(rows.part(tasks[k]), intervals, found[tasks[k]], parts[k])

    run(sum_part, range(len(tasks)))
    binned = Binned(found, np.empty(count), np.empty(count))
    _merge_bins(parts, binned.means, binned.weights)
    return binned


def merged_bins(first: Binned, second: Binned) -> Binned:
    """Return the bins of two sets of rows taken together, with `found` left empty."""
    count = len(first.means)
    parts = np.zeros((2, count, _SUMS))
    for part, binned in zip(parts, (first, second), strict=True):
        part[:, _BASELINE], part[:, _WEIGHT] = binned.means, binned.weights
    merged = Binned(np.empty(0, np.int32), np.empty(count), np.empty(count))
    _merge_bins(parts.reshape(2, -1), merged.means, merged.weights)
    return merged


@compiled
def gather(values: Floats, found: Numbers, out: OutFloats) -> None:
    """out[:] = values[found]"""
    for i in range(len(found)):
        put(out, i, item(values, item(found, i)))


@compiled
def look_up(values: Floats, intervals: Intervals, points: Floats, out: OutFloats) -> None:
    """Set `out` to the value of each point's interval."""
    found = scratch(BLOCK, np.int32)
    for start in range(0, len(points), BLOCK):
        locate_block(intervals, points[start : start + BLOCK], found)
        gather(values, found[: len(points) - start], out[start:])
