"""What the smoothers that average a neighbourhood of rows have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.model import RowModel
from fastsmooth._engine.arrays import require_sorted
from fastsmooth._engine.careful import RowRuns
from fastsmooth._engine.means import means_in, set_mean_entries
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Target
from fastsmooth._engine.runtime import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._io.arguments import as_deriv
from fastsmooth._models.matrices import outline_at


def step_target(deriv: Any) -> Target:
    return Target(0, as_deriv(deriv, 0, "for a step function"))


def means_left_out(sites: Sites, points: Floats, edges: IndexTable, k: int, last: int) -> LeftOut:
    """For the heaviest row at each of these sorted sites, from its neighbourhood."""
    x = sites.members.x
    holes = np.column_stack([x.searchsorted(points), x.searchsorted(points, "right")])
    without = means_in(sites, edges, k, last, holes)
    return put_back(sites, points, without, without)


class MeanModel(RowModel):
    _peak_share = 1.0
    k = 0  # the places in a neighbourhood, where tied rows have to share them

    @abstractmethod
    def _neighborhoods(self, points: Floats) -> IndexTable:
        """Of sorted points, among the sorted rows."""

    @cached_property
    def _sites(self) -> Sites:
        self.data.keep_order()
        return self.data.in_order()[0]

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        require_sorted(points := self._rows.x[chosen])  # A regressogram's rows may be borrowed.
        return means_left_out(self._sites, points, self._neighborhoods(points), self.k, target.last)

    def matrix(self, points: Floats) -> Any:
        rows, outline = self._sites.members, outline_at(self.data, points)
        edges = self._neighborhoods(outline.x)

        def set_rows(layout: RowRuns, entries: OutFloats) -> None:
            set_mean_entries(rows, edges, self.k, layout.places, entries)

        return outline.fill(edges[:, 0], edges[:, -1], set_rows)
