"""Which stretches of x a pass is to keep, and in how much detail."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays import intervals_to, locate, slots_for
from fastsmooth._engine.runtime import Flags, Floats
from fastsmooth._engine.tolerances import EPS

RAW, WIDEST = 0.0, 2.0**1000  # widths that keep every site, and that set no bound


class Zones(NamedTuple):
    """Zone k holds x up to uppers[k]. Its width bounds a digest's stretches; infinity drops it."""

    uppers: Floats
    widths: Floats

    def widths_at(self, x: Floats) -> Floats:
        return self.widths[self.uppers.searchsorted(x)]

    def holds(self, x: Floats) -> Flags:
        """It is False for NaN."""
        if len(self.uppers) == 1:
            return np.asarray((x == x) & (self.widths[0] < math.inf))
        intervals = intervals_to(self.uppers, slots_for(len(self.uppers), len(x)))
        return np.asarray((self.widths < math.inf).take(locate(intervals, x)) & (x == x))

    def covers(self, other: Zones) -> bool:
        uppers = np.union1d(self.uppers, other.uppers)
        return bool((self.widths_at(uppers) <= other.widths_at(uppers)).all())


NOWHERE = Zones(np.array([math.inf]), np.array([math.inf]))


def around(lows: Floats, highs: Floats, reach: float, width: float) -> Zones:
    """Within reach of these ranges, and a little more for rounding. Both ends are in order."""
    if not len(lows):
        return NOWHERE
    with np.errstate(over="ignore"):
        lows = np.nextafter(lows - reach - 8 * EPS * np.abs(lows), -math.inf)
        highs = highs + reach + 8 * EPS * np.abs(highs)
    gaps = np.flatnonzero(lows[1:] > highs[:-1])
    ends = np.column_stack([lows[np.append(0, gaps + 1)], highs[np.append(gaps, -1)]])
    uppers = np.append(ends, math.inf)
    filled = uppers > np.append(-math.inf, uppers[:-1])
    return Zones(uppers[filled], np.resize([math.inf, width], len(uppers))[filled])


def union(zones: list[Zones]) -> Zones:
    """The finest of them at each x."""
    uppers = np.unique(np.concatenate([own.uppers for own in zones]))
    widths = np.full(len(uppers), math.inf)
    for own in zones:
        np.minimum(widths, own.widths_at(uppers), out=widths)
    needed = np.append((widths[:-1] != widths[1:]) | (widths[:-1] == WIDEST), True)
    return Zones(uppers[needed], widths[needed])
