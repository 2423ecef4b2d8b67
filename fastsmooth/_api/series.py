"""Smoothing each of several series on one x.

Series with the same holes share one sort. If there are many, they share the smoother matrix too.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._api.smoother import Smoother
from fastsmooth._core.sample import Data
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Indices, Meter, OutFloats, OutTable, Table
from fastsmooth._engine.solving import apply_factors
from fastsmooth._io.arrays import as_floats
from fastsmooth._io.frames import is_chunked
from fastsmooth._io.presentation import Query
from fastsmooth._io.reading import finite_survey, usable_in
lazy from fastsmooth._api.backends import smooth_chunks

# Costs in nanoseconds: of a series on its own, and of an entry of the factors.
_PER_SERIES, _PER_ROW = 20_000, 15
_TO_MAKE, _TO_APPLY, _TO_START = 25, 0.1, 1_000_000
_MOST_ENTRIES = 1 << 22  # 100 MB while they are made
_LARGEST = 1e200  # of |y|, for its products with ℓ not to overflow


def _has_enough_rows(smoother: Smoother, data: Data) -> bool:
    return bool(np.count_nonzero(usable_in(data.rows)) >= smoother._fewest_rows)


def _with_same_holes(table: Table, has_holes: bool) -> list[Indices]:
    groups: dict[bytes, list[int]] = {}
    if not has_holes:
        return [np.arange(table.shape[1])]
    for column, holes in enumerate(np.packbits(np.isnan(table), axis=0).T):
        groups.setdefault(holes.tobytes(), []).append(column)
    return [*map(np.array, groups.values())]


def _by_factors(
    smoother: Smoother,
    first: Data,
    table: Table,
    group: Indices,
    query: Query,
    deriv: Any,
    out: OutTable,
) -> bool:
    """Set the group's columns, unless smoothing each alone would be quicker."""
    points, alone = query.points, len(group) * (_PER_SERIES + _PER_ROW * len(table))
    most = min((alone - _TO_START) / (_TO_MAKE + _TO_APPLY * len(group)), _MOST_ENTRIES)
    if most < len(points) or smoother._value is None or not len(points):
        return False
    fit = smoother._fit(first)
    sets = fit._model.factors(points, deriv, most)
    for chosen, factors in sets:
        values = out if chosen.all() else out[chosen]
        apply_factors(factors, table, group, values)
        if values is not out:
            out[chosen] = values
    if sets and query.at is None:
        out[np.ix_(fit._unfilled, group)] = np.nan
    return bool(sets)


def _smooth_table(smoother: Smoother, data: Data, query: Query, deriv: Any) -> OutFloats:
    """With an axis for the points, one for the series, and perhaps one for a gradient.

    A series that its own holes leave too short is NaN. What would be wrong for any y is an error.
    """
    smoother._admit(data)
    table, slopes = as_floats(data.table, "y"), query.points.shape[1:] if deriv else ()
    found, out = finite_survey(table, "y"), np.empty((len(query.points), table.shape[1], *slopes))
    is_ordinary = found.greatest < _LARGEST
    may_skip = found.has_nan and _has_enough_rows(smoother, data.with_y(data.rows.x))
    with Meter("smoothing", table.shape[1]) as meter:
        for group in _with_same_holes(table, found.has_nan):
            first = data.with_y(read_only(table[:, group[0]].copy()))
            if len(group) > 1:
                first.keep_order()
            if may_skip and not _has_enough_rows(smoother, first):
                out[:, group] = np.nan
                meter.advance(len(group))
                continue
            if is_ordinary and _by_factors(smoother, first, table, group, query, deriv, out):
                meter.advance(len(group))
                continue
            for column in group.tolist():
                own = (
                    first
                    if column == group[0]
                    else first.with_y(read_only(table[:, column].copy()), first)
                )
                out[:, column] = smoother._fit(own)._values_at(query, deriv)
                meter.advance()
    return out


def smooth(
    smoother: Smoother,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    at: ArrayLike | None,
    deriv: int = 0,
) -> Any:
    """What the array functions do. It only borrows the caller's arrays."""
    if is_chunked(x, y, weights):
        return smooth_chunks(smoother, x, y, weights, at, deriv)
    data = Data(x, y, weights, several=True)
    query = data.points(at)
    if data.table is None:
        return query.present(smoother._fit(data)._values_at(query, deriv), deriv)
    return query.present(_smooth_table(smoother, data, query, deriv), deriv)
