"""Searching a smoothing parameter on a logarithmic scale, for any linear smoother.

Candidates lie on a ladder from the roughest value to the smoothest. A run of untried rungs is halved
unless a bound shows that it cannot hold the minimum. Brent's method then refines the best rungs.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._design import noise_squares
from fastsmooth._inputs import Data
from fastsmooth._trials import Trials

_PRECISION = 0.005
_MOST_REFINED = 3  # local minima
_NEGLIGIBLE_DF = 0.01  # a gain no greater than the penalty for this is not looked for
_FEW_SITES, _MANY_SITES = 10_000, 100_000  # the score is more ragged, and cheaper, with fewer
_DF_TOLERANCE = 1e-7
_DF_STEPS = 8  # that double in length, from a factor of 4, while looking for the other side


class Scale(NamedTuple):
    """The values worth searching, one to start from, and the `limits` on what is valid."""

    roughest: float
    typical: float
    smoothest: float
    limits: tuple[float, float]


class _Ladder:
    def __init__(self, data: Data, trials: Trials, scale: Scale) -> None:
        self._trials, self._sites = trials, len(data.in_order()[0].rows.x)
        self._noise = noise_squares(data)
        per_octave = 4 if self._sites <= _FEW_SITES else 2 if self._sites <= _MANY_SITES else 1
        octaves = math.log2(scale.smoothest) - math.log2(scale.roughest)
        count = math.ceil(per_octave * octaves - 1e-6) + 1
        self.rungs: list[float] = np.geomspace(scale.roughest, scale.smoothest, count).tolist()
        typical = min(int(np.searchsorted(self.rungs, scale.typical * (1 - 1e-9))), count - 1)
        stride = 2 * per_octave if self._sites <= _FEW_SITES else count
        self.first = range(typical % stride, count, stride)
        self.tried: list[int] = []

    def climb(self, rungs: range | list[int]) -> None:
        self._trials.add(self.rungs[k] for k in rungs)
        self.tried = sorted([*self.tried, *rungs])

    def risk(self, rung: int) -> float:
        return self._trials.risk(self.rungs[rung])

    def _bound_by_trend(self, rough: int, smooth: int) -> float:
        """Smoothing more raises the mse, and lowers the penalty that the criterion adds to it."""
        if rough < 0:
            return -math.inf
        trials, ends = self._trials, [k for k in (rough, smooth) if k < len(self.rungs)]
        totals = [trials.totals[self.rungs[k]] for k in ends]
        log_mses = [trials.log_mean(end.rss, end.weight) for end in totals]
        least_df = totals[-1].df if smooth in ends else 0
        penalties = [self.risk(k) - log_mse for k, log_mse in zip(ends, log_mses, strict=True)]
        return log_mses[0] + min(
            2 * (least_df + 1) / (totals[0].n - trials.repeats), *penalties
        ) * (smooth in ends)

    def _bound_by_noise(self, smooth: int, best: float) -> float:
        """With no bias, the risk is ln σ² + cν/n, where c is 0.7 for a kernel and more for others."""
        totals = self._trials.totals[self.rungs[smooth]]
        noise = self._trials.log_mean(self._noise, totals.weight)
        margin = 4 / math.sqrt(self._sites)  # about four standard errors of that estimate
        if noise - margin > best:  # then it is not noise that was measured
            return -math.inf
        return noise - margin + 0.6 * totals.df / (totals.n - self._trials.repeats)

    def is_promising(self, rough: int, smooth: int, best: float) -> bool:
        """Whether the risk may be below `best` between two tried rungs, or one and an end."""
        n = self._trials.totals[self.rungs[self.tried[0]]].n - self._trials.repeats
        if self._bound_by_trend(rough, smooth) >= best - 2 * _NEGLIGIBLE_DF / n and best < math.inf:
            return False
        if smooth == len(self.rungs) or self.risk(smooth) == best:
            return True
        return self._bound_by_noise(smooth, best) < best

    def next_rungs(self) -> list[int]:
        best = min(map(self.risk, self.tried))
        return [
            (rough + smooth) // 2
            for rough, smooth in pairwise([-1, *self.tried, len(self.rungs)])
            if smooth - rough > 1 and self.is_promising(rough, smooth, best)
        ]

    def brackets(self) -> list[tuple[float, float]]:
        """Around the local minima that refining could make the best."""
        risks, found = {k: self.risk(k) for k in self.tried}, []
        best = min(risks.values())
        for k in sorted(risks, key=risks.__getitem__):
            sides = [side for side in (k - 1, k + 1) if side in risks]
            rises = [risks[side] - risks[k] for side in sides]
            # A parabola dips below its lowest rung by at most an eighth of the greater rise.
            if rises and min(rises) >= 0 and risks[k] - max(rises) / 2 <= best < math.inf:
                if any(self.is_promising(*sorted((k, side)), best) for side in sides):
                    found.append((self.rungs[min(k, *sides)], self.rungs[max(k, *sides)]))
        return found[:_MOST_REFINED]


def minimise(data: Data, trials: Trials, scale: Scale) -> None:
    """Try the values that it takes to find the least score."""
    from scipy.optimize import minimize_scalar

    ladder = _Ladder(data, trials, scale)
    ladder.climb(ladder.first)
    while rungs := ladder.next_rungs():
        ladder.climb(rungs)

    def risk(step: float, start: float) -> float:
        trials.add([value := start * math.exp(step)])
        return min(trials.risk(value), 1e10)

    for low, high in ladder.brackets():
        bounds, options = (0, math.log(high / low)), {"xatol": _PRECISION}
        minimize_scalar(risk, bounds=bounds, args=(low,), method="bounded", options=options)


def match_df(trials: Trials, scale: Scale, df: float) -> None:
    """Try the values that it takes to find one with these degrees of freedom."""
    from scipy.optimize import brentq

    def excess(log_value: float) -> float:
        value = min(max(math.exp(min(log_value, 700)), scale.limits[0]), scale.limits[1])
        trials.add([value])
        ratio = math.log(trials.totals[value].df / df)
        return ratio if abs(ratio) > _DF_TOLERANCE else 0.0

    here = math.log(scale.typical)
    step = math.copysign(math.log(4), excess(here))
    for _ in range(_DF_STEPS):
        if excess(here) * excess(here + step) <= 0:
            brentq(excess, here, here + step, xtol=1e-9)
            return
        here, step = here + step, 2 * step
    reached = [totals.df for totals in trials.totals.values()]
    side, end = ("least", min(reached)) if step > 0 else ("most", max(reached))
    raise ValueError(f"df must be at {side} {end:.6g} for this smoother on these x, got {df:g}")
