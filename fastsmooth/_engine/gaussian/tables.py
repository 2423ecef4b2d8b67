"""The geometry and the constant tables of the Gauss transform. Lengths are in units of h.

A Gaussian is the convolution of two narrower ones. With He_j the Hermite polynomials,

    u^j exp(−u²/2) = √(2/π) ∫ exp(−(X − z)²) · He_j(2(z − x)) exp(−(z − x)²) dz,   u = X − x,

and the trapezoidal rule on a grid of spacing δ gives the integral to 2 exp(−π²/2δ²) (π/δ)^j.
So rows are spread onto a grid with the first factor, and read back with the second.

A *group* is the three cells between two grid points. A *panel* is two groups, and is solved at 16
Chebyshev *nodes*. A *tap* is one of the grid points, groups or cells that a panel reads. To *fold*
is to take the sum and the difference of mirror images, which halves the work of a symmetric table.
"""

import functools

import numpy as np

from fastsmooth._engine.arrays.chebyshev import chebyshev_angles
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, read_only
from fastsmooth._engine.runtime.array_types import Floats, Table
from fastsmooth._engine.runtime.vector_type import LANES

CELL = 0.12  # Across a cell this narrow, degree 7 matches a Gaussian to 1e-14.
CELL_SIZE = 2 * LANES  # A cell's sums are two quartets (see `power_sums`).
GROUP_CELLS = 3  # Then δ = 0.36, which makes the trapezoidal rule good to 1e-16.
SPACING = GROUP_CELLS * CELL
REACH = 16  # A group spreads to this many grid points on each side. Beyond, a factor is 4e-15.
PANEL_GROUPS = 2  # 16 nodes resolve a panel of this width as well as 8 resolve a cell.
PANEL_CELLS = PANEL_GROUPS * GROUP_CELLS
NODES = 2 * LANES
PANEL_TAPS = 2 * REACH + PANEL_GROUPS - 1  # A panel reads this many grid points.
HALO = 2 * REACH + 3  # No more groups on each side reach a panel. It is padded to fill vectors.
ERROR_SCALE_TAPS = 2 * HALO + PANEL_GROUPS
# K² is too narrow for the grid, so a panel reads this many cells on each side. Beyond, K² < 4e-15.
SQUARED_REACH = 48
SQUARED_TAPS = 2 * SQUARED_REACH + PANEL_CELLS
SQUARED_ERROR_SCALE = 10.0  # This times σ_a bounds the error under K², as the tests confirm.

CELL_NODES = np.cos(chebyshev_angles(LANES)) / 2  # in cell widths
_ANGLES = chebyshev_angles(NODES)[np.r_[:LANES, NODES - 1 : LANES - 1 : -1]]  # left, then mirrored
PANEL_NODES = np.cos(_ANGLES) * PANEL_CELLS * CELL / 2


def _cell_nodes(cells: int) -> Table:
    """Return the nodes of that many adjacent cells, measured from the middle of them all."""
    return (np.arange(cells)[:, None] - (cells - 1) / 2 + CELL_NODES) * CELL


def _power_coefficients(values: Table) -> Table:
    """Interpolate along the last axis, from a cell's nodes to the coefficients of 1, t, … t^7."""
    # Björck and Pereyra (1970). The rounding of this method hardly changes the polynomial's values.
    c = values.copy()
    for k in range(1, LANES):
        c[..., k:] = (c[..., k:] - c[..., k - 1 : -1]) / (CELL_NODES[k:] - CELL_NODES[:-k])
    for k in reversed(range(LANES - 1)):
        c[..., k:-1] -= CELL_NODES[k] * c[..., k + 1 :]
    return c


def _spread() -> Table:
    """Tabulate what each sum of a folded group gives to the grid points left of its centre.

    The axes are [sum, even or odd part, grid point]. The first eight sums are Σ w t^k of the left
    cell, plus or minus its mirror image in the right cell. The last four are the middle cell's, for
    even or for odd k.
    """
    grid = (np.arange(2 * REACH) - REACH + 0.5) * SPACING
    factor = np.exp(-((_cell_nodes(GROUP_CELLS) - grid[:, None, None]) ** 2))
    left, middle, right = _power_coefficients(factor)[:REACH].transpose(1, 2, 0)
    right = right * (-1.0) ** np.arange(LANES)[:, None]
    even, odd = (
        np.vstack([(left + right) / 2, middle[0::2]]),
        np.vstack([(left - right) / 2, middle[1::2]]),
    )
    return np.ascontiguousarray(np.stack([even, odd], axis=1))


