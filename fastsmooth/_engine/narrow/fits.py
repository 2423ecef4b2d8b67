"""The narrow method: each window is summed row by row, for eight sorted points at a time.

It takes any kernel, any bandwidth at each point, ties, holes and groups, and is little code to
compile. It stays in bounds whatever the rows hold, so they may be the caller's own arrays.
"""

import math
import sys

import numpy as np

from fastsmooth._engine.narrow.lattice import Lattice
from fastsmooth._engine.narrow.sums import (
    NEAR_EDGE,
    POWER_SUMS,
    RESPONSES,
    SQUARED,
    SUMS_SIZE,
    Windows,
    count_distinct,
    set_sums,
)
from fastsmooth._engine.ordering.points import IN_PLACE
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import (
    ABSENT,
    VARIANCE,
    Bounds,
    Rows,
    Target,
    Window,
    channels,
    rows_between,
)
from fastsmooth._engine.runtime.array_types import Flags, Floats, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import (
    every,
    greatest,
    item,
    lane,
    larger,
    least,
    load,
    load_part,
    magnitude,
    put,
    root,
    scratch,
    smaller,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import (
    DOUBT,
    ERROR_SCALE,
    GENERAL,
    GRAM,
    POWERS,
    PROBE,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    adds_baseline,
    gram,
    lopsidedness,
    set_power_probe,
    set_variance,
    solve,
)
from fastsmooth._engine.tolerances import DOUBT_LIMIT, NARROW_DRIFT, NARROW_ROUNDING, X_ROUNDING
from fastsmooth._engine.windows.edges import first_from, first_near, slack, slack_sign

# Up to this many rows in a window, this method is quicker than the sweep. The figures are for the
# Gaussian, for a flat kernel and each further power in one, and where no sweep can serve.
_GAUSSIAN_ROWS, _FLAT_ROWS, _ROWS_PER_POWER, _UNSWEPT_ROWS = 84, 12, 4, 2048
_FEW_PAIRS = 1 << 16  # This many pairs of a row and a point take as long as starting a sweep.
_MOST_ROWS = 256  # Eight points may always share this many rows.
_PROBED = 32  # This many points show how many rows a window holds.
_TASK_POINTS = 1 << 15
_LEAST = sys.float_info.min  # A cut at the point is widened by this, so that it holds the point.


@inlined
def _set_system(
    sums: Floats, count: Vector, rounding: float, per_h: Vector, target: Target, system: OutFloats
) -> None:
    """Set the system from the sums. A power that a window cannot support gets no coefficient."""
    set_power_probe(system, splat(0.0), per_h, target)
    for b in steps(target.degree + 1):
        is_supported, at = count > b, b * LANES
        for a in steps(b + 1):
            entry = load(sums, POWER_SUMS + a * LANES + at)
            store(system, gram(a, b), where(is_supported, entry, 1.0 if a == b else 0.0))
        error_scale = root(rounding * (load(sums, POWER_SUMS + 2 * at) + load(sums, NEAR_EDGE)))
        store(system, ERROR_SCALE + at, where(is_supported, error_scale, 0.0))
        store(system, RESPONSE + at, where(is_supported, load(sums, RESPONSES + at), 0.0))
        store(system, PROBE + at, where(is_supported, load(system, PROBE + at), 0.0))


@inlined
def _variance_doubt(sums: Floats, rounding: float, target: Target, system: OutFloats) -> Vector:
    """Set a solved system's variance, and return the doubt that this adds."""
    squares = scratch(SYSTEM_SIZE, np.float64)
    for j in steps(0, (2 * target.degree + 1) * LANES, LANES):
        store(squares, GRAM + j, load(sums, SQUARED + POWER_SUMS + j))
    for a in steps(0, (target.degree + 1) * LANES, LANES):
        size = load(sums, SQUARED + POWER_SUMS + 2 * a) + load(sums, SQUARED + NEAR_EDGE)
        store(squares, ERROR_SCALE + a, root(rounding * size))
    return set_variance(system, squares, POWERS, target.degree, 1.0, target)


@inlined
def _solve(
    sums: Floats,
    count: Vector,
    rows: int,
    reach: Vector,
    per_h: Vector,
    target: Target,
    system: OutFloats,
) -> Vector:
    """Solve from the sums of that many rows, which lie within `reach` h. Return the doubt."""
    rounding = NARROW_ROUNDING + NARROW_DRIFT * math.sqrt(rows)
    _set_system(sums, count, rounding, per_h, target, system)
    solve(system, 1, GENERAL, target.degree)
    excess = lopsidedness(system, target, smaller(reach, 1.0), per_h)
    doubt = load(system, DOUBT) * larger(excess / 4, 1.0)
    if target.last == VARIANCE:
        doubt += _variance_doubt(sums, rounding, target, system)
    for output in steps(target.first, target.last + 1):
        doubt += 0.0 * load(system, VALUE + output * LANES)  # An overflow makes it NaN.
    return doubt


@inlined
def _windows_of(
    x: Floats,
    points: Floats,
    bandwidths: Floats,
    q: int,
    size: int,
    window: Window,
    start: int,
    stop: int,
) -> Windows:
    """Return the windows of that many points from q on, whose rows are near x[start:stop].

    The spare lanes repeat the last point.
    """
    some, h = load_part(points, q, q + size, item(points, q + size - 1)), splat(window.h)
    if is_present(bandwidths):
        h = load_part(bandwidths, q, q + size, item(bandwidths, q + size - 1))
    radius = window.radius / window.h * h
    limits = radius + slack_sign(window) * slack(some, radius)
    lows, highs = (
        0.0 - smaller(limits, window.before + _LEAST),
        smaller(limits, window.after + _LEAST),
    )
    start = first_near(x, start, least(some + lows))
    stop = first_near(x, stop, greatest(some + (highs + X_ROUNDING * (magnitude(some) + highs))))
    return Windows(some, 1 / h, lows, highs, start, max(stop, start), False)


@inlined
def _fit_windows(
    rows: Rows,
    squared_rows: Rows,
    windows: Windows,
    window: Window,
    tangents: Floats,
    target: Target,
    system: OutFloats,
) -> Vector:
    """Set the system's outputs, with NaN where a window cannot support them. Return the doubt."""
    sums, tried = scratch(SUMS_SIZE, np.float64), windows.stop - windows.start
    count, baseline, has_near_ties = count_distinct(rows, windows, target.degree + 1)
    for channel in steps(channels(target)):
        summed = squared_rows if channel else rows
        set_sums(
            summed,
            windows,
            window,
            channel + 1,
            tangents,
            baseline,
            target.degree,
            sums[channel * SQUARED :],
        )
    extent = item(rows.x, windows.stop - 1) - item(rows.x, windows.start) if tried else 0.0
    doubt = _solve(sums, count, tried, extent * windows.per_h, windows.per_h, target, system)
    for output in steps(target.first, target.last + 1):
        value = load(system, VALUE + output * LANES)
        value += baseline if adds_baseline(target, output) else splat(0.0)
        store(system, VALUE + output * LANES, where(count > target.deriv, value, math.nan))
    doubt = where(count > target.deriv, doubt, 0.0)
    return where(count > target.degree, doubt, math.inf) if has_near_ties else doubt


@inlined
def _write(
    system: Floats, q: int, size: int, target: Target, order: Order, out: OutFloats, stride: int
) -> None:
    """Write the outputs of that many points."""
    for output in steps(target.first, target.last + 1):
        value, at = load(system, VALUE + output * LANES), (output - target.first) * stride + q
        if is_present(order):
            for k in steps(size):
                put(out, item(order, q + k), lane(value, k))
        else:
            store_part(out, at, at + size, value)


@compiled
def _fit_narrow(
    rows: Rows,
    squared_rows: Rows,
    points: Floats,
    bandwidths: Floats,
    bounds: Bounds,
    window: Window,
    target: Target,
    most_rows: int,
    offset: int,
    tangents: Floats,
    order: Order,
    out: OutFloats,
    doubted: Flags,
) -> int:
    """Do as `fit_narrow` says. With `tangents`, point q is row q + offset of a lattice."""
    system, longest, reach = scratch(SYSTEM_SIZE, np.float64), 0, len(tangents) // 4
    for group in steps(len(bounds.rows) - 1):
        low, high = item(bounds.rows, group), item(bounds.rows, group + 1)
        own, squared = rows_between(rows, low, high), rows_between(squared_rows, low, high)
        q, end = item(bounds.points, group), item(bounds.points, group + 1)
        start, stop, size = 0, 0, LANES
        while q < end:
            size = min(size, end - q)
            windows = _windows_of(own.x, points, bandwidths, q, size, window, start, stop)
            x, per_h, lows, highs, start, stop, _ = windows
            if stop - start > most_rows and size > 1:  # If they are far apart, one goes alone.
                size = 1
                continue
            if is_present(tangents) and reach <= q + offset <= high - LANES - reach:
                windows = Windows(
                    x, per_h, lows, highs, q + offset - reach, q + offset + reach + 1, True
                )
            doubt = splat(math.inf)
            if stop - start <= most_rows:
                doubt = _fit_windows(own, squared, windows, window, tangents, target, system)
                _write(system, q, size, target, order, out, len(points))
            if not every(doubt <= DOUBT_LIMIT):
                for k in steps(size):
                    if not lane(doubt, k) <= DOUBT_LIMIT:
                        doubted[q + k], longest = True, max(longest, stop - start)
            q, size = q + size, LANES
    return longest


def widest_narrow(window: Window, can_sweep: bool = True) -> int:
    """Return the most rows that a typical window should hold, for this method to be the best."""
    if not can_sweep:
        return _UNSWEPT_ROWS
    powers = window.inner * window.outer
    return _GAUSSIAN_ROWS if window.gaussian else _FLAT_ROWS + _ROWS_PER_POWER * powers


@compiled
def mean_rows(
    x: Floats, points: Floats, bandwidths: Floats, bounds: Bounds, radius: float
) -> float:
    """Return about how many rows a window holds. Any bandwidths multiply the radius."""
    step, rows, probed, group = len(points) // _PROBED | 1, 0, 0, 0
    for q in range(step // 2, len(points), step):
        while item(bounds.points, group + 1) <= q:
            group += 1
        start, stop = item(bounds.rows, group), item(bounds.rows, group + 1)
        reach = radius * item(bandwidths, q) if is_present(bandwidths) else radius
        start = first_from(x, start, stop, item(points, q) - reach)
        rows, probed = (
            rows + first_from(x, start, stop, item(points, q) + reach) - start,
            probed + 1,
        )
    return rows / probed


def is_narrow(
    x: Floats, points: Floats, bandwidths: Floats, window: Window, can_sweep: bool = True
) -> bool:
    """Return whether this method is the best for these sorted points, or they are few in all."""
    widest, radius = widest_narrow(window, can_sweep), window.radius
    if len(x) <= max(widest, _FEW_PAIRS // max(len(points), LANES)):
        return True
    radius /= window.h if is_present(bandwidths) else 1
    return mean_rows(x, points, bandwidths, Bounds.of_one(len(x), len(points)), radius) <= widest


def fit_narrow(
    sites: Sites,
    points: Floats,
    bandwidths: Floats,
    order: Order,
    window: Window,
    target: Target,
    out: OutFloats,
    doubted: Flags,
    bounds: Bounds | None = None,
) -> int:
    """Set `out` to the outputs at sorted points or, given an `order`, out[order] to the only one.

    Marks the `doubted` points, and returns the most rows in any of their windows, or a few more.
    """
    widest = widest_narrow(window, can_sweep=not is_present(bandwidths))
    most_rows = max(_MOST_ROWS, 4 * widest, _FEW_PAIRS // len(points))
    bounds = bounds or Bounds.of_one(len(sites.rows.x), len(points))
    problem = sites.rows, sites.squared.rows, points, bandwidths, bounds, window, target
    return _fit_narrow(*problem, most_rows, 0, ABSENT, order, out, doubted)


def fit_on_lattice(
    rows: Rows, lattice: Lattice, window: Window, target: Target, out: OutFloats
) -> Flags:
    """Set the one output at each row of a lattice, which may have holes. Return those doubted."""
    reach = lattice.reaches(window)[1]
    u = np.arange(-reach, reach + 1) * (lattice.step / window.h)
    heights = np.exp(-u * u / 2)
    tangents = np.column_stack([heights * (1 + u * u), -heights * u]).ravel()
    doubted, most_rows = np.zeros(len(out), np.bool_), 2 * (reach + LANES)

    def fit_span(span: slice) -> None:
        points = rows.x[span]
        problem = rows, rows, points, ABSENT, Bounds.of_one(len(out), len(points)), window, target
        _fit_narrow(*problem, most_rows, span.start, tangents, IN_PLACE, out[span], doubted[span])

    run(fit_span, spans(len(out), _TASK_POINTS))
    return doubted
