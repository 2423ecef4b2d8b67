"""Choosing the nodes among sorted rows, and fitting each from the line of the one before."""

import math

import numpy as np

from fastsmooth._engine.problem import GAUSSIAN_RADIUS, Rows, load_weights
from fastsmooth._engine.quantiles.lines import Band, best_line, weighted_quantile
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import (
    every,
    item,
    lane,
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
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import bell
from fastsmooth._engine.tolerances import EPS, TIED_DISTANCE
from fastsmooth._engine.windows.edges import edge_threshold, first_from, first_near, is_distinct

_SPACING = (1 + TIED_DISTANCE) / 3  # Nodes are this many h apart at most, unless the rows are.
_SAMPLED = 128  # A task's first line is a quantile of this many rows.
_GROWTH = 4  # A band that proves too narrow grows this many times.
_MOST_TRIES = 1200  # That is enough to grow from the least float to the greatest.
_STAGED_SIZE = 4 * LANES  # Eight rows wait here with their u, y, weights and distances.
_FEWEST_NODES, _TASKS = 8, 32


@compiled
def _pick_nodes(x: Floats, h: Floats, fixed: float, nodes: OutFloats) -> int:
    i = count = 0
    while i < len(x):
        put(nodes, count, item(x, i))
        reach = _SPACING * (item(h, i) if is_present(h) else fixed)
        following = first_from(x, i, len(x), item(x, i) + max(EPS * abs(item(x, i)), 1e-300))
        i, count = max(first_from(x, i, len(x), item(x, i) + reach) - 1, following), count + 1
    return count


def pick_nodes(x: Floats, h: float | Floats) -> OutFloats:
    """Return the first x, and after each node the last x within h/3 of it, or else the next x."""
    nodes = np.empty(len(x))
    given = (x[:0], h) if isinstance(h, float) else (h, 0.0)
    return nodes[: _pick_nodes(x, *given, nodes)].copy()


@helper
def _band_of(
    rows: Rows,
    start: int,
    stop: int,
    node: float,
    h: float,
    level: float,
    line: OutFloats,
    space: OutFloats,
) -> tuple[Band, float]:
    """Return the band within leeway·(1 + |u|) of a line, and the leeway that would hold one more.

    The `line` is its intercept, its slope and that leeway.
    """
    room, lanes, count = len(space) // 5, scratch(_STAGED_SIZE, np.float64), 0
    outside, outside_moment, nearest = splat(0.0), splat(0.0), splat(math.inf)
    intercept, slope, leeway, per_h = item(line, 0), item(line, 1), item(line, 2), 1 / h
    for i in steps(start, stop, LANES):
        u, y = (
            (load_part(rows.x, i, stop, node) - node) * per_h,
            load_part(rows.y, i, stop, math.inf),
        )
        w, residual = load_weights(rows, i, stop) * bell(u, 1), y - (intercept + slope * u)
        distance = magnitude(residual) / (1 + magnitude(u))
        signed = where(distance > leeway, w * where(residual > 0.0, level, level - 1), 0.0)
        outside, outside_moment = outside + signed, outside_moment + signed * u
        nearest = smaller(where(distance > leeway, distance, math.inf), nearest)
        if not every(distance > leeway):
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
    return Band(u, y, w, values, weights, level, total(outside), total(outside_moment)), least(
        nearest
    )


@inlined
def _start_line(rows: Rows, start: int, stop: int, level: float, line: OutFloats) -> None:
    """Set a flat line through a quantile of some of these rows, with a leeway to suit their number."""
    values, ones = scratch(_SAMPLED, np.float64), scratch(_SAMPLED, np.float64)
    count = min(stop - start, _SAMPLED)
    for which, share in enumerate((level, 0.25, 0.75)):
        for k in steps(count):
            put(values, k, item(rows.y, start + k * (stop - start) // count))
            put(ones, k, 1.0)
        put(line, which, weighted_quantile(values[:count], ones[:count], share * count))
    line[1], line[2] = 0.0, (line[2] - line[1]) / math.sqrt(count)


@compiled
def _fit_nodes(
    rows: Rows, nodes: Floats, h: Floats, levels: Floats, space: OutFloats, out: OutTable
) -> None:
    x, line, start, stop = rows.x, scratch(3, np.float64), 0, 0
    for q in steps(len(nodes)):
        node, own_h, level = item(nodes, q), item(h, q), item(levels, q)
        radius = splat(GAUSSIAN_RADIUS * own_h)
        start = first_near(x, start, lane(edge_threshold(splat(node), -1.0, radius, 1.0), 0))
        stop = first_near(x, stop, lane(edge_threshold(splat(node), 1.0, radius, 1.0), 0))
        if (
            q
            and node - item(nodes, q - 1) <= own_h
            and is_distinct(item(x, start), item(x, stop - 1))
        ):
            line[0], line[1] = (
                out[0, q - 1] + out[1, q - 1] * (node - item(nodes, q - 1)),
                out[1, q - 1] * own_h,
            )
        else:
            near = first_from(x, start, stop, node - own_h)
            _start_line(
                rows, near, max(first_from(x, near, stop, node + own_h), near + 1), level, line
            )
        guess, intercept, slope = (line[0], line[1]), line[0], line[1]
        for _ in steps(_MOST_TRIES):
            line[2] = max(line[2], 1024 * EPS * (abs(line[0]) + abs(line[1])))
            band, next_leeway = _band_of(rows, start, stop, node, own_h, level, line, space)
            intercept, slope, is_inside = best_line(band, line[0], line[1], line[2])
            if is_inside:
                break
            line[2] = max(_GROWTH * line[2], 2 * next_leeway if next_leeway < math.inf else 0.0)
        out[0, q], out[1, q] = intercept, slope / own_h
        # The next band is a few times as wide as the last few corrections.
        line[2] = 0.6 * min(line[2], 1e300) + max(abs(intercept - guess[0]), abs(slope - guess[1]))


def fit_nodes(rows: Rows, nodes: Floats, h: Floats, levels: Floats) -> OutTable:
    """Return a row of the lines' heights and one of their slopes. Each node has an h and a level."""

    def fit_span(span: slice) -> OutTable:
        some, reach = nodes[span], 1.2 * GAUSSIAN_RADIUS * h[span]
        with np.errstate(over="ignore"):
            longest = (
                rows.x.searchsorted(some + reach, "right") - rows.x.searchsorted(some - reach)
            ).max()
        out = np.empty((2, len(some)))
        _fit_nodes(rows, some, h[span], levels[span], np.empty(5 * (longest + LANES)), out)
        return out

    return np.hstack(run(fit_span, spans(len(nodes), max(len(nodes) // _TASKS, _FEWEST_NODES))))
