"""Local polynomials from the grid's moments, and their guard.

Each moment of order j is off by at most N·8^j, where N is the point's `error_scale`: the weight near it
times the tables' error, plus the kernel beyond 8h, which the grid does not cut off. With ‖c‖ for
the most that a polynomial c reaches within 8h, the leverage is then off by N‖c‖², and the fit by
N‖c‖(range of y + ‖β‖) to first order.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.basis import (
    NormalEquations,
    entry,
    output_of,
    set_probe,
    solve_equations,
)
from fastsmooth._engine.columns.grid.error_scales import (
    ERROR_SCALE,
    HIGH,
    MINUS_LOW,
    NOTES,
    CoarseCells,
    coarse_cell,
)
from fastsmooth._engine.columns.grid.moments import AXES, MOMENTS_SIZE, Grid, read_moments
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, helper
from fastsmooth._engine.runtime.simd import (
    item,
    larger,
    load,
    magnitude,
    put,
    root,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import (
    RESPONSE,
    adds_baseline,
    compiled_parts_for,
    substitute,
)
from fastsmooth._engine.tolerances import (
    GRID_FIRST_ORDER_DOUBT,
    GRID_ROUNDING_SHARE,
    SIZE_OVER_RANGE,
    THIN_SPREAD,
    VALUE_PROMISE,
)

_CLEARANCE = 30  # of a squared spread, above the limit at which its direction is dropped

_ALL_MOMENTS, _Z_SIZE, _NOTES_SIZE = 3 * MOMENTS_SIZE, (AXES + 1) * LANES, (NOTES + 1) * LANES


class Setting(NamedTuple):
    """What is the same for all points. Each z is along one of the grid's axes."""

    target: Target
    lenience: float  # how many times the promised error the leverage and variance may have
    moments: Indices  # where the moment of each function lies
    slopes: Table  # of z_0, z_1, … along each column of u, or one row of none for the fit
    axes: Indices  # of z_1, z_2, …
    scales: Floats  # of each z, per unit of u
    middles: Floats  # from which each z is measured, or NaN if that is the point itself
    slack: float
    least_spread: float  # that a window needs, for any axes that were left out to count as thin
    baseline: float  # which was taken off y
    far_y: float  # the most that a y beyond two radii can seem to be


@helper
def _reach(pairs: IndexTable, c: Floats) -> Vector:
    """A bound on |Σ c_a φ_a| within 8h, less the constant term."""
    linear = square = cross = splat(0.0)
    for a in range(1, len(pairs)):
        own = magnitude(load(c, a * LANES))
        if not pairs[a, 0]:
            linear += own * own
        elif pairs[a, 0] == pairs[a, 1]:
            square = larger(own, square)
        else:
            cross += 0.5 * own
    return 8 * root(linear) + 64 * (square + cross)


@helper
def _set_equations(
    setting: Setting, moments: Floats, error_scale: Vector, equations: NormalEquations
) -> None:
    """The error_scale is such that a small doubt also shows that no direction is to be dropped."""
    size, widest, weight = len(equations.pairs), splat(0.0), load(moments, 0)
    linear = min(size, len(setting.scales))
    for a in range(size):
        own = setting.moments[a]
        store(equations.sums, entry(size, a, size), load(moments, MOMENTS_SIZE + own))
        for b in range(a, size):
            at = own + setting.moments[b]
            store(equations.sums, entry(size, a, b), load(moments, at))
            store(equations.squares, entry(size, a, b), load(moments, 2 * MOMENTS_SIZE + at))
        if 0 < a < linear:
            widest += load(moments, 2 * own) / setting.scales[a] ** 2
    least = (
        GRID_FIRST_ORDER_DOUBT
        * _CLEARANCE
        * larger(THIN_SPREAD * THIN_SPREAD * widest, setting.slack**2 * weight)
    )
    for a in range(size):
        own = error_scale * 64 ** ((a > 0) + (a >= linear))
        own = own + least * setting.scales[a] ** 2 if 0 < a < linear else own
        store(equations.error_scale, a * LANES, root(own))


