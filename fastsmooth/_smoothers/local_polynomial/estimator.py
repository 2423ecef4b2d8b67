"""Choosing among the models of a local polynomial, and searching its bandwidth."""

import statistics
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np

from fastsmooth._core.estimator import (
    BatchFitter,
    ColumnScales,
    Estimator,
    Judge,
    Parameter,
    Scale,
    Scorer,
    Scoring,
    Smoothness,
)
from fastsmooth._core.families import FAMILIES, HIGHEST_WITH_FAMILY, is_binary
from fastsmooth._core.model import Model
from fastsmooth._engine.columns import basis_size
from fastsmooth._engine.problem import ABSENT
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import as_bandwidths, as_deriv, as_whole, for_each_column
from fastsmooth._io.durations import Duration
from fastsmooth._selection.automatic.pilot import Pilot, pilot_of
from fastsmooth._selection.automatic.single import PooledJudge
from fastsmooth._selection.automatic.working import likelihood_pilot_of
from fastsmooth._selection.design import ROWS_TO_SEARCH, thinned
from fastsmooth._selection.search import select
from fastsmooth._smoothers.local_polynomial.automatic import (
    Profile,
    ProfiledBandwidth,
    choose_profile,
)
from fastsmooth._smoothers.local_polynomial.bandwidths import measure_h, present_h
from fastsmooth._smoothers.local_polynomial.bridges import BridgedModel
from fastsmooth._smoothers.local_polynomial.cycles.circle import Circle, circle_of
from fastsmooth._smoothers.local_polynomial.cycles.model import CyclicModel
from fastsmooth._smoothers.local_polynomial.form import SIDES, Form
from fastsmooth._smoothers.local_polynomial.lengths import (
    bandwidth_scale,
    column_scales,
    in_proportion,
    usual_neighbors,
)
from fastsmooth._smoothers.local_polynomial.likelihood.model import MeanModel
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.one_sided import ForecastJudge
from fastsmooth._smoothers.local_polynomial.routes.in_groups import (
    automatic_in_groups,
    given_in_groups,
)
from fastsmooth._smoothers.local_polynomial.routes.scorer import SharedScorer
from fastsmooth._smoothers.local_polynomial.several_columns.bounded import BoundedModel
from fastsmooth._smoothers.local_polynomial.several_columns.model import (
    HIGHEST_IN_COLUMNS,
    MOST_BASIS_SIZE,
    ColumnsModel,
)
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, VaryingBandwidth
from fastsmooth.kernels import KERNELS

_MOST_ON_GRIDS, _ROWS_ON_GRIDS = 3, 100_000  # In this many columns a search can afford more rows.
_Value = float | tuple[float, ...]


