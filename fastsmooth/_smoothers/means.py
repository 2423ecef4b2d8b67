"""What the smoothers that average a neighbourhood of rows have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._engine.apart import LeftOut, put_back
from fastsmooth._engine.compiled import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.neighborhoods import NO_HOLES, set_mean_entries, set_means
from fastsmooth._engine.problem import Target
from fastsmooth._engine.range_sums import Ranges
from fastsmooth._engine.smoother_rows import Layout
from fastsmooth._matrices import outline_at
from fastsmooth._model import RowModel


class MeanModel(RowModel):
    k = 0  # the places in a neighbourhood, where tied rows have to share them

    @abstractmethod
    def _neighborhoods(self, points: Floats) -> IndexTable:
        """Of sorted points, among the sorted rows."""

    @cached_property
    def _ranges(self) -> Ranges:
        self.data.keep_order()
        return self.data.in_order()[0].ranges

    def _means(self, points: Floats, outputs: int, holes: IndexTable = NO_HOLES) -> OutFloats:
        out = np.empty(outputs * len(points))
        set_means(self._ranges, self._neighborhoods(points), self.k, holes, out)
        return out

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        x, points = self._ranges.rows.x, self._rows.x[chosen]
        holes = np.column_stack([x.searchsorted(points), x.searchsorted(points, "right")])
        without = self._means(points, target.outputs, holes)
        return put_back(self.data.in_order()[0], points, without, without)

    def matrix(self, points: Floats) -> Any:
        rows, outline = self._ranges.rows, outline_at(self.data, points)
        edges = self._neighborhoods(points[outline.order])

        def set_rows(layout: Layout, entries: OutFloats) -> None:
            set_mean_entries(rows, edges, self.k, layout.places, entries)

        return outline.fill(edges[:, 0], edges[:, -1], set_rows)
