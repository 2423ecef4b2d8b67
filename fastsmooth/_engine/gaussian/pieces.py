"""The Gaussian kernel's second pass: evaluate each cell's piece, at points in any order.

A doubted cell's piece is NaN, and so are its points, which go on to the methods on sorted rows.
The last functions here find the rows that those methods need.
"""

import numpy as np

from fastsmooth._engine.gaussian.cells import WINDOW_CELLS, Cells, CellSums, cell_of, offset_in
from fastsmooth._engine.gaussian.tables import CELL, PANEL_CELLS, squared_table
from fastsmooth._engine.gaussian.transform import TILE, Problem, transform
from fastsmooth._engine.problem import ABSENT, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans, stream_spans
from fastsmooth._engine.runtime.simd import (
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
from fastsmooth._engine.runtime.vector_type import LANES, Columns, Vector
from fastsmooth._engine.solving.tally import (
    LANES_SIZE,
    TALLY_SIZE,
    ScoredRows,
    add_lanes,
    clear_lanes,
    tally_span,
)

_BLOCK = 64  # The cells of this many points are found together.
_VALUES_SIZE = (VARIANCE + 1) * _BLOCK


def solve_cells(
    binned: CellSums, per_x: float, target: Target, variance_sums: CellSums | None = None
) -> OutFloats:
    """Return the pieces, as coefficients of powers of t with the axes [cell, output, power].

    `variance_sums` are the sums of the variance weights. Without them, Var y is 1/w.
    """
    size = len(binned.baselines)
    pieces = np.empty(size * target.outputs * LANES)
    ends = WINDOW_CELLS + 1 if binned.skipped else 1  # A skipped row may lie just outside.
    squared = squared_table() if target.last == VARIANCE else ABSENT
    problem = Problem(binned, variance_sums or binned, per_x * CELL, target, squared)
    run(lambda first: transform(problem, first, ends, pieces), range(0, size // PANEL_CELLS, TILE))
    return pieces


@inlined
def piece_at(c: Columns, t: Vector) -> Vector:
    """Return Σ c_k t^k, by Estrin's scheme."""
    tt = t * t
    value = (c[7] * t + c[6]) * tt + (c[5] * t + c[4])
    return value * (tt * tt) + ((c[3] * t + c[2]) * tt + (c[1] * t + c[0]))


@inlined
def _evaluate_block(
    points: Floats, cells: Cells, pieces: Floats, outputs: int, values: OutFloats
) -> Vector:
    """Set each output at up to a block of points. Return 0, but NaN in a lane that had a NaN."""
    at, ts, missing = scratch(_BLOCK, np.int64), scratch(_BLOCK, np.float64), splat(0.0)
    size, first = len(points), item(points, 0)
    low = high = cell_of(splat(first), cells)
    for i in range(0, size, LANES):
        prefetch(points, i + 4 * _BLOCK)
        x = load_part(points, i, size, first)
        cell = cell_of(x, cells)
        low, high = smaller(cell, low), larger(cell, high)
        store_indices(at, i, cell * (outputs * LANES))
        store(ts, i, offset_in(x, cell, cells))
    one_cell = every(high <= low)
    for output in range(outputs):
        output_pieces, output_values = pieces[output * LANES :], values[output * size :]
        for i in range(0, size, LANES):
            if one_cell:
                c = load_broadcast(output_pieces, item(at, 0))
            else:
                c = load_indexed_columns(output_pieces, at, i)
            value = piece_at(c, load(ts, i))
            store_part(output_values, i, size, value)
            missing += 0.0 * value
    return missing


@compiled
def _evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    missing = splat(0.0)
    for start in range(0, len(points), _BLOCK):
        for i in range(start, start + _BLOCK, LANES):
            prefetch(values, i + 4 * _BLOCK)
        missing += _evaluate_block(points[start : start + _BLOCK], cells, pieces, 1, values[start:])
    return bool(every(missing <= 0.0))


def evaluate(points: Floats, cells: Cells, pieces: Floats, values: OutFloats) -> bool:
    """Set the values of a single output, and return whether every point got one."""
    if len(points) <= STREAM_ROWS:
        return _evaluate(points, cells, pieces, values)
    return all(
        run(lambda s: _evaluate(points[s], cells, pieces, values[s]), stream_spans(len(points)))
    )


@compiled
def _tally_pieces(
    scored: ScoredRows,
    h: float,
    cells: Cells,
    pieces: Floats,
    outputs: int,
    tally: OutFloats,
    unscored: Flags,
) -> bool:
    values, lanes = scratch(_VALUES_SIZE, np.float64), scratch(LANES_SIZE, np.float64)
    whole = True
    clear_lanes(lanes)
    for start in range(0, len(unscored), _BLOCK):
        x = scored.rows.x[start : start + _BLOCK]
        for i in range(start, start + _BLOCK, LANES):
            prefetch(scored.rows.y, i + 4 * _BLOCK)
        _evaluate_block(x, cells, pieces, outputs, values)
        whole &= tally_span(scored, start, start + len(x), h, values, outputs, lanes, unscored)
    add_lanes(lanes, tally)
    return whole


def tally_pieces(
    scored: ScoredRows, h: float, cells: Cells, pieces: Floats
) -> tuple[OutFloats, Flags | None]:
    """Score the rows. Return the tally, and flags for those it lacks or else None."""
    unscored = np.zeros(len(scored.rows.x), np.bool_)
    outputs = len(pieces) // (cells.size * LANES)
    if len(unscored) <= STREAM_ROWS:
        tally = np.zeros(TALLY_SIZE)
        return tally, None if _tally_pieces(
            scored, h, cells, pieces, outputs, tally, unscored
        ) else unscored
    parts = stream_spans(len(unscored))
    tallies = np.zeros((len(parts), TALLY_SIZE))

    def tally_part(k: int) -> bool:
        return _tally_pieces(
            scored.part(parts[k]), h, cells, pieces, outputs, tallies[k], unscored[parts[k]]
        )

    whole = all(run(tally_part, range(len(parts))))
    return tallies.sum(axis=0), None if whole else unscored


@compiled
def _mark_cells(x: Floats, cells: Cells, marked: Flags) -> None:
    numbers = scratch(LANES, np.int64)
    for i in range(0, len(x), LANES):
        store_indices(numbers, 0, cell_of(load_part(x, i, len(x), 0.0), cells))
        for k in range(min(LANES, len(x) - i)):
            marked[item(numbers, k)] = True


@compiled
def _choose_marked(x: Floats, cells: Cells, marked: Flags, chosen: Flags) -> None:
    numbers = scratch(LANES, np.int64)
    for i in range(0, len(x), LANES):
        store_indices(numbers, 0, cell_of(load_part(x, i, len(x), 0.0), cells))
        for k in range(min(LANES, len(x) - i)):
            chosen[i + k] = item(marked, item(numbers, k))


def cells_holding(points: Floats, cells: Cells) -> Flags:
    marked = np.zeros(cells.size, np.bool_)
    run(lambda s: _mark_cells(points[s], cells, marked), spans(len(points), STREAM_ROWS))
    return marked


def with_neighbors(marked: Flags, occupied: Flags) -> Flags:
    """Return the marks, extended to the next occupied cell on each side of every marked one."""
    ranked, widened = (occupied | marked).nonzero()[0], marked.copy()
    beside = marked[ranked]
    widened[ranked[:-1][beside[1:]]] = widened[ranked[1:][beside[:-1]]] = True
    return widened


def rows_near(x: Floats, points: Floats, cells: Cells, occupied: Flags | None = None) -> Flags:
    """Flag the x that may be in the window of a point, or of the `occupied` cells next to one."""
    marked, near = cells_holding(points, cells), np.empty(len(x), np.bool_)
    if occupied is not None:
        marked = with_neighbors(marked, occupied)
    marks_before = np.pad(marked, (WINDOW_CELLS + 1, WINDOW_CELLS)).cumsum()
    reached = marks_before[2 * WINDOW_CELLS + 1 :] > marks_before[: cells.size]
    run(lambda s: _choose_marked(x[s], cells, reached, near[s]), spans(len(x), STREAM_ROWS))
    return near
