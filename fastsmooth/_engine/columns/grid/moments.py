"""The Gaussian's local moments in up to three dimensions, at a cost that no window changes.

Moment (i, j, k) is Σ w K z_1^i z_2^j z_3^k, and likewise with w·y. Sites are spread onto a grid,
which is convolved along each long axis (`spreading`) and read back here, one axis at a time. There
are always three axes, and any that the data lacks has a single node.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.grid.tables import LISTS, TAPS, Taps
from fastsmooth._engine.problem import aligned_zeros, read_only
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats, Table
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import item, load, put, scratch, splat, store, total
from fastsmooth._engine.runtime.vector_type import LANES

AXES = 3
ORDERS = LISTS - 1  # Moment (i, j, k) is vector (i·ORDERS + j)·ORDERS + k of a field's moments.
MOMENTS_SIZE = ORDERS**AXES * LANES
BATCH_CELLS, SERIES_SIZE = AXES * LANES, AXES * TAPS * LANES
_TAPS_SIZE, _PARTS_SIZE = AXES * LISTS * TAPS, ORDERS * TAPS * TAPS

# The rows of a grid's shape give each axis's cells, nodes, taps in a list and terms in a series.
CELLS, NODES, COUNTS, TERMS = range(4)


class Grid(NamedTuple):
    """The nodes over a patch. Along each axis, u lies (u − low)·per_u cells from the start."""

    shape: IndexTable
    lows: Floats
    per_u: Floats
    tables: Table  # each axis's lists of taps
    fields: Table  # the values at the nodes: a row for w, and perhaps one for w·y


def nodes_for(cells: list[int], counts: list[int]) -> list[int]:
    """How many nodes each axis needs for these cells, if each cell reaches `counts` nodes.

    The last axis has whole vectors. Odd strides keep neighbours out of the same set of a cache.
    """
    first, middle, _ = (length + count - 1 for length, count in zip(cells, counts, strict=True))
    vectors = (cells[2] - 1) // LANES + 1 + TAPS // LANES
    return [first, middle | 1, LANES * (vectors | 1)]


def new_grid(cells: list[int], lows: Floats, per_u: Floats, taps: list[Taps]) -> Grid:
    """Lay out a grid that has no fields yet."""
    lists, terms, counts, _, _ = zip(*taps, strict=True)
    shape = np.array([cells, nodes_for(cells, [*counts]), counts, terms])
    tables = np.concatenate(lists, out=aligned_zeros(AXES * LISTS, TAPS * TAPS))
    return Grid(shape, *map(read_only, (lows, per_u, tables, np.empty((0, 0)))))


@inlined
def cell_of(grid: Grid, axis: int, u: float) -> tuple[int, float]:
    """The cell that holds u along an axis, and the place t within that cell, from −1 to 1."""
    place = (u - item(grid.lows, axis)) * item(grid.per_u, axis)
    cell = max(min(int(place), item(grid.shape, CELLS * AXES + axis) - 1), 0)
    return cell, 2 * (place - cell) - 1


@inlined
def locate_batch(grid: Grid, rows: Table, first: int, cells: Indices, series: OutFloats) -> None:
    """For eight rows and each axis, set their cells and the Chebyshev polynomials at their t."""
    for axis in range(AXES):
        terms = series[axis * TAPS * LANES :]
        for k in range(LANES):
            row = min(first + k, len(rows) - 1)
            cell, t = cell_of(grid, axis, item(rows, row * rows.shape[1] + axis))
            put(cells, axis * LANES + k, cell)
            put(terms, k, t)
        term, before = splat(1.0), load(terms, 0)  # T_0 = 1, and T_−1 = T_1 = t
        twice = 2 * before
        for at in range(0, grid.shape[TERMS, axis] * LANES, LANES):
            store(terms, at, term)
            term, before = twice * term - before, term


@inlined
def _taps_at(axis: int, order: int) -> int:
    """Where the taps that read this order along this axis start."""
    return (axis * LISTS + 1 + order) * TAPS


@inlined
def _set_reading_taps(grid: Grid, axis: int, series: Floats, top: int, taps: OutFloats) -> None:
    """Sum the series for one point's taps along an axis, for the orders up to `top` in pairs."""
    for start in range(_taps_at(axis, 0), _taps_at(axis, top + 1), 2 * TAPS):
        low = high = next_low = next_high = splat(0.0)
        for k in range(grid.shape[TERMS, axis]):
            term, at = item(series, (axis * TAPS + k) * LANES), (start + k) * TAPS
            low += term * load(grid.tables, at)
            high += term * load(grid.tables, at + LANES)
            next_low += term * load(grid.tables, at + TAPS * TAPS)
            next_high += term * load(grid.tables, at + TAPS * TAPS + LANES)
        store(taps, start, low)
        store(taps, start + LANES, high)
        store(taps, start + TAPS, next_low)
        store(taps, start + TAPS + LANES, next_high)


