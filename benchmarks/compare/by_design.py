"""The Gaussian `loclin` on skewed, clustered and real x, with h on the scale of most rows."""

from functools import cache, partial
from typing import NamedTuple
from unittest import mock

import dask.threaded
import numpy as np

import fastsmooth as fs
from benchmarks.compare.beside_peers import Timing, beside_peer, peer_cell
from benchmarks.compare.pages import duration, table
from benchmarks.compare.studies import unit_call
from benchmarks.designs import MILLION, REAL_DESIGNS, Sample
from benchmarks.measure import interleaved, peak_bytes
from benchmarks.workloads import WORKLOADS

_DESIGNS = (
    *("uniform", "normal", "lognormal", "Cauchy", "Pareto"),
    *("10 clusters", "far outlier", "mass at zero", *REAL_DESIGNS),
)
_ROWS, _FRACTIONS, _MOST_PASSES = MILLION, (0.01, 0.03, 0.1, 0.3), 5
_TARGETS = {
    "loclin, in P": 0.12,
    "100 candidates, in P": 1,
    "varying h, in P": 0.25,
    "peak, in arrays of n": 1.2,
    "growth": 11,
}

# With one seed, the clusters lie in the same places at each size.
_sample = partial(Sample, central=True, seed=0)


class _Figures(NamedTuple):
    times: tuple  # of the slowest loclin, the search, and the fit with a varying h
    p: float
    arrays: float
    growth: float
    beside_peer: Timing


def _fits(data):
    return [partial(fs.loclin, data.x, data.y, part * data.range) for part in _FRACTIONS]


@cache
def _measured(design):
    data = _sample(design, _ROWS)
    small, large = _fits(data), _fits(_sample(design, 10 * _ROWS))
    search = partial(fs.select_bandwidth, data.x, data.y, np.geomspace(0.01, 0.3, 100) * data.range)
    varying = partial(WORKLOADS["loclin, varying h"].call, fs, data)
    p, *fits, searching, varied = interleaved(unit_call(), *small, search, varying, rounds=7)
    at_small, at_large = interleaved(*small, *large, rounds=3).reshape(2, -1).max(axis=1)
    arrays = max(map(peak_bytes, large)) / (8 * 10 * _ROWS)
    times = max(fits), searching, varied
    return _Figures(times, p, arrays, at_large / at_small, beside_peer("loclin", data))


def _against(figure, target):
    return f"{figure:.3g}" if figure <= target else f"{figure:.3g}, missed"


def design_targets():
    """A million shuffled rows, where c is the width of the central 98% of x.

    loclin is the slowest of h = 1%, 3%, 10% and 30% of c, and the candidates span the same range.
    The peak is the worst of those four at ten million rows, beyond the inputs. Growth is their
    slowest time at ten million rows over that at a million.
    """

    def row(design):
        times, p, arrays, growth, _ = _measured(design)
        figures = *(time / p for time in times), arrays, growth
        return design, *map(_against, figures, _TARGETS.values(), strict=True)

    return table(["design", *_TARGETS], [*map(row, _DESIGNS), ("target", *_TARGETS.values())])


def design_passes():
    """The passes of `select_bandwidth` with no grid, over a million rows in four Dask chunks."""

    def row(design):
        with dask.config.set(scheduler=(get := mock.Mock(wraps=dask.threaded.get))):
            fs.select_bandwidth(*_sample(design, _ROWS).chunks)
        return design, _against(get.call_count, _MOST_PASSES), _MOST_PASSES

    return table(["design", "passes", "target"], map(row, ("lognormal", "Cauchy", "10 clusters")))


def design_times():
    """The same calls, beside the peer on the same rows with h = 1% of c."""

    def row(design):
        figures = _measured(design)
        fit, search, varying = map(duration, figures.times)
        return design, fit, peer_cell(figures.beside_peer), varying, search

    header = "x", "`loclin`", "KernSmooth", "`loclin`, varying h", "`select_bandwidth`"
    return table(header, map(row, _DESIGNS))
