"""The estimators as their formulas state them, one point at a time in plain NumPy.

These take the arguments of their namesakes in ``fastsmooth``, but need the smoothing parameter and
one column of y. They cost O(n) for each point, and share no numerical code with the engine, so they
can check it:

>>> import numpy as np, fastsmooth as fs
>>> x = np.linspace(0, 1, 200)
>>> y = np.sin(9 * x)
>>> bool(np.abs(fs.loclin(x, y, 0.05) - fs.reference.loclin(x, y, 0.05)).max() < 1e-9)
True
"""

from fastsmooth.reference._local_polynomial import (
    gcv,
    leverage,
    loclin,
    locpoly,
    loocv,
    nadaraya_watson,
)
from fastsmooth.reference._lowess import lowess
from fastsmooth.reference._means import knn, regressogram
from fastsmooth.reference._quantiles import quantile
from fastsmooth.reference._spline import spline

__all__ = [
    "gcv",
    "knn",
    "leverage",
    "loclin",
    "locpoly",
    "loocv",
    "lowess",
    "nadaraya_watson",
    "quantile",
    "regressogram",
    "spline",
]