@inlined
def _read_first_axis(grid: Grid, node: int, taps: Floats, top: int, parts: OutFloats) -> None:
    """Sum along the first axis, leaving a plane of `parts` for each order, two at a time."""
    line = grid.shape[NODES, 2]
    plane = line * grid.shape[NODES, 1]
    for i in range(0, top + 1, 2):
        for b in range(grid.shape[COUNTS, 1]):
            low = high = next_low = next_high = splat(0.0)
            for a in range(grid.shape[COUNTS, 0]):
                at = node + a * plane + b * line
                tap, next_tap = item(taps, _taps_at(0, i) + a), item(taps, _taps_at(0, i + 1) + a)
                low += tap * load(grid.fields, at)
                high += tap * load(grid.fields, at + LANES)
                next_low += next_tap * load(grid.fields, at)
                next_high += next_tap * load(grid.fields, at + LANES)
            store(parts, (i * TAPS + b) * TAPS, low)
            store(parts, (i * TAPS + b) * TAPS + LANES, high)
            store(parts, ((i + 1) * TAPS + b) * TAPS, next_low)
            store(parts, ((i + 1) * TAPS + b) * TAPS + LANES, next_high)


@inlined
def _read_other_axes(grid: Grid, parts: Floats, taps: Floats, top: int, moments: OutFloats) -> None:
    """Sum those planes along the other two axes, for each moment whose total order is ≤ `top`."""
    middle = grid.shape[COUNTS, 1]
    for i in range(top + 1 if grid.shape[COUNTS, 0] > 1 else 1):
        for j in range(top + 1 - i if middle > 1 else 1):
            low = high = splat(0.0)
            for b in range(middle):
                low += item(taps, _taps_at(1, j) + b) * load(parts, (i * TAPS + b) * TAPS)
                high += item(taps, _taps_at(1, j) + b) * load(parts, (i * TAPS + b) * TAPS + LANES)
            for k in range(top + 1 - i - j):
                at = _taps_at(2, k)
                products = low * load(taps, at) + high * load(taps, at + LANES)
                put(moments, ((i * ORDERS + j) * ORDERS + k) * LANES, total(products))


@helper
def read_moments(grid: Grid, points: Table, first: int, degree: int, moments: OutFloats) -> None:
    """Set eight points' moments: those of w up to twice the degree, then any of w·y up to it."""
    cells, series = scratch(BATCH_CELLS, np.int64), scratch(SERIES_SIZE, np.float64)
    taps, parts = scratch(_TAPS_SIZE, np.float64), scratch(_PARTS_SIZE, np.float64)
    locate_batch(grid, points, first, cells, series)
    for k in range(LANES):
        node = 0
        for axis in range(AXES):
            node = node * grid.shape[NODES, axis] + item(cells, axis * LANES + k)
            if not k or grid.shape[COUNTS, axis] > 1:  # A missing axis's taps never change.
                _set_reading_taps(grid, axis, series[k:], 2 * degree, taps)
        for channel in range(len(grid.fields)):
            top = (2 - channel) * degree
            _read_first_axis(grid, node + channel * grid.fields.shape[1], taps, top, parts)
            _read_other_axes(grid, parts, taps, top, moments[channel * MOMENTS_SIZE + k :])
