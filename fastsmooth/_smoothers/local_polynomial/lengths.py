"""What the spacing of x says about the bandwidths and the widening that are worth trying."""

import math

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import ColumnScales, Scale
from fastsmooth._core.spacing import Spacing
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth.kernels import Kernel

_MOST_NEIGHBORS = 10  # The automatic fit widens to this many distinct x, or to a tenth of them.
_LEAST_FILLED = 0.75  # The data counts as a lattice only if it has this share of the points of one.
# With a standard deviation of this many ranges of x, the fit is all but one global polynomial.
_SMOOTHEST = 4
_FLATTEST = 1e3  # Far beyond this times the smoothest h, a column would count as having no spread.
_APART = 10  # The values of a dummy share no window if they are this many deviations apart.


def _spacings(cache: SampleCache) -> list[Spacing]:
    columns = [cache.sites.distinct] if cache.sample.columns == 1 else cache.cloud.distinct_values
    return [*map(Spacing, columns)]


def usual_neighbors(cache: SampleCache) -> int:
    """Return the automatic fit's `min_neighbors`. It is 1 on a lattice, where more clips peaks."""
    m, spacings = len(cache.sites.distinct), _spacings(cache)
    k = min(max(m // 10, 1), _MOST_NEIGHBORS)
    is_full = m / _LEAST_FILLED >= math.prod(spacing.count for spacing in spacings)
    return 1 if is_full and all(spacing.is_even(k) for spacing in spacings) else k


def _within_limits(h: float) -> float:
    return min(max(h, SMALLEST_H), LARGEST_H)


def _bandwidths(kernel: Kernel, *deviations: float) -> list[float]:
    """Return the bandwidths at which the kernel has these standard deviations."""
    per_deviation = 1 / math.sqrt(kernel.mu2)
    return [_within_limits(per_deviation * deviation) for deviation in deviations]


def bandwidth_scale(cache: SampleCache, kernel: Kernel) -> Scale:
    """Return where to search. In several columns, a smoothness is a multiple of their spreads."""
    if cache.sample.columns > 1:
        return Scale(SMALLEST_H, 0.5, LARGEST_H, limits=(SMALLEST_H, LARGEST_H))
    [x] = _spacings(cache)
    typical = x.spread * x.count**-0.2 / 2  # The best h shrinks as the fifth root of the count.
    low, middle, high = _bandwidths(kernel, x.median_gap / 8, typical, _SMOOTHEST * x.range)
    return Scale(low, middle, high, limits=(SMALLEST_H, LARGEST_H))


def column_scales(cache: SampleCache, kernel: Kernel) -> ColumnScales:
    def of_column(x: Spacing) -> list[float]:
        if x.count == 1:  # There is nothing to search.
            return _bandwidths(kernel, x.range) * 3
        return _bandwidths(kernel, x.median_gap / _APART, x.spread, _SMOOTHEST * x.range)

    return ColumnScales(*np.transpose([*map(of_column, _spacings(cache))]))


def in_proportion(cache: SampleCache, kernel: Kernel, share: float) -> tuple[float, ...]:
    """Return the bandwidths that are this share of the columns' spreads."""
    _, spreads, smoothest = np.array(column_scales(cache, kernel)[:3]).tolist()
    pairs = zip(spreads, smoothest, strict=True)
    return tuple(_within_limits(min(share * spread, _FLATTEST * most)) for spread, most in pairs)
