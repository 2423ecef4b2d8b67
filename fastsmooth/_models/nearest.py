"""The k nearest rows in one column, which are a run of the sorted rows."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale
from fastsmooth._engine.means import EDGES, means_in, set_neighborhoods
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime import Floats, IndexTable, OutFloats
from fastsmooth._io.presentation import At
from fastsmooth._models.means import MeanModel, step_target
from fastsmooth._models.nearest_in_columns import NearestInColumns
from fastsmooth._models.row_model import RowModel


class NearestInOrder(MeanModel):
    """The mean of the k nearest rows. No other row takes the place of one that is left out."""

    def __init__(self, cache: SampleCache, k: int) -> None:
        super().__init__(cache)
        self.k = k

    def neighborhoods(self, points: Floats) -> IndexTable:
        edges = np.empty((len(points), EDGES), np.int64)
        set_neighborhoods(self.rows.x, points, self.k, edges)
        return edges

    def _means(self, sites: Sites, last: int) -> Callable[[Floats], OutFloats]:
        """Return a serial function that gives the outputs up to `last` at sorted points."""
        _ = sites.ranges, sites.squared.ranges  # Build these with every thread, before any task.
        refuse_extreme_x(sites.members.x[0], sites.members.x[-1])
        return lambda points: means_in(sites, self.neighborhoods(points), self.k, last)

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        means = self._means(self.cache.sites, target.last)
        return lambda span: means(self.rows.x[span])

    def predict(self, at: At, deriv: Any) -> OutFloats:
        _, exponent = in_units(self.sample, step_target(deriv))
        means = self._means(self.cache.sites, FIT)
        return rescale(self.cache.in_sorted_spans(at, means, self.tasks), exponent)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target, means = step_target(deriv), self._means(noise.on(self.cache.sites), VARIANCE)

        def variances(points: Floats) -> Floats:
            return means(points)[VARIANCE * len(points) :]

        return noise.roots(self.cache.in_sorted_spans(at, variances, self.tasks), target)


class _OneMoreLeftOut(RowModel):
    """A mixin whose loo residuals come from the k nearest other rows.

    Those are a row's k + 1 nearest, less the row itself, so the model for k + 1 supplies them.
    """

    k: int

    def _one_more(self) -> RowModel:
        kind = NearestInOrder if self.sample.columns == 1 else NearestInColumns
        return kind(self.cache, min(self.k + 1, self.n))

    def set_loo_residuals(self, out: OutFloats) -> None:
        self._one_more().set_loo_residuals(out)

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        totals = super().compute_totals(residual_df)
        return totals._replace(press=self._one_more().totals.press if press else math.nan)


class _InOrder(_OneMoreLeftOut, NearestInOrder):
    @cached_property
    def less_smooth(self) -> Model:
        return _InOrder(self.cache, (self.k + 1) // 2)


class _InColumns(_OneMoreLeftOut, NearestInColumns):
    pass


def nearest_model(cache: SampleCache, k: int) -> Model:
    """Return the model for the mean of the k nearest rows, or of all if there are fewer."""
    return (_InOrder if cache.sample.columns == 1 else _InColumns)(cache, min(k, cache.sample.n))
