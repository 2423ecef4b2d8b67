"""The forward-backward algorithm, for a Markov chain that moves along x between adjacent rungs."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, helper
from fastsmooth._engine.runtime.simd import item, put

_RATE = 0.5
_LEAST_CHANCE = 1e-200  # Every rung stays possible, and clear of underflow.


@helper
def _drift(
    chances: OutFloats, rates: Table, gap: float, is_forward: bool, pivots: OutFloats
) -> None:
    """Take one implicit step across a gap, and rescale the chances to a sum of 1.

    `rates` has a row for moves down the ladder, and one for moves up. With Q as their generator,
    this solves the tridiagonal system I − gap·Q, or its transpose when going forward.
    """
    last, down, up = len(chances) - 1, rates[0], rates[1]
    put(pivots, 0, 1 / (1 + gap * item(up, 0)))
    for k in range(1, last + 1):
        rise, fall, inverse = gap * item(up, k - 1), gap * item(down, k), item(pivots, k - 1)
        put(pivots, k, 1 / (1 + gap * item(up, k) + fall * (1 - rise * inverse)))
        carried = (rise if is_forward else fall) * inverse * item(chances, k - 1)
        put(chances, k, item(chances, k) + carried)
    above = whole = 0.0
    for k in range(last, -1, -1):
        rate = item(down, min(k + 1, last)) if is_forward else item(up, k)
        above = (item(chances, k) + gap * rate * above) * item(pivots, k)
        put(chances, k, above)
        whole += above
    for k in range(last + 1):
        put(chances, k, item(chances, k) * (1 / whole) + _LEAST_CHANCE)


@compiled
def _set_posterior(
    x: Floats, likelihoods: Table, rates: Table, work: OutTable, posterior: OutTable
) -> None:
    """`work` starts with a row of prior chances, and has a second row for the pivots."""
    chances, size = work[0], work.shape[1]
    for i in range(len(x)):
        _drift(chances, rates, item(x, i) - item(x, max(i - 1, 0)), True, work[1])
        for k in range(size):
            chances[k] *= likelihoods[i, k]
            posterior[i, k] = chances[k]
    for k in range(size):
        chances[k] = 1.0
    for i in range(len(x) - 1, -1, -1):
        whole = 0.0
        for k in range(size):
            posterior[i, k] *= chances[k] / _LEAST_CHANCE
            whole += posterior[i, k]
            chances[k] *= likelihoods[i, k]
        for k in range(size):
            posterior[i, k] *= 1 / whole
        _drift(chances, rates, item(x, i) - item(x, max(i - 1, 0)), False, work[1])


def posterior_of(x: Floats, costs: OutTable, rungs: Floats, rise: float) -> OutTable:
    """Return the chance of each rung at each sorted x. The costs, −2 ln(likelihood), are used up.

    The chain leaves a rung h for the one below at `_RATE`/h, and for the one above `rise` times as
    often. So a bandwidth changes on its own length scale, and is wide unless the data objects.
    """
    costs -= costs.min(axis=1, keepdims=True)
    likelihoods = np.exp(np.multiply(costs, -0.5, out=costs), out=costs)
    rates = np.outer([_RATE, _RATE * rise], 1 / rungs)
    rates[0, 0] = rates[1, -1] = 0
    work, posterior = np.empty((2, len(rungs))), np.empty(costs.shape)
    work[0] = rungs / rungs[-1] * rise ** np.arange(1.0 - len(rungs), 1)  # This is stationary.
    _set_posterior(x, likelihoods, rates, work, posterior)
    return posterior
