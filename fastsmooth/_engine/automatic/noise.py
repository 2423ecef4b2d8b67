"""The variance of each bundle's mean, pooled from the errors of many bundles.

It is a level that changes smoothly along x, times a shape that follows the bundle's weights:

    shape = shared + surveyed·Σ w²/(Σ w)² + precise/Σ w

The first part is noise that a bundle's rows share. The second is from rows of equal variance, as in
a survey, and the third from rows whose weights are their precisions.
"""

import math

import numpy as np

from fastsmooth._engine.automatic.bundles import BundleFields
from fastsmooth._engine.automatic.chain import set_posterior
from fastsmooth._engine.automatic.ladder import set_expected
from fastsmooth._engine.automatic.left_out import fit_ladder
from fastsmooth._engine.automatic.workspace import mean_of, median_of, take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    item,
    lane_numbers,
    load_part,
    put,
    splat,
    store_part,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import log
from fastsmooth._engine.tolerances import ROUNDING_OF_FIT

_SHARED = np.array([0, 0.003, 0.03, 0.15, 0.4, 0.7, 0.9])  # These shares of the shape are tried.
_PRECISE = np.array([0, 0.1, 0.5, 0.9, 1])  # These shares of its other two parts are tried.
_FEWEST = 12.0  # The level is pooled with a standard deviation of at least this many bundles.
_WIDE_RUNG = 5  # This far from the top, a pool has a deviation of about a tenth of the bundles.
_LEAST_LEVEL = 0.05  # In judging a level, this share of the wide pool's is added to it.
_TEMPER = 0.5  # Neighbouring errors are not independent, so their likelihood counts for this much.
_RISE = 1.0  # See `set_posterior`.
_GROSS = 5  # An error of this many times the usual spread of y is a blunder,
_MOST_GROSS = 1e6  # and its square counts for at most this many times that one's.
_TINY = 1e-100  # This keeps a level of 0 out of logarithms and divisions.
_FEW, MANY_BUNDLES = 10, 20  # Between these, trust passes from replicates to errors.
_ENOUGH_SPARE = 8  # Replicates need this many degrees of freedom to be trusted in full,
_PRIOR_DF = 4  # and each bundle's own scatter is shrunk to the pool's with this many.


@compiled
def from_replicates(
    bundles: BundleFields, copies: int, variances: OutFloats
) -> tuple[float, float]:
    """Set the variances that the scatter at each x gives. Return their trust, from 0 to 1, and df.

    A few distinct x cannot show whether the differences between their means are shared noise. So
    those are taken for signal. The whole data set was repeated as that many `copies`.
    """
    m, counts, scatters = len(bundles.x), bundles.counts, bundles.scatters
    df = squares = 0.0
    for i in steps(m):
        put(variances, i, max(item(counts, i) / copies - 1, 0.0) * (item(scatters, i) > 0))
        df, squares = (
            df + item(variances, i),
            squares + item(scatters, i) * item(counts, i) / copies,
        )
    if m >= MANY_BUNDLES or not df:
        return 0.0, 0.0
    for i in steps(m):
        shrunk = item(scatters, i) * item(counts, i) / copies + _PRIOR_DF * squares / df
        of_rows = shrunk / (item(variances, i) + _PRIOR_DF)
        put(variances, i, of_rows * item(bundles.concentrations, i) * copies)
    trust = min((MANY_BUNDLES - m) / (MANY_BUNDLES - _FEW), 1.0) * min(df / _ENOUGH_SPARE, 1.0)
    # With two bundles, neither can be predicted from the others.
    return 1.0 if m <= 2 else trust, min(df, 3 * (df / m + _PRIOR_DF))


@inlined
def _set_pools(
    places: Floats, ones: Floats, own: Floats, rungs: Floats, tables: OutFloats, space: OutFloats
) -> None:
    """Set three tables: the local means without each value, its leverage, and the means with it."""
    width, size = len(rungs), len(own) * len(rungs)
    fit_ladder(places, own, ones, rungs, 0, width, 0, tables, tables[size:], space)
    for i in steps(len(own)):
        for at in steps(i * width, (i + 1) * width):
            step = item(tables, size + at) * (item(own, i) - item(tables, at))
            put(tables, 2 * size + at, item(tables, at) + step)


@inlined
def _set_level_costs(own: Floats, wide: Floats, weight: float, others: OutFloats) -> None:
    """Turn the table of the means of the other squares into each one's −2 ln(likelihood)."""
    width = len(others) // len(own)
    for i in steps(len(own)):
        for at in steps(i * width, (i + 1) * width, LANES):
            level = load_part(others, at, (i + 1) * width, 1.0) + _LEAST_LEVEL * item(wide, i)
            store_part(others, at, (i + 1) * width, (item(own, i) / level + log(level)) * weight)


