"""Newton's method for one window's likelihood, which is concave in the coefficients."""

import math

import numpy as np

from fastsmooth._engine.likelihood.blocks import (
    BLOCK_SIZE,
    CURVATURE,
    EVENTS,
    FLAT,
    OFFSET,
    OTHERS,
    Contents,
    Likelihood,
    X,
    are_too_wide,
    gather,
)
from fastsmooth._engine.likelihood.links import loss, mean_and_rest
from fastsmooth._engine.likelihood.polynomial import (
    BETAS,
    PER_X,
    POLYNOMIAL_SIZE,
    basis_at,
    put_pick_first,
    set_sum,
    value_at,
)
from fastsmooth._engine.problem import BASIS, FIT, Target
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    accumulate,
    greatest,
    item,
    lane_numbers,
    larger,
    least,
    load,
    magnitude,
    put,
    scratch,
    smaller,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.solver import (
    COEFFICIENTS_SIZE,
    DOUBT,
    ERROR_SCALE,
    GENERAL,
    RESPONSE,
    SUMS_SIZE,
    gram,
    set_newton_probe,
    solve,
    substitute,
)
from fastsmooth._engine.tolerances import (
    DOUBT_LIMIT,
    LAST_NEWTON_STEP,
    LAST_NEWTON_STEP_FOR_VARIANCES,
    LEAF_ROUNDING,
    LEAST_CURVATURE,
)

_SHORT_STEP = 0.5  # If η moves less than this everywhere, the step surely raises the likelihood.
_LONGEST_STEP = 300.0  # A line search starts from a move of at most this.
# Steps shorter than this that fail to shrink this many times are only rounding.
_STALLED, _MOST_STALLS = 1e-4, 4
_MOST_TRIALS, _MOST_ITERATIONS = 60, 400
_MOST_ON_LEAVES = 30  # Finer leaves are asked for after this many iterations.


@helper
def _set_system(
    blocks: OutFloats, polynomial: Floats, degree: int, is_binomial: bool, system: OutFloats
) -> None:
    """Set the score as the system's response, and the information as its G, in every lane."""
    sums = scratch(SUMS_SIZE, np.float64)
    for at in steps(0, SUMS_SIZE, LANES):
        store(sums, at, 0.0)
    for at in steps(0, len(blocks), BLOCK_SIZE):
        x, offset = load(blocks, at + X), load(blocks, at + OFFSET)
        events, others = load(blocks, at + EVENTS), load(blocks, at + OTHERS)
        mean, rest = mean_and_rest(value_at(polynomial, x, offset), is_binomial)
        residual, basis = events * rest - others * mean, basis_at(polynomial, x, offset)
        curvature = (events + others if is_binomial else others) * mean * rest
        curvature += LEAST_CURVATURE * magnitude(residual)
        store(blocks, at + CURVATURE, curvature)
        for a in range(BASIS):  # A fixed count lets the loops unroll.
            if a <= degree:
                accumulate(sums, RESPONSE + a * LANES, residual * basis[a])
                accumulate(
                    sums, ERROR_SCALE + a * LANES, magnitude(curvature) * basis[a] * basis[a]
                )
                for b in range(a + 1):
                    accumulate(sums, gram(b, a), curvature * basis[a] * basis[b])
    for a in steps(degree + 1):
        store(system, RESPONSE + a * LANES, total(load(sums, RESPONSE + a * LANES)))
        size = total(load(sums, ERROR_SCALE + a * LANES))
        store(system, ERROR_SCALE + a * LANES, math.sqrt(LEAF_ROUNDING * size))
        for b in steps(a + 1):
            store(system, gram(b, a), total(load(sums, gram(b, a))))


@helper
def set_solved(system: Floats, part: int, degree: int, like: Floats, out: OutFloats) -> None:
    """Set the polynomial whose coefficients are G⁻¹ times a solved system's probe or response."""
    coefficients = scratch(COEFFICIENTS_SIZE, np.float64)
    substitute(system, part, degree + 1, BASIS, coefficients)
    for a in steps(BASIS):
        put(out, a, item(like, a))
        put(out, BETAS + a, item(coefficients, a * LANES) if a <= degree else 0.0)


@helper
def _repick(blocks: Floats, degree: int, polynomial: OutFloats) -> None:
    """Give the polynomial the picks that pivoting would, so that G is well conditioned."""
    picks = scratch(BASIS, np.float64)
    for a in steps(degree):
        best, places = splat(0.0), splat(item(blocks, X))
        for at in steps(0, len(blocks), BLOCK_SIZE):
            x, offset = load(blocks, at + X), load(blocks, at + OFFSET)
            score = magnitude(load(blocks, at + CURVATURE))
            for b in steps(a):
                factor = ((x - item(picks, b)) + offset) * item(polynomial, PER_X)
                score *= factor * factor
            best, places = larger(score, best), where(best < score, x + offset, places)
        put(picks, a, greatest(where(best < greatest(best), -math.inf, places)))
    for a in range(degree - 1, -1, -1):
        put_pick_first(polynomial, item(picks, a))


