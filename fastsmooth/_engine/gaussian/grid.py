"""The Gaussian's local sums from its cells, by way of a grid, in O(cells).

The groups of cells are spread onto the grid, and each panel then reads its local sums at its nodes.
`tables` has the mathematics and defines these words. A *tile* is the panels that share one grid on
the stack.

Sums of y are kept relative to a baseline. So an offset in y costs no accuracy, and a huge y is felt
only near its own x.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.cells import WINDOW_CELLS, CellSums
from fastsmooth._engine.gaussian.tables import (
    CELL_SIZE,
    ERROR_SCALE_PER_WEIGHT,
    ERROR_SCALE_TAPS,
    GROUP_CELLS,
    HALO,
    NODES,
    PANEL_CELLS,
    PANEL_GROUPS,
    PANEL_TAPS,
    REACH,
    READ,
    SPREAD,
    SQUARED_ERROR_SCALE,
    SQUARED_REACH,
    SQUARED_TAPS,
)
from fastsmooth._engine.problem import VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    item,
    load,
    reverse,
    scratch,
    smaller,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.power_sums import TERMS, shift_y, term_at
from fastsmooth._engine.solving.solver import (
    DOUBT,
    ERROR_SCALE,
    GRAM,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    set_variance,
    sharper_doubt,
)
from fastsmooth._engine.tolerances import DOUBT_LIMIT, FIRST_ORDER_DOUBT

# A tile has many more panels than its halo, but few enough for its grid to stay in cache.
TILE = 256

# A tile's grid is five arrays: each group's weight and variance weight, and each grid point's
# Σ w (S), Σ w·(y − baseline) (T) and baseline. Group g spreads to grid points g … g + 2·REACH − 1.
_LENGTH = TILE * PANEL_GROUPS + 2 * HALO + 2 * REACH + LANES + 2
_WEIGHT, _VARIANCE_WEIGHT, _S, _T, _BASELINE, GRID_SIZE = range(0, 6 * _LENGTH, _LENGTH)

_GROUP_SIZE = GROUP_CELLS * CELL_SIZE
# A panel has a system for each half of its nodes, and then two more for their sums under K².
SQUARED_SYSTEMS = 2 * SYSTEM_SIZE
SYSTEMS_SIZE = 2 * SQUARED_SYSTEMS
_MIRROR = (-1.0) ** np.arange(LANES)  # A quartet times this is the quartet for −t.
# A folded group holds its even and its odd sums of w at these places, in the order of SPREAD.
_EVEN = np.array([0, 1, 2, 3, 8, 9, 10, 11, 16, 18, 24, 26])
_ODD = np.array([32, 33, 34, 35, 40, 41, 42, 43, 17, 19, 25, 27])
_FOLD = REACH + LANES
_FOLDED_SIZE = 4 * _FOLD


class Problem(NamedTuple):
    """The cells' sums, and what is wanted of them."""

    binned: CellSums
    variance_sums: CellSums  # These are of the variance weights, and serve only a variance.
    per_x: float  # This is 1/h.
    target: Target
    squared: Floats  # This is `squared_table()`, if a variance is wanted.


@inlined
def _add_to_grid(grid: OutFloats, z: int, baseline: float, s: Vector, t: Vector) -> None:
    """Add S and T to eight grid points from z on, moving T from this baseline to theirs."""
    accumulate(grid, _S + z, s)
    accumulate(grid, _T + z, t + (baseline - load(grid, _BASELINE + z)) * s)


@inlined
def _spread_group(group: OutFloats, baseline: float, grid: OutFloats, g: int) -> None:
    """Fold the sums of group g in place, and spread them onto the grid on both its sides."""
    for at in range(0, CELL_SIZE, LANES):
        left, right = load(group, at), load(group, 2 * CELL_SIZE + at) * load(_MIRROR, 0)
        store(group, at, left + right)
        store(group, 2 * CELL_SIZE + at, left - right)
    for z in range(0, REACH, LANES):
        s_even = s_odd = t_even = t_odd = splat(0.0)
        for k in range(len(_EVEN)):
            even, odd = load(SPREAD, 2 * k * REACH + z), load(SPREAD, (2 * k + 1) * REACH + z)
            s_even += item(group, item(_EVEN, k)) * even
            s_odd += item(group, item(_ODD, k)) * odd
            t_even += item(group, item(_EVEN, k) + TERMS) * even
            t_odd += item(group, item(_ODD, k) + TERMS) * odd
        _add_to_grid(grid, g + z, baseline, s_even + s_odd, t_even + t_odd)
        mirrored = g + 2 * REACH - LANES - z
        _add_to_grid(grid, mirrored, baseline, reverse(s_even - s_odd), reverse(t_even - t_odd))


