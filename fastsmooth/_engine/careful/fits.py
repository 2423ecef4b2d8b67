"""The careful method, the last resort, which is exact in any window however nearly singular.

A segment is a run of points that share one set of sums. Its first point's window is summed in a
basis picked for it (see `cover`), so that answer needs no guard. The sums are series in the point's
shift (see `lagrange_sums`), so the following points only add and drop the rows that their edges
pass. When the guard finds that the basis or the series no longer suits a point, a new segment
starts there. Under a Gaussian with a bandwidth for each point, only tied points share a segment.
"""

import math
from functools import partial

import numpy as np

from fastsmooth._engine.careful.cover import Cover, WindowRows, cover_window, with_covers
from fastsmooth._engine.careful.lagrange_sums import (
    QUEUE,
    SPACE_SIZE,
    Expansion,
    begin,
    flush,
    in_channel,
    octets_for,
    queue,
    set_lane,
)
from fastsmooth._engine.ordering.tree import PLACES, PROXIES, Source, half_width, node_at
from fastsmooth._engine.problem import (
    BASIS,
    FIXED,
    VARIANCE,
    Rows,
    Target,
    Widths,
    Window,
    channels,
    weight_of,
    window_at,
)
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    item,
    lane,
    lane_numbers,
    larger,
    load,
    put,
    root,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import tables_about_edge
from fastsmooth._engine.solving.solver import (
    DOUBT,
    ERROR_SCALE,
    GENERAL,
    SYSTEM_SIZE,
    VALUE,
    adds_baseline,
    set_variance,
    solve,
)
from fastsmooth._engine.tolerances import CAREFUL_ROUNDING, DOUBT_LIMIT
from fastsmooth._engine.windows.edges import BLOCK, NO_ROW, first_from, set_edges, supported_degree

# A series' leeway is how far a point may lie from its origin. At 0.35h, 24 terms of exp(u·s) are
# exact out to u = 8. Half a radius keeps a segment's rows within two radii of all its points.
_GAUSSIAN_LEEWAY, _POLYNOMIAL_LEEWAY = 0.35, 0.5
_MOST_CHANGES = 1 << 13  # CAREFUL_ROUNDING covers this many rows added and dropped in a segment.
_USUAL_GROWTH = 16  # The kernel's own change may make a σ_a grow this many times in a segment.

# A series costs about as much as summing afresh for this many points, and needs this many rows.
_SERIES_POINTS, _SERIES_ROWS = 4, 12

_NO_DEGREES = np.empty(0, np.int64)
_SYSTEMS_SIZE = 2 * SYSTEM_SIZE  # one for each channel


@inlined
def _side_of(x: float, sums: Expansion) -> float:
    return math.copysign(1.0, x - sums.point)


@inlined
def _queue_row(
    sites: Rows, i: int, sign: float, side: float, baseline: float, sums: Expansion, waiting: int
) -> int:
    """Queue row i to be added (sign 1) or dropped (sign −1). Returns the queue's length."""
    x, w = item(sites.x, i), sign * weight_of(sites, i)
    return queue(sums, waiting, x, 0.0, side, w, w * (item(sites.y, i) - baseline))


@inlined
def _add_cover(
    sites: Rows, tree: Floats, cover: Cover, count: int, baseline: float, sums: Expansion
) -> int:
    """Add the cover's items to the sums. Returns the work: about how many rows and proxies."""
    work, waiting = count, 0
    for i in range(count + 1):
        if i == count or waiting + PROXIES > QUEUE:
            flush(sums, waiting)
            waiting = 0
        if i == count:
            break
        start, size = item(cover.starts, i), item(cover.sizes, i)
        side = _side_of(item(cover.places, i), sums)
        if size == 1:
            waiting = _queue_row(sites, start, 1.0, side, baseline, sums, waiting)
            continue
        x, at, shift = item(sites.x, start), node_at(start, size), item(sites.y, start) - baseline
        width = 2 * half_width(sites.x, start, size)
        for k in range(PROXIES):
            w, wy = item(tree, at + k), item(tree, at + PROXIES + k)
            waiting = queue(sums, waiting, x, item(PLACES, k) * width, side, w, wy + w * shift)
        work += PROXIES
    return work


@inlined
def _move_edges(
    sites: Rows, edges: IndexTable, column: int, passed: int, baseline: float, sums: Expansion
) -> None:
    """Add and drop the `passed` rows that the edges pass on their way to this column.

    A kink divides the window into two halves, and a row that it passes goes from one to the other.
    """
    halves, waiting = len(edges) - 1, 0
    for end in range(2 * halves):  # A half gains rows at its right end, and loses them at its left.
        half, is_left = end // 2, end % 2
        edge, sign = half + 1 - is_left, 1.0 - 2 * is_left
        for i in range(edges[edge, column - 1], edges[edge, column]):
            side = 2.0 * half - 1 if halves == 2 else _side_of(item(sites.x, i), sums)
            waiting = _queue_row(sites, i, sign, side, baseline, sums, waiting)
            passed -= 1
            if waiting == QUEUE or not passed:
                flush(sums, waiting)
                waiting = 0


