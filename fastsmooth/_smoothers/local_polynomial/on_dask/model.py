"""A Gaussian local polynomial on Dask arrays: pieces from the cells, and a digest for the rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale, variance_target
from fastsmooth._dask.chunks import ByRow, Chunks
from fastsmooth._dask.model import ChunkedModel, Curve
from fastsmooth._dask.settling import Findings, Settler, refuse_many
from fastsmooth._dask.summary import Summary
from fastsmooth._engine.arrays import require_sorted
from fastsmooth._engine.gaussian import Cells, evaluate
from fastsmooth._engine.ordering import Sites, order_points
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Target, Widths, Window, read_only
from fastsmooth._engine.runtime import LANES, Flags, Floats, Indices, OutFloats, is_present
from fastsmooth._engine.solving import loo_residuals
from fastsmooth._engine.sweep import estimate_in_order, refit_residuals, scoring_outputs
from fastsmooth._engine.tolerances import VALUE_PROMISE
from fastsmooth._engine.windows import landmarks
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._io.reading import usable_in
from fastsmooth._models.extrapolation import beyond_support
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.on_dask.cells import Summed, cells_for, sum_chunks
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubts, near_points
from fastsmooth._smoothers.local_polynomial.on_dask.scorer import GaussianScorer
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, bandwidths_at


@dataclass(frozen=True)
class _Output:
    """A `Curve` of one output, from the cells' pieces or, where they have none, from a digest."""

    cells: Cells
    pieces: Floats
    window: Window
    target: Target
    exponent: int = 0  # Values are multiplied by this power of two, to be in the caller's units.
    summary: Summary | None = None

    def __call__(self, points: Floats) -> OutFloats:
        out = np.empty(len(points))
        is_whole = evaluate(points, self.cells, self.pieces, out)
        if not is_whole and self.summary and (sites := self.summary.sites):
            doubted = np.flatnonzero(np.isnan(out) & (points == points))
            if len(doubted):
                values, ordered = order_points(points[doubted])
                estimate_in_order(sites, ordered, self.window, self.target, values)
                out[doubted] = values
        return rescale(out, self.exponent)


def _loo_residuals(fit: _Output, unit: _Output, summary: Summary | None, rows: Rows) -> OutFloats:
    """Return the rows' loo residuals, given the cells' fit and leverage of a unit weight.

    Those two have no summary of their own. This one serves the rows that they doubt.
    """
    (x, y, w), window, target = rows, fit.window, scoring_target(degree=fit.target.degree)
    weights = np.where(usable_in(rows), w if is_present(w) else 1.0, 0.0)
    fitted, units, needs_refit = fit(x), unit(x), np.zeros(len(x), np.bool_)
    doubted = np.flatnonzero(np.isnan(fitted) & (x == x) & (y == y))
    if len(doubted) and summary and summary.sites:
        doubted = doubted[x[doubted].argsort()]
        values, needed = scoring_outputs(summary.sites, x[doubted], window, target)
        fitted[doubted], units[doubted] = values.reshape(2, -1)
        needs_refit[doubted] = False if needed is None else needed & (weights[doubted] > 0)

    def widths_at(points: Floats) -> Widths:
        return Widths(read_only(np.full(len(points), window.h)))

    def refit(chosen: Indices) -> Floats:
        sites = cast(Sites, summary and summary.sites)  # A high leverage is always doubted.
        return refit_residuals(sites, x[chosen], widths_at, window, target)

    return loo_residuals(y, fitted, np.where(weights > 0, units, 0.0) * weights, refit, needs_refit)


def _bandwidths(h: Bandwidth, rows: Rows) -> Floats:
    return bandwidths_at(h, rows.x).copy()  # The chunks of a result are writable.


def _landmarks_in(h: float, rows: Rows) -> Floats:
    return landmarks(np.sort(rows.x[usable_in(rows)]), h)


def _merge_landmarks(h: float, first: Floats, second: Floats) -> Floats:
    refuse_many(len(merged := landmarks(np.sort(np.append(first, second)), h)))
    return merged


class GaussianModel(ChunkedModel):
    def __init__(self, chunks: Chunks, h: float, form: Form) -> None:
        super().__init__(chunks)
        self._form, self._window, self._settler = form, form.window(h), Settler(chunks)
        self._h = h

    @cached_property
    def _summed(self) -> Summed:
        return sum_chunks(self.chunks, [cells_for(self.chunks, self._window.h)])[0]

    def _summary_for(self, doubts: Doubts) -> Summary | None:
        """Return a settled summary for the rows of the doubted cells, if there are any."""
        if not len(doubts.bounds):
            return None
        return self._settler.settle(doubts.needs(self.chunks), doubts.examine)[0]

    def _summary_at(self, points: Floats, output: _Output) -> Summary | None:
        """Return a settled summary for the points that have no piece but are in reach of rows."""
        window, x = self._window, self.chunks.x
        reach = window.radius + window.h
        is_near = (points >= np.nextafter(x.low - reach, -math.inf)) & (points - reach <= x.high)
        if not len(doubted := np.unique(points[np.isnan(output(points)) & is_near])):
            return None
        require_sorted(doubted)

        def examine(summary: Summary, _: Rows) -> Findings:
            return Findings(summary.edge_marks(doubted, window, output.target, VALUE_PROMISE))

        return self._settler.settle(near_points(doubted, window), examine)[0]

    def _output(self, at: At, target: Target) -> _Output:
        target, exponent = in_units(self.chunks.sample, target, self._window.h)
        pieces, doubts = self._summed.solve(self._window, target)
        output = _Output(doubts.cells, pieces, self._window, target, exponent)
        summary = self._summary_for(doubts) if at is None else self._summary_at(at, output)
        return replace(output, summary=summary)

    def curve(self, at: At, deriv: Any) -> Curve:
        return self._output(at, Target(self._form.degree, as_deriv(deriv, self._form.degree)))

    def bandwidths(self, at: At) -> Floats | ByRow:
        return partial(_bandwidths, self._h) if at is None else bandwidths_at(self._h, at)

    def unit_leverage(self) -> Curve:
        return self._output(None, Target(self._form.degree, 0, LEVERAGE, LEVERAGE))

    def scaled_loo_residuals(self) -> ByRow:
        target = scoring_target(degree=self._form.degree)
        pieces, doubts = self._summed.solve_for_scores(self._window, target, refits=True)
        fit, unit = (
            _Output(doubts.cells, pieces.reshape(-1, 2, LANES)[:, k].ravel(), self._window, target)
            for k in (FIT, LEVERAGE)
        )
        return partial(_loo_residuals, fit, unit, self._summary_for(doubts))

    @cached_property
    def extrapolates_at(self) -> Callable[[Floats], Flags] | None:
        chunks, window, degree = self.chunks, self._window, self._form.degree
        if not (degree and chunks.has_holes):
            return None
        known = chunks.reduce(partial(_landmarks_in, window.h), partial(_merge_landmarks, window.h))
        target = variance_target(chunks.sample, degree, 0, window.h)
        (pieces, doubts), summary = self._summed.solve(window, target), None
        if len(doubts.bounds):  # A variance is only compared with a limit, so edges may be blurred.
            summary = self._settler.summary(doubts.needs(chunks))
        variances = _Output(doubts.cells, pieces, window, target, summary=summary)
        return partial(beyond_support, known, deviation=window.h, variances=variances)

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        scorer = GaussianScorer(self.chunks, self._form, self._window.h, press)
        return scorer.totals([self._window.h], residual_df)[0]
