"""The method of last resort: exact in any window, however nearly singular.

A group starts at one point, whose window is summed in a basis picked for it (see `cover`). That
answer needs no guard. The sums are series in x, so the following points only add and drop the rows
that their edges pass. When the guard finds that the basis or the series no longer suits a point, a
new group starts there.
"""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, IndexTable, OutFloats, compiled, helper, inlined
from fastsmooth._engine.cover import Cover, cover_window, new_cover
from fastsmooth._engine.expansions import tables_about_edge
from fastsmooth._engine.lagrange_sums import (
    MOST_OCTETS,
    QUEUE,
    SPACE_SIZE,
    Expansion,
    begin,
    flush,
    queue,
    set_lane,
)
from fastsmooth._engine.problem import EPS, Rows, Target, Window, weight_of
from fastsmooth._engine.simd import (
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
from fastsmooth._engine.solver import (
    BASIS,
    DOUBT,
    DOUBT_LIMIT,
    GENERAL,
    NOISE,
    SYSTEM_SIZE,
    VALUE,
    adds_level,
    solve,
)
from fastsmooth._engine.tree import PLACES, PROXIES, half_width, node_at
from fastsmooth._engine.vector_type import LANES, Vector
from fastsmooth._engine.windows import BLOCK, first_from, new_edges, set_edges, supported_degree

_GAUSSIAN_SPAN = 0.35  # the greatest |s|: 24 terms of exp(u·s) are then exact out to u = 8
_POLYNOMIAL_SPAN = 0.5  # of the radius, which keeps a group's rows within two radii of its points
_MOST_CHANGES = 1 << 13  # rows added and dropped in a group, so that their rounding is at most:
_ROUNDING = 64 * EPS
_USUAL_GROWTH = 16  # of a σ_a within a group, from the kernel's own change

# A series costs about as much as summing afresh for this many points, and needs rows to share.
_SERIES_POINTS, _SERIES_ROWS = 4, 12


@inlined
def _queue_row(
    sites: Rows, i: int, sign: float, side: float, level: float, sums: Expansion, waiting: int
) -> int:
    """Add or drop row i on side −1 or 1 of the kernel, or with side 0 on the side where it lies."""
    x, w = item(sites.x, i), sign * weight_of(sites, i)
    side = side if side else math.copysign(1.0, x - sums.point)
    return queue(sums, waiting, x, 0.0, side, w, w * (item(sites.y, i) - level))


@inlined
def _add_cover(
    sites: Rows, tree: Floats, cover: Cover, count: int, level: float, sums: Expansion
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
            waiting = _queue_row(sites, start, 1.0, 0.0, level, sums, waiting)
            continue
        x, at, shift = item(sites.x, start), node_at(start, size), item(sites.y, start) - level
        width = 2 * half_width(sites.x, start, size)
        side = math.copysign(1.0, item(cover.places, i) - sums.point)
        for k in range(PROXIES):
            w, wy = item(tree, at + k), item(tree, at + PROXIES + k)
            waiting = queue(sums, waiting, x, item(PLACES, k) * width, side, w, wy + w * shift)
        work += PROXIES
    return work


@inlined
def _move_edges(
    sites: Rows, edges: IndexTable, column: int, passed: int, level: float, sums: Expansion
) -> None:
    """Add and drop the rows that the edges pass on their way to this column."""
    pieces, waiting = len(edges) - 1, 0
    for end in range(2 * pieces):  # each piece's right end, then its left
        piece, left = end // 2, end % 2
        edge, side = piece + 1 - left, (pieces - 1) * (2.0 * piece - 1)
        for i in range(edges[edge, column - 1], edges[edge, column]):
            waiting = _queue_row(sites, i, 1.0 - 2 * left, side, level, sums, waiting)
            passed -= 1
            if waiting == QUEUE or not passed:
                flush(sums, waiting)
                waiting = 0


@inlined
def _rows_passed(edges: IndexTable, column: int) -> int:
    count = 0
    for edge in range(len(edges)):
        ends = 2 if 0 < edge < len(edges) - 1 else 1  # the kink ends one piece and starts another
        count += ends * (edges[edge, column] - edges[edge, column - 1])
    return count


@inlined
def _solve_batch(
    system: OutFloats, degree: int, leverage: bool, starts: bool, first_noise: OutFloats
) -> Vector:
    """Returns the doubt. It is raised where rows have come to outweigh the basis's own by far."""
    growth = splat(1.0)
    for a in range(degree + 1):
        noise = root(_ROUNDING * load(system, NOISE + a * LANES))
        store(system, NOISE + a * LANES, noise)
        if starts:
            put(first_noise, a, lane(noise, 0))
        growth = larger(growth, noise * (1 / (_USUAL_GROWTH * item(first_noise, a))))
    solve(system, 1, GENERAL, degree, leverage)
    return load(system, DOUBT) * growth


@helper
def _follow(
    sites: Rows,
    points: Floats,
    edges: IndexTable,
    first: int,
    span: float,
    work: int,
    level: float,
    sums: Expansion,
    target: Target,
    values: OutFloats,
) -> int:
    """Solve the group's first point, and as many after it as pass the guard. Returns the next."""
    system, first_noise = scratch(SYSTEM_SIZE, np.float64), scratch(BASIS, np.float64)
    q, changes, limit = first, 0, math.inf
    while True:
        batch, batch_stop = q, q + min(LANES, q - first + 2)  # so that at most half is wasted
        while q < min(batch_stop, len(points)) and item(points, q) - sums.point <= span:
            passed = _rows_passed(edges, q + 1) if q > first else 0
            if passed:
                changes += passed
                degree = supported_degree(sites.x, edges[0, q + 1], edges[-1, q + 1], target.degree)
                if passed > work or changes > _MOST_CHANGES or degree != sums.degree:
                    break
                _move_edges(sites, edges, q + 1, passed, level, sums)
            set_lane(sums, item(points, q), target, system, q - batch)
            q += 1
        doubt = _solve_batch(system, sums.degree, target.leverage, batch == first, first_noise)
        if batch == first:
            limit = max(DOUBT_LIMIT, 2 * lane(doubt, 0))
        for k in range(batch, q):
            if k > first and not lane(doubt, k - batch) <= limit:
                return k
            put(values, k, item(system, VALUE + k - batch) + (level if adds_level(target) else 0.0))
        if q < batch_stop:
            return q


@inlined
def _plan_series(points: Floats, q: int, rows: int, window: Window) -> tuple[float, float, int]:
    """For a group that starts at point q: the series' origin, how far past it, and its octets."""
    point, ahead = item(points, q), q + _SERIES_POINTS - 1
    if window.gaussian:  # it has no edge to keep close to, so the series may serve both sides
        span, octets = _GAUSSIAN_SPAN * window.h, MOST_OCTETS
        middle = max(first_from(points, q, len(points), point + span) - 1, q)
        origin = item(points, middle)
    else:
        span, octets = _POLYNOMIAL_SPAN * window.radius, window.inner * window.outer // LANES + 1
        origin = point
    if (
        rows < _SERIES_ROWS
        or ahead >= len(points)
        or item(points, ahead) - origin > span
        or item(points, ahead) == point
    ):
        return point, 0.0, 0
    return origin, span, octets


@compiled
def _solve_from(
    sites: Rows,
    tree: Floats,
    points: Floats,
    edges: IndexTable,
    q: int,
    window: Window,
    tables: Floats,
    target: Target,
    cover: Cover,
    values: OutFloats,
) -> int:
    """Solve from point q on. Returns where it stopped: early, if the cover is too small."""
    space, picks = scratch(SPACE_SIZE, np.float64), scratch(BASIS, np.int64)
    for block in range(0, len(points), BLOCK):
        set_edges(sites.x, points[block : block + BLOCK], window, edges, block + 1)
    while q < len(points):
        point = item(points, q)
        start, kink, stop = edges[0, q + 1], edges[1, q + 1], edges[-1, q + 1]
        degree = supported_degree(sites.x, start, stop, target.degree)
        if degree < target.deriv:
            put(values, q, math.nan)
            q += 1
            continue
        count = cover_window(sites, tree, point, start, kink, stop, window, degree, cover, picks)
        if count > len(cover.starts):
            break
        origin, span, octets = _plan_series(points, q, stop - start, window)
        sums, zeros = Expansion(origin, degree, octets, window, tables, space), splat(0.0)
        for a in range(degree + 1):
            zeros = where(lane_numbers() < a, zeros, item(cover.places, item(picks, a)))
        begin(sums, zeros)
        level = item(sites.y, item(cover.starts, item(picks, 0)))
        work = _add_cover(sites, tree, cover, count, level, sums)
        q = _follow(sites, points, edges, q, span, work, level, sums, target, values)
    return q


def solve_carefully(
    sites: Rows, tree: Floats, points: Floats, window: Window, target: Target
) -> OutFloats:
    """The values at sorted points. The tree may be empty if no window is over DIRECT_ROWS."""
    tables, edges = tables_about_edge(window.inner, window.outer), new_edges(window, len(points))
    values, done, capacity = np.empty(len(points)), 0, 1 << 10
    while done < len(points):
        done = _solve_from(
            sites, tree, points, edges, done, window, tables, target, new_cover(capacity), values
        )
        capacity *= 8
    return values
