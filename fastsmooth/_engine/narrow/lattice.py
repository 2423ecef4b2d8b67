"""Finding that x is a lattice: evenly spaced and increasing, but for rounding."""

import math
from typing import NamedTuple

from fastsmooth._engine.problem import Window
from fastsmooth._engine.runtime.array_types import Floats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    fused,
    greatest,
    item,
    lane_numbers,
    larger,
    least,
    load,
    smaller,
    splat,
    total,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import LATTICE_JITTER, TIED_DISTANCE, X_ROUNDING

_LEAST_STEP, _GREATEST_STEP = 2.0**-64, 2.0**64  # Between these, a derivative needs no unit of x.


class Lattice(NamedTuple):
    """The distance between rows i and j is (j − i)·step, to within the `jitter`."""

    step: float
    jitter: float
    greatest: float  # This is the greatest |x|.

    def reaches(self, window: Window) -> tuple[int, int]:
        """Return the fewest and the most rows that a whole window may hold on each side."""
        slack = TIED_DISTANCE * window.radius
        slacks = slack, slack + X_ROUNDING * self.greatest
        is_closed = window.gaussian or not window.outer
        inner, outer = slacks if is_closed else (-slacks[1], -slacks[0])
        limits = window.radius + inner - self.jitter, window.radius + outer + self.jitter
        return int(limits[0] / self.step), int(limits[1] / self.step)


@compiled
def _stray_range(x: Floats, start: int, stop: int, step: float) -> tuple[float, float]:
    """Return the least and the greatest x_i − x_0 − i·step, for eight or more rows start:stop."""
    lows, highs, unless_missing = splat(math.inf), splat(-math.inf), splat(0.0)
    for next_start in range(start, stop, LANES):
        i = min(next_start, stop - LANES)
        stray = fused(lane_numbers() + i, -step, load(x, i) - item(x, 0))
        lows, highs, unless_missing = (
            smaller(stray, lows),
            larger(stray, highs),
            unless_missing + stray,
        )
    return least(lows), greatest(highs) + 0.0 * total(unless_missing)


def lattice_of(x: Floats, window: Window, most_steps: float) -> Lattice | None:
    """Return the lattice, if many x lie on one and the radius is up to that many steps."""
    first, last, middle = x.item(0), x.item(-1), len(x) // 2
    step = (last - first) / (len(x) - 1)
    if not (_LEAST_STEP < step < _GREATEST_STEP and step / 2 < window.radius <= most_steps * step):
        return None
    most_jitter = LATTICE_JITTER * min(window.h, 8 * step)
    if not abs(x.item(middle) - first - middle * step) <= most_jitter:
        return None
    tasks = spans(len(x), 2 * STREAM_ROWS)
    lows, highs = zip(*run(lambda s: _stray_range(x, s.start, s.stop, step), tasks), strict=True)
    jitter, size = max(highs) - min(lows), max(-first, last)
    # The rows must also be far from near-ties, which would count as one.
    if math.isnan(sum(highs)) or jitter > most_jitter or step < 1024 * X_ROUNDING * size:
        return None
    return Lattice(step, jitter, size)
