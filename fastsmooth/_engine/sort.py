"""A threaded sample sort of x that carries y, w and the row numbers along.

Rows are dealt into buckets that fit in cache, between quantiles of a sample. Within a bucket x is
nearly always close to uniform, so a counting sort leaves little for insertion sort to do.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import (
    Bytes,
    Flags,
    Floats,
    Indices,
    Order,
    OutFloats,
    compiled,
    inlined,
)
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.simd import item, put, scratch
from fastsmooth._engine.threads import STREAM_ROWS, run, spans

MOST_ROWS = 2**32 - 1  # row numbers are 32 bits wide, to move and hold less

_FEW_ROWS = 1 << 13  # up to here NumPy's sort is as fast, and needs no compiling
_BUCKET_ROWS = 1 << 13  # aimed at: a bucket and its work space fill a 512 kB cache
_MOST_LEVELS = 8  # of the search tree, so that a bucket's number fits a byte
_LEFT_OUT = 2**_MOST_LEVELS - 1  # the number given to rows that are not kept
_OVERSAMPLING = 32  # sampled rows per bucket, which evens the buckets to ±18%
_MOVES_PER_ROW = 4  # insertion sort gives up beyond this, and NumPy takes the bucket
_BLOCK = 64
_EVERY_ROW = np.empty(0, np.bool_)


class Sorted(NamedTuple):
    """Rows in order of x; row i was row `order[i]`. A column that was empty stays empty."""

    x: OutFloats
    y: OutFloats
    w: OutFloats
    order: Order


@compiled
def _classify(
    x: Floats, keep: Flags, tree: Floats, levels: int, buckets: Bytes, counts: Indices
) -> None:
    """Find and count each row's bucket. A block descends the tree together, to hide latency."""
    nodes = scratch(_BLOCK, np.int64)
    for start in range(0, len(x), _BLOCK):
        size = min(_BLOCK, len(x) - start)
        for i in range(size):
            put(nodes, i, 1)
        for _ in range(levels):
            for i in range(size):
                node = item(nodes, i)
                put(nodes, i, 2 * node + (item(x, start + i) >= item(tree, node)))
        for i in range(size):
            bucket = min(item(nodes, i) - (1 << levels), _LEFT_OUT - 1)
            if len(keep) and not item(keep, start + i):
                bucket = _LEFT_OUT
            put(buckets, start + i, bucket)
            put(counts, bucket, item(counts, bucket) + 1)


@compiled
def _deal(rows: Rows, first: int, buckets: Bytes, places: Indices, out: Sorted) -> None:
    for i in range(len(rows.x)):
        bucket = item(buckets, i)
        if bucket != _LEFT_OUT:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            put(out.x, place, item(rows.x, i))
            put(out.order, place, first + i)
            if len(rows.y):
                put(out.y, place, item(rows.y, i))
            if len(rows.w):
                put(out.w, place, item(rows.w, i))


@inlined
def _counting_sort(x: Floats, bins: Order, places: Order, keys: OutFloats, ranks: Order) -> None:
    """Set `keys` to x in the order of equal bins over its range, and `ranks` to where each was."""
    low = high = item(x, 0)
    for i in range(len(x)):
        low, high = min(low, item(x, i)), max(high, item(x, i))
    count = 2 * len(x)
    per_x = (count - 1) / (high - low)
    if not 0 < per_x < np.inf:
        low, per_x = 0.0, 0.0
    for k in range(count):
        put(places, k, 0)
    for i in range(len(x)):
        put(bins, i, np.int32((item(x, i) - low) * per_x))
    for i in range(len(x)):
        put(places, item(bins, i), item(places, item(bins, i)) + 1)
    before = 0
    for k in range(count):
        size = item(places, k)
        put(places, k, before)
        before += size
    for i in range(len(x)):
        place = item(places, item(bins, i))
        put(places, item(bins, i), place + 1)
        put(keys, place, item(x, i))
        put(ranks, place, i)


@inlined
def _insertion_sort(keys: OutFloats, ranks: Order, size: int) -> bool:
    moves_left = _MOVES_PER_ROW * size
    for i in range(1, size):
        key = item(keys, i)
        if key < item(keys, i - 1):
            rank, j = item(ranks, i), i
            while j > 0 and key < item(keys, j - 1):
                put(keys, j, item(keys, j - 1))
                put(ranks, j, item(ranks, j - 1))
                j -= 1
            put(keys, j, key)
            put(ranks, j, rank)
            moves_left -= i - j
            if moves_left < 0:
                return False
    return True


