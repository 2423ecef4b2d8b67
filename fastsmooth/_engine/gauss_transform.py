"""From each cell's power sums to each cell's polynomial for the answer, in O(cells).

Sums of y are kept relative to a level, the y of some row nearby. So an offset in y costs no
accuracy, and a huge y is felt only near its own x.
"""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, OutFloats, compiled, helper, inlined
from fastsmooth._engine.gauss_tables import (
    CELL_SIZE,
    GROUP_CELLS,
    HALO,
    NODES,
    NOISE_PER_WEIGHT,
    NOISE_TAPS,
    PANEL_CELLS,
    PANEL_GROUPS,
    PANEL_TAPS,
    PIECES,
    REACH,
    READ,
    ROUGHNESS,
    SPREAD,
)
from fastsmooth._engine.power_sums import TERMS, raise_y, term_at
from fastsmooth._engine.problem import Target
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    accumulate,
    every,
    item,
    lane_numbers,
    load,
    magnitude,
    scratch,
    smaller,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.solver import (
    DOUBT,
    DOUBT_LIMIT,
    GRAM,
    INVERSE,
    NOISE,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    adds_level,
    error_ratio,
    set_power_probe,
    solve,
)

# Panels in one call: many more than the halo, and few enough for the grid to stay in cache.
TILE = 256

# A tile's grid holds each group's weight, and each point's sum of w, sum of w·y and level.
# Group g spreads to the points g … g + 2·REACH − 1.
_LENGTH = TILE * PANEL_GROUPS + 2 * HALO + 2 * REACH + LANES + 2
_WEIGHT, _S, _T, _LEVEL = 0, _LENGTH, 2 * _LENGTH, 3 * _LENGTH
_GRID_SIZE = 4 * _LENGTH

_GROUP_SIZE = GROUP_CELLS * CELL_SIZE
_SYSTEMS_SIZE = 2 * SYSTEM_SIZE  # a system for each half of the nodes
_CENTRED_SIZE = PANEL_TAPS + LANES

# The doubt below which a first-order bound on the error is a bound.
_FIRST_ORDER = 1e-5
# Values above this could overflow on their way into a polynomial.
_HUGE = 1e300


@inlined
def _spread_group(group: Floats, level: float, grid: OutFloats, g: int) -> None:
    for half in range(0, 2 * REACH, 2 * LANES):
        s0 = s1 = t0 = t1 = splat(0.0)
        for term in range(GROUP_CELLS * LANES):
            at = term_at(term)
            s, t = item(group, at), item(group, at + TERMS)
            tap = term * 2 * REACH + half
            share0, share1 = load(SPREAD, tap), load(SPREAD, tap + LANES)
            s0 += s * share0
            s1 += s * share1
            t0 += t * share0
            t1 += t * share1
        z0, z1 = g + half, g + half + LANES
        accumulate(grid, _S + z0, s0)
        accumulate(grid, _S + z1, s1)
        accumulate(grid, _T + z0, t0 + (level - load(grid, _LEVEL + z0)) * s0)
        accumulate(grid, _T + z1, t1 + (level - load(grid, _LEVEL + z1)) * s1)


@inlined
def _spread(sums: Floats, levels: Floats, first_cell: int, groups: int, grid: OutFloats) -> None:
    group = scratch(_GROUP_SIZE, np.float64)
    for z in range(0, _GRID_SIZE, LANES):
        store(grid, z, 0.0)
    levelled = 0
    for g in range(groups):
        level = math.nan
        for k in range(GROUP_CELLS):
            cell = first_cell + g * GROUP_CELLS + k
            low = high = splat(0.0)
            if 0 <= cell < len(levels) and not math.isnan(item(levels, cell)):
                if math.isnan(level):
                    level = item(levels, cell)
                low = raise_y(load(sums, cell * CELL_SIZE), item(levels, cell) - level)
                high = raise_y(load(sums, cell * CELL_SIZE + LANES), item(levels, cell) - level)
                grid[_WEIGHT + g] += item(sums, cell * CELL_SIZE)
            store(group, k * CELL_SIZE, low)
            store(group, k * CELL_SIZE + LANES, high)
        if not math.isnan(level):
            levelled = max(levelled, g)
            while (
                levelled < g + 2 * REACH
            ):  # a point takes the level of the first group to reach it
                grid[_LEVEL + levelled] = level
                levelled += 1
            _spread_group(group, level, grid, g)


@inlined
def _read(grid: Floats, first: int, degree: int, level: float, systems: OutFloats) -> None:
    """Σ w K u^j and Σ w K u^j (y − level) at the nodes of the panel whose taps start at `first`."""
    centred = scratch(_CENTRED_SIZE, np.float64)
    for i in range(0, PANEL_TAPS, LANES):
        shift = (load(grid, _LEVEL + first + i) - level) * load(grid, _S + first + i)
        store(centred, i, load(grid, _T + first + i) + shift)
    for j in range(2 * degree + 1):
        s0 = s1 = t0 = t1 = splat(0.0)
        for i in range(PANEL_TAPS):
            s, t = item(grid, _S + first + i), item(centred, i)
            tap = (j * PANEL_TAPS + i) * NODES
            share0, share1 = load(READ, tap), load(READ, tap + LANES)
            s0 += s * share0
            s1 += s * share1
            t0 += t * share0
            t1 += t * share1
        store(systems, GRAM + j * LANES, s0)
        store(systems, SYSTEM_SIZE + GRAM + j * LANES, s1)
        if j <= degree:
            store(systems, RESPONSE + j * LANES, t0)
            store(systems, SYSTEM_SIZE + RESPONSE + j * LANES, t1)


