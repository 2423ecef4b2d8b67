"""The Gauss transform: from each cell's power sums to its pieces, in O(cells).

The groups of cells are spread onto the grid. Each panel then reads its local sums at its nodes,
solves there, and interpolates the answer by a piece for each cell. `tables` has the mathematics
and defines these words. A *tile* is the panels of one call, which share a grid on the stack.

Sums of y are kept relative to a baseline. So an offset in y costs no accuracy, and a huge y is felt
only near its own x.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.cells import CellSums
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
    PIECES,
    REACH,
    READ,
    ROUGHNESS,
    SPREAD,
    SQUARED_ERROR_SCALE,
    SQUARED_REACH,
    SQUARED_TAPS,
)
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    greatest,
    item,
    lane_numbers,
    larger,
    load,
    magnitude,
    powers,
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
    INVERSE,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    adds_baseline,
    set_power_probe,
    set_variance,
    sharper_doubt,
    solve,
)
from fastsmooth._engine.tolerances import (
    CELL_FIRST_ORDER_DOUBT,
    CELL_VARIANCE_LENIENCE,
    DOUBT_LIMIT,
    EPS,
)

# A tile has many more panels than its halo, but few enough for its grid to stay in cache.
TILE = 256

# A tile's grid is five arrays: each group's weight and variance weight, and each grid point's
# Σ w (S), Σ w·(y − baseline) (T) and baseline. Group g spreads to grid points g … g + 2·REACH − 1.
_LENGTH = TILE * PANEL_GROUPS + 2 * HALO + 2 * REACH + LANES + 2
_WEIGHT, _VARIANCE_WEIGHT, _S, _T, _BASELINE, _GRID_SIZE = range(0, 6 * _LENGTH, _LENGTH)

_GROUP_SIZE = GROUP_CELLS * CELL_SIZE
# A panel has a system for each half of its nodes, and then two more for their sums under K².
_SQUARED_SYSTEMS = 2 * SYSTEM_SIZE
_SYSTEMS_SIZE = 2 * _SQUARED_SYSTEMS
_MIRROR = (-1.0) ** np.arange(LANES)  # A quartet times this is the quartet for −t.
# A folded group holds its even and its odd sums of w at these places, in the order of SPREAD.
_EVEN = np.array([0, 1, 2, 3, 8, 9, 10, 11, 16, 18, 24, 26])
_ODD = np.array([32, 33, 34, 35, 40, 41, 42, 43, 17, 19, 25, 27])
_FOLD = REACH + LANES
_FOLDED_SIZE = 4 * _FOLD

# Values above this could overflow on their way into a piece.
_HUGE = 1e300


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
    for part in range(0, _GRID_SIZE, _LENGTH):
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
        for at in range(ERROR_SCALE + a * LANES, _SQUARED_SYSTEMS, SYSTEM_SIZE):
            store(systems, at, factor * math.sqrt(total(square)))


@helper
def _is_close_enough(
    system: Floats, doubt: Vector, grid: Floats, first: int, baseline: float, target: Target
) -> bool:
    """Return whether a doubted system passes the solver's sharper bound, `sharper_doubt`.

    Degrees 2 and 3 need this second chance, as u^6 magnifies the weight near 8h. The baselines are
    y of nearby rows, so their spread is a lower bound on the range of y.
    """
    y_range = 0.0
    for z in range(first, first + PANEL_TAPS):
        if item(grid, _S + z) > 0:
            y_range = max(y_range, abs(item(grid, _BASELINE + z) - baseline))
    ratio = smaller(sharper_doubt(system, target, y_range), doubt)
    return bool(every(doubt <= CELL_FIRST_ORDER_DOUBT) and every(ratio <= DOUBT_LIMIT))


@inlined
def _is_smooth(values: Floats, size: Vector) -> bool:
    """Return whether pieces can follow these values at the nodes, to DOUBT_LIMIT times `size`."""
    error = splat(0.0)
    for node in range(NODES):
        error += item(values, node) * load(ROUGHNESS, node * LANES)
    rounding = 8 * EPS * greatest(larger(load(values, 0), load(values, LANES)))
    return bool(every(total(magnitude(error)) + rounding <= DOUBT_LIMIT * size))


@inlined
def _set_pieces(values: Floats, baseline: float, pieces: OutFloats, stride: int) -> None:
    """Interpolate the values at a panel's nodes, plus the baseline, by a piece for each cell."""
    constant = where(lane_numbers() < 1, baseline, 0.0)
    for cell in range(0, PANEL_CELLS, 3):  # Three sums at a time hide each other's latency.
        piece0 = piece1 = piece2 = splat(0.0)
        for node in range(NODES):
            at = (node * PANEL_CELLS + cell) * LANES
            piece0 += item(values, node) * load(PIECES, at)
            piece1 += item(values, node) * load(PIECES, at + LANES)
            piece2 += item(values, node) * load(PIECES, at + 2 * LANES)
        store(pieces, cell * stride, piece0 + constant)
        store(pieces, (cell + 1) * stride, piece1 + constant)
        store(pieces, (cell + 2) * stride, piece2 + constant)


