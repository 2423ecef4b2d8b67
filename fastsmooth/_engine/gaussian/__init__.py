"""The Gaussian kernel in one column, from sums over narrow cells of x and with no sort."""

from fastsmooth._engine.gaussian.cells import (
    Cells,
    CellSums,
    bulk,
    cells_over,
    finest_h,
    merged_sums,
    place_cells,
    run_bounds,
    runs_in,
    sum_cells,
)
from fastsmooth._engine.gaussian.factors import TAPS, gaussian_factors
from fastsmooth._engine.gaussian.pieces import (
    cells_holding,
    evaluate,
    rows_near,
    solve_cells,
    tally_pieces,
    with_neighbors,
)
from fastsmooth._engine.gaussian.proxies import (
    Proxies,
    Tallied,
    condense,
    merged_proxies,
    tally_proxies,
    tier_for,
)
from fastsmooth._engine.gaussian.tables import CELL, CELL_SIZE, PANEL_CELLS

__all__ = [
    "CELL",
    "CELL_SIZE",
    "PANEL_CELLS",
    "TAPS",
    "CellSums",
    "Cells",
    "Proxies",
    "Tallied",
    "bulk",
    "cells_holding",
    "cells_over",
    "condense",
    "evaluate",
    "finest_h",
    "gaussian_factors",
    "merged_proxies",
    "merged_sums",
    "place_cells",
    "rows_near",
    "run_bounds",
    "runs_in",
    "solve_cells",
    "sum_cells",
    "tally_pieces",
    "tally_proxies",
    "tier_for",
    "with_neighbors",
]
