"""Estimates at sorted points, from the narrow method or the sweep, and carefully where they doubt.

This file cuts that work into tasks. It also spares those methods the points that are tied.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fastsmooth._engine.arrays.borrowing import require_sorted
from fastsmooth._engine.arrays.indices import runs_of
from fastsmooth._engine.careful.fits import solve_carefully
from fastsmooth._engine.narrow.fits import fit_narrow, is_narrow
from fastsmooth._engine.ordering.points import IN_PLACE, Points
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.ordering.sort import undeal
from fastsmooth._engine.problem import ABSENT, FIXED, Target, Widths, Window
from fastsmooth._engine.runtime.array_types import Flags, Floats, Order, OutFloats, OutTable
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import LONG_ROWS, run, spans
from fastsmooth._engine.sweep.slide import sweep
from fastsmooth._engine.tolerances import X_ROUNDING
from fastsmooth._engine.windows.edges import new_edges, variable_edges

TASK_POINTS = 1 << 15  # Sweeping this many takes about half a millisecond.
_TIED_POINTS = 1 << 17  # A task has this many if they are tied, as few are solved.
_TASKS_PER_WINDOW = 8  # More would be wasteful, as each task sums its first window from nothing.
_PLENTY_OF_TASKS = 32  # While this many are left for the threads, a task grows to four windows.
_SAMPLED = 1 << 10  # This many points are looked at for ties.
_MOSTLY_TIED = 0.5  # If over this share of them equal the next point, each x is solved only once.
# A varying Gaussian may pair each point with every row. Its tasks have this many pairs, or points.
_TASK_PAIRS, _FEWEST_POINTS = 1 << 18, 1 << 8
_FEW_ROWS = 64
CAREFUL_POINTS = 1 << 13  # A task this small answers Ctrl-C even at the careful method's slowest.


def sweep_tasks(x: Floats, points: Floats, rows: int, least: int = TASK_POINTS) -> list[slice]:
    """Cut the points into tasks, each with a bounded number of points and of x among them.

    The bound is a multiple of `least`. It grows with `rows`, the most x that one window holds.
    """
    if len(x) + len(points) <= least:
        return [slice(0, len(points))]
    longest = math.ceil(rows / least)
    plenty = min(4 * longest, math.ceil(len(x) / least) // _PLENTY_OF_TASKS)
    size = least * int(max(plenty, math.ceil(longest / _TASKS_PER_WINDOW)))
    cuts = points.searchsorted(x[size::size]).tolist()
    return [
        slice(start + span.start, start + span.stop)
        for start, stop in pairwise([0, *cuts, len(points)])
        for span in spans(stop - start, size)
    ]


def tasks_for(x: Floats, points: Floats, radius: float, least: int = TASK_POINTS) -> list[slice]:
    """Return the `sweep_tasks` for a fixed radius, whose fullest window is judged from a sample."""
    if len(x) <= least:
        return sweep_tasks(x, points, len(x), least)
    sampled = x[::least]
    with np.errstate(over="ignore"):
        stops = sampled.searchsorted(sampled + 2 * radius, "right")
    longest = (stops - np.arange(len(sampled))).max()
    return sweep_tasks(x, points, least * longest, least)


def is_long(sites: Sites, points: Floats) -> bool:
    """Whether a task may be so slow that the calling thread should stay free to answer Ctrl-C."""
    return max(len(sites.rows.x), len(points)) > LONG_ROWS


type _Method = Callable[[Sites, Floats, Floats, Order, Window, Target, OutFloats, Flags], int]


def _settle_by_narrow(
    sites: Sites, points: Points, window: Window, target: Target, out: OutFloats, doubted: Flags
) -> None:
    """Try again at a few doubted points, as the careful method would first copy all the rows."""
    if target.outputs > 1 or len(chosen := np.flatnonzero(doubted)) > _FEW_ROWS:
        return
    values, still = np.empty(len(chosen)), np.zeros(len(chosen), np.bool_)
    fit_narrow(sites, points.x[chosen], ABSENT, IN_PLACE, window, target, values, still)
    out[points.order[chosen] if is_present(points.order) else chosen] = values
    doubted[chosen] = still


def _solve(
    sites: Sites,
    points: Points,
    tasks: list[slice],
    window: Window,
    target: Target,
    out: OutFloats,
    widths: Widths = FIXED,
    method: _Method | None = None,
) -> None:
    """Solve the points by a fast method, and then the doubted ones carefully.

    Values go to out[points.order], or straight to `out` if there is no order. A target with several
    outputs must have no order and a single task.
    """
    doubted, in_place = np.zeros(len(points.x), np.bool_), not is_present(points.order)

    def sweep_span(span: slice) -> int:
        x, order, to = points.x[span], points.order[span], out[span.start if in_place else 0 :]
        h = widths.h[span]
        solve = method or (fit_narrow if is_narrow(sites.rows.x, x, h, window) else sweep)
        return solve(sites, x, h, order, window, target, to, doubted[span])

    longest = max(run(sweep_span, tasks, long=is_long(sites, points.x)))
    if not longest:  # No point is doubted.
        return
    if sites.is_borrowed and longest <= _FEW_ROWS and not is_present(widths.h):
        _settle_by_narrow(sites, points, window, target, out, doubted)
        if not doubted.any():
            return
    source = sites.source_for(longest)

    def settle_span(span: slice) -> None:
        chosen = doubted[span].nonzero()[0]
        if count := len(chosen):
            x = points.x[span][chosen]
            if sites.is_borrowed:  # The points may then be the caller's array too.
                require_sorted(x)
            if is_present(widths.h):
                values = estimate_singly(sites, x, window, target, widths.part(span).part(chosen))
            else:
                values = solve_carefully(source, x, new_edges(window, count), window, target)
            for k in range(target.outputs):
                to = out[k * len(doubted) + span.start :] if in_place else out
                to[chosen if in_place else points.order[span][chosen]] = values[k * count :][:count]

    run(settle_span, spans(len(points.x), CAREFUL_POINTS))


def _swept(
    sites: Sites,
    window: Window,
    target: Target,
    points: Floats,
    widths: Widths = FIXED,
    method: _Method | None = None,
) -> OutFloats:
    values = np.empty(target.outputs * len(points))
    _solve(sites, Points(points), [slice(0, len(points))], window, target, values, widths, method)
    return values


def _is_mostly_tied(x: Floats) -> bool:
    step = len(x) // _SAMPLED + 1
    return len(x) > _SAMPLED and bool(np.mean(x[:-1:step] == x[1::step]) > _MOSTLY_TIED)


def estimate_in_order(
    sites: Sites, points: Points, window: Window, target: Target, out: OutFloats
) -> None:
    """Write the one output at each point to its original place in `out`."""
    if _is_mostly_tied(x := points.x):
        tasks = tasks_for(sites.rows.x, x, window.radius, _TIED_POINTS)
        points.restore(lambda span: estimate_span(sites, x[span], window, target), tasks, out)
        return
    dealt = out if points.deal is None else np.empty(len(points.x))
    _solve(sites, points, tasks_for(sites.rows.x, points.x, window.radius), window, target, dealt)
    if points.deal is not None:
        undeal(dealt, points.deal, out)


def estimate_span(
    sites: Sites, points: Floats, window: Window, target: Target, widths: Widths = FIXED
) -> OutFloats:
    """Return the outputs at one task's worth of sorted points."""
    if is_present(widths.h):
        return _swept(sites, window, target, points, widths)
    if _is_mostly_tied(points):
        values, counts = runs_of(points)
        once = estimate_span(sites, values, window, target).reshape(target.outputs, -1)
        return once.repeat(counts, axis=1).reshape(-1)
    return _swept(sites, window, target, points)


