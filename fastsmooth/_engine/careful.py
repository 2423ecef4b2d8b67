"""The method of last resort: exact in any window, however nearly singular.

A group starts at one point, whose window is summed in a basis picked for it (see `cover`). That
answer needs no guard. The kernel is expanded in the distance s from that point,

    K(X − x) = Σ κ_k(X) s^k,

so the following points only add and drop the rows that their edges pass. When the guard finds
that the basis or the expansion no longer suits a point, a new group starts there.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    compiled,
    helper,
    inlined,
)
from fastsmooth._engine.cover import Cover, cover_window, new_cover
from fastsmooth._engine.expansions import (
    INVERSE_FACTORIALS,
    TABLE_SIZE,
    TABLE_WIDTH,
    tables_about_edge,
)
from fastsmooth._engine.problem import EPS, Rows, Target, Window
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    accumulate,
    item,
    lane,
    lane_numbers,
    load,
    magnitude,
    powers,
    put,
    root,
    scratch,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.solver import (
    BASIS,
    DOUBT_LIMIT,
    NOISE,
    VALUE,
    DOUBT,
    GENERAL,
    PROBE,
    RESPONSE,
    SYSTEM_SIZE,
    adds_level,
    gram,
    solve,
)
from fastsmooth._engine.tree import PLACES, PROXIES, half_width, node_at
from fastsmooth._engine.windows import supported_degree

_OCTETS = 3  # of κ_k at most
_OCTETS_SIZE = _OCTETS * LANES
_SERIES_SIZE = _OCTETS * SYSTEM_SIZE  # for each octet, a system whose lanes are k
_GAUSSIAN_SPAN = 0.3  # the greatest s: 24 terms of exp(u·s) are then exact out to u = 8
_POLYNOMIAL_SPAN = 0.5  # of the radius, which keeps a group's rows within two radii of its points
_MOST_CHANGES = 1 << 13  # rows added and dropped in a group, so that their rounding is at most:
_ROUNDING = 64 * EPS
_SHARED_ROWS = 12  # in a shorter window, the next point is cheaper to sum afresh

# L_a is the product over b of (X − zero_b)·slope_ba + δ_ab, with a across the lanes.
_ZEROS, _SLOPES = 0, LANES
_BASIS_SIZE = _SLOPES + BASIS * LANES


class Group(NamedTuple):
    point: float
    level: float
    degree: int
    octets: int


@inlined
def _set_basis(cover: Cover, picks: Indices, degree: int, basis: OutFloats) -> None:
    zeros = splat(0.0)
    for a in range(degree + 1):
        zeros = where(lane_numbers() < a, zeros, item(cover.places, item(picks, a)))
    store(basis, _ZEROS, zeros)
    for b in range(degree + 1):
        gaps = zeros - item(basis, _ZEROS + b)
        store(basis, _SLOPES + b * LANES, where(magnitude(gaps) <= 0.0, 0.0, 1.0 / gaps))


@inlined
def _factor(basis: Floats, b: int, x: float, offset: float) -> Vector:
    """Factor b of every L_a at x + offset. Differences of raw x keep near-ties accurate."""
    distance = (x - item(basis, _ZEROS + b)) + offset
    return where(
        magnitude(lane_numbers() - b) < 0.5, 1.0, distance * load(basis, _SLOPES + b * LANES)
    )


@inlined
def _distance_to_edge(x: float, offset: float, point: float, side: float, radius: float) -> float:
    """1 − side·u at x + offset, to full relative accuracy: x − point is formed by a two-sum."""
    high = x - point
    part = high - x
    low = (x - (high - part)) - (point + part)
    return ((radius - side * high) - side * (low + offset)) / radius


@helper
def _add(
    x: float,
    offset: float,
    w: float,
    wy: float,
    right: bool,
    group: Group,
    window: Window,
    tables: Floats,
    basis: Floats,
    series: OutFloats,
) -> None:
    """Add a row or a proxy at x + offset, on the given side of the kernel. A negative w drops it."""
    values = scratch(LANES, np.float64)
    product = splat(1.0)
    for b in range(group.degree + 1):
        product *= _factor(basis, b, x, offset)
    store(values, 0, product)
    u = ((x - group.point) + offset) / window.h
    v = _distance_to_edge(x, offset, group.point, 1.0 if right else -1.0, window.radius)
    kappa = math.exp(-u * u / 2) * powers(u) if window.gaussian else splat(0.0)
    for octet in range(group.octets):
        if not window.gaussian:
            kappa = splat(0.0)
            for j in range(window.inner * window.outer, -1, -1):
                kappa = kappa * v + load(
                    tables, right * TABLE_SIZE + j * TABLE_WIDTH + octet * LANES
                )
        at = octet * SYSTEM_SIZE
        for a in range(BASIS):
            if a <= group.degree:
                term = item(values, a) * kappa
                accumulate(series, at + RESPONSE + a * LANES, wy * term)
                term *= w
                accumulate(series, at + NOISE + a * LANES, magnitude(item(values, a) * term))
                for b in range(a, BASIS):
                    if b <= group.degree:
                        accumulate(series, at + gram(a, b), item(values, b) * term)
        kappa *= (u * u * u * u) * (u * u * u * u)


@helper
def _add_rows(
    sites: Rows,
    start: int,
    stop: int,
    sign: float,
    side: int,
    group: Group,
    window: Window,
    tables: Floats,
    basis: Floats,
    series: OutFloats,
) -> None:
    """Add or drop rows on side −1 or 1 of the kernel, or with side 0 on the side where they lie."""
    for i in range(start, stop):
        x, w = item(sites.x, i), sign * (item(sites.w, i) if len(sites.w) else 1.0)
        right = side > 0 if side else x >= group.point
        _add(
            x,
            0.0,
            w,
            w * (item(sites.y, i) - group.level),
            right,
            group,
            window,
            tables,
            basis,
            series,
        )


@inlined
def _add_cover(
    sites: Rows,
    tree: Floats,
    cover: Cover,
    count: int,
    group: Group,
    window: Window,
    tables: Floats,
    basis: Floats,
    series: OutFloats,
) -> int:
    """Start the series from a cover. Returns the number of rows and proxies that took."""
    for at in range(0, group.octets * SYSTEM_SIZE, SYSTEM_SIZE):
        for a in range(group.degree + 1):
            store(series, at + RESPONSE + a * LANES, 0.0)
            store(series, at + NOISE + a * LANES, 0.0)
            for b in range(a, group.degree + 1):
                store(series, at + gram(a, b), 0.0)
    work = count
    for i in range(count):
        start, size = item(cover.starts, i), item(cover.sizes, i)
        if size == 1:
            _add_rows(sites, start, start + 1, 1.0, 0, group, window, tables, basis, series)
            continue
        x, at, shift = (
            item(sites.x, start),
            node_at(start, size),
            item(sites.y, start) - group.level,
        )
        width, right = 2 * half_width(sites.x, start, size), item(cover.places, i) >= group.point
        for k in range(PROXIES):
            w, wy = item(tree, at + k), item(tree, at + PROXIES + k)
            _add(
                x,
                item(PLACES, k) * width,
                w,
                wy + w * shift,
                right,
                group,
                window,
                tables,
                basis,
                series,
            )
        work += PROXIES
    return work


@inlined
def _at_point(series: Floats, entry: int, weights: Floats, octets: int) -> float:
    terms = splat(0.0)
    for octet in range(octets):
        terms += load(series, octet * SYSTEM_SIZE + entry) * load(weights, octet * LANES)
    return float(total(terms))


@inlined
def _set_lane(
    point: float,
    group: Group,
    window: Window,
    basis: Floats,
    series: Floats,
    deriv: int,
    system: OutFloats,
    k: int,
) -> None:
    """Set lane k of the system from the series, with σ_a² in place of σ_a."""
    weights = scratch(_OCTETS_SIZE, np.float64)
    s = (point - group.point) / window.h
    terms = powers(s) * (math.exp(-s * s / 2) if window.gaussian else 1.0)
    for at in range(0, group.octets * LANES, LANES):
        store(weights, at, terms * load(INVERSE_FACTORIALS, at) if window.gaussian else terms)
        terms *= (s * s * s * s) * (s * s * s * s)
    d0, d1, d2, d3 = splat(1.0), splat(0.0), splat(0.0), splat(0.0)  # L_a and its derivatives
    for b in range(group.degree + 1):
        f, slope = _factor(basis, b, point, 0.0), load(basis, _SLOPES + b * LANES)
        d0, d1, d2, d3 = (
            d0 * f,
            d1 * f + d0 * slope,
            d2 * f + 2 * d1 * slope,
            d3 * f + 3 * d2 * slope,
        )
    probe = (d0, d1, d2, d3)[deriv]
    for a in range(group.degree + 1):
        put(system, PROBE + a * LANES + k, lane(probe, a))
        for entry in RESPONSE + a * LANES, NOISE + a * LANES:
            put(system, entry + k, _at_point(series, entry, weights, group.octets))
        for b in range(a, group.degree + 1):
            put(system, gram(a, b) + k, _at_point(series, gram(a, b), weights, group.octets))


@inlined
def _changes(edges: IndexTable, q: int) -> int:
    """How many rows the edges pass between point q − 1 and point q."""
    count = 0
    for edge in range(len(edges)):
        count += edges[edge, q] - edges[edge, q - 1]
    return count


@helper
def _follow(
    sites: Rows,
    points: Floats,
    edges: IndexTable,
    first: int,
    span: float,
    work: int,
    group: Group,
    window: Window,
    tables: Floats,
    basis: Floats,
    series: OutFloats,
    target: Target,
    values: OutFloats,
) -> int:
    """Solve the group's first point, and as many after it as pass the guard. Returns the next."""
    system = scratch(SYSTEM_SIZE, np.float64)
    pieces, q, changes, limit = len(edges) - 1, first, 0, math.inf
    while True:
        batch = q
        while q < min(batch + min(LANES, batch - first + 2), len(points)):  # wastes at most half
            if q > first:
                step = _changes(edges, q)
                changes += step
                if item(points, q) - group.point > span or step > work or changes > _MOST_CHANGES:
                    break
                if (
                    step
                    and supported_degree(sites.x, edges[0, q], edges[pieces, q], target.degree)
                    != group.degree
                ):
                    break
                for end in range(
                    2 * pieces if step else 0
                ):  # each piece's right end, then its left
                    piece, left = end // 2, end % 2
                    edge, side = piece + 1 - left, (pieces - 1) * (2 * piece - 1)
                    _add_rows(
                        sites,
                        edges[edge, q - 1],
                        edges[edge, q],
                        1.0 - 2 * left,
                        side,
                        group,
                        window,
                        tables,
                        basis,
                        series,
                    )
            _set_lane(
                item(points, q), group, window, basis, series, target.deriv, system, q - batch
            )
            q += 1
        for a in range(group.degree + 1):
            store(system, NOISE + a * LANES, root(_ROUNDING * load(system, NOISE + a * LANES)))
        solve(system, 1, GENERAL, group.degree, target.leverage)
        value, doubt = load(system, VALUE), load(system, DOUBT)
        if batch == first:
            limit = max(DOUBT_LIMIT, 2 * lane(doubt, 0))
        for k in range(batch, q):
            if k > first and not lane(doubt, k - batch) <= limit:
                return k
            put(values, k, lane(value, k - batch) + (group.level if adds_level(target) else 0.0))
        if q < batch + min(LANES, batch - first + 2):
            return q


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
    series, basis = scratch(_SERIES_SIZE, np.float64), scratch(_BASIS_SIZE, np.float64)
    picks = scratch(BASIS, np.int64)
    pieces = len(edges) - 1
    while q < len(points):
        point, start, stop = item(points, q), edges[0, q], edges[pieces, q]
        degree = supported_degree(sites.x, start, stop, target.degree)
        if degree < target.deriv:
            put(values, q, math.nan)
            q += 1
            continue
        count = cover_window(
            sites, tree, point, start, edges[1, q], stop, window, degree, cover, picks
        )
        if count > len(cover.starts):
            break
        span = _GAUSSIAN_SPAN * window.h if window.gaussian else _POLYNOMIAL_SPAN * window.radius
        octets = _OCTETS if window.gaussian else window.inner * window.outer // LANES + 1
        if (
            stop - start < _SHARED_ROWS
            or q + 1 == len(points)
            or item(points, q + 1) - point > span
        ):
            span, octets = 0.0, 1
        group = Group(point, item(sites.y, item(cover.starts, item(picks, 0))), degree, octets)
        _set_basis(cover, picks, degree, basis)
        work = _add_cover(sites, tree, cover, count, group, window, tables, basis, series)
        q = _follow(
            sites,
            points,
            edges,
            q,
            span,
            work,
            group,
            window,
            tables,
            basis,
            series,
            target,
            values,
        )
    return q


def solve_carefully(
    sites: Rows, tree: Floats, points: Floats, edges: IndexTable, window: Window, target: Target
) -> OutFloats:
    """The values at sorted points. The tree may be empty if no window is over DIRECT_ROWS."""
    tables, values = tables_about_edge(window.inner, window.outer), np.empty(len(points))
    done, capacity = 0, 1 << 10
    while done < len(points):
        done = _solve_from(
            sites, tree, points, edges, done, window, tables, target, new_cover(capacity), values
        )
        capacity *= 8
    return values
