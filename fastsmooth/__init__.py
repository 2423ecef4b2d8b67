"""Exact nonparametric regression in linear time."""

from fastsmooth import kernels, reference
from fastsmooth._api.fit import Fit
from fastsmooth._api.functions import (
    gcv,
    knn,
    leverage,
    loclin,
    locpoly,
    loocv,
    lowess,
    nadaraya_watson,
    regressogram,
    select_bandwidth,
    spline,
)
from fastsmooth._api.selection import Selection
from fastsmooth._engine.runtime import progress, threads
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth._smoothers.lowess.public import Lowess
from fastsmooth._smoothers.neighbors.public import NearestNeighbors
from fastsmooth._smoothers.regressogram.public import Regressogram
from fastsmooth._smoothers.spline.public import Spline

__version__ = "0.7.0"
__all__ = [
    "Fit",
    "LocalPolynomial",
    "Lowess",
    "NearestNeighbors",
    "Regressogram",
    "Selection",
    "Spline",
    "gcv",
    "kernels",
    "knn",
    "leverage",
    "loclin",
    "locpoly",
    "loocv",
    "lowess",
    "nadaraya_watson",
    "progress",
    "reference",
    "regressogram",
    "select_bandwidth",
    "spline",
    "threads",
]
