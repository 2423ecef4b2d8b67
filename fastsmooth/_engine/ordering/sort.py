"""A threaded sample sort of x that carries y and w along, and the way back.

First comes the deal, which copies each row to a bucket between two quantiles of a sample of x. Then
each bucket is sorted in cache. Results return to the caller's order through the same buckets, which
is several times faster than scattering them.
"""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.borrowing import require_sorted
from fastsmooth._engine.arrays.indices import spread_picks
from fastsmooth._engine.arrays.intervals import BLOCK, Intervals, intervals_to, locate_block
from fastsmooth._engine.ordering.bucket_sort import sort_buckets
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime.array_types import (
    Flags,
    Floats,
    IndexTable,
    Indices,
    Order,
    OutFloats,
    Shorts,
)
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import LONG_ROWS, run, spans, stream_spans
from fastsmooth._engine.runtime.simd import item, prefetch, put, scratch
from fastsmooth._engine.runtime.vector_type import LANES

MOST_ROWS = 2**32 - 1  # Row numbers are 32 bits wide, so that there is less to move and hold.

FEW_ROWS = 1 << 12  # Up to here NumPy's sort is as fast, and needs no compiling.
_RARE = 32  # It is also as fast if one row in this many is kept, since a deal reads them all.
_BUCKET_ROWS = 1 << 13  # A bucket of this size and its scratch fill a 512 kB cache.
_MOST_BUCKETS = 1 << 10  # The cache lines that are being dealt to must stay in cache too.
_DROPPED = _MOST_BUCKETS  # This bucket number marks a row that is not kept.
_OVERSAMPLING = 16  # Sampling this many rows per bucket evens the buckets to ±25%.
_SLOTS_PER_BUCKET = 32  # With this many, only 3% of uniform x need a search for their bucket.
_BUCKETS_PER_TASK = 4  # They share one allocation of scratch.
_AHEAD = 2 * LANES  # Prefetch this far ahead, as the processor cannot follow so many streams.
_MOST_IN_ONE_BLOCK = 1 << 22  # floats. glibc never keeps a block of over 32 MB.
_EVERY_ROW = np.empty(0, np.bool_)


class Deal(NamedTuple):
    """Where a deal sends the rows. Within a bucket, they keep their original order."""

    buckets: Shorts  # each row's bucket
    parts: list[slice]  # the rows of each task
    places: IndexTable  # [part, bucket] is where that part's first row for that bucket goes


class Sorted(NamedTuple):
    """Rows in order of x, with the way back. An absent column stays absent.

    Row i was row order[i] after the deal or, if there was no deal, in the original order.
    """

    x: OutFloats
    y: OutFloats
    w: OutFloats
    order: Order
    deal: Deal | None


