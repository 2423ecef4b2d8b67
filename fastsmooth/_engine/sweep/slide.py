"""The sweep: any kernel on sorted rows, at a cost per point that does not depend on the window.

A window's power sums are those of the rows that its right edge has passed, less those that its left
edge has passed. A segment is a run of points whose sums are taken about one x, the anchor. Both
sums start afresh in each segment, so the subtraction never involves a row more than two radii away,
and the error scale covers all that is subtracted. Segments are independent of the blocks of BLOCK
points in which edges are found and systems are solved.

With a polynomial kernel, each point may have its own bandwidth, provided that its radius changes no
faster than the point moves. A segment is then measured in the lesser bandwidth at its ends.

The rows may be the caller's own arrays, so the sweep doubts its points if it finds any disorder.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import (
    VARIANCE,
    Bounds,
    Rows,
    Target,
    Window,
    aligned_empty,
    channels,
    rows_between,
    squared,
)
from fastsmooth._engine.runtime.array_types import Flags, Floats, IndexTable, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.loops import steps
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
from fastsmooth._engine.tolerances import SWEEP_NEGLIGIBLE_TERM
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

# A Gaussian's segment is this many h wide. At |s| ≤ 0.75, 22 terms of exp(t·s) converge to 1e-13.
_GAUSSIAN_WIDTH = 1.5
_FARTHEST = 9  # Beyond this |t|, a Gaussian has no weight to speak of.
# A polynomial kernel's series cancels by about (1 + width)^terms, so terms · width is at most this.
_MOST_CANCELLATION = 4.5
# The careful method's costs for the Gaussian, as numbers of rows that the sweep could sum instead:
# for a point on its own; or for a segment, each of its points and each row that their edges pass.
_ALONE, _PER_SEGMENT, _PER_POINT, _PER_PASSED = 4000, 20_000, 60, 8
_BOTH_TOTALS_SIZE = 2 * TOTALS_SIZE  # for K and for K²
_DISORDER = -1  # The rows or the points have changed since they were found to be sorted.


class _Segment(NamedTuple):
    """The points start:stop, whose sums share one anchor."""

    start: int
    stop: int
    first_point: float
    first_row: int  # where its first window starts
    anchor: float  # as in `Frame`
    centre: float
    baseline: float
    h: float  # the factor on the window's h
    left_to_careful: bool


def _plan(window: Window, degree: int, weighted: bool, spread: float) -> Plan:
    """Choose the series' length and the segments' width, for points up to `spread` apart."""
    if window.gaussian:
        terms, width = (24 if degree < 2 else 32) - 2 * degree, _GAUSSIAN_WIDTH * window.h
        ts = _FARTHEST * min(spread, width) / (2 * window.h)  # the greatest t·s
        while (k := terms - TERMS) >= 2 and ts**k < SWEEP_NEGLIGIBLE_TERM * math.factorial(k):
            terms = k
    else:
        terms = window.inner * window.outer + 1
        # A segment's rows stay within two radii of all its points, even with a boxcar's slack.
        widest = 1 if window.outer else 0.85
        width = min(widest, _MOST_CANCELLATION / (terms + 2 * degree)) * window.radius
    counted = not (weighted or window.gaussian)
    kernel = window.gaussian, window.inner, window.outer
    return Plan(1 / window.h, width, *kernel, counted, terms, quartets_for(terms, degree, counted))


@inlined
def _end_segment(points: Floats, bandwidths: Floats, q: int, width: float) -> tuple[int, float]:
    """Where the segment that opens at point q stops, and the factor on the window's h in it."""
    h = item(bandwidths, q) if is_present(bandwidths) else 1.0
    stop = first_from(points, q + 1, len(points), item(points, q) + width * h)
    if is_present(bandwidths) and item(bandwidths, stop - 1) < h:
        h = item(bandwidths, stop - 1)
        stop = first_from(points, q + 1, stop, item(points, q) + width * h)
    return stop, h


