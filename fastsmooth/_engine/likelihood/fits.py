"""The maximum of the local likelihood at sorted points, with its leverage and its variance.

With the information G = Σ w K Var y·φφᵀ and c = G⁻¹e, the leverage of a unit weight is Var y·c·e,
and η's variance is Σ (w K c·φ)²·Var y (Loader 1999, chapter 4). Each point starts from the last
one's polynomial.
"""

import math

import numpy as np

from fastsmooth._engine.likelihood.blocks import (
    BLOCK_SIZE,
    EVENTS,
    FLAT,
    HIGH,
    IS_LEAF,
    LOW,
    OFFSET,
    OTHERS,
    SQUARED,
    Contents,
    Likelihood,
    X,
    gather,
)
from fastsmooth._engine.likelihood.links import mean_and_rest
from fastsmooth._engine.likelihood.newton import maximise, set_solved
from fastsmooth._engine.likelihood.polynomial import (
    BETAS,
    PER_X,
    PICKS,
    POLYNOMIAL_SIZE,
    put_pick_first,
    set_sum,
    value_at,
)
from fastsmooth._engine.likelihood.separation import roots_needed
from fastsmooth._engine.problem import (
    BASIS,
    FIT,
    LEVERAGE,
    VARIANCE,
    Target,
    Widths,
    Window,
    window_at,
)
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.pool import LONG_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    item,
    lane,
    larger,
    load,
    magnitude,
    put,
    scratch,
    splat,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.solver import (
    DOUBT,
    PROBE,
    SYSTEM_SIZE,
    VALUE,
)
from fastsmooth._engine.tolerances import (
    LINK_ERROR_LIMIT,
    SEPARATION_SHRINKAGE,
)
from fastsmooth._engine.windows.edges import (
    NO_ROW,
    first_from,
    supported_degree,
    window_threshold,
)

LINK_LIMIT = 1000.0  # A window of only zeros has minus this for η, whose μ is exactly 0.
_ROOM = 1 << 13  # This many blocks are enough for the sites of any window.
_LEAST_POINTS, _MOST_POINTS = 1 << 7, 1 << 12  # A task has this many, at some microseconds each.


@inlined
def _variance_and_error(
    blocks: Floats, contents: Contents, sure: float, polynomial: Floats, kernel: Floats
) -> tuple[float, float]:
    """Return the variance of the output, and a bound on what leaves and unsure edges do to it.

    The `kernel` is c·φ, by which a change in the score moves the output.
    """
    variances, errors, point, per_h = splat(0.0), splat(0.0), contents.point, 1 / contents.window.h
    for at in steps(0, len(blocks), BLOCK_SIZE):
        x, offset = load(blocks, at + X), load(blocks, at + OFFSET)
        mean, rest = mean_and_rest(value_at(polynomial, x, offset), contents.is_binomial)
        influence, distance = value_at(kernel, x, offset), magnitude((x - point) + offset)
        variances += load(blocks, at + SQUARED) * (mean * rest * influence) * influence
        low, high, share = item(blocks, at + LOW), item(blocks, at + HIGH), splat(0.0)
        if item(
            blocks, at + IS_LEAF
        ):  # These are the terms past degree 7, of a logistic and of K·e^η.
            half = (high - low) / 2
            change = magnitude(
                value_at(polynomial, x, offset + half) - value_at(polynomial, x, offset - half)
            )
            rate = (distance * per_h + 3) * (high - low) * per_h + change
            share = larger(rate / 15, change / (4 * math.pi))
            share *= share
            share = 4 * (share * share) * (share * share)
        distance = splat(max(point - low, high - point)) if low < high else distance
        size = (
            magnitude(load(blocks, at + EVENTS)) * rest
            + magnitude(load(blocks, at + OTHERS)) * mean
        )
        errors += where(distance > sure, 1.0, share) * size * magnitude(influence)
    return float(total(variances)), float(total(errors))