@inlined
def _permute(column: OutFloats, ranks: Order, spare: OutFloats) -> None:
    for i in range(len(column)):
        put(spare, i, item(column, i))
    for i in range(len(column)):
        put(column, i, item(spare, item(ranks, i)))


@compiled
def _sort_bucket(out: Sorted, start: int, stop: int, keys: OutFloats, work: Order) -> bool:
    """Sort the rows start:stop in place, unless x is too uneven there."""
    size = stop - start
    ranks, bins, places = work[:size], work[size : 2 * size], work[2 * size :]
    _counting_sort(out.x[start:stop], bins, places, keys, ranks)
    if not _insertion_sort(keys, ranks, size):
        return False
    for i in range(size):
        put(out.x, start + i, item(keys, i))
        put(bins, i, item(out.order, start + i))
    for i in range(size):
        put(out.order, start + i, item(bins, item(ranks, i)))
    _permute(out.y[start:stop], ranks, keys)
    _permute(out.w[start:stop], ranks, keys)
    return True


def _sort_buckets(out: Sorted, bounds: list[int]) -> None:
    longest = min(int(np.diff(bounds).max()), 64 * _BUCKET_ROWS)
    keys, work = np.empty(longest), np.empty(4 * longest, np.uint32)
    for start, stop in pairwise(bounds):
        if stop > start and not (
            stop - start <= longest and _sort_bucket(out, start, stop, keys, work)
        ):
            ranks = out.x[start:stop].argsort()
            for column in filter(len, out):
                column[start:stop] = column[start:stop].take(ranks)


def _search_tree(x: Floats, keep: Flags, levels: int) -> Floats:
    """Quantiles of the kept x; the children of node k are 2k and 2k + 1."""
    # Steps of the golden ratio do not fall in with any period in the data.
    picks = (np.arange(_OVERSAMPLING << levels) * 0.6180339887498949 % 1 * len(x)).astype(np.intp)
    sample = np.sort(np.append(x[picks[keep[picks]] if len(keep) else picks], np.inf))
    shares = [(np.arange(1 << level) + 0.5) / (1 << level) for level in range(levels)]
    return sample[(np.concatenate([[0], *shares]) * len(sample)).astype(np.intp)]


def sort_rows(rows: Rows, keep: Flags | None) -> Sorted:
    """Sorted copies of the rows, or of the kept ones. No x among those may be NaN."""
    n = len(rows.x)
    size = n if keep is None else int(np.count_nonzero(keep))
    if size <= _FEW_ROWS:
        if keep is None:
            order = rows.x.argsort()
        else:
            order = np.flatnonzero(keep)
            order = order[rows.x[order].argsort()]
        x, y, w = (column.take(order) if len(column) else np.empty(0) for column in rows)
        return Sorted(x, y, w, order.astype(np.uint32))

    keep = _EVERY_ROW if keep is None else keep
    levels = min((size // _BUCKET_ROWS).bit_length(), _MOST_LEVELS)
    tree = _search_tree(rows.x, keep, levels)
    parts = list(enumerate(spans(n, STREAM_ROWS)))
    buckets, counts = np.empty(n, np.uint8), np.zeros((len(parts), _LEFT_OUT + 1), np.int64)
    run(
        lambda p: _classify(rows.x[p[1]], keep[p[1]], tree, levels, buckets[p[1]], counts[p[0]]),
        parts,
    )

    places = (counts.T.cumsum().reshape(-1, len(parts)).T - counts).copy()
    bounds = places[0, : (1 << levels) + 1].tolist()
    x, y, w = (np.empty(size if len(column) else 0) for column in rows)
    out = Sorted(x, y, w, np.empty(size, np.uint32))
    run(lambda p: _deal(rows.part(p[1]), p[1].start, buckets[p[1]], places[p[0]], out), parts)

    batches = spans(len(bounds) - 1, max(1, len(bounds) * (STREAM_ROWS // 4) // size))
    run(lambda batch: _sort_buckets(out, bounds[batch.start : batch.stop + 1]), batches)
    return out


@compiled
def unsort(values: Floats, order: Order, out: OutFloats) -> None:
    """out[order] = values"""
    for i in range(len(values)):
        put(out, item(order, i), item(values, i))
