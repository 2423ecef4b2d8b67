"""Choosing a basis along each window's principal axes, for when plain monomials are doubted.

The TURNED stage centres the linear functions and rotates them onto their axes. The MIXED stage does
the same for the quadratic ones. Each stage drops any thin direction, which is one whose spread is
too small to support a coefficient, by making its function 0.
"""

import math

from fastsmooth._engine.columns.basis import NormalEquations, entry
from fastsmooth._engine.columns.kd_tree import rounding_of
from fastsmooth._engine.columns.principal_axes import turn_to_axes
from fastsmooth._engine.columns.window_sums import (
    EDGE_WEIGHT,
    MIXED,
    PLAIN,
    TURNED,
    Work,
    sum_windows,
)
from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import (
    accumulate,
    larger,
    load,
    magnitude,
    root,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import DOUBT_LIMIT, EPS, THIN_SPREAD
from fastsmooth._engine.windows.edges import slack_of

# A verdict holds two counts of functions. NEAR_LIMIT counts those that leaving out a row could take
# across the limit for being thin. UNSURE counts those that the proxies' error could take across it.
NEAR_LIMIT, UNSURE, VERDICT_SIZE = range(0, 3 * LANES, LANES)
_NEAR_FACTOR = 1e3  # A mean square within this factor of the limit is NEAR_LIMIT.


@helper
def _set_identity(change: OutFloats, size: int) -> None:
    for a in range(size):
        for b in range(size):
            store(change, (a * size + b) * LANES, 1.0 * (a == b))


@inlined
def _thin_limit(work: Work, widest_square: Vector) -> Vector:
    """The mean square up to which a linear direction is thin."""
    slack = slack_of(rounding_of(work.batch), splat(work.window.radius))
    return larger(THIN_SPREAD * THIN_SPREAD * widest_square, slack * slack)


@helper
def _drop(
    equations: NormalEquations,
    change: OutFloats,
    first: int,
    stop: int,
    least: Vector,
    error: Vector,
    verdict: OutFloats,
) -> None:
    """Drop those of functions first:stop whose mean square, give or take `error`, is ≤ `least`."""
    for a in range(first, stop):
        square = load(equations.sums, entry(len(equations.pairs), a, a))
        for at in range(a * stop * LANES, (a + 1) * stop * LANES, LANES):
            store(change, at, where(square <= least, 0.0, load(change, at)))
        near = (square - least * _NEAR_FACTOR) * (square - least / _NEAR_FACTOR) < 0.0
        accumulate(verdict, NEAR_LIMIT, where(near, 1.0, 0.0))
        accumulate(verdict, UNSURE, where(magnitude(square - least) < error, 1.0, 0.0))


@inlined
def _proxy_error(equations: NormalEquations, first: int, stop: int) -> Vector:
    """Bound the proxies' error in the mean square of a unit combination of the functions."""
    error = splat(0.0)
    for a in range(first, stop):
        error += load(equations.error_scale, a * LANES)
    return error / load(equations.sums, 0)


@helper
def _normalise_quadratics(work: Work, equations: NormalEquations) -> None:
    """Rescale the quadratics, in `mix` and the sums, as if each z had a mean fourth power of 1."""
    size, d, sums = len(equations.pairs), work.tree.x.shape[1], equations.sums
    scales, factors = equations.c, equations.probe  # These are free until the solve.
    for a in range(d + 1, size):
        if equations.pairs[a, 0] == equations.pairs[a, 1]:
            fourth = load(sums, entry(size, a, a)) / load(sums, 0)
            scale = where(fourth > 0.0, 1.0 / root(root(fourth)), 0.0)
            store(scales, equations.pairs[a, 0] * LANES, scale)
    for a in range(size):
        i, k, factor = equations.pairs[a, 0], equations.pairs[a, 1], splat(1.0)
        if i:  # With √2 on the cross terms, the result is the same however the axes are turned.
            factor = load(scales, i * LANES) * load(scales, k * LANES) * math.sqrt(1 + (i != k))
        store(factors, a * LANES, factor)
        store(work.mix, (a * size + a) * LANES, factor)
        for b in range(a + 1):
            at = entry(size, b, a)
            store(sums, at, load(sums, at) * factor * load(factors, b * LANES))


@helper
def _start_plain(work: Work, size: int, verdict: OutFloats) -> None:
    _set_identity(work.turn, work.tree.x.shape[1] + 1)
    _set_identity(work.mix, size)
    store(verdict, NEAR_LIMIT, 0.0)
    store(verdict, UNSURE, 0.0)


@helper
def choose_basis(
    work: Work, equations: NormalEquations, stage: int, by_proxy: bool, verdict: OutFloats
) -> None:
    """Set `turn` or `mix` for this stage, starting from the sums that the stage before has left."""
    size, linear, sums = len(equations.pairs), work.tree.x.shape[1] + 1, equations.sums
    if stage == PLAIN:
        _start_plain(work, size, verdict)
    if stage == PLAIN or size == 1:
        return
    change, first, stop = (work.turn, 1, linear) if stage == TURNED else (work.mix, linear, size)
    if stage == MIXED:
        _normalise_quadratics(work, equations)
    # Rounding hides the thin axes from the first turn. Fresh sums in the turned basis show them.
    turn_to_axes(sums, size, change, first, stop)
    sum_windows(work, equations, stop, stage, by_proxy, False)
    error, widest = _proxy_error(equations, first, stop), splat(0.0)
    turn_to_axes(sums, size, change, first, stop)
    for a in range(first, stop):
        widest = larger(load(sums, entry(size, a, a)), widest)
    least = _thin_limit(work, widest) if stage == TURNED else splat(THIN_SPREAD * THIN_SPREAD)
    _drop(equations, change, first, stop, least, error, verdict)


@helper
def guard_early_stage(work: Work, equations: NormalEquations, stage: int, rounding: float) -> None:
    """Add the rounding of the sums to each σ_a², at a stage whose basis is not yet orthogonal.

    Such a stage cannot drop every thin direction. So σ_a² also gains enough to put a window in
    doubt if any mean square is near the limit, or below it.
    """
    sums, pairs = equations.sums, equations.pairs
    size, d = len(pairs), work.tree.x.shape[1]
    weight, widest, fourths = load(sums, 0), splat(0.0), equations.c
    for a in range(1, size):
        if a <= d:
            widest += load(sums, entry(size, a, a)) / weight
        elif pairs[a, 0] == pairs[a, 1]:
            store(fourths, pairs[a, 0] * LANES, root(load(sums, entry(size, a, a))))
    for a in range(size):
        error, least = rounding * load(sums, entry(size, a, a)), splat(0.0)
        if stage == PLAIN:
            error += 16 * EPS * load(work.kernel, EDGE_WEIGHT)
            least = _thin_limit(work, widest) * weight if a else least
        if a > d:
            i, k = pairs[a, 0] * LANES, pairs[a, 1] * LANES
            least = THIN_SPREAD * THIN_SPREAD * load(fourths, i) * load(fourths, k)
        accumulate(equations.error_scale, a * LANES, error + DOUBT_LIMIT * _NEAR_FACTOR * least)
