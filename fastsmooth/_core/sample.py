"""The rows of a problem, and what is worked out about them once: their holes, scale and order."""

import copy
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._engine.arrays import (
    NO_ROWS,
    WEIGHT_EXPONENTS,
    WIDEST_WEIGHTS,
    Survey,
    copy_of,
    require_unchanged,
    survey,
)
from fastsmooth._engine.columns import Cloud, first_duplicates
from fastsmooth._engine.ordering import (
    Points,
    Sites,
    may_have_ties,
    order_points,
    order_rows,
    sites_of,
)
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import (
    Flags,
    Floats,
    Indices,
    OutFloats,
    is_present,
    run,
    stream_spans,
)
from fastsmooth._io.arguments import split_open_ends
from fastsmooth._io.axis import NUMBERS
from fastsmooth._io.presentation import Conventions, Query
from fastsmooth._io.reading import finite_survey, read_data, read_points, usable_in

_FEW = 16  # if one row in this many needs sorting, the others can wait
_Y_EXPONENTS = -300, 400  # as WEIGHT_EXPONENTS, for the greatest |y|; beyond them it is rescaled


def scale_into(size: float, exponents: tuple[int, int]) -> float:
    """The power of two, nearest 1, that brings the exponent of `size` into the range."""
    own = math.frexp(size)[1]
    return math.ldexp(1.0, min(max(own, exponents[0]), exponents[1]) - own)


class Checked(NamedTuple):
    """What a look at every value found."""

    usable: Flags | None  # the rows that take part; None if all do
    x: Survey
    y: Survey  # its `low` and `high` are of the usable rows
    y_scale: float  # what to multiply y by, if it would overflow or underflow


