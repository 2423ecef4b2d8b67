"""Which sorted sites lie in each point's window, and what degree they support."""

import numpy as np

from fastsmooth._engine.problem import Window
from fastsmooth._engine.runtime.array_types import Flags, Floats, IndexTable, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    count_below,
    greatest,
    item,
    lane,
    load,
    load_part,
    magnitude,
    put,
    scratch,
    smaller,
    splat,
    store,
    store_indices,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import EPS, MOST_SLACK, TIED_DISTANCE

# Sites compared with eight points in a step: twice the usual advance, so one nearly always does.
STEP = 2 * LANES
BLOCK = 128  # points handled together: their sums and their rows' prefixes stay in cache
_THRESHOLDS_SIZE = 3 * BLOCK

NO_ROW = -1
MOST_TIED = 9  # distinct floats within 4·eps·|x| of the least of them


@helper
def first_from(x: Floats, start: int, stop: int, value: float) -> int:
    """The first index in start:stop with x ≥ value, or stop. The cost is log(answer − start)."""
    stride = 1
    while start + stride <= stop and item(x, start + stride - 1) < value:
        start += stride
        stride *= 2
    while stride > 1:
        stride //= 2
        if start + stride <= stop and item(x, start + stride - 1) < value:
            start += stride
    return start


@helper
def first_near(x: Floats, hint: int, value: float) -> int:
    """The first index with x ≥ value, or len(x). The cost is the logarithm of the hint's error."""
    back = 0
    while back < hint and item(x, hint - back - 1) >= value:
        back = 2 * back + 1
    return first_from(x, max(hint - back, 0), len(x), value)


@inlined
def slack_of(rounding: Vector, radius: Vector) -> Vector:
    return smaller(rounding + TIED_DISTANCE * radius, MOST_SLACK * radius)


@inlined
def slack(points: Vector, radius: Vector) -> Vector:
    """How near a distance must be to the radius to count as equal to it."""
    return slack_of(4 * EPS * magnitude(points), radius)


@compiled
def add_slack(points: Floats, radii: OutFloats) -> None:
    for i in range(len(points)):
        put(
            radii, i, item(radii, i) + lane(slack(splat(item(points, i)), splat(item(radii, i))), 0)
        )


@inlined
def slack_sign(window: Window) -> float:
    """1 if the window includes its edges, as the Gaussian and the boxcar do, and otherwise −1."""
    return 1.0 if window.gaussian or window.outer == 0 else -1.0


@inlined
def edge_threshold(points: Vector, side: float, radius: Vector, outwards: float) -> Vector:
    """The least x that is past a window's left edge (side −1), centre (0) or right edge (1).

    `outwards` is the window's `slack_sign`.
    """
    offset = side * radius + side * outwards * slack(points, radius)
    threshold = points + offset
    # The rule is on x − point, which is exact where the sum above is not. If the sum falls short
    # of it, or lands on an x that is not past the edge, take the next float.
    limit = offset + (side * outwards > 0) * EPS * magnitude(offset)
    return where(
        threshold - points < limit, threshold + 0.6 * EPS * magnitude(threshold), threshold
    )