def _read() -> Table:
    """Tabulate what Σ w K u^j at a panel's left nodes gets from each folded pair of grid points.

    The axes are [j, i, sum or difference, node], and pair i lies i steps in from the ends of the
    panel's taps. By symmetry the table serves the right nodes too.
    """
    r = (np.arange(PANEL_TAPS)[:, None] - REACH) * SPACING - PANEL_NODES[:LANES]
    terms = [np.sqrt(2 / np.pi) * SPACING * np.exp(-(r**2))]
    for j in range(6):
        terms.append(2 * r * terms[j] - j * terms[j - 1])
    left, right = np.array(terms)[:, : REACH + 1], np.array(terms)[:, : REACH - 1 : -1]
    left[:, REACH] = right[:, REACH] = left[:, REACH] / 2  # The middle tap pairs with itself.
    return np.stack([(left + right) / 2, (left - right) / 2], axis=2)


@functools.cache
def squared_table() -> Floats:
    """Tabulate what Σ w K² u^j gets from a cell's Σ w t^k, with the axes [j, cell, k, node]."""
    u = _cell_nodes(SQUARED_TAPS) - PANEL_NODES[:, None, None]
    terms = u ** np.arange(7)[:, None, None, None] * np.exp(-(u**2))
    return read_only(_power_coefficients(terms).transpose(0, 2, 3, 1).ravel())


def _pieces_and_roughness() -> tuple[Table, Table]:
    """Tabulate the maps from values at a panel's nodes to its cells' pieces, and to their error.

    The error is Σ |a_k| τ_k over the Chebyshev coefficients a_8 … a_15. τ_k is the most by which
    the pieces miss T_k. For the last two, it stands for the series' unseen tail.
    """
    k = np.arange(NODES)
    to_series = np.cos(np.outer(_ANGLES, k)) * np.where(k, 2, 1) / NODES
    angles = np.arccos(_cell_nodes(PANEL_CELLS) / (PANEL_CELLS * CELL / 2))
    values = np.cos(k[:, None, None] * angles)
    pieces = _power_coefficients(np.einsum("nk,kcj->ncj", to_series, values))
    # The pieces miss T_k most at the panel's end, where T_k = 1.
    edge = _power_coefficients(values)[:, -1] @ 0.5 ** np.arange(LANES)
    missed = np.where(k < NODES - 2, np.abs(edge - 1), 0.25)
    return pieces, np.ascontiguousarray((to_series * missed)[:, LANES:])


def _error_scale() -> Table:
    """Tabulate a panel's σ_a² for each unit of weight in a group, with the axes [a, group].

    `uncut` is the kernel beyond 8h, which the transform does not cut off. `core` and `truncated`
    are the tables' own error: an envelope of measurements, which the tests repeat.
    """
    offset = np.abs(np.arange(ERROR_SCALE_TAPS) - (ERROR_SCALE_TAPS - 1) / 2) * SPACING
    near, far = offset - 1.5 * SPACING, offset + 1.5 * SPACING
    beyond = np.maximum(near, GAUSSIAN_RADIUS)
    degree = np.arange(4)[:, None]
    uncut = (far > GAUSSIAN_RADIUS) * beyond ** (2 * degree) * np.exp(-(beyond**2) / 2)
    core = np.array([[2e-14], [2e-13], [2e-12], [5e-11]]) * np.exp(-(np.maximum(near, 0) ** 2) / 8)
    last_tap = np.exp(-(np.maximum(abs(offset - 6.1) - 0.3, 0) ** 2) / 1.4)
    truncated = 2.4e-15 * 10.3 ** (2 * degree) * last_tap
    return np.asarray(uncut + core + truncated)


# [k, node]: what Σ w t^k gives to the share of each of a leaf's proxies.
FROM_POWERS = _power_coefficients(np.eye(LANES)).T.copy()
# The dot product of this with values at a cell's nodes is their coefficient of T_7.
TOP_COEFFICIENT = np.cos((LANES - 1) * chebyshev_angles(LANES)) * 2 / LANES
SPREAD, READ, ERROR_SCALE_PER_WEIGHT = _spread(), _read(), _error_scale()
PIECES, ROUGHNESS = _pieces_and_roughness()
