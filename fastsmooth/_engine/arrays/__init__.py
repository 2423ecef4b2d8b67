"""Quick passes over arrays in any order, and the checks that make borrowed arrays safe."""

from fastsmooth._engine.arrays.borrowing import (
    WEIGHT_EXPONENTS,
    WIDEST_WEIGHTS,
    copy_of,
    require_sorted,
    require_unchanged,
)
from fastsmooth._engine.arrays.indices import NO_ROWS, concatenated_ranges, runs_of, spread_picks
from fastsmooth._engine.arrays.intervals import (
    Intervals,
    indices_outside,
    interpolate,
    intervals_to,
    locate,
    slots_for,
)
from fastsmooth._engine.arrays.order_statistics import median_of_many
from fastsmooth._engine.arrays.surveys import Survey, survey
from fastsmooth._engine.arrays.ticks import offsets_from

__all__ = [
    "NO_ROWS",
    "WEIGHT_EXPONENTS",
    "WIDEST_WEIGHTS",
    "Intervals",
    "Survey",
    "concatenated_ranges",
    "copy_of",
    "indices_outside",
    "interpolate",
    "intervals_to",
    "locate",
    "median_of_many",
    "offsets_from",
    "require_sorted",
    "require_unchanged",
    "runs_of",
    "slots_for",
    "spread_picks",
    "survey",
]
