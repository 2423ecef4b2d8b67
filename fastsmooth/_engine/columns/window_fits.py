"""Local polynomials from direct sums, for a batch of eight points at a time.

A batch goes through the stages of its basis until the guard passes. If the guard fails at them
all, the batch starts again with fewer proxies, and lastly with none.
"""

import math

import numpy as np

from fastsmooth._engine.columns.basis import (
    NormalEquations,
    entry,
    output_of,
    set_probe,
    solve_equations,
)
from fastsmooth._engine.columns.careful_basis import (
    NEAR_LIMIT,
    UNSURE,
    VERDICT_SIZE,
    choose_basis,
    guard_early_stage,
)
from fastsmooth._engine.columns.covers import CHUNK, find_cover, rewind, squared_reach
from fastsmooth._engine.columns.kd_tree import load_batch
from fastsmooth._engine.columns.window_sums import (
    KERNEL,
    MIXED,
    PLAIN,
    RUN,
    TURNED,
    WEIGHTED,
    Y_BASELINE,
    Work,
    set_chunk,
    set_mixed_probe,
    sum_windows,
)
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    every,
    item,
    lane,
    load,
    magnitude,
    root,
    scratch,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import adds_baseline
from fastsmooth._engine.tolerances import DOUBT_LIMIT

# The results end with two rows: how many functions were kept, and how many were NEAR_LIMIT.
RANK, FRAIL, EXTRA_ROWS = -2, -1, 2

_LARGEST_BOXES = 1.0, 2.0**-8, -1.0  # The attempts allow all proxies, tiny boxes' only, and none.


@inlined
def _last_stage(target: Target) -> int:
    """The stage at which the whole basis is orthogonal, so that rounding does no harm."""
    return MIXED if target.degree == 2 else TURNED


@helper
def _solve_for(
    work: Work, equations: NormalEquations, column: int, stage: int, squares: bool
) -> Vector:
    """Solve for the fit if `column` is 0, or else for that column's slope. Return the doubt."""
    linear, z, slopes = work.tree.x.shape[1] + 1, work.wide_u, work.wide_z
    if stage == MIXED:
        set_mixed_probe(work, equations, column)
    else:  # At the point, u is 0. So z is column 0 of `turn`, and the others are its slopes.
        for a in range(linear):
            store(z, a * LANES, load(work.turn, a * linear * LANES))
            store(slopes, a * LANES, load(work.turn, (a * linear + column) * LANES))
        set_probe(equations.pairs, z, slopes, column > 0, equations.probe)
    return solve_equations(equations, squares, stage != PLAIN)


@inlined
def _polynomial(work: Work, equations: NormalEquations, i: int) -> Vector:
    """Σ c_a φ_a at site i of the chunk, which is ℓ/(w K)."""
    value = splat(0.0)
    for a in range(len(equations.pairs)):
        value += load(equations.c, a * LANES) * load(work.functions, a * RUN + i * LANES)
    return value


@helper
def _sum_variance(work: Work, equations: NormalEquations, stage: int) -> Vector:
    """Sum ℓ²·Var y site by site, as cᵀG₂c would cancel where a very noisy site has a tiny ℓ."""
    variance, d = splat(0.0), work.tree.x.shape[1]
    rewind(work.cover)
    while not work.halted[0]:
        count = set_chunk(work, equations, len(equations.pairs), stage)
        if not count:
            break
        for i in range(count):
            value = load(work.kernel, KERNEL + i * LANES) * _polynomial(work, equations, i)
            variance += item(work.cover.values, (d + 2) * CHUNK + i) * value * value
    return variance


@inlined
def _needs_squares(target: Target) -> bool:
    """Whether the variance is to come from cᵀG₂c, as it does unless it is the only output."""
    return target.first < target.last == VARIANCE


