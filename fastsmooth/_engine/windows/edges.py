"""Which sorted sites lie in each point's window, and what degree they support.

A table of edges has a column for each point, from column 1 on. Its rows are indices into x: the
start of the window, its centre if the kernel has a kink there, and its stop. The column before the
points says where the searches begin.
"""

import math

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
    larger,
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
from fastsmooth._engine.tolerances import EPS, MOST_SLACK, TIED_DISTANCE, X_ROUNDING

# A search compares eight points with this many sites at a time. Eight points usually move an edge
# past eight sites, so one step is nearly always enough.
STEP = 2 * LANES
BLOCK = 128  # This many points are handled together, so that their sums stay in cache.
_THRESHOLDS_SIZE = 3 * BLOCK  # A window has three edges at most.

_LEAST_FLOAT = math.ulp(0.0)
NO_ROW = -1  # As a `left_out` row, this leaves none out.
MOST_TIED = 9  # At most this many different floats count as one x: see `is_distinct`.


@helper
def first_from(x: Floats, start: int, stop: int, value: float) -> int:
    """The first index in start:stop with x ≥ value, or stop, in O(log(answer − start)) steps."""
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
    """The first index with x ≥ value, or len(x), in O(log |answer − hint|) steps."""
    back = 0
    while back < hint and item(x, hint - back - 1) >= value:
        back = 2 * back + 1
    return first_from(x, max(hint - back, 0), len(x), value)


@inlined
def slack_of(rounding: Vector, radius: Vector) -> Vector:
    """The slack at the edge of a window whose x are uncertain by this much `rounding`."""
    return smaller(rounding + TIED_DISTANCE * radius, MOST_SLACK * radius)


@inlined
def slack(points: Vector, radius: Vector) -> Vector:
    """How near a distance must be to the radius to count as equal to it."""
    return slack_of(X_ROUNDING * magnitude(points), radius)


@compiled
def add_slack(points: Floats, radii: OutFloats) -> None:
    """Widen each point's radius by its slack, in place."""
    for i in range(len(points)):
        point, radius = item(points, i), item(radii, i)
        put(radii, i, radius + lane(slack(splat(point), splat(radius)), 0))


@inlined
def slack_sign(window: Window) -> float:
    """1 if the window includes its edges, as the Gaussian and the boxcar do, and otherwise −1."""
    return 1.0 if window.gaussian or window.outer == 0 else -1.0


@inlined
def edge_threshold(points: Vector, side: float, radius: Vector, outwards: float) -> Vector:
    """The least x that is past a window's left edge (side −1), centre (0) or right edge (1).

    `outwards` is 1 if the slack widens the window, and −1 if it narrows it: see `slack_sign`.
    """
    offset = side * radius + side * outwards * slack(points, radius)
    threshold = points + offset
    # The rule is x − point ≥ offset, or > offset where side·outwards > 0. That difference is exact
    # where the sum above is not, so test the threshold by it, and take the next float if it fails.
    limit = offset + (side * outwards > 0) * EPS * magnitude(offset)
    next_float = threshold + 0.6 * EPS * magnitude(threshold)
    return where(threshold - points < limit, next_float, threshold)


