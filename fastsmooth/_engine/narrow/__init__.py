"""Windows of few rows, which are cheapest summed row by row, and evenly spaced x."""

from fastsmooth._engine.narrow.filters import apply_filter, apply_running_mean, filter_error
from fastsmooth._engine.narrow.fits import fit_on_lattice
from fastsmooth._engine.narrow.lattice import Lattice, lattice_of

__all__ = [
    "Lattice",
    "apply_filter",
    "apply_running_mean",
    "filter_error",
    "fit_on_lattice",
    "lattice_of",
]
