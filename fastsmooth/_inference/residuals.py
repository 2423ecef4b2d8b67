"""Residuals that stay of ordinary size at a lone row, whose loo residual is an extrapolation's."""

import math

import numpy as np

from fastsmooth._core.model import Model
from fastsmooth._engine.runtime import Floats, Indices, OutFloats

_HIGH_LEVERAGE = 0.5


def root_mean_square(model: Model, values: Floats) -> float:
    known = values[model.sample.usable_among(np.isfinite(values))]
    greatest = float(np.abs(known).max(initial=0)) or 1.0
    return greatest * math.sqrt(np.square(known / greatest).sum() / max(len(known), 1))


def tamed_residuals(model: Model) -> tuple[OutFloats, Indices]:
    """Return the loo residuals, but at most twice the plain ones, and the rows so changed."""
    residuals, lone = model.loo_residuals.copy(), np.flatnonzero(model.leverage > _HIGH_LEVERAGE)
    if len(lone):
        with np.errstate(over="ignore"):
            residuals[lone] = model.residuals[lone] / (1 - _HIGH_LEVERAGE)
    return residuals, lone


def residual_sizes(model: Model, residuals: Floats, lone: Indices) -> OutFloats:
    """Return each tamed residual's size. A row that fits itself takes the usual size."""
    sizes = np.abs(residuals)
    if len(lone):
        shares = np.sqrt((model.leverage[lone] - _HIGH_LEVERAGE) / (1 - _HIGH_LEVERAGE))
        usual = root_mean_square(model, sizes if len(lone) < model.n else model.loo_residuals)
        sizes[lone] = np.hypot(sizes[lone], usual * shares)
    return sizes
