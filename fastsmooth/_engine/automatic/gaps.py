"""The bandwidth in and beside wide gaps in x, where no bundle's error can choose it.

It comes from trial fits to the bundles with the real kernel, at eight bandwidths at a time. Here x
is scaled, and a bandwidth is the kernel's standard deviation.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.automatic.bundles import BundleFields
from fastsmooth._engine.automatic.knots import Knots, bandwidth_at
from fastsmooth._engine.automatic.left_out import solve_with_ridge
from fastsmooth._engine.problem import FIT, LEVERAGE, Window
from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    accumulate,
    greatest,
    item,
    lane,
    larger,
    load,
    magnitude,
    put,
    scratch,
    splat,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import exp, raised
from fastsmooth._engine.solving.solver import GRAM, RESPONSE, SUMS_SIZE, SYSTEM_SIZE, VALUE
from fastsmooth._engine.windows.edges import first_from

WIDE_GAP = 3  # A gap of more deviations gets a bandwidth of its own,
_TRIALS = 2.0 ** np.linspace(-2.8, 0.7, LANES)  # which is one of these shares of it.
_PROBES = np.array([0, 1, 2, 4, 6, 8, 10, 12, 14, 15, 16]) / 16  # It is tried at these places.
_LEAST_NOISE = 1e-8  # Even with no noise, a fit in a gap must not rest on extrapolation.
_FAR = 0.1  # A bundle beside a gap of this share of the range of x may be an outlier.
_HALVINGS = 0.5 ** np.arange(LANES)
_MARGIN = 0.08  # A fit may leave the range of y by this share of it.
# In a gap it may turn back by the first share of that range, or the second between replicates.
_DETOUR, _DETOUR_OF_REPLICATES = 0.2, 0.03
_NEAR_ENDS = 0.3 * 0.5 ** np.arange(10, -1, -1)
_CHECKS = np.concatenate([[0], _NEAR_ENDS, [0.5], 1 - _NEAR_ENDS[::-1], [1]])  # It is checked here.


class Shape(NamedTuple):
    """The kernel's window at an h of 1, its standard deviation in units of h, and the degree."""

    window: Window
    deviation: float
    degree: int


class Gap(NamedTuple):
    """The gap after bundle `left`, from its last x to the first of the next."""

    left: int
    start: float
    end: float


@helper
def _trial_fits(
    bundles: BundleFields, shape: Shape, point: float, deviations: Vector
) -> tuple[Vector, Vector]:
    """Return the fits at one point, and the leverages of a unit weight."""
    x, y, w, window = bundles.x, bundles.y, bundles.w, shape.window
    system, h = scratch(SYSTEM_SIZE, np.float64), deviations / shape.deviation
    per_h, reach = 1 / h, window.radius * greatest(h)
    for at in steps(0, SUMS_SIZE, LANES):
        store(system, at, 0.0)
    start = first_from(x, 0, len(x), point - reach)
    for i in steps(start, first_from(x, start, len(x), point + reach)):
        u = (item(x, i) - point) * per_h
        if window.gaussian:
            kernel = exp(larger(-0.5 * u * u, -700.0))
        else:
            kernel = raised(1 - raised(magnitude(u), window.inner), window.outer)
        term = where(magnitude(u) < window.radius, kernel * item(w, i), 0.0)
        for j in steps(2 * shape.degree + 1):
            accumulate(system, GRAM + j * LANES, term)
            if j <= shape.degree:
                accumulate(system, RESPONSE + j * LANES, term * item(y, i))
            term *= u
    solve_with_ridge(system, shape.degree)
    return load(system, VALUE + FIT * LANES), load(system, VALUE + LEVERAGE * LANES)


@inlined
def _trial_fit(bundles: BundleFields, shape: Shape, point: float, deviation: float) -> float:
    return float(lane(_trial_fits(bundles, shape, point, splat(deviation))[0], 0))


@inlined
def _is_in_range(fit: float, low: float, high: float) -> bool:
    return low - _MARGIN * (high - low) <= fit <= high + _MARGIN * (high - low)


@inlined
def is_far(bundles: BundleFields, left: int) -> bool:
    """Return whether there is a gap after this bundle, and it is a large share of all x."""
    x, last = bundles.x, len(bundles.x) - 1
    return 0 <= left < last and item(x, left + 1) - item(x, left) > _FAR * (
        item(x, last) - item(x, 0)
    )


@inlined
def release_outliers(
    bundles: BundleFields, shape: Shape, low: float, high: float, h: OutFloats
) -> None:
    """Halve h at a far bundle for as long as the others' slope takes its fit out of y's range."""
    for i in steps(len(bundles.x)):
        if is_far(bundles, i - 1) or is_far(bundles, i):
            trials = item(h, i) * load(_HALVINGS, 0)
            fits = _trial_fits(bundles, shape, item(bundles.x, i), trials)[0]
            for k in steps(LANES):
                if _is_in_range(lane(fits, k), low, high):
                    put(h, i, lane(trials, k))
                    break


@inlined
def knots_in_gap(
    bundles: BundleFields, shape: Shape, gap: Gap, h: OutFloats, variances: OutFloats
) -> tuple[float, float, float]:
    """Return two knots in the gap, and the bandwidth between them.

    It is the one that keeps the curve nearest to the chord between its values at the ends.
    """
    (i, start, end), width, w = gap, gap.end - gap.start, bundles.w
    first, last = start + min(item(h, i), width / 4), end - min(item(h, i + 1), width / 4)
    trials = larger(width * load(_TRIALS, 0), min(item(h, i), item(h, i + 1)))
    at_start = _trial_fit(bundles, shape, start, item(h, i))
    rise = _trial_fit(bundles, shape, end, item(h, i + 1)) - at_start
    noise = (item(variances, i) * item(w, i) + item(variances, i + 1) * item(w, i + 1)) / 2
    errors = splat(0.0)
    for k in steps(len(_PROBES)):
        probe = min(max(start + width * item(_PROBES, k), first), last)
        fits, leverages = _trial_fits(bundles, shape, probe, trials)
        misses = fits - (at_start + (probe - start) / width * rise)
        errors += misses * misses + leverages * (noise + _LEAST_NOISE)
    best, least = LANES - 1, math.inf
    for k in range(LANES - 1, -1, -1):
        if lane(errors, k) < least:
            best, least = k, lane(errors, k)
    return first, last, lane(trials, best)


@inlined
def strays(
    bundles: BundleFields,
    shape: Shape,
    gap: Gap,
    knots: Knots,
    trust: float,
    low: float,
    high: float,
) -> bool:
    """Return whether the curve in the gap turns back too far, or leaves the range of y.

    Near one end of a gap, any window is ruled by that end's rows, and extrapolates their slope.
    """
    first = previous = travelled = 0.0
    for k in steps(len(_CHECKS)):
        point = gap.start + (gap.end - gap.start) * item(_CHECKS, k)
        deviation = bandwidth_at(knots, first_from(knots.x, 0, len(knots.x), point), point)
        fit = _trial_fit(bundles, shape, point, deviation)
        if not _is_in_range(fit, low, high):
            return True
        first = first if k else fit
        travelled, previous = travelled + (abs(fit - previous) if k else 0.0), fit
    allowed = _DETOUR + trust * (_DETOUR_OF_REPLICATES - _DETOUR)
    return (travelled - abs(previous - first)) / 2 > allowed * (high - low)