@inlined
def _spread(sums: Floats, baselines: Floats, first_cell: int, groups: int, grid: OutFloats) -> None:
    """Clear the grid, and spread onto it that many groups from `first_cell` on."""
    group = scratch(_GROUP_SIZE, np.float64)
    for part in range(0, GRID_SIZE, _LENGTH):
        for z in range(0, groups + 2 * REACH + LANES, LANES):
            store(grid, part + z, 0.0)
    first_unset = 0
    for g in range(groups):
        baseline = math.nan
        for k in range(GROUP_CELLS):
            cell = first_cell + g * GROUP_CELLS + k
            low = high = splat(0.0)
            if 0 <= cell < len(baselines) and not math.isnan(item(baselines, cell)):
                if math.isnan(baseline):
                    baseline = item(baselines, cell)
                shift = item(baselines, cell) - baseline
                low = shift_y(load(sums, cell * CELL_SIZE), shift)
                high = shift_y(load(sums, cell * CELL_SIZE + LANES), shift)
                grid[_WEIGHT + g] += item(sums, cell * CELL_SIZE)
            store(group, k * CELL_SIZE, low)
            store(group, k * CELL_SIZE + LANES, high)
        if not math.isnan(baseline):
            first_unset = max(first_unset, g)
            # A grid point takes the baseline of the first group to reach it.
            while first_unset < g + 2 * REACH:
                grid[_BASELINE + first_unset] = baseline
                first_unset += 1
            _spread_group(group, baseline, grid, g)


@inlined
def _add_variance_weights(binned: CellSums, first_cell: int, groups: int, grid: OutFloats) -> None:
    stop = min(first_cell + groups * GROUP_CELLS, len(binned.baselines))
    for cell in range(max(first_cell, 0), stop):
        if not math.isnan(item(binned.baselines, cell)):
            g = (cell - first_cell) // GROUP_CELLS
            grid[_VARIANCE_WEIGHT + g] += item(binned.sums, cell * CELL_SIZE)


@inlined
def _read(grid: Floats, first: int, degree: int, baseline: float, systems: OutFloats) -> None:
    """Set Σ w K u^j and Σ w K u^j (y − baseline) for the panel whose taps start at `first`."""
    folded = scratch(_FOLDED_SIZE, np.float64)
    for i in range(0, REACH + 1, LANES):
        left, right = first + i, first + PANEL_TAPS - LANES - i
        s_left, s_right = load(grid, _S + left), load(grid, _S + right)
        t_left = load(grid, _T + left) + (load(grid, _BASELINE + left) - baseline) * s_left
        t_right = load(grid, _T + right) + (load(grid, _BASELINE + right) - baseline) * s_right
        store(folded, i, s_left + reverse(s_right))
        store(folded, i + _FOLD, s_left - reverse(s_right))
        store(folded, i + 2 * _FOLD, t_left + reverse(t_right))
        store(folded, i + 3 * _FOLD, t_left - reverse(t_right))
    for j in range(2 * degree + 1):
        s_even = s_odd = t_even = t_odd = splat(0.0)
        for i in range(REACH + 1):
            tap = (j * (REACH + 1) + i) * NODES
            even, odd = load(READ, tap), load(READ, tap + LANES)
            s_even += item(folded, i) * even
            s_odd += item(folded, i + _FOLD) * odd
            t_even += item(folded, i + 2 * _FOLD) * even
            t_odd += item(folded, i + 3 * _FOLD) * odd
        mirror = 1 - 2 * (j % 2)
        store(systems, GRAM + j * LANES, s_even + s_odd)
        store(systems, SYSTEM_SIZE + GRAM + j * LANES, mirror * (s_even - s_odd))
        if j <= degree:
            store(systems, RESPONSE + j * LANES, t_even + t_odd)
            store(systems, SYSTEM_SIZE + RESPONSE + j * LANES, mirror * (t_even - t_odd))


