"""The least-squares cubic spline, by a square-root information filter in 32 digits."""

from fastsmooth._engine.spline.filters import STATE, Filtered, SplineEquations, run_filter
from fastsmooth._engine.spline.pieces import (
    PIECE,
    evaluate,
    set_curve_pieces,
    set_predictions,
    set_site_pieces,
)
from fastsmooth._engine.spline.records import (
    BASELINE,
    RECORD,
    RESPONSES,
    TASK_INTERVALS,
    record_ranges,
)
from fastsmooth._engine.spline.variances import filter_noise, set_noise_pieces

__all__ = [
    "BASELINE",
    "PIECE",
    "RECORD",
    "RESPONSES",
    "STATE",
    "TASK_INTERVALS",
    "Filtered",
    "SplineEquations",
    "evaluate",
    "filter_noise",
    "record_ranges",
    "run_filter",
    "set_curve_pieces",
    "set_noise_pieces",
    "set_predictions",
    "set_site_pieces",
]
