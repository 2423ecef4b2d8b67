"""Σ w t^k and Σ w y t^k over a short stretch of rows.

Sums come in octets: eight terms of the first kind, then the same eight of the second.
"""

from fastsmooth._engine.compiled import OutFloats, helper, inlined
from fastsmooth._engine.simd import LANES, load, splat, store, total

OCTET = 2 * LANES

# A stage holds t, w and w·y for up to STRETCH rows, padded with zero weights to whole vectors.
STRETCH = 256
T, W, WY = 0, STRETCH, 2 * STRETCH
STAGE_SIZE = 3 * STRETCH


@inlined
def term_at(k: int) -> int:
    """Where Σ w t^k lies in a row of octets."""
    return k + (k & -LANES)


@helper
def add_power_sums(stage: OutFloats, count: int, terms: int, sums: OutFloats, start: int) -> None:
    """Add the first `terms` sums, rounded up to even, to sums[start:]. Overwrites the stage."""
    for k in range(0, terms, 2):
        s_even = s_odd = t_even = t_odd = splat(0.0)
        for i in range(0, count, LANES):
            t, w, wy = load(stage, T + i), load(stage, W + i), load(stage, WY + i)
            s_even += w
            s_odd += w * t
            t_even += wy
            t_odd += wy * t
            store(stage, W + i, w * (t * t))
            store(stage, WY + i, wy * (t * t))
        at = start + term_at(k)
        sums[at] += total(s_even)
        sums[at + 1] += total(s_odd)
        sums[at + LANES] += total(t_even)
        sums[at + LANES + 1] += total(t_odd)
