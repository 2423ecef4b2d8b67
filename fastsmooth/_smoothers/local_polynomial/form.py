"""Everything that defines a local polynomial but its bandwidth."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._core.families import Family
from fastsmooth._engine.automatic import Shape
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Widths, Window, read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.windows import kth_distances
from fastsmooth._io.arguments import LARGEST_H
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, bandwidths_at, typical_of
from fastsmooth.kernels import Kernel, gaussian


class Form(NamedTuple):
    """A degree, a kernel, and the `min_neighbors` that widens the kernel where x is sparse.

    A point's *floor* is the bandwidth at which the kernel's standard deviation is half the distance
    to the `neighbors`-th nearest distinct x. A point whose floor is above h is *widened* to it.
    """

    degree: int
    kernel: Kernel
    neighbors: int
    family: Family | None = None  # Without one, the fit is by least squares.

    def window(self, bandwidth: Bandwidth) -> Window:
        """Return the kernel at this bandwidth or, if it varies, at its typical size."""
        kernel, h = self.kernel, typical_of(bandwidth)
        return Window(h, kernel.radius * h, kernel is gaussian, *(kernel.exponents or (0, 0)))

    @property
    def deviation(self) -> float:
        """The kernel's standard deviation, in units of h."""
        return math.sqrt(self.kernel.mu2)

    @property
    def shape(self) -> Shape:
        return Shape(self.window(1.0), self.deviation, self.degree)

    @property
    def h_per_distance(self) -> float:
        """The ratio of a point's floor to its distance from the `neighbors`-th nearest x."""
        return 0.5 / self.deviation

    def floors(self, sites: Sites, points: Floats) -> Floats:
        """Return the floor at each sorted point."""
        per_distance = self.h_per_distance
        distances = kth_distances(sites.distinct, points, self.neighbors)
        np.minimum(distances, LARGEST_H / per_distance, out=distances)
        distances *= per_distance
        return read_only(distances)

    def widths(self, sites: Sites, points: Floats, h: Bandwidth) -> Widths:
        """Return the bandwidth at each sorted point, which is h or its floor if that is higher."""
        given = bandwidths_at(h, points)
        return Widths(
            read_only(np.maximum(self.floors(sites, points), given)) if self.neighbors else given
        )
