"""One pass that tells what an array holds."""

import math
from typing import NamedTuple

from fastsmooth._engine.runtime.array_types import Floats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.simd import (
    greatest,
    item,
    larger,
    load_part,
    smaller,
    splat,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES

_TASK_VALUES = 2 * STREAM_ROWS  # a value takes half a nanosecond


class Survey(NamedTuple):
    """`low` and `high` pass over NaN."""

    low: float
    high: float
    has_nan: bool
    sorted: bool
    increasing: bool

    @property
    def greatest(self) -> float:
        """In size."""
        return max(-self.low, self.high)


@compiled
def survey_span(values: Floats) -> tuple[float, float, bool, bool, bool]:
    n, last = len(values), item(values, len(values) - 1)
    lows, highs = (
        splat(last if last == last else math.inf),
        splat(last if last == last else -math.inf),
    )
    holes, steps = splat(0.0), splat(math.inf)
    for i in range(0, n - 1, LANES):
        value = load_part(values, i, n - 1, last)
        lows, highs = smaller(value, lows), larger(value, highs)
        holes = where(value <= value, holes, 1.0)
        steps = smaller(load_part(values, i + 1, n, math.inf) - value, steps)
    low, high, step = -greatest(-1.0 * lows), greatest(highs), -greatest(-1.0 * steps)
    has_nan = total(holes) > 0 or last != last
    return low, high, has_nan, step >= 0 and not has_nan, step > 0 and not has_nan


def survey(values: Floats) -> Survey:
    """Survey a non-empty array."""
    if len(values) <= _TASK_VALUES:
        return Survey(*survey_span(values))
    overlapping = [values[span.start : span.stop + 1] for span in spans(len(values), _TASK_VALUES)]
    low, high, has_nan, in_order, increasing = zip(*run(survey_span, overlapping), strict=True)
    return Survey(min(low), max(high), any(has_nan), all(in_order), all(increasing))
