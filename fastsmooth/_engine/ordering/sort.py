"""A threaded sample sort of x that carries y and w along, and the way back.

Rows are dealt into buckets between quantiles of a sample, and each bucket is sorted in cache.
Results return through the same buckets, which is several times faster than scattering them.
"""

import sys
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

MOST_ROWS = 2**32 - 1  # row numbers are 32 bits wide, to move and hold less

FEW_ROWS = 1 << 12  # up to here NumPy's sort is as fast, and needs no compiling
_RARE = 32  # and so it is for one row in this many, as the deal looks at them all
_BUCKET_ROWS = 1 << 13  # aimed at: a bucket and its work space fill a 512 kB cache
_MOST_BUCKETS = 1 << 10  # the lines being dealt to must stay in cache too
_LEFT_OUT = _MOST_BUCKETS  # the bucket of the rows that are not kept
_OVERSAMPLING = 16  # sampled rows per bucket, which evens the buckets to ±25%
_SLOTS_PER_BUCKET = 32  # then only 3% of uniform x need a search
_AHEAD = 2 * LANES  # rows to prefetch by: there are too many streams for the processor to follow
_EVERY_ROW = np.empty(0, np.bool_)


class Deal(NamedTuple):
    """Each row's bucket, and where each part of the rows starts in each bucket."""

    buckets: Shorts
    parts: list[slice]
    places: IndexTable


class Sorted(NamedTuple):
    """Rows in order of x. Row i was row `order[i]` after the deal, or originally if there was none.

    A column that was empty stays empty.
    """

    x: OutFloats
    y: OutFloats
    w: OutFloats
    order: Order
    deal: Deal | None


def _choose_splitters(x: Floats, keep: Flags, buckets: int) -> Intervals:
    picks = spread_picks(len(x), _OVERSAMPLING * buckets)
    sample = np.sort(
        np.append(x[picks[keep[picks]] if is_present(keep) else picks], sys.float_info.max)
    )
    values = sample[np.arange(1, buckets + 1) * (len(sample) - 1) // buckets]
    repeated = np.flatnonzero(values[:-1] == values[1:])  # a frequent x gets a bucket to itself
    values[repeated] = np.nextafter(values[repeated], -sys.float_info.max)
    values[-1] = np.inf  # so that any x has a bucket
    return intervals_to(values, _SLOTS_PER_BUCKET * buckets)


@compiled
def _classify(
    x: Floats, keep: Flags, splitters: Intervals, buckets: Shorts, counts: Indices
) -> None:
    found = scratch(BLOCK, np.int32)
    for start in range(0, len(x), BLOCK):
        locate_block(splitters, x[start : start + BLOCK], found)
        for i in range(start, min(start + BLOCK, len(x))):
            bucket = _LEFT_OUT if is_present(keep) and not item(keep, i) else item(found, i - start)
            put(buckets, i, bucket)
            put(counts, bucket, item(counts, bucket) + 1)


@compiled
def _deal(
    rows: Rows, buckets: Shorts, places: Indices, x: OutFloats, y: OutFloats, w: OutFloats
) -> None:
    for i in range(len(buckets)):
        bucket = item(buckets, i)
        if bucket != _LEFT_OUT:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            prefetch(x, place + _AHEAD)
            put(x, place, item(rows.x, i))
            if len(y):
                prefetch(y, place + _AHEAD)
                put(y, place, item(rows.y, i))
            if is_present(w):
                prefetch(w, place + _AHEAD)
                put(w, place, item(rows.w, i))


@compiled
def _gather(dealt: Floats, buckets: Shorts, places: Indices, out: OutFloats) -> None:
    for i in range(len(buckets)):
        bucket = item(buckets, i)
        if bucket != _LEFT_OUT:
            place = item(places, bucket)
            put(places, bucket, place + 1)
            prefetch(dealt, place + _AHEAD)
            put(out, i, item(dealt, place))


def undeal(dealt: Floats, deal: Deal, out: OutFloats) -> None:
    """Copy a value for each dealt row to its original place. The other places are left alone."""

    def gather_part(k: int) -> None:
        _gather(dealt, deal.buckets[deal.parts[k]], deal.places[k].copy(), out[deal.parts[k]])

    run(gather_part, range(len(deal.parts)))


def _by_index(rows: Rows, keep: Flags | None, in_order: bool) -> Sorted:
    if keep is None:
        order = rows.x.copy().argsort()  # NumPy's sort can overrun an array that changes under it.
    else:
        order = np.flatnonzero(keep)
        order = order if in_order else order[rows.x[order].argsort()]
    x, y, w = (column[order] if len(column) else np.empty(0) for column in rows)
    return Sorted(x, y, w, order.astype(np.uint32), None)


def _plan_deal(x: Floats, keep: Flags, count: int) -> tuple[Deal, list[int]]:
    """The deal into `count` buckets, and their bounds."""
    splitters = _choose_splitters(x, keep, count)
    parts, buckets = stream_spans(len(x)), np.empty(len(x), np.uint16)
    counts = np.zeros((len(parts), _LEFT_OUT + 1), np.int64)

    def classify_part(k: int) -> None:
        _classify(x[parts[k]], keep[parts[k]], splitters, buckets[parts[k]], counts[k])

    run(classify_part, range(len(parts)))
    counts = counts[:, :count]
    ends = counts.T.cumsum().reshape(count, -1).T
    return Deal(buckets, parts, np.subtract(ends, counts, order="C")), [0, *ends[-1].tolist()]


def deal_rows(rows: Rows, keep: Flags | None) -> tuple[list[OutFloats], Deal, list[int]]:
    """The kept rows' columns in buckets of increasing x, the deal, and the buckets' bounds."""
    size = len(rows.x) if keep is None else int(np.count_nonzero(keep))
    count = min(size // _BUCKET_ROWS + 2, _MOST_BUCKETS)
    deal, bounds = _plan_deal(rows.x, _EVERY_ROW if keep is None else keep, count)
    return apply_deal(rows, deal, size), deal, bounds


def apply_deal(rows: Rows, deal: Deal, size: int) -> list[OutFloats]:
    """The columns in their buckets, which hold `size` rows in all."""
    x, y, w = (np.empty(size if len(column) else 0) for column in rows)

    def deal_part(k: int) -> None:
        _deal(rows.part(deal.parts[k]), deal.buckets[deal.parts[k]], deal.places[k].copy(), x, y, w)

    run(deal_part, range(len(deal.parts)), long=size > LONG_ROWS)
    return [x, y, w]


def sort_rows(rows: Rows, keep: Flags | None, in_order: bool = False) -> Sorted:
    """Sorted copies of the rows, or of the kept ones. An x that is not finite spoils the order."""
    count = len(rows.x) if keep is None else np.count_nonzero(keep)
    if in_order or count <= FEW_ROWS or count <= len(rows.x) // _RARE:
        return _by_index(rows, keep, in_order)
    (x, y, w), deal, bounds = deal_rows(rows, keep)
    order = np.empty(len(x), np.uint32)

    def sort_batch(batch: slice) -> None:
        sort_buckets(x, y, w, order, bounds[batch.start : batch.stop + 1])

    run(sort_batch, spans(len(bounds) - 1, 4))
    return Sorted(x, y, w, order, deal)


def sorted_rows(rows: Rows, keep: Flags | None = None) -> Rows:
    """The same, with no way back."""
    ordered = Rows(*map(read_only, sort_rows(rows, keep)[:3]))
    if len(ordered.x):
        require_sorted(ordered.x)
    return ordered
