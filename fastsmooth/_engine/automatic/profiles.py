"""From a bandwidth at each bundle to a smooth one along x, for a kernel, degree and derivative."""

import math
from typing import NamedTuple

from fastsmooth._engine.automatic.bundles import BundleFields
from fastsmooth._engine.automatic.gaps import (
    WIDE_GAP,
    Gap,
    Shape,
    is_far,
    knots_in_gap,
    release_outliers,
    strays,
)
from fastsmooth._engine.automatic.knots import joined
from fastsmooth._engine.automatic.pilot import Settled
from fastsmooth._engine.automatic.workspace import interpolated, take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.windows.edges import first_near
from fastsmooth._engine.windows.spacing import set_kth_distances

# The chain's mean is pulled towards wide rungs. These factors, by degree, gave the least error.
_FOR_CURVE, _FOR_DERIVATIVE = (0.8, 0.8, 0.95, 0.9), (math.nan, 0.68, 0.78, 1.0)
_FROM_LINE = 0.4  # For a line's slope, ln h is this share the line's and the rest a parabola's.
_EXTRA, _REACH = 2, 2.5  # A window reaches degree + _EXTRA bundles within this many deviations,
_WELL_INSIDE = 0.8  # and within this share of its radius.
_SMOOTHING = 0.5  # ln h is averaged over this many deviations on each side,
_KNOT_STEP = 0.7  # and its knots are this many apart.
KNOTS_EACH = 5  # A bundle has at most this many: at its ends, at its mean, and in the gap after it.
_SCATTER = 2**31 - 1  # Steps of this prime visit all the knots, in no pattern of theirs.


class Blend(NamedTuple):
    """ln h is ln(factor), plus the share `of_line` of the line's and the rest of another's."""

    factor: float
    of_line: float
    other_degree: int

    @classmethod
    def for_target(cls, degree: int, deriv: int) -> Blend:
        """A slope needs a wider bandwidth than the line that it comes from."""
        if not deriv:
            return cls(_FOR_CURVE[degree], float(degree == 1), degree)
        return cls(_FOR_DERIVATIVE[degree], _FROM_LINE * (degree == 1), max(degree, 2))


@helper
def _set_places(x: Floats, h: Floats, places: OutFloats) -> None:
    """Set each x's distance from the first in bandwidths, with wide gaps shortened."""
    put(places, 0, 0.0)
    for i in steps(1, len(x)):
        step = (item(x, i) - item(x, i - 1)) / min(item(h, i - 1), item(h, i))
        put(places, i, item(places, i - 1) + min(step, 1.0 * WIDE_GAP))


@inlined
def _smooth(x: Floats, floors: Floats, h: OutFloats, space: OutFloats) -> None:
    """Average ln h, which each bundle holds halfway to the next. So none crosses a wide gap."""
    m, first, low_hint, high_hint = len(x), item(h, 0), 0, 0
    places, space = take(space, m)
    bounds, integral = take(space, m + 1)
    _set_places(x, h, places)
    put(bounds, 0, 0.0)
    put(integral, 0, 0.0)
    for i in steps(m):
        put(bounds, i + 1, (item(places, i) + item(places, min(i + 1, m - 1))) / 2)
        area = (item(bounds, i + 1) - item(bounds, i)) * math.log(item(h, i) / first)
        put(integral, i + 1, item(integral, i) + area)
    for i in steps(m):
        low = max(item(places, i) - _SMOOTHING, 0.0)
        high = min(item(places, i) + _SMOOTHING, item(places, m - 1))
        below, low_hint = interpolated(low, bounds, integral, low_hint)
        above, high_hint = interpolated(high, bounds, integral, high_hint)
        put(h, i, max(first * math.exp((above - below) / (high - low)), item(floors, i)))


@inlined
def _mark_kept(x: Floats, h: Floats, kept: OutFloats, places: OutFloats) -> None:
    """Mark the bundles that are nearest to even steps along x, in bandwidths."""
    _set_places(x, h, places)
    for i in steps(len(x)):
        put(kept, i, 0.0)
    length, i = item(places, len(x) - 1), 0
    count = max(math.ceil(length / _KNOT_STEP), 1)
    for k in steps(count + 1):
        while i + 1 < len(x) and item(places, i) + item(places, i + 1) < 2 * k * (length / count):
            i += 1
        put(kept, i, 1.0)


