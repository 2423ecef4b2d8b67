"""Finding the equal rows of a table, by hashing."""

import math

import numpy as np

from fastsmooth._engine.ordering.ties import MINUS_ZERO, mixed
from fastsmooth._engine.runtime.array_types import Bits, Order, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import LONG_ROWS, run
from fastsmooth._engine.runtime.simd import item, prefetch, put

_AHEAD = 16  # A slot is prefetched this many rows early, to hide the wait for memory.


@inlined
def _hash(bits: Bits, row: int) -> int:
    """Hash the bits of a row, taking −0 as 0."""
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
def _set_firsts(x: Table, bits: Bits, slots: Order, firsts: OutFloats) -> None:
    """Look up each row by linear probing. A slot holds one more than its row's number, or 0."""
    n, mask = len(x), len(slots) - 1
    for i in range(n):
        prefetch(slots, _hash(bits, min(i + _AHEAD, n - 1)) & mask)
        slot, first = _hash(bits, i) & mask, i
        if not _are_equal(x, i, i):
            put(firsts, i, math.nan)
            continue
        while item(slots, slot):
            if _are_equal(x, i, item(slots, slot) - 1):
                first = item(slots, slot) - 1
                break
            slot = (slot + 1) & mask
        put(slots, slot, first + 1)
        put(firsts, i, first)


def first_duplicates(x: Table) -> OutFloats:
    """The number of the first row that equals each row, or NaN for a row that holds a NaN."""
    firsts, slots = np.empty(len(x)), np.zeros(1 << (3 * len(x)).bit_length(), np.uint32)
    run(lambda x: _set_firsts(x, x.view(np.int64), slots, firsts), [x], x.size > LONG_ROWS)
    return firsts
