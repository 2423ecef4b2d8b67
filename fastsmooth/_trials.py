"""The candidates that a search has tried, and how they compare under a criterion."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Protocol

from fastsmooth._design import repeated_rows, rounding_error
from fastsmooth._inputs import Data
from fastsmooth._scores import Totals

CRITERIA = "auto", "aicc", "loocv", "gcv", "cp"
_TINY = 1e-250  # below any mean square in scaled units, and above underflow with any weight
_EQUAL = 1e-12  # the relative difference between scores that rounding may cause


class Scorer(Protocol):
    def __call__(self, values: Sequence[float], residual_df: bool = False) -> list[Totals]:
        """The totals at each value of the smoothing parameter."""


class Trials:
    """Larger values are the smoother ones."""

    def __init__(self, data: Data, scorer: Scorer, criterion: str) -> None:
        self.totals: dict[float, Totals] = {}
        self.repeats = repeated_rows(data) if criterion == "auto" else 0
        self._data, self._scorer, self._criterion = data, scorer, criterion
        self._perfect = max(rounding_error(data) ** 2, _TINY)
        self._with_variance: dict[float, Totals] = {}
        self._risks: dict[float, float] = {}

    def add(self, values: Iterable[float]) -> None:
        new = [value for value in dict.fromkeys(values) if value not in self.totals]
        self.totals.update(zip(new, self._scorer(new), strict=True))
        if self._criterion == "cp":  # its σ² may change
            vars(self).pop("_noise", None)
            self._risks.clear()

    @cached_property
    def _noise(self) -> Totals:
        """Cp takes σ² from the roughest candidate with ν ≤ n/2, or else from the smoothest."""
        moderate = [value for value, t in self.totals.items() if t.df <= t.n / 2 * (1 + _EQUAL)]
        value = min(moderate, default=max(self.totals))
        if value not in self._with_variance:
            self._with_variance[value] = self._scorer([value], residual_df=True)[0]
        return self._with_variance[value]

    def _score(self, totals: Totals) -> float:
        if self._criterion in ("auto", "aicc"):
            return totals.aicc(self.repeats)
        if self._criterion == "cp":
            return totals.cp(
                self._noise._replace(y_unit=totals.y_unit, w_unit=totals.w_unit).sigma2
            )
        return totals.gcv if self._criterion == "gcv" else totals.loocv

    def score(self, value: float) -> float:
        return self._score(self.totals[value])

    def log_mean(self, squares: float, weight: float) -> float:
        """On the scale of `risk`. All fits that are perfect but for rounding are equally good."""
        return math.log(max(squares / weight, self._perfect))

    def risk(self, value: float) -> float:
        """The score as the logarithm of a mean square in scaled units; infinite if it is NaN."""
        if value not in self._risks:
            totals = self.totals[value]
            least = self._perfect * totals.weight
            rss, press = max(totals.rss, least), max(totals.press, least)
            score = self._score(totals._replace(rss=rss, press=press, y_unit=1.0, w_unit=1.0))
            risk = score - 1 if self._criterion in ("auto", "aicc") else math.log(score)
            self._risks[value] = math.inf if math.isnan(risk) else risk
        return self._risks[value]

    def best(self, low: float = 0.0, high: float = math.inf) -> float:
        """The smoothest of the candidates in this range that have the least score."""
        risks = {value: self.risk(value) for value in self.totals if low <= value <= high}
        least = min(risks.values())
        return max(value for value, risk in risks.items() if risk <= least + _EQUAL)