@inlined
def _rows_passed(edges: IndexTable, column: int) -> int:
    """How many rows to add and drop to reach this column. It is negative if an edge goes back."""
    count = least = 0
    for edge in range(len(edges)):
        ends = 2 if 0 < edge < len(edges) - 1 else 1  # The kink is an end of both halves.
        step = edges[edge, column] - edges[edge, column - 1]
        count, least = count + ends * step, min(least, step)
    return least if least else count


@helper
def sum_window(
    source: Source, point: float, reach: WindowRows, sums: Expansion, sets: int, cover: Cover
) -> tuple[int, float]:
    """Pick the window's basis, and form its local sums in `sets` channels (see `in_channel`).

    Returns the work done, which is 0 if the cover is too small, and the baseline of y.
    """
    picks, zeros, sites, tree = scratch(BASIS, np.int64), splat(0.0), source.sites, source.tree
    count = cover_window(sites, tree, point, reach, sums.window, sums.degree, cover, picks)
    if count > len(cover.starts):
        return 0, 0.0
    for a in range(sums.degree + 1):  # Lane a gets the x of pick a.
        zeros = where(lane_numbers() < a, zeros, item(cover.places, item(picks, a)))
    work, baseline = 0, item(sites.y, item(cover.starts, item(picks, 0)))
    for channel in range(sets):
        channel_sums = in_channel(sums, channel)
        begin(channel_sums, zeros)
        work = _add_cover(sites, tree, cover, count, baseline, channel_sums)
        sites, tree = source.squared_sites, source.squared_tree
    return work, baseline


@inlined
def _solve_batch(
    systems: OutFloats, degree: int, target: Target, is_first: bool, first_sigmas: OutFloats
) -> Vector:
    """Solve the points that `set_lane` has put in the lanes, and return their doubts.

    The segment's first batch records its first point's σ_a. Where a σ_a has grown far beyond that,
    new rows outweigh those that the basis was picked for, and the doubt is raised in proportion.
    """
    growth = splat(1.0)
    for a in range(degree + 1):
        for at in range(ERROR_SCALE + a * LANES, channels(target) * SYSTEM_SIZE, SYSTEM_SIZE):
            store(systems, at, root(CAREFUL_ROUNDING * load(systems, at)))
        error_scale = load(systems, ERROR_SCALE + a * LANES)
        if is_first:
            put(first_sigmas, a, lane(error_scale, 0))
        growth = larger(growth, error_scale * (1 / (_USUAL_GROWTH * item(first_sigmas, a))))
    solve(systems, 1, GENERAL, degree)
    doubt = load(systems, DOUBT)
    if target.last == VARIANCE:
        doubt += set_variance(systems, systems[SYSTEM_SIZE:], GENERAL, degree, 1.0, target)
    return doubt * growth


@helper
def _solve_segment(
    source: Source,
    points: Floats,
    widths: Widths,
    edges: IndexTable,
    first: int,
    leeway: float,
    work: int,
    baseline: float,
    sums: Expansion,
    target: Target,
    values: OutFloats,
) -> int:
    """Solve point `first` from its sums, and as many later points as pass the guard.

    Returns the first point that is left. The segment also ends where the degree changes, or where
    moving the edges would cost more than the `work` of summing the window afresh.
    """
    systems, first_sigmas = scratch(_SYSTEMS_SIZE, np.float64), scratch(BASIS, np.float64)
    q, changes, limit, sites = first, 0, math.inf, source.sites
    while True:
        # Batches double up to LANES, so a doubted point wastes at most about half of the work.
        batch, batch_stop = q, q + min(LANES, q - first + 2)
        while q < min(batch_stop, len(points)) and item(points, q) - sums.point <= leeway:
            passed = _rows_passed(edges, q + 1) if q > first else 0
            if passed:
                changes += passed
                start, stop = edges[0, q + 1], edges[-1, q + 1]
                degree = supported_degree(sites.x, start, stop, NO_ROW, target.degree)
                if not 0 < passed <= work or changes > _MOST_CHANGES or degree != sums.degree:
                    break
            point_window = window_at(sums.window, widths, q)
            for channel in range(channels(target)):
                channel_sums, system = in_channel(sums, channel), systems[channel * SYSTEM_SIZE :]
                if passed:
                    summed = source.squared_sites if channel else sites
                    _move_edges(summed, edges, q + 1, passed, baseline, channel_sums)
                set_lane(channel_sums, item(points, q), point_window, target, system, q - batch)
            q += 1
        doubt = _solve_batch(systems, sums.degree, target, batch == first, first_sigmas)
        if batch == first:  # A new basis would not do much better than this one does at first.
            limit = max(DOUBT_LIMIT, 2 * lane(doubt, 0))
        for k in range(batch, q):
            if k > first and not lane(doubt, k - batch) <= limit:
                return k
            for output in range(target.first, target.last + 1):
                value = item(systems, VALUE + output * LANES + k - batch)
                value += baseline if adds_baseline(target, output) else 0.0
                put(values, (output - target.first) * len(points) + k, value)
        if q < batch_stop:
            return q


