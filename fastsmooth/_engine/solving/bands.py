"""The last step to an interval's ends, in one pass over the points."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.simd import item, put

INVERSE_DF_GRID = np.linspace(0, 1, 1025)  # between which Student's quantiles are interpolated


@compiled
def set_ends(
    curve: Floats, centres: Floats, quantiles: Floats, errors: OutFloats, inverse_df: OutFloats
) -> None:
    """The standard errors become the lower ends, and the inverse degrees of freedom the upper.

    Each interval is widened to hold the curve. Degrees of freedom below 1, or NaN, count as 1.
    """
    last = len(quantiles) - 1
    for i in range(len(errors)):
        place = max(item(inverse_df, i), 0.0) * last if item(inverse_df, i) < 1 else last
        k = min(int(place), last - 1)
        below, above = item(quantiles, k), item(quantiles, k + 1)
        half = item(errors, i) * (below + (place - k) * (above - below))
        lower, upper, value = item(centres, i) - half, item(centres, i) + half, item(curve, i)
        put(errors, i, value if value < lower else lower)
        put(inverse_df, i, value if value > upper else upper)
