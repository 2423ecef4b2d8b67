"""Any kernel on sorted rows, at a cost per point that does not depend on the window.

Points are taken a cell at a time. A window's power sums, about an anchor in the cell, are what its
right edge has passed less what its left edge has. Both start afresh in each cell, so the
subtraction never involves a row more than two radii away, and the guard sees its size.
"""

import math

import numpy as np

from fastsmooth._engine.compiled import (
    Flags,
    Floats,
    IndexTable,
    Order,
    OutFloats,
    compiled,
    inlined,
)
from fastsmooth._engine.expansions import (
    MOST_TERMS,
    tables_about_centre,
)
from fastsmooth._engine.power_sums import TERMS
from fastsmooth._engine.problem import Rows, Target, Window
from fastsmooth._engine.running_sums import DROPPED, SLAB, TOTALS_SIZE, Frame, slide
from fastsmooth._engine.simd import (
    item,
    put,
    scratch,
    store,
)
from fastsmooth._engine.sweep_block import NOTES_SIZE, Block, Plan, solve_block, take_notes
from fastsmooth._engine.vector_type import LANES
from fastsmooth._engine.windows import (
    BLOCK,
    MOST_TIED,
    first_from,
    new_edges,
    set_edges,
    supported_degree,
)

# A kernel has one piece of up to MOST_TERMS terms, or two pieces of half as many.
_SLABS_SIZE = MOST_TERMS // TERMS * SLAB
_BOTH_TOTALS = 2 * TOTALS_SIZE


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
def _open_cell(
    rows: Rows, points: Floats, start: int, radius: float, plan: Plan, totals: OutFloats
) -> Frame:
    """Empty the totals, and choose the frame for points whose windows begin at row `start`.

    The anchor is the row nearest the median point, among those within two radii of every point.
    If most of the weight is in a tight cluster, the powers are then taken from inside it.
    """
    for k in range(0, _BOTH_TOTALS, DROPPED):
        for j in range(plan.quartets):
            store(totals, k + j * LANES, 0.0)
    x, first, median = rows.x, item(points, 0), item(points, len(points) // 2)
    row = first_from(x, min(start, len(x) - 1), len(x) - 1, median)
    too_far = item(x, row) - first > 2 * radius
    if row > start and (too_far or median - item(x, row - 1) < item(x, row) - median):
        row -= 1
    anchor, level = item(x, row), item(rows.y, row)
    centre = first + (item(points, len(points) - 1) - first) / 2
    return Frame(anchor, centre, level, plan.per_x, plan.gaussian, plan.counted, plan.quartets)


@inlined
def _mark_doubts(x: Floats, edges: IndexTable, degree: int, values: Floats, doubted: Flags) -> int:
    """Returns the most rows in the window of a doubted point. An empty window's NaN is final."""
    longest = 0
    for q in range(len(doubted)):
        start, stop = edges[0, q + 1], edges[-1, q + 1]
        few = (
            stop - start <= MOST_TIED * degree and supported_degree(x, start, stop, degree) < degree
        )
        if start < stop and (few or not math.isfinite(item(values, q))):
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
    slabs, totals = scratch(_SLABS_SIZE, np.float64), scratch(_BOTH_TOTALS, np.float64)
    notes, spare = scratch(NOTES_SIZE, np.float64), scratch(BLOCK, np.float64)
    frame = Frame(0.0, 0.0, 0.0, 0.0, False, False, 0)
    longest = cell_stop = first_row = 0
    for first in range(0, len(points), BLOCK):
        block = Block(points[first : first + BLOCK], edges, slabs, notes, tables, plan, target)
        set_edges(rows.x, block.points, window, edges, 1)
        q, size = 0, len(block.points)
        while q < size:
            opens = first + q == cell_stop
            if opens:
                cell_end = item(block.points, q) + plan.cell_width
                cell_stop = first_from(points, first + q + 1, len(points), cell_end)
                first_row, cell = edges[0, q + 1], points[first + q : cell_stop]
                frame = _open_cell(rows, cell, first_row, window.radius, plan, totals)
            stop = min(cell_stop - first, size)
            added = rows.x[first_row : edges[-1, stop]]
            hopeless = len(added) <= target.degree and first + stop == cell_stop
            for piece in range(0 if hopeless else len(edges) - 1):
                lefts, rights = edges[piece, q + 1 : stop + 1], edges[piece + 1, q + 1 : stop + 1]
                left = edges[piece, q + opens]
                right = left if opens else edges[piece + 1, q]
                slab = slabs[piece * plan.quartets * SLAB + q * LANES :]
                slide(rows, frame, left, right, lefts, rights, totals[piece * TOTALS_SIZE :], slab)
            take_notes(block, q, stop, frame, added, totals)
            q = stop
        values = spare if len(order) else out[first : first + size]
        fewest_rows = edges[-1, 1] - edges[0, size]
        if not solve_block(block, values) or fewest_rows <= MOST_TIED * target.degree:
            marks = doubted[first : first + size]
            longest = max(longest, _mark_doubts(rows.x, edges, target.degree, values, marks))
        for k in range(size if len(order) else 0):
            put(out, item(order, first + k), item(values, k))
        for edge in range(len(edges)):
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
    plan, edges = _plan(window, target.degree, len(sites.w) > 0), new_edges(window, BLOCK)
    tables = tables_about_centre(window.inner, window.outer)
    return _sweep(sites, points, order, edges, window, plan, tables, target, out, doubted)
