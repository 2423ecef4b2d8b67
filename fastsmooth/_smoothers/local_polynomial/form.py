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

SIDES = frozendict(both=(math.inf, math.inf), past=(math.inf, 0.0), future=(0.0, math.inf))


class Form(NamedTuple):
    """A degree, a kernel, and the `min_neighbors` that widens the kernel where x is sparse.

    A point's *floor* is the bandwidth at which the kernel's standard deviation is half the distance
    to the `neighbors`-th nearest distinct x. A point whose floor is above h is *widened* to it.
    """

    degree: int
    kernel: Kernel
    neighbors: int
    family: Family | None = None  # Without one, the fit is by least squares.
    before: float = math.inf  # These cut the window off, as in `Window`.
    after: float = math.inf

    @property
    def is_cut(self) -> bool:
        return min(self.before, self.after) < math.inf

    @property
    def is_one_sided(self) -> bool:
        return not (self.before and self.after)

    @property
    def is_analytic(self) -> bool:
        """Whether the fit is so smooth in x that it can be interpolated."""
        return self.kernel is gaussian and not self.is_cut

    def window(self, bandwidth: Bandwidth) -> Window:
        """Return the kernel at this bandwidth or, if it varies, at its typical size."""
        kernel, h = self.kernel, typical_of(bandwidth)
        inner, outer = kernel.exponents or (0, 0)
        return Window(
            h, kernel.radius * h, kernel is gaussian, inner, outer, 0.0, self.before, self.after
        )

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
