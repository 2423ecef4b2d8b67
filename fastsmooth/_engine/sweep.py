"""Any kernel on sorted rows, at a cost per point that does not depend on the window.

Points are taken a cell at a time. With t = X − anchor and s = x − anchor in units of h, the kernel
is a series Σ c_k(s) t^k, so every local sum is a combination of the window's power sums. Those
are what the right edge has passed less what the left edge has. Both start afresh in each cell, so
the subtraction never involves a row more than two radii away, and the guard sees its size.

The series is exact for a polynomial kernel. For the Gaussian it is that of exp(t·s).
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import (
    Flags,
    Floats,
    IndexTable,
    Order,
    OutFloats,
    compiled,
    helper,
    inlined,
)
from fastsmooth._engine.expansions import (
    INVERSE_FACTORIALS,
    MOST_TERMS,
    TABLE_SIZE,
    TABLE_WIDTH,
    exp,
    tables_about_centre,
)
from fastsmooth._engine.power_sums import TERMS, term_at
from fastsmooth._engine.problem import EPS, Rows, Target, Window
from fastsmooth._engine.running_sums import DROPPED, SLAB, TOTALS_SIZE, Frame, slide
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    every,
    item,
    larger,
    load,
    load_columns,
    load_indices,
    load_part,
    magnitude,
    put,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.solver import (
    BASIS,
    DOUBT,
    DOUBT_LIMIT,
    GRAM,
    NOISE,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    adds_level,
    set_power_probe,
    solve,
)
from fastsmooth._engine.windows import (
    BLOCK,
    MOST_TIED,
    first_from,
    new_edges,
    set_edges,
    supported_degree,
)

# The relative rounding error of a sum of a few thousand rows. Longer ones add _DRIFT·√rows.
_ROUNDING, _DRIFT = 6 * EPS, EPS / 32

# A kernel has one piece of up to MOST_TERMS terms, or two pieces of half as many.
_SUMS_SIZE = MOST_TERMS // TERMS * SLAB
_BOTH_TOTALS = 2 * TOTALS_SIZE
_SYSTEMS_SIZE = BLOCK // LANES * SYSTEM_SIZE
_POWERS_SIZE = (MOST_TERMS + 1) * LANES

# Notes on each point of a block: its frame, the greatest |t|, and the σ_a.
_KEPT = BLOCK + LANES
_ANCHOR, _CENTRE, _LEVEL, _EXTENT, _SIGMA = (k * _KEPT for k in range(5))
_NOTES_SIZE = _SIGMA + BASIS * _KEPT


class Plan(NamedTuple):
    """How a kernel is swept at some degree."""

    per_x: float
    cell_width: float
    gaussian: bool
    counted: bool  # as in `Frame`
    series_terms: int
    quartets: int


def _plan(window: Window, degree: int, weighted: bool) -> Plan:
    if window.gaussian:
        # At |s| ≤ 0.75, 22 terms of the series have converged to 1e-13.
        terms, width = (24 if degree < 2 else 32) - 2 * degree, 1.5 * window.h
    else:
        # Cancellation in the series grows like (1 + width)^terms. The cap keeps a cell's rows
        # within two radii of all its points, even with the slack that the boxcar adds.
        terms = window.inner * window.outer + 1
        width = min(1 if window.outer else 0.85, 4.5 / (terms + 2 * degree)) * window.radius
    counted = not (weighted or window.gaussian)
    quartets = math.ceil((terms + max(2 * degree - counted, degree)) / TERMS)
    return Plan(1 / window.h, width, window.gaussian, counted, terms, quartets)


@inlined
def _open_cell(rows: Rows, points: Floats, start: int, radius: float, plan: Plan) -> Frame:
    """The frame for points whose windows begin at row `start`.

    The anchor is the row nearest the median point, among those within two radii of every point.
    If most of the weight is in a tight cluster, the powers are then taken from inside it.
    """
    x, first, median = rows.x, item(points, 0), item(points, len(points) // 2)
    row = first_from(x, min(start, len(x) - 1), len(x) - 1, median)
    if row > start and (
        median - item(x, row - 1) < item(x, row) - median or item(x, row) - first > 2 * radius
    ):
        row -= 1
    centre = first + (item(points, len(points) - 1) - first) / 2
    return Frame(
        item(x, row),
        centre,
        item(rows.y, row),
        plan.per_x,
        plan.gaussian,
        plan.counted,
        plan.quartets,
    )


@inlined
def _variance(totals: Floats, added: int, a: int, s: float, extent: float, plan: Plan) -> float:
    """σ_a², up to a factor that comes with each point's series, from all rows added so far."""
    rounding = _ROUNDING + _DRIFT * math.sqrt(added)
    if plan.counted and a == 0:
        return rounding * added
    if not plan.gaussian:
        at = term_at(2 * a - plan.counted)
        return float(rounding * (item(totals, at) + item(totals, TOTALS_SIZE + at)))
    # The terms of exp(t·s) add up to at most 2 cosh(t·s), and those left out to twice the first.
    kept, bound, power = plan.series_terms, 0.0, 1.0
    for k in range(0, kept, 2):
        bound += item(totals, term_at(2 * a + k)) * power * item(INVERSE_FACTORIALS, k)
        power *= s * s
    left_out = item(totals, term_at(2 * a + kept - 2)) * extent * extent * power
    return float(2 * (rounding * bound + left_out * item(INVERSE_FACTORIALS, kept)))


