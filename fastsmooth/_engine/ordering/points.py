"""Putting rows and points in order of x, and results back in the caller's order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.borrowing import copy_of, require_sorted, require_weights
from fastsmooth._engine.arrays.surveys import Survey, survey
from fastsmooth._engine.ordering.sites import Sites, sites_of
from fastsmooth._engine.ordering.sort import Deal, apply_deal, sort_rows, undeal
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import LONG_ROWS, run, stream_spans
from fastsmooth._engine.runtime.simd import item, put

IN_PLACE = np.empty(0, np.uint32)  # Points that were given in order have this absent `order`.


@compiled
def _scatter(values: Floats, order: Order, out: OutFloats) -> None:
    for i in range(len(order)):
        put(out, item(order, i), item(values, i))


@compiled
def _collect(values: Floats, order: Order, out: OutFloats) -> None:
    for i in range(len(order)):
        put(out, i, item(values, item(order, i)))


class Points(NamedTuple):
    """Sorted points. `order` and `deal` lead back to their original places, as in `Sorted`."""

    x: Floats
    order: Order = IN_PLACE
    deal: Deal | None = None

    def arrange(self, values: Floats) -> Floats:
        """Given a value for each original point, return those of the kept points in order of x."""
        if not is_present(self.order):
            return values[: len(self.x)]
        if self.deal is not None:
            values = apply_deal(Rows(read_only(values), ABSENT, ABSENT), self.deal, len(self.x))[0]
        out = np.empty(len(self.x))
        run(lambda span: _collect(values, self.order[span], out[span]), stream_spans(len(out)))
        return out

    def places(self, given: int) -> Indices:
        """Return each sorted point's index among the original points, whose number is `given`."""
        return self.arrange(np.arange(float(given))).astype(np.int64)

    def restore(
        self, values_in: Callable[[slice], Floats], tasks: list[slice], out: OutFloats
    ) -> None:
        """Work out a value for each point, a span at a time, and write it to its original place."""
        dealt = out if self.deal is None else np.empty(len(self.x))

        def write(span: slice) -> None:
            if is_present(self.order):
                _scatter(values_in(span), self.order[span], dealt)
            else:
                dealt[span] = values_in(span)

        run(write, tasks, long=len(self.x) > LONG_ROWS)
        if self.deal is not None:
            undeal(dealt, self.deal, out)


def order_points(x: Floats) -> tuple[OutFloats, Points]:
    """Return room for a value at each point, NaN at the missing ones, and the others in order."""
    if not len(x):
        return np.empty(0), Points(x)
    if (found := survey(x)).sorted:
        points = Points(copy_of(x))
    else:
        ordered = sort_rows(Rows(read_only(x), ABSENT, ABSENT), x == x if found.has_nan else None)
        points = Points(ordered.x, ordered.order, ordered.deal)
    if len(points.x):
        require_sorted(points.x)
    return np.full(len(x), np.nan) if found.has_nan else np.empty(len(x)), points


def order_rows(
    rows: Rows,
    found: Survey,
    keep: Flags | None,
    scales: tuple[float, float],
    members: bool,
    is_borrowed: bool,
) -> tuple[Sites, Points]:
    """Return the sites of the kept rows, and the x of those rows as points.

    `found` is the survey of x, and y and w are multiplied by their `scales`. The sites keep their
    `members` only if asked to, as scores need them but they take memory. Sites without members are
    only swept, so they alone may go on borrowing the caller's arrays.
    """
    (x, y, w), order, deal = rows, IN_PLACE, None
    if is_sorted_here := keep is not None or not found.sorted:
        x, y, w, order, deal = sort_rows(rows, keep, found.sorted)
    elif is_borrowed and members:
        x, w = copy_of(x), copy_of(w)
    y_scale, w_scale = scales
    if y_scale != 1:
        y = np.multiply(y, y_scale, out=y if is_sorted_here else None)
    if w_scale != 1:
        w = np.multiply(w, w_scale, out=w if is_sorted_here else None)
    if is_copy := x is not rows.x:
        found = require_sorted(x)
        require_weights(w)
    sites = sites_of(x, y, w, not found.increasing, members, reuse=is_sorted_here)
    sites.is_borrowed = is_borrowed and not is_copy
    return sites, Points(x, order, deal)
