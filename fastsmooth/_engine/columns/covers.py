"""Finding the sites and proxies in the windows of a batch, and reading them a chunk at a time.

A cover is a list of the tree's nodes that together hold every site of the batch's eight windows.
"""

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
    skipped_square,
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

CHUNK = 32  # The vectors for this many sites stay in the first-level cache.


class BoxProxies(NamedTuple):
    """Proxies for the sites of some of the tree's nodes. With no proxies, each field is empty."""

    spans: IndexTable  # where each node's proxies start and stop in `rows`
    sizes: Floats  # half of each node's diagonal in units of h, or infinity if it has no proxies
    boxes: Table  # each node's box, grown to hold its proxies
    rows: Table  # x and y, both less those of the node's first site, then w and the variance weight


class SiteCover(NamedTuple):
    """A cover, and the chunk that was last read from it.

    A proxy is read as its node's first site plus an excess, so that its offset keeps every digit.
    """

    nodes: Indices  # ~node stands for the node's proxies
    cursor: Indices  # the number of nodes, the one being read, and how much of that has been read
    sites: Indices  # the number in the tree of each site of the chunk
    values: OutFloats  # CHUNK entries for each column of x, then for y, w and the variance weight
    excesses: OutFloats  # the same for the excesses of x and y, then |w|; all are 0 for a site


def new_cover(tree: Tree) -> SiteCover:
    values, excesses = np.zeros((2, (tree.x.shape[1] + 3) * CHUNK))
    nodes, cursor, sites = (np.empty(size, np.int64) for size in (len(tree.nodes), 3, CHUNK))
    return SiteCover(nodes, cursor, sites, values, excesses)


@inlined
def squared_reach(batch: Batch, window: Window) -> Vector:
    """The squared distance up to which a site is in each window, allowing for the slack."""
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
    largest: float,
    cover: SiteCover,
) -> bool:
    """Set the cover of the windows with this squared reach. Return whether it has any proxies.

    A node's proxies are used if its size is at most `largest` and no window's edge cuts its box.
    """
    count, node, any_proxies = 0, 0, False
    while node < len(tree.nodes):
        near, far = box_squares(tree.boxes, node, batch)
        if not every(reach < near):
            by_proxy = is_present(proxies.sizes) and proxies.sizes[node] <= largest
            if by_proxy:
                near, far = box_squares(proxies.boxes, node, batch)
            whole = where(skipped_square(without_site) < near, far, math.inf) <= reach
            by_proxy = by_proxy and every(reach < where(whole, math.inf, near))
            # A node inside every window is still opened if its descendants may have proxies.
            by_sites = is_leaf(tree, node) or (every(whole) and not is_present(proxies.sizes))
            if not (by_proxy or by_sites):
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
    """Read the next chunk of the cover. Return its length, which is 0 at the end."""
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
            w2 = site_value(tree, site, VARIANCE_WEIGHT) if listed >= 0 else proxies.rows[i, d + 2]
            put(cover.values, (d + 2) * CHUNK + size, w2)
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
    """Set out[0] to the number of sites in each point's window, and out[1] to that of the rows."""
    for q in range(0, len(points), LANES):
        load_batch(points, q, h, stretches, batch)
        reach, node, sites, rows = squared_reach(batch, window), 0, splat(0.0), splat(0.0)
        while node < len(tree.nodes):
            near, far = box_squares(tree.boxes, node, batch)
            start, stop = tree.nodes[node, START], tree.nodes[node, STOP]
            if every(reach < where(far <= reach, math.inf, near)):  # No edge cuts the box.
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
