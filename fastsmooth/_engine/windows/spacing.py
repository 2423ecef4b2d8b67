"""How sorted sites are spaced, and what the nearest of them say."""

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

FIRSTS = 1024  # points at a time for `set_firsts`, which repays its opening search
TINY_RADIUS = 1e-300  # a radius whose window holds only the rows at its centre


@compiled
def _keep_distinct(x: Floats, wanted: bool, kept: OutFloats) -> int:
    """Count the distinct values or else the others, and write them if there is room."""
    count, counted = 0, 0.0
    for i in range(len(x)):
        if counts := i == 0 or is_distinct(counted, item(x, i)):
            counted = item(x, i)
        if counts == wanted:
            if count < len(kept):
                put(kept, count, item(x, i))
            count += 1
    return count


def distinct_values(x: Floats) -> Floats:
    """Going upwards, a value is kept if it is more than rounding above the last one that was."""
    count = _keep_distinct(x, True, np.empty(0))
    if count == len(x):
        return x
    kept = np.empty(count)
    _keep_distinct(x, True, kept)
    return read_only(kept)


def near_ties(x: Floats) -> Floats:
    """The values that are not kept."""
    dropped = np.empty(len(x))
    return dropped[: _keep_distinct(x, False, dropped)]


@inlined
def _is_passed(x: Floats, first: int, k: int, point: float) -> bool:
    """Whether x[first + k] is nearer the point than x[first] is."""
    below, above = item(x, first), item(x, first + k)
    if above - point != point - below:
        return bool(above - point < point - below)
    return is_less(difference(above, point), difference(point, below))


@inlined
def _passed_for_sure(x: Floats, first: int, k: int, points: Vector) -> Vector:
    """For each point, how many x are passed if rounding cannot have decided it; `first` were."""
    sums, count = scratch(STEP, np.float64), splat(first)
    for i in range(first, len(x) - k - STEP + 1, STEP):
        store(sums, 0, load(x, i) + load(x, i + k))
        store(sums, LANES, load(x, i + LANES) + load(x, i + k + LANES))
        count += count_below(sums, 0, 2 * points)
        if not item(sums, STEP - 1) < 2 * lane(points, LANES - 1):
            break
    return count


@helper
def set_firsts(x: Floats, points: Floats, k: int, firsts: Indices) -> None:
    """Where the k nearest x start, for each sorted point. `firsts` needs room for whole vectors."""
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
def _set_distances(
    x: Floats, points: Floats, k: int, distances: OutFloats, excesses: OutFloats
) -> None:
    firsts = scratch(FIRSTS, np.int64)
    lows, highs = scratch(FIRSTS, np.float64), scratch(FIRSTS, np.float64)
    for start in range(0, len(points), FIRSTS):
        some = points[start : start + FIRSTS]
        set_firsts(x, some, k, firsts)
        for q in range(len(some)):
            put(lows, q, -item(x, item(firsts, q)))
            put(highs, q, item(x, item(firsts, q) + k - 1))
        for q in range(0, len(some), LANES):
            point = load_part(some, q, len(some), 0.0)
            left, left_excess = two_sum(point, load(lows, q))
            right, right_excess = two_sum(load(highs, q), -1.0 * point)
            store_part(distances[start:], q, len(some), larger(left, right))
            if is_present(excesses):
                is_left = (right - left) + (right_excess - left_excess) < 0.0
                store_part(
                    excesses[start:], q, len(some), where(is_left, left_excess, right_excess)
                )


def kth_distances(x: Floats, points: Floats, k: int) -> OutFloats:
    """From each sorted point to its k-th nearest x, or to the farthest if there are fewer."""
    distances, k = np.empty(len(points)), min(k, len(x))
    run(
        lambda span: _set_distances(x, points[span], k, distances[span], np.empty(0)),
        spans(len(points), STREAM_ROWS),
    )
    return distances


def kth_widths(x: Floats, points: Floats, k: int) -> Widths:
    """The same distances with their rounding errors, and with a tiny one in place of 0."""
    distances, excesses = np.empty((2, len(points)))
    _set_distances(x, points, k, distances, excesses)
    return Widths(read_only(np.maximum(distances, TINY_RADIUS, out=distances)), read_only(excesses))


@helper
def nearest_mean(sites: Rows, point: float, below: int, above: int) -> float:
    """The mean y of the sites nearest the point, among those up to `below` and from `above` on."""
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
    for q in range(len(points)):
        above = first_from(sites.x, 0, len(sites.x), item(points, q))
        put(means, q, nearest_mean(sites, item(points, q), above - 1, above))


@inlined
def _bend(sites: Rows, i: int, step: int) -> Vector:
    """For the sites from i on, y less the line through the sites `step` before and after."""
    x, y, n = sites.x, sites.y, len(sites.x)
    before, after = load_part(x, i - step, n, 0.0), load_part(x, i + step, n, math.nan)
    share, own = (after - load_part(x, i, n, 0.0)) / (after - before), load_part(y, i, n, 0.0)
    rise, fall = own - load_part(y, i - step, n, 0.0), own - load_part(y, i + step, n, 0.0)
    return fall + share * (rise - fall)


@compiled
def sum_bends(sites: Rows) -> float:
    """Σ w b₁ b₂ over all but two sites at each end, for the bends b over one step and over two.

    The bends share only the site's own error_scale, so for a smooth curve this estimates Σ w error_scale²
    however unequal or heavy-tailed the error_scale is.
    """
    products = splat(0.0)
    for i in range(2, len(sites.x) - 2, LANES):
        product = _bend(sites, i, 1) * _bend(sites, i, 2)
        if is_present(sites.w):
            product *= load_part(sites.w, i, len(sites.x), 0.0)
        products += where(product <= product, product, 0.0)
    return float(total(products))
