"""Exact nonparametric regression in linear time."""

from fastsmooth import kernels, reference
from fastsmooth._engine.progress import progress
from fastsmooth._engine.threads import threads
from fastsmooth._fit import Fit
from fastsmooth._functions import (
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
from fastsmooth._selected import Selection
from fastsmooth._smoothers.local_polynomial import LocalPolynomial
from fastsmooth._smoothers.lowess import Lowess
from fastsmooth._smoothers.neighbors import NearestNeighbors
from fastsmooth._smoothers.regressogram import Regressogram
from fastsmooth._smoothers.spline import Spline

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
