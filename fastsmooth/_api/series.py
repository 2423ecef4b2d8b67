"""Smoothing each of several series, the columns of y, on one x.

Series with the same holes share one sort. If there are many, they also share the smoother matrix,
which is made once as sparse factors and applied to them all. Other short series are groups.
"""

from typing import Any

import numpy as np

from fastsmooth._api.description import (
    Description,
    apply_in_memory,
    estimator_of,
    has_enough_rows,
    value_of,
)
from fastsmooth._api.groups import LARGEST_BATCHED, Groups, smooth_stacked
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, Meter, OutTable, Table
from fastsmooth._engine.solving import apply_factors
from fastsmooth._io.arrays import as_floats
from fastsmooth._io.presentation import At
from fastsmooth._io.reading import finite_survey

# These times decide whether factors pay. A series on its own has a fixed cost and one for each row.
_NS_PER_SERIES, _NS_PER_ROW = 20_000, 15
# The factors have a fixed cost, and each of their entries is made once and applied to each series.
_NS_TO_START, _NS_TO_MAKE, _NS_TO_APPLY = 1_000_000, 25, 0.1
_MOST_ENTRIES = 1 << 22  # Factors with this many entries take 100 MB while they are made.
_FEWEST_SHARING = 16  # Fewer series than this are not worth a look at their own factors.
_LARGEST_Y = 1e200  # Beyond it, products of y with ℓ might overflow.


def _with_same_holes(table: Table, has_holes: bool) -> list[Indices]:
    """Group the columns by which rows they lack."""
    if not has_holes:
        return [np.arange(table.shape[1])]
    groups: dict[bytes, list[int]] = {}
    for column, holes in enumerate(np.packbits(np.isnan(table), axis=0).T):
        groups.setdefault(holes.tobytes(), []).append(column)
    return [*map(np.array, groups.values())]


def _set_by_factors(
    smoother: Description,
    first: SampleCache,
    table: Table,
    group: Indices,
    at: At,
    deriv: Any,
    out: OutTable,
) -> bool:
    """Set the group's columns and return True, unless smoothing each alone would be quicker.

    `first` is the cache of the group's first series. If the parameter is left to choose, each
    series gets its own, so they share no matrix.
    """
    time_alone = len(group) * (_NS_PER_SERIES + _NS_PER_ROW * len(table))
    time_per_entry = _NS_TO_MAKE + _NS_TO_APPLY * len(group)
    most_entries = min((time_alone - _NS_TO_START) / time_per_entry, _MOST_ENTRIES)
    if not 0 < len(out) <= most_entries or value_of(smoother) is None:
        return False
    model = apply_in_memory(smoother, first)[1]
    is_whole = (
        at is None and not deriv and len(group) == table.shape[1] and table.flags.f_contiguous
    )
    if (
        is_whole
        and first.sample.checked.usable is None
        and model.filter_series(table.ravel("K"), out.ravel("K"))
    ):
        return True
    products = model.factors(at, deriv, most_entries)
    for chosen, factors in products:
        if chosen.all():
            apply_factors(factors, table, group, out)
        else:
            values = out[chosen]
            apply_factors(factors, table, group, values)
            out[chosen] = values
    if products and at is None:
        out[np.ix_(model.unfilled, group)] = np.nan
    return bool(products)


def smooth_series(smoother: Description, sample: Sample, y: Any, at: At, deriv: Any) -> Floats:
    """Return an array with an axis for the points, one for the series, and any for a gradient.

    A series that its own holes leave too short is NaN. What would be wrong for any y is an error.
    """
    estimator_of(smoother, SampleCache(sample))  # It refuses columns of x that it cannot take.
    # If each series is contiguous, it stays so in the table and in the result.
    is_by_series, points = y.flags.f_contiguous, sample.points(at)
    table = as_floats(y.T, "y").T if is_by_series else as_floats(y, "y")
    found = finite_survey(table, "y")
    shape = len(points), table.shape[1], *(points.shape[1:] if deriv else ())
    out = np.empty(shape, order="F" if is_by_series else "C")
    # If x itself has too few rows, no series is skipped, so that the first raises the error.
    may_skip = has_enough_rows(smoother, sample.with_y(None))
    may_factor = found.greatest < _LARGEST_Y

    def cache_of(column: int, is_shared: bool, like: SampleCache | None = None) -> SampleCache:
        return SampleCache(sample.with_y(read_only(table[:, column].copy())), is_shared, like)

    may_stack = may_skip and sample.columns == 1 and len(table) <= LARGEST_BATCHED
    stacked: list[int] = []
    with Meter("smoothing", table.shape[1]) as meter:
        for group in _with_same_holes(table, found.has_nan):
            if may_stack and len(group) < _FEWEST_SHARING:
                stacked += group.tolist()
                continue
            first = cache_of(group[0], is_shared=len(group) > 1 or value_of(smoother) is None)
            if may_skip and not has_enough_rows(smoother, first.sample):
                out[:, group] = np.nan
                meter.advance(len(group))
            elif may_factor and _set_by_factors(smoother, first, table, group, at, deriv, out):
                meter.advance(len(group))
            elif may_stack:
                stacked += group.tolist()
            else:
                for column in group.tolist():
                    cache = first if column == group[0] else cache_of(column, True, like=first)
                    out[:, column] = apply_in_memory(smoother, cache)[1].curve(at, deriv)
                    meter.advance()
    if stacked:
        as_one = Groups(sample, np.zeros(len(table), np.int64), 1)
        values = smooth_stacked(smoother, as_one, table[:, stacked], at, deriv)
        out[:, stacked] = values.reshape(len(points), len(stacked))
    return out
