"""Noise that is correlated from one bundle to the next, as in a time series.

The evidence is the variance of third differences between means of k bundles, times k, at k = 1, 2,
4 and so on. Independent noise makes that flat. A smooth curve makes it rise as k⁷, and a cycle
makes it rise and fall again. Correlated noise makes it rise as k² at most, and then level off.

One of the `noise_models` must match the finest scales, and leaves the coarser ones to the curve.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.order_statistics import median
from fastsmooth._engine.automatic.noise_models import (
    FIGURES_SIZE,
    LENGTHS,
    SCALES,
    SHARES,
    NoiseModels,
    noise_models,
)
from fastsmooth._engine.automatic.workspace import mean_of, set_running_sums, space_size, take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put, scratch

# Each scale has its variance over the finest one's, its df, and its share clear of features.
_RATIO, _DF, _CLEAR, MEASURES_SIZE = range(0, 4 * SCALES, SCALES)
_LEAST_MEANS = 12  # The coarsest scale has at least this many means,
_FEWEST_BUNDLES = 4 * _LEAST_MEANS  # and there are at least three scales.
_NEAR = 64  # A contrast is measured against the finest ones over at least this many bundles.
_FEATURE = 12  # A squared contrast of this many times the median may be from a peak or a jump,
_SURE_FEATURE = 100  # and with this many, the coarser scales leave that place out too.
_OVERLAP = 0.7  # Overlapping contrasts have this many degrees of freedom for each mean.
_MOST_DF = 300  # The models are only rough, so no scale counts for more degrees of freedom.
_PER_SCALE = 6.0  # These are the costs of leaving a scale to the curve,
_FOR_PURE, _FOR_MIXED = 12.0, 16.0  # and of correlated noise without white noise, and with it.
_LEVELLED = 4  # A model has levelled off at a scale of this many correlation lengths.
_LEAST_LENGTHS = 40  # The bundles hold at least this many,
_ENOUGH_FOR_SHORT, _SHORT = 180, 10.5  # but this many can tell a length up to this from a curve.
_MOSTLY_CLEAR, _MOST_HIDDEN = 0.75, 0.7  # See `_allowed_scales`.
_FLAT = 1e-9  # Below this share of their mean, squared contrasts are only rounding.
_RISING = 1.5  # One that starts to rise by this factor, as a random walk does, need not level off.
_TINY = 1e-200
_WHITE = np.ones(SCALES)


@inlined
def _squared_contrast(sums: Floats, i: int, k: int) -> float:
    """Return it for four means of k from i on, given the running sums of y."""
    outer = item(sums, i) + item(sums, i + 4 * k)
    contrast = 4 * (item(sums, i + k) + item(sums, i + 3 * k)) - 6 * item(sums, i + 2 * k) - outer
    return float(contrast * contrast / (20 * k))


@inlined
def _window_mean(sums: Floats, width: int, i: int, size: int) -> float:
    """Return the i-th of that many running means, centred on the windows that give that many."""
    count = len(sums) - 1
    width = min(width, count)
    first = min(max(i + ((count - size + 1 - width) >> 1), 0), count - width)
    return float((item(sums, first + width) - item(sums, first)) / width)


@inlined
def _measure(
    sums: Floats, finest: Floats, features: OutFloats, j: int, measures: OutFloats, space: OutFloats
) -> bool:
    """Measure scale j, mark its features, and return True, unless too little of it is clear.

    `finest` has the running sums of the finest squared contrasts. Both variances come from the same
    stretches of x. So their ratio is 1 for independent noise of any distribution and local size.
    """
    k, size = 1 << j, len(sums) - (4 << j)
    feature_sums, space = take(space, len(sums))
    squares, space = take(space, size)
    beneath, clear_squares = take(space, size)
    set_running_sums(features, feature_sums)
    rounding, featureless, clear = _FLAT * item(finest, len(finest) - 1) / (len(finest) - 1), 0, 0
    for i in steps(size):
        level = _window_mean(finest, 4 * k + _NEAR, i, size) + _TINY
        below, is_featureless = (
            _window_mean(finest, 4 * k - 3, i, size),
            _window_mean(feature_sums, 4 * k, i, size) == 0,
        )
        is_clear = is_featureless and below > rounding  # A run of equal y says nothing.
        put(squares, i, _squared_contrast(sums, i, k) / level)
        put(beneath, i, below / level if is_clear else math.nan)
        put(clear_squares, clear, item(squares, i))
        featureless, clear = featureless + is_featureless, clear + is_clear
    if clear < k:
        return False
    usual, kept, coarse, fine = median(clear_squares[:clear]), 0, _TINY, _TINY
    for i in steps(size):
        if item(beneath, i) >= 0 and item(squares, i) <= _FEATURE * usual:
            kept, coarse, fine = kept + 1, coarse + item(squares, i), fine + item(beneath, i)
        if item(squares, i) > _SURE_FEATURE * usual:
            put(features, i + 2 * k, 1.0)
    put(measures, _RATIO + j, min(max(coarse / fine, 1e-9), 1e30))
    put(measures, _DF + j, 1 / (k / (_OVERLAP * kept) + 1 / _MOST_DF))
    put(measures, _CLEAR + j, featureless / size)
    return True


@helper
def _deviance(measures: Floats, scales: int, model: Floats, allowed: int) -> float:
    """Return a model's least deviance. Bit c of `allowed` lets it match the scales up to c."""
    shares, logs = scratch(SCALES, np.float64), scratch(SCALES, np.float64)
    for j in steps(scales):
        put(shares, j, item(measures, _RATIO + j) / item(model, j))
        put(logs, j, math.log(item(shares, j)))
    least, weighted, whole = math.inf, 0.0, 0.0
    for coarsest in steps(scales):
        weighted += item(measures, _DF + coarsest) * item(shares, coarsest)
        whole += item(measures, _DF + coarsest)
        if allowed >> coarsest & 1:
            per_level, deviance = whole / weighted, _PER_SCALE * (scales - 1 - coarsest)
            log_per_level = math.log(per_level)
            for j in steps(scales):
                excess = item(shares, j) * per_level
                # The curve can add to a scale's variance, but cannot take any away.
                if j <= coarsest or excess < 1:
                    deviance += item(measures, _DF + j) * (
                        excess - 1 - item(logs, j) - log_per_level
                    )
            least = min(least, deviance)
    return least


