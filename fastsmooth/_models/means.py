"""What the smoothers that average a neighbourhood of rows have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fastsmooth._engine.arrays import NO_ROWS, require_sorted
from fastsmooth._engine.careful import RowRuns
from fastsmooth._engine.means import means_in, set_mean_entries
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Target
from fastsmooth._engine.runtime import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import outline_at
from fastsmooth._models.row_model import RowModel


def step_target(deriv: Any) -> Target:
    """Ask for the value of a step function, refusing any derivative."""
    return Target(0, as_deriv(deriv, 0, "for a step function"))


def means_left_out(
    sites: Sites, points: Floats, edges: IndexTable, k: int, target: Target
) -> LeftOut:
    """Leave out the heaviest row at each of these sorted sites, given their neighbourhoods."""
    x = sites.members.x
    site_rows = np.column_stack([x.searchsorted(points), x.searchsorted(points, "right")])
    without = means_in(sites, edges, k, target.last, site_rows)
    return put_back(sites, points, without, without, target)


class MeanModel(RowModel):
    """The weighted mean of y over a run of the sorted rows. A subclass says which run."""

    peak_share = 1.0
    k = 0  # Rows that tie at the edges share what is left of k places. Bins have no such rows.

    @abstractmethod
    def neighborhoods(self, points: Floats) -> IndexTable:
        """Return the four edges of each sorted point's neighbourhood, among the sorted rows."""

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        require_sorted(points := self.rows.x[chosen])  # A regressogram's rows may be borrowed.
        return means_left_out(self.cache.sites, points, self.neighborhoods(points), self.k, target)

    def matrix(self, at: At) -> Any:
        rows, outline = self.cache.sites.members, outline_at(self.cache, at)
        edges = self.neighborhoods(outline.x)

        def set_rows(layout: RowRuns, entries: OutFloats) -> None:
            set_mean_entries(rows, edges, self.k, layout.places, entries)

        return outline.fill(edges[:, 0], edges[:, -1], set_rows)

    def extrapolates(self) -> Indices:
        """A mean never extrapolates."""
        return NO_ROWS
