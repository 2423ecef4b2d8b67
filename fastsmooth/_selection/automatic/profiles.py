"""The bandwidth along x that a pilot gives, for a kernel, degree and derivative."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.automatic import KNOTS_EACH, Blend, Shape, set_profile, space_size
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._selection.automatic.pilot import Pilot


class Chosen(NamedTuple):
    """Knots with the bandwidth at each, and a place in each gap to bridge, in the units of x."""

    x: Floats
    h: Floats
    bridges: Floats


def choose_knots(pilot: Pilot, shape: Shape, deriv: int) -> tuple[Chosen, float]:
    """Return the choice, and the median of its h over the rows."""
    bundles, blend, m = pilot.bundles, Blend.for_target(shape.degree, deriv), len(pilot.bundles)
    knots, values, bridges = np.empty((3, KNOTS_EACH * m))
    given = bundles.fields, pilot.settled, pilot.evidence.trust, shape, blend
    of_other, space = pilot.bandwidths(blend.other_degree), np.empty(space_size(m))
    count, bridged, median = set_profile(*given, of_other, knots, values, bridges, space)
    with np.errstate(over="ignore"):
        h = np.append(values[:count], median) / shape.deviation / bundles.x_scale
    h.clip(SMALLEST_H, LARGEST_H, out=h)
    return Chosen(knots[:count] / bundles.x_scale, h[:-1], bridges[:bridged].copy()), h.item(-1)
