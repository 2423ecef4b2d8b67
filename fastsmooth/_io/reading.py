"""Reading x, y, weights and `at` from whatever callers hold, as float64 or with a clear error."""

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

NO_Y: Any = sentinel("NO_Y")  # It is passed as y for leverages, which do not depend on y.

Axes = tuple[Axis | TimeAxis, ...]


class Read(NamedTuple):
    """The caller's data in float64, and the conventions for giving results back."""

    x: Floats  # Its shape is (n,), or (n, d) for several columns.
    rows: Rows  # They have the first column of y, and the rows' numbers if x has several columns.
    table: Any  # This is y in its own dtype if it has several columns, and otherwise None.
    conventions: Conventions


def finite_survey(values: Floats, name: str) -> Survey:
    """Return the survey of the values, or raise an error that locates an infinite one."""
    found = survey(values.ravel("K"))
    if found.low == -math.inf or found.high == math.inf:
        place = [*map(int, np.unravel_index(np.isinf(values).argmax(), values.shape))]
        where = ", ".join(map(str, place))
        raise ValueError(
            f"{name} must be finite, got {values[*place]} at position {where}; "
            "use NaN for a missing value"
        )
    return found


def usable_in(rows: Rows) -> Flags:
    """Return which rows take part: those with an x, a y and a positive weight."""
    usable = np.empty(len(rows.x), np.bool_)

    def mark(span: slice) -> None:
        x, y, w = rows.part(span)
        np.logical_and(x == x, y == y, out=usable[span])
        if is_present(w):
            usable[span] &= w > 0

    run(mark, stream_spans(len(usable)))
    return usable


def _copied(table: Floats) -> Floats:
    """Copy several columns of x, as trees and grids trust their rows not to change."""
    return read_only(copy_of(table))


def _measured(axes: Axes, given: Any, name: str) -> Floats:
    """Return the given places as floats, with each column measured on its axis."""
    if len(axes) > 1 and set(axes) == {NUMBERS} and not isinstance(given, Columns):
        return _copied(real_floats(given, name).reshape(-1, len(axes)))
    columns = zip(axes, columns_of(given, len(axes), name), strict=True)
    return side_by_side([axis.measure(*column) for axis, column in columns])


def _described(name: str, labels: Labels | None) -> str:
    """Return what a message calls an argument, which may be a named series."""
    is_series = labels and not labels.is_table and len(labels.names) == 1
    return in_column(name, labels.names[0]) if labels and is_series else name


def _read_x(given: Any, name: str) -> tuple[Floats, Axes, bool]:
    """Return x as floats, its axes, and whether it has huge integers that still need an origin."""
    columns = count_columns(given.shape, "x", "d")
    if not given.shape[0]:
        raise ValueError("x must have at least one row, got none")
    if isinstance(given, Columns) or holds_times(given):
        axes, floats = zip(*starmap(read_column, columns_of(given, columns, name)), strict=True)
        return side_by_side([*floats]), axes, False
    x = as_floats(as_real_array(given, name), name)
    x = x.reshape(-1) if columns == 1 else _copied(x)
    return x, (NUMBERS,) * columns, has_huge_integers(given, x)


def _x_of_rows(x: Floats) -> Floats:
    """Return one column of x as it is. For several, number the rows, with NaN if x is missing."""
    if x.ndim == 1:
        return x
    numbers = np.arange(float(len(x)))
    if finite_survey(x, "x").has_nan:
        numbers[np.isnan(x).any(axis=1)] = math.nan
    return read_only(numbers)


def _integer_axes(integers: Any, rows: Rows) -> Axes:
    """Return axes for huge integers. Only the rows that take part have a say in the origins."""
    usable = np.asarray(integers).reshape(len(rows.x), -1)[usable_in(rows)]
    return tuple(Axis(integer_origin(column)) for column in usable.T)


def read_data(x: Any, y: Any, weights: Any) -> Read:
    """Check the types, shapes and labels of the data, and convert it. Arrays may be borrowed."""
    if isinstance(x, str):
        raise TypeError(
            f"x must hold values, got the name {x!r}; pass the column itself. Only a function "
            "that gives a curve takes a name, for a dimension of an xarray y"
        )
    x, x_labels = open_up(x)
    y, y_labels = (y, None) if y is NO_Y else open_up(y)
    weights, weight_labels = open_up(weights)
    if x_labels or y_labels:
        refuse_unaligned(x=x_labels, y=y_labels, weights=weight_labels)
    x_name = _described("x", x_labels)
    given = as_array(x, x_name)
    x, axes, needs_origin = _read_x(given, x_name)
    n, column, table, y_columns = len(x), _x_of_rows(x), None, ()
    if y is NO_Y:
        y, y_labels = column, x_labels and x_labels._replace(names=["leverage"], is_table=False)
    else:
        y = as_real_array(y, _described("y", y_labels))
        y_columns = y.shape[1:]
        if count_columns(y.shape, "y", "m") > 1:
            table, y = y, y[:, 0]
        y = as_column(as_floats(y, "y"), "y", n)
    w = ABSENT
    if weights is not None:
        w = as_column(real_floats(weights, _described("weights", weight_labels)), "weights", n)
    if needs_origin:
        axes = _integer_axes(given, Rows(column, y, w))
        x = _measured(axes, given, "x")
        column = _x_of_rows(x)
    return Read(x, Rows(column, y, w), table, Conventions(axes, x_labels, y_labels, y_columns))


def _in_column_order(conventions: Conventions, at: Any) -> Opened:
    """Open `at`, and match its columns (or a single row's entries) to those of x by their names."""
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
    """Check the caller's `at`, and measure it as x was measured."""
    contents, labels = _in_column_order(conventions, at)
    given = as_array(contents, "at")
    shape = shape_of_points(given.shape, len(conventions.axes))
    if len(points := _measured(conventions.axes, given, "at")):
        finite_survey(points, "at")
    return Query(conventions, points, shape, Opened(at, labels))
