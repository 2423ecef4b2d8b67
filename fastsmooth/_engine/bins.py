"""The weighted mean of y in each of some intervals, with no sort."""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, OutFloats, Table, compiled
from fastsmooth._engine.intervals import SLOTS_BLOCK, Intervals, interval_of, set_slots
from fastsmooth._engine.problem import EPS, Rows, weight_of
from fastsmooth._engine.simd import item, lane, put, scratch, splat
from fastsmooth._engine.threads import STREAM_ROWS, run, spans
from fastsmooth._engine.windows import slack

# A bin's sums: the first y that it met, Σ w, and Σ w (y − that level).
_LEVEL, _WEIGHT, _MOMENT, _SUMS = range(4)
_ROWS_PER_BIN = 8  # in a task at least, or its own table would cost more than its rows


@compiled
def set_uppers(edges: Floats, uppers: OutFloats) -> None:
    """The greatest x below the first bin, in each bin, and above the last.

    An x within the slack of an edge is on it. Bins are [a, b), and the last is closed.
    """
    last = len(edges) - 1
    for k in range(last + 1):
        edge, width = item(edges, k), item(edges, max(k, 1)) - item(edges, max(k, 1) - 1)
        offset = lane(slack(splat(edge), splat(width)), 0) * (1.0 if k == last else -1.0)
        upper = edge + offset
        if upper - edge > offset or (upper - edge == offset and k < last):
            upper -= max(0.6 * EPS * abs(upper), 5e-324)  # the float before
        put(uppers, k, upper)
    put(uppers, last + 1, math.inf)


@compiled
def _sum_bins(rows: Rows, intervals: Intervals, sums: OutFloats) -> None:
    slots = scratch(SLOTS_BLOCK, np.int64)
    for start in range(0, len(rows.x), SLOTS_BLOCK):
        for i in range(start, set_slots(intervals, rows.x, start, slots)):
            at = _SUMS * interval_of(intervals, item(slots, i - start), item(rows.x, i))
            w, y, weight = weight_of(rows, i), item(rows.y, i), item(sums, at + _WEIGHT)
            if weight == 0:
                put(sums, at + _LEVEL, y)
            put(sums, at + _WEIGHT, weight + w)
            put(sums, at + _MOMENT, item(sums, at + _MOMENT) + w * (y - item(sums, at + _LEVEL)))


@compiled
def _merge_bins(parts: Table, means: OutFloats, weights: OutFloats) -> None:
    for k in range(len(means)):
        level = weight = moment = 0.0
        for at in range(_SUMS * k, parts.size, parts.shape[1]):
            own, own_level = item(parts, at + _WEIGHT), item(parts, at + _LEVEL)
            if own:
                level = level if weight else own_level
                weight += own
                moment += item(parts, at + _MOMENT) + own * (own_level - level)
        put(means, k, level + moment / weight)
        put(weights, k, weight)


def bin_means(rows: Rows, intervals: Intervals) -> tuple[OutFloats, OutFloats]:
    """Each interval's mean, or NaN, and its total weight. Every row must be usable."""
    n, count = len(rows.x), len(intervals.uppers)
    tasks = spans(n, max(STREAM_ROWS, n // 64, _ROWS_PER_BIN * count))
    parts, (means, weights) = np.zeros((len(tasks), _SUMS * count)), np.empty((2, count))
    run(lambda k: _sum_bins(rows.part(tasks[k]), intervals, parts[k]), range(len(tasks)))
    _merge_bins(parts, means, weights)
    return means, weights


@compiled
def look_up(points: Floats, intervals: Intervals, table: Table, out: OutFloats) -> None:
    """For each row of the table in turn, its entry for each point's interval."""
    slots, n = scratch(SLOTS_BLOCK, np.int64), len(points)
    for start in range(0, n, SLOTS_BLOCK):
        for i in range(start, set_slots(intervals, points, start, slots)):
            k = interval_of(intervals, item(slots, i - start), item(points, i))
            put(out, i, item(table, k))
            for row in range(1, len(table)):
                put(out, row * n + i, item(table, row * table.shape[1] + k))
