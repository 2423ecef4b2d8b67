"""The Gaussian's tables keep their stated errors, in one column and on the grid."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander

from fastsmooth._engine.columns.grid import tables as grid_tables
from fastsmooth._engine.gaussian import tables


def test_noise_table_bounds_the_transform_for_any_single_row():
    t = np.linspace(-0.5, 0.5, 15, dtype=np.longdouble)[:, None]
    moments, mirror = t ** np.arange(8), (-1.0) ** np.arange(8)
    for cell in range(tables.GROUP_CELLS):
        left, middle, right = (moments * (cell == k) for k in range(3))
        even = np.hstack([left + mirror * right, middle[:, 0::2]]) @ tables.SPREAD[:, 0]
        odd = np.hstack([left - mirror * right, middle[:, 1::2]]) @ tables.SPREAD[:, 1]
        for group in range(tables.ERROR_SCALE_TAPS):
            grid = np.zeros((len(t), 200), np.longdouble)
            grid[:, group : group + 32] = np.hstack([even + odd, (even - odd)[:, ::-1]])
            taps = grid[:, tables.HALO : tables.HALO + tables.PANEL_TAPS]
            first, last = taps[:, :17], taps[:, :15:-1]
            sums = (first + last) @ tables.READ[:, :, 0] + (first - last) @ tables.READ[:, :, 1]
            centre = (group - (tables.ERROR_SCALE_TAPS - 1) / 2) * np.longdouble(tables.SPACING)
            u = centre + (cell - 1 + t) * tables.CELL - tables.PANEL_NODES[:8]
            sigma = np.sqrt(tables.ERROR_SCALE_PER_WEIGHT[:, group])
            for a, b in np.ndindex(4, 4):
                error = sums[a + b] - u ** (a + b) * np.exp(-(u**2) / 2) * (abs(u) <= 8)
                assert np.abs(error).max() <= sigma[a] * sigma[b]


def test_noise_table_bounds_the_sums_under_the_squared_kernel():
    t = np.linspace(-0.5, 0.5, 15, dtype=np.longdouble)[:, None]
    table = tables.squared_table().reshape(7, tables.SQUARED_TAPS, 8, tables.NODES)
    for cell in range(tables.ERROR_SCALE_TAPS * tables.GROUP_CELLS):
        tap = cell - tables.HALO * tables.GROUP_CELLS + tables.SQUARED_REACH
        sums = t ** np.arange(8) @ table[:, tap] if 0 <= tap < tables.SQUARED_TAPS else np.zeros(7)
        u = (tap - (tables.SQUARED_TAPS - 1) / 2 + t) * tables.CELL - tables.PANEL_NODES
        sigma = tables.SQUARED_ERROR_SCALE * np.sqrt(
            tables.ERROR_SCALE_PER_WEIGHT[:, cell // tables.GROUP_CELLS]
        )
        for a, b in np.ndindex(4, 4):
            assert np.abs(sums[a + b] - u ** (a + b) * np.exp(-(u**2))).max() <= sigma[a] * sigma[b]


def _series(taps, which, t):
    terms = taps.lists.reshape(grid_tables.LISTS, grid_tables.TAPS, -1)[which]
    return chebvander(t, len(terms) - 1) @ terms


@pytest.mark.parametrize("degree", range(3))
def test_a_long_axis_of_the_grid_keeps_its_stated_error(degree):
    split, t, k = grid_tables.SPLITS[degree], np.linspace(-1, 1, 9, dtype=np.longdouble), np.r_[:16]
    taps = grid_tables.long_taps(split, 1.0)
    between = np.pad(taps.between_nodes, 100)
    for cells in range(-70, 71):
        u = (cells + (t[:, None] - t) / 2) * split.spacing
        field = _series(taps, 0, t) @ between[len(between) // 2 + cells + k[:, None] - k]
        near = np.abs(u) < grid_tables.ERROR_REACH
        for j in range(2 * degree + 1):
            error = np.abs(field @ _series(taps, 1 + j, t).T - u**j * np.exp(-(u**2) / 2)) / 8**j
            assert np.all(error <= np.where(near, taps.error, grid_tables.FAR_ERROR))


@pytest.mark.parametrize("half", [1e-6, 0.3, 0.5, 0.6, grid_tables.SHORT])
def test_a_short_axis_of_the_grid_keeps_its_stated_error(half):
    taps, t = grid_tables.short_taps(half, 1.0), np.linspace(-1, 1, 33, dtype=np.longdouble)
    kernel = np.exp(-((half * t - grid_tables.short_reach(half) * t[:, None]) ** 2) / 2)
    for j in range(5):
        moments = _series(taps, 1 + j, t) @ _series(taps, 0, t).T
        error = moments - kernel * (grid_tables.SHORT_BASIS * t) ** j
        assert np.abs(error).max() <= taps.error * 8**j
