"""Finding which of some adjacent intervals each x lies in, with hardly any search."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, Indices, Order, compiled, inlined
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.simd import (
    item,
    larger,
    load_part,
    nearest,
    put,
    scratch,
    smaller,
    store_indices,
)
from fastsmooth._engine.vector_type import LANES
from fastsmooth._engine.windows import first_from

SLOTS_BLOCK = 256
_SLOTS_EACH, _CACHED_SLOTS = 128, 1 << 13  # the hint is then right for 99% of uniform x


class Intervals(NamedTuple):
    """Interval k holds x up to uppers[k]; the first also holds NaN, and the last has no end.

    Equal slots over the other ends each hint at the first interval that reaches into them.
    """

    uppers: Floats
    low: float
    per_x: float
    hints: Order


@inlined
def set_slots(intervals: Intervals, x: Floats, start: int, slots: Indices) -> int:
    """For a block of x from `start` on. Returns where it stops."""
    stop = min(start + SLOTS_BLOCK, len(x))
    for i in range(start, stop, LANES):
        slot = nearest((load_part(x, i, stop, 0.0) - intervals.low) * intervals.per_x)
        store_indices(slots, i - start, smaller(larger(slot, 0.0), len(intervals.hints) - 1))
    return stop


@inlined
def interval_of(intervals: Intervals, slot: int, x: float) -> int:
    hint, uppers = item(intervals.hints, slot), intervals.uppers
    return first_from(uppers, hint + 1, len(uppers), x) if item(uppers, hint) < x else int(hint)


@compiled
def _set_hints(intervals: Intervals) -> None:
    slots, ends, slot = scratch(SLOTS_BLOCK, np.int64), intervals.uppers[:-1], 0
    for start in range(0, len(ends), SLOTS_BLOCK):
        for k in range(start, set_slots(intervals, ends, start, slots)):
            for reached in range(slot, item(slots, k - start) + 1):
                put(intervals.hints, reached, k)
            slot = max(slot, item(slots, k - start) + 1)
    for reached in range(slot, len(intervals.hints)):
        put(intervals.hints, reached, len(ends))


def intervals_to(uppers: Floats, slots: int) -> Intervals:
    low = uppers.item(0)
    per_x = min(slots / (uppers.item(-2) - low or 1), 1e300)
    intervals = Intervals(read_only(uppers), low, per_x, np.empty(slots + 1, np.uint32))
    _set_hints(intervals)
    return intervals


def slots_for(intervals: int, points: int) -> int:
    """As many as repay setting them up, and stay in cache if the intervals themselves do."""
    return max(min(_SLOTS_EACH * intervals, _CACHED_SLOTS, 4 * points), min(2 * intervals, points))
