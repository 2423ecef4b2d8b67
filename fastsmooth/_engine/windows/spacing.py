"""The spacing of sorted x: distinct values, the k nearest, and the noise between neighbours."""

import math

import numpy as np

from fastsmooth._engine.problem import Rows, Widths, read_only, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.double_double import difference, is_less, two_sum
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    count_below,
    item,
    lane,
    larger,
    load,
    load_part,
    put,
    scratch,
    splat,
    store,
    store_indices,
    store_part,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.windows.edges import STEP, first_from, is_distinct, slack

FIRSTS = (
    1024  # Given this many points at a time, `set_nearest_starts` repays its opening bisection.
)
TINY_RADIUS = 1e-300  # A window of this radius holds only the rows at its centre.


@compiled
def _pick_values(x: Floats, distinct: bool, out: OutFloats) -> int:
    """Count the distinct values, or else the near-ties, and write as many as fit into `out`."""
    count, last_distinct = 0, 0.0
    for i in range(len(x)):
        is_new = i == 0 or is_distinct(last_distinct, item(x, i))
        if is_new:
            last_distinct = item(x, i)
        if is_new == distinct:
            if count < len(out):
                put(out, count, item(x, i))
            count += 1
    return count


def distinct_values(x: Floats) -> Floats:
    """Return each sorted x that is more than rounding above the last one returned."""
    count = _pick_values(x, True, np.empty(0))
    if count == len(x):
        return x
    kept = np.empty(count)
    _pick_values(x, True, kept)
    return read_only(kept)


def near_ties(x: Floats) -> Floats:
    """Return the sorted x that `distinct_values` leaves out."""
    dropped = np.empty(len(x))
    return dropped[: _pick_values(x, False, dropped)]


@inlined
def _is_passed(x: Floats, first: int, k: int, point: float) -> bool:
    """Whether x[first + k] is nearer the point than x[first] is, by exact distances."""
    below, above = item(x, first), item(x, first + k)
    if above - point != point - below:
        return bool(above - point < point - below)
    return is_less(difference(above, point), difference(point, below))


@inlined
def _passed_for_sure(x: Floats, first: int, k: int, points: Vector) -> Vector:
    """A lower bound, from `first` up, on where the k nearest x to each of eight points start.

    x[i] is passed if x[i] + x[i + k] < 2·point. Rounding that sum can only miss a pass.
    """
    sums, count = scratch(STEP, np.float64), splat(first)
    for i in range(first, len(x) - k - STEP + 1, STEP):
        store(sums, 0, load(x, i) + load(x, i + k))
        store(sums, LANES, load(x, i + LANES) + load(x, i + k + LANES))
        count += count_below(sums, 0, 2 * points)
        if not item(sums, STEP - 1) < 2 * lane(points, LANES - 1):
            break
    return count


@helper
def set_nearest_starts(x: Floats, points: Floats, k: int, firsts: Indices) -> None:
    """Set where the k nearest x start, for sorted points. `firsts` needs room for whole vectors.

    Bisection serves the first point, vectors bound the others, and exact tests finish each.
    """
    first, last = 0, len(x) - k
    while first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if _is_passed(x, middle, k, points[0]) else (first, middle)
    sure = first
    for q in range(0, len(points), LANES):
        some = load_part(points, q, len(points), points[-1])
        store_indices(firsts, q, _passed_for_sure(x, sure, k, some))
        sure = item(firsts, q + LANES - 1)
    for q in range(len(points)):
        first = max(first, item(firsts, q))
        while first + k < len(x) and _is_passed(x, first, k, item(points, q)):
            first += 1
        put(firsts, q, first)


