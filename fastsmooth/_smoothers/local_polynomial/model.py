"""A local polynomial in one column."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model, Product
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals
from fastsmooth._core.units import variance_target
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.careful import Shapes
from fastsmooth._engine.gaussian import TAPS, cells_over, gaussian_factors
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import LEVERAGE, Target, read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats, is_present
from fastsmooth._io.arguments import HIGHEST_DEGREE, as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.extrapolation import (
    beyond_fixed_support,
    beyond_side,
    beyond_support,
    holes_where,
)
from fastsmooth._models.matrices import matrix_factors, outline_at
from fastsmooth._models.path import ShapesAt, inverse_df_at, length_of_path
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.routes.estimates import Estimates, LocalProblem
from fastsmooth._smoothers.local_polynomial.routes.even import filter_series
from fastsmooth._smoothers.local_polynomial.routes.links import LinkProblem
from fastsmooth._smoothers.local_polynomial.varying import (
    Bandwidth,
    bandwidths_at,
    for_deriv,
    scaled_by,
    typical_of,
)
from fastsmooth.kernels import boxcar, gaussian


class LocalModel(Model):
    """A local polynomial of this form with the bandwidth h, on one column of x.

    With a family it estimates the link, and serves only the models in `likelihood`.
    """

    def __init__(self, cache: SampleCache, h: Bandwidth, form: Form) -> None:
        super().__init__(cache)
        self.h, self.form = h, form
        self._problem = (LinkProblem if form.family else LocalProblem)(cache, h, form)

    def of_form(self, form: Form, share_of_h: float = 1.0) -> LocalModel:
        return LocalModel(self.cache, scaled_by(self.h, share_of_h), form)

    @property
    def jumps_at_rows(self) -> bool:
        return self.form.is_one_sided

    def _for(self, deriv: Any) -> LocalProblem:
        return self._problem._replace(h=for_deriv(self.h, as_deriv(deriv, self.form.degree)))

    def _estimate(self, at: At, deriv: Any) -> Estimates:
        target = Target(self.form.degree, as_deriv(deriv, self.form.degree))
        return self._for(deriv).estimate(at, target)

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self._estimate(at, deriv).values

    def fill(self, deriv: Any) -> Floats:
        """Skip the pass that looks for holes if the cells have seen that there are none."""
        found = self._estimate(None, deriv)
        return self.blank(found.values) if found.may_have_holes else found.values

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        cache, h, form = self.cache, self._for(deriv).h, self.form
        if not form.neighbors:
            return bandwidths_at(h, self.sample.points(at))
        widths_at = partial(form.widths, cache.sites, h=h)
        return cache.in_sorted_spans(at, lambda x: widths_at(x).h, lambda x: [slice(0, len(x))])

    def variance_target(self, deriv: Any) -> Target:
        degree = self.form.degree
        return variance_target(self.sample, degree, as_deriv(deriv, degree), typical_of(self.h))

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target = self.variance_target(deriv)
        variances = self._for(deriv).estimate(at, target, noise).values
        return noise.roots(variances, target)

    def matrix(self, at: At) -> Any:
        outline, sites, form = outline_at(self.cache, at), self.cache.sites, self.form
        widths = form.widths(sites, outline.x, self.h)
        return outline.fill_windows(sites, widths, form.window(self.h), form.degree)

    def compute_leverage(self) -> OutFloats:
        """S_ii is the row's weight times the leverage of a unit weight at its x."""
        sample, (x, _, w) = self.sample, self.sample.rows
        target = Target(self.form.degree, 0, LEVERAGE, LEVERAGE)
        found = self._problem.estimate(None, target)
        if is_present(w):
            np.multiply(found.values, w * sample.weight_scale, out=found.values, where=w > 0)
        if found.may_have_holes and (usable := sample.checked.usable) is not None:
            found.values[~usable & (x == x)] = 0
        return found.values

    def compute_loo_residuals(self) -> OutFloats:
        return self._problem.loo_residuals(self)

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return self._problem.totals(residual_df, press)

    def extrapolates_at(self, holes: Floats) -> Flags:
        """Return whether the fit would be extrapolating at each of these holes' x."""
        cache, h, form = self.cache, self.h, self.form

        def variances(points: Floats) -> Floats:
            return self._problem.estimate(points, self.variance_target(0)).values

        if form.is_one_sided:
            deviations, known = form.deviation * bandwidths_at(h, holes), cache.sites.rows.x
            return beyond_side(known, holes, deviations, is_past=not form.after)
        if isinstance(h, float) and not form.neighbors:
            return beyond_fixed_support(self.sample, holes, form.deviation * h, variances)
        deviations = form.deviation * self.bandwidths(holes, 0)
        return beyond_support(cache.sites.rows.x, holes, deviations, variances)

    def extrapolates(self) -> Indices:
        """At degree 0 the fit is a mean, which never extrapolates."""
        return holes_where(self.sample, self.extrapolates_at) if self.form.degree else NO_ROWS

    def _gaussian_products(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        """Split ℓ into two short factors, with the matrix itself at the points that they doubt."""
        if not isinstance(self.h, float):
            return []
        (sites, ordered), points, n = self.cache.order, self.sample.points(at), len(self.sample.x)
        # Where x is fine enough beside h for cells, no rule on rounding applies.
        is_fine = cells_over(sites.rows.x.item(0), sites.rows.x.item(-1), self.h) is not None
        if not is_fine or TAPS * (n + len(points)) > most_entries:
            return []
        target = Target(self.form.degree, as_deriv(deriv, self.form.degree))
        split = gaussian_factors(sites.members, ordered.places(n), points, self.h, target)
        if not split:
            return []
        factors, doubted = split
        everywhere = Product(np.ones_like(doubted), factors)
        if not doubted.any():
            return [everywhere]
        rest = matrix_factors(self, read_only(points[doubted]), deriv, most_entries)
        return [everywhere, Product(doubted, rest[0].factors)] if rest else []

    def filter_series(self, y: Floats, out: OutFloats) -> bool:
        x, form = self.sample.x, self.form
        is_plain = not (form.neighbors or form.is_cut or is_present(self.sample.rows.w))
        if not (is_plain and isinstance(self.h, float)):
            return False
        if not (reach := filter_series(x, y, form.window(self.h), form.degree, out)):
            return False
        ends, near = np.r_[:reach, -reach:0], np.r_[: 2 * reach, -2 * reach : 0]
        weights = self.matrix(read_only(x[ends])).toarray()[:, near]
        out.reshape(-1, len(x))[:, ends] = y.reshape(-1, len(x))[:, near] @ weights.T
        return True

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        is_plain_gaussian = self.form == Form(self.form.degree, gaussian, neighbors=0)
        products = self._gaussian_products(at, deriv, most_entries) if is_plain_gaussian else []
        return products or matrix_factors(self, at, deriv, most_entries)

    def shapes_on(self, sites: Sites, deriv: int) -> ShapesAt:
        """Return what describes the shape of ℓ at sorted points, for these sites."""
        shapes = Shapes(sites, self.form.window(self.h), self.variance_target(deriv))
        h = self._for(deriv).h
        return lambda x, cosines: shapes.at(x, self.form.widths(sites, x, h), cosines)

    def shapes(self, deriv: int) -> ShapesAt:
        """Return `shapes_on` for the model's own sites."""
        return self.shapes_on(self.cache.sites, deriv)

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        return inverse_df_at(self.cache, at, self.shapes(deriv))

    def path_length(self, deriv: int) -> float | None:
        if self.form.kernel is boxcar or self.form.is_one_sided:  # Their ℓ jumps at each row.
            return None
        return length_of_path(self.cache.sites.rows.x, self.shapes(deriv))

    @cached_property
    def less_biased(self) -> Model | None:
        if self.form.degree == HIGHEST_DEGREE:
            return None
        return self.of_form(self.form._replace(degree=self.form.degree + 1))
