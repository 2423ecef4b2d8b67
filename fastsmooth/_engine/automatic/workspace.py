"""Room for temporary arrays, as compiled code does not allocate.

A function takes what it needs from the front of a *space*, and passes the rest to those it calls.
A table is a flat array, with a row for each bundle and a column for each rung.
"""

from fastsmooth._engine.arrays.order_statistics import median
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.windows.edges import first_near


def space_size(bundles: int, rungs: int = 0) -> int:
    """Return the size of a space that is enough for any one step."""
    return bundles * (2 * rungs + 4 * bundles.bit_length() + 96) + 4096


@inlined
def take(space: OutFloats, size: int) -> tuple[OutFloats, OutFloats]:
    return space[:size], space[size:]


@helper
def set_copy(values: Floats, copy: OutFloats) -> None:
    for i in steps(len(values)):
        put(copy, i, item(values, i))


@inlined
def median_of(values: Floats, space: OutFloats) -> float:
    set_copy(values, space)
    return median(space[: len(values)])


@helper
def mean_of(values: Floats) -> float:
    whole = 0.0
    for i in steps(len(values)):
        whole += item(values, i)
    return whole / len(values)


@helper
def set_running_sums(values: Floats, sums: OutFloats) -> None:
    """Set sums[i] to the sum of the first i values, for i up to their number."""
    running = 0.0
    put(sums, 0, running)
    for i in steps(len(values)):
        running += item(values, i)
        put(sums, i + 1, running)


@helper
def interpolated(at: float, places: Floats, values: Floats, hint: int) -> tuple[float, int]:
    """Do as `np.interp` does at one place. Also return the hint for the next, if it is near."""
    k = first_near(places, hint, at)
    if k == 0 or k == len(places):
        return item(values, max(k - 1, 0)), k
    back = (item(places, k) - at) / (item(places, k) - item(places, k - 1))
    return item(values, k) + back * (item(values, k - 1) - item(values, k)), k
