"""LOWESS's span, and where to search for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import BatchFitter, Estimator, Parameter, Scale
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import median_of_many
from fastsmooth._engine.groups import Batch, Fitted, lowess_curves, may_have_outliers
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.tolerances import WIDEST_SPAN
from fastsmooth._io.arguments import as_positive
from fastsmooth._selection.automatic.counts import (
    CountJudge,
    neighbors_judge,
)
from fastsmooth._selection.automatic.pilot import pilot_of
from fastsmooth._selection.design import negligible_residual
from fastsmooth._selection.steady import steady_choice
from fastsmooth._smoothers.lowess.model import LowessModel
from fastsmooth._smoothers.lowess.windows import TRICUBE, neighbors_for
from fastsmooth.kernels import tricube

_USUAL_ITERATIONS = 3
# Outliers are found by a fit to this share of the rows, or to this many if that is more. Theirs are
# the residuals of over this many times the median, or six standard deviations of normal noise.
_NARROW_SPAN, _FEWEST, _OUTLYING = 0.01, 15, 9


def usual_iterations(sample: Sample) -> int:
    """Return 0 for a y of two values or mostly of one, whose other values are no outliers."""
    y, found = sample.usable_part(sample.rows.y), sample.checked.y
    is_binary = bool(((y == found.low) | (y == found.high)).all())
    is_mostly_one = 2 * np.count_nonzero(y == median_of_many(y)) > len(y)
    return 0 if is_binary or is_mostly_one else _USUAL_ITERATIONS


def as_span(value: Any, name: str) -> float:
    if (span := as_positive(value, name)) > WIDEST_SPAN:
        raise ValueError(
            f"{name} must be at most 1, as a span is a share of the rows, got {span:g}; "
            f"for {span:g} rows, give {span:g} / len(x)"
        )
    return span


@dataclass(frozen=True)
class LowessEstimator(Estimator):
    parameter: ClassVar[Parameter] = Parameter("span", as_span)
    degree: int
    iterations: int | None

    def __post_init__(self) -> None:
        self.sample.refuse_columns("LOWESS")

    @cached_property
    def _iterations(self) -> int:
        return usual_iterations(self.sample) if self.iterations is None else self.iterations

    def model(self, value: float) -> Model:
        k = neighbors_for(value, self.sample.n)
        return LowessModel(self.cache, k, self.degree, self._iterations)

    def choose(self) -> dict[str, Any]:
        return {"span": steady_choice(self, self.judge())}

    def _without_outliers(self) -> SampleCache:
        """Return the rows that robust iterations would not ignore, as only they judge a span."""
        sample, k = self.sample, max(round(_NARROW_SPAN * self.sample.n), _FEWEST)
        if not self._iterations or k > sample.n:
            return self.cache
        sizes = np.abs(LowessModel(self.cache, k, 1, _USUAL_ITERATIONS).residuals)
        cutoff = _OUTLYING * np.median(sample.usable_part(sizes))
        if not (
            cutoff > negligible_residual(sample) / sample.checked.y_scale and (sizes > cutoff).any()
        ):
            return self.cache
        return SampleCache(
            sample.with_y(read_only(np.where(sizes > cutoff, np.nan, sample.rows.y)))
        )

    def judge(self) -> CountJudge:
        pilot = pilot_of(self._without_outliers())
        return neighbors_judge(pilot, math.sqrt(tricube.mu2), self.degree, self.sample.n)

    def batch_fitter(self, value: float | None, deriv: Any) -> BatchFitter | None:
        if value is None:
            return None

        def fit(batch: Batch) -> Fitted:
            sizes, places = np.unique(np.diff(batch.bounds.rows), return_inverse=True)
            ks = np.array([neighbors_for(value, size) for size in sizes.tolist()])[places]
            iterations, is_robust = self.iterations, np.ones(batch.groups, np.bool_)
            if iterations is None:
                iterations = _USUAL_ITERATIONS
                is_robust = may_have_outliers(batch.rows.y, batch.bounds.rows)
            form = TRICUBE, math.sqrt(tricube.mu2), self.degree
            return lowess_curves(batch, ks, *form, iterations, is_robust)

        return fit

    def scale(self) -> Scale:
        least = min(2 / self.sample.n, 1)
        return Scale(least, self.sample.n**-0.2, 1, limits=(least, 1), is_count=True)

    def value_at(self, smoothness: float) -> float:
        return neighbors_for(min(smoothness, 1), self.sample.n) / self.sample.n
