"""Σ w and Σ w·y over any range of rows in constant time, from additions alone.

Two blocks of rows lie on either side of the middle of just one node of a binary tree. For each
height, the table holds every block's sums from itself to the middle of its node, so the blocks
between any two take two entries. No row outside a range has any part in its sums, and y is measured
from a row inside it.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import bit_length, item, load_part, put, splat, total
from fastsmooth._engine.runtime.vector_type import LANES

_BLOCK = 4 * LANES  # which makes the table about as large as one column


class Ranges(NamedTuple):
    rows: Rows
    table: Floats


class Sums(NamedTuple):
    weight: float
    moment: float  # Σ w (y − baseline)


@inlined
def _sum_rows(rows: Rows, start: int, stop: int, baseline: float) -> Sums:
    weights = moments = splat(0.0)
    if not is_present(rows.w):
        for i in range(start, stop, LANES):
            moments += load_part(rows.y, i, stop, baseline) - baseline
        return Sums(float(stop - start), total(moments))
    for i in range(start, stop, LANES):
        w = load_part(rows.w, i, stop, 0.0)
        weights += w
        moments += w * (load_part(rows.y, i, stop, baseline) - baseline)
    return Sums(total(weights), total(moments))


@compiled
def _set_blocks(rows: Rows, first: int, stop: int, table: OutFloats) -> None:
    """Height 0, where y is measured from the block's first row."""
    for block in range(first, stop):
        start = block * _BLOCK
        sums = _sum_rows(rows, start, start + _BLOCK, item(rows.y, start))
        put(table, 2 * block, sums.weight)
        put(table, 2 * block + 1, sums.moment)


@compiled
def _set_height(y: Floats, height: int, table: OutFloats) -> None:
    """Here y is measured from the first row after the node's middle."""
    blocks, half = len(y) // _BLOCK, 1 << (height - 1)
    for middle in range(half, blocks, 2 * half):
        baseline = item(y, middle * _BLOCK)
        for block, end, step in (middle - 1, middle - half - 1, -1), (middle, middle + half, 1):
            weight = moment = 0.0
            while block != min(end, blocks):
                own = item(table, 2 * block)
                weight += own
                moment += item(table, 2 * block + 1) + own * (item(y, block * _BLOCK) - baseline)
                put(table, 2 * (height * blocks + block), weight)
                put(table, 2 * (height * blocks + block) + 1, moment)
                block += step


def build_ranges(rows: Rows) -> Ranges:
    blocks = len(rows.y) // _BLOCK
    heights = range(1, (blocks - 1).bit_length() + 1)
    table = np.empty(2 * blocks * (1 + len(heights)))
    parts = spans(blocks, STREAM_ROWS // _BLOCK)
    run(lambda part: _set_blocks(rows, part.start, part.stop, table), parts)
    run(
        lambda part: [_set_height(rows.y, height, table) for height in heights[part]],
        spans(len(heights), max(STREAM_ROWS // (blocks + 1), 1)),
    )
    return Ranges(rows, read_only(table))


@inlined
def sum_range(ranges: Ranges, start: int, stop: int, baseline: float) -> Sums:
    rows, table = ranges
    first, last = (start + _BLOCK - 1) // _BLOCK, stop // _BLOCK - 1
    if last <= first:
        return _sum_rows(rows, start, stop, baseline)
    head = _sum_rows(rows, start, first * _BLOCK, baseline)
    tail = _sum_rows(rows, (last + 1) * _BLOCK, stop, baseline)
    height = bit_length(first ^ last)
    left = 2 * (height * (len(rows.y) // _BLOCK) + first)
    right = left + 2 * (last - first)
    weight = item(table, left) + item(table, right)
    middle_y = item(rows.y, (last >> (height - 1) << (height - 1)) * _BLOCK)
    moment = item(table, left + 1) + item(table, right + 1) + weight * (middle_y - baseline)
    return Sums(head.weight + weight + tail.weight, head.moment + moment + tail.moment)
