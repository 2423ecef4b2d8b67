"""The ways to estimate the noise, and the standard errors that follow from each."""

import math
from typing import Any

import numpy as np

from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._engine.runtime import Floats, OutFloats, is_present
from fastsmooth._inference.clusters import Sandwich, sandwich_of
from fastsmooth._inference.pooled import pooled_noise
from fastsmooth._inference.residuals import residual_sizes, root_mean_square, tamed_residuals
from fastsmooth._io.arguments import as_choice
from fastsmooth._io.presentation import At
from fastsmooth._selection.automatic.pilot import pilot_of

_VARIANCES = "auto", "robust", "constant"
AUTOMATIC = "pooled", "cluster", "columns"
# In "columns" a residual counts for at least this share of their root mean square. A run of equal y
# then gets a band of some width, and its variance is not too small for the grid to resolve.
_LEAST_RESIDUAL = 0.04
_LEAST_DF = 4  # A lone row there has the usual variance, and so at least these degrees of freedom.


def read_variance(model: Model, variance: Any) -> str:
    """Check the option. "auto" becomes one of `AUTOMATIC`, whichever suits the sample."""
    if (variance := str(as_choice(variance, "variance", _VARIANCES))) != "auto":
        return str(variance)
    if model.sample.clusters is not None:
        return "cluster"
    return "pooled" if model.sample.columns == 1 else "columns"


def sandwich_for(model: Model, deriv: Any, variance: str) -> Sandwich | None:
    clusters = model.sample.clusters if variance == "cluster" else None
    return None if clusters is None else sandwich_of(model.on_link, clusters, deriv)


def noise_of(model: Model, variance: str, deriv: Any = 0) -> Noise | None:
    """Estimate each row's standard deviation. Return None if the residuals say nothing about it."""
    model = model.on_link
    if variance == "constant":
        sigma, (x, _, w) = model.residual_totals.sigma, model.sample.rows
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            deviations = sigma / np.sqrt(w) if is_present(w) else np.full(len(x), sigma)
        return None if math.isnan(sigma) else Noise(model.cache, deviations)
    if model.n <= 1:
        return None
    if variance == "pooled":
        return pooled_noise(model, is_curve=not deriv)
    if variance == "robust":
        return Noise(model.cache, model.loo_residuals)
    sizes = residual_sizes(model, *tamed_residuals(model))
    least = _LEAST_RESIDUAL * root_mean_square(model, sizes) if variance == "columns" else 0
    return Noise(model.cache, np.maximum(sizes, least, out=sizes))


def errors_under(model: Model, at: At, deriv: Any, noise: Noise | None) -> OutFloats:
    if noise and noise.greatest:
        return model.standard_errors(at, deriv, noise)
    return np.where(np.isnan(model.predict(at, deriv)) | (not noise), math.nan, 0.0)


def standard_errors(model: Model, at: At, deriv: Any, variance: str) -> OutFloats:
    """They are 0 for data with no noise, and NaN where the curve or the noise is unknown."""
    variance = read_variance(model, variance)
    errors = errors_under(model, at, deriv, noise_of(model, variance, deriv))
    sandwich = sandwich_for(model, deriv, variance)
    return sandwich.apply(model, at, errors) if sandwich else errors


def inverse_df_of(model: Model, at: At, deriv: int, variance: str, like: Floats) -> OutFloats:
    if variance == "robust":
        return model.inverse_df(at, deriv)
    if variance == "columns":
        return np.minimum(model.inverse_df(at, deriv), 1 / min(_LEAST_DF, max(model.n - 1, 1)))
    is_pooled = variance == "pooled"
    df = (
        pilot_of(model.on_link.noise_cache).noise_df
        if is_pooled
        else model.residual_totals.residual_df
    )
    return np.full(like.shape, 1 / max(df, 1))