@compiled
def measure_scales(y: Floats, negligible: float, measures: OutFloats, space: OutFloats) -> int:
    """Set the measures and return how many scales have them, or 0 if independent noise fits."""
    m, bends = len(y), 0.0
    if m < _FEWEST_BUNDLES:
        return 0
    sums, space = take(space, m + 1)
    finest, space = take(space, m - 2)
    features, space = take(space, m)
    set_running_sums(y, sums)
    for i in steps(m - 3):
        put(space, i, _squared_contrast(sums, i, 1))
        bends += abs(item(y, i + 3) - item(y, i) - 3 * (item(y, i + 2) - item(y, i + 1)))
    if bends <= negligible * (m - 3):
        return 0
    set_running_sums(space[: m - 3], finest)
    for i in steps(m):
        put(features, i, 0.0)
    put(measures, _RATIO, 1.0)
    put(measures, _DF, 1 / (2 / m + 1 / _MOST_DF))
    put(measures, _CLEAR, 1.0)
    scales = 1
    while scales < SCALES and m >= _LEAST_MEANS << scales:
        if not _measure(sums, finest, features, scales, measures, space):
            break
        scales += 1
    return scales if _deviance(measures, scales, _WHITE, -1) > _FOR_PURE else 0


@inlined
def _allowed_scales(
    measures: Floats, scales: int, model: Floats, share: float, length: float
) -> int:
    """Return a bit for each scale that may be the coarsest one that this model matches.

    Many small peaks can look like slow noise beneath white noise, so that must be plain to see.
    """
    if item(model, 1) >= _RISING * item(model, 0):
        return -1
    allowed = 0
    for j in steps(scales if share <= _MOST_HIDDEN else 0):
        is_plain = _LEVELLED * length <= 1 << j and item(measures, _CLEAR + j) >= _MOSTLY_CLEAR
        allowed |= is_plain << j
    return allowed


@compiled
def fit_dependence(
    measures: Floats, scales: int, m: int, models: NoiseModels, figures: OutFloats, space: OutFloats
) -> bool:
    """Average the models' figures by their likelihood, if one beats white noise."""
    longest, least = max(m / _LEAST_LENGTHS, _SHORT * (m >= _ENOUGH_FOR_SHORT)), math.inf
    costs = space[: len(SHARES) * len(LENGTHS)]
    for k in steps(len(costs)):
        share, length = item(SHARES, k // len(LENGTHS)), item(LENGTHS, k % len(LENGTHS))
        model, cost = models.contrasts[k * SCALES :], math.inf
        allowed = _allowed_scales(measures, scales, model, share, length)
        if allowed and length <= longest:
            cost = _deviance(measures, scales, model, allowed)
        put(costs, k, cost + (_FOR_PURE if share == 1 else _FOR_MIXED))
        least = min(least, item(costs, k))
    if not least < _deviance(measures, scales, _WHITE, -1):
        return False
    for k in steps(len(costs)):
        put(costs, k, math.exp((least - item(costs, k)) / 2))
    for i in steps(FIGURES_SIZE):
        put(figures, i, item(models.white, i))
    whole = mean_of(costs) * len(costs)
    for spectrum in steps(len(LENGTHS)):
        share = 0.0
        for k in steps(len(SHARES)):
            share += item(SHARES, k) * item(costs, k * len(LENGTHS) + spectrum) / whole
        for i in steps(FIGURES_SIZE):
            put(
                figures,
                i,
                item(figures, i) + share * item(models.changes, spectrum * FIGURES_SIZE + i),
            )
    return True


def find_dependence(y: Floats, negligible: float) -> OutFloats:
    """Return the figures of the dependence in these means. They are absent if there is none."""
    measures, figures, space = (
        np.empty(MEASURES_SIZE),
        np.empty(FIGURES_SIZE),
        np.empty(space_size(len(y))),
    )
    scales = measure_scales(y, negligible, measures, space)
    is_dependent = scales and fit_dependence(
        measures, scales, len(y), noise_models(), figures, space
    )
    return figures if is_dependent else figures[:0]
