"""The weights of a local polynomial in several columns."""

import math
from itertools import combinations_with_replacement

import numpy as np

from fastsmooth.reference._shared import Floats

_THIN = 1e-6  # A direction is dropped if its spread is at most this share of the widest, or of 1.


def _axes(features: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Return the weighted spread along each principal axis, and the axes as columns."""
    _, spreads, axes = np.linalg.svd(features * np.sqrt(w)[:, None], full_matrices=False)
    return spreads, axes.T


def smoother_rows(u: Floats, w: Floats, slack: float, degree: int, deriv: int) -> Floats:
    """Return ℓ over a window's rows, for the fit at u = 0 or for each of its slopes.

    u is (x − point)/h, and w includes the kernel. The basis is made orthonormal under w, one degree
    at a time, less the directions that the rows do not support. Each function is held as a column:
    its values at the n rows, then its value at 0, then its d slopes at 0. The result loses digits
    as a direction nears the limit at which it is dropped.
    """
    n, d = u.shape
    w = w / w.sum()
    basis = np.append(np.ones(n + 1), np.zeros(d))[:, None]

    def less_projection(functions: Floats) -> Floats:
        for _ in range(2):  # The second pass removes the rounding of the first.
            functions = functions - basis @ ((w * basis[:n].T) @ functions[:n])
        return functions

    if degree:
        centred = less_projection(np.vstack([u, np.zeros(d), np.eye(d)]))
        spreads, axes = _axes(centred[:n], w)
        kept = spreads > max(slack, _THIN * spreads[0])
        z = centred @ (axes[:, kept] / spreads[kept])
        basis = np.hstack([basis, z])
    if degree == 2 and z.size:
        z = z / (w @ z[:n] ** 4) ** 0.25  # Each square then has norm 1.
        products = []
        for a, b in combinations_with_replacement(z.T, 2):
            slopes = a[n] * b[n + 1 :] + b[n] * a[n + 1 :]
            times = 2 if np.any(a != b) else 1  # A quadratic form has each cross term twice.
            products.append(np.append((a * b)[: n + 1], slopes) * math.sqrt(times))
        curved = less_projection(np.transpose(products))
        spreads, axes = _axes(curved[:n], w)
        kept = spreads > _THIN
        basis = np.hstack([basis, curved @ (axes[:, kept] / spreads[kept])])
    if deriv and basis.shape[1] == 1:
        return np.full((d, n), math.nan)
    probe = basis[n + 1 :] if deriv else basis[n]
    weighted = w * basis[:n].T
    return np.asarray(probe @ np.linalg.solve(weighted @ basis[:n], weighted))
