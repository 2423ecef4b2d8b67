"""Any kernel on sorted rows, at a cost per point that does not depend on the window.

Points are taken a cell at a time. A window's power sums, about an anchor in the cell, are what its
right edge has passed less what its left edge has. Both start afresh in each cell, so the
subtraction never involves a row more than two radii away, and the guard sees its size.

With a polynomial kernel, each point may have its own bandwidth, provided that its radius changes no
faster than the point moves. A cell is then measured in the least bandwidth at its ends.

The rows may be borrowed, so the sweep gives up its points if it finds them out of order.
"""

import math

import numpy as np

from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import (
    VARIANCE,
    Rows,
    Target,
    Window,
    aligned_empty,
    channels,
    squared,
)
from fastsmooth._engine.runtime.array_types import Flags, Floats, IndexTable, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put, scratch
from fastsmooth._engine.solving.expansions import tables_about_centre
from fastsmooth._engine.solving.power_sums import TERMS
from fastsmooth._engine.sweep.block import (
    NOTES_SIZE,
    Block,
    Plan,
    in_channel,
    quartets_for,
    slabs_size,
    solve_block,
    take_notes,
)
from fastsmooth._engine.sweep.running_sums import EDGE_SIZE, TOTALS_SIZE, Frame, slide
from fastsmooth._engine.windows.edges import (
    BLOCK,
    MOST_TIED,
    NO_ROW,
    edges_are_in_order,
    first_from,
    new_edges,
    set_edges,
    supported_degree,
)

_FARTHEST = 9  # the |t| beyond which a Gaussian has no weight to speak of
# The careful method's costs for the Gaussian, in rows that the sweep could sum instead: for a point
# on its own; and for a cell, each of its points and each row that their edges pass.
_ALONE, _PER_CELL, _PER_POINT, _PER_PASSED = 4000, 20_000, 60, 8
_ALL_TOTALS = 2 * TOTALS_SIZE  # under the kernel and under its square


def _plan(window: Window, degree: int, weighted: bool, span: float) -> Plan:
    """For points that lie within `span` of each other."""
    if window.gaussian:
        # At |s| ≤ 0.75, 22 terms of the series have converged to 1e-13.
        terms, width = (24 if degree < 2 else 32) - 2 * degree, 1.5 * window.h
        product = _FARTHEST * min(span, width) / (2 * window.h)  # t·s, which closer points lessen
        while terms - TERMS >= 2 and product ** (terms - TERMS) < 1e-15 * math.factorial(
            terms - TERMS
        ):
            terms -= TERMS
    else:
        # Cancellation in the series grows like (1 + width)^terms. The cap keeps a cell's rows
        # within two radii of all its points, even with the slack that the boxcar adds.
        terms = window.inner * window.outer + 1
        width = min(1 if window.outer else 0.85, 4.5 / (terms + 2 * degree)) * window.radius
    counted = not (weighted or window.gaussian)
    kernel = window.gaussian, window.inner, window.outer
    return Plan(1 / window.h, width, *kernel, counted, terms, quartets_for(terms, degree, counted))


@inlined
def _end_cell(points: Floats, bandwidths: Floats, q: int, width: float) -> tuple[int, float]:
    """Where the cell that opens at point q stops, and what to multiply the window's h by in it."""
    h = item(bandwidths, q) if is_present(bandwidths) else 1.0
    stop = first_from(points, q + 1, len(points), item(points, q) + width * h)
    if is_present(bandwidths) and item(bandwidths, stop - 1) < h:
        h = item(bandwidths, stop - 1)
        stop = first_from(points, q + 1, stop, item(points, q) + width * h)
    return stop, h


