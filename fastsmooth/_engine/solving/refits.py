"""Rows of high leverage, whose scores come from really fitting without them.

Any smoother can fit without the row's whole site, which gives a value m, a variance v and a
leverage 1/μ. So the other sites together are worth a row of weight μ at this x, and any other rows
of the site can be put back by a weighted mean. μ is 0 where the others say nothing about this x.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Rows, weight_of
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.solving.tally import (
    PRESS,
    REFITTED,
    REFITTED_COMPLEMENT,
    REFITTED_DF,
    RSS,
    WEIGHT,
)
from fastsmooth._engine.windows.edges import first_from
from fastsmooth._engine.windows.spacing import nearest_mean


class LeftOut(NamedTuple):
    """A value for each row that was set apart."""

    weights: OutFloats
    errors: OutFloats  # y less the fit without the row
    residuals: OutFloats
    complements: OutFloats  # 1 − S_ii
    variances: OutFloats  # Σ S_ij²/w_j over the other rows


@inlined
def _split_site(members: Rows, squared: Rows, first: int) -> tuple[int, float, float, float]:
    """The heaviest row of the site that starts here. Of the others: Σ w, Σ w² Var y, and mean y."""
    heaviest, stop = first, first + 1
    while stop < len(members.x) and item(members.x, stop) == item(members.x, first):
        heaviest = stop if weight_of(members, stop) > weight_of(members, heaviest) else heaviest
        stop += 1
    baseline = item(members.y, first if heaviest > first else stop - 1)
    weight = noise = moment = 0.0
    for i in range(first, stop):
        if i != heaviest:
            weight += weight_of(members, i)
            noise += weight_of(squared, i)
            moment += weight_of(members, i) * (item(members.y, i) - baseline)
    return heaviest, weight, noise, baseline + moment / weight


@compiled
def _put_back(
    sites: Rows,
    members: Rows,
    squared: Rows,
    points: Floats,
    without: Floats,
    refits: Floats,
    left: LeftOut,
) -> None:
    n, site, first = len(points), 0, 0
    for q in range(n):
        point, fit, refit = item(points, q), item(without, q), item(refits, q)
        site = first_from(sites.x, site, len(sites.x), point)
        first = first_from(members.x, first, len(members.x) - 1, point)
        row, others, noise, mean = _split_site(members, squared, first)
        mu = 1 / item(without, LEVERAGE * n + q)
        if others:
            fit = refit = mean + mu / (mu + others) * (fit - mean) if mu else mean
        elif math.isnan(refit):
            refit = nearest_mean(sites, point, site - 1, site + 1)
        w, y = weight_of(members, row), item(members.y, row)
        whole = w + others + mu
        spare, variance = (others + mu) / whole, noise / whole / whole
        if mu and len(without) > VARIANCE * n:
            variance += mu / whole * item(without, VARIANCE * n + q) * (mu / whole)
        put(left.weights, q, w)
        put(left.errors, q, y - refit)
        put(left.residuals, q, spare * (y - fit) if spare else 0.0)
        put(left.complements, q, spare)
        put(left.variances, q, variance)


def put_back(sites: Sites, points: Floats, without: Floats, refits: Floats) -> LeftOut:
    """For the heaviest row at each of these sorted sites, from the outputs `without` the site.

    `refits` are the predictions where the row is alone at its site. If NaN, the nearest rows serve.
    """
    left = LeftOut(*np.empty((len(LeftOut._fields), len(points))))
    _put_back(sites.rows, sites.members, sites.squared.members, points, without, refits, left)
    return left


@compiled
def tally_left_out(left: LeftOut, tally: OutFloats) -> None:
    for q in range(len(left.weights)):
        w, spare = item(left.weights, q), item(left.complements, q)
        tally[WEIGHT] += w
        tally[RSS] += w * item(left.residuals, q) ** 2
        tally[PRESS] += w * item(left.errors, q) ** 2
        tally[REFITTED] += 1
        tally[REFITTED_COMPLEMENT] += spare
        tally[REFITTED_DF] += spare * spare + w * item(left.variances, q)
