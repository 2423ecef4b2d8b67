"""Searching a smoothing parameter on a logarithmic scale, for any linear smoother.

The candidates are the rungs of a ladder, evenly spaced in logarithm from the roughest value to the
smoothest. The search is a branch and bound: a run of untried rungs is split unless a lower bound
on its risk (see `Trials`) shows that it cannot hold the minimum. The best rungs are then refined.
"""

import itertools
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
lazy from scipy.optimize import brentq

from fastsmooth._core.estimator import Scale
from fastsmooth._core.scores import Totals
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.tolerances import DF_MATCH
from fastsmooth._selection.design import noise_variance
from fastsmooth._selection.trials import Trials

_PRECISION = 0.005  # The logarithm of the best value is found to within this.
_PARABOLAS = 8  # After this many steps of a refinement, golden sections make sure that it ends.
_GOLDEN = 0.382  # (3 − √5)/2
_MOST_REFINED = 3  # At most this many local minima are refined.
_NEGLIGIBLE_DF = 0.01  # A gain no greater than the penalty for this much ν is not looked for.
# Few sites make the score ragged and cheap. Beyond each of these, an octave has half the rungs.
_FEW_SITES, _MANY_SITES = 10_000, 100_000
# With no bias the risk is ln σ² + cν/n. This is below c: 0.7 for kernels and 1 for projections.
_COST_OF_DF = 0.6
# The estimate of ln σ² may be off by this over √sites. With the rung that is tried past the limit,
# that allows for three standard errors.
_NOISE_MARGIN = 2.0
_DF_STEPS = 8  # This many doubling steps, from a factor of 4, span over 150 powers of ten.


def hopeless_df(sites: Sites, trials: Trials, noise: float, best: float) -> float:
    """Return the ν from which even an unbiased fit has a risk above `best`, if σ² is `noise`."""
    margin = _NOISE_MARGIN / math.sqrt(len(sites.rows.x))
    possible_gain = max(best - trials.log_mean(noise, 1), 0) + margin
    return possible_gain * trials.n / _COST_OF_DF


class _Ladder:
    """The rungs, numbered from the roughest. −1 and len(rungs) stand for the ladder's two ends.

    The `first` to try is the typical one. On few sites, so is every second octave from there.
    """

    def __init__(self, sites: Sites, trials: Trials, scale: Scale) -> None:
        self._sites, self._trials, count = sites, trials, len(sites.rows.x)
        self._noise = noise_variance(sites) if count > _FEW_SITES else None
        per_octave = 4 if count <= _FEW_SITES else 2 if count <= _MANY_SITES else 1
        self._per_octave = per_octave
        octaves = math.log2(scale.smoothest) - math.log2(scale.roughest)
        size = math.ceil(per_octave * octaves - 1e-6) + 1
        self.rungs: list[float] = np.geomspace(scale.roughest, scale.smoothest, size).tolist()
        typical = min(int(np.searchsorted(self.rungs, scale.typical * (1 - 1e-9))), size - 1)
        stride = 2 * per_octave if count <= _FEW_SITES else size
        self.first = range(typical % stride, size, stride)
        self.tried: list[int] = []

    def climb(self, rungs: Sequence[int]) -> None:
        self._trials.add(self.rungs[k] for k in rungs)
        self.tried = sorted([*self.tried, *rungs])

    def risk(self, rung: int) -> float:
        return self._trials.risk(self.rungs[rung])

    def _totals(self, rung: int) -> Totals:
        return self._trials.totals[self.rungs[rung]]

    def _log_mse(self, rung: int) -> float:
        return self._trials.log_mean(self._totals(rung).rss, self._totals(rung).weight)

    def _bound(self, rough: int, smooth: int) -> float:
        """Return a lower bound on the risk between two tried rungs, or between one and an end.

        A risk is ln mse plus a penalty. Smoothing more raises the first and lowers the second.
        """
        if rough < 0:
            return self._trials.log_mean(0, 1) + self.risk(smooth) - self._log_mse(smooth)
        if smooth == len(self.rungs):
            return self._log_mse(rough)
        penalties = (self.risk(rung) - self._log_mse(rung) for rung in (rough, smooth))
        usual_penalty = 2 * (self._totals(smooth).df + 1) / self._trials.n
        return self._log_mse(rough) + min(usual_penalty, *penalties)

    def _hopeless_df(self, best: float) -> float:
        if self._noise is None:
            return math.inf
        return hopeless_df(self._sites, self._trials, self._noise, best)

    def _is_promising(self, rough: int, smooth: int, best: float) -> bool:
        """Whether the risk may be below `best` between two tried rungs, or one and an end."""
        if best - 2 * _NEGLIGIBLE_DF / self._trials.n <= self._bound(rough, smooth):
            return False
        if smooth == len(self.rungs) or self.risk(smooth) == best:
            return True
        return self._totals(smooth).df < self._hopeless_df(best)

    def _rung_between(self, rough: int, smooth: int, best: float) -> int:
        """Return the middle rung or, as rough rungs are slow, the first whose ν looks hopeless."""
        middle = (rough + smooth) // 2
        if smooth == len(self.rungs):
            return middle
        df, growth = self._totals(smooth).df, math.log(2) / self._per_octave  # as if ν ∝ 1/h
        if (beyond := min((k for k in self.tried if k > smooth), default=None)) is not None:
            growth = max(math.log(df / self._totals(beyond).df) / (beyond - smooth), 1e-9)
        steps = math.log(self._hopeless_df(best) / df) / growth
        return smooth - (math.ceil(max(steps, 1)) if steps < smooth - middle else smooth - middle)

    def next_rungs(self) -> list[int]:
        """Return a rung from each untried run that may hold the minimum."""
        best = min(map(self.risk, self.tried))
        return [
            self._rung_between(rough, smooth, best)
            for rough, smooth in pairwise([-1, *self.tried, len(self.rungs)])
            if smooth - rough > 1 and self._is_promising(rough, smooth, best)
        ]

    def brackets(self) -> list[tuple[float, float]]:
        """Return the values on either side of each local minimum that refining could make best."""
        best, found = min(map(self.risk, self.tried)), []
        for k in sorted(self.tried, key=self.risk) if best < math.inf else ():
            rungs = [rung for rung in (k - 1, k, k + 1) if rung in self.tried]
            rises = [self.risk(rung) - self.risk(k) for rung in rungs]
            # A parabola dips by at most an eighth of the greater rise, so a half is generous.
            may_win = min(rises) == 0 and self.risk(k) - max(rises) / 2 <= best
            if may_win and any(self._is_promising(a, b, best) for a, b in pairwise(rungs)):
                found.append((self.rungs[rungs[0]], self.rungs[rungs[-1]]))
        return found[:_MOST_REFINED]


