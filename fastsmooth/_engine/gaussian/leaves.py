"""Condensing rows in any order into leaves, in one pass.

A leaf stands for the rows in one interval of a plan. Its eight proxies lie at the interval's
Chebyshev nodes. They share out the rows' w, w·y and a square, so that the sum of any polynomial of
degree 7 is unchanged. The square is w·y² for scores, or else the variance weight. Shares may be
negative, and y is taken from the leaf's baseline.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.intervals import (
    BLOCK,
    Intervals,
    indices_outside,
    intervals_to,
    locate_block,
    slots_for,
)
from fastsmooth._engine.gaussian.cells import (
    Cells,
    CellSums,
    cell_of,
    offset_in,
    open_cell,
    sum_cells,
)
from fastsmooth._engine.gaussian.plans import Plan
from fastsmooth._engine.gaussian.tables import CELL_NODES, CELL_SIZE, FROM_POWERS
from fastsmooth._engine.problem import ABSENT, Rows, aligned_empty, part_of, read_only, weight_of
from fastsmooth._engine.runtime.array_types import (
    Flags,
    Floats,
    Indices,
    Order,
    OutFloats,
    OutTable,
)
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    lane,
    load,
    powers,
    prefetch,
    put,
    scratch,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.power_sums import quartet

# A leaf's record has a vector of facts, and then a vector for each measure. During the pass those
# hold the sums of t^0 … t^7, and `finish_leaves` turns them into the proxies' shares.
CENTRE, PER_WIDTH, BASELINE, LOW, HIGH, COUNT, WIDTH, WEIGHT = range(LANES)
W, WY, SQUARE, LEAF_SIZE = range(LANES, 5 * LANES, LANES)

_ROWS_PER_RECORD = 128  # With fewer, a thread would mostly clear and merge its records.
MOST_PART_ROWS = 1 << 18  # No running sum is longer, which bounds its rounding.
_LEAST_WIDTH = 1e-300  # An interval of one float counts as this wide, so that 1/width is finite.


class Condensed(NamedTuple):
    """The records of all a plan's intervals, and the rows of the raw ones in any order."""

    records: OutFloats
    raw: Rows
    raw_variance_weights: Floats


@inlined
def _clear(uppers: Floats, records: OutFloats) -> None:
    for k in range(len(uppers)):
        at, lower, upper = k * LEAF_SIZE, item(uppers, max(k - 1, 0)), item(uppers, k)
        for part in range(at, at + LEAF_SIZE, LANES):
            store(records, part, 0.0)
        put(records, at + CENTRE, lower / 2 + upper / 2)
        put(records, at + PER_WIDTH, 1 / max(upper - lower, _LEAST_WIDTH))
        put(records, at + LOW, math.inf)
        put(records, at + HIGH, -math.inf)


@compiled
def _condense(
    rows: Rows,
    variance_weights: Floats,
    intervals: Intervals,
    is_raw: Flags,
    records: OutFloats,
    raw: Order,
) -> int:
    """Add each usable row to its leaf, or list it as raw. Return how many are raw."""
    found, count = scratch(BLOCK, np.int32), 0
    _clear(intervals.uppers, records)
    for start in range(0, len(rows.x), BLOCK):
        for i in range(start, start + BLOCK, LANES):
            prefetch(rows.y, i)
        locate_block(intervals, rows.x[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(rows.x))):
            x, y, w = item(rows.x, i), item(rows.y, i), weight_of(rows, i)
            if not 0.0 * x * y < w:
                continue
            if item(is_raw, item(found, i - start)):
                put(raw, count, i)
                count += 1
                continue
            at = LEAF_SIZE * item(found, i - start)
            if item(records, at + COUNT) == 0:
                put(records, at + BASELINE, y)
            put(records, at + COUNT, item(records, at + COUNT) + 1)
            put(records, at + LOW, min(item(records, at + LOW), x))
            put(records, at + HIGH, max(item(records, at + HIGH), x))
            y -= item(records, at + BASELINE)
            square = item(variance_weights, i) if is_present(variance_weights) else w * y * y
            terms = powers((x - item(records, at + CENTRE)) * item(records, at + PER_WIDTH))
            accumulate(records, at + W, w * terms)
            accumulate(records, at + WY, w * y * terms)
            accumulate(records, at + SQUARE, square * terms)
    return count


