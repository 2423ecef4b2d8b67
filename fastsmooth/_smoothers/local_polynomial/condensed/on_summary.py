"""Fits and refits at sorted points, from a summary of the rows.

A window that a spread leaf reaches is *mixed*, and is summed directly. Any other window holds only
exact sites, so the methods on sorted rows can take it, however nearly singular it is.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays import NO_ROWS, require_unchanged
from fastsmooth._engine.careful import leave_out
from fastsmooth._engine.gaussian import (
    BASELINE,
    LEAF_SIZE,
    WY,
    Summary,
    reach_of,
    runs_in_windows,
    solve_directly,
    work_of,
)
from fastsmooth._engine.problem import (
    FIT,
    FIXED,
    GAUSSIAN_RADIUS,
    Target,
    Widths,
    Window,
    read_only,
)
from fastsmooth._engine.runtime import LANES, Flags, Floats, OutTable, is_present
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._engine.sweep import outputs_in_order, rows_to_refit
from fastsmooth._engine.tolerances import X_ROUNDING
from fastsmooth._engine.windows import add_slack
from fastsmooth._smoothers.local_polynomial.condensed.refining import TooCoarseError
from fastsmooth._smoothers.local_polynomial.condensed.sources import TooFineError

# With a varying h there is no sweep, and direct sums of up to this many vectors are the quickest.
_SHORT_WORK = 512


class Asked(NamedTuple):
    """Distinct, sorted points with their bandwidths. The `window` has the typical one."""

    x: Floats
    h: Floats
    window: Window
    target: Target
    is_varying: bool

    def part(self, chosen: Flags) -> Asked:
        return self._replace(x=read_only(self.x[chosen]), h=read_only(self.h[chosen]))

    @property
    def widths(self) -> Widths:
        return Widths(self.h) if self.is_varying else FIXED


def refine_windows(summary: Summary, asked: Asked, blurs: Floats | None = None) -> None:
    """Ask for the leaves that these points' edges cut or, failing any, for all of theirs.

    A panel's node asks only if no row is near its edges, as a finer leaf would still be there.
    """
    x, outer = asked.x, reach_of(asked.x, asked.h) + (0.0 if blurs is None else blurs)
    inner = 2 * GAUSSIAN_RADIUS * asked.h - outer
    margin = 2 * X_ROUNDING * (np.abs(x) + outer)
    lows = np.array([x - outer, x + inner]) - margin
    highs = np.array([x - inner, x + outer]) + margin
    starts, stops = summary.spread_within(lows, highs)
    is_cut, sites = starts < stops, summary.sites.rows.x
    is_whole = ~is_cut.any(axis=0)
    if blurs is not None:
        is_whole &= (sites.searchsorted(lows) == sites.searchsorted(highs)).all(axis=0)
        is_cut[:] = False
        if not is_whole.any():
            return
    starts = np.append(starts[is_cut], starts[0, is_whole])
    stops = np.append(stops[is_cut], stops[1, is_whole])
    size = len(summary.spread.lows) + 1
    depths = (np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)).cumsum()
    raise TooCoarseError(np.flatnonzero(depths), np.column_stack([lows[is_cut], highs[is_cut]]))


def _directly(
    summary: Summary, asked: Asked, blurs: float | Floats, most_work: float, without_site: bool
) -> tuple[OutTable, Flags]:
    """Return the outputs where direct sums pay and are trusted, and which windows are mixed."""
    table = np.full((asked.target.outputs, len(asked.x)), math.nan)
    if not (len(summary.spread.lows) or asked.is_varying or np.any(blurs)):
        return table, np.zeros(len(asked.x), np.bool_)
    reach = reach_of(asked.x, asked.h) + blurs
    runs = runs_in_windows(summary, asked.x, reach)
    is_mixed, work = runs[:, 0] < runs[:, 1], work_of(runs)
    chosen = is_mixed | (blurs > 0)
    if asked.is_varying and not without_site:
        chosen |= work <= _SHORT_WORK
    elif work[chosen].sum() > most_work:
        raise TooFineError
    if chosen.any():
        problem = asked.x[chosen], asked.h[chosen], reach[chosen], runs[chosen]
        table[:, chosen] = solve_directly(summary, *problem, asked.target, without_site)
    return table, is_mixed


def outputs_on(
    summary: Summary, asked: Asked, most_work: float, blurs: Floats | None = None
) -> OutTable:
    """Return a row of each output. A panel's nodes come with their `blurs`, and may get NaN."""
    table, is_mixed = _directly(summary, asked, 0.0 if blurs is None else blurs, most_work, False)
    is_doubted = np.isnan(table[0])
    if (failed := is_doubted & is_mixed).any():
        refine_windows(summary, asked.part(failed), None if blurs is None else blurs[failed])
    rest = is_doubted & ~is_mixed & (True if blurs is None else blurs == 0)
    if rest.any() and len(summary.sites.rows.x):
        x, _, window, target, _ = part = asked.part(rest)
        table[:, rest] = outputs_in_order(summary.sites, x, window, target, part.widths)
    return table


