"""The methods for several columns. A table of x has a row for each site or point."""

from fastsmooth._engine.columns.basis import basis_size
from fastsmooth._engine.columns.cloud import Cloud
from fastsmooth._engine.columns.direct import TreeWindows, list_weights
from fastsmooth._engine.columns.duplicates import first_duplicates
from fastsmooth._engine.columns.nearest import DISTANCE
from fastsmooth._engine.columns.window_fits import RANK

__all__ = [
    "DISTANCE",
    "RANK",
    "Cloud",
    "TreeWindows",
    "basis_size",
    "first_duplicates",
    "list_weights",
]
