"""The least-squares spline on some sites."""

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

_LONG_INTERVALS = 1 << 14  # from which a filter of the noise takes a good part of a second
_NONE = np.empty(0, np.int64)


@dataclass
class Solution:
    """Interval i holds the sites bounds[i] : bounds[i + 1]."""

    sites: Sites
    bounds: Indices
    equations: SplineEquations

    @classmethod
    def of(cls, sites: Sites, breaks: Floats, stiffness: float) -> Solution:
        bounds = np.append(sites.rows.x.searchsorted(breaks[:-1]), len(sites.rows.x))
        records = record_ranges(sites, bounds[:-1], bounds[1:], _NONE)[0]
        knots = breaks[np.arange(-3, len(breaks) + 3).clip(0, len(breaks) - 1)]
        shortest = (breaks[1:] - breaks[:-1]).min().item()
        equations = SplineEquations(read_only(knots), read_only(records), stiffness, shortest)
        return cls(sites, bounds, equations)

    def _both_ways(self, one_way: Callable[[bool, DoubleDoubles], None]) -> DoubleDoubles:
        """The states that a filter leaves when it runs forwards, and backwards."""
        intervals = len(self.bounds) - 1
        states = np.zeros((2, intervals * STATE), np.complex128)

        def run_ways(ways: slice) -> None:
            for way in range(2)[ways]:
                one_way(way == 1, states[way])

        run(run_ways, spans(2, 1 if intervals > TASK_INTERVALS else 2), intervals > _LONG_INTERVALS)
        return states

    @cached_property
    def _filtered(self) -> Filtered:
        return Filtered(self.equations, *self._both_ways(partial(run_filter, self.equations)))

    def curve(self, most: float) -> Table:
        """Terms over `most` are not trusted to cancel."""
        return self._pieces(1, partial(set_curve_pieces, self._filtered, most))

    def site_pieces(self) -> Table:
        """The fit and four roots of the leverage, for use at sites that are not loose."""
        return self._pieces(1 + BASIS, partial(set_site_pieces, self._filtered))

    def noise_pieces(self, noisy: Sites) -> Table:
        """Four roots of the variance, given the same sites with a twin."""
        problem = self._filtered, record_ranges(noisy, self.bounds[:-1], self.bounds[1:], _NONE)[1]
        parts = self._both_ways(partial(filter_noise, *problem))
        return self._pieces(BASIS, partial(set_noise_pieces, *problem, *parts))

    def _pieces(self, tables: int, set_span: Callable[[int, int, OutFloats], None]) -> Table:
        pieces = np.full((tables, (len(self.bounds) + 1) * PIECE), math.nan)
        run(
            lambda span: set_span(span.start, span.stop, pieces.ravel()),
            spans(len(self.bounds) - 1, TASK_INTERVALS),
        )
        return pieces

    def without(self, chosen: Indices) -> OutFloats:
        """The fits and then the leverages at the chosen sites, each without that site."""
        out, filtered = np.empty((2, len(chosen))), self._filtered

        def set_span(span: slice) -> None:
            own, found = chosen[span], np.empty(2 * len(chosen[span]))
            intervals = self.bounds.searchsorted(own, "right") - 1
            starts, stops = self.bounds[intervals], self.bounds[intervals + 1]
            records = record_ranges(self.sites, starts, stops, own)[0]
            set_predictions(filtered, intervals, records, self.sites.rows.x[own], found)
            out[:, span] = found.reshape(2, -1)

        run(set_span, spans(len(chosen), TASK_INTERVALS))
        return out

    @cached_property
    def loose_sites(self) -> Indices:
        """Those of intervals with too few to pin their own cubic, whose pieces give no leverage."""
        few = np.flatnonzero(np.diff(self.bounds) < BASIS)
        return concatenated_ranges(self.bounds[few], self.bounds[few + 1])

    def at_loose_sites(self) -> tuple[OutFloats, OutFloats]:
        """The fit and the leverage of a unit weight, by putting each site back."""
        loose, (_, y, w) = self.loose_sites, self.sites.rows
        (fits, leverages), weights = self.without(loose), w[loose] if is_present(w) else 1.0
        units = 1 / (weights + 1 / leverages)
        return units * (weights * y[loose] + fits / leverages), units

    def response_to(self, point: float) -> tuple[Solution, float]:
        """The solution for other y whose fit at each site is ℓ(point)/w there, over this factor.

        Every y is 0, and a probe at the point has as much weight as all the sites have there. But
        no probe may repeat a loose site, so that site's own y is 1 instead.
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
            own, found = equations.records[i * RECORD :], np.empty(2)
            set_predictions(self._filtered, np.array([i]), own, np.array([point]), found)
            factor = 2 * found.item(LEVERAGE)
            equations = equations._replace(
                impulse_interval=i, impulse_x=point, impulse_weight=2 / factor
            )
        equations = equations._replace(records=read_only(records.ravel()))
        return Solution(sites, self.bounds, equations), factor
