"""Values at points: choose the method for each point, and put the answers together."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.gaussian import (
    Cells,
    evaluate,
    place_cells,
    rows_near,
    solve_cells,
    sum_cells,
)
from fastsmooth._engine.ordering import Points, Sites, order_points
from fastsmooth._engine.problem import LEVERAGE, Target, Widths, Window, read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, is_present
from fastsmooth._engine.sweep import estimate_in_order, estimate_singly
from fastsmooth._engine.windows import kth_distances
from fastsmooth._io.arguments import LARGEST_H
from fastsmooth.kernels import Kernel, gaussian


class Form(NamedTuple):
    """A local polynomial but for its bandwidth."""

    degree: int
    kernel: Kernel
    neighbors: int

    def window(self, h: float) -> Window:
        kernel = self.kernel
        return Window(h, kernel.radius * h, kernel is gaussian, *(kernel.exponents or (0, 0)))

    @property
    def deviation(self) -> float:
        """The kernel's standard deviation, in units of h."""
        return math.sqrt(self.kernel.mu2)

    @property
    def h_per_distance(self) -> float:
        """Widening makes the kernel's standard deviation at least half the k-th distance."""
        return 0.5 / self.deviation

    def floors(self, sites: Sites, points: Floats) -> Floats:
        """The least bandwidth at each sorted point."""
        per_distance = self.h_per_distance
        distances = kth_distances(sites.distinct, points, self.neighbors)
        np.minimum(distances, LARGEST_H / per_distance, out=distances)
        distances *= per_distance
        return read_only(distances)

    def widths(self, sites: Sites, points: Floats, h: float) -> Widths:
        """At each sorted point: h, or its floor if that is higher."""
        floors = self.floors(sites, points) if self.neighbors else np.zeros(len(points))
        return Widths(read_only(np.maximum(floors, h)))


class _Question(NamedTuple):
    """A variance is for this noise."""

    data: Data
    window: Window
    target: Target
    noise: Noise | None

    def in_order(self, near: Flags | None = None, members: bool = True) -> tuple[Sites, Points]:
        sites, ordered = self.data.in_order(None if self.noise else near, members)
        return self.noise.on(sites) if self.noise else sites, ordered


def _by_sorting(asked: _Question, points: Floats, near: Flags | None = None) -> OutFloats:
    """The points' windows hold only rows that are `near`, if that is given."""
    data, window, target, _ = asked
    sites, ordered = asked.in_order(near, members=False)
    if points is data.rows.x and len(ordered.x) == len(points):
        out = np.empty(len(points))
    else:
        del ordered  # free its memory first
        out, ordered = order_points(points)
    target, exponent = in_units(data, target, window.h)
    if len(ordered.x):
        estimate_in_order(sites, ordered, window, target, out)
    return rescale(out, exponent)


def _by_cells(asked: _Question, points: Floats, cells: Cells) -> OutFloats | None:
    """The Gaussian with no sort, but for the rows near doubted points. None if those are many."""
    data, _, target, noise = asked
    binned = sum_cells(data.rows, cells)
    twin = sum_cells(noise.variance_rows(), cells) if noise else None
    if binned.skipped:
        data.check()
    pieces = solve_cells(binned, cells.per_x, target, twin)
    del binned, twin
    out = np.empty(len(points))
    if evaluate(points, cells, pieces, out):
        return out
    del pieces
    doubted = np.flatnonzero(np.isnan(out))
    doubted = doubted[~np.isnan(points[doubted])]
    if len(doubted) > len(data.rows.x) / 2:
        return None
    if len(some := read_only(points[doubted])):
        near = None if data.is_sorted else data.usable_among(rows_near(data.rows.x, some, cells))
        if near is None or near.any():
            out[doubted] = _by_sorting(asked, some, near)
    return out


def unsorted_cells(data: Data, window: Window) -> Cells | None:
    """If they can take the rows as they are."""
    return place_cells(data.rows.x, window.h) if window.gaussian and data.needs_no_scaling else None


def _at_one_bandwidth(asked: _Question, points: Floats) -> OutFloats:
    if cells := unsorted_cells(asked.data, asked.window):
        out = _by_cells(asked, points, cells)
        if out is not None:
            return out
    return _by_sorting(asked, points)


def _widen(asked: _Question, points: Floats, form: Form, out: OutFloats) -> None:
    """Replace the values at the points whose floor is above h."""
    (data, window, target, _), (sites, ordered) = asked, asked.in_order()
    if points is not data.rows.x or len(ordered.x) < len(points):
        ordered = order_points(points)[1]
    floors = form.floors(sites, ordered.x)
    if (widened := floors > window.h).any():
        target, exponent = in_units(data, target, window.h)
        widths = Widths(floors).part(widened)
        values = estimate_singly(sites, ordered.x[widened], window, target, widths)
        rescale(values, exponent)
        out[ordered.places(len(points))[widened]] = values


def estimate(
    data: Data, points: Floats, h: float, form: Form, target: Target, noise: Noise | None = None
) -> OutFloats:
    """The target's value at each point; NaN where the point is missing or its window is empty."""
    asked = _Question(data, form.window(h), target, noise)
    out = _at_one_bandwidth(asked, points)
    if form.neighbors:
        _widen(asked, points, form, out)
    return out


def leverages(data: Data, h: float, form: Form) -> OutFloats:
    """S_ii for each row: 0 if it takes no part, and NaN if its x is missing."""
    x, y, w = data.rows
    out = estimate(data, x, h, form, Target(form.degree, 0, LEVERAGE, LEVERAGE))
    if is_present(w):
        np.multiply(out, w * data.weight_scale, out=out, where=w > 0)
    if (is_present(w) or y is not x) and (usable := data.check().usable) is not None:
        out[~usable & (x == x)] = 0
    return out
