"""The steps of the automatic fit. Its local fits are approximate, and only guide a choice."""

from fastsmooth._engine.automatic.bundle_sums import filled, merged_bundles, sum_bundles
from fastsmooth._engine.automatic.bundles import FIELDS, BundleFields, set_fields, x_scale_for
from fastsmooth._engine.automatic.dependence import find_dependence
from fastsmooth._engine.automatic.gaps import Shape
from fastsmooth._engine.automatic.knots import bandwidths_between, join_knots
from fastsmooth._engine.automatic.ladder import (
    MOST_RUNGS,
    PER_DF,
    TAILS,
    Evidence,
    long_run,
    set_choice,
    set_costs,
    set_rungs,
)
from fastsmooth._engine.automatic.left_out import fit_left_out
from fastsmooth._engine.automatic.noise import MANY_BUNDLES, from_replicates
from fastsmooth._engine.automatic.noise_models import inflations_at
from fastsmooth._engine.automatic.pilot import SMALLEST_VARIANCE, Settled, settle
from fastsmooth._engine.automatic.profiles import KNOTS_EACH, Blend, set_profile
from fastsmooth._engine.automatic.workspace import space_size

__all__ = [
    "FIELDS",
    "KNOTS_EACH",
    "MANY_BUNDLES",
    "MOST_RUNGS",
    "PER_DF",
    "SMALLEST_VARIANCE",
    "TAILS",
    "Blend",
    "BundleFields",
    "Evidence",
    "Settled",
    "Shape",
    "bandwidths_between",
    "filled",
    "find_dependence",
    "fit_left_out",
    "from_replicates",
    "inflations_at",
    "join_knots",
    "long_run",
    "merged_bundles",
    "set_choice",
    "set_costs",
    "set_fields",
    "set_profile",
    "set_rungs",
    "settle",
    "space_size",
    "sum_bundles",
    "x_scale_for",
]
