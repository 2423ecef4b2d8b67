"""Finding which of some adjacent intervals each x lies in, with hardly any search."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Floats, Numbers, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import (
    bit_length,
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

BLOCK = 256
_SLOTS_EACH, _CACHED_SLOTS = 128, 1 << 13  # then only 1% of uniform x need a search
_MOST_DRIFT = 1e-4  # with more, one block in twenty would be located twice


class Intervals(NamedTuple):
    """Interval k holds x up to uppers[k]; the first also holds NaN, and the last has no end.

    Equal slots over the other ends each have a hint: k if the slot lies inside interval k, and ~k
    if it holds the end of that interval, and perhaps of later ones.
    """

    uppers: Floats
    low: float
    per_x: float
    hints: Numbers
    drift: float = math.inf  # how far any end is from those of equal intervals, in their widths
    crowd: int = 0  # the most ends in one slot


@inlined
def _set_slots(intervals: Intervals, x: Floats, slots: Numbers) -> None:
    for i in range(0, len(x), LANES):
        prefetch(x, i + BLOCK)
        slot = (load_part(x, i, len(x), 0.0) - intervals.low) * intervals.per_x
        store_numbers(slots, i, smaller(larger(slot, 0.0), len(intervals.hints) - 1))


@inlined
def _per_width(intervals: Intervals) -> float:
    return intervals.per_x / (len(intervals.hints) - 1) * (len(intervals.uppers) - 2)


@inlined
def _locate_evenly(intervals: Intervals, x: Floats, found: Numbers) -> bool:
    """For a whole block, by arithmetic. Fails if an x is outside, or within the drift of an end."""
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
    """For up to BLOCK values."""
    if len(x) == BLOCK and intervals.drift < _MOST_DRIFT and _locate_evenly(intervals, x, found):
        return
    slots, uppers = scratch(BLOCK, np.int32), intervals.uppers
    _set_slots(intervals, x, slots)
    unsure, count = slots, 0
    for i in range(len(x)):
        hint = item(intervals.hints, item(slots, i))
        put(found, i, hint ^ hint >> 31)
        put(unsure, count, i)
        count += hint < 0
    # Binary searches, a step of each in turn: so no step waits for another, or for a branch.
    for power in range(bit_length(intervals.crowd) - 1, -1, -1):
        for j in range(count):
            i = item(unsure, j)
            probe = min(item(found, i) + (1 << power), len(uppers)) - 1
            put(found, i, item(found, i) + ((item(uppers, probe) < item(x, i)) << power))


@compiled
def _locate(intervals: Intervals, x: Floats, found: Numbers) -> None:
    for start in range(0, len(x), BLOCK):
        locate_block(intervals, x[start : start + BLOCK], found[start:])


def locate(intervals: Intervals, x: Floats) -> Numbers:
    """The interval of each x."""
    _locate(intervals, x, found := np.empty(len(x), np.int32))
    return found


@compiled
def _set_hints(intervals: Intervals) -> tuple[float, int]:
    """Returns the drift and the crowd."""
    drift, crowd, sharing, per_width = 0.0, 0, 0, _per_width(intervals)
    slots, ends, hints, done = scratch(BLOCK, np.int32), intervals.uppers[:-1], intervals.hints, 0
    for start in range(0, len(ends), BLOCK):
        _set_slots(intervals, ends[start : start + BLOCK], slots)
        for k in range(start, min(start + BLOCK, len(ends))):
            last = item(slots, k - start)
            for slot in range(done, last + 1):
                put(hints, slot, k if slot < last else ~k)
            sharing = sharing + 1 if last < done else 1
            done, crowd = last + 1, max(crowd, sharing)
            drift = max(drift, abs((item(ends, k) - intervals.low) * per_width - k))
    for slot in range(done, len(hints)):
        put(hints, slot, len(ends))
    return drift + 4 * EPS * len(ends), crowd


def intervals_to(uppers: Floats, slots: int) -> Intervals:
    low, high = uppers.item(0), uppers.item(-2)
    if math.isinf(low) or math.isinf(high):  # The slots cover only the finite ends.
        finite = uppers[np.isfinite(uppers)].tolist() or [0.0]
        low, high = finite[0], finite[-1]
    per_x = min(slots / (high - low or 1), 1e300)
    intervals = Intervals(read_only(uppers), low, per_x, np.empty(slots + 1, np.int32))
    return Intervals(*intervals[:-2], *_set_hints(intervals))


def slots_for(intervals: int, points: int) -> int:
    """As many as repay setting them up, and stay in cache if the intervals themselves do."""
    return max(min(_SLOTS_EACH * intervals, _CACHED_SLOTS, 4 * points), min(2 * intervals, points))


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
    """Linearly, for points within the increasing places. `np.interp` is slow out of order."""
    intervals = intervals_to(np.append(places, np.inf), slots_for(len(places), len(points)))
    padded = np.append(values, np.nan)
    run(lambda s: _interpolate(padded, intervals, points[s], out[s]), stream_spans(len(points)))
