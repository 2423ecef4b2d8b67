"""The regressogram and the k nearest neighbours."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._core.sample import read_sample
from fastsmooth._smoothers.neighbors.public import NearestNeighbors
from fastsmooth._smoothers.regressogram.breaks import breaks_by_column
from fastsmooth._smoothers.regressogram.public import Regressogram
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
    """−1 outside the edges. An x within the slack of an edge is on it."""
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
) -> Any:
    """Σ w y / Σ w over the point's bin. See `fastsmooth.regressogram`."""
    sample = read_sample(x, y, weights)
    _, xs, ys, ws = usable_rows(sample)
    query = sample.query(at)
    both = np.concatenate([xs, sample.points(query.points)]).reshape(-1, sample.columns)
    cells = np.empty(both.shape, np.intp)
    for j, given in enumerate(breaks_by_column(measured(Regressogram(bins), sample), sample)):
        own = both[: len(xs), j]
        edges = (
            np.linspace(own.min(), own.max(), given + 1)
            if isinstance(given, int)
            else np.array(given)
        )
        cells[:, j] = np.where(np.isnan(both[:, j]), -1, _bins_of(both[:, j], edges))
    rows = cells[: len(xs)]
    means = np.array(
        [mean(ys, ws * np.all((rows >= 0) & (rows == cell), axis=1)) for cell in cells[len(xs) :]]
    )
    return query.present(means)


def knn(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Any:
    """Σ w y / Σ w over the k nearest rows, with ties sharing places. See `fastsmooth.knn`."""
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
