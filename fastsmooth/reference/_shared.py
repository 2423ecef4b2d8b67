"""The rule on rounding, and the way in and out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._api.description import Description, estimator_of, required_value
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample

Floats = NDArray[np.float64]
ROUNDING = 4 * 2.0**-52
# Evenly spaced x often lie right on the limits for a hole, so those are a little wider.
LENIENCE, MOST_GROWTH = 1 + 1e-6, 2.5 * (1 + 1e-4)


def lengths(offsets: Any) -> Any:
    """Of numbers, or of the rows of a table."""
    return np.abs(offsets) if np.ndim(offsets) < 2 else np.hypot.reduce(offsets, axis=1)


def slack_at(point: Any, radius: float) -> float:
    """A distance this near the radius is equal to it."""
    return min(ROUNDING * math.hypot(*np.ravel(point)) + 1e-9 * radius, radius / 8)


def measured(smoother: Description, sample: Sample) -> Any:
    """Return the smoothing parameter, or the error that the smoother itself would raise."""
    value = required_value(smoother)
    estimator = estimator_of(smoother, SampleCache(sample))
    return estimator.parameter.measure(value, sample)


def usable_rows(sample: Sample) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    x, (_, y, w) = sample.x, sample.rows
    usable = sample.checked.usable
    usable = np.ones(len(x), np.bool_) if usable is None else usable
    return usable, x[usable], y[usable], (w if len(w) else np.ones(len(x)))[usable]


def at_each(
    sample: Sample,
    at: ArrayLike | None,
    curve: Callable[[Any], Any],
    deriv: int = 0,
    extrapolates: Callable[[Any], bool] | None = None,
) -> Any:
    """Without `at`, a row that takes no part gets NaN if the fit `extrapolates` at its x."""
    query = sample.query(at)
    points = sample.points(query.points)
    values = np.full(points.shape[: 1 + deriv], math.nan)  # a gradient has x's shape
    for i, point in enumerate(points):
        if not np.isnan(point).any():
            values[i] = curve(point)
    if at is None and extrapolates:
        values[[row for row in sample.holes() if extrapolates(sample.x[row])]] = math.nan
    return query.present(values, deriv)


def is_noisier(x: Floats, point: float, variance: Callable[[float], float]) -> bool:
    """Whether the variance at the point is over 2.5 times that at the nearest x."""
    nearest = x[np.lexsort([x, np.abs(x - point)])[0]]
    return not variance(point) <= MOST_GROWTH * variance(nearest)


def is_beyond_support(
    x: Floats, point: float, deviation: float, variance: Callable[[float], float]
) -> bool:
    """The rule for a hole in one column, under a kernel with this standard deviation."""
    distances = np.abs(x - point) / deviation / LENIENCE
    near, far = sorted(distances[side].min(initial=math.inf) for side in (x <= point, x >= point))
    has_baseline = np.any((distances * LENIENCE**2 >= 0.5) & (distances <= 1.5))
    if near == 0 or far <= 1.5 or (near <= 0.25 and has_baseline):
        return False
    return bool(near > 1 and far > 4) or is_noisier(x, point, variance)


def mean(y: Floats, w: Floats) -> float:
    """NaN if nothing has weight. Measuring y from one of its values keeps an offset harmless."""
    if not w.any():
        return math.nan
    level = y[w.argmax()]
    return float(level + np.average(y[w > 0] - level, weights=w[w > 0]))
