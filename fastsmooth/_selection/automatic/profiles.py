"""The bandwidth along x that a pilot gives, for a kernel, degree and derivative."""

import math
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


def choose_knots(
    pilot: Pilot, shape: Shape, deriv: int, widest: float = math.inf
) -> tuple[Chosen, float]:
    """Return the choice, and the median of its h over the rows.

    Only a gap or sparse rows take the kernel's deviation past `widest`.
    """
    bundles, blend, m = pilot.bundles, Blend.for_target(shape.degree, deriv), len(pilot.bundles)
    knots, values, bridges = np.empty((3, KNOTS_EACH * m))
    most, space = widest * bundles.x_scale / blend.factor, np.empty(space_size(m))
    settled = pilot.settled._replace(of_line=np.minimum(pilot.settled.of_line, most))
    given = bundles.fields, settled, pilot.evidence.trust, shape, blend
    of_other = np.minimum(pilot.bandwidths(blend.other_degree), most)
    count, bridged, median = set_profile(*given, of_other, knots, values, bridges, space)
    with np.errstate(over="ignore"):
        h = np.append(values[:count], median) / shape.deviation / bundles.x_scale
    h.clip(SMALLEST_H, LARGEST_H, out=h)
    return Chosen(knots[:count] / bundles.x_scale, h[:-1], bridges[:bridged].copy()), h.item(-1)