@inlined
def window_threshold(points: Vector, side: float, radius: Vector, window: Window) -> Vector:
    """The `edge_threshold` of this window, or that of its cut if that is nearer."""
    threshold = edge_threshold(points, side, radius, slack_sign(window))
    if side < 0:
        return larger(points - window.before, threshold)
    last = points + window.after
    return (
        smaller(last + (0.6 * EPS * magnitude(last) + _LEAST_FLOAT), threshold)
        if side
        else threshold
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
    """Set the edges of up to BLOCK sorted points, from `column` on. The column before must be set.

    Piece k of point q's window is x[edges[k, column + q] : edges[k + 1, column + q]]. An edge never
    moves left from one point to the next. With a bandwidth for each point, a true edge may do so,
    and that point is marked `held_back`. Returns whether any point is.
    """
    pieces, n, m = len(edges) - 1, len(x), len(points)
    thresholds = scratch(_THRESHOLDS_SIZE, np.float64)
    for edge in range(pieces + 1):
        for q in range(0, m, LANES):
            padded = load_part(points, q, m, item(points, m - 1))
            radius, side = splat(window.radius), 2 * edge / pieces - 1
            if is_present(bandwidths):
                radius = window.radius / window.h * load_part(bandwidths, q, m, bandwidths[-1])
            limits = window_threshold(padded, side, radius, window)
            store(thresholds, edge * BLOCK + q, limits)
    # Each edge is the count of the x below its threshold.
    for q in range(0, m, LANES):
        for edge in range(pieces + 1):  # As the inner loop, this lets the edges' searches overlap.
            at, to = edge * BLOCK + q, edge * edges.shape[1] + column + q
            limits, highest = load(thresholds, at), item(thresholds, at + LANES - 1)
            highest = greatest(limits) if is_present(bandwidths) else highest
            i = item(edges, to - 1)
            if q == 0:
                i = first_from(x, i, n, item(thresholds, at))
            count = splat(i)
            while i + STEP <= n:
                count += count_below(x, i, limits)
                i += STEP
                if not item(x, i - 1) < highest:  # A NaN ends the search too.
                    break
            else:
                for k in range(i, n):
                    count += where(item(x, k) < limits, 1.0, 0.0)
            store_indices(edges, to, count)
    if not is_present(bandwidths):
        return False
    marked = False
    for edge in range(0, pieces + 1, pieces):  # the first and the last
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
    """Whether no edge moves left or crosses the next, as must hold for sorted x and points."""
    width, signs = edges.shape[1], 0  # The OR of some integers is negative if any of them is.
    for start in range(0, edges.size, width):
        for at in range(start + 1, start + 1 + points):
            signs |= item(edges, at) - item(edges, at - 1)
        if start > 0:
            for at in range(start + 1, start + 1 + points):
                signs |= item(edges, at) - item(edges, at - width)
    return signs >= 0


@compiled
def _set_variable_edges(
    x: Floats, points: Floats, bandwidths: Floats, window: Window, edges: IndexTable
) -> int:
    """Search for each point's edges near the last point's. Returns the most sites in a window."""
    longest = start = centre = stop = 0
    for q in range(len(points)):
        point = splat(item(points, q))
        radius = splat(window.radius / window.h * item(bandwidths, q))
        centre = first_from(x, centre, len(x), item(points, q))
        left = lane(window_threshold(point, -1.0, radius, window), 0)
        start = min(first_near(x, start, left), centre)
        right = lane(window_threshold(point, 1.0, radius, window), 0)
        stop = max(first_near(x, stop, right), centre)
        edges[0, q + 1], edges[1, q + 1], edges[2, q + 1] = start, centre, stop
        longest = max(longest, stop - start)
    return longest


def variable_edges(
    x: Floats, points: Floats, bandwidths: Floats, window: Window
) -> tuple[IndexTable, int]:
    """Return the table of edges for sorted points with a bandwidth each, and the longest window.

    The table always has the row of centres, and its edges may move left. Column 0 is not set.
    """
    edges = np.empty((3, 1 + len(points)), np.int64)
    return edges, _set_variable_edges(x, points, bandwidths, window, edges)


def new_edges(window: Window, points: int) -> IndexTable:
    """Make a table for `set_edges`, with room for that many points and one more vector."""
    return np.zeros((window.branches + 1, 1 + points + LANES), np.int64)


@inlined
def is_distinct(lower: float, upper: float) -> bool:
    """Whether two x are more than 4·eps·|x| apart. Unequal x that are not make a near-tie."""
    return upper - lower > X_ROUNDING * max(-lower, upper)


@helper
def supported_degree(x: Floats, start: int, stop: int, left_out: int, degree: int) -> int:
    """The highest degree, up to `degree`, that x[start:stop] supports without row `left_out`.

    That is one less than the number of distinct x, so it is −1 for an empty window.
    """
    supported, last_counted = -1, 0.0
    for i in range(start, stop):
        if supported == degree:
            break
        if i != left_out and (supported < 0 or is_distinct(last_counted, item(x, i))):
            supported, last_counted = supported + 1, item(x, i)
    return supported
