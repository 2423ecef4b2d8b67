"""LOWESS's windows, which reach to the k-th nearest row whatever the weights."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays import runs_of
from fastsmooth._engine.means import means_in
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Target, Widths, Window
from fastsmooth._engine.runtime import Flags, Floats, OutFloats
from fastsmooth._engine.sweep import estimate_singly, estimate_span, sweep_tasks
from fastsmooth._engine.windows import kth_widths, variable_edges

TRICUBE, FLAT = Window(1.0, 1.0, False, 3, 3), Window(1.0, 1.0, False, 2, 0)
_FEW_EXTRA_ROWS = 3  # With k up to this far above the degree, the sweep would doubt most windows.


def neighbors_for(span: float, n: int) -> int:
    """Return k = ⌊span·n⌋, within 2 to n. As in R, rounding in the product does not lose a row."""
    return min(max(math.floor(span * n + 1e-7), 2), n)


class SpanWindows(NamedTuple):
    """The windows over the k nearest of the sorted x. Every method takes sorted points."""

    x: Floats
    k: int
    degree: int

    def widths(self, points: Floats) -> Widths:
        return kth_widths(self.x, points, self.k)

    def tasks(self, points: Floats) -> list[slice]:
        return sweep_tasks(self.x, points, self.k)

    def fitter(self, points: Floats) -> Callable[[Sites, Target], OutFloats]:
        """Return a function that fits any sites at these points, solving tied points once.

        It gives a row for each output, with NaN where the window is empty.
        """
        if (points[1:] == points[:-1]).any():
            values, counts = runs_of(points)
            once = self.fitter(values)
            return lambda sites, target: once(sites, target).repeat(counts, axis=1)
        method = estimate_span if self.k > self.degree + _FEW_EXTRA_ROWS else estimate_singly
        widths = self.widths(points)

        def fit(sites: Sites, target: Target) -> OutFloats:
            return method(sites, points, TRICUBE, target, widths).reshape(target.outputs, -1)

        return fit


def have_sites(sites: Sites, points: Floats, widths: Widths, window: Window) -> Flags:
    """Return whether each point's window holds a site."""
    edges = variable_edges(sites.rows.x, points, widths.h, window)[0]
    return np.asarray(edges[0, 1:] < edges[2, 1:])


def flat_means(sites: Sites, points: Floats, widths: Widths, target: Target) -> OutFloats:
    """Return a row for each output of the mean over each window, its edges included."""
    starts, _, stops = variable_edges(sites.members.x, points, widths.h, FLAT)[0][:, 1:]
    edges = np.column_stack([starts, starts, stops, stops])  # Every row counts in full.
    return means_in(sites, edges, 0, target.last).reshape(-1, len(points))[target.first :]
