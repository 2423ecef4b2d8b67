"""What the smoothers on the sites of several columns have in common."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from fastsmooth._core.model import RowModel
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._engine.columns import Cloud, TreeWindows, list_weights
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, OutTable, Table
from fastsmooth._models.matrices import MOST_ENTRIES, refuse_large

_SAMPLED = 512  # windows, whose sizes show at once if a matrix is far too large


class CloudModel(RowModel):
    """`h` has the unit of distance in each column."""

    def __init__(self, data: Data, h: Floats) -> None:
        super().__init__(data)
        self._h = h

    @abstractmethod
    def _site_matrix(self, points: Table) -> Any:
        """A sparse array of ℓ with a column for each site of the tree."""

    @cached_property
    def _cloud(self) -> Cloud:
        return self.data.cloud()

    def _noisy_cloud(self, noise: Noise) -> Cloud:
        return self._cloud.with_variance_weights(noise.on(self.data.in_order()[0]).squared.rows.w)

    def _tasks(self, points: Floats) -> list[slice]:
        return [slice(0, len(points))]  # the cloud shares out its own work

    def _by_row(self, at_sites: OutTable) -> Callable[[slice], OutFloats]:
        tied = at_sites.shape[1] < self.n
        at_rows = at_sites.repeat(self._cloud.counts, axis=1) if tied else at_sites
        return lambda span: at_rows[:, span].ravel()

    def _sites_of(self, chosen: Indices) -> Indices:
        return self.data.in_order()[0].rows.x.searchsorted(self._rows.x[chosen])

    def _where_known(
        self, points: Table, size: int, values: Callable[[Table], OutTable]
    ) -> OutTable:
        """`size` values for each point, which are NaN if it has a hole."""
        known = self.data.known(points)
        if len(points) and known.all():
            return values(points)
        out = np.full((size, len(points)), math.nan)
        if known.any():
            out[:, known] = values(read_only(points[known]))
        return out

    def nearest_means(self, points: Table) -> OutFloats:
        return self._cloud.nearest_others(points, self._h, False) / self.data.check().y_scale

    def _listed(self, windows: TreeWindows, back: Indices, degree: int) -> tuple[Any, Floats]:
        """ℓ in these windows as in `_site_matrix`, and the number of rows in each."""
        sample = windows.part(back[:: len(back) // _SAMPLED + 1])
        if (estimate := sample.counts()[1].mean() * len(back)) > 4 * MOST_ENTRIES:
            refuse_large(estimate)
        sites, rows = windows.counts()
        refuse_large(rows[back].sum())
        listed = csr_array(list_weights(windows, degree, sites), (len(sites), len(windows.tree.x)))
        return listed[back], rows[back]

    def matrix(self, points: Table) -> Any:
        cloud, known, n = self._cloud, self.data.known(points), len(self.data.x)
        if not known.any():
            return csr_array((len(points), n))
        listed = self._site_matrix(read_only(points[known]))
        starts = np.append(0, known.cumsum())
        listed = csr_array(
            (listed.data, listed.indices, listed.indptr[starts]), (len(points), len(cloud.x))
        )
        shares = self._weights(slice(None)) / cloud.w.repeat(cloud.counts)
        members = shares, self._arranged[1].places(n), self.data.in_order()[0].starts
        result = listed @ csr_array(members, (len(cloud.x), n))[cloud.tree(self._h)[1]]
        result.sort_indices()
        return result
