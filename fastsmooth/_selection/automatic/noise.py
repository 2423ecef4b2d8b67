"""The variance of each bundle's mean, pooled from the errors of many bundles.

It is a level that changes smoothly along x, times a shape that follows the bundle's weights:

    shape = shared + surveyed·Σ w²/(Σ w)² + precise/Σ w

The first part is noise that a bundle's rows share. The second is from rows of equal variance, as in
a survey, and the third from rows whose weights are their precisions.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.automatic import fit_left_out, posterior_of
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime import Floats, Table
from fastsmooth._engine.tolerances import ROUNDING_OF_FIT
from fastsmooth._selection.automatic.bundles import Bundles
from fastsmooth._selection.design import copies_of

_SHARED = np.array([0, 0.003, 0.03, 0.15, 0.4, 0.7, 0.9])  # These shares of the shape are tried.
_PRECISE = np.array([0, 0.1, 0.5, 0.9, 1])  # These shares of its other two parts are tried.
_FEWEST = 12.0  # The level is pooled with a standard deviation of at least this many bundles.
_WIDE_RUNG = -5  # A wide pool has a standard deviation of about a tenth of the bundles.
_LEAST_LEVEL = 0.05  # In judging a level, this share of the wide pool's is added to it.
_TEMPER = 0.5  # Neighbouring errors are not independent, so their likelihood counts for this much.
_RISE = 1.0  # See `posterior_of`.
_GROSS = 5  # An error of this many times the usual spread of y is a blunder,
_MOST_GROSS = 1e6  # and its square counts for at most this many times that one's.
_TINY = 1e-100  # This keeps a level of 0 out of logarithms and divisions.
_FEW, _MANY = 10, 20  # Between these numbers of bundles, trust passes from replicates to errors.
_ENOUGH_SPARE = 8  # Replicates need this many degrees of freedom to be trusted in full,
_PRIOR_DF = 4  # and each bundle's own scatter is shrunk to the pool's with this many.


class BundleNoise(NamedTuple):
    """A variance for each bundle's mean, estimated with about `df` degrees of freedom."""

    variances: Floats
    precise: float  # This share of a row's own variance goes as 1/w.
    df: float


class Replicates(NamedTuple):
    """What the scatter at each x says about the noise, and how far to `trust` it, from 0 to 1.

    A few distinct x cannot show whether the differences between their means are shared noise. So
    those are taken for signal, and the replicates give the noise.
    """

    trust: float
    variances: Floats = ABSENT
    df: float = 0.0


def replicates_of(bundles: Bundles, cache: SampleCache) -> Replicates:
    if len(bundles) >= _MANY or not bundles.scatters.any():
        return Replicates(0.0)
    copies = 1 if np.gcd.reduce(bundles.counts.astype(int)) == 1 else copies_of(cache.sites)
    counts = bundles.counts / copies
    spare = np.where(bundles.scatters > 0, np.maximum(counts - 1, 0), 0)
    if not (df := float(spare.sum())):
        return Replicates(0.0)
    squares = bundles.scatters * counts
    of_rows = (squares + _PRIOR_DF * squares.sum() / df) / (spare + _PRIOR_DF)
    trust = min((_MANY - len(bundles)) / (_MANY - _FEW), 1) * min(df / _ENOUGH_SPARE, 1)
    if len(bundles) <= 2:  # No bundle can be predicted from the others.
        trust = 1.0
    local_df = min(df, 3 * (df / len(bundles) + _PRIOR_DF))
    return Replicates(trust, of_rows * bundles.concentrations * copies, local_df)


def _pools(own: Floats, rungs: Floats) -> tuple[Table, Table, Table]:
    """Return the local means of these values without each one and with it, and its leverage."""
    m = len(own)
    as_rows = Rows(*map(read_only, (np.arange(float(m)), own, np.ones(m))))
    others, leverages = fit_left_out(as_rows, rungs, 0)
    return others, others + leverages * (own[:, None] - others), leverages


def _levels(squares: Floats, gross: Floats, alike: float) -> tuple[Floats, float]:
    """Return the local mean of the squares, and its degrees of freedom.

    The pool's width is chosen along the bundles just as the curve's bandwidth is. The squares'
    dispersion is 1 for normal noise. With rare events or heavy tails it is far more, and one event
    is worth that many bundles. The pools then stay wider, and all of them share one more event. A
    square above `gross` is a blunder, which is left to raise only the level around it. In
    dependent noise, `alike` neighbouring squares are worth one.
    """
    squares = np.minimum(squares, _MOST_GROSS * gross)
    m, mean = len(squares), float(squares.mean())
    if m <= 2 * (fewest := _FEWEST * alike) or not mean:
        return np.full(m, mean), m / alike
    rungs = fewest * 2.0 ** np.arange(math.ceil(math.log2(m / fewest)) + 1)
    own, usual = squares / mean, np.minimum(squares, gross) / mean
    others, pools, leverages = _pools(own, rungs)
    k = [max(_WIDE_RUNG, -len(rungs))]
    wide = (_pools(usual, rungs[k])[1] if (usual < own).any() else pools[:, k]) + _TINY
    dispersion = max(np.mean((usual[:, None] / wide - 1) ** 2) / 2, 1)
    floored = others + _LEAST_LEVEL * wide
    costs = (own[:, None] / floored + np.log(floored)) * (_TEMPER / dispersion / alike)
    chances = posterior_of(np.arange(float(m)), costs, rungs, _RISE)
    levels = np.einsum("ik,ik->i", chances, pools) + usual.mean() * (dispersion - 1) / m
    df = min(m, math.sqrt(2) * m / np.einsum("ik,ik->", chances, leverages))
    return mean * levels, df / alike


def _shape(bundles: Bundles, squares: Floats) -> tuple[Floats, float]:
    """Return the shape, averaged over candidates by their likelihood, and its precise share."""
    surveyed, precise = bundles.concentrations, 1 / bundles.means.w
    surveyed, precise = surveyed / np.median(surveyed), precise / np.median(precise)
    shares = _PRECISE if np.ptp(surveyed / precise) > ROUNDING_OF_FIT else _PRECISE[:1]
    if not squares.any() or (len(shares) == 1 and np.ptp(surveyed) <= ROUNDING_OF_FIT):
        return surveyed, 0.0
    own = np.outer(1 - shares, surveyed) + np.outer(shares, precise)
    shapes = _SHARED[:, None, None] + (1 - _SHARED[:, None, None]) * own
    costs = np.log(shapes).sum(axis=-1) + len(squares) * np.log((squares / shapes).mean(axis=-1))
    chances = np.exp((costs.min() - costs) * _TEMPER / 2)
    chances /= chances.sum()
    return np.einsum("ab,abi->i", chances, shapes), float(np.einsum("ab,b->", chances, shares))


def estimate_noise(
    bundles: Bundles, squares: Floats, spent: float, replicates: Replicates, long_run: float
) -> BundleNoise:
    """Each square estimates a bundle's variance, after a fit that `spent` that many df."""
    shape, precise = _shape(bundles, squares)
    gross = (_GROSS * bundles.spread or math.inf) ** 2 / shape
    levels, df = _levels(squares / shape, gross, (long_run + 1 / long_run) / 2)  # So in AR(1).
    df, trust = max(df * (1 - spent / len(bundles)), 1), replicates.trust
    if not trust:
        return BundleNoise(levels * shape, precise, df)
    variances = (levels * shape) ** (1 - trust) * replicates.variances**trust
    return BundleNoise(variances, precise, (1 - trust) * df + trust * replicates.df)
