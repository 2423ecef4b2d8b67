"""Least squares on cubic B-splines, by a square-root information filter from each end.

Four B-splines are nonzero between two knots. A *triangle* holds what is known of their coefficients
c, as four equations c_j + Σ_{k > j} r_jk c_k = z_j with weights d_j. Givens rotations without
square roots (Gentleman 1973) add an equation to it. The *state* is the three equations that pass on
to the next interval. Joining an interval's record to the states from its two sides gives its cubic,
its leverages and its refits, all in constant time.

Where the data leaves a coefficient free, equations for ∫ f″² fix it. Their weight is so small that
they move nothing else. Numbers of 32 digits, which `double_double` holds as `complex`, keep all
this accurate when knots or sites nearly coincide.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import BASIS
from fastsmooth._engine.runtime.array_types import DoubleDoubles, Floats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.double_double import difference, minus, plus, reciprocal, times
from fastsmooth._engine.runtime.simd import item, put, scratch
from fastsmooth._engine.spline.records import (
    BASELINE,
    COUNT,
    MIX,
    NODES,
    RECORD,
    RESPONSES,
    WEIGHTS,
)
from fastsmooth._engine.tolerances import SPLINE_CANCELLATION

ROW = BASIS + 1  # An equation is a factor for each B-spline, and then its right side.
TRIANGLE = BASIS * ROW  # The diagonal's factors are all 1, so it holds the weights d_j instead.
STATE = TRIANGLE - ROW
_NO_WEIGHT = 1e-300  # A smaller weight d counts as none, so that 1/d is finite.


class SplineEquations(NamedTuple):
    """The knots, and a record for each interval.

    Interval i runs from knots[i + 3] to knots[i + 4], as each end of the range is there 4 times.
    ∫ f″² has the weight `stiffness` on an interval of the `shortest` length. The last three fields
    may add one more site, with y = 1, whose effect on the fit gives a row of the smoother matrix.
    """

    knots: Floats
    records: Floats
    stiffness: float
    shortest: float
    impulse_interval: int = -1
    impulse_x: float = 0.0
    impulse_weight: float = 0.0


@helper
def set_basis(knots: Floats, i: int, nodes: Floats, rows: DoubleDoubles) -> None:
    """Set row k to the divided differences of interval i's B-splines on nodes[: k + 1].

    They are for x in units of the interval's length. This is de Boor's recurrence, with Leibniz's
    rule for each product, so a B-spline that is 0 at a node is exactly 0.
    """
    length = complex(item(knots, i + 4) - item(knots, i + 3))
    carried = scratch(BASIS, np.complex128)
    for at in range(len(nodes) * ROW):
        put(rows, at, 0j if at else 1 + 0j)
    for degree in range(1, BASIS):
        orders = min(degree + 1, len(nodes))
        carried[0] = carried[1] = carried[2] = carried[3] = 0j
        for j in range(degree):
            low, high = item(knots, i + j + 4 - degree), item(knots, i + j + 4)
            per_x, lower_order = reciprocal(difference(high, low)), 0j
            for k in range(orders):
                term, z = times(item(rows, k * ROW + j), per_x), item(nodes, k)
                falling = minus(times(term, difference(high, z)), lower_order)
                put(rows, k * ROW + j, plus(item(carried, k), falling))
                put(carried, k, plus(times(term, difference(z, low)), lower_order))
                lower_order = times(term, length)
        for k in range(orders):
            put(rows, k * ROW + degree, item(carried, k))


@inlined
def subtract_row(row: DoubleDoubles, factor: complex, other: DoubleDoubles, start: int) -> None:
    """Subtract `factor` times the other equation from the row, from entry `start` on."""
    for k in range(start, ROW):
        put(row, k, minus(item(row, k), times(factor, item(other, k))))


@helper
def add_equation(
    triangle: DoubleDoubles, row: DoubleDoubles, weight: complex, mirrored: bool
) -> None:
    """Rotate a weighted equation into the triangle, overwriting the row.

    A `mirrored` row has its B-splines in the opposite order to the triangle's.
    """
    if mirrored:
        row[0], row[1], row[2], row[3] = row[3], row[2], row[1], row[0]
    for j in range(BASIS):
        held, pivot = triangle[j * ROW :], item(row, j)
        weighted = times(weight, pivot)
        if weighted.real == 0:  # So a state can serve as the triangle if the last factor is 0.
            continue
        total = plus(item(held, j), times(weighted, pivot))
        if total.real < _NO_WEIGHT:
            continue
        inverse = reciprocal(total)
        kept, taken = times(item(held, j), inverse), times(weighted, inverse)
        for k in range(j + 1, ROW):
            old, new = item(held, k), item(row, k)
            put(held, k, plus(times(kept, old), times(taken, new)))
            rest = minus(new, times(pivot, old))
            cancelled = k < BASIS and abs(rest.real) < SPLINE_CANCELLATION * abs(new.real)
            put(row, k, 0j if cancelled else rest)
        put(held, j, total)
        weight = times(weight, kept)


@helper
def set_equations(knots: Floats, i: int, record: Floats, rows: DoubleDoubles) -> None:
    """Write a record's equations as rows on the B-splines of interval i."""
    count = int(item(record, COUNT))
    for a in range(count):
        set_basis(knots, i, record[NODES + a : NODES + a + 1], rows[a * ROW :])
        put(rows, a * ROW + BASIS, item(record, BASELINE))
    for a in range(count):
        row = rows[a * ROW :]
        for b in range(a + 1, count if count == BASIS else 0):
            subtract_row(row, complex(-item(record, MIX + 3 * a + b)), rows[b * ROW :], 0)
        put(row, BASIS, plus(item(row, BASIS), complex(item(record, RESPONSES + a))))


