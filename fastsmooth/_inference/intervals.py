"""Intervals for the curve or for a new row."""

import functools
import math
import operator
import statistics
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import stdtrit

from fastsmooth._core.families import FamilyModel
from fastsmooth._core.model import Model
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, run, stream_spans
from fastsmooth._engine.solving import INVERSE_DF_GRID, set_ends
from fastsmooth._inference.links import ends_for_means, possible_outcomes
from fastsmooth._inference.prediction import prediction_offsets
from fastsmooth._inference.residuals import tamed_residuals
from fastsmooth._inference.variances import (
    AUTOMATIC,
    errors_under,
    inverse_df_of,
    noise_of,
    read_variance,
    sandwich_for,
)
from fastsmooth._io.arguments import HIGHEST_DEGREE, as_choice, as_deriv, as_flag, as_level
from fastsmooth._io.presentation import At

KINDS = "pointwise", "simultaneous", "prediction"
# The tube formula takes ℓ and the noise as given. Where both come from the data, a path this many
# times as long restores the coverage in simulations.
_LONGER_PATH = 2.0
_MOST_WIDENING = 2.0  # With "auto", correcting the bias may widen a band by at most this factor.


def _tube_tail(length: float, alpha: float) -> float:
    """Return 1 − Φ(c), where α = (κ/π)·exp(−c²/2) + 2(1 − Φ(c)) for a path of length κ.

    This is the tube formula of Sun and Loader (1994).
    """

    def excess(c: float) -> float:
        return length / math.pi * math.exp(-c * c / 2) + math.erfc(c / math.sqrt(2)) - alpha

    return math.erfc(brentq(excess, 0, 40) / math.sqrt(2)) / 2


def _tail(model: Model, kind: str, deriv: int, level: float, variance: str) -> float:
    """Return the probability beyond each end of an interval, at any one point."""
    if kind == "pointwise":
        return (1 - level) / 2
    if (columns := model.sample.columns) > 1:
        raise ValueError(
            f'kind="simultaneous" takes one column of x, got {columns}; use "pointwise"'
        )
    if (length := model.path_length(deriv)) is None:
        raise ValueError(
            'kind="simultaneous" needs a continuous curve, which the boxcar, side, k-NN, the '
            'regressogram and a spline\'s third derivative do not give; use "pointwise"'
        )
    return _tube_tail(length * (_LONGER_PATH if variance == "pooled" else 1), 1 - level)


@functools.lru_cache(maxsize=8)
def _student_quantiles(tail: float) -> Floats:
    with np.errstate(divide="ignore"):
        return read_only(-stdtrit(1 / INVERSE_DF_GRID, tail))


def _corrected_errors(
    model: Model, corrected: Model, at: At, deriv: Any, variance: str
) -> tuple[OutFloats, Any, Floats]:
    """Return the centres' errors, and the points that get only some shares of the correction.

    Few rows cannot tell a bend, and a full correction would then only add noise. The standard error
    of a blend is at most the blend of the standard errors.
    """
    noise = noise_of(corrected, variance, deriv)
    errors = corrected.allowing_for_weights(at, errors_under(corrected, at, deriv, noise))
    if variance not in AUTOMATIC or corrected is model or model.sample.columns > 2:
        return errors, NO_ROWS, ABSENT
    limits = errors_under(model, at, deriv, noise)
    limits *= _MOST_WIDENING
    wide = np.nonzero(errors > limits)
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


def _confidence_interval(
    model: Model, at: At, level: float, kind: str, deriv: Any, variance: str, is_corrected: bool
) -> tuple[OutFloats, OutFloats, float]:
    """Return the ends, and the probability beyond each."""
    corrected = model
    if is_corrected:
        corrected = (variance in AUTOMATIC and model.less_smooth) or model.less_biased or model
    if type(deriv) is not int or deriv:
        model.predict(model.sample.x[:0], deriv)  # The corrected model would allow one more.
    deriv = operator.index(deriv)
    tail = _tail(corrected, kind, deriv, level, variance)
    # The errors need the most memory, so they come while little else is held.
    errors, wide, shares = _corrected_errors(model, corrected, at, deriv, variance)
    curve = _curve(model, at, deriv)
    centres = curve if corrected is model else _curve(corrected, at, deriv)
    if len(shares):
        centres = centres.copy()
        centres[wide] = (1 - shares) * curve[wide] + shares * np.nan_to_num(centres[wide])
    if sandwich := sandwich_for(corrected, deriv, variance):
        inverse_df = sandwich.inverse_df_like(model, at, sandwich.apply(model, at, errors))
    else:
        inverse_df = inverse_df_of(corrected, at, deriv, variance, errors)
    return *_band(curve, centres, errors, inverse_df, tail), tail


def _interval_on_link(
    model: FamilyModel, at: At, level: float, kind: str, variance: str, is_corrected: bool
) -> tuple[OutFloats, OutFloats]:
    def linear_errors(chosen: Indices) -> Floats:
        points = read_only(model.sample.points(at)[chosen])
        return errors_under(model.linear, points, 0, noise_of(model, variance))

    links = model.on_link
    lower, upper, tail = _confidence_interval(links, at, level, kind, 0, variance, is_corrected)
    z = -statistics.NormalDist().inv_cdf(tail)
    return ends_for_means(model.family, _curve(links, at, 0), (lower, upper), z, linear_errors)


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
    variance = read_variance(model, variance)
    is_corrected = as_flag(bias_correction, "bias_correction")
    if kind == "prediction":
        curve = _curve(model, at, as_deriv(deriv, 0, "for a prediction interval"))
        residuals = tamed_residuals(model)[0] if variance in AUTOMATIC else model.loo_residuals
        below, above = prediction_offsets(model, residuals, at, level, variance != "constant")
        with np.errstate(over="ignore", invalid="ignore"):
            lower, upper = curve + below, curve + above
        if isinstance(model, FamilyModel):
            return possible_outcomes(model, curve, lower, upper, (1 - level) / 2)
        return lower, upper
    if isinstance(model, FamilyModel) and not as_deriv(deriv, HIGHEST_DEGREE):
        return _interval_on_link(model, at, level, kind, variance, is_corrected)
    return _confidence_interval(model, at, level, kind, deriv, variance, is_corrected)[:2]
