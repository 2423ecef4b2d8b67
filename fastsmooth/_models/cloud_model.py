"""What the smoothers on the sites of several columns have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._engine.columns import Cloud, TreeWindows, list_weights
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, OutTable, Table
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import MOST_ENTRIES, refuse_large
from fastsmooth._models.row_model import RowModel

_SAMPLED = 512  # The sizes of this many windows show at once if a matrix is far too large.


class CloudModel(RowModel):
    """A model on the cache's cloud of sites. `h` has the unit of distance in each column."""

    def __init__(self, cache: SampleCache, h: Floats) -> None:
        super().__init__(cache)
        self.h = h

    @abstractmethod
    def site_matrix(self, points: Table) -> Any:
        """Return ℓ at the points as a sparse array, whose columns are the tree's sites."""

    def noisy_cloud(self, noise: Noise) -> Cloud:
        """Return the cloud with the variance weights of this noise."""
        return self.cache.cloud.with_variance_weights(noise.on(self.cache.sites).squared.rows.w)

    def tasks(self, points: Floats) -> list[slice]:
        return [slice(0, len(points))]  # The cloud shares out its own work.

    def by_row(self, at_sites: NDArray[Any]) -> NDArray[Any]:
        """Repeat each site's values, which lie along the last axis, for each of its rows."""
        is_tied = at_sites.shape[-1] < self.n
        return at_sites.repeat(self.cache.cloud.counts, axis=-1) if is_tied else at_sites

    def in_spans(self, at_sites: OutTable) -> Callable[[slice], OutFloats]:
        """Turn a table of the outputs at the sites into what `outputs_at_rows` returns."""
        at_rows = self.by_row(at_sites)
        return lambda span: at_rows[:, span].ravel()

    def sites_of(self, chosen: Indices) -> Indices:
        """Return the number of each chosen row's site."""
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
        means = self.cache.cloud.nearest_site_means(points, self.h, without_site=False)
        return means / self.sample.checked.y_scale

    def window_matrix(self, windows: TreeWindows, back: Indices, degree: int) -> tuple[Any, Floats]:
        """Return a local polynomial's `site_matrix`, and how many rows each point's window has.

        Point i has window `back[i]`.
        """
        sample = windows.part(back[:: len(back) // _SAMPLED + 1])
        if (estimate := sample.counts()[1].mean() * len(back)) > 4 * MOST_ENTRIES:
            refuse_large(estimate)
        sites, rows = windows.counts()
        refuse_large(rows[back].sum())
        listed = csr_array(list_weights(windows, degree, sites), (len(sites), len(windows.tree.x)))
        return listed[back], rows[back]

    def matrix(self, at: At) -> Any:
        """Share each entry of the `site_matrix` among that site's members, by their weights."""
        cloud, n = self.cache.cloud, len(self.sample.x)
        points, known = self.sample.points(at), self.sample.is_known(at)
        if not known.any():
            return csr_array((len(points), n))
        listed = self.site_matrix(read_only(points[known]))
        starts = listed.indptr[np.append(0, known.cumsum())]  # A missing point gets an empty row.
        listed = csr_array((listed.data, listed.indices, starts), (len(points), len(cloud.x)))
        shares = self.weights(slice(None)) / cloud.w.repeat(cloud.counts)
        members = shares, self.arranged[1].places(n), self.cache.sites.starts
        result = listed @ csr_array(members, (len(cloud.x), n))[cloud.tree(self.h)[1]]
        result.sort_indices()
        return result
