"""Totals at many bandwidths in memory, which share the Gaussian's summaries or the sort."""

import contextlib
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Scoring
from fastsmooth._core.sample import Sample
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.gaussian import Summary
from fastsmooth._engine.problem import VARIANCE, Target
from fastsmooth._engine.runtime import LONG_ROWS, Meter, OutFloats, run
from fastsmooth._engine.solving import TALLY_SIZE, ScoredRows, scored_rows_of
from fastsmooth._engine.sweep import tally_in_order, tally_widened
from fastsmooth._smoothers.local_polynomial.condensed.scorer import GaussianScorer
from fastsmooth._smoothers.local_polynomial.condensed.sources import InMemoryRows, TooFineError
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth.kernels import gaussian

_MANY_ROWS, _MANY_BANDWIDTHS = 1 << 13, 16  # From these on, each thread sweeps whole bandwidths.


def as_totals(sample: Sample, tally: OutFloats, target: Target) -> Totals:
    scales = sample.checked.y_scale, sample.weight_scale
    return Totals.from_tally(tally, sample.n, target.last == VARIANCE, *scales)


class SharedScorer:
    """A `Scorer` for one column. Widened rows are left out of each tally, and added last."""

    def __init__(
        self, cache: SampleCache, form: Form, scoring: Scoring, is_single: bool = False
    ) -> None:
        """A scorer that `is_single` serves one bandwidth, which does not repay making leaves."""
        self._cache, self._form, self._scoring = cache, form, scoring
        self._widened: dict[Target, dict[float, OutFloats]] = {}
        self._gaussian: GaussianScorer | None = None
        if form.kernel is gaussian:
            with contextlib.suppress(TooFineError):
                source = InMemoryRows(cache, math.inf)
                scoring = scoring._replace(roughest=math.inf) if is_single else scoring
                self._gaussian = GaussianScorer(source, form.degree, scoring)

    @cached_property
    def _sorted(self) -> ScoredRows:
        """The sorted rows, with their floors if the form widens."""
        scored, form = scored_rows_of(sites := self._cache.sites), self._form
        return (
            scored._replace(floors=form.floors(sites, scored.rows.x)) if form.neighbors else scored
        )

    @cached_property
    def _highest_floor(self) -> float:
        return float(self._sorted.floors.max()) if self._form.neighbors else 0.0

    def _by_leaves(self, values: Sequence[float], target: Target) -> dict[float, OutFloats]:
        """Leaves hold every row, so they serve no bandwidth at which one is widened."""
        with contextlib.suppress(TooFineError):
            if self._gaussian:
                return self._gaussian.by_leaves(
                    [h for h in values if h >= self._highest_floor], target
                )
        return {}

    def _by_pieces(self, h: float, target: Target) -> OutFloats | None:
        is_sorted = self._scoring.is_sorted or self._form.neighbors
        with contextlib.suppress(TooFineError):
            if self._gaussian:
                exact = Summary.of_sites(self._cache.sites) if is_sorted else None
                curve = self._gaussian.curves([h], target, exact)[h]
                if curve.transformed or not curve.summaries.is_exact:
                    return curve.tally(
                        self._sorted if is_sorted else ScoredRows(self._cache.sample.rows)
                    )
        return None

    def _by_sweeping(
        self, values: Sequence[float], target: Target, meter: Meter
    ) -> list[OutFloats]:
        sites, scored = self._cache.sites, self._sorted  # This sorts with every thread.
        one_thread_each = len(scored.rows.x) > _MANY_ROWS and len(values) >= _MANY_BANDWIDTHS

        @meter.counting
        def tally(h: float) -> OutFloats:
            return tally_in_order(sites, scored, self._form.window(h), target, one_thread_each)

        is_long = len(scored.rows.x) > LONG_ROWS
        return run(tally, values, is_long) if one_thread_each else [*map(tally, values)]

    def _widened_tally(self, h: float, target: Target) -> OutFloats:
        """Return the tally of the rows that are widened at h.

        Their fits do not depend on h, so only those that no larger h has tallied are fitted.
        """
        known = self._widened.setdefault(target, {math.inf: np.zeros(TALLY_SIZE)})
        larger, sites = min(other for other in known if other >= h), self._cache.sites
        between = tally_widened(sites, self._sorted, self._form.window(h), target, h, larger)
        known[h] = known[larger] + between
        return known[h]

    def __call__(
        self, values: Sequence[float], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        target = scoring_target(residual_df, self._form.degree)
        tallies = self._by_leaves(values, target)
        meter.advance(len(tallies))
        for h in values:
            if h not in tallies and (tally := self._by_pieces(h, target)) is not None:
                tallies[h] = tally
                meter.advance()
        if rest := [h for h in values if h not in tallies]:
            tallies.update(zip(rest, self._by_sweeping(rest, target, meter), strict=True))
        for h in sorted(tallies, reverse=True) if self._form.neighbors else ():
            tallies[h] += self._widened_tally(h, target)
        totals = [as_totals(self._cache.sample, tallies[h], target) for h in values]
        return totals if self._scoring.press else [each._replace(press=math.nan) for each in totals]
