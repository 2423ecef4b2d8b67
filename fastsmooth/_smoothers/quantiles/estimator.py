"""Choosing a bandwidth along x for each level."""

import statistics
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastsmooth._core.estimator import CurveEstimator, Parameter
from fastsmooth._engine.runtime import Floats, Meter
from fastsmooth._io.arguments import as_bandwidths
from fastsmooth._selection.automatic.pilot import pilot_of
from fastsmooth._selection.automatic.profiles import Chosen, choose_knots
from fastsmooth._smoothers.local_polynomial.automatic import Profile, ProfiledBandwidth
from fastsmooth._smoothers.local_polynomial.bandwidths import measure_h, present_h
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth
from fastsmooth._smoothers.quantiles.curves import LINE, fit_curve
from fastsmooth._smoothers.quantiles.exceedances import exceedances_of
from fastsmooth._smoothers.quantiles.model import QuantileModel

_ROUNDS = 2


@dataclass(frozen=True)
class QuantileEstimator(CurveEstimator):
    parameter: ClassVar[Parameter] = Parameter(
        "h", as_bandwidths, measure_h, present_h, ("profiles",)
    )
    q: float | tuple[float, ...]
    profiles: tuple[Profile, ...] | None

    def __post_init__(self) -> None:
        self.sample.refuse_columns("quantile")

    def _profile(self, chosen: Chosen, h: float) -> Profile:
        curves = (chosen._replace(h=chosen.h / h),)
        return Profile(self.sample.conventions.axes[0], 0, curves.__getitem__)

    def _along(self, h: float, profile: Profile) -> Bandwidth:
        return ProfiledBandwidth(h, profile, self.sample.conventions.axes[0], LINE)

    def model(self, value: Any) -> QuantileModel:
        if self.profiles:
            return QuantileModel(self.cache, self.q, [self._along(value, p) for p in self.profiles])
        return QuantileModel(self.cache, self.q, [value] * np.size(self.q))

    def _choose_for(self, level: float) -> tuple[Chosen, float]:
        """Start from the h of the ranks, and choose again from each curve's exceedances."""
        exceedances = exceedances_of(self.cache)
        of_ranks = exceedances.of_ranks

        def knots_for(h: Floats) -> tuple[Chosen, float]:
            pilot = replace(of_ranks, settled=of_ranks.settled._replace(of_line=h))
            return choose_knots(pilot, LINE.shape, 0)

        chosen, h = knots_for(
            np.maximum(exceedances.first_bandwidths(level), exceedances.floors(level))
        )
        for _ in range(_ROUNDS):
            curve = fit_curve(self.cache, self._along(h, self._profile(chosen, h)), level)
            chosen, h = knots_for(pilot_of(exceedances.of(curve, level)).settled.of_line)
        return chosen, h

    def choose(self) -> dict[str, Any]:
        with Meter("choosing h", np.size(self.q)) as meter:
            found = [*map(meter.counting(self._choose_for), np.atleast_1d(self.q).tolist())]
        h = statistics.geometric_mean(typical for _, typical in found)
        return {"h": h, "profiles": tuple(self._profile(chosen, h) for chosen, _ in found)}
