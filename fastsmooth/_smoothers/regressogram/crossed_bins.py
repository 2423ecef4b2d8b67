"""Bins in several columns. Each crossed bin has a number, and those are binned as one column."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model, Product
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Sample
from fastsmooth._core.scores import Totals
from fastsmooth._engine.arrays import NO_ROWS, Survey, survey
from fastsmooth._engine.means import TASK_ROWS, look_up
from fastsmooth._engine.problem import Target, read_only
from fastsmooth._engine.runtime import STREAM_ROWS, Floats, Indices, OutFloats, Table, run, spans
from fastsmooth._engine.solving import LeftOut
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import matrix_factors
from fastsmooth._smoothers.regressogram.bins import BinLayout, Bins, Breaks, lay_out


def _survey_strided(column: Floats) -> Survey:
    """Return the range of a table's column, copying each span only while it is in cache."""
    ends = run(lambda span: survey(column[span].copy())[:2], spans(len(column), STREAM_ROWS))
    return survey(np.ravel(ends))


def column_ranges(sample: Sample) -> list[Survey]:
    """Return the range of each column, over the rows that take part."""
    return [*map(_survey_strided, sample.usable_part(sample.x).T)]


class _NumberedBins(Bins):
    """One column of bins, on a sample whose x is the number of each row's crossed bin.

    That number is negative outside the edges. The `source` has the rows in their own columns.
    """

    may_skip_check = False

    def __init__(self, source: SampleCache, numbers: Floats, layouts: list[BinLayout]) -> None:
        self._source, self.layouts = source, layouts
        super().__init__(SampleCache(source.sample.with_x(numbers)), math.prod(self.shape))

    @cached_property
    def layout(self) -> BinLayout:
        """Bins of width 1, centred on the numbers."""
        count = math.prod(self.shape)
        return lay_out(count, survey(np.array([-0.5, count - 0.5])), len(self.sample.x))

    def tasks(self, points: Floats) -> list[slice]:
        return spans(len(points), len(points) or 1)  # The cloud shares out its own work.

    @cached_property
    def _inside(self) -> SampleCache:
        """The rows in their own columns, less those outside the edges."""
        if not (outside := self.sample.x < 0).any():
            return self._source
        source = self._source.sample
        return SampleCache(source.with_y(read_only(np.where(outside, math.nan, source.rows.y))))

    def nearest(self, points: Table, without_site: bool) -> OutFloats:
        """Return the mean y of the nearest rows, with distances in the bins' mean widths."""
        if not self.n:
            return np.full(len(points), math.nan)
        widths = np.array([layout.mean_width for layout in self.layouts])
        means = self._inside.cloud.nearest_site_means(points, widths, without_site)
        return means / self._inside.sample.checked.y_scale

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        """Predict a row that is alone in its bin from the nearest rows in the source's columns."""
        left = super().leave_out(chosen, target)
        alone = left.complements == 0
        rows = self.arranged[1].places(len(self.sample.x))[chosen[alone]]
        means = self.nearest(self._source.sample.x[rows], without_site=True)
        left.loo_residuals[alone] = self.rows.y[chosen[alone]] - means * self.sample.checked.y_scale
        return left


class CrossedBins(Model):
    """A regressogram in several columns. It numbers the points, and asks the numbered bins."""

    peak_share = Bins.peak_share

    def __init__(self, cache: SampleCache, bins: list[Breaks], ranges: list[Survey]) -> None:
        super().__init__(cache)
        n = len(self.sample.x)
        self.layouts = [lay_out(*pair, n) for pair in zip(bins, ranges, strict=True)]
        self.shape = tuple(len(layout.edges) - 1 for layout in self.layouts)
        self._numbered = _NumberedBins(cache, self._numbers(None), self.layouts)
        self.counts, self.means = self._numbered.counts, self._numbered.means

    def _numbers(self, at: At) -> Floats:
        """Return the number of each point's bin: negative outside the edges, and NaN if missing."""
        points, outside = self.sample.points(at), -math.prod(self.shape)
        # Each column has a table of what its intervals add to the number, which is in C order.
        numbers, tables = np.zeros(len(points)), []
        for j, count in enumerate(self.shape):
            stride = math.prod(self.shape[j + 1 :], start=1.0)
            tables.append(np.pad(np.arange(count) * stride, 1, constant_values=outside))

        def number_span(span: slice) -> None:
            found = np.empty(span.stop - span.start)
            for table, layout, column in zip(tables, self.layouts, points[span].T, strict=True):
                look_up(table, layout.intervals, column.copy(), found)
                numbers[span] += found

        run(number_span, spans(len(points), TASK_ROWS))
        numbers[~self.sample.is_known(at)] = math.nan
        return read_only(numbers)

    def _numbered_at(self, at: At) -> At:
        return None if at is None else self._numbers(at)

    @property
    def n(self) -> int:
        return self._numbered.n

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self._numbered.predict(self._numbered_at(at), deriv)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        return self._numbered.standard_errors(self._numbered_at(at), deriv, noise)

    def matrix(self, at: At) -> Any:
        return self._numbered.matrix(self._numbered_at(at))

    def compute_leverage(self) -> OutFloats:
        return self._numbered.compute_leverage()

    def compute_loo_residuals(self) -> OutFloats:
        return self._numbered.compute_loo_residuals()

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return self._numbered.compute_totals(residual_df, press)

    def nearest_means(self, points: Table) -> OutFloats:
        return self._numbered.nearest(points, without_site=False)

    def extrapolates(self) -> Indices:
        """A mean never extrapolates."""
        return NO_ROWS

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        return matrix_factors(self, at, deriv, most_entries)
