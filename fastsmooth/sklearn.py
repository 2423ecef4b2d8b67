"""The smoothers as scikit-learn regressors. They need the extra `sklearn`.

Each takes the parameters of its smoother, and `sample_weight` gives precisions. Where the curve is
NaN, as in an empty window, it predicts the fit at the nearest training row.

>>> import numpy as np
>>> from sklearn.model_selection import GridSearchCV
>>> from fastsmooth.sklearn import LocalPolynomialRegressor
>>> X = np.random.default_rng(0).random((300, 2))
>>> search = GridSearchCV(LocalPolynomialRegressor(), {"h": [0.1, 1, 10]})
>>> search.fit(X, np.sin(6 * X[:, 0])).best_params_
{'h': 0.1}
"""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth import LocalPolynomial, Lowess, NearestNeighbors, Regressogram, Spline, knn
from fastsmooth._api.description import measured_value
from fastsmooth._api.fit import model_of
from fastsmooth._api.smoother import Smoother
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arrays import as_array, real_floats, refuse_units
from fastsmooth._io.axis import columns_of
from fastsmooth._io.extras import needs_extra
from fastsmooth._io.frames import Columns, open_up, refuse_lazy
from fastsmooth._io.times import Times, first_text, holds_times

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data

__all__ = [
    "LocalPolynomialRegressor",
    "LowessRegressor",
    "NearestNeighborsRegressor",
    "RegressogramRegressor",
    "SplineRegressor",
]


def _numbers_beside_times(X: Any) -> list[Floats] | None:
    """If X has columns of times, return its other columns as floats. Otherwise return None.

    scikit-learn would refuse or misread the times, so it is given only the other columns to check.
    """
    given = open_up(X).contents
    is_mixed = isinstance(given, np.ndarray) and given.dtype.kind in "OUT" and given.ndim == 2
    if not ((is_mixed and given.size) or isinstance(given, Columns)):
        return None
    columns = columns_of(as_array(given, "X"), given.shape[1], "X")
    others = [
        (column, name)
        for column, name in columns
        if not (isinstance(column, Times) or holds_times(column))
    ]
    if len(others) < len(columns):
        return [real_floats(*other) for other in others]
    for column, name in others:
        try:
            float(first_text(column) or 0)  # scikit-learn reads numbers written as text.
        except ValueError:
            real_floats(column, name)  # This error names the column, and scikit-learn's does not.
    return None


def _by_position(sample_weight: Any, rows: int) -> Any:
    """Return weights as scikit-learn reads them: with no index, and one number for every row."""
    if sample_weight is None:
        return None
    weights = real_floats(sample_weight, "sample_weight")
    return weights if weights.ndim else np.full(rows, weights)


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What the regressors share. A subclass names its smoother, and has the same parameters."""

    _kind: ClassVar[type[Smoother]]

    def _checked_frame(self, X: Any, numbers: list[Floats], reset: bool) -> Any:
        """Check the columns of numbers and all the names, and return X with its times intact."""
        if numbers:
            check_array(np.transpose(numbers), input_name="X", estimator=self)
        return validate_data(self, X, reset=reset, skip_check_array=True)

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
        refuse_lazy(X, y, sample_weight)
        refuse_units(X, "X")
        refuse_units(open_up(y).contents, "y")
        if (numbers := _numbers_beside_times(X)) is None:
            X, targets = validate_data(self, X, y, y_numeric=True)
        else:
            targets = validate_data(self, y=y, y_numeric=True)
            X = self._checked_frame(X, numbers, reset=True)
        weights = _by_position(sample_weight, len(targets))
        labels = cluster.to_numpy() if hasattr(cluster, "to_numpy") else cluster  # No index counts.
        self.fit_ = self._kind(**self.get_params()).fit(X, targets, weights=weights, cluster=labels)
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
        check_is_fitted(self)
        model = model_of(self.fit_)
        refuse_lazy(X)
        refuse_units(X, "X")
        if (numbers := _numbers_beside_times(X)) is None:
            X = validate_data(self, X, reset=False)
        else:
            X = self._checked_frame(X, numbers, reset=False)
        sample = model.sample
        points = sample.query(X).points
        values: NDArray[np.float64] = model.predict(points, 0)
        if (empty := np.isnan(values)).any():
            # Take the fit at the nearest row that has one, with distances in units of a fixed h.
            fitted = np.where(sample.usable_among(np.isfinite(model.fitted)), model.fitted, np.nan)
            has_h = isinstance(self.smoother_, LocalPolynomial) and not callable(self.smoother_.h)
            unit = np.array(measured_value(self.smoother_, sample) if has_h else 1.0)
            values[empty] = knn(sample.x / unit, fitted, 1, at=points[empty] / unit)
        return values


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
    ) -> None:
        self.h, self.degree, self.kernel = h, degree, kernel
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
