"""The method of last resort: exact in any window, however nearly singular.

A group starts at one point, whose window is summed in a basis picked for it (see `cover`). That
answer needs no guard. The sums are series in x, so the following points only add and drop the rows
that their edges pass. When the guard finds that the basis or the series no longer suits a point, a
new group starts there. A Gaussian with a bandwidth of its own shares a group only with its ties.
"""

import math
from functools import partial

import numpy as np

from fastsmooth._engine.careful.cover import Cover, Reach, cover_window, with_covers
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

_GAUSSIAN_SPAN = 0.35  # the greatest |s|: 24 terms of exp(u·s) are then exact out to u = 8
_POLYNOMIAL_SPAN = 0.5  # of the radius, which keeps a group's rows within two radii of its points
_MOST_CHANGES = 1 << 13  # rows added and dropped in a group, so that their rounding is at most:
_USUAL_GROWTH = 16  # of a σ_a within a group, from the kernel's own change

# A series costs about as much as summing afresh for this many points, and needs rows to share.
_SERIES_POINTS, _SERIES_ROWS = 4, 12

_AS_SUPPORTED = np.empty(0, np.int64)
_SYSTEMS_SIZE = 2 * SYSTEM_SIZE  # one for each channel


@inlined
def _queue_row(
    sites: Rows, i: int, sign: float, side: float, baseline: float, sums: Expansion, waiting: int
) -> int:
    """Add or drop row i on side −1 or 1 of the kernel, or with side 0 on the side where it lies."""
    x, w = item(sites.x, i), sign * weight_of(sites, i)
    side = side if side else math.copysign(1.0, x - sums.point)
    return queue(sums, waiting, x, 0.0, side, w, w * (item(sites.y, i) - baseline))


@inlined
def _add_cover(
    sites: Rows, tree: Floats, cover: Cover, count: int, baseline: float, sums: Expansion
) -> int:
    """Returns the number of rows and proxies that were added."""
    work, waiting = count, 0
    for i in range(count + 1):
        if i == count or waiting + PROXIES > QUEUE:
            flush(sums, waiting)
            waiting = 0
        if i == count:
            break
        start, size = item(cover.starts, i), item(cover.sizes, i)
        if size == 1:
            waiting = _queue_row(sites, start, 1.0, 0.0, baseline, sums, waiting)
            continue
        x, at, shift = item(sites.x, start), node_at(start, size), item(sites.y, start) - baseline
        width = 2 * half_width(sites.x, start, size)
        side = math.copysign(1.0, item(cover.places, i) - sums.point)
        for k in range(PROXIES):
            w, wy = item(tree, at + k), item(tree, at + PROXIES + k)
            waiting = queue(sums, waiting, x, item(PLACES, k) * width, side, w, wy + w * shift)
        work += PROXIES
    return work


@inlined
def _move_edges(
    sites: Rows, edges: IndexTable, column: int, passed: int, baseline: float, sums: Expansion
) -> None:
    """Add and drop the rows that the edges pass on their way to this column."""
    pieces, waiting = len(edges) - 1, 0
    for end in range(2 * pieces):  # each piece's right end, then its left
        piece, left = end // 2, end % 2
        edge, side = piece + 1 - left, (pieces - 1) * (2.0 * piece - 1)
        for i in range(edges[edge, column - 1], edges[edge, column]):
            waiting = _queue_row(sites, i, 1.0 - 2 * left, side, baseline, sums, waiting)
            passed -= 1
            if waiting == QUEUE or not passed:
                flush(sums, waiting)
                waiting = 0


@inlined
def _rows_passed(edges: IndexTable, column: int) -> int:
    """Negative if an edge goes back."""
    count = least = 0
    for edge in range(len(edges)):
        ends = 2 if 0 < edge < len(edges) - 1 else 1  # the kink ends one piece and starts another
        step = edges[edge, column] - edges[edge, column - 1]
        count, least = count + ends * step, min(least, step)
    return least if least else count


@helper
def sum_window(
    source: Source, point: float, reach: Reach, sums: Expansion, sets: int, cover: Cover
) -> tuple[int, float]:
    """Pick the basis and form `sets` channels of sums. Returns the work done, and the baseline of y.

    The work is 0 if the cover is too small.
    """
    picks, zeros, sites, tree = scratch(BASIS, np.int64), splat(0.0), source.sites, source.tree
    count = cover_window(sites, tree, point, reach, sums.window, sums.degree, cover, picks)
    if count > len(cover.starts):
        return 0, 0.0
    for a in range(sums.degree + 1):
        zeros = where(lane_numbers() < a, zeros, item(cover.places, item(picks, a)))
    work, baseline = 0, item(sites.y, item(cover.starts, item(picks, 0)))
    for channel in range(sets):
        twin = in_channel(sums, channel)
        begin(twin, zeros)
        work = _add_cover(sites, tree, cover, count, baseline, twin)
        sites, tree = source.squared_sites, source.squared_tree
    return work, baseline


