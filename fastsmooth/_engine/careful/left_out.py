"""A local polynomial without the site at its centre, for the rows that are set `apart`."""

import math

import numpy as np

from fastsmooth._engine.careful.fits import solve_carefully
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import LEVERAGE, Target, Widths, Window
from fastsmooth._engine.runtime.array_types import Flags, Floats, IndexTable, Indices
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.solving.refits import LeftOut, put_back
from fastsmooth._engine.tolerances import MOST_SLACK
from fastsmooth._engine.windows.edges import NO_ROW, supported_degree, variable_edges
from fastsmooth._engine.windows.spacing import kth_distances


@compiled
def _set_degrees(
    x: Floats, edges: IndexTable, degree: int, kept: Indices, lowered: Indices, needed: Flags
) -> bool:
    """The degrees for each window without its own site. Returns whether the two ever differ.

    The refit has the `lowered` degree. The residual needs the whole window's degree `kept`, if
    enough sites remain for it: among near-ties they may, though they do not count as distinct.
    Otherwise the site is `needed`, and the fit passes through it.
    """
    differ = False
    for q in range(len(kept)):
        start, own, stop = edges[0, q + 1], edges[1, q + 1], edges[2, q + 1]
        whole = supported_degree(x, start, stop, NO_ROW, degree)
        put(lowered, q, supported_degree(x, start, stop, own, degree))
        put(kept, q, whole if stop - start > whole + 1 else item(lowered, q))
        needed[q] = item(kept, q) < whole
        differ |= item(kept, q) != item(lowered, q)
    return differ


def may_hold_degree(sites: Sites, points: Floats, radius: float | Floats, degree: int) -> Flags:
    """Among near-ties, which lone rows may be needed for the degree even with a low leverage."""
    members, enough = sites.members.x, degree + 2
    surely_inside = (1 - MOST_SLACK) * radius
    chosen = kth_distances(sites.distinct, points, enough) >= surely_inside
    chosen |= len(sites.distinct) < enough
    x = points[chosen]
    chosen[chosen] = members.searchsorted(x, "right") - members.searchsorted(x) == 1
    return chosen


def leave_out(
    sites: Sites, points: Floats, widths: Widths, window: Window, target: Target
) -> LeftOut:
    """For the heaviest row at each of these sorted sites."""
    x, n = sites.rows.x, len(points)
    edges, longest = variable_edges(x, points, widths.h, window)
    problem = sites.source_for(longest), points, edges, window, target, widths
    kept, lowered, needed = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    differ = _set_degrees(x, edges, target.degree, kept, lowered, needed)
    without = solve_carefully(*problem, kept)
    refits = solve_carefully(*problem, lowered) if differ else without
    without[LEVERAGE * n :][:n][needed] = math.inf
    return put_back(sites, points, without, refits, target)
