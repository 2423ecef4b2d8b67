"""The automatic fit of a smoother that may swing between the rows, where no score can see it.

A curve's swing is how far it goes beyond the range of its fitted values, as a share of that range.
"""

import math
from typing import Any

import numpy as np

from fastsmooth._core.estimator import Estimator
from fastsmooth._core.model import Model
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._selection.automatic.counts import CountJudge

_WIDEST, _OTHERS = 64, 256  # The curve is looked at in the widest gaps in x, and in some others.
_POINTS_PER_GAP = 17
_FREE_SWING = 0.25  # This much is not charged for, as a real peak between sparse x may need it.
_CHARGE = 0.1  # Each factor of e beyond that costs each row this share of its variance.


def _points_in_gaps(x: Floats) -> Floats:
    """Return a table with a line for each chosen gap, of points from its one end to the other."""
    gaps = np.diff(x)
    widest = gaps.argpartition(-min(_WIDEST, len(gaps)))[-_WIDEST:]
    chosen = np.union1d(widest, np.linspace(0, len(gaps) - 1, _OTHERS).astype(int))
    points = np.linspace(x[chosen], x[chosen + 1], _POINTS_PER_GAP, axis=1)
    return read_only(np.ascontiguousarray(points))


def _swing(model: Model, points: Floats) -> float:
    curve = model.predict(points.ravel(), 0).reshape(points.shape) / 2  # Halves cannot overflow.
    low, high = curve[:, [0, -1]].min(), curve[:, [0, -1]].max()
    beyond = max(curve.max() - high, low - curve.min())
    return float(beyond / max(high - low, 1e-9 * abs(high), 1e-9 * beyond)) if beyond else 0.0


def steady_choice(estimator: Estimator, judge: CountJudge) -> Any:
    """Return the candidate with the least score once its swing is charged for."""
    x, scores = estimator.cache.sites.distinct, judge.tried
    if len(x) == 1:
        return judge.best
    best, least, points = judge.best, math.inf, _points_in_gaps(x)
    for value in dict.fromkeys([best, *sorted(scores, key=scores.__getitem__)]):
        score = max(scores[value], scores[judge.best])  # Only rounding can make a score lower.
        if score >= least:
            break
        swing = _swing(estimator.model(value), points)
        charged = score + _CHARGE * judge.rows_each * math.log(max(swing / _FREE_SWING, 1))
        if charged < least:
            best, least = value, charged
    return best
