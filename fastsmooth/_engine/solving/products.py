"""A sparse smoother matrix times many columns of y, with the columns in the lanes."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.problem import aligned_zeros, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import item, load, splat, store
from fastsmooth._engine.runtime.vector_type import LANES

_STRIP = 4 * LANES  # columns at a time, whose sums fill the registers


class Factor(NamedTuple):
    """Compressed sparse rows, each of whose entries add up to `total`. An empty one gives NaN."""

    starts: Indices
    columns: Indices
    entries: Floats
    total: float


@inlined
def _set_row(factor: Factor, row: int, strip: Table, out: OutTable) -> None:
    """From the y of the row's first entry, so that an offset costs no accuracy."""
    start, stop, at = item(factor.starts, row), item(factor.starts, row + 1), row * _STRIP
    a = b = c = d = splat(0.0 if start < stop else math.nan)
    first = item(factor.columns, start) * _STRIP if start < stop else 0
    a0, b0 = load(strip, first), load(strip, first + LANES)
    c0, d0 = load(strip, first + 2 * LANES), load(strip, first + 3 * LANES)
    for k in range(start, stop):
        entry, own = item(factor.entries, k), item(factor.columns, k) * _STRIP
        a += entry * (load(strip, own) - a0)
        b += entry * (load(strip, own + LANES) - b0)
        c += entry * (load(strip, own + 2 * LANES) - c0)
        d += entry * (load(strip, own + 3 * LANES) - d0)
    store(out, at, a + factor.total * a0)
    store(out, at + LANES, b + factor.total * b0)
    store(out, at + 2 * LANES, c + factor.total * c0)
    store(out, at + 3 * LANES, d + factor.total * d0)


@compiled
def _multiply(factor: Factor, strip: Table, out: OutTable) -> None:
    for row in range(len(out)):
        _set_row(factor, row, strip, out)


def as_factor(matrix: Any) -> Factor:
    """From a SciPy CSR array whose rows add up to 1."""
    starts, columns = (own.astype(np.int64) for own in (matrix.indptr, matrix.indices))
    return Factor(starts, columns, read_only(matrix.data), 1.0)


def apply_factors(factors: list[Factor], table: Table, chosen: Indices, out: OutTable) -> None:
    """Apply each in turn to the chosen columns, for the same columns of `out`."""

    def apply_to(span: slice) -> None:
        own, strip = chosen[span], aligned_zeros(len(table), _STRIP)
        which = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
        strip[:, : len(own)] = table[:, which]
        for factor in factors:
            strip, given = aligned_zeros(len(factor.starts) - 1, _STRIP), strip
            _multiply(factor, given, strip)
        out[:, which] = strip[:, : len(own)]

    run(apply_to, spans(len(chosen), _STRIP))