@helper
def _read_squared(problem: Problem, first_cell: int, systems: OutFloats) -> None:
    """Set the sums under K² for the panel that starts at this cell, straight from the cells."""
    start, table, binned = first_cell - SQUARED_REACH, problem.squared, problem.variance_sums
    for j in range(2 * problem.target.degree + 1):
        left = right = splat(0.0)
        for cell in range(max(start, 0), min(start + SQUARED_TAPS, len(binned.baselines))):
            if not math.isnan(item(binned.baselines, cell)):
                for k in range(LANES):
                    tap = ((j * SQUARED_TAPS + cell - start) * LANES + k) * NODES
                    power_sum = item(binned.sums, cell * CELL_SIZE + term_at(k))
                    left += power_sum * load(table, tap)
                    right += power_sum * load(table, tap + LANES)
        store(systems, GRAM + j * LANES, left)
        store(systems, SYSTEM_SIZE + GRAM + j * LANES, right)


@inlined
def _set_error_scale(weights: Floats, degree: int, factor: float, systems: OutFloats) -> None:
    """Set σ_a, times a factor, in both systems of the panel whose halo starts at `weights`."""
    for a in range(degree + 1):
        square = splat(0.0)
        for g in range(0, ERROR_SCALE_TAPS, LANES):
            square += load(weights, g) * load(ERROR_SCALE_PER_WEIGHT, a * ERROR_SCALE_TAPS + g)
        for at in range(ERROR_SCALE + a * LANES, SQUARED_SYSTEMS, SYSTEM_SIZE):
            store(systems, at, factor * math.sqrt(total(square)))


@helper
def spread_tile(problem: Problem, first: int, count: int, grid: OutFloats) -> None:
    """Fill the grid for `count` panels from panel `first` on."""
    first_cell, groups = first * PANEL_CELLS - HALO * GROUP_CELLS, count * PANEL_GROUPS + 2 * HALO
    _spread(problem.binned.sums, problem.binned.baselines, first_cell, groups, grid)
    if problem.target.last == VARIANCE:
        _add_variance_weights(problem.variance_sums, first_cell, groups, grid)


@inlined
def is_solvable(problem: Problem, grid: Floats, g: int, cell: int) -> bool:
    """Whether the panel at group g and this cell has rows nearby, and misses none in reach."""
    ends = WINDOW_CELLS + 1 if problem.binned.skipped else 1  # A skipped row may lie just outside.
    is_inside = ends <= cell <= len(problem.binned.baselines) - PANEL_CELLS - ends
    return is_inside and total(load(grid, _WEIGHT + g - (LANES - PANEL_GROUPS) // 2)) > 0


@inlined
def baseline_at(grid: Floats, g: int) -> float:
    return float(item(grid, _BASELINE + g + REACH))


@inlined
def read_panel(
    grid: Floats, g: int, cell: int, baseline: float, problem: Problem, systems: OutFloats
) -> None:
    """Set the local sums and their error scales at the nodes of the panel at group g."""
    degree, squares = problem.target.degree, systems[SQUARED_SYSTEMS:]
    _set_error_scale(grid[_WEIGHT + g - HALO :], degree, 1.0, systems)
    _read(grid, g, degree, baseline, systems)
    if problem.target.last == VARIANCE:
        _set_error_scale(grid[_VARIANCE_WEIGHT + g - HALO :], degree, SQUARED_ERROR_SCALE, squares)
        _read_squared(problem, cell, squares)


@helper
def _second_doubt(system: Floats, grid: Floats, g: int, baseline: float, target: Target) -> Vector:
    """Return the lesser of a system's doubt and the solver's sharper bound, where that holds.

    Degrees 2 and 3 need this second chance, as u^6 magnifies the weight near 8h. The baselines are
    y of nearby rows, so their spread is a lower bound on the range of y.
    """
    y_range, doubt = 0.0, load(system, DOUBT)
    for z in range(g, g + PANEL_TAPS):
        if item(grid, _S + z) > 0:
            y_range = max(y_range, abs(item(grid, _BASELINE + z) - baseline))
    sharper = smaller(sharper_doubt(system, target, splat(y_range)), doubt)
    return where(doubt <= FIRST_ORDER_DOUBT, sharper, doubt)


@inlined
def doubt_of(system: OutFloats, grid: Floats, g: int, baseline: float, target: Target) -> Vector:
    """Return the doubt of a panel's solved system, after setting its variance if that is wanted."""
    doubt = load(system, DOUBT)
    if not every(doubt <= DOUBT_LIMIT):
        doubt = _second_doubt(system, grid, g, baseline, target)
    if target.last == VARIANCE:
        added = set_variance(system, system[SQUARED_SYSTEMS:], POWERS, target.degree, 1.0, target)
        doubt = where(added <= DOUBT_LIMIT, doubt, math.inf)
    return doubt
