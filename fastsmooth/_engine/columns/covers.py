"""Which sites and proxies lie in the windows of eight points, a chunk at a time."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.kd_tree import (
    BASELINE,
    COUNT,
    NODE,
    SKIP,
    START,
    STOP,
    VARIANCE_WEIGHT,
    WEIGHT,
    Batch,
    Tree,
    box_squares,
    is_leaf,
    load_batch,
    rounding_of,
    site_squares,
    site_value,
)
from fastsmooth._engine.problem import Window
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
from fastsmooth._engine.runtime.simd import every, item, put, splat, store_part, where
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.windows.edges import slack_of, slack_sign

CHUNK = 32  # sites whose vectors stay in the first cache


class BoxProxies(NamedTuple):
    """Rows that stand for the sites of some nodes, or for none if these are empty."""

    spans: IndexTable  # for each node, where its rows start and stop
    sizes: Floats  # for each node, in units of h; infinite if it has no proxies
    boxes: Table  # for each node, grown to hold its proxies
    rows: Table  # x less that of the node's first site, y likewise, w, and its twin


class SiteCover(NamedTuple):
    """Nodes, and the chunk that has been read from them. ~node stands for the node's proxies."""

    nodes: Indices
    cursor: Indices  # the number of nodes, the one being read, and how far
    sites: Indices
    values: OutFloats  # a run for each column of x, for y, for w, and then for its twin
    excesses: OutFloats  # what is to be added to x and y, and then |w| for a proxy


def new_cover(tree: Tree) -> SiteCover:
    values, excesses = np.zeros((2, (tree.x.shape[1] + 3) * CHUNK))
    nodes, cursor, sites = (np.empty(size, np.int64) for size in (len(tree.nodes), 3, CHUNK))
    return SiteCover(nodes, cursor, sites, values, excesses)


@inlined
def squared_reach(batch: Batch, window: Window) -> Vector:
    """Up to which a site is in the window."""
    slack = slack_of(rounding_of(batch), splat(window.radius))
    reach = window.radius + slack_sign(window) * slack
    return reach * reach


@helper
def find_cover(
    tree: Tree,
    proxies: BoxProxies,
    batch: Batch,
    reach: Vector,
    without_site: bool,
    most: float,
    cover: SiteCover,
) -> bool:
    """BoxProxies serve for a node up to size `most` that no edge cuts. Returns whether any does."""
    count, node, any_proxies = 0, 0, False
    while node < len(tree.nodes):
        near, far = box_squares(tree.boxes, node, batch)
        if not every(reach < near):
            by_proxy = len(proxies.sizes) > 0 and proxies.sizes[node] <= most
            if by_proxy:
                near, far = box_squares(proxies.boxes, node, batch)
            whole = where(-1.0 + without_site < near, far, math.inf) <= reach
            by_proxy = by_proxy and every(reach < where(whole, math.inf, near))
            if not (
                by_proxy or is_leaf(tree, node) or (every(whole) and not is_present(proxies.sizes))
            ):
                node += 1
                continue
            put(cover.nodes, count, ~node if by_proxy else node)
            count, any_proxies = count + 1, any_proxies or by_proxy
        node = item(tree.nodes, NODE * node + SKIP)
    cover.cursor[0] = count
    return any_proxies


@inlined
def rewind(cover: SiteCover) -> None:
    cover.cursor[1] = cover.cursor[2] = 0


@helper
def read_chunk(tree: Tree, proxies: BoxProxies, cover: SiteCover) -> int:
    """Returns its length, which is 0 at the end."""
    (count, k, done), size, d = cover.cursor, 0, tree.x.shape[1]
    while k < count and size < CHUNK:
        listed = item(cover.nodes, k)
        node = max(listed, ~listed)
        first, stop = item(tree.nodes, NODE * node + START), item(tree.nodes, NODE * node + STOP)
        start = first
        if listed < 0:
            start, stop = proxies.spans[node, 0], proxies.spans[node, 1]
        length = min(stop - start - done, CHUNK - size)
        for i in range(start + done, start + done + length):
            site = i if listed >= 0 else first
            put(cover.sites, size, site)
            for j in range(d):
                put(cover.values, j * CHUNK + size, item(tree.x, site * d + j))
            put(cover.values, d * CHUNK + size, site_value(tree, site, BASELINE))
            w = site_value(tree, site, WEIGHT) if listed >= 0 else proxies.rows[i, d + 1]
            put(cover.values, (d + 1) * CHUNK + size, w)
            twin = (
                site_value(tree, site, VARIANCE_WEIGHT) if listed >= 0 else proxies.rows[i, d + 2]
            )
            put(cover.values, (d + 2) * CHUNK + size, twin)
            for j in range(d + 2 if is_present(proxies.sizes) else 0):
                excess = 0.0 if listed >= 0 else proxies.rows[i, j] if j <= d else abs(w)
                put(cover.excesses, j * CHUNK + size, excess)
            size += 1
        k, done = (k + 1, 0) if start + done + length == stop else (k, done + length)
    cover.cursor[1], cover.cursor[2] = k, done
    return size


@compiled
def count_windows(
    tree: Tree,
    points: Table,
    h: Floats,
    stretches: Floats,
    window: Window,
    batch: Batch,
    out: OutTable,
) -> None:
    """Set the number of sites in each point's window, and then that of their rows."""
    for q in range(0, len(points), LANES):
        load_batch(points, q, h, stretches, batch)
        reach, node, sites, rows = squared_reach(batch, window), 0, splat(0.0), splat(0.0)
        while node < len(tree.nodes):
            near, far = box_squares(tree.boxes, node, batch)
            start, stop = tree.nodes[node, START], tree.nodes[node, STOP]
            if every(reach < where(far <= reach, math.inf, near)):
                sites += where(far <= reach, stop - start, 0.0)
                rows += where(far <= reach, tree.sums[node, COUNT], 0.0)
                node = tree.nodes[node, SKIP]
                continue
            for i in range(start, stop if is_leaf(tree, node) else start):
                inside = where(site_squares(tree, i, batch) <= reach, 1.0, 0.0)
                sites, rows = sites + inside, rows + inside * tree.sites[i, COUNT]
            node += 1
        store_part(out[0], q, len(points), sites)
        store_part(out[1], q, len(points), rows)
