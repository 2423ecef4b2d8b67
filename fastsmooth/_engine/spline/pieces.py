"""A filtered spline as a cubic piece for each interval, and its refits.

A piece is three nodes z, 1/length, and the four coefficients of Newton's form on those nodes. With
nodes among the sites, its terms do not cancel there however steep the cubic is elsewhere.

A *table* is a piece for each interval, and one more at each end for points outside the knots.
A leverage or a variance is kept as four *roots*: cubics whose squares add up to it.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.intervals import BLOCK, Intervals, locate_block
from fastsmooth._engine.problem import BASIS, LEVERAGE, Target
from fastsmooth._engine.runtime.array_types import DoubleDoubles, Floats, Indices, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.double_double import minus, plus, times
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    item,
    load_indexed_columns,
    load_part,
    put,
    scratch,
    splat,
    store_part,
)
from fastsmooth._engine.runtime.vector_type import LANES, Columns, Vector
from fastsmooth._engine.spline.filters import (
    ROW,
    TRIANGLE,
    Filtered,
    join,
    set_basis,
    set_equations,
    subtract_row,
)
from fastsmooth._engine.spline.records import (
    BASELINE,
    COUNT,
    MIX,
    NODES,
    RECORD,
    RESPONSES,
    WEIGHTS,
)

PIECE = 2 * BASIS
_PER_X = BASIS - 1  # A piece holds 1/length here, after its nodes.


@inlined
def dot(a: DoubleDoubles, b: DoubleDoubles, start: int) -> complex:
    result = 0j
    for k in range(start, BASIS):
        result = plus(result, times(item(a, k), item(b, k)))
    return result


@helper
def _back_substitute(triangle: DoubleDoubles, c: DoubleDoubles) -> None:
    """Replace the right sides in c with the solution."""
    for j in range(BASIS - 2, -1, -1):
        put(c, j, minus(item(c, j), dot(triangle[j * ROW :], c, j + 1)))


@helper
def _interpolate(record: Floats, values: Floats, nodes: Floats, piece: OutFloats) -> None:
    """Set a piece's first coefficients by divided differences, one for each node of the record.

    `values` are in the order of the record's nodes, and `nodes` are those in the piece's order.
    """
    terms, count = piece[BASIS:], int(item(record, COUNT))
    for k in range(count):
        for a in range(count):
            terms[k] = values[a] if record[NODES + a] == nodes[k] else terms[k]
        for j in range(k):
            terms[k] = (terms[k] - terms[j]) / ((nodes[k] - nodes[j]) * piece[_PER_X])


@helper
def set_leja_nodes(record: Floats, left: float, sizes: Floats, nodes: OutFloats) -> None:
    """Put the record's nodes in Leja's order: each is the farthest from those before it.

    The optional `sizes` of a cubic at the nodes divide the distances. Small values then come first,
    so none is the difference of far larger terms. A record with no nodes gets the `left` knot.
    """
    count = int(item(record, COUNT))
    nodes[0] = nodes[1] = nodes[2] = nodes[3] = item(record, NODES) if count else left
    for a in range(count):
        highest = 0.0
        for k in range(count):
            z = item(record, NODES + k)
            score = (abs(z - nodes[0]) if a else 1.0) / (sizes[k] if is_present(sizes) else 1.0)
            for b in range(1, a):
                score *= abs((z - nodes[b]) / (nodes[0] - nodes[b]))
            if score > highest:
                nodes[a], highest = z, score


@helper
def _eliminate(triangle: DoubleDoubles, row: DoubleDoubles) -> float:
    """Take the triangle's prediction off an equation's right side, and return its variance."""
    variance = 0.0
    for j in range(BASIS):
        pivot, held = item(row, j), triangle[j * ROW :]
        variance += pivot.real / item(held, j).real * pivot.real if pivot.real else 0.0
        subtract_row(row, pivot, held, j + 1)
    return variance


@helper
def _set_node_fits(filtered: Filtered, i: int, record: Floats, fits: OutFloats) -> None:
    """Set the fit at a record's nodes without forming the B-splines' coefficients.

    Each equation is left out in turn, and its residual is its loo residual times the complement.
    """
    triangle, rows = scratch(TRIANGLE, np.complex128), scratch(TRIANGLE, np.complex128)
    others, count = scratch(RECORD, np.float64), int(item(record, COUNT))
    set_equations(filtered.equations.knots, i, record, rows)
    for a in range(count - 1, -1, -1):
        for k in range(RECORD):
            others[k] = record[k] * (k != WEIGHTS + a)
        join(filtered, i, others, triangle)
        complement = 1 / (1 + record[WEIGHTS + a] * _eliminate(triangle, rows[a * ROW :]))
        fits[a] = record[RESPONSES + a] - complement * rows[a * ROW + BASIS].real
        for b in range(a + 1, count):
            fits[a] -= record[MIX + 3 * a + b] * fits[b]
    for a in range(count):
        fits[a] += record[BASELINE]


@helper
def solve_triangle(triangle: DoubleDoubles, c: DoubleDoubles) -> None:
    """Set c to the coefficients of the interval's four B-splines."""
    for k in range(BASIS):
        put(c, k, item(triangle, k * ROW + BASIS))
    _back_substitute(triangle, c)


