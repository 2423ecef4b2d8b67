"""The mean of the k nearest rows."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastsmooth._api.fit import Fit
from fastsmooth._api.smoother import Smoother
from fastsmooth._core.model import Model, RowModel
from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals
from fastsmooth._engine.ordering import MOST_ROWS
from fastsmooth._engine.runtime import OutFloats
from fastsmooth._io.arguments import as_size
from fastsmooth._models.nearest import NearestInOrder
from fastsmooth._models.nearest_in_columns import NearestInColumns
from fastsmooth._selection.ladder import Scale


def check_neighbors(k: int, data: Data) -> None:
    if k > data.count:
        raise ValueError(f"k must be at most the {data.count} rows that take part, got {k}")


class _OneMoreLeftOut(RowModel):
    """The k nearest other rows are the k + 1 nearest, less the row itself."""

    k: int

    @abstractmethod
    def _plain(self, k: int) -> RowModel: ...

    def loo_residuals(self, fit: Fit) -> OutFloats:
        return self._plain(min(self.k + 1, self.n)).loo_residuals(fit)

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        totals, more = super().totals(residual_df), self._plain(min(self.k + 1, self.n))
        return totals._replace(press=more.totals().press if press else np.nan)


class _InOrder(_OneMoreLeftOut, NearestInOrder):
    def _plain(self, k: int) -> RowModel:
        return NearestInOrder(self.data, k)


class _InColumns(_OneMoreLeftOut, NearestInColumns):
    def _plain(self, k: int) -> RowModel:
        return NearestInColumns(self.data, k)


@dataclass(frozen=True, init=False)
class NearestNeighbors(Smoother):
    """The weighted mean of y over the k rows nearest each point, as an immutable description.

    A row is its own neighbour. Rows tied at the k-th distance share the places that are left, so
    the order of the rows never matters. Several columns give a Euclidean distance, so put them
    in comparable units first. With `k=None`, `fit` chooses it.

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

    @property
    def _fewest_rows(self) -> int:
        return self.k or 1

    def _admit(self, data: Data) -> None:
        if data.columns > 1 and data.terms.has_times:
            raise TypeError(
                "k-NN needs one distance across the columns of x, but one of them holds times; "
                "convert it to numbers in a unit that compares with the others"
            )

    def _from_smoothness(self, smoothness: float, data: Data) -> int:
        return min(max(round(smoothness), 1), data.count)

    def _scale(self, data: Data) -> Scale:
        n = data.count
        return Scale(1, n**0.8 / 2, n, limits=(1, n), whole=True, upwards=data.columns > 1)

    def _apply(self, data: Data) -> Model:
        check_neighbors(self._value, data)
        return (_InOrder if data.columns == 1 else _InColumns)(data, self._value)
