"""A Gaussian local polynomial on chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale, variance_target
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.model import ChunkedModel, Curve
from fastsmooth._dask.settling import Findings, Strays, refuse_many
from fastsmooth._dask.summary import Summary
from fastsmooth._engine.arrays import require_sorted
from fastsmooth._engine.gaussian import Cells, evaluate
from fastsmooth._engine.ordering import order_points
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Target, Widths, Window, read_only
from fastsmooth._engine.runtime import LANES, Flags, Floats, OutFloats, is_present
from fastsmooth._engine.solving import Groups, set_errors
from fastsmooth._engine.sweep import errors_left_out, estimate_in_order, scoring_outputs
from fastsmooth._engine.tolerances import HIGH_LEVERAGE, VALUE_PROMISE
from fastsmooth._engine.windows import landmarks
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.reading import usable_in
from fastsmooth._models.extrapolation import beyond_support
from fastsmooth._smoothers.local_polynomial.estimates import Form
from fastsmooth._smoothers.local_polynomial.on_dask.cells import Summed, cells_for, sum_chunks
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubt, near_points
from fastsmooth._smoothers.local_polynomial.on_dask.scorer import GaussianScorer


@dataclass(frozen=True)
class _Output:
    """The cells' polynomials, and the digest for the points that have none."""

    cells: Cells
    pieces: Floats
    window: Window
    target: Target
    exponent: int = 0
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


def _errors(fit: _Output, unit: _Output, summary: Summary | None, rows: Rows) -> OutFloats:
    """The two outputs have no digest of their own."""
    x, y, w = rows
    weights = np.where(usable_in(rows), w if is_present(w) else 1.0, 0.0)
    fitted, leverage, errors = fit(x), unit(x) * weights, np.empty(len(x))
    strays = np.flatnonzero(np.isnan(fitted) & (x == x) & (y == y))
    set_errors(y, fitted, leverage, errors)
    if not (len(strays) and summary and (sites := summary.sites)):
        return errors
    strays, target = strays[x[strays].argsort()], scoring_target(degree=fit.target.degree)
    own = rows.chosen(strays)
    fitted, units = scoring_outputs(sites, Groups(own), fit.window, target).reshape(2, -1)
    leverage = np.where(weights[strays] > 0, units, 0.0) * weights[strays]
    set_errors(own.y, fitted, leverage, settled := np.empty(len(strays)))
    if len(high := np.flatnonzero(leverage > HIGH_LEVERAGE)):
        widths = Widths(read_only(np.full(len(high), fit.window.h)))
        settled[high] = errors_left_out(sites, own.x[high], widths, fit.window, target)
    errors[strays] = settled
    return errors


def _landmarks_in(h: float, rows: Rows) -> Floats:
    return landmarks(np.sort(rows.x[usable_in(rows)]), h)


def _merge_landmarks(h: float, first: Floats, second: Floats) -> Floats:
    refuse_many(len(merged := landmarks(np.sort(np.append(first, second)), h)))
    return merged


class GaussianModel(ChunkedModel):
    def __init__(self, chunks: Chunks, h: float, form: Form) -> None:
        super().__init__(chunks)
        self._form, self._window, self._strays = form, form.window(h), Strays(chunks)

    @cached_property
    def _summed(self) -> Summed:
        return sum_chunks(self.chunks, [cells_for(self.chunks, self._window.h)])[0]

    def _summary_for(self, doubt: Doubt) -> Summary | None:
        if not len(doubt.bounds):
            return None
        return self._strays.settle(doubt.needs(self.chunks), doubt.examine)[0]

    def _summary_at(self, points: Floats, output: _Output) -> Summary | None:
        window, x = self._window, self.chunks.x
        reach = window.radius + window.h
        is_near = (points >= np.nextafter(x.low - reach, -math.inf)) & (points - reach <= x.high)
        if not len(doubted := np.unique(points[np.isnan(output(points)) & is_near])):
            return None
        require_sorted(doubted)

        def examine(summary: Summary, _: Rows) -> Findings:
            return Findings(
                np.empty(0), summary.edge_marks(doubted, window, output.target, VALUE_PROMISE)
            )

        return self._strays.settle(near_points(doubted, window), examine)[0]

    def _output(self, points: Floats | None, target: Target) -> _Output:
        target, exponent = in_units(self.chunks.sample, target, self._window.h)
        pieces, doubt = self._summed.solve(self._window, target)
        output = _Output(doubt.cells, pieces, self._window, target, exponent)
        summary = self._summary_for(doubt) if points is None else self._summary_at(points, output)
        return replace(output, summary=summary)

    def curve(self, points: Floats | None, deriv: Any) -> Curve:
        return self._output(points, Target(self._form.degree, as_deriv(deriv, self._form.degree)))

    def unit_leverage(self) -> Curve:
        return self._output(None, Target(self._form.degree, 0, LEVERAGE, LEVERAGE))

    def errors(self) -> Callable[[Rows], OutFloats]:
        target = scoring_target(degree=self._form.degree)
        pieces, doubt = self._summed.solve(self._window, target, refits=True)
        fit, unit = (
            _Output(doubt.cells, pieces.reshape(-1, 2, LANES)[:, k].ravel(), self._window, target)
            for k in (FIT, LEVERAGE)
        )
        return partial(_errors, fit, unit, self._summary_for(doubt))

    def extrapolation(self) -> Callable[[Floats], Flags] | None:
        chunks, window, degree = self.chunks, self._window, self._form.degree
        if not (degree and chunks.has_holes):
            return None
        known = chunks.reduce(partial(_landmarks_in, window.h), partial(_merge_landmarks, window.h))
        target = variance_target(chunks.sample, degree, 0, window.h)
        (pieces, doubt), summary = self._summed.solve(window, target), None
        if len(doubt.bounds):  # A variance is only compared with a limit, so no edge need be sharp.
            summary = self._strays.summary(doubt.needs(chunks))
        variances = _Output(doubt.cells, pieces, window, target, summary=summary)
        return partial(beyond_support, known, deviation=window.h, variances=variances)

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        scorer = GaussianScorer(self.chunks, self._form, self._window.h, press)
        return scorer.totals([self._window.h], residual_df)[0]