class Data:
    """x, y and weights as float64 of one length. They may be borrowed from the caller.

    Times and huge integers in x are measured from an origin, and so are the points. If x has
    several columns, `rows.x` holds the row's number in their place, and a site's x is the number of
    its first row. So holes, ties and scores are dealt with as for one column.

    The values of x and y are examined by `check`, as late as possible: a pass over them would
    cost a third of the Gaussian method or the regressogram, which notice an irregular row anyway.
    """

    def __init__(
        self, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None, several: bool = False
    ) -> None:
        """If y may have `several` columns, they are in `table`, and the rows have the first."""
        self.x, self.rows, self.table, self.terms = read_data(x, y, weights)
        self.columns = len(self.terms.axes)
        if self.table is not None and not several:
            raise ValueError(
                f"y must have one column here, got shape {self.table.shape}; only fastsmooth's "
                "own functions that give a curve, such as fastsmooth.loclin, take several"
            )
        self._is_borrowed = True
        self.weight_scale, self.has_weight_holes = _check_weights(self.rows.w)
        self._forget()

    def _forget(self) -> None:
        self._like: Data | None = None
        self._x_survey: Survey | None = None
        self._checked: Checked | None = None
        self._keeps_order = self.has_sorted_some = False
        self._in_order: tuple[Sites, Points] | None = None
        self._cloud: Cloud | None = None

    def copy(self) -> Data:
        """Checked data that shares no memory with the caller's, and that keeps its order."""
        own = copy.copy(self)
        own.rows, own._is_borrowed = Rows(*(read_only(copy_of(part)) for part in self.rows)), False
        own.x = own.rows.x if self.columns == 1 else self.x
        # The copy is what must be checked, as another thread may have written to the original.
        own.weight_scale, own.has_weight_holes = _check_weights(own.rows.w)
        own._forget()
        own.check()
        own.keep_order()
        return own

    def with_x(self, x: Floats) -> Data:
        """The same y and weights on one other column."""
        other = copy.copy(self)
        other.x, other.rows, other.columns = x, self.rows._replace(x=x), 1
        other.terms = Conventions((NUMBERS,))
        other._forget()
        return other

    def with_y(self, y: Floats, like: Data | None = None) -> Data:
        """Another y on the same x. Data `like` it has the same holes, and lends its order."""
        other = copy.copy(self)
        other.rows = self.rows._replace(y=y)
        other._forget()
        other._like, other._x_survey, other._keeps_order = like, self.x_survey(), like is not None
        return other

    def __copy__(self) -> Data:
        """It has the very same arrays, as the rows are recognised as points by their identity."""
        other = object.__new__(Data)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_in_order": None, "_cloud": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows = Rows(*map(read_only, state["rows"]))
        vars(self).update(
            state, rows=rows, x=rows.x if state["columns"] == 1 else read_only(state["x"])
        )

    def points(self, at: ArrayLike | None) -> Query:
        """Where to estimate, with NaN for a missing value."""
        if at is None:
            return Query(self.terms, self.x, self.rows.x.shape)
        return read_points(self.terms, at)

    def known(self, points: Floats) -> Flags:
        """Which points of several columns have no hole."""
        return np.asarray(
            self.rows.x == self.rows.x if points is self.x else ~np.isnan(points).any(axis=1)
        )

    def refuse_columns(self, smoother: str) -> None:
        if self.columns > 1:
            raise ValueError(
                f"{smoother} takes one column of x, got {self.columns}; "
                "loclin, locpoly, nadaraya_watson, knn and regressogram take several"
            )

    def from_origin(
        self, breaks: int | tuple[Any, ...], name: str, column: int = 0
    ) -> int | tuple[float, ...]:
        """A count as it is, or places measured as that column of x is."""
        if isinstance(breaks, int):
            return breaks
        below, finite, above = split_open_ends(breaks)
        measured = self.terms.axes[column].measure(np.array(finite, object), name)
        return (*below, *measured.tolist(), *above)

    def x_survey(self) -> Survey:
        """Refuse an infinite x."""
        if self._x_survey is None:
            self._x_survey = finite_survey(self.rows.x, "x")
        return self._x_survey

    @property
    def is_checked(self) -> bool:
        return self._checked is not None

    def check(self) -> Checked:
        """Refuse infinite values and data with no usable row."""
        if self._checked is None:
            x, y, _ = self.rows
            found_x = self.x_survey()
            found_y = found_x if y is x else finite_survey(y, "y")
            usable = None
            if found_x.has_nan or found_y.has_nan or self.has_weight_holes:
                usable = usable_in(self.rows)
                if not usable.any():
                    raise ValueError(
                        f"the data must leave a row to fit, but each of the {len(x)} rows "
                        "has a missing value or zero weight"
                    )
                if y is not x and (found_x.has_nan or self.has_weight_holes):
                    found_y = survey(y[usable])
            y_scale = scale_into(found_y.greatest, _Y_EXPONENTS)
            self._checked = Checked(usable, found_x, found_y, y_scale)
        return self._checked

    @property
    def count(self) -> int:
        """The number of rows that take part."""
        usable = self.check().usable
        return len(self.rows.x) if usable is None else int(np.count_nonzero(usable))

    @functools.cached_property
    def varying(self) -> list[bool]:
        """Whether each of several columns has more than one value in the rows that take part."""
        x = self.usable_part(self.x)
        return [bool(column[0] != column[-1] or (column != column[0]).any()) for column in x.T]

    def usable_part(self, values: Floats) -> Floats:
        usable = self.check().usable
        return values if usable is None else values[usable]

    def holes(self) -> Indices:
        """The rows that have an x but take no part."""
        usable, x = self.check().usable, self.rows.x
        if usable is None:
            return NO_ROWS
        parts = run(lambda s: s.start + np.flatnonzero(~usable[s]), stream_spans(len(x)))
        rows = np.concatenate(parts)
        return rows[~np.isnan(x[rows])] if self.x_survey().has_nan else rows

    def usable_among(self, chosen: Flags) -> Flags:
        usable = self.check().usable
        return chosen if usable is None else chosen & usable

    @property
    def needs_no_scaling(self) -> bool:
        """Whether w·y may be summed as it comes, by a method that notices overflow only."""
        return not len(self.rows.w) or self.weight_scale == self.check().y_scale == 1

    def scaled_rows(self, kept: Flags | None) -> Rows:
        """The kept rows or all, in the order given and in the units of `in_order`."""
        x, y, w = self.rows if kept is None else self.rows.chosen(kept)
        y_scale, w_scale = self.check().y_scale, self.weight_scale
        y = y if y_scale == 1 else read_only(y * y_scale)
        return Rows(x, y, w if w_scale == 1 else read_only(w * w_scale))

    def keep_order(self) -> None:
        """From now on, sort all the rows if more than a few need it, and only once."""
        self._keeps_order = True

    @property
    def is_sorted(self) -> bool:
        return self._in_order is not None

    def in_order(self, near: Flags | None = None, members: bool = True) -> tuple[Sites, Points]:
        """The sites of the usable rows, or of at least those `near`, and their x as points."""
        if self._in_order is not None:
            return self._in_order
        checked, self.has_sorted_some = self.check(), True
        kept = self._keeps_order and (
            near is None or int(np.count_nonzero(near)) > len(near) // _FEW
        )
        if self._like:
            sites, points = self._like.in_order()
            require_unchanged(bool(np.all(checked.usable == self._like.check().usable)))
            y = points.arrange(self.rows.y)
            y = y if checked.y_scale == 1 else y * checked.y_scale
            x, _, w = sites.members
            self._in_order = sites_of(x, y, w, tied=len(sites.rows.x) < len(x)), points
            return self._in_order
        keep = checked.usable if kept or near is None else near
        scales = checked.y_scale, self.weight_scale
        rows, found = self.rows, checked.x
        if self.columns > 1 and may_have_ties(read_only(self.x[:, 0].copy()), checked.usable):
            rows = rows._replace(x=read_only(first_duplicates(self.x)))
            found = survey(rows.x)
        ordered = order_rows(rows, found, keep, scales, members or kept, self._is_borrowed)
        if kept:
            self._in_order = ordered
        return ordered

    def order_for(self, points: Floats) -> tuple[OutFloats, Points]:
        """As `order_points`, but the rows are not sorted twice."""
        if points is self.rows.x and self.check().usable is None:
            return np.empty(len(points)), self.in_order()[1]
        return order_points(points)

    def cloud(self) -> Cloud:
        """The sites of several columns."""
        if self._cloud is None:
            self.keep_order()
            self._cloud = Cloud(
                self.x, self.in_order()[0], self._like.cloud() if self._like else None
            )
        return self._cloud


def _check_weights(w: Floats) -> tuple[float, bool]:
    """What to multiply the weights by, and whether any is missing or 0."""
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
