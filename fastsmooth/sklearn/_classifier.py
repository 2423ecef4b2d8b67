"""A classifier for one feature."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth import LocalPolynomial
from fastsmooth._io.extras import needs_extra
from fastsmooth.sklearn._shared import curve_of, fit_to, read_data, read_points

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets


class LocalPolynomialClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The chance of each class along one feature, by binomial local likelihood.

    With more than two classes, each is fitted against the rest, and the chances are scaled to sum
    to 1.

    Parameters
    ----------
    h : float, duration or callable, optional
        As in `fastsmooth.LocalPolynomial`.
    degree : int, optional
        As in `fastsmooth.LocalPolynomial`.
    kernel : str, optional
        As in `fastsmooth.LocalPolynomial`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in order.
    fits_ : list of Fit
        The fit for each class or, with two, for the second alone.

    Examples
    --------
    >>> from fastsmooth.sklearn import LocalPolynomialClassifier
    >>> LocalPolynomialClassifier(2.0).fit([[0], [1], [2], [3]], [*"abab"]).predict([[0], [3]])
    array(['a', 'b'], dtype='<U1')
    """

    def __init__(self, h: Any = None, degree: int = 1, kernel: str = "gaussian") -> None:
        self.h, self.degree, self.kernel = h, degree, kernel

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        cluster: Any = None,
    ) -> Self:
        """Fit the chances, and set `classes_` and `fits_`.

        Parameters
        ----------
        X : array_like of shape (n, 1)
            The feature, which may hold dates.
        y : array_like of shape (n,)
            The class of each row.
        sample_weight : float or array_like of shape (n,), optional
            How much each row counts.
        cluster : array_like of shape (n,), optional
            A label for each row. Rows with one label may share their noise.

        Returns
        -------
        self
            The classifier.

        Examples
        --------
        >>> from fastsmooth.sklearn import LocalPolynomialClassifier
        >>> LocalPolynomialClassifier(2.0).fit([[0], [1], [2], [3]], [7, 9, 7, 9]).classes_
        array([7, 9])
        """
        X, labels = read_data(self, X, y, sample_weight, y_numeric=False)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        smoother = LocalPolynomial(**self.get_params(), family="binomial")
        fitted = [1] if len(self.classes_) == 2 else range(len(self.classes_))
        self.fits_ = [fit_to(smoother, X, numbers == k, sample_weight, cluster) for k in fitted]
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the chance of each class at each row of X.

        Parameters
        ----------
        X : array_like of shape (m, 1)
            The points.

        Returns
        -------
        ndarray of shape (m, classes)
            A column for each of `classes_`.

        Examples
        --------
        >>> from fastsmooth.sklearn import LocalPolynomialClassifier
        >>> model = LocalPolynomialClassifier(2.0).fit([[0], [1], [2], [3]], [7, 9, 7, 9])
        >>> model.predict_proba([[1.5]]).round(6)
        array([[0.5, 0.5]])
        """
        X = read_points(self, X)
        chances = np.column_stack([curve_of(fit, X) for fit in self.fits_])
        if len(self.classes_) == 2:
            return np.column_stack([1 - chances, chances])
        chances[~chances.any(axis=1)] = 1
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likeliest class at each row of X.

        Parameters
        ----------
        X : array_like of shape (m, 1)
            The points.

        Returns
        -------
        ndarray of shape (m,)
            One of `classes_` for each point.

        Examples
        --------
        >>> from fastsmooth.sklearn import LocalPolynomialClassifier
        >>> LocalPolynomialClassifier(2.0).fit([[0], [1], [2], [3]], [7, 9, 7, 9]).predict([[3]])
        array([9])
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
