"""Σ w t^k and Σ w y t^k over a short stretch of rows.

Sums come in quartets. A quartet is one vector: four terms of the first kind, then the same four of
the second.
"""

from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import (
    four_powers,
    halves,
    item,
    load,
    put,
    splat,
    store,
    total,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector

TERMS = LANES // 2  # of each kind in a quartet

# A stage holds t, w and w·y for up to STRETCH rows, padded with zero weights to whole vectors.
STRETCH = 256
T, W, WY = 0, STRETCH, 2 * STRETCH
STAGE_SIZE = 3 * STRETCH


@inlined
def term_at(k: int) -> int:
    """Where Σ w t^k lies in a row of quartets."""
    return k + (k & -TERMS)


@inlined
def quartet(t: float, w: float, wy: float) -> Vector:
    """One row's share of the first quartet. Times t⁴ it is that of the second, and so on."""
    return halves(w, wy) * four_powers(t)


@inlined
def raise_y(sums: Vector, shift: float) -> Vector:
    """The quartet for y + shift."""
    return sums + halves(0.0, shift * sums)


@helper
def add_power_sums(
    stage: OutFloats, count: int, quartets: int, sums: OutFloats, start: int
) -> None:
    """Add that many quartets to sums[start:]. Overwrites the stage."""
    for half in range(2 * quartets):
        weights = WY if half % 2 else W
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        for i in range(0, count, LANES):
            t, w = load(stage, T + i), load(stage, weights + i)
            wtt = w * (t * t)
            sum0 += w
            sum1 += w * t
            sum2 += wtt
            sum3 += wtt * t
            if half < 2 * quartets - 2:
                store(stage, weights + i, wtt * (t * t))
        at = start + half * TERMS
        put(sums, at, item(sums, at) + total(sum0))
        put(sums, at + 1, item(sums, at + 1) + total(sum1))
        put(sums, at + 2, item(sums, at + 2) + total(sum2))
        put(sums, at + 3, item(sums, at + 3) + total(sum3))
