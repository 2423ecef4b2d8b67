"""A look at the automatic fit where its criterion is blind: in wide gaps, and at outlying rows."""

from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.spacing import half_difference
from fastsmooth._engine.problem import Target
from fastsmooth._smoothers.local_polynomial.bridges import wide_gaps
from fastsmooth._smoothers.local_polynomial.estimates import estimate
from fastsmooth._smoothers.local_polynomial.form import Form

_GAPS, _PROBES = 64, 33  # the widest gaps, and points across each from end to end
_STRAY = 0.1  # of the range of y


class Flaws(NamedTuple):
    """Whether the curve is NaN or strays from its neighbours in a gap, or from y beside one."""

    in_gaps: bool
    at_rows: bool


def find_flaws(cache: SampleCache, h: float, form: Form) -> Flaws:
    gaps, y = wide_gaps(cache.sites, h, form), cache.sample.checked.y
    if not gaps.size:
        return Flaws(False, False)
    left, right = gaps[:, half_difference(gaps[0], gaps[1]).argsort()[:_GAPS]]
    share = np.linspace(0, 1, _PROBES)[:, None]
    probes = (1 - share) * left + share * right
    curve = estimate(cache, probes.ravel(), h, form, Target(form.degree)).values.reshape(
        probes.shape
    )
    ends, allowed = curve[[0, -1]], 2 * _STRAY * half_difference(y.high, y.low)
    with np.errstate(over="ignore"):
        low, high = np.maximum(ends.min(0), y.low), np.minimum(ends.max(0), y.high)
        between = (low - allowed <= curve) & (curve <= high + allowed)
        within = (y.low - allowed <= ends) & (ends <= y.high + allowed)
    return Flaws(not between.all(), not within.all())
