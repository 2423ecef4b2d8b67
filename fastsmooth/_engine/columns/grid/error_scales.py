"""What the grid's guard needs to know about each point, worked out on coarse cells.

The moment error N is such that a moment of order j is off by at most N·8^j, so that σ_a = √N·8^j
for a function of degree j. N is the weight near the point times the error of the taps, plus the
kernel's weight beyond 8h, which the grid does not cut off. The guard also needs the range of y.
"""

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

# These limit a cell's side, the first by degree. Small cells bound the weight just past the radius
# more sharply. With the largest, a block of cells that holds a window still lies within two radii.
_SMALLEST, _LARGEST = (1 / 4, 1 / 8, 1 / 32), 0.6

# A cell's NOTES are N, and the greatest −y and y in a block of cells that holds its windows.
MOMENT_ERROR, MINUS_LOW, HIGH, NOTES = range(4)


class CoarseCells(NamedTuple):
    lows: Floats  # the u at which each axis starts
    per_u: float  # cells per unit of u
    shape: Indices  # the number of cells along each axis
    notes: OutTable  # a row for each of the NOTES, and a column for each cell


def _error_kernel(side: float, reaches: Indices, errors: list[float]) -> Table:
    """The most that a site of unit weight adds to a point's N, by the offset of their cells."""
    offsets = np.ix_(*(np.abs(np.arange(-reach, reach + 1)) for reach in reaches))
    nears = [side * np.maximum(offset - 1, 0) for offset in offsets]
    near = sum(gap**2 for gap in nears)  # the least and greatest squared distances
    far = sum((side * (offset + 1)) ** 2 for offset in offsets)
    uncut = np.exp(-np.maximum(near, GAUSSIAN_RADIUS**2) / 2) * (far > GAUSSIAN_RADIUS**2)
    # An axis's error is multiplied by the others' moments, which are at most this over 8^j.
    others = (np.exp((gap**2 - near) / 2) for gap in nears)
    return np.asarray(uncut + sum(map(np.multiply, errors, others, strict=True)))


@inlined
def coarse_cell(cells: CoarseCells, rows: Table, i: int) -> int:
    """The number of the cell that holds row i of some dealt sites or points."""
    cell = 0
    for axis in range(AXES):
        place = int((item(rows, i * rows.shape[1] + axis) - item(cells.lows, axis)) * cells.per_u)
        cell = cell * item(cells.shape, axis) + max(min(place, item(cells.shape, axis) - 1), 0)
    return cell


@compiled
def _note_sites(cells: CoarseCells, sites: Table) -> None:
    """Note each cell's total weight, and the greatest −y and y of its sites."""
    for i in range(len(sites)):
        cell, y = coarse_cell(cells, sites, i), sites[i, Y]
        cells.notes[MOMENT_ERROR, cell] += sites[i, W]
        cells.notes[MINUS_LOW, cell] = max(cells.notes[MINUS_LOW, cell], -y)
        cells.notes[HIGH, cell] = max(cells.notes[HIGH, cell], y)


def survey_cells(
    sites: Table, lows: Floats, highs: Floats, errors: list[float], degree: int, slack: float
) -> CoarseCells:
    """Lay cells from `lows` to `highs`, about one for each site, and work out their notes.

    The sites are from `deal`. `errors` has the error of the taps for each axis that has a length.
    """
    lengths = (highs - lows)[highs > lows]
    volume = np.prod(lengths + np.minimum(lengths, ERROR_REACH) + _SMALLEST[degree])
    side = min(max((volume / len(sites)) ** (1 / len(lengths)), _SMALLEST[degree]), _LARGEST)
    shape = (lengths / side).astype(int) + 1
    blank = np.full((NOTES, shape.prod()), -math.inf)
    cells = CoarseCells(read_only(lows), 1 / side, np.ones(AXES, np.int64), blank)
    cells.shape[highs > lows], cells.notes[MOMENT_ERROR] = shape, 0
    _note_sites(cells, sites)
    notes, total = cells.notes.reshape(NOTES, *shape), cells.notes[MOMENT_ERROR].sum() or 1e-300

    def set_note(note: int) -> None:
        """Widen a note from each cell to its surroundings, by a maximum or by a convolution."""
        if note != MOMENT_ERROR:
            size = 2 * math.ceil((GAUSSIAN_RADIUS + slack) / side) + 1
            notes[note] = maximum_filter(notes[note], size, mode="nearest")
            return
        reaches = np.minimum(math.ceil(ERROR_REACH / side), shape - 1)
        padded = [next_fast_len(length, real=True) for length in (shape + 2 * reaches).tolist()]
        shares, kernel = notes[MOMENT_ERROR] / total, _error_kernel(side, reaches, errors)
        product = math.prod(rfftn(factor.astype(np.float32), padded) for factor in (shares, kernel))
        summed = irfftn(product, padded)[*map(slice, reaches, reaches + shape, strict=True)]
        notes[MOMENT_ERROR] = total * (np.maximum(summed, 0, dtype=float) + FAR_ERROR)

    run(set_note, range(NOTES))
    return cells