@inlined
def _set_outputs(
    blocks: Floats,
    contents: Contents,
    sure: float,
    target: Target,
    polynomial: Floats,
    system: Floats,
    outputs: OutFloats,
) -> bool:
    """Set the outputs at a maximum, and return whether leaves and edges leave them accurate."""
    other, per_x = scratch(POLYNOMIAL_SIZE, np.float64), item(polynomial, PER_X)
    set_sum(polynomial, polynomial, 0.0, other)
    for _ in steps(BASIS - 1):  # With every pick at the point, the coefficients are Taylor's.
        put_pick_first(other, contents.point)
    value, scale = item(other, BETAS + target.deriv), 1.0
    for j in steps(1, target.deriv + 1):
        value, scale = value * j * per_x * target.unit, scale * per_x * target.unit
    mean, rest = mean_and_rest(splat(item(other, BETAS)), contents.is_binomial)
    outputs[FIT], outputs[LEVERAGE] = (
        value,
        lane(mean * rest, 0) * item(system, VALUE + LEVERAGE * LANES),
    )
    has_leaves = contents.first_leaf < contents.stop_leaf
    if target.last < VARIANCE and not has_leaves and sure == math.inf:
        return True
    set_solved(system, PROBE, target.degree, polynomial, other)
    outputs[VARIANCE], error = _variance_and_error(blocks, contents, sure, polynomial, other)
    is_resolved = not has_leaves or item(system, DOUBT) <= LINK_ERROR_LIMIT
    return is_resolved and error <= LINK_ERROR_LIMIT * max(abs(value), scale)


@inlined
def _edges(point: float, radius: float, window: Window) -> tuple[float, float]:
    """Return the least x in a window of this radius, and the least that is past it."""
    left = window_threshold(splat(point), -1.0, splat(radius), window)
    return lane(left, 0), lane(window_threshold(splat(point), 1.0, splat(radius), window), 0)


@inlined
def _look_at(
    data: Likelihood, point: float, window: Window, blur: float, degree: int
) -> tuple[Contents, int, int]:
    """Return the window's contents, the degree that it supports, and its `roots_needed`.

    The degree is −1 if the window is empty, or if leaves or the blur leave either in doubt.
    """
    x, (left, right) = data.source.sites.x, _edges(point, window.radius + blur, window)
    start = first_from(x, 0, len(x), left)
    stop = first_from(x, start, len(x), right)
    first_leaf = first_from(data.highs, 0, len(data.highs), left)
    stop_leaf = first_from(data.lows, first_leaf, len(data.lows), right)
    kink = first_from(x, start, stop, point) if window.inner % 2 else start
    ceiling = FLAT if data.is_binomial else math.inf
    contents = Contents(
        point, window, start, kink, stop, first_leaf, stop_leaf, data.is_binomial, -FLAT, ceiling
    )
    inner_left, inner_right = _edges(point, window.radius - blur, window)
    if first_leaf == stop_leaf:
        inner_start = first_from(x, start, stop, inner_left)
        fewest = supported_degree(
            x, inner_start, first_from(x, inner_start, stop, inner_right), NO_ROW, degree
        )
        degree = fewest if fewest == supported_degree(x, start, stop, NO_ROW, degree) else -1
    roots = roots_needed(data.runs, inner_left, inner_right, degree + 1)[0]
    if roots <= degree:
        outer_roots, is_hidden = roots_needed(data.runs, left, right, degree + 1)
        if is_hidden or outer_roots > degree or (outer_roots > 0) != (roots > 0):
            degree = -1
    return contents, degree, roots


