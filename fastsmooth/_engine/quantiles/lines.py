"""The line a + b·u with the least weighted check loss, among the rows of a *band*.

The band holds the rows near a first guess. The others stay on their side of any line near that, so
they enter only as two sums (Portnoy and Koenker 1997). For a given slope, the best a is a weighted
quantile. What is left is convex in the slope, and its tangents find the least in a few steps.
"""

import math
from typing import NamedTuple

from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, load_part, put, splat, store_part, total, where
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import CHECK_LOSS_ROUNDING, X_ROUNDING

_SCATTER = 2654435761  # Multiples of this pick pivots at places that no pattern in the data fits.
_MOST_CUTS = 100


class Band(NamedTuple):
    """The rows' u, y and weights w·K, with room for two more columns.

    The other rows have Σ w K s and Σ w K s u, where s is τ above the line and τ − 1 below it.
    """

    u: OutFloats
    y: OutFloats
    w: OutFloats
    values: OutFloats
    weights: OutFloats
    level: float
    outside: float
    outside_moment: float


@helper
def weighted_quantile(values: OutFloats, weights: OutFloats, wanted: float) -> float:
    """Return the least value with that much weight at or below it. Both arrays are used up."""
    count, tries, pivot = len(values), 0, math.nan
    while count:
        tries += 1
        pivot, lower, tied = item(values, tries * _SCATTER % count), splat(0.0), splat(0.0)
        for i in steps(0, count, LANES):
            some, w = load_part(values, i, count, 0.0), load_part(weights, i, count, 0.0)
            lower, tied = lower + where(some < pivot, w, 0.0), tied + where(some <= pivot, w, 0.0)
        below, through, kept = total(lower), total(tied), 0
        if below < wanted <= through:
            break
        side = -1.0 if wanted <= below else 1.0
        wanted -= through if side > 0 else 0.0
        for i in steps(count):
            value = item(values, i)
            put(values, kept, value)
            put(weights, kept, item(weights, i))
            kept += side * value > side * pivot
        count = kept
    return float(pivot)


@inlined
def _at_slope(
    band: Band, slope: float, guess: float, wanted: float
) -> tuple[float, float, float, float]:
    """Return the best intercept, the loss from that `guess`, its slope in b, and its rounding."""
    count, level = len(band.u), band.level
    for i in steps(0, count, LANES):
        residuals = load_part(band.y, i, count, 0.0) - slope * load_part(band.u, i, count, 0.0)
        store_part(band.values, i, count, residuals)
        store_part(band.weights, i, count, load_part(band.w, i, count, 0.0))
    intercept = weighted_quantile(band.values, band.weights, wanted)
    losses = lower = lower_moment = tied = tied_moment = moment = splat(0.0)
    for i in steps(0, count, LANES):
        u, w = load_part(band.u, i, count, 0.0), load_part(band.w, i, count, 0.0)
        residual = (load_part(band.y, i, count, 0.0) - slope * u) - intercept
        is_lower, is_tied = where(residual < 0.0, w, 0.0), where(residual * residual <= 0.0, w, 0.0)
        losses += (level * w - is_lower) * residual
        lower, lower_moment, moment = lower + is_lower, lower_moment + is_lower * u, moment + w * u
        tied, tied_moment = tied + is_tied, tied_moment + is_tied * u
    # The rows on the line share what is left of the weight that belongs below it.
    share = min(max((wanted - total(lower)) / total(tied), 0.0), 1.0)
    gradient = total(lower_moment) + share * total(tied_moment) - level * total(moment)
    loss = total(losses) - (intercept - guess) * band.outside
    gradient -= band.outside_moment
    # Beside a row that outweighs all the others, it may be only rounding, and never change sign.
    gradient *= abs(gradient) > X_ROUNDING * (abs(total(moment)) + abs(band.outside_moment))
    return intercept, loss, gradient, CHECK_LOSS_ROUNDING * total(losses)


@helper
def best_line(
    band: Band, intercept: float, slope: float, leeway: float
) -> tuple[float, float, bool]:
    """Return the best line whose slope is within the leeway of this one, and whether it is inside.

    A slope that is 0 but for rounding is made 0, so that a quantile of counts is a count.
    """
    whole = 0.0
    for i in steps(len(band.w)):
        whole += item(band.w, i)
    wanted = band.level * whole + band.outside
    if not 0 < wanted <= whole:
        return intercept, slope, False
    # These are the slope, the loss and its gradient at each end of the bracket.
    low = high = math.nan, 0.0, 0.0
    tried, bound, found = slope, -math.inf, intercept
    for _ in steps(_MOST_CUTS):
        tried = 0.0 if abs(tried) < CHECK_LOSS_ROUNDING * 1e4 * leeway else tried
        found, loss, gradient, rounding = _at_slope(band, tried, intercept, wanted)
        loss -= (tried - slope) * band.outside_moment
        if loss <= bound + rounding or gradient == 0 or tried == low[0] or tried == high[0]:
            break
        low, high = (
            ((tried, loss, gradient), high) if gradient < 0 else (low, (tried, loss, gradient))
        )
        if math.isnan(low[0] + high[0]):
            if abs(tried - slope) > leeway / 2:
                return found, tried, False
            tried = slope - math.copysign(leeway, gradient)
            continue
        tried = low[0] + (high[1] - low[1] - high[2] * (high[0] - low[0])) / (low[2] - high[2])
        tried = min(max(tried, low[0]), high[0])
        bound = low[1] + low[2] * (tried - low[0])
    return found, tried, abs(found - intercept) <= leeway < math.inf
