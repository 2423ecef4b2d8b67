"""How a new row scatters about a fit: a local size of the errors, times their common shape."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fastsmooth._design import Spacing
from fastsmooth._engine.compiled import Floats, OutFloats
from fastsmooth._inputs import Data
from fastsmooth._smoothers.neighbors import NearestNeighbors

if TYPE_CHECKING:
    from fastsmooth._fit import Fit

# The size is a mean over this many times √n rows, and so has an error of 8% at n = 500. In several
# columns each point's cost grows with that count, so it has a limit.
_PER_ROOT, _MOST_IN_COLUMNS = 4, 100


class Scatter:
    """From the errors of the fit without each row. The size is 1 unless it is `local`."""

    def __init__(self, fit: "Fit", local: bool) -> None:
        data, errors = fit._data, fit.loo_residuals.reshape(-1)
        known = data.usable_among(np.isfinite(errors))
        self._shapes, self._sizes, self._units = errors[known], None, np.ones(data.columns)
        if not local or len(self._shapes) < 2:
            return
        k = min(round(_PER_ROOT * math.sqrt(len(self._shapes))), len(self._shapes) - 1)
        if data.columns > 1:
            k = min(k, _MOST_IN_COLUMNS)
            self._units = np.array([Spacing(own).spread for own in data.cloud().columns])
        sizes = Data(data.x / self._units, np.where(known, np.abs(errors), math.nan), None)
        self._sizes = NearestNeighbors(k)._fit(sizes)
        # As for a new row, its own error has no part in its size, unless it alone is not 0.
        others = np.abs(self._shapes) - self._sizes.loo_residuals[known]
        others = np.where(others > 0, others, np.abs(self._shapes) / k)
        np.divide(self._shapes, others, out=self._shapes, where=others > 0)

    def offsets(self, points: Floats, level: float) -> OutFloats:
        """From the fit to the lower ends of the intervals, and to the upper."""
        tails = [(1 - level) / 2], [(1 + level) / 2]
        if not len(self._shapes):
            return np.full((2, 1), math.nan)
        quantiles = np.quantile(self._shapes, tails, method="weibull")  # at rank p(n + 1)
        sizes = self._sizes.predict(points / self._units) if self._sizes else 1.0
        return np.asarray(quantiles * sizes)