@inlined
def _take_notes(
    x: Floats,
    points: Floats,
    start: int,
    stop: int,
    frame: Frame,
    totals: Floats,
    plan: Plan,
    degree: int,
    notes: OutFloats,
) -> None:
    """Note the frame and the noise for points whose cell has so far added the rows start:stop."""
    extent = 0.0
    if start < stop:
        extent = max(frame.anchor - item(x, start), item(x, stop - 1) - frame.anchor) * plan.per_x
    s = max(frame.centre - item(points, 0), item(points, len(points) - 1) - frame.centre)
    for q in range(0, len(points), LANES):
        store(notes, _ANCHOR + q, frame.anchor)
        store(notes, _CENTRE + q, frame.centre)
        store(notes, _LEVEL + q, frame.level)
        store(notes, _EXTENT + q, extent)
    for a in range(degree + 1):
        sigma = math.sqrt(_variance(totals, stop - start, a, s * plan.per_x, extent, plan))
        for q in range(0, len(points), LANES):
            store(notes, _SIGMA + a * _KEPT + q, sigma)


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
        column = piece * TABLE_SIZE + k
        term = splat(item(tables, column + (count - 1 - k) * TABLE_WIDTH))
        for j in range(count - 2 - k, -1, -1):
            term = term * s + item(tables, column + j * TABLE_WIDTH)
        store(series, k * LANES, term)
        bound = bound * extent + magnitude(term)
    return bound


@inlined
def _transpose(sums: Floats, at: int, plan: Plan, s_powers: OutFloats, t_powers: OutFloats) -> None:
    """From the quartets of eight points to a vector for each term."""
    for j in range(plan.quartets):
        terms = load_columns(sums, at + j * SLAB)
        for k in range(TERMS):
            store(s_powers, (j * TERMS + k + plan.counted) * LANES, terms[k])
            store(t_powers, (j * TERMS + k) * LANES, terms[TERMS + k])


@inlined
def _add_local_sums(
    series: Floats,
    count: int,
    s_powers: Floats,
    t_powers: Floats,
    degree: int,
    afresh: bool,
    system: OutFloats,
) -> None:
    """Σ w K t^j and Σ w K y t^j, each as Σ c_k times the power sum j + k."""
    for a in range(degree + 1):
        j = a * LANES
        even, odd, response = 2 * j, max(2 * j - LANES, 0), j
        sum_even = sum_odd = sum_response = splat(0.0)
        for k in range(0, count * LANES, LANES):
            sum_even += load(series, k) * load(s_powers, even + k)
            sum_odd += load(series, k) * load(s_powers, odd + k)
            sum_response += load(series, k) * load(t_powers, response + k)
        if not afresh:
            sum_even += load(system, GRAM + even)
            sum_odd += load(system, GRAM + odd)
            sum_response += load(system, RESPONSE + response)
        store(system, GRAM + even, sum_even)
        store(system, GRAM + odd, sum_odd)
        store(system, RESPONSE + response, sum_response)


@inlined
def _set_system(
    x: Vector,
    edges: IndexTable,
    q: int,
    sums: Floats,
    notes: Floats,
    plan: Plan,
    tables: Floats,
    target: Target,
    system: OutFloats,
) -> Vector:
    """For the eight points x, from point q of the block. Returns the size of the series."""
    s_powers, t_powers = scratch(_POWERS_SIZE, np.float64), scratch(_POWERS_SIZE, np.float64)
    series, count = scratch(_POWERS_SIZE, np.float64), plan.series_terms
    anchor = load(notes, _ANCHOR + q)
    s, scale = (x - anchor) * plan.per_x, splat(0.0)
    for piece in range(len(edges) - 1):
        _transpose(sums, piece * plan.quartets * SLAB + q * LANES, plan, s_powers, t_powers)
        if plan.counted:
            at = piece * edges.shape[1] + 1 + q
            store(s_powers, 0, load_indices(edges, at + edges.shape[1]) - load_indices(edges, at))
        if plan.gaussian:
            centre = load(notes, _CENTRE + q)
            offset = (anchor - centre) * plan.per_x
            bound = _set_gaussian_series((x - centre) * plan.per_x, offset, count, series)
        else:
            bound = _set_polynomial_series(
                s, load(notes, _EXTENT + q), count, tables, piece, series
            )
        scale = larger(bound, scale)
        _add_local_sums(series, count, s_powers, t_powers, target.degree, piece == 0, system)
    set_power_probe(system, s, plan.per_x, target.deriv)
    for a in range(BASIS):
        if a <= target.degree:
            store(system, NOISE + a * LANES, load(notes, _SIGMA + a * _KEPT + q))
    return scale


