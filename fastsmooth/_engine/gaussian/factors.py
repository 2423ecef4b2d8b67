"""The Gaussian smoother matrix as a product of two sparse factors, for smoothing many series.

The factors are the two halves of the convolution in `tables`. The first takes a weighted mean of y
at each grid point. The second combines the means near each point into the local polynomial's fit.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.indices import concatenated_ranges
from fastsmooth._engine.gaussian.tables import (
    ERROR_SCALE_PER_WEIGHT,
    ERROR_SCALE_TAPS,
    REACH,
    SPACING,
)
from fastsmooth._engine.problem import Rows, Target, read_only
from fastsmooth._engine.runtime.array_types import (
    Flags,
    Floats,
    Indices,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import load, load_part, scratch, splat, store, store_part
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.products import Factor
from fastsmooth._engine.solving.solver import (
    COEFFICIENTS_SIZE,
    DOUBT,
    ERROR_SCALE,
    GRAM,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    set_coefficients,
    set_power_probe,
    solve,
)
from fastsmooth._engine.tolerances import DOUBT_LIMIT

TAPS = 2 * REACH + 1  # The factors have this many entries for each row and for each point.
_EDGE = ERROR_SCALE_TAPS // 2  # A point's error scale reads this many grid steps on each side.
_MARGIN = 2 * _EDGE  # The grid extends this far past the rows, so none is in reach of its edges.


def _grid_means(u: Floats, w: Floats, places: Indices, size: int) -> tuple[Factor, Floats]:
    """Return the first factor and each grid point's total weight, for sorted u in grid steps."""
    grid = np.arange(size)
    starts, stops = u.searchsorted(grid - (REACH + 0.5)), u.searchsorted(grid + (REACH + 0.5))
    rows, owners = concatenated_ranges(starts, stops), grid.repeat(stops - starts)
    entries = w[rows] * np.exp(-((SPACING * (u[rows] - owners)) ** 2))
    totals = np.asarray(np.bincount(owners, entries, size), np.float64)
    firsts = np.append(0, (stops - starts).cumsum())
    return Factor(firsts, places[rows], read_only(entries / totals[owners]), 1.0), totals


@compiled
def _solve_points(
    sums: Table, error_scales: Table, h: float, target: Target, c: OutTable, doubts: OutFloats
) -> None:
    """Set c = G⁻¹e and the doubt from Σ w K u^j and σ_a. The tables have a column per point."""
    system, solved = scratch(SYSTEM_SIZE, np.float64), scratch(COEFFICIENTS_SIZE, np.float64)
    n, degree = len(doubts), target.degree
    for q in range(0, n, LANES):
        for j in range(2 * degree + 1):
            store(system, GRAM + j * LANES, load_part(sums[j], q, n, 0.0))
        for a in range(degree + 1):
            store(system, ERROR_SCALE + a * LANES, load_part(error_scales[a], q, n, 0.0))
            store(system, RESPONSE + a * LANES, 0.0)  # c does not depend on y.
        set_power_probe(system, splat(0.0), splat(1 / h), target)
        solve(system, 1, POWERS, degree)
        set_coefficients(system, degree, solved)
        for a in range(degree + 1):
            store_part(c[a], q, n, load(solved, a * LANES))
        store_part(doubts, q, n, load(system, DOUBT))


def gaussian_factors(
    rows: Rows, places: Indices, points: Floats, h: float, target: Target
) -> tuple[list[Factor], Flags] | None:
    """Return the two factors, and flags for the doubted points, at which they give NaN.

    The rows are sorted, and `places` gives the index of each in y. The result is None if the rows
    would span more grid points than there are rows.
    """
    per_x = 1 / (SPACING * h)
    extent = (rows.x.item(-1) - rows.x.item(0)) * per_x
    if not extent < len(rows.x):
        return None
    size, terms = int(extent) + 2 * _MARGIN, target.degree + 1
    w = rows.w if is_present(rows.w) else np.ones(len(rows.x))
    with np.errstate(over="ignore", invalid="ignore"):
        u, at = ((x - rows.x[0]) * per_x + _MARGIN for x in (rows.x, points))
    means, totals = _grid_means(u, w, places, size)
    # A point off the grid moves to its edge, where it finds no weight and so is doubted.
    at = np.where((at > _EDGE) & (at < size - _EDGE), at, _EDGE)
    centres = np.rint(at).astype(np.int64)
    near = centres[:, None] + np.arange(-REACH, REACH + 1)

    # taps[j] is each nearby grid point's share of Σ w K u^j, by Hermite's recurrence.
    r = SPACING * (near - at[:, None])
    taps = [np.exp(-r * r) * totals[near] * (math.sqrt(2 / math.pi) * SPACING)]
    for j in range(2 * target.degree):
        taps.append(2 * r * taps[j] - j * taps[j - 1])

    group_weights = np.bincount(u.astype(np.int64), w, size)
    squares = [np.correlate(group_weights, row, "valid") for row in ERROR_SCALE_PER_WEIGHT[:terms]]
    error_scales = np.sqrt([square[centres - _EDGE] for square in squares])
    c, doubts = np.empty((terms, len(points))), np.empty(len(points))
    _solve_points(np.sum(taps, axis=2), error_scales, h, target, c, doubts)
    trusted = doubts <= DOUBT_LIMIT

    entries = np.einsum("jq,jqk->qk", np.where(trusted, c, 0.0), taps[:terms])
    kept = (totals[near] > 0) & trusted[:, None]
    starts = np.append(0, kept.sum(axis=1).cumsum())
    fits = Factor(starts, near[kept], read_only(entries[kept]), float(not target.deriv))
    return [means, fits], ~trusted
