"""The regressogram and the k nearest neighbours."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._inputs import Data
from fastsmooth._smoothers.neighbors import NearestNeighbors, check_neighbors
from fastsmooth._smoothers.regressogram import Regressogram
from fastsmooth.reference._shared import Floats, at_each, mean, slack_at, usable_rows


def _bins_of(x: Floats, edges: Floats, slacks: Floats) -> NDArray[np.intp]:
    """−1 outside the edges. An x within the slack of an edge is on it."""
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
    data = Data(x, y, weights)
    _, xs, ys, ws = usable_rows(data)
    given = data.from_origin(Regressogram(bins)._given())
    edges = (
        np.linspace(xs.min(), xs.max(), given + 1) if isinstance(given, int) else np.array(given)
    )
    widths = np.diff(edges)  # an edge's slack is that of the bin below it, if there is one
    slacks = np.array([*map(slack_at, edges, [widths[0], *widths])])
    own = _bins_of(xs, edges, slacks)

    def curve(point: float) -> float:
        return mean(ys, ws * (own >= 0) * (own == _bins_of(np.array([point]), edges, slacks)))

    return at_each(data, at, curve)


def knn(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Any:
    """Σ w y / Σ w over the k nearest rows, with ties sharing places. See `fastsmooth.knn`."""
    data = Data(x, y, weights)
    _, xs, ys, ws = usable_rows(data)
    k = NearestNeighbors(k)._given()
    check_neighbors(k, data)

    def curve(point: float) -> float:
        distances = np.abs(xs - point)
        radius = np.partition(distances, k - 1)[k - 1]
        tied = np.abs(distances - radius) <= slack_at(point, radius)
        nearer = (distances < radius) & ~tied
        return mean(ys, ws * (nearer + tied * (k - nearer.sum()) / tied.sum()))

    return at_each(data, at, curve)
