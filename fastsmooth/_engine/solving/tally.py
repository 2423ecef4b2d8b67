"""The sums over rows that every score is made from.

With S the leverage, r the residual and v the variance at a row, an ordinary row adds w, w r²,
w r²/(1 − S)², S and w v. Where 1 − S is small those cancel, so the row is left unscored here
and gets a refit (see `refits`).
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, LEVERAGE, VARIANCE, Rows, load_weights, part_of
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    item,
    lane,
    load,
    load_part,
    put,
    scratch,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import HIGH_LEVERAGE

# These are the places in a tally. The last three are sums over the refitted rows: their number,
# Σ (1 − S), and Σ (1 − 2S + w v).
WEIGHT, RSS, PRESS, TRACE, VARIANCES, REFITTED, REFITTED_COMPLEMENT, REFITTED_DF = range(8)
TALLY_SIZE = 8
LANES_SIZE = REFITTED * LANES  # The ordinary rows' sums are kept in a vector each.


class ScoredRows(NamedTuple):
    """The rows that a tally is to be made from.

    With a `scatter`, each entry stands for w tied rows of unit weight. Its y is their mean, and its
    scatter is Σ (y − mean)². `floors` may give the least bandwidth that widening allows at each.
    """

    rows: Rows
    scatter: Floats = ABSENT
    floors: Floats = ABSENT

    def part(self, which: slice | Indices) -> ScoredRows:
        columns = *self.rows, self.scatter, self.floors
        x, y, w, scatter, floors = (part_of(column, which) for column in columns)
        return ScoredRows(Rows(x, y, w), scatter, floors)


def scored_rows_of(sites: Sites) -> ScoredRows:
    """Tied rows have one leverage, and so are scored as one, unless they have weights."""
    return (
        ScoredRows(sites.members)
        if is_present(sites.members.w)
        else ScoredRows(sites.rows, sites.scatter)
    )


@inlined
def clear_lanes(lanes: OutFloats) -> None:
    for at in range(0, LANES_SIZE, LANES):
        store(lanes, at, 0.0)


@inlined
def add_to_lanes(
    lanes: OutFloats, w: Vector, square: Vector, leverage: Vector, unit: Vector, variance: Vector
) -> None:
    """Add eight ordinary rows. `square` is w r², and `unit` is the leverage of a unit weight."""
    accumulate(lanes, WEIGHT * LANES, w)
    accumulate(lanes, RSS * LANES, square)
    accumulate(lanes, PRESS * LANES, square / ((1 - leverage) * (1 - leverage)))
    accumulate(lanes, TRACE * LANES, w * unit)
    accumulate(lanes, VARIANCES * LANES, w * variance)


@inlined
def add_lanes(lanes: Floats, tally: OutFloats) -> None:
    for k in range(REFITTED):
        put(tally, k, item(tally, k) + total(load(lanes, k * LANES)))


@inlined
def tally_span(
    scored: ScoredRows,
    start: int,
    stop: int,
    h: float,
    values: Floats,
    outputs: int,
    lanes: OutFloats,
    unscored: Flags,
) -> bool:
    """Add the rows start:stop, given their two or three outputs, and return whether all were added.

    A row is marked `unscored` instead if it has a high leverage, a floor above h, or no residual.
    """
    rows, size, whole = scored.rows, stop - start, True
    for i in range(start, stop, LANES):
        at, variance, w = i - start, splat(0.0), load_weights(rows, i, stop)
        residual = load_part(rows.y, i, stop, 0.0) - load_part(values, at, size, 0.0)
        unit = load_part(values[LEVERAGE * size :], at, size, 0.0)
        if outputs > VARIANCE:
            variance = load_part(values[VARIANCE * size :], at, size, 0.0)
        square, leverage = w * residual * residual, w * unit
        if is_present(scored.scatter):
            square, leverage = square + load_part(scored.scatter, i, stop, 0.0), unit
        if is_present(scored.floors):
            leverage = where(load_part(scored.floors, i, stop, 0.0) <= h, leverage, math.inf)
        ordinary = leverage + 0.0 * square <= HIGH_LEVERAGE
        if every(ordinary):
            add_to_lanes(lanes, w, square, leverage, unit, variance)
        else:
            whole, marks = False, where(ordinary, 0.0, 1.0)
            for k in range(min(LANES, stop - i)):
                unscored[i + k] = lane(marks, k) > 0
            w, square = where(ordinary, w, 0.0), where(ordinary, square, 0.0)
            unit, variance = where(ordinary, unit, 0.0), where(ordinary, variance, 0.0)
            add_to_lanes(lanes, w, square, where(ordinary, leverage, 0.0), unit, variance)
    return whole


@compiled
def tally_rows(
    scored: ScoredRows, values: Floats, outputs: int, tally: OutFloats, unscored: Flags
) -> bool:
    """Add all the rows as `tally_span` does, whatever their floors."""
    lanes = scratch(LANES_SIZE, np.float64)
    clear_lanes(lanes)
    whole = tally_span(scored, 0, len(unscored), math.inf, values, outputs, lanes, unscored)
    add_lanes(lanes, tally)
    return whole
