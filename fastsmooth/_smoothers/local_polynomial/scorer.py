"""Totals at many bandwidths, which share the sort and the Gaussian's proxies."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Scoring
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.arrays import concatenated_ranges
from fastsmooth._engine.gaussian import (
    CELL,
    Proxies,
    Tallied,
    cells_over,
    condense,
    run_bounds,
    runs_in,
    tally_proxies,
    tier_for,
)
from fastsmooth._engine.problem import Target
from fastsmooth._engine.runtime import LONG_ROWS, Meter, OutFloats, is_present, run
from fastsmooth._engine.solving import TALLY_SIZE, ScoredRows
from fastsmooth._engine.sweep import tally_in_order, tally_widened
from fastsmooth._engine.tolerances import H_ROUNDING
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.totals import (
    MOSTLY,
    as_totals,
    scored_rows_for,
    sorted_tally,
)
from fastsmooth.kernels import gaussian

_ROWS_PER_CELL = 32  # at least, for a cell's proxies to be quicker to score than its rows
_LEAST_CELLS, _MOST_CELLS = 1 << 6, 1 << 16  # of proxies; the most take 25 MB
_MOST_APART = 1 / 16  # of the rows; sweeping more takes longer than giving all to the cells
_MANY_ROWS, _MANY_BANDWIDTHS = 1 << 13, 16  # from which each thread takes whole bandwidths


class SharedScorer:
    """A `Scorer` for one column."""

    def __init__(self, cache: SampleCache, form: Form, scoring: Scoring) -> None:
        self._cache, self._form, self._scoring = cache, form, scoring
        self._widened: dict[Target, dict[float, OutFloats]] = {}

    @cached_property
    def _scored(self) -> ScoredRows:
        return scored_rows_for(self._cache.sites, self._form)

    @cached_property
    def _pyramid(self) -> list[Proxies]:
        """Proxies in cells that double in width; none where they would be wrong or no quicker."""
        (roughest, press, is_sorted), sample = self._scoring, self._cache.sample
        checked = sample.checked
        scored = len(self._scored.rows.x) if is_sorted else sample.n
        most = min(scored // _ROWS_PER_CELL, _MOST_CELLS)
        if self._form.kernel is not gaussian or most < _LEAST_CELLS:
            return []
        if (press and is_present(sample.rows.w)) or not checked.y_scale == sample.weight_scale == 1:
            return []
        # Proxies hold every row, so they may serve no bandwidth at which one is widened.
        floor = self._scored.floors.max().item() * H_ROUNDING**2 if self._form.neighbors else 0.0
        low, high = checked.x.low, checked.x.high
        cells = cells_over(low, high, max(roughest, floor, (high - low) / (CELL * most)))
        rows = self._cache.sites.members if is_sorted or self._form.neighbors else sample.rows
        return [condense(rows, cells)] if cells else []

    def _finish(
        self, h: float, target: Target, start: Tallied | None, one_thread: bool
    ) -> OutFloats:
        """Add the rows that the proxies left out, or else begin again from the rows."""
        sites, scored, window = self._cache.sites, self._scored, self._form.window(h)
        if start and (proxies := tier_for(self._pyramid, h)):
            bounds = run_bounds(start.unscored) * proxies.merged
            starts, stops = runs_in(scored.rows.x, proxies.cells, bounds)
            share = (stops - starts).sum() / len(scored.rows.x)
            is_unsolved = start.declined <= _MOST_APART
            if is_unsolved and share > MOSTLY:  # the bandwidth's own cells would do no better
                return tally_in_order(sites, scored, window, target, one_thread)
            if is_unsolved or share <= _MOST_APART:
                rest = scored.part(concatenated_ranges(starts, stops))
                return start.tally + tally_in_order(sites, rest, window, target, one_thread)
        return sorted_tally(sites, scored, window, target, one_thread)

    def _widened_tally(self, h: float, target: Target) -> OutFloats:
        """A widened row's fit does not depend on h, so a larger h has tallied some of them."""
        known = self._widened.setdefault(target, {math.inf: np.zeros(TALLY_SIZE)})
        larger, sites = min(other for other in known if other >= h), self._cache.sites
        between = tally_widened(sites, self._scored, self._form.window(h), target, larger)
        known[h] = known[larger] + between
        return known[h]

    def __call__(
        self, values: Sequence[float], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        target = scoring_target(residual_df, self._form.degree)
        served = {h: proxies for h in values if (proxies := tier_for(self._pyramid, h))}
        begun = run(lambda h: tally_proxies(served[h], h, target), [*served])
        starts = dict(zip(served, begun, strict=True))
        tallies = {h: start.tally for h, start in starts.items() if not start.unscored.any()}
        meter.advance(len(tallies))
        if rest := [h for h in values if h not in tallies]:
            rows = len(self._scored.rows.x)  # sorted now, with every thread
            apiece = rows > _MANY_ROWS and len(rest) >= _MANY_BANDWIDTHS

            @meter.counting
            def finish(h: float) -> OutFloats:
                return self._finish(h, target, starts.get(h), apiece)

            done = run(finish, rest, rows > LONG_ROWS) if apiece else map(finish, rest)
            tallies.update(zip(rest, done, strict=True))
        for h in sorted(tallies, reverse=True) if self._form.neighbors else ():
            tallies[h] += self._widened_tally(h, target)
        return [as_totals(self._cache.sample, tallies[h], target) for h in values]
