"""Searching a smoothing parameter that is a count, such as k or the number of bins.

Scores are ragged in a count, so no curve is fitted to them. The search walks from the smoothest
value until variance alone rules out any rougher, or from the roughest until bias has taken over.
It then halves the gaps beside the best.
"""

import math
from itertools import pairwise

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Scale
from fastsmooth._selection.design import noise_variance
from fastsmooth._selection.ladder import hopeless_df
from fastsmooth._selection.trials import Trials

_FEW_ROWS = 10_000  # Up to here the score is more ragged and cheaper, so the search is finer.
_ALWAYS_TRIED = 64  # No ν up to this is hopeless, as few rows cannot tell noise from a fast curve.
_LEAST_PENALTY = 1.5  # Every criterion charges about 2ν/n, and so at least this times ν/n.
_RAGGEDNESS = 3  # Chance moves one count's risk from its neighbours' by up to this times √ν/n.
_MOSTLY_ALONE = 0.7  # Several columns give no estimate of the noise, so a walk ends at this ν/n.
_PATIENCE = 4  # A walk upwards ends at this many times the best smoothness so far.
# Gaps are halved down to these ratios: the first beside the best on few rows, and else the second.
_FINE, _COARSE = 1.005, 1.02


def _walk_down(cache: SampleCache, trials: Trials, scale: Scale, per_octave: int) -> None:
    """Try ever rougher counts, a batch at a time, until no rougher one could be the best."""
    noise = noise_variance(cache.sites) if cache.sample.columns == 1 else 0.0
    smoothness = scale.smoothest
    while True:
        steps = (smoothness * 0.5 ** (k / per_octave) for k in range(scale.batch))
        trials.add(batch := [max(step, scale.roughest) for step in steps])
        smoothness = batch[-1]
        totals, best = trials.totals[min(trials.totals)], trials.risk(trials.best())
        unbeatable = best <= trials.log_mean(0, 1) + _LEAST_PENALTY * totals.df / totals.n
        hopeless = totals.df > max(hopeless_df(cache.sites, trials, noise, best), _ALWAYS_TRIED)
        hopeless = hopeless or (cache.sample.columns > 1 and totals.df > _MOSTLY_ALONE * totals.n)
        if unbeatable or hopeless or smoothness <= scale.roughest:
            return
        smoothness = max(smoothness * 0.5 ** (1 / per_octave), scale.roughest)


def _walk_up(trials: Trials, scale: Scale, per_octave: int) -> None:
    """Try ever smoother counts, until the best has been left well behind."""
    smoothness = scale.roughest
    while True:
        trials.add([smoothness])
        if smoothness >= min(_PATIENCE * max(trials.best(), _PATIENCE), scale.smoothest):
            return
        smoothness = min(smoothness * 2 ** (1 / per_octave), scale.smoothest)


def _gaps_to_halve(trials: Trials, few_rows: bool) -> list[float]:
    """Return the untried middles of the gaps beside the best, and beside its close rivals."""
    best = trials.best()
    margin = few_rows * _RAGGEDNESS * math.sqrt(trials.totals[best].df) / trials.totals[best].n

    def is_open(rough: float, smooth: float) -> bool:
        if best in (rough, smooth):
            return smooth / rough > (_FINE if few_rows else _COARSE)
        lower = min(trials.risk(rough), trials.risk(smooth))
        return smooth / rough > _COARSE and lower < trials.risk(best) + margin

    middles = ((a + b) / 2 for a, b in pairwise(sorted(trials.totals)) if is_open(a, b))
    return [middle for middle in middles if trials.nearest_valid(middle) not in trials.totals]


def minimise_count(cache: SampleCache, trials: Trials, scale: Scale) -> None:
    """Try the values that it takes to find the least score."""
    few_rows = cache.sample.n <= _FEW_ROWS
    per_octave = (4 if few_rows else 1) * (4 if scale.is_ragged else 1)
    if scale.starts_rough:
        _walk_up(trials, scale, per_octave)
    else:
        _walk_down(cache, trials, scale, per_octave)
    while middles := _gaps_to_halve(trials, few_rows):
        trials.add(middles)
