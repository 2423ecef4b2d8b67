"""Cover one window with rows and tree nodes, and pick a basis that suits it.

The basis is the Lagrange polynomials L_a on p + 1 of the window's own x, picked greedily by
weight · Π distance². No item then outweighs pick a in L_a, so the Gram matrix is well conditioned
however the rows cluster. A node is kept whole only if the kernel and every L_a are so even across
it that it may be treated as a single item.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.tree import DIRECT_ROWS, LEAF, half_width, node_at
from fastsmooth._engine.problem import Rows, Window, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    greatest,
    item,
    lane_numbers,
    larger,
    load,
    magnitude,
    put,
    root,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import exp

# A node's weight times the square of the change in L_a across it, over the weight of pick a. For a
# pick, the bound keeps the basis independent; for the rest, it bounds the proxies' rounding.
_PICK_UNEVENNESS, _OTHER_UNEVENNESS = 1 / 16, 16.0


class Cover(NamedTuple):
    """Work space. Item i is the `sizes[i]` rows from `starts[i]`: one row, or a node."""

    starts: Indices
    sizes: Indices
    places: OutFloats  # the x of its middle row
    masses: OutFloats  # its w; negative until it has been placed
    weights: OutFloats  # its mass times the kernel at its place, roughly
    scores: OutFloats


class Reach(NamedTuple):
    """A window's rows: start:kink and resume:stop. No node may lie across a kernel's kink."""

    start: int
    kink: int
    resume: int
    stop: int


def with_covers(work_from: Callable[[int, Cover], int], points: int) -> None:
    """Call `work_from(point, cover)`, and again with a larger cover wherever it stops early."""
    done, capacity = 0, 1 << 10
    while done < points:
        whole, real = np.empty((2, capacity), np.int64), np.empty((4, capacity))
        done = work_from(done, Cover(whole[0], whole[1], real[0], real[1], real[2], real[3]))
        capacity *= 8


@inlined
def _set_item(cover: Cover, i: int, start: int, size: int) -> None:
    put(cover.starts, i, start)
    put(cover.sizes, i, size)
    put(cover.masses, i, -1.0)


@helper
def _append(cover: Cover, count: int, start: int, stop: int, largest: int) -> int:
    """Cover start:stop with items of at most `largest` rows. Counts on past the capacity."""
    while start < stop:
        size, doubled = 1, LEAF
        while start & (doubled - 1) == 0 and doubled <= min(stop - start, largest):
            size, doubled = doubled, 2 * doubled
        if count < len(cover.starts):
            _set_item(cover, count, start, size)
        count, start = count + 1, start + size
    return count


@helper
def _split(cover: Cover, count: int, i: int) -> int:
    start, size = item(cover.starts, i), item(cover.sizes, i)
    first = size // 2 if size > LEAF else 1
    _set_item(cover, i, start, first)
    return _append(cover, count, start + first, start + size, size // 2)


@inlined
def _kernel_is_even(x: Floats, start: int, size: int, point: float, window: Window) -> bool:
    width = 2 * half_width(x, start, size)
    if window.gaussian:
        return width <= window.h / 8  # proxies then match it to 1e-13, relatively, out to 8h
    farthest = max(point - item(x, start), item(x, start + size - 1) - point)
    return bool(window.outer == 0 or width <= window.radius - farthest)


@inlined
def _place(
    sites: Rows, tree: Floats, point: float, window: Window, cover: Cover, count: int
) -> int:
    """Give the new items their places and masses, splitting nodes for the kernel's sake."""
    i = 0
    while i < count <= len(cover.starts):
        if item(cover.masses, i) < 0:
            start, size = item(cover.starts, i), item(cover.sizes, i)
            if size == 1:
                mass = weight_of(sites, start)
            elif _kernel_is_even(sites.x, start, size, point, window):
                mass = total(
                    load(tree, node_at(start, size)) + load(tree, node_at(start, size) + LANES)
                )
            else:
                count = _split(cover, count, i)
                continue
            put(cover.places, i, item(sites.x, start + size // 2))
            put(cover.masses, i, mass)
        i += 1
    return count


@inlined
def _weigh(point: float, window: Window, cover: Cover, count: int) -> None:
    for i in range(0, count, LANES):
        inside = lane_numbers() < count - i
        place = where(inside, load(cover.places, i), point)
        u = magnitude(place - point) * (1 / window.h)
        weight = where(inside, load(cover.masses, i), 0.0)
        if window.gaussian:
            weight *= exp(-0.5 * u * u)
        for _ in range(window.outer):
            weight *= 1 - u
        store(cover.places, i, place)
        store(cover.weights, i, weight)
        store(cover.scores, i, root(weight))


@inlined
def _pick(cover: Cover, count: int, degree: int, picks: Indices) -> None:
    """Scores are √weight · Π distance, scaled at each step so that they stay in range."""
    scale, last = 1.0, 0.0
    for a in range(degree + 1):
        bests, highests = splat(0.0), splat(-1.0)
        for i in range(0, count, LANES):
            score = load(cover.scores, i)
            if a:
                score *= scale
                score *= magnitude(load(cover.places, i) - last)
                store(cover.scores, i, score)
            bests = where(highests < score, lane_numbers() + i, bests)
            highests = larger(score, highests)
        highest = greatest(highests)
        best = int(greatest(where(highests < highest, 0.0, bests)))
        put(picks, a, min(best, count - 1))
        scale, last = 1 / highest, item(cover.places, best)


@inlined
def _basis_is_even(x: Floats, cover: Cover, i: int, degree: int, picks: Indices) -> bool:
    start, place = item(cover.starts, i), item(cover.places, i)
    reach = max(place - item(x, start), item(x, start + item(cover.sizes, i) - 1) - place)
    limit = _OTHER_UNEVENNESS
    for a in range(degree + 1):
        if item(picks, a) == i:
            limit = _PICK_UNEVENNESS
    for a in range(degree + 1):
        value, change = 1.0, 0.0  # |L_a| at the place, and a bound on its change within reach
        for b in range(degree + 1):
            if b != a:
                zero = item(cover.places, item(picks, b))
                per_x = 1 / abs(item(cover.places, item(picks, a)) - zero)
                factor, step = abs(place - zero) * per_x, reach * per_x
                value, change = value * factor, change * (factor + step) + value * step
        if not item(cover.weights, i) * change * change <= limit * item(
            cover.weights, item(picks, a)
        ):
            return False
    return True


@helper
def cover_window(
    sites: Rows,
    tree: Floats,
    point: float,
    reach: Reach,
    window: Window,
    degree: int,
    cover: Cover,
    picks: Indices,
) -> int:
    """Cover the rows in reach, and set the picked items.

    Returns the number of items. If that is more than the cover holds, nothing else is valid.
    """
    start, kink, resume, stop = reach
    largest = (
        (stop - start) // (degree + 1) if stop - start > DIRECT_ROWS and is_present(tree) else 1
    )
    count = _append(cover, _append(cover, 0, start, kink, largest), resume, stop, largest)
    settled = 0
    while settled < count:
        settled = count = _place(sites, tree, point, window, cover, count)
        if count > len(cover.starts):
            break
        _weigh(point, window, cover, count)
        _pick(cover, count, degree, picks)
        for i in range(settled if largest > 1 else 0):
            if item(cover.sizes, i) > 1 and not _basis_is_even(sites.x, cover, i, degree, picks):
                count = _split(cover, count, i)
    return count