@inlined
def _pool(own: Floats, usual: Floats, alike: float, levels: OutFloats, space: OutFloats) -> float:
    """Set the local means of the squares, and return their degrees of freedom.

    The pool's width is chosen along the bundles just as the curve's bandwidth is. The dispersion of
    the `usual` squares, which have no blunders, is 1 for normal noise. With rare events or heavy
    tails it is far more, and one event is worth that many bundles. The pools then stay wider, and
    all of them share one more event. In dependent noise, `alike` neighbours are worth one.
    """
    m, width = len(own), math.ceil(math.log2(len(own) / (_FEWEST * alike))) + 1
    rungs, space = take(space, width)
    places, space = take(space, m)
    ones, space = take(space, m)
    wide, space = take(space, m)
    tables, space = take(space, 3 * m * width)
    for k in steps(width):
        put(rungs, k, _FEWEST * alike * (1 << k))
    for i in steps(m):
        put(places, i, i)
        put(ones, i, 1.0)
    k, has_blunders, dispersion = max(width - _WIDE_RUNG, 0), mean_of(usual) < mean_of(own), 0.0
    _set_pools(places, ones, own, rungs, tables, space)
    if has_blunders:
        _set_pools(places, ones, usual, rungs[k : k + 1], space, space[3 * m :])
    for i in steps(m):
        pooled = item(space, 2 * m + i) if has_blunders else item(tables, (2 * m + i) * width + k)
        put(wide, i, pooled + _TINY)
        excess = item(usual, i) / item(wide, i) - 1
        dispersion += excess * excess / (2 * m)
    dispersion, costs = max(dispersion, 1.0), tables[: m * width]
    chances, space = take(space, m * width)
    _set_level_costs(own, wide, _TEMPER / dispersion / alike, costs)
    set_posterior(places, costs, rungs, _RISE, chances, space)
    set_expected(chances, tables[m * width :], width, wide)
    set_expected(chances, tables[2 * m * width :], width, levels)
    one_more = mean_of(usual) * (dispersion - 1) / m
    for i in steps(m):
        put(levels, i, item(levels, i) + one_more)
    return min(1.0 * m, math.sqrt(2) / mean_of(wide)) / alike


@helper
def _shape_cost(
    surveyed: Floats, precise: Floats, squares: Floats, shared: float, share: float
) -> float:
    """Return −2 ln(likelihood) for one shape at its best level."""
    m, logs, ratios = len(squares), splat(0.0), splat(0.0)
    for i in steps(0, m, LANES):
        own = (1 - share) * load_part(surveyed, i, m, 1.0) + share * load_part(precise, i, m, 1.0)
        shape = shared + (1 - shared) * own
        logs += where(lane_numbers() < m - i, log(shape), 0.0)
        ratios += load_part(squares, i, m, 0.0) / shape
    return float(total(logs) + m * math.log(total(ratios) / m))


@inlined
def _set_parts(
    bundles: BundleFields, surveyed: OutFloats, precise: OutFloats, space: OutFloats
) -> int:
    """Set two parts of the shape, over their medians. Count the precise shares worth trying."""
    concentrations, w = bundles.concentrations, bundles.w
    for i in steps(len(w)):
        put(precise, i, 1 / item(w, i))
    usual, usual_precise = median_of(concentrations, space), median_of(precise, space)
    varies = differ = False
    for i in steps(len(w)):
        put(surveyed, i, item(concentrations, i) / usual)
        put(precise, i, item(precise, i) / usual_precise)
        varies |= abs(item(surveyed, i) - 1) > ROUNDING_OF_FIT
        differ |= abs(item(surveyed, i) / item(precise, i) - 1) > ROUNDING_OF_FIT
    return len(_PRECISE) if differ else 1 if varies else 0


@inlined
def _set_shape(bundles: BundleFields, squares: Floats, shape: OutFloats, space: OutFloats) -> float:
    """Set the shape, averaged over candidates by their likelihood. Return its precise share."""
    precise, costs = take(space, len(shape))
    tried = _set_parts(bundles, shape, precise, costs) * len(_SHARED)
    if not (tried and mean_of(squares)):
        return 0.0
    least = math.inf
    for k in steps(tried):
        shared, share = item(_SHARED, k % len(_SHARED)), item(_PRECISE, k // len(_SHARED))
        put(costs, k, _shape_cost(shape, precise, squares, shared, share))
        least = min(least, item(costs, k))
    whole = mean_share = of_shared = of_surveyed = of_precise = 0.0
    for k in steps(tried):
        shared, share = item(_SHARED, k % len(_SHARED)), item(_PRECISE, k // len(_SHARED))
        chance = math.exp((least - item(costs, k)) * _TEMPER / 2)
        whole, mean_share = whole + chance, mean_share + chance * share
        of_shared += chance * shared
        of_surveyed += chance * (1 - shared) * (1 - share)
        of_precise += chance * (1 - shared) * share
    for i in steps(len(shape)):
        mixed = of_shared + of_surveyed * item(shape, i) + of_precise * item(precise, i)
        put(shape, i, mixed / whole)
    return mean_share / whole


@inlined
def estimate_noise(
    bundles: BundleFields, squares: Floats, long_run: float, variances: OutFloats, space: OutFloats
) -> tuple[float, float]:
    """Pool squares that each estimate a bundle's variance. Return the precise share and the df.

    A square that is gross is a blunder, which is left to raise only the level around it.
    """
    m, alike = len(bundles.x), (long_run + 1 / long_run) / 2  # It is so in an AR(1) process.
    shape, space = take(space, m)
    own, space = take(space, m)
    usual, space = take(space, m)
    precise = _set_shape(bundles, squares, shape, space)
    gross = _GROSS * bundles.spread if bundles.spread else math.inf
    for i in steps(m):
        put(own, i, min(item(squares, i), _MOST_GROSS * gross * gross) / item(shape, i))
        put(usual, i, min(item(squares, i), gross * gross) / item(shape, i))
        put(variances, i, 1.0)
    mean, df = mean_of(own), m / alike
    if m > 2 * _FEWEST * alike and mean:
        for i in steps(m):
            put(own, i, item(own, i) / mean)
            put(usual, i, item(usual, i) / mean)
        df = _pool(own, usual, alike, variances, space)
    for i in steps(m):
        put(variances, i, item(variances, i) * mean * item(shape, i))
    return precise, df
