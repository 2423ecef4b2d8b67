"""The careful method, which is exact in any window of sorted sites, however nearly singular."""

from fastsmooth._engine.careful.left_out import leave_out, may_hold_degree
from fastsmooth._engine.careful.shapes import COSINE, INVERSE_DF, Shapes
from fastsmooth._engine.careful.smoother_rows import RowRuns, set_entries

__all__ = [
    "COSINE",
    "INVERSE_DF",
    "RowRuns",
    "Shapes",
    "leave_out",
    "may_hold_degree",
    "set_entries",
]