@compiled
def _add_records(others: Floats, has_variance_weights: bool, records: OutFloats) -> None:
    """Add the sums of other rows under the same plan, after moving them to the same baselines."""
    for at in range(0, len(records), LEAF_SIZE):
        if item(others, at + COUNT) == 0:
            continue
        if item(records, at + COUNT) == 0:
            put(records, at + BASELINE, item(others, at + BASELINE))
        records[at + COUNT] += item(others, at + COUNT)
        put(records, at + LOW, min(item(records, at + LOW), item(others, at + LOW)))
        put(records, at + HIGH, max(item(records, at + HIGH), item(others, at + HIGH)))
        shift = item(others, at + BASELINE) - item(records, at + BASELINE)
        w, wy, square = load(others, at + W), load(others, at + WY), load(others, at + SQUARE)
        accumulate(records, at + W, w)
        accumulate(records, at + WY, wy + shift * w)
        if not has_variance_weights:
            square += shift * (2 * wy + shift * w)
        accumulate(records, at + SQUARE, square)


def merged_leaves(*parts: Condensed, has_variance_weights: bool = False) -> Condensed:
    """Return what the rows of all these parts would give together."""
    records = parts[0].records.copy()
    for part in parts[1:]:
        _add_records(part.records, has_variance_weights, records)
    columns = zip(*((*part.raw, part.raw_variance_weights) for part in parts), strict=True)
    x, y, w, variance_weights = (read_only(np.concatenate(column)) for column in columns)
    return Condensed(records, Rows(x, y, w), variance_weights)


