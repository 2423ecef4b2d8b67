"""The data boundary: whatever callers hold goes in; float64 or a clear error comes out."""

import math
import reprlib
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.arrays import Survey, copy_of, survey
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime import Flags, Floats, is_present, run, stream_spans
from fastsmooth._io.arrays import (
    as_array,
    as_column,
    as_floats,
    as_real_array,
    count_columns,
    has_huge_integers,
    in_column,
    integer_origin,
    real_floats,
    shape_of_points,
)
from fastsmooth._io.axis import NUMBERS, Axis, TimeAxis, columns_of, read_column, side_by_side
from fastsmooth._io.frames import Columns, Labels, Opened, open_up, pick, refuse_unaligned
from fastsmooth._io.presentation import Conventions, Query
from fastsmooth._io.times import holds_times

NO_Y: Any = sentinel("NO_Y")  # for what does not depend on y

Axes = tuple[Axis | TimeAxis, ...]


class Read(NamedTuple):
    x: Floats
    rows: Rows  # with the first column of y, and with the row's number for several of x
    table: Any  # y in its own dtype, if it has several columns
    conventions: Conventions


def finite_survey(values: Floats, name: str) -> Survey:
    found = survey(values.reshape(-1))
    if found.low == -math.inf or found.high == math.inf:
        place = np.argwhere(np.isinf(values))[0].tolist()
        where = ", ".join(map(str, place))
        raise ValueError(
            f"{name} must be finite, got {values[*place]} at position {where}; "
            "use NaN for a missing value"
        )
    return found


def usable_in(rows: Rows) -> Flags:
    """Which rows take part."""
    usable = np.empty(len(rows.x), np.bool_)

    def mark(span: slice) -> None:
        x, y, w = rows.part(span)
        np.logical_and(x == x, y == y, out=usable[span])
        if is_present(w):
            usable[span] &= w > 0

    run(mark, stream_spans(len(usable)))
    return usable


def _own_table(table: Floats) -> Floats:
    """Trees and grids trust their rows not to change, so several columns are never borrowed."""
    return read_only(copy_of(table))


def _measured(axes: Axes, given: Any, name: str) -> Floats:
    if len(axes) > 1 and set(axes) == {NUMBERS} and not isinstance(given, Columns):
        return _own_table(real_floats(given, name).reshape(-1, len(axes)))
    columns = zip(axes, columns_of(given, len(axes), name), strict=True)
    return side_by_side([axis.measure(*column) for axis, column in columns])


def _described(name: str, labels: Labels | None) -> str:
    """What a message calls an argument, which may be a named series."""
    is_series = labels and not labels.is_table and len(labels.names) == 1
    return in_column(name, labels.names[0]) if labels and is_series else name


def _read_x(given: Any, name: str) -> tuple[Floats, Axes, bool]:
    """Also returns whether it is one array of huge integers, which still need their origins."""
    columns = count_columns(given.shape, "x", "d")
    if not given.shape[0]:
        raise ValueError("x must have at least one row, got none")
    if isinstance(given, Columns) or holds_times(given):
        axes, floats = zip(*starmap(read_column, columns_of(given, columns, name)), strict=True)
        return side_by_side([*floats]), axes, False
    x = as_floats(as_real_array(given, name), name)
    x = x.reshape(-1) if columns == 1 else _own_table(x)
    return x, (NUMBERS,) * columns, has_huge_integers(given, x)


def _as_column(x: Floats) -> Floats:
    if x.ndim == 1:
        return x
    numbers = np.arange(float(len(x)))
    if finite_survey(x, "x").has_nan:
        numbers[np.isnan(x).any(axis=1)] = math.nan
    return read_only(numbers)


def read_data(x: Any, y: Any, weights: Any) -> Read:
    (x, x_labels), (y, y_labels) = open_up(x), open_up(y) if y is not NO_Y else (y, None)
    weights, weight_labels = open_up(weights)
    if x_labels or y_labels:
        refuse_unaligned(x=x_labels, y=y_labels, weights=weight_labels)
    x_name = _described("x", x_labels)
    x, axes, is_huge = _read_x(given := as_array(x, x_name), x_name)
    n, column, table, y_columns = len(x), _as_column(x), None, ()
    if y is NO_Y:
        y, y_labels = column, x_labels and x_labels._replace(names=["leverage"], is_table=False)
    else:
        y_columns = (y := as_real_array(y, _described("y", y_labels))).shape[1:]
        if count_columns(y.shape, "y", "m") > 1:
            table, y = y, y[:, 0]
        y = as_column(as_floats(y, "y"), "y", n)
    w = ABSENT
    if weights is not None:
        w = as_column(real_floats(weights, _described("weights", weight_labels)), "weights", n)
    if is_huge:
        usable = np.asarray(given).reshape(n, -1)[usable_in(Rows(column, y, w))]
        axes = tuple(Axis(integer_origin(own)) for own in usable.T)
        column = _as_column(x := _measured(axes, given, "x"))
    return Read(x, Rows(column, y, w), table, Conventions(axes, x_labels, y_labels, y_columns))


def _in_column_order(conventions: Conventions, at: Any) -> Opened:
    """A table's columns go by their names, if x had names too. So do the entries of one row."""
    opened = open_up(at)
    if len(conventions.axes) == 1 or not conventions.x or not (labels := opened.labels):
        return opened
    names = [*conventions.x.names]
    given = [*(labels.names if labels.is_table else () if labels.index is None else labels.index)]
    if given == names or (not labels.is_table and set(given).isdisjoint(names)):
        return opened
    if not set(names) <= set(given):
        raise ValueError(f"at must have the columns of x, {names}, got {reprlib.repr(given)}")
    return open_up(pick(at, labels, names))


def read_points(conventions: Conventions, at: Any) -> Query:
    contents, labels = _in_column_order(conventions, at)
    given = as_array(contents, "at")
    shape = shape_of_points(given.shape, len(conventions.axes))
    if len(points := _measured(conventions.axes, given, "at")):
        finite_survey(points, "at")
    return Query(conventions, points, shape, Opened(at, labels))
