"""Standard errors, and intervals for the curve or for a new row."""

import functools
import math
import operator
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import stdtrit

from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, is_present, run, stream_spans
from fastsmooth._engine.solving import INVERSE_DF_GRID, set_ends
from fastsmooth._inference.clusters import Sandwich, sandwich_of
from fastsmooth._inference.pooled import pooled_noise
from fastsmooth._inference.prediction import prediction_offsets
from fastsmooth._io.arguments import as_choice, as_deriv, as_flag, as_level
from fastsmooth._io.presentation import At
from fastsmooth._selection.automatic.pilot import pilot_of

KINDS, _VARIANCES = ("pointwise", "simultaneous", "prediction"), ("auto", "robust", "constant")
_AUTOMATIC = "auto", "cluster", "columns"
# In "columns" a residual counts for at least this share of their root mean square. A run of equal y
# then gets a band of some width, and its variance is not too small for the grid to resolve.
_LEAST_RESIDUAL = 0.04
_MOST_WIDENING = 2.0  # With "auto", correcting the bias may widen a band by at most this factor.


def _read_variance(model: Model, variance: Any) -> str:
    """Check the option. "auto" becomes "cluster" with clusters, or "columns" in several."""
    if (variance := str(as_choice(variance, "variance", _VARIANCES))) != "auto":
        return str(variance)
    if model.sample.clusters is not None:
        return "cluster"
    return "auto" if model.sample.columns == 1 else "columns"


def _sandwich(model: Model, deriv: Any, variance: str) -> Sandwich | None:
    clusters = model.sample.clusters if variance == "cluster" else None
    return None if clusters is None else sandwich_of(model, clusters, deriv)


def _noise_of(model: Model, variance: str) -> Noise | None:
    """Estimate each row's standard deviation. Return None if the residuals say nothing about it."""
    if variance == "auto":
        return pooled_noise(model) if model.n > 1 else None
    if variance == "columns" and model.n > 1:
        sizes = np.abs(model.loo_residuals)
        known = sizes[model.sample.usable_among(np.isfinite(sizes))]
        typical = np.hypot.reduce(known / math.sqrt(model.n), initial=0)
        return Noise(model.cache, np.maximum(sizes, _LEAST_RESIDUAL * typical))
    if variance != "constant":
        return Noise(model.cache, model.loo_residuals) if model.n > 1 else None
    sigma, (x, _, w) = model.residual_totals.sigma, model.sample.rows
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        deviations = sigma / np.sqrt(w) if is_present(w) else np.full(len(x), sigma)
    return None if math.isnan(sigma) else Noise(model.cache, deviations)


def _errors(model: Model, at: At, deriv: Any, noise: Noise | None) -> OutFloats:
    if noise and noise.greatest:
        return model.standard_errors(at, deriv, noise)
    return np.where(np.isnan(model.predict(at, deriv)) | (not noise), math.nan, 0.0)


def standard_errors(model: Model, at: At, deriv: Any, variance: str) -> OutFloats:
    """They are 0 for data with no noise, and NaN where the curve or the noise is unknown."""
    variance = _read_variance(model, variance)
    errors = _errors(model, at, deriv, _noise_of(model, variance))
    sandwich = _sandwich(model, deriv, variance)
    return sandwich.apply(model, at, errors) if sandwich else errors


def _tube_tail(length: float, alpha: float) -> float:
    """Return 1 − Φ(c), where α = (κ/π)·exp(−c²/2) + 2(1 − Φ(c)) for a path of length κ.

    This is the tube formula of Sun and Loader (1994).
    """

    def excess(c: float) -> float:
        return length / math.pi * math.exp(-c * c / 2) + math.erfc(c / math.sqrt(2)) - alpha

    return math.erfc(brentq(excess, 0, 40) / math.sqrt(2)) / 2


def _tail(model: Model, kind: str, deriv: int, level: float) -> float:
    """Return the probability beyond each end of an interval, at any one point."""
    if kind == "pointwise":
        return (1 - level) / 2
    if (columns := model.sample.columns) > 1:
        raise ValueError(
            f'kind="simultaneous" takes one column of x, got {columns}; use "pointwise"'
        )
    if (length := model.path_length(deriv)) is None:
        raise ValueError(
            'kind="simultaneous" needs a continuous curve, which the boxcar, k-NN, the '
            'regressogram and a spline\'s third derivative do not give; use "pointwise"'
        )
    return _tube_tail(length, 1 - level)


