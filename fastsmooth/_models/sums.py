"""The totals of a model that has worked out its residuals and leverages at every row."""

import math

import numpy as np

from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.runtime import Floats, OutFloats, is_present
from fastsmooth._io.reading import usable_in


def sums_over(rows: Rows, leverages: Floats, *residuals: Floats) -> OutFloats:
    """Return Σ w, the sum of the leverages, and Σ w r² for each kind of residual."""
    usable = usable_in(rows)
    w = rows.w[usable] if is_present(rows.w) else np.ones(np.count_nonzero(usable))
    with np.errstate(over="ignore"):
        squares = [(w * each[usable] ** 2).sum() for each in residuals]
    return np.array([w.sum(), leverages[usable].sum(), *squares])


def totals_from(sums: Floats, n: int, residual_df: float, scales: tuple[float, float]) -> Totals:
    """Take the sums of the residuals, and perhaps the loo ones, with y and w times these scales."""
    weight, df, rss, press = np.append(sums, math.nan)[:4].tolist()
    return Totals(n, weight, rss, press, df, n - df, residual_df, 1 / scales[0], 1 / scales[1])
