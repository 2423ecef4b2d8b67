"""The k nearest rows in several columns, by Euclidean distance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.sparse import diags_array

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale
from fastsmooth._engine.columns import DISTANCE
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target, Window, read_only
from fastsmooth._engine.runtime import Indices, OutFloats, Table
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._engine.windows import TINY_RADIUS
from fastsmooth._models.cloud_model import CloudModel
from fastsmooth._models.matrices import refuse_large
from fastsmooth._models.means import step_target

_WITH_EDGE, _WITHOUT_EDGE = Window(1.0, 1.0, False, 2, 0), Window(1.0, 1.0, False, 2, 1)


class NearestInColumns(CloudModel):
    """A row that is left out leaves its place empty."""

    _peak_share = 1.0

    def __init__(self, data: Data, k: int) -> None:
        super().__init__(data, read_only(np.ones(data.columns)))
        self.k = k
        refuse_extreme_x(self._cloud.bounds.min(), self._cloud.bounds.max())

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        return self._by_row(self._cloud.nearest(self._cloud.x, self._h, self.k)[: target.outputs])

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        cloud, sites = self._cloud, self._sites_of(chosen)
        places = self.k - cloud.counts[sites]
        without = np.full((target.outputs, len(sites)), math.inf)
        without[FIT] = math.nan
        if (some := places > 0).any():
            found = cloud.nearest(cloud.x[sites[some]], self._h, places[some], without_site=True)
            without[:, some] = found[: target.outputs]
        return put_back(
            self.data.in_order()[0], self._rows.x[chosen], without.ravel(), without[FIT]
        )

    def predict(self, points: Table, deriv: Any) -> OutFloats:
        _, exponent = in_units(self.data, step_target(deriv))
        means = self._where_known(
            points, 1, lambda x: self._cloud.nearest(x, self._h, self.k)[:LEVERAGE]
        )
        return rescale(means[FIT].copy(), exponent)

    def standard_errors(self, points: Table, deriv: Any, noise: Noise) -> OutFloats:
        target, cloud = step_target(deriv), self._noisy_cloud(noise)
        variances = self._where_known(
            points, 1, lambda x: cloud.nearest(x, self._h, self.k)[VARIANCE:DISTANCE]
        )
        return noise.roots(variances[0].copy(), target)

    def _site_matrix(self, points: Table) -> Any:
        refuse_large(float(self.k) * len(points))
        radii = read_only(
            np.maximum(self._cloud.nearest(points, self._h, self.k)[DISTANCE], TINY_RADIUS)
        )
        windows, back = self._cloud.windows(points, self._h, radii, _WITH_EDGE)
        outer, reached = self._listed(windows, back, 0)
        inner, nearer = self._listed(windows._replace(window=_WITHOUT_EDGE), back, 0)
        shares = np.where(reached > nearer, (self.k - nearer) / np.maximum(reached - nearer, 1), 1)
        weights = diags_array(shares) @ outer + diags_array(1 - shares) @ outer.multiply(inner > 0)
        return (diags_array(1 / weights.sum(axis=1)) @ weights).tocsr()
