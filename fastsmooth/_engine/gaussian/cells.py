"""The Gaussian kernel's first pass: power sums in narrow cells of x, from rows in any order.

Each cell keeps Σ w t^k and Σ w (y − baseline) t^k for k < 8. Here t is the distance from the cell's
centre in cell widths, and the baseline is the y of the cell's first row.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.surveys import survey_span
from fastsmooth._engine.gaussian.tables import CELL, CELL_SIZE, PANEL_CELLS
from fastsmooth._engine.problem import Rows, aligned_empty
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    fused,
    item,
    lane,
    larger,
    load,
    load_part,
    magnitude,
    nearest,
    prefetch,
    scratch,
    smaller,
    splat,
    store,
    store_indices,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.power_sums import (
    BUFFER_ROWS,
    BUFFER_SIZE,
    WY,
    T,
    W,
    add_power_sums,
    quartet,
    shift_y,
)
from fastsmooth._engine.tolerances import COARSEST_X_ROUNDING, X_ROUNDING

_SAMPLE = 512  # About this many rows are looked at to place the cells.
_WELL_INSIDE = 0.5 - 1e-9  # Up to this |t|, `cell_of` is sure to round to the same cell.
_BLOCK = 64  # The cells of this many rows are found together.
WINDOW_CELLS = math.ceil(8.1 / CELL) + 1  # A window reaches at most this many cells on each side.
_MARGIN = WINDOW_CELLS + 3 * PANEL_CELLS  # Cells extend past the sample, as the ends go unsolved.
# Cells reach beyond the sample by this many times the range of its few outermost values, but by no
# more than one cell for this many rows.
_TAIL, _OUTERMOST, _ROWS_PER_TAIL_CELL = 8, 4, 256
_APART = 5  # Clusters that are this many h apart have little say in each other's fits.
_FREE_CELLS = 1 << 14  # Up to this many cells (3 MB), only their time counts against them.
_MOST_CELLS = 1 << 18  # These take 36 MB of sums for each part of the rows.
_MOST_PART_ROWS = 1 << 20  # The error scale allows for the rounding of a running sum this long.


class Cells(NamedTuple):
    """Equal cells along x, of which cell c is centred on x = (first + c)/per_x.

    The first and the last of the `size` cells stand for every x beyond them, and hold no sums.
    """

    per_x: float
    first: float
    size: int


class CellSums(NamedTuple):
    """Each cell's two quartets of sums and its baseline, which is NaN if the cell is empty."""

    sums: OutFloats
    baselines: OutFloats
    skipped: int  # Rows may be skipped for lying outside, having no weight or not being finite.


def _bulk(sample: Floats, width: float) -> tuple[float, float]:
    """Return the fullest range of at most that width, or NaNs if it does not hold most of x.

    It must hold over half of what an even spread would leave outside it, too.
    """
    sample = np.sort(sample[np.abs(sample) < 1e300])
    held = sample.searchsorted(sample + width) - np.arange(len(sample))
    if (
        not len(sample)
        or held.max() <= len(sample) * (1 + width / max(np.ptp(sample), width)) / 2 - 1
    ):
        return math.nan, math.nan
    start = held.argmax()
    return sample.item(start), sample.item(start + held[start] - 1)


def cells_over(low: float, high: float, h: float) -> Cells | None:
    """Return cells from low to high.

    The result is None if x is too coarse beside h, or if h is so extreme that sums could overflow
    or underflow.
    """
    if not (1e-90 < h < 1e90 and X_ROUNDING * max(-low, high) < COARSEST_X_ROUNDING * h):
        return None
    per_x = 1 / (CELL * h)
    panels = math.ceil(((high - low) * per_x + 2 * _MARGIN) / PANEL_CELLS)
    return Cells(per_x, float(round(low * per_x - _MARGIN)), panels * PANEL_CELLS)


def cells_around(
    sample: Floats, h: float, most: int, below: float = 0.0, above: float = 0.0
) -> Cells | None:
    """Return cells over the whole sample of x or, if that takes over `most`, over its bulk.

    They also reach this far below it and above it.
    """
    low, high, _, _, _ = survey_span(sample)
    widest = most * CELL * min(h, 1e100)
    if not 0 <= high - low <= widest:
        low, high = _bulk(sample, widest)
    return cells_over(low - below, high + above, h)


