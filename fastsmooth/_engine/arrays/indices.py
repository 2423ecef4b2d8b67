"""Small functions that make arrays of row numbers."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, Indices

NO_ROWS = np.empty(0, np.int64)


def spread_picks(n: int, count: int) -> Indices:
    """Pick `count` of range(n) in steps of the golden ratio, which no period in the data fits."""
    return (np.arange(count) * (n * 0.6180339887498949)).astype(np.int64) % n


def concatenated_ranges(starts: Indices, stops: Indices) -> Indices:
    """Join range(start, stop) for each pair into one array."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths))


def runs_of(x: Floats) -> tuple[Floats, Indices]:
    """Return the different values of sorted x, and how often each occurs."""
    firsts = np.flatnonzero(np.append(True, x[1:] != x[:-1])[: len(x)])
    return x[firsts], np.diff(firsts, append=len(x))