@functools.lru_cache(maxsize=8)
def _student_quantiles(tail: float) -> Floats:
    with np.errstate(divide="ignore"):
        return read_only(-stdtrit(1 / INVERSE_DF_GRID, tail))


def _inverse_df(model: Model, at: At, deriv: int, variance: str, like: Floats) -> OutFloats:
    if variance in ("robust", "columns"):
        return model.inverse_df(at, deriv)
    is_pooled = variance == "auto"
    df = pilot_of(model.noise_cache).noise.df if is_pooled else model.residual_totals.residual_df
    return np.full(like.shape, 1 / max(df, 1))


def _corrected_errors(
    model: Model, corrected: Model, at: At, deriv: Any, variance: str
) -> tuple[OutFloats, Indices, Floats]:
    """Return the centres' errors, and the points that get only some shares of the correction.

    Few rows cannot tell a bend, and a full correction would then only add noise. The standard error
    of a blend is at most the blend of the standard errors.
    """
    noise = _noise_of(corrected, variance)
    errors = corrected.allowing_for_weights(at, _errors(corrected, at, deriv, noise))
    if variance not in _AUTOMATIC or corrected is model or model.sample.columns > 1:
        return errors, NO_ROWS, ABSENT
    limits = _errors(model, at, deriv, noise)
    limits *= _MOST_WIDENING
    wide = np.flatnonzero(errors > limits)
    own = limits[wide] / _MOST_WIDENING
    shares = (limits[wide] - own) / (errors[wide] - own)
    errors[wide] = limits[wide]
    return errors, wide, shares


def _band(
    curve: Floats, centres: Floats, errors: OutFloats, inverse_df: OutFloats, tail: float
) -> tuple[OutFloats, OutFloats]:
    """Return the centres ∓ Student's t times the standard error, widened to hold the curve."""
    quantiles = _student_quantiles(tail)

    def set_span(span: slice) -> None:
        parts = [array[span].reshape(-1) for array in (curve, centres, errors, inverse_df)]
        set_ends(parts[0], parts[1], quantiles, parts[2], parts[3])

    run(set_span, stream_spans(len(errors)))
    lower, upper = errors, inverse_df  # The ends have overwritten them, which saves two arrays.
    return lower, upper


def _curve(model: Model, at: At, deriv: Any) -> Floats:
    is_fitted = at is None and type(deriv) is int and deriv == 0
    return model.fitted if is_fitted else model.predict(at, deriv)


def interval_at(
    model: Model,
    at: At,
    level: Any,
    kind: Any,
    deriv: Any,
    variance: Any = "auto",
    bias_correction: Any = True,
) -> tuple[OutFloats, OutFloats]:
    """Return the lower and the upper ends that `Fit.interval` describes."""
    level, kind = as_level(level), as_choice(kind, "kind", KINDS)
    variance = _read_variance(model, variance)
    is_corrected = as_flag(bias_correction, "bias_correction")
    if kind == "prediction":
        curve = _curve(model, at, as_deriv(deriv, 0, "for a prediction interval"))
        below, above = prediction_offsets(model, at, level, is_local=variance != "constant")
        with np.errstate(over="ignore", invalid="ignore"):
            return curve + below, curve + above
    corrected = model
    if is_corrected:
        corrected = (variance in _AUTOMATIC and model.less_smooth) or model.less_biased or model
    if type(deriv) is not int or deriv:
        model.predict(model.sample.x[:0], deriv)  # The corrected model would allow one more.
    deriv = operator.index(deriv)
    tail = _tail(corrected, kind, deriv, level)
    # The errors need the most memory, so they come while little else is held.
    errors, wide, shares = _corrected_errors(model, corrected, at, deriv, variance)
    curve = _curve(model, at, deriv)
    centres = curve if corrected is model else _curve(corrected, at, deriv)
    if len(wide):
        centres = centres.copy()
        centres[wide] = (1 - shares) * curve[wide] + shares * np.nan_to_num(centres[wide])
    if sandwich := _sandwich(corrected, deriv, variance):
        inverse_df = sandwich.inverse_df_like(model, at, sandwich.apply(model, at, errors))
    else:
        inverse_df = _inverse_df(corrected, at, deriv, variance, errors)
    return _band(curve, centres, errors, inverse_df, tail)
