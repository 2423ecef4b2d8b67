"""The robustness weights of LOWESS (Cleveland, 1979).

Stage 0 is the plain fit. Each later stage multiplies a row's weight by a factor from 0 to 1, which
comes from the row's residual at the stage before.
"""

from typing import NamedTuple

from fastsmooth._engine.problem import Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Order, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.tolerances import LEAST_CUTOFF_OF_MEAN, LEAST_CUTOFF_OF_Y

_CUTOFF_MEDIANS = 6  # A residual of this many times the median size gets no weight.


class History(NamedTuple):
    """For each row, the last stage that gave it a positive factor, and that factor.

    Nothing more needs keeping, because a window falls back on an earlier stage only if every later
    one gave all of its rows no weight.
    """

    stages: Order
    factors: OutFloats

    def part(self, span: slice) -> History:
        return History(self.stages[span], self.factors[span])


def cutoff_for(median: float, mean: float, greatest_y: float) -> float:
    """Return the cutoff for residuals of these sizes, or 0 if it would only chase rounding."""
    cutoff = _CUTOFF_MEDIANS * median
    return (
        cutoff if cutoff > max(LEAST_CUTOFF_OF_MEAN * mean, LEAST_CUTOFF_OF_Y * greatest_y) else 0.0
    )


compiled_cutoff_for = inlined(cutoff_for)


@inlined
def biweight(size: float, cutoff: float) -> float:
    """Tukey's (1 − (size/cutoff)²)², for a size below the cutoff."""
    root = (cutoff - size) / cutoff * (1 + size / cutoff)
    return root * root


@compiled
def reweigh(sizes: Floats, cutoff: float, stage: int, history: History) -> None:
    """Record the biweight of each residual's size below the cutoff."""
    for i in range(len(sizes)):
        size = item(sizes, i)
        if size < cutoff:
            put(history.stages, i, stage)
            put(history.factors, i, biweight(size, cutoff))


@compiled
def gather_stage(
    rows: Rows, history: History, stage: int, power: int, x: OutFloats, y: OutFloats, w: OutFloats
) -> None:
    """Copy the rows that had weight at this stage or later to x, y and w, which they must fill.

    Their weights become w·factor^power, where `power` is 1 or 2.
    """
    count = 0
    for i in range(len(rows.x)):
        if count == len(x):
            break
        factor = item(history.factors, i)
        put(x, count, item(rows.x, i))
        put(y, count, item(rows.y, i))
        put(w, count, weight_of(rows, i) * (factor if power == 1 else factor * factor))
        count += item(history.stages, i) >= stage  # Otherwise the next row overwrites this one.
