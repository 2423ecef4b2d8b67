"""Straight lines across wide gaps in x, where a local polynomial would extrapolate."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._design import half_difference
from fastsmooth._engine.compiled import Floats, Indices, OutFloats
from fastsmooth._engine.problem import Target
from fastsmooth._inputs import Data
from fastsmooth._smoothers.local_polynomial.estimates import Form, estimate
from fastsmooth._smoothers.local_polynomial.rows import matrix

# A gap is wide beside the kernel's standard deviation at its denser end, or beside the range of x.
_DEVIATIONS, _OF_RANGE = 3, 0.1


class _Crossings(NamedTuple):
    """Point `which[k]` lies a `share[k]` of the way across the gap between `ends[:, k]`."""

    which: Indices
    ends: Floats
    share: Floats


def wide_gaps(data: Data, h: float, form: Form) -> Floats:
    """Their left ends, and their right ends."""
    sites, per_h = data.in_order()[0], _DEVIATIONS / 2 * math.sqrt(form.kernel.mu2)
    x = sites.rows.x
    halves, always = half_difference(x[1:], x[:-1]), _OF_RANGE * half_difference(x[-1], x[0])
    lefts = np.flatnonzero(halves > min(per_h * h, always))
    if form.neighbors:
        floors = np.minimum(form.floors(sites, x[lefts]), form.floors(sites, x[lefts + 1]))
        lefts = lefts[halves[lefts] > np.minimum(per_h * floors, always)]
    return np.array([x[lefts], x[lefts + 1]])


def curve_at(data: Data, points: Floats, h: float, form: Form) -> OutFloats:
    """With no bridges, for a table of points."""
    return estimate(data, points.ravel(), h, form, Target(form.degree)).reshape(points.shape)


def _crossings(data: Data, points: Floats, h: float, form: Form) -> _Crossings:
    gaps = wide_gaps(data, h, form)
    gap = gaps[0].searchsorted(points) - 1
    which = np.flatnonzero(points < np.append(gaps[1], -math.inf)[gap])
    left, right = ends = gaps[:, gap[which]]
    return _Crossings(
        which, ends, half_difference(points[which], left) / half_difference(right, left)
    )


def bridge_values(
    data: Data, points: Floats, h: float, form: Form, deriv: int, out: OutFloats
) -> None:
    """Replace the values at the points in wide gaps."""
    if points is data.rows.x and data.check().usable is None:
        return
    which, ends, share = _crossings(data, points, h, form)
    sites, places = np.unique(ends, return_inverse=True)
    left, right = curve_at(data, sites, h, form)[places.reshape(ends.shape)]
    with np.errstate(over="ignore", invalid="ignore"):
        if deriv == 0:
            out[which] = (1 - share) * left + share * right
        else:
            slope = half_difference(right, left) / half_difference(ends[1], ends[0])
            out[which] = slope if deriv == 1 else 0


def bridged_matrix(data: Data, points: Floats, h: float, form: Form) -> Any:
    from scipy.sparse import diags_array

    which, ends, share = _crossings(data, points, h, form)
    lefts, rights, shares = points.copy(), np.full(len(points), math.nan), np.zeros(len(points))
    lefts[which], rights[which], shares[which] = *ends, share
    left, right = (matrix(data, anchors, h, form) for anchors in (lefts, rights))
    return (diags_array(1 - shares) @ left + diags_array(shares) @ right).sorted_indices()