@compiled
def set_kth_distances(
    x: Floats, points: Floats, k: int, distances: OutFloats, excesses: OutFloats
) -> None:
    """Set each k-th distance and, if `excesses` is present, what rounding left out of it."""
    firsts = scratch(FIRSTS, np.int64)
    minus_lows, highs = scratch(FIRSTS, np.float64), scratch(FIRSTS, np.float64)
    for start in range(0, len(points), FIRSTS):
        some = points[start : start + FIRSTS]
        set_nearest_starts(x, some, k, firsts)
        for q in range(len(some)):
            put(minus_lows, q, -item(x, item(firsts, q)))
            put(highs, q, item(x, item(firsts, q) + k - 1))
        for q in range(0, len(some), LANES):
            point = load_part(some, q, len(some), 0.0)
            left, left_excess = two_sum(point, load(minus_lows, q))
            right, right_excess = two_sum(load(highs, q), -1.0 * point)
            store_part(distances[start:], q, len(some), larger(left, right))
            if is_present(excesses):
                is_left = (right - left) + (right_excess - left_excess) < 0.0
                excess = where(is_left, left_excess, right_excess)
                store_part(excesses[start:], q, len(some), excess)


def kth_distances(x: Floats, points: Floats, k: int) -> OutFloats:
    """The distance from each sorted point to its k-th nearest x, or to the farthest of fewer."""
    distances, k = np.empty(len(points)), min(k, len(x))
    run(
        lambda span: set_kth_distances(x, points[span], k, distances[span], np.empty(0)),
        spans(len(points), STREAM_ROWS),
    )
    return distances


def kth_widths(x: Floats, points: Floats, k: int) -> Widths:
    """The k-th distances as bandwidths, with their rounding errors, and at least TINY_RADIUS."""
    distances, excesses = np.empty((2, len(points)))
    set_kth_distances(x, points, k, distances, excesses)
    return Widths(read_only(np.maximum(distances, TINY_RADIUS, out=distances)), read_only(excesses))


@helper
def nearest_mean(sites: Rows, point: float, below: int, above: int) -> float:
    """The weighted mean y of the sites nearest the point, which are several if they tie.

    The sites strictly between `below` and `above` are left out. With no other site, it is NaN.
    """
    x, n = sites.x, len(sites.x)
    left = point - item(x, below) if below >= 0 else math.inf
    right = item(x, above) - point if above < n else math.inf
    if below < 0 and above == n:
        return math.nan
    reach = min(left, right) + lane(slack(splat(point), splat(min(left, right))), 0)
    baseline = item(sites.y, above if below < 0 or right < left else below)
    weight = moment = 0.0
    for step in -1, 1:
        i = below if step < 0 else above
        while 0 <= i < n and abs(item(x, i) - point) <= reach:
            weight += weight_of(sites, i)
            moment += weight_of(sites, i) * (item(sites.y, i) - baseline)
            i += step
    return float(baseline + moment / weight)


@compiled
def set_nearest_means(sites: Rows, points: Floats, means: OutFloats) -> None:
    """Set the weighted mean y of the nearest sites, for points in any order."""
    for q in range(len(points)):
        above = first_from(sites.x, 0, len(sites.x), item(points, q))
        put(means, q, nearest_mean(sites, item(points, q), above - 1, above))


@inlined
def _bend(sites: Rows, i: int, step: int) -> Vector:
    """The bends of eight sites from i on: y less the line through the sites `step` to each side."""
    x, y, n = sites.x, sites.y, len(sites.x)
    before, after = load_part(x, i - step, n, 0.0), load_part(x, i + step, n, math.nan)
    share, middle = (after - load_part(x, i, n, 0.0)) / (after - before), load_part(y, i, n, 0.0)
    rise, fall = middle - load_part(y, i - step, n, 0.0), middle - load_part(y, i + step, n, 0.0)
    return fall + share * (rise - fall)


@compiled
def sum_bends(sites: Rows) -> float:
    """Σ w b₁ b₂ over all but two sites at each end, for the bends b over one step and over two.

    b₁ is the pseudo-residual of Gasser, Sroka and Jennen-Steinmetz (1986). The two bends share only
    the noise ε of the site itself, so for a smooth curve the sum estimates Σ w ε², however unequal
    or heavy-tailed the noise is.
    """
    products = splat(0.0)
    for i in range(2, len(sites.x) - 2, LANES):
        product = _bend(sites, i, 1) * _bend(sites, i, 2)
        if is_present(sites.w):
            product *= load_part(sites.w, i, len(sites.x), 0.0)
        products += where(product <= product, product, 0.0)  # Lanes past the end are NaN.
    return float(total(products))
