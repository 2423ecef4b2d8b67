"""The least-squares cubic spline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from fastsmooth._api.backends import smooth
from fastsmooth._api.description import Recipe
from fastsmooth._api.fit import Fit, model_of
from fastsmooth._api.smoother import Smoother
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._io.arguments import as_breaks
from fastsmooth._smoothers.spline.estimator import MOST_KNOTS, SplineEstimator, as_knot_count
from fastsmooth._smoothers.spline.model import SplineModel


class SplineFit(Fit["Spline"]):
    """A `Fit` that also shows its knots."""

    @cached_property
    def knots(self) -> Any:
        """The distinct knots that are strictly inside the range of x."""
        model = model_of(self)
        inner = model.breaks[1:-1] if isinstance(model, SplineModel) else ABSENT
        return read_only(model.sample.conventions.axes[0].places(inner))


@dataclass(frozen=True, init=False)
class Spline(Smoother, recipe=Recipe(SplineEstimator, SplineFit)):
    """The weighted least-squares cubic spline, as an immutable description.

    Where the data does not pin it down, it is the solution with the least ∫ f″². It is NaN outside
    the range of x. Its `Fit` also has the places of the `knots`.

    Parameters
    ----------
    knots : int or array_like, optional
        A number of interior knots at equally spaced quantiles of x, or their increasing places.
        With None, `fit` chooses the number.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 3, 31)
    >>> fit = fs.Spline(2).fit(x, x**3)
    >>> fit.knots, round(fit.df, 9), round(fit.predict(2, deriv=1), 9)
    (array([1., 2.]), 6.0, 12.0)
    """

    knots: int | tuple[float, ...] | None

    def __init__(self, knots: int | ArrayLike | None = None) -> None:
        if knots is not None:
            knots = as_breaks(knots, "knots", 0, MOST_KNOTS, as_knot_count)
        vars(self).update(knots=knots)


def spline(
    x: ArrayLike,
    y: ArrayLike,
    knots: int | ArrayLike | None = None,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Estimate a curve by the weighted least-squares cubic spline.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, with one column of x.
    knots : int or array_like, optional
        The number of interior knots or their places, as in `Spline`.
    at, weights : array_like, optional
        As in `locpoly`.
    by : array_like, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`. It is NaN outside the range of x.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.spline([0, 1, 2, 3, 4], [0, 1, 8, 27, 64], 1, at=[1.5, 5]).round(9)
    array([3.375,   nan])
    """
    return smooth(Spline(knots), x, y, weights, at, by)
