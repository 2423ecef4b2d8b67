"""The weights of a local polynomial in several columns."""

import math
from itertools import combinations_with_replacement

import numpy as np

from fastsmooth.reference._shared import Floats

_THIN = 1e-6


def _axes(features: Floats, w: Floats) -> tuple[Floats, Floats]:
    """The spread along each principal axis, and the axes as columns."""
    _, spreads, axes = np.linalg.svd(features * np.sqrt(w)[:, None], full_matrices=False)
    return spreads, axes.T


def smoother_rows(u: Floats, w: Floats, slack: float, degree: int, deriv: int) -> Floats:
    """ℓ over a window's rows, for the fit at u = 0 or each of its slopes. w includes the kernel.

    Each basis function is held as its values at the rows, followed by its value and slopes at 0.
    It loses digits as a direction nears the limit at which it is dropped.
    """
    (n, d), w = u.shape, w / w.sum()
    basis = np.append(np.ones(n + 1), np.zeros(d))[:, None]

    def less_projection(functions: Floats) -> Floats:
        for _ in range(2):  # the second time removes the rounding of the first
            functions = functions - basis @ ((w * basis[:n].T) @ functions[:n])
        return functions

    if degree:
        centred = less_projection(np.vstack([u, np.zeros(d), np.eye(d)]))
        spreads, axes = _axes(centred[:n], w)
        kept = spreads > max(slack, _THIN * spreads[0])
        z = centred @ (axes[:, kept] / spreads[kept])
        basis = np.hstack([basis, z])
    if degree == 2 and z.size:
        z, products = z / (w @ z[:n] ** 4) ** 0.25, []
        for a, b in combinations_with_replacement(z.T, 2):
            slopes = a[n] * b[n + 1 :] + b[n] * a[n + 1 :]
            products.append(np.append((a * b)[: n + 1], slopes) * math.sqrt(1 + np.any(a != b)))
        curved = less_projection(np.transpose(products))
        spreads, axes = _axes(curved[:n], w)
        basis = np.hstack([basis, curved @ (axes[:, spreads > _THIN] / spreads[spreads > _THIN])])
    if deriv and basis.shape[1] == 1:
        return np.full((d, n), math.nan)
    probe, weighted = basis[n + 1 :] if deriv else basis[n], w * basis[:n].T
    return np.asarray(probe @ np.linalg.solve(weighted @ basis[:n], weighted))
