"""Σ w and Σ w·y over any range of rows in constant time, by a disjoint sparse table.

Rows form blocks, which are the leaves of a binary tree. Any two blocks lie on either side of the
middle of just one node. For each height, the table holds the sums from every block to the middle of
its node, so two entries cover the blocks from any one to any other. Unlike a difference of prefix
sums, this involves no row outside the range, and so no rounding from such a row.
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

_BLOCK = 4 * LANES  # With blocks this long, the table is about as large as one column.


class Ranges(NamedTuple):
    """Sorted rows with their table of sums."""

    rows: Rows
    table: Floats  # [height, block, weight or moment], flattened


class Sums(NamedTuple):
    weight: float
    moment: float  # Σ w (y − baseline)


@inlined
def _sum_rows(rows: Rows, start: int, stop: int, baseline: float) -> Sums:
    """Sum the rows start:stop directly."""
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
    """Fill height 0 with the sums of single blocks. Each has its first y as the baseline."""
    for block in range(first, stop):
        start = block * _BLOCK
        sums = _sum_rows(rows, start, start + _BLOCK, item(rows.y, start))
        put(table, 2 * block, sums.weight)
        put(table, 2 * block + 1, sums.moment)


@compiled
def _set_height(y: Floats, height: int, table: OutFloats) -> None:
    """Fill one height, outwards from each node's middle. The y after the middle is the baseline."""
    blocks, half = len(y) // _BLOCK, 1 << (height - 1)
    for middle in range(half, blocks, 2 * half):
        baseline = item(y, middle * _BLOCK)
        for block, end, step in (middle - 1, middle - half - 1, -1), (middle, middle + half, 1):
            weight = moment = 0.0
            while block != min(end, blocks):
                block_weight, shift = item(table, 2 * block), item(y, block * _BLOCK) - baseline
                weight += block_weight
                moment += item(table, 2 * block + 1) + block_weight * shift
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
    """Sum the rows start:stop: whole blocks from the table, and the two ends directly."""
    rows, table = ranges
    first, last = (start + _BLOCK - 1) // _BLOCK, stop // _BLOCK - 1
    if last <= first:
        return _sum_rows(rows, start, stop, baseline)
    head = _sum_rows(rows, start, first * _BLOCK, baseline)
    tail = _sum_rows(rows, (last + 1) * _BLOCK, stop, baseline)
    height = bit_length(first ^ last)  # of the node whose middle parts the two blocks
    left = 2 * (height * (len(rows.y) // _BLOCK) + first)
    right = left + 2 * (last - first)
    weight = item(table, left) + item(table, right)
    middle = last >> (height - 1) << (height - 1)
    middle_y = item(rows.y, middle * _BLOCK)
    moment = item(table, left + 1) + item(table, right + 1) + weight * (middle_y - baseline)
    return Sums(head.weight + weight + tail.weight, head.moment + moment + tail.moment)
