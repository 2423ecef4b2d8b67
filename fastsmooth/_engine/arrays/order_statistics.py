"""The k-th smallest value and the median. In compiled code they shuffle the array that they get."""

import numpy as np

from fastsmooth._engine.arrays.indices import spread_picks
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, stream_spans
from fastsmooth._engine.runtime.simd import item, put

_SAMPLED, _MARGIN = 1 << 14, 1 << 8  # The margin is four standard errors of the sample's median.
_SCATTER = 2654435761  # Multiples of this pick pivots at places that no pattern in the data fits.


@inlined
def _partition(values: OutFloats, start: int, stop: int, pivot: float, with_ties: bool) -> int:
    """Move the values below the pivot to the front, with no branch, and return where they end."""
    for i in steps(start, stop):
        value = item(values, i)
        put(values, i, item(values, start))
        put(values, start, value)
        start += (not value > pivot) if with_ties else value < pivot
    return start


@helper
def kth_smallest(values: OutFloats, k: int) -> float:
    """Return the value of rank k from 0, and leave the smaller ones before place k."""
    start, stop, tries = 0, len(values), 0
    while stop - start > 1:
        tries += 1
        pivot = item(values, start + (tries * _SCATTER) % (stop - start))
        middle = _partition(values, start, stop, pivot, False)
        if middle == start:  # The pivot is the least, so set its ties aside.
            middle = _partition(values, start, stop, pivot, True)
            if k < middle:
                break
        start, stop = (start, middle) if k < middle else (middle, stop)
    return float(item(values, k))


@helper
def median(values: OutFloats) -> float:
    half = len(values) // 2
    upper = kth_smallest(values, half)
    if len(values) % 2:
        return upper
    lower = item(values, 0)
    for i in steps(half):
        lower = max(lower, item(values, i))
    return float((lower + upper) / 2)


def median_of_many(values: Floats) -> float:
    """Return the median, and leave the values alone. A sample brackets it, for threads to sift."""
    n, below, between = len(values), 0, values
    if n > STREAM_ROWS:
        sample = np.sort(values[spread_picks(n, _SAMPLED)])
        low, high = sample[[_SAMPLED // 2 - _MARGIN, _SAMPLED // 2 + _MARGIN]]

        def sift(span: slice) -> tuple[int, Floats]:
            some = values[span]
            return int(np.count_nonzero(some < low)), some[(low <= some) & (some <= high)]

        counts, parts = zip(*run(sift, stream_spans(n)), strict=True)
        if sum(counts) <= (n - 1) // 2 and n // 2 < sum(counts) + sum(map(len, parts)):
            below, between = sum(counts), np.concatenate(parts)
    half = n // 2 - below  # `np.median` partitions at three places, which is not vectorised.
    parted = np.partition(between, half)
    return float(parted[half] if n % 2 else parted[half] / 2 + parted[:half].max() / 2)
