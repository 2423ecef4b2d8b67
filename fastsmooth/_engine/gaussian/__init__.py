"""The Gaussian kernel in one column, from sums over narrow cells of x and with no sort."""

from fastsmooth._engine.gaussian.cells import (
    Cells,
    CellSums,
    cells_around,
    cells_over,
    merged_sums,
    place_cells,
    sum_cells,
)
from fastsmooth._engine.gaussian.direct import reach_of, runs_in_windows, solve_directly, work_of
from fastsmooth._engine.gaussian.factors import TAPS, gaussian_factors
from fastsmooth._engine.gaussian.leaf_scores import tally_leaves
from fastsmooth._engine.gaussian.leaves import (
    BASELINE,
    COUNT,
    LEAF_SIZE,
    WY,
    Condensed,
    condense,
    merged_leaves,
    sum_leaves,
)
from fastsmooth._engine.gaussian.panels import evaluate_panels, fit_panels
from fastsmooth._engine.gaussian.pieces import (
    Transformed,
    evaluate_cells,
    solve_cells,
    tally_pieces,
)
from fastsmooth._engine.gaussian.plans import Plan, draw_plan, refine_plan
from fastsmooth._engine.gaussian.single_points import solve_points
from fastsmooth._engine.gaussian.summaries import Summary, summarise
from fastsmooth._engine.gaussian.tables import CELL

__all__ = [
    "BASELINE",
    "CELL",
    "COUNT",
    "LEAF_SIZE",
    "TAPS",
    "WY",
    "CellSums",
    "Cells",
    "Condensed",
    "Plan",
    "Summary",
    "Transformed",
    "cells_around",
    "cells_over",
    "condense",
    "draw_plan",
    "evaluate_cells",
    "evaluate_panels",
    "fit_panels",
    "gaussian_factors",
    "merged_leaves",
    "merged_sums",
    "place_cells",
    "reach_of",
    "refine_plan",
    "runs_in_windows",
    "solve_cells",
    "solve_directly",
    "solve_points",
    "sum_cells",
    "sum_leaves",
    "summarise",
    "tally_leaves",
    "tally_pieces",
    "work_of",
]
