"""Exact nonparametric regression in linear time."""

from fastsmooth import kernels, reference
from fastsmooth._api.fit import Fit
from fastsmooth._api.selection import Selection
from fastsmooth._engine.runtime import progress, threads
from fastsmooth._smoothers.local_polynomial.functions import (
    gcv,
    leverage,
    loclin,
    locpoly,
    loocv,
    nadaraya_watson,
    select_bandwidth,
)
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth._smoothers.lowess.public import Lowess, lowess
from fastsmooth._smoothers.neighbors.public import NearestNeighbors, knn
from fastsmooth._smoothers.quantiles.fit import QuantileFit
from fastsmooth._smoothers.quantiles.public import LocalQuantile, quantile
from fastsmooth._smoothers.regressogram.public import Regressogram, regressogram
from fastsmooth._smoothers.spline.public import Spline, spline

__version__ = "0.9.0"
__all__ = [
    "Fit",
    "LocalPolynomial",
    "LocalQuantile",
    "Lowess",
    "NearestNeighbors",
    "QuantileFit",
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
    "quantile",
    "reference",
    "regressogram",
    "select_bandwidth",
    "spline",
    "threads",
]
