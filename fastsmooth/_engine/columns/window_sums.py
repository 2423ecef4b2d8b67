"""The local sums of eight windows, from every site or proxy that covers them.

The plain basis is the monomials in u = (X − x)/h. A careful one is mix·monomials(turn·(1, u)). Its
values may cancel to any extent, so they are formed in 32 digits, as pairs of floats.
"""

import math
from typing import NamedTuple

from fastsmooth._engine.columns.basis import SPARE, NormalEquations, basis_size, entry
from fastsmooth._engine.columns.covers import (
    CHUNK,
    BoxProxies,
    SiteCover,
    read_chunk,
    rewind,
    squared_reach,
)
from fastsmooth._engine.columns.kd_tree import Batch, Tree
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

RUN = (CHUNK + 1) * LANES  # one function's values over a chunk; the spare staggers them in cache

PLAIN, TURNED, MIXED = range(3)  # how much of the careful basis is in use

_FAR = 16.0  # a |u| outside every window, at which it is held so that nothing overflows

# Runs in the `kernel`, and then single vectors: the baseline of y, and what was met near the edge.
_SQUARE, _SQUARE_EXCESS, KERNEL, WEIGHTED, BASELINE = range(0, 5 * RUN, RUN)
_SEEN, EDGE_WEIGHT, _KERNEL_SIZE = range(BASELINE + LANES, BASELINE + 4 * LANES, LANES)


class Work(NamedTuple):
    """Everything that summing needs. In a table of pairs, each run is followed by its excess."""

    tree: Tree
    proxies: BoxProxies
    window: Window
    without_site: bool  # a site at the point itself is not there
    halted: Flags  # another thread sets this to abandon the work
    batch: Batch
    cover: SiteCover
    kernel: OutFloats
    functions: OutFloats  # a run for each, and then for y less its baseline
    pairs: OutFloats
    other_pairs: OutFloats
    turn: OutFloats
    mix: OutFloats


def new_buffers(d: int, degree: int) -> list[OutFloats]:
    """The last fields of `Work`."""
    size = max(basis_size(d, degree), d + 1)
    sizes = _KERNEL_SIZE, (size + SPARE) * RUN, *[2 * size * RUN] * 2, *[size * size * LANES] * 2
    return [aligned_zeros(length) for length in sizes]


@inlined
def _two_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    high = fused(a, b, 0.0)  # a plain product might be fused into the next sum
    return high, fused(a, b, 0.0 - high)


@inlined
def _add_pair(table: OutFloats, at: int, high: Vector, low: Vector) -> None:
    total, lost = two_sum(load(table, at), high)
    store(table, at, total)
    accumulate(table, at + RUN, lost + low)


@helper
def _fill(table: OutFloats, at: int, count: int, value: float) -> None:
    for i in range(at, at + count * LANES, LANES):
        store(table, i, value)


@inlined
def _set_plain(work: Work, equations: NormalEquations, size: int, count: int) -> None:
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
    """A square matrix times a table of pairs."""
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
    cover, batch, d = work.cover, work.batch, work.tree.x.shape[1]
    us, zs = work.pairs, work.other_pairs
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
            _add_pair(work.kernel, _SQUARE + i * LANES, high, low + 2 * u * excess)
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
    """Each function at the point if `column` is 0, and otherwise its slope along u_column."""
    size, linear, products = len(equations.pairs), work.tree.x.shape[1] + 1, work.other_pairs
    for a in range(size):
        _fill(products, 2 * a * RUN, 1, 0.0)
        _fill(products, (2 * a + 1) * RUN, 1, 0.0)
        for own in range(2 if column else 1):  # the product rule
            i, k = equations.pairs[a, own] * linear + column, equations.pairs[a, 1 - own] * linear
            high, low = _two_product(load(work.turn, i * LANES), load(work.turn, k * LANES))
            _add_pair(products, 2 * a * RUN, high, low)
    _apply(work.mix, size, 1, products, work.pairs)
    for a in range(size):
        store(equations.probe, a * LANES, load(work.pairs, 2 * a * RUN))


@inlined
def _set_weights(work: Work, size: int, count: int) -> None:
    """K, w·K, and y less that of the first site in the window."""
    kernel, window, cover, d = work.kernel, work.window, work.cover, work.tree.x.shape[1]
    reach, least = squared_reach(work.batch, window), -1.0 + work.without_site
    for i in range(0, count * LANES, LANES):
        square = load(kernel, _SQUARE + i)
        inside = where(least < square, square, math.inf) <= reach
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
    baseline, seen = load(kernel, BASELINE), load(kernel, _SEEN)
    for i in range(count):
        shape, y = load(kernel, KERNEL + i * LANES), item(cover.values, d * CHUNK + i)
        baseline, seen = where(seen <= 0.0, y, baseline), larger(shape, seen)
        store(kernel, WEIGHTED + i * LANES, shape * item(cover.values, (d + 1) * CHUNK + i))
        store(
            work.functions,
            size * RUN + i * LANES,
            y - baseline + item(cover.excesses, d * CHUNK + i),
        )
    store(kernel, BASELINE, baseline)
    store(kernel, _SEEN, seen)


@inlined
def set_chunk(work: Work, equations: NormalEquations, size: int, stage: int) -> int:
    """Read the next chunk, and set its weights and `size` functions. Returns its length."""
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
    for a in range(size):
        for b in range(a, size + 1, SPARE):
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
    """Set the sums of the first `size` functions, and the squares of the proxies' error_scale.

    Returns their relative rounding error.
    """
    kernel, room, chunks, d = work.kernel, len(equations.pairs), 0, work.tree.x.shape[1]
    _fill(equations.sums, 0, len(equations.sums) // LANES, 0.0)
    _fill(equations.squares, 0, len(equations.squares) // LANES * squares, 0.0)
    _fill(equations.error_scale, 0, room, 0.0)
    _fill(kernel, BASELINE, 3, 0.0)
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
            error_scale = splat(0.0)
            for i in range(count):
                value = load(work.functions, a * RUN + i * LANES)
                weight = item(work.cover.excesses, (d + 1) * CHUNK + i)
                error_scale += weight * load(kernel, KERNEL + i * LANES) * value * value
            accumulate(equations.error_scale, a * LANES, BOX_PROXY_ERROR * error_scale)
        if squares:
            for i in range(count):
                shape = load(kernel, KERNEL + i * LANES)
                twin = item(work.cover.values, (d + 2) * CHUNK + i)
                store(kernel, WEIGHTED + i * LANES, twin * shape * shape)
            _add_products(kernel[WEIGHTED:], work.functions, size, count, equations.squares, room)
    return (8 + math.sqrt(chunks) / 2) * EPS
