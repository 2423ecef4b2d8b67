"""Results in the caller's conventions: their shape, their units and their labels."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas

from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import split_open_ends
from fastsmooth._io.axis import Axis, TimeAxis
from fastsmooth._io.durations import Duration, duration_text
from fastsmooth._io.frames import Labels, Opened

At = Floats | None  # Points to estimate at, or None for the x of each row.


class Conventions(NamedTuple):
    """How the caller holds the data: the axis that measures each column of x, and any labels."""

    axes: tuple[Axis | TimeAxis, ...]
    x: Labels | None = None
    y: Labels | None = None
    y_columns: tuple[int, ...] = ()  # This is y.shape[1:], which is empty unless y is a table.

    @property
    def has_times(self) -> bool:
        return TimeAxis in map(type, self.axes)

    def measure_breaks(
        self, breaks: int | tuple[Any, ...], name: str, column: int = 0
    ) -> int | tuple[float, ...]:
        """Return a count as it is, or places measured as that column of x is."""
        if isinstance(breaks, int):
            return breaks
        below, finite, above = split_open_ends(breaks)
        measured = self.axes[column].measure(np.array(finite, object), name)
        return (*below, *measured.tolist(), *above)

    def x_name(self, column: int) -> str:
        given = self.x.names[column] if self.x else None
        usual = "x" if len(self.axes) == 1 else f"x[:, {column}]"
        return usual if given is None or given == "" else str(given)

    def y_name(self) -> str:
        given = self.y.names[0] if self.y else None
        return "y" if given is None or given == "" else str(given)

    def in_units(self, values: Floats, deriv: Any) -> Floats:
        """Make derivatives with respect to time per second. A gradient lies along the last axis."""
        if not (deriv and self.has_times):
            return values
        with np.errstate(over="ignore"):
            return np.asarray(values * np.array([axis.per_second for axis in self.axes]) ** deriv)

    def as_lengths(self, values: Floats) -> Any:
        """Return a table of lengths in x, with durations for times. Mixed columns make objects."""
        table = values.reshape(-1, len(self.axes))
        columns = [axis.lengths(column) for axis, column in zip(self.axes, table.T, strict=True)]
        if len({column.dtype for column in columns}) > 1:
            columns = [np.fromiter(column, object) for column in columns]
        return np.stack(columns, axis=-1)


class Query(NamedTuple):
    """Where the caller wants results, and what it takes to put them in the caller's terms."""

    conventions: Conventions
    points: At  # A missing point is NaN.
    shape: tuple[int, ...]  # It is (m,) for a list of m points, and () for a single one.
    at: Opened | None = None  # The argument as it was given.

    def _index(self, at: Any, labels: Labels | None) -> Any:
        """Return the result's pandas index: that of `at`, or else the points of a single column."""
        if labels and labels.index is not None:
            return labels.index
        if isinstance(at, pandas.Index):
            return at
        (axis, *others), x_labels = self.conventions.axes, self.conventions.x
        if others:
            return None
        index = pandas.Index(
            axis.places(np.array(self.points)), name=x_labels and x_labels.names[0]
        )
        zone = axis.zone if isinstance(axis, TimeAxis) else None
        return index.tz_localize("UTC").tz_convert(zone) if zone else index

    def present(self, values: Floats, deriv: Any = 0) -> Any:
        """Return the values as a float, as an array, or in the kind of container that y was."""
        values = self.conventions.in_units(values, deriv) if deriv else values
        return self._contained(values, for_each_column=bool(deriv))

    def present_lengths(self, values: Floats) -> Any:
        """Return a copy of these lengths in x, in the shape and container of a gradient."""
        return self._contained(self.conventions.as_lengths(values), for_each_column=True)

    def _contained(self, values: Any, for_each_column: bool) -> Any:
        """Shape and label the values. One `for_each_column` of several in x makes a last axis."""
        axes, x_labels, labels, y_columns = self.conventions
        last = (len(axes),) if for_each_column and len(axes) > 1 else ()
        values = values.reshape(self.shape + y_columns + last)
        if not values.ndim:
            return values[()] if values.dtype.kind == "m" else values.item()
        if labels is None or labels.library is None or (last and (y_columns or not self.shape)):
            return values
        if not self.shape:  # There is one point, with a value for each column of y.
            return values if labels.index is None else labels.attach(values, labels.names, [None])
        index = labels.index if self.at is None or labels.index is None else self._index(*self.at)
        names = (x_labels.names if x_labels else range(len(axes))) if last else None
        return labels.attach(values, index, names)


def as_text(value: Any) -> str:
    """Write a value of the smoothing parameter for a message or a legend."""
    values = value if isinstance(value, (tuple, np.ndarray)) else [value]
    return ", ".join(
        duration_text(each) if isinstance(each, Duration) else f"{each:g}" for each in values
    )
