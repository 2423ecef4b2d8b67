"""Which sorted sites lie in each point's window, and what degree they support."""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, IndexTable, compiled, helper, inlined
from fastsmooth._engine.problem import EPS, Window
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    item,
    lane,
    load_part,
    magnitude,
    smaller,
    splat,
    store_indices,
    where,
)

# Sites compared with eight points in one step. Twice the usual advance, so one step nearly always does.
_STEP = 16


@helper
def first_from(x: Floats, start: int, stop: int, value: float) -> int:
    """The first index in start:stop with x ≥ value, or stop. The cost is log(answer − start)."""
    stride = 1
    while start + stride <= stop and item(x, start + stride - 1) < value:
        start += stride
        stride *= 2
    while stride > 1:
        stride //= 2
        if start + stride <= stop and item(x, start + stride - 1) < value:
            start += stride
    return start


@inlined
def _threshold(points: Vector, side: float, window: Window) -> Vector:
    """The least x that is past the window's left edge (side −1), centre (0) or right edge (1)."""
    slack = smaller(4 * EPS * magnitude(points) + 1e-9 * window.radius, window.radius / 8)
    closed = window.gaussian or window.outer == 0  # these count a site on the edge
    offset = side * (window.radius + (slack if closed else -1.0 * slack))
    threshold = points + offset
    # The rule is on x − point, which is exact where the sum above is not. Step up by one float.
    reached = threshold - points
    short = reached <= offset if closed == (side > 0) and side != 0 else reached < offset
    return where(short, threshold + 0.6 * EPS * magnitude(threshold), threshold)


@compiled
def _find_edges(x: Floats, points: Floats, window: Window, edges: IndexTable) -> None:
    pieces, n, m = len(edges) - 1, len(x), len(points)
    for edge in range(pieces + 1):
        side = 2 * edge / pieces - 1
        passed = 0
        for q in range(0, m, LANES):
            threshold = _threshold(load_part(points, q, m, item(points, m - 1)), side, window)
            last = lane(threshold, LANES - 1)
            i = first_from(x, 0, n, lane(threshold, 0)) if q == 0 else passed
            count = splat(i)
            while i + _STEP <= n:
                for k in range(0, _STEP, 2):
                    count += where(item(x, i + k) < threshold, 1.0, 0.0) + where(
                        item(x, i + k + 1) < threshold, 1.0, 0.0
                    )
                i += _STEP
                if item(x, i - 1) >= last:
                    break
            else:
                for k in range(i, n):
                    count += where(item(x, k) < threshold, 1.0, 0.0)
            store_indices(edges, edge * edges.shape[1] + q, count)
            passed = item(edges, edge * edges.shape[1] + q + LANES - 1)


def find_edges(x: Floats, points: Floats, window: Window) -> IndexTable:
    """Piece k of point q's window is x[edges[k, q] : edges[k + 1, q]]. Columns are padded."""
    edges = np.empty((window.pieces + 1, math.ceil(len(points) / LANES) * LANES), np.int64)
    _find_edges(x, points, window, edges)
    return edges


@helper
def supported_degree(x: Floats, start: int, stop: int, degree: int) -> int:
    """One less than the number of distinct x, up to `degree`. Those within 4·eps·|x| count once."""
    if start >= stop:
        return -1
    supported, counted = 0, item(x, start)
    for i in range(start + 1, stop):
        if supported == degree:
            break
        if item(x, i) - counted > 4 * EPS * max(-counted, item(x, i)):
            supported, counted = supported + 1, item(x, i)
    return supported
