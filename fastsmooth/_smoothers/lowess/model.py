"""LOWESS (Cleveland, 1979) fitted to data.

A point is normally fitted with the tricube kernel and the last stage's weights. Two *cases* differ.
If those weights have emptied its window, it takes the last stage that had weight there. If all its
window's rows are on the edge, where the tricube is 0, it takes their mean under a flat kernel.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model, Product
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, refuse_extreme_x, rescale, variance_target
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.careful import COSINE, Shapes, leave_out, may_hold_degree
from fastsmooth._engine.ordering import Sites, sites_of
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target, Widths, Window, read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats, OutTable
from fastsmooth._engine.solving import LeftOut, RowOutputs
from fastsmooth._engine.sweep import estimate_singly
from fastsmooth._engine.windows import kth_distances
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.extrapolation import beyond_support, holes_where
from fastsmooth._models.matrices import outline_at
from fastsmooth._models.path import ShapesAt, inverse_df_at, length_of_path
from fastsmooth._models.row_model import RowModel
from fastsmooth._smoothers.lowess.stages import Stages
from fastsmooth._smoothers.lowess.windows import FLAT, TRICUBE, SpanWindows, flat_means, have_sites
from fastsmooth.kernels import tricube

_MOST_FEEDBACK = 0.9  # A higher estimate of the feedback comes from a few rows near the cutoff.


class LowessModel(RowModel):
    """A local polynomial over the k nearest rows, after that many robust iterations."""

    def __init__(self, cache: SampleCache, k: int, degree: int, iterations: int) -> None:
        super().__init__(cache)
        self._k, self._degree, self._iterations = k, degree, iterations

    @cached_property
    def _windows(self) -> SpanWindows:
        refuse_extreme_x(self.rows.x[0], self.rows.x[-1])
        return SpanWindows(self.rows.x, self._k, self._degree)

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.cache.sites, self._windows, self._iterations)

    def tasks(self, points: Floats) -> list[slice]:
        return self._windows.tasks(points)

    def _sites(self, stage: int, target: Target) -> Sites:
        return self._stages.sites(stage, with_variance=target.last == VARIANCE)

    def _cases(self, points: Floats, widths: Widths) -> Iterator[tuple[Indices, int, Window]]:
        """Yield groups of the sorted points, each with the stage and the kernel that fit it."""
        inside = have_sites(self.cache.sites, points, widths, TRICUBE)
        for waiting, window in (inside.nonzero()[0], TRICUBE), ((~inside).nonzero()[0], FLAT):
            for stage in self._stages.latest_first:
                if not len(waiting):
                    break
                sites = self._stages.sites(stage)
                found = have_sites(sites, points[waiting], widths.part(waiting), window)
                if found.any():
                    yield waiting[found], stage, window
                waiting = waiting[~found]

    def _staged_fitter(
        self, target: Target, noise: Noise | None = None
    ) -> Callable[[Floats], tuple[OutFloats, Indices]]:
        """Return a function that gives the outputs at sorted points, and each point's stage."""
        last, target = self._stages.last, target._replace(degree=self._degree)

        @cache
        def sites_at(stage: int) -> Sites:
            if noise is None:
                return self._sites(stage, target)
            return noise.on(self._stages.sites(stage), self._stages.members_of(stage))

        latest = sites_at(last)

        def estimate(points: Floats) -> tuple[OutFloats, Indices]:
            values = self._windows.fitter(points)(latest, target)
            stages = np.full(len(points), last)
            if not len(empty := np.isnan(values[0]).nonzero()[0]):
                return values, stages
            widths = self._windows.widths(points[empty])
            for chosen, stage, window in self._cases(points[empty], widths):
                places, radii, sites = empty[chosen], widths.part(chosen), sites_at(stage)
                stages[places] = stage
                if window is TRICUBE:
                    found = estimate_singly(sites, points[places], window, target, radii)
                    values[:, places] = found.reshape(len(values), -1)
                elif not target.deriv:
                    values[:, places] = flat_means(sites, points[places], radii, target)
            return values, stages

        return estimate

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        estimate, history = self._staged_fitter(target), self._stages.history

        def at_rows(span: slice) -> OutFloats:
            values, stages = estimate(self.rows.x[span])
            if self._stages.last:  # A row has its factor only in the last stage that gave it one.
                values[LEVERAGE] *= history.factors[span] * (history.stages[span] == stages)
            return values.reshape(-1)

        return at_rows

    def scoring_outputs(self, target: Target) -> Callable[[slice], RowOutputs]:
        """Refit the rows among near-ties without which a window might support a lower degree."""
        outputs, sites = self.outputs_at_rows(target), self._sites(self._stages.last, target)
        if not sites.near_tie_reach:
            return lambda span: RowOutputs(outputs(span))

        def marked(span: slice) -> RowOutputs:
            values, x = outputs(span), self.rows.x[span]
            has_weight, radii = values.reshape(-1, len(x))[LEVERAGE] > 0, self._windows.widths(x).h
            return RowOutputs(values, may_hold_degree(sites, x, radii, self._degree) & has_weight)

        return marked

    def _in_sorted_spans(self, at: At, curve: Callable[[Floats], Floats]) -> OutFloats:
        return self.cache.in_sorted_spans(at, curve, self.tasks)

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        left = np.empty((len(LeftOut._fields), len(chosen)))
        target = target._replace(degree=self._degree)
        stages = self._stages.history.stages[chosen] if self._stages.last else 0 * chosen
        for stage in set(stages.tolist()):
            x, sites = self.rows.x[chosen[stages == stage]], self._sites(stage, target)
            left[:, stages == stage] = leave_out(sites, x, self._windows.widths(x), TRICUBE, target)
        return LeftOut(*left)

    def predict(self, at: At, deriv: Any) -> OutFloats:
        target, exponent = in_units(self.sample, Target(0, as_deriv(deriv, self._degree)))
        estimate = self._staged_fitter(target)
        return rescale(self._in_sorted_spans(at, lambda x: estimate(x)[0][FIT]), exponent)

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        as_deriv(deriv, self._degree)
        known = self._windows.x
        return self._in_sorted_spans(at, lambda x: kth_distances(known, x, self._k))

    def matrix(self, at: At) -> Any:
        stages, whole = self._stages, outline_at(self.cache, at)
        widths, parts = self._windows.widths(whole.x), []
        for chosen, stage, window in self._cases(whole.x, widths):
            columns = whole.columns[stages.members_of(stage) if stages.last else ...]
            outline = whole.part(chosen)._replace(columns=columns)
            sites, degree = stages.sites(stage), self._degree * (window is TRICUBE)
            parts.append(outline.fill_windows(sites, widths.part(chosen), window, degree))
        return sum(parts[1:], parts[0]) if parts else csr_array(whole.shape)

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        """With robust iterations ℓ depends on y, so no factors serve another y."""
        return [] if self._iterations else super().factors(at, deriv, most_entries)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target = variance_target(self.sample, self._degree, as_deriv(deriv, self._degree))
        estimate = self._staged_fitter(target, noise)
        return noise.roots(self._in_sorted_spans(at, lambda x: estimate(x)[0][0]), target)

    def extrapolates(self) -> Indices:
        """At degree 0 the fit is a mean, which never extrapolates."""
        return holes_where(self.sample, self._extrapolates_at) if self._degree else NO_ROWS

    def _extrapolates_at(self, holes: Floats) -> Flags:
        """Judge the holes with no robust weights, so that the answer does not depend on y."""
        sites, windows = self.cache.sites, self._windows
        target = variance_target(self.sample, self._degree, 0)

        def variances(points: Floats) -> Floats:
            return self._in_sorted_spans(points, lambda x: windows.fitter(x)(sites, target)[0])

        radii = self._in_sorted_spans(holes, lambda x: windows.widths(x).h)
        return beyond_support(sites.rows.x, holes, math.sqrt(tricube.mu2) * radii, variances)

    def allowing_for_weights(self, at: At, errors: OutFloats) -> OutFloats:
        """Multiply by 1 + ρ + … + ρ^iterations, for the local `Stages.feedback` ρ."""
        if not (iterations := self._stages.last):
            return errors
        sites, target = self._stages.feedback(), Target(0)

        def growth(x: Floats) -> Floats:
            estimate = self._windows.fitter(x)(sites, target)[FIT]
            share = np.nan_to_num(estimate).clip(0, _MOST_FEEDBACK)
            return np.asarray((1 - share ** (iterations + 1)) / (1 - share))

        with np.errstate(over="ignore"):
            return np.asarray(errors * self._in_sorted_spans(at, growth))

    @cached_property
    def noise_cache(self) -> SampleCache:
        """Robust weights f turn each residual r into f·r, over the local root mean square of f."""
        if not (last := self._stages.last):
            return self.cache
        (x, _, w), history = self.rows, self._stages.history
        in_order, factors = history.factors * (history.stages == last), np.ones(len(self.sample.x))
        factors[self.cache.order.points.places(len(factors))] = in_order
        squares = sites_of(x, in_order**2, w, len(self.cache.sites.rows.x) < len(x))
        means = self._in_sorted_spans(
            None, lambda at: self._windows.fitter(at)(squares, Target(0))[FIT]
        )
        factors /= np.sqrt(np.where(means > 0, means, 1))
        with np.errstate(over="ignore", invalid="ignore"):
            y = self.fitted + np.where(factors > 0, factors * self.residuals, 0)
        y = np.where(self.sample.usable_among(np.isfinite(y)), y, self.sample.rows.y)
        return SampleCache(self.sample.with_y(read_only(y)))

    def _shapes(self, deriv: int) -> ShapesAt:
        @cache
        def shapes_of(stage: int, window: Window) -> Shapes:
            target = variance_target(self.sample, self._degree * (window is TRICUBE), deriv)
            return Shapes(self._stages.sites(stage), window, target)

        def shapes_at(points: Floats, cosines: bool) -> OutTable:
            out, widths = np.full((2, len(points)), math.nan), self._windows.widths(points)
            for chosen, stage, window in self._cases(points, widths):
                where = points[chosen], widths.part(chosen)
                out[:, chosen] = shapes_of(stage, window).at(*where, cosines)
                out[COSINE, chosen[np.diff(chosen, prepend=-1) > 1]] = 0  # ℓ jumps between cases.
            return out

        return shapes_at

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        return inverse_df_at(self.cache, at, self._shapes(deriv))

    def path_length(self, deriv: int) -> float:
        return length_of_path(self.cache.sites.rows.x, self._shapes(deriv))

    @cached_property
    def less_biased(self) -> Model:
        return LowessModel(self.cache, self._k, self._degree + 1, self._iterations)
