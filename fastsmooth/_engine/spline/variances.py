"""A spline's variance under any noise, as four cubics an interval whose squares add up to it.

The filter is linear in y. So each independent part of the noise goes through the filter's own
steps in place of y, and the results are gathered into a triangle, whose rows are again independent
parts with their variances on the diagonal.
"""

import math

import numpy as np

from fastsmooth._engine.problem import BASIS
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, Wides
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
from fastsmooth._engine.spline.pieces import (
    PIECE,
    dot,
    set_coefficients,
    set_piece,
    set_spread_nodes,
)
from fastsmooth._engine.spline.records import (
    BASELINE,
    COUNT,
    NODES,
    NOISE_SIZE,
    PART,
    RECORD,
    RESPONSES,
)

# The parts that bear on an interval: three from the side first met, its own, and the other side's.
_OWN, _OTHER, _PARTS = BASIS - 1, 2 * BASIS - 1, 3 * BASIS - 2
_LEAST_SIZE = 1e-150  # which a distance can be divided by


@helper
def _set_sides(parts: Wides, part: int, count: int, equations: Wides) -> complex:
    """Make a part the right sides of some equations, or 0 if it is absent. Returns its variance."""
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
    parts: Wides,
    part: int,
    triangle: Wides,
) -> complex:
    """The filter's step over interval i for one part. Returns its variance."""
    record, equations, own = scratch(RECORD, np.float64), filtered.equations, part - _OWN
    resume((filtered.after if backwards else filtered.before)[i * STATE :], triangle)
    variance = _set_sides(parts[i * STATE :], part, BASIS - 1, triangle)
    for k in range(RECORD):
        given = k == BASELINE or RESPONSES <= k < RESPONSES + BASIS
        record[k] = 0.0 if given else equations.records[i * RECORD + k]
    if 0 <= own < BASIS:
        variance = complex(noises[i * NOISE_SIZE + own * PART + BASIS])
        for a in range(BASIS):
            record[RESPONSES + a] = noises[i * NOISE_SIZE + own * PART + a]
    add_interval(equations, i, record, backwards, triangle)
    return variance


@inlined
def _gather(triangle: Wides, first: int, variance: complex, parts: Wides) -> None:
    """Add the right sides from row `first` on to the parts."""
    row = scratch(ROW, np.complex128)
    for j in range(ROW):
        put(row, j, item(triangle, (first + j) * ROW + BASIS) if first + j < BASIS else 0j)
    add_equation(parts, row, variance, False)


@compiled
def filter_noise(filtered: Filtered, noises: Floats, backwards: bool, parts: Wides) -> None:
    """Set the noise of the states that one filter left. `parts` starts as 0."""
    triangle, last = scratch(TRIANGLE, np.complex128), len(parts) // STATE - 1
    for step in range(last):
        i = last - step if backwards else step
        for part in range(_OTHER):
            variance = _pass_part(filtered, noises, i, backwards, parts, part, triangle)
            _gather(triangle, 1, variance, parts[(i - 1 if backwards else i + 1) * STATE :])


@inlined
def _set_roots(
    equations: SplineEquations, i: int, parts: Wides, triangle: Wides, tables: OutFloats
) -> None:
    """A piece for each part. A far row's noise can be 1e30 times that of the others."""
    cs, row = scratch(TRIANGLE, np.complex128), scratch(ROW, np.complex128)
    sizes, nodes = scratch(BASIS, np.float64), scratch(BASIS, np.float64)
    knots, record = equations.knots, equations.records[i * RECORD :]
    for part in range(BASIS):
        root, c = (
            complex(math.sqrt(_set_sides(parts, part, BASIS, triangle).real)),
            cs[part * ROW :],
        )
        set_coefficients(triangle, c)
        for k in range(BASIS):
            put(c, k, times(root, item(c, k)))
    for k in range(int(record[COUNT])):
        set_basis(knots, i, record[NODES + k : NODES + k + 1], row)
        sizes[k] = _LEAST_SIZE
        for part in range(BASIS):
            sizes[k] += abs(dot(row, cs[part * ROW :], 0).real)
    set_spread_nodes(record, item(knots, i + 3), sizes, nodes)
    for part in range(BASIS):
        piece = tables[part * (len(tables) // BASIS) + (i + 1) * PIECE :]
        set_piece(knots, i, nodes, cs[part * ROW :], piece)


@compiled
def set_noise_pieces(
    filtered: Filtered,
    noises: Floats,
    before: Wides,
    after: Wides,
    start: int,
    stop: int,
    tables: OutFloats,
) -> None:
    """For the intervals start:stop, in four tables that are laid out as in `set_pieces`."""
    triangle, parts = scratch(TRIANGLE, np.complex128), scratch(TRIANGLE, np.complex128)
    state = scratch(TRIANGLE, np.complex128)
    for i in range(start, stop):
        for k in range(TRIANGLE):
            put(parts, k, 0j)
        resume(filtered.after[i * STATE :], state)
        for part in range(_PARTS):
            variance = _pass_part(filtered, noises, i, False, before, part, triangle)
            variance += _set_sides(after[i * STATE :], part - _OTHER, BASIS - 1, state)
            add_mirrored(state, triangle)
            _gather(triangle, 0, variance, parts)
        _set_roots(filtered.equations, i, parts, triangle, tables)
