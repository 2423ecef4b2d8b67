"""A product of sparse matrices times many columns of y, with one column in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.problem import aligned_empty, aligned_zeros, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import item, load, splat, store
from fastsmooth._engine.runtime.vector_type import LANES

_STRIP = 4 * LANES  # Columns go in strips of this many, whose sums just fill the registers.


class Factor(NamedTuple):
    """One factor of a smoother matrix, as compressed sparse rows (SciPy's indptr, indices, data).

    The entries of each row add up to `total`. A row with no entries gives NaN.
    """

    starts: Indices
    columns: Indices
    entries: Floats
    total: float


@inlined
def _set_row(factor: Factor, row: int, strip: Table, out: OutTable) -> None:
    """Set one row of factor · strip, as four vectors a, b, c and d.

    The y of the row's first entry is the baseline, so an offset in y costs no accuracy.
    """
    start, stop, at = item(factor.starts, row), item(factor.starts, row + 1), row * _STRIP
    a = b = c = d = splat(0.0 if start < stop else math.nan)
    first = item(factor.columns, start) * _STRIP if start < stop else 0
    a0, b0 = load(strip, first), load(strip, first + LANES)
    c0, d0 = load(strip, first + 2 * LANES), load(strip, first + 3 * LANES)
    for k in range(start, stop):
        entry, source = item(factor.entries, k), item(factor.columns, k) * _STRIP
        a += entry * (load(strip, source) - a0)
        b += entry * (load(strip, source + LANES) - b0)
        c += entry * (load(strip, source + 2 * LANES) - c0)
        d += entry * (load(strip, source + 3 * LANES) - d0)
    store(out, at, a + factor.total * a0)
    store(out, at + LANES, b + factor.total * b0)
    store(out, at + 2 * LANES, c + factor.total * c0)
    store(out, at + 3 * LANES, d + factor.total * d0)


@compiled
def _multiply(factor: Factor, strip: Table, out: OutTable) -> None:
    for row in range(len(out)):
        _set_row(factor, row, strip, out)


def as_factor(matrix: Any) -> Factor:
    """Convert a SciPy CSR array whose rows add up to 1."""
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    return Factor(starts, columns, read_only(matrix.data), 1.0)


def apply_factors(factors: list[Factor], table: Table, chosen: Indices, out: OutTable) -> None:
    """Apply the factors in turn to table[:, chosen], into out[:, chosen]. `chosen` ascends."""

    def apply_to(span: slice) -> None:
        columns, strip = chosen[span], aligned_zeros(len(table), _STRIP)
        adjacent = columns[-1] - columns[0] < len(columns)  # A slice is quicker to copy.
        which = slice(columns[0], columns[-1] + 1) if adjacent else columns
        strip[:, : len(columns)] = table[:, which]
        for factor in factors:
            rows = len(factor.starts) - 1
            strip, given = aligned_empty(rows * _STRIP).reshape(rows, _STRIP), strip
            _multiply(factor, given, strip)
        out[:, which] = strip[:, : len(columns)]

    run(apply_to, spans(len(chosen), _STRIP))