def estimate_singly(
    sites: Sites, points: Floats, window: Window, target: Target, widths: Widths
) -> OutFloats:
    """Return the outputs at sorted points with a bandwidth each, by the careful method alone."""
    table = np.empty((target.outputs, len(points)))

    def solve_span(span: slice) -> None:
        x, part = points[span], widths.part(span)
        edges, longest = variable_edges(sites.rows.x, x, part.h, window)
        values = solve_carefully(sites.source_for(longest), x, edges, window, target, part)
        table[:, span] = values.reshape(len(table), -1)

    run(solve_span, spans(len(points), CAREFUL_POINTS))
    return table.reshape(-1)


def estimate_varying(
    sites: Sites, points: Floats, window: Window, target: Target, widths: Widths
) -> OutFloats:
    """Return the outputs at one task's worth of sorted points, which may have any bandwidths.

    The sweep takes a polynomial kernel whose radius changes no faster than the point moves.
    """
    unit = window._replace(h=1.0, radius=window.radius / window.h)
    if not window.gaussian:
        radii = unit.radius * widths.h
        with np.errstate(over="ignore"):
            is_steady = (np.abs(np.diff(radii)) <= np.diff(points) + X_ROUNDING * radii[1:]).all()
            start, stop = sites.rows.x.searchsorted([points[0] - radii[0], points[0] + radii[0]])
        if is_steady and stop - start <= 2 * _TASKS_PER_WINDOW * len(points):
            return _swept(sites, unit, target, points, widths)
    if is_narrow(sites.rows.x, points, widths.h, unit, can_sweep=False):
        return _swept(sites, unit, target, points, widths, fit_narrow)
    return estimate_singly(sites, points, unit, target, widths)


def outputs_in_order(
    sites: Sites, points: Floats, window: Window, target: Target, widths: Widths = FIXED
) -> OutTable:
    """Return a row of each output at any number of sorted points."""
    table, is_varying = np.empty((target.outputs, len(points))), is_present(widths.h)
    method = estimate_varying if is_varying else estimate_span

    def solve_span(span: slice) -> None:
        values = method(sites, points[span], window, target, widths.part(span))
        table[:, span] = values.reshape(len(table), -1)

    if is_varying and window.gaussian:
        tasks = spans(
            len(points), min(max(_TASK_PAIRS // len(sites.rows.x), _FEWEST_POINTS), CAREFUL_POINTS)
        )
    else:
        stretch = widths.h.max() / window.h if is_varying else 1.0
        tasks = tasks_for(sites.rows.x, points, stretch * window.radius)
    run(solve_span, tasks, is_long(sites, points))
    return table