def marked_for_refits(summary: Summary, asked: Asked) -> Flags | None:
    """Mark the rows that need a refit whatever their leverage. None in a mixed window does."""
    x, h, window, target, _ = asked
    if not len(summary.sites.rows.x):
        return None
    if (marked := rows_to_refit(summary.sites, x, window, target.degree, asked.widths)) is not None:
        reach = reach_of(x, h)
        marked &= np.equal(*summary.spread_within(x - reach, x + reach))
    return marked


def _predict_by_nearest(summary: Summary, asked: Asked, left: LeftOut) -> None:
    """Mend the loo residual of a row that is alone in its window, if a leaf is nearest to it."""
    x, sites, leaves = asked.x, summary.sites, summary.spread
    places, first = sites.rows.x.searchsorted(x), leaves.lows.searchsorted(x)

    def padded(column: Floats) -> Floats:
        return np.concatenate([[-math.inf], column, [math.inf]])

    below = np.maximum(padded(sites.rows.x)[places], padded(leaves.highs)[first])
    above = np.minimum(padded(sites.rows.x)[places + 2], padded(leaves.lows)[first + 1])
    reach, radii = np.minimum(x - below, above - x), GAUSSIAN_RADIUS * asked.h
    add_slack(x, radii)
    is_alone = (reach > radii) & (sites.starts[places + 1] - sites.starts[places] == 1)
    add_slack(x, reach)
    wider = reach + 2 * X_ROUNDING * (np.abs(x) + reach)
    starts, stops = summary.spread_within(x - wider, x + wider)
    records, marked = leaves.records.reshape(-1, LEAF_SIZE), [NO_ROWS]
    for q in np.flatnonzero(is_alone & (starts < stops)):
        ends = np.abs([leaves.lows - x[q], leaves.highs - x[q]]) <= reach[q]
        marked.append(np.flatnonzero(ends[0] != ends[1]))
        near = np.abs(sites.rows.x - x[q]) <= reach[q]
        near[places[q]], whole = False, ends.all(axis=0)
        weights = leaves.weights[whole]
        means = records[whole, BASELINE] + records[whole, WY : WY + LANES].sum(axis=1) / weights
        site_weights = sites.rows.w[near] if is_present(sites.rows.w) else np.ones(near.sum())
        residuals = sites.rows.y[places[q]] - np.append(means, sites.rows.y[near])
        if len(residuals):
            left.loo_residuals[q] = np.average(residuals, weights=np.append(weights, site_weights))
    if len(cut := np.concatenate(marked)):
        raise TooCoarseError(cut)


def left_out_on(summary: Summary, asked: Asked, most_work: float, press: bool) -> LeftOut:
    """Refit without the heaviest row at each point. Without `press`, loo residuals may be wrong."""
    x, sites, leaves = asked.x, summary.sites, summary.leaves
    holds_a_point = x.searchsorted(leaves.lows) < x.searchsorted(leaves.highs, "right")
    if holds_a_point.any():
        raise TooCoarseError(np.flatnonzero(holds_a_point))
    require_unchanged(
        bool(np.all(sites.rows.x.searchsorted(x, "right") > sites.rows.x.searchsorted(x)))
    )
    without, is_mixed = _directly(summary, asked, 0.0, most_work, without_site=True)
    if (failed := is_mixed & np.isnan(without[FIT])).any():
        refine_windows(summary, asked.part(failed))
    left = np.empty((len(LeftOut._fields), len(x)))
    if is_mixed.any():
        values = without[:, is_mixed].ravel()
        left[:, is_mixed] = put_back(sites, x[is_mixed], values, values, asked.target)
    if not is_mixed.all():
        points, h, window, target, _ = asked.part(~is_mixed)
        left[:, ~is_mixed] = leave_out(sites, points, Widths(h), window, target)
    if press and len(summary.spread.lows):
        with np.errstate(over="ignore", invalid="ignore"):
            _predict_by_nearest(summary, asked, LeftOut(*left))
    return LeftOut(*left)
