"""The power sums Σ w t^k and Σ w y t^k over a short stretch of rows.

They are kept in quartets. Quartet j is one vector, which holds Σ w t^k for the four k from 4j on,
and then Σ w y t^k for the same four k.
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

TERMS = LANES // 2  # powers of t in a quartet

# A stage is a buffer of t, w and w·y for up to BUFFER_ROWS rows, few enough to stay in the first
# cache. It is padded with zero weights to whole vectors.
BUFFER_ROWS = 256
T, W, WY = 0, BUFFER_ROWS, 2 * BUFFER_ROWS
BUFFER_SIZE = 3 * BUFFER_ROWS


@inlined
def term_at(k: int) -> int:
    """Where Σ w t^k lies among consecutive quartets. Σ w y t^k lies TERMS further on."""
    return k + (k & -TERMS)


@inlined
def quartet(t: float, w: float, wy: float) -> Vector:
    """One row's terms of quartet 0. Its terms of quartet j are t^(4j) times these."""
    return halves(w, wy) * four_powers(t)


@inlined
def shift_y(sums: Vector, shift: float) -> Vector:
    """The quartet that the same rows would have with y + shift in place of y."""
    return sums + halves(0.0, shift * sums)


@helper
def add_power_sums(
    stage: OutFloats, count: int, quartets: int, sums: OutFloats, start: int
) -> None:
    """Add the first `quartets` of `count` staged rows to sums[start:]. The stage is overwritten."""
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
            if half < 2 * quartets - 2:  # The next quartet needs the weights times t⁴.
                store(stage, weights + i, wtt * (t * t))
        at = start + half * TERMS
        put(sums, at, item(sums, at) + total(sum0))
        put(sums, at + 1, item(sums, at + 1) + total(sum1))
        put(sums, at + 2, item(sums, at + 2) + total(sum2))
        put(sums, at + 3, item(sums, at + 3) + total(sum3))