@inlined
def _open_cell(rows: Rows, points: Floats, start: int, radius: float) -> tuple[float, float, float]:
    """The anchor, centre and baseline for points whose windows begin at row `start`.

    The anchor is the row nearest the median point, among those within two radii of every point.
    If most of the weight is in a tight cluster, the powers are then taken from inside it.
    """
    x, first, median = rows.x, item(points, 0), item(points, len(points) // 2)
    row = first_from(x, min(start, len(x) - 1), len(x) - 1, median)
    too_far = item(x, row) - first > 2 * radius
    if row > start and (too_far or median - item(x, row - 1) < item(x, row) - median):
        row -= 1
    return item(x, row), first + (item(points, len(points) - 1) - first) / 2, item(rows.y, row)


@inlined
def _is_sparse(x: Floats, points: Floats, start: int, stop: int, radius: float) -> bool:
    """Whether a cell has too few points to repay summing the rows from `start` on."""
    if stop - start <= min(_ALONE * len(points), _PER_CELL + _PER_POINT * len(points)):
        return False
    last = item(points, len(points) - 1)
    passed = first_from(x, start, stop, last - radius) - start
    passed += first_from(x, stop, len(x), last + radius) - stop
    together = _PER_CELL + _PER_POINT * len(points) + _PER_PASSED * passed
    return stop - start > min(_ALONE * len(points), together)


@inlined
def _mark_doubts(x: Floats, edges: IndexTable, degree: int, values: Floats, doubted: Flags) -> int:
    """Returns the most rows in the window of a doubted point. An empty window's NaN is final."""
    longest = 0
    for q in range(len(doubted)):
        start, stop = edges[0, q + 1], edges[-1, q + 1]
        few = (
            stop - start <= MOST_TIED * degree
            and supported_degree(x, start, stop, NO_ROW, degree) < degree
        )
        if doubted[q] or (start < stop and (few or not math.isfinite(item(values, q)))):
            doubted[q], longest = True, max(longest, stop - start, 1)
    return longest


@inlined
def _doubt_all(doubted: Flags) -> None:
    for q in range(len(doubted)):
        doubted[q] = True


@compiled
def _sweep(
    rows: Rows,
    squared_rows: Rows,
    points: Floats,
    bandwidths: Floats,
    order: Order,
    edges: IndexTable,
    window: Window,
    plan: Plan,
    squared_plan: Plan,
    tables: Floats,
    target: Target,
    slabs: OutFloats,
    out: OutFloats,
    doubted: Flags,
) -> int:
    totals, opened_at = scratch(_ALL_TOTALS, np.float64), -math.inf
    notes, spare = scratch(NOTES_SIZE, np.float64), scratch(BLOCK, np.float64)
    anchor = centre = baseline = h = 0.0
    longest = cell_stop = first_row = 0
    sparse = False
    for first in range(0, len(points), BLOCK):
        some, own = points[first : first + BLOCK], bandwidths[first : first + BLOCK]
        block = Block(some, own, edges, slabs, notes, tables, plan, squared_plan, target)
        marks = doubted[first : first + BLOCK]
        held_back = set_edges(rows.x, some, own, window, edges, 1, marks)
        q, size = 0, len(some)
        if not edges_are_in_order(edges, size):
            _doubt_all(doubted[first:])
            return len(rows.x)
        while q < size:
            opens = first + q == cell_stop
            if opens:
                if not item(some, q) > opened_at:  # Each such point would sum a whole window.
                    _doubt_all(doubted[first:])
                    return len(rows.x)
                opened_at = item(some, q)
                cell_stop, h = _end_cell(points, bandwidths, first + q, squared_plan.cell_width)
                first_row, cell = edges[0, q + 1], points[first + q : cell_stop]
                anchor, centre, baseline = _open_cell(rows, cell, first_row, window.radius * h)
                sparse = window.gaussian and _is_sparse(
                    rows.x, cell, first_row, edges[-1, q + 1], window.radius
                )
            stop = min(cell_stop - first, size)
            added = rows.x[first_row : first_row if sparse else edges[-1, stop]]
            hopeless = sparse or (len(added) <= target.degree and first + stop == cell_stop)
            for channel in range(channels(target)):
                twin, own_totals = in_channel(block, channel), totals[channel * TOTALS_SIZE :]
                per_x, _, gaussian, _, _, counted, _, quartets = twin.plan
                frame = Frame(anchor, centre, baseline, per_x / h, gaussian, counted, quartets)
                if not hopeless:
                    summed = squared_rows if channel else rows
                    slide(summed, frame, edges, q, stop, opens, own_totals, twin.slabs)
                take_notes(twin, q, stop, frame, added, own_totals[(len(edges) - 1) * EDGE_SIZE :])
            q = stop
        values = spare if is_present(order) else out[first:]
        fewest_rows = edges[-1, 1] - edges[0, size]
        trusted = solve_block(block, values, len(points))
        if held_back or not trusted or fewest_rows <= MOST_TIED * target.degree:
            longest = max(longest, _mark_doubts(rows.x, edges, target.degree, values, marks))
        for k in range(size if is_present(order) else 0):
            put(out, item(order, first + k), item(values, k))
        for edge in range(len(edges)):
            edges[edge, 0] = edges[edge, size]
    return longest


def sweep(
    sites: Sites,
    points: Floats,
    bandwidths: Floats,
    order: Order,
    window: Window,
    target: Target,
    out: OutFloats,
    doubted: Flags,
) -> int:
    """Set `out` to the outputs at sorted points or, given an order, out[order] to the only one.

    Marks the points whose values are not to be trusted, and returns the most rows in their windows.
    With `bandwidths`, the window's own h is 1.
    """
    span = points.item(-1) - points.item(0)
    plan = squared_plan = _plan(window, target.degree, len(sites.rows.w) > 0, span)
    if target.last == VARIANCE:  # its cells are the narrower, and serve both
        squared_plan = _plan(squared(window), target.degree, len(sites.squared.rows.w) > 0, span)
    edges, tables = new_edges(window, BLOCK), tables_about_centre(window.inner, window.outer)
    problem = sites.rows, sites.squared.rows, points, bandwidths, order, edges, window
    slabs = aligned_empty(slabs_size(target))  # They are too large for a small thread's stack.
    return _sweep(*problem, plan, squared_plan, tables, target, slabs, out, doubted)
