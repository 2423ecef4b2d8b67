"""Dask's chunks as a source of rows for the Gaussian."""

import math
from collections.abc import Callable
from functools import cached_property

from fastsmooth._dask.chunks import Chunks
from fastsmooth._engine.gaussian import Cells, cells_around
from fastsmooth._engine.ordering import sorted_rows
from fastsmooth._engine.problem import ABSENT, Rows
from fastsmooth._smoothers.local_polynomial.condensed.sources import Limits

MOST_RAW_ROWS = 1 << 22  # They take 130 MB on one worker.
_FREE_CELLS, _MOST_CELLS = 1 << 14, 1 << 20  # The sums of the most take 140 MB.
_ROWS_PER_CELL = 16  # With fewer, a summary is the smaller.
_MOST_LEAVES = 1 << 16  # They take 17 MB.
_EXTREMES = 2  # The chunks' sample ends with this many rows that hold each column's extremes.


class ChunkedRows:
    """A `RowSource`. There is no sort to fall back on, so direct sums have no limit."""

    variance_weights, exact = ABSENT, None

    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self.n = chunks, chunks.n
        self._cells = max(_FREE_CELLS, min(self.n // _ROWS_PER_CELL, _MOST_CELLS))
        self._cells = _MOST_CELLS if self.n > MOST_RAW_ROWS else self._cells
        self.limits = Limits(min(self._cells, _MOST_LEAVES), MOST_RAW_ROWS, math.inf)

    @cached_property
    def guide(self) -> Rows:
        return sorted_rows(self._chunks.sample.scaled_rows(None).part(slice(-_EXTREMES)))

    def cells_for(self, h: float) -> Cells | None:
        return cells_around(self._chunks.sample.x, h, self._cells)

    def reduce[T](self, function: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return self._chunks.reduce(function, merge)
