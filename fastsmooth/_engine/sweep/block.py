"""The sweep's last step, from the power sums of a block of points to their values.

With t = X − anchor and s = x − anchor in units of h, the kernel is a series Σ c_k(s) t^k, so every
local sum is a combination of the window's power sums. The series is exact for a polynomial kernel.
For the Gaussian it is that of exp(t·s). A point with its own bandwidth stretches t and s alike.

A kernel with a kink has two parts. Part 0, its even powers of u, applies to the window's sums.
Part 1, its odd powers of |u|, applies to the sums right of the kink less those left of it.

Channel 0 is the sums under K. A variance also needs channel 1, the sums under K². In each array
that has both, channel 1 starts at an offset named _SQUARED_….
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import BASIS, VARIANCE, Target, channels
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    item,
    larger,
    load,
    load_columns,
    load_indices,
    load_part,
    magnitude,
    scratch,
    smaller,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import (
    INVERSE_FACTORIALS,
    MOST_TERMS,
    TABLE_SIZE,
    TABLE_WIDTH,
    exp,
    raised,
)
from fastsmooth._engine.solving.power_sums import TERMS, term_at
from fastsmooth._engine.solving.solver import (
    DOUBT,
    ERROR_SCALE,
    GRAM,
    POWERS,
    RESPONSE,
    SYSTEM_SIZE,
    VALUE,
    adds_baseline,
    lopsidedness,
    set_power_probe,
    set_variance,
    solve,
)
from fastsmooth._engine.sweep.running_sums import SLAB, Frame
from fastsmooth._engine.tolerances import DOUBT_LIMIT, SWEEP_DRIFT, SWEEP_ROUNDING
from fastsmooth._engine.windows.edges import BLOCK

_USUAL_LOPSIDEDNESS = 8  # SWEEP_ROUNDING allows for this, the worst of an ordinary window.

_BATCH = 32  # points solved together: enough for divisions to overlap, and few enough for the cache
_SQUARED_SYSTEMS = _BATCH // LANES * SYSTEM_SIZE
_SYSTEMS_SIZE, _SCALES_SIZE = 2 * _SQUARED_SYSTEMS, 2 * _BATCH
_POWERS_SIZE = (MOST_TERMS + 1) * LANES

# The notes say how each point's sums were formed: its frame, the greatest |t| summed, and each σ_a.
# A note has an entry for each point of the block, and room for a vector to run past the end.
_NOTE_SIZE = BLOCK + LANES
_ANCHOR, _CENTRE, _BASELINE, _PER_X, _EXTENT, _SIGMAS = (k * _NOTE_SIZE for k in range(6))
_SQUARED_NOTES = _SIGMAS + BASIS * _NOTE_SIZE
NOTES_SIZE = 2 * _SQUARED_NOTES

# K has one part of up to MOST_TERMS terms, or two of half as many. K² may need twice that room.
_SQUARED_SLABS = MOST_TERMS // TERMS * SLAB


class Plan(NamedTuple):
    """How a kernel is swept at some degree."""

    per_x: float  # 1/h
    segment_width: float  # in units of x
    gaussian: bool
    inner: int  # as in `Window`
    outer: int
    counted: bool  # as in `Frame`
    series_terms: int  # how many c_k there are
    quartets: int  # how many quartets of power sums those need


class Block(NamedTuple):
    """Up to BLOCK points. Point q has column q + 1 of the edges, and quartet q of each slab."""

    points: Floats
    bandwidths: Floats  # optional
    edges: IndexTable
    slabs: OutFloats  # one for each quartet of each part
    notes: OutFloats
    tables: Floats  # from `tables_about_centre`
    plan: Plan
    squared_plan: Plan
    target: Target


def slabs_size(target: Target) -> int:
    return _SQUARED_SLABS * (3 if target.last == VARIANCE else 1)


def quartets_for(series_terms: int, degree: int, counted: bool) -> int:
    """How many quartets hold the series times t^(2·degree) for w, and times t^degree for w·y."""
    return (series_terms + max(2 * degree - counted, degree) + TERMS - 1) // TERMS


_quartets_for = inlined(quartets_for)


@inlined
def in_channel(block: Block, channel: int) -> Block:
    """The block with this channel's slabs, notes, tables and plan in first place."""
    return Block(
        block.points,
        block.bandwidths,
        block.edges,
        block.slabs[channel * _SQUARED_SLABS :],
        block.notes[channel * _SQUARED_NOTES :],
        block.tables[channel * TABLE_SIZE :],
        block.squared_plan if channel else block.plan,
        block.squared_plan,
        block.target,
    )


