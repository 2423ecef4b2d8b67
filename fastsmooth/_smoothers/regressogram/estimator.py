"""Where to search for the number of bins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import BatchFitter, Estimator, Parameter, Scale, Smoothness
from fastsmooth._core.model import Model
from fastsmooth._engine.arrays import Survey
from fastsmooth._engine.groups import bin_means
from fastsmooth._selection.automatic.counts import (
    CountJudge,
    projection_judge,
)
from fastsmooth._selection.automatic.pilot import Pilot, pilot_of
from fastsmooth._selection.search import select
from fastsmooth._smoothers.regressogram.bins import Bins
from fastsmooth._smoothers.regressogram.breaks import MOST_BINS, as_bin_count, breaks_by_column
from fastsmooth._smoothers.regressogram.crossed_bins import CrossedBins, column_ranges

# A search in several columns goes at least this far, as correlated ones leave most bins empty.
_SEARCHED_BINS = 1 << 20


def _as_counts(value: Any, name: str) -> int | tuple[int, ...]:
    if isinstance(value, list):
        return tuple(as_bin_count(count, name) for count in value)
    return as_bin_count(value, name)


def bins_judge(pilot: Pilot) -> CountJudge:
    bundles = pilot.bundles
    low, high = bundles.lows[0] * bundles.x_scale, bundles.highs[-1] * bundles.x_scale

    def models_on(cache: SampleCache) -> Callable[[int], Model]:
        return lambda count: Bins(cache, tuple(np.linspace(low, high, count + 1).tolist()))

    return projection_judge(pilot, models_on, least=1)


@dataclass(frozen=True)
class BinsEstimator(Estimator):
    """The smoothness of a number of bins, which serves every column, is its reciprocal."""

    parameter: ClassVar[Parameter] = Parameter("bins", _as_counts)

    @cached_property
    def _ranges(self) -> list[Survey]:
        """The ranges of several columns, which all of a search's models share."""
        return column_ranges(self.sample)

    @cached_property
    def _dimensions(self) -> int:
        """How many columns are cut into bins. One that never varies gets a single bin."""
        return 1 if self.sample.columns == 1 else max(sum(self.sample.varying), 1)

    def model(self, value: Any) -> Model:
        breaks = breaks_by_column(value, self.sample)
        if len(breaks) == 1:
            return Bins(self.cache, breaks[0])
        return CrossedBins(self.cache, breaks, self._ranges)

    def choose(self) -> dict[str, Any]:
        judge = self.judge()
        return {"bins": judge.best if judge else select(self).best}

    def batch_fitter(self, value: Any, deriv: Any) -> BatchFitter | None:
        if value is None:
            return None
        [bins] = breaks_by_column(value, self.sample)
        return partial(bin_means, bins=bins)

    def judge(self) -> CountJudge | None:
        return bins_judge(pilot_of(self.cache)) if self.sample.columns == 1 else None

    def scale(self) -> Scale:
        """Search to 4m bins for m distinct x. In d columns, m^(1/(2 + d)) for each is typical."""
        m, d = len(self.cache.sites.distinct), self._dimensions
        most = 4 * m if d == 1 else max(4 * m, _SEARCHED_BINS)
        roughest, limits = max(most ** (-1 / d), 1 / (4 * m)), ((16 * most) ** (-1 / d), 1)
        return Scale(roughest, m ** (-1 / (2 + d)), 1, limits, is_count=True, is_ragged=True)

    def value_at(self, smoothness: float) -> int:
        return min(max(round(1 / smoothness), 1), int(MOST_BINS ** (1 / self._dimensions)))

    def smoothness(self, value: int | tuple[int, ...]) -> Smoothness:
        return (1 / math.prod(value), *value) if isinstance(value, tuple) else 1 / value
