"""Local sums in a Lagrange basis, as series in the distance s from one point.

With K(X − x) = Σ κ_k(X) s^k, lane k of each entry holds the sum with κ_k in place of K, in as
many octets of lanes as the kernel needs. Where only s = 0 is wanted there are no octets, and the
lanes share out the rows instead.

Where the radius moves too, the two edges move independently. Lane j then holds the sum with v^j in
place of K, for v = 1 − |u| at the first point, and each side has octets of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import BASIS, Target, Window, compiled_squared
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.double_double import two_sum
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    lane,
    lane_numbers,
    load,
    magnitude,
    powers,
    put,
    scratch,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import (
    INVERSE_FACTORIALS,
    SQUARED_TABLES,
    TABLE_SIZE,
    TABLE_WIDTH,
    exp,
)
from fastsmooth._engine.solving.solver import ERROR_SCALE, PROBE, RESPONSE, SUMS_SIZE, gram

_GAUSSIAN_OCTETS, _MOST_OCTETS = 3, 6
_WEIGHTS_SIZE = _MOST_OCTETS * LANES
_VALUES_SIZE = BASIS * LANES

# The work space. L_a is the product over b ≠ a of (X − zero_b)·slope_ba. Rows wait in a queue, at
# X = base + offset and on side ±1 of the kernel, until there are enough to add in vectors.
QUEUE = 80
_ZEROS, _SLOPES, _BASE = 0, LANES, (1 + BASIS) * LANES
_OFFSET, _SIDE, _W, _WY, _SERIES = (_BASE + k * QUEUE for k in range(1, 6))
_SQUARED_SPACE = _SERIES + _MOST_OCTETS * SUMS_SIZE
SPACE_SIZE = 2 * _SQUARED_SPACE


class Expansion(NamedTuple):
    point: float
    degree: int
    octets: int
    moving: bool
    window: Window
    tables: Floats
    space: OutFloats


@inlined
def octets_for(window: Window, moving: bool) -> int:
    """How many hold the kernel's series."""
    if window.gaussian:
        return _GAUSSIAN_OCTETS
    return (window.inner * window.outer // LANES + 1) * (1 + moving)


@inlined
def in_channel(sums: Expansion, channel: int) -> Expansion:
    """The sums themselves for channel 0, and their twin under K² for channel 1."""
    if not channel:
        return sums
    own = compiled_squared(sums.window)
    octets = octets_for(own, sums.moving) if sums.octets else 0
    tables, space = sums.tables[SQUARED_TABLES:], sums.space[_SQUARED_SPACE:]
    return Expansion(sums.point, sums.degree, octets, sums.moving, own, tables, space)


@inlined
def begin(sums: Expansion, zeros: Vector) -> None:
    """Start empty sums, in the basis with these zeros."""
    store(sums.space, _ZEROS, zeros)
    for b in range(sums.degree + 1):
        gaps = zeros - lane(zeros, b)
        store(sums.space, _SLOPES + b * LANES, where(magnitude(gaps) <= 0.0, 0.0, 1.0 / gaps))
    for at in range(_SERIES, _SERIES + max(sums.octets, 1) * SUMS_SIZE, SUMS_SIZE):
        for a in range(sums.degree + 1):
            store(sums.space, at + RESPONSE + a * LANES, 0.0)
            store(sums.space, at + ERROR_SCALE + a * LANES, 0.0)
            for b in range(a, sums.degree + 1):
                store(sums.space, at + gram(a, b), 0.0)


@inlined
def basis_zero(sums: Expansion, a: int) -> float:
    """The x at which L_a is 1 and the others are 0."""
    return float(item(sums.space, _ZEROS + a))


@inlined
def _margin(base: Vector, side: Vector, point: float, radius: float, small: Vector) -> Vector:
    """radius − side·(base − point) + small, to full relative accuracy by a two-sum."""
    high, low = two_sum(base, splat(-point))
    return (radius - side * high) + (small - side * low)


@inlined
def _set_basis_values(sums: Expansion, base: Vector, offset: Vector, values: OutFloats) -> None:
    """Differences of raw x keep the basis accurate among near-ties."""
    for a in range(sums.degree + 1):
        value = splat(1.0)
        for b in range(sums.degree + 1):
            if b != a:
                distance = (base - item(sums.space, _ZEROS + b)) + offset
                value *= distance * item(sums.space, _SLOPES + b * LANES + a)
        store(values, a * LANES, value)


@inlined
def _add_terms(
    space: OutFloats, at: int, degree: int, values: Floats, w: Vector, wy: Vector, kappa: Vector
) -> None:
    for a in range(BASIS):
        if a <= degree:
            value = load(values, a * LANES)
            term = w * kappa * value
            accumulate(space, at + RESPONSE + a * LANES, wy * kappa * value)
            accumulate(space, at + ERROR_SCALE + a * LANES, magnitude(term * value))
            for b in range(a, BASIS):
                if b <= degree:
                    accumulate(space, at + gram(a, b), term * load(values, b * LANES))


@inlined
def _shifted(sums: Expansion, column: int, v: float) -> Vector:
    """Eight coefficients of a polynomial kernel about 1 − |u| = v, from that column of a table."""
    terms = splat(0.0)
    for j in range(sums.window.inner * sums.window.outer, -1, -1):
        terms = terms * v + load(sums.tables, column + j * TABLE_WIDTH)
    return terms


@inlined
def _add_series(sums: Expansion, i: int, values: Floats, k: int, u: float, shape: float) -> None:
    """Add row i of the queue, which is lane k of `values`. `shape` is exp(−u²/2), or 1 − |u|."""
    space, window, own = sums.space, sums.window, scratch(_VALUES_SIZE, np.float64)
    for a in range(0, BASIS * LANES, LANES):
        store(own, a, item(values, a + k))
    w, wy = splat(item(space, _W + i)), splat(item(space, _WY + i))
    is_right, first, count, kappa = item(space, _SIDE + i) > 0, 0, sums.octets, shape * powers(u)
    if sums.moving:
        first, count, kappa, u = is_right * (count // 2), count // 2, powers(shape), shape
    for octet in range(count):
        if not (window.gaussian or sums.moving):
            kappa = _shifted(sums, is_right * TABLE_SIZE + octet * LANES, shape)
        _add_terms(space, _SERIES + (first + octet) * SUMS_SIZE, sums.degree, own, w, wy, kappa)
        kappa *= (u * u * u * u) * (u * u * u * u)


@inlined
def _shape(sums: Expansion, base: Vector, offset: Vector, side: Vector) -> tuple[Vector, Vector]:
    """u, and exp(−u²/2) or 1 − |u|."""
    u = ((base - sums.point) + offset) * (1 / sums.window.h)
    if sums.window.gaussian:
        return u, exp(-0.5 * u * u)
    radius, excess = sums.window.radius, sums.window.excess
    return u, _margin(base, side, sums.point, radius, excess - side * offset) * (1 / radius)


@inlined
def _kernel(sums: Expansion, shape: Vector) -> Vector:
    if sums.window.gaussian:
        return shape
    kernel = splat(0.0)
    for j in range(sums.window.inner * sums.window.outer, -1, -1):
        kernel = kernel * shape + item(sums.tables, j * TABLE_WIDTH)
    return kernel


@inlined
def equivalent_kernel(sums: Expansion, x: Vector, c: Floats) -> Vector:
    """K Σ c_a L_a at x, with c from the first lane of each of its vectors."""
    values, polynomial = scratch(_VALUES_SIZE, np.float64), splat(0.0)
    _set_basis_values(sums, x, splat(0.0), values)
    for a in range(0, (sums.degree + 1) * LANES, LANES):
        polynomial += item(c, a) * load(values, a)
    _, shape = _shape(sums, x, splat(0.0), where(x < sums.point, -1.0, 1.0))
    return _kernel(sums, shape) * polynomial


@helper
def flush(sums: Expansion, count: int) -> None:
    """Add the rows that wait in the queue."""
    space, values = sums.space, scratch(_VALUES_SIZE, np.float64)
    for i in range(0, count, LANES):
        queued = lane_numbers() < count - i
        base = where(queued, load(space, _BASE + i), item(space, _ZEROS))
        offset = where(queued, load(space, _OFFSET + i), 0.0)
        _set_basis_values(sums, base, offset, values)
        u, shape = _shape(sums, base, offset, where(queued, load(space, _SIDE + i), 0.0))
        if sums.octets:
            for k in range(min(LANES, count - i)):
                _add_series(sums, i + k, values, k, lane(u, k), lane(shape, k))
            continue
        w, wy = where(queued, load(space, _W + i), 0.0), where(queued, load(space, _WY + i), 0.0)
        _add_terms(space, _SERIES, sums.degree, values, w, wy, _kernel(sums, shape))


@inlined
def queue(
    sums: Expansion, count: int, base: float, offset: float, side: float, w: float, wy: float
) -> int:
    """Queue a row or a proxy after `count` others, and count it. A negative w drops it."""
    put(sums.space, _BASE + count, base)
    put(sums.space, _OFFSET + count, offset)
    put(sums.space, _SIDE + count, side)
    put(sums.space, _W + count, w)
    put(sums.space, _WY + count, wy)
    return count + 1


@inlined
def _probe(sums: Expansion, point: float, target: Target) -> Vector:
    """Lane a is L_a, or a derivative of it, by the product rule."""
    d0, d1, d2, d3 = splat(1.0), splat(0.0), splat(0.0), splat(0.0)
    for b in range(sums.degree + 1):
        slope = load(sums.space, _SLOPES + b * LANES)
        f = where(
            magnitude(lane_numbers() - b) < 0.5, 1.0, (point - item(sums.space, _ZEROS + b)) * slope
        )
        slope *= target.unit
        d0, d1, d2, d3 = (
            d0 * f,
            d1 * f + d0 * slope,
            d2 * f + 2 * d1 * slope,
            d3 * f + 3 * d2 * slope,
        )
    return (d0, d1, d2, d3)[target.deriv]


@inlined
def _summed(sums: Expansion, entry: int, weights: Floats) -> float:
    terms = load(sums.space, _SERIES + entry) * load(weights, 0)
    for octet in range(1, _MOST_OCTETS):
        if octet < sums.octets:
            terms += load(sums.space, _SERIES + octet * SUMS_SIZE + entry) * load(
                weights, octet * LANES
            )
    return float(total(terms))


@inlined
def _set_moving_weights(sums: Expansion, point: float, own: Window, weights: OutFloats) -> None:
    """In the point's own window, 1 − |u| is stretch·v + shift on either side."""
    first, half, per_x = sums.window, sums.octets // 2, 1 / own.radius
    sides, excess = where(lane_numbers() < 1, -1.0, 1.0), splat(own.excess - first.excess)
    shifts = _margin(splat(sums.point), sides, point, own.radius - first.radius, excess) * per_x
    stretch = first.radius * per_x
    scales, square = powers(stretch), stretch * stretch
    for octet in range(half):
        for side in range(2):
            terms = _shifted(sums, TABLE_SIZE + octet * LANES, lane(shifts, side))
            store(weights, (side * half + octet) * LANES, terms * scales)
        scales *= (square * square) * (square * square)


@inlined
def set_lane(
    sums: Expansion, point: float, own: Window, target: Target, system: OutFloats, k: int
) -> None:
    """Set lane k of the system for a point. Its error_scale is the sum of the sizes of G_aa's terms."""
    weights, gaussian = scratch(_WEIGHTS_SIZE, np.float64), sums.window.gaussian
    sizes = scratch(_WEIGHTS_SIZE, np.float64)
    store(weights, 0, 1.0)
    if sums.octets and sums.moving:
        _set_moving_weights(sums, point, own, weights)
    elif sums.octets:
        s = (point - sums.point) / sums.window.h
        terms = powers(s) * (math.exp(-s * s / 2) if gaussian else 1.0)
        for at in range(0, sums.octets * LANES, LANES):
            store(weights, at, terms * load(INVERSE_FACTORIALS, at) if gaussian else terms)
            terms *= (s * s * s * s) * (s * s * s * s)
    for at in range(0, max(sums.octets, 1) * LANES, LANES):
        store(sizes, at, magnitude(load(weights, at)))
    probe = _probe(sums, point, target)
    for a in range(sums.degree + 1):
        put(system, PROBE + a * LANES + k, lane(probe, a))
        put(system, RESPONSE + a * LANES + k, _summed(sums, RESPONSE + a * LANES, weights))
        put(system, ERROR_SCALE + a * LANES + k, _summed(sums, ERROR_SCALE + a * LANES, sizes))
        for b in range(a, sums.degree + 1):
            put(system, gram(a, b) + k, _summed(sums, gram(a, b), weights))
