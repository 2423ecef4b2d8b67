"""Straight lines across wide gaps in x, where a local polynomial would extrapolate."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import diags_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Product
from fastsmooth._core.noise import Noise
from fastsmooth._core.spacing import half_difference
from fastsmooth._engine.careful import COSINE
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats, OutTable
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import matrix_factors
from fastsmooth._models.path import ShapesAt
from fastsmooth._selection.automatic.bundles import BundleSource, gaps_around
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, scaled_by, typical_of

# A gap is wide if it exceeds this many of the kernel's standard deviations at its denser end, or
# this share of the range of x.
_DEVIATIONS, _OF_RANGE = 3, 0.1


class _Crossings(NamedTuple):
    """The points in gaps. Point `which[k]` is `share[k]` of the way between the `ends[:, k]`."""

    which: Indices
    ends: Floats
    share: Floats

    def at_ends(self, function: Callable[[Floats], Floats]) -> Floats:
        """Apply a function of sorted points at the ends, and return values shaped like `ends`."""
        sites, places = np.unique(self.ends, return_inverse=True)
        if not len(sites):
            return self.ends
        return function(read_only(sites))[places.reshape(self.ends.shape)]

    def combine(self, left: Floats, right: Floats, deriv: int) -> Any:
        """Return the line through these values at the ends, or its derivative, at each point."""
        if deriv == 0:
            return (1 - self.share) * left + self.share * right
        slope = half_difference(right, left) / half_difference(self.ends[1], self.ends[0])
        return slope if deriv == 1 else 0.0


def _crossings(gaps: Floats, points: Floats) -> _Crossings:
    gap = gaps[0].searchsorted(points) - 1  # Before the first gap it is −1, which ends at −∞.
    which = np.flatnonzero(points < np.append(gaps[1], -math.inf)[gap])
    left, right = ends = gaps[:, gap[which]]
    share = half_difference(points[which], left) / half_difference(right, left)
    return _Crossings(which, ends, share)


def bridged(
    gaps: Floats, heights: Floats, curve: Callable[[Floats], OutFloats], deriv: int, points: Floats
) -> OutFloats:
    """Return the curve, but in the gaps the line between the `heights` at their ends."""
    out, crossings = curve(points), _crossings(gaps, points)
    left, right = heights[:, gaps[0].searchsorted(crossings.ends[0])]
    with np.errstate(over="ignore", invalid="ignore"):
        out[crossings.which] = crossings.combine(left, right, deriv)
    return out


def wide_gaps(sites: Sites, h: float, form: Form) -> Floats:
    """Return a row with the left ends of the wide gaps, and a row with their right ends."""
    x = sites.rows.x
    halves = half_difference(x[1:], x[:-1])  # Every length is halved, so that none overflows.
    per_h, always_wide = _DEVIATIONS / 2 * form.deviation, _OF_RANGE * half_difference(x[-1], x[0])
    lefts = np.flatnonzero(halves > min(per_h * h, always_wide))
    if form.neighbors:
        floors = np.minimum(form.floors(sites, x[lefts]), form.floors(sites, x[lefts + 1]))
        lefts = lefts[halves[lefts] > np.minimum(per_h * floors, always_wide)]
    return np.array([x[lefts], x[lefts + 1]])


class BridgedModel(LocalModel):
    """A local polynomial whose curve in some gaps joins its values at the gap's two ends.

    Those are the gaps around the `places` or, with none, all the wide ones.
    """

    def __init__(
        self, cache: SampleCache, h: Bandwidth, form: Form, places: Floats | None = None
    ) -> None:
        super().__init__(cache, h, form)
        self._places = places

    def of_form(self, form: Form, share_of_h: float = 1.0) -> LocalModel:
        return BridgedModel(self.cache, scaled_by(self.h, share_of_h), form, self._places)

    @cached_property
    def _gaps(self) -> Floats:
        if self._places is None:
            return wide_gaps(self.cache.sites, typical_of(self.h), self.form)
        return gaps_around(BundleSource.in_memory(self.cache), self._places)

    def _crossings(self, at: At) -> _Crossings:
        is_at_sites = at is None and self.sample.checked.usable is None  # No site is in a gap.
        points = ABSENT if is_at_sites else self.sample.points(at)
        return _crossings(self._gaps if len(points) else np.empty((2, 0)), points)

    def predict(self, at: At, deriv: Any) -> OutFloats:
        out, crossings = super().predict(at, deriv), self._crossings(at)
        with np.errstate(over="ignore", invalid="ignore"):
            left, right = crossings.at_ends(partial(super().predict, deriv=0))
            out[crossings.which] = crossings.combine(left, right, deriv)
        return out

    def fill(self, deriv: Any) -> Floats:
        return self.blank(self.predict(None, deriv))

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        return matrix_factors(self, at, deriv, most_entries)

    def extrapolates_at(self, holes: Floats) -> Flags:
        is_beyond = super().extrapolates_at(holes)
        if self._places is None:
            is_beyond[self._crossings(holes).which] = False
        return is_beyond

    def matrix(self, at: At) -> Any:
        points, (which, ends, share) = self.sample.points(at), self._crossings(at)
        lefts, rights, shares = points.copy(), np.full(len(points), math.nan), np.zeros(len(points))
        lefts[which], rights[which], shares[which] = *ends, share
        left, right = map(super().matrix, (lefts, rights))
        return (diags_array(1 - shares) @ left + diags_array(shares) @ right).sorted_indices()

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        """In a gap, allow for the correlation of its ends: the cosine between their ℓ·√Var y.

        The right end's error is split into a part that moves with the left's, and an independent
        part.
        """
        out, crossings = super().standard_errors(at, deriv, noise), self._crossings(at)
        if not len(crossings.which):
            return out
        shapes_at = self.shapes_on(noise.on(self.cache.sites), 0)
        _, cosine = crossings.at_ends(lambda x: shapes_at(x, True)[COSINE])
        cosine = np.nan_to_num(cosine).clip(-1, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            left, right = crossings.at_ends(partial(super().standard_errors, deriv=0, noise=noise))
            shared = crossings.combine(left, right * cosine, deriv)
            independent = crossings.combine(0 * left, right * np.sqrt(1 - cosine**2), deriv)
            out[crossings.which] = np.hypot(shared, independent)
        return out

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        out, crossings = super().inverse_df(at, deriv), self._crossings(at)
        left, right = crossings.at_ends(partial(super().inverse_df, deriv=0))
        in_gaps = np.maximum(left, right) if deriv else crossings.combine(left, right, 0)
        out[crossings.which] = in_gaps
        return out

    def shapes(self, deriv: int) -> ShapesAt:
        """Give a gap's points the shape at its left end, as ℓ/‖ℓ‖ takes the shortest way across."""
        shapes_at = super().shapes(deriv)

        def at_left_ends(points: Floats, cosines: bool) -> OutTable:
            (which, ends, _), moved = self._crossings(points), points.copy()
            moved[which] = ends[0]
            return shapes_at(read_only(moved), cosines)

        return at_left_ends
