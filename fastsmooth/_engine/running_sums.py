"""Power sums over the rows that a sliding window holds."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Indices, OutFloats, helper
from fastsmooth._engine.expansions import MOST_TERMS, exp
from fastsmooth._engine.power_sums import STAGE_SIZE, STRETCH, WY, T, W, add_power_sums, quartet
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.simd import (
    accumulate,
    item,
    lane_numbers,
    load,
    load_part,
    prefetch,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.vector_type import LANES
from fastsmooth._engine.windows import BLOCK

SLAB = BLOCK * LANES  # one quartet for each point of a block
DROPPED = 2 * MOST_TERMS
TOTALS_SIZE = 2 * DROPPED

_SCAN = 176  # rows in one scan: those that a block of points nearly always passes
_PREFIXES_SIZE = (_SCAN + 2) * LANES
_JUMP = 32  # rows between two points beyond which only their total is worth forming


class Frame(NamedTuple):
    """What the sums are of: t = (X − anchor)·per_x, and y − level.

    For the Gaussian, w includes exp(−u²/2), with u measured from `centre`. If `counted`, every w
    is 1 and Σ w is left to the caller: the terms of the first kind then start at Σ t.
    """

    anchor: float
    centre: float
    level: float
    per_x: float
    gaussian: bool
    counted: bool
    quartets: int


@helper
def _stage_rows(rows: Rows, start: int, stop: int, frame: Frame, stage: OutFloats) -> None:
    for i in range(start, stop, LANES):
        prefetch(rows.x, i + STRETCH)
        prefetch(rows.y, i + STRETCH)
        x = load_part(rows.x, i, stop, frame.anchor)
        t, y = (
            (x - frame.anchor) * frame.per_x,
            load_part(rows.y, i, stop, frame.level) - frame.level,
        )
        if frame.counted:
            w = t
        else:
            w = (
                load_part(rows.w, i, stop, 0.0)
                if len(rows.w)
                else where(lane_numbers() < stop - i, 1.0, 0.0)
            )
            if frame.gaussian:
                u = (x - frame.centre) * frame.per_x
                w *= exp(-0.5 * u * u)
            y *= w
        store(stage, T + i - start, t)
        store(stage, W + i - start, w)
        store(stage, WY + i - start, y)


@helper
def _scan(stage: OutFloats, count: int, more: bool, prefixes: OutFloats) -> None:
    """Set quartet i of `prefixes` to the sums over the first i rows. `more` stages the next."""
    running = splat(0.0)
    store(prefixes, 0, running)
    for i in range(0, count, 2):  # in pairs, which halves the chain of additions
        first = quartet(item(stage, T + i), item(stage, W + i), item(stage, WY + i))
        second = quartet(item(stage, T + i + 1), item(stage, W + i + 1), item(stage, WY + i + 1))
        store(prefixes, (i + 1) * LANES, running + first)
        running += first + second
        store(prefixes, (i + 2) * LANES, running)
    for i in range(0, count if more else 0, LANES):
        square = load(stage, T + i) * load(stage, T + i)
        store(stage, W + i, load(stage, W + i) * (square * square))
        store(stage, WY + i, load(stage, WY + i) * (square * square))


@helper
def _jump(rows: Rows, start: int, stop: int, frame: Frame, totals: OutFloats) -> None:
    stage = scratch(STAGE_SIZE, np.float64)
    for i in range(start, stop, STRETCH):
        count = min(STRETCH, stop - i)
        _stage_rows(rows, i, i + count, frame, stage)
        add_power_sums(stage, count, frame.quartets, totals, 0)


@helper
def slide(
    rows: Rows,
    frame: Frame,
    left: int,
    right: int,
    lefts: Indices,
    rights: Indices,
    totals: OutFloats,
    sums: OutFloats,
) -> None:
    """Slide the window rows[left:right] to each rows[lefts[q] : rights[q]] in turn.

    `totals` holds the sums over the rows ever added, and from DROPPED on over those dropped. Their
    difference at window q is written to quartet q of each slab of `sums`.
    """
    entering, leaving = scratch(STAGE_SIZE, np.float64), scratch(STAGE_SIZE, np.float64)
    added, dropped = scratch(_PREFIXES_SIZE, np.float64), scratch(_PREFIXES_SIZE, np.float64)
    q = 0
    while q < len(lefts):
        if item(rights, q) - right > _JUMP:
            _jump(rows, right, item(rights, q), frame, totals)
            right = item(rights, q)
        if item(lefts, q) - left > _JUMP:
            _jump(rows, left, item(lefts, q), frame, totals[DROPPED:])
            left = item(lefts, q)
        stop = len(lefts)
        while max(item(rights, stop - 1) - right, item(lefts, stop - 1) - left) > _SCAN:
            stop = (q + stop + 1) // 2
        enter, leave = item(rights, stop - 1) - right, item(lefts, stop - 1) - left
        _stage_rows(rows, right, right + enter, frame, entering)
        _stage_rows(rows, left, left + leave, frame, leaving)
        for j in range(frame.quartets):
            _scan(entering, enter, j + 1 < frame.quartets, added)
            _scan(leaving, leave, j + 1 < frame.quartets, dropped)
            window = load(totals, j * LANES) - load(totals, DROPPED + j * LANES)
            for k in range(q, stop):
                change = load(added, (item(rights, k) - right) * LANES) - load(
                    dropped, (item(lefts, k) - left) * LANES
                )
                store(sums, j * SLAB + k * LANES, window + change)
            accumulate(totals, j * LANES, load(added, enter * LANES))
            accumulate(totals, DROPPED + j * LANES, load(dropped, leave * LANES))
        q, left, right = stop, left + leave, right + enter
