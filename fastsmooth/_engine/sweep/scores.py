"""Scores of a local polynomial on sorted sites."""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._engine.careful.left_out import leave_out, may_hold_degree
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, FIXED, Target, Widths, Window, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.solving.refits import LeftOut, RowOutputs, tally_with_refits
from fastsmooth._engine.solving.tally import TALLY_SIZE, ScoredRows
from fastsmooth._engine.sweep.in_order import (
    CAREFUL_POINTS,
    TASK_POINTS,
    estimate_span,
    estimate_varying,
    is_long,
    tasks_for,
)


def refit_residuals(
    sites: Sites, x: Floats, widths_at: Callable[[Floats], Widths], window: Window, target: Target
) -> OutFloats:
    """Return the loo residual of the heaviest row at each of these sites, in any order."""
    order, out = x.argsort(), np.empty(len(x))
    points = x[order]
    widths = widths_at(points)

    def set_span(span: slice) -> None:
        left = leave_out(sites, points[span], widths.part(span), window, target)
        out[order[span]] = left.loo_residuals

    run(set_span, spans(len(points), CAREFUL_POINTS))
    return out


def rows_to_refit(
    sites: Sites, x: Floats, window: Window, degree: int, widths: Widths = FIXED
) -> Flags | None:
    """Mark the rows at these sorted x that need a refit whatever their leverage, if any may."""
    radius = window.radius / window.h * widths.h if is_present(widths.h) else window.radius
    if not sites.near_tie_reach or np.min(radius) > sites.near_tie_reach:
        return None
    return may_hold_degree(sites, x, radius, degree)


def scoring_outputs(
    sites: Sites, x: Floats, window: Window, target: Target, widths: Widths = FIXED
) -> RowOutputs:
    """Return the outputs at the sorted x of some rows, which may have bandwidths of their own."""
    method = estimate_varying if is_present(widths.h) else estimate_span
    values = method(sites, x, window, target, widths)
    return RowOutputs(values, rows_to_refit(sites, x, window, target.degree, widths))


def _tally(
    sites: Sites, scored: ScoredRows, window: Window, target: Target, widths: Widths = FIXED
) -> OutFloats:
    x = scored.rows.x

    def refit(chosen: Indices) -> LeftOut:
        h = widths.h[chosen] if is_present(widths.h) else np.full(len(chosen), window.h)
        return leave_out(sites, x[chosen], Widths(read_only(h)), window, target)

    return tally_with_refits(
        scored, scoring_outputs(sites, x, window, target, widths), target, refit
    )


def tally_widened(
    sites: Sites,
    scored: ScoredRows,
    window: Window,
    target: Target,
    above: float,
    ceiling: float = math.inf,
) -> OutFloats:
    """Return the tally of the rows whose floors are in this range, each fitted at its floor."""
    chosen = np.flatnonzero((above < scored.floors) & (scored.floors <= ceiling))

    def tally_part(span: slice) -> OutFloats:
        part = scored.part(chosen[span])
        return _tally(sites, part, window, target, Widths(part.floors))

    return sum(run(tally_part, spans(len(chosen), CAREFUL_POINTS)), np.zeros(TALLY_SIZE))


def tally_in_order(
    sites: Sites, scored: ScoredRows, window: Window, target: Target, one_thread: bool = False
) -> OutFloats:
    """Return the tally of those sorted rows that are not widened.

    They are all or some of the sites' rows. Work that is meant for `one_thread` is cut less
    often, which is a tenth faster.
    """

    def tally_part(part: ScoredRows) -> OutFloats:
        if is_present(part.floors):
            is_plain, part = part.floors <= window.h, part._replace(floors=ABSENT)
            if not is_plain.any():
                return np.zeros(TALLY_SIZE)
            part = part if is_plain.all() else part.part(is_plain.nonzero()[0])
        return _tally(sites, part, window, target)

    x = scored.rows.x
    tasks = tasks_for(sites.rows.x, x, window.radius, TASK_POINTS * (8 if one_thread else 1))
    parts = [scored] if len(tasks) == 1 else [*map(scored.part, tasks)]
    first, *others = run(tally_part, parts, is_long(sites, x))
    return sum(others, first)
