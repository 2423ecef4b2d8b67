"""Finding which of some adjacent intervals each x lies in, with hardly any search."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, Indices, Numbers, compiled, helper, inlined
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.simd import (
    item,
    larger,
    load_part,
    nearest,
    prefetch,
    put,
    scratch,
    smaller,
    store_indices,
)
from fastsmooth._engine.vector_type import LANES
from fastsmooth._engine.windows import first_from

BLOCK = 256
_SLOTS_EACH, _CACHED_SLOTS = 128, 1 << 13  # then only 1% of uniform x need a search


class Intervals(NamedTuple):
    """Interval k holds x up to uppers[k]; the first also holds NaN, and the last has no end.

    Equal slots over the other ends each have a hint: k if the slot lies inside interval k, and ~k
    if it holds the end of that interval, and perhaps of later ones.
    """

    uppers: Floats
    low: float
    per_x: float
    hints: Numbers


@inlined
def _set_slots(intervals: Intervals, x: Floats, slots: Indices) -> None:
    for i in range(0, len(x), LANES):
        prefetch(x, i + BLOCK)
        slot = nearest((load_part(x, i, len(x), 0.0) - intervals.low) * intervals.per_x)
        store_indices(slots, i, smaller(larger(slot, 0.0), len(intervals.hints) - 1))


@helper
def locate_block(intervals: Intervals, x: Floats, found: Numbers) -> None:
    """For up to BLOCK values."""
    slots, uppers = scratch(BLOCK, np.int64), intervals.uppers
    _set_slots(intervals, x, slots)
    for i in range(len(x)):
        hint = item(intervals.hints, item(slots, i))
        put(found, i, hint if hint >= 0 else first_from(uppers, ~hint, len(uppers), item(x, i)))


@compiled
def _set_hints(intervals: Intervals) -> None:
    slots, ends, hints, done = scratch(BLOCK, np.int64), intervals.uppers[:-1], intervals.hints, 0
    for start in range(0, len(ends), BLOCK):
        _set_slots(intervals, ends[start : start + BLOCK], slots)
        for k in range(start, min(start + BLOCK, len(ends))):
            last = item(slots, k - start)
            for slot in range(done, last + 1):
                put(hints, slot, k if slot < last else ~k)
            done = last + 1
    for slot in range(done, len(hints)):
        put(hints, slot, len(ends))


def intervals_to(uppers: Floats, slots: int) -> Intervals:
    low = uppers.item(0)
    per_x = min(slots / (uppers.item(-2) - low or 1), 1e300)
    intervals = Intervals(read_only(uppers), low, per_x, np.empty(slots + 1, np.int32))
    _set_hints(intervals)
    return intervals


def slots_for(intervals: int, points: int) -> int:
    """As many as repay setting them up, and stay in cache if the intervals themselves do."""
    return max(min(_SLOTS_EACH * intervals, _CACHED_SLOTS, 4 * points), min(2 * intervals, points))
