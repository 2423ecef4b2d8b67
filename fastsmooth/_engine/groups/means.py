"""The means of the nearest rows, and those in bins, for a batch of groups."""

import math

import numpy as np

from fastsmooth._engine.groups.batches import Batch, Fitted
from fastsmooth._engine.means.bins import set_uppers
from fastsmooth._engine.means.neighborhoods import EDGES, means_in, set_neighborhoods
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, FIT, Bounds, Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.windows.edges import first_from


@compiled
def _set_edges(x: Floats, points: Floats, bounds: Bounds, k: int, edges: IndexTable) -> None:
    """Set the neighbourhoods among each group's own x, or among all of them if they are fewer."""
    for group in range(len(bounds.rows) - 1):
        own = x[item(bounds.rows, group) : item(bounds.rows, group + 1)]
        start, stop = item(bounds.points, group), item(bounds.points, group + 1)
        set_neighborhoods(own, points[start:stop], min(k, len(own)), edges[start:stop])


def nearest_means(batch: Batch, k: int) -> Fitted:
    """Return the mean of the k nearest rows, or NaN throughout a group that has fewer."""
    edges, counts = np.empty((len(batch.points), EDGES), np.int64), np.diff(batch.bounds.points)
    _set_edges(batch.rows.x, batch.points, batch.bounds, k, edges)
    edges += batch.bounds.rows[:-1].repeat(counts)[:, None]
    values = means_in(Sites(batch.rows, batch.rows, ABSENT), edges, k, FIT)
    values[(np.diff(batch.bounds.rows) < k).repeat(counts)] = math.nan
    return Fitted(values)


@inlined
def _mean_up_to(rows: Rows, i: int, stop: int, upper: float) -> tuple[float, int]:
    """Return the mean of the rows from i on whose x is at most `upper`, and where they end."""
    baseline, weight, moment = item(rows.y, min(i, stop - 1)), 0.0, 0.0
    while i < stop and item(rows.x, i) <= upper:
        weight += weight_of(rows, i)
        moment += weight_of(rows, i) * (item(rows.y, i) - baseline)
        i += 1
    return baseline + moment / weight, i


@compiled
def _set_bin_means(
    rows: Rows,
    points: Floats,
    bounds: Bounds,
    edges: OutFloats,
    is_equal: bool,
    uppers: OutFloats,
    out: OutFloats,
) -> None:
    bins = len(edges) - 1
    for group in range(len(bounds.rows) - 1):
        i, stop = item(bounds.rows, group), item(bounds.rows, group + 1)
        low, high = item(rows.x, i), item(rows.x, stop - 1)
        for k in range(len(edges) if is_equal else 0):
            put(edges, k, low + k * ((high - low) / bins) if k < bins else high)
        if is_equal or not group:
            set_uppers(edges, uppers)
        mean, interval = math.nan, 0
        for q in range(item(bounds.points, group), item(bounds.points, group + 1)):
            if item(points, q) > item(uppers, interval):
                interval = first_from(uppers, interval, len(uppers), item(points, q))
                i = _mean_up_to(rows, i, stop, item(uppers, interval - 1))[1]
                mean, i = _mean_up_to(rows, i, stop, item(uppers, interval))
            put(out, q, mean if interval <= bins else math.nan)


def bin_means(batch: Batch, bins: int | tuple[float, ...]) -> Fitted:
    """Return the mean in each point's bin. A count gives equal bins over each group's own range."""
    edges = np.empty(bins + 1) if isinstance(bins, int) else np.array(bins)
    uppers, out = np.empty(len(edges) + 1), np.empty(len(batch.points))
    _set_bin_means(
        batch.rows, batch.points, batch.bounds, edges, isinstance(bins, int), uppers, out
    )
    return Fitted(out)
