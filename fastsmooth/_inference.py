"""Standard errors and intervals, for any linear smoother."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsmooth._engine.compiled import Floats, OutFloats
from fastsmooth._noise import Noise

if TYPE_CHECKING:
    from fastsmooth._fit import Fit

KINDS, VARIANCES = ("pointwise", "simultaneous", "prediction"), ("robust", "constant")

_INVERSE_DF = np.linspace(0, 1, 1025)  # between which Student's quantiles are interpolated


def _tube_tail(length: float, alpha: float) -> float:
    """1 − Φ(c), where α = (κ/π)·exp(−c²/2) + 2(1 − Φ(c)) (Sun and Loader 1994)."""
    from scipy.optimize import brentq

    def excess(c: float) -> float:
        return length / math.pi * math.exp(-c * c / 2) + math.erfc(c / math.sqrt(2)) - alpha

    return math.erfc(brentq(excess, 0, 40) / math.sqrt(2)) / 2


class Inference:
    """What is worth keeping about one fit's uncertainty."""

    def __init__(self, fit: "Fit") -> None:
        self._fit, self._model, self._data = fit, fit._model, fit._data
        self._lengths: dict[int, float | None] = {}

    @cached_property
    def _robust(self) -> Noise | None:
        errors = self._fit.loo_residuals.reshape(-1)
        return Noise(self._data, errors) if self._model.n > 1 else None

    @cached_property
    def _constant(self) -> Noise | None:
        sigma, (x, _, w) = self._fit._residual_totals.sigma, self._data.rows
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            deviations = sigma / np.sqrt(w) if len(w) else np.full(len(x), sigma)
        return None if math.isnan(sigma) else Noise(self._data, deviations)

    def errors(self, points: Floats, deriv: Any, variance: str) -> OutFloats:
        """NaN where the fit is, and everywhere if the residuals say nothing about the noise."""
        noise = self._robust if variance == "robust" else self._constant
        if noise and noise.greatest:
            return self._model.standard_errors(points, deriv, noise)
        return np.where(np.isnan(self._model.predict(points, deriv)) | (not noise), math.nan, 0.0)

    def tail(self, kind: str, deriv: int, level: float) -> float:
        """The probability beyond each end of an interval, at any one point."""
        if kind == "pointwise":
            return (1 - level) / 2
        self._data.refuse_columns("a simultaneous band")
        if deriv not in self._lengths:
            self._lengths[deriv] = self._model.path_length(deriv)
        if (length := self._lengths[deriv]) is None:
            raise ValueError(
                'kind="simultaneous" needs a continuous curve, which the boxcar, k-NN, the '
                'regressogram and a spline\'s third derivative do not give; use kind="pointwise"'
            )
        return _tube_tail(length, 1 - level)

    def half_widths(self, points: Floats, deriv: int, variance: str, tail: float) -> OutFloats:
        """Student's quantile times the standard error."""
        from scipy.special import stdtrit

        widths = self.errors(points, deriv, variance)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            if variance == "constant":
                quantiles = -stdtrit(max(self._fit._residual_totals.residual_df, 1), tail)
            else:
                unevenness = np.nan_to_num(self._model.unevenness(points, deriv, self._fit), nan=1)
                quantiles = np.interp(unevenness, _INVERSE_DF, -stdtrit(1 / _INVERSE_DF, tail))
            widths *= quantiles * self._model.understatement(points)
        return widths
