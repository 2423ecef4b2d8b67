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
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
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

# A batch of this many points is solved together: enough for divisions to overlap, and few enough
# for the cache. Each step loops over the batch, so that it seldom tests the kernel or the degree.
# The steps pass on tables, in which entry k of the batch's point i is at k·_BATCH + i.
_BATCH = 32
_TABLE_SIZE = (MOST_TERMS + 1) * _BATCH
_PER_POINT = SYSTEM_SIZE // LANES  # The system of the eight points from i on is at i times this.
# A channel has the batch's systems, and then each point's s, stretch and factor on the σ_a².
_S, _STRETCH, _FACTOR, _SQUARED_SYSTEMS = (_BATCH * (_PER_POINT + k) for k in range(4))
_SYSTEMS_SIZE = 2 * _SQUARED_SYSTEMS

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
    Each point's series puts a further factor on the result: see `_set_positions`.
    """
    rounding = SWEEP_ROUNDING + SWEEP_DRIFT * math.sqrt(added)
    if plan.counted and a == 0:
        return rounding * added
    if not plan.gaussian:
        return float(rounding * item(totals, term_at(2 * a - plan.counted)))
    # The terms of exp(t·s) add up in size to at most 2 cosh(t·s). Those past the end of the series
    # add up to at most twice the first of them.
    kept, bound, power = plan.series_terms, 0.0, 1.0
    for k in steps(0, kept, 2):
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
    for q in steps(start, stop, LANES):
        store(notes, _ANCHOR + q, frame.anchor)
        store(notes, _CENTRE + q, frame.centre)
        store(notes, _BASELINE + q, frame.baseline)
        store(notes, _PER_X + q, per_x)
        store(notes, _EXTENT + q, extent)
    for a in steps(0, block.target.degree + 1, 1):
        sigma = math.nan  # With too few rows for the degree, the sums may not have been formed.
        if len(added) > block.target.degree:
            square = _squared_error_scale(totals, len(added), a, s * per_x, extent, block.plan)
            sigma = math.sqrt(square)
        for q in steps(start, stop, LANES):
            store(notes, _SIGMAS + a * _NOTE_SIZE + q, sigma)


@inlined
def _set_positions(block: Block, first: int, size: int, systems: OutFloats) -> None:
    """Set the batch's probes and error scales, and each point's s, stretch and factor."""
    notes, plan, stop = block.notes, block.plan, first + size
    for i in steps(0, size, LANES):
        q = first + i
        per_x, stretch = load(notes, _PER_X + q), splat(1.0)
        s = (load_part(block.points, q, stop, 0.0) - load(notes, _ANCHOR + q)) * per_x
        if is_present(block.bandwidths):
            stretch = 1.0 / (per_x * load_part(block.bandwidths, q, stop, 1.0))
        store(systems, _S + i, s)
        store(systems, _STRETCH + i, stretch)
        set_power_probe(systems[i * _PER_POINT :], s, per_x, block.target)
        # A polynomial K's terms add up in size to at most (1 + (|t| + |s|)^inner)^outer.
        reach = (load(notes, _EXTENT + q) + magnitude(s)) * stretch
        store(systems, _FACTOR + i, raised(1.0 + raised(reach, plan.inner), plan.outer))
        for a in steps(0, block.target.degree + 1, 1):
            sigma = load(notes, _SIGMAS + a * _NOTE_SIZE + q)
            store(systems, i * _PER_POINT + ERROR_SCALE + a * LANES, sigma)


@inlined
def _set_gaussian_series(
    block: Block, first: int, size: int, series: OutFloats, systems: OutFloats
) -> None:
    """Set the batch's c_k, and c_0 as its factors.

    The weights hold the Gaussian about the centre. For a point s past the centre and an anchor
    `offset` past it, what is left is exp(s·(t + offset) − s²/2).
    """
    for i in steps(0, size, LANES):
        q, notes = first + i, block.notes
        centre, per_x = load(notes, _CENTRE + q), load(notes, _PER_X + q)
        s = (load_part(block.points, q, first + size, 0.0) - centre) * per_x
        term = exp(s * ((load(notes, _ANCHOR + q) - centre) * per_x - 0.5 * s))
        store(systems, _FACTOR + i, term)
        for k in steps(0, block.plan.series_terms, 1):
            store(series, k * _BATCH + i, term * item(INVERSE_FACTORIALS, k))
            term *= s


@inlined
def _set_polynomial_series(
    block: Block, size: int, top: int, systems: Floats, series: OutFloats
) -> None:
    """Set the batch's c_k for the part whose highest power of u is `top`."""
    for drop in steps(0, top + 1, block.plan.inner * (len(block.edges) - 1)):
        m = top - drop  # Expand u^m = (stretch·(t − s))^m.
        for i in steps(0, size, LANES):
            s, power = load(systems, _S + i), splat(1.0)
            if is_present(block.bandwidths):
                power = raised(load(systems, _STRETCH + i), m)
            for j in steps(0, m + 1, 1):
                term, at = power * item(block.tables, j * TABLE_WIDTH + m - j), (m - j) * _BATCH + i
                store(series, at, term + load(series, at) if drop else term)
                power *= s


