"""The sweep, which serves any kernel on sorted sites and hands its doubts to the careful method."""

from fastsmooth._engine.sweep.in_order import (
    estimate_in_order,
    estimate_singly,
    estimate_span,
    outputs_in_order,
    sweep_tasks,
)
from fastsmooth._engine.sweep.scores import (
    refit_residuals,
    rows_to_refit,
    tally_in_order,
    tally_widened,
)

__all__ = [
    "estimate_in_order",
    "estimate_singly",
    "estimate_span",
    "outputs_in_order",
    "refit_residuals",
    "rows_to_refit",
    "sweep_tasks",
    "tally_in_order",
    "tally_widened",
]
