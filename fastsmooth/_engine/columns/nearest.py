"""The distance to the k-th nearest row, and the mean of y within that distance.

A walk of the tree lists a shell of sites that should hold the k-th, and sums the boxes inside the
shell whole. So the cost follows the surface of the ball rather than k. The shell's outer radius is
a trial, first guessed from the points before. If the shell misses the k-th or overflows, the walk
has still narrowed a bracket on the distance, and it is repeated with a better trial.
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
    skipped_square,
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

DISTANCE = VARIANCE + 1  # This row of the results follows the usual outputs.

_ROOM = 1 << 10  # A batch's shell has room for this many sites, and grows if ties need more.
_TASK_WORK = 1 << 24  # A task visits about this many sites.

# The state has a vector for each of these. The k-th squared distance is between _LOW and _HIGH,
# as is the _TRIAL. _BELOW rows are nearer than _LOW, and _UP_TO rows are no farther than _HIGH.
_LOW, _HIGH, _BELOW, _UP_TO, _TRIAL = range(0, 5 * LANES, LANES)
# The rest of the state sums the rows taken so far, as a node of the tree does.
_COUNT, _WEIGHT, _VARIANCE_WEIGHT, _BASELINE, _MOMENT, _STATE = range(5 * LANES, 11 * LANES, LANES)


class _Shell(NamedTuple):
    sites: Indices
    squares: OutFloats  # each site's squared distances, or infinity where it is not in the shell


def _new_shell(room: int) -> _Shell:
    return _Shell(np.empty(room, np.int64), aligned_zeros(room * LANES))


@inlined
def _add_rows(state: OutFloats, share: Vector, sums: Floats, moment: float) -> None:
    """Add a share of a node or a site. The first that a point takes sets the point's baseline."""
    baseline = where(load(state, _WEIGHT) <= 0.0, item(sums, BASELINE), load(state, _BASELINE))
    store(state, _BASELINE, baseline)
    accumulate(state, _COUNT, share * item(sums, COUNT))
    accumulate(state, _WEIGHT, share * item(sums, WEIGHT))
    accumulate(state, _VARIANCE_WEIGHT, share * share * item(sums, VARIANCE_WEIGHT))
    rebased = moment + item(sums, WEIGHT) * (item(sums, BASELINE) - baseline)
    accumulate(state, _MOMENT, share * rebased)


@inlined
def _past_slack(square: Vector, rounding: Vector, side: float) -> Vector:
    """Move a squared distance inwards (side −1) or outwards (side 1) by the slack."""
    radius = root(square) + side * slack_of(rounding, root(square))
    return radius * radius


@inlined
def _narrow(state: OutFloats, k: Vector, count: Vector, inside: Vector, outside: Vector) -> None:
    """Narrow the bracket after a trial that held `count` rows.

    `inside` is the greatest squared distance within the trial, and `outside` the least beyond it.
    """
    few = count < k
    store(state, _LOW, where(few, outside, load(state, _LOW)))
    store(state, _BELOW, where(few, count, load(state, _BELOW)))
    store(state, _HIGH, where(few, load(state, _HIGH), inside))
    store(state, _UP_TO, where(few, load(state, _UP_TO), count))


@helper
def _gather(
    tree: Tree, batch: Batch, k: Vector, without_site: bool, state: OutFloats, shell: _Shell
) -> tuple[int, Vector]:
    """Sum the rows below _LOW, list the sites from there to the trial, and narrow the bracket.

    Return how many sites there were to list, which may exceed the room, and the rows in the trial.
    """
    trial, rounding, skipped = load(state, _TRIAL), rounding_of(batch), skipped_square(without_site)
    low, high = _past_slack(load(state, _LOW), rounding, -1.0), _past_slack(trial, rounding, 1.0)
    for at in range(_COUNT, _STATE, LANES):
        store(state, at, 0.0)
    size, node, count, inside, outside = 0, 0, splat(0.0), splat(0.0), splat(math.inf)
    while node < len(tree.nodes):
        near, far = box_squares(tree.boxes, node, batch)
        whole = where(skipped < near, far, math.inf) < low
        if every(high < where(whole, math.inf, near)):  # The box meets no shell.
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
            square = where(skipped < square, square, math.inf)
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
        low = trial if size >= len(shell.sites) else low  # Once full, only the count is of use.
        node += 1
    _narrow(state, k, count, inside, outside)
    return size, count


@inlined
def _aim(k: float) -> float:
    """How many rows a trial should hold to be fairly sure of k."""
    return k + min(3 * math.sqrt(k), _ROOM / 32)


