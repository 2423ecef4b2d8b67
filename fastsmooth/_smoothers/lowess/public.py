"""LOWESS: a local polynomial over the nearest rows, refitted so as to ignore outliers."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fastsmooth._api.backends import smooth
from fastsmooth._api.description import Recipe
from fastsmooth._api.smoother import Smoother
from fastsmooth._io.arguments import as_whole
from fastsmooth._smoothers.lowess.estimator import LowessEstimator, as_span

_MOST_ITERATIONS = 1000  # A handful is all that ever matters, so more than this is a mistake.


@dataclass(frozen=True, init=False)
class Lowess(Smoother, recipe=Recipe(LowessEstimator)):
    """Cleveland's LOWESS, computed at every point, as an immutable description.

    Parameters
    ----------
    span : float or None, optional
        The share of the rows in each window, up to 1. The tricube kernel reaches to the farthest of
        them. With None, `fit` chooses it.
    degree : int, optional
        The degree of the local polynomial: 0, 1 or 2.
    iterations : int, optional
        How many times to refit with less weight on the rows that have large residuals. Leverages
        and scores take the last weights as fixed. The default is 3, or 0 if y has only two values
        or over half of it is one value.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> x, y = range(9), [0, 1.1, 1.9, 3, 90, 5.1, 5.9, 7, 8]
    >>> round(fs.Lowess(1).fit(x, y).predict(4), 1)
    4.0
    """

    span: float | None
    degree: int
    iterations: int | None

    def __init__(
        self, span: float | None = 2 / 3, degree: int = 1, iterations: int | None = None
    ) -> None:
        if iterations is not None:
            iterations = as_whole(iterations, "iterations", 0, _MOST_ITERATIONS)
        vars(self).update(
            span=None if span is None else as_span(span, "span"),
            degree=as_whole(degree, "degree", 0, 2),
            iterations=iterations,
        )


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    span: float | None = 2 / 3,
    *,
    degree: int = 1,
    iterations: int | None = None,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Estimate a curve by a local polynomial over the nearest rows that resists outliers in y.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, with one column of x.
    span : float or None, optional
        The share of the rows in each window, as in `Lowess`.
    degree, iterations : int, optional
        As in `Lowess`.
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
    >>> fs.lowess([4, 0, 2, 1, 3], [9, 1, 5, 3, 7], 1).round(9)
    array([9., 1., 5., 3., 7.])
    """
    return smooth(Lowess(span, degree, iterations), x, y, weights, at, by)
