"""Local polynomials for a batch of groups, and the holes at which they would be extrapolating."""

import math

import numpy as np

from fastsmooth._engine.groups.batches import Batch, Fitted, with_ties_merged
from fastsmooth._engine.narrow.fits import fit_narrow, widest_narrow
from fastsmooth._engine.ordering.points import IN_PLACE
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, VARIANCE, Target, Window, part_of
from fastsmooth._engine.runtime.array_types import Floats, Indices
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.sweep.slide import sweep
from fastsmooth._engine.tolerances import MOST_VARIANCE_GROWTH
from fastsmooth._engine.windows.holes import REMOTE, UNSURE, judge_in_groups


def _is_narrow(batch: Batch, bandwidths: Floats, window: Window) -> bool:
    """Return whether the windows would be narrow on average, if each group's x were even."""
    x, starts = batch.rows.x, batch.bounds.rows
    sizes, radius = np.diff(starts), window.radius
    if is_present(bandwidths):
        radius *= bandwidths.mean() / window.h
    ranges = x[starts[1:] - 1] - x[np.minimum(starts[:-1], len(x) - 1)]
    rows = sizes * (2 * radius / np.maximum(ranges, 2 * radius))
    return bool(np.average(rows, weights=np.diff(batch.bounds.points)) <= widest_narrow(window))


def fit_local(
    batch: Batch, bandwidths: Floats, window: Window, target: Target, is_steady: bool = False
) -> Fitted:
    """Return the one output at each point. A group with a doubted point is left unsettled.

    Any `bandwidths` are for a window whose h is 1. If they are steady, the sweep can take them.
    """
    batch, count = with_ties_merged(batch), len(batch.points)
    values, doubted = np.empty(count), np.zeros(count, np.bool_)
    can_sweep = is_steady or not is_present(bandwidths)
    method = sweep if can_sweep and not _is_narrow(batch, bandwidths, window) else fit_narrow
    problem = Sites(batch.rows, batch.rows, ABSENT), batch.points, bandwidths, IN_PLACE, window
    if method(*problem, target, values, doubted, batch.bounds):
        return Fitted(values, batch.groups_of(np.flatnonzero(doubted)))
    return Fitted(values)


def blank_unfilled(
    batch: Batch, bandwidths: Floats, window: Window, deviation: float, degree: int, found: Fitted
) -> Fitted:
    """Set NaN at the holes that are to stay unfilled. The `deviation` is in units of h."""
    if not (degree and len(holes := batch.holes)):
        return found
    h = bandwidths[holes] if is_present(bandwidths) else np.full(len(holes), window.h)
    at_holes = batch.at(holes)
    verdicts, nearest = judge_in_groups(
        batch.rows.x, at_holes.points, at_holes.bounds, deviation * h
    )
    found.values[holes[verdicts == REMOTE]] = math.nan
    if not (is_unsure := verdicts == UNSURE).any():
        return found
    rows: Indices = np.delete(np.arange(len(batch.points)), holes)[nearest[is_unsure]]
    points, places = np.unique([holes[is_unsure], rows], return_inverse=True)
    target = Target(degree, 0, VARIANCE, VARIANCE)
    variances, unsettled = fit_local(batch.at(points), part_of(bandwidths, points), window, target)
    at_unsure, at_nearest = variances[places.reshape(2, -1)]
    found.values[holes[is_unsure][~(at_unsure <= MOST_VARIANCE_GROWTH * at_nearest)]] = math.nan
    return Fitted(found.values, np.append(found.unsettled, unsettled))
