"""An interval for a mean from one for its link, which may rest on too few events.

With hardly any events near a point, Wald's interval for η spans every μ, although many rows without
one show that μ is small. An end that lies far out is therefore drawn in to Wilson's, for as many
trials as least squares averages there.
"""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.families import Family, FamilyModel, has_only_zeros_and_ones
from fastsmooth._engine.likelihood import LINK_LIMIT
from fastsmooth._engine.runtime import Floats, Indices, OutFloats

_TRUSTED_ERROR = 1.5  # Wald's interval stands up to this standard error of η.


def ends_for_means(
    family: Family,
    links: Floats,
    ends: tuple[OutFloats, OutFloats],
    z: float,
    linear_errors: Callable[[Indices], Floats],
) -> tuple[OutFloats, OutFloats]:
    """Turn ends for η at the normal quantile z into those for μ, in place.

    `linear_errors` gives 1/√trials at some of the points.
    """
    (lower, upper), reach = ends, z * _TRUSTED_ERROR
    with np.errstate(invalid="ignore"):
        is_trusted = (upper - lower <= 2 * reach) & (np.abs(links) < LINK_LIMIT)
    if len(few := np.flatnonzero(~is_trusted & (links == links))):
        own, spreads = links[few], (z * linear_errors(few)) ** 2
        with np.errstate(invalid="ignore"):
            low, high = map(family.links, family.score_ends(family.means(own.copy()), spreads))
        is_unknown = np.abs(own) >= LINK_LIMIT  # Every y in the window is at one end of the range.
        lower[few] = np.fmax(np.where(is_unknown, np.nan, lower[few]), np.fmin(low, own - reach))
        upper[few] = np.fmin(np.where(is_unknown, np.nan, upper[few]), np.fmax(high, own + reach))
    return family.means(lower), family.means(upper)


def possible_outcomes(
    model: FamilyModel, curve: Floats, lower: Floats, upper: Floats, tail: float
) -> tuple[OutFloats, OutFloats]:
    """Return the ends of a prediction interval as values that y can have."""
    sample, highest = model.sample, model.family.highest
    if model.family.is_binomial and has_only_zeros_and_ones(sample.rows):
        return (curve >= 1 - tail) + 0 * curve, (curve > tail) + 0 * curve
    if not (sample.usable_part(sample.rows.y) % 1).any():
        lower, upper = lower.round(), upper.round()
    return lower.clip(0, highest), upper.clip(0, highest)
