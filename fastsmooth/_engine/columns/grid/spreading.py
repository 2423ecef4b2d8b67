"""Filling a grid: the sites are dealt into tiles, spread onto the nodes, and convolved.

A tile is a small block of cells. Its sites all reach the same nodes, so a group of them is summed
in registers before it is added to the grid. To deal sites is to sort them by their tiles.
"""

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
from fastsmooth._engine.runtime.optional import is_present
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

Y, W = AXES, AXES + 1  # A dealt site has a column of u for each axis, and then these.
TASK_ROWS, _TASK_NODES = 1 << 15, 1 << 18  # A task takes this many sites or points, or nodes.

_TILE = 4, 4, LANES  # A tile has this many cells along each axis. They must be powers of two.
_GROUP = 32  # The taps of this many sites stay in the first-level cache.
_REACH = TAPS + LANES  # A tile reaches at most this many nodes along an axis.
# A site's row in a group has its taps for each axis. The last axis's come twice: times w and w·y.
_ROW = (AXES + 1) * _REACH
_GROUP_SIZE = _GROUP * _ROW
_WAVE = 16  # The partial grids of this many tasks are held at once, to bound the memory.


@compiled
def _set_tiles(
    grid: Grid, u: Table, sources: Indices, start: int, stop: int, tiles: Indices
) -> None:
    """Number the tiles of columns start:stop of u. `tiles` must start as 0."""
    for axis in range(AXES):
        count = (grid.shape[CELLS, axis] - 1) // _TILE[axis] + 1
        shift = bit_length(_TILE[axis]) - 1
        for i in range(start, stop if count > 1 else start):
            tile = cell_of(grid, axis, item(u, sources[axis] * u.shape[1] + i))[0] >> shift
            put(tiles, i, item(tiles, i) * count + tile)


