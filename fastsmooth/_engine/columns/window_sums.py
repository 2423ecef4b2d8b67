"""The local sums of eight windows, from every site or proxy in their cover.

The basis depends on the stage. PLAIN is the monomials in u = (X − x)/h. TURNED is the monomials in
z = turn·(1, u), and MIXED is `mix` times those. The last two may cancel to any extent, so they are
formed in 32 digits, as the sum of a float and its small excess.

A run holds one quantity's vectors for a chunk of sites. In a wide table, the run of each quantity
is followed by the run of its excess.
"""

import math
from typing import NamedTuple

from fastsmooth._engine.columns.basis import ROW_MARGIN, NormalEquations, basis_size, entry
from fastsmooth._engine.columns.covers import (
    CHUNK,
    BoxProxies,
    SiteCover,
    read_chunk,
    rewind,
    squared_reach,
)
from fastsmooth._engine.columns.kd_tree import Batch, Tree, skipped_square
from fastsmooth._engine.problem import Window, aligned_zeros
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.double_double import two_sum
from fastsmooth._engine.runtime.simd import (
    accumulate,
    fused,
    item,
    larger,
    load,
    root,
    smaller,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import exp, raised
from fastsmooth._engine.tolerances import BOX_PROXY_ERROR, EPS, NEAR_KERNEL_EDGE

RUN = (CHUNK + 1) * LANES  # The extra vector keeps the runs in different sets of the cache.

PLAIN, TURNED, MIXED = range(3)

_FAR = 16.0  # |u| is capped at this, which is outside every window, so that nothing overflows.

# `Work.kernel` has runs for ‖u‖², its excess, K and w·K. Then it has single vectors: the baseline,
# the greatest K seen so far, and Σ w over the sites so near the edge that K may be inaccurate.
_SQUARE, _SQUARE_EXCESS, KERNEL, WEIGHTED, Y_BASELINE = range(0, 5 * RUN, RUN)
_SEEN, EDGE_WEIGHT, _KERNEL_SIZE = range(Y_BASELINE + LANES, Y_BASELINE + 4 * LANES, LANES)


class Work(NamedTuple):
    """What one task needs to form local sums: the problem, the current batch, and scratch space."""

    tree: Tree
    proxies: BoxProxies
    window: Window
    without_site: bool  # a site at the point itself is left out
    halted: Flags  # another thread sets this to abandon the work
    batch: Batch
    cover: SiteCover
    kernel: OutFloats
    functions: OutFloats  # a run for each φ_a, and then one for y less the baseline
    wide_u: OutFloats  # a wide table for (1, u), which also serves as scratch
    wide_z: OutFloats  # the same for the monomials in z
    turn: OutFloats  # a matrix of side d + 1, with a vector for each entry
    mix: OutFloats  # the same, with a row and a column for each function


def new_buffers(d: int, degree: int) -> list[OutFloats]:
    """Allocate the fields of `Work` from `kernel` on."""
    size = max(basis_size(d, degree), d + 1)
    sizes = (
        _KERNEL_SIZE,
        (size + ROW_MARGIN) * RUN,
        *[2 * size * RUN] * 2,
        *[size * size * LANES] * 2,
    )
    return [aligned_zeros(length) for length in sizes]


@inlined
def _two_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded product a·b and its exact excess."""
    high = fused(a, b, 0.0)  # A plain product might be fused into the next sum.
    return high, fused(a, b, 0.0 - high)


@inlined
def _add_wide(table: OutFloats, at: int, high: Vector, low: Vector) -> None:
    total, lost = two_sum(load(table, at), high)
    store(table, at, total)
    accumulate(table, at + RUN, lost + low)


@helper
def _fill(table: OutFloats, at: int, count: int, value: float) -> None:
    for i in range(at, at + count * LANES, LANES):
        store(table, i, value)


@inlined
def _set_plain(work: Work, equations: NormalEquations, size: int, count: int) -> None:
    """Set the chunk's ‖u‖² and its monomials in u, in plain arithmetic."""
    cover, batch, functions, d = work.cover, work.batch, work.functions, work.tree.x.shape[1]
    for j in range(d):
        x, per_h = load(batch.x, j * LANES), load(batch.per_h, j * LANES)
        for i in range(count):
            offset = item(cover.values, j * CHUNK + i) - x + item(cover.excesses, j * CHUNK + i)
            u = smaller(larger(offset * per_h, -_FAR), _FAR)
            store(functions, (j + 1) * RUN + i * LANES, u)
            square = load(work.kernel, _SQUARE + i * LANES) if j else splat(0.0)
            store(work.kernel, _SQUARE + i * LANES, fused(u, u, square))
    for a in range(d + 1, size):
        first, second = equations.pairs[a, 0] * RUN, equations.pairs[a, 1] * RUN
        for i in range(0, count * LANES, LANES):
            store(functions, a * RUN + i, load(functions, first + i) * load(functions, second + i))


@helper
def _apply(change: Floats, size: int, count: int, given: Floats, changed: OutFloats) -> None:
    """Multiply the wide table `given` by the matrix `change`, in 32 digits."""
    for a in range(size):
        for i in range(0, count * LANES, LANES):
            total = excess = splat(0.0)
            for b in range(size):
                coefficient = load(change, (a * size + b) * LANES)
                high, low = _two_product(coefficient, load(given, 2 * b * RUN + i))
                total, lost = two_sum(total, high)
                excess += fused(coefficient, load(given, (2 * b + 1) * RUN + i), lost + low)
            total, excess = two_sum(total, excess)
            store(changed, 2 * a * RUN + i, total)
            store(changed, (2 * a + 1) * RUN + i, excess)


@helper
def _set_careful(work: Work, equations: NormalEquations, size: int, count: int, stage: int) -> None:
    """Set the chunk's ‖u‖² and its TURNED or MIXED functions, working in 32 digits."""
    cover, batch, d = work.cover, work.batch, work.tree.x.shape[1]
    us, zs = work.wide_u, work.wide_z
    _fill(us, 0, count, 1.0)
    _fill(us, RUN, count, 0.0)
    _fill(work.kernel, _SQUARE, 2 * RUN // LANES, 0.0)
    for j in range(d):
        x, h = load(batch.x, j * LANES), load(batch.h, j * LANES)
        per_h = load(batch.per_h, j * LANES)
        for i in range(count):
            high, low = two_sum(splat(item(cover.values, j * CHUNK + i)), 0.0 - x)
            high, lost = two_sum(high, splat(item(cover.excesses, j * CHUNK + i)))
            u = fused(high, per_h, 0.0)
            excess = (fused(0.0 - u, h, high) + (low + lost)) * per_h
            near = u * u < _FAR * _FAR
            u, excess = where(near, u, _FAR), where(near, excess, 0.0)
            store(us, (2 * j + 2) * RUN + i * LANES, u)
            store(us, (2 * j + 3) * RUN + i * LANES, excess)
            high, low = _two_product(u, u)
            _add_wide(work.kernel, _SQUARE + i * LANES, high, low + 2 * u * excess)
    _apply(work.turn, d + 1, count, us, zs)
    for a in range(d + 1, size):
        first, second = 2 * equations.pairs[a, 0] * RUN, 2 * equations.pairs[a, 1] * RUN
        for i in range(0, count * LANES, LANES):
            high, low = _two_product(load(zs, first + i), load(zs, second + i))
            low += load(zs, first + i) * load(zs, second + RUN + i)
            store(zs, 2 * a * RUN + i, high)
            store(zs, (2 * a + 1) * RUN + i, low + load(zs, first + RUN + i) * load(zs, second + i))
    if stage == MIXED:
        _apply(work.mix, size, count, zs, us)
    for a in range(size):
        for i in range(0, count * LANES, LANES):
            store(work.functions, a * RUN + i, load(us if stage == MIXED else zs, 2 * a * RUN + i))


@helper
def set_mixed_probe(work: Work, equations: NormalEquations, column: int) -> None:
    """Set the probe of the MIXED basis: for the fit if `column` is 0, else for that slope."""
    size, linear, products = len(equations.pairs), work.tree.x.shape[1] + 1, work.wide_z
    for a in range(size):
        _fill(products, 2 * a * RUN, 1, 0.0)
        _fill(products, (2 * a + 1) * RUN, 1, 0.0)
        for side in range(2 if column else 1):  # the product rule
            i, k = equations.pairs[a, side] * linear + column, equations.pairs[a, 1 - side] * linear
            high, low = _two_product(load(work.turn, i * LANES), load(work.turn, k * LANES))
            _add_wide(products, 2 * a * RUN, high, low)
    _apply(work.mix, size, 1, products, work.wide_u)
    for a in range(size):
        store(equations.probe, a * LANES, load(work.wide_u, 2 * a * RUN))


@inlined
def _set_weights(work: Work, size: int, count: int) -> None:
    """Set the chunk's K and w·K, and its y less the baseline, which is the window's first y."""
    kernel, window, cover, d = work.kernel, work.window, work.cover, work.tree.x.shape[1]
    reach, skipped = squared_reach(work.batch, window), skipped_square(work.without_site)
    for i in range(0, count * LANES, LANES):
        square = load(kernel, _SQUARE + i)
        inside = where(skipped < square, square, math.inf) <= reach
        if window.gaussian:
            shape = exp(-0.5 * smaller(square, reach))
        else:
            gap = (1.0 - square) - load(kernel, _SQUARE_EXCESS + i)
            w = where(gap < NEAR_KERNEL_EDGE, item(cover.values, (d + 1) * CHUNK + i // LANES), 0.0)
            accumulate(kernel, EDGE_WEIGHT, where(inside, w, 0.0))
            if window.inner != 2:  # 1 − r = (1 − r²)/(1 + r), and 1 − r³ = (1 − r)(1 + r + r²)
                factor = 1.0 / (1.0 + root(square))
                gap *= factor if window.inner == 1 else 1.0 + square * factor
            shape = raised(gap, window.outer)
        store(kernel, KERNEL + i, where(inside, shape, 0.0))
    baseline, seen = load(kernel, Y_BASELINE), load(kernel, _SEEN)
    for i in range(count):
        shape, y = load(kernel, KERNEL + i * LANES), item(cover.values, d * CHUNK + i)
        baseline, seen = where(seen <= 0.0, y, baseline), larger(shape, seen)
        store(kernel, WEIGHTED + i * LANES, shape * item(cover.values, (d + 1) * CHUNK + i))
        relative_y = y - baseline + item(cover.excesses, d * CHUNK + i)
        store(work.functions, size * RUN + i * LANES, relative_y)
    store(kernel, Y_BASELINE, baseline)
    store(kernel, _SEEN, seen)


@inlined
def set_chunk(work: Work, equations: NormalEquations, size: int, stage: int) -> int:
    """Read the next chunk, and set its weights and first `size` functions. Return its length."""
    count = read_chunk(work.tree, work.proxies, work.cover)
    if count:
        if stage == PLAIN:
            _set_plain(work, equations, size, count)
        else:
            _set_careful(work, equations, size, count, stage)
        _set_weights(work, size, count)
    return count


@helper
def _add_products(
    weights: Floats, functions: Floats, size: int, count: int, sums: OutFloats, room: int
) -> None:
    """Add the chunk's weight·φ_a·φ_b to the sums for b ≥ a, four at a time. φ_size stands for y."""
    for a in range(size):
        for b in range(a, size + 1, ROW_MARGIN):
            first = second = third = fourth = splat(0.0)
            for i in range(0, count * LANES, LANES):
                weighted = load(weights, i) * load(functions, a * RUN + i)
                first += weighted * load(functions, b * RUN + i)
                second += weighted * load(functions, (b + 1) * RUN + i)
                third += weighted * load(functions, (b + 2) * RUN + i)
                fourth += weighted * load(functions, (b + 3) * RUN + i)
            accumulate(sums, entry(room, a, b), first)
            accumulate(sums, entry(room, a, b + 1), second)
            accumulate(sums, entry(room, a, b + 2), third)
            accumulate(sums, entry(room, a, b + 3), fourth)


@helper
def sum_windows(
    work: Work, equations: NormalEquations, size: int, stage: int, by_proxy: bool, squares: bool
) -> float:
    """Set the sums of the first `size` functions, and return their relative rounding error.

    If `squares`, set the sums under K² too. `error_scale` gets the σ_a² that any proxies cause.
    """
    kernel, room, chunks, d = work.kernel, len(equations.pairs), 0, work.tree.x.shape[1]
    _fill(equations.sums, 0, len(equations.sums) // LANES, 0.0)
    _fill(equations.squares, 0, len(equations.squares) // LANES * squares, 0.0)
    _fill(equations.error_scale, 0, room, 0.0)
    _fill(kernel, Y_BASELINE, 3, 0.0)
    _fill(kernel, _SQUARE_EXCESS, CHUNK, 0.0)
    _fill(work.functions, 0, CHUNK, 1.0)
    rewind(work.cover)
    while not work.halted[0]:
        count = set_chunk(work, equations, size, stage)
        if not count:
            break
        chunks += 1
        _add_products(kernel[WEIGHTED:], work.functions, size, count, equations.sums, room)
        for a in range(size if by_proxy else 0):
            proxy_sum = splat(0.0)  # Σ |w| K φ_a² over the proxies
            for i in range(count):
                value = load(work.functions, a * RUN + i * LANES)
                weight = item(work.cover.excesses, (d + 1) * CHUNK + i)
                proxy_sum += weight * load(kernel, KERNEL + i * LANES) * value * value
            accumulate(equations.error_scale, a * LANES, BOX_PROXY_ERROR * proxy_sum)
        if squares:
            for i in range(count):
                shape = load(kernel, KERNEL + i * LANES)
                variance_weight = item(work.cover.values, (d + 2) * CHUNK + i)
                store(kernel, WEIGHTED + i * LANES, variance_weight * shape * shape)
            _add_products(kernel[WEIGHTED:], work.functions, size, count, equations.squares, room)
    return (8 + math.sqrt(chunks) / 2) * EPS
