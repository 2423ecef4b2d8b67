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
    scoring_outputs,
    tally_in_order,
    tally_widened,
)
from fastsmooth._engine.sweep.thinning import allowed_error

__all__ = [
    "allowed_error",
    "estimate_in_order",
    "estimate_singly",
    "estimate_span",
    "outputs_in_order",
    "refit_residuals",
    "rows_to_refit",
    "scoring_outputs",
    "sweep_tasks",
    "tally_in_order",
    "tally_widened",
]
