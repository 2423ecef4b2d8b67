"""The Gaussian kernel in two passes over rows in any order.

The first pass keeps Σ w t^k and Σ w y t^k for each narrow cell of x, with t measured from the
cell's centre. The transform turns those into a polynomial for each cell, and the second pass
evaluates it. Points where that would not be exact are left as NaN, for the sorted methods.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Flags, Floats, OutFloats, compiled, inlined
from fastsmooth._engine.gauss_tables import CELL, CELL_SIZE, PANEL_CELLS
from fastsmooth._engine.gauss_transform import TILE, transform
from fastsmooth._engine.power_sums import (
    STAGE_SIZE,
    STRETCH,
    WY,
    T,
    W,
    add_power_sums,
    quartet,
    raise_y,
)
from fastsmooth._engine.problem import EPS, Rows, Target
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    accumulate,
    every,
    fused,
    item,
    lane,
    larger,
    load,
    load_columns,
    load_part,
    magnitude,
    nearest,
    scratch,
    smaller,
    splat,
    store,
    store_indices,
    store_part,
    total,
    where,
)
from fastsmooth._engine.threads import STREAM_ROWS, run, spans

_SAMPLE = 512  # rows that are looked at to place the cells
_BLOCK = 64  # rows whose cells are found together
_WINDOW_CELLS = math.ceil(8.1 / CELL) + 1  # cells that a window can reach on one side
_MARGIN = _WINDOW_CELLS + 3 * PANEL_CELLS  # beyond the sample, so that the ends can be given up
_MOST_CELLS = 1 << 18  # 36 MB of sums for each part of the rows
_MOST_PART_ROWS = 1 << 20  # in one running sum; the transform's noise allows for their rounding


class Cells(NamedTuple):
    """Cell c is centred on x = (first + c)/per_x. The first and last stand for all beyond them."""

    per_x: float
    first: float
    size: int


class CellSums(NamedTuple):
    """Two quartets for each cell, with y taken from the cell's level. An empty cell's level is NaN."""

    sums: OutFloats
    levels: OutFloats
    skipped: int  # rows outside the cells, of weight 0, or not finite


def place_cells(x: Floats, h: float) -> Cells | None:
    """Cells over the bulk of x, or None where sorting is the better method."""
    sample = x[:: len(x) // _SAMPLE + 1].copy()
    sample.sort()
    low, high = sample.item(0), sample.item(-1)
    # A cell costs about as much time as sorting and sweeping a row, and the memory of 25.
    affordable = min(max(min(2 * len(x), 1 << 14), len(x) // 8), _MOST_CELLS)
    widest = (affordable - 2 * _MARGIN) * CELL * h
    if not high - low <= widest:
        sample = sample[np.abs(sample) < 1e300]
        if widest <= 0 or not len(sample):
            return None
        held = sample.searchsorted(sample + widest) - np.arange(len(sample))
        start = held.argmax()
        if held[start] <= len(sample) // 2:
            return None
        low, high = sample.item(start), sample.item(start + held[start] - 1)
    if not (1e-90 < h < 1e90 and 4 * EPS * max(-low, high) < 1e-4 * h):
        return None  # the rules on rounding of x would come into play
    per_x = 1 / (CELL * h)
    inner = (high - low) * per_x
    margin = _MARGIN + inner * 8 / _SAMPLE * (len(x) > _SAMPLE)
    panels = math.ceil((inner + 2 * margin) / PANEL_CELLS)
    return Cells(per_x, float(round(low * per_x - margin)), panels * PANEL_CELLS)


@inlined
def _cell_of(x: Vector, cells: Cells) -> Vector:
    """The cell's number; 0 for NaN."""
    return smaller(larger(nearest(x * cells.per_x - cells.first), 0.0), cells.size - 1)


@inlined
def _offset_in(x: Vector, cell: Vector, cells: Cells) -> Vector:
    """t, in cell widths. One rounding keeps it accurate however far x is from 0."""
    return fused(x, cells.per_x, -cells.first - cell)


