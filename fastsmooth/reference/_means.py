"""The regressogram and the k nearest neighbours."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.neighbors.public import NearestNeighbors
from fastsmooth._smoothers.regressogram.breaks import breaks_by_column
from fastsmooth._smoothers.regressogram.public import Regressogram
from fastsmooth.reference._groups import for_each_group
from fastsmooth.reference._shared import (
    ROUNDING,
    Floats,
    at_each,
    lengths,
    mean,
    measured,
    slack_at,
    usable_rows,
)


def _bins_of(x: Floats, edges: Floats) -> NDArray[np.intp]:
    """Return each x's bin, or −1 outside the edges. An x within the slack of an edge is on it."""
    # An edge's slack is that of the bin below it, or else above it, or else is only rounding.
    widths = np.diff(edges, prepend=np.nan, append=np.nan)
    widths = np.where(np.isfinite(widths[:-1]), widths[:-1], widths[1:])
    slacks = np.array([*map(slack_at, edges, widths, strict=True)])
    rounding = np.where(np.isinf(edges), 0, ROUNDING * np.abs(edges))
    slacks = np.where(np.isfinite(widths), slacks, rounding)
    reached = edges[:-1].searchsorted(x, "right")
    reached += (reached < len(edges) - 1) & (edges[reached] - x <= slacks[reached])
    return np.where(x - edges[-1] > slacks[-1], -1, reached - 1)


def regressogram(
    x: ArrayLike,
    y: ArrayLike,
    bins: int | ArrayLike,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Return Σ w y / Σ w over each point's bin.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.regressogram`.
    bins : int or array_like
        As in `fastsmooth.regressogram`.
    at, weights : array_like, optional
        As in `fastsmooth.regressogram`.
    by : array_like, optional
        As in `fastsmooth.regressogram`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.regressogram([0, 1, 5, 6], [1, 2, 7, 9], 2)
    array([1.5, 1.5, 8. , 8. ])
    """
    if by is not None:
        return for_each_group(partial(regressogram, bins=bins), x, y, weights, at, by)
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    query = sample.query(at)
    # The rows and then the points get a bin in each column.
    both = np.concatenate([xs, sample.points(query.points)]).reshape(-1, sample.columns)
    numbers = np.empty(both.shape, np.intp)
    for j, given in enumerate(breaks_by_column(measured(Regressogram(bins), sample), sample)):
        column = both[:, j]
        if isinstance(given, int):
            edges = np.linspace(column[: len(xs)].min(), column[: len(xs)].max(), given + 1)
        else:
            edges = np.array(given)
        numbers[:, j] = np.where(np.isnan(column), -1, _bins_of(column, edges))
    of_rows, of_points = numbers[: len(xs)], numbers[len(xs) :]
    in_bins = (np.all((of_rows >= 0) & (of_rows == wanted), axis=1) for wanted in of_points)
    return query.present(np.array([mean(ys, ws * in_bin) for in_bin in in_bins]))


def knn(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Return Σ w y / Σ w over the k rows nearest each point, with ties sharing places.

    Parameters
    ----------
    x, y : array_like
        As in `fastsmooth.knn`.
    k : int
        As in `fastsmooth.knn`.
    at, weights : array_like, optional
        As in `fastsmooth.knn`.
    by : array_like, optional
        As in `fastsmooth.knn`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.reference.knn([1, 2, 3, 5], [0, 4, 8, 2], 2, at=4.5)
    5.0
    """
    if by is not None:
        return for_each_group(partial(knn, k=k), x, y, weights, at, by)
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    k = measured(NearestNeighbors(k), sample)

    def curve(point: Any) -> float:
        distances = lengths(xs - point)
        radius = np.partition(distances, k - 1)[k - 1]
        tied = np.abs(distances - radius) <= slack_at(point, radius)
        nearer = (distances < radius) & ~tied
        return mean(ys, ws * (nearer + tied * (k - nearer.sum()) / tied.sum()))

    return at_each(sample, at, curve)
