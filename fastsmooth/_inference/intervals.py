"""Standard errors and intervals, for any linear smoother."""

import functools
import math
import operator
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import stdtrit

from fastsmooth._core.noise import Noise
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats, is_present, run, stream_spans
from fastsmooth._engine.solving import INVERSE_DF_GRID, set_ends
from fastsmooth._io.arguments import as_choice, as_deriv, as_flag, as_level
lazy from fastsmooth._api.fit import Fit
lazy from fastsmooth._inference.prediction import offsets_at

KINDS, _VARIANCES = ("pointwise", "simultaneous", "prediction"), ("robust", "constant")


def _tube_tail(length: float, alpha: float) -> float:
    """1 − Φ(c), where α = (κ/π)·exp(−c²/2) + 2(1 − Φ(c)) (Sun and Loader 1994)."""

    def excess(c: float) -> float:
        return length / math.pi * math.exp(-c * c / 2) + math.erfc(c / math.sqrt(2)) - alpha

    return math.erfc(brentq(excess, 0, 40) / math.sqrt(2)) / 2


def _noise_of(fit: Fit, variance: str) -> Noise | None:
    """None if the residuals say nothing about it."""
    if variance == "robust":
        return Noise(fit._data, fit._loo_residuals) if fit.n > 1 else None
    sigma, (x, _, w) = fit._residual_totals.sigma, fit._data.rows
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        deviations = sigma / np.sqrt(w) if is_present(w) else np.full(len(x), sigma)
    return None if math.isnan(sigma) else Noise(fit._data, deviations)


def standard_errors(fit: Fit, points: Floats, deriv: Any, variance: str) -> OutFloats:
    noise = _noise_of(fit, as_choice(variance, "variance", _VARIANCES))
    if noise and noise.greatest:
        return fit._model.standard_errors(points, deriv, noise)
    return np.where(np.isnan(fit._model.predict(points, deriv)) | (not noise), math.nan, 0.0)


def _tail_for(fit: Fit, kind: str, deriv: int, level: float) -> float:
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


@functools.lru_cache(maxsize=8)
def _student_quantiles(tail: float) -> Floats:
    with np.errstate(divide="ignore"):
        return read_only(-stdtrit(1 / INVERSE_DF_GRID, tail))


def _band(
    fit: Fit,
    points: Floats,
    held: Floats,
    centres: Floats,
    deriv: int,
    variance: str,
    tail: float,
) -> tuple[OutFloats, OutFloats]:
    """The centres less and plus Student's quantile times the standard error, or out to `held`."""
    lower = fit._model.allowing_for_weights(points, standard_errors(fit, points, deriv, variance))
    if variance == "constant":
        upper = np.full(lower.shape, 1 / max(fit._residual_totals.residual_df, 1))
    else:
        upper = fit._model.inverse_df(points, deriv, fit)
    quantiles = _student_quantiles(tail)

    def set_span(span: slice) -> None:
        curve, centre, *ends = (part[span].reshape(-1) for part in (held, centres, lower, upper))
        set_ends(curve, centre, quantiles, *ends)

    run(set_span, stream_spans(len(points)))
    return lower, upper


def _curve(fit: Fit, points: Floats, deriv: Any) -> Floats:
    if points is fit._data.x and type(deriv) is int and not deriv:
        return fit._fitted
    return fit._model.predict(points, deriv)


def interval_at(
    fit: Fit,
    points: Floats,
    level: Any,
    kind: Any,
    deriv: Any,
    variance: Any = "robust",
    bias_correction: Any = True,
) -> tuple[OutFloats, OutFloats]:
    """See `Fit.interval`."""
    level, kind = as_level(level), as_choice(kind, "kind", KINDS)
    variance = as_choice(variance, "variance", _VARIANCES)
    corrected = as_flag(bias_correction, "bias_correction")
    if kind == "prediction":
        curve = _curve(fit, points, as_deriv(deriv, 0, "for a prediction interval"))
        below, above = offsets_at(fit, points, level, local=variance == "robust")
        with np.errstate(over="ignore", invalid="ignore"):
            return curve + below, curve + above
    curve, centred = _curve(fit, points, deriv), (corrected and fit._less_biased) or fit
    tail = _tail_for(centred, kind, operator.index(deriv), level)
    centres = curve if centred is fit else _curve(centred, points, deriv)
    return _band(centred, points, curve, centres, operator.index(deriv), variance, tail)
