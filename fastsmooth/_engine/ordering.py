"""Putting rows and points in order of x, and results back in the caller's order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.borrowing import require_in_range, require_sorted
from fastsmooth._engine.compiled import Flags, Floats, Indices, Order, OutFloats, compiled
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.simd import item, put
from fastsmooth._engine.sites import Sites, sites_of
from fastsmooth._engine.sort import Deal, apply_deal, sort_rows, undeal
from fastsmooth._engine.survey import Survey, survey
from fastsmooth._engine.threads import LONG_ROWS, run, stream_spans

IN_PLACE = np.empty(0, np.uint32)


@compiled
def _scatter(values: Floats, order: Order, out: OutFloats) -> None:
    for i in range(len(order)):
        put(out, item(order, i), item(values, i))


@compiled
def _collect(values: Floats, order: Order, out: OutFloats) -> None:
    for i in range(len(order)):
        put(out, i, item(values, item(order, i)))


class Points(NamedTuple):
    """Sorted points, and their way back, as in `Sorted`. An empty order leaves them in place."""

    x: Floats
    order: Order = IN_PLACE
    deal: Deal | None = None

    def arrange(self, values: Floats) -> Floats:
        """A value for each of the points that these were kept from, for these and in order."""
        if not len(self.order):
            return values[: len(self.x)]
        if self.deal is not None:
            values = apply_deal(Rows(read_only(values), ABSENT, ABSENT), self.deal, len(self.x))[0]
        out = np.empty(len(self.x))
        run(lambda span: _collect(values, self.order[span], out[span]), stream_spans(len(out)))
        return out

    def places(self, given: int) -> Indices:
        """Where each point was, among the `given` points that it was kept from."""
        return self.arrange(np.arange(float(given))).astype(np.int64)

    def restore(
        self, values_in: Callable[[slice], Floats], tasks: list[slice], out: OutFloats
    ) -> None:
        """Work out a value for each point, a span at a time, and write it to its original place."""
        dealt = out if self.deal is None else np.empty(len(self.x))

        def write(span: slice) -> None:
            if len(self.order):
                _scatter(values_in(span), self.order[span], dealt)
            else:
                dealt[span] = values_in(span)

        run(write, tasks, long=len(self.x) > LONG_ROWS)
        if self.deal is not None:
            undeal(dealt, self.deal, out)


def order_points(x: Floats) -> tuple[OutFloats, Points]:
    """Room for a value at each point, with NaN at the missing ones, and the others in order."""
    if not len(x):
        return np.empty(0), Points(x)
    if (found := survey(x)).sorted:
        points = Points(x.copy())
    else:
        ordered = sort_rows(Rows(read_only(x), ABSENT, ABSENT), x == x if found.has_nan else None)
        points = Points(ordered.x, ordered.order, ordered.deal)
    if len(points.x):
        require_sorted(points.x)
    return np.full(len(x), np.nan) if found.has_nan else np.empty(len(x)), points


def in_any_order(function: Callable[[Floats], Floats], points: Floats) -> OutFloats:
    """A function of sorted points, at these. It is NaN at the missing ones."""
    out, ordered = order_points(points)
    if len(ordered.x):
        ordered.restore(lambda _: function(ordered.x), [slice(0, len(ordered.x))], out)
    return out


def order_rows(
    rows: Rows,
    found: Survey,
    keep: Flags | None,
    scales: tuple[float, float],
    members: bool,
    is_borrowed: bool,
) -> tuple[Sites, Points]:
    """The sites of the kept rows, with y and w times their `scales`, and those rows' x as points.

    `found` is the survey of x. Scores need the sites' `members`, which take memory. Sites without
    members are only swept, so they alone may go on borrowing the caller's arrays.
    """
    is_in_order = keep is None and found.sorted
    if is_in_order and scales == (1, 1):
        if not is_borrowed:
            return sites_of(*rows, not found.increasing, members), Points(rows.x)
        if found.increasing and not members:
            return Sites(rows, rows, ABSENT, is_borrowed=True), Points(rows.x)
    if is_in_order:
        (x, y, w), order, deal = (column.copy() for column in rows), IN_PLACE, None
    else:
        x, y, w, order, deal = sort_rows(rows, keep, found.sorted)
    for column, scale in zip((y, w), scales, strict=True):
        if scale != 1:
            column *= scale
    is_tied = not require_sorted(x).increasing
    if is_borrowed:
        require_in_range(y, w)
    return sites_of(x, y, w, is_tied, members, reuse=True), Points(x, order, deal)
