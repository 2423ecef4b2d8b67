"""The careful method's local sums in a Lagrange basis, as series that serve many nearby points.

Let u be a row's distance from the series' origin and s a point's, both in units of h. The kernel is
then Σ κ_k(u)·m_k(s), and term k of a sum has κ_k in place of K. A point's local sums are those
terms times its multipliers m_k. Terms are kept in octets: vectors of eight consecutive k.

    kernel                      κ_k                               m_k
    Gaussian                    exp(−u²/2)·u^k                    exp(−s²/2)·s^k/k!
    polynomial                  K's coefficient of s^k            s^k
    polynomial, moving radius   (1 − |u|)^k, for each side apart  K's coefficient of that power

If only s = 0 is wanted there are no octets. Each sum is then one vector, with a partial sum over
some of the rows in each lane.

A row's closeness is exp(−u²/2) under the Gaussian, and otherwise 1 − |u|.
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

# The Gaussian needs 24 terms. The tricube's square needs 19, on each side if its radius moves.
_GAUSSIAN_OCTETS, _MOST_OCTETS = 3, 6
_MULTIPLIERS_SIZE = _MOST_OCTETS * LANES
_VALUES_SIZE = BASIS * LANES

# The layout of a channel's work space. First is the basis: L_a is the product over b ≠ a of
# (X − zero_b)·slope_ba. Next is a queue, where rows wait to be added in vectors. Each lies at
# X = base + offset, on side ±1 of the kernel. Last come the sums, as one system for each octet.
QUEUE = 80
_ZEROS, _SLOPES, _BASE = 0, LANES, (1 + BASIS) * LANES
_OFFSET, _SIDE, _W, _WY, _SERIES = (_BASE + k * QUEUE for k in range(1, 6))
_SQUARED_SPACE = _SERIES + _MOST_OCTETS * SUMS_SIZE
SPACE_SIZE = 2 * _SQUARED_SPACE


class Expansion(NamedTuple):
    """The local sums of one window, as series."""

    point: float  # the origin of the series
    degree: int
    octets: int  # 0 if there is no series
    moving: bool  # whether each point has its own radius
    window: Window
    tables: Floats  # from `tables_about_edge`
    space: OutFloats


@inlined
def octets_for(window: Window, moving: bool) -> int:
    """How many octets hold the kernel's series."""
    if window.gaussian:
        return _GAUSSIAN_OCTETS
    return (window.inner * window.outer // LANES + 1) * (1 + moving)


@inlined
def in_channel(sums: Expansion, channel: int) -> Expansion:
    """The sums under K for channel 0, or the sums under K² for channel 1."""
    if not channel:
        return sums
    window = compiled_squared(sums.window)
    octets = octets_for(window, sums.moving) if sums.octets else 0
    tables, space = sums.tables[SQUARED_TABLES:], sums.space[_SQUARED_SPACE:]
    return Expansion(sums.point, sums.degree, octets, sums.moving, window, tables, space)


@inlined
def begin(sums: Expansion, zeros: Vector) -> None:
    """Set the basis that has these zeros, and set all the sums to 0."""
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
def _distance_to_edge(
    base: Vector, side: Vector, point: float, radius: float, small: Vector
) -> Vector:
    """radius − side·(base − point) + small. Knuth's two-sum keeps it accurate as it nears 0."""
    high, low = two_sum(base, splat(-point))
    return (radius - side * high) + (small - side * low)


@inlined
def _set_basis_values(sums: Expansion, base: Vector, offset: Vector, values: OutFloats) -> None:
    """Set each L_a at base + offset. Differences of raw x keep it accurate among near-ties."""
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
    """Add w κ L_a L_b to G_ab, w y κ L_a to T_a, and |w κ L_a²| to the ERROR_SCALE entry a."""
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
def _taylor_terms(sums: Expansion, column: int, v: float) -> Vector:
    """Eight Taylor coefficients of a polynomial kernel about 1 − |u| = v, from `column` on."""
    terms = splat(0.0)
    for j in range(sums.window.inner * sums.window.outer, -1, -1):
        terms = terms * v + load(sums.tables, column + j * TABLE_WIDTH)
    return terms


@inlined
def _add_series(
    sums: Expansion, i: int, values: Floats, k: int, u: float, closeness: float
) -> None:
    """Add row i of the queue to every octet. Its basis values are lane k of `values`."""
    space, window, basis = sums.space, sums.window, scratch(_VALUES_SIZE, np.float64)
    for a in range(0, BASIS * LANES, LANES):
        store(basis, a, item(values, a + k))
    w, wy = splat(item(space, _W + i)), splat(item(space, _WY + i))
    is_right, first, count = item(space, _SIDE + i) > 0, 0, sums.octets
    kappa, ratio = closeness * powers(u), u  # `ratio` is κ_(k + 1)/κ_k.
    if sums.moving:
        first, count = is_right * (count // 2), count // 2
        kappa, ratio = powers(closeness), closeness
    for octet in range(count):
        if not (window.gaussian or sums.moving):
            kappa = _taylor_terms(sums, is_right * TABLE_SIZE + octet * LANES, closeness)
        _add_terms(space, _SERIES + (first + octet) * SUMS_SIZE, sums.degree, basis, w, wy, kappa)
        kappa *= (ratio * ratio * ratio * ratio) * (ratio * ratio * ratio * ratio)


@inlined
def _closeness(
    sums: Expansion, base: Vector, offset: Vector, side: Vector
) -> tuple[Vector, Vector]:
    """The u and the closeness of rows at base + offset."""
    u = ((base - sums.point) + offset) * (1 / sums.window.h)
    if sums.window.gaussian:
        return u, exp(-0.5 * u * u)
    radius, excess = sums.window.radius, sums.window.excess
    distance = _distance_to_edge(base, side, sums.point, radius, excess - side * offset)
    return u, distance * (1 / radius)


@inlined
def _kernel(sums: Expansion, closeness: Vector) -> Vector:
    if sums.window.gaussian:
        return closeness
    kernel = splat(0.0)
    for j in range(sums.window.inner * sums.window.outer, -1, -1):
        kernel = kernel * closeness + item(sums.tables, j * TABLE_WIDTH)
    return kernel


@inlined
def equivalent_kernel(sums: Expansion, x: Vector, c: Floats) -> Vector:
    """K·Σ c_a L_a at x, which is ℓ for a unit weight there. c_a is lane 0 of vector a of `c`."""
    values, polynomial = scratch(_VALUES_SIZE, np.float64), splat(0.0)
    _set_basis_values(sums, x, splat(0.0), values)
    for a in range(0, (sums.degree + 1) * LANES, LANES):
        polynomial += item(c, a) * load(values, a)
    _, closeness = _closeness(sums, x, splat(0.0), where(x < sums.point, -1.0, 1.0))
    return _kernel(sums, closeness) * polynomial


@helper
def flush(sums: Expansion, count: int) -> None:
    """Add the `count` rows that wait in the queue to the sums."""
    space, values = sums.space, scratch(_VALUES_SIZE, np.float64)
    for i in range(0, count, LANES):
        queued = lane_numbers() < count - i
        base = where(queued, load(space, _BASE + i), item(space, _ZEROS))
        offset = where(queued, load(space, _OFFSET + i), 0.0)
        _set_basis_values(sums, base, offset, values)
        u, closeness = _closeness(sums, base, offset, where(queued, load(space, _SIDE + i), 0.0))
        if sums.octets:
            for k in range(min(LANES, count - i)):
                _add_series(sums, i + k, values, k, lane(u, k), lane(closeness, k))
            continue
        w, wy = where(queued, load(space, _W + i), 0.0), where(queued, load(space, _WY + i), 0.0)
        _add_terms(space, _SERIES, sums.degree, values, w, wy, _kernel(sums, closeness))


@inlined
def queue(
    sums: Expansion, count: int, base: float, offset: float, side: float, w: float, wy: float
) -> int:
    """Queue a row or proxy after `count` others, and return count + 1. A negative w drops it."""
    put(sums.space, _BASE + count, base)
    put(sums.space, _OFFSET + count, offset)
    put(sums.space, _SIDE + count, side)
    put(sums.space, _W + count, w)
    put(sums.space, _WY + count, wy)
    return count + 1


@inlined
def _probe(sums: Expansion, point: float, target: Target) -> Vector:
    """The probe, with L_a or its derivative in lane a. The product rule gives each order d_j."""
    d0, d1, d2, d3 = splat(1.0), splat(0.0), splat(0.0), splat(0.0)
    for b in range(sums.degree + 1):
        slope = load(sums.space, _SLOPES + b * LANES)
        is_lane_b = magnitude(lane_numbers() - b) < 0.5  # L_b has no factor for its own zero.
        f = where(is_lane_b, 1.0, (point - item(sums.space, _ZEROS + b)) * slope)
        slope *= target.unit
        d0, d1, d2, d3 = (
            d0 * f,
            d1 * f + d0 * slope,
            d2 * f + 2 * d1 * slope,
            d3 * f + 3 * d2 * slope,
        )
    return (d0, d1, d2, d3)[target.deriv]


@inlined
def _evaluate(sums: Expansion, entry: int, multipliers: Floats) -> float:
    """One local sum at a point: the total of the entry's terms times the point's multipliers."""
    terms = load(sums.space, _SERIES + entry) * load(multipliers, 0)
    for octet in range(1, _MOST_OCTETS):
        if octet < sums.octets:
            at = _SERIES + octet * SUMS_SIZE + entry
            terms += load(sums.space, at) * load(multipliers, octet * LANES)
    return float(total(terms))


@inlined
def _set_moving_multipliers(
    sums: Expansion, point: float, window: Window, multipliers: OutFloats
) -> None:
    """Set the multipliers for a point whose `window` has its own radius.

    A row of closeness v at the origin has closeness stretch·v + shift in that window, with one
    shift for each side. Multiplier k is the coefficient of v^k in the kernel of that closeness.
    """
    first, half, per_x = sums.window, sums.octets // 2, 1 / window.radius
    sides, excess = where(lane_numbers() < 1, -1.0, 1.0), splat(window.excess - first.excess)
    growth = window.radius - first.radius
    shifts = _distance_to_edge(splat(sums.point), sides, point, growth, excess) * per_x
    stretch = first.radius * per_x
    scales, square = powers(stretch), stretch * stretch
    for octet in range(half):
        for side in range(2):
            terms = _taylor_terms(sums, TABLE_SIZE + octet * LANES, lane(shifts, side))
            store(multipliers, (side * half + octet) * LANES, terms * scales)
        scales *= (square * square) * (square * square)


@inlined
def set_lane(
    sums: Expansion, point: float, window: Window, target: Target, system: OutFloats, k: int
) -> None:
    """Set lane k of the system to the probe and the local sums of a point with this window.

    ERROR_SCALE entry a gets the sum of the sizes of G_aa's terms. A caller that wants the doubt
    must turn that into σ_a.
    """
    multipliers, gaussian = scratch(_MULTIPLIERS_SIZE, np.float64), sums.window.gaussian
    sizes = scratch(_MULTIPLIERS_SIZE, np.float64)
    store(multipliers, 0, 1.0)
    if sums.octets and sums.moving:
        _set_moving_multipliers(sums, point, window, multipliers)
    elif sums.octets:
        s = (point - sums.point) / sums.window.h
        terms = powers(s) * (math.exp(-s * s / 2) if gaussian else 1.0)
        for at in range(0, sums.octets * LANES, LANES):
            store(multipliers, at, terms * load(INVERSE_FACTORIALS, at) if gaussian else terms)
            terms *= (s * s * s * s) * (s * s * s * s)
    for at in range(0, max(sums.octets, 1) * LANES, LANES):
        store(sizes, at, magnitude(load(multipliers, at)))
    probe = _probe(sums, point, target)
    for a in range(sums.degree + 1):
        put(system, PROBE + a * LANES + k, lane(probe, a))
        put(system, RESPONSE + a * LANES + k, _evaluate(sums, RESPONSE + a * LANES, multipliers))
        put(system, ERROR_SCALE + a * LANES + k, _evaluate(sums, ERROR_SCALE + a * LANES, sizes))
        for b in range(a, sums.degree + 1):
            put(system, gram(a, b) + k, _evaluate(sums, gram(a, b), multipliers))
