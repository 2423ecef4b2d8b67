"""The power sums Σ w t^k and Σ w y t^k over a short stretch of rows.

They are kept in quartets. Quartet j is one vector, which holds Σ w t^k for the four k from 4j on,
and then Σ w y t^k for the same four k.
"""

import numpy as np

from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import (
    accumulate,
    four_powers,
    halves,
    load,
    load_columns,
    scratch,
    splat,
    store,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector

TERMS = LANES // 2  # powers of t in a quartet

# A stage is a buffer of t, w and w·y for up to BUFFER_ROWS rows, few enough to stay in the first
# cache. It is padded with zero weights to whole vectors.
BUFFER_ROWS = 256
T, W, WY = 0, BUFFER_ROWS, 2 * BUFFER_ROWS
BUFFER_SIZE = 3 * BUFFER_ROWS
_SQUARE_SIZE = LANES * LANES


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
    partial = scratch(_SQUARE_SIZE, np.float64)  # Row k has the lanes that add up to entry k.
    for j in steps(0, quartets, 1):
        for half in steps(0, 2, 1):
            weights = WY if half else W
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            for i in steps(0, count, LANES):
                t, w = load(stage, T + i), load(stage, weights + i)
                wtt = w * (t * t)
                sum0 += w
                sum1 += w * t
                sum2 += wtt
                sum3 += wtt * t
                if j + 1 < quartets:  # The next quartet needs the weights times t⁴.
                    store(stage, weights + i, wtt * (t * t))
            at = half * TERMS * LANES
            store(partial, at, sum0)
            store(partial, at + LANES, sum1)
            store(partial, at + 2 * LANES, sum2)
            store(partial, at + 3 * LANES, sum3)
        a, b, c, d, e, f, g, h = load_columns(partial, 0)
        accumulate(sums, start + j * LANES, ((a + e) + (c + g)) + ((b + f) + (d + h)))
