"""Whether a window's likelihood has a maximum (Albert and Anderson 1984).

It has none if some polynomial of the degree *separates* the window. That polynomial is at most 0
where y is 0, at least 0 where a binomial y is 1, and 0 at every other site. So what matters is the
least number of roots that it needs, and that follows from the runs of sites of one kind.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.leaves import BASELINE, LEAF_SIZE, WY
from fastsmooth._engine.gaussian.summaries import Summary
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Floats, Numbers
from fastsmooth._engine.runtime.compiling import helper
from fastsmooth._engine.runtime.simd import item
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.windows.edges import first_from

# A run is of zeros or of ones. An interior site, or a leaf whose y vary, is a run by itself.
_ZEROS, _INTERIOR, _ONES, _VARIED = -1, 0, 1, 2


class Runs(NamedTuple):
    lows: Floats  # These are the first and the last x of each run.
    highs: Floats
    kinds: Numbers


def _kinds_of(y: Floats, is_binomial: bool) -> Numbers:
    return np.asarray(np.subtract((y == 1) & is_binomial, y == 0, dtype=np.int32))


def runs_of_kinds(summary: Summary, is_binomial: bool) -> Runs:
    (x, y, _), leaves = summary.sites.rows, summary.spread
    lows, highs, kinds = x, x, _kinds_of(y, is_binomial)
    if len(leaves.lows):
        records = leaves.records.reshape(-1, LEAF_SIZE)[: len(leaves.lows)]
        of_leaves = _kinds_of(records[:, BASELINE], is_binomial)
        of_leaves[records[:, WY : WY + LANES].any(axis=1) | (of_leaves == _INTERIOR)] = _VARIED
        places = x.searchsorted(leaves.lows)
        lows, highs = np.insert(x, places, leaves.lows), np.insert(x, places, leaves.highs)
        kinds = np.insert(kinds, places, of_leaves)
    is_cut = (kinds[1:] != kinds[:-1]) | (np.abs(kinds[1:]) != 1)
    is_first, is_last = np.append(True, is_cut)[: len(kinds)], np.append(is_cut, True)[: len(kinds)]
    return Runs(read_only(lows[is_first]), read_only(highs[is_last]), kinds[is_first])


@helper
def roots_needed(runs: Runs, left: float, right: float, enough: int) -> tuple[int, bool]:
    """Count the roots, up to `enough`, that would separate the x from `left` to below `right`.

    Also return whether a leaf hid the order of its y, so that the count may be too low.
    """
    roots, sign, is_hidden = 0, 0, False
    k = first_from(runs.highs, 0, len(runs.highs), left)
    while k < len(runs.lows) and item(runs.lows, k) < right and roots < enough:
        kind = item(runs.kinds, k)
        if kind == _VARIED:
            is_inside = left <= item(runs.lows, k) and item(runs.highs, k) < right
            roots, sign, is_hidden = roots + is_inside, 0, True
        elif kind == _INTERIOR:
            roots, sign = roots + 1, -sign
        else:
            roots, sign = roots + (sign == -kind), kind
        k += 1
    return roots, is_hidden
