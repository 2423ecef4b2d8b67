"""LOWESS for a batch of groups. One in which a window is emptied is left unsettled."""

import math

import numpy as np

from fastsmooth._engine.arrays.order_statistics import median
from fastsmooth._engine.groups.batches import Batch, Fitted
from fastsmooth._engine.groups.local_polynomials import blank_unfilled, fit_local
from fastsmooth._engine.problem import Bounds, Rows, Target, Window, read_only, weight_of
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.solving.robustness import biweight, compiled_cutoff_for
from fastsmooth._engine.windows.spacing import TINY_RADIUS, set_kth_distances


@compiled
def _set_radii(x: Floats, points: Floats, bounds: Bounds, ks: Indices, radii: OutFloats) -> None:
    for group in range(len(ks)):
        own = x[item(bounds.rows, group) : item(bounds.rows, group + 1)]
        start, stop = item(bounds.points, group), item(bounds.points, group + 1)
        set_kth_distances(own, points[start:stop], item(ks, group), radii[start:stop], radii[:0])


@compiled
def _reweigh(
    rows: Rows,
    starts: Indices,
    fits: Floats,
    is_robust: Flags,
    sizes: OutFloats,
    factors: OutFloats,
) -> None:
    """Set the factors of each robust group's rows, or mark the group as finished."""
    for group in range(len(is_robust)):
        start, stop = item(starts, group), item(starts, group + 1)
        if not is_robust[group]:
            continue
        whole = greatest_y = 0.0
        for i in range(start, stop):
            root = math.sqrt(weight_of(rows, i))
            put(sizes, i, root * abs(item(rows.y, i) - item(fits, i)))
            whole, greatest_y = whole + item(sizes, i), max(greatest_y, root * abs(item(rows.y, i)))
        cutoff = compiled_cutoff_for(median(sizes[start:stop]), whole / (stop - start), greatest_y)
        is_robust[group] = cutoff > 0
        for i in range(start, stop if cutoff > 0 else start):
            size = math.sqrt(weight_of(rows, i)) * abs(item(rows.y, i) - item(fits, i))
            put(factors, i, biweight(size, cutoff) if size < cutoff else 0.0)


@compiled
def _set_has_outliers(y: Floats, starts: Indices, copy: OutFloats, has_outliers: Flags) -> None:
    for group in range(len(has_outliers)):
        start, stop = item(starts, group), item(starts, group + 1)
        low, high, middle = math.inf, -math.inf, median(copy[start:stop])
        for i in range(start, stop):
            low, high = min(low, item(y, i)), max(high, item(y, i))
        inner = usual = 0
        for i in range(start, stop):
            inner, usual = inner + (low < item(y, i) < high), usual + (item(y, i) == middle)
        has_outliers[group] = inner > 0 and 2 * usual <= stop - start


def may_have_outliers(y: Floats, starts: Indices) -> Flags:
    """Return False for each group whose y has two values, or is mostly one value."""
    has_outliers = np.empty(len(starts) - 1, np.bool_)
    _set_has_outliers(y, starts, y.copy(), has_outliers)
    return has_outliers


def _radii(batch: Batch, ks: Indices) -> Floats:
    _set_radii(batch.rows.x, batch.points, batch.bounds, ks, radii := np.empty(len(batch.points)))
    return read_only(np.maximum(radii, TINY_RADIUS, out=radii))


def _fit_with(factors: Floats, batch: Batch, radii: Floats, window: Window, degree: int) -> Fitted:
    if factors.min() < 1:
        w = factors * batch.rows.w if is_present(batch.rows.w) else factors
        batch = batch._replace(rows=batch.rows._replace(w=read_only(w))).keeping(factors > 0)
    values, unsettled = fit_local(batch, radii, window, Target(degree), is_steady=True)
    return Fitted(values, np.append(unsettled, batch.groups_of(np.flatnonzero(np.isnan(values)))))


def lowess_curves(
    batch: Batch,
    ks: Indices,
    window: Window,
    deviation: float,
    degree: int,
    iterations: int,
    is_robust: Flags,
) -> Fitted:
    """Return LOWESS over each group's k nearest rows. Only the robust groups are iterated."""
    at_rows, (factors, sizes) = batch.at_rows(), np.ones((2, len(batch.rows.x)))
    row_radii, unsettled = _radii(at_rows, ks), []
    for _ in range(iterations):
        if is_robust.any():
            fits, left = _fit_with(factors, at_rows, row_radii, window, degree)
            is_robust[left] = False
            _reweigh(batch.rows, batch.bounds.rows, fits, is_robust, sizes, factors)
            unsettled.append(left)
    radii = row_radii if batch.points is batch.rows.x else _radii(batch, ks)
    values, left = _fit_with(factors, batch, radii, window, degree)
    found = Fitted(values, np.concatenate([left, *unsettled]))
    return blank_unfilled(batch, radii, window, deviation, degree, found)
