"""The mean of the k nearest rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastsmooth._arguments import as_deriv, as_size
from fastsmooth._engine.compiled import Floats, IndexTable, OutFloats
from fastsmooth._engine.neighborhoods import EDGES, set_nearest
from fastsmooth._engine.problem import Target
from fastsmooth._engine.sort import MOST_ROWS
from fastsmooth._fit import Fit
from fastsmooth._inputs import Data
from fastsmooth._model import Model
from fastsmooth._scores import Totals
from fastsmooth._search import Scale
from fastsmooth._smoother import Smoother
from fastsmooth._smoothers.means import MeanModel
from fastsmooth._units import in_units, refuse_extreme_x, rescale


def check_neighbors(k: int, data: Data) -> None:
    if k > data.count:
        raise ValueError(f"k must be at most the {data.count} rows that take part, got {k}")


class _Nearest(MeanModel):
    """Here a row that is left out leaves its place empty."""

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


class _NeighborsModel(_Nearest):
    """The k nearest other rows are the k + 1 nearest, less the row itself."""

    @property
    def _one_more(self) -> _Nearest:
        return _Nearest(self.data, min(self.k + 1, self.n))

    def loo_residuals(self, fit: Fit) -> OutFloats:
        return self._one_more.loo_residuals(fit)

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        totals = super().totals(residual_df)
        return totals._replace(press=self._one_more.totals().press if press else np.nan)


@dataclass(frozen=True, init=False)
class NearestNeighbors(Smoother):
    """The weighted mean of y over the k rows nearest each point, as an immutable description.

    A row is its own neighbour. Rows tied at the k-th distance share the places that are left, so
    the order of the rows never matters. With `k=None`, `fit` chooses it.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.NearestNeighbors(2).fit([1, 2, 3, 5], [0, 4, 8, 2]).fitted
    array([2., 4., 6., 5.])
    """

    k: int | None

    _parameter: ClassVar[str] = "k"

    def __init__(self, k: int | None = None) -> None:
        vars(self).update(k=None if k is None else self._as_parameter(k, "k"))

    def _as_parameter(self, value: Any, name: str) -> int:
        return as_size(value, name, 1, MOST_ROWS)

    def _from_smoothness(self, smoothness: float, data: Data) -> int:
        return min(max(round(smoothness), 1), data.count)

    def _scale(self, data: Data) -> Scale:
        n = data.count
        return Scale(1, n**0.8 / 2, n, limits=(1, n), whole=True)

    def _apply(self, data: Data) -> Model:
        check_neighbors(self._value, data)
        return _NeighborsModel(data, self._value)
