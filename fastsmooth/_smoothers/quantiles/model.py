"""The curves of one or several levels, and their intervals."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import CurveModel
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, read_only
from fastsmooth._engine.runtime import Floats, Indices, OutFloats, run, stream_spans
from fastsmooth._engine.tolerances import VALUE_PROMISE
from fastsmooth._engine.windows import add_slack
from fastsmooth._inference.variances import standard_errors
from fastsmooth._io.presentation import At
from fastsmooth._models.extrapolation import nearest_known
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, bandwidths_at, scaled_by
from fastsmooth._smoothers.quantiles.curves import (
    LINE,
    QuantileCurve,
    curve_at_nodes,
    fit_curve,
    nodes_for,
)
from fastsmooth._smoothers.quantiles.exceedances import exceedances_of

_UNDERSMOOTHING = 0.75  # An interval takes this share of h, which halves the bias over the noise.
_TAIL_GROWTH = 3  # Beyond the rows, a quantile rises this many times as fast as among them.
_OUTERMOST = 1e-6  # Its ends are at levels no nearer than this share of τ to 0, or of 1 − τ to 1.


def _rounded_down(ends: Floats, values: Floats) -> OutFloats:
    """Return the greatest of these values at or below each end that is within their range."""
    below = values.searchsorted(ends + VALUE_PROMISE * np.ptp(values), "right") - 1
    return np.where((values[0] <= ends) & (ends <= values[-1]), values[below], ends)


class QuantileModel(CurveModel):
    """Each level has its own h. Results have a last axis for the levels, if `q` is a tuple."""

    def __init__(
        self, cache: SampleCache, q: float | tuple[float, ...], h: Sequence[Bandwidth]
    ) -> None:
        super().__init__(cache)
        self.levels, self._is_single, self._h = np.atleast_1d(q), isinstance(q, float), h

    @cached_property
    def _curves(self) -> list[QuantileCurve]:
        return [
            fit_curve(self.cache, h, level) for h, level in zip(self._h, self.levels, strict=True)
        ]

    def _as_result(self, columns: list[Any]) -> OutFloats:
        return columns[0] if self._is_single else np.column_stack(columns)

    def _is_empty(self, points: Floats) -> Any:
        """Return which points have no row in the window of some level."""
        reach: Any = GAUSSIAN_RADIUS * np.min([bandwidths_at(h, points) for h in self._h], axis=0)
        add_slack(points, reach)
        with np.errstate(over="ignore", invalid="ignore"):
            return ~(np.abs(points - nearest_known(self.cache.sites.rows.x, points)) <= reach)

    def _uncrossed(self, curves: list[QuantileCurve], at: At) -> OutFloats:
        """Return the curves, sorted at each point (Chernozhukov and others 2010)."""
        points = self.sample.points(at)
        values = self._as_result([curve(points) for curve in curves])
        if len(curves) > 1:
            run(lambda span: values[span].sort(axis=1), stream_spans(len(points)))
            if (np.diff(self.levels) < 0).any():
                values = values[:, self.levels.argsort().argsort()]
        doubted = self.sample.holes() if at is None else np.arange(len(points))
        if len(doubted):
            values[doubted[self._is_empty(read_only(points[doubted]))]] = math.nan
        return values

    def predict(self, at: At, deriv: Any) -> OutFloats:
        return self._uncrossed(self._curves, at)

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        return self._as_result([bandwidths_at(h, self.sample.points(at)) for h in self._h])

    def extrapolates(self) -> Indices:
        each = [LocalModel(self.cache, h, LINE).extrapolates() for h in dict.fromkeys(self._h)]
        return np.unique(np.concatenate(each))

    def _ends(self, k: int, z: float) -> list[QuantileCurve]:
        """Return the curves at τ ∓ z standard errors of the share of rows below the k-th level."""
        level, curve, exceedances = self.levels[k], self._curves[k], exceedances_of(self.cache)
        nodes = nodes_for(self.cache, h := scaled_by(self._h[k], _UNDERSMOOTHING))
        of_shares = LocalModel(exceedances.of(curve, level), h, LINE)
        errors = np.nan_to_num(standard_errors(of_shares, nodes, 0, "auto"), nan=1)
        # A binomial share is skewed, and comes in steps of one row (Cornish and Fisher).
        per_row = errors**2 / (level * (1 - level))
        skews = per_row * (1 - 2 * level) * (z * z - 1) / 6
        wanted = level + skews + np.outer([-1, 1], z * errors + per_row / 2)
        possible = wanted.clip(_OUTERMOST * level, 1 - _OUTERMOST * (1 - level))
        lower, upper = (curve_at_nodes(self.cache, nodes, h, each) for each in possible)
        # Past the last row, the quantiles go on rising with the level, as 1/density says.
        sparsities = exceedances.sparsities(curve, level, nodes) / self.sample.checked.y_scale
        beyond = (
            (np.ptp(self.sample.checked.y[:2]) > 0)
            * _TAIL_GROWTH
            * sparsities
            * (wanted - possible).clip(-0.5, 0.5)
        )
        return [
            end._replace(heights=end.heights + more)
            for end, more in zip((lower, upper), beyond, strict=True)
        ]

    def interval(self, at: At, level: float) -> tuple[OutFloats, OutFloats]:
        """Return the ends of pointwise intervals, which always hold the curves.

        A quantile of counts is a count, so where y has few values the ends are rounded out to them.
        """
        z, curves = NormalDist().inv_cdf((1 + level) / 2), self.predict(at, 0)
        ends = zip(*(self._ends(k, z) for k in range(len(self.levels))), strict=True)
        lower, upper = (self._uncrossed([*each], at) for each in ends)
        if len(values := exceedances_of(self.cache).few_values):
            lower, upper = _rounded_down(lower, values), -_rounded_down(-upper, -values[::-1])
        return np.minimum(lower, curves, out=lower), np.maximum(upper, curves, out=upper)
