"""What every method shares: the solver with its guard, and the sums that scores are made from."""

from fastsmooth._engine.solving.bands import INVERSE_DF_GRID, set_ends
from fastsmooth._engine.solving.products import Factor, apply_factors, as_factor
from fastsmooth._engine.solving.refits import (
    LeftOut,
    RowOutputs,
    loo_residuals,
    put_back,
    tally_left_out,
    tally_with_refits,
)
from fastsmooth._engine.solving.robustness import History, cutoff_for, gather_stage, reweigh
from fastsmooth._engine.solving.tally import (
    PRESS,
    RSS,
    TALLY_SIZE,
    ScoredRows,
    scored_rows_of,
    tally_rows,
)

__all__ = [
    "INVERSE_DF_GRID",
    "PRESS",
    "RSS",
    "TALLY_SIZE",
    "Factor",
    "History",
    "LeftOut",
    "RowOutputs",
    "ScoredRows",
    "apply_factors",
    "as_factor",
    "cutoff_for",
    "gather_stage",
    "loo_residuals",
    "put_back",
    "reweigh",
    "scored_rows_of",
    "set_ends",
    "tally_left_out",
    "tally_rows",
    "tally_with_refits",
]
