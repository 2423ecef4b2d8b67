"""Many small groups at once. Each function takes a batch of them, in one call of compiled code."""

from fastsmooth._engine.groups.automatic import GroupChoices, choose_in_groups
from fastsmooth._engine.groups.batches import Batch, Fitted, batch_of, order_by_group
from fastsmooth._engine.groups.local_polynomials import blank_unfilled, fit_local
from fastsmooth._engine.groups.lowess import lowess_curves, may_have_outliers
from fastsmooth._engine.groups.means import bin_means, nearest_means
from fastsmooth._engine.groups.splines import MOST_BATCHED_KNOTS, spline_curves

__all__ = [
    "MOST_BATCHED_KNOTS",
    "Batch",
    "Fitted",
    "GroupChoices",
    "batch_of",
    "bin_means",
    "blank_unfilled",
    "choose_in_groups",
    "fit_local",
    "lowess_curves",
    "may_have_outliers",
    "nearest_means",
    "order_by_group",
    "spline_curves",
]
