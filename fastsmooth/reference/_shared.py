"""The rule on rounding, and the way in and out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._inputs import Data

Floats = NDArray[np.float64]
ROUNDING = 4 * 2.0**-52


def lengths(offsets: Any) -> Any:
    """Of numbers, or of the rows of a table."""
    return np.abs(offsets) if np.ndim(offsets) < 2 else np.hypot.reduce(offsets, axis=1)


def slack_at(point: Any, radius: float) -> float:
    """A distance this near the radius is equal to it."""
    return min(ROUNDING * math.hypot(*np.ravel(point)) + 1e-9 * radius, radius / 8)


def usable_rows(data: Data) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    x, (_, y, w) = data.x, data.rows
    usable = data.check().usable
    usable = np.ones(len(x), np.bool_) if usable is None else usable
    return usable, x[usable], y[usable], (w if len(w) else np.ones(len(x)))[usable]


def at_each(data: Data, at: ArrayLike | None, curve: Callable[[Any], Any], deriv: int = 0) -> Any:
    query = data.points(at)
    values = np.full(query.points.shape[: 1 + deriv], math.nan)  # a gradient has x's shape
    for i, point in enumerate(query.points):
        if not np.isnan(point).any():
            values[i] = curve(point)
    return query.present(values, deriv)


def mean(y: Floats, w: Floats) -> float:
    """NaN if nothing has weight. Measuring y from one of its values keeps an offset harmless."""
    if not w.any():
        return math.nan
    level = y[w.argmax()]
    return float(level + np.average(y[w > 0] - level, weights=w[w > 0]))
