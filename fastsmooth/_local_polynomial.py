"""Local polynomials: choose the method for each point, and put the answers together."""

import math

import numpy as np

from fastsmooth._engine.compiled import Flags, Floats, OutFloats
from fastsmooth._engine.gauss_cells import Cells, place_cells, sum_cells
from fastsmooth._engine.gauss_pieces import evaluate, rows_near, solve_cells
from fastsmooth._engine.in_order import estimate_in_order, order_points, order_rows
from fastsmooth._engine.problem import Target, Window
from fastsmooth._inputs import Data
from fastsmooth.kernels import Kernel, gaussian

_ORDINARY_EXPONENT = 64  # of two, for a length in x


def _window(h: float, kernel: Kernel) -> Window:
    return Window(h, kernel.radius * h, kernel is gaussian, *(kernel.exponents or (0, 0)))


def _by_sorting(
    data: Data,
    points: Floats,
    window: Window,
    target: Target,
    keep: Flags | None,
    wanted: Flags | None,
    out: OutFloats,
) -> None:
    """Set out[wanted] from the kept rows. None stands for all."""
    checked = data.check()
    y_scale = 1.0 if target.leverage else checked.y_scale
    sites, ordered = order_rows(data.rows, checked.x, keep, y_scale, data.weight_scale)
    if points is not data.rows.x or keep is not None:
        del ordered  # free its memory first
        ordered = order_points(points, wanted)
    # In extreme units of x, a derivative's intermediate steps would leave the range of floats.
    unit = math.frexp(min(window.h, checked.x.high - checked.x.low) or 1.0)[1]
    unit = unit if abs(unit) > _ORDINARY_EXPONENT else 0
    estimate_in_order(sites, ordered, window, target._replace(unit=math.ldexp(1, unit)), out)
    if exponent := -round(math.log2(y_scale)) - unit * target.deriv:
        with np.errstate(over="ignore"):
            np.ldexp(out, exponent, out=out, where=True if wanted is None else wanted)


def _by_cells(
    data: Data, points: Floats, h: float, cells: Cells, target: Target
) -> OutFloats | None:
    """The Gaussian with no sort, but for the rows near doubted points. None if those are many."""
    binned = sum_cells(data.rows, cells)
    if binned.skipped:
        data.check()
    pieces = solve_cells(binned, cells, target)
    del binned
    out = np.empty(len(points))
    if evaluate(points, cells, pieces, out):
        return out
    del pieces
    doubted = np.isnan(out) & (points == points)
    if np.count_nonzero(doubted) > len(data.rows.x) / 2:
        return None
    if doubted.any():
        near, usable = rows_near(data.rows.x, points, doubted, cells), data.check().usable
        if usable is not None:
            near &= usable
        if near.any():
            _by_sorting(data, points, _window(h, gaussian), target, near, doubted, out)
    return out


def estimate(data: Data, points: Floats, h: float, kernel: Kernel, target: Target) -> OutFloats:
    """The target's value at each point; NaN where the point is missing or its window is empty."""
    # The cells take w·y as it comes, and notice overflow but not underflow.
    in_range = not len(data.rows.w) or data.weight_scale == data.check().y_scale == 1
    if kernel is gaussian and in_range and (cells := place_cells(data.rows.x, h)):
        out = _by_cells(data, points, h, cells, target)
        if out is not None:
            return out
    usable, out, wanted = data.check().usable, np.empty(len(points)), None
    if (usable is not None or points is not data.rows.x) and np.isnan(points).any():
        wanted = points == points
        out.fill(math.nan)
    if len(points) and (wanted is None or wanted.any()):
        _by_sorting(data, points, _window(h, kernel), target, usable, wanted, out)
    return out


def leverages(data: Data, h: float, kernel: Kernel, degree: int) -> OutFloats:
    """S_ii for each row: 0 if it takes no part, and NaN if its x is missing."""
    x, _, w = data.rows
    out = estimate(data, x, h, kernel, Target(degree, 0, True))
    if len(w):
        out[~(w > 0) & (x == x)] = 0
        np.multiply(out, w * data.weight_scale, out=out, where=w > 0)
    return out
