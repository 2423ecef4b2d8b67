"""The forward-backward algorithm, for a Markov chain that moves along x between adjacent rungs."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.simd import item, load, put, scratch, splat, store
from fastsmooth._engine.runtime.vector_type import LANES

_RATE = 0.5
_LEAST_CHANCE = 1e-200  # Every rung stays possible, and clear of underflow.


@helper
def _set_pivots(x: Floats, first: int, rates: Table, pivots: OutFloats) -> None:
    """Factor I − gap·Q for the eight gaps before x[first] onwards, and keep each 1/pivot.

    Q is the chain's generator. `rates` has a row for its moves down the ladder, and one for up.
    """
    gaps = scratch(LANES, np.float64)
    for lane in range(LANES):
        i = min(first + lane, len(x) - 1)
        put(gaps, lane, item(x, i) - item(x, max(i - 1, 0)))
    gap, rise, inverse = load(gaps, 0), splat(0.0), splat(0.0)
    for k in range(rates.shape[1]):
        kept, rise = gap * rates[0, k] * (1 - rise * inverse), gap * rates[1, k]
        inverse = 1 / (1 + rise + kept)
        store(pivots, k * LANES, inverse)


@inlined
def _drift(chances: OutFloats, ups: Floats, downs: Floats, gap: float, pivots: Floats) -> float:
    """Take one implicit step across a gap, and return the sum of the chances.

    `ups[k]` links rung k to the next, and `downs[k]` to the one before. The system and its
    transpose have the same pivots, which lie a vector apart.
    """
    below = item(chances, 0)
    for k in range(1, len(chances)):
        below = item(chances, k) + gap * item(downs, k) * item(pivots, (k - 1) * LANES) * below
        put(chances, k, below)
    above = whole = 0.0
    for k in range(len(chances) - 1, -1, -1):
        inverse = item(pivots, k * LANES)
        above = item(chances, k) * inverse + gap * item(ups, k) * inverse * above
        put(chances, k, above)
        whole += above
    return whole


@compiled
def _set_posterior(
    x: Floats,
    likelihoods: Table,
    rates: Table,
    chances: OutFloats,
    pivots: OutFloats,
    out: OutTable,
) -> None:
    """`chances` starts as the prior. Rows 2 and 3 of `rates` are those of the moves into a rung."""
    size = len(chances)
    for i in range(len(x)):
        if i % LANES == 0:
            _set_pivots(x, i, rates, pivots)
        gap = item(x, i) - item(x, max(i - 1, 0))
        scale = 1 / _drift(chances, rates[2], rates[3], gap, pivots[i % LANES :])
        for k in range(size):
            chances[k] = (chances[k] * scale + _LEAST_CHANCE) * likelihoods[i, k]
            out[i, k] = chances[k]
    for k in range(size):
        chances[k] = 1.0
    for i in range(len(x) - 1, -1, -1):
        if i % LANES == LANES - 1:
            _set_pivots(x, i + 1 - LANES, rates, pivots)
        whole = 0.0
        for k in range(size):
            out[i, k] *= chances[k] * (1 / _LEAST_CHANCE)
            whole += out[i, k]
            chances[k] *= likelihoods[i, k]
        gap = item(x, i) - item(x, max(i - 1, 0))
        scale, share = 1 / _drift(chances, rates[1], rates[0], gap, pivots[i % LANES :]), 1 / whole
        for k in range(size):
            out[i, k] *= share
            chances[k] = chances[k] * scale + _LEAST_CHANCE


def posterior_of(x: Floats, costs: OutTable, rungs: Floats, rise: float) -> OutTable:
    """Return the chance of each rung at each sorted x. The costs, −2 ln(likelihood), are used up.

    The chain leaves a rung h for the one below at `_RATE`/h, and for the one above `rise` times as
    often. So a bandwidth changes on its own length scale, and is wide unless the data objects.
    """
    costs -= costs.min(axis=1, keepdims=True)
    likelihoods = np.exp(np.multiply(costs, -0.5, out=costs), out=costs)
    rates = np.zeros((4, len(rungs)))
    rates[0, 1:] = rates[2, :-1] = _RATE / rungs[1:]
    rates[1, :-1] = rates[3, 1:] = _RATE * rise / rungs[:-1]
    prior = rungs / rungs[-1] * rise ** np.arange(1.0 - len(rungs), 1)  # This is stationary.
    pivots, posterior = np.empty(len(rungs) * LANES), np.empty(costs.shape)
    _set_posterior(x, likelihoods, rates, prior, pivots, posterior)
    return posterior