@helper
def add_interval(
    equations: SplineEquations, i: int, record: Floats, mirrored: bool, triangle: DoubleDoubles
) -> None:
    """Add to the triangle this record for interval i, and ∫ f″² if it has under four equations."""
    rows, knots, count = scratch(TRIANGLE, np.complex128), equations.knots, int(item(record, COUNT))
    set_equations(knots, i, record, rows)
    for a in range(count):
        add_equation(triangle, rows[a * ROW :], complex(item(record, WEIGHTS + a)), mirrored)
    nodes = scratch(BASIS, np.float64)
    if i == equations.impulse_interval:
        nodes[0] = equations.impulse_x
        set_basis(knots, i, nodes[:1], rows)
        put(rows, BASIS, 1.0)
        add_equation(triangle, rows, complex(equations.impulse_weight), mirrored)
    if count < BASIS:  # For f = … + a t² + b t³ on 0 ≤ t ≤ 1, ∫ f″² = 4 (a + 3b/2)² + 3 b².
        # Divided differences on one repeated node are Taylor coefficients: rows 2, 3 give a, b.
        nodes[0] = nodes[1] = nodes[2] = nodes[3] = item(knots, i + 3)
        set_basis(knots, i, nodes, rows)
        subtract_row(rows[2 * ROW :], complex(-1.5), rows[3 * ROW :], 0)
        weight = equations.stiffness * (equations.shortest / (item(knots, i + 4) - nodes[0])) ** 3
        add_equation(triangle, rows[2 * ROW :], complex(4 * weight), mirrored)
        add_equation(triangle, rows[3 * ROW :], complex(3 * weight), mirrored)


@inlined
def resume(state: DoubleDoubles, triangle: DoubleDoubles) -> None:
    """Start a triangle from a state, with nothing known of the fourth B-spline."""
    for k in range(TRIANGLE):
        put(triangle, k, item(state, k) if k < STATE else 0j)


@compiled
def run_filter(equations: SplineEquations, backwards: bool, states: DoubleDoubles) -> None:
    """Set each interval's state from the intervals before it, or from those after if `backwards`.

    `states` must start as 0. The backward filter keeps its B-splines in mirrored order.
    """
    triangle, last = scratch(TRIANGLE, np.complex128), len(states) // STATE - 1
    for step in range(last):
        i = last - step if backwards else step
        resume(states[i * STATE :], triangle)
        add_interval(equations, i, equations.records[i * RECORD :], backwards, triangle)
        state = states[(i - 1 if backwards else i + 1) * STATE :]
        for j in range(1, BASIS):  # The first B-spline ends here, and takes its equation with it.
            for k in range(j, ROW):
                put(state, (j - 1) * ROW + (k - 1 if k < BASIS else k), item(triangle, j * ROW + k))


class Filtered(NamedTuple):
    """The equations, with each interval's state from the forward and from the backward filter."""

    equations: SplineEquations
    before: DoubleDoubles
    after: DoubleDoubles


@helper
def add_mirrored(state: DoubleDoubles, triangle: DoubleDoubles) -> None:
    """Add to the triangle a state from the filter that ran the other way."""
    row = scratch(ROW, np.complex128)
    for j in range(BASIS - 1):
        for k in range(ROW):
            put(row, k, item(state, j * ROW + k) if k != j else 1 + 0j)
        add_equation(triangle, row, item(state, j * ROW + j), True)


@helper
def join(filtered: Filtered, i: int, record: Floats, triangle: DoubleDoubles) -> None:
    """Set the triangle to all that is known of interval i, if it had this record."""
    resume(filtered.before[i * STATE :], triangle)
    add_interval(filtered.equations, i, record, False, triangle)
    add_mirrored(filtered.after[i * STATE :], triangle)
