"""At which holes a fit would be extrapolating, so that those rows are to get NaN."""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.sample import Data
from fastsmooth._engine.arrays import spread_picks
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Flags, Floats
from fastsmooth._engine.tolerances import MOST_VARIANCE_GROWTH
from fastsmooth._engine.windows import REMOTE, SAFE, UNSURE, judge_holes, landmarks

_SAMPLED = 1 << 13  # rows, whose sort takes a hundredth of the time of a fit to a million

Variances = Callable[[Floats], Floats]  # Σ ℓ²/w at any points, up to a common factor


def is_noisier(holes: Floats, nearest: Floats, variances: Variances) -> Flags:
    """Whether the fit at each hole has over MOST_VARIANCE_GROWTH times the variance at its nearest row."""
    at_holes, at_rows = variances(read_only(np.append(holes, nearest))).reshape(2, -1)
    return np.asarray(~(at_holes <= MOST_VARIANCE_GROWTH * at_rows))


def beyond_support(
    known: Floats, holes: Floats, deviation: float | Floats, variances: Variances
) -> Flags:
    """For a kernel with this standard deviation at the holes, and the sorted x that take part."""
    verdicts, nearest = judge_holes(known, holes, deviation)
    is_beyond = verdicts == REMOTE
    if (unsure := verdicts == UNSURE).any():
        is_beyond[unsure] = is_noisier(holes[unsure], nearest[unsure], variances)
    return np.asarray(is_beyond)


def beyond_fixed_support(
    data: Data, holes: Floats, deviation: float, variances: Variances
) -> Flags:
    """The same for one bandwidth. Most holes are seen to be safe from a sample, with no sort."""
    x, usable = data.rows.x, data.check().usable
    suspects = np.ones(len(holes), np.bool_)
    if usable is not None and len(x) > _SAMPLED:
        picks = spread_picks(len(x), _SAMPLED)
        if len(sample := landmarks(np.sort(x[picks[usable[picks]]]), deviation)):
            suspects = judge_holes(sample, holes, deviation)[0] != SAFE
    if suspects.any():
        known = data.usable_part(x)
        known = known if data.check().x.sorted else np.sort(known)
        suspects[suspects] = beyond_support(known, holes[suspects], deviation, variances)
    return suspects
