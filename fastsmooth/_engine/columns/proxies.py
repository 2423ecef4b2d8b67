"""Standing in for a crowd of sites, under the Gaussian, with a few weighted points.

Over a small box, the kernel times any polynomial of the fit is itself a polynomial to 14 digits. It
is then enough to know it at Chebyshev's nodes, which take the weights Σ w·(Lagrange polynomial).
The box lies along the crowd's principal axes, so that a thin crowd needs few nodes.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._engine.columns.covers import BoxProxies
from fastsmooth._engine.columns.grid.tables import interpolation
from fastsmooth._engine.columns.kd_tree import (
    BASELINE,
    SKIP,
    START,
    STOP,
    VARIANCE_WEIGHT,
    WEIGHT,
    Tree,
    bounds_of,
)
from fastsmooth._engine.problem import ABSENT, GAUSSIAN_RADIUS, read_only
from fastsmooth._engine.runtime.array_types import Floats, OutTable, Table
from fastsmooth._engine.runtime.pool import spans
from fastsmooth._engine.tolerances import BOX_PROXY_TRUNCATION

NO_PROXIES = BoxProxies(np.empty((0, 2), np.int64), ABSENT, *[read_only(np.empty((0, 0)))] * 2)

_LARGEST = 0.75  # A box whose half diagonal is longer, in units of h, would need too many proxies.
_FEWEST_SITES, _MOST_PROXIES = 128, 4096  # Beyond these, a box's proxies do not repay their cost.
# Inside a node that has proxies, another gets them only if it is this much emptier, or smaller.
_FEWER, _SMALLER = 8, 256
_BLOCK = 1 << 18  # This many products are formed at a time, to bound the memory.


def _nodes_needed(half_width: float, degree: int) -> int:
    """How many Chebyshev nodes an axis needs for the kernel times two functions of this degree.

    The kernel varies at most as exp(rate·t), whose Chebyshev series has the terms 2·I_k(rate).
    """
    rate, terms = GAUSSIAN_RADIUS * half_width, 1
    while 2 * (rate / 2) ** terms * math.exp(rate) > BOX_PROXY_TRUNCATION * math.factorial(terms):
        terms += 1
    return terms + 2 * degree if half_width else 1


def _condense(x: Table, sites: Table, h: Floats, degree: int) -> OutTable | None:
    """The proxies of these sites, as in `BoxProxies.rows`, or None if they would be too many."""
    u, w = (x - x[0]) / h, sites[:, WEIGHT]
    centred = u - u.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    turned = axes.T @ u.T
    low, high = turned.min(axis=1), turned.max(axis=1)
    middles, halves = (high + low) / 2, (high - low) / 2
    counts = [_nodes_needed(half, degree) for half in halves.tolist()]
    if (size := math.prod(counts)) > min(len(x) / 2, _MOST_PROXIES):
        return None
    t = (turned - middles[:, None]) / np.where(halves, halves, 1)[:, None]
    weights = np.array(
        [w, w * (sites[:, BASELINE] - sites[0, BASELINE]), sites[:, VARIANCE_WEIGHT]]
    )
    sums = np.zeros((len(weights), size))
    for span in spans(len(x), _BLOCK * counts[-1] // size):
        *firsts, last = (
            chebyshev.chebvander(coordinate[span], count - 1) @ interpolation(count)[1]
            for coordinate, count in zip(t, counts, strict=True)
        )
        products = weights[:, span]
        for factor in firsts:
            products = (products[:, None] * factor.T).reshape(-1, len(last))
        sums += (products @ last).reshape(sums.shape)
    nodes = np.stack(np.meshgrid(*map(chebyshev.chebpts1, counts), indexing="ij"), -1)
    places = (middles + halves * nodes.reshape(size, -1)) @ axes.T * h
    proxy_w = np.where(sums[0], sums[0], 1e-30 * w.sum())  # A weight of 0 could not carry Σ w·y.
    return np.column_stack([places, sums[1] / proxy_w, proxy_w, sums[2]])


def build_proxies(tree: Tree, h: Floats, degree: int) -> BoxProxies:
    """Make proxies for the tree's small, crowded nodes. They serve any bandwidths from h up."""
    with np.errstate(over="ignore"):
        sides = (tree.boxes[:, len(h) :] - tree.boxes[:, : len(h)]) / h
        halves = np.sqrt((sides * sides).sum(axis=1)) / 2
    counts = tree.nodes[:, STOP] - tree.nodes[:, START]
    places, sizes = np.zeros((len(counts), 2), np.int64), np.full(len(counts), math.inf)
    boxes, d = tree.boxes.copy(), len(h)
    blocks, ancestors, done = list[OutTable](), list[int](), 0
    for node in np.flatnonzero((counts >= _FEWEST_SITES) & (halves <= _LARGEST)).tolist():
        while ancestors and tree.nodes[ancestors[-1], SKIP] <= node:
            ancestors.pop()
        above = ancestors[-1] if ancestors else -1
        if (
            ancestors
            and _FEWER * counts[node] > counts[above]
            and _SMALLER * halves[node] > halves[above]
        ):
            continue
        span = slice(*tree.nodes[node, :SKIP])
        if (block := _condense(tree.x[span], tree.sites[span], h, degree)) is not None:
            places[node], sizes[node] = (done, done + len(block)), halves[node]
            low, high = tree.x[span.start] + bounds_of(block[:, :d])
            boxes[node, :d] = np.minimum(np.nextafter(low, -math.inf), boxes[node, :d])
            boxes[node, d:] = np.maximum(np.nextafter(high, math.inf), boxes[node, d:])
            done += len(block)
            blocks.append(block)
            ancestors.append(node)
    if not blocks:
        return NO_PROXIES
    return BoxProxies(places, read_only(sizes), read_only(boxes), read_only(np.concatenate(blocks)))