def vertex(places: list[float], risks: list[float]) -> float:
    """Return where the parabola through three points is least, or NaN if it has no minimum."""
    (a, b, c), (risk_a, risk_b, risk_c) = places, risks
    slope, next_slope = (risk_b - risk_a) / (b - a), (risk_c - risk_b) / (c - b)
    curvature = (next_slope - slope) / (c - a)
    return (a + b - slope / curvature) / 2 if curvature > 0 else math.nan


def _distance(place: float) -> float:
    """Return the distance from 0, tilted so that rounding does not decide between two sides."""
    return abs(place + 1e-6)


def _refine(trials: Trials, low: float, high: float) -> None:
    """Close in on a minimum until there is a worse candidate within _PRECISION on each side.

    It takes parabolic steps and golden sections, as Brent (1973) does. Unlike SciPy's minimisers,
    it starts from the candidates that were already tried. A place is ln(value/best).
    """
    for attempt in itertools.count():
        inside = [v for v in trials.totals if low <= v <= high]
        best = trials.best(inside)
        risks = {math.log(v / best): trials.risk(v) for v in inside}
        below = max((place for place in risks if place < 0), default=0.0)
        above = min((place for place in risks if place > 0), default=0.0)
        wider = max(below, above, key=_distance)
        if abs(wider) <= _PRECISION:
            return
        nearest = sorted(risks, key=_distance)[:3]
        step = vertex(nearest, [risks[place] for place in nearest]) if len(nearest) == 3 else 0.0
        if attempt >= _PARABOLAS or not below <= step <= above:
            step = _GOLDEN * wider
        elif abs(step) < _PRECISION:
            step = math.copysign(0.9 * _PRECISION, wider)
        trials.add([best * math.exp(step)])


def minimise(sites: Sites, trials: Trials, scale: Scale) -> None:
    """Try the values that it takes to find the least score."""
    ladder = _Ladder(sites, trials, scale)
    ladder.climb(ladder.first)
    while rungs := ladder.next_rungs():
        ladder.climb(rungs)
    for low, high in ladder.brackets():
        _refine(trials, low, high)


def match_df(trials: Trials, scale: Scale, df: float) -> None:
    """Try the values that it takes to find the one nearest these degrees of freedom."""

    def excess(log_value: float) -> float:
        """Return ln(ν/df), or 0 if that is near enough, which ends the search for a root."""
        value = min(max(math.exp(min(log_value, 700)), scale.limits[0]), scale.limits[1])
        trials.add([value])
        ratio = math.log(trials.totals[trials.nearest_valid(value)].df / df)
        return ratio if abs(ratio) > DF_MATCH else 0.0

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
