"""LOWESS (Cleveland, 1979), with the rules in docs/smoothers.md."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.lowess.public import Lowess
from fastsmooth.kernels import tricube
from fastsmooth.reference._groups import for_each_group
from fastsmooth.reference._local_polynomial import estimate, extrapolates
from fastsmooth.reference._shared import Floats, at_each, mean, measured, slack_at, usable_rows


def _bandwidth(x: Floats, k: int, point: float) -> float:
    """Return the distance to the k-th nearest row."""
    return float(np.partition(np.abs(x - point), k - 1)[k - 1])


def _local_fit(x: Floats, y: Floats, w: Floats, point: float, k: int, degree: int) -> float:
    """Return the tricube fit, or the mean of the window's rows if they are all on its edge.

    It is NaN if none of the rows that count has any weight.
    """
    distances, h = np.abs(x - point), _bandwidth(x, k, point)
    if distances.min() < h - slack_at(point, h):
        return float(estimate(x[w > 0], y[w > 0], w[w > 0], point, h, tricube, degree, 0))
    return mean(y, w * (distances <= h + slack_at(point, h)))


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    span: float = 2 / 3,
    *,
    degree: int = 1,
    iterations: int | None = None,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Return a tricube fit out to the k-th nearest row of each point, with robust weights.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.lowess`.
    span : float, optional
        As in `fastsmooth.lowess`.
    degree, iterations : int, optional
        As in `fastsmooth.lowess`.
    at, weights : array_like, optional
        As in `fastsmooth.lowess`.
    by : array_like, optional
        As in `fastsmooth.lowess`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.lowess([4, 0, 2, 1, 3], [9, 1, 5, 3, 7], 1).round(9)
    array([9., 1., 5., 3., 7.])
    """
    if by is not None:
        return for_each_group(
            partial(lowess, span=span, degree=degree, iterations=iterations), x, y, weights, at, by
        )
    smoother, sample = Lowess(span, degree, iterations), read_sample(x, y, weights)
    span = measured(smoother, sample)
    _, xs, ys, ws = usable_rows(sample)
    k = min(max(math.floor(span * len(xs) + 1e-7), 2), len(xs))
    stages = [ws]  # Each iteration adds its weights.

    def curve(point: float) -> float:
        """Return the fit under the latest weights that leave the window any."""
        fits = (_local_fit(xs, ys, w, point, k, smoother.degree) for w in reversed(stages))
        return next(fit for fit in fits if not math.isnan(fit))

    counts = np.unique(ys, return_counts=True)[1]
    usual = 0 if len(counts) <= 2 or 2 * counts.max() > len(ys) else 3
    for _ in range(usual if smoother.iterations is None else smoother.iterations):
        sizes = np.sqrt(ws) * np.abs(ys - [curve(point) for point in xs])
        cutoff = 6 * np.median(sizes)
        if cutoff <= max(1e-7 * sizes.mean(), 1e-13 * np.abs(np.sqrt(ws) * ys).max()):
            break  # Going on would only chase rounding.
        stages.append(ws * (1 - np.minimum(sizes / cutoff, 1) ** 2) ** 2)
    form = partial(_bandwidth, xs, k), tricube, smoother.degree
    return at_each(sample, at, curve, extrapolates=lambda point: extrapolates(xs, ws, point, *form))
