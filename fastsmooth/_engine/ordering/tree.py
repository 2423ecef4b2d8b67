"""A binary tree over sorted sites, in which sixteen proxies stand in for each node's rows.

The proxies sit at the Chebyshev nodes of the node's range of x. Each gets the share of every row's
w and w·y that Lagrange interpolation gives it, so sums of any polynomial up to degree 15 are the
same over the proxies as over the rows: enough for the tricube times two cubics.

A node is the rows start : start + size, where size is LEAF times a power of two and divides start.
Its baseline is the y of its first row.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.chebyshev import chebyshev_angles
from fastsmooth._engine.problem import Rows, load_weights, read_only
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    load,
    load_columns,
    scratch,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector

LEAF = 64  # With this many rows in a leaf, the tree takes as much memory as one column.
PROXIES = 2 * LANES
NODE_SIZE = 2 * PROXIES  # A node holds the w of its proxies, and then their w·y.
DIRECT_ROWS = 4 * LEAF  # A window this short is summed row by row, and needs no tree.

# The proxies' places, from 0 to 1 across a node, and their barycentric weights
# 1/Π (PLACES[k] − PLACES[j]) over j ≠ k.
PLACES = (1 + np.cos(chebyshev_angles(PROXIES))) / 2
BARYCENTRIC_WEIGHTS = 1 / (PLACES[:, None] - PLACES + np.eye(PROXIES)).prod(axis=1)
# While a node is built, each of its entries is a vector of partial sums, in an array `lanes`.
SHARES_SIZE, _PRODUCTS_SIZE = NODE_SIZE * LANES, PROXIES * LANES


class Source(NamedTuple):
    """The sites and their tree, and then both again with the variance weights."""

    sites: Rows
    tree: Floats  # optional, if no window has over DIRECT_ROWS sites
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
def clear_shares(lanes: OutFloats) -> None:
    for at in range(0, SHARES_SIZE, LANES):
        store(lanes, at, 0.0)


@inlined
def share_out(places: Floats, place: Vector, w: Vector, wy: Vector, lanes: OutFloats) -> None:
    """Add w and w·y, times Π (place − places[j]) over j ≠ k, to the lanes of each proxy k."""
    before, product = scratch(_PRODUCTS_SIZE, np.float64), splat(1.0)
    for k in range(PROXIES):
        store(before, k * LANES, product)
        product *= place - item(places, k)
    product = splat(1.0)
    for k in range(PROXIES - 1, -1, -1):
        share = load(before, k * LANES) * product
        accumulate(lanes, k * LANES, w * share)
        accumulate(lanes, (PROXIES + k) * LANES, wy * share)
        product *= place - item(places, k)


@inlined
def add_up_shares(lanes: Floats, scales: Floats, node: OutFloats) -> None:
    """Set the node to the totals of the lanes, times the places' barycentric weights `scales`."""
    for at in range(0, NODE_SIZE, LANES):
        c = load_columns(lanes, at * LANES)
        sums = ((c[0] + c[1]) + (c[2] + c[3])) + ((c[4] + c[5]) + (c[6] + c[7]))
        store(node, at, sums * load(scales, at % PROXIES))


@compiled
def _build_nodes(sites: Rows, size: int, first: int, stop: int, tree: OutFloats) -> None:
    """Build the nodes first:stop of this size: leaves from rows, and others from two children."""
    x, y, lanes = sites.x, sites.y, scratch(SHARES_SIZE, np.float64)
    for start in range(first * size, stop * size, size):
        origin, per_half = item(x, start) / 2, 1 / half_width(x, start, size)  # for halved x
        baseline = item(y, start)
        clear_shares(lanes)
        if size == LEAF:
            for i in range(start, start + size, LANES):
                place, w = (0.5 * load(x, i) - origin) * per_half, load_weights(sites, i, i + LANES)
                share_out(PLACES, place, w, w * (load(y, i) - baseline), lanes)
        else:
            for child in range(start, start + size, size // 2):
                at, child_half = node_at(child, size // 2), half_width(x, child, size // 2)
                for k in range(0, PROXIES, LANES):
                    place = (item(x, child) / 2 - origin + load(PLACES, k) * child_half) * per_half
                    w, wy = load(tree, at + k), load(tree, at + PROXIES + k)
                    share_out(PLACES, place, w, wy + w * (item(y, child) - baseline), lanes)
        add_up_shares(lanes, BARYCENTRIC_WEIGHTS, tree[node_at(start, size) :])


def build_tree(sites: Rows) -> Floats:
    """Build every node, from the leaves up. Rows past the last whole leaf belong to no node."""
    n, size = len(sites.x), LEAF
    tree = np.empty(2 * (n // LEAF) * NODE_SIZE)

    def build_span(nodes: slice) -> None:
        _build_nodes(sites, size, nodes.start, nodes.stop, tree)

    while size <= n:
        run(build_span, spans(n // size, STREAM_ROWS // LEAF))
        size *= 2
    return read_only(tree)
