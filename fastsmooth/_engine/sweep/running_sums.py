"""Power sums over the rows that a sliding window holds.

Each edge keeps totals: the quartets (see `power_sums`) of all the rows that it has passed. Where
points are close together, one scan of prefix sums over the next rows gives an edge's totals at many
points. Where they are far apart, the edge jumps, and forms only the sum of the rows between.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import Rows, load_weights
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    load,
    load_part,
    prefetch,
    scratch,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import MOST_TERMS, exp
from fastsmooth._engine.solving.power_sums import (
    BUFFER_ROWS,
    BUFFER_SIZE,
    WY,
    T,
    W,
    add_power_sums,
    quartet,
)
from fastsmooth._engine.windows.edges import BLOCK

SLAB = BLOCK * LANES  # Slab j holds quartet j of the window's sums, for each point of a block.
_MOST_EDGES = 3  # A kink in the kernel counts as an edge, between the left and the right.
EDGE_SIZE = 2 * MOST_TERMS  # of one edge's totals
TOTALS_SIZE = _MOST_EDGES * EDGE_SIZE

_SCAN = 176  # rows in a scan, which is nearly always enough for a block of points at the rows
_PREFIXES_SIZE = (_SCAN + 2) * LANES
_STAGES_SIZE, _ALL_PREFIXES_SIZE = _MOST_EDGES * BUFFER_SIZE, _MOST_EDGES * _PREFIXES_SIZE
_JUMP = 32  # Over more rows than this between two points, a jump is cheaper than a scan.


class Frame(NamedTuple):
    """What a segment's sums are of: t = (X − anchor)·per_x, and y − baseline.

    For the Gaussian, w includes exp(−u²/2), with u measured from `centre`. If `counted`, every w
    is 1, so the caller can count the rows for Σ w. The quartets then hold Σ t^(k + 1) in place of
    Σ w t^k, which often saves one of them.
    """

    anchor: float
    centre: float
    baseline: float
    per_x: float
    gaussian: bool
    counted: bool
    quartets: int


@helper
def _stage_rows(rows: Rows, start: int, stop: int, frame: Frame, stage: OutFloats) -> None:
    """Put the t, w and w·y of rows start:stop in the stage, as the frame defines them."""
    for i in steps(start, stop, LANES):
        prefetch(rows.x, i + BUFFER_ROWS)
        prefetch(rows.y, i + BUFFER_ROWS)
        x = load_part(rows.x, i, stop, frame.anchor)
        t = (x - frame.anchor) * frame.per_x
        y = load_part(rows.y, i, stop, frame.baseline) - frame.baseline
        if frame.counted:
            w = t
        else:
            w = load_weights(rows, i, stop)
            if frame.gaussian:
                u = (x - frame.centre) * frame.per_x
                w *= exp(-0.5 * u * u)
            y *= w
        store(stage, T + i - start, t)
        store(stage, W + i - start, w)
        store(stage, WY + i - start, y)


@helper
def _scan(stage: OutFloats, count: int, more: bool, prefixes: OutFloats) -> None:
    """Set vector i of `prefixes` to the quartet of the first i staged rows, for i up to `count`.

    If `more` quartets are to come, multiply the staged weights by t⁴ for the next one.
    """
    running = splat(0.0)
    store(prefixes, 0, running)
    for i in steps(0, count, 2):  # Taking rows in pairs halves the chain of additions.
        first = quartet(item(stage, T + i), item(stage, W + i), item(stage, WY + i))
        second = quartet(item(stage, T + i + 1), item(stage, W + i + 1), item(stage, WY + i + 1))
        store(prefixes, (i + 1) * LANES, running + first)
        running += first + second
        store(prefixes, (i + 2) * LANES, running)
    if more:
        for i in steps(0, count, LANES):
            square = load(stage, T + i) * load(stage, T + i)
            store(stage, W + i, load(stage, W + i) * (square * square))
            store(stage, WY + i, load(stage, WY + i) * (square * square))


@helper
def _jump(rows: Rows, start: int, stop: int, frame: Frame, totals: OutFloats) -> None:
    """Add the rows start:stop to one edge's totals."""
    stage = scratch(BUFFER_SIZE, np.float64)
    for i in steps(start, stop, BUFFER_ROWS):
        count = min(BUFFER_ROWS, stop - i)
        _stage_rows(rows, i, i + count, frame, stage)
        add_power_sums(stage, count, frame.quartets, totals, 0)


