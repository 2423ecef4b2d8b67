"""Each site's fit from all the others, at many bandwidths, in constant time for each.

The kernel is K(d) = e^−d·(1 + d + d²/2 + d³/6), which is close to a Gaussian of variance 10. Its
local sums on one side of a site are combinations of the states Σ w·e^−d·d^k/k!. A step to the next
site convolves the states with Poisson probabilities. No term is negative, so no sum cancels.
"""

import math

import numpy as np

from fastsmooth._engine.problem import BASIS, FIT, LEVERAGE, Rows
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.pool import run
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    load,
    load_part,
    scratch,
    smaller,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import exp
from fastsmooth._engine.solving.solver import (
    ERROR_SCALE,
    GENERAL,
    GRAM,
    PROBE,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    gram,
    solve,
)

_TERMS, _DEVIATION = 4, math.sqrt(10)  # These are the kernel's terms and its standard deviation.
_MOST_STATES = 2 * (BASIS - 1) + _TERMS
_STATES_SIZE = _MOST_STATES * LANES
# K(d)·d^j is the sum over k of this factor times the state k + j.
_FACTORS = np.array(
    [math.perm(k + j, j) for j in range(2 * BASIS - 1) for k in range(_TERMS)], float
)
_LONGEST_STEP = 40.0  # A longer step is shortened to this, so that some weight always remains.
# A window that cannot support the degree drops to a lower one, as these are added to G's diagonal.
_RIDGE, _LEAST_DIAGONAL = 1e-11, 1e-120
_TASK_FITS = 1 << 10  # With fewer sites, threads would not pay.


@inlined
def _step(states: OutFloats, count: int, weight: Vector, chances: Floats) -> None:
    """Add a site's weight to that many states, and move them on to the next site."""
    accumulate(states, 0, weight)
    for k in range((count - 1) * LANES, -1, -LANES):
        moved = splat(0.0)
        for j in steps(0, k + 1, LANES):
            moved += load(states, j) * load(chances, k - j)
        store(states, k, moved)


@inlined
def _local_sum(states: Floats, power: int) -> Vector:
    result = splat(0.0)
    for k in steps(_TERMS):
        result += item(_FACTORS, power * _TERMS + k) * load(states, (power + k) * LANES)
    return result


@helper
def solve_with_ridge(system: OutFloats, degree: int) -> None:
    """Solve for the fit at t = 0, given the sums Σ w K t^j and Σ w K t^j y."""
    powers = scratch(_STATES_SIZE, np.float64)
    for j in steps(0, (2 * degree + 1) * LANES, LANES):
        store(powers, j, load(system, GRAM + j))
    for a in steps(degree + 1):
        store(system, PROBE + a * LANES, 0.0 if a else 1.0)
        store(system, ERROR_SCALE + a * LANES, 0.0)
        for b in steps(a, degree + 1):
            entry = load(powers, (a + b) * LANES)
            store(
                system, gram(a, b), entry * (1 + _RIDGE) + _LEAST_DIAGONAL if a == b > 0 else entry
            )
    solve(system, 1, GENERAL, degree)


@inlined
def _set_chances(distance: Vector, count: int, chances: OutFloats) -> None:
    """Set that many Poisson probabilities, for a step of this distance."""
    chance = exp(0.0 - distance)
    for k in steps(count):
        store(chances, k * LANES, chance)
        chance *= distance * (1 / (k + 1))


@inlined
def _fit_rungs(
    x: Floats,
    y: Floats,
    w: Floats,
    rungs: Floats,
    first: int,
    degree: int,
    fits: OutFloats,
    leverages: OutFloats,
    sums: OutFloats,
) -> None:
    """Go right, and keep each site's `sums`. Then go back, add the other side's, and solve."""
    of_w, of_wy = scratch(_STATES_SIZE, np.float64), scratch(_STATES_SIZE, np.float64)
    chances, system = scratch(_STATES_SIZE, np.float64), scratch(SYSTEM_SIZE, np.float64)
    m, width, grams, last_gap = len(x), len(rungs), 2 * degree + 1, math.nan
    rate = _DEVIATION / load_part(rungs, first, width, item(rungs, first))
    for direction in (1, -1):
        for k in steps(0, _STATES_SIZE, LANES):
            store(of_w, k, 0.0)
            store(of_wy, k, 0.0)
        for passed in steps(m):
            i = passed if direction > 0 else m - 1 - passed
            if passed:
                last = i - direction
                gap = abs(item(x, i) - item(x, last))
                if gap != last_gap:
                    _set_chances(smaller(gap * rate, _LONGEST_STEP), 2 * degree + _TERMS, chances)
                last_gap, weight = gap, splat(item(w, last))
                _step(of_w, 2 * degree + _TERMS, weight, chances)
                _step(of_wy, degree + _TERMS, weight * item(y, last), chances)
            for j in steps(grams + degree + 1):
                power, at = j if j < grams else j - grams, (i * (grams + degree + 1) + j) * LANES
                this_side = _local_sum(of_w if j < grams else of_wy, power)
                if direction > 0:
                    store(sums, at, (1 - 2 * (power % 2)) * this_side)
                else:
                    part = GRAM if j < grams else RESPONSE
                    store(system, part + power * LANES, this_side + load(sums, at))
            if direction < 0:
                solve_with_ridge(system, degree)
                odds, fit = (
                    item(w, i) * load(system, VALUE + LEVERAGE * LANES),
                    load(system, VALUE + FIT * LANES),
                )
                is_solved, at, stop = odds < math.inf, i * width + first, (i + 1) * width
                store_part(fits, at, stop, where(is_solved, fit, 0.0))
                store_part(leverages, at, stop, where(is_solved, odds / (1 + odds), 1.0))


@compiled
def fit_ladder(
    x: Floats,
    y: Floats,
    w: Floats,
    rungs: Floats,
    start: int,
    stop: int,
    degree: int,
    fits: OutFloats,
    leverages: OutFloats,
    space: OutFloats,
) -> None:
    """Set the tables of fits and leverages at the rungs start:stop, and up to a whole vector."""
    for first in steps(start, stop, LANES):
        _fit_rungs(x, y, w, rungs, first, degree, fits, leverages, space)


def fit_left_out(sites: Rows, rungs: Floats, degree: int) -> tuple[OutTable, OutTable]:
    """Return each site's fit from the others, and its leverage, with a column for each rung.

    A rung is the kernel's standard deviation. The sites must be sorted, and have weights.
    """
    m, fits, leverages = len(sites.x), *np.empty((2, len(sites.x), len(rungs)))
    each = LANES if m > _TASK_FITS else len(rungs)

    def fit_some(start: int) -> None:
        stop, space = min(start + each, len(rungs)), np.empty(m * (3 * degree + 2) * LANES)
        fit_ladder(*sites, rungs, start, stop, degree, fits.ravel(), leverages.ravel(), space)

    run(fit_some, range(0, len(rungs), each))
    return fits, leverages
