"""The loo residuals of a likelihood fit, for rows in memory or in a chunk."""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.families import Family
from fastsmooth._engine.runtime import Floats, OutFloats

_HIGH_LEVERAGE = 0.5


def residuals_left_out(
    family: Family, y: Floats, links: Floats, leverages: Floats, by_squares: Callable[[], Floats]
) -> OutFloats:
    """Return y less the fit without the row, after one of Newton's steps from the fit with it.

    One step cannot tell for a row that decides its own fit. That row gets the loo residual
    `by_squares`, with its prediction brought into range.
    """
    variances, residuals = family.variances(links), y - family.means(links.copy())
    with np.errstate(all="ignore"):
        steps = np.where(variances > 0, residuals / variances * leverages / (1 - leverages), 0)
    predictions = family.means(links - steps)
    if (is_lone := leverages > _HIGH_LEVERAGE).any():
        predictions[is_lone] = (y - by_squares())[is_lone].clip(0, family.highest)
    return np.subtract(y, predictions, out=predictions)
