"""The Gaussian kernel's second pass: evaluate each cell's polynomial, at points in any order.

Points where that would not be exact are left as NaN, for the sorted methods.
"""

import numpy as np

from fastsmooth._engine.compiled import Flags, Floats, OutFloats, compiled
from fastsmooth._engine.gauss_cells import WINDOW_CELLS, Cells, CellSums, cell_of, offset_in
from fastsmooth._engine.gauss_tables import CELL, PANEL_CELLS
from fastsmooth._engine.gauss_transform import TILE, transform
from fastsmooth._engine.problem import Target
from fastsmooth._engine.simd import (
    every,
    item,
    larger,
    load,
    load_broadcast,
    load_indexed_columns,
    load_part,
    prefetch,
    scratch,
    smaller,
    splat,
    store,
    store_indices,
    store_part,
)
from fastsmooth._engine.threads import STREAM_ROWS, run, spans
from fastsmooth._engine.vector_type import LANES

_BLOCK = 64  # points whose cells are found together


def solve_cells(binned: CellSums, cells: Cells, target: Target) -> OutFloats:
    """The coefficients of each cell's polynomial in t, or NaN."""
    pieces = np.empty(cells.size * LANES)
    ends = WINDOW_CELLS + 1 if binned.skipped else 1  # a skipped row may lie just outside

    def solve_tile(first: int) -> None:
        transform(binned.sums, binned.levels, first, ends, cells.per_x * CELL, target, pieces)

    run(solve_tile, range(0, cells.size // PANEL_CELLS, TILE))
    return pieces


@compiled
def _evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    at, ts, missing = scratch(_BLOCK, np.int64), scratch(_BLOCK, np.float64), splat(0.0)
    for start in range(0, len(points), _BLOCK):
        stop, first = min(start + _BLOCK, len(points)), item(points, start)
        low = high = cell_of(splat(first), cells)
        for i in range(start, stop, LANES):
            prefetch(points, i + 4 * _BLOCK)
            prefetch(values, i + 4 * _BLOCK)
            x = load_part(points, i, stop, first)
            cell = cell_of(x, cells)
            low, high = smaller(cell, low), larger(cell, high)
            store_indices(at, i - start, cell * LANES)
            store(ts, i - start, offset_in(x, cell, cells))
        shared = every(high <= low)
        for i in range(0, stop - start, LANES):
            if shared:
                c = load_broadcast(pieces, item(at, 0))
            else:
                c = load_indexed_columns(pieces, at, i)
            t = load(ts, i)
            tt = t * t
            value = (c[7] * t + c[6]) * tt + (c[5] * t + c[4])
            value = value * (tt * tt) + ((c[3] * t + c[2]) * tt + (c[1] * t + c[0]))
            store_part(values, start + i, stop, value)
            missing += 0.0 * value
    return bool(every(missing <= 0.0))


def evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    """The second pass. Returns whether every point got a value."""

    def evaluate_span(span: slice) -> bool:
        return _evaluate(points[span], cells, pieces, values[span])

    if len(points) <= STREAM_ROWS:
        return _evaluate(points, cells, pieces, values)
    return all(run(evaluate_span, spans(len(points), max(STREAM_ROWS, len(points) // 64))))


@compiled
def _exchange_marks(x: Floats, cells: Cells, marked: Flags, chosen: Flags, to_cells: bool) -> None:
    """Mark the cells of the chosen x, or else choose the x in marked cells."""
    numbers = scratch(LANES, np.int64)
    for i in range(0, len(x), LANES):
        store_indices(numbers, 0, cell_of(load_part(x, i, len(x), 0.0), cells))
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
    before = np.pad(marked, (WINDOW_CELLS + 1, WINDOW_CELLS)).cumsum()
    reached = before[2 * WINDOW_CELLS + 1 :] > before[: cells.size]
    run(lambda s: _exchange_marks(x[s], cells, reached, near[s], False), spans(len(x), STREAM_ROWS))
    return near
