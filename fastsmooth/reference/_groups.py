"""A curve for each group, by a call for each."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth._api.by import present_groups, read_by
from fastsmooth._api.description import Description, curves_of, query_for
from fastsmooth._core.sample import TooFewRowsError, read_sample


def for_each_group(
    curve: Callable[..., Any],
    x: Any,
    y: Any,
    weights: Any,
    at: Any,
    by: Any,
    deriv: int = 0,
    smoother: Description | None = None,
) -> Any:
    """Call `curve` for each group, with the y of all the other rows missing."""
    sample = read_sample(x, y, weights)
    query = query_for(smoother, sample, at) if smoother else sample.query(at)
    groups, last_axis = read_by(sample, by, weights, query), sample.x.shape[1:] if deriv else ()
    if smoother and curves_of(smoother):
        last_axis = query.conventions.y_columns
    shape = (len(sample.x),) if query.points is None else (len(query.points), groups.count)
    values = np.full(shape + last_axis, np.nan)
    for group in range(groups.count):
        is_member = groups.numbers == group
        with contextlib.suppress(TooFewRowsError):
            found = curve(x, np.where(is_member, sample.rows.y, np.nan), at=at, weights=weights)
            if at is None:
                values[is_member] = found[is_member]
            else:
                values[:, group] = np.reshape(found, (-1, *last_axis))
    plain = query.conventions.in_units(np.ones(1), deriv)  # They are in the caller's units already.
    return present_groups(query, groups, values / plain, deriv)
