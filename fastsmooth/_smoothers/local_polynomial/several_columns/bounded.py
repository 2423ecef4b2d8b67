"""A surface that stays within the range of the y nearby, and is NaN far from the rows."""

import math
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree

from fastsmooth._core.noise import Noise
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats, Table, run, spans
from fastsmooth._io.presentation import At
from fastsmooth._smoothers.local_polynomial.several_columns.model import ColumnsModel

_NEARBY = 10  # This many of the nearest sites bound a point, unless they crowd within a deviation.
_MARGIN = 0.1  # It may leave the range of their y by this share of that range.
# A point is far from its nearest site beyond this many deviations, and this many times the distance
# from that site to the last of its own neighbours.
_DEVIATIONS, _SPACINGS = 3, 1.5
_TASK_POINTS = 1 << 12
_FARTHEST = 1e150  # Distances beyond this would overflow when they are squared.


class BoundedModel(ColumnsModel):
    """Leverages, errors and scores are those of the surface before it is bounded."""

    def _scaled(self, x: Table) -> Table:
        with np.errstate(over="ignore"):
            offsets = (x / 2 - self.cache.cloud.x[0] / 2) / self.h * (2 / self.form.deviation)
        return np.asarray(offsets.clip(-_FARTHEST, _FARTHEST))

    @cached_property
    def _tree(self) -> Any:
        return KDTree(self._scaled(self.cache.cloud.x))

    @cached_property
    def _extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest y at each site."""
        sites = self.cache.sites
        y, starts = sites.members.y / self.sample.checked.y_scale, sites.starts[:-1]
        return np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)

    def _nearest(self, scaled: Table) -> tuple[Table, Any]:
        tree, ranks = self._tree, [*range(1, min(_NEARBY, self._tree.n) + 1)]
        parts = run(lambda span: tree.query(scaled[span], ranks), spans(len(scaled), _TASK_POINTS))
        distances, sites = zip(*parts, strict=True)
        return np.concatenate(distances), np.concatenate(sites)

    def _sparse(self, at: At) -> Indices:
        """Return the points that do not have their nearby sites within a deviation."""
        known = np.flatnonzero(self.sample.is_known(at))
        if not len(known):
            return known
        points = read_only(self.sample.points(at)[known])
        return known[self.cache.cloud.stretches(points, self.h, _NEARBY, self.form.deviation) > 1]

    def _is_far(self, distances: Table, sites: Any) -> Flags:
        is_far = distances[:, 0] > _DEVIATIONS
        if is_far.any():
            spacings = self._nearest(self._tree.data[sites[is_far, 0]])[0][:, -1]
            is_far[is_far] = distances[is_far, 0] > _SPACINGS * spacings
        return is_far

    def _bound(self, at: At, values: OutFloats, is_curve: bool) -> OutFloats:
        if is_curve:
            found = self.sample.checked.y
            values.clip(found.low, found.high, out=values)
        if not len(sparse := self._sparse(at)):
            return values
        distances, sites = self._nearest(self._scaled(self.sample.points(at)[sparse]))
        if is_curve:
            low, high = self._extremes[0][sites].min(axis=1), self._extremes[1][sites].max(axis=1)
            margin = _MARGIN * high - _MARGIN * low
            values[sparse] = values[sparse].clip(low - margin, high + margin)
        values[sparse[self._is_far(distances, sites)]] = math.nan
        return values

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self._bound(at, super().predict(at, deriv), is_curve=not deriv)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        return self._bound(at, super().standard_errors(at, deriv, noise), is_curve=False)
