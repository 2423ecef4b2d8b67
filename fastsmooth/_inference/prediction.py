"""How a new row scatters about a fit: a local size of the errors, times their common shape."""

import math

import numpy as np

from fastsmooth._core.design import Spacing
from fastsmooth._core.sample import Data
from fastsmooth._engine.runtime import Flags, Floats, OutFloats
from fastsmooth._smoothers.neighbors.public import NearestNeighbors
lazy from fastsmooth._api.fit import Fit

# The size is a mean over this many times √n rows, and so has an error of 8% at n = 500. In several
# columns each point's cost grows with that count, so it has a limit.
_PER_ROOT, _MOST_IN_COLUMNS = 4, 100


def _sizes(data: Data, points: Floats, known: Flags, errors: Floats) -> tuple[Floats, Floats]:
    """The mean of the known |errors| nearest each point, and nearest each row but for its own."""
    k, x = min(round(_PER_ROOT * math.sqrt(known.sum())), int(known.sum()) - 1), data.x
    are_rows = points is x
    if data.columns > 1:
        spreads = np.array([Spacing(own).spread for own in data.cloud().columns])
        k, x, points = min(k, _MOST_IN_COLUMNS), x / spreads, points / spreads
    own = np.where(known, np.abs(errors), math.nan)
    means = NearestNeighbors(k)._fit(Data(x, own, None))
    others = (own - means._loo_residuals)[known]
    at_points = means._fitted if are_rows else means.predict(points)
    return at_points, np.where(others > 0, others, own[known] / k)


def offsets_at(fit: Fit, points: Floats, level: float, local: bool) -> OutFloats:
    """From the fit to the lower ends of the intervals, and to the upper."""
    errors = fit._loo_residuals
    known = fit._data.usable_among(np.isfinite(errors))
    if len(shapes := errors[known]) < 2:
        return np.full((2, 1), math.nan)
    sizes, at_rows = _sizes(fit._data, points, known, errors) if local else (1.0, 1.0)
    np.divide(shapes, at_rows, out=shapes, where=at_rows > 0)
    tails = [(1 - level) / 2], [(1 + level) / 2]
    with np.errstate(over="ignore"):
        return np.asarray(np.quantile(shapes, tails, method="weibull") * sizes)  # rank p(n + 1)
