"""The criterion "auto" for a count of neighbours, knots or bins, judged on the bundles."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.sample import read_sample
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import EQUAL_SCORES
from fastsmooth._engine.windows import kth_distances
from fastsmooth._selection.automatic.bundles import Bundles
from fastsmooth._selection.automatic.pilot import Pilot
from fastsmooth._selection.automatic.rungs import costs_of, rungs_for
from fastsmooth._selection.automatic.single import LIGHT_TAILS

_MOST_ROWS = 1 << 15  # This many evenly chosen rows stand for any more.
_STEP = 2**0.25  # The counts that are tried are this factor apart.
_SHOWN = 4  # A search reports this many on each side of the best.
# A projection may have this many degrees of freedom, plus this many for each of the pilot's.
_FREE_DF, _PER_PILOT_DF = 24, 24


def even_rows(bundles: Bundles) -> Floats:
    """Return the scaled x of evenly chosen rows in order, as if each bundle's lay evenly."""
    ends = bundles.counts.cumsum()
    ranks = np.column_stack([ends - bundles.counts, ends - 1]).ravel()
    x = np.column_stack([bundles.lows, bundles.highs]).ravel() * bundles.x_scale
    chosen = np.linspace(0, ends[-1] - 1, min(int(ends[-1]), _MOST_ROWS)).round()
    return read_only(np.interp(chosen, ranks, x))


def _steps(low: int, high: int) -> list[int]:
    size = math.ceil(math.log(high / low, _STEP)) + 1
    return [*map(int, np.unique(np.geomspace(low, high, size).round()))]


class CountJudge:
    """A `Judge` with a cost for each value, which tries these values from the smoothest on."""

    def __init__(self, pilot: Pilot, cost: Callable[[Any], float], values: Iterable[Any]) -> None:
        self.rows_each = float(pilot.bundles.counts.mean())  # A mean cost is per this many rows.
        self._cost, self._values = cost, values

    def scores(self, values: Sequence[Any]) -> list[float]:
        return [*map(self._cost, values)]

    @functools.cached_property
    def tried(self) -> dict[Any, float]:
        return {value: self._cost(value) for value in self._values}

    @property
    def best(self) -> Any:
        least = min(self.tried.values())
        return next(value for value, cost in self.tried.items() if cost <= least + EQUAL_SCORES)

    def candidates(self) -> list[Any]:
        k = (values := [*self.tried]).index(self.best)
        return values[max(k - _SHOWN, 0) : k + _SHOWN + 1]


def neighbors_judge(pilot: Pilot, deviation: float, degree: int, span_of: int = 0) -> CountJudge:
    """Judge windows of the k nearest rows, whose kernel has this deviation for a radius of 1.

    A bundle's cost is read from the ladder, at the deviation that its window has. Values are
    counts of rows or, with `span_of`, shares of that many.
    """
    pilot = pilot.for_one_parameter()
    x, rows, n = pilot.bundles.means.x, even_rows(pilot.bundles), int(pilot.bundles.counts.sum())
    rungs = rungs_for(x, math.inf, 1)
    costs, each = (
        pilot.ladder(rungs, degree).costs(pilot.settled.variances, LIGHT_TAILS),
        np.arange(len(x)),
    )

    def cost(value: float) -> float:
        wanted = value * len(rows) / (1 if span_of else n)
        k = math.ceil(wanted * (1 - EQUAL_SCORES))
        deviations = kth_distances(rows, x, k) * (deviation * wanted / k)
        places = np.interp(np.log(deviations + rungs[0] / 1e9), np.log(rungs), range(len(rungs)))
        below, above = costs[each, places.astype(int)], costs[each, np.ceil(places).astype(int)]
        return float(np.einsum("i,i->", pilot.says, below + (above - below) * (places % 1)))

    if span_of:
        return CountJudge(
            pilot, cost, [k / span_of for k in _steps(min(4, span_of), span_of)[::-1]]
        )
    return CountJudge(pilot, cost, _steps(1, n)[::-1])


def projection_judge(
    pilot: Pilot, models_on: Callable[[SampleCache], Callable[[int], Model]], least: int
) -> CountJudge:
    """Judge a spline or bins by fitting them to the bundles' means. Counts start from `least`."""
    bundles, evidence = pilot.bundles, pilot.for_one_parameter().evidence
    makers = [models_on(SampleCache(read_sample(*rows))) for rows in bundles.training_sets]

    @functools.cache
    def cost_and_penalty(count: int) -> tuple[float, float]:
        models = [make(count) for make in makers]
        pairs = zip(bundles.training_sets, models, strict=True)
        fits = [np.nan_to_num(rows.y - model.loo_residuals)[:, None] for rows, model in pairs]
        found = bundles.errors(fits), models[0].leverage[:, None]
        costs = costs_of(evidence, *found, pilot.settled.variances, LIGHT_TAILS)
        cost, leverage = np.einsum("i,kij->k", pilot.says, [costs, found[1]]).tolist()
        return cost, evidence.per_df * leverage

    def worth_trying() -> Iterator[int]:
        """Yield ever greater counts, until their degrees of freedom alone cost too much."""
        most = min(
            _FREE_DF + _PER_PILOT_DF * math.ceil(pilot.settled.leverages.sum()), 4 * len(bundles)
        )
        best = math.inf
        for count in _steps(1, most):
            yield count - 1 + least
            cost, penalty = cost_and_penalty(count - 1 + least)
            if penalty >= (best := min(best, cost)):
                return

    return CountJudge(pilot, lambda count: cost_and_penalty(count)[0], worth_trying())