@helper
def _set_outputs(
    work: Work,
    equations: NormalEquations,
    target: Target,
    stage: int,
    verdict: OutFloats,
    q: int,
    out: OutTable,
) -> bool:
    """Solve the sums, and set the results from point q on. Return whether all can be trusted."""
    weight, n, row, trusted = load(equations.sums, 0), out.shape[1], 0, True
    size, rank = len(equations.pairs), splat(0.0)
    for a in range(size):  # The error scales have been summed as squares.
        store(equations.error_scale, a * LANES, root(load(equations.error_scale, a * LANES)))
        rank += where(magnitude(load(equations.sums, entry(size, a, a))) <= 0.0, 0.0, 1.0)
    for column in range(target.deriv, target.deriv * work.tree.x.shape[1] + 1):
        doubt = _solve_for(work, equations, column, stage, _needs_squares(target))
        if stage < _last_stage(target):  # The doubt is relative to √(Σ w K · Σ ℓ²/(w K)), not Σ|ℓ|.
            lopsidedness = root(weight * output_of(equations, LEVERAGE))
            doubt *= lopsidedness * work.window.radius**target.deriv
        trusted &= every(where(rank <= 0.0, 0.0, doubt + load(verdict, UNSURE)) <= DOUBT_LIMIT)
        for output in range(target.first, target.last + 1):
            alone = target.first == VARIANCE
            value = _sum_variance(work, equations, stage) if alone else output_of(equations, output)
            value = (
                value + load(work.kernel, Y_BASELINE) if adds_baseline(target, output) else value
            )
            store_part(out[row], q, n, where(rank <= target.deriv, math.nan, value))
            row += 1
    store_part(out[RANK], q, n, rank)
    store_part(out[FRAIL], q, n, load(verdict, NEAR_LIMIT))
    return trusted


@helper
def _list_weights(
    work: Work,
    equations: NormalEquations,
    stage: int,
    places: IndexTable,
    sites: Indices,
    entries: OutFloats,
) -> None:
    """List the sites of each solved window and their ℓ, from places[k, 0] up to places[k, 1]."""
    size = len(equations.pairs)
    rewind(work.cover)
    while True:
        count = set_chunk(work, equations, size, stage)
        if not count:
            return
        for i in range(count):
            weight, value = load(work.kernel, WEIGHTED + i * LANES), _polynomial(work, equations, i)
            for k in range(min(LANES, len(places))):
                place = places[k, 0]
                if lane(weight, k) > 0 and place < places[k, 1]:
                    sites[place] = item(work.cover.sites, i)
                    entries[place] = lane(weight * value, k)
                    places[k, 0] += 1


@compiled
def fit_windows(
    work: Work,
    equations: NormalEquations,
    points: Table,
    h: Floats,
    stretches: Floats,
    target: Target,
    out: OutTable,
    places: IndexTable,
    sites: Indices,
    entries: OutFloats,
) -> None:
    """Set a column of `out` for each point: its `value_rows`, and then RANK and FRAIL.

    If `places` is present, also list each point's ℓ in `sites` and `entries`, and use `places` up.
    """
    verdict, size = scratch(VERDICT_SIZE, np.float64), len(equations.pairs)
    squares, trusted = _needs_squares(target), False
    tree, proxies, batch, stage = work.tree, work.proxies, work.batch, PLAIN
    for q in range(0, len(points), LANES):
        load_batch(points, q, h, stretches, batch)
        reach = squared_reach(batch, work.window)
        for largest in _LARGEST_BOXES:
            by_proxy = find_cover(
                tree, proxies, batch, reach, work.without_site, largest, work.cover
            )
            for stage in range(PLAIN, _last_stage(target) + 1):
                choose_basis(work, equations, stage, by_proxy, verdict)
                rounding = sum_windows(work, equations, size, stage, by_proxy, squares)
                if stage < _last_stage(target):
                    guard_early_stage(work, equations, stage, rounding)
                trusted = _set_outputs(work, equations, target, stage, verdict, q, out)
                if trusted:
                    break
            if trusted or not by_proxy:
                break
        if work.halted[0]:
            return
        if is_present(places):
            _list_weights(work, equations, stage, places[q:], sites, entries)