@inlined
def _squared_error_scale(
    totals: Floats, added: int, a: int, s: float, extent: float, plan: Plan
) -> float:
    """σ_a², from the `totals` of all the rows added in the segment, whether dropped since or not.

    `s` is the points' greatest distance from the centre, and `extent` is the rows' greatest |t|.
    Each point's series puts a further factor on the result: see `_set_system`.
    """
    rounding = SWEEP_ROUNDING + SWEEP_DRIFT * math.sqrt(added)
    if plan.counted and a == 0:
        return rounding * added
    if not plan.gaussian:
        return float(rounding * item(totals, term_at(2 * a - plan.counted)))
    # The terms of exp(t·s) add up in size to at most 2 cosh(t·s). Those past the end of the series
    # add up to at most twice the first of them.
    kept, bound, power = plan.series_terms, 0.0, 1.0
    for k in range(0, kept, 2):
        bound += item(totals, term_at(2 * a + k)) * power * item(INVERSE_FACTORIALS, k)
        power *= s * s
    truncated = item(totals, term_at(2 * a + kept - 2)) * extent * extent * power
    return float(2 * (rounding * bound + truncated * item(INVERSE_FACTORIALS, kept)))


@inlined
def take_notes(
    block: Block, start: int, stop: int, frame: Frame, added: Floats, totals: Floats
) -> None:
    """Note the frame and the error scales of points start:stop, which lie in one segment.

    `added` is the x of the rows that the segment has added so far, and `totals` is their sums.
    """
    notes, per_x, extent = block.notes, frame.per_x, 0.0
    if len(added):
        lowest, highest = item(added, 0), item(added, len(added) - 1)
        extent = max(frame.anchor - lowest, highest - frame.anchor) * per_x
    s = max(frame.centre - item(block.points, start), item(block.points, stop - 1) - frame.centre)
    for q in range(start, stop, LANES):
        store(notes, _ANCHOR + q, frame.anchor)
        store(notes, _CENTRE + q, frame.centre)
        store(notes, _BASELINE + q, frame.baseline)
        store(notes, _PER_X + q, per_x)
        store(notes, _EXTENT + q, extent)
    for a in range(block.target.degree + 1):
        sigma = math.nan  # With too few rows for the degree, the sums may not have been formed.
        if len(added) > block.target.degree:
            square = _squared_error_scale(totals, len(added), a, s * per_x, extent, block.plan)
            sigma = math.sqrt(square)
        for q in range(start, stop, LANES):
            store(notes, _SIGMAS + a * _NOTE_SIZE + q, sigma)


@inlined
def _set_gaussian_series(s: Vector, offset: Vector, count: int, series: OutFloats) -> Vector:
    """Set the c_k, for points s past the centre and an anchor `offset` past it, and return c_0.

    The weights hold the Gaussian about the centre. What is left is exp(s·(t + offset) − s²/2).
    """
    term = first = exp(s * (offset - 0.5 * s))
    for k in range(count):
        store(series, k * LANES, term * item(INVERSE_FACTORIALS, k))
        term *= s
    return first


@inlined
def _set_polynomial_series(
    block: Block, s: Vector, stretch: Vector, top: int, series: OutFloats
) -> None:
    """Set the c_k of the part whose highest power of u is `top`, for points s past the anchor."""
    parts = len(block.edges) - 1
    for m in range(top, -1, -block.plan.inner * parts):  # Expand each u^m = (stretch·(t − s))^m.
        power = raised(stretch, m if is_present(block.bandwidths) else 0)
        for k in range(m, -1, -1):
            term = power * item(block.tables, (m - k) * TABLE_WIDTH + k)
            if m == top:
                store(series, k * LANES, term)
            else:
                accumulate(series, k * LANES, term)
            power *= s


@inlined
def _add_local_sums(
    block: Block, q: int, part: int, count: int, series: Floats, system: OutFloats
) -> None:
    """Add one part's share of Σ w K t^j and Σ w K y t^j, each as Σ c_k times power sum j + k."""
    w_sums, wy_sums = scratch(_POWERS_SIZE, np.float64), scratch(_POWERS_SIZE, np.float64)
    plan, edges, degree = block.plan, block.edges, block.target.degree
    for j in range(_quartets_for(count, degree, plan.counted)):
        terms = load_columns(block.slabs, (part * plan.quartets + j) * SLAB + q * LANES)
        for k in range(TERMS):
            store(w_sums, (j * TERMS + k + plan.counted) * LANES, terms[k])
            store(wy_sums, (j * TERMS + k) * LANES, terms[TERMS + k])
    if plan.counted:  # Σ w is the number of rows, which the edges give.
        left, width = load_indices(edges, 1 + q), edges.shape[1]
        rows = load_indices(edges, (len(edges) - 1) * width + 1 + q) - left
        store(w_sums, 0, rows - 2 * (load_indices(edges, width + 1 + q) - left) if part else rows)
    for a in range(0, (degree + 1) * LANES, LANES):
        even, odd = 2 * a, max(2 * a - LANES, 0)  # Each degree brings two more entries of G.
        sum_even = sum_odd = response = splat(0.0)
        for k in range(0, count * LANES, LANES):
            sum_even += load(series, k) * load(w_sums, even + k)
            sum_odd += load(series, k) * load(w_sums, odd + k)
            response += load(series, k) * load(wy_sums, a + k)
        if part:
            sum_even += load(system, GRAM + even)
            sum_odd += load(system, GRAM + odd)
            response += load(system, RESPONSE + a)
        store(system, GRAM + even, sum_even)
        store(system, GRAM + odd, sum_odd)
        store(system, RESPONSE + a, response)


