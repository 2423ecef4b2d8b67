"""The cluster sandwich, as a factor on the robust variance that changes slowly along x.

With u_g = Σ ℓ_i e_i over the rows of cluster g, and a_g its share Σ ℓ_i in the fit, the variance is
Σ u_g²/(1 − a_g), much as in the CR2 of Bell and McCaffrey (2002). Where a few clusters decide the
fit that says little, so it is blended with what a random effect for each cluster would give.
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, diags_array
lazy from scipy.spatial import KDTree

from fastsmooth._core.model import Model
from fastsmooth._engine.arrays import interpolate
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats
from fastsmooth._inference.residuals import residual_sizes, root_mean_square, tamed_residuals
from fastsmooth._io.presentation import At

# The sandwich is worked out at nodes, whose ℓ have about this many entries in all.
_ENTRIES, _FEWEST_NODES, _MOST_NODES = 1 << 20, 6, 256
_PRIOR_DF = 2  # The random effects count for this many degrees of freedom.
_MOST_SHARE = 0.9
_STEP = 1e-6  # A slope's ℓ is a difference over this share of the range of x.


def _nodes(model: Model, count: int) -> Floats:
    """Return rows at even steps in order and, for one column, as many evenly spaced places."""
    if model.sample.columns > 1:
        x = model.sample.usable_part(model.sample.x)
        picks = np.lexsort(x.T)[np.linspace(0, len(x) - 1, count).astype(int)]
        return read_only(np.unique(x[picks], axis=0))
    x = model.cache.sites.rows.x
    shares = np.linspace(0, 1, (count + 1) // 2)
    even = x[0] * (1 - shares) + x[-1] * shares
    return read_only(np.union1d(x[(shares * (len(x) - 1)).astype(int)], even))


def _row_sums(matrix: Any) -> Floats:
    return np.asarray(matrix.sum(axis=1))


def _with_entries(matrix: Any, entries: Floats) -> Any:
    """Return the matrix with other entries. SciPy's `power` would first sort each row."""
    return csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)


def _squared(matrix: Any) -> Any:
    return _with_entries(matrix, matrix.data**2)


def _random_effect(errors: Floats, clusters: Indices) -> tuple[float, float]:
    """Return the variance of a row's own noise, and that of the part that its cluster shares."""
    squares, sizes = float((errors * errors).sum()), np.bincount(clusters)
    products = float((np.bincount(clusters, errors) ** 2).sum()) - squares
    shared = products / max(int((sizes * (sizes - 1)).sum()), 1)
    shared = min(max(shared, 0), squares / len(errors))
    return squares / len(errors) - shared, shared


class Sandwich(NamedTuple):
    """At each node, ln of the sandwich's standard error over the robust one, and its inverse df."""

    nodes: Floats
    log_factors: Floats
    inverse_df: Floats

    def _at(self, values: Floats, points: Floats) -> OutFloats:
        if points.ndim == 1:
            ends = self.nodes[[0, -1]]
            interpolate(points.clip(*ends), self.nodes, values, out := np.empty(len(points)))
            return out
        units = np.where(np.ptp(self.nodes, axis=0) > 0, np.ptp(self.nodes, axis=0), 1)
        return np.asarray(
            values[KDTree(self.nodes / units).query(np.nan_to_num(points) / units)[1]]
        )

    def apply(self, model: Model, at: At, errors: OutFloats) -> OutFloats:
        """Turn robust standard errors into the sandwich's, in place."""
        factors = self._at(self.log_factors, model.sample.points(at))
        np.multiply(errors.T, np.exp(factors, out=factors), out=errors.T)
        return errors

    def inverse_df_like(self, model: Model, at: At, errors: Floats) -> OutFloats:
        values = self._at(self.inverse_df, model.sample.points(at))
        return np.ascontiguousarray(np.broadcast_to(values, errors.T.shape).T).copy()


def sandwich_of(model: Model, clusters: Indices, deriv: int) -> Sandwich:
    sample, n, count = model.sample, len(clusters), int(clusters.max()) + 1
    errors, lone = tamed_residuals(model)
    sizes = residual_sizes(model, errors, lone)
    is_used, unit = sample.usable_among(np.isfinite(sizes)), root_mean_square(model, sizes) or 1.0
    errors, sizes = (np.where(is_used, each / unit, 0) for each in (errors, sizes))
    nodes = _nodes(model, _FEWEST_NODES)
    weights = model.matrix(nodes)
    wanted = min(_ENTRIES * len(nodes) // max(weights.nnz, 1), _MOST_NODES)
    if wanted > 2 * _FEWEST_NODES:
        weights = model.matrix(nodes := _nodes(model, wanted))
    members = csr_array((np.ones(n), clusters, np.arange(n + 1)), (n, count))
    shares = sums = weights @ members
    kept = shares.copy()
    kept.data = 1 / (1 - kept.data.clip(0, _MOST_SHARE)) - 1  # This is the correction, less 1.
    if deriv and sample.columns == 1:
        step = _STEP * (nodes[-1] - nodes[0]) * np.where(nodes < nodes[-1], 1, -1)
        weights = model.matrix(nodes + step) - weights
        sums = weights @ members
    terms = _with_entries(weights, weights.data * errors[weights.indices])
    squared_weights = _squared(weights)
    robust = squared_weights @ sizes**2
    # The residuals all hold the fit's bias, which is no noise. So the sums are centred.
    squares = _squared(terms @ members - diags_array(_row_sums(terms)) @ shares)
    sandwich = _row_sums(squares) + _row_sums(squares.multiply(kept))
    own, shared = _random_effect(sample.usable_part(errors), sample.usable_part(clusters))
    expected = own * (squared_weights @ members) + shared * _squared(sums)
    pooled = _row_sums(expected)
    with np.errstate(all="ignore"):
        df = pooled**2 / _row_sums(_squared(expected)) - 1  # This is Satterthwaite's.
        blend = (df * sandwich + _PRIOR_DF * pooled) / (df + _PRIOR_DF)
        logs = np.log(blend / robust) / 2
    if not (is_known := np.isfinite(logs)).any():
        return Sandwich(nodes[:1], np.zeros(1), np.ones(1))
    inverse_df = 1 / np.minimum(df + _PRIOR_DF, count - 1)
    return Sandwich(read_only(nodes[is_known]), logs[is_known], inverse_df[is_known])
