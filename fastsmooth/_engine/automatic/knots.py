"""A bandwidth at any points, from its values at some knots."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.intervals import (
    BLOCK,
    Intervals,
    intervals_to,
    locate_block,
    slots_for,
)
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import item, put, scratch

_HELD = 3  # Far beyond the knots, a window keeps this many standard deviations of the last one's.


class Knots(NamedTuple):
    """Between two knots, h is a monotone cubic with these four Bernstein coefficients."""

    x: Floats
    coefficients: OutFloats
    deviation: float  # These are the kernel's standard deviation and radius, in units of h.
    radius: float


@helper
def joined(x: Floats, h: Floats, deviation: float, radius: float, space: OutFloats) -> Knots:
    """Return a smooth curve through these values. Each slope is a harmonic mean of two secants."""
    coefficients, last = space[: 4 * len(x) - 2], len(x) - 1
    for k in range(len(x)):
        before = after = 0.0  # These are the slope times the length of the interval on each side.
        if 0 < k < last:
            fall, rise = item(h, k) - item(h, k - 1), item(h, k + 1) - item(h, k)
            left, middle, right = item(x, k - 1) / 2, item(x, k) / 2, item(x, k + 1) / 2
            ratio = (rise / fall) * ((middle - left) / (right - middle))
            if ratio > 0:
                before, after = 2 * fall / (1 + 1 / ratio), 2 * rise / (1 + ratio)
        put(coefficients, 4 * k, item(h, k))
        put(coefficients, 4 * k + 1, item(h, k))
        if k > 0:
            put(coefficients, 4 * k - 1, item(h, k) - before / 3)
        if k < last:
            put(coefficients, 4 * k + 2, item(h, k) + after / 3)
    return Knots(x, coefficients, deviation, radius)


@compiled
def _join(x: Floats, h: Floats, coefficients: OutFloats) -> None:
    joined(x, h, 1.0, 1.0, coefficients)


def join_knots(x: Floats, h: Floats, deviation: float, radius: float) -> Knots:
    _join(x, h, coefficients := np.empty(4 * len(x) - 2))
    return Knots(read_only(x), coefficients, deviation, radius)


@inlined
def _beyond(knots: Knots, h: float, distance: float) -> float:
    """Return the h that weights the last rows much as the end's h does, at this distance from it.

    The variance then keeps growing with the distance. A Gaussian's weights there fall off over
    h²/distance, which stays fixed until the window's edge would pass the rows.
    """
    steady = math.sqrt(h) * math.sqrt(h + distance / knots.deviation)
    reaching = distance / knots.radius + h * min(_HELD * knots.deviation / knots.radius, 1.0)
    return max(steady, reaching)


@inlined
def bandwidth_at(knots: Knots, k: int, x: float) -> float:
    """Return h at a point that has k knots below it."""
    c, last = knots.coefficients, len(knots.x) - 1
    if not 0 < k <= last:
        return _beyond(knots, item(c, len(c) - 1 if k else 0), abs(x - item(knots.x, min(k, last))))
    left, right = item(knots.x, k - 1) / 2, item(knots.x, k) / 2
    per_x, at = 1 / (right - left), 4 * k - 3
    s, t = (right - x / 2) * per_x, (x / 2 - left) * per_x
    h = s * s * (s * item(c, at) + 3 * t * item(c, at + 1))
    return float(h + t * t * (t * item(c, at + 3) + 3 * s * item(c, at + 2)))


@compiled
def _set_bandwidths(
    knots: Knots, intervals: Intervals, points: Floats, most: float, out: OutFloats
) -> None:
    found = scratch(BLOCK, np.int32)
    for start in range(0, len(points), BLOCK):
        locate_block(intervals, points[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(points))):
            x = item(points, i)
            put(out, i, min(bandwidth_at(knots, item(found, i - start), x), most) + 0.0 * x)


def bandwidths_between(knots: Knots, points: Floats, most: float) -> OutFloats:
    """Return h at each point, up to `most`. It is NaN at a point that is not finite."""
    uppers, out = np.append(knots.x, math.inf), np.empty(len(points))
    intervals = intervals_to(uppers, slots_for(len(uppers), len(points)))
    run(
        lambda s: _set_bandwidths(knots, intervals, points[s], most, out[s]), stream_spans(len(out))
    )
    return out
