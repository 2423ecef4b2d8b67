"""The ends of Student's t intervals, from standard errors, in one pass over the points."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.simd import item, put

# Student's quantiles are tabulated at these values of 1/df, and interpolated linearly between them.
INVERSE_DF_GRID = np.linspace(0, 1, 1025)


@compiled
def set_ends(
    curve: Floats,
    centres: Floats,
    quantiles: Floats,
    errors_then_lower: OutFloats,
    inverse_df_then_upper: OutFloats,
) -> None:
    """Overwrite the last two arrays with centre ∓ quantile · standard error, to save memory.

    `errors_then_lower` holds the standard errors on entry, and the lower ends on return.
    `inverse_df_then_upper` holds the inverse df on entry, and the upper ends on return.

    `quantiles` has an entry for each of INVERSE_DF_GRID. An inverse df that is NaN or over 1
    counts as 1. Each interval is widened, if need be, to hold the `curve`.
    """
    last = len(quantiles) - 1
    for i in range(len(errors_then_lower)):
        standard_error, inverse_df = item(errors_then_lower, i), item(inverse_df_then_upper, i)
        place = max(inverse_df, 0.0) * last if inverse_df < 1 else last
        k = min(int(place), last - 1)
        below, above = item(quantiles, k), item(quantiles, k + 1)
        half = standard_error * (below + (place - k) * (above - below))
        lower, upper, value = item(centres, i) - half, item(centres, i) + half, item(curve, i)
        put(errors_then_lower, i, value if value < lower else lower)
        put(inverse_df_then_upper, i, value if value > upper else upper)
