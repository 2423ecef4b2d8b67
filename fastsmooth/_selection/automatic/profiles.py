"""From a bandwidth at each bundle to a smooth one along x, for a kernel, degree and derivative."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import ABSENT
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.windows import kth_distances
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._selection.automatic.gaps import (
    WIDE_GAP,
    Shape,
    ends_of,
    knots_in_gaps,
    release_outliers,
    straying,
)
from fastsmooth._selection.automatic.pilot import Pilot

# The chain's mean is pulled towards wide rungs. These factors, by degree, gave the least error.
_FOR_CURVE, _FOR_DERIVATIVE = (0.8, 0.8, 0.95, 0.9), (math.nan, 0.68, 0.78, 1.0)
_FROM_LINE = 0.4  # For a line's slope, ln h is this share the line's and the rest a parabola's.
_EXTRA, _REACH = 2, 2.5  # A window reaches degree + _EXTRA bundles within this many deviations,
_WELL_INSIDE = 0.8  # and within this share of its radius.
_SMOOTHING = 0.5  # ln h is averaged over this many deviations on each side,
_KNOT_STEP = 0.7  # and its knots are this many apart.


class Chosen(NamedTuple):
    """Knots with the bandwidth at each, and a place in each gap to bridge, in the units of x."""

    x: Floats
    h: Floats
    bridges: Floats


def _at_bundles(pilot: Pilot, degree: int, deriv: int) -> Floats:
    """Return the h at each bundle. A slope needs a wider one than the line that it comes from."""
    if not deriv:
        return _FOR_CURVE[degree] * pilot.bandwidths(degree)
    share = _FROM_LINE if degree == 1 else 0
    blend: Floats = pilot.of_line**share * pilot.bandwidths(max(degree, 2)) ** (1 - share)
    return _FOR_DERIVATIVE[degree] * blend


def _along(x: Floats, h: Floats) -> Floats:
    """Return each x's distance from the first in bandwidths, with wide gaps shortened."""
    steps = np.minimum(np.diff(x) / np.minimum(h[:-1], h[1:]), WIDE_GAP)
    return np.append(0.0, steps.cumsum())


def _smoothed(x: Floats, h: Floats) -> Floats:
    """Average ln h, which each bundle holds halfway to the next. So none crosses a wide gap."""
    places = _along(x, h)
    bounds = np.concatenate([[0], (places[:-1] + places[1:]) / 2, places[-1:]])
    integral = np.append(0.0, (np.diff(bounds) * np.log(h / h[0])).cumsum())
    lows, highs = np.maximum(places - _SMOOTHING, 0), np.minimum(places + _SMOOTHING, places[-1])
    areas = np.interp(highs, bounds, integral) - np.interp(lows, bounds, integral)
    return np.asarray(h[0] * np.exp(areas / (highs - lows)))


def _knots(pilot: Pilot, shape: Shape, h: Floats) -> Chosen:
    """Return the choice with its knots in scaled x, and each h as a standard deviation there."""
    bundles, x = pilot.bundles, pilot.bundles.means.x
    reach = min(_REACH, _WELL_INSIDE * shape.window.radius / shape.deviation)
    extra = 1 if pilot.evidence.trust == 1 else _EXTRA  # Replicates can stand alone.
    floors = kth_distances(x, x, max(shape.degree + extra, 2)) / reach
    h = np.maximum(_smoothed(x, np.maximum(h, floors)), floors)
    release_outliers(pilot, shape, h)
    places = _along(x, h)
    wanted = np.linspace(0, places[-1], math.ceil(places[-1] / _KNOT_STEP) + 1)
    kept = np.rint(np.interp(wanted, places, np.arange(len(x)))).astype(np.int64)
    gaps = (bundles.lows[1:] / 2 - bundles.highs[:-1] / 2) * bundles.x_scale * 2
    lefts = np.flatnonzero(gaps > WIDE_GAP * np.minimum(h[:-1], h[1:]))
    inner, in_gaps = knots_in_gaps(pilot, shape, lefts, h) if len(lefts) else (ABSENT, ABSENT)
    all_knots = np.concatenate([ends_of(pilot, lefts).T.ravel(), x[kept], inner.ravel()])
    knots, firsts = np.unique(all_knots, return_index=True)
    h = np.concatenate([h[lefts], h[lefts + 1], h[kept], in_gaps.repeat(2)])[firsts]
    lefts = straying(pilot, shape, lefts, knots, h)
    middles = bundles.highs[lefts] / 2 + bundles.lows[lefts + 1] / 2
    return Chosen(knots, h, middles)


def choose_knots(pilot: Pilot, shape: Shape, deriv: int) -> Chosen:
    bundles, h = pilot.bundles, _at_bundles(pilot, shape.degree, deriv)
    x, h, bridges = _knots(pilot, shape, h) if len(h) > 1 else (bundles.means.x, h, ABSENT)
    with np.errstate(over="ignore"):
        x, firsts = np.unique(x / bundles.x_scale, return_index=True)
        h = (h[firsts] / shape.deviation / bundles.x_scale).clip(SMALLEST_H, LARGEST_H)
    return Chosen(x, h, bridges)
