"""The criterion "auto" for a single bandwidth: the automatic fit's cost, averaged over x."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsmooth._engine.runtime import LANES, Floats, run
from fastsmooth._engine.tolerances import EQUAL_SCORES
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._selection.automatic.pilot import Pilot
from fastsmooth._selection.automatic.rungs import rungs_for

_SMOOTHEST = 4  # With a deviation of this many ranges of x, the fit is all but one polynomial.
LIGHT_TAILS = 1e6  # With heavier ones, one parameter for all x would ignore a narrow peak.
_ZOOMS = 3  # Each narrows the step between candidates, from 41% to 0.4% in all.
_SHOWN = math.sqrt(2) ** np.arange(-6, 7)  # A search reports these multiples of the best.


class PooledJudge:
    """A `Judge` of bandwidths, for a kernel with this standard deviation in units of h."""

    def __init__(self, pilot: Pilot, deviation: float, degree: int) -> None:
        self._pilot, self._degree = pilot.for_one_parameter(), degree
        self._per_h = deviation * pilot.bundles.x_scale

    def _mean_costs(self, rungs: Floats) -> Floats:
        pilot, rungs = self._pilot, rungs.clip(1e-100, 1e20)

        def of_span(span: slice) -> Any:
            costs = pilot.ladder(rungs[span], self._degree).costs(
                pilot.settled.variances, LIGHT_TAILS
            )
            return np.einsum("i,ik->k", pilot.says, costs)

        parts = [slice(k, k + LANES) for k in range(0, len(rungs), LANES)]
        return np.concatenate(
            [[], *(run(of_span, parts) if len(pilot.bundles) > 999 else map(of_span, parts))]
        )

    def scores(self, values: Sequence[float]) -> list[float]:
        with np.errstate(over="ignore"):
            return [*self._mean_costs(np.array(values) * self._per_h).tolist()]

    def candidates(self) -> list[float]:
        rungs = rungs_for(self._pilot.bundles.means.x, self._pilot.widest, _SMOOTHEST)
        top = rungs[-1]
        for _ in range(1 + _ZOOMS):
            costs = self._mean_costs(rungs)
            k = np.flatnonzero(costs <= costs.min() + EQUAL_SCORES)[-1]
            best, ends = rungs[k], rungs[[max(k - 1, 0), min(k + 1, len(rungs) - 1)]]
            rungs = np.geomspace(ends[0], ends[1], LANES)
        with np.errstate(over="ignore"):
            values = np.minimum(best * _SHOWN, top) / self._per_h
        return [*np.unique(values.clip(SMALLEST_H, LARGEST_H)).tolist()]
