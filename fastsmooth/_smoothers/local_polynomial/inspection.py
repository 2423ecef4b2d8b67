"""A look at the automatic fit where its criterion is blind: in wide gaps, and at outlying rows."""

from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.spacing import half_difference
from fastsmooth._engine.problem import Target
from fastsmooth._smoothers.local_polynomial.bridges import wide_gaps
from fastsmooth._smoothers.local_polynomial.estimates import LocalProblem
from fastsmooth._smoothers.local_polynomial.form import Form

_GAPS, _POINTS = 64, 33  # This many of the widest gaps are looked at, each at this many points.
_MOST_OVERSHOOT = 0.1  # The curve may pass a bound by this share of the range of y.


class Flaws(NamedTuple):
    """Where the curve is NaN or overshoots."""

    in_gaps: bool  # In a gap, it leaves the range of y or of its values at the gap's ends.
    at_rows: bool  # At an end of a gap, it leaves the range of y.


def find_flaws(cache: SampleCache, h: float, form: Form) -> Flaws:
    gaps, y = wide_gaps(cache.sites, h, form), cache.sample.checked.y
    if not gaps.size:
        return Flaws(False, False)
    left, right = gaps[:, half_difference(gaps[0], gaps[1]).argsort()[:_GAPS]]
    share = np.linspace(0, 1, _POINTS)[:, None]
    points = (1 - share) * left + share * right
    found = LocalProblem(cache, h, form).estimate(points.ravel(), Target(form.degree))
    curve = found.values.reshape(points.shape)
    ends, allowed = curve[[0, -1]], 2 * _MOST_OVERSHOOT * half_difference(y.high, y.low)
    with np.errstate(over="ignore"):
        low, high = np.maximum(ends.min(0), y.low), np.minimum(ends.max(0), y.high)
        between = (low - allowed <= curve) & (curve <= high + allowed)
        within = (y.low - allowed <= ends) & (ends <= y.high + allowed)
    return Flaws(not between.all(), not within.all())
