"""A local polynomial on a circle, which is the ordinary one on the unrolled rows.

Where a window would reach round to a second image of a row, it is cut off half a period away.
"""

import math
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Product
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals
from fastsmooth._core.units import rescale
from fastsmooth._engine.arrays import indices_outside
from fastsmooth._engine.gaussian import (
    CellSums,
    cells_over,
    evaluate_cells,
    merged_sums,
    solve_cells,
    sum_cells,
)
from fastsmooth._engine.problem import ABSENT, Rows, Target, read_only
from fastsmooth._engine.runtime import (
    STREAM_ROWS,
    Flags,
    Floats,
    Indices,
    OutFloats,
    is_present,
    run,
    spans,
)
from fastsmooth._engine.tolerances import MOST_SLACK
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import matrix_factors
from fastsmooth._models.path import length_of_path
from fastsmooth._models.sums import sums_over, totals_from
from fastsmooth._smoothers.local_polynomial.bridges import BridgedModel
from fastsmooth._smoothers.local_polynomial.cycles.circle import Circle, PeriodicBandwidth
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, for_deriv, scaled_by
from fastsmooth.kernels import boxcar

_REACH_STEPS = (
    64  # Images are taken in whole steps of the period over this, so that calls share them.
)
_CELLS_REACH = 8.01  # This is a little over the Gaussian's radius.
_ROWS_PER_CELL = 20  # A task has at least this many, so its sums are smaller than its rows.
_WIDEST_SEAM = 3  # That gap is this many times any other.
_LEAST_H = 50  # Cells pay if an h spans this many rows, on average.


class _Unrolled(NamedTuple):
    cache: SampleCache
    images: Indices  # These are the rows that its later rows repeat.


