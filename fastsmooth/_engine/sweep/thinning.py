"""Thinning: where sorted points crowd together, solve at a few places and interpolate the rest.

Under the Gaussian the outputs are analytic in x, but for steps where an edge passes a row. The
points are cut into blocks. In a narrow block, the outputs are found at eight Chebyshev nodes, and
the last two terms of their series show whether degree 7 follows the curve and its steps. A block
that is not narrow, or that fails this test, is solved point by point.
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

_BLOCK = 512  # points, which makes the cost of the eight nodes small beside that of interpolating
_WIDEST = 0.05  # Few blocks that are wider than this share of h pass the test.
_NARROWEST = 256 * EPS  # Half a block is wider than this share of |x|, so that its nodes differ.
_LEAST_HALF_WIDTH = 1e-290  # This keeps the reciprocal of a block's width finite.
_LEAST_SHARE = 1 / 4  # Unless this share of the blocks is narrow, copying the rest does not pay.
# Chebyshev nodes of the second kind include both ends, so no step near an end is unseen.
_NODES = (1 - np.cos(np.pi * np.arange(LANES) / (LANES - 1))) / 2
_SAMPLED = np.linspace(0, 1, 9)[:, None]  # Rows this far through a window sample its range of y.


def allowed_error(
    sites: Rows, points: Floats, window: Window, target: Target, share: float | Floats
) -> Floats:
    """The error that a fit may have at each point, in the units of the target.

    That is `share` of the range of y in the window, plus the rounding of y. The range is taken from
    a sample of the rows, which can only make the allowance smaller.
    """
    starts, stops = sites.x.searchsorted(points + np.array([[-1], [1]]) * window.radius)
    y = sites.y.take((starts + _SAMPLED * (stops - starts - 1)).astype(int), mode="clip")
    size = share * np.ptp(y, axis=0) + ROUNDING_OF_Y * np.abs(y).max(axis=0)
    return np.asarray(size * np.float64(target.unit / window.h) ** target.deriv)


@inlined
def _interpolate(nodes: Floats, values: Floats, points: Floats, out: OutFloats) -> float:
    """Interpolate a block of points from the values at its eight nodes, and estimate the error.

    The polynomial is in Newton's form, with divided differences c and with t from 0 to 1. The
    estimate is |a_6| + |a_7|, the size of the last two terms of its Chebyshev series.
    """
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
    points: Floats,
    narrow: Flags,
    thinned: Floats,
    values: Floats,
    out: OutFloats,
    errors: OutFloats,
) -> None:
    """Set `out` at all the points from the `values` at the thinned ones.

    Narrow blocks are interpolated, and each gets an entry of `errors`. The others are copied.
    """
    at = count = 0
    for block in range(len(narrow)):
        start = block * _BLOCK
        if narrow[block]:
            put(errors, count, _interpolate(thinned[at:], values[at:], points[start:], out[start:]))
            at, count = at + LANES, count + 1
            continue
        for i in range(start, min(start + _BLOCK, len(points))):
            put(out, i, item(values, at))
            at += 1


def narrow_blocks(points: Floats, window: Window) -> Flags | None:
    """Which blocks of the sorted points are narrow, or None if thinning would not pay."""
    if not window.gaussian or len(points) < 4 * _BLOCK:
        return None
    highs = points[_BLOCK - 1 :: _BLOCK]
    halves = highs / 2 - points[::_BLOCK][: len(highs)] / 2
    least = _NARROWEST * np.abs(highs) + _LEAST_HALF_WIDTH
    narrow = (least < halves) & (halves < _WIDEST / 2 * window.h)
    if np.count_nonzero(narrow) < _LEAST_SHARE * len(narrow):
        return None
    return np.append(narrow, False)  # The points left over make one last, shorter block.


def _points_of(blocks: Flags, count: int) -> Indices:
    """The indices of the points in the marked blocks, out of `count` points in all."""
    starts = _BLOCK * blocks.nonzero()[0]
    return concatenated_ranges(starts, np.minimum(starts + _BLOCK, count))


def _edge_may_pass_row(x: Floats, lows: Floats, highs: Floats, radius: float) -> Flags:
    """Whether an edge may pass a row as the point moves from each block's low end to its high."""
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
    """Return what `solve(points)` would, but interpolate the narrow blocks that pass the test."""
    starts, n = _BLOCK * narrow.nonzero()[0], len(points)
    lows, highs = points[starts, None], points[starts + _BLOCK - 1, None]
    sizes = np.where(narrow, LANES, _BLOCK)
    sizes[-1] = n % _BLOCK
    is_node, thinned = narrow.repeat(sizes), np.empty(sizes.sum())
    thinned[is_node] = np.minimum(lows + _NODES * (highs - lows), highs).ravel()
    thinned[~is_node] = points[_points_of(~narrow, n)]
    out, errors, rough = np.empty((target.outputs, n)), np.empty(len(starts)), np.zeros_like(narrow)
    has_steps = _edge_may_pass_row(sites.x, lows, highs, window.radius)
    strictness = np.where(has_steps, THINNING_STEP_FACTOR, 1.0)
    for output, values in enumerate(solve(thinned).reshape(len(out), -1), target.first):
        _fill_in(points, narrow, thinned, values, out[output - target.first], errors)
        with np.errstate(all="ignore"):
            limit = THINNING_VARIANCE_LIMIT if output == VARIANCE else THINNING_LIMIT
            if output == FIT:
                allowed = allowed_error(sites, lows[:, 0], window, target, strictness * limit)
            else:  # A leverage or a variance is positive, so its error is relative to its size.
                allowed = strictness * values[is_node].reshape(-1, LANES).min(axis=1) * limit
        rough[narrow] |= ~((errors <= allowed) & (allowed < np.inf))
    if len(rest := _points_of(rough, n)):
        out[:, rest] = solve(points[rest]).reshape(len(out), -1)
    return out.reshape(-1)
