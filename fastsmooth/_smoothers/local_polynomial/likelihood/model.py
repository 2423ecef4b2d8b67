"""The two models of a likelihood fit: one of the link η, and one of the mean μ."""

import math
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.families import HIGHEST_WITH_FAMILY, Family, FamilyModel
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.sums import sums_over, totals_from
from fastsmooth._selection.automatic.working import dispersion_cache, likelihood_pilot_of
from fastsmooth._smoothers.local_polynomial.automatic import ProfiledBandwidth
from fastsmooth._smoothers.local_polynomial.likelihood.left_out import residuals_left_out
from fastsmooth._smoothers.local_polynomial.model import LocalModel

# Where events are few, the automatic h reaches past bends that they cannot show. So its interval
# takes this share of it.
_UNDERSMOOTHING = 0.7


class _OfLinks(Model):
    """What the two share. Holes and the shape of ℓ are taken from least squares at the same h."""

    def __init__(self, links: LocalModel, family: Family) -> None:
        super().__init__(links.cache)
        self.links, self.family = links, family

    @cached_property
    def linear(self) -> LocalModel:
        return self.links.of_form(self.links.form._replace(family=None))

    @cached_property
    def less_biased(self) -> Model | None:
        links, form = self.links, self.links.form
        if form.degree > HIGHEST_WITH_FAMILY:
            return None
        share = _UNDERSMOOTHING if isinstance(links.h, ProfiledBandwidth) else 1.0
        return type(self)(links.of_form(form._replace(degree=form.degree + 1), share), self.family)

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        return self.links.bandwidths(at, deriv)

    @property
    def jumps_at_rows(self) -> bool:
        return self.links.jumps_at_rows

    def stretch(self) -> Floats:
        return self.links.stretch()

    def compute_leverage(self) -> OutFloats:
        return self.links.compute_leverage()

    def extrapolates(self) -> Indices:
        return self.linear.extrapolates()

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        return self.linear.inverse_df(at, deriv)

    def path_length(self, deriv: int) -> float | None:
        return self.linear.path_length(deriv)

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        kinds = [self.residuals, self.loo_residuals] if press else [self.residuals]
        left = self.linear.residual_totals.residual_df if residual_df else math.nan
        sums = sums_over(self.sample.rows, self.leverage, *kinds)
        return totals_from(sums, self.n, left, (1.0, 1.0))


class LinkModel(_OfLinks):
    """A model of η, whose residuals are Pearson's."""

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self.links.predict(at, deriv)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        return self.links.standard_errors(at, deriv, noise)

    def matrix(self, at: At) -> Any:
        return self.linear.matrix(at)

    @cached_property
    def residuals(self) -> Floats:
        return read_only(self.family.pearson(self.sample.rows.y, self.fitted))

    def compute_loo_residuals(self) -> OutFloats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.residuals / (1 - self.leverage))

    @cached_property
    def noise_cache(self) -> SampleCache:
        return dispersion_cache(self.cache, likelihood_pilot_of(self.cache, self.family))


class MeanModel(_OfLinks, FamilyModel):
    """The model that users see."""

    @cached_property
    def on_link(self) -> LinkModel:
        return LinkModel(self.links, self.family)

    def _orders(self, deriv: Any) -> range:
        return range(as_deriv(deriv, self.links.form.degree) + 1)

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self.family.derivative([self.links.predict(at, k) for k in self._orders(deriv)])

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        errors = [self.links.standard_errors(at, k, noise) for k in self._orders(deriv)]
        links = [self.links.predict(at, k) for k in self._orders(deriv)]
        return self.family.standard_errors(links, errors)

    def matrix(self, at: At) -> NoReturn:
        raise TypeError(
            f"matrix is for linear smoothers, and family={self.family.name!r} is not one; "
            'use family="normal"'
        )

    def compute_loo_residuals(self) -> OutFloats:
        given = self.sample.rows.y, self.on_link.fitted, self.leverage
        return residuals_left_out(self.family, *given, lambda: self.linear.loo_residuals)

    @cached_property
    def residual_totals(self) -> Totals:
        return self.on_link.residual_totals