@helper
def _error(
    setting: Setting,
    equations: NormalEquations,
    error_scale: Vector,
    twin_error_scale: Vector,
    y_range: Vector,
) -> Vector:
    """Of a solved system's outputs, over what the promise allows. It overwrites c."""
    target, size, system = setting.target, len(equations.pairs), equations.system
    reach = magnitude(load(equations.c, 0)) + _reach(equations.pairs, equations.c)
    norm, unevenness, error = output_of(equations, LEVERAGE), splat(0.0), splat(0.0)
    if target.last >= LEVERAGE:
        error = reach * reach / (norm * setting.lenience)
    if target.last == VARIANCE:
        variance = larger(output_of(equations, VARIANCE), 0.0)
        error = larger(
            error, twin_error_scale / error_scale * reach * reach / (setting.lenience * variance)
        )
    if target.first == FIT:
        for a in range(size):
            unevenness += load(system, compiled_parts_for(size).inverse + a * LANES)
        least_norm = larger(0.5 * root(norm / unevenness), 1 / (1 + 7 * target.deriv))  # of Σ|ℓ|
        substitute(system, RESPONSE, size, size, equations.c)
        y = load(equations.c, 0)
        residual = (
            y_range + _reach(equations.pairs, equations.c) + GRID_ROUNDING_SHARE * magnitude(y)
        )
        allowed = least_norm * (y_range + SIZE_OVER_RANGE * magnitude(y + setting.baseline))
        fit_error = reach * (residual + setting.far_y) / allowed
        error = larger(error, where(y_range <= 0.0, 0.0, fit_error))
    return error_scale * error / VALUE_PROMISE


@compiled
def read_fits(
    grid: Grid,
    squared: Grid,
    cells: CoarseCells,
    twin_cells: CoarseCells,
    points: Table,
    order: Indices,
    setting: Setting,
    equations: NormalEquations,
    out: OutTable,
) -> None:
    """Set columns `order` to a run of outputs for the fit or each slope, with NaN if in doubt."""
    moments = scratch(_ALL_MOMENTS, np.float64)
    z, slopes = scratch(_Z_SIZE, np.float64), scratch(_Z_SIZE, np.float64)
    notes, target, size = scratch(_NOTES_SIZE, np.float64), setting.target, len(equations.pairs)
    store(z, 0, 1.0)
    for q in range(0, len(points), LANES):
        for k in range(LANES):
            i = min(q + k, len(points) - 1)
            cell = coarse_cell(cells, points, i)
            for note in range(NOTES):
                put(notes, note * LANES + k, cells.notes[note, cell])
            put(notes, NOTES * LANES + k, twin_cells.notes[ERROR_SCALE, cell])
            for a in range(1, len(setting.scales)):
                offset = points[i, setting.axes[a - 1]] - setting.middles[a]
                put(z, a * LANES + k, offset * setting.scales[a] if offset == offset else 0.0)
        read_moments(grid, points, q, target.degree, moments)
        if target.last == VARIANCE:
            read_moments(squared, points, q, target.degree, moments[2 * MOMENTS_SIZE :])
        error_scale, low = load(notes, ERROR_SCALE * LANES), 0.0 - load(notes, MINUS_LOW * LANES)
        y_range, row = load(notes, HIGH * LANES) - low, 0
        _set_equations(setting, moments, error_scale, equations)
        for column in range(len(setting.slopes)):
            for a in range(len(setting.scales)):
                store(slopes, a * LANES, setting.slopes[column, a])
            set_probe(equations.pairs, z, slopes[: _Z_SIZE * target.deriv], equations.probe)
            doubt = (
                solve_equations(equations, target.last == VARIANCE, False) / GRID_FIRST_ORDER_DOUBT
            )
            if size > 1:
                inverse = load(equations.system, compiled_parts_for(size).inverse + LANES)
                needed = (setting.least_spread * setting.scales[1]) ** 2 * load(moments, 0)
                doubt = larger(needed * inverse, doubt)
            error = _error(setting, equations, error_scale, load(notes, NOTES * LANES), y_range)
            trusted = where(doubt <= 1.0, error, math.inf) <= 1.0
            for output in range(target.first, target.last + 1):
                value = output_of(equations, output)
                if output == FIT:  # a window whose y are all equal gets that y, to the last bit
                    value = value + setting.baseline if adds_baseline(target, output) else value
                    value = where(y_range <= 0.0, low * (1 - target.deriv), value)
                store(notes, 0, where(trusted, value, math.nan))
                for k in range(min(LANES, len(points) - q)):
                    out[row, order[q + k]] = item(notes, k)
                row += 1
