"""Exact nonparametric regression in linear time."""

from fastsmooth import kernels, reference
from fastsmooth._engine.threads import threads
from fastsmooth._fit import Fit
from fastsmooth._functions import (
    gcv,
    leverage,
    loclin,
    locpoly,
    loocv,
    nadaraya_watson,
    select_bandwidth,
)
from fastsmooth._local_polynomial import LocalPolynomial
from fastsmooth._selection import Selection

__version__ = "0.3.0"
__all__ = [
    "Fit",
    "LocalPolynomial",
    "Selection",
    "gcv",
    "kernels",
    "leverage",
    "loclin",
    "locpoly",
    "loocv",
    "nadaraya_watson",
    "reference",
    "select_bandwidth",
    "threads",
]
