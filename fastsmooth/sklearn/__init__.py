"""The smoothers as scikit-learn regressors, and a classifier. They need the extra `sklearn`.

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

from fastsmooth.sklearn._classifier import LocalPolynomialClassifier
from fastsmooth.sklearn._regressors import (
    LocalPolynomialRegressor,
    LowessRegressor,
    NearestNeighborsRegressor,
    RegressogramRegressor,
    SplineRegressor,
)

__all__ = [
    "LocalPolynomialClassifier",
    "LocalPolynomialRegressor",
    "LowessRegressor",
    "NearestNeighborsRegressor",
    "RegressogramRegressor",
    "SplineRegressor",
]
