"""Finding which of some adjacent intervals each x lies in, with hardly any search.

If the intervals are equal, arithmetic gives the answer. Otherwise their range is cut into many
equal slots, and a table gives each slot's interval. Only an x whose slot holds the end of an
interval needs a binary search, among the ends in that slot.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, Numbers, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import (
    bit_length,
    every,
    greatest,
    item,
    larger,
    load,
    load_part,
    magnitude,
    nearest,
    prefetch,
    put,
    scratch,
    smaller,
    splat,
    store_numbers,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import EPS

BLOCK = 256  # This many values are located at a time, with their scratch on the stack.
_SLOTS_EACH = 128  # With this many slots per interval, only 1% of uniform x need a search.
_CACHED_SLOTS = 1 << 13  # The hints of this many slots stay in cache.
_MOST_DRIFT = 1e-4  # With more, arithmetic would fail for over one block in twenty.


class Intervals(NamedTuple):
    """Interval k is uppers[k − 1] < x ≤ uppers[k]. The first also holds NaN."""

    uppers: Floats
    low: float  # where the first slot starts
    per_x: float  # slots per unit of x
    hints: Numbers  # for each slot: k if it is inside interval k, or ~k if its first end is k's
    drift: float = (
        math.inf
    )  # the farthest that an end is from its place if all were equal, in widths
    crowd: int = 0  # the most ends in one slot


@inlined
def _set_slots(intervals: Intervals, x: Floats, slots: Numbers) -> None:
    """Set the slot of each x. An x beyond the slots takes the nearest, and NaN the first."""
    for i in range(0, len(x), LANES):
        prefetch(x, i + BLOCK)
        slot = (load_part(x, i, len(x), 0.0) - intervals.low) * intervals.per_x
        store_numbers(slots, i, smaller(larger(slot, 0.0), len(intervals.hints) - 1))


@inlined
def _per_width(intervals: Intervals) -> float:
    """The reciprocal of the mean width of the inner intervals: all but the first and last."""
    return intervals.per_x / (len(intervals.hints) - 1) * (len(intervals.uppers) - 2)


@inlined
def _locate_evenly(intervals: Intervals, x: Floats, found: Numbers) -> bool:
    """Locate a whole block as if the inner intervals were equal, and return whether that is sure.

    It is not if any x lies outside those intervals, or within the drift of an end.
    """
    per_width, last, farthest = _per_width(intervals), len(intervals.uppers) - 2, splat(0.0)
    for i in range(0, BLOCK, LANES):
        prefetch(x, i + BLOCK)
        place = larger((load(x, i) - intervals.low) * per_width + 0.5, 0.0)
        interval = smaller(larger(nearest(place), 1.0), last)
        farthest = larger(magnitude(place - interval), farthest)
        store_numbers(found, i, interval)
    return bool(greatest(farthest) < 0.5 - intervals.drift)


@helper
def locate_block(intervals: Intervals, x: Floats, found: Numbers) -> None:
    """Set `found` to the interval of each x, for up to BLOCK values."""
    if len(x) == BLOCK and intervals.drift < _MOST_DRIFT and _locate_evenly(intervals, x, found):
        return
    slots, uppers = scratch(BLOCK, np.int32), intervals.uppers
    _set_slots(intervals, x, slots)
    unsure, count = slots, 0  # The list of x that need a search overwrites the slots already read.
    for i in range(len(x)):
        hint = item(intervals.hints, item(slots, i))
        put(found, i, hint ^ (hint >> 31))  # k, from either k or ~k
        put(unsure, count, i)
        count += hint < 0
    # The binary searches take one step each in turn, so no step waits for another or for a branch.
    for power in range(bit_length(intervals.crowd) - 1, -1, -1):
        for j in range(count):
            i = item(unsure, j)
            tried = min(item(found, i) + (1 << power), len(uppers)) - 1
            put(found, i, item(found, i) + ((item(uppers, tried) < item(x, i)) << power))


@compiled
def _locate(intervals: Intervals, x: Floats, found: Numbers) -> None:
    for start in range(0, len(x), BLOCK):
        locate_block(intervals, x[start : start + BLOCK], found[start:])


def locate(intervals: Intervals, x: Floats) -> Numbers:
    """Return the interval of each x."""
    found = np.empty(len(x), np.int32)
    _locate(intervals, x, found)
    return found


@compiled
def _set_hints(intervals: Intervals) -> tuple[float, int]:
    """Fill in the hints, and return the drift and the crowd."""
    drift, crowd, ends_in_slot, per_width = 0.0, 0, 0, _per_width(intervals)
    slots, filled = scratch(BLOCK, np.int32), 0
    ends, hints = intervals.uppers[:-1], intervals.hints
    for start in range(0, len(ends), BLOCK):
        _set_slots(intervals, ends[start : start + BLOCK], slots)
        for k in range(start, min(start + BLOCK, len(ends))):
            end_slot = item(slots, k - start)
            for slot in range(filled, end_slot + 1):
                put(hints, slot, k if slot < end_slot else ~k)
            ends_in_slot = ends_in_slot + 1 if end_slot < filled else 1
            filled, crowd = end_slot + 1, max(crowd, ends_in_slot)
            drift = max(drift, abs((item(ends, k) - intervals.low) * per_width - k))
    for slot in range(filled, len(hints)):
        put(hints, slot, len(ends))
    return drift + 4 * EPS * len(ends), crowd  # The drift allows for its own rounding.


def intervals_to(uppers: Floats, slots: int) -> Intervals:
    """Make the intervals with these upper ends, which are in order and finish with infinity."""
    low, high = uppers.item(0), uppers.item(-2)
    if math.isinf(low) or math.isinf(high):  # The slots cover only the finite ends.
        finite = uppers[np.isfinite(uppers)].tolist() or [0.0]
        low, high = finite[0], finite[-1]
    per_x = min(slots / (high - low or 1), 1e300)
    intervals = Intervals(read_only(uppers), low, per_x, np.empty(slots + 1, np.int32))
    drift, crowd = _set_hints(intervals)
    return Intervals(intervals.uppers, low, per_x, intervals.hints, drift, crowd)


def slots_for(intervals: int, points: int) -> int:
    """Choose how many slots to use for locating that many points among that many intervals."""
    # Each slot costs a write, so a few points do not repay many slots.
    ample = min(_SLOTS_EACH * intervals, _CACHED_SLOTS, 4 * points)
    return max(ample, min(2 * intervals, points))


@compiled
def _interpolate(values: Floats, intervals: Intervals, points: Floats, out: OutFloats) -> None:
    found, places = scratch(BLOCK, np.int32), intervals.uppers
    for start in range(0, len(points), BLOCK):
        locate_block(intervals, points[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(points))):
            k = item(found, i - start)
            j = max(k - 1, 0)
            back = (item(places, k) - item(points, i)) / (item(places, k) - item(places, j))
            change = (item(values, j) - item(values, k)) * back if 0 < back <= 1 else 0.0
            put(out, i, item(values, k) + change)


def interpolate(points: Floats, places: Floats, values: Floats, out: OutFloats) -> None:
    """Interpolate linearly within the increasing places. `np.interp` is slow on unsorted points."""
    intervals = intervals_to(np.append(places, np.inf), slots_for(len(places), len(points)))
    padded = np.append(values, np.nan)
    run(lambda s: _interpolate(padded, intervals, points[s], out[s]), stream_spans(len(points)))


@compiled
def _list_outside(x: Floats, low: float, high: float, found: Indices) -> int:
    count = 0
    for i in range(0, len(x), LANES):
        prefetch(x, i + BLOCK)
        values = load_part(x, i, len(x), low)
        if not every(larger(low - values, values - high) <= 0.0):
            for k in range(i, min(i + LANES, len(x))):
                put(found, count, k)
                count += not low <= item(x, k) <= high
    return count


def indices_outside(x: Floats, low: float, high: float) -> Indices:
    """Return the places of the x that are not from low to high. It is quickest if they are few."""
    found = np.empty(len(x), np.int64)
    return found[: _list_outside(x, low, high, found)].copy()
