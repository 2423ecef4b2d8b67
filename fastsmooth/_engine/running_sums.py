"""Power sums over the rows that a window's edge has passed, for a run of sorted points."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Indices, OutFloats, helper, inlined
from fastsmooth._engine.expansions import exp
from fastsmooth._engine.power_sums import OCTET, STAGE_SIZE, STRETCH, WY, T, W, add_power_sums
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.simd import (
    LANES,
    accumulate,
    item,
    lane_numbers,
    load,
    load_part,
    powers,
    scratch,
    splat,
    store,
    where,
)

BLOCK = 64  # points whose sums are held at once: with a scan's prefixes, they stay in cache
SLAB = BLOCK * OCTET  # one octet for each point of a block

_SCAN = 96  # rows in one scan: those that a block of points usually passes
_PREFIXES_SIZE = (_SCAN + 1) * OCTET
_JUMP = 32  # rows between two points beyond which only their total is worth forming


class Frame(NamedTuple):
    """What the sums are of: t = (X − anchor)·per_x, and y − level.

    For the Gaussian, w includes exp(−u²/2), with u measured from `centre`.
    """

    anchor: float
    centre: float
    level: float
    per_x: float
    gaussian: bool
    terms: int


@inlined
def _stage_rows(rows: Rows, start: int, stop: int, frame: Frame, stage: OutFloats) -> None:
    for i in range(start, stop, LANES):
        x = load_part(rows.x, i, stop, frame.anchor)
        w = (
            load_part(rows.w, i, stop, 0.0)
            if len(rows.w)
            else where(lane_numbers() < stop - i, 1.0, 0.0)
        )
        if frame.gaussian:
            u = (x - frame.centre) * frame.per_x
            w *= exp(-0.5 * u * u)
        store(stage, T + i - start, (x - frame.anchor) * frame.per_x)
        store(stage, W + i - start, w)
        store(stage, WY + i - start, w * (load_part(rows.y, i, stop, 0.0) - frame.level))


@inlined
def _scan(stage: OutFloats, count: int, prefixes: OutFloats) -> None:
    """Set octet i of `prefixes` to the sums over the first i rows."""
    s = t = splat(0.0)
    store(prefixes, 0, s)
    store(prefixes, LANES, t)
    for i in range(count):
        terms = powers(item(stage, T + i))
        s += item(stage, W + i) * terms
        t += item(stage, WY + i) * terms
        store(prefixes, (i + 1) * OCTET, s)
        store(prefixes, (i + 1) * OCTET + LANES, t)


@inlined
def _next_octet(stage: OutFloats, count: int) -> None:
    for i in range(0, count, LANES):
        power = load(stage, T + i)
        for _ in range(3):
            power *= power
        store(stage, W + i, load(stage, W + i) * power)
        store(stage, WY + i, load(stage, WY + i) * power)


@helper
def advance(
    rows: Rows,
    frame: Frame,
    passed: int,
    edges: Indices,
    totals: OutFloats,
    subtract: bool,
    sums: OutFloats,
) -> None:
    """Move an edge from row `passed` through each of `edges`, adding the rows to `totals`.

    The totals at edge q are written to octet q of each slab of `sums`, or subtracted from it.
    """
    stage, prefixes = scratch(STAGE_SIZE, np.float64), scratch(_PREFIXES_SIZE, np.float64)
    q, last = 0, item(edges, len(edges) - 1)
    while q < len(edges):
        jumps = item(edges, q) - passed > _JUMP
        stop = min(item(edges, q), passed + STRETCH) if jumps else min(last, passed + _SCAN)
        _stage_rows(rows, passed, stop, frame, stage)
        if jumps:
            add_power_sums(stage, stop - passed, frame.terms, totals, 0)
            passed = stop
            continue
        reached = len(edges)
        while item(edges, reached - 1) > stop:
            reached -= 1
        for octet in range((frame.terms + LANES - 1) // LANES):
            if octet:
                _next_octet(stage, stop - passed)
            _scan(stage, stop - passed, prefixes)
            s_total, t_total = load(totals, octet * OCTET), load(totals, octet * OCTET + LANES)
            for k in range(q, reached):
                prefix, at = (item(edges, k) - passed) * OCTET, octet * SLAB + k * OCTET
                s, t = s_total + load(prefixes, prefix), t_total + load(prefixes, prefix + LANES)
                store(sums, at, load(sums, at) - s if subtract else s)
                store(sums, at + LANES, load(sums, at + LANES) - t if subtract else t)
            accumulate(totals, octet * OCTET, load(prefixes, (stop - passed) * OCTET))
            accumulate(
                totals, octet * OCTET + LANES, load(prefixes, (stop - passed) * OCTET + LANES)
            )
        q, passed = reached, stop
