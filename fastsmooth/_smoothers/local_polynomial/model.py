"""A local polynomial in one column."""

from typing import Any

import numpy as np

from fastsmooth._api.fit import Fit
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals
from fastsmooth._core.units import variance_target
from fastsmooth._engine.gaussian import TAPS, cells_over, gaussian_factors
from fastsmooth._engine.ordering import in_any_order
from fastsmooth._engine.problem import Target, read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, run, stream_spans
from fastsmooth._engine.solving import Factor, set_errors
from fastsmooth._engine.tolerances import HIGH_LEVERAGE
from fastsmooth._io.arguments import as_deriv
from fastsmooth._models.extrapolation import beyond_fixed_support, beyond_support
from fastsmooth._models.path import ShapesAt, inverse_df_at, length_of_path
from fastsmooth._smoothers.local_polynomial.estimates import Form, estimate, leverages
from fastsmooth._smoothers.local_polynomial.rows import matrix, refit_rows, shapes_of
from fastsmooth._smoothers.local_polynomial.totals import totals_at
from fastsmooth.kernels import boxcar, gaussian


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
        y, fitted, leverage = self.data.rows.y, fit._fitted, fit._leverage
        errors = np.empty(len(y))
        run(lambda s: set_errors(y[s], fitted[s], leverage[s], errors[s]), stream_spans(len(y)))
        with np.errstate(over="ignore"):
            refit_rows(self.data, leverage > HIGH_LEVERAGE, self._h, self._form, errors)
        return errors

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return totals_at(self.data, self._h, self._form, residual_df)

    def matrix(self, points: Floats) -> Any:
        return matrix(self.data, points, self._h, self._form)

    def factors(self, points: Floats, deriv: int, most: float) -> list[tuple[Flags, list[Factor]]]:
        (sites, ordered), n = self.data.in_order(), len(self.data.x)
        if self._is_plain_gaussian() and TAPS * (n + len(points)) <= most:
            target = Target(self._form.degree, as_deriv(deriv, self._form.degree))
            if split := gaussian_factors(sites.members, ordered.places(n), points, self._h, target):
                factors, doubted = split
                if not doubted.any():
                    return [(~doubted, factors)]
                if rest := super().factors(read_only(points[doubted]), deriv, most):
                    return [(np.ones_like(doubted), factors), (doubted, rest[0][1])]
        return super().factors(points, deriv, most)

    def _is_plain_gaussian(self) -> bool:
        """With one h everywhere, and x fine enough beside it for no rule on rounding to apply."""
        x = self.data.in_order()[0].rows.x
        is_fine = cells_over(x.item(0), x.item(-1), self._h) is not None
        return type(self) is LocalModel and self._form[1:] == (gaussian, 0) and is_fine

    def _variance_target(self, deriv: Any) -> Target:
        degree = self._form.degree
        return variance_target(self.data, degree, as_deriv(deriv, degree), self._h)

    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        target = self._variance_target(deriv)
        return noise.roots(estimate(self.data, points, self._h, self._form, target, noise), target)

    def extrapolates(self, holes: Floats) -> Flags:
        data, h, form = self.data, self._h, self._form
        if not form.degree:
            return super().extrapolates(holes)

        def variances(points: Floats) -> Floats:
            return estimate(data, points, h, form, self._variance_target(0))

        if not form.neighbors:
            return beyond_fixed_support(data, holes, form.deviation * h, variances)
        sites = data.in_order()[0]
        bandwidths = in_any_order(lambda x: form.widths(sites, x, h).h, holes)
        return beyond_support(sites.rows.x, holes, form.deviation * bandwidths, variances)

    def _shapes(self, deriv: int) -> ShapesAt:
        sites = self.data.in_order()[0]
        return shapes_of(sites, self._h, self._form, self._variance_target(deriv))

    def inverse_df(self, points: Floats, deriv: int, fit: Fit) -> OutFloats:
        return inverse_df_at(self.data, points, self._shapes(deriv))

    def path_length(self, deriv: int) -> float | None:
        if self._form.kernel is boxcar:
            return None
        return length_of_path(self.data.in_order()[0].rows.x, self._shapes(deriv))
