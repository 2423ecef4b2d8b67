"""What a search needs to know about the data before it tries any smoother."""

import math
from typing import Any

import numpy as np

from fastsmooth._core.sample import Data
from fastsmooth._engine.arrays import spread_picks
from fastsmooth._engine.ordering import may_have_ties
from fastsmooth._engine.runtime import Floats, Indices
from fastsmooth._engine.tolerances import NEGLIGIBLE_RESIDUAL, ROUNDING_OF_Y
from fastsmooth._engine.windows import kth_distances, sum_bends

_SAMPLED = 1 << 14  # values, whose quantiles are then within about 1% of those of all


def half_difference(a: Any, b: Any) -> Any:
    """(a − b)/2, which unlike a − b cannot overflow."""
    return a / 2 - b / 2


def _picks(n: int) -> Indices:
    return np.arange(n) if n <= _SAMPLED else spread_picks(n, _SAMPLED)


class Spacing:
    """How sorted, distinct x are spread. With only one, its own size stands in for every length."""

    def __init__(self, x: Floats) -> None:
        self._x = x
        self.count = m = len(x)
        picks = _picks(m - 1)
        self._half_gaps = half_difference(x[picks + 1], x[picks])
        size = abs(x.item(0)) or 1.0
        self.median_gap = 2 * float(np.median(self._half_gaps)) if m > 1 else size
        self.range = x.item(-1) - x.item(0) or size
        self.spread = x.item(3 * m // 4) - x.item(m // 4) or size

    def is_even(self, k: int) -> bool:
        """Whether x is a lattice, jittered or with holes, on which no x is far from k others."""
        usual = np.abs(self._half_gaps - self.median_gap / 2) <= self.median_gap / 8
        if np.count_nonzero(usual) < 0.75 * len(usual):
            return False
        return bool(kth_distances(self._x, self._x, k).max() <= 3 * k * self.median_gap)


def repeated_rows(data: Data) -> int:
    """How many rows are copies that add no information.

    Those are all but one of the rows at an x where y never differs. If the other rows all occur a
    multiple of c times, the whole data set was repeated, and one in c of them counts.
    """
    checked = data.check()
    if data.columns == 1 and (
        checked.x.increasing or not (data.is_sorted or may_have_ties(data.x, checked.usable))
    ):
        return 0
    sites = data.in_order()[0]
    x, y, _ = sites.members
    if len(sites.rows.x) == len(x):
        return 0
    starts, sizes = sites.starts[:-1], np.diff(sites.starts)
    mixed = np.minimum.reduceat(y, starts) < np.maximum.reduceat(y, starts)
    copies = int(np.gcd.reduce(sizes[mixed]))
    for start, size in zip(starts[mixed], sizes[mixed], strict=True):
        if copies == 1:
            break
        counts = np.unique(y[start : start + size], return_counts=True)[1]
        copies = math.gcd(copies, int(np.gcd.reduce(counts)))
    return len(x) - int(np.count_nonzero(~mixed)) - int(sizes[mixed].sum()) // max(copies, 1)


def noise_level(data: Data) -> float:
    """The mse of the true curve, estimated with no smoothing, in scaled units."""
    sites = data.in_order()[0]
    m = len(sites.rows.x)
    squares = float(sites.scatter.sum()) + sum_bends(sites.rows) * m / max(m - 4, 1)
    return squares / (float(sites.rows.w.sum()) or m)


def negligible_residual(data: Data) -> float:
    """The size, in scaled units, below which a fit is as good as perfect. No one y decides it."""
    y = data.usable_part(data.rows.y)
    sample = np.sort(y[_picks(len(y))]) * data.check().y_scale
    low, high = sample.item(len(sample) // 20), sample.item(-1 - len(sample) // 20)
    return ROUNDING_OF_Y * max(-low, high) + NEGLIGIBLE_RESIDUAL * (high - low)