@inlined
def _solve_nodes(
    grid: Floats, g: int, cell: int, baseline: float, problem: Problem, systems: OutFloats
) -> bool:
    """Solve at the nodes of the panel at group g and this cell. Return whether all are trusted."""
    target, squares = problem.target, systems[_SQUARED_SYSTEMS:]
    _set_error_scale(grid[_WEIGHT + g - HALO :], target.degree, 1.0, systems)
    for half in range(2):
        set_power_probe(systems[half * SYSTEM_SIZE :], splat(0.0), splat(problem.per_x), target)
    _read(grid, g, target.degree, baseline, systems)
    solve(systems, 2, POWERS, target.degree)
    if target.last == VARIANCE:
        variance_weights = grid[_VARIANCE_WEIGHT + g - HALO :]
        _set_error_scale(variance_weights, target.degree, SQUARED_ERROR_SCALE, squares)
        _read_squared(problem, cell, squares)
    for at in range(0, _SQUARED_SYSTEMS, SYSTEM_SIZE):
        system, doubt = systems[at:], load(systems, at + DOUBT)
        if not (
            every(doubt <= DOUBT_LIMIT)
            or _is_close_enough(system, doubt, grid, g, baseline, target)
        ):
            return False
        if target.last == VARIANCE and not every(
            set_variance(system, squares[at:], POWERS, target.degree, 1.0, target) <= DOUBT_LIMIT
        ):
            return False
    return True


@inlined
def _solve_panel(grid: Floats, g: int, cell: int, problem: Problem, pieces: OutFloats) -> bool:
    """Set the pieces of the panel at group g and this cell. Return whether they are trusted."""
    systems, values = scratch(_SYSTEMS_SIZE, np.float64), scratch(NODES, np.float64)
    baseline, target = item(grid, _BASELINE + g + REACH), problem.target
    if not _solve_nodes(grid, g, cell, baseline, problem, systems):
        return False
    for half in range(2):
        # The answer is analytic in x except where a pivot vanishes, so Σ 1/d_a shows its poles.
        inverses = splat(0.0)
        for a in range(target.degree + 1):
            inverses += load(systems, half * SYSTEM_SIZE + INVERSE + a * LANES)
        store(values, half * LANES, inverses)
    if not _is_smooth(values, smaller(load(values, 0), load(values, LANES))):
        return False
    # Between nodes, leverage and variance can dip steeply at a cluster, but hardly below 1/Σ w K.
    least = smaller(load(systems, INVERSE), load(systems, SYSTEM_SIZE + INVERSE))
    for output in range(target.first, target.last + 1):
        for half in range(2):
            store(values, half * LANES, load(systems, half * SYSTEM_SIZE + VALUE + output * LANES))
        if target.first == VARIANCE:  # A standard error's dips are left to `_has_no_dip`.
            least = CELL_VARIANCE_LENIENCE * larger(
                smaller(load(values, 0), load(values, LANES)), 0.0
            )
        if output != FIT and not _is_smooth(values, least):
            return False
        if not total(magnitude(load(values, 0)) + magnitude(load(values, LANES))) < _HUGE:
            return False
        first_piece, stride = pieces[(output - target.first) * LANES :], _piece_stride(target)
        _set_pieces(values, baseline if adds_baseline(target, output) else 0.0, first_piece, stride)
    return target.first != VARIANCE or _has_no_dip(pieces)


@inlined
def _has_no_dip(pieces: Floats) -> bool:
    """Return whether each of a panel's pieces stays within 50% of its value at its centre."""
    steady = True
    for at in range(0, PANEL_CELLS * LANES, LANES):
        steady &= total(magnitude(load(pieces, at)) * powers(0.5)) <= 1.5 * item(pieces, at)
    return steady


@inlined
def _piece_stride(target: Target) -> int:
    """Return the distance between cells in the pieces, where each has one for every output."""
    return (target.last - target.first + 1) * LANES


@compiled
def transform(problem: Problem, first: int, ends: int, pieces: OutFloats) -> None:
    """Set the pieces of the tile that starts at panel `first`.

    They are NaN where they are doubted, where no row is within three groups of their panel, and in
    at least `ends` cells at each end of all the cells.
    """
    (sums, baselines, _), target = problem.binned, problem.target
    cells, stride = len(baselines), _piece_stride(target)
    count, grid = min(TILE, cells // PANEL_CELLS - first), scratch(_GRID_SIZE, np.float64)
    first_cell, groups = first * PANEL_CELLS - HALO * GROUP_CELLS, count * PANEL_GROUPS + 2 * HALO
    _spread(sums, baselines, first_cell, groups, grid)
    if target.last == VARIANCE:
        _add_variance_weights(problem.variance_sums, first_cell, groups, grid)
    for panel in range(count):
        g, cell = HALO + panel * PANEL_GROUPS, (first + panel) * PANEL_CELLS
        near_rows = total(load(grid, _WEIGHT + g - (LANES - PANEL_GROUPS) // 2)) > 0
        inside, panel_pieces = ends <= cell <= cells - PANEL_CELLS - ends, pieces[cell * stride :]
        if not (inside and near_rows and _solve_panel(grid, g, cell, problem, panel_pieces)):
            for at in range(0, PANEL_CELLS * stride, LANES):
                store(panel_pieces, at, math.nan)
