"""The local sums of eight points, formed row by row in each point's own basis u^a.

Each row that any of the windows holds is tried against all eight. On a lattice, each lane instead
reads the row at the same offset from its own point, so the Gaussian comes from a table.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import BASIS, Rows, Window, weight_of
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    item,
    larger,
    load,
    magnitude,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import bell, raised
from fastsmooth._engine.tolerances import NEAR_WINDOW_EDGE
from fastsmooth._engine.windows.edges import is_distinct

# The sums are a vector each: Σ w K u^j from POWER_SUMS on, Σ w K u^j y from RESPONSES on, and the
# weight that is NEAR_EDGE. Those under K² follow in the same layout.
POWER_SUMS, NEAR_EDGE, RESPONSES = 0, (2 * BASIS - 1) * LANES, 2 * BASIS * LANES
SQUARED = 3 * BASIS * LANES
SUMS_SIZE = 2 * SQUARED
# The stage has a vector of u, of the term and of y for each of this many rows.
_STAGED = 64
_U, _TERM, _Y, _STAGE_SIZE = range(0, 4 * _STAGED * LANES, _STAGED * LANES)
_LARGEST = sys.float_info.max


class Windows(NamedTuple):
    """Eight windows, and the rows start:stop to try. A row in one is between its limits.

    On a lattice, those are the rows of the first lane.
    """

    points: Vector
    per_h: Vector
    lows: Vector
    highs: Vector
    start: int
    stop: int
    on_lattice: bool


@inlined
def _row(rows: Rows, i: int, windows: Windows) -> tuple[Vector, Vector, Vector]:
    """Return each lane's x less its point, its y and its weight. A hole has NaN for the first."""
    if not windows.on_lattice:
        y, w = item(rows.y, i), weight_of(rows, i)
        return (item(rows.x, i) if 0.0 * y < w else math.nan) - windows.points, splat(y), splat(w)
    values, weights = load(rows.y, i), load(rows.w, i) if is_present(rows.w) else splat(1.0)
    return (
        where(0.0 * values < weights, load(rows.x, i) - windows.points, math.nan),
        values,
        weights,
    )


@inlined
def _excess(offset: Vector, windows: Windows) -> Vector:
    """Return how far a row is outside each window. It is below 0 inside, and NaN for a hole."""
    return larger(windows.lows - offset, offset - windows.highs)


@inlined
def count_distinct(rows: Rows, windows: Windows, enough: int) -> tuple[Vector, Vector, bool]:
    """Count each window's distinct x, until all have `enough`, and find the y of its first row.

    Also return whether there were near-ties, with which a count may be too low.
    """
    count, baseline, last_x, has_near_ties = splat(0.0), splat(0.0), -_LARGEST, False
    for i in steps(windows.start, windows.stop):
        offset, y, _ = _row(rows, i, windows)
        is_new = windows.on_lattice or is_distinct(last_x, item(rows.x, i))
        has_near_ties |= (not is_new) & (last_x != item(rows.x, i))
        if 0.0 * item(rows.y, i) < weight_of(rows, i):
            last_x = item(rows.x, i)
        baseline = where(count > 0.0, baseline, y)
        count += where(_excess(offset, windows) < 0.0, 1.0 * is_new, 0.0)
        if every(count >= enough):
            break
    return count, baseline, has_near_ties


@inlined
def _stage_rows(
    rows: Rows, first: int, size: int, windows: Windows, baseline: Vector, stage: OutFloats
) -> None:
    """Stage u, w and y for that many rows. All three are 0 where a row takes no part."""
    for k in steps(size):
        offset, y, w = _row(rows, first + k, windows)
        is_in = _excess(offset, windows) < 0.0
        store(stage, _U + k * LANES, where(is_in, offset * windows.per_h, 0.0))
        store(stage, _TERM + k * LANES, where(is_in, w, 0.0))
        store(stage, _Y + k * LANES, where(is_in, y - baseline, 0.0))


@inlined
def _apply_kernel(
    stage: OutFloats, size: int, window: Window, power: int, tangents: Floats, sums: OutFloats
) -> None:
    """Multiply the staged weights by K, or by K² if that is the `power`.

    For K = b^outer with b = 1 − |u|^inner, the rounding of b is an error in proportion to K/b. That
    matters only near the edge. Each pair of `tangents` is the Gaussian's tangent at one row.
    """
    outer = power * window.outer
    if window.gaussian and is_present(tangents):
        for k in steps(size):
            kernel = item(tangents, 2 * k) + item(tangents, 2 * k + 1) * load(stage, _U + k * LANES)
            store(stage, _TERM + k * LANES, load(stage, _TERM + k * LANES) * kernel)
    elif window.gaussian:
        for at in steps(0, size * LANES, LANES):
            store(stage, _TERM + at, load(stage, _TERM + at) * bell(load(stage, _U + at), power))
    elif outer:
        near_edge = splat(0.0)
        for at in steps(0, size * LANES, LANES):
            u = magnitude(load(stage, _U + at))
            base = 1 - u * (u if window.inner == 2 else u * u if window.inner == 3 else splat(1.0))
            term = load(stage, _TERM + at)
            if outer > 1:
                term *= raised(base, outer - 1)
            near_edge += where(base < NEAR_WINDOW_EDGE, term, 0.0)
            store(stage, _TERM + at, term * base)
        accumulate(sums, NEAR_EDGE, near_edge)


@inlined
def _add_powers(stage: OutFloats, size: int, degree: int, sums: OutFloats) -> None:
    """Add the staged rows to the sums that this degree needs, or to a few more."""
    s0 = s1 = s2 = t0 = t1 = splat(0.0)
    for at in steps(0, size * LANES, LANES):
        u, term, y = load(stage, _U + at), load(stage, _TERM + at), load(stage, _Y + at)
        s0, t0, term = s0 + term, t0 + term * y, term * u
        s1, t1, s2 = s1 + term, t1 + term * y, s2 + term * u
    for at, value in (
        (0, s0),
        (LANES, s1),
        (2 * LANES, s2),
        (RESPONSES, t0),
        (RESPONSES + LANES, t1),
    ):
        accumulate(sums, at, value)
    for a in steps(2, degree + 1):  # Each further degree brings three more sums.
        odd = even = response = splat(0.0)
        for at in steps(0, size * LANES, LANES):
            u = load(stage, _U + at)
            lower = u if a == 2 else u * u
            term = load(stage, _TERM + at) * lower * u
            response, term = response + term * load(stage, _Y + at), term * lower
            odd, even = odd + term, even + term * u
        accumulate(sums, POWER_SUMS + (2 * a - 1) * LANES, odd)
        accumulate(sums, POWER_SUMS + 2 * a * LANES, even)
        accumulate(sums, RESPONSES + a * LANES, response)


@inlined
def set_sums(
    rows: Rows,
    windows: Windows,
    window: Window,
    power: int,
    tangents: Floats,
    baseline: Vector,
    degree: int,
    sums: OutFloats,
) -> None:
    """Set the sums under this power of the kernel. `tangents` serve only K on a lattice."""
    stage = scratch(_STAGE_SIZE, np.float64)
    for at in steps(0, SQUARED, LANES):
        store(sums, at, 0.0)
    for first in steps(windows.start, windows.stop, _STAGED):
        size = min(_STAGED, windows.stop - first)
        _stage_rows(rows, first, size, windows, baseline, stage)
        passed = 2 * (first - windows.start) if windows.on_lattice else len(tangents)
        _apply_kernel(stage, size, window, power, tangents[passed:], sums)
        _add_powers(stage, size, degree, sums)