def _choose_splitters(x: Floats, keep: Flags, buckets: int) -> Intervals:
    """Return the buckets as intervals of x, between quantiles of a sample of the kept rows."""
    picks = spread_picks(len(x), _OVERSAMPLING * buckets)
    if is_present(keep):
        picks = picks[keep[picks]]
    sample = np.sort(np.append(x[picks], sys.float_info.max))  # The sample is never empty.
    values = sample[np.arange(1, buckets + 1) * (len(sample) - 1) // buckets]
    repeated = np.flatnonzero(values[:-1] == values[1:])  # A frequent x gets a bucket to itself.
    values[repeated] = np.nextafter(values[repeated], -sys.float_info.max)
    values[-1] = np.inf  # Every x then has a bucket.
    return intervals_to(values, _SLOTS_PER_BUCKET * buckets)


@compiled
def _classify(
    x: Floats, keep: Flags, splitters: Intervals, buckets: Shorts, counts: Indices
) -> None:
    """Set each row's bucket, and count the rows in each. An absent `keep` keeps every row."""
    found = scratch(BLOCK, np.int32)
    for start in range(0, len(x), BLOCK):
        locate_block(splitters, x[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(x))):
            bucket = _DROPPED if is_present(keep) and not item(keep, i) else item(found, i - start)
            put(buckets, i, bucket)
            put(counts, bucket, item(counts, bucket) + 1)


@compiled
def _deal(
    rows: Rows, buckets: Shorts, places: Indices, x: OutFloats, y: OutFloats, w: OutFloats
) -> None:
    """Copy each kept row to the next place in its bucket, advancing `places`."""
    for i in range(len(buckets)):
        bucket = item(buckets, i)
        if bucket != _DROPPED:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            prefetch(x, place + _AHEAD)
            put(x, place, item(rows.x, i))
            if is_present(y):
                prefetch(y, place + _AHEAD)
                put(y, place, item(rows.y, i))
            if is_present(w):
                prefetch(w, place + _AHEAD)
                put(w, place, item(rows.w, i))


@compiled
def _gather(dealt: Floats, buckets: Shorts, places: Indices, out: OutFloats) -> None:
    """Retrace `_deal`, copying the value at each row's place back to the row."""
    for i in range(len(buckets)):
        bucket = item(buckets, i)
        if bucket != _DROPPED:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            prefetch(dealt, place + _AHEAD)
            put(out, i, item(dealt, place))


def undeal(dealt: Floats, deal: Deal, out: OutFloats) -> None:
    """Copy a value for each dealt row to its original place. Other places are left alone."""

    def gather_part(k: int) -> None:
        _gather(dealt, deal.buckets[deal.parts[k]], deal.places[k].copy(), out[deal.parts[k]])

    run(gather_part, range(len(deal.parts)))


def _sort_by_index(rows: Rows, keep: Flags | None, in_order: bool) -> Sorted:
    """Sort with NumPy and no deal, or only select the kept rows if they are `in_order`."""
    if keep is None:
        order = rows.x.copy().argsort()  # NumPy's sort can overrun an array that changes under it.
    else:
        order = np.flatnonzero(keep)
        order = order if in_order else order[rows.x[order].argsort()]
    x, y, w = (column[order] if is_present(column) else np.empty(0) for column in rows)
    return Sorted(x, y, w, order.astype(np.uint32), None)


def _plan_deal(x: Floats, keep: Flags, count: int) -> tuple[Deal, list[int]]:
    """Return the deal into `count` buckets, and the bounds between them in the dealt rows."""
    splitters = _choose_splitters(x, keep, count)
    parts, buckets = stream_spans(len(x)), np.empty(len(x), np.uint16)
    counts = np.zeros((len(parts), _DROPPED + 1), np.int64)

    def classify_part(k: int) -> None:
        _classify(x[parts[k]], keep[parts[k]], splitters, buckets[parts[k]], counts[k])

    run(classify_part, range(len(parts)))
    counts = counts[:, :count]
    ends = counts.T.cumsum().reshape(count, -1).T  # by bucket, and within a bucket by part
    places = np.subtract(ends, counts, order="C")
    return Deal(buckets, parts, places), [0, *ends[-1].tolist()]


def deal_rows(
    rows: Rows, keep: Flags | None, room: Sequence[OutFloats] = ()
) -> tuple[list[OutFloats], Deal, list[int]]:
    """Deal the kept rows, and return their columns, the deal and the buckets' bounds."""
    size = len(rows.x) if keep is None else int(np.count_nonzero(keep))
    count = min(size // _BUCKET_ROWS + 2, _MOST_BUCKETS)
    deal, bounds = _plan_deal(rows.x, _EVERY_ROW if keep is None else keep, count)
    return apply_deal(rows, deal, size, room), deal, bounds


def apply_deal(
    rows: Rows, deal: Deal, size: int, room: Sequence[OutFloats] = ()
) -> list[OutFloats]:
    """Return the columns x, y and w as dealt, in any `room` given. The deal keeps `size` rows."""
    x, y, w = room or (np.empty(size if is_present(column) else 0) for column in rows)

    def deal_part(k: int) -> None:
        _deal(rows.part(deal.parts[k]), deal.buckets[deal.parts[k]], deal.places[k].copy(), x, y, w)

    run(deal_part, range(len(deal.parts)), long=size > LONG_ROWS)
    return [x, y, w]


def _room_to_sort(rows: Rows, count: int) -> tuple[list[OutFloats], Order]:
    """Return room for `count` rows of the columns x, y and w, and for their order.

    glibc hands free memory back to the system once it exceeds twice the largest block freed so far.
    Mapping it again takes as long as the sort. One block for all of these is over half of what a
    call needs, so the next call finds its memory still mapped.
    """
    sizes = [count * is_present(column) for column in rows]
    total = sum(sizes) + (count + 1) // 2
    if total > _MOST_IN_ONE_BLOCK:
        return [np.empty(size) for size in sizes], np.empty(count, np.uint32)
    *columns, rest = np.split(np.empty(total), np.cumsum(sizes))
    return columns, rest.view(np.uint32)[:count]


def sort_rows(rows: Rows, keep: Flags | None, in_order: bool = False) -> Sorted:
    """Return sorted copies of the kept rows, or of all. A non-finite x spoils the order."""
    count = len(rows.x) if keep is None else np.count_nonzero(keep)
    if in_order or count <= FEW_ROWS or count <= len(rows.x) // _RARE:
        return _sort_by_index(rows, keep, in_order)
    room, order = _room_to_sort(rows, int(count))
    (x, y, w), deal, bounds = deal_rows(rows, keep, room)

    def sort_batch(batch: slice) -> None:
        sort_buckets(x, y, w, order, bounds[batch.start : batch.stop + 1])

    run(sort_batch, spans(len(bounds) - 1, _BUCKETS_PER_TASK))
    return Sorted(x, y, w, order, deal)


def sorted_rows(rows: Rows, keep: Flags | None = None) -> Rows:
    """Sort as `sort_rows` does and check the order, but keep no way back."""
    ordered = Rows(*map(read_only, sort_rows(rows, keep)[:3]))
    if len(ordered.x):
        require_sorted(ordered.x)
    return ordered
