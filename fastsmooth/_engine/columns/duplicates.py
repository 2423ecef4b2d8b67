"""Which rows of a table are equal, by hashing."""

import math

import numpy as np

from fastsmooth._engine.ordering.ties import MINUS_ZERO, mixed
from fastsmooth._engine.runtime.array_types import Bits, Order, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import LONG_ROWS, run
from fastsmooth._engine.runtime.simd import item, prefetch, put

_AHEAD = 16  # rows by which a slot is prefetched


@inlined
def _hash(bits: Bits, row: int) -> int:
    key = 0
    for at in range(row * bits.shape[1], (row + 1) * bits.shape[1]):
        key = mixed(key + (0 if item(bits, at) == MINUS_ZERO else item(bits, at)))
    return key >> 24


@inlined
def _are_equal(x: Table, i: int, other: int) -> bool:
    d, equal = x.shape[1], True
    for j in range(d):
        equal &= item(x, i * d + j) == item(x, other * d + j)
    return equal


@compiled
def _set_twins(x: Table, bits: Bits, slots: Order, twins: OutFloats) -> None:
    """By linear probing. A slot holds one more than its row's number."""
    n, mask = len(x), len(slots) - 1
    for i in range(n):
        prefetch(slots, _hash(bits, min(i + _AHEAD, n - 1)) & mask)
        slot, twin = _hash(bits, i) & mask, i
        if not _are_equal(x, i, i):
            put(twins, i, math.nan)
            continue
        while item(slots, slot):
            if _are_equal(x, i, item(slots, slot) - 1):
                twin = item(slots, slot) - 1
                break
            slot = (slot + 1) & mask
        put(slots, slot, twin + 1)
        put(twins, i, twin)


def first_duplicates(x: Table) -> OutFloats:
    """The number of the first row that equals each row, or NaN for a row with a hole."""
    twins, slots = np.empty(len(x)), np.zeros(1 << (3 * len(x)).bit_length(), np.uint32)
    run(lambda x: _set_twins(x, x.view(np.int64), slots, twins), [x], x.size > LONG_ROWS)
    return twins
