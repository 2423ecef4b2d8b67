"""Rows that share an x become one site, with their total weight and their weighted mean of y."""

import numpy as np

from fastsmooth._engine.compiled import OutFloats, compiled
from fastsmooth._engine.problem import Rows, read_only, weight_of
from fastsmooth._engine.simd import item, put

_BLOCK = 1 << 12  # rows in one running sum, so that millions of ties add up accurately


@compiled
def _merge_ties(rows: Rows, x: OutFloats, y: OutFloats, w: OutFloats) -> None:
    i, n = 0, len(rows.x)
    for site in range(len(x)):
        position, level = item(rows.x, i), item(rows.y, i)
        weight = moment = 0.0
        while i < n and item(rows.x, i) == position:
            block_weight = block_moment = 0.0
            stop = min(i + _BLOCK, n)
            while i < stop and item(rows.x, i) == position:
                row_weight = weight_of(rows, i)
                block_weight += row_weight
                block_moment += row_weight * (item(rows.y, i) - level)
                i += 1
            weight += block_weight
            moment += block_moment
        put(x, site, position)
        put(y, site, level + moment / weight)
        put(w, site, weight)


def merge_ties(x: OutFloats, y: OutFloats, w: OutFloats, reuse: bool) -> Rows:
    """The sites of sorted rows. With `reuse`, they overwrite y and w."""
    count = 1 + int(np.count_nonzero(x[1:] != x[:-1]))
    sites = [np.empty(count)] + [c[:count] if reuse and len(c) else np.empty(count) for c in (y, w)]
    _merge_ties(Rows(*map(read_only, (x, y, w))), *sites)
    return Rows(*map(read_only, sites))
