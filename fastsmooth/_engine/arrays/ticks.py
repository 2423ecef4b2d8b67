"""Times as floats. Each int64 count of ticks has an origin subtracted before it is rounded."""

import math
from typing import Any

import numpy as np

from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Bits, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import item, put

_NOT_A_TIME, _LOW_BITS = -(2**63), 2**32 - 1


@compiled
def _set_offsets(ticks: Bits, high: float, low: float, out: OutFloats) -> None:
    """Subtract the high and the low 32 bits separately, which is exact and cannot overflow."""
    for i in range(len(out)):
        tick = item(ticks, i)
        offset = ((tick >> 32) - high) * 2.0**32 + ((tick & _LOW_BITS) - low)
        put(out, i, math.nan if tick == _NOT_A_TIME else offset)


def offsets_from(times: Any, origin: int) -> OutFloats:
    """Return times − origin in ticks, for contiguous datetime64 or timedelta64. NaT gives NaN."""
    ticks, out = read_only(times).view(np.int64)[:, None], np.empty(len(times))
    halves = float(origin >> 32), float(origin & _LOW_BITS)
    run(lambda span: _set_offsets(ticks[span], *halves, out[span]), stream_spans(len(out)))
    return out