@inlined
def _fit_window(
    data: Likelihood,
    contents: Contents,
    sure: float,
    roots: int,
    target: Target,
    is_warm: bool,
    polynomial: OutFloats,
    blocks: OutFloats,
    outputs: OutFloats,
) -> bool:
    """Set the outputs and return True, unless they are in doubt.

    If the last polynomial is no good as a start, the window's mean is tried. If rounding then hides
    the maximum, the window counts as separated.
    """
    system, point = scratch(SYSTEM_SIZE, np.float64), contents.point
    has_leaves = contents.first_leaf < contents.stop_leaf
    for attempt in steps(0 if is_warm else 1, 2 if has_leaves or sure < math.inf else 3):
        shrinkage = SEPARATION_SHRINKAGE if 0 < roots <= target.degree or attempt == 2 else 0.0
        if attempt:
            for a in steps(BASIS):
                put(polynomial, BETAS + a, 0.0)
            for a in steps(BASIS - 1):
                put(polynomial, PICKS + a, point)
        end, events, others = gather(data, contents, polynomial, shrinkage, blocks)
        if not roots:  # Every y is 0, or every y is 1.
            outputs[FIT] = (
                0.0 if target.deriv else math.copysign(LINK_LIMIT, abs(events) - abs(others))
            )
            outputs[LEVERAGE], outputs[VARIANCE] = 1 / (events + others), 0.0
            return end > 0
        if attempt:
            put(polynomial, BETAS, math.log(events / others))
        _, window, start, kink, stop, first, last, is_binomial, floor, ceiling = contents
        floor += 0.0 if is_binomial else math.log(events / others)
        own = Contents(point, window, start, kink, stop, first, last, is_binomial, floor, ceiling)
        end = maximise(data, own, shrinkage, target, polynomial, blocks, end, system)
        if end:
            return _set_outputs(blocks[:end], own, sure, target, polynomial, system, outputs)
    return False


@compiled
def _fit_points(
    data: Likelihood,
    points: Floats,
    h: Floats,
    blurs: Floats,
    window: Window,
    target: Target,
    blocks: OutFloats,
    table: OutTable,
) -> None:
    polynomial, outputs = scratch(POLYNOMIAL_SIZE, np.float64), scratch(LANES, np.float64)
    last_point, last_degree = -math.inf, -1
    for q in steps(len(points)):
        point, own_h, blur = item(points, q), item(h, q), item(blurs, q)
        own = window_at(window, Widths(h, h[:0]), q)
        contents, degree, roots = _look_at(data, point, own, blur, target.degree)
        is_warm = roots > 0 and degree == last_degree and point - last_point <= own_h / 2
        if not is_warm:
            put(polynomial, PER_X, 1 / min(own_h, data.extent if data.extent else own_h))
        has_leaves = contents.first_leaf < contents.stop_leaf
        sure = own.radius - blur if blur or has_leaves else math.inf
        is_found = False
        while degree >= target.deriv:
            asked = Target(degree, target.deriv, target.first, target.last, target.unit)
            is_found = _fit_window(
                data, contents, sure, roots, asked, is_warm, polynomial, blocks, outputs
            )
            if is_found or sure < math.inf:
                break
            degree, is_warm = degree - 1, False  # Only rows that are lost in rounding support it.
        for output in steps(target.first, target.last + 1):
            table[output - target.first, q] = item(outputs, output) if is_found else math.nan
        last_point, last_degree = point, degree if is_found and roots else -1


def fit_likelihood(
    data: Likelihood, points: Floats, h: Floats, blurs: Floats, window: Window, target: Target
) -> OutTable:
    """Return a row of each output at sorted points, where the fit is η or a derivative of it.

    They are NaN at an empty window, and where leaves are too coarse. They are also NaN where they
    would change if the edges moved by the point's blur.
    """

    def fit_span(span: slice) -> OutTable:
        blocks = np.empty((len(data.lows) + _ROOM) * BLOCK_SIZE)
        table = np.empty((target.outputs, span.stop - span.start))
        _fit_points(data, points[span], h[span], blurs[span], window, target, blocks, table)
        return table

    tasks = spans(len(points), min(max(len(points) // 32, _LEAST_POINTS), _MOST_POINTS))
    return np.hstack(
        [np.empty((target.outputs, 0)), *run(fit_span, tasks, len(points) > LONG_ROWS)]
    )
