"""Local polynomials for a batch of groups, and the holes at which they would be extrapolating."""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._engine.groups.batches import Batch, Fitted, with_ties_merged
from fastsmooth._engine.narrow.fits import fit_narrow, mean_rows, widest_narrow
from fastsmooth._engine.ordering.points import IN_PLACE
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, VARIANCE, Target, Window, part_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.sweep.slide import sweep
from fastsmooth._engine.tolerances import MOST_VARIANCE_GROWTH
from fastsmooth._engine.windows.holes import REMOTE, UNSURE, judge_in_groups


def _fit_by(
    method: Callable[..., int], batch: Batch, bandwidths: Floats, window: Window, target: Target
) -> tuple[OutFloats, Indices]:
    """Return the output at each point, and the points that the method doubts."""
    values, doubted = np.empty(len(batch.points)), np.zeros(len(batch.points), np.bool_)
    problem = Sites(batch.rows, batch.rows, ABSENT), batch.points, bandwidths, IN_PLACE, window
    method(*problem, target, values, doubted, batch.bounds)
    return values, np.flatnonzero(doubted)


def fit_local(
    batch: Batch, bandwidths: Floats, window: Window, target: Target, is_steady: bool = False
) -> Fitted:
    """Return the one output at each point. A group with a doubted point is left unsettled.

    Any `bandwidths` are for a window whose h is 1. If they are steady, the sweep can take them.
    """
    batch, methods = with_ties_merged(batch), [fit_narrow]
    if is_steady or not is_present(bandwidths):
        rows = mean_rows(batch.rows.x, batch.points, bandwidths, batch.bounds, window.radius)
        methods = [sweep, fit_narrow] if rows > widest_narrow(window) else [fit_narrow, sweep]
    first, *others = methods
    values, doubted = _fit_by(first, batch, bandwidths, window, target)
    for method in others if len(doubted) else ():  # One may be sure where the other is not.
        some = batch.at(doubted), part_of(bandwidths, doubted)
        values[doubted], still = _fit_by(method, *some, window, target)
        doubted = doubted[still]
    return Fitted(values, batch.groups_of(doubted))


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
