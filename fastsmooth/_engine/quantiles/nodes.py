"""Choosing the nodes among sorted rows, and fitting each from the line of the one before."""

import math
from functools import partial

import numpy as np

from fastsmooth._engine.problem import GAUSSIAN_RADIUS, Rows
from fastsmooth._engine.quantiles.bands import (
    COLUMNS,
    GROWTH,
    INTERCEPT,
    LEEWAY,
    LONG_WINDOW,
    SLOPE,
    Neighborhood,
    band_of,
    close_in,
    is_best_on_ties,
)
from fastsmooth._engine.quantiles.lines import best_line, weighted_quantile
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import (
    item,
    lane,
    put,
    scratch,
    splat,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import CHECK_LOSS_ROUNDING, EPS, TIED_DISTANCE
from fastsmooth._engine.windows.edges import edge_threshold, first_from, first_near, is_distinct

_SPACING = (1 + TIED_DISTANCE) / 3  # Nodes are this many h apart at most, unless the rows are.
_SAMPLED = 128  # A task's first line is a quantile of this many rows.
_FEWEST_TIES = 3  # Ties are many if this many of that sample have one y.
_MEMORY = 0.6  # The next leeway is the last correction, plus this share of the last leeway.
_MOST_TRIES = 1200  # That is enough to grow from the least float to the greatest.
_LEAST_ROOM = 1 << 16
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
def _start_line(rows: Rows, around: Neighborhood, line: OutFloats) -> None:
    """Set a flat line through a quantile of some rows near the node, with a leeway to suit."""
    values, ones = scratch(_SAMPLED, np.float64), scratch(_SAMPLED, np.float64)
    start = first_from(rows.x, around.start, around.stop, around.node - around.h)
    size = max(first_from(rows.x, start, around.stop, around.node + around.h) - start, 1)
    count = min(size, _SAMPLED)
    for which, share in enumerate((around.level, 0.25, 0.75)):
        for k in steps(count):
            put(values, k, item(rows.y, start + k * size // count))
            put(ones, k, 1.0)
        put(line, which, weighted_quantile(values[:count], ones[:count], share * count))
    line[SLOPE], line[LEEWAY] = 0.0, (line[2] - line[1]) / math.sqrt(count)


@inlined
def _set_best(rows: Rows, around: Neighborhood, line: OutFloats, space: OutFloats) -> bool:
    """Widen the band until it holds the best line, and set that. Return whether there was room."""
    for _ in steps(_MOST_TRIES):
        rounding = CHECK_LOSS_ROUNDING * (abs(line[INTERCEPT]) + abs(line[SLOPE]))
        line[LEEWAY] = max(line[LEEWAY], rounding)
        band, next_leeway = band_of(rows, around, line, space)
        if math.isnan(next_leeway):
            return False
        intercept, slope, is_inside = best_line(band, line[INTERCEPT], line[SLOPE], line[LEEWAY])
        if is_inside:
            line[INTERCEPT], line[SLOPE] = intercept, slope
            break
        line[LEEWAY] = max(GROWTH * line[LEEWAY], 2 * next_leeway if next_leeway < math.inf else 0)
    return True


@inlined
def _takes_ties(rows: Rows, around: Neighborhood, line: OutFloats) -> bool:
    """Set a flat line through tied y and return True if it is the best. Its band would be huge."""
    flat = scratch(LANES, np.float64)
    _start_line(rows, around, flat)
    flat[INTERCEPT], ties = flat[INTERCEPT] if line[SLOPE] else line[INTERCEPT], 0
    for k in steps(_SAMPLED):
        row = around.start + k * (around.stop - around.start) // _SAMPLED
        ties += item(rows.y, row) == flat[INTERCEPT]
    if ties < _FEWEST_TIES or not is_best_on_ties(rows, around, flat):
        return False
    line[INTERCEPT], line[SLOPE] = flat[INTERCEPT], 0.0
    return True


@compiled
def _fit_nodes(
    rows: Rows, nodes: Floats, h: Floats, levels: Floats, space: OutFloats, out: OutTable
) -> bool:
    """Set the heights and the slopes, and return whether every band had room."""
    x, line, start, stop = rows.x, scratch(LANES, np.float64), 0, 0
    for q in steps(len(nodes)):
        node, own_h = item(nodes, q), item(h, q)
        radius = splat(GAUSSIAN_RADIUS * own_h)
        start = first_near(x, start, lane(edge_threshold(splat(node), -1.0, radius, 1.0), 0))
        stop = first_near(x, stop, lane(edge_threshold(splat(node), 1.0, radius, 1.0), 0))
        around = Neighborhood(start, stop, node, own_h, item(levels, q))
        step = node - item(nodes, q - 1) if q else math.inf
        is_warm = step <= own_h and is_distinct(item(x, start), item(x, stop - 1))
        if is_warm:
            line[INTERCEPT], line[SLOPE] = (
                out[0, q - 1] + out[1, q - 1] * step,
                out[1, q - 1] * own_h,
            )
        else:
            _start_line(rows, around, line)
        intercept, slope, leeway = line[INTERCEPT], line[SLOPE], line[LEEWAY]
        if not (stop - start > LONG_WINDOW and _takes_ties(rows, around, line)):
            if stop - start > LONG_WINDOW and leeway:
                close_in(rows, around, line)
            if not _set_best(rows, around, line, space):
                return False
        out[0, q], out[1, q] = line[INTERCEPT], line[SLOPE] / own_h
        correction = max(abs(line[INTERCEPT] - intercept), abs(line[SLOPE] - slope))
        line[LEEWAY] = _MEMORY * min(leeway, 1e300) + correction if correction else leeway
    return True


def fit_nodes(rows: Rows, nodes: Floats, h: Floats, levels: Floats) -> OutTable:
    """Return a row of heights and one of slopes. Each node has its own h and level."""
    out = np.empty((2, len(nodes)))

    def fit_span(span: slice, most_rows: int) -> bool:
        some, reach = nodes[span], 1.2 * GAUSSIAN_RADIUS * h[span]
        with np.errstate(over="ignore"):
            sizes = rows.x.searchsorted(some + reach, "right") - rows.x.searchsorted(some - reach)
        lines, room = np.empty((2, len(some))), min(int(sizes.max()), most_rows) + LANES
        has_room = _fit_nodes(rows, some, h[span], levels[span], np.empty(COLUMNS * room), lines)
        out[:, span] = lines
        return has_room

    # The threads have little room each. A task that needs more, for its ties, runs alone.
    tasks = spans(len(nodes), max(len(nodes) // _TASKS, _FEWEST_NODES))
    fitted = run(partial(fit_span, most_rows=max(len(rows.x) // 10, _LEAST_ROOM)), tasks)
    for span, has_room in zip(tasks, fitted, strict=True):
        if not has_room:
            fit_span(span, len(rows.x))
    return out
