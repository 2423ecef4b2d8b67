"""Judging each hole by its distances to the `known` x, those of the rows that take part.

Distances are in standard deviations of the kernel. docs/usage.md states the rule for users.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.intervals import intervals_to, locate, slots_for
from fastsmooth._engine.arrays.surveys import survey
from fastsmooth._engine.problem import Bounds
from fastsmooth._engine.runtime.array_types import Floats, Indices, Numbers
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.tolerances import HOLE_DISTANCE_LENIENCE
from fastsmooth._engine.windows.edges import first_near

# The verdicts: the curve can be trusted, its variance must decide, or no row is near enough.
SAFE, UNSURE, REMOTE = range(3)

# A hole is safe with rows this near on both sides, which is inside the window of every kernel.
_SHORT = 1.5
# It is also safe _CLOSE to a row, if another from _STEADYING to _SHORT away steadies the slope.
_CLOSE, _STEADYING = 0.25, 0.5
# It is remote unless there is a row within _NEAR, or rows within _BRIDGED on both sides.
_NEAR, _BRIDGED = 1.0, 4.0
_FEW_HOLES = 1 << 10  # Up to here, a search for each is as quick as a table of intervals.
_NO_HINTS = np.empty(0, np.int32)


@inlined
def _has_steadying_row(known: Floats, above: int, x: float, deviation: float) -> bool:
    """Whether a known x lies from _STEADYING to _SHORT deviations away, on either side."""
    inner = _STEADYING * deviation / HOLE_DISTANCE_LENIENCE
    outer = _SHORT * deviation * HOLE_DISTANCE_LENIENCE
    on_left = first_near(known, above, x - inner) - first_near(known, above, x - outer)
    on_right = first_near(known, above, x + outer) - first_near(known, above, x + inner)
    return on_left + on_right > 0


@compiled
def _judge(
    known: Floats,
    holes: Floats,
    bounds: Bounds,
    hints: Numbers,
    deviations: Floats,
    verdicts: Numbers,
    nearest: Indices,
) -> None:
    """Set each hole's verdict and nearest row. Any `hints` count the known x below each hole."""
    for group in range(len(bounds.rows) - 1):
        first, above = item(bounds.rows, group), 0
        own = known[first : item(bounds.rows, group + 1)]
        for q in range(item(bounds.points, group), item(bounds.points, group + 1)):
            x, deviation = item(holes, q), item(deviations, q)
            above = item(hints, q) if is_present(hints) else first_near(own, above, x)
            left = item(own, above - 1) if above else -math.inf
            right = item(own, above) if above < len(own) else math.inf
            near = min(x - left, right - x) / HOLE_DISTANCE_LENIENCE
            far = max(x - left, right - x) / HOLE_DISTANCE_LENIENCE
            is_left = above == len(own) or (above > 0 and x - left <= right - x)
            put(nearest, q, first + above - is_left)
            is_short, is_close = near == 0 or far <= _SHORT * deviation, near <= _CLOSE * deviation
            if is_short or (is_close and _has_steadying_row(own, above, x, deviation)):
                put(verdicts, q, SAFE)
            elif near <= _NEAR * deviation or far <= _BRIDGED * deviation:
                put(verdicts, q, UNSURE)
            else:
                put(verdicts, q, REMOTE)


def judge_in_groups(
    known: Floats, holes: Floats, bounds: Bounds, deviations: Floats, hints: Numbers = _NO_HINTS
) -> tuple[Numbers, Indices]:
    """Return each hole's verdict, and the place of the nearest of its group's sorted x."""
    verdicts, nearest = np.empty(len(holes), np.int32), np.empty(len(holes), np.int64)
    _judge(known, holes, bounds, hints, deviations, verdicts, nearest)
    return verdicts, nearest


def judge_holes(known: Floats, holes: Floats, deviation: float | Floats) -> tuple[Numbers, Floats]:
    """Return each hole's verdict, and the nearest to it of the `known` x, which are sorted.

    A hole that is SAFE among some of the rows is SAFE among all of them.
    """
    hints, bounds = _NO_HINTS, Bounds.of_one(len(known), len(holes))
    if len(holes) > _FEW_HOLES and not survey(holes).sorted:
        uppers = np.append(known, np.inf)
        hints = locate(intervals_to(uppers, slots_for(len(uppers), len(holes))), holes)
    verdicts, nearest = judge_in_groups(known, holes, bounds, np.full(len(holes), deviation), hints)
    return verdicts, known[nearest]


def landmarks(known: Floats, deviation: float) -> Floats:
    """Thin out sorted x without changing any verdict, or the nearest x to any unsafe hole.

    The axis is cut into equal stretches, and the first and last x of each are kept. A stretch is
    half as wide as the range where a steadying row may lie, so such a range keeps a row if it had
    one.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        stretches = np.floor(known / ((_SHORT - _STEADYING) / 2 * deviation))
    kept = ~(np.abs(stretches) < 2**50)  # Farther out, a stretch's number is not exact.
    kept[1:-1] |= stretches[:-2] != stretches[2:]
    kept[:1] = kept[-1:] = True
    return known[kept]
