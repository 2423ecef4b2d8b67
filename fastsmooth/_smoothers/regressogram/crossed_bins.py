"""Bins in several columns. Each cell has a number, and those are binned as one column."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._engine.arrays import Survey, survey
from fastsmooth._engine.means import TASK_ROWS, look_up
from fastsmooth._engine.problem import Target, read_only
from fastsmooth._engine.runtime import (
    STREAM_ROWS,
    Floats,
    Indices,
    OutFloats,
    Table,
    is_present,
    run,
    spans,
)
from fastsmooth._engine.solving import LeftOut
from fastsmooth._smoothers.regressogram.bins import BinLayout, Bins, Breaks, lay_out


def _survey_strided(column: Floats) -> Survey:
    """Of the ends of each span, which is copied only while it is in cache."""
    ends = run(lambda span: survey(column[span].copy())[:2], spans(len(column), STREAM_ROWS))
    return survey(np.ravel(ends))


class CrossedBins(Bins):
    """Its `data` has each row's cell as x. Distances are in the mean widths of the bins."""

    def __init__(self, source: Data, bins: list[Breaks]) -> None:
        x, n = source.usable_part(source.x), len(source.x)
        layouts = zip(bins, map(_survey_strided, x.T), strict=True)
        self._source, self.layouts = source, [lay_out(own, found, n) for own, found in layouts]
        super().__init__(source.with_x(self._numbers(source.x)), math.prod(self.shape))
        self.data.check()

    def _numbers(self, points: Table) -> Floats:
        """Negative outside the edges, and NaN for a point with a hole."""
        numbers, cells = np.zeros(len(points)), math.prod(self.shape)
        tables = [
            np.pad(
                np.arange(count) * math.prod(self.shape[j + 1 :], start=1.0),
                1,
                constant_values=-cells,
            )
            for j, count in enumerate(self.shape)
        ]

        def number_span(span: slice) -> None:
            found = np.empty(span.stop - span.start)
            for table, layout, column in zip(tables, self.layouts, points[span].T, strict=True):
                look_up(table, layout.intervals, column.copy(), found)
                numbers[span] += found

        run(number_span, spans(len(points), TASK_ROWS))
        numbers[~self._source.known(points)] = math.nan
        return read_only(numbers)

    @cached_property
    def layout(self) -> BinLayout:
        cells = math.prod(self.shape)
        return lay_out(cells, survey(np.array([-0.5, cells - 0.5])), len(self.data.x))

    def _tasks(self, points: Floats) -> list[slice]:
        return spans(len(points), len(points) or 1)  # the cloud shares out its own work

    @cached_property
    def _inside(self) -> Data:
        """The source, less the rows outside the edges."""
        source, outside = self._source, self.data.x < 0
        if not outside.any():
            return source
        _, y, w = source.rows
        return Data(source.x, np.where(outside, math.nan, y), w if is_present(w) else None)

    def _nearest(self, points: Table, without_site: bool) -> OutFloats:
        if not self.n:
            return np.full(len(points), math.nan)
        widths = [layout.mean_width for layout in self.layouts]
        means = self._inside.cloud().nearest_others(points, np.array(widths), without_site)
        return means / self._inside.check().y_scale

    def nearest_means(self, points: Table) -> OutFloats:
        return self._nearest(points, without_site=False)

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        left = super()._leave_out(chosen, target)
        alone = left.complements == 0
        rows = self._arranged[1].places(len(self.data.x))[chosen[alone]]
        means = self._nearest(self._source.x[rows], without_site=True) * self.data.check().y_scale
        left.errors[alone] = self._rows.y[chosen[alone]] - means
        return left

    def _as_numbers(self, points: Table) -> Floats:
        return self.data.x if points is self._source.x else self._numbers(points)

    def predict(self, points: Table, deriv: Any) -> OutFloats:
        return super().predict(self._as_numbers(points), deriv)

    def standard_errors(self, points: Table, deriv: Any, noise: Noise) -> OutFloats:
        return super().standard_errors(self._as_numbers(points), deriv, noise)

    def matrix(self, points: Table) -> Any:
        return super().matrix(self._as_numbers(points))
