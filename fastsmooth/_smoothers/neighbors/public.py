"""The mean of the k nearest rows."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fastsmooth._api.backends import smooth
from fastsmooth._api.description import Recipe
from fastsmooth._api.smoother import Smoother
from fastsmooth._smoothers.neighbors.estimator import NeighborsEstimator, as_k


@dataclass(frozen=True, init=False)
class NearestNeighbors(Smoother, recipe=Recipe(NeighborsEstimator)):
    """The weighted mean of y over the k rows nearest each point, as an immutable description.

    A row is its own neighbour. Rows tied at the k-th distance share the places that are left, so
    the order of the rows never matters. Several columns give a Euclidean distance, so put them
    in comparable units first.

    Parameters
    ----------
    k : int, optional
        The number of neighbours. With None, `fit` chooses it.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.NearestNeighbors(2).fit([1, 2, 3, 5], [0, 4, 8, 2]).fitted
    array([2., 4., 6., 5.])
    """

    k: int | None

    def __init__(self, k: int | None = None) -> None:
        vars(self).update(k=None if k is None else as_k(k, "k"))


def knn(
    x: ArrayLike,
    y: ArrayLike,
    k: int | None = None,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Estimate a curve by the weighted mean of y over the k rows nearest each point.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`.
    k : int, optional
        The number of neighbours, as in `NearestNeighbors`.
    at, weights : array_like, optional
        As in `locpoly`.
    by : array_like, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.knn([1, 2, 3, 5], [0, 4, 8, 2], 2, at=4.5)
    5.0
    """
    return smooth(NearestNeighbors(k), x, y, weights, at, by)
