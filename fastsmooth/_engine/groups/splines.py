"""Cubic splines for a batch of groups, from the normal equations of their B-splines.

Those are accurate only where the rows pin the spline down well. The solver's guard tells, and any
other group is left unsettled.
"""

import math

import numpy as np

from fastsmooth._engine.groups.batches import Batch, Fitted
from fastsmooth._engine.problem import BASIS, Bounds, Rows, rows_between, weight_of
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import accumulate, item, load, put, root, scratch, store
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.solver import (
    RESPONSE,
    compiled_parts_for,
    orthogonalise,
    parts_for,
    substitute,
)
from fastsmooth._engine.tolerances import (
    DOUBT_LIMIT,
    MOST_VARIANCE_GROWTH,
    NARROW_DRIFT,
    NARROW_ROUNDING,
)
from fastsmooth._engine.windows.edges import first_near
from fastsmooth._engine.windows.holes import judge_in_groups

MOST_BATCHED_KNOTS = 60  # The solver's time grows as the cube of their number.
_ENDS = BASIS - 1  # Each end of x is repeated this many more times among the knots.
_LEAST_GAP = 1e-9  # Knots within this share of the range might be near-ties, which count once.


@inlined
def _set_knots(given: Floats, low: float, high: float, knots: OutFloats) -> int:
    """Set the distinct knots inside x, between its ends. Count the B-splines, or return 0."""
    size = 0
    for k in steps(len(given) + 2 * BASIS):
        is_inner = BASIS <= k < BASIS + len(given)
        knot = item(given, k - BASIS) if is_inner else low if k < BASIS else high
        if not is_inner or item(knots, size - 1) < knot < high:
            put(knots, size, knot)
            size += 1
    for k in steps(_ENDS, size - BASIS):
        if not item(knots, k + 1) - item(knots, k) > _LEAST_GAP * (high - low):
            return 0
    return size - BASIS


@helper
def _set_b_splines(knots: Floats, size: int, x: float, first: int, values: OutFloats) -> int:
    """Set the four B-splines at x by de Boor's recurrence. Return the first one's number."""
    first = min(first_near(knots[BASIS:size], first, x), size - BASIS)
    put(values, 0, 1.0)
    for degree in range(1, BASIS):
        carried = 0.0
        for k in range(degree):
            left, right = item(knots, first + BASIS + k - degree), item(knots, first + BASIS + k)
            share = item(values, k) / (right - left)
            put(values, k, carried + (right - x) * share)
            carried = (x - left) * share
        put(values, degree, carried)
    return first


@inlined
def _solve(rows: Rows, knots: Floats, size: int, system: OutFloats) -> float:
    """Solve for y less its first value, with the same system in every lane. Return the doubt."""
    parts, values, first = compiled_parts_for(size), scratch(BASIS, np.float64), 0
    for at in steps(0, parts.factor, LANES):
        store(system, at, 0.0)
    lightest, whole = math.inf, 0.0
    for i in steps(len(rows.x)):
        first, w = _set_b_splines(knots, size, item(rows.x, i), first, values), weight_of(rows, i)
        lightest, whole = min(lightest, w), whole + w
        for a in range(BASIS):
            term, row = w * item(values, a), first + a
            accumulate(system, RESPONSE + row * LANES, term * (item(rows.y, i) - item(rows.y, 0)))
            for b in range(a, BASIS):
                accumulate(
                    system, parts.gram + (row * size + first + b) * LANES, term * item(values, b)
                )
    rounding = NARROW_ROUNDING + NARROW_DRIFT * math.sqrt(len(rows.x))
    for b in steps(size):
        diagonal = load(system, parts.gram + (b * size + b) * LANES)
        store(system, parts.error_scale + b * LANES, root(rounding * diagonal))
        orthogonalise(system, 1, size, b, size)
    # A light row's own error is greater by up to this, as each piece has a share of the weight.
    return float(item(system, parts.doubt) * math.sqrt(whole / size / lightest))


@inlined
def _variance(system: Floats, size: int, first: int, values: Floats, probe: OutFloats) -> float:
    """Return Σ ℓ²/w = eᵀG⁻¹e for a solved system, where e holds these B-splines."""
    parts, variance = compiled_parts_for(size), 0.0
    for b in steps(first, size):
        term = item(values, b - first) if b < first + BASIS else 0.0
        for a in steps(max(b - _ENDS, first), b):
            term -= item(system, parts.factor + (b * size + a) * LANES) * item(probe, a)
        put(probe, b, term)
        variance += term * term * item(system, parts.inverse + b * LANES)
    return variance


@compiled
def _fit_splines(
    rows: Rows,
    points: Floats,
    bounds: Bounds,
    given: Table,
    system: OutFloats,
    space: OutFloats,
    out: OutFloats,
    variances: OutFloats,
    is_settled: Flags,
) -> None:
    """Set the fits and, if that array is not empty, the variances."""
    values, most = scratch(BASIS, np.float64), given.shape[1] + 2 * BASIS
    knots, probe, coefficients = space[:most], space[most : 2 * most], space[2 * most :]
    for group in steps(len(is_settled)):
        own = rows_between(rows, item(bounds.rows, group), item(bounds.rows, group + 1))
        low, high, first = item(own.x, 0), item(own.x, len(own.x) - 1), 0
        size = _set_knots(given[group], low, high, knots)
        is_settled[group] = size > 0 and _solve(own, knots, size, system) <= DOUBT_LIMIT
        if not is_settled[group]:
            continue
        substitute(system, RESPONSE, size, size, coefficients)
        for q in steps(item(bounds.points, group), item(bounds.points, group + 1)):
            first, fit = _set_b_splines(knots, size, item(points, q), first, values), 0.0
            for a in range(BASIS):
                fit += item(values, a) * item(coefficients, (first + a) * LANES)
            put(out, q, item(own.y, 0) + fit if low <= item(points, q) <= high else math.nan)
            if len(variances):
                put(variances, q, _variance(system, size, first, values, probe))


def spline_curves(batch: Batch, knots: Table) -> Fitted:
    """Return each group's spline, given a row of sorted knots for each."""
    holes, size = batch.holes, knots.shape[1] + BASIS
    system, space = np.empty(parts_for(size).size), np.empty((size + BASIS) * (2 + LANES))
    values, variances = np.empty(len(batch.points)), np.ones(len(batch.points) if len(holes) else 0)
    is_settled = np.empty(batch.groups, np.bool_)
    _fit_splines(
        batch.rows, batch.points, batch.bounds, knots, system, space, values, variances, is_settled
    )
    if len(holes):  # A spline has no window, so only the variance judges a hole.
        _, points, bounds, _ = batch.at(holes)
        nearest = judge_in_groups(batch.rows.x, points, bounds, np.ones(len(holes)))[1]
        at_nearest = np.delete(variances, holes)[nearest]
        values[holes[~(variances[holes] <= MOST_VARIANCE_GROWTH * at_nearest)]] = math.nan
    return Fitted(values, np.flatnonzero(~is_settled))
