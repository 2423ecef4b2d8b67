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
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import item, put, scratch

_HELD = 3  # Far beyond the knots, a window keeps this many standard deviations of the last one's.


class Knots(NamedTuple):
    """Between two knots, h is a monotone cubic with these four Bernstein coefficients."""

    x: Floats
    coefficients: Floats
    deviation: float  # These are the kernel's standard deviation and radius, in units of h.
    radius: float


def join_knots(x: Floats, h: Floats, deviation: float, radius: float) -> Knots:
    """Return a smooth curve through these values. Each slope is a harmonic mean of two secants."""
    halves, rises = x[1:] / 2 - x[:-1] / 2, np.diff(h)
    after, before = np.zeros((2, len(rises)))  # These are the slopes times each interval's length.
    with np.errstate(all="ignore"):
        ratios = (rises[1:] / rises[:-1]) * (halves[:-1] / halves[1:])
        after[1:] = np.where(ratios > 0, 2 * rises[1:] / (1 + ratios), 0.0)
        before[:-1] = np.where(ratios > 0, 2 * rises[:-1] / (1 + 1 / ratios), 0.0)
    inner = np.column_stack([h[:-1], h[:-1] + after / 3, h[1:] - before / 3, h[1:]])
    return Knots(
        read_only(x), read_only(np.concatenate([h[:1], inner.ravel(), h[-1:]])), deviation, radius
    )


@inlined
def _beyond(knots: Knots, h: float, distance: float) -> float:
    """Return the h that weights the last rows much as the end's h does, at this distance from it.

    The variance then keeps growing with the distance. A Gaussian's weights there fall off over
    h²/distance, which stays fixed until the window's edge would pass the rows.
    """
    steady = math.sqrt(h) * math.sqrt(h + distance / knots.deviation)
    reaching = distance / knots.radius + h * min(_HELD * knots.deviation / knots.radius, 1.0)
    return max(steady, reaching)


@compiled
def _set_bandwidths(
    knots: Knots, intervals: Intervals, points: Floats, most: float, out: OutFloats
) -> None:
    found, c, last = scratch(BLOCK, np.int32), knots.coefficients, len(knots.x) - 1
    for start in range(0, len(points), BLOCK):
        locate_block(intervals, points[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(points))):
            x, k = item(points, i), item(found, i - start)
            if 0 < k <= last:
                left, right = item(knots.x, k - 1) / 2, item(knots.x, k) / 2
                per_x, at = 1 / (right - left), 4 * k - 3
                s, t = (right - x / 2) * per_x, (x / 2 - left) * per_x
                h = s * s * (s * item(c, at) + 3 * t * item(c, at + 1))
                h += t * t * (t * item(c, at + 3) + 3 * s * item(c, at + 2))
            else:
                end = min(k, last)
                h = _beyond(knots, item(c, len(c) - 1 if k else 0), abs(x - item(knots.x, end)))
            put(out, i, min(h, most) + 0.0 * x)


def bandwidths_between(knots: Knots, points: Floats, most: float) -> OutFloats:
    """Return h at each point, up to `most`. It is NaN at a point that is not finite."""
    uppers, out = np.append(knots.x, math.inf), np.empty(len(points))
    intervals = intervals_to(uppers, slots_for(len(uppers), len(points)))
    run(
        lambda s: _set_bandwidths(knots, intervals, points[s], most, out[s]), stream_spans(len(out))
    )
    return out