@inlined
def _open(cell: int, y: float, sums: OutFloats, levels: OutFloats) -> float:
    """The cell's level. That is y if the cell was empty."""
    if math.isnan(item(levels, cell)):
        levels[cell] = y
        store(sums, cell * CELL_SIZE, 0.0)
        store(sums, cell * CELL_SIZE + LANES, 0.0)
    return float(item(levels, cell))


@inlined
def _add_run(rows: Rows, start: int, cells: Cells, sums: OutFloats, levels: OutFloats) -> int:
    """Add rows from `start` on while whole vectors of them share its cell. Returns how many."""
    stage = scratch(STAGE_SIZE, np.float64)
    cell = lane(_cell_of(splat(item(rows.x, start)), cells), 0)
    level = item(levels, int(cell))
    if math.isnan(level) or not 0 < cell < cells.size - 1:
        return 0
    count, most = 0, min(STRETCH, len(rows.x) - start)
    while count + LANES <= most:
        t = _offset_in(load(rows.x, start + count), splat(cell), cells)
        w = load(rows.w, start + count) if len(rows.w) else splat(1.0)
        wy = w * (load(rows.y, start + count) - level)
        if not every(magnitude(t) + 0.0 * wy <= 0.5):  # 0·wy is NaN unless wy is finite
            break
        store(stage, T + count, t)
        store(stage, W + count, w)
        store(stage, WY + count, wy)
        count += LANES
    if count:
        add_power_sums(stage, count, 2, sums, int(cell) * CELL_SIZE)
    return count


@inlined
def _add_scattered(
    rows: Rows, start: int, stop: int, cells: Cells, sums: OutFloats, levels: OutFloats
) -> float:
    """Add up to a block of rows one by one. Returns how many were skipped, into cell 0."""
    numbers = scratch(_BLOCK, np.int64)
    ts, ws = scratch(_BLOCK, np.float64), scratch(_BLOCK, np.float64)
    skipped = splat(0.0)
    for i in range(start, stop, LANES):
        x, y = load_part(rows.x, i, stop, math.nan), load_part(rows.y, i, stop, 0.0)
        w = load_part(rows.w, i, stop, 0.0) if len(rows.w) else splat(1.0)
        cell = _cell_of(x, cells)
        cell = where(0.0 * y < w, where(cell < cells.size - 1, cell, 0.0), 0.0)
        skipped += where(cell < 1, 1.0, 0.0)
        store_indices(numbers, i - start, cell)
        store(ts, i - start, _offset_in(x, cell, cells))
        store(ws, i - start, w)
    for i in range(stop - start):
        number, y = item(numbers, i), item(rows.y, start + i)
        level = _open(number, y, sums, levels)
        t, w = item(ts, i), item(ws, i)
        terms = quartet(t, w, w * (y - level))
        accumulate(sums, number * CELL_SIZE, terms)
        accumulate(sums, number * CELL_SIZE + LANES, terms * ((t * t) * (t * t)))
    return float(total(skipped) - (start - stop) % LANES)


@compiled
def _sum_rows(rows: Rows, cells: Cells, sums: OutFloats, levels: OutFloats) -> int:
    for cell in range(cells.size):
        levels[cell] = math.nan
    levels[0] = 0.0
    start, skipped, n = 0, 0.0, len(rows.x)
    while start < n:
        stop = min(start + _BLOCK, n)
        count = 0
        if abs(item(rows.x, stop - 1) - item(rows.x, start)) * cells.per_x < 1:
            count = _add_run(rows, start, cells, sums, levels)
            stop = min(start + LANES, n)  # enough to get past the end of a run
        if count:
            start += count
        else:
            skipped += _add_scattered(rows, start, stop, cells, sums, levels)
            start = stop
    levels[0] = math.nan
    return int(skipped)


@compiled
def _merge(part_sums: Floats, part_levels: Floats, sums: OutFloats, levels: OutFloats) -> None:
    for cell in range(len(levels)):
        part_level = item(part_levels, cell)
        if not math.isnan(part_level):
            shift = part_level - _open(cell, part_level, sums, levels)
            for at in range(cell * CELL_SIZE, (cell + 1) * CELL_SIZE, LANES):
                accumulate(sums, at, raise_y(load(part_sums, at), shift))


