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
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, is_present, run, stream_spans

# With the greatest deviation's binary exponent in this range, the sums of squares stay in range.
_EXPONENTS = -50, 250


class Noise:
    """The `deviations` √Var y of the rows as given. Signs do not matter, and a NaN counts as 0.

    They are kept divided by 2^`exponent`. `greatest` is their greatest size before that.
    """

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
        """Return the rows as given, with the variance weights w²·Var y in place of w."""
        (x, y, w), weight_scale = self._cache.sample.rows, self._cache.sample.weight_scale
        weights = np.empty(len(x))

        def set_span(span: slice) -> None:
            roots = self.deviations[span]
            np.square(roots * (w[span] * weight_scale) if is_present(w) else roots, weights[span])

        run(set_span, stream_spans(len(x)))
        return Rows(x, y, read_only(weights))

    @cached_property
    def _in_order(self) -> Floats:
        return self._cache.order.points.arrange(self.deviations)

    def on(self, sites: Sites, kept: Flags | None = None) -> Sites:
        """Return sites with variance weights. Their members are the sorted rows, or those kept."""
        deviations, w = self._in_order if kept is None else self._in_order[kept], sites.members.w
        return sites.with_variance_weights((w * deviations if is_present(w) else deviations) ** 2)

    def roots(self, variances: OutFloats, target: Target) -> OutFloats:
        """Turn variances into standard errors in the caller's units, in place."""
        parts = [variances[span] for span in stream_spans(len(variances))]
        run(lambda part: np.sqrt(np.maximum(part, 0, out=part), out=part), parts)
        return rescale(variances, self.exponent - target.deriv * round(math.log2(target.unit)))
