"""Straight lines across wide gaps in x, where a local polynomial would extrapolate."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, Indices, OutFloats
from fastsmooth._engine.problem import Target
from fastsmooth._inputs import Data
from fastsmooth._local_polynomial.estimates import Form, estimate
from fastsmooth._local_polynomial.rows import matrix

_WIDE = 3  # standard deviations of the kernel at a gap's denser end; even a boxcar spans less
_PROBED_GAPS, _PROBES = 64, 31  # the widest gaps, and points across each
_STRAY = 0.1  # of the range of y


class _Crossings(NamedTuple):
    """Point `which[k]` lies a `share[k]` of the way across the gap between `ends[:, k]`."""

    which: Indices
    ends: Floats
    share: Floats


def _wide_gaps(data: Data, h: float, form: Form) -> Floats:
    """Their left ends, and their right ends."""
    sites, per_h = data.in_order()[0], _WIDE * math.sqrt(form.kernel.mu2)
    x = sites.rows.x
    lefts = np.flatnonzero(np.diff(x / 2) > per_h * h / 2)
    ends = np.array([x[lefts], x[lefts + 1]])
    if not form.neighbors:
        return ends
    floors = np.minimum(form.floors(sites, ends[0]), form.floors(sites, ends[1]))
    return np.ascontiguousarray(ends[:, ends[1] / 2 - ends[0] / 2 > per_h * floors / 2])


def _crossings(data: Data, points: Floats, h: float, form: Form) -> _Crossings:
    gaps = _wide_gaps(data, h, form)
    gap = gaps[0].searchsorted(points) - 1
    which = np.flatnonzero((gap >= 0) & (points < np.append(gaps[1], -math.inf)[gap]))
    ends = np.ascontiguousarray(gaps[:, gap[which]])
    return _Crossings(which, ends, (points[which] / 2 - ends[0] / 2) / (ends[1] / 2 - ends[0] / 2))


def _fit_at(data: Data, points: Floats, h: float, form: Form) -> OutFloats:
    return estimate(data, points.ravel(), h, form, Target(form.degree)).reshape(points.shape)


def bridge_values(
    data: Data, points: Floats, h: float, form: Form, deriv: int, out: OutFloats
) -> None:
    """Replace the values at the points in wide gaps."""
    if points is data.rows.x and data.check().usable is None:
        return
    which, ends, share = _crossings(data, points, h, form)
    left, right = _fit_at(data, ends, h, form)
    if deriv == 0:
        out[which] = (1 - share) * left + share * right
    else:
        with np.errstate(over="ignore"):
            out[which] = (right / 2 - left / 2) / (ends[1] / 2 - ends[0] / 2) if deriv == 1 else 0


def bridged_matrix(data: Data, points: Floats, h: float, form: Form) -> Any:
    from scipy.sparse import diags_array

    which, ends, share = _crossings(data, points, h, form)
    lefts, rights, shares = points.copy(), np.full(len(points), math.nan), np.zeros(len(points))
    lefts[which], rights[which], shares[which] = *ends, share
    left, right = (matrix(data, anchors, h, form) for anchors in (lefts, rights))
    return (diags_array(1 - shares) @ left + diags_array(shares) @ right).sorted_indices()


def needs_bridges(data: Data, h: float, form: Form) -> bool:
    """Whether the curve is NaN in a wide gap, or strays far from its values at the gap's ends."""
    gaps = _wide_gaps(data, h, form)
    if not gaps.size:
        return False
    left, right = gaps[:, np.argsort(gaps[0] / 2 - gaps[1] / 2)[:_PROBED_GAPS]]
    share = np.linspace(0, 1, _PROBES + 2)[:, None]
    curve = _fit_at(data, (1 - share) * left + share * right, h, form)
    ends, y = curve[[0, -1]], data.check().y
    allowed = _STRAY * y.high - _STRAY * y.low
    with np.errstate(over="ignore"):
        return not np.all((ends.min(0) - allowed <= curve) & (curve <= ends.max(0) + allowed))
