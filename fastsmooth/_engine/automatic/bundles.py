"""The bundles' means and scatters from their sums, in units that make them of ordinary size."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from fastsmooth._engine.arrays.order_statistics import kth_smallest
from fastsmooth._engine.automatic import bundle_sums as sums
from fastsmooth._engine.automatic.workspace import mean_of, set_copy
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.tolerances import NEGLIGIBLE_RESIDUAL, ROUNDING_OF_FIT

# `BundleFields` starts with these arrays, which are set one after another.
X, Y, W, LOW, HIGH, COUNT, CONCENTRATION, SCATTER, FIELDS = range(9)
Units = Annotated[tuple[float, ...], types.UniTuple(types.float64, 5)]  # It ends with these.


class BundleFields(NamedTuple):
    """The bundles in order of x."""

    x: Floats  # These are the weighted means of scaled x and of y, and the total weights.
    y: Floats
    w: Floats
    lows: Floats  # These are the least and the greatest x, unscaled.
    highs: Floats
    counts: Floats
    concentrations: Floats  # This is Σ w²/(Σ w)², or 1/count with equal weights.
    scatters: Floats  # This is the weighted variance of y within each bundle.
    x_scale: float  # x is multiplied by this power of two.
    y_centre: float  # y has this taken off, and is then divided by its unit.
    y_unit: float
    w_unit: float
    spread: float  # This is the range of the central 90% of the means of y.
    negligible: float  # An error in y below this is as good as none.


def x_scale_for(low: Any, high: Any) -> Any:
    """Return the power of two that makes each range of x, or else the x itself, about 1."""
    half_range = high / 2 - low / 2
    return np.ldexp(
        1.0, -np.maximum(np.frexp(half_range + abs(high) * (half_range == 0))[1], -1000)
    )


@inlined
def fields_in(values: Floats, x_scale: float, units: Units) -> BundleFields:
    """Name the arrays that `set_fields` has laid one after another."""
    m = len(values) // FIELDS
    return BundleFields(
        values[:m],
        values[m : 2 * m],
        values[2 * m : 3 * m],
        values[3 * m : 4 * m],
        values[4 * m : 5 * m],
        values[5 * m : 6 * m],
        values[6 * m : 7 * m],
        values[7 * m :],
        x_scale,
        *units,
    )


@compiled
def set_fields(records: Floats, x_scale: float, values: OutFloats, space: OutFloats) -> Units:
    """Set the fields from records, of which none is empty. Return their units."""
    m = len(values) // FIELDS
    for i in steps(m):
        record = records[i * sums.RECORD_SIZE :]
        weight, low, high = (
            item(record, sums.WEIGHT),
            item(record, sums.LOW),
            item(record, sums.HIGH),
        )
        x, dy = (
            item(record, sums.FIRST_X) + item(record, sums.W_DX) / weight,
            item(record, sums.W_DY) / weight,
        )
        put(values, X * m + i, min(max(x, low * x_scale), high * x_scale))
        put(values, Y * m + i, item(record, sums.FIRST_Y) + dy)
        put(values, W * m + i, weight)
        put(values, LOW * m + i, low)
        put(values, HIGH * m + i, high)
        put(values, COUNT * m + i, item(record, sums.COUNT))
        put(values, CONCENTRATION * m + i, item(record, sums.SQUARED_WEIGHT) / weight / weight)
        put(values, SCATTER * m + i, max(item(record, sums.W_DY2) / weight - dy * dy, 0.0))
    y, w, scatters = values[Y * m : W * m], values[W * m : LOW * m], values[SCATTER * m :]
    copy, y_unit, w_unit = space[:m], 0.0, mean_of(w)
    set_copy(y, copy)
    spread = kth_smallest(copy, m - 1 - m // 20) - kth_smallest(copy, m // 20)
    centre = kth_smallest(copy, m // 2)
    for i in steps(m):
        y_unit = max(y_unit, max(abs(item(y, i) - centre), math.sqrt(item(scatters, i))))
    y_unit = y_unit if y_unit else 1.0
    for i in steps(m):
        put(y, i, (item(y, i) - centre) / y_unit)
        put(w, i, item(w, i) / w_unit)
        put(scatters, i, item(scatters, i) / y_unit / y_unit)
    negligible = NEGLIGIBLE_RESIDUAL * spread + ROUNDING_OF_FIT * abs(centre)
    return centre, y_unit, w_unit, spread / y_unit, min(negligible / y_unit, 1.0)
