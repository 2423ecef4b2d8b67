"""The least-squares spline on some sites, which drives the engine's filters.

Records, pieces, tables and roots are as in `_engine.spline`. A site is *loose* if its interval has
fewer than four sites, too few to pin a cubic by themselves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastsmooth._engine.arrays import concatenated_ranges
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import ABSENT, BASIS, LEVERAGE, read_only
from fastsmooth._engine.runtime import (
    DoubleDoubles,
    Floats,
    Indices,
    OutFloats,
    Table,
    is_present,
    run,
    spans,
)
from fastsmooth._engine.spline import (
    BASELINE,
    PIECE,
    RECORD,
    RESPONSES,
    STATE,
    TASK_INTERVALS,
    Filtered,
    SplineEquations,
    filter_noise,
    record_ranges,
    run_filter,
    set_curve_pieces,
    set_noise_pieces,
    set_predictions,
    set_site_pieces,
)

_LONG_INTERVALS = 1 << 14  # From this many on, filtering the noise takes a good part of a second.
_NONE_LEFT_OUT = np.empty(0, np.int64)


@dataclass
class Solution:
    """A spline's equations on some sites. Interval i holds the sites bounds[i] : bounds[i + 1]."""

    sites: Sites
    bounds: Indices
    equations: SplineEquations

    @classmethod
    def of(cls, sites: Sites, breaks: Floats, stiffness: float) -> Solution:
        """Reduce the sites between each pair of breaks to a record. `stiffness` weighs ∫ f″²."""
        bounds = np.append(sites.rows.x.searchsorted(breaks[:-1]), len(sites.rows.x))
        records = record_ranges(sites, bounds[:-1], bounds[1:], _NONE_LEFT_OUT)[0]
        knots = np.pad(breaks, BASIS - 1, mode="edge")
        shortest = np.diff(breaks).min().item()
        equations = SplineEquations(read_only(knots), read_only(records), stiffness, shortest)
        return cls(sites, bounds, equations)

    def _both_ways(self, one_way: Callable[[bool, DoubleDoubles], None]) -> DoubleDoubles:
        """Return the states that a filter leaves when it runs forwards, and backwards."""
        intervals = len(self.bounds) - 1
        states = np.zeros((2, intervals * STATE), np.complex128)

        def run_ways(ways: slice) -> None:
            for way in range(2)[ways]:
                one_way(way == 1, states[way])

        ways_per_task = 1 if intervals > TASK_INTERVALS else 2
        run(run_ways, spans(2, ways_per_task), intervals > _LONG_INTERVALS)
        return states

    @cached_property
    def _filtered(self) -> Filtered:
        return Filtered(self.equations, *self._both_ways(partial(run_filter, self.equations)))

    def curve(self, most: float) -> Table:
        """Return the table of the fit. Terms over `most` are not trusted to cancel."""
        return self._pieces(1, partial(set_curve_pieces, self._filtered, most))

    def site_pieces(self) -> Table:
        """Return the tables of the fit and the leverage's roots, for sites that are not loose."""
        return self._pieces(1 + BASIS, partial(set_site_pieces, self._filtered))

    def noise_pieces(self, noisy: Sites) -> Table:
        """Return the tables of the variance's roots, given the same sites with variance weights."""
        _, noises = record_ranges(noisy, self.bounds[:-1], self.bounds[1:], _NONE_LEFT_OUT)
        problem = self._filtered, noises
        parts = self._both_ways(partial(filter_noise, *problem))
        return self._pieces(BASIS, partial(set_noise_pieces, *problem, *parts))

    def _pieces(self, tables: int, set_span: Callable[[int, int, OutFloats], None]) -> Table:
        """Return that many tables, which are NaN wherever `set_span` sets no piece."""
        pieces = np.full((tables, (len(self.bounds) + 1) * PIECE), math.nan)
        tasks = spans(len(self.bounds) - 1, TASK_INTERVALS)
        run(lambda span: set_span(span.start, span.stop, pieces.ravel()), tasks)
        return pieces

    def without(self, chosen: Indices) -> OutFloats:
        """Return the fits and the leverages at the chosen sites, each without that site."""
        out, filtered = np.empty((2, len(chosen))), self._filtered

        def set_span(span: slice) -> None:
            left_out, found = chosen[span], np.empty(2 * len(chosen[span]))
            intervals = self.bounds.searchsorted(left_out, "right") - 1
            starts, stops = self.bounds[intervals], self.bounds[intervals + 1]
            records = record_ranges(self.sites, starts, stops, left_out)[0]
            set_predictions(filtered, intervals, records, self.sites.rows.x[left_out], found)
            out[:, span] = found.reshape(2, -1)

        run(set_span, spans(len(chosen), TASK_INTERVALS))
        return out

    @cached_property
    def loose_sites(self) -> Indices:
        """The numbers of the loose sites, for which no piece gives the leverage."""
        few = np.flatnonzero(np.diff(self.bounds) < BASIS)
        return concatenated_ranges(self.bounds[few], self.bounds[few + 1])

    def at_loose_sites(self) -> tuple[OutFloats, OutFloats]:
        """Return the fit and the leverage of a unit weight at each loose site.

        The other sites are worth one row there, of weight 1/leverage. The fit is the weighted mean
        of that row and the site.
        """
        loose, (_, y, w) = self.loose_sites, self.sites.rows
        (fits, leverages), weights = self.without(loose), w[loose] if is_present(w) else 1.0
        per_weight = 1 / (weights + 1 / leverages)
        return per_weight * (weights * y[loose] + fits / leverages), per_weight

    def response_to(self, point: float) -> tuple[Solution, float]:
        """Return a solution for other y, and the factor from its fit at a site to ℓ(point)/w.

        Every y is 0, and an impulse with y = 1 is added at the point. Its weight is 1/leverage, as
        much as all the sites are worth there, so the factor is twice the leverage. An impulse may
        not repeat a loose site, so such a site's own y is set to 1 instead.
        """
        (x, _, w), y, equations = self.sites.rows, np.zeros(len(self.sites.rows.x)), self.equations
        records, site = equations.records.reshape(-1, RECORD).copy(), x.searchsorted(point)
        records[:, BASELINE] = records[:, RESPONSES : RESPONSES + BASIS] = 0
        i = equations.knots[BASIS:-BASIS].searchsorted(point, "right").item()
        rows = self.sites.rows._replace(y=read_only(y))
        sites, start, stop = Sites(rows, rows, ABSENT), self.bounds[i], self.bounds[i + 1]
        if stop - start < BASIS and x[site] == point:
            y[site] = records[i, RESPONSES + site - start] = 1
            factor = 1 / w[site] if is_present(w) else 1.0
        else:
            record, found = equations.records[i * RECORD :], np.empty(2)
            set_predictions(self._filtered, np.array([i]), record, np.array([point]), found)
            factor = 2 * found.item(LEVERAGE)
            equations = equations._replace(
                impulse_interval=i, impulse_x=point, impulse_weight=2 / factor
            )
        equations = equations._replace(records=read_only(records.ravel()))
        return Solution(sites, self.bounds, equations), factor
