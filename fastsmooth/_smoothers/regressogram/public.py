"""The mean of y in bins of x."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._api.backends import smooth
from fastsmooth._api.description import Recipe
from fastsmooth._api.fit import Fit, model_of
from fastsmooth._api.smoother import Smoother
from fastsmooth._engine.problem import read_only
from fastsmooth._smoothers.regressogram.bins import Bins, Breaks
from fastsmooth._smoothers.regressogram.breaks import as_bins
from fastsmooth._smoothers.regressogram.estimator import BinsEstimator
lazy from fastsmooth._smoothers.regressogram.on_dask import BinsOnDask


class RegressogramFit(Fit["Regressogram"]):
    """A `Fit` that also shows its bins."""

    @property
    def _bins(self) -> Bins:
        return cast(Bins, model_of(self))

    def _by_bin(self, values: NDArray[Any]) -> Any:
        """Drop the values of the two intervals outside the bins, and give each column an axis."""
        return read_only(values[1:-1].reshape(self._bins.shape))

    @cached_property
    def edges(self) -> Any:
        """The bins' edges, one more than the bins. Several columns give a tuple of such arrays."""
        layouts = zip(self._bins.layouts, self._bins.sample.conventions.axes, strict=True)
        edges = tuple(read_only(axis.places(layout.edges)) for layout, axis in layouts)
        return edges if len(edges) > 1 else edges[0]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of rows that take part in each bin, with an axis for each column."""
        return cast(NDArray[np.int64], self._by_bin(self._bins.counts()))

    @cached_property
    def means(self) -> NDArray[np.float64]:
        """The weighted mean of y in each bin, or NaN if it is empty."""
        return cast(NDArray[np.float64], self._by_bin(self._bins.means()))


_RECIPE = Recipe(BinsEstimator, RegressogramFit, on_dask=lambda: BinsOnDask)


@dataclass(frozen=True, init=False)
class Regressogram(Smoother, recipe=_RECIPE):
    """The weighted mean of y in each bin of x, as an immutable description.

    Its `Fit` also has the bins' `edges`, `counts` and `means`.

    Parameters
    ----------
    bins : int or array_like, optional
        A number of equal bins over the range of x, or their increasing edges, of which the outer
        two may be infinite. Each holds its left edge, and the last its right edge too. For d
        columns, either serves them all, or a list gives each its own: so d integers are counts, not
        edges. With None, `fit` chooses one number.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.Regressogram(3).fit([0, 1, 5, 6], [1, 2, 7, 9])
    >>> fit.edges, fit.counts, fit.means
    (array([0., 2., 4., 6.]), array([2, 0, 2]), array([1.5, nan, 8. ]))
    """

    bins: Breaks | tuple[Breaks, ...] | None

    def __init__(self, bins: int | ArrayLike | Sequence[ArrayLike] | None = None) -> None:
        vars(self).update(bins=None if bins is None else as_bins(bins))


def regressogram(
    x: ArrayLike,
    y: ArrayLike,
    bins: int | ArrayLike | None = None,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Estimate a curve by the weighted mean of y in each point's bin.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`.
    bins : int or array_like, optional
        The number of bins or their edges, as in `Regressogram`.
    at, weights : array_like, optional
        As in `locpoly`.
    by : array_like, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`. It is NaN in an empty bin, or outside the edges.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.regressogram([0, 1, 5, 6], [1, 2, 7, 9], 2)
    array([1.5, 1.5, 8. , 8. ])
    """
    return smooth(Regressogram(bins), x, y, weights, at, by)
