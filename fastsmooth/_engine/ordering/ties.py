"""Finding whether any x repeats, a quarter quicker than a sort: deal, then hash each bucket."""

import numpy as np

from fastsmooth._engine.ordering.sort import deal_rows
from fastsmooth._engine.problem import ABSENT, Rows
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import item, put

# Keys are the bits of floats. A free slot holds the bits of a NaN, and −0 must count as 0.
_FREE, MINUS_ZERO = -1, -(2**63)
_MIXER = 0x4F1BBCDCBFA53E0B  # 2^63 over the golden ratio
_BUCKETS_PER_TASK = 16  # They share one hash table.


@inlined
def mixed(key: int) -> int:
    """Hash a key by multiplication, so that the high bits depend on all of the key's."""
    return (key ^ key >> 32) * _MIXER


@compiled
def _any_repeats(keys: Indices, bounds: Indices, table: Indices) -> bool:
    """Whether any bucket repeats a key, by linear probing. The table's size is a power of two."""
    mask = len(table) - 1
    for bucket in range(len(bounds) - 1):
        for slot in range(len(table)):
            put(table, slot, _FREE)
        for i in range(item(bounds, bucket), item(bounds, bucket + 1)):
            key = 0 if item(keys, i) == MINUS_ZERO else item(keys, i)
            slot = (mixed(key) >> 32) & mask
            while item(table, slot) != _FREE:
                if item(table, slot) == key:
                    return True
                slot = (slot + 1) & mask
            put(table, slot, key)
    return False


def may_have_ties(x: Floats, keep: Flags | None) -> bool:
    """Return False only if the kept x all differ. For few rows it is not worth finding out."""
    if len(x) <= STREAM_ROWS:
        return True
    (dealt, _, _), _, ends = deal_rows(Rows(x, ABSENT, ABSENT), keep)
    keys, bounds = dealt.view(np.int64), np.array(ends)
    slots = 1 << (4 * len(keys) // len(bounds)).bit_length()  # several for each row of a bucket
    if np.diff(bounds).max() > slots / 2:  # So full a bucket probably holds a frequent x.
        return True

    def repeats_in(batch: slice) -> bool:
        return _any_repeats(keys, bounds[batch.start : batch.stop + 1], np.empty(slots, np.int64))

    return any(run(repeats_in, spans(len(bounds) - 1, _BUCKETS_PER_TASK)))