@helper
def set_piece(knots: Floats, i: int, nodes: Floats, c: DoubleDoubles, piece: OutFloats) -> float:
    """Set the piece from B-spline coefficients c. Return the total size of the terms summed."""
    basis, size = scratch(TRIANGLE, np.complex128), 0.0
    set_basis(knots, i, nodes, basis)
    for k in range(BASIS):
        put(piece, k, item(nodes, k) if k < _PER_X else 1 / (knots[i + 4] - knots[i + 3]))
        put(piece, BASIS + k, dot(basis[k * ROW :], c, 0).real)
        for j in range(BASIS):
            size += abs(item(basis, k * ROW + j).real * item(c, j).real)
    return size


@inlined
def _set_curve(
    filtered: Filtered,
    i: int,
    record: Floats,
    triangle: DoubleDoubles,
    most: float,
    piece: OutFloats,
) -> None:
    """Set the fit's piece. If its terms exceed `most`, take it from the fits at its nodes."""
    knots, c = filtered.equations.knots, scratch(BASIS, np.complex128)
    nodes, fits = scratch(BASIS, np.float64), scratch(BASIS, np.float64)
    solve_triangle(triangle, c)
    no_sizes = record[:0]
    set_leja_nodes(record, item(knots, i + 3), no_sizes, nodes)
    if not set_piece(knots, i, nodes, c, piece) <= most:
        _set_node_fits(filtered, i, record, fits)
        _interpolate(record, fits, nodes, piece)


@inlined
def _set_from_sites(
    knots: Floats, i: int, record: Floats, triangle: DoubleDoubles, pieces: OutFloats, stride: int
) -> None:
    """Set the pieces of the fit and the leverage's roots, for an interval of four or more sites.

    For the triangle R with weights D, the roots' coefficients are the columns of R⁻¹/√D. The pieces
    are for use at the sites, where each is accurate relative to that site's noise.
    """
    basis, c = scratch(TRIANGLE, np.complex128), scratch(BASIS, np.complex128)
    values, nodes = scratch(BASIS, np.float64), record[NODES : NODES + BASIS]
    for a in range(BASIS):
        set_basis(knots, i, nodes[a : a + 1], basis[a * ROW :])
    for table in range(1 + BASIS):
        piece = pieces[table * stride :]
        for k in range(BASIS):
            root = (k + 1 == table) / math.sqrt(item(triangle, k * ROW + k).real)
            put(c, k, complex(root) if table else item(triangle, k * ROW + BASIS))
        _back_substitute(triangle, c)
        for k in range(BASIS):
            put(values, k, dot(basis[k * ROW :], c, 0).real)
            put(piece, k, item(nodes, k) if k < _PER_X else 1 / (knots[i + 4] - knots[i + 3]))
        _interpolate(record, values, nodes, piece)


