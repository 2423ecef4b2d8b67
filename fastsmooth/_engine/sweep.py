"""Any kernel on sorted rows, at a cost per point that does not depend on the window.

Points are taken a cell at a time. With t = X − anchor and s = x − anchor in units of h, the kernel
is a series Σ c_k(s) t^k, so every local sum is a combination of the window's power sums. Those
are what the right edge has passed less what the left edge has. Both start afresh in each cell, so
the subtraction never involves a row more than two radii away, and the guard sees its size.

The series is exact for a polynomial kernel. For the Gaussian it is that of exp(t·s).
"""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, IndexTable, OutFloats, compiled, helper, inlined
from fastsmooth._engine.expansions import (
    INVERSE_FACTORIALS,
    MOST_TERMS,
    TABLE_SIZE,
    TABLE_WIDTH,
    exp,
    tables_about_centre,
)
from fastsmooth._engine.power_sums import OCTET, term_at
from fastsmooth._engine.problem import EPS, Rows, Target, Window
from fastsmooth._engine.running_sums import BLOCK, SLAB, Frame, advance
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    every,
    item,
    larger,
    load,
    load_columns,
    load_part,
    magnitude,
    put,
    root,
    scratch,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.solver import (
    BASIS,
    DOUBT_LIMIT,
    NOISE,
    SYSTEM_SIZE,
    adds_level,
    set_power_basis,
    solve,
)
from fastsmooth._engine.windows import first_from

# The relative rounding error of a sum of a few thousand rows. Longer ones add _DRIFT·√rows.
_ROUNDING, _DRIFT = 6 * EPS, EPS / 32

# A kernel has one piece of up to four octets, or two pieces of up to two.
_SUMS_SIZE = MOST_TERMS // LANES * SLAB
_TOTALS = 2 * MOST_TERMS  # for one edge of one piece
_TOTALS_SIZE = 4 * _TOTALS
_COLUMNS_SIZE = MOST_TERMS * LANES
_LOCAL_SIZE = 2 * BASIS * LANES

# What each point of a block keeps from its cell: the frame, the greatest |t|, and the σ_a².
_KEPT = BLOCK + LANES
_ANCHOR, _CENTRE, _LEVEL, _EXTENT, _VARIANCE = (k * _KEPT for k in range(5))
_NOTES_SIZE = _VARIANCE + BASIS * _KEPT


