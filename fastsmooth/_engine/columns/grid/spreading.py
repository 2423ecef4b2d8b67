"""Filling a grid: sites are dealt into tiles, spread a tile at a time, and convolved."""

import math

import numpy as np

from fastsmooth._engine.columns.grid.moments import (
    AXES,
    BATCH_CELLS,
    CELLS,
    COUNTS,
    NODES,
    SERIES_SIZE,
    TERMS,
    Grid,
    cell_of,
    locate_batch,
    nodes_for,
)
from fastsmooth._engine.columns.grid.tables import LISTS, TAPS, Taps
from fastsmooth._engine.problem import aligned_zeros, read_only
from fastsmooth._engine.runtime.array_types import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.meters import Meter
from fastsmooth._engine.runtime.pool import LONG_ROWS, STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    bit_length,
    item,
    load,
    put,
    scratch,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES

Y, W = AXES, AXES + 1  # the columns of a dealt site after its u
TASK_ROWS = 1 << 15

_TILE = 4, 4, LANES  # cells along each axis, in powers of two
_GROUP = 32  # sites of one tile that are spread together
_SPAN = TAPS + LANES  # nodes that a tile reaches along an axis, at most
_ROW = (AXES + 1) * _SPAN  # a site's taps, with those of the last axis times w and times w·y
_GROUP_SIZE = _GROUP * _ROW
_WAVE = 16  # tasks whose own grids are held at once
_TASK_NODES = 1 << 18


@compiled
def _set_tiles(
    grid: Grid, u: Table, sources: Indices, start: int, stop: int, tiles: Indices
) -> None:
    for axis in range(AXES):
        count = (grid.shape[CELLS, axis] - 1) // _TILE[axis] + 1
        shift = bit_length(_TILE[axis]) - 1
        for i in range(start, stop if count > 1 else start):
            own = cell_of(grid, axis, item(u, sources[axis] * u.shape[1] + i))[0] >> shift
            put(tiles, i, item(tiles, i) * count + own)


@compiled
def _set_order(tiles: Indices, places: Indices, order: Indices) -> None:
    for i in range(len(tiles)):
        place = item(places, item(tiles, i))
        put(places, item(tiles, i), place + 1)
        put(order, place, i)


@compiled
def _gather(
    u: Table, sources: Indices, y: Floats, w: Floats, order: Indices, rows: OutTable
) -> None:
    for column in range(rows.shape[1]):
        given = y if column == Y else w if column == W else u[max(sources[column], 0)]
        for i in range(len(order) if column >= AXES or sources[column] >= 0 else 0):
            put(rows, i * rows.shape[1] + column, item(given, item(order, i)))


