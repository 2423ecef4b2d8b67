"""A local polynomial in several columns."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.columns import RANK, Cloud, basis_size
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target, part_of, read_only
from fastsmooth._engine.runtime import (
    Flags,
    Floats,
    Indices,
    OutFloats,
    OutTable,
    Table,
    is_present,
)
from fastsmooth._engine.solving import LeftOut, RowOutputs, put_back
from fastsmooth._engine.tolerances import (
    HIGH_LEVERAGE,
    HOLE_DISTANCE_LENIENCE,
    MOST_VARIANCE_GROWTH,
    ROUNDING_OF_FIT,
    VALUE_PROMISE,
)
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.cloud_model import CloudModel
from fastsmooth._models.extrapolation import holes_where
from fastsmooth._smoothers.local_polynomial.form import Form

HIGHEST_IN_COLUMNS = 2  # No higher degree is offered in several columns.
MOST_BASIS_SIZE = 256  # The equations for this many take 20 MB on each thread.
# A hole needs a row within this many standard deviations of the kernel. It allows for rounding.
_NEAR = 2 * HOLE_DISTANCE_LENIENCE
_NARROWER = 0.7  # This share of h has half the bias.


class ColumnsModel(CloudModel):
    """A local polynomial with a bandwidth for each column. Widening stretches them all alike."""

    def __init__(self, cache: SampleCache, h: Floats, form: Form) -> None:
        super().__init__(cache, h)
        self.form, self._window = form, form.window(1.0)

    def _stretches(self, at: At) -> Floats:
        """Return what widening multiplies h by at each point, or with None at each site."""
        reach = 1 / self.form.h_per_distance
        return self.cache.cloud.stretches(at, self.h, self.form.neighbors, reach)

    @cached_property
    def _site_stretches(self) -> Floats:
        return self._stretches(None)

    def _stretched(self, stretches: Floats) -> Table:
        """Return a row of bandwidths for each column of x. With no widening it has one value."""
        return self.h[:, None] * (stretches if is_present(stretches) else 1)

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        as_deriv(deriv, self.form.degree)

        def widened(points: At) -> OutTable:
            count = len(self.sample.points(points))
            return np.broadcast_to(self._stretched(self._stretches(points)), (len(self.h), count))

        return self.where_known(at, len(self.h), widened).T

    def _at_sites(self, target: Target) -> tuple[OutTable, Indices]:
        """Return the outputs, and the sites whose fits might lose a direction without them."""
        target = target._replace(degree=self.form.degree)
        return self.cache.cloud.fit(None, self.h, self._site_stretches, self._window, target)

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        return self.in_spans(self._at_sites(target)[0])

    def unit_leverages(self) -> Callable[[slice], Floats]:
        return self.outputs_at_rows(Target(0, 0, LEVERAGE, LEVERAGE))

    def scoring_outputs(self, target: Target) -> Callable[[slice], RowOutputs]:
        """Refit each lone row whose window might lose a direction without it."""
        values, frail = self._at_sites(target)
        needs_refit = np.zeros(values.shape[1], np.bool_)
        needs_refit[frail] = self.cache.cloud.counts[frail] == 1
        outputs, needs_refit = self.in_spans(values), self.by_row(needs_refit)
        return lambda span: RowOutputs(outputs(span), needs_refit[span])

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        cloud, sites = self.cache.cloud, self.sites_of(chosen)
        points, target = read_only(cloud.x[sites]), target._replace(degree=self.form.degree)
        problem = points, self.h, part_of(self._site_stretches, sites), self._window, target
        whole = cloud.fit_directly(*problem)
        without = cloud.fit_directly(*problem, without_site=True)
        refits, alone = without[FIT].copy(), without[RANK] == 0
        refits[alone] = cloud.nearest_site_means(points[alone], self.h, without_site=True)
        # If the rank drops without a site, the whole fit passes through that site.
        without[LEVERAGE, without[RANK] < whole[RANK]] = math.inf
        site_x = self.rows.x[chosen]
        left = put_back(self.cache.sites, site_x, without[:RANK].ravel(), refits, target)

        # If the two fits drop different directions, only the whole one can give the residual.
        w = self.weights(chosen)
        leverage = w * whole[LEVERAGE]
        use_whole = leverage < HIGH_LEVERAGE
        use_whole |= np.abs(1 - leverage - left.complements) > VALUE_PROMISE
        residuals = self.rows.y[chosen] - whole[FIT]
        differ = np.abs(residuals - left.residuals) > ROUNDING_OF_FIT * np.abs(whole[FIT])
        np.copyto(left.residuals, residuals, where=use_whole | differ)
        np.copyto(left.complements, 1 - leverage, where=use_whole)
        if target.last == VARIANCE:
            np.copyto(left.variances, whole[VARIANCE] - leverage**2 / w, where=use_whole)
        return left

    def _target(self, deriv: Any, output: int) -> Target:
        degree = self.form.degree
        why = "the gradient is the most for several columns" if degree else "the degree"
        return Target(degree, as_deriv(deriv, min(degree, 1), why), output, output)

    def _values(self, cloud: Cloud, at: At, target: Target, exponent: int) -> OutFloats:
        """Return the fit or the variance's root, times 2^exponent. Slopes are per unit of x."""

        def values(points: At) -> OutTable:
            stretches = self._site_stretches if points is None else self._stretches(points)
            out = cloud.fit(points, self.h, stretches, self._window, target)[0]
            out = np.sqrt(np.maximum(out, 0)) if target.first == VARIANCE else out
            if not target.deriv:
                return rescale(out, exponent)
            # The cloud's slopes are per bandwidth. One shift for both exponents avoids overflow.
            fractions, exponents = np.frexp(self._stretched(stretches))
            with np.errstate(over="ignore"):
                return np.asarray(np.ldexp(out / fractions, exponent - exponents))

        out = self.where_known(at, len(self.h) if target.deriv else 1, values)
        return out.T.copy() if target.deriv else out[0]

    def predict(self, at: At, deriv: Any) -> OutFloats:
        exponent = in_units(self.sample, Target(0))[1]
        return self._values(self.cache.cloud, at, self._target(deriv, FIT), exponent)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target = self._target(deriv, VARIANCE)
        return self._values(self.noisy_cloud(noise), at, target, noise.exponent)

    def extrapolates(self) -> Indices:
        """At degree 0 the fit is a mean, which never extrapolates."""
        return holes_where(self.sample, self._extrapolates_at) if self.form.degree else NO_ROWS

    def _extrapolates_at(self, holes: Table) -> Flags:
        """Return which holes have no row nearby, or a variance Σ ℓ² too far above a single y's."""
        reach, stretches = _NEAR * self.form.deviation, self._stretches(holes)
        to_reach_a_site = self.cache.cloud.stretches(holes, self.h, 1, reach)
        is_remote = to_reach_a_site > (stretches if is_present(stretches) else 1)
        errors = self.standard_errors(holes, 0, Noise(self.cache, np.ones(len(self.sample.x))))
        return np.asarray(is_remote | ~(errors**2 <= MOST_VARIANCE_GROWTH))

    def site_matrix(self, points: Table) -> Any:
        windows = self.cache.cloud.windows(points, self.h, self._stretches(points), self._window)
        return self.window_matrix(*windows, self.form.degree)[0]

    @cached_property
    def less_biased(self) -> Model | None:
        degree, columns = self.form.degree + 1, self.sample.columns
        if degree > HIGHEST_IN_COLUMNS:
            return None
        if basis_size(columns, degree) > MOST_BASIS_SIZE:
            raise ValueError(
                f"bias_correction needs degree {degree}, which has over {MOST_BASIS_SIZE} "
                f"terms in {columns} columns of x; set it to False"
            )
        return self._like(self.h, degree)

    @cached_property
    def less_smooth(self) -> Model | None:
        """From three columns on, the next degree would need direct sums near every edge."""
        is_dear = self.sample.columns > 2 and self.form.degree > 0
        return self._like(_NARROWER * self.h, self.form.degree) if is_dear else None

    def _like(self, h: Floats, degree: int) -> Model:
        return type(self)(self.cache, h, self.form._replace(degree=degree))
