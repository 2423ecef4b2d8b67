"""Local polynomials from the grid's moments, and their guard.

A moment of order j is off by at most N·8^j, where N is the point's moment error (`error_scales`).
Let c = G⁻¹e and β = G⁻¹T, and let ‖c‖ be the most that |Σ c_a φ_a| reaches within 8h. To first
order, the leverage is then off by N·‖c‖², and the fit by N·‖c‖·(range of y + ‖β‖).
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
    HIGH,
    MINUS_LOW,
    MOMENT_ERROR,
    NOTES,
    CoarseCells,
    coarse_cell,
)
from fastsmooth._engine.columns.grid.moments import AXES, MOMENTS_SIZE, Grid, read_moments
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import (
    Flags,
    Floats,
    IndexTable,
    Indices,
    OutTable,
    Table,
)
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

_CLEARANCE = 30  # A window is doubted if a squared spread is within this factor of being thin.

_ALL_MOMENTS, _Z_SIZE, _NOTES_SIZE = 3 * MOMENTS_SIZE, (AXES + 1) * LANES, (NOTES + 1) * LANES


class Setting(NamedTuple):
    """What all the points of a patch share. z_0 is 1, and each other z is along an axis."""

    target: Target
    lenience: float  # how many times the promised error the leverage and variance may have
    moments: Indices  # the offset of each function's moment; for a product, the offsets add
    slopes: Table  # for each column of x, the slopes of z_0, z_1, …; the fit has one unused row
    axes: Indices  # the grid's axis for each of z_1, z_2, …
    scales: Floats  # how much each z changes per unit of u
    is_short: Flags  # whether each z is measured from the middle of its axis, not from the point
    middles: Floats  # the u of that middle
    slack: float  # the greatest slack of any window
    least_spread: float  # the spread that a window needs for the flat axes to count as thin
    baseline: float  # what was taken off y
    far_y: float  # what the sites beyond two radii may add to the range of y, in effect


@helper
def _polynomial_bound(pairs: IndexTable, c: Floats) -> Vector:
    """Bound |Σ c_a φ_a| within 8h, leaving out the constant term."""
    linear = square = cross = splat(0.0)
    for a in range(1, len(pairs)):
        coefficient = magnitude(load(c, a * LANES))
        if not pairs[a, 0]:
            linear += coefficient * coefficient
        elif pairs[a, 0] == pairs[a, 1]:
            square = larger(coefficient, square)
        else:
            cross += 0.5 * coefficient
    return 8 * root(linear) + 64 * (square + cross)


@helper
def _set_equations(
    setting: Setting, moments: Floats, moment_error: Vector, equations: NormalEquations
) -> None:
    """Set the sums from the moments, and σ_a such that a small doubt also rules out a thin axis."""
    size, widest, weight = len(equations.pairs), splat(0.0), load(moments, 0)
    linear = min(size, len(setting.scales))
    for a in range(size):
        place = setting.moments[a]
        store(equations.sums, entry(size, a, size), load(moments, MOMENTS_SIZE + place))
        for b in range(a, size):
            at = place + setting.moments[b]
            store(equations.sums, entry(size, a, b), load(moments, at))
            store(equations.squares, entry(size, a, b), load(moments, 2 * MOMENTS_SIZE + at))
        if 0 < a < linear:
            widest += load(moments, 2 * place) / setting.scales[a] ** 2
    thin = larger(THIN_SPREAD * THIN_SPREAD * widest, setting.slack**2 * weight)
    least = GRID_FIRST_ORDER_DOUBT * _CLEARANCE * thin
    for a in range(size):
        degree = (a > 0) + (a >= linear)
        square = moment_error * 64**degree
        square = square + least * setting.scales[a] ** 2 if 0 < a < linear else square
        store(equations.error_scale, a * LANES, root(square))


@helper
def _error_ratio(
    setting: Setting,
    equations: NormalEquations,
    moment_error: Vector,
    variance_error: Vector,
    y_range: Vector,
) -> Vector:
    """Bound the error of a solved system's outputs, as a share of what is promised.

    `variance_error` is N for the sums under K². If the fit is wanted, c is overwritten by β.
    """
    target, size, system = setting.target, len(equations.pairs), equations.system
    c_bound = magnitude(load(equations.c, 0)) + _polynomial_bound(equations.pairs, equations.c)
    leverage, inverse_sum, error = output_of(equations, LEVERAGE), splat(0.0), splat(0.0)
    if target.last >= LEVERAGE:
        error = c_bound * c_bound / (leverage * setting.lenience)
    if target.last == VARIANCE:
        variance = larger(output_of(equations, VARIANCE), 0.0)
        bound = variance_error / moment_error * c_bound * c_bound
        error = larger(error, bound / (setting.lenience * variance))
    if target.first == FIT:
        for a in range(size):
            inverse_sum += load(system, compiled_parts_for(size).inverse + a * LANES)
        # The promise is relative to Σ|ℓ|, which is at least 1 for a fit and 1/8 for a slope.
        least_sum = larger(0.5 * root(leverage / inverse_sum), 1 / (1 + 7 * target.deriv))
        substitute(system, RESPONSE, size, size, equations.c)
        y, beta_bound = load(equations.c, 0), _polynomial_bound(equations.pairs, equations.c)
        residual = y_range + beta_bound + GRID_ROUNDING_SHARE * magnitude(y)
        allowed = least_sum * (y_range + SIZE_OVER_RANGE * magnitude(y + setting.baseline))
        fit_error = c_bound * (residual + setting.far_y) / allowed
        error = larger(error, where(y_range <= 0.0, 0.0, fit_error))
    return moment_error * error / VALUE_PROMISE


@compiled
def read_fits(
    grid: Grid,
    squared: Grid,
    cells: CoarseCells,
    variance_cells: CoarseCells,
    points: Table,
    order: Indices,
    setting: Setting,
    equations: NormalEquations,
    out: OutTable,
) -> None:
    """Set column order[i] of `out` to the `value_rows` of point i, or to NaN if they are in doubt.

    `squared` and `variance_cells` are the grid and the cells for the sums under K².
    """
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
            put(notes, NOTES * LANES + k, variance_cells.notes[MOMENT_ERROR, cell])
            for a in range(1, len(setting.scales)):
                offset = points[i, setting.axes[a - 1]] - setting.middles[a]
                put(z, a * LANES + k, offset * setting.scales[a] if setting.is_short[a] else 0.0)
        read_moments(grid, points, q, target.degree, moments)
        if target.last == VARIANCE:
            read_moments(squared, points, q, target.degree, moments[2 * MOMENTS_SIZE :])
        moment_error, variance_error = load(notes, MOMENT_ERROR * LANES), load(notes, NOTES * LANES)
        low = 0.0 - load(notes, MINUS_LOW * LANES)
        y_range, row = load(notes, HIGH * LANES) - low, 0
        _set_equations(setting, moments, moment_error, equations)
        for column in range(len(setting.slopes)):
            for a in range(len(setting.scales)):
                store(slopes, a * LANES, setting.slopes[column, a])
            set_probe(equations.pairs, z, slopes, target.deriv > 0, equations.probe)
            doubt = solve_equations(equations, target.last == VARIANCE, False)
            doubt /= GRID_FIRST_ORDER_DOUBT
            if size > 1:  # The window must have `least_spread` along the longest axis.
                inverse = load(equations.system, compiled_parts_for(size).inverse + LANES)
                needed = (setting.least_spread * setting.scales[1]) ** 2 * load(moments, 0)
                doubt = larger(needed * inverse, doubt)
            error = _error_ratio(setting, equations, moment_error, variance_error, y_range)
            trusted = where(doubt <= 1.0, error, math.inf) <= 1.0
            for output in range(target.first, target.last + 1):
                value = output_of(equations, output)
                if output == FIT:  # A window whose y are all equal gets that y, to the last bit.
                    value = value + setting.baseline if adds_baseline(target, output) else value
                    value = where(y_range <= 0.0, low * (1 - target.deriv), value)
                store(notes, 0, where(trusted, value, math.nan))  # The notes serve as scratch.
                for k in range(min(LANES, len(points) - q)):
                    out[row, order[q + k]] = item(notes, k)
                row += 1