@inlined
def _solve_batch(
    systems: OutFloats, degree: int, target: Target, starts: bool, first_error_scale: OutFloats
) -> Vector:
    """Returns the doubt. It is raised where rows have come to outweigh the basis's own by far."""
    growth = splat(1.0)
    for a in range(degree + 1):
        for at in range(ERROR_SCALE + a * LANES, channels(target) * SYSTEM_SIZE, SYSTEM_SIZE):
            store(systems, at, root(CAREFUL_ROUNDING * load(systems, at)))
        error_scale = load(systems, ERROR_SCALE + a * LANES)
        if starts:
            put(first_error_scale, a, lane(error_scale, 0))
        growth = larger(growth, error_scale * (1 / (_USUAL_GROWTH * item(first_error_scale, a))))
    solve(systems, 1, GENERAL, degree)
    doubt = load(systems, DOUBT)
    if target.last == VARIANCE:
        doubt += set_variance(systems, systems[SYSTEM_SIZE:], GENERAL, degree, 1.0, target)
    return doubt * growth


@helper
def _follow(
    source: Source,
    points: Floats,
    widths: Widths,
    edges: IndexTable,
    first: int,
    span: float,
    work: int,
    baseline: float,
    sums: Expansion,
    target: Target,
    values: OutFloats,
) -> int:
    """Solve the group's first point, and as many after it as pass the guard. Returns the next."""
    systems, first_error_scale = scratch(_SYSTEMS_SIZE, np.float64), scratch(BASIS, np.float64)
    q, changes, limit, sites = first, 0, math.inf, source.sites
    while True:
        batch, batch_stop = q, q + min(LANES, q - first + 2)  # so that at most half is wasted
        while q < min(batch_stop, len(points)) and item(points, q) - sums.point <= span:
            passed = _rows_passed(edges, q + 1) if q > first else 0
            if passed:
                changes += passed
                start, stop = edges[0, q + 1], edges[-1, q + 1]
                degree = supported_degree(sites.x, start, stop, NO_ROW, target.degree)
                if not 0 < passed <= work or changes > _MOST_CHANGES or degree != sums.degree:
                    break
            own = window_at(sums.window, widths, q)
            for channel in range(channels(target)):
                twin, system = in_channel(sums, channel), systems[channel * SYSTEM_SIZE :]
                if passed:
                    summed = source.squared_sites if channel else sites
                    _move_edges(summed, edges, q + 1, passed, baseline, twin)
                set_lane(twin, item(points, q), own, target, system, q - batch)
            q += 1
        doubt = _solve_batch(systems, sums.degree, target, batch == first, first_error_scale)
        if batch == first:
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
    """For a group that starts at point q: the series' origin, how far past it, and its octets."""
    point, ahead = item(points, q), q + _SERIES_POINTS - 1
    span = _GAUSSIAN_SPAN * window.h if window.gaussian else _POLYNOMIAL_SPAN * window.radius
    if moving or target.last == VARIANCE:  # the radius may shrink, or K² needs a series too
        span /= 2
    origin = point
    if window.gaussian:  # it has no edge to keep close to, so the series may serve both sides
        origin = item(points, max(first_from(points, q, len(points), point + span) - 1, q))
    if (
        rows < _SERIES_ROWS
        or ahead >= len(points)
        or item(points, ahead) - origin > span
        or item(points, ahead) == point
    ):
        return point, 0.0, 0
    return origin, span, octets_for(window, moving)


@inlined
def _set_from_site(source: Source, site: int, target: Target, out: OutFloats, stride: int) -> None:
    """For a point on a site, in a window with no more sites than the polynomial passes through."""
    unit = 1 / weight_of(source.sites, site)
    outputs = item(source.sites.y, site), unit, weight_of(source.squared_sites, site) * unit * unit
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
    """Solve from point q on. Returns where it stopped: early, if the cover is too small."""
    space, sites, moving = scratch(SPACE_SIZE, np.float64), source.sites, len(widths.h) > 0
    unused = scratch(1, np.bool_)
    for block in range(0, 0 if moving else len(points), BLOCK):
        set_edges(
            sites.x, points[block : block + BLOCK], widths.h, window, edges, block + 1, unused
        )
    while q < len(points):
        point = item(points, q)
        start, kink, stop = edges[0, q + 1], edges[1, q + 1], edges[-1, q + 1]
        if is_present(degrees):
            reach, degree = Reach(start, kink, kink + 1, stop), item(degrees, q)
        else:
            reach = Reach(start, kink, kink, stop)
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
        own, origin, span, octets = window_at(window, widths, q), point, 0.0, 0
        if not (is_present(degrees) or (moving and window.gaussian)):
            origin, span, octets = _plan_series(points, q, stop - start, own, moving, target)
        sums = Expansion(origin, degree, octets, moving, own, tables, space)
        work, baseline = sum_window(source, point, reach, sums, channels(target), cover)
        if not work:
            break
        q = _follow(source, points, widths, edges, q, span, work, baseline, sums, target, values)
    return q


def solve_carefully(
    source: Source,
    points: Floats,
    edges: IndexTable,
    window: Window,
    target: Target,
    widths: Widths = FIXED,
    degrees: Indices = _AS_SUPPORTED,
) -> OutFloats:
    """The outputs at sorted points. The tree may be empty if no window is over DIRECT_ROWS.

    `edges` is from `new_edges`, or from `own_edges` for points with their own `widths`. Such
    points may have `degrees`: each is then a site, and is fitted without it at that degree.
    """
    values = np.empty(target.outputs * len(points))
    tables = tables_about_edge(window.inner, window.outer)
    problem = source, points, widths, degrees, edges, window, tables, target, values
    with_covers(partial(_solve_from, *problem), len(points))
    return values
