"""A threaded sample sort of x that carries y, w and the row numbers along.

Rows are dealt into buckets that fit in cache, between quantiles of a sample. Within a bucket x is
nearly always close to uniform, so a counting sort leaves little for insertion sort to do.
"""

import sys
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
from fastsmooth._engine.simd import (
    LANES,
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
from fastsmooth._engine.survey import survey_span
from fastsmooth._engine.threads import STREAM_ROWS, run, spans
from fastsmooth._engine.windows import first_from

MOST_ROWS = 2**32 - 1  # row numbers are 32 bits wide, to move and hold less

_FEW_ROWS = 1 << 13  # up to here NumPy's sort is as fast, and needs no compiling
_BUCKET_ROWS = 1 << 13  # aimed at: a bucket and its work space fill a 512 kB cache
_LEFT_OUT = 255  # the bucket of the rows that are not kept: a bucket's number fits a byte
_SLOTS = 1 << 13  # enough that the hint is right for 97% of uniform x
_OVERSAMPLING = 32  # sampled rows per bucket, which evens the buckets to ±18%
_MOVES_PER_ROW = 4  # insertion sort gives up beyond this, and NumPy takes the bucket
_BLOCK = 256
_EVERY_ROW = np.empty(0, np.bool_)


class Sorted(NamedTuple):
    """Rows in order of x; row i was row `order[i]`. A column that was empty stays empty."""

    x: OutFloats
    y: OutFloats
    w: OutFloats
    order: Order


class _Splitters(NamedTuple):
    """Bucket k holds x up to values[k]. Equal slots over their range hint at where to search."""

    values: OutFloats
    low: float
    per_x: float
    hints: Bytes


@compiled
def _classify(
    x: Floats, keep: Flags, splitters: _Splitters, buckets: Bytes, counts: Indices
) -> None:
    slots, values = scratch(_BLOCK, np.int64), splitters.values
    for start in range(0, len(x), _BLOCK):
        stop = min(start + _BLOCK, len(x))
        for i in range(start, stop, LANES):
            slot = nearest((load_part(x, i, stop, 0.0) - splitters.low) * splitters.per_x)
            store_indices(slots, i - start, smaller(larger(slot, 0.0), _SLOTS - 1))
        for i in range(start, stop):
            bucket = np.int64(item(splitters.hints, item(slots, i - start)))
            if item(values, bucket) < item(x, i):
                bucket = first_from(values, bucket + 1, len(values), item(x, i))
            if len(keep) and not item(keep, i):
                bucket = _LEFT_OUT
            put(buckets, i, bucket)
            put(counts, bucket, item(counts, bucket) + 1)


@inlined
def _append(column: OutFloats, place: int, value: float) -> None:
    prefetch(column, place + 2 * LANES)  # there are too many streams for the processor to follow
    put(column, place, value)


@compiled
def _deal(rows: Rows, first: int, buckets: Bytes, places: Indices, out: Sorted) -> None:
    for i in range(len(rows.x)):
        bucket = item(buckets, i)
        if bucket != _LEFT_OUT:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            prefetch(out.order, place + 4 * LANES)
            put(out.order, place, first + i)
            _append(out.x, place, item(rows.x, i))
            if len(rows.y):
                _append(out.y, place, item(rows.y, i))
            if len(rows.w):
                _append(out.w, place, item(rows.w, i))


@inlined
def _counting_sort(x: Floats, bins: Order, places: Order, keys: OutFloats, ranks: Order) -> None:
    """Set `keys` to x in the order of equal bins over its range, and `ranks` to where each was."""
    low, high, _, _, _ = survey_span(x)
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


def _choose_splitters(x: Floats, keep: Flags, buckets: int) -> _Splitters:
    # Steps of the golden ratio do not fall in with any period in the data.
    picks = (np.arange(_OVERSAMPLING * buckets) * int(len(x) * 0.6180339887498949)) % len(x)
    sample = np.sort(np.append(x[picks[keep[picks]] if len(keep) else picks], sys.float_info.max))
    values = sample[np.arange(1, buckets + 1) * (len(sample) - 1) // buckets]
    low = values.item(0)
    per_x = min(_SLOTS / (values.item(-2) - low or 1), 1e300)
    with np.errstate(over="ignore", invalid="ignore"):
        slots = np.nan_to_num(np.rint((values - low) * per_x)).clip(0, _SLOTS - 1).astype(np.intp)
    hints = np.repeat(
        np.arange(buckets + 1, dtype=np.uint8), np.diff(slots, prepend=-1, append=_SLOTS - 1)
    )
    return _Splitters(values, low, per_x, hints)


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
    splitters = _choose_splitters(rows.x, keep, min(size // _BUCKET_ROWS + 1, _LEFT_OUT))
    parts = list(enumerate(spans(n, STREAM_ROWS)))
    buckets, counts = np.empty(n, np.uint8), np.zeros((len(parts), _LEFT_OUT + 1), np.int64)
    run(
        lambda p: _classify(rows.x[p[1]], keep[p[1]], splitters, buckets[p[1]], counts[p[0]]),
        parts,
    )

    places = (counts.T.cumsum().reshape(-1, len(parts)).T - counts).copy()
    bounds = places[0, : len(splitters.values) + 1].tolist()
    x, y, w = (np.empty(size if len(column) else 0) for column in rows)
    out = Sorted(x, y, w, np.empty(size, np.uint32))
    run(lambda p: _deal(rows.part(p[1]), p[1].start, buckets[p[1]], places[p[0]], out), parts)

    batches = spans(len(bounds) - 1, max(1, len(bounds) * (STREAM_ROWS // 4) // size))
    run(lambda batch: _sort_buckets(out, bounds[batch.start : batch.stop + 1]), batches)
    return out
