"""Rows that share an x become one site, with their total weight and their weighted mean of y."""

import copy
import functools
from dataclasses import dataclass

import numpy as np

from fastsmooth._engine.arrays.borrowing import copy_of_sites
from fastsmooth._engine.ordering.range_sums import Ranges, build_ranges
from fastsmooth._engine.ordering.tree import DIRECT_ROWS, Source, build_tree
from fastsmooth._engine.problem import ABSENT, BASIS, Rows, read_only, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.windows.spacing import distinct_values, near_ties

_BLOCK = 1 << 12  # Ties are summed in blocks this long, so that millions add up accurately.


@dataclass
class Sites:
    """The sites in order of x, with cached summaries of them that serve any bandwidth."""

    rows: Rows  # one for each site
    members: Rows  # the sorted rows before merging; absent if they were not kept
    scatter: Floats  # each site's Σ w (y − mean)²; absent with no ties or no members
    variance_sites: Sites | None = None  # the same with variance weights, unless those equal w
    is_borrowed: bool = False  # The rows are the caller's arrays, which only the sweep may read.

    @property
    def squared(self) -> Sites:
        """The sites for the sums under K², whose weights are the variance weights w²·Var y."""
        return self.variance_sites or self

    def with_variance_weights(self, weights: Floats) -> Sites:
        """Return the same sites, with these variance weights for their members."""
        sites, members = copy.copy(self), self.members._replace(w=read_only(weights))
        if len(self.rows.x) < len(weights):
            weights = np.add.reduceat(weights, self.starts[:-1])
        sites.variance_sites = Sites(self.rows._replace(w=read_only(weights)), members, ABSENT)
        return sites

    @functools.cached_property
    def distinct(self) -> Floats:
        """The sites' x, without those that are within rounding of the last one kept."""
        return distinct_values(self.rows.x)

    @functools.cached_property
    def near_tie_reach(self) -> float:
        """The radius beyond which near-ties cannot decide a window's degree; 0 if there are none.

        It is twice the greatest distance from a near-tie to the fifth distinct x on either side, as
        five are enough for a cubic with one left out.
        """
        x, distinct, enough = self.rows.x, self.distinct, BASIS + 1
        if len(distinct) == len(x):
            return 0.0
        tied = distinct.searchsorted(near_ties(x), "right") - 1
        padded = np.pad(distinct, enough, constant_values=(-np.inf, np.inf))
        with np.errstate(over="ignore"):
            left = distinct[tied] - padded[tied]
            right = padded[tied + 2 * enough] - distinct[tied]
        return 2 * float(np.maximum(right, left).max())

    @functools.cached_property
    def starts(self) -> Indices:
        """Where each site's members start, and then where the last one's stop."""
        x = self.members.x
        return np.concatenate([[0], np.flatnonzero(x[1:] != x[:-1]) + 1, [len(x)]])

    @functools.cached_property
    def ranges(self) -> Ranges:
        """The table that sums any range of the members."""
        return build_ranges(self.members)

    @functools.cached_property
    def _tree(self) -> Floats:
        return build_tree(self.rows)

    @functools.cached_property
    def _copy(self) -> Sites:
        """Checked copies of borrowed sites."""
        rows = copy_of_sites(self.rows)
        return Sites(rows, rows, ABSENT)

    def source_for(self, longest: int) -> Source:
        """What the careful method reads, with trees if windows of `longest` sites need them."""
        if self.is_borrowed:
            return self._copy.source_for(longest)
        if longest <= DIRECT_ROWS:
            return Source(self.rows, ABSENT, self.squared.rows, ABSENT)
        return Source(self.rows, self._tree, self.squared.rows, self.squared._tree)


@compiled
def _merge_ties(rows: Rows, x: OutFloats, y: OutFloats, w: OutFloats, scatter: OutFloats) -> None:
    """Set each site's x, mean y, total weight and, if `scatter` is present, Σ w (y − mean)²."""
    i, n = 0, len(rows.x)
    for site in range(len(x)):
        first = min(i, n - 1)  # Borrowed rows may have changed since their sites were counted.
        position, baseline = item(rows.x, first), item(rows.y, first)
        weight = moment = 0.0
        while i < n and item(rows.x, i) == position:
            block_weight = block_moment = 0.0
            stop = min(i + _BLOCK, n)
            while i < stop and item(rows.x, i) == position:
                row_weight = weight_of(rows, i)
                block_weight += row_weight
                block_moment += row_weight * (item(rows.y, i) - baseline)
                i += 1
            weight += block_weight
            moment += block_moment
        mean, squares = baseline + moment / weight, 0.0
        put(x, site, position)
        put(y, site, mean)
        put(w, site, weight)
        if is_present(scatter):
            for k in range(first, i):
                squares += weight_of(rows, k) * (item(rows.y, k) - mean) ** 2
            put(scatter, site, squares)


def sites_of(
    x: Floats, y: OutFloats, w: OutFloats, tied: bool, keep: bool = True, reuse: bool = False
) -> Sites:
    """Merge sorted rows into sites. Unless they may be `tied`, the rows are the sites already.

    The sites `keep` the rows as their members. If they do not, they may `reuse` the memory of y and
    w, overwriting them.
    """
    members = Rows(read_only(x), read_only(y), read_only(w) if is_present(w) else ABSENT)
    if not tied:
        return Sites(members, members, ABSENT)
    count = 1 + int(np.count_nonzero(x[1:] != x[:-1]))
    in_place = reuse and not keep
    site_y, site_w = (c[:count] if in_place and is_present(c) else np.empty(count) for c in (y, w))
    site_x, scatter = np.empty(count), np.empty(count if keep else 0)
    _merge_ties(members, site_x, site_y, site_w, scatter)
    rows = Rows(read_only(site_x), read_only(site_y), read_only(site_w))
    return Sites(rows, members if keep else Rows(ABSENT, ABSENT, ABSENT), read_only(scatter))
