"""Quantile curves, by a linear programme at each node."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linprog

from fastsmooth._api.description import query_for
from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.quantiles.public import LocalQuantile
from fastsmooth.kernels import gaussian
from fastsmooth.reference._groups import for_each_group
from fastsmooth.reference._local_polynomial import extrapolates
from fastsmooth.reference._shared import ROUNDING, Floats, measured, slack_at, usable_rows

_SPACING = (1 + 1e-9) / 3  # Nodes are at most this many h apart, unless the rows are.
_FINEST = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def _nodes(x: Floats, h_at: Any) -> Floats:
    """Return the first x, and after each node the last x that is near it, or else the next x."""
    nodes = [x.min()]
    while len(later := x[x - nodes[-1] > ROUNDING * np.maximum(-nodes[-1], x)]):
        near = later[later < nodes[-1] + _SPACING * h_at(nodes[-1])]
        nodes.append(near.max() if len(near) else later.min())
    return np.array(nodes)


def _best_line(x: Floats, y: Floats, w: Floats, node: float, h: float, level: float) -> Floats:
    """Return the height and the slope that minimise Σ w K·(τ − [r < 0])·r.

    They are the multipliers of the dual, which is to maximise Σ y·d for each d from (τ − 1)·w K to
    τ·w K, with Σ d = Σ d·u = 0.
    """
    inside = np.abs(x - node) <= 8 * h + slack_at(node, 8 * h)
    u, centre, unit = (x[inside] - node) / h, np.median(y[inside]), np.ptp(y[inside]) or 1.0
    weights = w[inside] * np.exp(-(u**2) / 2)
    bounds = np.outer(weights * (1e6 / weights.max()), [level - 1, level])
    terms, costs = [1 + 0 * u, u], (centre - y[inside]) / unit
    found = linprog(costs, A_eq=terms, b_eq=[0, 0], bounds=bounds, options=_FINEST)
    return np.asarray([centre, 0] - unit * found.eqlin.marginals / [1, h])


def quantile(
    x: ArrayLike,
    y: ArrayLike,
    q: Any,
    h: Any,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Return the lines of least check loss at the nodes, joined, and sorted over the levels.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.quantile`.
    q : float or array_like
        As in `fastsmooth.quantile`.
    h : float, duration or callable
        As in `fastsmooth.quantile`.
    at : array_like, optional
        As in `fastsmooth.quantile`.
    weights : array_like, optional
        As in `fastsmooth.quantile`.
    by : array_like, optional
        As in `fastsmooth.quantile`.

    Returns
    -------
    ndarray, float, series or frame
        The curves at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.quantile(range(5), [0, 1, 50, 3, 4], 0.5, 9.0, at=[2.5]).round(6)
    array([2.5])
    """
    smoother, sample = LocalQuantile(q, h), read_sample(x, y, weights)
    if by is not None:
        return for_each_group(partial(quantile, q=q, h=h), x, y, weights, at, by, 0, smoother)
    given, query = measured(smoother, sample), query_for(smoother, sample, at)
    levels, (_, xs, ys, ws) = np.atleast_1d(smoother.q), usable_rows(sample)

    def h_at(point: float) -> Any:
        return given(np.array([point])).item() if callable(given) else given

    nodes = _nodes(xs, h_at)

    @cache
    def lines(k: int) -> Floats:
        return np.array(
            [_best_line(xs, ys, ws, nodes[k], h_at(nodes[k]), each) for each in levels]
        ).T

    def curves(point: float) -> Any:
        radius = 8 * h_at(point) if point == point else math.nan
        if not np.abs(xs - point).min() <= radius + slack_at(point, radius):
            return math.nan * levels
        k = max(int(nodes.searchsorted(point, "right")) - 1, 0)
        heights, slopes = lines(k)
        if nodes[k] < point < nodes[-1]:
            slopes = (lines(k + 1)[0] - heights) / (nodes[k + 1] - nodes[k])
        return np.sort(heights + slopes * (point - nodes[k]))[levels.argsort().argsort()]

    values = np.reshape([*map(curves, sample.points(query.points))], (-1, len(levels)))
    for row in sample.holes() if at is None else []:
        if extrapolates(xs, ws, sample.x[row], h_at, gaussian, 1):
            values[row] = math.nan
    return query.present(values)
