"""Standard errors and intervals, for any linear smoother."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsmooth._engine.bands import INVERSE_DF, set_ends
from fastsmooth._engine.compiled import Floats, OutFloats
from fastsmooth._engine.threads import run, stream_spans
from fastsmooth._noise import Noise

if TYPE_CHECKING:
    from fastsmooth._fit import Fit

KINDS, VARIANCES = ("pointwise", "simultaneous", "prediction"), ("robust", "constant")


def _tube_tail(length: float, alpha: float) -> float:
    """1 − Φ(c), where α = (κ/π)·exp(−c²/2) + 2(1 − Φ(c)) (Sun and Loader 1994)."""
    from scipy.optimize import brentq

    def excess(c: float) -> float:
        return length / math.pi * math.exp(-c * c / 2) + math.erfc(c / math.sqrt(2)) - alpha

    return math.erfc(brentq(excess, 0, 40) / math.sqrt(2)) / 2


def _noise_of(fit: "Fit", variance: str) -> Noise | None:
    """None if the residuals say nothing about it."""
    if variance == "robust":
        return Noise(fit._data, fit.loo_residuals.reshape(-1)) if fit.n > 1 else None
    sigma, (x, _, w) = fit._residual_totals.sigma, fit._data.rows
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        deviations = sigma / np.sqrt(w) if len(w) else np.full(len(x), sigma)
    return None if math.isnan(sigma) else Noise(fit._data, deviations)


def standard_errors(fit: "Fit", points: Floats, deriv: Any, variance: str) -> OutFloats:
    noise = _noise_of(fit, variance)
    if noise and noise.greatest:
        return fit._model.standard_errors(points, deriv, noise)
    return np.where(np.isnan(fit._model.predict(points, deriv)) | (not noise), math.nan, 0.0)


def tail_for(fit: "Fit", kind: str, deriv: int, level: float) -> float:
    """The probability beyond each end of an interval, at any one point."""
    if kind == "pointwise":
        return (1 - level) / 2
    if fit._data.columns > 1:
        raise ValueError(
            f'kind="simultaneous" takes one column of x, got {fit._data.columns}; use "pointwise"'
        )
    if (length := fit._model.path_length(deriv)) is None:
        raise ValueError(
            'kind="simultaneous" needs a continuous curve, which the boxcar, k-NN, the '
            'regressogram and a spline\'s third derivative do not give; use "pointwise"'
        )
    return _tube_tail(length, 1 - level)


def band(
    fit: "Fit",
    points: Floats,
    held: Floats,
    centres: Floats,
    deriv: int,
    variance: str,
    tail: float,
) -> tuple[OutFloats, OutFloats]:
    """The centres less and plus Student's quantile times the standard error, or out to `held`."""
    from scipy.special import stdtrit

    lower = fit._model.allowing_for_weights(points, standard_errors(fit, points, deriv, variance))
    if variance == "constant":
        upper = np.full(lower.shape, 1 / max(fit._residual_totals.residual_df, 1))
    else:
        upper = fit._model.unevenness(points, deriv, fit)
    with np.errstate(divide="ignore"):
        quantiles = -stdtrit(1 / INVERSE_DF, tail)

    def set_span(span: slice) -> None:
        curve, centre, *ends = (part[span].reshape(-1) for part in (held, centres, lower, upper))
        set_ends(curve, centre, quantiles, *ends)

    run(set_span, stream_spans(len(points)))
    return lower, upper
