"""Putting rows and points in order of x, and results back in the caller's order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Flags, Floats, Indices, Order, OutFloats, compiled
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.simd import item, put
from fastsmooth._engine.sites import Sites, sites_of
from fastsmooth._engine.sort import Deal, sort_rows, undeal
from fastsmooth._engine.survey import Survey, survey
from fastsmooth._engine.threads import LONG_ROWS, run

IN_PLACE = np.empty(0, np.uint32)


@compiled
def _scatter(values: Floats, order: Order, out: OutFloats) -> None:
    for i in range(len(order)):
        put(out, item(order, i), item(values, i))


class Points(NamedTuple):
    """Sorted points, and their way back, as in `Sorted`. An empty order leaves them in place."""

    x: Floats
    order: Order = IN_PLACE
    deal: Deal | None = None

    def places(self, given: int) -> Indices:
        """Where each point was, among the `given` points that it was kept from."""
        if self.deal is None:
            return self.order.astype(np.int64) if len(self.order) else np.arange(len(self.x))
        dealt_to = np.full(given, -1.0)
        undeal(np.arange(float(len(self.x))), self.deal, dealt_to)
        came_from = np.empty(len(self.x) + 1, np.int64)  # the last takes those not kept
        came_from[dealt_to.astype(np.int64)] = np.arange(given)
        return came_from[self.order]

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


def order_points(x: Floats, keep: Flags | None) -> Points:
    if keep is None and survey(x).sorted:
        return Points(x)
    ordered = sort_rows(Rows(read_only(x), ABSENT, ABSENT), keep)
    return Points(ordered.x, ordered.order, ordered.deal)


def order_rows(
    rows: Rows, found: Survey, keep: Flags | None, y_scale: float, w_scale: float, members: bool
) -> tuple[Sites, Points]:
    """The sites of the kept rows, with y and w scaled, and those rows' x as points.

    `found` is the survey of x. Scores need the sites' `members`, which take memory.
    """
    x, y, w, order, deal = *rows, IN_PLACE, None
    if keep is not None or not found.sorted:
        x, y, w, order, deal = sort_rows(rows, keep)
        found = survey(x)
    copied = order is not IN_PLACE
    if y_scale != 1:
        y = np.multiply(y, y_scale, out=y if copied else None)
    if w_scale != 1:
        w = np.multiply(w, w_scale, out=w if copied else None)
    return sites_of(x, y, w, not found.increasing, members, copied), Points(x, order, deal)