@inlined
def _plan_series(
    points: Floats, q: int, rows: int, window: Window, moving: bool, target: Target
) -> tuple[float, float, int]:
    """The origin, the leeway and the octets of the series for a segment from point q on.

    If a series would not pay, the last two are 0, and only the ties of point q share its sums.
    """
    point, ahead = item(points, q), q + _SERIES_POINTS - 1
    leeway = _GAUSSIAN_LEEWAY * window.h if window.gaussian else _POLYNOMIAL_LEEWAY * window.radius
    if moving or target.last == VARIANCE:  # The radius may shrink, or K² needs a series too.
        leeway /= 2
    origin = point
    if window.gaussian:  # Its series is as good behind the origin, so put the origin ahead.
        origin = item(points, max(first_from(points, q, len(points), point + leeway) - 1, q))
    if (
        rows < _SERIES_ROWS
        or ahead >= len(points)
        or item(points, ahead) - origin > leeway
        or item(points, ahead) == point
    ):
        return point, 0.0, 0
    return origin, leeway, octets_for(window, moving)


@inlined
def _set_from_site(source: Source, site: int, target: Target, out: OutFloats, stride: int) -> None:
    """Set the outputs at a site that the polynomial passes through, so that the fit is its y."""
    per_weight = 1 / weight_of(source.sites, site)
    variance = weight_of(source.squared_sites, site) * per_weight * per_weight
    outputs = item(source.sites.y, site), per_weight, variance
    for output in range(target.first, target.last + 1):
        put(out, (output - target.first) * stride, outputs[output])


@compiled
def _solve_from(
    source: Source,
    points: Floats,
    widths: Widths,
    degrees: Indices,
    edges: IndexTable,
    window: Window,
    tables: Floats,
    target: Target,
    values: OutFloats,
    q: int,
    cover: Cover,
) -> int:
    """Solve from point q on. Returns where it stopped, which is early if the cover is too small."""
    space, sites, moving = scratch(SPACE_SIZE, np.float64), source.sites, is_present(widths.h)
    if not moving:
        held_back = scratch(1, np.bool_)  # With one bandwidth, no point is ever marked.
        for first in range(0, len(points), BLOCK):
            block = points[first : first + BLOCK]
            set_edges(sites.x, block, widths.h, window, edges, first + 1, held_back)
    while q < len(points):
        point = item(points, q)
        start, kink, stop = edges[0, q + 1], edges[1, q + 1], edges[-1, q + 1]
        if is_present(degrees):  # The site at the kink is the point's own, and is left out.
            reach, degree = WindowRows(start, kink, kink + 1, stop), item(degrees, q)
        else:
            reach = WindowRows(start, kink, kink, stop)
            degree = supported_degree(sites.x, start, stop, NO_ROW, target.degree)
        if degree < target.deriv:
            for at in range(q, len(values), len(points)):
                put(values, at, math.nan)
            q += 1
            continue
        if stop - start == degree + 1 and not (target.deriv or is_present(degrees)):
            site = first_from(sites.x, start, stop - 1, point)
            if item(sites.x, site) == point:
                _set_from_site(source, site, target, values[q:], len(points))
                q += 1
                continue
        point_window, origin, leeway, octets = window_at(window, widths, q), point, 0.0, 0
        if not (is_present(degrees) or (moving and window.gaussian)):
            origin, leeway, octets = _plan_series(
                points, q, stop - start, point_window, moving, target
            )
        sums = Expansion(origin, degree, octets, moving, point_window, tables, space)
        work, baseline = sum_window(source, point, reach, sums, channels(target), cover)
        if not work:
            break
        q = _solve_segment(
            source, points, widths, edges, q, leeway, work, baseline, sums, target, values
        )
    return q


def solve_carefully(
    source: Source,
    points: Floats,
    edges: IndexTable,
    window: Window,
    target: Target,
    widths: Widths = FIXED,
    degrees: Indices = _NO_DEGREES,
) -> OutFloats:
    """Return the outputs at sorted points.

    `edges` is from `new_edges`, or from `variable_edges` for points with their own `widths`. Such
    points may be given `degrees`, for refits: each is then a site, and is fitted without that site.
    """
    values = np.empty(target.outputs * len(points))
    tables = tables_about_edge(window.inner, window.outer)
    problem = source, points, widths, degrees, edges, window, tables, target, values
    with_covers(partial(_solve_from, *problem), len(points))
    return values