@inlined
def _open_cell(
    rows: Rows, points: Floats, start: int, stop: int, window: Window, terms: int
) -> Frame:
    """The frame for points whose windows cover the rows start:stop.

    The anchor is the row nearest the median point. If most of the weight is in a tight cluster,
    the powers are then taken from inside it.
    """
    median, first = item(points, len(points) // 2), item(points, 0)
    centre = first + (item(points, len(points) - 1) - first) / 2
    if start == stop:
        return Frame(centre, centre, 0.0, 1 / window.h, window.gaussian, terms)
    row = first_from(rows.x, start, stop - 1, median)
    if row > start and median - item(rows.x, row - 1) < item(rows.x, row) - median:
        row -= 1
    return Frame(item(rows.x, row), centre, item(rows.y, row), 1 / window.h, window.gaussian, terms)


@inlined
def _variance(
    totals: Floats, frame: Frame, a: int, degree: int, rounding: float, s: float, extent: float
) -> float:
    """σ_a², up to a factor that `_set_series` gives for each point, from all rows added so far."""
    if not frame.gaussian:
        return rounding * (item(totals, 2 * a) + item(totals, 2 * _TOTALS + 2 * a))
    # The terms of exp(t·s) add up to at most 2 cosh(t·s), and those left out to twice the first.
    kept, bound, power = frame.terms - 2 * degree, 0.0, 1.0
    for k in range(0, kept, 2):
        bound += item(totals, term_at(2 * a + k)) * power * item(INVERSE_FACTORIALS, k)
        power *= s * s
    left_out = item(totals, term_at(2 * a + kept - 2)) * extent * extent * power
    return float(2 * (rounding * bound + left_out * item(INVERSE_FACTORIALS, kept)))


@inlined
def _take_notes(
    rows: Rows,
    points: Floats,
    start: int,
    stop: int,
    frame: Frame,
    totals: Floats,
    degree: int,
    notes: OutFloats,
) -> None:
    """Note the frame and the noise for points whose cell has so far added the rows start:stop."""
    variances = scratch(BASIS, np.float64)
    extent = 0.0
    if start < stop:
        extent = (
            max(frame.anchor - item(rows.x, start), item(rows.x, stop - 1) - frame.anchor)
            * frame.per_x
        )
    s = (
        max(frame.centre - item(points, 0), item(points, len(points) - 1) - frame.centre)
        * frame.per_x
    )
    rounding = _ROUNDING + _DRIFT * math.sqrt(stop - start)
    for a in range(degree + 1):
        put(variances, a, _variance(totals, frame, a, degree, rounding, s, extent))
    if degree:
        # Were there only `degree` distinct x, up to rounding, the last pivot would be at most
        # Σ w K (tie · (2·extent)^(degree − 1))². Any pivot so small must raise the doubt.
        tie = 8 * EPS * (abs(frame.anchor) * frame.per_x + extent)
        for _ in range(degree - 1):
            tie *= 2 * extent
        put(
            variances,
            degree,
            item(variances, degree) + item(variances, 0) * tie * tie * DOUBT_LIMIT / rounding,
        )
    for q in range(0, len(points), LANES):
        store(notes, _ANCHOR + q, frame.anchor)
        store(notes, _CENTRE + q, frame.centre)
        store(notes, _LEVEL + q, frame.level)
        store(notes, _EXTENT + q, extent)
        for a in range(degree + 1):
            store(notes, _VARIANCE + a * _KEPT + q, item(variances, a))


@inlined
def _set_gaussian_series(s: Vector, offset: Vector, count: int, series: OutFloats) -> Vector:
    """The c_k, for a point s past the centre and an anchor `offset` past it. Returns c_0."""
    term = first = exp(s * (offset - 0.5 * s))
    for k in range(count):
        store(series, k * LANES, term * item(INVERSE_FACTORIALS, k))
        term *= s
    return first


@inlined
def _set_polynomial_series(
    s: Vector, extent: Vector, count: int, tables: Floats, piece: int, series: OutFloats
) -> Vector:
    """The c_k, for a point s past the anchor. Returns Σ |c_k| extent^k."""
    bound = splat(0.0)
    for k in range(count - 1, -1, -1):
        term = splat(0.0)
        for j in range(count - 1 - k, -1, -1):
            term = term * s + item(tables, piece * TABLE_SIZE + j * TABLE_WIDTH + k)
        store(series, k * LANES, term)
        bound = bound * extent + magnitude(term)
    return bound


@inlined
def _transpose(sums: Floats, at: int, columns: OutFloats, to: int) -> None:
    """From eight terms of each of eight points, to a vector for each term."""
    starts = (
        at,
        at + OCTET,
        at + 2 * OCTET,
        at + 3 * OCTET,
        at + 4 * OCTET,
        at + 5 * OCTET,
        at + 6 * OCTET,
        at + 7 * OCTET,
    )
    terms = load_columns(sums, starts)
    for k in range(LANES):
        store(columns, to + k * LANES, terms[k])


@helper
def _solve_block(
    points: Floats,
    sums: Floats,
    notes: Floats,
    window: Window,
    tables: Floats,
    pieces: int,
    terms: int,
    target: Target,
    values: OutFloats,
) -> bool:
    """Combine the power sums of a block of points and solve. Returns whether all were trusted."""
    s_powers, t_powers = scratch(_COLUMNS_SIZE, np.float64), scratch(_COLUMNS_SIZE, np.float64)
    s_local, t_local = scratch(_LOCAL_SIZE, np.float64), scratch(_LOCAL_SIZE, np.float64)
    series, system = scratch(_COLUMNS_SIZE, np.float64), scratch(SYSTEM_SIZE, np.float64)
    per_x, count, octets = 1 / window.h, terms - 2 * target.degree, (terms + LANES - 1) // LANES
    complete = True
    for q in range(0, len(points), LANES):
        x, anchor = load_part(points, q, len(points), 0.0), load(notes, _ANCHOR + q)
        s, scale = (x - anchor) * per_x, splat(0.0)
        for piece in range(pieces):
            if window.gaussian:
                centre = load(notes, _CENTRE + q)
                bound = _set_gaussian_series(
                    (x - centre) * per_x, (anchor - centre) * per_x, count, series
                )
            else:
                bound = _set_polynomial_series(
                    s, load(notes, _EXTENT + q), count, tables, piece, series
                )
            scale = larger(bound, scale)
            for octet in range(octets):
                at = (piece * octets + octet) * SLAB + q * OCTET
                _transpose(sums, at, s_powers, octet * LANES * LANES)
                _transpose(sums, at + LANES, t_powers, octet * LANES * LANES)
            for j in range(0, (2 * target.degree + 1) * LANES, LANES):
                s_sum = load(s_local, j) if piece else splat(0.0)
                t_sum = load(t_local, j) if piece else splat(0.0)
                for k in range(0, count * LANES, LANES):
                    s_sum += load(series, k) * load(s_powers, j + k)
                    t_sum += load(series, k) * load(t_powers, j + k)
                store(s_local, j, s_sum)
                store(t_local, j, t_sum)
        set_power_basis(system, s_local, t_local, 0, s, per_x, target)
        for a in range(BASIS):
            if a <= target.degree:
                store(
                    system, NOISE + a * LANES, root(scale * load(notes, _VARIANCE + a * _KEPT + q))
                )
        value, doubt = solve(system, target)
        if adds_level(target):
            value += load(notes, _LEVEL + q)
        value = where(doubt <= DOUBT_LIMIT, value, math.nan)
        store_part(values, q, len(points), value)
        value = load_part(values, q, len(points), 0.0)
        complete &= every(value <= value)
    return complete


@compiled
def _sweep(
    rows: Rows,
    points: Floats,
    edges: IndexTable,
    window: Window,
    tables: Floats,
    terms: int,
    width: float,
    target: Target,
    values: OutFloats,
) -> bool:
    sums, totals = scratch(_SUMS_SIZE, np.float64), scratch(_TOTALS_SIZE, np.float64)
    notes = scratch(_NOTES_SIZE, np.float64)
    pieces, octets, m = len(edges) - 1, (terms + LANES - 1) // LANES, len(points)
    frame = Frame(0.0, 0.0, 0.0, 0.0, False, 0)
    complete, q, cell_start, cell_stop = True, 0, 0, 0
    for block in range(0, m, BLOCK):
        block_stop = min(block + BLOCK, m)
        while q < block_stop:
            if q == cell_stop:
                cell_start, cell_stop = q, first_from(points, q + 1, m, item(points, q) + width)
                frame = _open_cell(
                    rows,
                    points[q:cell_stop],
                    edges[0, q],
                    edges[pieces, cell_stop - 1],
                    window,
                    terms,
                )
                for k in range(0, _TOTALS_SIZE, LANES):
                    store(totals, k, 0.0)
            stop = min(cell_stop, block_stop)
            for end in range(2 * pieces):  # the right and then the left end of each piece
                piece, left = end // 2, end % 2
                edge = edges[piece + 1 - left]
                passed = edges[piece, q] if q == cell_start else item(edge, q - 1)
                slab = sums[piece * octets * SLAB + (q - block) * OCTET :]
                advance(rows, frame, passed, edge[q:stop], totals[end * _TOTALS :], left == 1, slab)
            _take_notes(
                rows,
                points[q:stop],
                edges[0, cell_start],
                edges[pieces, stop - 1],
                frame,
                totals,
                target.degree,
                notes[q - block :],
            )
            q = stop
        complete &= _solve_block(
            points[block:q], sums, notes, window, tables, pieces, terms, target, values[block:q]
        )
    return complete


def sweep(
    sites: Rows,
    points: Floats,
    edges: IndexTable,
    window: Window,
    target: Target,
    values: OutFloats,
) -> bool:
    """Set the values at sorted points, with NaN for those in doubt. Returns whether none is."""
    if window.gaussian:
        # At |s| ≤ 0.75 the series has converged to 1e-13 by then.
        terms, width = (24 if target.degree < 2 else 32), 1.5 * window.h
    else:
        # The cancellation in the series grows like (1 + width)^terms. A cell narrower than the
        # radius keeps its rows within two radii of all its points.
        terms = window.inner * window.outer + 2 * target.degree + 1
        width = min(0.85, 4 / terms) * window.radius
    tables = tables_about_centre(window.inner, window.outer)
    return _sweep(sites, points, edges, window, tables, terms, width, target, values)
