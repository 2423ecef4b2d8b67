"""The automatic fit of a smoother that may swing between the rows, where no score can see it."""

import math
from typing import Any

import numpy as np

from fastsmooth._core.estimator import Estimator
from fastsmooth._core.model import Model
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._selection.search import select

_WIDEST, _OTHERS, _PROBES = 64, 256, 17  # gaps in x, and points across each from end to end
_FREE_SWING = 0.25  # of the range of the fitted values; a real peak between sparse x may need it
_CHARGE = 0.05  # in AICc, for each factor of e beyond that: so a gap does not spoil the bulk


def _probes(x: Floats) -> Floats:
    """A row for each gap, among the widest and a sample of the others."""
    gaps = np.diff(x)
    widest = gaps.argpartition(-min(_WIDEST, len(gaps)))[-_WIDEST:]
    chosen = np.union1d(widest, np.linspace(0, len(gaps) - 1, _OTHERS).astype(int))
    return read_only(np.ascontiguousarray(np.linspace(x[chosen], x[chosen + 1], _PROBES, axis=1)))


def _swing(model: Model, probes: Floats) -> float:
    curve = model.predict(probes.ravel(), 0).reshape(probes.shape) / 2
    low, high = curve[:, [0, -1]].min(), curve[:, [0, -1]].max()
    beyond = max(curve.max() - high, low - curve.min())
    return float(beyond / max(high - low, 1e-9 * abs(high), 1e-9 * beyond)) if beyond else 0.0


def steady_choice(estimator: Estimator) -> Any:
    """The candidate with the least score once its swing is charged for."""
    choice, x = select(estimator), estimator.cache.sites.distinct
    if len(x) == 1:
        return choice.best
    scores = dict(zip(choice.grid, choice.scores, strict=True))
    best, least, probes = choice.best, math.inf, _probes(x)
    for value in dict.fromkeys([best, *sorted(scores, key=scores.__getitem__)]):
        score = max(scores[value], scores[choice.best])  # any that is lower is so by rounding
        if score >= least:
            break
        swing = _swing(estimator.model(value), probes)
        if (charged := score + _CHARGE * math.log(max(swing / _FREE_SWING, 1))) < least:
            best, least = value, charged
    return best
