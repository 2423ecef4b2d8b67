"""A local polynomial in several columns."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.columns import RANK, Cloud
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
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._engine.tolerances import (
    HIGH_LEVERAGE,
    HOLE_DISTANCE_LENIENCE,
    MOST_VARIANCE_GROWTH,
    ROUNDING_OF_FIT,
    VALUE_PROMISE,
)
from fastsmooth._io.arguments import as_deriv
from fastsmooth._models.cloud_model import CloudModel
from fastsmooth._smoothers.local_polynomial.estimates import Form

# A hole needs a row within this many standard deviations of the kernel. It allows for rounding.
_NEAR = 2 * HOLE_DISTANCE_LENIENCE


class ColumnsModel(CloudModel):
    def __init__(self, data: Data, h: Floats, form: Form) -> None:
        super().__init__(data, h)
        self._form, self._window = form, form.window(1.0)

    def _stretches(self, points: Table) -> Floats:
        reach = 1 / self._form.h_per_distance
        return self._cloud.stretches(points, self._h, self._form.neighbors, reach)

    @cached_property
    def _site_stretches(self) -> Floats:
        return self._stretches(self._cloud.x)

    def _at_sites(self, target: Target) -> tuple[OutTable, Indices]:
        target = target._replace(degree=self._form.degree)
        return self._cloud.fit(self._cloud.x, self._h, self._site_stretches, self._window, target)

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        return self._by_row(self._at_sites(target)[0])

    def _for_leverage(self) -> Callable[[slice], OutFloats]:
        return self._at_rows(Target(0, 0, LEVERAGE, LEVERAGE))

    def _for_scores(self, target: Target) -> Callable[[slice], OutFloats]:
        values, frail = self._at_sites(target)
        values[LEVERAGE, frail[self._cloud.counts[frail] == 1]] = math.inf
        return self._by_row(values)

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        cloud, sites = self._cloud, self._sites_of(chosen)
        points, target = read_only(cloud.x[sites]), target._replace(degree=self._form.degree)
        problem = points, self._h, part_of(self._site_stretches, sites), self._window, target
        whole, without = (
            cloud.fit_directly(*problem),
            cloud.fit_directly(*problem, without_site=True),
        )
        refits, alone = without[FIT].copy(), without[RANK] == 0
        refits[alone] = cloud.nearest_others(points[alone], self._h, without_site=True)
        without[LEVERAGE, without[RANK] < whole[RANK]] = math.inf  # the fit passes through the site
        left = put_back(
            self.data.in_order()[0], self._rows.x[chosen], without[:RANK].ravel(), refits
        )

        # If the two fits drop different directions, only the whole one can give the residual.
        w = self._weights(chosen)
        leverage = w * whole[LEVERAGE]
        own = (leverage < HIGH_LEVERAGE) | (np.abs(1 - leverage - left.complements) > VALUE_PROMISE)
        residuals = self._rows.y[chosen] - whole[FIT]
        differ = np.abs(residuals - left.residuals) > ROUNDING_OF_FIT * np.abs(whole[FIT])
        np.copyto(left.residuals, residuals, where=own | differ)
        np.copyto(left.complements, 1 - leverage, where=own)
        if target.last == VARIANCE:
            np.copyto(left.variances, whole[VARIANCE] - leverage**2 / w, where=own)
        return left

    def _target(self, deriv: Any, output: int) -> Target:
        degree = self._form.degree
        why = "the gradient is the most for several columns" if degree else "the degree"
        return Target(degree, as_deriv(deriv, min(degree, 1), why), output, output)

    def _values(self, cloud: Cloud, points: Table, target: Target, exponent: int) -> OutFloats:
        """The fit or the root of the variance, times 2^exponent, with slopes per unit of x."""

        def values(points: Table) -> OutTable:
            stretches = self._site_stretches if points is cloud.x else self._stretches(points)
            out = cloud.fit(points, self._h, stretches, self._window, target)[0]
            out = np.sqrt(np.maximum(out, 0)) if target.first == VARIANCE else out
            if not target.deriv:
                return rescale(out, exponent)
            fractions, exponents = np.frexp(
                self._h[:, None] * (stretches if is_present(stretches) else 1)
            )
            with np.errstate(over="ignore"):
                return np.asarray(np.ldexp(out / fractions, exponent - exponents))

        out = self._where_known(points, len(self._h) if target.deriv else 1, values)
        return out.T.copy() if target.deriv else out[0]

    def predict(self, points: Table, deriv: Any) -> OutFloats:
        exponent = in_units(self.data, Target(0))[1]
        return self._values(self._cloud, points, self._target(deriv, FIT), exponent)

    def standard_errors(self, points: Table, deriv: Any, noise: Noise) -> OutFloats:
        target = self._target(deriv, VARIANCE)
        return self._values(self._noisy_cloud(noise), points, target, noise.exponent)

    def extrapolates(self, holes: Table) -> Flags:
        """With no nearest row to compare with, the fit's variance is held against a single y's."""
        if not self._form.degree:
            return super().extrapolates(holes)
        reach, stretches = _NEAR * self._form.deviation, self._stretches(holes)
        is_remote = self._cloud.stretches(holes, self._h, 1, reach) > (
            stretches if is_present(stretches) else 1
        )
        errors = self.standard_errors(holes, 0, Noise(self.data, np.ones(len(self.data.x))))
        return np.asarray(is_remote | ~(errors**2 <= MOST_VARIANCE_GROWTH))

    def _site_matrix(self, points: Table) -> Any:
        windows = self._cloud.windows(points, self._h, self._stretches(points), self._window)
        return self._listed(*windows, self._form.degree)[0]
