"""The two families, as functions of the link η. `is_binomial` is false for the Poisson."""

import math

from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import (
    larger,
    load_part,
    magnitude,
    smaller,
    splat,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import exp, log1p

_GREATEST_LINK = 700.0  # The exponential reaches no farther.


@inlined
def mean_and_rest(link: Vector, is_binomial: bool) -> tuple[Vector, Vector]:
    """Return μ and the variance over μ, which for the binomial is 1 − μ with all its digits."""
    if not is_binomial:
        return exp(smaller(larger(link, -_GREATEST_LINK), _GREATEST_LINK)), splat(1.0)
    odds = exp(larger(0.0 - magnitude(link), -_GREATEST_LINK))
    greater = 1 / (1 + odds)
    return where(link > 0.0, greater, odds * greater), where(link > 0.0, odds * greater, greater)


@inlined
def loss(link: Vector, events: Vector, others: Vector, is_binomial: bool) -> Vector:
    """Return minus the log-likelihood. `others` is w·(1 − y), or for the Poisson w itself."""
    if not is_binomial:
        return others * mean_and_rest(link, False)[0] - events * link
    shared = log1p(exp(larger(0.0 - magnitude(link), -_GREATEST_LINK)))
    return (events + others) * shared + where(link > 0.0, others * link, 0.0 - events * link)


@compiled
def set_means(links: OutFloats, is_binomial: bool) -> None:
    """Turn each η into its μ, in place."""
    for i in range(0, len(links), LANES):
        link = load_part(links, i, len(links), 0.0)
        mean = where(link < -_GREATEST_LINK, 0.0, mean_and_rest(link, is_binomial)[0])
        store_part(links, i, len(links), where(link <= math.inf, mean, math.nan))