@helper
def _solve_block(
    points: Floats,
    edges: IndexTable,
    sums: Floats,
    notes: Floats,
    plan: Plan,
    tables: Floats,
    target: Target,
    values: OutFloats,
) -> bool:
    """Set the values, with NaN for those in doubt. Returns whether none is."""
    systems, scales = scratch(_SYSTEMS_SIZE, np.float64), scratch(BLOCK, np.float64)
    missing, count = splat(0.0), (len(points) + LANES - 1) // LANES
    for k in range(count):
        x, system = load_part(points, k * LANES, len(points), 0.0), systems[k * SYSTEM_SIZE :]
        store(
            scales,
            k * LANES,
            _set_system(x, edges, k * LANES, sums, notes, plan, tables, target, system),
        )
    solve(systems, count, POWERS, target.degree, target.leverage)
    for k in range(count):
        q, value = k * LANES, load(systems, k * SYSTEM_SIZE + VALUE)
        if adds_level(target):
            value += load(notes, _LEVEL + q)
        trusted = load(systems, k * SYSTEM_SIZE + DOUBT) * load(scales, q) <= DOUBT_LIMIT
        store(values, q, where(trusted, value, math.nan))
        missing += 0.0 * load_part(values, q, len(points), 0.0)
    return bool(every(missing <= 0.0))


@inlined
def _mark_doubts(x: Floats, edges: IndexTable, degree: int, values: Floats, doubted: Flags) -> int:
    """Returns the most rows in the window of a doubted point. An empty window's NaN is final."""
    longest = 0
    for q in range(len(doubted)):
        start, stop = item(edges, 1 + q), item(edges, (len(edges) - 1) * edges.shape[1] + 1 + q)
        tied = (
            stop - start <= MOST_TIED * degree and supported_degree(x, start, stop, degree) < degree
        )
        if start < stop and (tied or not math.isfinite(item(values, q))):
            doubted[q], longest = True, max(longest, stop - start)
    return longest


@compiled
def _sweep(
    rows: Rows,
    points: Floats,
    order: Order,
    edges: IndexTable,
    window: Window,
    plan: Plan,
    tables: Floats,
    target: Target,
    out: OutFloats,
    doubted: Flags,
) -> int:
    sums, totals = scratch(_SUMS_SIZE, np.float64), scratch(_BOTH_TOTALS, np.float64)
    notes, values = scratch(_NOTES_SIZE, np.float64), scratch(BLOCK, np.float64)
    pieces, m = len(edges) - 1, len(points)
    frame = Frame(0.0, 0.0, 0.0, 0.0, False, False, 0)
    longest = q = cell_stop = first_row = 0
    for block in range(0, m, BLOCK):
        size, shift = min(BLOCK, m - block), 1 - block  # point q is column q + shift of the edges
        set_edges(rows.x, points[block : block + size], window, edges, 1)
        while q < block + size:
            opens = q == cell_stop
            if opens:
                cell_stop, first_row = (
                    first_from(points, q + 1, m, item(points, q) + plan.cell_width),
                    edges[0, q + shift],
                )
                frame = _open_cell(rows, points[q:cell_stop], first_row, window.radius, plan)
                for k in range(0, _BOTH_TOTALS, DROPPED):
                    for j in range(plan.quartets):
                        store(totals, k + j * LANES, 0.0)
            stop = min(cell_stop, block + size)
            for piece in range(pieces):
                lefts, rights = (
                    edges[piece, q + shift : stop + shift],
                    edges[piece + 1, q + shift : stop + shift],
                )
                left = lefts[0] if opens else edges[piece, q + shift - 1]
                right = left if opens else edges[piece + 1, q + shift - 1]
                slab = sums[piece * plan.quartets * SLAB + (q - block) * LANES :]
                slide(rows, frame, left, right, lefts, rights, totals[piece * TOTALS_SIZE :], slab)
            last_row = edges[pieces, stop + shift - 1]
            _take_notes(
                rows.x,
                points[q:stop],
                first_row,
                last_row,
                frame,
                totals,
                plan,
                target.degree,
                notes[q - block :],
            )
            q = stop
        complete = _solve_block(points[block:q], edges, sums, notes, plan, tables, target, values)
        if not complete or edges[pieces, 1] - edges[0, size] <= MOST_TIED * target.degree:
            longest = max(
                longest, _mark_doubts(rows.x, edges, target.degree, values, doubted[block:q])
            )
        for k in range(size):
            put(out, item(order, block + k) if len(order) else block + k, item(values, k))
        for edge in range(pieces + 1):
            edges[edge, 0] = edges[edge, size]
    return longest


def sweep(
    sites: Rows,
    points: Floats,
    order: Order,
    window: Window,
    target: Target,
    out: OutFloats,
    doubted: Flags,
) -> int:
    """Set out[order], or out itself if `order` is empty, to the values at sorted points.

    Marks the points whose values are not to be trusted, and returns the most rows in their windows.
    """
    plan, tables = (
        _plan(window, target.degree, len(sites.w) > 0),
        tables_about_centre(window.inner, window.outer),
    )
    return _sweep(
        sites, points, order, new_edges(window, BLOCK), window, plan, tables, target, out, doubted
    )
