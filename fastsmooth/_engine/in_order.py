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
from fastsmooth._engine.sort import Deal, sort_rows, undeal
from fastsmooth._engine.survey import Survey, survey
from fastsmooth._engine.sweep import sweep
from fastsmooth._engine.threads import LONG_ROWS, run, spans
from fastsmooth._engine.tree import NO_TREE, build_tree

_TASK_POINTS = 1 << 15  # about half a millisecond of sweeping
_TASKS_PER_WINDOW = 8  # at most, as each task sums its first window from nothing
_PLENTY_OF_TASKS = 32  # while there are this many, a task grows to four windows
_CAREFUL_POINTS = 1 << 13  # few enough to answer Ctrl-C at the careful method's slowest
_IN_PLACE = np.empty(0, np.uint32)


class Points(NamedTuple):
    """Sorted points, and their way back, as in `Sorted`. An empty order leaves them in place."""

    x: Floats
    order: Order = _IN_PLACE
    deal: Deal | None = None


def order_points(x: Floats, keep: Flags | None) -> Points:
    if keep is None and survey(x).sorted:
        return Points(x)
    ordered = sort_rows(Rows(x, UNWEIGHTED, UNWEIGHTED), keep)
    return Points(ordered.x, ordered.order, ordered.deal)


def order_rows(
    rows: Rows, found: Survey, keep: Flags | None, y_scale: float, w_scale: float
) -> tuple[Rows, Points]:
    """The sites of the kept rows, with y and w scaled, and those rows' x as points.

    `found` is the survey of x.
    """
    x, y, w, order, deal = *rows, _IN_PLACE, None
    if keep is not None or not found.sorted:
        x, y, w, order, deal = sort_rows(rows, keep)
        found = survey(x)
    copied = order is not _IN_PLACE
    y, w = (
        column if scale == 1 else np.multiply(column, scale, out=column if copied else None)
        for column, scale in ((y, y_scale), (w, w_scale))
    )
    sites = Rows(*map(read_only, (x, y, w))) if found.increasing else merge_ties(x, y, w, copied)
    return sites, Points(x, order, deal)


def _tasks(x: Floats, points: Floats, radius: float) -> list[slice]:
    """Spans of the points, each with a bounded number of points and of rows among them."""
    if len(x) + len(points) <= _TASK_POINTS:
        return [slice(0, len(points))]
    marks = x[::_TASK_POINTS]
    with np.errstate(over="ignore"):
        longest = (marks.searchsorted(marks + 2 * radius, "right") - np.arange(len(marks))).max()
    plenty = min(4 * longest, len(marks) // _PLENTY_OF_TASKS)
    size = _TASK_POINTS * int(max(plenty, math.ceil(longest / _TASKS_PER_WINDOW)))
    cuts = points.searchsorted(x[size::size]).tolist()
    return [
        slice(start + span.start, start + span.stop)
        for start, stop in pairwise([0, *cuts, len(points)])
        for span in spans(stop - start, size)
    ]


def _estimate(sites: Rows, points: Points, window: Window, target: Target, out: OutFloats) -> None:
    doubted = np.zeros(len(points.x), np.bool_)

    in_place = not len(points.order)

    def sweep_span(span: slice) -> int:
        to = out[span] if in_place else out
        return sweep(sites, points.x[span], points.order[span], window, target, to, doubted[span])

    tasks = _tasks(sites.x, points.x, window.radius)
    longest = max(run(sweep_span, tasks, long=max(len(sites.x), len(points.x)) > LONG_ROWS))
    if not longest:
        return
    tree = build_tree(sites) if longest > DIRECT_ROWS else NO_TREE

    def settle_span(span: slice) -> None:
        chosen = span.start + np.flatnonzero(doubted[span])
        if len(chosen):
            values = solve_carefully(sites, tree, points.x[chosen], window, target)
            out[chosen if in_place else points.order[chosen]] = values

    run(settle_span, spans(len(points.x), _CAREFUL_POINTS))


def estimate_in_order(
    sites: Rows, points: Points, window: Window, target: Target, out: OutFloats
) -> None:
    """Write the value at each point to its original place in `out`."""
    if points.deal is None:
        _estimate(sites, points, window, target, out)
    else:
        dealt = np.empty(len(points.x))
        _estimate(sites, points, window, target, dealt)
        undeal(dealt, points.deal, out)
