"""On a lattice with no holes or weights, ℓ is one filter wherever the whole window fits.

Its *taps* are ℓ at the offsets 1, 2 and so on. Those on the other side are the same or, for an odd
derivative, opposite. The centre's follows from them, as ℓ adds up to 1, or to 0 for a derivative.
"""

import numpy as np

from fastsmooth._engine.narrow.lattice import Lattice
from fastsmooth._engine.problem import Target, Window
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import every, item, load, load_part, put, splat, store, total
from fastsmooth._engine.runtime.vector_type import LANES, Vector

_BATCH = 2 * LANES  # This many points are filtered together, so that their sums overlap.
_TASK_PRODUCTS = 1 << 21  # A task has at most about this many taps times rows.


@inlined
def _pair(y: Floats, i: int, offset: int, sign: float, centres: Vector) -> Vector:
    """The sum or the difference of the y on both sides, with the centre as their baseline."""
    return load(y, i + offset) + sign * load(y, i - offset) - centres


@compiled
def _convolve(y: Floats, taps: Floats, deriv: int, start: int, stop: int, out: OutFloats) -> bool:
    """Set out[start:stop], which holds a batch or more. Return whether it is all finite."""
    sign, kept, unless_missing = -1.0 if deriv % 2 else 1.0, 0.0 if deriv else 1.0, splat(0.0)
    for next_start in range(start, stop, _BATCH):
        i = min(next_start, stop - _BATCH)
        first, second = load(y, i), load(y, i + LANES)
        first_centres, second_centres = (1 + sign) * first, (1 + sign) * second
        first_sums = second_sums = splat(0.0)
        for j in range(len(taps)):
            first_sums += item(taps, j) * _pair(y, i, j + 1, sign, first_centres)
            second_sums += item(taps, j) * _pair(y, i + LANES, j + 1, sign, second_centres)
        first, second = kept * first + first_sums, kept * second + second_sums
        store(out, i, first)
        store(out, i + LANES, second)
        unless_missing += 0.0 * (first + second)
    return bool(every(unless_missing <= 0.0))


@compiled
def _running_means(y: Floats, reach: int, start: int, stop: int, out: OutFloats) -> bool:
    """Set out[start:stop] to the mean of each window. Return whether it is all finite.

    The sum starts afresh after every `reach` rows, so nothing is remembered from far away.
    """
    share, unless_missing = 1 / (2 * reach + 1), 0.0
    for first in range(start, stop, reach):
        baseline, sums = item(y, first), splat(0.0)
        for i in range(first - reach, first + reach + 1, LANES):
            sums += load_part(y, i, first + reach + 1, baseline) - baseline
        running = total(sums)
        put(out, first, baseline + share * running)
        for i in range(first + 1, min(first + reach, stop)):
            running += item(y, i + reach) - item(y, i - reach - 1)
            put(out, i, baseline + share * running)
        unless_missing += 0.0 * running
    return unless_missing == 0


def apply_filter(y: Floats, taps: Floats, deriv: int, out: OutFloats) -> bool:
    """Set `out` at all the rows whose windows fit. Return whether those values are finite."""
    reach = len(taps)
    tasks = spans(len(y) - 2 * reach, min(STREAM_ROWS, _TASK_PRODUCTS // max(reach, 1)))
    return all(
        run(lambda s: _convolve(y, taps, deriv, reach + s.start, reach + s.stop, out), tasks)
    )


def apply_running_mean(y: Floats, reach: int, out: OutFloats) -> bool:
    """Do as `apply_filter` does for a flat filter, in a time that does not depend on its reach."""
    tasks = spans(len(y) - 2 * reach, max(STREAM_ROWS, reach))
    return all(run(lambda s: _running_means(y, reach, reach + s.start, reach + s.stop, out), tasks))


def filter_error(taps: Floats, lattice: Lattice, window: Window, target: Target) -> float:
    """Estimate the error from taking x as exactly even, relative to Σ|ℓ| times the range of y.

    Moving a row changes its ℓ by the slope of the filter, and its residual by that of the local
    polynomial. The total variation of ℓ bounds the first, and each degree may add as much again.
    A row near the edge has a weight that is also sensitive in proportion to its nearness.
    """
    centre = 0.0 if target.deriv % 2 else (not target.deriv) - 2 * taps.sum()
    size = abs(centre) + 2 * np.abs(taps).sum()
    variation = 2 * np.abs(np.diff(taps, prepend=centre, append=0)).sum() * (1 + target.degree)
    if window.outer and len(taps):
        variation += 2 * abs(taps[-1]) * window.outer / (window.radius / lattice.step - len(taps))
    return float(variation / size * lattice.jitter / lattice.step)
