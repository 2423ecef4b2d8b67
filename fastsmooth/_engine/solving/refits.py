"""Leaving a row out, for any linear smoother.

The residual of the fit without row i is r_i/(1 − S_ii). At a high leverage S_ii that cancels, so
the row gets a refit. The smoother fits without the row's whole site, which gives a value m, a
variance v and a leverage 1/μ. The other sites together are therefore worth one row of weight μ at
this x, and any other rows of the site can be put back by a weighted mean. μ is 0 where the other
sites say nothing about this x.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Rows, Target, weight_of
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.solving.tally import (
    PRESS,
    REFITTED,
    REFITTED_COMPLEMENT,
    REFITTED_DF,
    RSS,
    TALLY_SIZE,
    WEIGHT,
    ScoredRows,
    tally_rows,
)
from fastsmooth._engine.tolerances import HIGH_LEVERAGE
from fastsmooth._engine.windows.edges import first_from
from fastsmooth._engine.windows.spacing import nearest_mean


class RowOutputs(NamedTuple):
    """The outputs from FIT on at some rows, and those that need a refit whatever their leverage."""

    values: OutFloats
    needs_refit: Flags | None = None


class LeftOut(NamedTuple):
    """What scores need to know about each refitted row."""

    weights: OutFloats
    loo_residuals: OutFloats
    residuals: OutFloats
    complements: OutFloats  # 1 − S_ii
    variances: OutFloats  # Σ S_ij²/w_j over the other rows


@inlined
def _split_site(members: Rows, squared: Rows, first: int) -> tuple[int, float, float, float]:
    """Return the heaviest row of the site that starts here, and three sums over its other rows.

    They are Σ w, Σ w²·Var y and the mean of y.
    """
    heaviest, stop = first, first + 1
    while stop < len(members.x) and item(members.x, stop) == item(members.x, first):
        heaviest = stop if weight_of(members, stop) > weight_of(members, heaviest) else heaviest
        stop += 1
    baseline = item(members.y, first if heaviest > first else stop - 1)
    weight = variance_weight = moment = 0.0
    for i in range(first, stop):
        if i != heaviest:
            weight += weight_of(members, i)
            variance_weight += weight_of(squared, i)
            moment += weight_of(members, i) * (item(members.y, i) - baseline)
    return heaviest, weight, variance_weight, baseline + moment / weight


@compiled
def _put_back(
    sites: Rows,
    members: Rows,
    squared: Rows,
    points: Floats,
    without: Floats,
    refits: Floats,
    target: Target,
    left: LeftOut,
) -> None:
    n, site, first = len(points), 0, 0
    for q in range(n):
        point, fit, refit = item(points, q), item(without, q), item(refits, q)
        site = first_from(sites.x, site, len(sites.x), point)
        first = first_from(members.x, first, len(members.x) - 1, point)
        row, others, variance_weight, mean = _split_site(members, squared, first)
        mu = 1 / item(without, LEVERAGE * n + q)
        if others:
            fit = refit = mean + mu / (mu + others) * (fit - mean) if mu else mean
        elif math.isnan(refit):
            refit = nearest_mean(sites, point, site - 1, site + 1)
        w, y = weight_of(members, row), item(members.y, row)
        whole = w + others + mu
        complement, variance = (others + mu) / whole, variance_weight / whole / whole
        if mu and target.last == VARIANCE:
            variance += mu / whole * item(without, VARIANCE * n + q) * (mu / whole)
        put(left.weights, q, w)
        put(left.loo_residuals, q, y - refit)
        put(left.residuals, q, complement * (y - fit) if complement else 0.0)
        put(left.complements, q, complement)
        put(left.variances, q, variance)


def put_back(
    sites: Sites, points: Floats, without: Floats, refits: Floats, target: Target
) -> LeftOut:
    """Leave out the heaviest row at each of these sorted sites, given the outputs `without` it.

    `refits` are the predictions for a row that is alone at its site. Where they are NaN, the
    nearest rows predict it.
    """
    left = LeftOut(*np.empty((len(LeftOut._fields), len(points))))
    rows = sites.rows, sites.members, sites.squared.members
    _put_back(*rows, points, without, refits, target, left)
    return left


@compiled
def _set_by_shortcut(y: Floats, fitted: Floats, leverage: Floats, out: OutFloats) -> None:
    for i in range(len(out)):
        put(out, i, (item(y, i) - item(fitted, i)) / (1 - item(leverage, i)))


def loo_residuals(
    y: Floats,
    fitted: Floats,
    leverage: Floats,
    refit: Callable[[Indices], Floats],
    needs_refit: Flags | None = None,
) -> OutFloats:
    """Return y less the fit without each row. `refit` gives that where the shortcut cannot."""
    out = np.empty(len(y))

    def set_span(span: slice) -> None:
        _set_by_shortcut(y[span], fitted[span], leverage[span], out[span])

    run(set_span, stream_spans(len(y)))
    is_high = leverage > HIGH_LEVERAGE
    if len(chosen := np.flatnonzero(is_high if needs_refit is None else is_high | needs_refit)):
        out[chosen] = refit(chosen)
    return out


@compiled
def tally_left_out(left: LeftOut, tally: OutFloats) -> None:
    for q in range(len(left.weights)):
        w, complement = item(left.weights, q), item(left.complements, q)
        tally[WEIGHT] += w
        tally[RSS] += w * item(left.residuals, q) ** 2
        tally[PRESS] += w * item(left.loo_residuals, q) ** 2
        tally[REFITTED] += 1
        tally[REFITTED_COMPLEMENT] += complement
        tally[REFITTED_DF] += complement * complement + w * item(left.variances, q)


def tally_with_refits(
    scored: ScoredRows, outputs: RowOutputs, target: Target, refit: Callable[[Indices], LeftOut]
) -> OutFloats:
    """Return the tally of the rows. `refit` serves those that their outputs cannot score."""
    values, needs_refit = outputs
    tally, unscored = np.zeros(TALLY_SIZE), np.zeros(len(scored.rows.x), np.bool_)
    if needs_refit is not None:  # Withholding a row's fit leaves it unscored.
        values[: len(unscored)][needs_refit] = math.nan
    if not tally_rows(scored, values, target.outputs, tally, unscored):
        tally_left_out(refit(unscored.nonzero()[0]), tally)
    return tally
