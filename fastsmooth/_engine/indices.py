"""Ways to choose rows by number."""

import numpy as np

from fastsmooth._engine.compiled import Indices


def spread_picks(n: int, count: int) -> Indices:
    """A sample of range(n). Steps of the golden ratio fall in with no period in the data."""
    return (np.arange(count) * (n * 0.6180339887498949)).astype(np.int64) % n


def concatenated_ranges(starts: Indices, stops: Indices) -> Indices:
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths))
