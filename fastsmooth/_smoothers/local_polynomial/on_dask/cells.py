"""The Gaussian's first pass as a map-reduce, and the polynomials that it leads to."""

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
from fastsmooth._engine.runtime import LANES, Flags, OutFloats
from fastsmooth._engine.tolerances import HIGH_LEVERAGE
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubt, doubt_in

MOST_CELLS = 1 << 20  # whose sums take 140 MB
_FREE_CELLS, _ROWS_PER_CELL = 1 << 14, 16
_NO_CELLS = Cells(1.0, 0.0, PANEL_CELLS)  # too few for any to be solved, so every row is a stray


def affordable(chunks: Chunks, most: int) -> int:
    """With rows too many for a digest, there is no other way."""
    return (
        most
        if chunks.n > MOST_DIGEST_ROWS
        else max(_FREE_CELLS, min(chunks.n // _ROWS_PER_CELL, most))
    )


def place(chunks: Chunks, h: float, most: int) -> Cells | None:
    """Over all the rows or, if those are too far apart, around the bulk of them."""
    low, high, widest = chunks.x.low, chunks.x.high, affordable(chunks, most) * CELL * min(h, 1e100)
    if not high - low <= widest:
        start, stop = bulk(chunks.sample.x, widest)
        spare = min((widest - (stop - start)) / 2, 4 * (stop - start))
        low, high = max(start - spare, low), min(stop + spare, high)
    return cells_over(low, high, h)


class Summed(NamedTuple):
    cells: Cells
    binned: CellSums
    held: Flags  # the cells with an x in them, even of a row that takes no part
    heaviest: float  # of any row

    def solve(
        self, window: Window, target: Target, refits: bool = False
    ) -> tuple[OutFloats, Doubt]:
        """Each cell's polynomials, and the cells that have rows but none.

        For scores, a cell has none if one of its rows may have a high leverage.
        """
        pieces = solve_cells(self.binned, self.cells.per_x, target)
        table, occupied = (
            pieces.reshape(self.cells.size, -1, LANES),
            ~np.isnan(self.binned.baselines),
        )
        if target.outputs > 1:
            weights = np.minimum(
                self.binned.sums[::CELL_SIZE][: len(table)][occupied], self.heaviest
            )
            most = weights * (np.abs(table[occupied, LEVERAGE]) @ 0.5 ** np.arange(LANES))
            table[occupied.nonzero()[0][most > 0.99 * HIGH_LEVERAGE]] = math.nan
        marked = self.held & np.isnan(table[:, 0, 0])
        return pieces, doubt_in(self.cells, marked, occupied if refits else None, window, target)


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
    """One pass for them all."""
    return chunks.reduce(partial(_sum_slice, placed, chunks.heaviest), _merge)
