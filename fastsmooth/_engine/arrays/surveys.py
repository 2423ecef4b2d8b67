"""A survey finds an array's range, and whether it is in order or holds NaN, in one pass."""

import math
from typing import NamedTuple

from fastsmooth._engine.runtime.array_types import Floats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    greatest,
    item,
    larger,
    least,
    load_part,
    smaller,
    splat,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES

_TASK_VALUES = 2 * STREAM_ROWS  # A value takes only half a nanosecond.


class Survey(NamedTuple):
    """What an array holds. `low` and `high` ignore NaN, and an array with NaN is not sorted."""

    low: float
    high: float
    has_nan: bool
    sorted: bool
    increasing: bool  # sorted, and with no ties

    @property
    def greatest(self) -> float:
        """The greatest absolute value."""
        return max(-self.low, self.high)


@compiled
def survey_span(values: Floats) -> tuple[float, float, bool, bool, bool]:
    """Return the fields of a non-empty array's Survey, on one thread."""
    n, last = len(values), item(values, len(values) - 1)
    lows = splat(last if last == last else math.inf)
    highs = splat(last if last == last else -math.inf)
    nans, steps = splat(0.0), splat(math.inf)
    for i in range(0, n - 1, LANES):
        value = load_part(values, i, n - 1, last)
        lows, highs = smaller(value, lows), larger(value, highs)
        nans = where(value <= value, nans, 1.0)  # Only NaN fails this test.
        steps = smaller(load_part(values, i + 1, n, math.inf) - value, steps)
    low, high, step = least(lows), greatest(highs), least(steps)
    has_nan = total(nans) > 0 or last != last
    return low, high, has_nan, step >= 0 and not has_nan, step > 0 and not has_nan


def survey(values: Floats) -> Survey:
    """Survey a non-empty array. Its spans overlap by one value, so that every step is seen."""
    if len(values) <= _TASK_VALUES:
        return Survey(*survey_span(values))
    overlapping = [values[span.start : span.stop + 1] for span in spans(len(values), _TASK_VALUES)]
    low, high, has_nan, in_order, increasing = zip(*run(survey_span, overlapping), strict=True)
    return Survey(min(low), max(high), any(has_nan), all(in_order), all(increasing))
