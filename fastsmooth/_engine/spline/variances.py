"""A spline's variance under any noise, as four cubics an interval whose squares add up to it.

The filter is linear in y. So each independent part of the noise goes through the filter's steps in
place of y. The covariance of the right sides that come out is gathered into a triangle of *parts*,
by the same rotations. Its rows are again independent: row j has its variance on the diagonal, an
effect of 1 on right side j, and its effects on the later right sides in the later columns.
"""

import math

import numpy as np

from fastsmooth._engine.problem import BASIS
from fastsmooth._engine.runtime.array_types import DoubleDoubles, Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.double_double import times
from fastsmooth._engine.runtime.simd import item, put, scratch
from fastsmooth._engine.spline.filters import (
    ROW,
    STATE,
    TRIANGLE,
    Filtered,
    SplineEquations,
    add_equation,
    add_interval,
    add_mirrored,
    resume,
    set_basis,
)
from fastsmooth._engine.spline.pieces import PIECE, dot, set_leja_nodes, set_piece, solve_triangle
from fastsmooth._engine.spline.records import (
    BASELINE,
    COUNT,
    NODES,
    NOISE_SIZE,
    PART,
    RECORD,
    RESPONSES,
)

# Ten parts bear on an interval: 3 from one filter's state, 4 from its record and 3 from the state
# of the opposite filter. They are numbered in that order.
_FIRST_RECORDED, _FIRST_OPPOSITE, _PARTS = BASIS - 1, 2 * BASIS - 1, 3 * BASIS - 2
_LEAST_SIZE = 1e-150  # Sizes are at least this, so that a distance can be divided by one.


@helper
def _set_sides(parts: DoubleDoubles, part: int, count: int, equations: DoubleDoubles) -> complex:
    """Make a part's effects the right sides of `count` equations, and return its variance.

    A part whose number is not among the `count` belongs elsewhere, and gives zeros.
    """
    found = 0 <= part < count
    for j in range(count):
        effect = item(parts, part * ROW + j) if found and j > part else complex(1.0 * (j == part))
        put(equations, j * ROW + BASIS, effect)
    return complex(item(parts, part * ROW + part)) if found else 0j


@helper
def _pass_part(
    filtered: Filtered,
    noises: Floats,
    i: int,
    backwards: bool,
    parts: DoubleDoubles,
    part: int,
    triangle: DoubleDoubles,
) -> complex:
    """Take the filter's step over interval i with one part in place of y.

    Return the part's variance, or 0 if the part belongs to the opposite filter.
    """
    record, equations = scratch(RECORD, np.float64), filtered.equations
    resume((filtered.after if backwards else filtered.before)[i * STATE :], triangle)
    variance = _set_sides(parts[i * STATE :], part, BASIS - 1, triangle)
    for k in range(RECORD):
        from_y = k == BASELINE or RESPONSES <= k < RESPONSES + BASIS
        record[k] = 0.0 if from_y else equations.records[i * RECORD + k]
    if _FIRST_RECORDED <= part < _FIRST_OPPOSITE:
        at = i * NOISE_SIZE + (part - _FIRST_RECORDED) * PART
        variance = complex(noises[at + BASIS])
        for a in range(BASIS):
            record[RESPONSES + a] = noises[at + a]
    add_interval(equations, i, record, backwards, triangle)
    return variance


@inlined
def _gather(triangle: DoubleDoubles, first: int, variance: complex, parts: DoubleDoubles) -> None:
    """Add to `parts` one with this variance, whose effects are the right sides from `first` on."""
    row = scratch(ROW, np.complex128)
    for j in range(ROW):
        put(row, j, item(triangle, (first + j) * ROW + BASIS) if first + j < BASIS else 0j)
    add_equation(parts, row, variance, False)


@compiled
def filter_noise(filtered: Filtered, noises: Floats, backwards: bool, parts: DoubleDoubles) -> None:
    """Set the parts of the noise in each state of one filter. `parts` must start as 0."""
    triangle, last = scratch(TRIANGLE, np.complex128), len(parts) // STATE - 1
    for step in range(last):
        i = last - step if backwards else step
        for part in range(_FIRST_OPPOSITE):
            variance = _pass_part(filtered, noises, i, backwards, parts, part, triangle)
            _gather(triangle, 1, variance, parts[(i - 1 if backwards else i + 1) * STATE :])


@inlined
def _set_roots(
    equations: SplineEquations,
    i: int,
    parts: DoubleDoubles,
    triangle: DoubleDoubles,
    tables: OutFloats,
) -> None:
    """Set interval i's piece in each table to one part's effect, times its standard deviation.

    A far row's noise can be 1e30 times that of the others, so the nodes' order heeds the sizes.
    """
    cs, row = scratch(TRIANGLE, np.complex128), scratch(ROW, np.complex128)
    sizes, nodes = scratch(BASIS, np.float64), scratch(BASIS, np.float64)
    knots, record = equations.knots, equations.records[i * RECORD :]
    for part in range(BASIS):
        variance, c = _set_sides(parts, part, BASIS, triangle), cs[part * ROW :]
        root = complex(math.sqrt(variance.real))
        solve_triangle(triangle, c)
        for k in range(BASIS):
            put(c, k, times(root, item(c, k)))
    for k in range(int(record[COUNT])):
        set_basis(knots, i, record[NODES + k : NODES + k + 1], row)
        sizes[k] = _LEAST_SIZE
        for part in range(BASIS):
            sizes[k] += abs(dot(row, cs[part * ROW :], 0).real)
    set_leja_nodes(record, item(knots, i + 3), sizes, nodes)
    for part in range(BASIS):
        piece = tables[part * (len(tables) // BASIS) + (i + 1) * PIECE :]
        set_piece(knots, i, nodes, cs[part * ROW :], piece)


@compiled
def set_noise_pieces(
    filtered: Filtered,
    noises: Floats,
    before: DoubleDoubles,
    after: DoubleDoubles,
    start: int,
    stop: int,
    tables: OutFloats,
) -> None:
    """Set the four tables of the variance's roots, for the intervals start:stop.

    `before` and `after` are the parts from `filter_noise`, forwards and backwards.
    """
    triangle, parts = scratch(TRIANGLE, np.complex128), scratch(TRIANGLE, np.complex128)
    state = scratch(TRIANGLE, np.complex128)
    for i in range(start, stop):
        for k in range(TRIANGLE):
            put(parts, k, 0j)
        resume(filtered.after[i * STATE :], state)
        for part in range(_PARTS):
            variance = _pass_part(filtered, noises, i, False, before, part, triangle)
            variance += _set_sides(after[i * STATE :], part - _FIRST_OPPOSITE, BASIS - 1, state)
            add_mirrored(state, triangle)
            _gather(triangle, 0, variance, parts)
        _set_roots(filtered.equations, i, parts, triangle, tables)
