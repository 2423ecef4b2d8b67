"""Local polynomials: choose the method for each point, and put the answers together."""

import math

import numpy as np

from fastsmooth._engine import gauss_cells, gauss_pieces
from fastsmooth._engine.compiled import Flags, Floats, OutFloats
from fastsmooth._engine.in_order import estimate_in_order, order_points, order_rows
from fastsmooth._engine.problem import Target, Window
from fastsmooth._inputs import Data
from fastsmooth.kernels import Kernel

# The binary exponents that the greatest weight and the greatest |y| may have for sums of their
# products to stay in range. Beyond these they are rescaled.
_WEIGHT_EXPONENTS, _Y_EXPONENTS = (-100, 100), (-300, 800)


def _scale_into(size: float, exponents: tuple[int, int]) -> float:
    """The power of two, nearest 1, that brings the exponent of `size` into the range."""
    own = math.frexp(size)[1]
    return math.ldexp(1.0, min(max(own, exponents[0]), exponents[1]) - own)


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
    y_scale = 1.0 if target.leverage else _scale_into(checked.y_size, _Y_EXPONENTS)
    w_scale = _scale_into(data.heaviest, _WEIGHT_EXPONENTS)
    sites, ordered = order_rows(data.rows, checked.x, keep, y_scale, w_scale)
    if points is not data.rows.x or keep is not None:
        del ordered  # free its memory first
        ordered = order_points(points, wanted)
    estimate_in_order(sites, ordered, window, target, out)
    if y_scale != 1:
        np.divide(out, y_scale, out=out, where=True if wanted is None else wanted)


def estimate(data: Data, points: Floats, h: float, kernel: Kernel, target: Target) -> OutFloats:
    """The target's value at each point; NaN where the point is missing or its window is empty."""
    window = Window(h, kernel.radius * h, kernel.exponents is None, *(kernel.exponents or (0, 0)))
    cells = None
    if window.gaussian and _scale_into(data.heaviest, _WEIGHT_EXPONENTS) == 1:
        cells = gauss_cells.place_cells(data.rows.x, h)
    if cells is None:
        out = np.empty(len(points))
    else:
        binned = gauss_cells.sum_cells(data.rows, cells)
        if binned.skipped:
            data.check()
        pieces = gauss_pieces.solve_cells(binned, cells, target)
        del binned
        out = np.empty(len(points))
        if gauss_pieces.evaluate(points, cells, pieces, out):
            return out
        del pieces
        doubted = np.isnan(out) & (points == points)
        if np.count_nonzero(doubted) < len(points) / 2 or points is not data.rows.x:
            near = gauss_pieces.rows_near(data.rows.x, points, doubted, cells)
            if (usable := data.check().usable) is not None:
                near &= usable
            if near.any():
                _by_sorting(data, points, window, target, near, doubted, out)
            return out

    usable, wanted = data.check().usable, None
    if (usable is not None or points is not data.rows.x) and np.isnan(points).any():
        wanted = points == points
        out.fill(math.nan)
    if len(points) and (wanted is None or wanted.any()):
        _by_sorting(data, points, window, target, usable, wanted, out)
    return out


def leverages(data: Data, h: float, kernel: Kernel, degree: int) -> OutFloats:
    """S_ii for each row: 0 if it takes no part, and NaN if its x is missing."""
    x, _, w = data.rows
    out = estimate(data, x, h, kernel, Target(degree, 0, True))
    if len(w):
        out *= w * _scale_into(data.heaviest, _WEIGHT_EXPONENTS)
        out[~(w > 0) & (x == x)] = 0
    return out
