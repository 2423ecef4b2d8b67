"""The forward-backward algorithm, for a Markov chain that moves along x between adjacent rungs."""

import math

import numpy as np

from fastsmooth._engine.automatic.workspace import take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    item,
    larger,
    least,
    load,
    load_part,
    put,
    scratch,
    smaller,
    splat,
    store,
    store_part,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import exp

_RATE = 0.5
_LEAST_CHANCE = 1e-200  # Every rung stays possible, and clear of underflow.
_LEAST_LOG = -700.0  # The exponential reaches no lower.


@helper
def _set_pivots(x: Floats, first: int, downs: Floats, ups: Floats, pivots: OutFloats) -> None:
    """Factor I − gap·Q for the eight gaps before x[first] onwards, and keep each 1/pivot.

    Q is the chain's generator. It moves down the ladder and up it at these rates.
    """
    gaps = scratch(LANES, np.float64)
    for lane in steps(LANES):
        i = min(first + lane, len(x) - 1)
        put(gaps, lane, item(x, i) - item(x, max(i - 1, 0)))
    gap, rise, inverse = load(gaps, 0), splat(0.0), splat(0.0)
    for k in steps(len(ups)):
        kept, rise = gap * item(downs, k) * (1 - rise * inverse), gap * item(ups, k)
        inverse = 1 / (1 + rise + kept)
        store(pivots, k * LANES, inverse)


@inlined
def _drift(chances: OutFloats, ups: Floats, downs: Floats, gap: float, pivots: Floats) -> float:
    """Take one implicit step across a gap, and return the sum of the chances.

    `ups[k]` links rung k to the next, and `downs[k]` to the one before. The system and its
    transpose have the same pivots, which lie a vector apart.
    """
    below = item(chances, 0)
    for k in steps(1, len(chances)):
        below = item(chances, k) + gap * item(downs, k) * item(pivots, (k - 1) * LANES) * below
        put(chances, k, below)
    above = whole = 0.0
    for k in range(len(chances) - 1, -1, -1):
        inverse = item(pivots, k * LANES)
        above = item(chances, k) * inverse + gap * item(ups, k) * inverse * above
        put(chances, k, above)
        whole += above
    return whole


@inlined
def _to_likelihoods(costs: OutFloats, width: int) -> None:
    """Turn each row of −2 ln(likelihood) into likelihoods, of which the greatest is 1."""
    for row in steps(0, len(costs), width):
        lowest = splat(math.inf)
        for at in steps(row, row + width, LANES):
            lowest = smaller(load_part(costs, at, row + width, math.inf), lowest)
        best = least(lowest)
        for at in steps(row, row + width, LANES):
            logs = larger(0.5 * (best - load_part(costs, at, row + width, best)), _LEAST_LOG)
            store_part(costs, at, row + width, exp(logs))


@helper
def set_posterior(
    x: Floats, costs: OutFloats, rungs: Floats, rise: float, out: OutFloats, space: OutFloats
) -> None:
    """Set the chance of each rung at each sorted x. The costs, −2 ln(likelihood), are used up.

    The chain leaves a rung h for the one below at `_RATE`/h, and for the one above `rise` times as
    often. So a bandwidth changes on its own length scale, and is wide unless the data objects.
    """
    size, likelihoods = len(rungs), costs
    _to_likelihoods(likelihoods, size)
    downs, space = take(space, size + 1)  # The last of these is 0,
    ups, space = take(space, size + 1)  # and so is the first of these. Rung k's is at k + 1.
    chances, pivots = take(space, size)
    downs[size] = ups[0] = 0.0
    for k in steps(size):
        put(downs, k, _RATE / item(rungs, k) * (k > 0))
        put(ups, k + 1, _RATE * rise / item(rungs, k) * (k + 1 < size))
        put(
            chances, k, item(rungs, k) / item(rungs, size - 1) * rise ** (k + 1.0 - size)
        )  # This is stationary.
    for i in steps(len(x)):
        if i % LANES == 0:
            _set_pivots(x, i, downs, ups[1:], pivots)
        gap = item(x, i) - item(x, max(i - 1, 0))
        scale = 1 / _drift(chances, downs[1:], ups, gap, pivots[i % LANES :])
        for k in steps(size):
            chance = (item(chances, k) * scale + _LEAST_CHANCE) * item(likelihoods, i * size + k)
            put(chances, k, chance)
            put(out, i * size + k, chance)
    for k in steps(size):
        put(chances, k, 1.0)
    for i in range(len(x) - 1, -1, -1):
        if i % LANES == LANES - 1:
            _set_pivots(x, i + 1 - LANES, downs, ups[1:], pivots)
        whole, row = 0.0, i * size
        for k in steps(size):
            put(out, row + k, item(out, row + k) * (item(chances, k) * (1 / _LEAST_CHANCE)))
            whole += item(out, row + k)
            put(chances, k, item(chances, k) * item(likelihoods, row + k))
        gap = item(x, i) - item(x, max(i - 1, 0))
        scale, share = 1 / _drift(chances, ups[1:], downs, gap, pivots[i % LANES :]), 1 / whole
        for k in steps(size):
            put(out, row + k, item(out, row + k) * share)
            put(chances, k, item(chances, k) * scale + _LEAST_CHANCE)
