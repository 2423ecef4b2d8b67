"""What the spacing of x says about the bandwidths and the widening that are worth trying."""

import math

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import ColumnScales, Scale
from fastsmooth._core.spacing import Spacing
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth.kernels import Kernel

_MOST_NEIGHBORS = 10  # in the automatic fit, and a tenth of the distinct x at most
_MOSTLY = 0.75  # of a lattice's points, which the data must have to count as one
_SMOOTHEST = 4  # standard deviations of the kernel, in ranges of x: all but one global polynomial
_FLATTEST = 1e3  # times the smoothest; far beyond it, a column would count as having no spread
_APART = 10  # standard deviations, at which the values of a dummy are clear of each other's windows


def _spacings(cache: SampleCache) -> list[Spacing]:
    columns = [cache.sites.distinct] if cache.sample.columns == 1 else cache.cloud.distinct_values
    return [*map(Spacing, columns)]


def usual_neighbors(cache: SampleCache) -> int:
    """On a lattice, more than one would clip real peaks."""
    m, spacings = len(cache.sites.distinct), _spacings(cache)
    k = min(max(m // 10, 1), _MOST_NEIGHBORS)
    is_full = m / _MOSTLY >= math.prod(own.count for own in spacings)
    return 1 if is_full and all(own.is_even(k) for own in spacings) else k


def _within_limits(h: float) -> float:
    return min(max(h, SMALLEST_H), LARGEST_H)


def _bandwidths(kernel: Kernel, *deviations: float) -> list[float]:
    per_deviation = 1 / math.sqrt(kernel.mu2)
    return [_within_limits(per_deviation * own) for own in deviations]


def bandwidth_scale(cache: SampleCache, kernel: Kernel) -> Scale:
    """For several columns, a smoothness is a multiple of their spreads."""
    if cache.sample.columns > 1:
        return Scale(SMALLEST_H, 0.5, LARGEST_H, limits=(SMALLEST_H, LARGEST_H))
    [own] = _spacings(cache)
    typical = own.spread * own.count**-0.2 / 2
    low, middle, high = _bandwidths(kernel, own.median_gap / 8, typical, _SMOOTHEST * own.range)
    return Scale(low, middle, high, limits=(SMALLEST_H, LARGEST_H))


def column_scales(cache: SampleCache, kernel: Kernel) -> ColumnScales:
    def of_column(own: Spacing) -> list[float]:
        if own.count == 1:  # there is nothing to search
            return _bandwidths(kernel, own.range) * 3
        return _bandwidths(kernel, own.median_gap / _APART, own.spread, _SMOOTHEST * own.range)

    return ColumnScales(*np.transpose([*map(of_column, _spacings(cache))]))


def in_proportion(cache: SampleCache, kernel: Kernel, share: float) -> tuple[float, ...]:
    """Bandwidths that are this share of the columns' spreads."""
    _, spreads, smoothest = np.array(column_scales(cache, kernel)[:3]).tolist()
    pairs = zip(spreads, smoothest, strict=True)
    return tuple(_within_limits(min(share * own, _FLATTEST * most)) for own, most in pairs)
