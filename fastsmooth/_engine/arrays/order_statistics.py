"""The k-th smallest value and the median, by quickselect. They shuffle the array that they get."""

from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put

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
