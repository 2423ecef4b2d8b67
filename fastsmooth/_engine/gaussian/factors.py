"""A Gaussian smoother matrix as two factors, with 33 entries for each row and for each point.

This is the split in `gauss_tables`. The first factor takes a weighted mean of y at each point of
the grid, and the second combines those means.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.indices import concatenated_ranges
from fastsmooth._engine.gaussian.tables import (
    ERROR_SCALE_PER_WEIGHT,
    ERROR_SCALE_TAPS,
    REACH,
    SPACING,
)
from fastsmooth._engine.problem import Rows, Target, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.solving.products import Factor
from fastsmooth._engine.tolerances import DOUBT_LIMIT

TAPS = 2 * REACH + 1
_EDGE, _MARGIN = (
    ERROR_SCALE_TAPS // 2,
    ERROR_SCALE_TAPS,
)  # from the grid's ends to its points and its rows


def _means(u: Floats, w: Floats, places: Indices, size: int) -> tuple[Factor, Floats]:
    """For sorted u, in nodes: the first factor, and the total weight at each node."""
    nodes = np.arange(size)
    starts, stops = u.searchsorted(nodes - (REACH + 0.5)), u.searchsorted(nodes + (REACH + 0.5))
    rows, owners = concatenated_ranges(starts, stops), nodes.repeat(stops - starts)
    entries = w[rows] * np.exp(-((SPACING * (u[rows] - owners)) ** 2))
    totals = np.asarray(np.bincount(owners, entries, size), np.float64)
    firsts = np.append(0, (stops - starts).cumsum())
    return Factor(firsts, places[rows], read_only(entries / totals[owners]), 1.0), totals


def gaussian_factors(
    rows: Rows, places: Indices, points: Floats, h: float, target: Target
) -> tuple[list[Factor], Flags] | None:
    """For sorted rows that came from these places. Also returns the points that are in doubt.

    None if the grid would have more nodes than there are rows.
    """
    per_x = 1 / (SPACING * h)
    if not (extent := (rows.x.item(-1) - rows.x.item(0)) * per_x) < len(rows.x):
        return None
    size, w = int(extent) + 2 * _MARGIN, rows.w if is_present(rows.w) else np.ones(len(rows.x))
    with np.errstate(over="ignore", invalid="ignore"):
        u, at = ((own - rows.x[0]) * per_x + _MARGIN for own in (rows.x, points))
    means, totals = _means(u, w, places, size)
    at = np.where((at > _EDGE) & (at < size - _EDGE), at, _EDGE)  # where no row is in reach
    nodes = np.rint(at).astype(np.int64)[:, None] + np.arange(-REACH, REACH + 1)

    # What Σ w K u^j gets from each node's mean, and then the local polynomial's equations.
    r, terms = SPACING * (nodes - at[:, None]), np.arange(target.degree + 1)
    taps = [np.exp(-r * r) * totals[nodes] * (math.sqrt(2 / math.pi) * SPACING)]
    for j in range(2 * target.degree):
        taps.append(2 * r * taps[j] - j * taps[j - 1])
    gram = np.sum(taps, axis=2).T[:, terms[:, None] + terms]
    groups = np.bincount(u.astype(np.int64), w, size)
    spread = np.array([np.correlate(groups, ERROR_SCALE_PER_WEIGHT[a], "valid") for a in terms])
    error_scale = spread.T[np.rint(at).astype(np.int64) - _EDGE]
    with np.errstate(all="ignore"):
        solvable = np.linalg.det(gram / gram[:, :1, :1]) > DOUBT_LIMIT
        inverse = np.linalg.inv(np.where(solvable[:, None, None], gram, np.eye(len(terms))))
        doubt = np.sqrt(error_scale * inverse.diagonal(0, 1, 2)).sum(axis=1) ** 2
    trusted = solvable & (doubt <= DOUBT_LIMIT)
    c = inverse[:, target.deriv] * (math.factorial(target.deriv) / h**target.deriv)
    entries = np.einsum("qj,jqk->qk", c, taps[: len(terms)])
    kept = (totals[nodes] > 0) & trusted[:, None]
    starts = np.append(0, kept.sum(axis=1).cumsum())
    read = Factor(starts, nodes[kept], read_only(entries[kept]), float(not target.deriv))
    return [means, read], ~trusted
