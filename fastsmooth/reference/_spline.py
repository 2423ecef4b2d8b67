"""The least-squares cubic spline."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import BSpline
lazy from scipy.linalg import lstsq, null_space, pinv

from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.spline.public import Spline
from fastsmooth.reference._shared import at_each, is_noisier, mean, measured, usable_rows


def spline(
    x: ArrayLike,
    y: ArrayLike,
    knots: int | ArrayLike,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Any:
    """Of the splines with the least Σ w r², the one with the least ∫ f″². See `fastsmooth.spline`.

    It takes a dense SVD in float64, so it loses digits where x or the knots nearly coincide.
    """
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    given = sample.conventions.measure_breaks(measured(Spline(knots), sample), "knots")
    low = xs.min()
    high = xs.max()
    level = mean(ys, ws)
    if low == high:
        return at_each(sample, at, lambda point: level if point == low else math.nan)
    inner = (
        np.quantile(xs, np.arange(1, given + 1) / (given + 1)) if isinstance(given, int) else given
    )
    breaks = np.unique(np.clip([low, *inner, high], low, high))
    basis = BSpline(np.pad(breaks, 3, "edge"), np.eye(len(breaks) + 2), 3, extrapolate=False)

    design = basis(xs) * np.sqrt(ws)[:, None]
    cutoff = max(design.shape) * 2.0**-52
    solver = pinv(design, rtol=cutoff)  # from √w·y to the coefficients
    free = null_space(np.linalg.qr(design, "r"), cutoff)
    if free.size:  # f″ is linear between knots, so ∫ f″² = Σ length·(middle² + change²/12)
        ends, roots = basis(breaks, 2), np.sqrt(np.diff(breaks))[:, None]
        bends = np.vstack(
            [roots * (ends[1:] + ends[:-1]) / 2, roots * np.diff(ends, axis=0) / 12**0.5]
        )
        solver -= free @ lstsq(bends @ free, bends @ solver)[0]
    fit = solver @ ((ys - level) * np.sqrt(ws))

    def extrapolates(hole: float) -> bool:
        return is_noisier(xs, hole, lambda point: float(np.sum((basis(point) @ solver) ** 2)))

    return at_each(sample, at, lambda point: level + basis(point) @ fit, extrapolates=extrapolates)
