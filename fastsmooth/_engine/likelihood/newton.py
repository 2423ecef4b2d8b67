"""Newton's method for one window's likelihood, which is concave in the polynomial's coefficients."""

import math

import numpy as np

from fastsmooth._engine.likelihood.blocks import (
    BLOCK_SIZE,
    CURVATURE,
    EVENTS,
    MOST_CHANGE,
    OFFSET,
    OTHERS,
    Contents,
    X,
    greatest_change,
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
from fastsmooth._engine.problem import BASIS
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    accumulate,
    greatest,
    item,
    larger,
    load,
    magnitude,
    put,
    scratch,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.solver import (
    COEFFICIENTS_SIZE,
    ERROR_SCALE,
    RESPONSE,
    SUMS_SIZE,
    gram,
    substitute,
)
from fastsmooth._engine.tolerances import LEAF_ROUNDING

_MOST_HALVINGS, _MOST_DOUBLINGS = 80, 4


@helper
def set_system(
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
def repick(blocks: Floats, degree: int, polynomial: OutFloats) -> None:
    """Give the polynomial the picks that pivoting would, so that the information is well conditioned."""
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
def _loss_after(
    blocks: Floats, contents: Contents, polynomial: Floats, step: Floats, share: float
) -> tuple[float, float]:
    """Return the loss after this share of the step, and its rounding. Proxies may be unable to tell."""
    trial, losses, sizes = scratch(POLYNOMIAL_SIZE, np.float64), splat(0.0), splat(0.0)
    set_sum(polynomial, step, share, trial)
    if share and greatest_change(blocks, contents, trial, True) > MOST_CHANGE:
        return math.inf, 0.0
    for at in steps(0, len(blocks), BLOCK_SIZE):
        link = value_at(trial, load(blocks, at + X), load(blocks, at + OFFSET))
        term = loss(
            link, load(blocks, at + EVENTS), load(blocks, at + OTHERS), contents.is_binomial
        )
        losses, sizes = losses + term, sizes + magnitude(term)
    return float(total(losses)), float(LEAF_ROUNDING * total(sizes))


@helper
def share_of_step(blocks: Floats, contents: Contents, polynomial: Floats, step: Floats) -> float:
    """Return a share of a long step that lowers the loss, or 0 if none does.

    Where μ is tiny, Newton's steps move η by only 1 each, so longer ones are tried too.
    """
    (before, rounding), share = _loss_after(blocks, contents, polynomial, step, 0.0), 1.0
    for _ in steps(_MOST_HALVINGS):
        after = _loss_after(blocks, contents, polynomial, step, share)[0]
        if after <= before + rounding:
            for _ in steps(_MOST_DOUBLINGS if share == 1 else 0):
                further = _loss_after(blocks, contents, polynomial, step, 2 * share)[0]
                if not further < after - rounding:
                    break
                after, share = further, 2 * share
            return share
        share /= 2
    return 0.0