@compiled
def set_curve_pieces(
    filtered: Filtered, most: float, start: int, stop: int, table: OutFloats
) -> None:
    """Set the curve on the intervals start:stop. Terms over `most` are not trusted to cancel."""
    triangle = scratch(TRIANGLE, np.complex128)
    for i in range(start, stop):
        record = filtered.equations.records[i * RECORD :]
        join(filtered, i, record, triangle)
        _set_curve(filtered, i, record, triangle, most, table[(i + 1) * PIECE :])


@compiled
def set_site_pieces(filtered: Filtered, start: int, stop: int, tables: OutFloats) -> None:
    """Set the five pieces of `_set_from_sites` on those intervals that have four sites or more."""
    triangle, knots = scratch(TRIANGLE, np.complex128), filtered.equations.knots
    stride = (len(knots) - 5) * PIECE
    for i in range(start, stop):
        record = filtered.equations.records[i * RECORD :]
        if item(record, COUNT) == BASIS:
            join(filtered, i, record, triangle)
            _set_from_sites(knots, i, record, triangle, tables[(i + 1) * PIECE :], stride)


@compiled
def set_predictions(
    filtered: Filtered, intervals: Indices, records: Floats, points: Floats, out: OutFloats
) -> None:
    """Set the fit and the leverage at each point q, as if its interval had record q."""
    triangle, row = scratch(TRIANGLE, np.complex128), scratch(ROW, np.complex128)
    for q in range(len(points)):
        join(filtered, item(intervals, q), records[q * RECORD :], triangle)
        set_basis(filtered.equations.knots, item(intervals, q), points[q : q + 1], row)
        put(out, LEVERAGE * len(points) + q, _eliminate(triangle, row))
        put(out, q, -row[BASIS].real)


@inlined
def _newton(piece: Columns, x: Vector, deriv: int, unit: float) -> Vector:
    """Evaluate Newton's form, or a derivative with respect to x/unit, by Horner's rule."""
    d0, d1, d2, d3 = piece[BASIS + 3], splat(0.0), splat(0.0), splat(0.0)
    for k in range(2, -1, -1):
        u = (x - piece[k]) * piece[_PER_X]
        if deriv:
            rate = unit * piece[_PER_X]
            d1, d2, d3 = d1 * u + rate * d0, d2 * u + 2 * rate * d1, d3 * u + 3 * rate * d2
        d0 = d0 * u + piece[BASIS + k]
    return (d0, d1, d2, d3)[deriv] if deriv else d0


@compiled
def evaluate(
    points: Floats, intervals: Intervals, tables: Table, target: Target, out: OutFloats
) -> None:
    """Set the curve or its derivative from the first table, and the leverage from any others.

    The fit is a projection, so the leverage also serves as the variance.
    """
    found, starts, n = scratch(BLOCK, np.int32), scratch(BLOCK, np.int64), len(points)
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        locate_block(intervals, points[start:stop], found)
        for i in range(BLOCK):
            put(starts, i, PIECE * item(found, i) if i < stop - start else 0)
        for i in range(start, stop, LANES):
            x, leverage = load_part(points, i, stop, 0.0), splat(0.0)
            piece = load_indexed_columns(tables, starts, i - start)
            store_part(out, i, stop, _newton(piece, x, target.deriv, target.unit))
            for table in range(1, len(tables) if target.last else 0):
                root = _newton(load_indexed_columns(tables[table], starts, i - start), x, 0, 1.0)
                leverage += root * root
            for output in range(1, target.last + 1):
                store_part(out, output * n + i, output * n + stop, leverage)
