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

_BLOCK = 1 << 12  # rows in one running sum, so that millions of ties add up accurately


@dataclass
class Sites:
    """The sites in order of x, with what is worth keeping about them for any bandwidth."""

    rows: Rows
    members: Rows  # the sorted rows that were merged, unless their memory was reused
    scatter: Floats  # if any were merged and kept: each site's Σ w (y − mean)²
    # The same rows with weights w²·Var y for the sums under K², unless those are w itself.
    variance_sites: Sites | None = None
    is_borrowed: bool = False  # the rows are from the caller's unchecked, and only for the sweep

    @property
    def squared(self) -> Sites:
        return self.variance_sites or self

    def with_variance_weights(self, weights: Floats) -> Sites:
        """The same sites, whose members have these weights under K²."""
        own, members = copy.copy(self), self.members._replace(w=read_only(weights))
        if len(self.rows.x) < len(weights):
            weights = np.add.reduceat(weights, self.starts[:-1])
        own.variance_sites = Sites(self.rows._replace(w=read_only(weights)), members, ABSENT)
        return own

    @functools.cached_property
    def distinct(self) -> Floats:
        """The sites' x, less those within rounding of the last one kept."""
        return distinct_values(self.rows.x)

    @functools.cached_property
    def near_tie_reach(self) -> float:
        """Beyond this radius, a window with a near-tie has distinct x to spare for any degree."""
        x, distinct, spare = self.rows.x, self.distinct, BASIS + 1
        if len(distinct) == len(x):
            return 0.0
        tied = distinct.searchsorted(near_ties(x), "right") - 1
        padded = np.pad(distinct, spare, constant_values=(-np.inf, np.inf))
        with np.errstate(over="ignore"):
            reach = np.maximum(
                padded[tied + 2 * spare] - distinct[tied], distinct[tied] - padded[tied]
            )
        return 2 * float(reach.max())

    @functools.cached_property
    def starts(self) -> Indices:
        """Where each site's members start, and then where the last one's stop."""
        x = self.members.x
        return np.concatenate([[0], np.flatnonzero(x[1:] != x[:-1]) + 1, [len(x)]])

    @functools.cached_property
    def ranges(self) -> Ranges:
        return build_ranges(self.members)

    @functools.cached_property
    def _tree(self) -> Floats:
        return build_tree(self.rows)

    @functools.cached_property
    def _copy(self) -> Sites:
        rows = copy_of_sites(self.rows)
        return Sites(rows, rows, ABSENT)

    def source_for(self, longest: int) -> Source:
        """What the careful method reads, with trees if windows of that many sites need them."""
        if self.is_borrowed:
            return self._copy.source_for(longest)
        if longest <= DIRECT_ROWS:
            return Source(self.rows, ABSENT, self.squared.rows, ABSENT)
        return Source(self.rows, self._tree, self.squared.rows, self.squared._tree)


@compiled
def _merge_ties(rows: Rows, x: OutFloats, y: OutFloats, w: OutFloats, scatter: OutFloats) -> None:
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
    """The sites of sorted rows. They `keep` those as members, or else may `reuse` y and w."""
    members = Rows(read_only(x), read_only(y), read_only(w) if is_present(w) else ABSENT)
    if not tied:
        return Sites(members, members, ABSENT)
    count = 1 + int(np.count_nonzero(x[1:] != x[:-1]))
    reused = [c[:count] if reuse and not keep and len(c) else np.empty(count) for c in (y, w)]
    columns, scatter = [np.empty(count), *reused], np.empty(count if keep else 0)
    _merge_ties(members, columns[0], columns[1], columns[2], scatter)
    rows = Rows(*map(read_only, columns))
    return Sites(rows, members if keep else Rows(ABSENT, ABSENT, ABSENT), read_only(scatter))
