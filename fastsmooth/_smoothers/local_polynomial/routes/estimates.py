"""Results for rows in memory. They are filtered if even, or else condensed, or else sorted."""

import contextlib
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Scoring
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.gaussian import solve_cells, sum_cells
from fastsmooth._engine.ordering import order_points
from fastsmooth._engine.problem import Target, Widths
from fastsmooth._engine.runtime import Floats, Indices, Meter, OutFloats, stream_spans
from fastsmooth._engine.solving import PRESS, RSS, ScoredRows, loo_residuals, scored_rows_of
from fastsmooth._engine.sweep import (
    estimate_in_order,
    estimate_singly,
    outputs_in_order,
    refit_residuals,
    rows_to_refit,
    tally_in_order,
    tally_widened,
)
from fastsmooth._io.presentation import At
from fastsmooth._smoothers.local_polynomial.condensed.curves import Curve
from fastsmooth._smoothers.local_polynomial.condensed.refining import Refiner
from fastsmooth._smoothers.local_polynomial.condensed.sources import InMemoryRows, TooFineError
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.routes.even import FEWEST_EVEN_ROWS, estimate_evenly
from fastsmooth._smoothers.local_polynomial.routes.scorer import SharedScorer, as_totals
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, typical_of

_FEW_ROWS = 1 << 11  # Up to here, sweeping all the rows is quicker than picking out doubted ones.
# Up to this many pairs of a row and a point, summing them all is quicker than condensing the rows.
# The first figure is for a varying h.
_FEW_PAIRS = 1 << 22, 1 << 16
_LEAST_RSS, _MOST_RSS = 1e-100, 1e100  # A sum of squares in between shows that y needs no scaling.


class Estimates(NamedTuple):
    values: OutFloats
    may_have_holes: bool = True  # Otherwise the method has seen that every row takes part.


