"""How a new row scatters about a fit: a local size of the residuals, times their common shape."""

import math

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.sample import read_sample
from fastsmooth._core.spacing import Spacing
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats
from fastsmooth._io.presentation import At
from fastsmooth._models.nearest import nearest_model

# The size is a mean over this many times √n rows, and so has an error of 8% at n = 500. In several
# columns each point's cost grows with that count, so it has a limit.
_PER_ROOT, _MOST_IN_COLUMNS = 4, 100


def _local_sizes(model: Model, residuals: Floats, at: At, known: Flags) -> tuple[Floats, Floats]:
    """Return the mean |loo residual| of the known rows nearest each point, and each known row.

    A row's own residual is left out of its mean, so that their ratio is like that of a new row.
    """
    x, count = model.sample.x, int(known.sum())
    k = min(round(_PER_ROOT * math.sqrt(count)), count - 1)
    if model.sample.columns > 1:
        spreads = np.array([Spacing(column).spread for column in model.cache.cloud.distinct_values])
        k, x = min(k, _MOST_IN_COLUMNS), x / spreads
        at = None if at is None else read_only(at / spreads)
    sizes = np.where(known, np.abs(residuals), math.nan)
    means = nearest_model(SampleCache(read_sample(x, sizes)), k)
    of_others = (sizes - means.loo_residuals)[known]
    at_points = means.fitted if at is None else means.predict(at, 0)
    return at_points, np.where(of_others > 0, of_others, sizes[known] / k)


def prediction_offsets(
    model: Model, residuals: Floats, at: At, level: float, is_local: bool
) -> OutFloats:
    """Return what to add to the curve for the lower ends of the intervals, and for the upper."""
    known = model.sample.usable_among(np.isfinite(residuals))
    if len(shapes := residuals[known]) < 2:
        return np.full((2, 1), math.nan)
    at_points, at_rows = _local_sizes(model, residuals, at, known) if is_local else (1.0, 1.0)
    np.divide(shapes, at_rows, out=shapes, where=at_rows > 0)
    tails = [(1 - level) / 2], [(1 + level) / 2]
    with np.errstate(over="ignore"):
        # Weibull's quantile has the rank p(n + 1), which a new row falls below with probability p.
        return np.asarray(np.quantile(shapes, tails, method="weibull") * at_points)
