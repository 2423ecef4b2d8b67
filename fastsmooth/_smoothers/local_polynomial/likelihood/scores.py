"""The residuals and sums of a likelihood fit, for rows in memory or in a chunk."""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.families import Family
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.runtime import Floats, OutFloats, is_present
from fastsmooth._io.reading import usable_in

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


def sums_over(rows: Rows, leverages: Floats, *residuals: Floats) -> OutFloats:
    """Return Σ w, the sum of the leverages, and Σ w r² for each kind of residual."""
    usable = usable_in(rows)
    w = rows.w[usable] if is_present(rows.w) else np.ones(np.count_nonzero(usable))
    with np.errstate(over="ignore"):
        squares = [(w * each[usable] ** 2).sum() for each in residuals]
    return np.array([w.sum(), leverages[usable].sum(), *squares])
