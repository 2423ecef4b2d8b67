"""What the smoothers on the sites of several columns have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Product
from fastsmooth._core.noise import Noise
from fastsmooth._engine.columns import Cloud, TreeWindows, list_weights
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, OutTable, Table
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import MOST_ENTRIES, matrix_factors, refuse_large
from fastsmooth._models.row_model import RowModel

_SAMPLED = 512  # windows, whose sizes show at once if a matrix is far too large


class CloudModel(RowModel):
    """`h` has the unit of distance in each column."""

    def __init__(self, cache: SampleCache, h: Floats) -> None:
        super().__init__(cache)
        self.h = h

    @abstractmethod
    def site_matrix(self, points: Table) -> Any:
        """A sparse array of ℓ with a column for each site of the tree."""

    def noisy_cloud(self, noise: Noise) -> Cloud:
        return self.cache.cloud.with_variance_weights(noise.on(self.cache.sites).squared.rows.w)

    def tasks(self, points: Floats) -> list[slice]:
        return [slice(0, len(points))]  # the cloud shares out its own work

    def by_row(self, at_sites: NDArray[Any]) -> NDArray[Any]:
        """Repeat each site's values, which lie along the last axis, for each of its rows."""
        is_tied = at_sites.shape[-1] < self.n
        return at_sites.repeat(self.cache.cloud.counts, axis=-1) if is_tied else at_sites

    def in_spans(self, at_sites: OutTable) -> Callable[[slice], OutFloats]:
        at_rows = self.by_row(at_sites)
        return lambda span: at_rows[:, span].ravel()

    def sites_of(self, chosen: Indices) -> Indices:
        return self.cache.sites.rows.x.searchsorted(self.rows.x[chosen])

    def where_known(self, at: At, size: int, values: Callable[[At], OutTable]) -> OutTable:
        """Return `size` values at each point, or NaN where a coordinate is missing.

        As for the cloud, `values` takes None to mean at the sites.
        """
        points, known = self.sample.points(at), self.sample.is_known(at)
        if at is None and len(self.cache.cloud.x) == len(points):
            return values(None)
        if len(points) and known.all():
            return values(points)
        out = np.full((size, len(points)), math.nan)
        if known.any():
            out[:, known] = values(read_only(points[known]))
        return out

    def nearest_means(self, points: Table) -> OutFloats:
        return (
            self.cache.cloud.nearest_site_means(points, self.h, False) / self.sample.checked.y_scale
        )

    def listed(self, windows: TreeWindows, back: Indices, degree: int) -> tuple[Any, Floats]:
        """ℓ in these windows as in `site_matrix`, and the number of rows in each."""
        sample = windows.part(back[:: len(back) // _SAMPLED + 1])
        if (estimate := sample.counts()[1].mean() * len(back)) > 4 * MOST_ENTRIES:
            refuse_large(estimate)
        sites, rows = windows.counts()
        refuse_large(rows[back].sum())
        listed = csr_array(list_weights(windows, degree, sites), (len(sites), len(windows.tree.x)))
        return listed[back], rows[back]

    def matrix(self, at: At) -> Any:
        cloud, n = self.cache.cloud, len(self.sample.x)
        points, known = self.sample.points(at), self.sample.is_known(at)
        if not known.any():
            return csr_array((len(points), n))
        listed = self.site_matrix(read_only(points[known]))
        starts = np.append(0, known.cumsum())
        listed = csr_array(
            (listed.data, listed.indices, listed.indptr[starts]), (len(points), len(cloud.x))
        )
        shares = self.weights(slice(None)) / cloud.w.repeat(cloud.counts)
        members = shares, self.arranged[1].places(n), self.cache.sites.starts
        result = listed @ csr_array(members, (len(cloud.x), n))[cloud.tree(self.h)[1]]
        result.sort_indices()
        return result

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        return matrix_factors(self, at, deriv, most_entries)
