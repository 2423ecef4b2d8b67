"""The k nearest rows in one column, which are a run of the sorted rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale
from fastsmooth._engine.means import EDGES, means_in, set_nearest
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime import Floats, IndexTable, OutFloats
from fastsmooth._models.means import MeanModel, step_target


class NearestInOrder(MeanModel):
    """A row that is left out leaves its place empty."""

    def __init__(self, data: Data, k: int) -> None:
        super().__init__(data)
        self.k = k

    def _neighborhoods(self, points: Floats) -> IndexTable:
        edges = np.empty((len(points), EDGES), np.int64)
        set_nearest(self._rows.x, points, self.k, edges)
        return edges

    def _means(self, sites: Sites, last: int) -> Callable[[Floats], OutFloats]:
        """A function that gives the outputs up to `last` at sorted points."""
        x, _ = sites.ranges.rows.x, sites.squared.ranges  # built here, with every thread
        refuse_extreme_x(x[0], x[-1])
        return lambda points: means_in(sites, self._neighborhoods(points), self.k, last)

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        means = self._means(self._sites, target.last)
        return lambda span: means(self._rows.x[span])

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        _, exponent = in_units(self.data, step_target(deriv))
        return rescale(self._in_sorted_spans(points, self._means(self._sites, FIT)), exponent)

    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        target, means = step_target(deriv), self._means(noise.on(self._sites), VARIANCE)
        variances = self._in_sorted_spans(points, lambda x: means(x)[VARIANCE * len(x) :])
        return noise.roots(variances, target)
