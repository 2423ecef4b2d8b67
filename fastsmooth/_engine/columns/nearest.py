"""The distance to the k-th nearest row, and the mean of y within it.

One walk of the tree gathers a shell of sites that must hold the k-th, and takes the boxes inside
that shell whole. So the cost follows the surface of the ball rather than k.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.kd_tree import (
    BASELINE,
    COUNT,
    MOMENT,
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
    new_batch,
    rounding_of,
    site_squares,
    site_value,
)
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, aligned_zeros
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.meters import run_shown
from fastsmooth._engine.runtime.pool import spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    item,
    lane,
    larger,
    load,
    load_part,
    put,
    root,
    scratch,
    smaller,
    splat,
    store,
    store_part,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.windows.edges import slack_of

DISTANCE = VARIANCE + 1  # the row of the results after the usual outputs

_ROOM = 1 << 10  # sites in a shell, unless more than that are tied
_TASK_WORK = 1 << 24  # sites visited

# What each point knows: bounds on its squared distance with the rows below or up to each, and the
# trial between them. Then the rows counted so far, as for a node.
_LOW, _HIGH, _BELOW, _UP_TO, _TRIAL = range(0, 5 * LANES, LANES)
_COUNT, _WEIGHT, _TWIN, _BASELINE, _MOMENT, _STATE = range(5 * LANES, 11 * LANES, LANES)


class _Shell(NamedTuple):
    sites: Indices
    squares: OutFloats  # a vector for each, with infinity for a point whose shell it is not in


def _new_shell(room: int) -> _Shell:
    return _Shell(np.empty(room, np.int64), aligned_zeros(room * LANES))


@inlined
def _add_rows(state: OutFloats, share: Vector, sums: Floats, moment: float) -> None:
    """Add a share of a node or a site. The first that a point takes sets its baseline."""
    baseline = where(load(state, _WEIGHT) <= 0.0, item(sums, BASELINE), load(state, _BASELINE))
    store(state, _BASELINE, baseline)
    accumulate(state, _COUNT, share * item(sums, COUNT))
    accumulate(state, _WEIGHT, share * item(sums, WEIGHT))
    accumulate(state, _TWIN, share * share * item(sums, VARIANCE_WEIGHT))
    accumulate(
        state, _MOMENT, share * (moment + item(sums, WEIGHT) * (item(sums, BASELINE) - baseline))
    )


@inlined
def _past_slack(square: Vector, rounding: Vector, side: float) -> Vector:
    radius = root(square) + side * slack_of(rounding, root(square))
    return radius * radius


@inlined
def _narrow(state: OutFloats, k: Vector, count: Vector, inside: Vector, outside: Vector) -> None:
    """The trial held `count` rows, with none between the squares `inside` and `outside`."""
    few = count < k
    store(state, _LOW, where(few, outside, load(state, _LOW)))
    store(state, _BELOW, where(few, count, load(state, _BELOW)))
    store(state, _HIGH, where(few, load(state, _HIGH), inside))
    store(state, _UP_TO, where(few, load(state, _UP_TO), count))


@helper
def _gather(
    tree: Tree, batch: Batch, k: Vector, without_site: bool, state: OutFloats, shell: _Shell
) -> tuple[int, Vector]:
    """Sum what is below _LOW, and list the sites from there to the trial while there is room.

    Returns how many there were to list, and the rows up to the trial.
    """
    trial, rounding, least = load(state, _TRIAL), rounding_of(batch), -1.0 + without_site
    low, high = _past_slack(load(state, _LOW), rounding, -1.0), _past_slack(trial, rounding, 1.0)
    for at in range(_COUNT, _STATE, LANES):
        store(state, at, 0.0)
    size, node, count, inside, outside = 0, 0, splat(0.0), splat(0.0), splat(math.inf)
    while node < len(tree.nodes):
        near, far = box_squares(tree.boxes, node, batch)
        whole = where(least < near, far, math.inf) < low
        if every(high < where(whole, math.inf, near)):
            outside = smaller(where(whole, math.inf, near), outside)
            if not every(high < near):
                inside = larger(where(whole, far, 0.0), inside)
                count += where(whole, tree.sums[node, COUNT], 0.0)
                _add_rows(state, where(whole, 1.0, 0.0), tree.sums[node], tree.sums[node, MOMENT])
            node = item(tree.nodes, NODE * node + SKIP)
            continue
        start, stop = item(tree.nodes, NODE * node + START), item(tree.nodes, NODE * node + STOP)
        for i in range(start, stop if is_leaf(tree, node) else start):
            square = site_squares(tree, i, batch)
            square = where(least < square, square, math.inf)
            count += where(square <= trial, site_value(tree, i, COUNT), 0.0)
            inside = larger(where(square <= trial, square, 0.0), inside)
            outside = smaller(where(square <= trial, math.inf, square), outside)
            if not every(low <= square):
                _add_rows(state, where(square < low, 1.0, 0.0), tree.sites[i], 0.0)
                square = where(square < low, math.inf, square)
            slot = min(size, len(shell.sites) - 1)
            put(shell.sites, slot, i)
            store(shell.squares, slot * LANES, where(square <= high, square, math.inf))
            size += not every(high < square)
        low = trial if size >= len(shell.sites) else low  # only the count is of use now
        node += 1
    _narrow(state, k, count, inside, outside)
    return size, count


@inlined
def _aim(k: float) -> float:
    """How many rows a trial should hold to be fairly sure of k."""
    return k + min(3 * math.sqrt(k), _ROOM / 32)


@helper
def _next_trials(
    state: OutFloats, ks: Vector, counts: Vector, d: int, step: int, fit: bool
) -> bool:
    """Returns whether any point can still narrow its shell, or has to widen it."""
    moved = False
    for q in range(LANES):
        low, high, below = state[_LOW + q], state[_HIGH + q], state[_BELOW + q]
        k, count, between = lane(ks, q), lane(counts, q), state[_UP_TO + q] - below
        aim = k - _ROOM / 32 if k - below > _ROOM / 16 else _aim(k)
        trial = state[_TRIAL + q] * (aim / max(count, 0.5)) ** (2 / d)
        if step % 4 == 3:  # which bounds the steps, whatever the design
            trial = max(math.sqrt(low) * math.sqrt(high), high / 2**20)
        elif not low <= trial < high:
            trial = low + (high - low) * min((aim - below) / between, 0.9)
        settled = between < _ROOM / LANES or low >= high or (fit and count >= k)
        state[_TRIAL + q] = high if settled else trial if low <= trial < high else low
        moved |= count < k or not settled
    return moved


@helper
def _select(tree: Tree, k: Vector, state: OutFloats, shell: _Shell, size: int) -> Vector:
    """The k-th squared distance, which is in the shell."""
    while not every(load(state, _HIGH) <= load(state, _LOW)):
        low, high, below = load(state, _LOW), load(state, _HIGH), load(state, _BELOW)
        share = (k - 0.5 - below) / (load(state, _UP_TO) - below)
        trial = low + (high - low) * smaller(larger(share, 0.1), 0.9)
        trial = where(trial < high, trial, low)
        count, inside, outside = load(state, _COUNT), splat(0.0), splat(math.inf)
        for i in range(size):
            square = load(shell.squares, i * LANES)
            count += where(square <= trial, site_value(tree, item(shell.sites, i), COUNT), 0.0)
            inside = larger(where(square <= trial, square, 0.0), inside)
            outside = smaller(where(square <= trial, math.inf, square), outside)
        _narrow(state, k, count, inside, outside)
        found = (count - k) * (count - k + 1) <= 0.0  # it is the last inside, or the next
        store(state, _LOW, where(found, where(count < k, outside, inside), load(state, _LOW)))
        store(state, _HIGH, where(found, load(state, _LOW), load(state, _HIGH)))
    return load(state, _HIGH)


@helper
def _add_shell(
    tree: Tree, k: Vector, inner: Vector, outer: Vector, state: OutFloats, shell: _Shell, size: int
) -> None:
    """Sites between `inner` and `outer` share the places left."""
    left, tied = k - load(state, _COUNT), splat(0.0)
    for i in range(size):
        square, site = load(shell.squares, i * LANES), item(shell.sites, i)
        on_edge = where(square <= inner, math.inf, square) <= outer
        left -= where(square <= inner, site_value(tree, site, COUNT), 0.0)
        tied += where(on_edge, site_value(tree, site, COUNT), 0.0)
    share = where(tied <= 0.0, 0.0, left / tied)
    for i in range(size):
        square, site = load(shell.squares, i * LANES), tree.sites[item(shell.sites, i)]
        _add_rows(state, where(square <= inner, 1.0, where(square <= outer, share, 0.0)), site, 0.0)


@compiled
def _set_nearest(
    tree: Tree,
    points: Table,
    h: Floats,
    ks: Floats,
    without_site: bool,
    batch: Batch,
    shell: _Shell,
    out: OutTable,
) -> bool:
    """Returns False if the shell has too little room."""
    state, n, d = scratch(_STATE, np.float64), len(points), len(h)
    for q in range(0, n, LANES):
        load_batch(points, q, h, h[:0], batch)
        k, farthest = load_part(ks, q, n, ks[-1]), box_squares(tree.boxes, 0, batch)[1]
        if not q:
            store(state, _TRIAL, farthest * (ks[0] / tree.sums[0, COUNT]) ** (2 / d))
        store(state, _LOW, 0.0)
        store(state, _BELOW, 0.0)
        store(state, _HIGH, farthest)
        store(state, _UP_TO, tree.sums[0, COUNT])
        store(state, _TRIAL, smaller(load(state, _TRIAL), farthest))
        step = stuck = 0
        while True:
            size, count = _gather(tree, batch, k, without_site, state, shell)
            fit = size < len(shell.sites)
            if fit and every(k <= count):
                break
            stuck = 0 if _next_trials(state, k, count, d, step, fit) else stuck + 1
            if stuck == 2:
                return False
            step += 1
        square, rounding = _select(tree, k, state, shell, size), rounding_of(batch)
        inner, outer = _past_slack(square, rounding, -1.0), _past_slack(square, rounding, 1.0)
        _add_shell(tree, k, inner, outer, state, shell, size)
        unit = 1.0 / load(state, _WEIGHT)
        store_part(out[FIT], q, n, load(state, _BASELINE) + load(state, _MOMENT) * unit)
        store_part(out[LEVERAGE], q, n, unit)
        store_part(out[VARIANCE], q, n, load(state, _TWIN) * unit * unit)
        store_part(out[DISTANCE], q, n, root(square))
        growth = (_aim(ks[q]) / ks[q]) ** (2 / d) if ks[q] < _ROOM / 16 else 1.0
        store(state, _TRIAL, total(square) / LANES * growth)  # the next points are nearby
    return True


def nearest_means(
    tree: Tree, points: Table, h: Floats, k: int | Floats, without_site: bool = False
) -> OutTable:
    """The outputs and the DISTANCE, in units of h, at points that have near ones together.

    If `without_site`, a site at the point itself is not there. At least k rows must remain.
    """
    out, ks = np.empty((DISTANCE + 1, len(points))), np.broadcast_to(k, len(points))
    visited = min(len(tree.x), (ks.max(initial=0) + 64) ** (1 - 1 / len(h)) * 3 ** min(len(h), 20))

    def set_span(span: slice) -> None:
        own, batch, room = np.empty_like(out[:, span]), new_batch(len(h)), _ROOM
        problem = tree, points[span], h, ks[span].astype(np.float64), without_site, batch
        while not _set_nearest(*problem, _new_shell(room), own):
            room *= 4
        out[:, span] = own

    size = LANES * math.ceil(min(_TASK_WORK / visited, 1 << 14) / LANES)
    run_shown(set_span, spans(len(points), size), "finding neighbours")
    return out
