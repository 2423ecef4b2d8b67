"""A local polynomial in one column."""

from typing import Any

import numpy as np

from fastsmooth._arguments import as_deriv
from fastsmooth._engine.compiled import Floats, OutFloats
from fastsmooth._engine.problem import Target
from fastsmooth._engine.tally import HIGH_LEVERAGE, set_errors
from fastsmooth._engine.threads import run, stream_spans
from fastsmooth._fit import Fit
from fastsmooth._inputs import Data
from fastsmooth._model import Model
from fastsmooth._noise import Noise
from fastsmooth._path import ShapesAt, length_of_path, unevenness_at
from fastsmooth._scores import Totals
from fastsmooth._smoothers.local_polynomial.estimates import Form, estimate, leverages
from fastsmooth._smoothers.local_polynomial.rows import matrix, refit_rows, shapes_of
from fastsmooth._smoothers.local_polynomial.totals import totals_at
from fastsmooth._units import variance_target
from fastsmooth.kernels import boxcar


class LocalModel(Model):
    def __init__(self, data: Data, h: float, form: Form) -> None:
        super().__init__(data)
        self._h, self._form = h, form

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        target = Target(self._form.degree, as_deriv(deriv, self._form.degree))
        return estimate(self.data, points, self._h, self._form, target)

    def leverage(self) -> OutFloats:
        return leverages(self.data, self._h, self._form)

    def loo_residuals(self, fit: Fit) -> OutFloats:
        y, fitted, leverage = self.data.rows.y, fit.fitted.reshape(-1), fit.leverage
        errors = np.empty(len(y))
        run(lambda s: set_errors(y[s], fitted[s], leverage[s], errors[s]), stream_spans(len(y)))
        with np.errstate(over="ignore"):
            refit_rows(self.data, leverage > HIGH_LEVERAGE, self._h, self._form, errors)
        return errors

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return totals_at(self.data, self._h, self._form, residual_df)

    def matrix(self, points: Floats) -> Any:
        return matrix(self.data, points, self._h, self._form)

    def _variance_target(self, deriv: Any) -> Target:
        degree = self._form.degree
        return variance_target(self.data, degree, as_deriv(deriv, degree), self._h)

    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        target = self._variance_target(deriv)
        return noise.roots(estimate(self.data, points, self._h, self._form, target, noise), target)

    def _shapes(self, deriv: int) -> ShapesAt:
        sites = self.data.in_order()[0]
        return shapes_of(sites, self._h, self._form, self._variance_target(deriv))

    def unevenness(self, points: Floats, deriv: int, fit: Fit) -> OutFloats:
        return unevenness_at(self.data, points, self._shapes(deriv))

    def path_length(self, deriv: int) -> float | None:
        if self._form.kernel is boxcar:
            return None
        return length_of_path(self.data.in_order()[0].rows.x, self._shapes(deriv))
