"""A window as *blocks* of eight rows or proxies, with the kernel in their weights.

The likelihood needs Σ w K φ_a μ(η), and μ(η) is smooth in x. So a node of the tree, or a leaf, can
stand for its rows as long as η changes little across it. A window then takes O(log n) blocks.
"""

import math
from typing import NamedTuple

from fastsmooth._engine.gaussian import leaves
from fastsmooth._engine.gaussian.summaries import Summary
from fastsmooth._engine.gaussian.tables import CELL_NODES
from fastsmooth._engine.likelihood.polynomial import value_at
from fastsmooth._engine.likelihood.separation import Runs, runs_of_kinds
from fastsmooth._engine.ordering.tree import LEAF, PLACES, PROXIES, Source, node_at
from fastsmooth._engine.problem import Window, load_weights
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    greatest,
    item,
    lane_numbers,
    larger,
    least,
    load,
    load_part,
    magnitude,
    put,
    smaller,
    splat,
    store,
    total,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import bell, raised

# A block has a vector of x and of offsets from them; of K·w·y; of K·w·(1 − y), or for the Poisson
# K·w; of K² times the variance weights; and of K·w·Var y at the last η. Its facts follow: the range
# of x that any proxies stand for, and whether they are a leaf's.
X, OFFSET, EVENTS, OTHERS, SQUARED, CURVATURE, LOW, BLOCK_SIZE = range(0, 8 * LANES, LANES)
HIGH, IS_LEAF = LOW + 1, LOW + 2
# Sixteen proxies follow a logistic to 13 digits if η changes by the second across them. A node is
# taken if it changes by the first. A leaf cannot be split, so no step may take it past the third.
_CHANGE_TO_TAKE, _CHANGE_TO_KEEP, _MOST_ACROSS_LEAF = 1.4, 2.0, 4.0
FLAT = 75.0  # This far out on the link scale, μ is too near its limit for any weight to matter.
_WIDEST_NODE = 0.5  # They also follow the kernel across this many h.


class Likelihood(NamedTuple):
    """A summary as the compiled code reads it."""

    source: Source
    runs: Runs
    records: Floats  # These three are of the leaves.
    lows: Floats
    highs: Floats
    variance_measure: int
    is_binomial: bool
    extent: float  # This is the range of x.


def likelihood_of(summary: Summary, is_binomial: bool) -> Likelihood:
    runs, spread = runs_of_kinds(summary, is_binomial), summary.spread
    source = summary.sites.source_for(len(summary.sites.rows.x))
    measure = leaves.SQUARE if summary.has_variance_weights else leaves.W
    extent = runs.highs.item(-1) - runs.lows.item(0) if len(runs.lows) else 0.0
    return Likelihood(
        source, runs, spread.records, spread.lows, spread.highs, measure, is_binomial, extent
    )


class Contents(NamedTuple):
    """A point's window, sites and leaves. Beyond `floor` or `ceiling`, μ is all but flat."""

    point: float
    window: Window
    first_site: int
    kink: int
    stop_site: int
    first_leaf: int
    stop_leaf: int
    is_binomial: bool
    floor: float
    ceiling: float


@helper
def change_across(
    polynomial: Floats, low: float, high: float, floor: float, ceiling: float
) -> float:
    """Return how much η changes from low to high, or 0 if it stays where μ is flat."""
    links = value_at(polynomial, splat(low), lane_numbers() * ((high - low) / (LANES - 1)))
    lowest, highest = least(links), greatest(links)
    return 0.0 if highest < floor or lowest > ceiling else float(highest - lowest)


@helper
def _put_block(
    contents: Contents,
    x: Vector,
    offset: Vector,
    w: Vector,
    w_dy: Vector,
    baseline: Vector,
    squared: Vector,
    block: OutFloats,
) -> None:
    """Set a block from Σ w and Σ w·(y − baseline). A kernel near its edge keeps its digits."""
    window, distance = contents.window, magnitude((x - contents.point) + offset)
    if window.gaussian:
        kernel = bell(smaller(distance * (1 / window.h), 19.0), 1)
    else:
        u, inside = distance * (1 / window.h), larger(window.h - distance, 0.0) * (1 / window.h)
        factor = 1 + u * (1 + u) if window.inner == 3 else 1 + u * (window.inner - 1)
        kernel = raised(inside * factor, window.outer)
    store(block, X, x)
    store(block, OFFSET, offset)
    store(block, EVENTS, kernel * (w_dy + baseline * w))
    store(block, OTHERS, kernel * ((1 - baseline) * w - w_dy if contents.is_binomial else w))
    store(block, SQUARED, kernel * kernel * squared)
    store(block, LOW, 0.0)


@inlined
def _node_size(source: Source, contents: Contents, polynomial: Floats, i: int, stop: int) -> int:
    """Return the size of the largest node from row i on that can stand for its rows, or 0."""
    if not is_present(source.tree) or i % LEAF:
        return 0
    x, size = source.sites.x, LEAF
    while i % (2 * size) == 0 and i + 2 * size <= stop:
        size *= 2
    while size >= LEAF and i + size <= stop:
        low, high = item(x, i), item(x, i + size - 1)
        # Near an edge, K must not fall so far across a node that rounding hides its last rows.
        to_edge = contents.window.radius - max(contents.point - low, high - contents.point)
        is_short = high - low <= min(
            _WIDEST_NODE * contents.window.h, to_edge if contents.window.outer else math.inf
        )
        if (
            is_short
            and change_across(polynomial, low, high, contents.floor, contents.ceiling)
            <= _CHANGE_TO_TAKE
        ):
            return size
        size //= 2
    return 0


