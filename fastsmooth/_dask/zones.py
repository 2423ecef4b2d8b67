"""Zones: the ranges of x that a pass is to keep, and the detail in which it digests each."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays import intervals_to, locate, slots_for
from fastsmooth._engine.runtime import Flags, Floats
from fastsmooth._engine.tolerances import EPS

# A zone's width may keep every site, allow stretches of any length, or keep nothing.
RAW, WIDEST, DROPPED = 0.0, 2.0**1000, math.inf


class Zones(NamedTuple):
    """Zone k has uppers[k − 1] < x ≤ uppers[k], and stretches of proxies up to widths[k] long."""

    uppers: Floats
    widths: Floats

    def widths_at(self, x: Floats) -> Floats:
        return self.widths[self.uppers.searchsorted(x)]

    def holds(self, x: Floats) -> Flags:
        """Return which x lie in zones that are kept. NaN lies in none."""
        if len(self.uppers) == 1:
            return np.asarray((x == x) & (self.widths[0] < DROPPED))
        intervals = intervals_to(self.uppers, slots_for(len(self.uppers), len(x)))
        return np.asarray((self.widths < DROPPED).take(locate(intervals, x)) & (x == x))

    def covers(self, other: Zones) -> bool:
        """Whether these zones keep at least as much detail as the other's, at every x."""
        uppers = np.union1d(self.uppers, other.uppers)
        return bool((self.widths_at(uppers) <= other.widths_at(uppers)).all())


NOWHERE = Zones(np.array([math.inf]), np.array([DROPPED]))


def around(lows: Floats, highs: Floats, reach: float, width: float) -> Zones:
    """Return zones of this width over all x within reach of the ranges, allowing for rounding.

    `lows` and `highs` must each be sorted.
    """
    if not len(lows):
        return NOWHERE
    with np.errstate(over="ignore"):
        lows = np.nextafter(lows - reach - 8 * EPS * np.abs(lows), -math.inf)
        highs = highs + reach + 8 * EPS * np.abs(highs)
    gaps = np.flatnonzero(lows[1:] > highs[:-1])
    ends = np.column_stack([lows[np.append(0, gaps + 1)], highs[np.append(gaps, -1)]])
    uppers = np.append(ends, math.inf)
    filled = uppers > np.append(-math.inf, uppers[:-1])
    return Zones(uppers[filled], np.resize([DROPPED, width], len(uppers))[filled])


def union(zones: list[Zones]) -> Zones:
    """Return the zones with the least of the widths at each x.

    Neighbours of equal width are joined, unless they are WIDEST: only their ends bound a stretch.
    """
    uppers = np.unique(np.concatenate([each.uppers for each in zones]))
    widths = np.full(len(uppers), DROPPED)
    for each in zones:
        np.minimum(widths, each.widths_at(uppers), out=widths)
    needed = np.append((widths[:-1] != widths[1:]) | (widths[:-1] == WIDEST), True)
    return Zones(uppers[needed], widths[needed])
