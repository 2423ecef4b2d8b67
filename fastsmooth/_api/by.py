"""The option `by`: reading the groups, and giving their curves back in the caller's terms."""

from functools import partial
from typing import Any

import numpy as np

from fastsmooth._api.description import Description, query_for
from fastsmooth._api.groups import Groups, smooth_groups, smooth_stacked
from fastsmooth._core.sample import Sample, read_sample, read_series
from fastsmooth._engine.ordering import MOST_ROWS
from fastsmooth._engine.runtime import Floats, Indices, is_present
from fastsmooth._io.arrays import as_array, as_floats
from fastsmooth._io.frames import Columns, Labels, open_up, refuse_unaligned
from fastsmooth._io.labels import Numbered, read_groups
from fastsmooth._io.presentation import At, Query
from fastsmooth._io.reading import finite_survey
from fastsmooth._io.times import Times

_EXACT_TICKS = 2.0**53  # Every whole number up to this is a float.


def read_by(sample: Sample, by: Any, weights: Any, query: Query) -> Numbered:
    are_names = isinstance(by, str) or (isinstance(by, list) and {*map(type, by[:9])} == {str})
    hint = "; pass the column itself, not its name" if are_names else ""
    groups = read_groups(by, len(sample.x), "by", hint)
    labels = None if groups.index is None else Labels(groups.names, False, "pandas", groups.index)
    refuse_unaligned(
        x=sample.conventions.x, y=sample.conventions.y, weights=open_up(weights).labels, by=labels
    )
    if query.points is not None and len(query.points) * groups.count > MOST_ROWS:
        raise ValueError(
            f"at and by give a value for each point in each group, which must be at most "
            f"{MOST_ROWS:,} in all, got {len(query.points):,} points and {groups.count:,} groups; "
            "leave out at to get each row's own value"
        )
    return groups


def present_groups(query: Query, groups: Numbered, values: Floats, deriv: Any) -> Any:
    """Label the values. At points they have an axis for the groups, before any for the series."""
    if query.points is not None:
        labels, series = query.conventions[2:]
        series = () if series == (1,) else series
        labels = groups.as_columns(labels) if labels and labels.library and not series else None
        conventions = query.conventions._replace(y=labels, y_columns=(groups.count, *series))
        query = query._replace(conventions=conventions)
    return query.present(values, deriv)


def _ticks_if_rounded(sample: Sample, x: Any) -> Times | None:
    """Return one column of times or integers, if floats from one origin cannot hold them all."""
    if sample.columns > 1 or sample.checked.x.greatest <= _EXACT_TICKS:
        return None
    given = as_array(x, "x")
    given = given.parts[0] if isinstance(given, Columns) else given.reshape(-1)
    ticks = given if isinstance(given, Times) else Times(given, None)
    if ticks.values.dtype.kind not in "iumM":
        return None
    is_known = sample.x == sample.x
    origin = np.uint64(int(sample.conventions.axes[0].origin) % 2**64)  # Differences wrap around.
    offsets = (ticks.values[is_known].astype(np.uint64) - origin).view(np.int64)
    with np.errstate(invalid="ignore"):
        return None if (offsets == sample.x[is_known].astype(np.int64)).all() else ticks


def _read_alone(ticks: Times, at: Any, sample: Sample, rows: Indices) -> tuple[Sample, At]:
    """Read these rows of the sample, which may be several series stacked, on their own axis."""
    x, (_, y, w) = ticks.values[rows % len(ticks.values)], sample.rows.chosen(rows)
    own = read_sample(Times(x, ticks.zone) if ticks.zone else x, y, w if is_present(w) else None)
    return own, own.query(at).points


def smooth_by(
    smoother: Description, x: Any, y: Any, weights: Any, at: Any, by: Any, deriv: Any
) -> Any:
    """Return a curve for each group of each series, in the kind of container that y is."""
    sample, table = read_series(x, y, weights)
    query = query_for(smoother, sample, at)
    labelled, ticks = read_by(sample, by, weights, query), _ticks_if_rounded(sample.with_y(None), x)
    alone = partial(_read_alone, ticks, at) if ticks else None
    groups = Groups(sample, labelled.numbers, labelled.count, alone)
    if table is None:
        values = smooth_groups(smoother, groups, query.points, deriv)
    else:
        finite_survey(table := as_floats(table, "y"), "y")
        values = smooth_stacked(smoother, groups, table, query.points, deriv)
    return present_groups(query, labelled, values, deriv)
