"""Scoring leaves in place of their rows, from the outputs at their proxies.

With r = y − fit, a leaf's Σ w r²·g is Σ (w y² − 2·fit·w y + fit²·w)·g over its proxies, if degree 7
follows those factors across it. A leaf where it does not, or where the terms cancel, is declined.
"""

import numpy as np

from fastsmooth._engine.arrays.chebyshev import differentiation_matrix
from fastsmooth._engine.gaussian.leaves import (
    BASELINE,
    CENTRE,
    COUNT,
    LEAF_SIZE,
    PER_WIDTH,
    SQUARE,
    WEIGHT,
    WIDTH,
    WY,
    W,
)
from fastsmooth._engine.gaussian.summaries import Summary
from fastsmooth._engine.gaussian.tables import CELL_NODES, TOP_COEFFICIENT
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import (
    every,
    greatest,
    item,
    load,
    magnitude,
    scratch,
    splat,
    total,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.tally import (
    LANES_SIZE,
    TALLY_SIZE,
    add_lanes,
    add_to_lanes,
    clear_lanes,
)
from fastsmooth._engine.tolerances import (
    EPS,
    HIGH_LEVERAGE,
    LEAF_RESIDUAL_ROUNDING,
    ROUNDING_OF_FIT,
    SCORE_ERROR_LIMIT,
)

_SLOPES = np.ascontiguousarray(differentiation_matrix(CELL_NODES).T)
_MOST_JITTER = 1e-5  # Up to this share of a leaf's width, a first-order correction is enough.


@inlined
def _at_proxies(values: Floats, at: int, jitter: Vector) -> Vector:
    """Return an output at a leaf's proxies, from its values at the floats that are nearest them."""
    slopes, first = splat(0.0), item(values, at)
    if greatest(magnitude(jitter)) > ROUNDING_OF_FIT:
        for k in range(1, LANES):
            slopes += (item(values, at + k) - first) * load(_SLOPES, k * LANES)
    return load(values, at) - slopes * jitter


@inlined
def _square_error(leaf: Floats, fit: Vector, inflation: Vector) -> float:
    """Estimate the error in a leaf's Σ w r²·inflation, where the inflation is 1/(1 − S)².

    It is the top Chebyshev term of the summand's size across the leaf, plus rounding as the terms
    of r² cancel. Whatever the rounding of the baseline adds to that top term is excused.
    """
    weight, spread = item(leaf, WEIGHT), total(load(leaf, SQUARE))
    size = inflation * (weight * fit * fit + spread)
    top = abs(total(load(TOP_COEFFICIENT, 0) * size))
    excused = 8 * EPS * abs(item(leaf, BASELINE)) * weight * greatest(magnitude(fit * inflation))
    return float(max(top - excused, 0.0) + LEAF_RESIDUAL_ROUNDING * greatest(size))


@compiled
def _tally_leaves(
    records: Floats, nodes: Floats, table: Table, tally: OutFloats, declined: Flags
) -> None:
    lanes = scratch(LANES_SIZE, np.float64)
    clear_lanes(lanes)
    for k in range(len(declined)):
        leaf, at, variance = records[k * LEAF_SIZE :], k * LANES, splat(0.0)
        jitter = splat(0.0)
        if item(leaf, WIDTH):
            offsets = load(nodes, at) - item(leaf, CENTRE)
            jitter = offsets * item(leaf, PER_WIDTH) - load(CELL_NODES, 0)
        fit = _at_proxies(table[FIT], at, jitter) - item(leaf, BASELINE)
        unit = _at_proxies(table[LEVERAGE], at, jitter)
        if len(table) > VARIANCE:
            variance = _at_proxies(table[VARIANCE], at, jitter)
        # With weights this is the leverage of an average row, and PRESS is of no use.
        w, leverage = load(leaf, W), unit * (item(leaf, WEIGHT) / item(leaf, COUNT))
        square = load(leaf, SQUARE) - fit * (2 * load(leaf, WY) - fit * w)
        error = _square_error(leaf, fit, 1 / ((1 - leverage) * (1 - leverage)))
        top = abs(total(load(TOP_COEFFICIENT, 0) * (unit + variance)))
        declined[k] = not (
            every(leverage <= HIGH_LEVERAGE)
            and every(magnitude(jitter) <= _MOST_JITTER)
            and error <= SCORE_ERROR_LIMIT * total(square)
            and top * item(leaf, WEIGHT) <= SCORE_ERROR_LIMIT * total(w * unit)
        )
        if not declined[k]:
            add_to_lanes(lanes, w, square, leverage, unit, variance)
    add_lanes(lanes, tally)


def tally_leaves(summary: Summary, table: Table) -> tuple[OutFloats, Flags]:
    """Return the tally of the leaves, given the outputs at their nodes, and those that it lacks."""
    tally, declined = np.zeros(TALLY_SIZE), np.empty(len(summary.leaves.lows), np.bool_)
    _tally_leaves(summary.leaves.records, summary.nodes, table, tally, declined)
    return tally, declined