@inlined
def _noise(grid: Floats, first_group: int, a: int) -> float:
    variance = splat(0.0)
    for g in range(0, NOISE_TAPS, LANES):
        variance += load(grid, _WEIGHT + first_group + g) * load(
            NOISE_PER_WEIGHT, a * NOISE_TAPS + g
        )
    return math.sqrt(total(variance))


@helper
def _is_close_enough(
    system: Floats, doubt: Vector, grid: Floats, first: int, level: float, target: Target
) -> bool:
    """The second test of a system. Degrees 2 and 3 need it, as u^6 magnifies weight near 8h."""
    y_range = 0.0
    for z in range(first, first + PANEL_TAPS):
        if item(grid, _S + z) > 0:
            y_range = max(y_range, abs(item(grid, _LEVEL + z) - level))
    ratio = smaller(error_ratio(system, target, y_range), doubt)
    return bool(every(doubt <= _FIRST_ORDER) and every(ratio <= DOUBT_LIMIT))


@inlined
def _is_smooth(poles: Floats) -> bool:
    """Whether the cells' polynomials can follow a positive function, given at the nodes."""
    error = splat(0.0)
    for node in range(NODES):
        error += item(poles, node) * load(ROUGHNESS, node * LANES)
    least = smaller(load(poles, 0), load(poles, LANES))
    return bool(every(total(magnitude(error)) <= DOUBT_LIMIT * least))


@inlined
def _set_pieces(values: Floats, level: float, pieces: OutFloats, first_cell: int) -> None:
    for cell in range(PANEL_CELLS):
        piece = splat(0.0)
        for node in range(NODES):
            piece += item(values, node) * load(PIECES, (node * PANEL_CELLS + cell) * LANES)
        store(pieces, (first_cell + cell) * LANES, piece + where(lane_numbers() < 1, level, 0.0))


@inlined
def _solve_panel(
    grid: Floats, g: int, per_x: float, target: Target, pieces: OutFloats, first_cell: int
) -> bool:
    """Set the polynomials of the panel that starts at group g, if they can be trusted."""
    systems = scratch(_SYSTEMS_SIZE, np.float64)
    values, poles = scratch(NODES, np.float64), scratch(NODES, np.float64)
    level = item(grid, _LEVEL + g + REACH)
    _read(grid, g, target.degree, level, systems)
    for a in range(target.degree + 1):
        noise = _noise(grid, g - HALO, a)
        store(systems, NOISE + a * LANES, noise)
        store(systems, SYSTEM_SIZE + NOISE + a * LANES, noise)
    for half in range(2):
        set_power_probe(systems[half * SYSTEM_SIZE :], splat(0.0), per_x, target.deriv)
    solve(systems, 2, POWERS, target.degree, target.leverage)
    for half in range(2):
        system = systems[half * SYSTEM_SIZE :]
        doubt = load(system, DOUBT)
        if not (
            every(doubt <= DOUBT_LIMIT) or _is_close_enough(system, doubt, grid, g, level, target)
        ):
            return False
        # The answer is analytic in x except where a pivot vanishes, so Σ 1/d_a shows its poles.
        inverses = splat(0.0)
        for a in range(target.degree + 1):
            inverses += load(system, INVERSE + a * LANES)
        store(values, half * LANES, load(system, VALUE))
        store(poles, half * LANES, inverses)
    if not (_is_smooth(poles) and abs(total(load(values, 0) + load(values, LANES))) < _HUGE):
        return False
    _set_pieces(values, level if adds_level(target) else 0.0, pieces, first_cell)
    return True


@compiled
def transform(
    sums: Floats,
    levels: Floats,
    first: int,
    count: int,
    per_x: float,
    target: Target,
    pieces: OutFloats,
) -> None:
    """Set the polynomials of `count` ≤ TILE panels from `first` on; NaN where they are in doubt."""
    grid = scratch(_GRID_SIZE, np.float64)
    first_cell = first * PANEL_CELLS - HALO * GROUP_CELLS
    _spread(sums, levels, first_cell, count * PANEL_GROUPS + 2 * HALO, grid)
    for panel in range(count):
        g, cell = HALO + panel * PANEL_GROUPS, (first + panel) * PANEL_CELLS
        near_rows = total(load(grid, _WEIGHT + g - (LANES - PANEL_GROUPS) // 2)) > 0
        if not (near_rows and _solve_panel(grid, g, per_x, target, pieces, cell)):
            for k in range(PANEL_CELLS):
                store(pieces, (cell + k) * LANES, math.nan)
