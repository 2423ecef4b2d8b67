"""A Gaussian local polynomial on chunks.

A lazy result cannot ask for a finer summary when it is computed. So if any row may need one, the
work is first rehearsed on every chunk, and its values are thrown away.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fastsmooth._core.estimator import Scoring
from fastsmooth._core.families import Family
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._core.units import in_units, rescale, variance_target
from fastsmooth._dask.chunks import ByRow, Chunks
from fastsmooth._dask.model import ChunkedModel, Curve
from fastsmooth._engine.gaussian import Cells, CellSums, solve_cells
from fastsmooth._engine.problem import LEVERAGE, Rows, Target, read_only
from fastsmooth._engine.runtime import Flags, Floats, Meter, OutFloats, OutTable
from fastsmooth._engine.windows import landmarks
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._io.reading import usable_in
from fastsmooth._models.extrapolation import beyond_support
from fastsmooth._smoothers.local_polynomial.bridges import bridged
from fastsmooth._smoothers.local_polynomial.condensed.curves import Curve as GaussianCurve
from fastsmooth._smoothers.local_polynomial.condensed.curves import over_rows
from fastsmooth._smoothers.local_polynomial.condensed.refining import Refiner, refuse_many
from fastsmooth._smoothers.local_polynomial.condensed.scorer import GaussianScorer, tally_chunk
from fastsmooth._smoothers.local_polynomial.condensed.sources import sum_rows
from fastsmooth._smoothers.local_polynomial.on_dask.source import ChunkedRows
from fastsmooth._smoothers.local_polynomial.routes.links import link_curve
from fastsmooth._smoothers.local_polynomial.varying import (
    Bandwidth,
    VaryingBandwidth,
    bandwidths_at,
    for_deriv,
    typical_of,
)


def _values(curve: GaussianCurve, exponent: int, points: Floats) -> OutFloats:
    return rescale(curve.outputs(points)[0], exponent)


def _at_rows(curve: GaussianCurve, rows: Rows) -> OutTable:
    return curve.outputs(rows.x)


def _extrapolates(known: Floats, curve: GaussianCurve, holes: Floats) -> Flags:
    h = bandwidths_at(curve.h, holes)
    return beyond_support(known, holes, h, partial(_values, curve, 0))


def _holes_in(rows: Rows) -> Floats:
    return read_only(rows.x[~usable_in(rows) & (rows.x == rows.x)])


def _at_holes(known: Floats, curve: GaussianCurve, rows: Rows) -> Flags:
    return _extrapolates(known, curve, _holes_in(rows))


def _least_at_holes(h: VaryingBandwidth, rows: Rows) -> float:
    return float(h(holes).min()) if len(holes := _holes_in(rows)) else math.inf


def _bandwidths(h: Bandwidth, rows: Rows) -> Floats:
    return bandwidths_at(h, rows.x).copy()  # The chunks of a result are writable.


def _landmarks_in(h: float, rows: Rows) -> Floats:
    return landmarks(np.sort(rows.x[usable_in(rows)]), h)


def _merge_landmarks(h: float, most: float, first: Floats, second: Floats) -> Floats:
    refuse_many(len(merged := landmarks(np.sort(np.append(first, second)), h)), most)
    return merged


def _rehearse(work: Callable[[GaussianCurve, Rows], Any], curve: GaussianCurve, rows: Rows) -> bool:
    work(curve, rows)
    return True


class GaussianModel(ChunkedModel):
    """Any `gaps` are bridged, and are given as a row of left ends and a row of right ends.

    With a family it estimates the link, and serves only `MeansOnDask`.
    """

    def __init__(
        self,
        chunks: Chunks,
        h: Bandwidth,
        degree: int,
        gaps: Floats | None,
        family: Family | None = None,
    ) -> None:
        super().__init__(chunks)
        self._gaps, self._family = gaps, family
        self.h, self._degree, self._source = h, degree, ChunkedRows(chunks)

    @cached_property
    def _summed(self) -> tuple[Cells, CellSums] | None:
        cells = self._source.cells_for(self.h) if isinstance(self.h, float) else None
        return None if cells is None else (cells, sum_rows(self._source, [cells])[0])

    def _curve(self, target: Target) -> GaussianCurve:
        h = for_deriv(self.h, target.deriv)
        if self._family:
            return link_curve(self._source, h, target, self._family)
        transformed = self._summed and solve_cells(*self._summed, target)
        return GaussianCurve(h, target, transformed, Refiner(self._source, h, self._degree))

    def _settled(
        self, target: Target, work: Callable[[GaussianCurve, Rows], Any], is_plain: bool = False
    ) -> GaussianCurve:
        """Return a curve that can do this work on any chunk. Plain work only reads it."""
        curve = self._curve(target)
        cells = curve.transformed
        if not (is_plain and cells and not cells.doubts_rows and not cells.problem.binned.skipped):
            over_rows(self._source, {target: curve}, partial(_rehearse, work), operator.and_)
        return replace(curve, summaries=cast(Refiner, curve.summaries).snapshot())

    def curve(self, at: At, deriv: Any) -> Curve:
        curve, gaps = self._unbridged(at, deriv), self._gaps
        if gaps is None or (at is None and not self.chunks.has_holes):
            return curve
        ends = read_only(gaps.ravel())
        heights = self._unbridged(ends, 0)(ends).reshape(gaps.shape)
        return partial(bridged, gaps, heights, curve, as_deriv(deriv, self._degree))

    def _unbridged(self, at: At, deriv: Any) -> Curve:
        target = Target(self._degree, as_deriv(deriv, self._degree))
        target, exponent = in_units(self.sample, target, typical_of(self.h))
        curve = (
            self._settled(target, _at_rows, is_plain=True) if at is None else self._curve(target)
        )
        return partial(_values, curve, exponent)

    def bandwidths(self, at: At, deriv: Any) -> Floats | ByRow:
        h = for_deriv(self.h, as_deriv(deriv, self._degree))
        return partial(_bandwidths, h) if at is None else bandwidths_at(h, at)

    def unit_leverage(self) -> Curve:
        target = Target(self._degree, 0, LEVERAGE, LEVERAGE)
        return partial(_values, self._settled(target, _at_rows, is_plain=True), 0)

    def scaled_loo_residuals(self) -> ByRow:
        target = scoring_target(degree=self._degree)
        return self._settled(target, GaussianCurve.loo_residuals).loo_residuals

    @cached_property
    def extrapolates_at(self) -> Callable[[Floats], Flags] | None:
        source, h = self._source, self.h
        if not (self._degree and self.chunks.has_holes):
            return None
        least = h if isinstance(h, float) else source.reduce(partial(_least_at_holes, h), min)
        if least == math.inf:  # Only x is ever missing.
            return None
        merge = partial(_merge_landmarks, least, source.limits.raw_rows)
        known = source.reduce(partial(_landmarks_in, least), merge)
        target = variance_target(self.sample, self._degree, 0, typical_of(h))
        return partial(_extrapolates, known, self._settled(target, partial(_at_holes, known)))

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        target = scoring_target(residual_df, self._degree)
        if isinstance(self.h, float):
            scorer = ChunkedScorer(self.chunks, self._degree, Scoring(self.h, press, False))
            return scorer.totals([self.h], residual_df)[0]
        curves = {target: replace(self._curve(target), press=press)}
        tally = over_rows(self._source, curves, tally_chunk, operator.add)[target]
        return Totals.from_tally(tally, self.n, residual_df, *self.chunks.scales)


class ChunkedScorer:
    """A `Scorer`. For a search up to a `smoothest` h, its first pass makes all the tiers.

    It then gives rough totals until it is told to `finish`, so that all the candidates share the
    passes that refine their summaries.
    """

    def __init__(
        self, chunks: Chunks, degree: int, scoring: Scoring, smoothest: float | None = None
    ) -> None:
        self._chunks, self._degree, self._press = chunks, degree, scoring.press
        self._scorer = GaussianScorer(ChunkedRows(chunks), degree, scoring)
        if smoothest is not None:
            self._scorer.is_rough = True
            octaves = math.log2(smoothest) - math.log2(scoring.roughest)
            self._scorer.prepare(
                np.geomspace(scoring.roughest, smoothest, int(octaves) + 2).tolist()
            )

    def finish(self) -> None:
        self._scorer.is_rough = False

    def totals(self, values: Sequence[float], residual_df: bool) -> list[Totals]:
        tallies = self._scorer.tallies(values, scoring_target(residual_df, self._degree))
        n, scales = self._chunks.n, self._chunks.scales
        found = [Totals.from_tally(tallies[h], n, residual_df, *scales) for h in values]
        return found if self._press else [each._replace(press=math.nan) for each in found]

    def __call__(
        self, values: Sequence[float], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        found = self.totals(values, residual_df)
        meter.advance(len(values))
        return found