@dataclass(frozen=True)
class LocalEstimator(Estimator):
    parameter: ClassVar[Parameter] = Parameter(
        "h", as_bandwidths, measure_h, present_h, ("profile",)
    )
    degree: int
    kernel: str
    min_neighbors: int | None
    bridge_gaps: bool
    profile: Profile | None
    bounded: bool | None
    family: str | None
    period: float | Duration | None
    side: str

    def __post_init__(self) -> None:
        if (columns := self.sample.columns) == 1:
            if self.bounded:
                raise ValueError("bounded is for several columns of x, got one; leave it out")
            return
        if self.period is not None or self.form.is_one_sided:
            self.sample.refuse_columns("period" if self.period else f"side={self.side!r}")
        if self.form.family:
            self.sample.refuse_columns(f"family={self.family!r}")
        if self.bridge_gaps:
            self.sample.refuse_columns("bridge_gaps")
        if self.profile:
            self.sample.refuse_columns("a profile")
        as_whole(self.degree, "degree", 0, HIGHEST_IN_COLUMNS, " for several columns of x")
        if (terms := basis_size(columns, self.degree)) > MOST_BASIS_SIZE:
            raise ValueError(
                f"a local polynomial may have at most {MOST_BASIS_SIZE} terms, but degree "
                f"{self.degree} in {columns} columns of x has {terms}; lower either"
            )

    @property
    def form(self) -> Form:
        family = FAMILIES[self.family or "normal"]
        return Form(
            self.degree, KERNELS[self.kernel], self.min_neighbors or 0, family, *SIDES[self.side]
        )

    @property
    def circle(self) -> Circle | None:
        if self.period is None:
            return None
        period = self.sample.conventions.axes[0].measure_length(self.period, "period")
        return circle_of(self.cache, period)

    @property
    def may_be_binomial(self) -> bool:
        """Whether the automatic fit is to take the binomial if y is of 0 and 1."""
        return self.family is None and self.degree <= HIGHEST_WITH_FAMILY

    def pilot(self) -> Pilot:
        cache = circle.for_choosing if (circle := self.circle) else self.cache
        if not (family := self.form.family):
            return pilot_of(cache)
        family.check(self.sample)
        return likelihood_pilot_of(cache, family)

    def bandwidth(self, value: Bandwidth) -> Bandwidth:
        """Return a measured h in one column, times any profile."""
        if self.profile is None or not isinstance(value, float):
            return value
        return ProfiledBandwidth(value, self.profile, self.sample.conventions.axes[0], self.form)

    def bridges(self) -> Floats:
        """Return a place in each gap that the profile bridges."""
        return self.profile.bridges(self.sample.conventions.axes[0]) if self.profile else ABSENT

    def _in_one_column(self, h: Bandwidth) -> LocalModel:
        if circle := self.circle:
            return CyclicModel(circle, h, self.form, self.bridges())
        if len(places := self.bridges()):
            return BridgedModel(self.cache, h, self.form, places)
        return (BridgedModel if self.bridge_gaps else LocalModel)(self.cache, h, self.form)

    def model(self, value: _Value | VaryingBandwidth) -> Model:
        if self.sample.columns == 1 and not isinstance(value, tuple):
            model = self._in_one_column(self.bandwidth(value))
            if family := self.form.family:
                family.check(self.sample)
                return MeanModel(model, family)
            return model
        h = for_each_column(cast(_Value, value), self.sample.columns)
        return (BoundedModel if self.bounded else ColumnsModel)(self.cache, h, self.form)

    def choose(self) -> dict[str, Any]:
        """Choose h with a profile or, where that cannot be, a single h with its `min_neighbors`."""
        if self.sample.columns > 1:
            return self._choose_in_columns()
        if self.may_be_binomial and is_binary(self.sample):
            return replace(self, family="binomial").choose() | {"family": "binomial"}
        if self.min_neighbors is not None or self.form.is_one_sided:
            return {"h": select(self).best}
        if not self.bridge_gaps:
            return choose_profile(
                self.pilot(), self.form, self.sample.conventions.axes[0], self.circle
            )
        return {"h": select(self).best, "min_neighbors": usual_neighbors(self.cache)}

    def _choose_in_columns(self) -> dict[str, Any]:
        """Search on a sample if the rows are many. The best h goes as n^(−1/(4 + d))."""
        columns, neighbors = self.sample.columns, self.min_neighbors
        neighbors = usual_neighbors(self.cache) if neighbors is None else neighbors
        is_linear = self.kernel == "gaussian" and columns <= _MOST_ON_GRIDS
        cache = thinned(self.cache, _ROWS_ON_GRIDS if is_linear else ROWS_TO_SEARCH)
        h = np.array(select(replace(self, cache=cache, min_neighbors=neighbors)).best)
        is_in_use = h < column_scales(cache, self.form.kernel).smoothest
        h[is_in_use] *= (cache.sample.n / self.sample.n) ** (1 / (4 + columns))
        return {
            "h": tuple(h.tolist()),
            "min_neighbors": neighbors,
            "bounded": self.bounded is not False,
        }

    def batch_fitter(self, value: Bandwidth | None, deriv: Any) -> BatchFitter | None:
        deriv = as_deriv(deriv, self.degree)
        is_chosen_singly = value is None and self.form.is_one_sided
        if self.form.family or self.period is not None or is_chosen_singly:
            return None
        if value is None:
            axis = self.sample.conventions.axes[0]
            return partial(automatic_in_groups, self.form, deriv, axis, self.may_be_binomial)
        return partial(given_in_groups, self.form, deriv, value)

    def judge(self) -> Judge | None:
        if self.sample.columns > 1:
            return None
        if self.form.is_one_sided:
            return ForecastJudge(self.cache, self.form)
        return PooledJudge(self.pilot(), self.form.deviation, self.degree)

    def scale(self) -> Scale:
        return bandwidth_scale(
            circle.cache if (circle := self.circle) else self.cache, self.form.kernel
        )

    def value_at(self, smoothness: float) -> _Value:
        if self.sample.columns == 1:
            return smoothness
        return in_proportion(self.cache, self.form.kernel, smoothness)

    def smoothness(self, value: _Value) -> Smoothness:
        """Return h itself or, for several bandwidths, their geometric mean and then each."""
        return (statistics.geometric_mean(value), *value) if isinstance(value, tuple) else value

    def column_scales(self) -> ColumnScales | None:
        if self.sample.columns == 1:
            return None
        scales = column_scales(self.cache, self.form.kernel)
        if not self.min_neighbors:
            return scales
        # Once every row is widened, a score says little about any column's own bandwidth.
        return scales._replace(start=np.array(select(replace(self, min_neighbors=None)).best))

    def scorer(self, scoring: Scoring) -> Scorer:
        if (
            self.sample.columns > 1
            or self.form.family
            or self.form.is_cut
            or self.period is not None
        ):
            return super().scorer(scoring)
        return SharedScorer(self.cache, self.form, scoring)
