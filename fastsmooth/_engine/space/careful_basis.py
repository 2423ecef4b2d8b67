"""Choosing a basis along each window's own principal axes, for when plain monomials will not do.

Directions that the window does not support are dropped: first the linear ones, and then the
quadratic ones.
"""

import math

from fastsmooth._engine.compiled import (
    OutFloats,
    helper,
    inlined,
)
from fastsmooth._engine.simd import (
    accumulate,
    larger,
    load,
    magnitude,
    root,
    splat,
    store,
    where,
)
from fastsmooth._engine.solver import DOUBT_LIMIT
from fastsmooth._engine.space.basis import (
    THIN,
    Equations,
    entry,
)
from fastsmooth._engine.space.kd_tree import rounding_of, slack_of
from fastsmooth._engine.space.principal_axes import turn_to_axes
from fastsmooth._engine.space.window_sums import (
    MIXED,
    TURNED,
    Work,
    sum_windows,
)
from fastsmooth._engine.vector_type import LANES, Vector

# A verdict has a vector for each: the functions that are kept, how many were so near the limit that
# leaving out an ordinary row could change that, and how many the proxies' error leaves undecided.
KEPT, NEAR_LIMIT, UNSURE, VERDICT_SIZE = range(0, 4 * LANES, LANES)
_FRAIL = 1e3  # of a squared spread, on either side of the limit


@helper
def _set_identity(change: OutFloats, size: int) -> None:
    for a in range(size):
        for b in range(size):
            store(change, (a * size + b) * LANES, 1.0 * (a == b))


@inlined
def _least_square(work: Work, widest_square: Vector) -> Vector:
    """Up to which the mean square of a linear direction counts as none."""
    slack = slack_of(rounding_of(work.batch), splat(work.window.radius))
    return larger(THIN * THIN * widest_square, slack * slack)


@helper
def _drop(
    equations: Equations,
    change: OutFloats,
    first: int,
    stop: int,
    least: Vector,
    error: Vector,
    verdict: OutFloats,
) -> None:
    """Zero the turned functions whose mean square, off by up to `error`, is at most `least`."""
    for a in range(first, stop):
        square = load(equations.sums, entry(len(equations.pairs), a, a))
        for at in range(a * stop * LANES, (a + 1) * stop * LANES, LANES):
            store(change, at, where(square <= least, 0.0, load(change, at)))
        accumulate(verdict, KEPT, where(square <= least, 0.0, 1.0))
        near = (square - least * _FRAIL) * (square - least / _FRAIL) < 0.0
        accumulate(verdict, NEAR_LIMIT, where(near, 1.0, 0.0))
        accumulate(verdict, UNSURE, where(magnitude(square - least) < error, 1.0, 0.0))


@inlined
def _proxy_error(equations: Equations, first: int, stop: int) -> Vector:
    """In the mean square of any unit combination of these functions."""
    error = splat(0.0)
    for a in range(first, stop):
        error += load(equations.noise, a * LANES)
    return error / load(equations.sums, 0)


@helper
def _normalise_quadratics(work: Work, equations: Equations) -> None:
    """Scale each z to a mean fourth power of 1, in `mix` and in the sums."""
    size, d, sums = len(equations.pairs), work.tree.x.shape[1], equations.sums
    scales, factors = equations.c, equations.probe  # which are free until the solve
    for a in range(d + 1, size):
        if equations.pairs[a, 0] == equations.pairs[a, 1]:
            fourth = load(sums, entry(size, a, a)) / load(sums, 0)
            scale = where(fourth > 0.0, 1.0 / root(root(fourth)), 0.0)
            store(scales, equations.pairs[a, 0] * LANES, scale)
    for a in range(size):
        i, k, factor = equations.pairs[a, 0], equations.pairs[a, 1], splat(1.0)
        if i:  # √2 makes the result the same however the axes are turned
            factor = load(scales, i * LANES) * load(scales, k * LANES) * math.sqrt(1 + (i != k))
        store(factors, a * LANES, factor)
        store(work.mix, (a * size + a) * LANES, factor)
        for b in range(a + 1):
            at = entry(size, b, a)
            store(sums, at, load(sums, at) * factor * load(factors, b * LANES))


@helper
def sum_carefully(
    work: Work, equations: Equations, by_proxy: bool, squares: bool, verdict: OutFloats
) -> int:
    """From the plain sums, choose the careful basis and sum in it. Returns its stage."""
    size, linear, sums = len(equations.pairs), work.tree.x.shape[1] + 1, equations.sums
    stage = TURNED
    store(verdict, KEPT, 1.0)
    if size > 1:
        turn_to_axes(sums, size, work.turn, 1, linear)
        sum_windows(work, equations, linear, stage, by_proxy, False)
        error, widest = _proxy_error(equations, 1, linear), splat(0.0)
        turn_to_axes(sums, size, work.turn, 1, linear)
        for a in range(1, linear):
            widest = larger(load(sums, entry(size, a, a)), widest)
        _drop(equations, work.turn, 1, linear, _least_square(work, widest), error, verdict)
    if size > linear:
        sum_windows(work, equations, size, stage, False, False)
        stage = MIXED
        _normalise_quadratics(work, equations)
        turn_to_axes(sums, size, work.mix, linear, size)
        sum_windows(work, equations, size, stage, by_proxy, False)
        error = _proxy_error(equations, linear, size)
        turn_to_axes(sums, size, work.mix, linear, size)
        _drop(equations, work.mix, linear, size, splat(THIN * THIN), error, verdict)
    sum_windows(work, equations, size, stage, by_proxy, squares)
    for a in range(1, size):  # a dropped function is 0 everywhere, and so gets no coefficient
        square = load(sums, entry(size, a, a))
        store(sums, entry(size, a, a), where(magnitude(square) <= 0.0, 1.0, square))
    return stage


@helper
def guard_plain_basis(work: Work, equations: Equations) -> None:
    """Add noise, such that a window passes only if it is far from dropping any direction."""
    size, widest = len(equations.pairs), splat(0.0)
    linear, weight = min(size, work.tree.x.shape[1] + 1), load(equations.sums, 0)
    for a in range(1, linear):
        widest += load(equations.sums, entry(size, a, a)) / weight
    for a in range(1, linear):
        accumulate(
            equations.noise, a * LANES, DOUBT_LIMIT * _FRAIL * _least_square(work, widest) * weight
        )


@helper
def start_plain(work: Work, size: int, verdict: OutFloats) -> None:
    _set_identity(work.turn, work.tree.x.shape[1] + 1)
    _set_identity(work.mix, size)
    store(verdict, KEPT, size)
    store(verdict, NEAR_LIMIT, 0.0)
    store(verdict, UNSURE, 0.0)
