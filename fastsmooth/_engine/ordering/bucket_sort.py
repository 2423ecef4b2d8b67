"""Sorting a bucket of rows that fits in cache.

Between close quantiles x is nearly always close to uniform. So a counting sort into as many equal
slots as there are rows leaves little for an insertion sort to do. Where x is too uneven for that,
NumPy's sort takes over.
"""

from itertools import pairwise

import numpy as np

from fastsmooth._engine.arrays.surveys import survey, survey_span
from fastsmooth._engine.runtime.array_types import Floats, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put

_MOVES_PER_ROW = 4  # Insertion sort gives up beyond this, so its cost stays linear.
_MOST_ROWS = 1 << 19  # A longer bucket is mostly ties, and not worth the scratch.


@inlined
def _counting_sort(x: Floats, slots: Order, places: Order, keys: OutFloats, order: Order) -> None:
    """Nearly sort x into `keys`, such that keys = x[order]. `slots` and `places` are scratch."""
    low, high, _, _, _ = survey_span(x)
    count = len(x)
    per_x = (count - 1) / (high - low)
    if not 0 < per_x < np.inf:
        low, per_x = 0.0, 0.0
    for k in range(count):
        put(places, k, 0)
    for i in range(len(x)):
        offset = (item(x, i) - low) * per_x
        put(slots, i, np.int32(offset if offset > 0 else 0.0))  # NaN goes to the first slot.
    for i in range(len(x)):
        put(places, item(slots, i), item(places, item(slots, i)) + 1)
    before = 0
    for k in range(count):
        size = item(places, k)
        put(places, k, before)
        before += size
    for i in range(len(x)):
        place = item(places, item(slots, i))
        put(places, item(slots, i), place + 1)
        put(order, place, i)
    # One pass of bubble sort settles every slot of two rows. It carries the row of the highest key
    # so far, and needs no branch: XOR with `swap` exchanges the two rows if the new key is lower.
    held = np.int64(item(order, 0))
    highest = item(x, held)
    for i in range(1, len(x)):
        row = np.int64(item(order, i))
        key = item(x, row)
        swap = (held ^ row) & -np.int64(key < highest)
        put(order, i - 1, held ^ swap)
        put(keys, i - 1, key if key < highest else highest)
        held, highest = row ^ swap, key if key > highest else highest
    put(order, len(x) - 1, held)
    put(keys, len(x) - 1, highest)


@inlined
def _insertion_sort(keys: OutFloats, order: Order) -> bool:
    """Finish sorting `keys`, with `order` alongside. Returns False if that takes too many moves."""
    moves_left = _MOVES_PER_ROW * len(order)
    for i in range(1, len(order)):
        key = item(keys, i)
        if key < item(keys, i - 1):
            row, j = item(order, i), i
            while j > 0 and key < item(keys, j - 1):
                put(keys, j, item(keys, j - 1))
                put(order, j, item(order, j - 1))
                j -= 1
            put(keys, j, key)
            put(order, j, row)
            moves_left -= i - j
            if moves_left < 0:
                return False
    return True


@inlined
def _permute(column: OutFloats, order: Order, buffer: OutFloats) -> None:
    """column[:] = column[order]"""
    for i in range(len(column)):
        put(buffer, i, item(column, i))
    for i in range(len(column)):
        put(column, i, item(buffer, item(order, i)))


@compiled
def _sort_if_even(
    x: OutFloats, y: OutFloats, w: OutFloats, order: Order, keys: OutFloats, work: Order
) -> bool:
    """Sort the rows in place and return True, or leave them alone if x is too uneven."""
    _counting_sort(x, work, work[len(x) :], keys, order)
    if not _insertion_sort(keys, order):
        return False
    for i in range(len(x)):
        put(x, i, item(keys, i))
    _permute(y, order, keys)
    _permute(w, order, keys)
    return True


def sort_buckets(x: OutFloats, y: OutFloats, w: OutFloats, order: Order, bounds: list[int]) -> None:
    """Sort the rows between each pair of bounds in place. Row i came from row order[i]."""
    room = min(max(stop - start for start, stop in pairwise(bounds)), _MOST_ROWS)
    keys, work = np.empty(room), np.empty(2 * room, np.uint32)
    for start, stop in pairwise(bounds):
        columns, sources = (x[start:stop], y[start:stop], w[start:stop]), order[start:stop]
        if start == stop:
            continue
        if stop - start > room or not _sort_if_even(*columns, sources, keys, work):
            if survey(columns[0]).sorted:
                sources[:] = np.arange(start, stop, dtype=np.uint32)
                continue
            sources[:] = columns[0].argsort()
            for column in filter(is_present, columns):
                column[:] = column[sources]
        sources += start