@compiled
def _set_order(tiles: Indices, places: Indices, order: Indices) -> None:
    """Finish a counting sort, given the place at which each tile starts."""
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
    """Sort sites or points by tile. Return a row for each, and the rows' former numbers.

    `u` has a column for each site or point, and `sources` has its row for each of the grid's axes,
    or −1 for an axis that is not in use. For points, y and w are absent.
    """
    n = u.shape[1]
    tiles, order = np.zeros((2, n), np.int64)
    run(lambda s: _set_tiles(grid, u, sources, s.start, s.stop, tiles), spans(n, STREAM_ROWS))
    counts, rows = np.bincount(tiles), np.zeros((n, W + 1 if is_present(y) else AXES))
    run(lambda places: _set_order(tiles, places, order), [counts.cumsum() - counts], n > LONG_ROWS)
    run(lambda s: _gather(u, sources, y, w, order[s], rows[s]), spans(n, TASK_ROWS // 4))
    return read_only(rows), order


@inlined
def _stage_group(
    grid: Grid, sites: Table, start: int, baseline: float, corner: Indices, group: OutFloats
) -> int:
    """Set the taps of the next sites that share a tile, and its `corner`. Return their number."""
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
            low, high, at = splat(0.0), splat(0.0), k * _ROW + axis * _REACH + cell - corner[axis]
            for j in range(grid.shape[TERMS, axis]):
                term = item(series, (axis * TAPS + j) * LANES + k % LANES)
                entry = (axis * LISTS * TAPS + j) * TAPS
                low += term * load(grid.tables, entry)
                high += term * load(grid.tables, entry + LANES)
            if axis == AXES - 1:
                low, high = site[W] * low, site[W] * high
                store(group, at + _REACH, (site[Y] - baseline) * low)
                store(group, at + _REACH + LANES, (site[Y] - baseline) * high)
            store(group, at, low)
            store(group, at + LANES, high)
    return min(_GROUP, len(sites) - start)


@compiled
def _spread(grid: Grid, sites: Table, baseline: float, box: IndexTable, fields: OutTable) -> None:
    """Spread sites onto the block of the grid that starts at node box[0] and has shape box[1]."""
    group, corner = scratch(_GROUP_SIZE, np.float64), scratch(AXES, np.int64)
    start, middle, line = 0, box[1, 1], box[1, 2]
    while start < len(sites):
        count = _stage_group(grid, sites, start, baseline, corner, group)
        first, second = corner[0] - box[0, 0], corner[1] - box[0, 1]
        for a in range(min(_TILE[0] - 1 + grid.shape[COUNTS, 0], box[1, 0] - first)):
            for b in range(min(_TILE[1] - 1 + grid.shape[COUNTS, 1], middle - second)):
                w0 = w1 = w2 = y0 = y1 = y2 = splat(0.0)
                for row in range(0, count * _ROW, _ROW):
                    tap, at = item(group, row + a) * item(group, row + _REACH + b), row + 2 * _REACH
                    w0 += tap * load(group, at)
                    w1 += tap * load(group, at + LANES)
                    w2 += tap * load(group, at + 2 * LANES)
                    y0 += tap * load(group, at + _REACH)
                    y1 += tap * load(group, at + _REACH + LANES)
                    y2 += tap * load(group, at + _REACH + 2 * LANES)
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
    """Set box[0] to the first cell of the sites' tiles, and box[1] to the cells from there on."""
    for axis in range(AXES):
        low, high = math.inf, -math.inf
        for at in range(axis, sites.size, sites.shape[1]):
            low, high = min(low, item(sites, at)), max(high, item(sites, at))
        box[0, axis] = cell_of(grid, axis, low)[0] & -_TILE[axis]
        box[1, axis] = cell_of(grid, axis, high)[0] + 1 - box[0, axis]


def _spread_all(grid: Grid, sites: Table, baseline: float | None, meter: Meter) -> OutTable:
    """Spread the sites. Each task fills a separate block, and the blocks are added in order."""
    channels, offset = (1, 0.0) if baseline is None else (2, baseline)
    fields = aligned_zeros(channels, *grid.shape[NODES].tolist())

    def spread_span(span: slice) -> tuple[Indices, OutTable]:
        box = np.empty((2, AXES), np.int64)
        _set_box(grid, sites[span], box)
        box[1] = nodes_for(box[1].tolist(), grid.shape[COUNTS].tolist())
        block = aligned_zeros(channels, *box[1].tolist())
        _spread(grid, sites[span], offset, box, block.reshape(channels, -1))
        meter.advance(span.stop - span.start)
        return box[0], block

    tasks = spans(len(sites), TASK_ROWS)
    for wave in spans(len(tasks), _WAVE):
        for corner, block in run(spread_span, tasks[wave]):
            part = fields[:, *map(slice, corner, corner + block.shape[1:], strict=True)]
            part += block[*map(slice, part.shape)]
    return fields.reshape(channels, -1)


@compiled
def _convolve(given: Table, start: int, stop: int, kernel: Floats, out: OutTable) -> None:
    """Convolve columns start:stop into rows of `out`. `given` must have at least TAPS columns."""
    (length, width), reach, strip = given.shape, len(kernel) // 2, scratch(TAPS, np.float64)
    for column in range(start, stop, TAPS):
        left = min(column, width - TAPS)
        for i in range(length):
            low = high = next_low = next_high = splat(0.0)
            for k in range(max(i - reach, 0), min(i + reach + 1, length)):
                tap = item(kernel, k - i + reach)  # Two sums take turns, to hide the latency.
                low, next_low = next_low, low + tap * load(given, k * width + left)
                high, next_high = next_high, high + tap * load(given, k * width + left + LANES)
            store(strip, 0, low + next_low)
            store(strip, LANES, high + next_high)
            for k in range(column, min(column + TAPS, stop)):
                put(out, k * length + i, item(strip, k - left))


def _convolve_axis(given: Table, kernel: Floats, out: OutTable) -> None:
    """Convolve along the first axis, if there is a kernel, and make that axis the last."""
    if not is_present(kernel):
        out[:] = given.T
    elif len(out) == 1:
        out[0] = np.convolve(given[:, 0], kernel)[len(kernel) // 2 :][: len(given)]
    else:
        tasks = spans(len(out), max(_TASK_NODES // len(given), 4 * TAPS))
        run(lambda span: _convolve(given, span.start, span.stop, kernel, out), tasks)


def fill_grid(
    grid: Grid, taps: list[Taps], sites: Table, baseline: float | None, meter: Meter
) -> Table:
    """The convolved field of w and, if there is a baseline, that of w·(y − baseline)."""
    fields = _spread_all(grid, sites, baseline, meter)
    other = aligned_zeros(fields.shape[1])
    for field in fields:
        given, out = field, other
        for length, axis in zip(grid.shape[NODES].tolist(), taps, strict=True):
            _convolve_axis(given.reshape(length, -1), axis.between_nodes, out.reshape(-1, length))
            given, out = out, given
        field[:] = given
    return read_only(fields)
