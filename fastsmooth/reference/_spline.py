"""The least-squares cubic spline."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import BSpline
lazy from scipy.linalg import lstsq, null_space, pinv

from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.spline.public import Spline
from fastsmooth.reference._groups import for_each_group
from fastsmooth.reference._shared import at_each, is_noisier, mean, measured, usable_rows


def spline(
    x: ArrayLike,
    y: ArrayLike,
    knots: int | ArrayLike,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Return, of the cubic splines with the least Σ w r², the one with the least ∫ f″².

    It takes a dense SVD in float64, so it loses digits where x or the knots nearly coincide.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.spline`.
    knots : int or array_like
        As in `fastsmooth.spline`.
    at, weights : array_like, optional
        As in `fastsmooth.spline`.
    by : array_like, optional
        As in `fastsmooth.spline`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.spline([0, 1, 2, 3, 4], [0, 1, 8, 27, 64], 1, at=[1.5, 5]).round(9)
    array([3.375,   nan])
    """
    if by is not None:
        return for_each_group(partial(spline, knots=knots), x, y, weights, at, by)
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    given = sample.conventions.measure_breaks(measured(Spline(knots), sample), "knots")
    low, high = xs.min(), xs.max()
    baseline = mean(ys, ws)
    if low == high:
        return at_each(sample, at, lambda point: baseline if point == low else math.nan)
    inner = (
        np.quantile(xs, np.arange(1, given + 1) / (given + 1)) if isinstance(given, int) else given
    )
    breaks = np.unique(np.clip([low, *inner, high], low, high))
    basis = BSpline(np.pad(breaks, 3, "edge"), np.eye(len(breaks) + 2), 3, extrapolate=False)

    design = basis(xs) * np.sqrt(ws)[:, None]
    cutoff = max(design.shape) * 2.0**-52
    solver = pinv(design, rtol=cutoff)  # It takes √w·y to the coefficients.
    free = null_space(np.linalg.qr(design, "r"), cutoff)
    if free.size:
        # These directions change no fitted value, so they are chosen to minimise ∫ f″². As f″ is
        # linear between knots, that is Σ length·(middle² + change²/12) = ‖bends·coefficients‖².
        ends, roots = basis(breaks, 2), np.sqrt(np.diff(breaks))[:, None]
        bends = np.vstack(
            [roots * (ends[1:] + ends[:-1]) / 2, roots * np.diff(ends, axis=0) / 12**0.5]
        )
        solver -= free @ lstsq(bends @ free, bends @ solver)[0]
    coefficients = solver @ ((ys - baseline) * np.sqrt(ws))

    def extrapolates(hole: float) -> bool:
        return is_noisier(xs, hole, lambda point: float(np.sum((basis(point) @ solver) ** 2)))

    def curve(point: float) -> Any:
        return baseline + basis(point) @ coefficients

    return at_each(sample, at, curve, extrapolates=extrapolates)
