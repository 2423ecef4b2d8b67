"""Straight lines across wide gaps in x, where a local polynomial would extrapolate."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import diags_array

from fastsmooth._api.fit import Fit
from fastsmooth._core.design import half_difference
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._engine.careful import COSINE
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats, OutTable
from fastsmooth._models.path import ShapesAt
from fastsmooth._smoothers.local_polynomial.estimates import Form
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.rows import shapes_of

# A gap is wide beside the kernel's standard deviation at its denser end, or beside the range of x.
_DEVIATIONS, _OF_RANGE = 3, 0.1


class _Crossings(NamedTuple):
    """Point `which[k]` lies a `share[k]` of the way across the gap between `ends[:, k]`."""

    which: Indices
    ends: Floats
    share: Floats

    def at_ends(self, function: Callable[[Floats], Floats]) -> Floats:
        """Of a function that takes sorted points."""
        sites, places = np.unique(self.ends, return_inverse=True)
        return (
            function(read_only(sites))[places.reshape(self.ends.shape)] if len(sites) else self.ends
        )

    def combine(self, left: Floats, right: Floats, deriv: int) -> Any:
        """The line through these values at the ends, or a derivative of it."""
        if deriv == 0:
            return (1 - self.share) * left + self.share * right
        slope = half_difference(right, left) / half_difference(self.ends[1], self.ends[0])
        return slope if deriv == 1 else 0.0


def wide_gaps(data: Data, h: float, form: Form) -> Floats:
    """Their left ends, and their right ends."""
    sites, per_h = data.in_order()[0], _DEVIATIONS / 2 * form.deviation
    x = sites.rows.x
    halves, always = half_difference(x[1:], x[:-1]), _OF_RANGE * half_difference(x[-1], x[0])
    lefts = np.flatnonzero(halves > min(per_h * h, always))
    if form.neighbors:
        floors = np.minimum(form.floors(sites, x[lefts]), form.floors(sites, x[lefts + 1]))
        lefts = lefts[halves[lefts] > np.minimum(per_h * floors, always)]
    return np.array([x[lefts], x[lefts + 1]])


class BridgedModel(LocalModel):
    @cached_property
    def _gaps(self) -> Floats:
        return wide_gaps(self.data, self._h, self._form)

    def _crossings(self, points: Floats) -> _Crossings:
        if points is self.data.rows.x and self.data.check().usable is None:
            points = ABSENT  # no row is in a gap
        gaps = self._gaps if len(points) else np.empty((2, 0))
        gap = gaps[0].searchsorted(points) - 1
        which = np.flatnonzero(points < np.append(gaps[1], -math.inf)[gap])
        left, right = ends = gaps[:, gap[which]]
        share = half_difference(points[which], left) / half_difference(right, left)
        return _Crossings(which, ends, share)

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        out, crossings = super().predict(points, deriv), self._crossings(points)
        with np.errstate(over="ignore", invalid="ignore"):
            left, right = crossings.at_ends(partial(super().predict, deriv=0))
            out[crossings.which] = crossings.combine(left, right, deriv)
        return out

    def extrapolates(self, holes: Floats) -> Flags:
        is_beyond = super().extrapolates(holes)
        is_beyond[self._crossings(holes).which] = False
        return is_beyond

    def matrix(self, points: Floats) -> Any:
        which, ends, share = self._crossings(points)
        lefts, rights, shares = points.copy(), np.full(len(points), math.nan), np.zeros(len(points))
        lefts[which], rights[which], shares[which] = *ends, share
        left, right = map(super().matrix, (lefts, rights))
        return (diags_array(1 - shares) @ left + diags_array(shares) @ right).sorted_indices()

    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        out, crossings = super().standard_errors(points, deriv, noise), self._crossings(points)
        if not len(crossings.which):
            return out
        sites = noise.on(self.data.in_order()[0])
        shapes_at = shapes_of(sites, self._h, self._form, self._variance_target(0))
        cosine = np.nan_to_num(crossings.at_ends(lambda x: shapes_at(x, True)[COSINE])[1]).clip(
            -1, 1
        )
        with np.errstate(over="ignore", invalid="ignore"):
            left, right = crossings.at_ends(partial(super().standard_errors, deriv=0, noise=noise))
            shared = crossings.combine(left, right * cosine, deriv)
            own = crossings.combine(0 * left, right * np.sqrt(1 - cosine**2), deriv)
            out[crossings.which] = np.hypot(shared, own)
        return out

    def inverse_df(self, points: Floats, deriv: int, fit: Fit) -> OutFloats:
        out, crossings = super().inverse_df(points, deriv, fit), self._crossings(points)
        left, right = crossings.at_ends(partial(super().inverse_df, deriv=0, fit=fit))
        out[crossings.which] = (
            np.maximum(left, right) if deriv else crossings.combine(left, right, 0)
        )
        return out

    def _shapes(self, deriv: int) -> ShapesAt:
        """A gap's points have the shape at its left end: ℓ/‖ℓ‖ takes the shortest way across."""
        shapes_at = super()._shapes(deriv)

        def bridged(points: Floats, cosines: bool) -> OutTable:
            (which, ends, _), moved = self._crossings(points), points.copy()
            moved[which] = ends[0]
            return shapes_at(read_only(moved), cosines)

        return bridged