def deal(grid: Grid, u: Table, sources: Indices, y: Floats, w: Floats) -> tuple[Table, Indices]:
    """Rows of u along each axis, and perhaps y and w, in order of their tiles; and where each was.

    `sources` has the row of u for each axis, or −1.
    """
    n = u.shape[1]
    tiles, order = np.zeros((2, n), np.int64)
    run(lambda s: _set_tiles(grid, u, sources, s.start, s.stop, tiles), spans(n, STREAM_ROWS))
    counts, rows = np.bincount(tiles), np.zeros((n, W + 1 if len(y) else AXES))
    run(lambda places: _set_order(tiles, places, order), [counts.cumsum() - counts], n > LONG_ROWS)
    run(lambda s: _gather(u, sources, y, w, order[s], rows[s]), spans(n, TASK_ROWS // 4))
    return read_only(rows), order


@inlined
def _stage_group(
    grid: Grid, sites: Table, start: int, baseline: float, corner: Indices, group: OutFloats
) -> int:
    """Set the taps of some sites of one tile, placed from its `corner`. Returns how many."""
    cells, series = scratch(BATCH_CELLS, np.int64), scratch(SERIES_SIZE, np.float64)
    for k in range(min(_GROUP, len(sites) - start)):
        site = sites[start + k]
        if k % LANES == 0:
            locate_batch(grid, sites, start + k, cells, series)
        for at in range(k * _ROW, (k + 1) * _ROW, LANES):
            store(group, at, 0.0)
        for axis in range(AXES):
            cell = item(cells, axis * LANES + k % LANES)
            if not k:
                corner[axis] = cell & -_TILE[axis]
            if not 0 <= cell - corner[axis] < _TILE[axis]:
                return k
            low, high, at = splat(0.0), splat(0.0), k * _ROW + axis * _SPAN + cell - corner[axis]
            for j in range(grid.shape[TERMS, axis]):
                term = item(series, (axis * TAPS + j) * LANES + k % LANES)
                own = (axis * LISTS * TAPS + j) * TAPS
                low += term * load(grid.tables, own)
                high += term * load(grid.tables, own + LANES)
            if axis == AXES - 1:
                low, high = site[W] * low, site[W] * high
                store(group, at + _SPAN, (site[Y] - baseline) * low)
                store(group, at + _SPAN + LANES, (site[Y] - baseline) * high)
            store(group, at, low)
            store(group, at + LANES, high)
    return min(_GROUP, len(sites) - start)


@compiled
def _spread(grid: Grid, sites: Table, baseline: float, box: IndexTable, fields: OutTable) -> None:
    """Onto the part of the grid with `box[0]` as its first nodes and `box[1]` as their numbers."""
    group, corner = scratch(_GROUP_SIZE, np.float64), scratch(AXES, np.int64)
    start, middle, line = 0, box[1, 1], box[1, 2]
    while start < len(sites):
        count = _stage_group(grid, sites, start, baseline, corner, group)
        first, second = corner[0] - box[0, 0], corner[1] - box[0, 1]
        for a in range(min(_TILE[0] - 1 + grid.shape[COUNTS, 0], box[1, 0] - first)):
            for b in range(min(_TILE[1] - 1 + grid.shape[COUNTS, 1], middle - second)):
                w0 = w1 = w2 = y0 = y1 = y2 = splat(0.0)
                for row in range(0, count * _ROW, _ROW):
                    tap, at = item(group, row + a) * item(group, row + _SPAN + b), row + 2 * _SPAN
                    w0 += tap * load(group, at)
                    w1 += tap * load(group, at + LANES)
                    w2 += tap * load(group, at + 2 * LANES)
                    y0 += tap * load(group, at + _SPAN)
                    y1 += tap * load(group, at + _SPAN + LANES)
                    y2 += tap * load(group, at + _SPAN + 2 * LANES)
                node = ((first + a) * middle + second + b) * line + corner[2] - box[0, 2]
                accumulate(fields, node, w0)
                accumulate(fields, node + LANES, w1)
                accumulate(fields, node + 2 * LANES, w2)
                if len(fields) > 1:
                    accumulate(fields, fields.shape[1] + node, y0)
                    accumulate(fields, fields.shape[1] + node + LANES, y1)
                    accumulate(fields, fields.shape[1] + node + 2 * LANES, y2)
        start += count


@compiled
def _set_box(grid: Grid, sites: Table, box: IndexTable) -> None:
    for axis in range(AXES):
        low, high = math.inf, -math.inf
        for at in range(axis, sites.size, sites.shape[1]):
            low, high = min(low, item(sites, at)), max(high, item(sites, at))
        box[0, axis] = cell_of(grid, axis, low)[0] & -_TILE[axis]
        box[1, axis] = cell_of(grid, axis, high)[0] + 1 - box[0, axis]


def _spread_all(grid: Grid, sites: Table, baseline: float, meter: Meter) -> OutTable:
    """Each task has a small grid of its own, and those are added in order."""
    channels = 1 if math.isnan(baseline) else 2
    fields = aligned_zeros(channels, *grid.shape[NODES].tolist())

    def spread_span(span: slice) -> tuple[Indices, OutTable]:
        box = np.empty((2, AXES), np.int64)
        _set_box(grid, sites[span], box)
        box[1] = nodes_for(box[1].tolist(), grid.shape[COUNTS].tolist())
        block = aligned_zeros(channels, *box[1].tolist())
        _spread(grid, sites[span], baseline, box, block.reshape(channels, -1))
        meter.advance(span.stop - span.start)
        return box[0], block

    tasks = spans(len(sites), TASK_ROWS)
    for wave in spans(len(tasks), _WAVE):
        for corner, block in run(spread_span, tasks[wave]):
            own = fields[:, *map(slice, corner, corner + block.shape[1:], strict=True)]
            own += block[*map(slice, own.shape)]
    return fields.reshape(channels, -1)


@compiled
def _convolve(given: Table, start: int, stop: int, kernel: Floats, out: OutTable) -> None:
    """Down the columns start:stop, which become rows of `out`. There are at least TAPS in all."""
    (length, width), reach, strip = given.shape, len(kernel) // 2, scratch(TAPS, np.float64)
    for column in range(start, stop, TAPS):
        left = min(column, width - TAPS)
        for i in range(length):
            low = high = next_low = next_high = splat(0.0)
            for k in range(max(i - reach, 0), min(i + reach + 1, length)):
                tap = item(kernel, k - i + reach)  # two sums take turns, to hide the latency
                low, next_low = next_low, low + tap * load(given, k * width + left)
                high, next_high = next_high, high + tap * load(given, k * width + left + LANES)
            store(strip, 0, low + next_low)
            store(strip, LANES, high + next_high)
            for k in range(column, min(column + TAPS, stop)):
                put(out, k * length + i, item(strip, k - left))


def _pass(given: Table, kernel: Floats, out: OutTable) -> None:
    """Convolve along the first axis, if it has a kernel, and make it the last."""
    if not len(kernel):
        out[:] = given.T
    elif len(out) == 1:
        out[0] = np.convolve(given[:, 0], kernel)[len(kernel) // 2 :][: len(given)]
    else:
        tasks = spans(len(out), max(_TASK_NODES // len(given), 4 * TAPS))
        run(lambda span: _convolve(given, span.start, span.stop, kernel, out), tasks)


def fill_grid(grid: Grid, taps: list[Taps], sites: Table, baseline: float, meter: Meter) -> Table:
    """The field of w and, unless the baseline is NaN, that of w·(y − baseline)."""
    fields = _spread_all(grid, sites, baseline, meter)
    spare = aligned_zeros(fields.shape[1])
    for field in fields:
        given, out = field, spare
        for length, own in zip(grid.shape[NODES].tolist(), taps, strict=True):
            _pass(given.reshape(length, -1), own.between_nodes, out.reshape(-1, length))
            given, out = out, given
        field[:] = given
    return read_only(fields)
