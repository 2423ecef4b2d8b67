"""Solving on the grid at single points, for panels whose answer no piece can follow.

Near a cluster the answer can turn sharply, but the local sums are as smooth as the kernel. So they
are interpolated from the panel's nodes, and each point has a solve of its own.
"""

import numpy as np

from fastsmooth._engine.arrays.chebyshev import barycentric_weights
from fastsmooth._engine.gaussian.cells import Cells, cell_of, offset_in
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
from fastsmooth._engine.gaussian.pieces import Transformed
from fastsmooth._engine.gaussian.tables import (
    CELL,
    HALO,
    NODES,
    PANEL_CELLS,
    PANEL_GROUPS,
    PANEL_NODES,
)
from fastsmooth._engine.problem import channels
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import item, lane, load, load_part, scratch, splat, store
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import (
    ERROR_SCALE,
    GRAM,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    set_outputs,
    set_power_probe,
    solve,
)

_BARYCENTRIC_WEIGHTS = barycentric_weights(PANEL_NODES)
_SHARES_SIZE = NODES * LANES


@inlined
def _set_shares(offset: Vector, shares: OutFloats) -> None:
    """Set each node's Lagrange polynomial at these offsets from the panel's centre, in h."""
    product = splat(1.0)
    for node in range(NODES):
        store(shares, node * LANES, product * item(_BARYCENTRIC_WEIGHTS, node))
        product *= offset - item(PANEL_NODES, node)
    product = splat(1.0)
    for node in range(NODES - 1, -1, -1):
        store(shares, node * LANES, product * load(shares, node * LANES))
        product *= offset - item(PANEL_NODES, node)


@inlined
def _interpolate(
    at_nodes: Floats, shares: Floats, part: int, count: int, system: OutFloats
) -> None:
    """Set that many entries of a part of the system, from the panel's two systems."""
    for at in range(part, part + count * LANES, LANES):
        left = right = splat(0.0)
        for k in range(LANES):
            left += item(at_nodes, at + k) * load(shares, k * LANES)
            right += item(at_nodes, SYSTEM_SIZE + at + k) * load(shares, (LANES + k) * LANES)
        store(system, at, left + right)


@compiled
def _solve_points(problem: Problem, cells: Cells, points: Floats, table: OutTable) -> None:
    grid, shares = scratch(GRID_SIZE, np.float64), scratch(_SHARES_SIZE, np.float64)
    at_nodes, system = scratch(SYSTEMS_SIZE, np.float64), scratch(SYSTEMS_SIZE, np.float64)
    target, degree, stop = problem.target, problem.target.degree, 0
    last = int(lane(cell_of(splat(item(points, len(points) - 1)), cells), 0)) // PANEL_CELLS
    first = count = 0
    while stop < len(points):
        start, panel = stop, int(lane(cell_of(splat(item(points, stop)), cells), 0)) // PANEL_CELLS
        cell, stop = panel * PANEL_CELLS, stop + 1
        while (
            stop < len(points)
            and lane(cell_of(splat(item(points, stop)), cells), 0) < cell + PANEL_CELLS
        ):
            stop += 1
        if not first <= panel < first + count:
            first, count = panel, max(min(TILE, last + 1 - panel), 1)
            spread_tile(problem, first, count, grid)
        g = HALO + (panel - first) * PANEL_GROUPS
        if not is_solvable(problem, grid, g, cell):
            continue
        baseline, centre = baseline_at(grid, g), splat(cell + (PANEL_CELLS - 1) / 2)
        read_panel(grid, g, cell, baseline, problem, at_nodes)
        for i in range(start, stop, LANES):
            x = load_part(points, i, stop, item(points, i))
            _set_shares(offset_in(x, centre, cells) * CELL, shares)
            for at in range(0, channels(target) * SQUARED_SYSTEMS, SQUARED_SYSTEMS):
                _interpolate(at_nodes[at:], shares, GRAM, 2 * degree + 1, system[at:])
                for a in range(at + ERROR_SCALE, at + ERROR_SCALE + (degree + 1) * LANES, LANES):
                    store(system, a, load(at_nodes, a))
            _interpolate(at_nodes, shares, RESPONSE, degree + 1, system)
            set_power_probe(system, splat(0.0), splat(problem.per_x), target)
            solve(system, 1, POWERS, degree)
            doubt = doubt_of(system, grid, g, baseline, target)
            set_outputs(system, doubt, splat(baseline), target, i, stop, table)


def solve_points(transformed: Transformed, points: Floats) -> OutTable:
    """Return a row of each output at one or more sorted points, with NaN at the doubted ones."""

    def solve_span(span: slice) -> OutTable:
        table = np.full((transformed.problem.target.outputs, span.stop - span.start), np.nan)
        _solve_points(transformed.problem, transformed.cells, points[span], table)
        return table

    return np.hstack(run(solve_span, spans(len(points), STREAM_ROWS // 16)))
