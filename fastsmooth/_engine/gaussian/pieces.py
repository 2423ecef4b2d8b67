"""The Gaussian kernel's second pass: evaluate each cell's piece, at points in any order.

A doubted cell's piece is NaN, and so are its points.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.cells import Cells, CellSums, cell_of, offset_in
from fastsmooth._engine.gaussian.grid import TILE, Problem
from fastsmooth._engine.gaussian.tables import CELL, PANEL_CELLS, squared_table
from fastsmooth._engine.gaussian.transform import transform
from fastsmooth._engine.problem import ABSENT, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, stream_spans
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


class Transformed(NamedTuple):
    """The cells, their sums, and their pieces: powers of t with the axes [cell, output, power]."""

    cells: Cells
    problem: Problem
    pieces: OutFloats

    @property
    def doubts_rows(self) -> bool:
        """Whether any cell that holds rows has no piece."""
        firsts = self.pieces[:: self.problem.target.outputs * LANES]
        return bool((np.isnan(firsts) & ~np.isnan(self.problem.binned.baselines)).any())


def solve_cells(
    cells: Cells, binned: CellSums, target: Target, variance_sums: CellSums | None = None
) -> Transformed:
    """`variance_sums` are the sums of the variance weights. Without them, Var y is 1/w."""
    pieces = np.empty(cells.size * target.outputs * LANES)
    squared = squared_table() if target.last == VARIANCE else ABSENT
    problem = Problem(binned, variance_sums or binned, cells.per_x * CELL, target, squared)
    run(lambda first: transform(problem, first, pieces), range(0, cells.size // PANEL_CELLS, TILE))
    return Transformed(cells, problem, pieces)


@inlined
def piece_at(c: Columns, t: Vector) -> Vector:
    """Return Σ c_k t^k, by Estrin's scheme."""
    tt = t * t
    value = (c[7] * t + c[6]) * tt + (c[5] * t + c[4])
    return value * (tt * tt) + ((c[3] * t + c[2]) * tt + (c[1] * t + c[0]))


@inlined
def _evaluate_block(
    points: Floats, cells: Cells, pieces: Floats, outputs: int, values: OutFloats, stride: int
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
        output_pieces, output_values = pieces[output * LANES :], values[output * stride :]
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
def _evaluate(
    points: Floats, cells: Cells, pieces: Floats, outputs: int, values: OutFloats, stride: int
) -> bool:
    missing = splat(0.0)
    for start in range(0, len(points), _BLOCK):
        for i in range(start, start + _BLOCK, LANES):
            prefetch(values, i + 4 * _BLOCK)
        block = points[start : start + _BLOCK]
        missing += _evaluate_block(block, cells, pieces, outputs, values[start:], stride)
    return bool(every(missing <= 0.0))


def evaluate_cells(transformed: Transformed, points: Floats, table: OutTable) -> bool:
    """Set a row of the table to each output, and return whether every point got its values."""
    (cells, _, pieces), values, (outputs, m) = transformed, table.ravel(), table.shape
    if m <= STREAM_ROWS:
        return _evaluate(points, cells, pieces, outputs, values, m)

    def evaluate_span(span: slice) -> bool:
        return _evaluate(points[span], cells, pieces, outputs, values[span.start :], m)

    return all(run(evaluate_span, stream_spans(m)))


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
        _evaluate_block(x, cells, pieces, outputs, values, len(x))
        whole &= tally_span(scored, start, start + len(x), h, values, outputs, lanes, unscored)
    add_lanes(lanes, tally)
    return whole


def tally_pieces(
    transformed: Transformed, scored: ScoredRows, h: float
) -> tuple[OutFloats, Flags | None]:
    """Score the rows. Return the tally, and flags for those it lacks or else None."""
    unscored = np.zeros(len(scored.rows.x), np.bool_)
    (cells, _, pieces), outputs = transformed, transformed.problem.target.outputs
    if len(unscored) <= STREAM_ROWS:
        tally = np.zeros(TALLY_SIZE)
        whole = _tally_pieces(scored, h, cells, pieces, outputs, tally, unscored)
        return tally, None if whole else unscored
    parts = stream_spans(len(unscored))
    tallies = np.zeros((len(parts), TALLY_SIZE))

    def tally_part(k: int) -> bool:
        return _tally_pieces(
            scored.part(parts[k]), h, cells, pieces, outputs, tallies[k], unscored[parts[k]]
        )

    whole = all(run(tally_part, range(len(parts))))
    return tallies.sum(axis=0), None if whole else unscored
