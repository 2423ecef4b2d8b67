"""What the grid's guard needs to know about each point, from coarse cells."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.fft import irfftn, next_fast_len, rfftn
lazy from scipy.ndimage import maximum_filter

from fastsmooth._engine.columns.grid.moments import AXES
from fastsmooth._engine.columns.grid.spreading import W, Y
from fastsmooth._engine.columns.grid.tables import ERROR_REACH, FAR_ERROR
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import run
from fastsmooth._engine.runtime.simd import item

# A cell's side. Small ones bound the weight just past the radius more sharply. With the largest, a
# block of cells that holds a window still lies within two radii.
_SMALLEST, _LARGEST = (1 / 4, 1 / 8, 1 / 32), 0.6  # the first by degree

# What is noted for the points in a cell: their error_scale, and the range of y over a block about it.
ERROR_SCALE, MINUS_LOW, HIGH, NOTES = range(4)


class CoarseCells(NamedTuple):
    lows: Floats
    per_u: float
    shape: Indices
    notes: OutTable


def _error_scale_kernel(side: float, reaches: Indices, errors: list[float]) -> Table:
    """The most that a unit weight adds to a point's error_scale, by the offset between their cells."""
    offsets = np.ix_(*(np.abs(np.arange(-reach, reach + 1)) for reach in reaches))
    nears = [side * np.maximum(own - 1, 0) for own in offsets]
    near, far = sum(own**2 for own in nears), sum((side * (own + 1)) ** 2 for own in offsets)
    uncut = np.exp(-np.maximum(near, GAUSSIAN_RADIUS**2) / 2) * (far > GAUSSIAN_RADIUS**2)
    # An axis's error is multiplied by the others' moments, which are at most this over 8^j.
    others = (np.exp((own**2 - near) / 2) for own in nears)
    return np.asarray(uncut + sum(map(np.multiply, errors, others, strict=True)))


@inlined
def coarse_cell(cells: CoarseCells, rows: Table, i: int) -> int:
    cell = 0
    for axis in range(AXES):
        place = int((item(rows, i * rows.shape[1] + axis) - item(cells.lows, axis)) * cells.per_u)
        cell = cell * item(cells.shape, axis) + max(min(place, item(cells.shape, axis) - 1), 0)
    return cell


@compiled
def _note_sites(cells: CoarseCells, sites: Table) -> None:
    for i in range(len(sites)):
        cell, y = coarse_cell(cells, sites, i), sites[i, Y]
        cells.notes[ERROR_SCALE, cell] += sites[i, W]
        cells.notes[MINUS_LOW, cell] = max(cells.notes[MINUS_LOW, cell], -y)
        cells.notes[HIGH, cell] = max(cells.notes[HIGH, cell], y)


def survey_cells(
    sites: Table, lows: Floats, highs: Floats, errors: list[float], degree: int, slack: float
) -> CoarseCells:
    """Over that box, for sites from `deal`, given the error of each axis that has a length."""
    lengths = (highs - lows)[highs > lows]
    volume = np.prod(lengths + np.minimum(lengths, ERROR_REACH) + _SMALLEST[degree])
    side = min(max((volume / len(sites)) ** (1 / len(lengths)), _SMALLEST[degree]), _LARGEST)
    shape = (lengths / side).astype(int) + 1
    cells = CoarseCells(
        read_only(lows),
        1 / side,
        np.ones(AXES, np.int64),
        np.full((NOTES, shape.prod()), -math.inf),
    )
    cells.shape[highs > lows], cells.notes[ERROR_SCALE] = shape, 0
    _note_sites(cells, sites)
    notes, total = cells.notes.reshape(NOTES, *shape), cells.notes[ERROR_SCALE].sum() or 1e-300

    def set_note(note: int) -> None:
        if note != ERROR_SCALE:
            size = 2 * math.ceil((GAUSSIAN_RADIUS + slack) / side) + 1
            notes[note] = maximum_filter(notes[note], size, mode="nearest")
            return
        reaches = np.minimum(math.ceil(ERROR_REACH / side), shape - 1)
        padded = [next_fast_len(length, real=True) for length in (shape + 2 * reaches).tolist()]
        shares, kernel = notes[ERROR_SCALE] / total, _error_scale_kernel(side, reaches, errors)
        product = math.prod(rfftn(own.astype(np.float32), padded) for own in (shares, kernel))
        error_scale = irfftn(product, padded)[*map(slice, reaches, reaches + shape, strict=True)]
        notes[ERROR_SCALE] = total * (np.maximum(error_scale, 0, dtype=float) + FAR_ERROR)

    run(set_note, range(NOTES))
    return cells
