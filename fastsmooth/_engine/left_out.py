"""Rows of high leverage, whose scores come from really fitting without them.

The careful method fits without the row's whole site, which gives a value m, a variance v and a
leverage 1/μ. So the other sites together are worth a row of weight μ at this x, and any other rows
of the site can be put back by a weighted mean. μ is 0 where the site was needed for the degree.
"""

import math

import numpy as np

from fastsmooth._engine.careful import solve_carefully
from fastsmooth._engine.compiled import (
    Flags,
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    compiled,
    inlined,
)
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Rows, Target, Window, weight_of
from fastsmooth._engine.simd import item, put
from fastsmooth._engine.sites import Sites
from fastsmooth._engine.spacing import kth_distances, nearest_mean
from fastsmooth._engine.tally import APART, APART_DF, APART_SPARE, PRESS, RSS, WEIGHT
from fastsmooth._engine.windows import NO_ROW, first_from, own_edges, supported_degree


@inlined
def _split_site(members: Rows, first: int) -> tuple[int, float, float]:
    """The heaviest row of the site that starts here, and the weight and mean y of the others."""
    heaviest, stop = first, first + 1
    while stop < len(members.x) and item(members.x, stop) == item(members.x, first):
        heaviest = stop if weight_of(members, stop) > weight_of(members, heaviest) else heaviest
        stop += 1
    level, weight, moment = item(members.y, first if heaviest > first else stop - 1), 0.0, 0.0
    for i in range(first, stop):
        if i != heaviest:
            weight += weight_of(members, i)
            moment += weight_of(members, i) * (item(members.y, i) - level)
    return heaviest, weight, level + moment / weight


@compiled
def _put_back(
    sites: Rows,
    members: Rows,
    edges: IndexTable,
    kept: Indices,
    degree: int,
    without: Floats,
    refits: Floats,
    tally: OutFloats,
    errors: OutFloats,
) -> None:
    n, first = len(errors), 0
    for q in range(n):
        site, fit, refit = edges[1, q + 1], item(without, q), item(refits, q)
        first = first_from(members.x, first, len(members.x), item(sites.x, site))
        row, others, mean = _split_site(members, first)
        start, stop = edges[0, q + 1], edges[2, q + 1]
        needed = item(kept, q) < supported_degree(sites.x, start, stop, NO_ROW, degree)
        mu = 0.0 if needed else 1 / item(without, LEVERAGE * n + q)
        if others:
            fit = refit = mean + mu / (mu + others) * (fit - mean) if mu else mean
        elif math.isnan(refit):
            refit = nearest_mean(sites, item(sites.x, site), site - 1, site + 1)
        w, y = weight_of(members, row), item(members.y, row)
        whole = w + others + mu
        spare, variance = (others + mu) / whole, others / whole / whole  # 1 − S, and v less its own
        if mu and len(without) > VARIANCE * n:
            variance += mu / whole * item(without, VARIANCE * n + q) * (mu / whole)
        put(errors, q, y - refit)
        tally[WEIGHT] += w
        tally[RSS] += w * (spare * (y - fit)) ** 2 if spare else 0.0
        tally[PRESS] += w * (y - refit) ** 2
        tally[APART] += 1
        tally[APART_SPARE] += spare
        tally[APART_DF] += spare * spare + w * variance


@compiled
def _set_degrees(
    x: Floats, edges: IndexTable, degree: int, kept: Indices, lowered: Indices
) -> bool:
    """The degrees for each window without its own site. Returns whether the two ever differ.

    The refit has the `lowered` degree. The residual needs the whole window's degree `kept`, if
    enough sites remain for it: among near-ties they may, though they do not count as distinct.
    """
    differ = False
    for q in range(len(kept)):
        start, own, stop = edges[0, q + 1], edges[1, q + 1], edges[2, q + 1]
        whole = supported_degree(x, start, stop, NO_ROW, degree)
        put(lowered, q, supported_degree(x, start, stop, own, degree))
        put(kept, q, whole if stop - start > whole + 1 else item(lowered, q))
        differ |= item(kept, q) != item(lowered, q)
    return differ


def may_hold_degree(sites: Sites, points: Floats, window: Window, degree: int) -> Flags:
    """Among near-ties, which lone rows may be needed for the degree even with a low leverage."""
    members, enough = sites.members.x, degree + 2
    surely_inside = 7 / 8 * window.radius  # whatever the slack
    chosen = kth_distances(sites.distinct, points, enough) >= surely_inside
    chosen |= len(sites.distinct) < enough
    x = points[chosen]
    chosen[chosen] = members.searchsorted(x, "right") - members.searchsorted(x) == 1
    return chosen


def leave_out(
    sites: Sites,
    points: Floats,
    bandwidths: Floats,
    window: Window,
    target: Target,
    tally: OutFloats,
) -> OutFloats:
    """Tally the heaviest row at each of these sorted sites. Returns its error when left out."""
    rows, n = sites.rows, len(points)
    edges, longest = own_edges(rows.x, points, bandwidths, window)
    problem = rows, sites.tree_for(longest), points, edges, window, target, bandwidths
    kept, lowered, errors = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    differ = _set_degrees(rows.x, edges, target.degree, kept, lowered)
    without = solve_carefully(*problem, kept)
    refits = solve_carefully(*problem, lowered) if differ else without
    _put_back(rows, sites.members, edges, kept, target.degree, without, refits, tally, errors)
    return errors
