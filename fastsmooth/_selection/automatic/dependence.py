"""Noise that is correlated from one bundle to the next, as in a time series.

The evidence is the variance of third differences between means of k bundles, times k, at k = 1, 2,
4 and so on. Independent noise makes that flat. A smooth curve makes it rise as k⁷, and a cycle
makes it rise and fall again. Correlated noise makes it rise as k² at most, and then level off.

The noise is modelled as white noise plus an AR(1) process, the means of one over each bundle, or a
moving average. A model must match the finest scales, and leaves the coarser ones to the curve.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.runtime import Floats, Table
from fastsmooth._selection.automatic.bundles import Bundles

_CIRCLE = 8192  # Spectra are worked out on a circle of this many bundles.
_SCALES = 2 ** np.arange(10)
_CONTRAST = np.array([1, -3, 3, -1]) / math.sqrt(20)
_LEAST_MEANS = 12  # The coarsest scale has at least this many means,
_LEAST_SCALES = 3  # and there are at least this many scales.
_LENGTHS = 2.0 ** np.arange(-1, 8, 1 / 3)  # These correlation lengths are tried,
_SHARES = np.array(
    [1, 0.98, 0.93, 0.85, 0.7, 0.5, 0.35, 0.2, 0.1]
)  # and these shares of the noise.
_DEVIATIONS = 2.0 ** np.arange(-1.5, 9, 1 / 3)  # A fit's figures are tabled for these bandwidths.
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
_MOSTLY_CLEAR, _MOST_HIDDEN = 0.75, 0.7  # See `find_dependence`.
_FLAT = 1e-9  # Below this share of their mean, squared contrasts are only rounding.
_RISING = 1.5  # One that starts to rise by this factor, as a random walk does, need not level off.
_TINY = 1e-200


class Dependence(NamedTuple):
    """What correlated noise does to a fit, tabled against a bundle's leverage in increasing order.

    Each figure is in units of a bundle's variance.
    """

    long_run: float  # This is the sum of all the autocorrelations.
    leverages: Floats
    optimisms: Floats  # This is the covariance of a bundle with its fit from the others.
    errors: Floats  # This is the variance of that fit's error, over what it is if independent.
    spreads: Floats  # This is Σ ℓ² for the whole fit,
    inflations: Floats  # and this is the fit's variance over that.

    def optimism(self, leverages: Any) -> Any:
        return leverages * np.interp(leverages, self.leverages, self.optimisms / self.leverages)

    def error(self, leverages: Floats) -> Any:
        return np.interp(leverages, np.append(0, self.leverages), np.append(1, self.errors))

    def inflation(self, spreads: Floats) -> Floats:
        return np.interp(spreads, self.spreads, self.inflations)


class _Tables(NamedTuple):
    """Functions of frequency have it on their last axis."""

    lengths: Floats
    spectra: Table
    contrasts: Any  # This has the axes [share, spectrum, scale].
    kernels: Table  # These are the transforms of Gaussians with a peak of 1.


def _mean(values: Any) -> Any:
    """Average over the circle's frequencies, of which the two at the ends count for half."""
    return (values.sum(axis=-1) - (values[..., 0] + values[..., -1]) / 2) * (2 / _CIRCLE)


@functools.cache
def _tables() -> _Tables:
    lags = np.minimum(np.arange(_CIRCLE), _CIRCLE - np.arange(_CIRCLE))
    ratios = lags / _LENGTHS[:, None]
    rates, decays = 1 / _LENGTHS[:, None], np.exp(-ratios)
    of_means = np.where(lags > 0, decays * (np.cosh(rates) - 1) / (rates + np.expm1(-rates)), 1)
    correlations = np.concatenate([decays, of_means, np.maximum(1 - ratios / 2, 0)])
    spectra = np.fft.rfft(correlations).real
    filters = [np.fft.rfft(_CONTRAST.repeat(k) / math.sqrt(k), _CIRCLE) for k in _SCALES]
    pure = np.column_stack([_mean(spectra * np.abs(each) ** 2) for each in filters])
    contrasts = 1 + _SHARES[:, None, None] * (pure - 1)
    kernels = np.fft.rfft(np.exp(-((lags / _DEVIATIONS[::-1, None]) ** 2) / 2)).real
    return _Tables(np.tile(_LENGTHS, 3), spectra, contrasts, kernels)


def _dependence(spectrum: Floats) -> Dependence:
    kernels = _tables().kernels
    leverages = 1 / kernels[:, 0]
    whole, others = kernels * leverages[:, None], (kernels - 1) / (kernels[:, :1] - 1)
    errors, spreads = (1 - others) ** 2, _mean(whole**2)
    return Dependence(
        float(spectrum[0]),
        leverages,
        _mean(others * spectrum),
        _mean(errors * spectrum) / _mean(errors),
        spreads,
        _mean(whole**2 * spectrum) / spreads,
    )