class LocalProblem(NamedTuple):
    """A local polynomial on a sample."""

    cache: SampleCache
    h: Bandwidth
    form: Form

    def _curve(
        self, target: Target, noise: Noise | None = None, press: bool = True, at: At = None
    ) -> Curve:
        """Raise TooFineError, now or when the curve is used, if the rows are better sorted."""
        sample, h = self.cache.sample, self.h
        is_few = len(sample.x) * len(sample.points(at)) <= _FEW_PAIRS[isinstance(h, float)]
        if not self.form.is_analytic or (is_few and len(sample.x) <= _FEW_ROWS):
            raise TooFineError
        if not sample.needs_no_scaling:
            raise TooFineError
        source = InMemoryRows(self.cache, typical_of(h), noise)
        refiner, transformed = Refiner(source, h, target.degree), None
        if isinstance(h, float) and (cells := source.cells_for(h)):
            sums = sum_cells(sample.rows, cells)
            variance_sums = sum_cells(noise.variance_rows(), cells) if noise else None
            if sums.skipped:
                _ = sample.checked  # This refuses infinite values.
            transformed = solve_cells(cells, sums, target, variance_sums)
        elif refiner.is_exact:
            if isinstance(h, float):
                raise TooFineError
        else:
            _ = refiner.plan  # If it would keep most rows, that is found before any work is done.
        is_small = transformed is not None and len(sample.x) <= _FEW_ROWS
        return Curve(h, target, transformed, refiner, press, cells_only=is_small)

    def _by_sorting(self, at: At, target: Target, noise: Noise | None) -> OutFloats:
        cache, sample, window = self.cache, self.cache.sample, self.form.window(self.h)
        is_plain = not (self.form.neighbors or noise)  # Otherwise the sites' members are needed.
        sites, ordered = cache.order_to_sweep() if is_plain else cache.order
        sites = noise.on(sites) if noise else sites
        if at is None and len(ordered.x) == len(sample.x):
            out = np.empty(len(sample.x))
        else:
            del ordered  # This frees its memory for the next sort.
            out, ordered = order_points(sample.points(at))
        target, exponent = in_units(sample, target, window.h)
        if not len(x := ordered.x):
            return out
        if isinstance(self.h, float):
            estimate_in_order(sites, ordered, window, target, out)
        else:
            [values] = outputs_in_order(sites, x, window, target, Widths(self.h(x)))
            ordered.restore(values.__getitem__, stream_spans(len(x)), out)
        return rescale(out, exponent)

    def _widen(self, at: At, target: Target, noise: Noise | None, out: OutFloats) -> None:
        """Replace the values at the points whose floor is above h."""
        sites, ordered = self.cache.sites, self.cache.order_points(at)[1]
        floors, window = self.form.floors(sites, ordered.x), self.form.window(self.h)
        if (widened := floors > window.h).any():
            target, exponent = in_units(self.cache.sample, target, window.h)
            sites, widths = noise.on(sites) if noise else sites, Widths(floors).part(widened)
            values = estimate_singly(sites, ordered.x[widened], window, target, widths)
            out[ordered.places(len(out))[widened]] = rescale(values, exponent)

    def _evenly(self, target: Target) -> Estimates | None:
        def elsewhere(points: Floats) -> Floats:
            return self._by_sorting(points, target, None)

        is_few = len(self.cache.sample.x) < FEWEST_EVEN_ROWS
        if is_few or self.form.is_cut or not isinstance(self.h, float):
            return None
        found = estimate_evenly(self.cache.sample, self.form.window(self.h), target, elsewhere)
        return found and Estimates(*found)

    def _condensed(self, at: At, target: Target, noise: Noise | None) -> Estimates | None:
        try:
            curve = self._curve(target, noise, at=at)
            has_seen_all = curve.transformed and not curve.transformed.problem.binned.skipped
            return Estimates(curve.outputs(self.cache.sample.points(at))[0], not has_seen_all)
        except TooFineError:
            return None

    def estimate(self, at: At, target: Target, noise: Noise | None = None) -> Estimates:
        """Return the one output at each point, or NaN if it is missing or its window is empty."""
        found = self._evenly(target) if at is None and noise is None else None
        found = found or self._condensed(at, target, noise)
        found = found or Estimates(self._by_sorting(at, target, noise))
        if self.form.neighbors:
            self._widen(at, target, noise, found.values)
        return found

    def loo_residuals(self, model: Model) -> OutFloats:
        """On sorted rows, they follow from the model's fitted values and leverages."""
        sample, form, target = self.cache.sample, self.form, scoring_target(degree=self.form.degree)
        with contextlib.suppress(TooFineError):
            if not form.neighbors:
                return self._curve(target).loo_residuals(sample.rows)
        (sites, ordered), window = self.cache.order, form.window(self.h)
        widths_at, needs_refit = partial(form.widths, sites, h=self.h), None
        if sites.near_tie_reach:
            marked = rows_to_refit(sites, ordered.x, window, form.degree, widths_at(ordered.x))
            needs_refit = np.zeros(len(sample.x), np.bool_)
            needs_refit[ordered.places(len(sample.x))] = False if marked is None else marked

        def refit(chosen: Indices) -> Floats:
            scaled = refit_residuals(sites, sample.rows.x[chosen], widths_at, window, target)
            with np.errstate(over="ignore"):
                return scaled / sample.checked.y_scale

        return loo_residuals(sample.rows.y, model.fitted, model.leverage, refit, needs_refit)

    def totals(self, residual_df: bool, press: bool) -> Totals:
        sample, h, form = self.cache.sample, self.h, self.form
        target = scoring_target(residual_df, form.degree)
        if form.neighbors:
            scorer = SharedScorer(
                self.cache, form, Scoring(h, press, is_sorted=True), is_single=True
            )
            return scorer([typical_of(h)], Meter("", None, wanted=False), residual_df)[0]
        with contextlib.suppress(TooFineError):
            curve = self._curve(target, press=press)
            tally = curve.tally(ScoredRows(sample.rows))
            tally[PRESS] = tally[PRESS] if press else math.nan
            has_seen_all = curve.transformed and not curve.transformed.problem.binned.skipped
            if has_seen_all and _LEAST_RSS < tally[RSS] < _MOST_RSS:  # The rows need no other look.
                return Totals.from_tally(tally, len(sample.x), residual_df, 1.0, 1.0)
            if sample.checked.y_scale == 1:
                return as_totals(sample, tally, target)
        scored, window = scored_rows_of(sites := self.cache.sites), form.window(h)
        if isinstance(h, float):
            return as_totals(sample, tally_in_order(sites, scored, window, target), target)
        scored = scored._replace(floors=h(scored.rows.x))
        return as_totals(sample, tally_widened(sites, scored, window, target, 0.0), target)
