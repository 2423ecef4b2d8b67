"""Weighted means of y in bins, and among the nearest rows."""

from fastsmooth._engine.means.bins import (
    TASK_ROWS,
    Binned,
    bin_rows,
    gather,
    look_up,
    merged_bins,
    set_uppers,
)
from fastsmooth._engine.means.neighborhoods import (
    EDGES,
    means_in,
    set_mean_entries,
    set_neighborhoods,
)

__all__ = [
    "EDGES",
    "TASK_ROWS",
    "Binned",
    "bin_rows",
    "gather",
    "look_up",
    "means_in",
    "merged_bins",
    "set_mean_entries",
    "set_neighborhoods",
    "set_uppers",
]
