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
    MOST_GATHERED,
    as_totals,
    scored_rows_for,
    sorted_tally,
)
from fastsmooth.kernels import gaussian

_ROWS_PER_CELL = 32  # With fewer, a cell's proxies are no quicker to score than its rows.
_LEAST_CELLS, _MOST_CELLS = 1 << 6, 1 << 16  # The proxies of the most cells take 25 MB.
_MOST_SWEPT = 1 / 16  # Sweeping a greater share of the rows is slower than giving all to the cells.
_MANY_ROWS, _MANY_BANDWIDTHS = 1 << 13, 16  # From these on, each thread takes whole bandwidths.


class SharedScorer:
    """A `Scorer` for one column.

    Each bandwidth is scored from a pyramid of proxies if one of its tiers serves. The sorted rows
    then supply what the proxies left unscored, and the widened rows are added last.
    """

    def __init__(self, cache: SampleCache, form: Form, scoring: Scoring) -> None:
        self._cache, self._form, self._scoring = cache, form, scoring
        self._widened: dict[Target, dict[float, OutFloats]] = {}

    @cached_property
    def _scored(self) -> ScoredRows:
        return scored_rows_for(self._cache.sites, self._form)

    @cached_property
    def _pyramid(self) -> list[Proxies]:
        """The finest tier of proxies, or nothing where they would be wrong or no quicker.

        `tier_for` appends the coarser tiers, whose cells double in width.
        """
        (roughest, press, is_sorted), sample = self._scoring, self._cache.sample
        checked = sample.checked
        count = len(self._scored.rows.x) if is_sorted else sample.n
        most = min(count // _ROWS_PER_CELL, _MOST_CELLS)
        if self._form.kernel is not gaussian or most < _LEAST_CELLS:
            return []
        if press and is_present(sample.rows.w):  # The leverage varies from row to row in a cell.
            return []
        if checked.y_scale != 1 or sample.weight_scale != 1:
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
        """Add the rows that the proxies' tally `start` lacks, or else begin again from the rows."""
        sites, scored, window = self._cache.sites, self._scored, self._form.window(h)
        if start and (proxies := tier_for(self._pyramid, h)):
            bounds = run_bounds(start.unscored) * proxies.merged
            starts, stops = runs_in(scored.rows.x, proxies.cells, bounds)
            share = (stops - starts).sum() / len(scored.rows.x)
            # Where the proxies could not even be solved, this h's own cells would do no better.
            is_unsolved = start.declined <= _MOST_SWEPT
            if is_unsolved and share > MOST_GATHERED:
                return tally_in_order(sites, scored, window, target, one_thread)
            if is_unsolved or share <= _MOST_SWEPT:
                rest = scored.part(concatenated_ranges(starts, stops))
                return start.tally + tally_in_order(sites, rest, window, target, one_thread)
        return sorted_tally(sites, scored, window, target, one_thread)

    def _widened_tally(self, h: float, target: Target) -> OutFloats:
        """Return the tally of the rows that are widened at h.

        Their fits do not depend on h, so only those that no larger h has tallied are fitted.
        """
        known = self._widened.setdefault(target, {math.inf: np.zeros(TALLY_SIZE)})
        larger, sites = min(other for other in known if other >= h), self._cache.sites
        between = tally_widened(sites, self._scored, self._form.window(h), target, h, larger)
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
            rows = len(self._scored.rows.x)  # This sorts with every thread, before any task.
            one_thread_each = rows > _MANY_ROWS and len(rest) >= _MANY_BANDWIDTHS

            @meter.counting
            def finish(h: float) -> OutFloats:
                return self._finish(h, target, starts.get(h), one_thread_each)

            done = run(finish, rest, rows > LONG_ROWS) if one_thread_each else map(finish, rest)
            tallies.update(zip(rest, done, strict=True))
        for h in sorted(tallies, reverse=True) if self._form.neighbors else ():
            tallies[h] += self._widened_tally(h, target)
        return [as_totals(self._cache.sample, tallies[h], target) for h in values]