@inlined
def _gap_after(bundles: BundleFields, i: int, h: Floats) -> tuple[Gap, bool]:
    """Return the gap, and whether it is wide. There is none after the last bundle."""
    following = min(i + 1, len(bundles.x) - 1)
    start = item(bundles.highs, i) * bundles.x_scale
    end = item(bundles.lows, following) * bundles.x_scale
    return Gap(i, start, end), end - start > WIDE_GAP * min(item(h, i), item(h, following))


@helper
def _add_knot(x: float, h: float, knots: OutFloats, values: OutFloats, count: int) -> int:
    """Add a knot, in place of the last one if rounding has made them equal. Return the count."""
    count -= count > 0 and x <= item(knots, count - 1)
    put(knots, count, x)
    put(values, count, h)
    return count + 1


@inlined
def _lay_knots(
    bundles: BundleFields,
    shape: Shape,
    settled: Settled,
    h: OutFloats,
    knots: OutFloats,
    values: OutFloats,
    space: OutFloats,
) -> int:
    x, (kept, space), count = bundles.x, take(space, len(bundles.x)), 0
    _mark_kept(x, h, kept, space)
    for i in steps(len(bundles.x)):
        if item(kept, i):
            count = _add_knot(item(x, i), item(h, i), knots, values, count)
        gap, is_wide = _gap_after(bundles, i, h)
        if is_wide:
            first, last, between = knots_in_gap(bundles, shape, gap, h, settled.variances)
            count = _add_knot(gap.start, item(h, i), knots, values, count)
            if first > gap.start:
                count = _add_knot(first, between, knots, values, count)
            if last > gap.start:
                count = _add_knot(last, between, knots, values, count)
            count = _add_knot(gap.end, item(h, i + 1), knots, values, count)
    return count


@inlined
def _median_over_rows(
    bundles: BundleFields, knots: Floats, values: Floats, rows: OutFloats
) -> float:
    """Return the median value, where each bundle's rows take that of its next knot."""
    counts, k, low, high = bundles.counts, 0, 0.0, math.inf
    for k in steps(len(knots)):
        put(rows, k, 0.0)
    for i in steps(len(bundles.x)):
        k = min(first_near(knots, k, item(bundles.lows, i) * bundles.x_scale), len(knots) - 1)
        put(rows, k, item(rows, k) + item(counts, i))
    for step in steps(len(knots)):
        tried = item(values, step * _SCATTER % len(knots))
        if low < tried < high:
            balance = 0.0
            for k in steps(len(knots)):
                balance += item(rows, k) if item(values, k) <= tried else -item(rows, k)
            low, high = (low, tried) if balance >= 0 else (tried, high)
    return high


@compiled
def set_profile(
    bundles: BundleFields,
    settled: Settled,
    trust: float,
    shape: Shape,
    blend: Blend,
    of_other: Floats,
    knots: OutFloats,
    values: OutFloats,
    bridges: OutFloats,
    space: OutFloats,
) -> tuple[int, int, float]:
    """Set knots in scaled x with the deviation at each, and a place in each gap to bridge.

    Return the numbers of knots and of bridges, and the median deviation.
    """
    m, x, y = len(bundles.x), bundles.x, bundles.y
    h, space = take(space, m)
    floors, space = take(space, m)
    reach = min(_REACH, _WELL_INSIDE * shape.window.radius / shape.deviation)
    extra = 1 if trust == 1 else _EXTRA  # Replicates can stand alone.
    set_kth_distances(x, x, min(max(shape.degree + extra, 2), m), floors, floors[:0])
    low = high = item(y, 0)
    for i in steps(m):
        ratio = (item(of_other, i) / item(settled.of_line, i)) ** (1 - blend.of_line)
        put(floors, i, item(floors, i) / reach)
        put(h, i, max(blend.factor * item(settled.of_line, i) * ratio, item(floors, i)))
        low, high = min(low, item(y, i)), max(high, item(y, i))
    if m > 1:
        _smooth(x, floors, h, space)
    release_outliers(bundles, shape, low, high, h)
    count, bridged = _lay_knots(bundles, shape, settled, h, knots, values, space), 0
    curve = joined(knots[:count], values[:count], 1.0, shape.window.radius / shape.deviation, space)
    for i in steps(m - 1):
        gap, is_wide = _gap_after(bundles, i, h)
        if (is_wide or is_far(bundles, i)) and strays(bundles, shape, gap, curve, trust, low, high):
            put(bridges, bridged, (gap.start / 2 + gap.end / 2) / bundles.x_scale)
            bridged += 1
    return count, bridged, _median_over_rows(bundles, knots[:count], values[:count], space)
