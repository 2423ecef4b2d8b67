"""The sorted route: order the rows and points, sweep, and settle what the sweep doubted."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.careful import solve_carefully
from fastsmooth._engine.compiled import Flags, Floats, Order, OutFloats
from fastsmooth._engine.cover import DIRECT_ROWS
from fastsmooth._engine.problem import UNWEIGHTED, Rows, Target, Window, read_only
from fastsmooth._engine.sites import merge_ties
from fastsmooth._engine.sort import sort_rows, unsort
from fastsmooth._engine.survey import Survey, survey
from fastsmooth._engine.sweep import sweep
from fastsmooth._engine.threads import run, spans
from fastsmooth._engine.tree import NO_TREE, build_tree
from fastsmooth._engine.windows import find_edges

_TASK_POINTS = 1 << 15  # about half a millisecond of sweeping
_TASKS_PER_WINDOW = 8  # at most, as each task sums its first window from nothing
_CAREFUL_POINTS = 1 << 13  # few enough to answer Ctrl-C at the careful method's slowest


class Points(NamedTuple):
    """Sorted points, and each one's place in the output; None if that is its own place."""

    x: Floats
    order: Order | None


def order_points(x: Floats, keep: Flags | None) -> Points:
    if keep is None and survey(x).sorted:
        return Points(x, None)
    ordered = sort_rows(Rows(x, UNWEIGHTED, UNWEIGHTED), keep)
    return Points(ordered.x, ordered.order)


def order_rows(
    rows: Rows, found: Survey, keep: Flags | None, y_scale: float, w_scale: float
) -> tuple[Rows, Points]:
    """The sites of the kept rows, with y and w scaled, and those rows' x as points.

    `found` is the survey of x.
    """
    x, y, w, order = *rows, None
    if keep is not None or not found.sorted:
        x, y, w, order = sort_rows(rows, keep)
        found = survey(x)
    copied = order is not None
    y, w = (
        column if scale == 1 else np.multiply(column, scale, out=column if copied else None)
        for column, scale in ((y, y_scale), (w, w_scale))
    )
    sites = Rows(*map(read_only, (x, y, w))) if found.increasing else merge_ties(x, y, w, copied)
    return sites, Points(x, order)


def _tasks(x: Floats, points: Floats, radius: float) -> list[slice]:
    """Spans of the points, each with a bounded number of points and of rows among them."""
    if len(x) + len(points) <= _TASK_POINTS:
        return [slice(0, len(points))]
    marks = x[::_TASK_POINTS]
    with np.errstate(over="ignore"):
        longest = (marks.searchsorted(marks + 2 * radius, "right") - np.arange(len(marks))).max()
    size = _TASK_POINTS * math.ceil(longest / _TASKS_PER_WINDOW)
    cuts = points.searchsorted(x[size::size]).tolist()
    return [
        slice(start + span.start, start + span.stop)
        for start, stop in pairwise([0, *cuts, len(points)])
        for span in spans(stop - start, size)
    ]


def estimate_in_order(
    sites: Rows, points: Points, window: Window, target: Target, out: OutFloats
) -> None:
    """Write the value at each point to its place in `out`."""
    doubted = np.zeros(len(points.x), np.bool_)

    def sweep_span(span: slice) -> int:
        """Returns the most rows in the window of a doubted point."""
        x = points.x[span]
        edges = find_edges(sites.x, x, window)
        values = out[span] if points.order is None else np.empty(len(x))
        complete = sweep(sites, x, edges, window, target, values)
        if points.order is not None:
            unsort(values, points.order[span], out)
        if complete:
            return 0
        rows = (edges[-1, : len(x)] - edges[0, : len(x)]) * np.isnan(values)
        doubted[span] = rows  # an empty window is settled: it gives NaN
        return int(rows.max())

    longest = max(run(sweep_span, _tasks(sites.x, points.x, window.radius)))
    if not longest:
        return
    tree = build_tree(sites) if longest > DIRECT_ROWS else NO_TREE

    def settle_span(span: slice) -> None:
        chosen = span.start + np.flatnonzero(doubted[span])
        if len(chosen):
            x = points.x[chosen]
            values = solve_carefully(sites, tree, x, find_edges(sites.x, x, window), window, target)
            out[chosen if points.order is None else points.order[chosen]] = values

    run(settle_span, spans(len(points.x), _CAREFUL_POINTS))
