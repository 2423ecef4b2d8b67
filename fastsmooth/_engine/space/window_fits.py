"""Local polynomials from direct sums: in the plain basis where its guard allows, or else carefully.

The careful basis lies along each window's own principal axes. Directions that the window does not
support are dropped from it: first the linear ones, and then the quadratic ones.
"""

import math

import numpy as np

from fastsmooth._engine.compiled import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutTable,
    Table,
    compiled,
    helper,
    inlined,
)
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Target
from fastsmooth._engine.simd import (
    accumulate,
    every,
    item,
    lane,
    larger,
    load,
    magnitude,
    root,
    scratch,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.solver import DOUBT_LIMIT, adds_level
from fastsmooth._engine.space.basis import (
    THIN,
    Equations,
    entry,
    output_of,
    set_probe,
    solve_equations,
)
from fastsmooth._engine.space.covers import find_cover, rewind, squared_reach
from fastsmooth._engine.space.kd_tree import load_batch, rounding_of, slack_of
from fastsmooth._engine.space.principal_axes import turn_to_axes
from fastsmooth._engine.space.window_sums import (
    LEVEL,
    MIXED,
    PLAIN,
    RUN,
    SEEN,
    TURNED,
    WEIGHTED,
    Work,
    set_chunk,
    sum_windows,
)
from fastsmooth._engine.vector_type import LANES, Vector

# The last rows of the results: how many functions the window supports, and whether one of them is
# so near the limit that leaving out an ordinary row could change that.
RANK, FRAIL = -2, -1
_FRAIL = 1e3  # of a squared spread, on either side of the limit
_RANK, _FRAILTY, _DOUBT, _VERDICT = range(0, 4 * LANES, LANES)

_PROXY_SIZES = 1.0, 2.0**-8, -1.0  # the largest allowed at each attempt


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
        accumulate(verdict, _RANK, where(square <= least, 0.0, 1.0))
        near = (square - least * _FRAIL) * (square - least / _FRAIL) < 0.0
        accumulate(verdict, _FRAILTY, where(near, 1.0, 0.0))
        accumulate(verdict, _DOUBT, where(magnitude(square - least) < error, 1.0, 0.0))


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
    size, d, sums, factors = (
        len(equations.pairs),
        work.tree.x.shape[1],
        equations.sums,
        equations.probe,
    )
    for a in range(d + 1, size):
        if equations.pairs[a, 0] == equations.pairs[a, 1]:
            fourth = load(sums, entry(size, a, a)) / load(sums, 0)
            store(
                equations.c,
                equations.pairs[a, 0] * LANES,
                where(fourth > 0.0, 1.0 / root(root(fourth)), 0.0),
            )
    for a in range(size):
        i, k, factor = equations.pairs[a, 0], equations.pairs[a, 1], splat(1.0)
        if i:  # √2 makes the result the same however the axes are turned
            factor = (
                load(equations.c, i * LANES)
                * load(equations.c, k * LANES)
                * math.sqrt(1 + (i != k))
            )
        store(factors, a * LANES, factor)
        store(work.mix, (a * size + a) * LANES, factor)
        for b in range(a + 1):
            store(
                sums,
                entry(size, b, a),
                load(sums, entry(size, b, a)) * factor * load(factors, b * LANES),
            )


@helper
def _sum_carefully(
    work: Work, equations: Equations, by_proxy: bool, squares: bool, verdict: OutFloats
) -> int:
    """From the plain sums, choose the careful basis and sum in it. Returns its stage."""
    size, linear, sums = len(equations.pairs), work.tree.x.shape[1] + 1, equations.sums
    stage = TURNED
    store(verdict, _RANK, 1.0)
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
def _guard_plain_basis(work: Work, equations: Equations) -> None:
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
def _solve_for(work: Work, equations: Equations, column: int, stage: int, squares: bool) -> Vector:
    """For the fit if `column` is 0, and otherwise for the slope along u_column."""
    size, linear, z = len(equations.pairs), work.tree.x.shape[1] + 1, work.pairs
    slopes = work.other_pairs[: linear * LANES * (column > 0)]
    for a in range(linear):
        store(z, a * LANES, load(work.turn, a * linear * LANES))
        store(work.other_pairs, a * LANES, load(work.turn, (a * linear + column) * LANES))
    set_probe(equations.pairs, z, slopes, equations.c if stage == MIXED else equations.probe)
    for a in range(size if stage == MIXED else 0):
        value = splat(0.0)
        for b in range(size):
            value += load(work.mix, (a * size + b) * LANES) * load(equations.c, b * LANES)
        store(equations.probe, a * LANES, value)
    return solve_equations(equations, squares)


@helper
def _set_outputs(
    work: Work,
    equations: Equations,
    target: Target,
    stage: int,
    verdict: OutFloats,
    q: int,
    out: OutTable,
) -> bool:
    """A run of outputs for the fit or for each slope. Returns whether all are to be trusted."""
    weight, n, row, trusted = load(equations.sums, 0), out.shape[1], 0, True
    for a in range(0, len(equations.noise), LANES):
        store(equations.noise, a, root(load(equations.noise, a)))
    rank = where(load(work.kernel, SEEN) <= 0.0, 0.0, load(verdict, _RANK))
    for column in range(target.deriv, target.deriv * work.tree.x.shape[1] + 1):
        doubt = _solve_for(work, equations, column, stage, target.last == VARIANCE)
        if stage == PLAIN:  # it is relative to √(Σ w K · Σ ℓ²/(w K)), and Σ|ℓ| may be less
            doubt *= (
                root(weight * output_of(equations, LEVERAGE)) * work.window.radius**target.deriv
            )
        trusted &= every(where(rank <= 0.0, 0.0, doubt + load(verdict, _DOUBT)) <= DOUBT_LIMIT)
        for output in range(target.first, target.last + 1):
            value = output_of(equations, output)
            value = value + load(work.kernel, LEVEL) if adds_level(target, output) else value
            store_part(out[row], q, n, where(rank <= target.deriv, math.nan, value))
            row += 1
    store_part(out[RANK], q, n, rank)
    store_part(out[FRAIL], q, n, load(verdict, _FRAILTY))
    return trusted


@helper
def _start_plain(work: Work, size: int, verdict: OutFloats) -> None:
    _set_identity(work.turn, work.tree.x.shape[1] + 1)
    _set_identity(work.mix, size)
    store(verdict, _RANK, size)
    store(verdict, _FRAILTY, 0.0)
    store(verdict, _DOUBT, 0.0)


@helper
def _list_weights(
    work: Work,
    equations: Equations,
    stage: int,
    places: IndexTable,
    sites: Indices,
    entries: OutFloats,
) -> None:
    """After a fit, list ℓ for each site in each window, between its point's two places."""
    size = len(equations.pairs)
    rewind(work.cover)
    while True:
        count = set_chunk(work, equations, size, stage)
        if not count:
            return
        for i in range(count):
            weight, value = load(work.kernel, WEIGHTED + i * LANES), splat(0.0)
            for a in range(size):
                value += load(equations.c, a * LANES) * load(work.functions, a * RUN + i * LANES)
            for k in range(min(LANES, len(places))):
                place = places[k, 0]
                if lane(weight, k) > 0 and place < places[k, 1]:
                    sites[place] = item(work.cover.sites, i)
                    entries[place] = lane(weight * value, k)
                    places[k, 0] += 1


@compiled
def fit_windows(
    work: Work,
    equations: Equations,
    points: Table,
    h: Floats,
    stretches: Floats,
    target: Target,
    out: OutTable,
    places: IndexTable,
    sites: Indices,
    entries: OutFloats,
) -> None:
    """Set the results. Given each point's places, which it uses up, also list its ℓ."""
    verdict, size, squares = (
        scratch(_VERDICT, np.float64),
        len(equations.pairs),
        target.last == VARIANCE,
    )
    tree, proxies, batch, stage = work.tree, work.proxies, work.batch, PLAIN
    for q in range(0, len(points), LANES):
        load_batch(points, q, h, stretches, batch)
        reach = squared_reach(batch, work.window)
        for most in _PROXY_SIZES:
            by_proxy, stage = (
                find_cover(tree, proxies, batch, reach, work.hollow, most, work.cover),
                PLAIN,
            )
            _start_plain(work, size, verdict)
            sum_windows(work, equations, size, stage, by_proxy, squares)
            _guard_plain_basis(work, equations)
            if _set_outputs(work, equations, target, stage, verdict, q, out):
                break
            stage = _sum_carefully(work, equations, by_proxy, squares, verdict)
            if _set_outputs(work, equations, target, stage, verdict, q, out) or not by_proxy:
                break
        if len(places):
            _list_weights(work, equations, stage, places[q:], sites, entries)
