"""The Gauss transform: each panel is solved at its nodes, and gives each of its cells a piece."""

import math

import numpy as np

from fastsmooth._engine.gaussian.grid import (
    GRID_SIZE,
    SQUARED_SYSTEMS,
    SYSTEMS_SIZE,
    TILE,
    Problem,
    baseline_at,
    doubt_of,
    is_solvable,
    read_panel,
    spread_tile,
)
from fastsmooth._engine.gaussian.tables import (
    HALO,
    NODES,
    PANEL_CELLS,
    PANEL_GROUPS,
    PIECES,
    ROUGHNESS,
)
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import (
    every,
    greatest,
    item,
    lane_numbers,
    larger,
    load,
    magnitude,
    powers,
    scratch,
    smaller,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import (
    INVERSE,
    POWERS,
    SYSTEM_SIZE,
    VALUE,
    adds_baseline,
    set_power_probe,
    solve,
)
from fastsmooth._engine.tolerances import CELL_VARIANCE_LENIENCE, DOUBT_LIMIT, EPS

# Values above this could overflow on their way into a piece.
_HUGE = 1e300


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
    read_panel(grid, g, cell, baseline, problem, systems)
    for half in range(2):
        at = half * SYSTEM_SIZE
        set_power_probe(systems[at:], splat(0.0), splat(problem.per_x), problem.target)
    solve(systems, 2, POWERS, problem.target.degree)
    for at in range(0, SQUARED_SYSTEMS, SYSTEM_SIZE):
        if not every(doubt_of(systems[at:], grid, g, baseline, problem.target) <= DOUBT_LIMIT):
            return False
    return True


@inlined
def _solve_panel(grid: Floats, g: int, cell: int, problem: Problem, pieces: OutFloats) -> bool:
    """Set the pieces of the panel at group g and this cell. Return whether they are trusted."""
    systems, values = scratch(SYSTEMS_SIZE, np.float64), scratch(NODES, np.float64)
    baseline, target = baseline_at(grid, g), problem.target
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
def transform(problem: Problem, first: int, pieces: OutFloats) -> None:
    """Set the pieces of the tile that starts at panel `first`, or NaN where they are doubted."""
    stride, grid = _piece_stride(problem.target), scratch(GRID_SIZE, np.float64)
    count = min(TILE, len(problem.binned.baselines) // PANEL_CELLS - first)
    spread_tile(problem, first, count, grid)
    for panel in range(count):
        g, cell = HALO + panel * PANEL_GROUPS, (first + panel) * PANEL_CELLS
        panel_pieces = pieces[cell * stride :]
        if not (
            is_solvable(problem, grid, g, cell)
            and _solve_panel(grid, g, cell, problem, panel_pieces)
        ):
            for at in range(0, PANEL_CELLS * stride, LANES):
                store(panel_pieces, at, math.nan)
