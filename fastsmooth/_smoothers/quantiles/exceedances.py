"""Whether each row lies above a quantile curve, which is all that moves the curve near it.

That is a y of 0 and 1, whose mean should be 1 − τ. It rises with the true quantile by the density
of y there. So the choice of h and the standard errors are those of a working response.
"""

import itertools
import math
import statistics
from functools import cached_property

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.families import BINOMIAL
from fastsmooth._engine.arrays import interpolate
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._engine.windows import kth_distances
from fastsmooth._selection.automatic.counts import even_rows
from fastsmooth._selection.automatic.pilot import Pilot, pilot_of, with_other_y
from fastsmooth._selection.automatic.working import Working, working_pilot
from fastsmooth._smoothers.quantiles.curves import QuantileCurve

_RANKS = 256  # The ranks of y are interpolated between this many.
# The density is measured in blocks of x that have this many rows beyond the curve, up to this many.
_BEYOND, _MOST_BLOCKS = 15, 48
_BRACKET = 0.5  # It is taken between levels that differ from τ by this share of τ or of 1 − τ.
_EXPECTED, _REACH = 3, 1.5  # That is this many rows, within this many h.
_SPARSE = 3  # Rows are sparse where that h is this many times its median.
_ROWS_PER_VALUE = 4
_LEAST_SPARSITY = 1e-3  # Where y is tied, 1/density is at least this share of its mean.


class Exceedances:
    """What the levels of one sample share."""

    def __init__(self, cache: SampleCache) -> None:
        self._cache, self._y_scale = cache, cache.sample.checked.y_scale

    def _with_y(self, y: Floats) -> SampleCache:
        return SampleCache(self._cache.sample.with_y(read_only(y)), like=self._cache)

    @cached_property
    def _sorted_y(self) -> Floats:
        return np.sort(self._cache.sites.members.y)

    @cached_property
    def _step(self) -> float:
        """The least gap between two y. Counts are judged as if each were spread over it."""
        gaps = np.diff(self._sorted_y)
        return float(gaps.min(where=gaps > 0, initial=gaps.max(initial=0))) or 1.0

    @cached_property
    def few_values(self) -> Floats:
        """The distinct y in the caller's units if they are mostly tied, and otherwise none."""
        values = np.unique(self._sorted_y) / self._y_scale
        return values if _ROWS_PER_VALUE * len(values) <= len(self._sorted_y) else values[:0]

    @cached_property
    def of_ranks(self) -> Pilot:
        """The pilot of the ranks of y, which no heavy tail misleads."""
        y, given = self._sorted_y, self._cache.sample.rows.y
        knots = np.unique(y[np.linspace(0, len(y) - 1, _RANKS).astype(int)])
        ranks = (y.searchsorted(knots) + y.searchsorted(knots, "right")) / (2 * len(y))
        with np.errstate(over="ignore"):
            points = (given * self._y_scale).clip(y[0], y[-1])
        interpolate(points, knots, ranks, out := np.empty(len(given)))
        return pilot_of(self._with_y(np.where(given == given, out, np.nan)))

    def first_bandwidths(self, level: float) -> Floats:
        """Return the h of the ranks, widened as in normal noise (Yu and Jones 1998)."""
        normal = statistics.NormalDist()
        widening: float = (level * (1 - level) / normal.pdf(normal.inv_cdf(level)) ** 2) ** 0.2
        return widening * self.of_ranks.settled.of_line

    def floors(self, level: float) -> Floats:
        """Return the least h at each bundle that should reach a few rows beyond the curve.

        Where rows are dense and their ranks need a narrower h, it gives way until it reaches one.
        """
        bundles, tail = self.of_ranks.bundles, min(level, 1 - level)
        rows = even_rows(bundles)

        def reaching(count: float) -> Floats:
            k = math.ceil(min(count / self._cache.sample.n, 1) * len(rows))
            return kth_distances(rows, bundles.means.x, k) / _REACH

        floors = reaching(_EXPECTED / tail - 2)
        lowered = self.first_bandwidths(level).clip(reaching(1 / tail), floors)
        return np.where(floors <= _SPARSE * np.median(floors), lowered, floors)

    def sparsities(self, curve: QuantileCurve, level: float, points: Floats) -> OutFloats:
        """Return 1/density at sorted points, from the spread of residuals (Siddiqui 1960)."""
        (x, y, _), tail = self._cache.sites.members, min(level, 1 - level)
        count = min(max(int(len(x) * tail / _BEYOND), 1), _MOST_BLOCKS)
        bounds = np.unique([*x.searchsorted(x[len(x) * np.arange(count) // count]), len(x)])
        residuals, levels = (
            y - curve(x) * self._y_scale,
            level + _BRACKET * tail * np.array([-1, 1]),
        )
        blocks = itertools.pairwise(bounds)
        spreads = np.array([np.ptp(np.quantile(residuals[a:b], levels)) for a, b in blocks])
        sparsities = np.maximum(spreads / np.ptp(levels), self._step)
        logs = np.log(np.maximum(sparsities, _LEAST_SPARSITY * sparsities.mean()))
        middles = x[(bounds[:-1] + bounds[1:]) // 2]
        return np.asarray(np.exp(np.interp(points, middles, logs)))

    def of(self, curve: QuantileCurve, level: float) -> SampleCache:
        """Return the exceedances of this curve, with a `WorkingPilot` for their pilot."""
        sample = self._cache.sample
        with np.errstate(over="ignore", invalid="ignore"):
            above = (sample.rows.y - curve(sample.x)) * self._y_scale / self._step + 0.5
        cache = self._with_y(above.clip(0, 1, out=above))
        pilot = with_other_y(self.of_ranks, cache)
        bundles, ones = pilot.bundles, np.ones(len(pilot.bundles))
        x = read_only((bundles.means.x / bundles.x_scale).clip(bundles.lows, bundles.highs))
        sparsities, heights = self.sparsities(curve, level, x), curve(x) * self._y_scale
        centres = (heights - np.median(heights)) / sparsities.max()
        variances, slopes = level * (1 - level) * ones, sparsities.max() / sparsities
        working = Working(centres, (1 - level) * ones, variances, slopes)
        shares, floors = bundles.concentrations, self.floors(level)
        found = working_pilot(pilot, BINOMIAL, working, floors, [(shares, 0.0)], shares)
        cache.once(Pilot, lambda: found)
        return cache


def exceedances_of(cache: SampleCache) -> Exceedances:
    return cache.once(Exceedances, lambda: Exceedances(cache))
