"""What a search needs to know about the data before it tries any smoother."""

import math

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample, read_sample
from fastsmooth._core.spacing import picks_for_quantiles
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.runtime import Flags, is_present
from fastsmooth._engine.tolerances import NEGLIGIBLE_RESIDUAL, ROUNDING_OF_Y
from fastsmooth._engine.windows import sum_bends

ROWS_TO_SEARCH = 8000  # The automatic fit searches on this many where a fit's time is quadratic.


def thinned(cache: SampleCache, most: int) -> SampleCache:
    """Return at most that many rows of several columns, picked whatever their order or units."""
    sample = cache.sample
    if sample.n <= most:
        return cache
    rows = np.flatnonzero(sample.usable_among(np.ones(len(sample.x), np.bool_)))
    rows = rows[np.lexsort([sample.rows.y[rows], *sample.x[rows].T[:2]])]
    rows = rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
    weights = sample.rows.w[rows] if is_present(sample.rows.w) else None
    few = read_sample(sample.x[rows], sample.rows.y[rows], weights)
    return SampleCache(few if sample.clusters is None else few.in_clusters(sample.clusters[rows]))


def _is_mixed(sites: Sites) -> Flags:
    """Return whether y differs among the rows of each site."""
    y, starts = sites.members.y, sites.starts[:-1]
    return np.minimum.reduceat(y, starts) < np.maximum.reduceat(y, starts)


def copies_of(sites: Sites) -> int:
    """Return c if the whole data set was repeated c times, as the sites where y differs show."""
    mixed, y = _is_mixed(sites), sites.members.y
    starts, sizes = sites.starts[:-1][mixed], np.diff(sites.starts)[mixed]
    copies = int(np.gcd.reduce(sizes))
    for start, size in zip(starts, sizes, strict=True):
        if copies == 1:
            break
        counts = np.unique(y[start : start + size], return_counts=True)[1]
        copies = math.gcd(copies, int(np.gcd.reduce(counts)))
    return max(copies, 1)


def repeated_rows(sites: Sites) -> int:
    """Count the rows that are copies and so add no information.

    Those are all but one of the rows at an x where y never differs, and all but one of the
    `copies_of` each other row.
    """
    if len(sites.rows.x) == (n := len(sites.members.x)):
        return 0
    mixed = _is_mixed(sites)
    varied = int(np.diff(sites.starts)[mixed].sum()) // copies_of(sites)
    return n - int(np.count_nonzero(~mixed)) - varied


def noise_variance(sites: Sites) -> float:
    """Estimate the mse that the true curve would have, in the engine's units, without a fit.

    It adds the scatter within sites to the bends between them, which leave out four sites.
    """
    m = len(sites.rows.x)
    squares = float(sites.scatter.sum()) + sum_bends(sites.rows) * m / max(m - 4, 1)
    return squares / (float(sites.rows.w.sum()) or m)


def negligible_residual(sample: Sample) -> float:
    """Return the size, in the engine's units, below which a fit is as good as perfect.

    It comes from the central 90% of y, so that no one row decides it.
    """
    y = sample.usable_part(sample.rows.y)
    some = np.sort(y[picks_for_quantiles(len(y))]) * sample.checked.y_scale
    low, high = some.item(len(some) // 20), some.item(-1 - len(some) // 20)
    return ROUNDING_OF_Y * max(-low, high) + NEGLIGIBLE_RESIDUAL * (high - low)
