"""Cover one window with items, each a row or a node of the tree, and pick a basis that suits it.

The basis is the Lagrange polynomials L_a on the x of p + 1 items, the picks. Each pick maximises
weight · Π (distance to the earlier picks)², so they are weighted Leja points. No item's weight·L_a²
is then far above that of pick a, and the Gram matrix is well conditioned however the rows cluster.
A node is split until the kernel and every L_a vary so little across it that it can be one item.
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

# A node's variation is its weight times the square of the change in L_a across it, over the weight
# of pick a. A pick's limit keeps the basis independent. The other bounds the proxies' rounding.
_PICK_VARIATION, _OTHER_VARIATION = 1 / 16, 16.0
# Across a node this wide in units of h, proxies match the Gaussian to a relative 1e-13 out to 8h.
_GAUSSIAN_NODE_WIDTH = 1 / 8
_UNPLACED = -1.0  # the mass of a new item, until `_place` finds it


class Cover(NamedTuple):
    """The items of one window. Item i is the `sizes[i]` rows from `starts[i]` on."""

    starts: Indices
    sizes: Indices
    places: OutFloats  # the x of its middle row
    masses: OutFloats  # its Σ w
    weights: OutFloats  # its mass times a rough value of the kernel at its place
    scores: OutFloats  # scratch for `_pick`


class WindowRows(NamedTuple):
    """A window's rows, which are start:kink and resume:stop. No node may lie across the kink.

    `resume` is the same as `kink`, or one more if a refit leaves out the row there.
    """

    start: int
    kink: int
    resume: int
    stop: int


def with_covers(work_from: Callable[[int, Cover], int], points: int) -> None:
    """Call `work_from(first_point, cover)` until it has done all the points.

    Compiled code cannot allocate. So if a window overflows the cover, `work_from` returns the index
    of that point, and is called again from there with a larger cover.
    """
    done, capacity = 0, 1 << 10
    while done < points:
        whole, real = np.empty((2, capacity), np.int64), np.empty((4, capacity))
        done = work_from(done, Cover(whole[0], whole[1], real[0], real[1], real[2], real[3]))
        capacity *= 8


@inlined
def _set_item(cover: Cover, i: int, start: int, size: int) -> None:
    put(cover.starts, i, start)
    put(cover.sizes, i, size)
    put(cover.masses, i, _UNPLACED)


@helper
def _append(cover: Cover, count: int, start: int, stop: int, largest: int) -> int:
    """Cover the rows start:stop with the largest items that fit, of up to `largest` rows each.

    Returns the new count of items. Those past the cover's capacity are counted but not stored.
    """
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
    """Replace node i by its two children, or a leaf by its rows. Returns the new count."""
    start, size = item(cover.starts, i), item(cover.sizes, i)
    first = size // 2 if size > LEAF else 1
    _set_item(cover, i, start, first)
    return _append(cover, count, start + first, start + size, size // 2)


@inlined
def _kernel_varies_little(x: Floats, start: int, size: int, point: float, window: Window) -> bool:
    """Whether the kernel lets a node stay whole."""
    width = 2 * half_width(x, start, size)
    if window.gaussian:
        return width <= window.h * _GAUSSIAN_NODE_WIDTH
    # A node that is no wider than its distance from the edge has 1 − |u| within a factor of 2.
    farthest = max(point - item(x, start), item(x, start + size - 1) - point)
    return bool(window.outer == 0 or width <= window.radius - farthest)


@inlined
def _place(
    sites: Rows, tree: Floats, point: float, window: Window, cover: Cover, count: int
) -> int:
    """Give the new items their places and masses. Returns the count after any splits."""
    i = 0
    while i < count <= len(cover.starts):
        if item(cover.masses, i) < 0:
            start, size = item(cover.starts, i), item(cover.sizes, i)
            if size == 1:
                mass = weight_of(sites, start)
            elif _kernel_varies_little(sites.x, start, size, point, window):
                at = node_at(start, size)
                mass = total(load(tree, at) + load(tree, at + LANES))
            else:
                count = _split(cover, count, i)
                continue
            put(cover.places, i, item(sites.x, start + size // 2))
            put(cover.masses, i, mass)
        i += 1
    return count


@inlined
def _weigh(point: float, window: Window, cover: Cover, count: int) -> None:
    """Set the items' weights and first scores. (1 − |u|)^outer stands for a polynomial kernel."""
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
    """Pick degree + 1 items by √weight · Π distance, rescaled at each step to stay in range."""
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
def _basis_varies_little(x: Floats, cover: Cover, i: int, degree: int, picks: Indices) -> bool:
    """Whether node i's variation is within its limit for every L_a."""
    start, place = item(cover.starts, i), item(cover.places, i)
    reach = max(place - item(x, start), item(x, start + item(cover.sizes, i) - 1) - place)
    limit = _OTHER_VARIATION
    for a in range(degree + 1):
        if item(picks, a) == i:
            limit = _PICK_VARIATION
    for a in range(degree + 1):
        value, change = 1.0, 0.0  # |L_a| at the place, and a bound on its change within reach
        for b in range(degree + 1):
            if b != a:
                zero = item(cover.places, item(picks, b))
                per_x = 1 / abs(item(cover.places, item(picks, a)) - zero)
                factor, step = abs(place - zero) * per_x, reach * per_x
                value, change = value * factor, change * (factor + step) + value * step
        pick_weight = item(cover.weights, item(picks, a))
        if not item(cover.weights, i) * change * change <= limit * pick_weight:
            return False
    return True


@helper
def cover_window(
    sites: Rows,
    tree: Floats,
    point: float,
    reach: WindowRows,
    window: Window,
    degree: int,
    cover: Cover,
    picks: Indices,
) -> int:
    """Cover the rows in reach, and set `picks` to the indices of the picked items.

    Returns the number of items. If that is more than the cover holds, nothing else is valid.
    """
    start, kink, resume, stop = reach
    uses_tree = stop - start > DIRECT_ROWS and is_present(tree)
    largest = (stop - start) // (degree + 1) if uses_tree else 1  # There must be enough to pick.
    count = _append(cover, 0, start, kink, largest)
    count = _append(cover, count, resume, stop, largest)
    settled = 0
    while settled < count:  # Splitting a node may change the picks, so repeat until none is split.
        settled = count = _place(sites, tree, point, window, cover, count)
        if count > len(cover.starts):
            break
        _weigh(point, window, cover, count)
        _pick(cover, count, degree, picks)
        for i in range(settled if largest > 1 else 0):
            if item(cover.sizes, i) > 1 and not _basis_varies_little(
                sites.x, cover, i, degree, picks
            ):
                count = _split(cover, count, i)
    return count
