"""Chebyshev nodes, on which a polynomial interpolates a smooth function almost as well as any."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats, Table


def chebyshev_angles(count: int) -> Floats:
    """The θ whose cosines are the Chebyshev nodes, in increasing order of node."""
    return np.pi * (np.arange(count)[::-1] + 0.5) / count


def barycentric_weights(nodes: Floats) -> Floats:
    """Return 1/Π (x_j − x_k) over the other nodes k, for each node j along the last axis."""
    gaps = nodes[..., :, None] - nodes[..., None, :] + np.eye(nodes.shape[-1])
    return np.asarray(1 / gaps.prod(axis=-1))


def differentiation_matrix(nodes: Floats) -> Table:
    """Return what takes a polynomial's values at the nodes to its slopes there."""
    weights, gaps = barycentric_weights(nodes), nodes[:, None] - nodes + np.eye(len(nodes))
    matrix = weights / weights[:, None] / gaps
    return np.asarray(matrix - np.diag(matrix.sum(axis=1)))  # A constant has no slope.
