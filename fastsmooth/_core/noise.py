"""A standard deviation for each row's y, in the forms that a variance Σ ℓ²·Var y is made from."""

import math
from functools import cached_property

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import scale_into
from fastsmooth._core.units import rescale
from fastsmooth._engine.arrays import survey
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Rows, Target, read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, is_present

_EXPONENTS = -50, 250  # of two, that the greatest may have for the sums of squares to stay in range


class Noise:
    """The signs of the `deviations` do not matter, and a NaN counts as 0."""

    def __init__(self, cache: SampleCache, deviations: Floats) -> None:
        found, usable = survey(deviations), cache.sample.checked.usable
        if usable is not None or found.has_nan or math.isinf(found.high - found.low):
            deviations = np.nan_to_num(
                deviations if usable is None else np.where(usable, deviations, 0)
            )
            found = survey(deviations)
        self.greatest = found.greatest
        scale = scale_into(self.greatest, _EXPONENTS)
        self._cache, self.exponent = cache, -round(math.log2(scale))
        self.deviations = deviations if scale == 1 else deviations * scale

    def variance_rows(self) -> Rows:
        """The rows as given, with the weights w²·Var y."""
        x, y, w = self._cache.sample.rows
        scaled = (
            self.deviations * (w * self._cache.sample.weight_scale)
            if is_present(w)
            else self.deviations
        )
        return Rows(x, y, read_only(scaled * scaled))

    @cached_property
    def _in_order(self) -> Floats:
        return self._cache.order.points.arrange(self.deviations)

    def on(self, sites: Sites, kept: Flags | None = None) -> Sites:
        """With this noise as the twin of sites whose members are the sorted rows, or those kept."""
        deviations, w = self._in_order if kept is None else self._in_order[kept], sites.members.w
        return sites.with_variance_weights((w * deviations if is_present(w) else deviations) ** 2)

    def roots(self, variances: OutFloats, target: Target) -> OutFloats:
        """Turn them into standard errors, in the caller's units."""
        np.sqrt(np.maximum(variances, 0, out=variances), out=variances)
        return rescale(variances, self.exponent - target.deriv * round(math.log2(target.unit)))
