"""Reading data as scikit-learn does, and fitting and predicting with it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth import LocalPolynomial, knn
from fastsmooth._api.description import measured_value
from fastsmooth._api.fit import Fit, model_of
from fastsmooth._api.smoother import Smoother
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arrays import as_array, real_floats, refuse_units
from fastsmooth._io.axis import columns_of
from fastsmooth._io.extras import needs_extra
from fastsmooth._io.frames import Columns, open_up, refuse_lazy
from fastsmooth._io.times import Times, first_text, holds_times

with needs_extra("sklearn"):
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data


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


def fit_to(smoother: Smoother, X: Any, y: Any, sample_weight: Any, cluster: Any) -> Fit:
    labels = cluster.to_numpy() if hasattr(cluster, "to_numpy") else cluster  # No index counts.
    return smoother.fit(X, y, weights=_by_position(sample_weight, len(y)), cluster=labels)


def curve_of(fit: Fit, X: Any) -> NDArray[np.float64]:
    """Return the curve, which is never NaN."""
    model = model_of(fit)
    sample = model.sample
    points = sample.query(X).points
    values: NDArray[np.float64] = model.predict(points, 0)
    if (empty := np.isnan(values)).any():
        # Take the fit at the nearest row that has one, with distances in units of a fixed h.
        fitted = np.where(sample.usable_among(np.isfinite(model.fitted)), model.fitted, np.nan)
        has_h = isinstance(fit.smoother, LocalPolynomial) and not callable(fit.smoother.h)
        unit = np.array(measured_value(fit.smoother, sample) if has_h else 1.0)
        values[empty] = knn(sample.x / unit, fitted, 1, at=points[empty] / unit)
    return values


def _checked_frame(estimator: Any, X: Any, numbers: list[Floats], reset: bool) -> Any:
    """Check the columns of numbers and all the names, and return X with its times intact."""
    if numbers:
        check_array(np.transpose(numbers), input_name="X", estimator=estimator)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def read_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, y_numeric: bool
) -> tuple[Any, Any]:
    refuse_lazy(X, y, sample_weight)
    refuse_units(X, "X")
    refuse_units(open_up(y).contents, "y")
    if (numbers := _numbers_beside_times(X)) is None:
        X, targets = validate_data(estimator, X, y, y_numeric=y_numeric)
    else:
        targets = validate_data(estimator, y=y, y_numeric=y_numeric)
        X = _checked_frame(estimator, X, numbers, reset=True)
    return X, targets


def read_points(estimator: Any, X: Any) -> Any:
    check_is_fitted(estimator)
    refuse_lazy(X)
    refuse_units(X, "X")
    if (numbers := _numbers_beside_times(X)) is None:
        return validate_data(estimator, X, reset=False)
    return _checked_frame(estimator, X, numbers, reset=False)