def condense(
    plan: Plan,
    rows: Rows,
    variance_weights: Floats = ABSENT,
    skipped: tuple[float, float] | None = None,
) -> Condensed:
    """Make the pass over some rows. It skips holes, and the rows in the `skipped` range of x."""
    n, size = len(rows.x), len(plan.uppers)
    intervals = intervals_to(plan.uppers, slots_for(size, n))

    def condense_part(span: slice) -> Condensed:
        part, weights = rows.part(span), variance_weights[span]
        if skipped:
            outside = indices_outside(part.x, *skipped)
            part, weights = part.chosen(outside), part_of(weights, outside)
        records, raw = aligned_empty(size * LEAF_SIZE), np.empty(len(part.x), np.uint32)
        count = _condense(part, weights, intervals, plan.is_raw, records, raw)
        kept = raw[:count].astype(np.int64)
        return Condensed(records, part.chosen(kept), part_of(weights, kept))

    def merged(*parts: Condensed) -> Condensed:
        return merged_leaves(*parts, has_variance_weights=is_present(variance_weights))

    def condense_task(task: slice) -> Condensed:
        shorter = spans(task.stop - task.start, MOST_PART_ROWS)
        parts = (slice(task.start + span.start, task.start + span.stop) for span in shorter)
        return functools.reduce(merged, map(condense_part, parts))

    # Beyond eight tasks, their records take under a byte for each row.
    worthwhile = max(_ROWS_PER_RECORD * size, min(4 * _ROWS_PER_RECORD * size, n // 8))
    tasks = spans(n, max(STREAM_ROWS, n // 32, worthwhile))
    return merged(*run(condense_task, tasks)) if n else condense_part(slice(0, 0))


@compiled
def _finish(records: Floats, kept: Indices, leaves: OutFloats, moments: OutTable) -> None:
    for k in range(len(kept)):
        record, leaf = records[item(kept, k) * LEAF_SIZE :], leaves[k * LEAF_SIZE :]
        is_tied, weight = item(record, LOW) == item(record, HIGH), item(record, W)
        width = 0.0 if is_tied else 1 / item(record, PER_WIDTH)
        store(leaf, 0, load(record, 0))
        put(leaf, CENTRE, item(record, LOW if is_tied else CENTRE))
        put(leaf, WIDTH, width)
        put(leaf, WEIGHT, weight)
        for measure in range(W, LEAF_SIZE, LANES):
            shares = splat(0.0)
            for power in range(LANES):
                shares += item(record, measure + power) * load(FROM_POWERS, power * LANES)
            store(leaf, measure, splat(item(record, measure) / LANES) if is_tied else shares)
        mean = item(record, W + 1) / weight
        moments[0, k] = item(leaf, CENTRE) + mean * width
        moments[1, k] = math.sqrt(max(item(record, W + 2) / weight - mean * mean, 0.0)) * width


class Leaves(NamedTuple):
    """Finished leaves, with copies of the facts that are searched or compared across them."""

    records: Floats
    lows: Floats  # These are the least and the greatest x of each leaf's rows,
    highs: Floats
    weights: Floats
    means: Floats  # and these are the weighted mean and standard deviation of those x.
    deviations: Floats

    def facts(self, which: int) -> Floats:
        return self.records[which::LEAF_SIZE]

    def first(self, count: int) -> Leaves:
        return Leaves(self.records[: count * LEAF_SIZE], *(column[:count] for column in self[1:]))


def finish_leaves(records: Floats, kept: Indices) -> Leaves:
    """Return the leaves of these intervals. One whose rows are all tied gets a width of 0."""
    leaves, moments = aligned_empty(len(kept) * LEAF_SIZE), np.empty((2, len(kept)))
    _finish(records, kept, leaves, moments)
    facts = (leaves[which::LEAF_SIZE].copy() for which in (LOW, HIGH, WEIGHT))
    return Leaves(*map(read_only, (leaves, *facts, *moments)))


@compiled
def _add_to_cells(records: Floats, cells: Cells, sums: OutFloats, baselines: OutFloats) -> int:
    ts, skipped = scratch(LANES, np.float64), 0
    for at in range(0, len(records), LEAF_SIZE):
        centre, baseline = splat(item(records, at + CENTRE)), item(records, at + BASELINE)
        middle = cell_of(centre, cells)
        if not 1 < lane(middle, 0) < cells.size - 2:
            skipped += 1
            continue
        offsets = load(CELL_NODES, 0) * (item(records, at + WIDTH) * cells.per_x)
        store(ts, 0, offset_in(centre, middle, cells) + offsets)
        k = 0
        while k < LANES:  # The proxies are in order, and fall in one cell or two.
            step = (item(ts, k) > 0.5) - (item(ts, k) < -0.5)
            cell, low, high = int(lane(middle, 0)) + step, splat(0.0), splat(0.0)
            shift = baseline - open_cell(cell, baseline, sums, baselines)
            while True:
                t, w = item(ts, k) - step, item(records, at + W + k)
                terms = quartet(t, w, item(records, at + WY + k) + shift * w)
                low += terms
                high += terms * ((t * t) * (t * t))
                k += 1
                if k == LANES or item(ts, k) - step > 0.5:
                    break
            accumulate(sums, cell * CELL_SIZE, low)
            accumulate(sums, cell * CELL_SIZE + LANES, high)
    return skipped


def sum_leaves(leaves: Leaves, raw: Rows, cells: Cells) -> CellSums:
    """Return the cells' sums as if from all the rows. No leaf may be wider than a cell."""
    sums, baselines, skipped = sum_cells(raw, cells)
    return CellSums(
        sums, baselines, skipped + _add_to_cells(leaves.records, cells, sums, baselines)
    )
