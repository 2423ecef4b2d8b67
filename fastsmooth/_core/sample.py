"""The data of a call, checked and in float64. It never changes once it is made."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._engine.arrays import (
    NO_ROWS,
    WEIGHT_EXPONENTS,
    WIDEST_WEIGHTS,
    Survey,
    copy_of,
    survey,
)
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, is_present, run, stream_spans
from fastsmooth._io.axis import NUMBERS
from fastsmooth._io.frames import open_up, refuse_unaligned
from fastsmooth._io.labels import read_labels
from fastsmooth._io.presentation import At, Conventions, Query
from fastsmooth._io.reading import NO_Y, finite_survey, read_data, read_points, usable_in

# The binary exponents that the greatest |y| may have. Beyond them y is rescaled, as its squares
# would overflow or underflow.
_Y_EXPONENTS = -300, 400


class TooFewRowsError(ValueError):
    """The holes leave too few rows for the smoother."""


def scale_into(size: float, exponents: tuple[int, int]) -> float:
    """Return the power of two, nearest 1, that brings the exponent of `size` into this range."""
    exponent = math.frexp(size)[1]
    return math.ldexp(1.0, min(max(exponent, exponents[0]), exponents[1]) - exponent)


class Checked(NamedTuple):
    """What a look at every value of x and y has found."""

    usable: Flags | None  # These rows take part. It is None if all do.
    x: Survey
    y: Survey  # Its `low` and `high` are those of the usable rows.
    y_scale: float  # The engine works on y times this power of two.


@dataclass(frozen=True, eq=False)
class Sample:
    """x, y and weights of one length, as read-only float64.

    Dates and huge integers in x are measured from an origin. If x has several columns, `rows.x`
    holds each row's number in their place, and a site's x is the number of its first row. Holes,
    ties and scores are then dealt with as for one column.

    Shapes, types and weights are checked on reading. The values of x and y are examined when
    `checked` is first read, because that pass would add a third to the time of the Gaussian's cells
    or of a regressogram. Those two notice an irregular row themselves, and only then read it.
    """

    x: Floats
    rows: Rows
    conventions: Conventions
    weight_scale: float  # The engine works on the weights times this power of two.
    has_weight_holes: bool
    has_y: bool = True  # Leverages need no y, and x then stands in for it.
    is_borrowed: bool = True  # The arrays may be the caller's own.
    clusters: Indices | None = None  # Rows with one number share their noise.

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.x, self.rows, self.conventions, self.clusters)

    def copy(self) -> Sample:
        """Return a fully checked sample that shares no memory with the caller."""
        rows = Rows(*(read_only(copy_of(column)) for column in self.rows))
        return _owned(self.x, rows, self.conventions)

    def in_clusters(self, labels: Any) -> Sample:
        """Return the same rows with these labels of their clusters, unless they are None."""
        if labels is None:
            return self
        given = self.conventions
        refuse_unaligned(x=given.x, y=given.y, cluster=open_up(labels).labels)
        clusters = read_labels(labels, len(self.x), self.checked.usable, "cluster")
        return replace(self, clusters=clusters)

    def part(self, chosen: Indices) -> Sample:
        """Return a copy of some of the rows, each of which has an x."""
        x, rows = read_only(self.x[chosen]), self.rows.chosen(chosen)
        rows = rows if x.ndim == 1 else rows._replace(x=read_only(np.arange(float(len(x)))))
        return Sample(x, rows, self.conventions, *_check_weights(rows.w))

    def with_x(self, x: Floats) -> Sample:
        """Return the same y and weights on one other column."""
        conventions = Conventions((NUMBERS,))
        return replace(self, x=x, rows=self.rows._replace(x=x), conventions=conventions)

    def with_y(self, y: Floats | None) -> Sample:
        """Return the same x and weights with another y, or with none."""
        rows = self.rows._replace(y=self.rows.x if y is None else y)
        other = replace(self, rows=rows, has_y=y is not None)
        vars(other)["x_survey"] = self.x_survey  # Many series share one look at x.
        return other

    @property
    def columns(self) -> int:
        return len(self.conventions.axes)

    @cached_property
    def x_survey(self) -> Survey:
        """The range and order of `rows.x`. Reading it refuses an infinite x."""
        return finite_survey(self.rows.x, "x")

    @cached_property
    def checked(self) -> Checked:
        """Reading it refuses infinite values, and data with no usable row."""
        x_survey, y, usable = self.x_survey, self.rows.y, None
        y_survey = finite_survey(y, "y") if self.has_y else x_survey
        if x_survey.has_nan or y_survey.has_nan or self.has_weight_holes:
            usable = usable_in(self.rows)
            if not usable.any():
                raise TooFewRowsError(
                    f"the data must leave a row to fit, but each of the {len(y)} rows "
                    "has a missing value or zero weight"
                )
            if self.has_y and (x_survey.has_nan or self.has_weight_holes):
                y_survey = survey(y[usable])
        return Checked(usable, x_survey, y_survey, scale_into(y_survey.greatest, _Y_EXPONENTS))

    @cached_property
    def n(self) -> int:
        """The number of rows that take part."""
        usable = self.checked.usable
        return len(self.x) if usable is None else int(np.count_nonzero(usable))

    @cached_property
    def varying(self) -> list[bool]:
        """Whether each of several columns has more than one value in the rows that take part."""
        x = self.usable_part(self.x)
        return [bool(column[0] != column[-1] or (column != column[0]).any()) for column in x.T]

    @property
    def needs_no_scaling(self) -> bool:
        """Whether w·y may be summed as it comes, by a method that notices only overflow."""
        return not is_present(self.rows.w) or self.weight_scale == self.checked.y_scale == 1

    def usable_part[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Return, of a value for each row, those of the rows that take part."""
        usable = self.checked.usable
        return values if usable is None else values[usable]

    def usable_among(self, chosen: Flags) -> Flags:
        usable = self.checked.usable
        return chosen if usable is None else chosen & usable

    def holes(self) -> Indices:
        """Return the rows that have an x but take no part."""
        usable, x = self.checked.usable, self.rows.x
        if usable is None:
            return NO_ROWS
        parts = run(lambda span: span.start + np.flatnonzero(~usable[span]), stream_spans(len(x)))
        rows = np.concatenate(parts)
        return rows[~np.isnan(x[rows])] if self.x_survey.has_nan else rows

    def scaled_rows(self, kept: Flags | None) -> Rows:
        """Return the kept rows, or all of them, in the order given and in the engine's units."""
        x, y, w = self.rows if kept is None else self.rows.chosen(kept)
        y_scale, w_scale = self.checked.y_scale, self.weight_scale
        y = y if y_scale == 1 else read_only(y * y_scale)
        return Rows(x, y, w if w_scale == 1 else read_only(w * w_scale))

    def query(self, at: ArrayLike | None) -> Query:
        """Read the caller's `at`."""
        if at is None:
            return Query(self.conventions, None, self.rows.x.shape)
        return read_points(self.conventions, at)

    def points(self, at: At) -> Floats:
        return self.x if at is None else at

    def is_known(self, at: At) -> Flags:
        """Return which points of several columns have no missing coordinate."""
        return np.asarray(self.rows.x == self.rows.x if at is None else ~np.isnan(at).any(axis=1))

    def refuse_columns(self, smoother: str) -> None:
        if self.columns > 1:
            raise ValueError(
                f"{smoother} takes one column of x, got {self.columns}; "
                "several are for knn, regressogram and plain least-squares local polynomials"
            )