@helper
def _loss_at(
    data: Likelihood,
    contents: Contents,
    shrinkage: float,
    polynomial: Floats,
    blocks: OutFloats,
    end: int,
) -> tuple[float, float, int]:
    """Return the loss, its rounding, and the end of blocks that suit it. Leaves may not tell."""
    if are_too_wide(blocks[:end], contents, polynomial, True):
        return math.inf, 0.0, end
    if are_too_wide(blocks[:end], contents, polynomial, False):
        end = gather(data, contents, polynomial, shrinkage, blocks)[0]
    losses = sizes = splat(0.0)
    for at in steps(0, end, BLOCK_SIZE):
        link = value_at(polynomial, load(blocks, at + X), load(blocks, at + OFFSET))
        term = loss(link, load(blocks, at + EVENTS), load(blocks, at + OTHERS), data.is_binomial)
        losses, sizes = losses + term, sizes + magnitude(term)
    return float(total(losses)), float(LEAF_ROUNDING * total(sizes)), end


@inlined
def _share_of_step(
    data: Likelihood,
    contents: Contents,
    shrinkage: float,
    polynomial: Floats,
    step: Floats,
    share: float,
    blocks: OutFloats,
    end: int,
) -> tuple[float, int]:
    """Return a share of a long step that lowers the loss, or 0 if none does, and the blocks' end.

    Where μ is tiny, Newton's steps move η by only 1 each, so longer ones are tried too.
    """
    trial, best, factor = scratch(POLYNOMIAL_SIZE, np.float64), 0.0, 2.0
    lowest, rounding, end = _loss_at(data, contents, shrinkage, polynomial, blocks, end)
    for _ in steps(_MOST_TRIALS):
        set_sum(polynomial, step, share, trial)
        after, _, end = _loss_at(data, contents, shrinkage, trial, blocks, end)
        if after < lowest - rounding or (not best and after <= lowest + rounding):
            best, lowest = share, after
        elif best:
            break
        else:
            factor = 0.5
        share *= factor
    return best, end


@inlined
def _step_lengths(
    blocks: Floats, contents: Contents, polynomial: Floats, step: Floats
) -> tuple[float, float]:
    """Return the most that the step moves η, both as it is and allowing for η's own rounding."""
    lows = highs = splat(contents.point)
    for at in steps(0, len(blocks), BLOCK_SIZE):
        places = load(blocks, at + X) + load(blocks, at + OFFSET)
        lows, highs = smaller(lows, places), larger(highs, places)
    low, high = least(lows), greatest(highs)
    offsets = lane_numbers() * ((high - low) / (LANES - 1))
    moves = magnitude(value_at(step, splat(low), offsets))
    sizes = larger(magnitude(value_at(polynomial, splat(low), offsets)) / FLAT, 1.0)
    return float(greatest(moves) + 0.0 * total(moves)), float(greatest(moves / sizes))


@helper
def maximise(
    data: Likelihood,
    contents: Contents,
    shrinkage: float,
    target: Target,
    polynomial: OutFloats,
    blocks: OutFloats,
    end: int,
    system: OutFloats,
) -> int:
    """Climb from the polynomial, whose blocks are set. Return their end, or 0 if it fails.

    The system is left solved, with the target's probe.
    """
    step, degree = scratch(POLYNOMIAL_SIZE, np.float64), target.degree
    last, is_repicked, has_leaves = math.inf, False, contents.first_leaf < contents.stop_leaf
    stalls = 0
    enough = LAST_NEWTON_STEP if target.last == FIT else LAST_NEWTON_STEP_FOR_VARIANCES
    for _ in steps(_MOST_ON_LEAVES if has_leaves else _MOST_ITERATIONS):
        if not end:
            break
        _set_system(blocks[:end], polynomial, degree, data.is_binomial, system)
        set_newton_probe(system, contents.point, polynomial, item(polynomial, PER_X), target)
        solve(system, 1, GENERAL, degree)
        if not (is_repicked or item(system, DOUBT) <= DOUBT_LIMIT / 100):
            _repick(blocks[:end], degree, polynomial)
            is_repicked = True
            continue
        set_solved(system, RESPONSE, degree, polynomial, step)
        (longest, length), share = _step_lengths(blocks[:end], contents, polynomial, step), 1.0
        if longest > _SHORT_STEP:
            share = min(1.0, _LONGEST_STEP / length)
            share, end = _share_of_step(
                data, contents, shrinkage, polynomial, step, share, blocks, end
            )
        if not (share and longest < math.inf):
            break
        set_sum(polynomial, step, share, polynomial)
        stalls += last / 2 < length <= _STALLED
        if length <= enough or stalls == _MOST_STALLS:
            return end
        if are_too_wide(blocks[:end], contents, polynomial, False):
            end = gather(data, contents, polynomial, shrinkage, blocks)[0]
        last, is_repicked = length, is_repicked and longest <= _SHORT_STEP
    return 0
