"""What the references share: the rules on rounding and on holes, and the handling of arguments.

The numbers in those rules are part of the definitions in docs/accuracy.md and docs/usage.md. They
are written out here, and not imported, so that the references check the engine's copies too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._api.description import Description, estimator_of, required_value
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample
from fastsmooth._engine.runtime import is_present

Floats = NDArray[np.float64]
ROUNDING = 4 * 2.0**-52  # Two x within this share of their size count as one.
# Evenly spaced x often lie right on the limits for a hole's distances and for the growth of its
# variance, so both are a little wider.
LENIENCE, MOST_GROWTH = 1 + 1e-6, 2.5 * (1 + 1e-4)


def lengths(offsets: Any) -> Any:
    """Return the size of each number, or the Euclidean length of each row of a table."""
    return np.abs(offsets) if np.ndim(offsets) < 2 else np.hypot.reduce(offsets, axis=1)


def slack_at(point: Any, radius: float) -> float:
    """Return how near the radius a distance from the point must be to count as equal to it."""
    return min(ROUNDING * math.hypot(*np.ravel(point)) + 1e-9 * radius, radius / 8)


def measured(smoother: Description, sample: Sample) -> Any:
    """Return the smoothing parameter in x's measured units, or raise the smoother's own error."""
    value = required_value(smoother)
    estimator = estimator_of(smoother, SampleCache(sample))
    return estimator.parameter.measure(value, sample)


def usable_rows(sample: Sample) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    """Return which rows take part, and their x, y and weights."""
    x, y = sample.x, sample.rows.y
    w = sample.rows.w if is_present(sample.rows.w) else np.ones(len(x))
    usable = sample.checked.usable
    usable = np.ones(len(x), np.bool_) if usable is None else usable
    return usable, x[usable], y[usable], w[usable]


def at_each(
    sample: Sample,
    at: ArrayLike | None,
    curve: Callable[[Any], Any],
    deriv: int = 0,
    extrapolates: Callable[[Any], bool] | None = None,
) -> Any:
    """Return `curve(point)` at each point, in the caller's conventions.

    Without `at`, a hole gets NaN if the fit `extrapolates` at its x.
    """
    query = sample.query(at)
    points = sample.points(query.points)
    values = np.full(points.shape[: 1 + deriv], math.nan)  # A gradient has the points' shape.
    for i, point in enumerate(points):
        if not np.isnan(point).any():
            values[i] = curve(point)
    if at is None and extrapolates:
        values[[row for row in sample.holes() if extrapolates(sample.x[row])]] = math.nan
    return query.present(values, deriv)


def is_noisier(x: Floats, point: float, variance: Callable[[float], float]) -> bool:
    """Return whether the variance at the point is over 2.5 times that at the nearest x."""
    nearest = x[np.lexsort([x, np.abs(x - point)])[0]]
    return not variance(point) <= MOST_GROWTH * variance(nearest)


def is_beyond_support(
    x: Floats, point: float, deviation: float, variance: Callable[[float], float]
) -> bool:
    """Return whether a hole in one column is left unfilled, by the rule in docs/usage.md.

    Distances are in units of the kernel's standard deviation. `near` and `far` are those to the
    nearest row on each side.
    """
    distances = np.abs(x - point) / deviation / LENIENCE
    near, far = sorted(distances[side].min(initial=math.inf) for side in (x <= point, x >= point))
    has_second_row = np.any((distances * LENIENCE**2 >= 0.5) & (distances <= 1.5))
    if near == 0 or far <= 1.5 or (near <= 0.25 and has_second_row):
        return False
    return bool(near > 1 and far > 4) or is_noisier(x, point, variance)


def mean(y: Floats, w: Floats) -> float:
    """Return Σ w y / Σ w, or NaN if nothing has weight. The baseline keeps an offset harmless."""
    if not w.any():
        return math.nan
    baseline = y[w.argmax()]
    return float(baseline + np.average(y[w > 0] - baseline, weights=w[w > 0]))
