"""The candidates that a search has tried, and how they compare under a criterion."""

import bisect
import functools
import math
from collections.abc import Iterable
from typing import Any

from fastsmooth._core.estimator import Estimator, Judge, RoughScorer, Scorer, Smoothness
from fastsmooth._core.scores import Totals
from fastsmooth._engine.runtime import Meter
from fastsmooth._engine.tolerances import EQUAL_SCORES
from fastsmooth._selection.design import negligible_residual

CRITERIA = "auto", "aicc", "loocv", "gcv", "cp"
_TINY = 1e-250  # This is below any scaled mean square, and does not underflow with any weight.


class Trials:
    """The `values` of the parameter that have been tried and their `totals`, keyed by smoothness.

    A candidate's risk is its score as the logarithm of a mean square, so that one search suits all
    the criteria and any units. Risks that differ only by rounding are made equal.

    AICc leaves the `repeats` out of n. Cp takes σ² from the roughest candidate with ν ≤ n/2. A
    `Judge` gives scores of its own, which are their own risks.
    """

    def __init__(
        self,
        estimator: Estimator,
        scorer: Scorer,
        criterion: str | Judge,
        repeats: int,
        meter: Meter,
    ) -> None:
        self._estimator, self._meter, self.repeats = estimator, meter, repeats
        self.values: dict[Smoothness, Any] = {}
        self.totals: dict[Smoothness, Totals] = {}
        self._scorer, self._criterion = scorer, "aicc" if criterion == "auto" else criterion
        self._judged: dict[Smoothness, float] = {}
        self._perfect = max(negligible_residual(estimator.sample) ** 2, _TINY)
        self._with_variance = functools.cache(
            lambda key: scorer([self.values[key]], meter, residual_df=True)[0]
        )
        self._variance_from = math.nan  # the candidate that gives Cp its σ²
        self._risks: dict[Smoothness, float] = {}
        self._distinct_risks: list[float] = []

    @property
    def n(self) -> int:
        """The number of rows less the repeats. A candidate must have been tried."""
        return next(iter(self.totals.values())).n - self.repeats

    def nearest_valid(self, smoothness: float) -> Smoothness:
        return self._estimator.smoothness(self._estimator.value_at(smoothness))

    def add(self, smoothnesses: Iterable[float]) -> None:
        """Try the valid values that are nearest these."""
        self.add_values(map(self._estimator.value_at, smoothnesses))

    def add_values(self, values: Iterable[Any]) -> list[Smoothness]:
        """Score the values that are new, and return the smoothness of each distinct value."""
        given = {self._estimator.smoothness(value): value for value in values}
        new = {key: value for key, value in given.items() if key not in self.totals}
        self.values.update(new)
        self.totals.update(zip(new, self._scorer([*new.values()], self._meter), strict=True))
        if not isinstance(self._criterion, str):
            self._judged.update(zip(new, self._criterion.scores([*new.values()]), strict=True))
        if self._criterion == "cp":
            moderate = (v for v, t in self.totals.items() if t.df <= t.n / 2 * (1 + EQUAL_SCORES))
            self._variance_from = min(moderate, default=max(self.totals))
            self._risks.clear()
        return [*given]

    def finish(self) -> None:
        """Make all the totals exact, if the scorer's were rough."""
        if isinstance(self._scorer, RoughScorer):
            self._scorer.finish()
            self._with_variance.cache_clear()
            self.totals, self._risks = {}, {}
            self.add_values([*self.values.values()])

    def _score(self, totals: Totals) -> float:
        if self._criterion == "aicc":
            return totals.aicc(self.repeats)
        if self._criterion == "cp":
            rough = self._with_variance(self._variance_from)
            return totals.cp(rough._replace(y_unit=totals.y_unit, w_unit=totals.w_unit).sigma2)
        return totals.gcv if self._criterion == "gcv" else totals.loocv

    def score(self, key: Smoothness) -> float:
        return self._judged[key] if self._judged else self._score(self.totals[key])

    def log_mean(self, squares: float, weight: float) -> float:
        """Return ln(squares/weight), with a floor that makes all near-perfect fits equal."""
        return math.log(max(squares / weight, self._perfect))

    def _new_risk(self, totals: Totals) -> float:
        least = self._perfect * totals.weight
        rss, press = max(totals.rss, least), max(totals.press, least)
        score = self._score(totals._replace(rss=rss, press=press, y_unit=1.0, w_unit=1.0))
        return score - 1 if self._criterion == "aicc" else math.log(score)  # AICc → ln mse + 1

    def _distinct(self, risk: float) -> float:
        if math.isnan(risk):
            return math.inf
        seen = self._distinct_risks
        place = bisect.bisect_left(seen, risk - EQUAL_SCORES)
        if place == len(seen) or seen[place] > risk + EQUAL_SCORES:
            seen.insert(place, risk)
        return seen[place]

    def risk(self, key: Smoothness) -> float:
        if key not in self._risks:
            risk = self._judged[key] if self._judged else self._new_risk(self.totals[key])
            self._risks[key] = self._distinct(risk)
        return self._risks[key]

    def best(self, among: Iterable[Smoothness] | None = None) -> Smoothness:
        """Return the smoothest of the candidates that have the least risk."""
        return min(sorted(self.totals if among is None else among, reverse=True), key=self.risk)

    def nearest_in_df(self, df: float) -> Smoothness:
        return min(sorted(self.totals, reverse=True), key=lambda v: abs(self.totals[v].df - df))
