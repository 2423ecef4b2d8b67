"""Local likelihood on chunks."""

import math
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from fastsmooth._core.families import Family, deviance_of
from fastsmooth._core.scores import Totals
from fastsmooth._dask.chunks import ByRow
from fastsmooth._dask.model import ChunkedModel, Curve, leverages
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.runtime import Flags, Floats, OutFloats
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.sums import sums_over, totals_from
from fastsmooth._smoothers.local_polynomial.likelihood.left_out import residuals_left_out


def _derivative(family: Family, links: list[Curve], points: Floats) -> OutFloats:
    return family.derivative([curve(points) for curve in links])


def _left_out(family: Family, links: ByRow, leverage: ByRow, linear: ByRow, rows: Rows) -> Floats:
    return residuals_left_out(family, rows.y, links(rows), leverage(rows), partial(linear, rows))


def _pearson(family: Family, links: ByRow, rows: Rows) -> Floats:
    return family.pearson(rows.y, links(rows))


def _sums(unit_leverage: Curve, residuals: list[ByRow], rows: Rows) -> OutFloats:
    return sums_over(rows, leverages(unit_leverage, rows), *(each(rows) for each in residuals))


def _deviance(family: Family, fitted: ByRow, rows: Rows) -> float:
    return deviance_of(family, rows, fitted(rows))


class MeansOnDask(ChunkedModel):
    """A model of μ, from one of its `links` and the `linear` one at the same h."""

    def __init__(
        self, links: ChunkedModel, linear: ChunkedModel, family: Family, degree: int
    ) -> None:
        super().__init__(links.chunks)
        self._links, self._linear, self._family, self._degree = links, linear, family, degree

    def curve(self, at: At, deriv: Any) -> Curve:
        links = [self._links.curve(at, k) for k in range(as_deriv(deriv, self._degree) + 1)]
        return partial(_derivative, self._family, links)

    def bandwidths(self, at: At, deriv: Any) -> Any:
        return self._links.bandwidths(at, deriv)

    @cached_property
    def _unit_leverage(self) -> Curve:
        return self._links.unit_leverage()

    def unit_leverage(self) -> Curve:
        return self._unit_leverage

    def scaled_loo_residuals(self) -> ByRow:
        linear = self._linear.scaled_loo_residuals()
        return partial(_left_out, self._family, self._links.fitted, self.leverage, linear)

    @property
    def extrapolates_at(self) -> Callable[[Floats], Flags] | None:
        return self._linear.extrapolates_at

    def _totals_of(self, residuals: list[ByRow], residual_df: bool) -> Totals:
        sums = self.chunks.reduce(partial(_sums, self._unit_leverage, residuals), operator.add)
        left = self._linear.residual_totals.residual_df if residual_df else math.nan
        return totals_from(sums, self.n, left, self.chunks.scales)

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        left_out = [self.scaled_loo_residuals()] if press else []
        return self._totals_of([self.residuals, *left_out], residual_df)

    @cached_property
    def residual_totals(self) -> Totals:
        return self._totals_of([partial(_pearson, self._family, self._links.fitted)], True)

    @property
    def deviance(self) -> float:
        work = partial(_deviance, self._family, self.fitted)
        return float(self.chunks.reduce(work, operator.add)) / self.chunks.scales[1]
