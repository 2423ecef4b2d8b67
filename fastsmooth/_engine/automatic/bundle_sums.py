"""The sums of the rows in each interval of x, from one pass in any order."""

import functools

import numpy as np

from fastsmooth._engine.arrays.intervals import (
    BLOCK,
    Intervals,
    intervals_to,
    locate_block,
    slots_for,
)
from fastsmooth._engine.problem import Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import item, prefetch, put, scratch
from fastsmooth._engine.runtime.vector_type import LANES

# An interval's record has these sums, in which dx and dy are taken from its first row,
COUNT, WEIGHT, SQUARED_WEIGHT, W_DX, W_DY, W_DY2 = range(6)
# and then that row's scaled x and its y, and the least and the greatest x.
FIRST_X, FIRST_Y, LOW, HIGH, RECORD_SIZE = range(6, 11)
_ROWS_PER_RECORD = 32  # With fewer, a thread would mostly clear and merge its records.


@inlined
def add_row(
    x: float, y: float, w: float, x_scale: float, records: OutFloats, interval: int
) -> None:
    at = RECORD_SIZE * interval
    if item(records, at + COUNT) == 0:
        put(records, at + FIRST_X, x * x_scale)
        put(records, at + FIRST_Y, y)
        put(records, at + LOW, x)
        put(records, at + HIGH, x)
    dx, dy = x * x_scale - item(records, at + FIRST_X), y - item(records, at + FIRST_Y)
    put(records, at + COUNT, item(records, at + COUNT) + 1)
    put(records, at + WEIGHT, item(records, at + WEIGHT) + w)
    put(records, at + SQUARED_WEIGHT, item(records, at + SQUARED_WEIGHT) + w * w)
    put(records, at + W_DX, item(records, at + W_DX) + w * dx)
    put(records, at + W_DY, item(records, at + W_DY) + w * dy)
    put(records, at + W_DY2, item(records, at + W_DY2) + w * dy * dy)
    put(records, at + LOW, min(item(records, at + LOW), x))
    put(records, at + HIGH, max(item(records, at + HIGH), x))


@compiled
def _sum_bundles(rows: Rows, intervals: Intervals, x_scale: float, records: OutFloats) -> None:
    found = scratch(BLOCK, np.int32)
    for start in range(0, len(rows.x), BLOCK):
        for i in range(start, start + BLOCK, LANES):
            prefetch(rows.y, i)
        locate_block(intervals, rows.x[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(rows.x))):
            x, y, w = item(rows.x, i), item(rows.y, i), weight_of(rows, i)
            if 0.0 * x * y < w:
                add_row(x, y, w, x_scale, records, item(found, i - start))


def merged_bundles(first: Table, second: Table) -> OutTable:
    """Return the records of the rows of both, which must be over the same intervals."""
    is_empty = first[:, COUNT, None] == 0
    merged, other = np.where(is_empty, second, first), np.where(is_empty, 0.0, second)
    dx, dy = (other[:, k] - merged[:, k] for k in (FIRST_X, FIRST_Y))
    other[:, W_DY2] += dy * (2 * other[:, W_DY] + dy * other[:, WEIGHT])
    other[:, W_DX] += dx * other[:, WEIGHT]
    other[:, W_DY] += dy * other[:, WEIGHT]
    merged[:, :FIRST_X] += other[:, :FIRST_X]
    has_both = other[:, COUNT] > 0
    np.minimum(merged[:, LOW], other[:, LOW], out=merged[:, LOW], where=has_both)
    np.maximum(merged[:, HIGH], other[:, HIGH], out=merged[:, HIGH], where=has_both)
    return merged


def sum_bundles(uppers: Floats, x_scale: float, rows: Rows) -> OutTable:
    """Return a record for the interval that each of these ends. Holes are skipped."""
    n, size = len(rows.x), len(uppers)
    intervals = intervals_to(uppers, slots_for(size, n))

    def sum_span(span: slice) -> OutTable:
        records = np.zeros((size, RECORD_SIZE))
        _sum_bundles(rows.part(span), intervals, x_scale, records.ravel())
        return records

    tasks = spans(n, max(2 * STREAM_ROWS, n // 32, _ROWS_PER_RECORD * size))
    return functools.reduce(merged_bundles, run(sum_span, tasks or [slice(0, 0)]))


def filled(records: Table) -> OutTable:
    """Return the records of the intervals that hold a row."""
    return records[records[:, COUNT] > 0]
