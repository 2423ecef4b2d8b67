"""The sites in several columns, and the estimates that can be had from them at any points.

Wherever a method takes `points`, None means the sites themselves, which saves arranging them again.
`h` has the unit of distance in each column. A point's stretch is the factor by which it widens h.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.basis import value_rows
from fastsmooth._engine.columns.direct import TreeWindows, fit_directly
from fastsmooth._engine.columns.duplicates import first_duplicates
from fastsmooth._engine.columns.grid.patches import GridSites, fit_on_grids
from fastsmooth._engine.columns.kd_tree import (
    BASELINE,
    VARIANCE_WEIGHT,
    Tree,
    arrange,
    bounds_of,
    build_tree,
    counting_sites,
    with_values,
)
from fastsmooth._engine.columns.nearest import DISTANCE, nearest_means
from fastsmooth._engine.columns.window_fits import FRAIL, RANK
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.problem import ABSENT, FIT, Target, Window, part_of, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.windows.spacing import distinct_values

_LEAST_UNIT, _MOST_UNIT = 1e-300, 1e300  # A unit of distance and its reciprocal must be finite.
# Neighbours are sought in units that make the sites' extent about 2 to this power, so that the
# squares of both the least and the greatest distances are in range.
_EXTENT_EXPONENT = 460
_FARTHEST = 1e12  # From this many extents away, all sites are tied, so a point can be moved in.
_MOST_CUBES = 1e12  # Farther from 0, rounding might put distant x in one cube of `stretches`.


class Located(NamedTuple):
    """The distinct points, arranged so that near ones are together."""

    points: Table
    firsts: Indices  # Distinct point j first came as given point firsts[j].
    back: Indices  # Given point i is points[back[i]].


class Cloud:
    """The sites' x, mean y, total w and `counts` of members, with a k-d tree made on demand."""

    def __init__(self, table: Table, sites: Sites, like: Cloud | None = None) -> None:
        """In place of its x, each of the `sites` has the number of a row of `table`.

        `like` may be a cloud that differs only in y, whose tree is then reused.
        """
        labels, self.y, w = sites.rows
        whole = len(labels) == len(table)
        self.x = table if whole else read_only(table.take(labels.astype(np.intp), axis=0))
        self.w = w if is_present(w) else np.ones(len(labels))
        self._variance_weights = ABSENT  # They are absent if they equal w.
        self.counts = np.diff(sites.starts)
        self._like = like
        self._last_tree: tuple[list[int], Tree, Indices] | None = None

    @functools.cached_property
    def distinct_values(self) -> list[Floats]:
        """The distinct values of each column, in order."""
        return [distinct_values(np.sort(column)) for column in self.x.T]

    @functools.cached_property
    def bounds(self) -> Table:
        return bounds_of(self.x)

    def tree(self, h: Floats) -> tuple[Tree, Indices]:
        """The k-d tree for h, and the number in this cloud of each of the tree's sites.

        The last tree is kept, and serves any h whose columns are in about the same ratios.
        """
        exponents = np.frexp(h)[1]
        ratios, last = (exponents - exponents[0]).tolist(), self._last_tree
        if last is None or last[0] != ratios:
            if self._like:
                tree, order = self._like.tree(h)
                tree = with_values(tree, BASELINE, self.y[order])
            else:
                sites = np.column_stack([self.counts, self.w, self.w, self.y])
                tree, order = build_tree(self.x, sites, np.ldexp(1.0, exponents))
            last = self._last_tree = ratios, tree, order
        return last[1:]

    def _variance_tree(self, h: Floats) -> Tree:
        tree, order = self.tree(h)
        if not is_present(self._variance_weights):
            return tree
        return with_values(tree, VARIANCE_WEIGHT, self._variance_weights[order])

    def with_variance_weights(self, weights: Floats) -> Cloud:
        """Copy the cloud, giving its sites these variance weights."""
        other = copy.copy(self)
        other._variance_weights = weights
        return other

    def _count(self, points: Table | None) -> int:
        return len(self.x if points is None else points)

    def _some(self, points: Table | None, which: Indices) -> Table | None:
        """Pick points by their increasing numbers. The choice of every site stays None."""
        if len(which) == self._count(points):
            return points
        return read_only((self.x if points is None else points).take(which, axis=0))

    def locate(self, points: Table | None, h: Floats) -> Located:
        back = np.empty(self._count(points), np.intp)
        if points is None:
            tree, firsts = self.tree(h)
            back[firsts] = np.arange(len(firsts))
            return Located(tree.x, firsts, back)
        originals = first_duplicates(points).astype(np.intp)
        firsts = np.flatnonzero(originals == np.arange(len(points)))
        ordered, order, _, _ = arrange(points.take(firsts, axis=0), h)
        back[firsts[order]] = np.arange(len(firsts))
        return Located(read_only(ordered), firsts[order], back[originals])

    def nearest(
        self,
        points: Table | None,
        h: Floats,
        k: int | Floats,
        without_site: bool = False,
        rows: bool = True,
    ) -> OutTable:
        """The results of `nearest_means` at the points. k counts rows if `rows`, and else sites."""
        low, high = self.bounds
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            widest = np.max(np.log2(high / 2 - low / 2) - np.log2(h))
            exponent = math.ceil(widest) - _EXTENT_EXPONENT if widest > -math.inf else 0
            units = np.ldexp(h, exponent).clip(_LEAST_UNIT, _MOST_UNIT)
            located, tree = self.locate(points, h), self._variance_tree(h)
            reach = np.ldexp(units, _EXTENT_EXPONENT) * _FARTHEST
            near = tree.x if points is None else located.points.clip(low - reach, high + reach)
            tree = tree if rows else counting_sites(tree)
            ks = np.asarray(k)[located.firsts] if np.ndim(k) else k
            out = nearest_means(tree, near, units, ks, without_site)
            out[DISTANCE] *= (units / h).min()
            if points is not None:
                moved = (near != located.points).any(axis=1)
                out[DISTANCE, moved] = np.hypot.reduce((located.points[moved] - low) / h, axis=1)
        return out.take(located.back, axis=1)

    def nearest_site_means(self, points: Table | None, h: Floats, without_site: bool) -> OutFloats:
        """The mean y of the sites nearest to each point, or NaN if there are none."""
        if len(self.x) <= without_site or not self._count(points):
            return np.full(self._count(points), math.nan)
        return np.asarray(self.nearest(points, h, 1, without_site)[FIT])

    def stretches(self, points: Table | None, h: Floats, k: int, reach: float) -> Floats:
        """The least stretch, from 1 up, that puts k sites within `reach`·h of each point."""
        if not k:
            return ABSENT
        # Space is cut into cubes whose diagonal is just under the reach. A point that shares its
        # cube with k sites needs no search. Number 0 is for any x whose cube is unsure.
        with np.errstate(over="ignore"):
            both = self.x if points is None else np.concatenate([self.x, points])
            cubes = np.floor(both / (0.99 * reach / math.sqrt(len(h)) * h))
        cubes[np.abs(cubes) > _MOST_CUBES] = math.nan
        numbers = np.nan_to_num(first_duplicates(cubes), nan=-1).astype(np.intp) + 1
        crowds = np.bincount(numbers[: len(self.x)], minlength=len(both) + 1)
        crowds[0], stretches = 0, np.ones(self._count(points))
        if len(which := np.flatnonzero(crowds[numbers[-len(stretches) :]] < k)):
            found = self.nearest(self._some(points, which), h, min(k, len(self.x)), rows=False)
            stretches[which] = (found[DISTANCE] / reach).clip(1, _MOST_UNIT / max(h.max(), 1))
        return read_only(stretches)

    def windows(
        self, points: Table | None, h: Floats, stretches: Floats, window: Window
    ) -> tuple[TreeWindows, Indices]:
        """The windows of the distinct points, and the number of each given point's window."""
        located = self.locate(points, h)
        tree, stretches = self._variance_tree(h), part_of(stretches, located.firsts)
        return TreeWindows(tree, located.points, h, stretches, window), located.back

    def fit_directly(
        self,
        points: Table | None,
        h: Floats,
        stretches: Floats,
        window: Window,
        target: Target,
        without_site: bool = False,
    ) -> OutTable:
        """The results of `direct.fit_directly`, in the order of the given points."""
        windows, back = self.windows(points, h, stretches, window)
        return fit_directly(windows, target, without_site).take(back, axis=1)

    def fit(
        self, points: Table | None, h: Floats, stretches: Floats, window: Window, target: Target
    ) -> tuple[OutTable, Indices]:
        """The outputs, and the numbers of the FRAIL points, whose windows have a nearly thin axis.

        Grids serve where they are quicker. The points that they leave, and any that are stretched,
        get direct sums.
        """
        if window.gaussian:
            sites = GridSites(self.x, self.y, self.w, self._variance_weights)
            out = fit_on_grids(sites, points, h, target)
        else:
            out = np.full((value_rows(target, len(h)), self._count(points)), math.nan)
        waiting = np.isnan(out).any(axis=0) | (stretches > 1 if is_present(stretches) else False)
        if not len(which := np.flatnonzero(waiting)):
            return out, which
        points, stretches = self._some(points, which), part_of(stretches, which)
        found = self.fit_directly(points, h, stretches, window, target)
        out[:, which] = found[:RANK]
        return out, which[found[FRAIL] > 0]
