"""A ladder of bandwidths, and what the bundles say about each rung.

A rung's cost at a bundle is its squared leave-out error over the noise, plus its leverage. That is
taken as −2 ln(likelihood) for a Markov chain that moves between the rungs along x, and the choice
is the posterior mean of ln h. Here h is the kernel's standard deviation in scaled x.
"""

import math
from typing import NamedTuple

from fastsmooth._engine.arrays.order_statistics import kth_smallest
from fastsmooth._engine.automatic.chain import set_posterior
from fastsmooth._engine.automatic.noise_models import LEVERAGES, LONG_RUN, OPTIMISMS, TABLED
from fastsmooth._engine.automatic.workspace import interpolated, take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    item,
    larger,
    load_part,
    put,
    smaller,
    splat,
    store_part,
    total,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import log1p

_STEP, MOST_RUNGS = math.sqrt(2), 129
_RISE = 0.8  # See `set_posterior`.
PER_DF = 2.0  # Leaving out already charges 2 for each degree of freedom, and this is added.
TAILS = 25.0  # Errors are judged by Student's density with this many degrees of freedom.
_TALL = 16  # A squared error of this many variances is hardly ever noise.


class Evidence(NamedTuple):
    """How much a bundle's error says. Both arrays are optional."""

    trust: float  # This is the trust in replicates.
    dependence: OutFloats  # These are the figures of any dependence in the noise.
    folds_each: OutFloats  # This is the effective number of folds in each bundle.
    per_df: float
    tails: float


def long_run(evidence: Evidence) -> float:
    """This many bundles say as much as one independent one."""
    return float(evidence.dependence[LONG_RUN]) if is_present(evidence.dependence) else 1.0


compiled_long_run = inlined(long_run)


@inlined
def leaks(evidence: Evidence) -> bool:
    """Whether a bundle's noise reaches its own fit through dependence. Folds stop that."""
    return is_present(evidence.dependence) and not is_present(evidence.folds_each)


@inlined
def figure_at(evidence: Evidence, figure: int, leverage: float, hint: int) -> tuple[float, int]:
    figures = evidence.dependence
    return interpolated(leverage, figures[LEVERAGES : LEVERAGES + TABLED], figures[figure:], hint)


@compiled
def set_rungs(x: Floats, highest: float, ranges: float, rungs: OutFloats, space: OutFloats) -> int:
    """Set and count rungs from half a small gap up to that many ranges of x, or to `highest`."""
    gaps = space[: len(x) - 1]
    if not len(gaps):
        put(rungs, 0, 1.0)
        return 1
    for i in steps(len(gaps)):
        put(gaps, i, item(x, i + 1) - item(x, i))
    top = min(ranges * (item(x, len(gaps)) - item(x, 0)), highest)
    lowest = max(kth_smallest(gaps, max(len(gaps) - 20, 0) // 4) / 2, 1e-100)
    count = min(math.ceil(max(math.log(top / lowest) / math.log(_STEP), 1.0)), MOST_RUNGS - 1)
    step = max(_STEP, (top / lowest) ** (1 / (MOST_RUNGS - 1)))
    for k in steps(count + 1):
        put(rungs, k, top / step ** (1.0 * (count - k)))
    return count + 1


@compiled
def set_costs(
    evidence: Evidence,
    errors: Floats,
    leverages: Floats,
    variances: Floats,
    tails: float,
    costs: OutFloats,
) -> None:
    """Set the table of −2 ln(likelihood), from those of the errors and the leverages."""
    width, trust, run = len(errors) // len(variances), evidence.trust, compiled_long_run(evidence)
    for i in steps(len(variances)):
        stop, per_variance, hint = (i + 1) * width, 1 / (tails * run * item(variances, i)), 0
        weight = (tails + 1) * (
            item(evidence.folds_each, i) if is_present(evidence.folds_each) else 1.0
        )
        for at in steps(i * width, stop, LANES):
            error, leverage = load_part(errors, at, stop, 0.0), load_part(leverages, at, stop, 0.0)
            if trust:  # Trusted replicates stay in the fit, and are charged for directly.
                error *= (1 - leverage) / (1 - leverage + trust * leverage)
            square = smaller(error * error * per_variance, 1e290)
            # No run of dependent noise is this tall, so such errors count in full.
            square += (run - 1) * larger(square - _TALL / (tails * run), splat(0.0))
            cost = weight * log1p(square) + (evidence.per_df + 2 * trust) * leverage
            store_part(costs, at, stop, cost)
        if leaks(evidence):  # The neighbours predict part of a bundle's noise, which is no merit.
            for at in steps(i * width, stop):
                optimism, hint = figure_at(evidence, OPTIMISMS, item(leverages, at), hint)
                put(costs, at, item(costs, at) + 2 / run * optimism * item(leverages, at))


@helper
def set_expected(chances: Floats, values: Floats, stride: int, means: OutFloats) -> None:
    """Set each row's mean of a table under its chances. With a stride of 0, one row serves all."""
    width = len(chances) // len(means)
    for i in steps(len(means)):
        terms, row, own = splat(0.0), i * width, i * stride
        for k in steps(0, width, LANES):
            chance = load_part(chances, row + k, row + width, 0.0)
            terms += chance * load_part(values, own + k, own + width, 0.0)
        put(means, i, total(terms))


@compiled
def set_choice(
    x: Floats,
    evidence: Evidence,
    rungs: Floats,
    errors: Floats,
    leverages: Floats,
    variances: Floats,
    h: OutFloats,
    space: OutFloats,
) -> None:
    """Set h at each bundle, and leave the table of the rungs' chances at the front of the space."""
    chances, space = take(space, len(errors))
    costs, space = take(space, len(errors))
    set_costs(evidence, errors, leverages, variances, evidence.tails, costs)
    set_posterior(x, costs, rungs, _RISE, chances, space)
    for k in steps(len(rungs)):
        put(space, k, math.log(item(rungs, k)))
    set_expected(chances, space, 0, h)
    for i in steps(len(h)):
        put(h, i, math.exp(item(h, i)))
