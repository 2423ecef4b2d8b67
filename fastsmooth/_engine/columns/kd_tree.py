"""A k-d tree, and distances to its boxes and sites from a batch of eight points.

Each box is tight, and is cut across the middle of its longest side. So one cut isolates an outlier,
and a cluster soon has a box of its size. The nodes are stored depth first, so a walk needs no
stack: it goes on to the next node to open a box, or jumps to SKIP to pass over it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import aligned_zeros, read_only
from fastsmooth._engine.runtime.array_types import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import LONG_ROWS, run
from fastsmooth._engine.runtime.simd import (
    fused,
    item,
    larger,
    load,
    put,
    root,
    smaller,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import X_ROUNDING

_LEAF = 16  # A leaf has at most this many sites, which balances testing boxes and testing sites.

# The NODE columns of `nodes`. A node holds sites START:STOP, and SKIP follows its last descendant.
START, STOP, SKIP, NODE = range(4)
# The SUMS columns of `sums`, which describe a node's rows: their number, Σ w, Σ w²·Var y, the y of
# the first site, and Σ w (y − that baseline).
COUNT, WEIGHT, VARIANCE_WEIGHT, BASELINE, MOMENT, SUMS = range(6)


class Tree(NamedTuple):
    x: Table  # a row for each site, in the tree's order
    sites: Table  # each site's COUNT, WEIGHT, VARIANCE_WEIGHT and BASELINE, which is its mean y
    nodes: IndexTable
    boxes: Table  # each node's least x in every column, and then its greatest
    sums: Table


class Batch(NamedTuple):
    """Eight points. Each field has a vector for each column, and `per_h` is 1/h."""

    x: OutFloats
    h: OutFloats
    per_h: OutFloats


def bounds_of(x: Table) -> Table:
    """The least and the greatest of each column. `min(axis=0)` is far slower on a narrow table."""
    return np.array([(column.min(), column.max()) for column in x.T]).T


def new_batch(d: int) -> Batch:
    return Batch(*aligned_zeros(3, d * LANES))


@inlined
def _longest_side(x: Table, start: int, stop: int, h: Floats, box: OutFloats) -> int:
    """Set the box of rows start:stop. Return its longest side in units of h, or −1 for a point."""
    d, side, longest = len(h), -1, 0.0
    for j in range(d):
        low, high = math.inf, -math.inf
        for at in range(start * d + j, stop * d, d):
            value = item(x, at)
            low, high = value if value < low else low, value if value > high else high
        box[j], box[d + j] = low, high
        if (high - low) / h[j] > longest:
            side, longest = j, (high - low) / h[j]
    return side


@inlined
def _partition(x: OutTable, order: Indices, start: int, stop: int, side: int, cut: float) -> int:
    """Move the rows above the cut to the end, and return their start (Lomuto's, with no branch)."""
    d, middle = x.shape[1], start
    for i in range(start, stop):
        below, row = item(x, i * d + side) <= cut, item(order, i)
        put(order, i, item(order, middle))
        put(order, middle, row)
        for j in range(d):
            value = item(x, i * d + j)
            put(x, i * d + j, item(x, middle * d + j))
            put(x, middle * d + j, value)
        middle += below
    return middle


@compiled
def _cut_up(x: OutTable, h: Floats, order: Indices, nodes: IndexTable, boxes: OutTable) -> int:
    """Reorder x, and set the nodes and boxes. Return how many there are, or 0 if room runs out.

    The SKIP column is not yet in use, so it serves as a stack of the stops of the pending halves.
    """
    start, stop, pending, d = 0, len(x), 0, len(h)
    for node in range(len(nodes)):
        nodes[node, START], nodes[node, STOP] = start, stop
        side = _longest_side(x, start, stop, h, boxes[node])
        if stop - start > _LEAF and side >= 0:
            low, high = boxes[node, side], boxes[node, d + side]
            cut = low / 2 + high / 2
            nodes[pending, SKIP], pending = stop, pending + 1
            stop = _partition(x, order, start, stop, side, cut if low <= cut < high else low)
        elif pending:
            pending -= 1
            start, stop = stop, nodes[pending, SKIP]
        else:
            return node + 1
    return 0


def arrange(x: Table, h: Floats) -> tuple[OutTable, Indices, IndexTable, OutTable]:
    """Put near rows together. Return the rows, their former numbers, the nodes and their boxes."""
    room = len(x) // 4 + 1
    while True:
        arranged, order = x.copy(), np.arange(len(x))
        nodes, boxes = np.empty((room, NODE), np.int64), np.empty((room, 2 * len(h)))
        tasks = [(arranged, h, order, nodes, boxes)]
        if count := run(lambda task: _cut_up(*task), tasks, 8 * x.size > LONG_ROWS)[0]:
            return arranged, order, nodes[:count], boxes[:count]
        room *= 2


@inlined
def _add_sums(sums: OutFloats, part: Floats, moment: float) -> None:
    """Add a site or a child to a node's sums, moving its `moment` to the node's baseline."""
    for which in range(BASELINE):
        sums[which] += part[which]
    sums[MOMENT] += moment + part[WEIGHT] * (part[BASELINE] - sums[BASELINE])


@compiled
def _link_and_sum(sites: Table, nodes: IndexTable, sums: OutTable) -> None:
    """Set each node's SKIP and sums. Going backwards, a node's two children are done before it."""
    for node in range(len(nodes) - 1, -1, -1):
        start, totals, after = nodes[node, START], sums[node], node + 1
        totals[BASELINE] = sites[start, BASELINE]
        if after == len(nodes) or nodes[after, START] != start:  # The node is a leaf.
            for i in range(start, nodes[node, STOP]):
                _add_sums(totals, sites[i], 0.0)
        else:
            for _ in range(2):
                _add_sums(totals, sums[after], sums[after, MOMENT])
                after = nodes[after, SKIP]
        nodes[node, SKIP] = after


def build_tree(x: Table, sites: Table, h: Floats) -> tuple[Tree, Indices]:
    """A tree that is right for any h and quickest for this one, and its sites' former numbers."""
    x, order, nodes, boxes = arrange(x, h)
    sites, sums = sites.take(order, axis=0), np.zeros((len(nodes), SUMS))
    _link_and_sum(sites, nodes, sums)
    return Tree(read_only(x), read_only(sites), nodes, read_only(boxes), read_only(sums)), order


def with_values(tree: Tree, which: int, values: Floats) -> Tree:
    """Copy the tree with a new VARIANCE_WEIGHT or BASELINE for each site, in the tree's order."""
    sites, sums = tree.sites.copy(), np.zeros_like(tree.sums)
    sites[:, which] = values
    _link_and_sum(sites, tree.nodes.copy(), sums)
    return tree._replace(sites=read_only(sites), sums=read_only(sums))


def counting_sites(tree: Tree) -> Tree:
    """The tree in which each site counts as one row."""
    if tree.sums[0, COUNT] == len(tree.x):
        return tree
    sites, sums = tree.sites.copy(), tree.sums.copy()
    sites[:, COUNT], sums[:, COUNT] = 1, tree.nodes[:, STOP] - tree.nodes[:, START]
    return tree._replace(sites=read_only(sites), sums=read_only(sums))


@inlined
def load_batch(points: Table, q: int, h: Floats, stretches: Floats, batch: Batch) -> None:
    """Load eight points from q on, repeating the last if they run out. Stretches multiply h."""
    for k in range(LANES):
        point = min(q + k, len(points) - 1)
        for j in range(len(h)):
            put(batch.x, j * LANES + k, points[point, j])
            put(batch.h, j * LANES + k, h[j] * stretches[point] if is_present(stretches) else h[j])
    for j in range(0, len(batch.x), LANES):
        store(batch.per_h, j, 1.0 / load(batch.h, j))


@inlined
def rounding_of(batch: Batch) -> Vector:
    """4·eps·‖x/h‖, which is the part of the slack that does not depend on the radius."""
    squares = splat(0.0)
    for j in range(0, len(batch.x), LANES):
        size = X_ROUNDING * load(batch.x, j) * load(batch.per_h, j)
        squares += size * size
    return root(squares)


@inlined
def box_squares(boxes: Table, node: int, batch: Batch) -> tuple[Vector, Vector]:
    """The least and greatest squared distances to a box. Rounded `site_squares` lie within them."""
    d, near, far = boxes.shape[1] // 2, splat(0.0), splat(0.0)
    for j in range(d):
        x, per_h = load(batch.x, j * LANES), load(batch.per_h, j * LANES)
        below = (item(boxes, 2 * d * node + j) - x) * per_h
        above = (x - item(boxes, 2 * d * node + d + j)) * per_h
        least, most = larger(larger(below, above), 0.0), smaller(below, above)
        near, far = fused(least, least, near), fused(most, most, far)
    return near, far


@inlined
def site_squares(tree: Tree, site: int, batch: Batch) -> Vector:
    """The squared distances to a site, in units of h."""
    d, squares = tree.x.shape[1], splat(0.0)
    for j in range(d):
        u = (item(tree.x, site * d + j) - load(batch.x, j * LANES)) * load(batch.per_h, j * LANES)
        squares = fused(u, u, squares)
    return squares


@inlined
def skipped_square(without_site: bool) -> float:
    """Sites up to this squared distance are left out: one at the point itself, or else none."""
    return 0.0 if without_site else -1.0


@inlined
def site_value(tree: Tree, site: int, which: int) -> float:
    return float(item(tree.sites, (BASELINE + 1) * site + which))


@inlined
def is_leaf(tree: Tree, node: int) -> bool:
    return bool(item(tree.nodes, NODE * node + SKIP) == node + 1)
