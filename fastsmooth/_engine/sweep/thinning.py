"""Where sorted points crowd together, solving at a few of them and interpolating the others.

Under the Gaussian the outputs are analytic in x, but for steps where an edge passes a row. Eight
Chebyshev points stand in for a narrow block, and the last two terms of their series show whether
degree 7 follows both. Where it does not, the block is solved point by point.
"""

from collections.abc import Callable

import numpy as np

from fastsmooth._engine.arrays.indices import concatenated_ranges
from fastsmooth._engine.problem import FIT, VARIANCE, Rows, Target, Window
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import item, load, put, scratch, splat, store
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import (
    EPS,
    ROUNDING_OF_Y,
    THINNING_LIMIT,
    THINNING_STEP_FACTOR,
    THINNING_VARIANCE_LIMIT,
    TIED_DISTANCE,
)

_BLOCK = 512  # points
_WIDEST = 0.05  # of h; few wider blocks pass the test
_NARROWEST = 256 * EPS  # of |x|, for the nodes to differ
_LEAST_SHARE = 1 / 4  # of the blocks, to repay copying the others
# From 0 to 1, so that no end is unseen.
_NODES = (1 - np.cos(np.pi * np.arange(LANES) / (LANES - 1))) / 2
_PROBED = np.linspace(0, 1, 9)[:, None]  # rows through a window, whose y span part of its range


def allowed_in_fit(
    sites: Rows, points: Floats, window: Window, target: Target, share: float | Floats
) -> Floats:
    """At most that share of the range of y in each window, in the units of the target."""
    starts, stops = sites.x.searchsorted(points + np.array([[-1], [1]]) * window.radius)
    y = sites.y.take((starts + _PROBED * (stops - starts - 1)).astype(int), mode="clip")
    size = share * np.ptp(y, axis=0) + ROUNDING_OF_Y * np.abs(y).max(axis=0)
    return np.asarray(size * np.float64(target.unit / window.h) ** target.deriv)


@inlined
def _interpolate(nodes: Floats, values: Floats, points: Floats, out: OutFloats) -> float:
    """In Newton's form, with t from 0 to 1. Returns |a_6| + |a_7| of the Chebyshev series."""
    t, c, low = scratch(LANES, np.float64), scratch(LANES, np.float64), item(nodes, 0)
    per_x = 1 / (item(nodes, LANES - 1) - low)
    store(t, 0, (load(nodes, 0) - low) * per_x)
    store(c, 0, load(values, 0))
    for order in range(1, LANES):
        for k in range(LANES - 1, order - 1, -1):
            put(c, k, (item(c, k) - item(c, k - 1)) / (item(t, k) - item(t, k - order)))
    for i in range(0, _BLOCK, LANES):
        place, value = (load(points, i) - low) * per_x, splat(item(c, LANES - 1))
        for k in range(LANES - 2, -1, -1):
            value = value * (place - item(t, k)) + item(c, k)
        store(out, i, value)
    return float(abs(item(c, 6) + item(c, 7) / 2) / 2**11 + abs(item(c, 7)) / 2**13)


@compiled
def _fill_in(
    points: Floats, narrow: Flags, few: Floats, values: Floats, out: OutFloats, errors: OutFloats
) -> None:
    """From the `values` at those `few` points. There is an error for each narrow block."""
    at = count = 0
    for block in range(len(narrow)):
        start = block * _BLOCK
        if narrow[block]:
            put(errors, count, _interpolate(few[at:], values[at:], points[start:], out[start:]))
            at, count = at + LANES, count + 1
            continue
        for i in range(start, min(start + _BLOCK, len(points))):
            put(out, i, item(values, at))
            at += 1


def narrow_blocks(points: Floats, window: Window) -> Flags | None:
    """None if they are too few."""
    if not window.gaussian or len(points) < 4 * _BLOCK:
        return None
    highs = points[_BLOCK - 1 :: _BLOCK]
    halves = highs / 2 - points[::_BLOCK][: len(highs)] / 2
    narrow = (_NARROWEST * np.abs(highs) + 1e-290 < halves) & (halves < _WIDEST / 2 * window.h)
    if np.count_nonzero(narrow) < _LEAST_SHARE * len(narrow):
        return None
    return np.append(narrow, False)  # for the points left over


def _points_of(blocks: Flags, count: int) -> Indices:
    starts = _BLOCK * blocks.nonzero()[0]
    return concatenated_ranges(starts, np.minimum(starts + _BLOCK, count))


def _passes_rows(x: Floats, lows: Floats, highs: Floats, radius: float) -> Flags:
    """Whether an edge may, between the two ends of each block."""
    sides, slack = np.array([-radius, radius]), 2 * TIED_DISTANCE * radius + 8 * EPS * np.abs(highs)
    before, after = x.searchsorted(lows + sides - slack), x.searchsorted(highs + sides + slack)
    return np.asarray((before < after).any(axis=1))


def solve_thinned(
    solve: Callable[[Floats], Floats],
    sites: Rows,
    points: Floats,
    narrow: Flags,
    window: Window,
    target: Target,
) -> OutFloats:
    """What `solve` would give at all the points."""
    starts, n = _BLOCK * narrow.nonzero()[0], len(points)
    lows, highs = points[starts, None], points[starts + _BLOCK - 1, None]
    sizes = np.where(narrow, LANES, _BLOCK)
    sizes[-1] = n % _BLOCK
    is_node, few = narrow.repeat(sizes), np.empty(sizes.sum())
    few[is_node] = np.minimum(lows + _NODES * (highs - lows), highs).ravel()
    few[~is_node] = points[_points_of(~narrow, n)]
    out, errors, rough = np.empty((target.outputs, n)), np.empty(len(starts)), np.zeros_like(narrow)
    strictness = np.where(
        _passes_rows(sites.x, lows, highs, window.radius), THINNING_STEP_FACTOR, 1.0
    )
    for output, values in enumerate(solve(few).reshape(len(out), -1), target.first):
        _fill_in(points, narrow, few, values, out[output - target.first], errors)
        with np.errstate(all="ignore"):
            if output == FIT:
                allowed = allowed_in_fit(
                    sites, lows[:, 0], window, target, strictness * THINNING_LIMIT
                )
            else:
                least = values[is_node].reshape(-1, LANES).min(axis=1)
                allowed = (
                    strictness
                    * least
                    * (THINNING_VARIANCE_LIMIT if output == VARIANCE else THINNING_LIMIT)
                )
        rough[narrow] |= ~((errors <= allowed) & (allowed < np.inf))
    if len(rest := _points_of(rough, n)):
        out[:, rest] = solve(points[rest]).reshape(len(out), -1)
    return out.reshape(-1)