@inlined
def _set_power_sums(
    block: Block, first: int, size: int, part: int, count: int, w: OutFloats, wy: OutFloats
) -> None:
    """Set the batch's tables of Σ w t^k and Σ w y t^k, for a part with `count` c_k."""
    plan, edges, width = block.plan, block.edges, block.edges.shape[1]
    for j in steps(0, _quartets_for(count, block.target.degree, plan.counted), 1):
        slab = (part * plan.quartets + j) * SLAB
        for i in steps(0, size, LANES):
            terms = load_columns(block.slabs, slab + (first + i) * LANES)
            for k in range(TERMS):
                store(w, (j * TERMS + k + plan.counted) * _BATCH + i, terms[k])
                store(wy, (j * TERMS + k) * _BATCH + i, terms[TERMS + k])
    if plan.counted:  # Σ w is the number of rows, which the edges give.
        for i in steps(0, size, LANES):
            column = 1 + first + i
            left = load_indices(edges, column)
            rows = load_indices(edges, (len(edges) - 1) * width + column) - left
            store(w, i, rows - 2 * (load_indices(edges, width + column) - left) if part else rows)


@inlined
def _add_local_sums(
    block: Block, first: int, size: int, part: int, count: int, series: Floats, systems: OutFloats
) -> None:
    """Add one part's share of Σ w K t^j and Σ w K y t^j, each as Σ c_k times power sum j + k."""
    w_sums, wy_sums = scratch(_TABLE_SIZE, np.float64), scratch(_TABLE_SIZE, np.float64)
    _set_power_sums(block, first, size, part, count, w_sums, wy_sums)
    for a in steps(0, block.target.degree + 1, 1):
        even, odd = 2 * a, max(2 * a - 1, 0)  # Each degree brings two more entries of G.
        for i in steps(0, size, LANES):
            sum_even = sum_odd = response = splat(0.0)
            for k in steps(i, count * _BATCH, _BATCH):
                sum_even += load(series, k) * load(w_sums, even * _BATCH + k)
                sum_odd += load(series, k) * load(w_sums, odd * _BATCH + k)
                response += load(series, k) * load(wy_sums, a * _BATCH + k)
            at = i * _PER_POINT
            if part:
                sum_even += load(systems, at + GRAM + even * LANES)
                sum_odd += load(systems, at + GRAM + odd * LANES)
                response += load(systems, at + RESPONSE + a * LANES)
            store(systems, at + GRAM + even * LANES, sum_even)
            store(systems, at + GRAM + odd * LANES, sum_odd)
            store(systems, at + RESPONSE + a * LANES, response)


@inlined
def _set_systems(block: Block, first: int, size: int, systems: OutFloats) -> None:
    """Set one channel's systems for the batch of `size` points from `first` on."""
    series, plan = scratch(_TABLE_SIZE, np.float64), block.plan
    _set_positions(block, first, size, systems)
    for part in steps(0, len(block.edges) - 1, 1):
        top = plan.series_terms - 1
        if plan.gaussian:
            _set_gaussian_series(block, first, size, series, systems)
        else:
            top -= plan.inner * ((top & 1) != part)  # the highest power of this part's parity
            _set_polynomial_series(block, size, top, systems, series)
        _add_local_sums(block, first, size, part, top + 1, series, systems)


@inlined
def _doubt(block: Block, first: int, i: int, systems: OutFloats) -> Vector:
    """The whole doubt of the batch's solved system at i. This also sets its variance, if wanted."""
    plan, target, q, at = block.plan, block.target, first + i, i * _PER_POINT
    doubt = load(systems, at + DOUBT) * load(systems, _FACTOR + i)
    if not plan.counted:
        reach = smaller(load(block.notes, _EXTENT + q), 1.0)
        excess = lopsidedness(systems[at:], target, reach, load(block.notes, _PER_X + q))
        doubt *= larger(1.0, excess * (1 / _USUAL_LOPSIDEDNESS))
    if target.last == VARIANCE:
        squares, stretch = systems[_SQUARED_SYSTEMS + at :], block.squared_plan.per_x / plan.per_x
        added = set_variance(systems[at:], squares, POWERS, target.degree, stretch, target)
        doubt += added * load(systems, _SQUARED_SYSTEMS + _FACTOR + i)
    return doubt


@helper
def solve_block(block: Block, values: OutFloats, stride: int) -> bool:
    """Set the block's outputs, `stride` apart in `values`, with NaN at the doubted points.

    Returns whether every point's first output is finite.
    """
    systems, doubts = scratch(_SYSTEMS_SIZE, np.float64), scratch(_BATCH, np.float64)
    missing, stop, target = splat(0.0), len(block.points), block.target
    for first in steps(0, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for channel in steps(0, channels(target), 1):
            own_systems = systems[channel * _SQUARED_SYSTEMS :]
            _set_systems(in_channel(block, channel), first, size, own_systems)
        solve(systems, (size + LANES - 1) // LANES, POWERS, target.degree)
        for i in steps(0, size, LANES):
            store(doubts, i, _doubt(block, first, i, systems))
        for output in steps(target.first, target.last + 1, 1):
            at = (output - target.first) * stride
            for i in steps(0, size, LANES):
                value = load(systems, i * _PER_POINT + VALUE + output * LANES)
                if adds_baseline(target, output):
                    value += load(block.notes, _BASELINE + first + i)
                value = where(load(doubts, i) <= DOUBT_LIMIT, value, math.nan)
                store_part(values, at + first + i, at + stop, value)
    for q in steps(0, stop, LANES):
        missing += 0.0 * load_part(values, q, stop, 0.0)  # 0 times NaN or infinity is NaN.
    return bool(every(missing <= 0.0))
