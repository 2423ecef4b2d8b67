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
    """The other columns of a table that has times, which scikit-learn would refuse or misread."""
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
    """scikit-learn ignores an index, and takes one number as the weight of every row."""
    if sample_weight is None:
        return None
    weights = real_floats(sample_weight, "sample_weight")
    return weights if weights.ndim else np.full(rows, weights)


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[type[Smoother]]

    def _checked_frame(self, X: Any, numbers: list[Floats], reset: bool) -> Any:
        """With its times as they are."""
        if numbers:
            check_array(np.transpose(numbers), input_name="X", estimator=self)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sets `fit_` to the `Fit`, and `smoother_` to its smoother with any parameter chosen."""
        refuse_lazy(X, y, sample_weight)
        refuse_units(X, "X")
        refuse_units(open_up(y).contents, "y")
        if (numbers := _numbers_beside_times(X)) is None:
            X, targets = validate_data(self, X, y, y_numeric=True)
        else:
            targets = validate_data(self, y=y, y_numeric=True)
            X = self._checked_frame(X, numbers, reset=True)
        weights = _by_position(sample_weight, len(targets))
        self.fit_ = self._kind(**self.get_params()).fit(X, targets, weights=weights)
        self.smoother_ = self.fit_.smoother
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """The curve at each row of X."""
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
            fitted = np.where(sample.usable_among(np.isfinite(model.fitted)), model.fitted, np.nan)
            has_h = isinstance(self.smoother_, LocalPolynomial)
            unit = np.array(measured_value(self.smoother_, sample) if has_h else 1.0)
            values[empty] = knn(sample.x / unit, fitted, 1, at=points[empty] / unit)
        return values


class LocalPolynomialRegressor(_Regressor):
    """`LocalPolynomial` as a regressor."""

    _kind = LocalPolynomial

    def __init__(
        self,
        h: Any = None,
        degree: int = 1,
        kernel: str = "gaussian",
        min_neighbors: int | None = None,
        *,
        bridge_gaps: bool = False,
    ) -> None:
        self.h, self.degree, self.kernel = h, degree, kernel
        self.min_neighbors, self.bridge_gaps = min_neighbors, bridge_gaps


class RegressogramRegressor(_Regressor):
    """`Regressogram` as a regressor."""

    _kind = Regressogram

    def __init__(self, bins: Any = None) -> None:
        self.bins = bins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # in the ten columns that the checks score it on
        return tags


class NearestNeighborsRegressor(_Regressor):
    """`NearestNeighbors` as a regressor."""

    _kind = NearestNeighbors

    def __init__(self, k: int | None = None) -> None:
        self.k = k


class LowessRegressor(_Regressor):
    """`Lowess` as a regressor, for one column."""

    _kind = Lowess

    def __init__(self, span: float | None = 2 / 3, degree: int = 1, iterations: int = 3) -> None:
        self.span, self.degree, self.iterations = span, degree, iterations


class SplineRegressor(_Regressor):
    """`Spline` as a regressor, for one column."""

    _kind = Spline

    def __init__(self, knots: Any = None) -> None:
        self.knots = knots
