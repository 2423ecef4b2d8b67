"""Finding the holes at which a fit would be extrapolating, so that those rows get NaN.

The `known` x are those of the rows that take part, in order. A hole is judged by its distances to
them and, where those do not settle it, by the fit's variance. docs/usage.md states the rule.
"""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import NO_ROWS, intervals_to, locate, slots_for, spread_picks
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices
from fastsmooth._engine.tolerances import MOST_VARIANCE_GROWTH
from fastsmooth._engine.windows import REMOTE, SAFE, UNSURE, judge_holes, landmarks

_SAMPLED = 1 << 13  # Sorting this many rows takes a hundredth of the time of a fit to a million.
_ONE_SIDED_REACH = 1.5 * (1 + 1e-6)  # It is in deviations. Even x may lie right on 1.5.

Variances = Callable[[Floats], Floats]  # It gives Σ ℓ²/w at any points, up to a common factor.


def holes_where(sample: Sample, extrapolates: Callable[[Floats], Flags]) -> Indices:
    """Return the holes at whose x that test holds."""
    holes = sample.holes()
    return holes[extrapolates(read_only(sample.x[holes]))] if len(holes) else NO_ROWS


def nearest_known(known: Floats, holes: Floats) -> Floats:
    """Return the known x that is nearest each hole, or the lower of two that tie."""
    padded = np.concatenate([[-np.inf], known, [np.inf]])
    below = locate(intervals_to(padded[1:], slots_for(len(known) + 1, len(holes))), holes)
    left, right = padded[below], padded[below + 1]
    with np.errstate(over="ignore"):
        return np.where(holes - left <= right - holes, left, right)


def is_noisier(holes: Floats, nearest: Floats, variances: Variances) -> Flags:
    """Return whether the fit's variance at each hole is too far above that at its nearest row."""
    at_holes, at_rows = variances(read_only(np.append(holes, nearest))).reshape(2, -1)
    return np.asarray(~(at_holes <= MOST_VARIANCE_GROWTH * at_rows))


def beyond_support(
    known: Floats, holes: Floats, deviation: float | Floats, variances: Variances
) -> Flags:
    """Return which holes a kernel extrapolates to, given its standard deviation at each."""
    verdicts, nearest = judge_holes(known, holes, deviation)
    is_beyond = verdicts == REMOTE
    if (unsure := verdicts == UNSURE).any():
        is_beyond[unsure] = is_noisier(holes[unsure], nearest[unsure], variances)
    return np.asarray(is_beyond)


def beyond_side(known: Floats, holes: Floats, deviations: Floats, is_past: bool) -> Flags:
    """Return which holes of a one-sided fit are too far from the nearest row on that side."""
    padded = np.concatenate([[-np.inf], known, [np.inf]])
    nearest = padded[
        padded.searchsorted(holes, "right") - 1 if is_past else padded.searchsorted(holes)
    ]
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(holes - nearest) > _ONE_SIDED_REACH * deviations)


def beyond_fixed_support(
    sample: Sample, holes: Floats, deviation: float, variances: Variances
) -> Flags:
    """Return `beyond_support` for one bandwidth, sorting all the rows only if that is needed.

    A hole that is safe among a sample of the rows is safe among all, and most holes are.
    """
    x, usable = sample.rows.x, sample.checked.usable
    suspects = np.ones(len(holes), np.bool_)
    if usable is not None and len(x) > _SAMPLED:
        picks = spread_picks(len(x), _SAMPLED)
        if len(marks := landmarks(np.sort(x[picks[usable[picks]]]), deviation)):
            suspects = judge_holes(marks, holes, deviation)[0] != SAFE
    if suspects.any():
        known = sample.usable_part(x)
        known = known if sample.checked.x.sorted else np.sort(known)
        suspects[suspects] = beyond_support(known, holes[suspects], deviation, variances)
    return suspects
