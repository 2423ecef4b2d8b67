"""The k nearest rows in one column, which are a run of the sorted rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth._arguments import as_deriv
from fastsmooth._engine.compiled import Floats, IndexTable, OutFloats
from fastsmooth._engine.neighborhoods import EDGES, set_nearest
from fastsmooth._engine.problem import Target
from fastsmooth._inputs import Data
from fastsmooth._smoothers.means import MeanModel
from fastsmooth._units import in_units, refuse_extreme_x, rescale


class NearestInOrder(MeanModel):
    """A row that is left out leaves its place empty."""

    def __init__(self, data: Data, k: int) -> None:
        super().__init__(data)
        self.k = k

    def _neighborhoods(self, points: Floats) -> IndexTable:
        edges = np.empty((len(points), EDGES), np.int64)
        set_nearest(self._rows.x, points, self.k, edges)
        return edges

    def _mean_of(self, outputs: int) -> Callable[[Floats], OutFloats]:
        x = self._ranges.rows.x  # built here, with every thread
        refuse_extreme_x(x[0], x[-1])
        return lambda points: self._means(points, outputs)

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        means = self._mean_of(target.outputs)
        return lambda span: means(self._rows.x[span])

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        _, exponent = in_units(self.data, Target(0, as_deriv(deriv, 0, "for a step function")))
        return rescale(self._in_sorted_spans(points, self._mean_of(1)), exponent)
