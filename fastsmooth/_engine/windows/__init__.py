"""Which sorted x lie in a point's window, and how far the nearest ones are."""

from fastsmooth._engine.windows.edges import add_slack, variable_edges
from fastsmooth._engine.windows.holes import REMOTE, SAFE, UNSURE, judge_holes, landmarks
from fastsmooth._engine.windows.spacing import (
    TINY_RADIUS,
    distinct_values,
    kth_distances,
    kth_widths,
    set_nearest_means,
    sum_bends,
)

__all__ = [
    "REMOTE",
    "SAFE",
    "TINY_RADIUS",
    "UNSURE",
    "add_slack",
    "distinct_values",
    "judge_holes",
    "kth_distances",
    "kth_widths",
    "landmarks",
    "set_nearest_means",
    "sum_bends",
    "variable_edges",
]
