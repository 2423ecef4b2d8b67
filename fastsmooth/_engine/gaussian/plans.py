"""Plans for condensing rows: which intervals of x become leaves, and which keep their raw rows.

A plan is drawn up from a sorted sample of x. A leaf is at most one cell wide, so that polynomials
of degree 7 match the kernel across it. It also holds a small share of the rows, so that leaves
follow a tight cluster, and little is in doubt when an edge cuts through one. No plan can make a
result wrong, as the guard objects to any leaf that is too coarse. That leaf is then refined.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Table
from fastsmooth._engine.tolerances import DISTINCT_PICKS

_LEAST_ROWS = 4  # Where a leaf would hold fewer rows than this, they stay raw.
_LEAST_LEAVES = 64  # No leaf is meant to hold more than one row in this many.
# A cluster ends where the next few gaps in the sample are this many times wider than the last few.
_FEW_GAPS, _CLUSTER_RATIO = 3, 64
_MOST_RAW_LEAF = 256  # A refined leaf of up to this many rows becomes raw,
_SPLITS = np.linspace(0, 1, 17)  # and a fuller one is split at these shares of its extent.


class Plan(NamedTuple):
    """Interval k is uppers[k − 1] < x ≤ uppers[k]. The first and the last are always raw."""

    uppers: Floats
    is_raw: Flags
    raw_rows: float  # About this many rows will stay raw.


def _before(x: Floats) -> Floats:
    return np.nextafter(x, -math.inf)


def draw_plan(sample: Floats, rows_each: float, widths: float | Floats) -> Plan:
    """Each x of the sample stands for that many rows. A leaf may be as wide as `widths` there."""
    if not isinstance(widths, float):
        widths = np.minimum(widths[:-1], widths[1:])
    with np.errstate(all="ignore"):
        leaves = np.diff(sample) / widths
        is_sparse = ~(leaves <= rows_each / _LEAST_ROWS)
        spans = sample[_FEW_GAPS:] - sample[:-_FEW_GAPS]
        left, right = spans[:-_FEW_GAPS], spans[_FEW_GAPS:]
        is_end = np.maximum(left, right) > _CLUSTER_RATIO * np.minimum(left, right)

    # Breaks come at equal steps of a measure that counts both widths and rows.
    steps = np.where(is_sparse, 0.0, leaves + min(_LEAST_LEAVES / len(sample), 1 / _FEW_GAPS))
    measure = np.append(0.0, steps.cumsum())
    even = np.interp(np.arange(1, measure[-1]), measure, sample)
    # A sampled value that repeats gets an interval to itself, and so do the ends of a sparse gap.
    is_alone = np.append(True, is_sparse) | np.append(is_sparse | (leaves == 0), True)
    is_alone[_FEW_GAPS:-_FEW_GAPS] |= is_end
    alone = sample[is_alone]
    uppers = np.unique(np.concatenate([even, _before(alone), alone, [math.inf]]))

    gap = sample.searchsorted(uppers)
    is_raw = np.concatenate([[True], is_sparse, [True]])[gap]
    is_raw &= uppers != sample.take(gap, mode="clip")
    return Plan(read_only(uppers), is_raw, rows_each * np.count_nonzero(is_sparse))


def refine_plan(plan: Plan, lows: Floats, highs: Floats, counts: Floats, edges: Table) -> Plan:
    """Return a finer plan for the leaves whose rows have these extents and counts.

    Each row of `edges` is a narrow range where a window ends. It becomes raw, so no leaf is cut.
    """
    is_coarse = highs - lows < DISTINCT_PICKS * np.abs(highs)  # Splitting will leave only heaps.
    is_split, is_raw = ((counts > _MOST_RAW_LEAF) | is_coarse) & (lows < highs), plan.is_raw.copy()
    is_raw[plan.uppers.searchsorted(highs[~is_split])] = True
    breaks = lows[is_split, None] + (highs - lows)[is_split, None] * _SPLITS
    breaks[:, -1] = highs[is_split]
    starts, stops = np.sort(_before(edges[:, 0])), np.sort(edges[:, 1])
    uppers = np.unique(
        np.concatenate([plan.uppers, *breaks, _before(lows[is_split]), starts, stops])
    )
    is_raw = is_raw[plan.uppers.searchsorted(uppers)]
    is_raw |= starts.searchsorted(uppers) > stops.searchsorted(uppers)
    return Plan(read_only(uppers), is_raw, plan.raw_rows + counts[~is_split].sum())
