"""The bandwidth of a one-sided fit, chosen by the error of predicting each x from that side."""

import math
from collections.abc import Sequence

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import read_sample
from fastsmooth._engine.problem import LEVERAGE, Target
from fastsmooth._engine.runtime import is_present
from fastsmooth._engine.sweep import outputs_in_order
from fastsmooth._engine.tolerances import EQUAL_SCORES
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._smoothers.local_polynomial.form import Form

_COARSE_STEP, _REFINEMENTS = 2.0, 3  # Each refinement halves the step in ln h around the best.
_SURE = 1e-9  # With a complement below this, a row alone decides its fit.


class ForecastJudge:
    """A `Judge` whose score is the mean squared error of predicting each site from one side.

    Rows at one x are predicted together. No error counts for more than the range of y, as a
    polynomial through the first few sites is wild at any h.
    """

    def __init__(self, cache: SampleCache, form: Form) -> None:
        self._sites = SampleCache(
            read_sample(*(c if is_present(c) else None for c in cache.sites.rows))
        ).sites
        self._form, self._scores = form._replace(family=None), dict[float, float]()

    def _score(self, h: float) -> float:
        (x, y, w), form = self._sites.rows, self._form
        fitted, leverages = outputs_in_order(
            self._sites, x, form.window(h), Target(form.degree, last=LEVERAGE)
        )
        complements = 1 - (leverages * w if is_present(w) else leverages)
        step = -1 if form.before else 1  # A site with too few others is predicted by the nearest.
        nearest = y[(np.arange(len(y)) + step).clip(0, len(y) - 1)]
        errors = np.divide(y - fitted, complements, out=y - nearest, where=complements > _SURE)
        errors = (errors / (np.ptp(y) or 1)).clip(-1, 1)
        return float(np.average(errors**2, weights=w if is_present(w) else None))

    def scores(self, values: Sequence[float]) -> list[float]:
        self._scores |= {h: self._score(h) for h in values if h not in self._scores}
        return [self._scores[h] for h in values]

    def _best_of(self, values: list[float]) -> float:
        """Return the widest of those with the least score."""
        scores = np.array(self.scores(values))
        return values[int(np.flatnonzero(scores <= scores.min() * (1 + EQUAL_SCORES))[-1])]

    def candidates(self) -> list[float]:
        x, step = self._sites.rows.x, _COARSE_STEP
        halves = np.diff(x / 2) if len(x) > 1 else np.ones(1)
        ends = np.array([np.median(halves), 2 * halves.sum()]) / self._form.deviation
        low, high = ends.clip(SMALLEST_H, LARGEST_H).tolist()
        count = math.ceil(math.log(high / low, step)) + 1
        best = self._best_of(np.geomspace(low, high, count).tolist())
        for _ in range(_REFINEMENTS):
            step = math.sqrt(step)
            near = [max(best / step, low), best, min(best * step, high)]
            best = self._best_of(near)
        return near
