"""The inner loops of the automatic fit. Its local fits are approximate, and only guide a choice."""

from fastsmooth._engine.automatic.bundle_sums import BUNDLE_COUNT, merged_bundles, sum_bundles
from fastsmooth._engine.automatic.chain import posterior_of
from fastsmooth._engine.automatic.knots import bandwidths_between, join_knots
from fastsmooth._engine.automatic.left_out import fit_left_out
from fastsmooth._engine.automatic.trial_fits import fit_trials

__all__ = [
    "BUNDLE_COUNT",
    "bandwidths_between",
    "fit_left_out",
    "fit_trials",
    "join_knots",
    "merged_bundles",
    "posterior_of",
    "sum_bundles",
]