def _check_weights(w: Floats) -> tuple[float, bool]:
    """Return what to multiply the weights by, and whether any is missing or 0."""
    if not is_present(w):
        return 1.0, False
    found = finite_survey(w, "weights")
    if found.low < 0:
        row = int((w < 0).argmax())
        raise ValueError(f"weights must be 0 or more, got {w[row]} at position {row}")
    lightest = found.low or float(w.min(initial=math.inf, where=w > 0))
    if lightest * WIDEST_WEIGHTS < found.high:
        raise ValueError(
            f"positive weights must be within a factor of {WIDEST_WEIGHTS:g}, got {lightest:g} "
            f"and {found.high:g}; set the negligible ones to 0"
        )
    return scale_into(found.high, WEIGHT_EXPONENTS), found.has_nan or found.low == 0


def _owned(x: Floats, rows: Rows, conventions: Conventions) -> Sample:
    """Check a copy afresh, as another thread may have written to the original."""
    x = rows.x if x.ndim == 1 else x  # Several columns were copied on reading.
    sample = Sample(x, rows, conventions, *_check_weights(rows.w), is_borrowed=False)
    _ = sample.checked
    return sample


def _unpickled(x: Floats, rows: Rows, conventions: Conventions, clusters: Indices | None) -> Sample:
    sample = _owned(read_only(x), Rows(*map(read_only, rows)), conventions)
    return sample if clusters is None else replace(sample, clusters=clusters)


def read_series(x: Any, y: Any, weights: Any) -> tuple[Sample, Any]:
    """Return a sample with the first column of y, and y itself if it has several or else None."""
    floats, rows, table, conventions = read_data(x, y, weights)
    return Sample(floats, rows, conventions, *_check_weights(rows.w), y is not NO_Y), table


def read_sample(x: Any, y: Any, weights: Any = None) -> Sample:
    """Return the sample for one column of y. It may borrow the arrays."""
    sample, table = read_series(x, y, weights)
    if table is not None:
        raise ValueError(
            f"y must have one column here, got shape {table.shape}; only fastsmooth's "
            "own functions that give a curve, such as fastsmooth.loclin, take several"
        )
    return sample
