"""Exact nonparametric regression in linear time."""

from fastsmooth import kernels, reference
from fastsmooth._engine.threads import threads
from fastsmooth._functions import leverage, loclin, locpoly, nadaraya_watson

__version__ = "0.1.0"
__all__ = ["kernels", "leverage", "loclin", "locpoly", "nadaraya_watson", "reference", "threads"]