def _is_all_clusters(sample: Floats, h: float) -> bool:
    """Whether the sorted sample is all in tight clusters that are far apart, which cells doubt."""
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.diff(sample)
        is_wide = gaps > _APART * h
        return not (is_wide[1:] & is_wide[:-1]).any() and bool(gaps[~is_wide].sum() < CELL * h / 8)


def place_cells(x: Floats, h: float) -> Cells | None:
    """Return cells over the bulk of x in memory, or None if they would be of little use."""
    # A cell takes a third of the time of sorting and sweeping a row, and the memory of 25.
    most = max(min(3 * len(x), _FREE_CELLS), min(len(x) // 8, _MOST_CELLS))
    if len(x) <= 4 * _SAMPLE:
        return cells_around(x, h, most)
    sample = np.sort(x[:: len(x) // _SAMPLE])
    sample = sample[: sample.searchsorted(math.inf)]
    if len(sample) <= 2 * _OUTERMOST or (len(x) > STREAM_ROWS and _is_all_clusters(sample, h)):
        return None
    # Other rows reach the farther, the more spread out the sample's outermost values are.
    inner = sample[_OUTERMOST:-_OUTERMOST]
    farthest = len(x) / _ROWS_PER_TAIL_CELL * CELL * min(h, 1e100)
    below, above = inner.item(0) - sample.item(0), sample.item(-1) - inner.item(-1)
    return cells_around(inner, h, most, min(farthest, _TAIL * below), min(farthest, _TAIL * above))


@inlined
def cell_of(x: Vector, cells: Cells) -> Vector:
    """Return the number of the cell that holds each x. NaN goes to cell 0."""
    return smaller(larger(nearest(fused(x, cells.per_x, -cells.first)), 0.0), cells.size - 1)


@inlined
def offset_in(x: Vector, cell: Vector, cells: Cells) -> Vector:
    """Return t for each x. A single rounding keeps t accurate however far x is from 0."""
    return fused(x, cells.per_x, -cells.first - cell)


@inlined
def open_cell(cell: int, y: float, sums: OutFloats, baselines: OutFloats) -> float:
    """Return the cell's baseline. An empty cell first gets y as its baseline, and zero sums."""
    if math.isnan(item(baselines, cell)):
        baselines[cell] = y
        store(sums, cell * CELL_SIZE, 0.0)
        store(sums, cell * CELL_SIZE + LANES, 0.0)
    return float(item(baselines, cell))


@inlined
def _add_run(rows: Rows, start: int, cells: Cells, sums: OutFloats, baselines: OutFloats) -> int:
    """Add rows from `start` on while whole vectors of them share its cell, and count them."""
    stage = scratch(BUFFER_SIZE, np.float64)
    cell = lane(cell_of(splat(item(rows.x, start)), cells), 0)
    baseline = item(baselines, int(cell))
    if math.isnan(baseline) or not 0 < cell < cells.size - 1:
        return 0
    count, most = 0, min(BUFFER_ROWS, len(rows.x) - start)
    while count + LANES <= most:
        prefetch(rows.x, start + count + BUFFER_ROWS)  # It arrives while this stretch is summed.
        prefetch(rows.y, start + count + BUFFER_ROWS)
        t = offset_in(load(rows.x, start + count), splat(cell), cells)
        w = load(rows.w, start + count) if is_present(rows.w) else splat(1.0)
        wy = w * (load(rows.y, start + count) - baseline)
        if not every(magnitude(t) + 0.0 * wy <= _WELL_INSIDE):  # 0·wy is NaN unless wy is finite.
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
    rows: Rows, start: int, stop: int, cells: Cells, sums: OutFloats, baselines: OutFloats
) -> float:
    """Add up to a block of rows one by one. Return how many were skipped, which go to cell 0."""
    numbers = scratch(_BLOCK, np.int64)
    ts, ws = scratch(_BLOCK, np.float64), scratch(_BLOCK, np.float64)
    skipped = splat(0.0)
    for i in range(start, stop, LANES):
        prefetch(rows.x, i + BUFFER_ROWS)
        prefetch(rows.y, i + BUFFER_ROWS)
        x, y = load_part(rows.x, i, stop, math.nan), load_part(rows.y, i, stop, 0.0)
        w = load_part(rows.w, i, stop, 0.0) if is_present(rows.w) else splat(1.0)
        cell = cell_of(x, cells)
        usable = 0.0 * y < w  # This holds if y is finite and w is positive.
        cell = where(usable, where(cell < cells.size - 1, cell, 0.0), 0.0)
        skipped += where(cell < 1, 1.0, 0.0)
        store_indices(numbers, i - start, cell)
        store(ts, i - start, offset_in(x, cell, cells))
        store(ws, i - start, w)
    for i in range(stop - start):
        number, t, w, y = item(numbers, i), item(ts, i), item(ws, i), item(rows.y, start + i)
        terms = quartet(t, w, w * (y - open_cell(number, y, sums, baselines)))
        accumulate(sums, number * CELL_SIZE, terms)
        accumulate(sums, number * CELL_SIZE + LANES, terms * ((t * t) * (t * t)))
    padding = (start - stop) % LANES
    return float(total(skipped) - padding)


@compiled
def _sum_rows(rows: Rows, cells: Cells, sums: OutFloats, baselines: OutFloats) -> int:
    """Set every cell's sums and baseline, and return how many rows were skipped."""
    for cell in range(cells.size):
        baselines[cell] = math.nan
    baselines[0] = 0.0  # Cell 0 takes the skipped rows, and is marked as empty at the end.
    start, skipped, n = 0, 0.0, len(rows.x)
    while start < n:
        stop = min(start + _BLOCK, n)
        count = 0
        if abs(item(rows.x, stop - 1) - item(rows.x, start)) * cells.per_x < 1:
            count = _add_run(rows, start, cells, sums, baselines)
            stop = min(start + LANES, n)  # One vector is enough to get past the end of a run.
        if count:
            start += count
        else:
            skipped += _add_scattered(rows, start, stop, cells, sums, baselines)
            start = stop
    baselines[0] = math.nan
    return int(skipped)


@compiled
def _merge_cells(
    part_sums: Floats, part_baselines: Floats, sums: OutFloats, baselines: OutFloats
) -> None:
    """Add a part's sums to `sums`, after moving them to the same baselines."""
    for cell in range(len(baselines)):
        part_baseline = item(part_baselines, cell)
        if not math.isnan(part_baseline):
            shift = part_baseline - open_cell(cell, part_baseline, sums, baselines)
            for at in range(cell * CELL_SIZE, (cell + 1) * CELL_SIZE, LANES):
                accumulate(sums, at, shift_y(load(part_sums, at), shift))


def merged_sums(first: CellSums, second: CellSums) -> CellSums:
    """Return the sums of the rows of both, which must be over the same cells."""
    sums, baselines = first.sums.copy(), first.baselines.copy()
    _merge_cells(second.sums, second.baselines, sums, baselines)
    return CellSums(sums, baselines, first.skipped + second.skipped)


def sum_cells(rows: Rows, cells: Cells) -> CellSums:
    """Sum the rows into the cells. The rows may hold anything, as unusable ones are skipped."""
    n = len(rows.x)
    if n <= STREAM_ROWS:
        sums, baselines = np.empty(cells.size * CELL_SIZE), np.empty(cells.size)
        return CellSums(sums, baselines, _sum_rows(rows, cells, sums, baselines))

    def sum_part(span: slice) -> CellSums:
        sums, baselines = aligned_empty(cells.size * CELL_SIZE), np.empty(cells.size)
        return CellSums(sums, baselines, _sum_rows(rows.part(span), cells, sums, baselines))

    # Each part has its own cells. Beyond four parts, they take less memory than the result.
    worthwhile = max(4 * cells.size, min(20 * cells.size, n // 4))
    most = min(max(STREAM_ROWS, n // 32, worthwhile), _MOST_PART_ROWS)
    first, *others = parts = run(sum_part, spans(n, most))
    for part in others:
        _merge_cells(part.sums, part.baselines, first.sums, first.baselines)
    return first._replace(skipped=sum(part.skipped for part in parts))