def _squared_contrasts(y: Floats, k: int) -> Floats:
    sums = np.append(0, y.cumsum())
    means = (sums[k:] - sums[:-k]) / math.sqrt(k)
    size = len(means) - 3 * k
    return np.asarray(sum(c * means[j * k :][:size] for j, c in enumerate(_CONTRAST)) ** 2)


def _window_means(values: Floats, width: int, size: int) -> Floats:
    """Return that many running means, centred on those of the windows that would give that many."""
    width, sums = min(width, len(values)), np.append(0, values.cumsum())
    firsts = (np.arange(size) + (len(values) - size + 1 - width) // 2).clip(0, len(values) - width)
    return np.asarray((sums[firsts + width] - sums[firsts]) / width)


def _variances(y: Floats, scales: Any) -> tuple[Floats, Floats, Floats]:
    """Return each scale's variance over the finest one's, its df, and its share clear of features.

    Both variances come from the same stretches of x. So the ratio is 1 for independent noise of any
    distribution and any local size, even though the stretches with features are dropped.
    """
    finest, features = _squared_contrasts(y, 1), np.zeros(len(y))
    ratios, df = np.ones(len(scales)), np.full(len(scales), len(y) / 2)
    clear_shares, rounding = np.ones(len(scales)), _FLAT * finest.mean()
    for j, k in enumerate(scales[1:].tolist(), 1):
        squares = _squared_contrasts(y, k)
        levels = _window_means(finest, 4 * k + _NEAR, len(squares)) + _TINY
        beneath = _window_means(finest, 4 * k - 3, len(squares))
        squares /= levels
        is_clear = _window_means(features, 4 * k, len(squares)) == 0
        clear_shares[j] = is_clear.mean()
        is_clear &= beneath > rounding  # A run of equal y says nothing.
        if np.count_nonzero(is_clear) < k:
            ratios, df, clear_shares = ratios[:j], df[:j], clear_shares[:j]
            break
        median = np.median(squares[is_clear])
        kept = is_clear & (squares <= _FEATURE * median)
        features[2 * k :][: len(squares)] += squares > _SURE_FEATURE * median
        ratios[j] = (squares[kept].sum() + _TINY) / ((beneath / levels)[kept].sum() + _TINY)
        df[j] = _OVERLAP * np.count_nonzero(kept) / k
    return ratios.clip(1e-9, 1e30), 1 / (1 / df + 1 / _MOST_DF), clear_shares


def _costs(ratios: Floats, df: Floats, models: Any) -> Any:
    """Return each model's deviance, with a last axis for the coarsest scale that it matches."""
    shares = ratios / models
    levels = (df * shares).cumsum(axis=-1) / df.cumsum()
    excess = shares[..., None, :] / levels[..., None]
    deviances = df * (excess - 1 - np.log(excess))
    is_matched = np.tri(len(df), dtype=bool)
    # The curve can add to a scale's variance, but cannot take any away.
    return np.where(is_matched, deviances, _PER_SCALE + deviances * (excess < 1)).sum(axis=-1)


def find_dependence(bundles: Bundles) -> Dependence | None:
    """Return the model that fits best, or None if independent noise does."""
    y, m = bundles.means.y, len(bundles)
    scales = _SCALES[m >= _SCALES * _LEAST_MEANS]
    if len(scales) < _LEAST_SCALES or np.abs(np.diff(y, 3)).mean() <= bundles.negligible:
        return None
    ratios, df, clear_shares = _variances(y, scales)
    scales = scales[: len(df)]
    independent = _costs(ratios, df, np.ones(len(df))).min()
    if independent <= _FOR_PURE:
        return None
    tables = _tables()
    costs = _costs(ratios, df, tables.contrasts[..., : len(scales)])
    costs += np.where(_SHARES == 1, _FOR_PURE, _FOR_MIXED)[:, None, None]
    is_rising = tables.contrasts[..., 1:2] >= _RISING * tables.contrasts[..., :1]
    # Many small peaks can look like slow noise beneath white noise, so that must be plain to see.
    is_plain = (_LEVELLED * tables.lengths[:, None] <= scales) & (clear_shares >= _MOSTLY_CLEAR)
    is_possible = is_rising | (is_plain & (_SHARES <= _MOST_HIDDEN)[:, None, None])
    longest = max(m / _LEAST_LENGTHS, _SHORT * (m >= _ENOUGH_FOR_SHORT))
    is_possible &= (tables.lengths <= longest)[:, None]
    costs = np.where(is_possible, costs, math.inf).min(axis=-1)
    if costs.min() >= independent:
        return None
    chances = np.exp((costs.min() - costs) / 2)
    shares = np.einsum("s,sk->k", _SHARES, chances / chances.sum())
    return _dependence(1 - shares.sum() + np.einsum("k,kf->f", shares, tables.spectra))