@helper
def _next_trials(
    state: OutFloats, ks: Vector, counts: Vector, d: int, step: int, has_room: bool
) -> bool:
    """Set each point's next trial. Return whether any shell can still narrow, or has to widen."""
    moved = False
    for q in range(LANES):
        low, high, below = state[_LOW + q], state[_HIGH + q], state[_BELOW + q]
        k, count, between = lane(ks, q), lane(counts, q), state[_UP_TO + q] - below
        # If many rows lie between _LOW and the k-th, aim just short of k so as to raise _LOW.
        aim = k - _ROOM / 32 if k - below > _ROOM / 16 else _aim(k)
        trial = state[_TRIAL + q] * (aim / max(count, 0.5)) ** (2 / d)  # as for even density
        if step % 4 == 3:  # Bisection bounds the number of steps, whatever the data.
            trial = max(math.sqrt(low) * math.sqrt(high), high / 2**20)
        elif not low <= trial < high:
            trial = low + (high - low) * min((aim - below) / between, 0.9)
        settled = between < _ROOM / LANES or low >= high or (has_room and count >= k)
        state[_TRIAL + q] = high if settled else trial if low <= trial < high else low
        moved |= count < k or not settled
    return moved


@helper
def _select(tree: Tree, k: Vector, state: OutFloats, shell: _Shell, size: int) -> Vector:
    """Find the k-th squared distance within the shell, by interpolating in the bracket."""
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
        found = (count - k) * (count - k + 1) <= 0.0  # The k-th is the last inside, or the next.
        store(state, _LOW, where(found, where(count < k, outside, inside), load(state, _LOW)))
        store(state, _HIGH, where(found, load(state, _LOW), load(state, _HIGH)))
    return load(state, _HIGH)


@helper
def _add_shell(
    tree: Tree, k: Vector, inner: Vector, outer: Vector, state: OutFloats, shell: _Shell, size: int
) -> None:
    """Add the shell's sites up to `inner`. Those from there to `outer` tie for the places left."""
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
    """Set the results at every point, or return False if the shell has too little room."""
    state, n, d = scratch(_STATE, np.float64), len(points), len(h)
    for q in range(0, n, LANES):
        load_batch(points, q, h, h[:0], batch)  # with no stretches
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
            has_room = size < len(shell.sites)
            if has_room and every(k <= count):
                break
            stuck = 0 if _next_trials(state, k, count, d, step, has_room) else stuck + 1
            if stuck == 2:
                return False
            step += 1
        square, rounding = _select(tree, k, state, shell, size), rounding_of(batch)
        inner, outer = _past_slack(square, rounding, -1.0), _past_slack(square, rounding, 1.0)
        _add_shell(tree, k, inner, outer, state, shell, size)
        unit = 1.0 / load(state, _WEIGHT)
        store_part(out[FIT], q, n, load(state, _BASELINE) + load(state, _MOMENT) * unit)
        store_part(out[LEVERAGE], q, n, unit)
        store_part(out[VARIANCE], q, n, load(state, _VARIANCE_WEIGHT) * unit * unit)
        store_part(out[DISTANCE], q, n, root(square))
        growth = (_aim(ks[q]) / ks[q]) ** (2 / d) if ks[q] < _ROOM / 16 else 1.0
        store(state, _TRIAL, total(square) / LANES * growth)  # The next points are nearby.
    return True


def nearest_means(
    tree: Tree, points: Table, h: Floats, k: int | Floats, without_site: bool = False
) -> OutTable:
    """The mean's FIT, LEVERAGE and VARIANCE, and the DISTANCE to the k-th row in units of h.

    Near points should be together. If `without_site`, a site at the point itself is left out.
    At least k rows must remain.
    """
    out, ks = np.empty((DISTANCE + 1, len(points))), np.broadcast_to(k, len(points))
    visited = min(len(tree.x), (ks.max(initial=0) + 64) ** (1 - 1 / len(h)) * 3 ** min(len(h), 20))

    def set_span(span: slice) -> None:
        part, batch, room = np.empty_like(out[:, span]), new_batch(len(h)), _ROOM
        problem = tree, points[span], h, ks[span].astype(np.float64), without_site, batch
        while not _set_nearest(*problem, _new_shell(room), part):
            room *= 4
        out[:, span] = part

    size = LANES * math.ceil(min(_TASK_WORK / visited, 1 << 14) / LANES)
    run_shown(set_span, spans(len(points), size), "finding neighbours")
    return out
