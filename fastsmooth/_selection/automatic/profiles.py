"""From a bandwidth at each bundle to a smooth one along x, for a kernel, degree and derivative."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.automatic import fit_trials
from fastsmooth._engine.problem import FIT, Window
from fastsmooth._engine.runtime import LANES, Floats, Indices, Table
from fastsmooth._engine.windows import kth_distances
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._selection.automatic.pilot import Pilot

# The chain's mean is pulled towards wide rungs. These factors, by degree, gave the least error.
_FOR_CURVE, _FOR_DERIVATIVE = (0.8, 0.8, 0.95, 0.9), (math.nan, 0.68, 0.78, 1.0)
_FROM_LINE = 0.4  # For a line's slope, ln h is this share the line's and the rest a parabola's.
_EXTRA, _REACH = 2, 2.5  # A window reaches degree + _EXTRA bundles within this many deviations,
_WELL_INSIDE = 0.8  # and within this share of its radius.
_SMOOTHING = 0.5  # ln h is averaged over this many deviations on each side,
_KNOT_STEP = 0.7  # and its knots are this many apart.
_WIDE_GAP = 3  # A gap of more deviations gets a bandwidth of its own,
_TRIALS = 2.0 ** np.linspace(-2.8, 0.7, LANES)  # which is one of these shares of it.
_PROBES = np.array([0, 1, 2, 4, 6, 8, 10, 12, 14, 15, 16]) / 16  # It is tried at these places.
_LEAST_NOISE = 1e-8  # Even with no noise, a fit in a gap must not rest on extrapolation.


class Shape(NamedTuple):
    """The kernel's window at an h of 1, its standard deviation in units of h, and the degree."""

    window: Window
    deviation: float
    degree: int


def _at_bundles(pilot: Pilot, degree: int, deriv: int) -> Floats:
    """Return the h at each bundle. A slope needs a wider one than the line that it comes from."""
    if not deriv:
        return _FOR_CURVE[degree] * pilot.bandwidths(degree)
    share = _FROM_LINE if degree == 1 else 0
    blend: Floats = pilot.of_line**share * pilot.bandwidths(max(degree, 2)) ** (1 - share)
    return _FOR_DERIVATIVE[degree] * blend


def _along(x: Floats, h: Floats) -> Floats:
    """Return each x's distance from the first in bandwidths, with wide gaps shortened."""
    steps = np.minimum(np.diff(x) / np.sqrt(h[:-1] * h[1:]), _WIDE_GAP)
    return np.append(0.0, steps.cumsum())


def _smoothed(x: Floats, h: Floats) -> Floats:
    places, logs = _along(x, h), np.log(h / h[0])
    integral = np.append(0.0, (np.diff(places) * (logs[:-1] + logs[1:]) / 2).cumsum())
    lows, highs = np.maximum(places - _SMOOTHING, 0), np.minimum(places + _SMOOTHING, places[-1])
    areas = np.interp(highs, places, integral) - np.interp(lows, places, integral)
    return np.asarray(h[0] * np.exp(areas / (highs - lows)))


def _in_gaps(pilot: Pilot, shape: Shape, lefts: Indices, h: Floats) -> tuple[Table, Floats]:
    """Return two knots in the gap after each of these bundles, and the bandwidth between them.

    It is the one that keeps the curve nearest to a straight line between its values at the ends.
    """
    means, ends = pilot.bundles.means, np.column_stack([lefts, lefts + 1])
    x, at_ends = means.x[ends], h[ends]
    widths = np.diff(x)
    knots = x + np.minimum(at_ends, widths / 4) * [1, -1]
    probes = (x[:, :1] + widths * _PROBES).clip(knots[:, :1], knots[:, 1:])
    trials = np.maximum(widths * _TRIALS, at_ends.min(axis=1, keepdims=True))

    def fitted(points: Table, deviations: Any) -> Any:
        each = np.broadcast_to(deviations / shape.deviation, (*points.shape, LANES))
        return fit_trials(means, points, each, shape.window, shape.degree)

    values, shares = fitted(x, at_ends[..., None])[FIT, ..., 0], (probes - x[:, :1]) / widths
    line = values[:, :1] + shares * np.diff(values)
    fits, leverages = fitted(probes, trials[:, None])
    noise = (pilot.variances * means.w)[ends].mean(axis=1) + _LEAST_NOISE
    with np.errstate(all="ignore"):
        errors = (fits - line[..., None]) ** 2 + leverages * noise[:, None, None]
    best = LANES - 1 - np.nan_to_num(errors.sum(axis=1)[:, ::-1], nan=math.inf).argmin(axis=1)
    return knots, trials[np.arange(len(best)), best]


def choose_knots(pilot: Pilot, shape: Shape, deriv: int) -> tuple[Floats, Floats]:
    """Return knots along x and the bandwidth at each, in the units of x."""
    bundles, x = pilot.bundles, pilot.bundles.means.x
    h = _at_bundles(pilot, shape.degree, deriv)
    if len(x) > 1:
        reach = min(_REACH, _WELL_INSIDE * shape.window.radius / shape.deviation)
        floors = kth_distances(x, x, shape.degree + _EXTRA) / reach
        h = np.maximum(_smoothed(x, np.maximum(h, floors)), floors)
        places = _along(x, h)
        wanted = np.linspace(0, places[-1], math.ceil(places[-1] / _KNOT_STEP) + 1)
        kept = np.rint(np.interp(wanted, places, np.arange(len(x)))).astype(np.int64)
        lefts = np.flatnonzero(np.diff(x) > _WIDE_GAP * np.minimum(h[:-1], h[1:]))
        kept = np.concatenate([kept, lefts, lefts + 1])
        knots, in_gaps = _in_gaps(pilot, shape, lefts, h) if len(lefts) else (x[:0], h[:0])
        x, h = np.append(x[kept], knots), np.append(h[kept], in_gaps.repeat(2))
    with np.errstate(over="ignore"):
        x, firsts = np.unique(x / bundles.x_scale, return_index=True)
        return x, (h[firsts] / shape.deviation / bundles.x_scale).clip(SMALLEST_H, LARGEST_H)
