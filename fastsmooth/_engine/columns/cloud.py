"""The sites in several columns, and what can be asked of them at points in any order."""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.basis import value_rows
from fastsmooth._engine.columns.direct import TreeWindows, fit_directly
from fastsmooth._engine.columns.duplicates import first_duplicates
from fastsmooth._engine.columns.grid.patches import Spread, fit_on_grids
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

_LEAST_UNIT, _MOST_UNIT = 1e-300, 1e300
# Distances are measured in units that make the sites' extent 2^this, so that the squares of the
# least and the greatest are both in range. From _FARTHEST extents away, all sites are tied.
_EXTENT_EXPONENT, _FARTHEST = 460, 1e12


class Located(NamedTuple):
    """The distinct points with near ones together. Point i was `points[back[i]]`."""

    points: Table
    firsts: Indices  # where each of them was
    back: Indices


class Cloud:
    """In place of its x, each of the `sites` has the number of a row of `table`."""

    def __init__(self, table: Table, sites: Sites, like: Cloud | None = None) -> None:
        """A cloud that is `like` it has the same sites but for their y, and lends its tree."""
        labels, self.y, w = sites.rows
        whole = len(labels) == len(table)
        self.x = table if whole else read_only(table.take(labels.astype(np.intp), axis=0))
        self.w = w if is_present(w) else np.ones(len(labels))
        self._twin = ABSENT  # w²·Var y, unless that is w
        self.counts = np.diff(sites.starts)
        self._like = like
        self._last_tree: tuple[list[int], Tree, Indices] | None = None

    @functools.cached_property
    def columns(self) -> list[Floats]:
        """The distinct values of each."""
        return [distinct_values(np.sort(column)) for column in self.x.T]

    @functools.cached_property
    def bounds(self) -> Table:
        return bounds_of(self.x)

    def tree(self, h: Floats) -> tuple[Tree, Indices]:
        """And where each of its sites was. Bandwidths in about the same ratios share one."""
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

    def _twinned_tree(self, h: Floats) -> Tree:
        tree, order = self.tree(h)
        return (
            with_values(tree, VARIANCE_WEIGHT, self._twin[order])
            if is_present(self._twin)
            else tree
        )

    def with_variance_weights(self, weights: Floats) -> Cloud:
        """The same sites, with these weights in variances."""
        own = copy.copy(self)
        own._twin = weights
        return own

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
        twins = first_duplicates(points).astype(np.intp)
        firsts = np.flatnonzero(twins == np.arange(len(points)))
        ordered, order, _, _ = arrange(points.take(firsts, axis=0), h)
        back[firsts[order]] = np.arange(len(firsts))
        return Located(read_only(ordered), firsts[order], back[twins])

    def nearest(
        self,
        points: Table | None,
        h: Floats,
        k: int | Floats,
        without_site: bool = False,
        rows: bool = True,
    ) -> OutTable:
        """As `nearest_means`. It counts `rows`, or else sites."""
        low, high = self.bounds
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            widest = np.max(np.log2(high / 2 - low / 2) - np.log2(h))
            exponent = math.ceil(widest) - _EXTENT_EXPONENT if widest > -math.inf else 0
            units = np.ldexp(h, exponent).clip(_LEAST_UNIT, _MOST_UNIT)
            located, tree = self.locate(points, h), self._twinned_tree(h)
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

    def nearest_others(self, points: Table | None, h: Floats, without_site: bool) -> OutFloats:
        """The mean y of the nearest sites, or NaN if there are none."""
        if len(self.x) <= without_site or not self._count(points):
            return np.full(self._count(points), math.nan)
        return np.asarray(self.nearest(points, h, 1, without_site)[FIT])

    def stretches(self, points: Table | None, h: Floats, k: int, reach: float) -> Floats:
        """What to multiply h by at each point, for the k-th nearest site to be within `reach`·h."""
        if not k:
            return ABSENT
        # A point that shares a small enough cell with k sites needs no search.
        with np.errstate(over="ignore"):
            both = self.x if points is None else np.concatenate([self.x, points])
            cells = np.floor(both / (0.99 * reach / math.sqrt(len(h)) * h))
        cells[np.abs(cells) > 1e12] = math.nan
        twins = np.nan_to_num(first_duplicates(cells), nan=-1).astype(np.intp) + 1
        crowds = np.bincount(twins[: len(self.x)], minlength=len(both) + 1)
        crowds[0], stretches = 0, np.ones(self._count(points))
        if len(which := np.flatnonzero(crowds[twins[-len(stretches) :]] < k)):
            found = self.nearest(self._some(points, which), h, min(k, len(self.x)), rows=False)
            stretches[which] = (found[DISTANCE] / reach).clip(1, _MOST_UNIT / max(h.max(), 1))
        return read_only(stretches)

    def windows(
        self, points: Table | None, h: Floats, stretches: Floats, window: Window
    ) -> tuple[TreeWindows, Indices]:
        """And the way `back` from them."""
        located = self.locate(points, h)
        own = part_of(stretches, located.firsts)
        return TreeWindows(self._twinned_tree(h), located.points, h, own, window), located.back

    def fit_directly(
        self,
        points: Table | None,
        h: Floats,
        stretches: Floats,
        window: Window,
        target: Target,
        without_site: bool = False,
    ) -> OutTable:
        windows, back = self.windows(points, h, stretches, window)
        return fit_directly(windows, target, without_site).take(back, axis=1)

    def fit(
        self, points: Table | None, h: Floats, stretches: Floats, window: Window, target: Target
    ) -> tuple[OutTable, Indices]:
        """The outputs, from a grid wherever that is quicker, and the points that are FRAIL."""
        if window.gaussian:
            out = fit_on_grids(Spread(self.x, self.y, self.w, self._twin), points, h, target)
        else:
            out = np.full((value_rows(target, len(h)), self._count(points)), math.nan)
        waiting = np.isnan(out).any(axis=0) | (stretches > 1 if is_present(stretches) else False)
        if not len(which := np.flatnonzero(waiting)):
            return out, which
        points, stretches = self._some(points, which), part_of(stretches, which)
        found = self.fit_directly(points, h, stretches, window, target)
        out[:, which] = found[:RANK]
        return out, which[found[FRAIL] > 0]