@inlined
def _anchor_row(x: Floats, points: Floats, start: int, radius: float, is_past: bool) -> int:
    """The row at the anchor of a segment whose first window begins at row `start`.

    It is the row nearest the median point, among those within two radii of every point. If most of
    the weight is in a tight cluster, the powers are then taken from inside it. A window
    that ends at its point takes the last row up to the first point, so that no later y is felt.
    """
    if is_past:
        row = first_from(x, min(start, len(x) - 1), len(x) - 1, item(points, 0))
        return int(row - (row > start and item(x, row) > item(points, 0)))
    median = item(points, len(points) // 2)
    row = first_from(x, min(start, len(x) - 1), len(x) - 1, median)
    too_far = item(x, row) - item(points, 0) > 2 * radius
    if row > start and (too_far or median - item(x, row - 1) < item(x, row) - median):
        row -= 1
    return row


@inlined
def _careful_is_cheaper(x: Floats, points: Floats, start: int, stop: int, radius: float) -> bool:
    """Whether a segment has too few points to repay summing its first window, rows start:stop."""
    if stop - start <= min(_ALONE * len(points), _PER_SEGMENT + _PER_POINT * len(points)):
        return False
    last = item(points, len(points) - 1)
    passed = first_from(x, start, stop, last - radius) - start
    passed += first_from(x, stop, len(x), last + radius) - stop
    together = _PER_SEGMENT + _PER_POINT * len(points) + _PER_PASSED * passed
    return stop - start > min(_ALONE * len(points), together)


@inlined
def _open_segment(
    rows: Rows,
    points: Floats,
    bandwidths: Floats,
    q: int,
    first_row: int,
    stop_row: int,
    window: Window,
    width: float,
) -> _Segment:
    """The segment that opens at point q, whose window is the rows first_row:stop_row."""
    stop, h = _end_segment(points, bandwidths, q, width)
    own, first = points[q:stop], item(points, q)
    anchor, baseline = first, 0.0  # A group may have no rows, and then every window is empty.
    if len(rows.x):
        row = _anchor_row(rows.x, own, first_row, window.radius * h, window.after == 0)
        anchor, baseline = item(rows.x, row), item(rows.y, row)
    centre = first + (item(points, stop - 1) - first) / 2
    left = window.gaussian and _careful_is_cheaper(rows.x, own, first_row, stop_row, window.radius)
    return _Segment(q, stop, first, first_row, anchor, centre, baseline, h, left)


@inlined
def _sum_windows(
    rows: Rows,
    squared_rows: Rows,
    block: Block,
    first: int,
    start: int,
    segment: _Segment,
    totals: OutFloats,
) -> int:
    """Sum the windows of a block, whose point 0 is point `first`, from its point `start` on.

    This goes on to the end of the segment or of the block, and returns where that is.
    """
    edges, opens = block.edges, first + start == segment.start
    stop = min(segment.stop - first, len(block.points))
    # Where the sums are skipped, so few rows are `added` that the error scales become NaN.
    added = rows.x[segment.first_row : 0 if segment.left_to_careful else edges[-1, stop]]
    too_few = len(added) <= block.target.degree and first + stop == segment.stop
    for channel in steps(0, channels(block.target), 1):
        own, own_totals = in_channel(block, channel), totals[channel * TOTALS_SIZE :]
        per_x, _, gaussian, _, _, counted, _, quartets = own.plan
        anchor, centre, baseline = segment.anchor, segment.centre, segment.baseline
        frame = Frame(anchor, centre, baseline, per_x / segment.h, gaussian, counted, quartets)
        if not (segment.left_to_careful or too_few):
            summed = squared_rows if channel else rows
            slide(summed, frame, edges, start, stop, opens, own_totals, own.slabs)
        take_notes(own, start, stop, frame, added, own_totals[(len(edges) - 1) * EDGE_SIZE :])
    return stop


@inlined
def _mark_doubts(x: Floats, edges: IndexTable, degree: int, values: Floats, doubted: Flags) -> int:
    """Doubt the points whose values are not finite, or whose windows cannot support the degree.

    An empty window's NaN is final. Returns the most rows in the window of a doubted point.
    """
    longest = 0
    for q in steps(0, len(doubted), 1):
        start, stop = edges[0, q + 1], edges[-1, q + 1]
        too_few = (
            stop - start <= MOST_TIED * degree
            and supported_degree(x, start, stop, NO_ROW, degree) < degree
        )
        if doubted[q] or (start < stop and (too_few or not math.isfinite(item(values, q)))):
            doubted[q], longest = True, max(longest, stop - start, 1)
    return longest


@compiled
def _sweep(
    all_rows: Rows,
    all_squared_rows: Rows,
    points: Floats,
    bandwidths: Floats,
    order: Order,
    bounds: Bounds,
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
    """Do as `sweep` says, or return _DISORDER. Each block is summed a segment at a time."""
    totals, buffer = scratch(_BOTH_TOTALS_SIZE, np.float64), scratch(BLOCK, np.float64)
    notes, longest, width = scratch(NOTES_SIZE, np.float64), 0, squared_plan.segment_width
    for g in steps(0, len(bounds.rows) - 1, 1):
        rows = rows_between(all_rows, bounds.rows[g], bounds.rows[g + 1])
        squared_rows = rows_between(all_squared_rows, bounds.rows[g], bounds.rows[g + 1])
        start, stop = bounds.points[g], bounds.points[g + 1]
        segment, size = _Segment(start, start, -math.inf, 0, 0.0, 0.0, 0.0, 0.0, False), 0
        for first in steps(start, stop, BLOCK):
            for edge in steps(0, len(edges), 1):  # The edges go on from the last point's.
                edges[edge, 0] = edges[edge, size] if size else 0
            q, size = 0, min(BLOCK, stop - first)
            x, h = points[first : first + size], bandwidths[first : first + size]
            block = Block(x, h, edges, slabs, notes, tables, plan, squared_plan, target)
            marks = doubted[first : first + size]
            held_back = set_edges(rows.x, x, h, window, edges, 1, marks)
            if not edges_are_in_order(edges, size):
                return _DISORDER
            while q < size:
                if first + q == segment.stop:
                    # If the points went back, each would open a segment and sum a whole window.
                    if not item(x, q) > segment.first_point:
                        return _DISORDER
                    left, right = edges[0, q + 1], edges[-1, q + 1]
                    segment = _open_segment(
                        rows, points[:stop], bandwidths, first + q, left, right, window, width
                    )
                q = _sum_windows(rows, squared_rows, block, first, q, segment, totals)
            values = buffer if is_present(order) else out[first:]
            trusted = solve_block(block, values, len(points))
            fewest_rows = edges[-1, 1] - edges[0, size]  # Every window of the block has these rows.
            if held_back or not trusted or fewest_rows <= MOST_TIED * target.degree:
                longest = max(longest, _mark_doubts(rows.x, edges, target.degree, values, marks))
            if is_present(order):
                for k in range(size):
                    put(out, item(order, first + k), item(values, k))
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
    bounds: Bounds | None = None,
) -> int:
    """Set `out` to the outputs at sorted points or, given an `order`, out[order] to the only one.

    Marks the `doubted` points, and returns the most rows in any of their windows. If the points
    have their own `bandwidths`, the window's h must be 1. With `bounds`, there are several groups.
    """
    spread = math.inf if bounds else points.item(-1) - points.item(0)
    bounds = bounds or Bounds.of_one(len(sites.rows.x), len(points))
    plan = squared_plan = _plan(window, target.degree, is_present(sites.rows.w), spread)
    if target.last == VARIANCE:  # The segments for K² are the narrower, so they serve K too.
        weighted = is_present(sites.squared.rows.w)
        squared_plan = _plan(squared(window), target.degree, weighted, spread)
    slabs = aligned_empty(slabs_size(target))  # They are too large for a small thread's stack.
    edges, tables = new_edges(window, BLOCK), tables_about_centre(window.inner, window.outer)
    problem = sites.rows, sites.squared.rows, points, bandwidths, order, bounds, edges, window
    longest = _sweep(*problem, plan, squared_plan, tables, target, slabs, out, doubted)
    if longest == _DISORDER:
        doubted[:], longest = True, len(sites.rows.x)
    return longest
