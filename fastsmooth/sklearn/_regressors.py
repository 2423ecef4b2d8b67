"""A regressor for each smoother."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth import LocalPolynomial, Lowess, NearestNeighbors, Regressogram, Spline
from fastsmooth._api.smoother import Smoother
from fastsmooth._io.extras import needs_extra
from fastsmooth.sklearn._shared import curve_of, fit_to, read_data, read_points

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass names its smoother, and has the same parameters."""

    _kind: ClassVar[type[Smoother]]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        cluster: Any = None,
    ) -> Self:
        """Fit the smoother, and set `fit_` and `smoother_`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The predictors. A column may hold dates.
        y : array_like of shape (n,)
            The targets.
        sample_weight : float or array_like of shape (n,), optional
            A precision for each row, proportional to 1/variance.
        cluster : array_like of shape (n,), optional
            A label for each row. Rows with one label may share their noise.

        Returns
        -------
        self
            The regressor. Its `fit_` is the `Fit`, and its `smoother_` is that fit's smoother, with
            any parameter chosen.

        Examples
        --------
        >>> from fastsmooth.sklearn import RegressogramRegressor
        >>> RegressogramRegressor(2).fit([[0], [1], [5], [6]], [1, 2, 7, 9]).fit_.means
        array([1.5, 8. ])
        """
        X, targets = read_data(self, X, y, sample_weight, y_numeric=True)
        self.fit_ = fit_to(self._kind(**self.get_params()), X, targets, sample_weight, cluster)
        self.smoother_ = self.fit_.smoother
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the curve at each row of X.

        Parameters
        ----------
        X : array_like of shape (m, d)
            The points, with the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (m,)
            The curve or, where that is NaN, the fit at the nearest training row.

        Examples
        --------
        >>> from fastsmooth.sklearn import RegressogramRegressor
        >>> RegressogramRegressor(2).fit([[0], [1], [5], [6]], [1, 2, 7, 9]).predict([[2], [99]])
        array([1.5, 8. ])
        """
        X = read_points(self, X)
        return curve_of(self.fit_, X)


class LocalPolynomialRegressor(_Regressor):
    """`LocalPolynomial` as a scikit-learn regressor.

    Parameters
    ----------
    h : float, duration, array_like or callable, optional
        As in `fastsmooth.LocalPolynomial`.
    degree : int, optional
        As in `fastsmooth.LocalPolynomial`.
    kernel : str, optional
        As in `fastsmooth.LocalPolynomial`.
    min_neighbors : int, optional
        As in `fastsmooth.LocalPolynomial`.
    bridge_gaps, bounded : bool, optional
        As in `fastsmooth.LocalPolynomial`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `fastsmooth.LocalPolynomial`.
    period : float or duration, optional
        As in `fastsmooth.LocalPolynomial`.
    side : {"both", "past", "future"}, optional
        As in `fastsmooth.LocalPolynomial`.

    Attributes
    ----------
    fit_ : Fit
        The fit to the training rows.
    smoother_ : LocalPolynomial
        The smoother, with any parameter chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import LocalPolynomialRegressor
    >>> LocalPolynomialRegressor(1.0).fit([[0], [1], [2]], [1, 3, 5]).predict([[1.5]]).round(9)
    array([4.])
    """

    _kind = LocalPolynomial

    def __init__(
        self,
        h: Any = None,
        degree: int = 1,
        kernel: str = "gaussian",
        min_neighbors: int | None = None,
        *,
        bridge_gaps: bool = False,
        bounded: bool | None = None,
        family: str | None = None,
        period: Any = None,
        side: str = "both",
    ) -> None:
        self.h, self.degree, self.kernel, self.family = h, degree, kernel, family
        self.period, self.side = period, side
        self.min_neighbors, self.bridge_gaps, self.bounded = min_neighbors, bridge_gaps, bounded


class RegressogramRegressor(_Regressor):
    """`Regressogram` as a scikit-learn regressor.

    Parameters
    ----------
    bins : int or array_like, optional
        As in `fastsmooth.Regressogram`.

    Attributes
    ----------
    fit_ : Fit
        The fit to the training rows.
    smoother_ : Regressogram
        The smoother, with any parameter chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import RegressogramRegressor
    >>> RegressogramRegressor(2).fit([[0], [1], [5], [6]], [1, 2, 7, 9]).predict([[2]])
    array([1.5])
    """

    _kind = Regressogram

    def __init__(self, bins: Any = None) -> None:
        self.bins = bins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's checks use ten columns.
        return tags


class NearestNeighborsRegressor(_Regressor):
    """`NearestNeighbors` as a scikit-learn regressor.

    Parameters
    ----------
    k : int, optional
        As in `fastsmooth.NearestNeighbors`.

    Attributes
    ----------
    fit_ : Fit
        The fit to the training rows.
    smoother_ : NearestNeighbors
        The smoother, with any parameter chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import NearestNeighborsRegressor
    >>> NearestNeighborsRegressor(2).fit([[1], [2], [3], [5]], [0, 4, 8, 2]).predict([[4.5]])
    array([5.])
    """

    _kind = NearestNeighbors

    def __init__(self, k: int | None = None) -> None:
        self.k = k


class LowessRegressor(_Regressor):
    """`Lowess` as a scikit-learn regressor, for one column.

    Parameters
    ----------
    span : float or None, optional
        As in `fastsmooth.Lowess`.
    degree, iterations : int, optional
        As in `fastsmooth.Lowess`.

    Attributes
    ----------
    fit_ : Fit
        The fit to the training rows.
    smoother_ : Lowess
        The smoother, with any parameter chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import LowessRegressor
    >>> LowessRegressor(1).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[1.5]]).round(9)
    array([4.])
    """

    _kind = Lowess

    def __init__(
        self, span: float | None = 2 / 3, degree: int = 1, iterations: int | None = None
    ) -> None:
        self.span, self.degree, self.iterations = span, degree, iterations


class SplineRegressor(_Regressor):
    """`Spline` as a scikit-learn regressor, for one column.

    Parameters
    ----------
    knots : int or array_like, optional
        As in `fastsmooth.Spline`.

    Attributes
    ----------
    fit_ : Fit
        The fit to the training rows.
    smoother_ : Spline
        The smoother, with any parameter chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import SplineRegressor
    >>> SplineRegressor(0).fit([[0], [1], [2], [3]], [0, 1, 8, 27]).predict([[1.5]]).round(9)
    array([3.375])
    """

    _kind = Spline

    def __init__(self, knots: Any = None) -> None:
        self.knots = knots
