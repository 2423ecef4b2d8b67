"""The Gaussian's cells on Dask arrays: placing them, merging their sums, and solving them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.settling import MOST_DIGEST_ROWS
from fastsmooth._engine.gaussian import (
    CELL,
    CELL_SIZE,
    PANEL_CELLS,
    Cells,
    CellSums,
    bulk,
    cells_holding,
    cells_over,
    merged_sums,
    solve_cells,
    sum_cells,
)
from fastsmooth._engine.problem import LEVERAGE, Rows, Target, Window
from fastsmooth._engine.runtime import LANES, Flags, Floats, OutFloats
from fastsmooth._engine.tolerances import HIGH_LEVERAGE
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubts, doubts_in

MOST_CELLS = 1 << 20  # Their sums take 140 MB.
# Beyond the first number of cells, each must have the second number of rows, or a digest is better.
_FREE_CELLS, _ROWS_PER_CELL = 1 << 14, 16
_NO_CELLS = Cells(1.0, 0.0, PANEL_CELLS)  # These are too few to solve, so every row is doubted.


def affordable(chunks: Chunks, most: int) -> int:
    """Return how many cells are worth having, up to `most`."""
    if chunks.n > MOST_DIGEST_ROWS:  # A digest might not hold the rows in their place.
        return most
    return max(_FREE_CELLS, min(chunks.n // _ROWS_PER_CELL, most))


def place(chunks: Chunks, h: float, most: int) -> Cells | None:
    """Return cells over all the rows or, if those are too far apart, around the bulk of them."""
    low, high, widest = chunks.x.low, chunks.x.high, affordable(chunks, most) * CELL * min(h, 1e100)
    if not high - low <= widest:
        start, stop = bulk(chunks.sample.x, widest)
        margin = min((widest - (stop - start)) / 2, 4 * (stop - start))
        low, high = max(start - margin, low), min(stop + margin, high)
    return cells_over(low, high, h)


class Summed(NamedTuple):
    """The cells of one bandwidth, with their sums."""

    cells: Cells
    binned: CellSums
    held: Flags  # These cells hold some x, if only that of a hole.
    heaviest: float  # This is the greatest weight of any row.

    def solve(self, window: Window, target: Target) -> tuple[OutFloats, Doubts]:
        """Return each cell's piece for one output, and the cells that hold an x but have none."""
        pieces = solve_cells(self.binned, self.cells.per_x, target)
        return pieces, self._doubts(pieces, None, window, target)

    def solve_for_scores(
        self, window: Window, target: Target, refits: bool
    ) -> tuple[OutFloats, Doubts]:
        """Solve for the fit and leverage, and also doubt cells where a leverage may be high."""
        pieces = solve_cells(self.binned, self.cells.per_x, target)
        table = pieces.reshape(self.cells.size, -1, LANES)
        occupied = ~np.isnan(self.binned.baselines)
        # No row outweighs its cell, and for |t| ≤ ½ a piece Σ c_k t^k is at most Σ |c_k|/2^k.
        weights = np.minimum(self.binned.sums[::CELL_SIZE][: len(table)][occupied], self.heaviest)
        most = weights * (np.abs(table[occupied, LEVERAGE]) @ 0.5 ** np.arange(LANES))
        table[occupied.nonzero()[0][most > 0.99 * HIGH_LEVERAGE]] = math.nan
        return pieces, self._doubts(pieces, occupied if refits else None, window, target)

    def _doubts(
        self, pieces: Floats, occupied: Flags | None, window: Window, target: Target
    ) -> Doubts:
        doubted = self.held & np.isnan(pieces.reshape(self.cells.size, -1)[:, 0])
        return doubts_in(self.cells, doubted, occupied, window, target)


def _sum_slice(placed: list[Cells], heaviest: float, rows: Rows) -> list[Summed]:
    def summed(cells: Cells) -> Summed:
        binned = sum_cells(rows, cells, one_thread=True)
        held = ~np.isnan(binned.baselines)
        if binned.skipped:
            held |= cells_holding(rows.x[rows.x == rows.x], cells)
        return Summed(cells, binned, held, heaviest)

    return [*map(summed, placed)]


def _merge(firsts: list[Summed], seconds: list[Summed]) -> list[Summed]:
    pairs = zip(firsts, seconds, strict=True)
    return [
        a._replace(binned=merged_sums(a.binned, b.binned), held=a.held | b.held) for a, b in pairs
    ]


def cells_for(chunks: Chunks, h: float) -> Cells:
    return place(chunks, h, MOST_CELLS) or _NO_CELLS


def sum_chunks(chunks: Chunks, placed: list[Cells]) -> list[Summed]:
    """Sum the rows into each of these sets of cells, all in one pass."""
    return chunks.reduce(partial(_sum_slice, placed, chunks.heaviest), _merge)
