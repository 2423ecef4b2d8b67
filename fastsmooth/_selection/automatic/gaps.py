"""The bandwidth in and beside wide gaps in x, where no bundle's error can choose it."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.automatic import bandwidths_between, fit_trials, join_knots
from fastsmooth._engine.problem import FIT, Window, read_only
from fastsmooth._engine.runtime import LANES, Floats, Indices, Table
from fastsmooth._selection.automatic.pilot import Pilot

WIDE_GAP = 3  # A gap of more deviations gets a bandwidth of its own,
_TRIALS = 2.0 ** np.linspace(-2.8, 0.7, LANES)  # which is one of these shares of it.
_PROBES = np.array([0, 1, 2, 4, 6, 8, 10, 12, 14, 15, 16]) / 16  # It is tried at these places.
_LEAST_NOISE = 1e-8  # Even with no noise, a fit in a gap must not rest on extrapolation.
_FAR = 0.1  # A bundle beside a gap of this share of the range of x may be an outlier.
_HALVINGS = 0.5 ** np.arange(LANES)
_MARGIN = 0.08  # A fit may leave the range of y by this share of it.
# In a gap it may turn back by the first share of that range, or the second between replicates.
_DETOURS = 0.2, 0.03
_NEAR_ENDS = 0.3 * 0.5 ** np.arange(10, -1, -1)
_CHECKS = np.concatenate([[0], _NEAR_ENDS, [0.5], 1 - _NEAR_ENDS[::-1], [1]])  # It is checked here.


class Shape(NamedTuple):
    """The kernel's window at an h of 1, its standard deviation in units of h, and the degree."""

    window: Window
    deviation: float
    degree: int


def _fitted(pilot: Pilot, shape: Shape, points: Any, deviations: Any) -> Any:
    """Return the fits and leverages at the points, for one or eight deviations on a last axis."""
    each = np.broadcast_to(deviations / shape.deviation, (*points.shape, LANES))
    return fit_trials(pilot.bundles.means, points, each, shape.window, shape.degree)


def ends_of(pilot: Pilot, lefts: Indices) -> Table:
    """Return the last scaled x of each of these bundles, and the first of the next."""
    bundles = pilot.bundles
    return np.column_stack([bundles.highs[lefts], bundles.lows[lefts + 1]]) * bundles.x_scale


def _beside_far_gaps(x: Floats) -> Indices:
    return np.flatnonzero(np.diff(x) > _FAR * (x[-1] - x[0]))


def _is_in_range(fits: Any, y: Floats) -> Any:
    margin = _MARGIN * np.ptp(y)
    return (y.min() - margin <= fits) & (fits <= y.max() + margin)


def release_outliers(pilot: Pilot, shape: Shape, h: Floats) -> None:
    """Halve h at a far bundle for as long as the others' slope carries its fit out of range."""
    (x, y, _), lefts = pilot.bundles.means, _beside_far_gaps(pilot.bundles.means.x)
    if not len(lefts):
        return
    far = np.union1d(lefts, lefts + 1)
    trials = h[far, None] * _HALVINGS
    is_in_range = _is_in_range(_fitted(pilot, shape, x[far], trials)[FIT], y)
    h[far] = trials[np.arange(len(far)), is_in_range.argmax(axis=1)]


def knots_in_gaps(pilot: Pilot, shape: Shape, lefts: Indices, h: Floats) -> tuple[Table, Floats]:
    """Return two knots in the gap after each of these bundles, and the bandwidth between them.

    It is the one that keeps the curve nearest to the chord between its values at the ends.
    """
    means, ends = pilot.bundles.means, np.column_stack([lefts, lefts + 1])
    x, at_ends = ends_of(pilot, lefts), h[ends]
    widths = np.diff(x)
    knots = x + np.minimum(at_ends, widths / 4) * [1, -1]
    probes = (x[:, :1] + widths * _PROBES).clip(knots[:, :1], knots[:, 1:])
    trials = np.maximum(widths * _TRIALS, at_ends.min(axis=1, keepdims=True))
    values = _fitted(pilot, shape, x, at_ends[..., None])[FIT, ..., 0]
    chord = values[:, :1] + (probes - x[:, :1]) / widths * np.diff(values)
    fits, leverages = _fitted(pilot, shape, probes, trials[:, None])
    noise = (pilot.variances * means.w)[ends].mean(axis=1) + _LEAST_NOISE
    with np.errstate(all="ignore"):
        errors = (fits - chord[..., None]) ** 2 + leverages * noise[:, None, None]
    best = LANES - 1 - np.nan_to_num(errors.sum(axis=1)[:, ::-1], nan=math.inf).argmin(axis=1)
    return knots, trials[np.arange(len(best)), best]


def straying(pilot: Pilot, shape: Shape, lefts: Indices, knots: Floats, h: Floats) -> Indices:
    """Return the bundles after which the curve strays, among these and those before a far gap.

    Near one end of a gap, any window is ruled by that end's rows, and extrapolates their slope.
    """
    x, y, _ = pilot.bundles.means
    if not len(lefts := np.union1d(lefts, _beside_far_gaps(x))):
        return lefts
    ends = ends_of(pilot, lefts)
    points = ends[:, :1] + np.diff(ends) * _CHECKS
    joined = join_knots(knots, h, 1.0, shape.window.radius / shape.deviation)
    deviations = bandwidths_between(joined, read_only(points.ravel()), math.inf)
    fits = _fitted(pilot, shape, points, deviations.reshape(*points.shape, 1))[FIT, ..., 0]
    detours = (np.abs(np.diff(fits)).sum(axis=1) - np.abs(fits[:, -1] - fits[:, 0])) / 2
    is_calm = detours <= np.interp(pilot.evidence.trust, [0, 1], _DETOURS) * np.ptp(y)
    return np.asarray(lefts[~(is_calm & _is_in_range(fits, y).all(axis=1))])
