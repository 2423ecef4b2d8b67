"""A bandwidth that the caller gives as a function of x."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H


class VaryingBandwidth:
    """The caller's function, made to take and return floats on the axis of x. It can be pickled.

    `typical` is its size at the rows. It only guides the choice of units and of work.
    """

    def __init__(self, function: Callable[[Any], Any], sample: Sample) -> None:
        self._function = function
        x = sample.x[:: len(sample.x) // 64 + 1]
        self.typical = float(np.nanmedian(self(x)))

    def where_valid(self, points: Floats) -> Floats:
        """Return h at places that the caller never asked for, with NaN wherever it is not valid."""
        h = np.asarray(self._function(points), np.float64)
        return read_only(np.where((h >= SMALLEST_H) & (h <= LARGEST_H), h, np.nan))

    def __call__(self, points: Floats) -> Floats:
        """Return h at these points, or NaN at missing ones. Any other invalid h is an error."""
        return read_only(np.ascontiguousarray(self._function(points), np.float64))


type Bandwidth = float | VaryingBandwidth


def typical_of(h: Bandwidth) -> float:
    return h if isinstance(h, float) else h.typical


def bandwidths_at(h: Bandwidth, points: Floats) -> Floats:
    return read_only(np.full(len(points), h)) if isinstance(h, float) else h(points)
