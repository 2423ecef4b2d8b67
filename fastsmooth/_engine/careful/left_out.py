"""Refits of a local polynomial, each without the site at its centre. See `solving.refits`."""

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
    """Set two degrees for each window without its central site. Return whether they ever differ.

    The loo residual uses the `lowered` degree, which is what the other sites support. The ordinary
    residual has to be that of the whole window's degree. That degree is `kept` if enough sites
    remain for it, as they may among near-ties that do not count as distinct. If too few remain, the
    site is `needed` for the degree, and the fit passes through it.
    """
    differ = False
    for q in range(len(kept)):
        start, site, stop = edges[0, q + 1], edges[1, q + 1], edges[2, q + 1]
        whole = supported_degree(x, start, stop, NO_ROW, degree)
        put(lowered, q, supported_degree(x, start, stop, site, degree))
        put(kept, q, whole if stop - start > whole + 1 else item(lowered, q))
        needed[q] = item(kept, q) < whole
        differ |= item(kept, q) != item(lowered, q)
    return differ


def may_hold_degree(sites: Sites, points: Floats, radius: float | Floats, degree: int) -> Flags:
    """Return which rows their windows may need for the degree, so that they must be refitted.

    Among near-ties, a high leverage does not reveal them. They are the rows that are alone at their
    site, in a window that may have fewer than degree + 2 distinct x.
    """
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
    """Refit without the heaviest row at each of these sorted sites."""
    x, n = sites.rows.x, len(points)
    edges, longest = variable_edges(x, points, widths.h, window)
    problem = sites.source_for(longest), points, edges, window, target, widths
    kept, lowered, needed = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    differ = _set_degrees(x, edges, target.degree, kept, lowered, needed)
    without = solve_carefully(*problem, kept)
    refits = solve_carefully(*problem, lowered) if differ else without
    without[LEVERAGE * n :][:n][needed] = math.inf  # The other sites are worth a weight of 1/∞.
    return put_back(sites, points, without, refits, target)
