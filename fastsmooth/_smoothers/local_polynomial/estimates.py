"""Values at points. The Gaussian tries its cells first, and sorted rows serve the rest."""

from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import Ordered, SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Sample
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.gaussian import (
    Cells,
    evaluate,
    place_cells,
    rows_near,
    solve_cells,
    sum_cells,
)
from fastsmooth._engine.ordering import order_points
from fastsmooth._engine.problem import Target, Widths, Window, read_only
from fastsmooth._engine.runtime import Flags, OutFloats, stream_spans
from fastsmooth._engine.sweep import estimate_in_order, estimate_singly, outputs_in_order
from fastsmooth._io.presentation import At
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth


class Estimates(NamedTuple):
    """The values, and what the route to them has shown."""

    values: OutFloats
    may_have_holes: bool = True  # Otherwise the cells have seen that every row takes part.
    needed_sort: bool = True  # Otherwise the cells were sure of every point.


class _Question(NamedTuple):
    """Everything about a call of `estimate` but its points."""

    cache: SampleCache
    window: Window
    form: Form
    target: Target
    noise: Noise | None  # It gives Var y, if the target is a variance.

    @property
    def needs_all_sorted(self) -> bool:
        """Floors and variance weights are worked out on all the sorted rows."""
        return bool(self.form.neighbors or self.noise)

    def order_of(self, needed: Flags | None) -> Ordered:
        """Return at least the needed rows in order, with variance weights if there is a noise."""
        if not self.needs_all_sorted:
            return self.cache.order_of(needed, members=False)
        sites, points = self.cache.order
        return Ordered(self.noise.on(sites) if self.noise else sites, points)


def unsorted_cells(sample: Sample, window: Window) -> Cells | None:
    """Return the Gaussian's cells, if they can take the rows as they are."""
    if window.gaussian and sample.needs_no_scaling:
        return place_cells(sample.rows.x, window.h)
    return None


def _by_sorting(asked: _Question, at: At, needed: Flags | None = None) -> OutFloats:
    """Return the values from sorted rows. `needed` may mark all the rows in the points' windows."""
    sample, (sites, ordered) = asked.cache.sample, asked.order_of(needed)
    if at is None and len(ordered.x) == len(sample.x):
        out = np.empty(len(sample.x))
    else:
        del ordered  # This frees its memory for the next sort.
        out, ordered = order_points(sample.points(at))
    target, exponent = in_units(sample, asked.target, asked.window.h)
    if len(ordered.x):
        estimate_in_order(sites, ordered, asked.window, target, out)
    return rescale(out, exponent)


def _by_cells(asked: _Question, at: At, cells: Cells) -> Estimates | None:
    """Return the values from the cells, sorting only the rows near the points that they doubt.

    The result is None if those points outnumber half the rows.
    """
    sample, noise = asked.cache.sample, asked.noise
    points, sums = sample.points(at), sum_cells(sample.rows, cells)
    variance_sums = sum_cells(noise.variance_rows(), cells) if noise else None
    may_have_holes = bool(sums.skipped) and sample.checked.usable is not None
    pieces = solve_cells(sums, cells.per_x, asked.target, variance_sums)
    del sums, variance_sums
    out = np.empty(len(points))
    if evaluate(points, cells, pieces, out):
        return Estimates(out, may_have_holes, needed_sort=False)

    del pieces
    doubted = np.flatnonzero(np.isnan(out))
    doubted = doubted[~np.isnan(points[doubted])]
    if len(doubted) > len(sample.x) / 2:
        return None
    if len(some := read_only(points[doubted])):
        needed = None
        if not asked.needs_all_sorted:
            needed = sample.usable_among(rows_near(sample.rows.x, some, cells))
        if needed is None or needed.any():
            out[doubted] = _by_sorting(asked, some, needed)
    return Estimates(out, may_have_holes, needed_sort=len(some) > 0)


def _widen(asked: _Question, at: At, out: OutFloats) -> None:
    """Replace the values at the points whose floor is above h."""
    sites, ordered = asked.order_of(None).sites, asked.cache.order_points(at)[1]
    floors = asked.form.floors(sites, ordered.x)
    if (widened := floors > asked.window.h).any():
        target, exponent = in_units(asked.cache.sample, asked.target, asked.window.h)
        widths = Widths(floors).part(widened)
        values = estimate_singly(sites, ordered.x[widened], asked.window, target, widths)
        out[ordered.places(len(out))[widened]] = rescale(values, exponent)


def estimate(
    cache: SampleCache, at: At, h: Bandwidth, form: Form, target: Target, noise: Noise | None = None
) -> Estimates:
    """Return the target's value at each point, or NaN if it is missing or its window is empty."""
    asked = _Question(cache, form.window(h), form, target, noise)
    if not isinstance(h, float):
        sites, (out, ordered) = cache.sites, cache.order_points(at)
        target, exponent = in_units(cache.sample, target, h.typical)
        if len(x := ordered.x):
            sites = noise.on(sites) if noise else sites
            values = outputs_in_order(sites, x, asked.window, target, Widths(h(x)))[0]
            ordered.restore(values.__getitem__, stream_spans(len(x)), out)
        return Estimates(rescale(out, exponent))
    cells = unsorted_cells(cache.sample, asked.window)
    found = _by_cells(asked, at, cells) if cells else None
    if found is None:
        found = Estimates(_by_sorting(asked, at))
    if form.neighbors:
        _widen(asked, at, found.values)
        return Estimates(found.values)
    return found
