"""How the distinct values in a column of x are spread."""

from typing import Any

import numpy as np

from fastsmooth._engine.arrays import spread_picks
from fastsmooth._engine.runtime import Floats, Indices
from fastsmooth._engine.windows import kth_distances

_SAMPLED = 1 << 14  # The quantiles of this many values are within about 1% of those of all.


def half_difference(a: Any, b: Any) -> Any:
    """Return (a − b)/2, which unlike a − b cannot overflow."""
    return a / 2 - b / 2


def picks_for_quantiles(n: int) -> Indices:
    return np.arange(n) if n <= _SAMPLED else spread_picks(n, _SAMPLED)


class Spacing:
    """The median gap, range and interquartile `spread` of sorted, distinct x.

    If there is only one x, its own size stands in for every length.
    """

    def __init__(self, x: Floats) -> None:
        self._x = x
        self.count = m = len(x)
        picks = picks_for_quantiles(m - 1)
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
