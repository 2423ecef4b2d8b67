"""The k nearest rows in several columns, by Euclidean distance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.sparse import diags_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.columns import DISTANCE, Cloud
from fastsmooth._engine.problem import FIT, VARIANCE, Target, Window, read_only
from fastsmooth._engine.runtime import Indices, OutFloats, Table
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._engine.windows import TINY_RADIUS
from fastsmooth._io.presentation import At
from fastsmooth._models.cloud_model import CloudModel
from fastsmooth._models.matrices import refuse_large
from fastsmooth._models.means import step_target

# The boxcar includes the rows on its edge, and the Epanechnikov kernel does not.
_WITH_EDGE, _WITHOUT_EDGE = Window(1.0, 1.0, False, 2, 0), Window(1.0, 1.0, False, 2, 1)


class NearestInColumns(CloudModel):
    """The mean of the k nearest rows. No other row takes the place of one that is left out."""

    peak_share = 1.0

    def __init__(self, cache: SampleCache, k: int) -> None:
        super().__init__(cache, read_only(np.ones(cache.sample.columns)))
        self.k: int = k
        refuse_extreme_x(self.cache.cloud.bounds.min(), self.cache.cloud.bounds.max())

    def _nearest(self, cloud: Cloud, at: At, output: int) -> OutFloats:
        """Return one output of the mean at each point."""
        found = self.where_known(at, 1, lambda x: cloud.nearest(x, self.h, self.k)[output, None])
        return found.flatten()

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        return self.in_spans(self.cache.cloud.nearest(None, self.h, self.k)[: target.outputs])

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        cloud, sites = self.cache.cloud, self.sites_of(chosen)
        places = self.k - cloud.counts[sites]  # Other sites fill this many of the k places.
        without = np.full((target.outputs, len(sites)), math.inf)
        without[FIT] = math.nan
        if (some := places > 0).any():
            found = cloud.nearest(cloud.x[sites[some]], self.h, places[some], without_site=True)
            without[:, some] = found[: target.outputs]
        points = self.rows.x[chosen]
        return put_back(self.cache.sites, points, without.ravel(), without[FIT], target)

    def predict(self, at: At, deriv: Any) -> OutFloats:
        _, exponent = in_units(self.sample, step_target(deriv))
        return rescale(self._nearest(self.cache.cloud, at, FIT), exponent)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target = step_target(deriv)
        return noise.roots(self._nearest(self.noisy_cloud(noise), at, VARIANCE), target)

    def site_matrix(self, points: Table) -> Any:
        """Rows inside the k-th distance count in full, and those at it share the other places."""
        refuse_large(float(self.k) * len(points))
        distances = self.cache.cloud.nearest(points, self.h, self.k)[DISTANCE]
        radii = read_only(np.maximum(distances, TINY_RADIUS))
        windows, back = self.cache.cloud.windows(points, self.h, radii, _WITH_EDGE)
        outer, reached = self.window_matrix(windows, back, 0)
        inner, nearer = self.window_matrix(windows._replace(window=_WITHOUT_EDGE), back, 0)
        shares = np.where(reached > nearer, (self.k - nearer) / np.maximum(reached - nearer, 1), 1)
        weights = diags_array(shares) @ outer + diags_array(1 - shares) @ outer.multiply(inner > 0)
        return (diags_array(1 / weights.sum(axis=1)) @ weights).tocsr()

    def extrapolates(self) -> Indices:
        """A mean never extrapolates."""
        return NO_ROWS