def sum_cells(rows: Rows, cells: Cells) -> CellSums:
    """The first pass. Rows may hold anything: those that cannot be used are counted."""

    def sum_part(part: Rows) -> CellSums:
        sums, levels = np.empty(cells.size * CELL_SIZE), np.empty(cells.size)
        return CellSums(sums, levels, _sum_rows(part, cells, sums, levels))

    n = len(rows.x)
    if n <= STREAM_ROWS:
        return sum_part(rows)
    size = min(max(STREAM_ROWS, n // 32, 4 * cells.size), _MOST_PART_ROWS)
    first, *others = parts = run(sum_part, [rows.part(span) for span in spans(n, size)])
    for part in others:
        _merge(part.sums, part.levels, first.sums, first.levels)
    return first._replace(skipped=sum(part.skipped for part in parts))


def solve_cells(binned: CellSums, cells: Cells, target: Target) -> OutFloats:
    """The coefficients of each cell's polynomial in t, or NaN."""
    pieces = np.empty(cells.size * LANES)

    def solve_tile(panels: slice) -> None:
        count = panels.stop - panels.start
        transform(
            binned.sums, binned.levels, panels.start, count, cells.per_x * CELL, target, pieces
        )

    run(solve_tile, spans(cells.size // PANEL_CELLS, TILE))
    ends = _WINDOW_CELLS + 1 if binned.skipped else 1  # a skipped row may lie just outside
    pieces[: ends * LANES] = pieces[-ends * LANES :] = math.nan
    return pieces


@compiled
def _evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    at = scratch(LANES, np.int64)
    complete, n = True, len(points)
    for i in range(0, n, LANES):
        x = load_part(points, i, n, item(points, i))
        cell = _cell_of(x, cells)
        t = _offset_in(x, cell, cells)
        store_indices(at, 0, cell * LANES)
        if every(magnitude(cell - lane(cell, 0)) <= 0.0):
            value = splat(item(pieces, at[0] + LANES - 1))
            for k in range(2, LANES + 1):
                value = value * t + item(pieces, at[0] + LANES - k)
        else:
            c = load_columns(pieces, (at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]))
            value = ((c[7] * t + c[6]) * t + c[5]) * t + c[4]
            value = (((value * t + c[3]) * t + c[2]) * t + c[1]) * t + c[0]
        store_part(values, i, n, value)
        complete &= every(value <= value)
    return complete


def evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    """The second pass. Returns whether every point got a value."""

    def evaluate_span(span: slice) -> bool:
        return _evaluate(points[span], cells, pieces, values[span])

    return all(run(evaluate_span, spans(len(points), max(STREAM_ROWS, len(points) // 64))))


@compiled
def _exchange_marks(x: Floats, cells: Cells, marked: Flags, chosen: Flags, to_cells: bool) -> None:
    """Mark the cells of the chosen x, or else choose the x in marked cells."""
    numbers = scratch(LANES, np.int64)
    for i in range(0, len(x), LANES):
        store_indices(numbers, 0, _cell_of(load_part(x, i, len(x), 0.0), cells))
        for k in range(min(LANES, len(x) - i)):
            if not to_cells:
                chosen[i + k] = item(marked, item(numbers, k))
            elif item(chosen, i + k):
                marked[item(numbers, k)] = True


def rows_near(x: Floats, points: Floats, chosen: Flags, cells: Cells) -> Flags:
    """Which x may be in the window of a chosen point."""
    marked, near = np.zeros(cells.size, np.bool_), np.empty(len(x), np.bool_)
    run(
        lambda s: _exchange_marks(points[s], cells, marked, chosen[s], True),
        spans(len(points), STREAM_ROWS),
    )
    before = np.pad(marked, (_WINDOW_CELLS + 1, _WINDOW_CELLS)).cumsum()
    reached = before[2 * _WINDOW_CELLS + 1 :] > before[: cells.size]
    run(lambda s: _exchange_marks(x[s], cells, reached, near[s], False), spans(len(x), STREAM_ROWS))
    return near