@inlined
def _catch_up(
    rows: Rows, frame: Frame, edges: IndexTable, column: int, passed: Indices, totals: OutFloats
) -> None:
    """Make each edge that is far behind this column of `edges` jump to it.

    If the edge on its left is further on, it starts from a copy of that edge's totals.
    """
    for edge in steps(0, len(edges), 1):
        edge_totals, to = totals[edge * EDGE_SIZE :], edges[edge, column]
        if to - passed[edge] > _JUMP:
            if edge and passed[edge] < passed[edge - 1]:
                passed[edge] = passed[edge - 1]
                for j in steps(0, frame.quartets * LANES, LANES):
                    store(edge_totals, j, load(totals, (edge - 1) * EDGE_SIZE + j))
            _jump(rows, passed[edge], to, frame, edge_totals)
            passed[edge] = to


@inlined
def _passed_by(prefixes: Floats, edges: IndexTable, edge: int, passed: int, q: int) -> Vector:
    """The quartet of the rows from `passed` on that lie before this edge of point q."""
    count = item(edges, edge * edges.shape[1] + 1 + q) - passed
    return load(prefixes, edge * _PREFIXES_SIZE + count * LANES)


@inlined
def _set_quartets(
    totals: Floats,
    prefixes: Floats,
    edges: IndexTable,
    passed: Indices,
    start: int,
    stop: int,
    slab: OutFloats,
    signed_slab: OutFloats,
) -> None:
    """Set one quartet for the points start:stop, from each edge's totals and its scan."""
    last = len(edges) - 1
    at_left, at_kink, at_right = passed[0], passed[1], passed[last]
    left, kink, right = load(totals, 0), load(totals, EDGE_SIZE), load(totals, last * EDGE_SIZE)
    window, signed = right - left, (right - kink) - (kink - left)
    for q in steps(start, stop, 1):
        left = _passed_by(prefixes, edges, 0, at_left, q)
        right = _passed_by(prefixes, edges, last, at_right, q)
        store(slab, q * LANES, window + (right - left))
        if last == 2:
            change = right + left - 2 * _passed_by(prefixes, edges, 1, at_kink, q)
            store(signed_slab, q * LANES, signed + change)


@helper
def slide(
    rows: Rows,
    frame: Frame,
    edges: IndexTable,
    q: int,
    stop: int,
    opens: bool,
    totals: OutFloats,
    slabs: OutFloats,
) -> None:
    """Slide the window to each of the points q:stop, and set that point's quartet in every slab.

    If point q `opens` a segment, the totals of all edges start from 0 at its left edge. The first
    slabs get the window's sums. If a third edge marks the kernel's kink, as many more get the sums
    to the right of the kink less those to the left.
    """
    stages, prefixes = scratch(_STAGES_SIZE, np.float64), scratch(_ALL_PREFIXES_SIZE, np.float64)
    passed, last = scratch(_MOST_EDGES, np.int64), len(edges) - 1
    for edge in steps(0, last + 1, 1):  # An edge's totals are of the rows before `passed[edge]`.
        passed[edge] = edges[0, q + 1] if opens else edges[edge, q]
        for j in steps(0, frame.quartets if opens else 0, 1):
            store(totals, edge * EDGE_SIZE + j * LANES, 0.0)
    while q < stop:
        _catch_up(rows, frame, edges, q + 1, passed, totals)
        end = stop  # Halve the points q:end until every edge can reach the last in one scan.
        for edge in steps(0, last + 1, 1):
            while edges[edge, end] - passed[edge] > _SCAN:
                end = (q + end + 1) // 2
        for edge in steps(0, last + 1, 1):
            _stage_rows(rows, passed[edge], edges[edge, end], frame, stages[edge * BUFFER_SIZE :])
        for j in steps(0, frame.quartets, 1):
            for edge in steps(0, last + 1, 1):
                scanned, count = prefixes[edge * _PREFIXES_SIZE :], edges[edge, end] - passed[edge]
                _scan(stages[edge * BUFFER_SIZE :], count, j + 1 < frame.quartets, scanned)
            slab, signed_slab = slabs[j * SLAB :], slabs[(frame.quartets + j) * SLAB :]
            _set_quartets(totals[j * LANES :], prefixes, edges, passed, q, end, slab, signed_slab)
            for edge in steps(0, last + 1, 1):
                all_scanned = _passed_by(prefixes, edges, edge, passed[edge], end - 1)
                accumulate(totals, edge * EDGE_SIZE + j * LANES, all_scanned)
        for edge in steps(0, last + 1, 1):
            passed[edge] = edges[edge, end]
        q = end
