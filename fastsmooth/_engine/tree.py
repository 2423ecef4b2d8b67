"""A binary tree over sorted sites, in which sixteen proxies stand in for each node's rows.

The proxies sit at the Chebyshev nodes of the node's range of x. Each gets the share of every row's
w and w·y that Lagrange interpolation gives it, so sums of any polynomial up to degree 15 are the
same over the proxies as over the rows: enough for the tricube times two cubics.

A node is the rows start : start + size, where size is LEAF times a power of two and divides start.
Its y are taken from the y of its first row.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, OutFloats, compiled, inlined
from fastsmooth._engine.gauss_tables import chebyshev_angles
from fastsmooth._engine.problem import Rows, read_only, weight_of
from fastsmooth._engine.simd import accumulate, item, load, store, total
from fastsmooth._engine.threads import STREAM_ROWS, run, spans
from fastsmooth._engine.vector_type import LANES

LEAF = 64  # rows, which makes the tree as large as one column
PROXIES = 2 * LANES
NODE_SIZE = 2 * PROXIES  # their w, then their w·y
DIRECT_ROWS = 4 * LEAF  # a window this short is covered with its rows, and needs no tree

PLACES = (1 + np.cos(chebyshev_angles(PROXIES))) / 2  # from 0 to 1 across the node
BARYCENTRIC = (-1.0) ** np.arange(PROXIES) * np.sin(chebyshev_angles(PROXIES))


class Source(NamedTuple):
    """Sites with their tree, and the same with the weights for the sums under K²."""

    sites: Rows
    tree: Floats
    squared_sites: Rows
    squared_tree: Floats


@inlined
def node_at(start: int, size: int) -> int:
    """Where the node lies in the tree, which is stored in order of the nodes' middles."""
    return ((2 * start + size) // LEAF - 1) * NODE_SIZE


@inlined
def half_width(x: Floats, start: int, size: int) -> float:
    """Half the node's range of x. Unlike the whole, it cannot overflow."""
    return float(item(x, start + size - 1) / 2 - item(x, start) / 2)


@inlined
def share_out(
    places: Floats, barycentric: Floats, place: float, w: float, wy: float, tree: OutFloats, at: int
) -> None:
    """By the barycentric formula. The tiny shift matters only to a row exactly on a proxy."""
    low = load(barycentric, 0) / (place - load(places, 0) + 1e-100)
    high = load(barycentric, LANES) / (place - load(places, LANES) + 1e-100)
    scale = 1 / total(low + high)
    accumulate(tree, at, w * scale * low)
    accumulate(tree, at + LANES, w * scale * high)
    accumulate(tree, at + PROXIES, wy * (scale * low))
    accumulate(tree, at + PROXIES + LANES, wy * (scale * high))


@compiled
def _build_nodes(sites: Rows, size: int, first: int, stop: int, tree: OutFloats) -> None:
    x, y = sites.x, sites.y
    for start in range(first * size, stop * size, size):
        at, origin, level = node_at(start, size), item(x, start) / 2, item(y, start)
        per_half = 1 / half_width(x, start, size)
        for k in range(0, NODE_SIZE, LANES):
            store(tree, at + k, 0.0)
        if size == LEAF:
            for i in range(start, start + size):
                place, w = (item(x, i) / 2 - origin) * per_half, weight_of(sites, i)
                share_out(PLACES, BARYCENTRIC, place, w, w * (item(y, i) - level), tree, at)
            continue
        for child in range(start, start + size, size // 2):
            child_at, child_half = node_at(child, size // 2), half_width(x, child, size // 2)
            for k in range(PROXIES):
                place = (item(x, child) / 2 - origin + item(PLACES, k) * child_half) * per_half
                w, wy = item(tree, child_at + k), item(tree, child_at + PROXIES + k)
                wy += w * (item(y, child) - level)
                share_out(PLACES, BARYCENTRIC, place, w, wy, tree, at)


def build_tree(sites: Rows) -> Floats:
    n, size = len(sites.x), LEAF
    tree = np.empty(2 * (n // LEAF) * NODE_SIZE)

    def build_span(nodes: slice) -> None:
        _build_nodes(sites, size, nodes.start, nodes.stop, tree)

    while size <= n:
        run(build_span, spans(n // size, STREAM_ROWS // LEAF))
        size *= 2
    return read_only(tree)
