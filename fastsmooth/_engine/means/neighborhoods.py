"""Weighted means over neighbourhoods of sorted rows.

A neighbourhood is four indices into the rows, its edges. The inner rows, between the middle two,
count in full. The outer rows are tied at the k-th distance, and share equally what is left of the k
places.
"""

import math

import numpy as np

from fastsmooth._engine.ordering.range_sums import Ranges, sum_range
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, lane, put, scratch, splat
from fastsmooth._engine.tolerances import EPS, TIED_DISTANCE
from fastsmooth._engine.windows.edges import edge_threshold, first_near
from fastsmooth._engine.windows.spacing import FIRSTS, TINY_RADIUS, set_nearest_starts

EDGES = 4  # start, inner start, inner stop and stop
_NONE_LEFT_OUT = np.empty((0, 2), np.int64)


@compiled
def set_neighborhoods(x: Floats, points: Floats, k: int, edges: IndexTable) -> None:
    """Set the edges of the k nearest x to each sorted point."""
    firsts = scratch(FIRSTS, np.int64)
    for q in range(len(points)):
        if q % FIRSTS == 0:
            set_nearest_starts(x, points[q : q + FIRSTS], k, firsts)
        point, at = item(points, q), EDGES * q
        if q and point == item(points, q - 1):
            for edge in range(at, at + EDGES):
                put(edges, edge, item(edges, edge - EDGES))
            continue
        first = item(firsts, q % FIRSTS)
        stop = first + k
        radius = max(point - item(x, first), item(x, stop - 1) - point, TINY_RADIUS)
        below = point - item(x, first - 1) if first else math.inf
        above = item(x, stop) - point if stop < len(x) else math.inf
        # This margin exceeds the slack. If the next row out is within it, search for the outer
        # edges at the radius plus the slack, and for the inner edges at the radius less the slack.
        may_tie = min(below, above) <= radius + (5 * EPS * abs(point) + 2 * TIED_DISTANCE * radius)
        for edge in range(EDGES):
            side = -1.0 if edge < 2 else 1.0
            outwards = -1.0 if 0 < edge < 3 else 1.0
            place = first if edge < 2 else stop
            if may_tie:
                threshold = edge_threshold(splat(point), side, splat(radius), outwards)
                place = first_near(x, place, lane(threshold, 0))
            put(edges, at + edge, place)


@inlined
def _share(edges: IndexTable, q: int, k: int) -> float:
    """The share of a place that each outer row of neighbourhood q gets."""
    at = EDGES * q
    inner = item(edges, at + 2) - item(edges, at + 1)
    return float((k - inner) / (item(edges, at + 3) - item(edges, at) - inner))


@compiled
def _set_means(
    ranges: Ranges,
    squared: Ranges,
    edges: IndexTable,
    k: int,
    last: int,
    left_out: IndexTable,
    out: OutFloats,
) -> None:
    """Set the outputs up to `last`. `squared` sums the same rows with their variance weights."""
    n, rows = len(edges), ranges.rows
    with_variance = last >= VARIANCE
    for q in range(n):
        at = EDGES * q
        start, stop = item(edges, at), item(edges, at + 3)
        inner_start, inner_stop = item(edges, at + 1), item(edges, at + 2)
        all_inner = start == inner_start and inner_stop == stop
        if all_inner and not (is_present(left_out) or with_variance):
            baseline = item(rows.y, start)
            weight, moment = sum_range(ranges, start, stop, baseline)
            squares = 0.0
        else:
            gap_start = gap_stop = inner_stop
            if is_present(left_out):
                gap_start, gap_stop = left_out[q, 0], left_out[q, 1]
            baseline = item(rows.y, start if start < gap_start else max(stop - 1, 0))
            weight = moment = squares = 0.0
            parts = (
                (start, inner_start),
                (inner_start, gap_start),
                (gap_stop, inner_stop),
                (inner_stop, stop),
            )
            for part in range(len(parts)):
                low, high = parts[part]
                if low < high:
                    sums = sum_range(ranges, low, high, baseline)
                    share = 1.0 if 0 < part < 3 else _share(edges, q, k)
                    weight += share * sums.weight
                    moment += share * sums.moment
                    if with_variance:
                        squares += share * share * sum_range(squared, low, high, baseline).weight
        per_weight = 1 / weight
        put(out, q, baseline + moment * per_weight)
        if last >= LEVERAGE:
            put(out, LEVERAGE * n + q, per_weight)
        if with_variance:
            put(out, VARIANCE * n + q, squares * per_weight * per_weight)


def means_in(
    sites: Sites, edges: IndexTable, k: int, last: int, left_out: IndexTable = _NONE_LEFT_OUT
) -> OutFloats:
    """Return the outputs from FIT to `last` in each neighbourhood of the sites' members.

    With shares s and W = Σ s w, they are Σ s w y/W, 1/W and Σ s² w² Var y/W². `left_out` may give
    each neighbourhood a start and stop of inner rows to omit.
    """
    out = np.empty((last + 1) * len(edges))
    _set_means(sites.ranges, sites.squared.ranges, edges, k, last, left_out, out)
    return out


@compiled
def set_mean_entries(
    rows: Rows, edges: IndexTable, k: int, places: Indices, entries: OutFloats
) -> None:
    """Write ℓ over the rows of each neighbourhood q, from entries[places[q]] on."""
    for q in range(len(edges)):
        start, stop, weight = edges[q, 0], edges[q, 3], 0.0
        row = entries[places[q] : places[q] + stop - start]
        for i in range(start, stop):
            share = 1.0 if edges[q, 1] <= i < edges[q, 2] else _share(edges, q, k)
            row[i - start] = share * weight_of(rows, i)
            weight += row[i - start]
        for i in range(len(row)):
            row[i] /= weight