@inlined
def _set_system(block: Block, q: int, system: OutFloats) -> Vector:
    """Set the system of the eight points from q on. Returns their series' factor on the σ_a²."""
    series, notes, plan = scratch(_POWERS_SIZE, np.float64), block.notes, block.plan
    x, anchor = load_part(block.points, q, len(block.points), 0.0), load(notes, _ANCHOR + q)
    per_x, stretch = load(notes, _PER_X + q), splat(1.0)
    s, scale, parts = (x - anchor) * per_x, splat(0.0), len(block.edges) - 1
    if is_present(block.bandwidths):
        stretch = 1.0 / (per_x * load_part(block.bandwidths, q, len(block.points), 1.0))
    for part in range(parts):
        top = plan.series_terms - 1
        if plan.gaussian:
            centre = load(notes, _CENTRE + q)
            past, offset = (x - centre) * per_x, (anchor - centre) * per_x
            scale = _set_gaussian_series(past, offset, plan.series_terms, series)
        else:
            top -= plan.inner * ((top & 1) != part)  # the highest power of this part's parity
            _set_polynomial_series(block, s, stretch, top, series)
        _add_local_sums(block, q, part, top + 1, series, system)
    if not plan.gaussian:  # K's terms add up in size to at most (1 + (|t| + |s|)^inner)^outer.
        reach = (load(notes, _EXTENT + q) + magnitude(s)) * stretch
        scale = raised(1.0 + raised(reach, plan.inner), plan.outer)
    set_power_probe(system, s, per_x, block.target)
    for a in range(BASIS):
        if a <= block.target.degree:
            store(system, ERROR_SCALE + a * LANES, load(notes, _SIGMAS + a * _NOTE_SIZE + q))
    return scale


@inlined
def _doubt(block: Block, q: int, system: OutFloats, scales: Floats) -> Vector:
    """The whole doubt of a solved system. This also sets its variance, if that is wanted.

    `system` and `scales` run on to those of channel 1. The scales are from `_set_system`.
    """
    doubt, plan, target = load(system, DOUBT) * load(scales, 0), block.plan, block.target
    if not plan.counted:
        reach = smaller(load(block.notes, _EXTENT + q), 1.0)
        excess = lopsidedness(system, target, reach, load(block.notes, _PER_X + q))
        doubt *= larger(1.0, excess * (1 / _USUAL_LOPSIDEDNESS))
    if target.last == VARIANCE:
        squares, stretch = system[_SQUARED_SYSTEMS:], block.squared_plan.per_x / plan.per_x
        added = set_variance(system, squares, POWERS, target.degree, stretch, target)
        doubt += added * load(scales, _BATCH)
    return doubt


@helper
def solve_block(block: Block, values: OutFloats, stride: int) -> bool:
    """Set the block's outputs, `stride` apart in `values`, with NaN at the doubted points.

    Returns whether every point's first output is finite.
    """
    systems, scales = scratch(_SYSTEMS_SIZE, np.float64), scratch(_SCALES_SIZE, np.float64)
    missing, size, target = splat(0.0), len(block.points), block.target
    for first in range(0, size, _BATCH):
        count = (min(_BATCH, size - first) + LANES - 1) // LANES
        for channel in range(channels(target)):
            channel_block = in_channel(block, channel)
            for k in range(count):
                system = systems[channel * _SQUARED_SYSTEMS + k * SYSTEM_SIZE :]
                scale = _set_system(channel_block, first + k * LANES, system)
                store(scales, channel * _BATCH + k * LANES, scale)
        solve(systems, count, POWERS, target.degree)
        for k in range(count):
            q, system = first + k * LANES, systems[k * SYSTEM_SIZE :]
            trusted = _doubt(block, q, system, scales[k * LANES :]) <= DOUBT_LIMIT
            for output in range(target.first, target.last + 1):
                value, at = load(system, VALUE + output * LANES), (output - target.first) * stride
                if adds_baseline(target, output):
                    value += load(block.notes, _BASELINE + q)
                store_part(values, at + q, at + size, where(trusted, value, math.nan))
            missing += 0.0 * load_part(values, q, size, 0.0)  # 0 times NaN or infinity is NaN.
    return bool(every(missing <= 0.0))
