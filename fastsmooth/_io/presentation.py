"""Results in the caller's terms: their shape, their units and their labels."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas

from fastsmooth._engine.runtime import Floats
from fastsmooth._io.axis import Axis, TimeAxis
from fastsmooth._io.frames import Labels, Opened


class Conventions(NamedTuple):
    axes: tuple[Axis | TimeAxis, ...]
    x: Labels | None = None
    y: Labels | None = None
    y_columns: tuple[int, ...] = ()  # the axis that y has if it is a table

    @property
    def has_times(self) -> bool:
        return TimeAxis in map(type, self.axes)

    def x_name(self, column: int) -> str:
        given = self.x.names[column] if self.x else None
        usual = "x" if len(self.axes) == 1 else f"x[:, {column}]"
        return usual if given is None or given == "" else str(given)

    def y_name(self) -> str:
        given = self.y.names[0] if self.y else None
        return "y" if given is None or given == "" else str(given)

    def in_units(self, values: Floats, deriv: Any) -> Floats:
        """A derivative with respect to a time is per second. A gradient is along the last axis."""
        if not (deriv and self.has_times):
            return values
        with np.errstate(over="ignore"):
            return np.asarray(values * np.array([axis.per_second for axis in self.axes]) ** deriv)


class Query(NamedTuple):
    """The points of `at`, which had that shape, or else of the rows."""

    terms: Conventions
    points: Floats
    shape: tuple[int, ...]
    at: Opened | None = None  # as it was given

    def _index(self, at: Any, labels: Labels | None) -> Any:
        """That of `at` if it has one, and otherwise the points themselves if they are single."""
        if labels and labels.index is not None:
            return labels.index
        if isinstance(at, pandas.Index):
            return at
        (axis, *others), x_labels = self.terms.axes, self.terms.x
        if others:
            return None
        index = pandas.Index(axis.places(self.points).copy(), name=x_labels and x_labels.names[0])
        zone = axis.zone if isinstance(axis, TimeAxis) else None
        return index.tz_localize("UTC").tz_convert(zone) if zone else index

    def present(self, values: Floats, deriv: Any = 0) -> Any:
        """A float, an array, or the kind of container that y was."""
        axes, x_labels, labels, y_columns = self.terms
        slopes = (len(axes),) if deriv and len(axes) > 1 else ()
        values = self.terms.in_units(values, deriv) if deriv else values
        values = values.reshape(self.shape + y_columns + slopes)
        if not values.ndim:
            return values.item()
        if labels is None or labels.library is None or (slopes and (y_columns or not self.shape)):
            return values
        if not self.shape:  # one point, and a value for each column
            return values if labels.index is None else labels.attach(values, labels.names, [None])
        index = labels.index if self.at is None or labels.index is None else self._index(*self.at)
        names = (x_labels.names if x_labels else range(len(axes))) if slopes else None
        return labels.attach(values, index, names)
