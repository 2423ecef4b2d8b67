"""A spline's knots, and where to search for their number."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import BatchFitter, Estimator, Parameter, Scale
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import refuse_extreme_x
from fastsmooth._engine.groups import MOST_BATCHED_KNOTS, Batch, Fitted, spline_curves
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._io.arguments import as_size
from fastsmooth._io.presentation import At
from fastsmooth._selection.automatic.counts import (
    CountJudge,
    even_rows,
    projection_judge,
)
from fastsmooth._selection.automatic.pilot import pilot_of
from fastsmooth._selection.steady import steady_choice
from fastsmooth._smoothers.regressogram.bins import Bins
from fastsmooth._smoothers.spline.knots import breakpoints, merge_near_ties, quantiles
from fastsmooth._smoothers.spline.model import SplineModel, as_cubic_deriv

MOST_KNOTS, _KNOT_BYTES = 1 << 20, 800  # That many take 0.8 GB.
# The middle half of x must span this share of its range. A B-spline can be as small as the cube of
# that share, and the square of the cube must not underflow.
_LEAST_SHARE = 1e-30
_LEAST_DF = 4  # A spline with no knots is one cubic.


def as_knot_count(value: Any, name: str) -> int:
    return as_size(value, name, 0, MOST_KNOTS, _KNOT_BYTES)


def _refuse_lopsided(x: Floats) -> None:
    if 0 < (middle := x[3 * len(x) // 4] - x[len(x) // 4]) < _LEAST_SHARE * (x[-1] - x[0]):
        raise ValueError(
            f"for a spline, the middle half of x must span at least {_LEAST_SHARE:g} of its range, "
            f"got {middle:g} of {x[-1] - x[0]:g}; mark fill values as missing, or take logarithms"
        )


class _Constant(Bins):
    """The spline on a single x, which is the mean of y there and has no derivative."""

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return super().predict(at, 0) * (np.nan if as_cubic_deriv(deriv) else 1)

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        """They are NaN wherever the prediction is."""
        return super().standard_errors(at, 0, noise) + 0 * self.predict(at, deriv)

    def path_length(self, deriv: int) -> float:
        return 0.0


@dataclass(frozen=True)
class SplineEstimator(Estimator):
    """The smoothness of a number of knots is 1/ν, for ν = knots + 4."""

    parameter: ClassVar[Parameter] = Parameter("knots", as_knot_count)

    def __post_init__(self) -> None:
        self.sample.refuse_columns("a spline")

    @cached_property
    def _sites(self) -> Sites:
        """The sites that all of a search's models share, with their tree."""
        return merge_near_ties(self.cache.sites)

    def _model(self, knots: int | Any) -> Model:
        """Return the model with that many knots, or with knots at those measured places."""
        sites, x = self._sites, self._sites.rows.x
        refuse_extreme_x(x[0], x[-1])
        if len(x) == 1:
            return _Constant(self.cache, 1)
        _refuse_lopsided(x)
        given = quantiles(sites.members.x, knots) if isinstance(knots, int) else np.array(knots)
        return SplineModel(self.cache, sites, breakpoints(x, given))

    def model(self, value: int | tuple[Any, ...]) -> Model:
        return self._model(self.sample.conventions.measure_breaks(value, "knots"))

    def batch_fitter(self, value: Any, deriv: Any) -> BatchFitter | None:
        if value is None:
            return None
        knots = self.sample.conventions.measure_breaks(value, "knots")

        def fit(batch: Batch) -> Fitted:
            if not isinstance(knots, int):
                return spline_curves(batch, np.tile(np.array(knots, float), (batch.groups, 1)))
            starts = batch.bounds.rows[:, None]
            return spline_curves(
                batch, quantiles(batch.rows.x, knots, starts[:-1], np.diff(starts, axis=0))
            )

        return (
            fit if (knots if isinstance(knots, int) else len(knots)) <= MOST_BATCHED_KNOTS else None
        )

    def choose(self) -> dict[str, Any]:
        return {"knots": steady_choice(self, self.judge())}

    def judge(self) -> CountJudge:
        pilot = pilot_of(self.cache)
        rows = even_rows(pilot.bundles)

        def models_on(cache: SampleCache) -> Callable[[int], Model]:
            on_means = SplineEstimator(cache)
            return lambda count: on_means._model(quantiles(rows, count))

        return projection_judge(pilot, models_on, least=0)

    def scale(self) -> Scale:
        roughest = 1 / (len(self.cache.sites.distinct) + _LEAST_DF)
        limits = 1 / (2 * self.sample.n + _LEAST_DF), 1 / _LEAST_DF
        return Scale(roughest, 1 / 10, limits[1], limits, is_count=True, is_ragged=True)

    def value_at(self, smoothness: float) -> int:
        return min(max(round(1 / smoothness) - _LEAST_DF, 0), MOST_KNOTS)

    def smoothness(self, value: int) -> float:
        return 1 / (value + _LEAST_DF)
