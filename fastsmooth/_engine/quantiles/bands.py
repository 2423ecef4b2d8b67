"""Passes over a window that narrow down which rows lie near its best line.

A *line* is an array of an intercept, a slope in u = (X − node)/h, and a leeway. Its band holds the
rows within leeway·(1 + |u|) of it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import Rows, load_weights
from fastsmooth._engine.quantiles.lines import Band
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    every,
    item,
    least,
    load_part,
    magnitude,
    put,
    scratch,
    smaller,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import bell

INTERCEPT, SLOPE, LEEWAY = range(3)
COLUMNS = 5  # A band needs room for this many.
GROWTH = 4  # One that proves too narrow grows this many times.
_STAGED_SIZE = 4 * LANES  # Eight rows wait here with their u, y, weights and distances.
_MOST_STEPS = 8
LONG_WINDOW = 2500  # With fewer rows, any band is quick to solve.
_FEWEST_NEAR = 40  # Fewer rows than this say too little of the density.
_SMALL_BAND, _SMALL_SHARE = (
    600,
    0.02,
)  # A band of this many rows, plus this share, is quick to solve.
# A step leaves this share of its length, plus this many over the root of the rows that it crosses.
_LEFT_SHARE, _LEFT_ROWS = 0.08, 12


class Neighborhood(NamedTuple):
    """A node's window, which has the rows start:stop, and the level that is wanted there."""

    start: int
    stop: int
    node: float
    h: float
    level: float


@inlined
def _load(
    rows: Rows, around: Neighborhood, line: Floats, i: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return eight rows' u, y, weights w·K and residuals."""
    u = (load_part(rows.x, i, around.stop, around.node) - around.node) * (1 / around.h)
    y, w = load_part(rows.y, i, around.stop, math.inf), load_weights(rows, i, around.stop)
    return u, y, w * bell(u, 1), y - (item(line, INTERCEPT) + item(line, SLOPE) * u)


@inlined
def _newton_step(rows: Rows, around: Neighborhood, line: Floats) -> tuple[float, float, float]:
    """Return the rows in the band, and the step that their density says would balance the signs."""
    leeway, level = item(line, LEEWAY), around.level
    signs = signs_u = count = near = near_u = near_uu = splat(0.0)
    for i in steps(around.start, around.stop, LANES):
        u, _, w, residual = _load(rows, around, line, i)
        signed, narrowing = w * where(residual > 0.0, level, level - 1), 1 / (1 + magnitude(u))
        is_near = where(magnitude(residual) * narrowing > leeway, 0.0, splat(1.0))
        signs, signs_u, density = signs + signed, signs_u + signed * u, is_near * w * narrowing
        count, near, near_u = count + is_near, near + density, near_u + density * u
        near_uu += density * u * u
    a, b, c, first, second = (
        total(near),
        total(near_u),
        total(near_uu),
        total(signs),
        total(signs_u),
    )
    scale = 2 * leeway / (a * c - b * b)
    return total(count), scale * (c * first - b * second), scale * (a * second - b * first)


@helper
def close_in(rows: Rows, around: Neighborhood, line: OutFloats) -> None:
    """Move the line by Newton's method, until a band of few rows should hold the best one."""
    small = _SMALL_BAND + _SMALL_SHARE * (around.stop - around.start)
    for _ in steps(_MOST_STEPS):
        (count, rise, tilt), leeway = _newton_step(rows, around, line), item(line, LEEWAY)
        length = max(abs(rise), abs(tilt))
        if count < _FEWEST_NEAR or not length < math.inf:
            line[LEEWAY] *= GROWTH
            continue
        share, crossed = min(GROWTH * leeway / length, 1.0), count * length / leeway
        line[INTERCEPT] += share * rise
        line[SLOPE] += share * tilt
        left = _LEFT_SHARE + _LEFT_ROWS / math.sqrt(min(crossed, count)) if share == 1 else share
        line[LEEWAY] = max(min(left, 1.0) * length, leeway * _FEWEST_NEAR / count)
        if share == 1 and count * line[LEEWAY] / leeway <= small:
            return


@helper
def is_best_on_ties(rows: Rows, around: Neighborhood, line: Floats) -> bool:
    """Return whether the rows tied on a flat line can be given signs that balance all the others.

    That takes some weight of them below it, with some moment. The moment must lie between those of
    that weight of the first of them and of the last.
    """
    level, signs, signs_u, tied, tied_u = (
        around.level,
        splat(0.0),
        splat(0.0),
        splat(0.0),
        splat(0.0),
    )
    for i in steps(around.start, around.stop, LANES):
        u, _, w, residual = _load(rows, around, line, i)
        signed, own = (
            w * where(residual < 0.0, level - 1, level),
            where(magnitude(residual) > 0.0, 0.0, w),
        )
        signs, signs_u, tied, tied_u = (
            signs + signed,
            signs_u + signed * u,
            tied + own,
            tied_u + own * u,
        )
    below, whole, so_far, first, not_last = total(signs), total(tied), 0.0, 0.0, 0.0
    if not 0 < below < whole:
        return False
    for i in steps(around.start, around.stop, LANES):
        u, _, w, residual = _load(rows, around, line, i)
        own = where(magnitude(residual) > 0.0, 0.0, w)
        weight, moment = total(own), total(own * u)
        if weight:
            first += moment * min(max((below - so_far) / weight, 0.0), 1.0)
            not_last += moment * min(max((whole - below - so_far) / weight, 0.0), 1.0)
        so_far += weight
    return bool(first < total(signs_u) < total(tied_u) - not_last)


@helper
def band_of(rows: Rows, around: Neighborhood, line: Floats, space: OutFloats) -> tuple[Band, float]:
    """Return the band, and the leeway that would hold one more row, or NaN if it has no room."""
    room, lanes, count = len(space) // COLUMNS, scratch(_STAGED_SIZE, np.float64), 0
    outside, outside_moment, nearest = splat(0.0), splat(0.0), splat(math.inf)
    leeway, level, is_full = item(line, LEEWAY), around.level, False
    for i in steps(around.start, around.stop, LANES):
        u, y, w, residual = _load(rows, around, line, i)
        distance = magnitude(residual) / (1 + magnitude(u))
        signed = where(distance > leeway, w * where(residual > 0.0, level, level - 1), 0.0)
        outside, outside_moment = outside + signed, outside_moment + signed * u
        nearest = smaller(where(distance > leeway, distance, math.inf), nearest)
        if not every(distance > leeway):
            is_full = count + LANES > room
            if is_full:
                break
            store(lanes, 0, u)
            store(lanes, LANES, y)
            store(lanes, 2 * LANES, w)
            store(lanes, 3 * LANES, distance)
            for k in range(LANES):  # The next row overwrites one that is not in the band.
                put(space, count, item(lanes, k))
                put(space, room + count, item(lanes, LANES + k))
                put(space, 2 * room + count, item(lanes, 2 * LANES + k))
                count += item(lanes, 3 * LANES + k) <= leeway
    u, y, w = space[:count], space[room : room + count], space[2 * room : 2 * room + count]
    values, weights = space[3 * room : 3 * room + count], space[4 * room : 4 * room + count]
    band = Band(u, y, w, values, weights, level, total(outside), total(outside_moment))
    return band, math.nan if is_full else least(nearest)