@inlined
def _add_sites(
    source: Source,
    contents: Contents,
    polynomial: Floats,
    i: int,
    stop: int,
    blocks: OutFloats,
    end: int,
) -> int:
    """Add the sites i:stop to blocks[end:], as far as there is room. Return the new end."""
    sites, zero = source.sites, splat(0.0)
    while i < stop and end + 2 * BLOCK_SIZE <= len(blocks):
        size = _node_size(source, contents, polynomial, i, stop)
        if size:
            low, high, at = item(sites.x, i), item(sites.x, i + size - 1), node_at(i, size)
            for k in steps(0, PROXIES, LANES):
                w, w_dy = load(source.tree, at + k), load(source.tree, at + PROXIES + k)
                offset, squared = load(PLACES, k) * (high - low), load(source.squared_tree, at + k)
                _put_block(
                    contents,
                    splat(low),
                    offset,
                    w,
                    w_dy,
                    splat(item(sites.y, i)),
                    squared,
                    blocks[end:],
                )
                put(blocks, end + LOW, low)
                put(blocks, end + HIGH, high)
                end += BLOCK_SIZE
        else:
            size = min(LANES - i % LANES, stop - i)
            x, y = (
                load_part(sites.x, i, i + size, item(sites.x, i)),
                load_part(sites.y, i, i + size, 0.0),
            )
            w, squared = (
                load_weights(sites, i, i + size),
                load_weights(source.squared_sites, i, i + size),
            )
            _put_block(contents, x, zero, w, zero, y, squared, blocks[end:])
            end += BLOCK_SIZE
        i += size
    return end


@inlined
def _add_leaves(data: Likelihood, contents: Contents, blocks: OutFloats) -> int:
    end = 0
    for k in steps(contents.first_leaf, contents.stop_leaf):
        leaf = data.records[k * leaves.LEAF_SIZE :]
        centre, offset = (
            splat(item(leaf, leaves.CENTRE)),
            load(CELL_NODES, 0) * item(leaf, leaves.WIDTH),
        )
        w, w_dy, baseline = (
            load(leaf, leaves.W),
            load(leaf, leaves.WY),
            splat(item(leaf, leaves.BASELINE)),
        )
        _put_block(
            contents,
            centre,
            offset,
            w,
            w_dy,
            baseline,
            load(leaf, data.variance_measure),
            blocks[end:],
        )
        put(blocks, end + LOW, item(leaf, leaves.CENTRE) - item(leaf, leaves.WIDTH) / 2)
        put(blocks, end + HIGH, item(leaf, leaves.CENTRE) + item(leaf, leaves.WIDTH) / 2)
        put(blocks, end + IS_LEAF, 1.0)
        end += BLOCK_SIZE
    return end


@helper
def gather(
    data: Likelihood, contents: Contents, polynomial: Floats, shrinkage: float, blocks: OutFloats
) -> tuple[int, float, float]:
    """Set the window's blocks for this η, with y moved that share of the way to its mean.

    Return where they end, or 0 if they do not fit, and the totals of their events and others.
    """
    end = _add_leaves(data, contents, blocks)
    for start, stop in (contents.first_site, contents.kink), (contents.kink, contents.stop_site):
        end = _add_sites(data.source, contents, polynomial, start, stop, blocks, end)
    end = end if end + 2 * BLOCK_SIZE <= len(blocks) else 0
    all_events = all_others = splat(0.0)
    for at in steps(0, end, BLOCK_SIZE):
        all_events += load(blocks, at + EVENTS)
        all_others += load(blocks, at + OTHERS)
    events, others = total(all_events), total(all_others)
    whole = events + others if data.is_binomial else others
    for at in steps(0, end if shrinkage else 0, BLOCK_SIZE):
        own_events, own_others = load(blocks, at + EVENTS), load(blocks, at + OTHERS)
        moved = (own_events + own_others if data.is_binomial else own_others) * (shrinkage / whole)
        store(blocks, at + EVENTS, (1 - shrinkage) * own_events + moved * events)
        store(blocks, at + OTHERS, (1 - shrinkage) * own_others + moved * others)
    return end, events, others


@helper
def are_too_wide(blocks: Floats, contents: Contents, polynomial: Floats, of_leaves: bool) -> bool:
    """Return whether η changes too much across any node, or else across any leaf."""
    most = _MOST_ACROSS_LEAF if of_leaves else _CHANGE_TO_KEEP
    for at in steps(0, len(blocks), BLOCK_SIZE):
        low, high = item(blocks, at + LOW), item(blocks, at + HIGH)
        is_chosen = low < high and item(blocks, at + IS_LEAF) == of_leaves
        if (
            is_chosen
            and not change_across(polynomial, low, high, contents.floor, contents.ceiling) <= most
        ):
            return True
    return False
