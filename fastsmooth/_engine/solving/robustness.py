"""The weights of a robust iteration."""

from typing import NamedTuple

from fastsmooth._engine.problem import Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.simd import item, put


class History(NamedTuple):
    """For each row, the last iteration that gave it any weight, and its factor then.

    That is all there is to keep: a window uses an earlier iteration only if every later one gave
    all of its rows no weight.
    """

    stages: Order
    factors: OutFloats


@compiled
def reweigh(sizes: Floats, cutoff: float, stage: int, history: History) -> None:
    """Tukey's biweight of each residual's size."""
    for i in range(len(sizes)):
        size = item(sizes, i)
        if size < cutoff:
            root = (cutoff - size) / cutoff * (1 + size / cutoff)
            put(history.stages, i, stage)
            put(history.factors, i, root * root)


@compiled
def gather_stage(
    rows: Rows, history: History, stage: int, power: int, x: OutFloats, y: OutFloats, w: OutFloats
) -> int:
    """Copy and count the rows that had weight in this iteration or later, with w·factor^power."""
    count = 0
    for i in range(len(rows.x)):
        factor = item(history.factors, i)
        put(x, count, item(rows.x, i))
        put(y, count, item(rows.y, i))
        put(w, count, weight_of(rows, i) * (factor if power == 1 else factor * factor))
        count += item(history.stages, i) >= stage
    return count