class CyclicModel(LocalModel):
    """Its sample is folded. Any gaps around the `places` of one cycle are bridged."""

    def __init__(self, circle: Circle, h: Bandwidth, form: Form, places: Floats = ABSENT) -> None:
        super().__init__(circle.cache, h, form)
        self._circle, self._places = circle, places
        self._periodic = h if isinstance(h, float) else PeriodicBandwidth(h, circle)

    def of_form(self, form: Form, share_of_h: float = 1.0) -> LocalModel:
        return CyclicModel(self._circle, scaled_by(self.h, share_of_h), form, self._places)

    def _unrolled(self, steps: int) -> _Unrolled:
        """Take more images if a side has none that takes part, as a lone row needs its nearest."""
        circle, y = self._circle, self.sample.rows.y

        def make() -> _Unrolled:
            sides = circle.images(steps / _REACH_STEPS * circle.period)
            has_weights = not self.sample.has_weight_holes
            if steps < _REACH_STEPS and not (
                has_weights and all(np.isfinite(y[s[:99]]).any() for s in sides)
            ):
                return self._unrolled(_REACH_STEPS)
            return _Unrolled(SampleCache(circle.unrolled(*sides)), np.concatenate(sides))

        return self.cache.once((_Unrolled, circle.period, steps), make)

    def _on_line(
        self, at: At, deriv: Any = 0, radii: int = 1
    ) -> tuple[LocalModel, Floats, Indices]:
        """Return a model that is right for that many radii around the folded points.

        Also return those points, and the rows of its images.
        """
        circle, form, points = (
            self._circle,
            self.form,
            self.sample.x if at is None else self._circle.fold(at),
        )
        h, half = for_deriv(self._periodic, as_deriv(deriv, form.degree)), circle.period / 2
        widest = h if isinstance(h, float) else float(np.fmax.reduce(h(points), initial=0))
        radius = form.kernel.radius * widest
        radius += min(MOST_SLACK * radius, circle.period / _REACH_STEPS / 1e3)
        if radius >= half - circle.slack:
            form = form._replace(before=half + circle.slack, after=half - circle.slack)
        share = 1 if len(self._places) else min(radii * min(radius, 1.01 * half) / circle.period, 1)
        cache, images = self._unrolled(math.ceil(share * _REACH_STEPS))
        if not len(self._places):
            return LocalModel(cache, self._periodic, form), points, images
        x, places = cache.sites.rows.x, circle.repeated(self._places, self._places[0])
        places = places[(x[0] < places) & (places < x[-1])]
        return BridgedModel(cache, self._periodic, form, read_only(places)), points, images

    @cached_property
    def _at_rows(self) -> LocalModel:
        return self._on_line(None)[0]

    def _by_cells(self, at: At, deriv: Any) -> OutFloats | None:
        """Return the Gaussian's curve if its cells are sure of it. They copy only the images."""
        circle, form, h, rows = self._circle, self.form, self.h, self.sample.rows
        if not (isinstance(h, float) and form.is_analytic and not form.family):
            return None
        reach = _CELLS_REACH * h
        if not (
            reach < circle.period / 2 < h * len(rows.x) / (2 * _LEAST_H)
            and self.sample.needs_no_scaling
        ):
            return None
        if not (cells := cells_over(circle.start - reach, circle.start + circle.period + reach, h)):
            return None
        sums = sum_cells(rows, cells)
        if sums.skipped:
            _ = self.sample.checked  # This refuses infinite values.

        def of_images(span: slice) -> CellSums:
            low, high = circle.start + reach, circle.start + circle.period - reach
            x, y, w = rows.part(span).chosen(indices_outside(rows.x[span], low, high))
            return sum_cells(Rows(read_only(x + np.copysign(circle.period, low - x)), y, w), cells)

        parts = spans(len(rows.x), max(STREAM_ROWS, _ROWS_PER_CELL * cells.size))
        sums = reduce(merged_sums, run(of_images, parts), sums)
        solved = solve_cells(cells, sums, Target(form.degree, as_deriv(deriv, form.degree)))
        points = rows.x if at is None else circle.fold(at)
        table = np.empty((1, len(points)))
        return table[0] if evaluate_cells(solved, points, table) else None

    def predict(self, at: At, deriv: Any) -> OutFloats:
        if (values := self._by_cells(at, deriv)) is not None:
            return values
        model, points, _ = self._on_line(at, deriv)
        return model.predict(points, deriv)

    def fill(self, deriv: Any) -> Floats:
        return self.blank(self.predict(None, deriv))

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        points = None if at is None else self._circle.fold(at)
        return LocalModel(self.cache, self._periodic, self.form).bandwidths(points, deriv)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        model, points, images = self._on_line(at, deriv)
        repeated = Noise(model.cache, np.append(noise.deviations, noise.deviations[images]))
        return rescale(model.standard_errors(points, deriv, repeated), noise.exponent)

    def matrix(self, at: At) -> Any:
        model, points, images = self._on_line(at)
        of_images, n = model.matrix(points), len(self.sample.x)
        columns = np.append(np.arange(n), images)[of_images.indices]
        matrix = csr_array((of_images.data, columns, of_images.indptr), (len(points), n))
        matrix.sum_duplicates()  # Both ends of a bridge may reach one row.
        return matrix

    def filter_series(self, y: Floats, out: OutFloats) -> bool:
        return False

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        return matrix_factors(self, at, deriv, most_entries)

    def compute_leverage(self) -> OutFloats:
        return self._at_rows.compute_leverage()[: len(self.sample.x)]

    def compute_loo_residuals(self) -> OutFloats:
        return self._at_rows.compute_loo_residuals()[: len(self.sample.x)]

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        sample, n, left = self.sample, self.n, math.nan
        rows, y_scale = sample.scaled_rows(None), sample.checked.y_scale
        kinds = [self.residuals, self.loo_residuals] if press else [self.residuals]
        sums = sums_over(rows, self.leverage, *(y_scale * each for each in kinds))
        if residual_df:  # It is n − 2ν + Σ w·Var(fit), where Var y is 1/w.
            roots = np.sqrt(rows.w) if is_present(rows.w) else np.ones(len(rows.x))
            with np.errstate(divide="ignore"):
                errors = self.standard_errors(None, 0, Noise(self.cache, 1 / roots))
            left = n - 2 * sums[1] + np.square(sample.usable_part(roots * errors)).sum()
        return totals_from(sums, n, float(left), (y_scale, sample.weight_scale))

    def extrapolates_at(self, holes: Floats) -> Flags:
        model, points, _ = self._on_line(holes, radii=3)
        return model.extrapolates_at(points)

    def stretch(self) -> Floats:
        """Reach both ends of the cycle, unless the rows leave its widest gap there."""
        x, start, period = self.cache.sites.distinct, self._circle.start, self._circle.period
        is_closed = x[0] + period - x[-1] <= _WIDEST_SEAM * np.diff(x).max(initial=0)
        return np.union1d(x, [start, start + period]) if is_closed else x

    def nearest_means(self, points: Floats) -> OutFloats:
        return self._at_rows.nearest_means(self._circle.fold(points))

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        model, points, _ = self._on_line(at, deriv)
        return model.inverse_df(points, deriv)

    def path_length(self, deriv: int) -> float | None:
        if self.form.kernel is boxcar:
            return None
        x = self.cache.sites.rows.x
        model = self._on_line(None, deriv, radii=2)[0]
        return length_of_path(np.append(x, x[0] + self._circle.period), model.shapes(deriv))