@helper
def set_edges(
    x: Floats,
    points: Floats,
    bandwidths: Floats,
    window: Window,
    edges: IndexTable,
    column: int,
    held_back: Flags,
) -> bool:
    """Set the columns from `column` on, for up to BLOCK points. The one before must be set.

    Piece k of point q's window is x[edges[k, column + q] : edges[k + 1, column + q]]. Edges never
    go back. Points with their own `bandwidths` may need that, and are then marked `held_back`.
    Returns whether any is.
    """
    pieces, n, m = len(edges) - 1, len(x), len(points)
    thresholds = scratch(_THRESHOLDS_SIZE, np.float64)
    for edge in range(pieces + 1):
        for q in range(0, m, LANES):
            padded = load_part(points, q, m, item(points, m - 1))
            radius, side = splat(window.radius), 2 * edge / pieces - 1
            if is_present(bandwidths):
                radius = window.radius / window.h * load_part(bandwidths, q, m, bandwidths[-1])
            limits = edge_threshold(padded, side, radius, slack_sign(window))
            store(thresholds, edge * BLOCK + q, limits)
    for q in range(0, m, LANES):
        for edge in range(pieces + 1):  # innermost, so that the edges' searches overlap
            at, to = edge * BLOCK + q, edge * edges.shape[1] + column + q
            limits, last = load(thresholds, at), item(thresholds, at + LANES - 1)
            last, i = greatest(limits) if is_present(bandwidths) else last, item(edges, to - 1)
            if q == 0:
                i = first_from(x, i, n, item(thresholds, at))
            count = splat(i)
            while i + STEP <= n:
                count += count_below(x, i, limits)
                i += STEP
                if not item(x, i - 1) < last:  # A NaN ends the search too.
                    break
            else:
                for k in range(i, n):
                    count += where(item(x, k) < limits, 1.0, 0.0)
            store_indices(edges, to, count)
    marked = False
    for edge in range(0, pieces + 1 if is_present(bandwidths) else 0, pieces):
        to = edge * edges.shape[1] + column
        i = item(edges, to - 1)
        for q in range(m):
            i = max(i, item(edges, to + q))
            put(edges, to + q, i)
            if i > 0 and item(x, i - 1) >= item(thresholds, edge * BLOCK + q):
                held_back[q] = marked = True
    return marked


@inlined
def edges_are_in_order(edges: IndexTable, points: int) -> bool:
    """Whether no edge goes back or crosses the next. That holds for sorted x and sorted points."""
    width, signs = edges.shape[1], 0
    for start in range(0, edges.size, width):
        for at in range(start + 1, start + 1 + points):
            signs |= item(edges, at) - item(edges, at - 1)
        for at in range(start + 1, start + 1 + points * (start > 0)):
            signs |= item(edges, at) - item(edges, at - width)
    return signs >= 0


@compiled
def _set_own_edges(
    x: Floats, points: Floats, bandwidths: Floats, window: Window, edges: IndexTable
) -> int:
    longest = start = centre = stop = 0
    for q in range(len(points)):
        point, outwards = splat(item(points, q)), slack_sign(window)
        radius = splat(window.radius / window.h * item(bandwidths, q))
        centre = first_from(x, centre, len(x), item(points, q))
        start = min(
            first_near(x, start, lane(edge_threshold(point, -1.0, radius, outwards), 0)), centre
        )
        stop = max(
            first_near(x, stop, lane(edge_threshold(point, 1.0, radius, outwards), 0)), centre
        )
        edges[0, q + 1], edges[1, q + 1], edges[2, q + 1] = start, centre, stop
        longest = max(longest, stop - start)
    return longest


def own_edges(
    x: Floats, points: Floats, bandwidths: Floats, window: Window
) -> tuple[IndexTable, int]:
    """As `set_edges` from column 1, in two pieces, for sorted points with a bandwidth each.

    Also returns the most rows in a window.
    """
    edges = np.empty((3, 1 + len(points)), np.int64)
    return edges, _set_own_edges(x, points, bandwidths, window, edges)


def new_edges(window: Window, points: int) -> IndexTable:
    """A table for `set_edges`, from column 1 on."""
    return np.zeros((window.pieces + 1, 1 + points + LANES), np.int64)


@inlined
def is_distinct(lower: float, upper: float) -> bool:
    """Values within 4·eps·|x| count once."""
    return upper - lower > 4 * EPS * max(-lower, upper)


@helper
def supported_degree(x: Floats, start: int, stop: int, left_out: int, degree: int) -> int:
    """One less than the number of distinct x, up to `degree`, without row `left_out`."""
    supported, counted = -1, 0.0
    for i in range(start, stop):
        if supported == degree:
            break
        if i != left_out and (supported < 0 or is_distinct(counted, item(x, i))):
            supported, counted = supported + 1, item(x, i)
    return supported
