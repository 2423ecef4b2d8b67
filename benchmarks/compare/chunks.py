"""A billion rows on two small workers, beside passes that only sum the columns."""

from functools import cache, partial
from unittest import mock

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client
from distributed.diagnostics import MemorySampler

import fastsmooth as fs
from benchmarks.compare.pages import duration, table
from benchmarks.measure import seconds

_ROWS, _CHUNK, _TARGET = 10**9, 10**7, 2


def _cheapest(draw):
    return (x := draw("random")), x + draw("random")


def _noisy_sine(kind, draw):
    return (x := draw(kind)), da.sin(9 * x) + draw("standard_normal")


# x and y, and the range that is searched and drawn.
_CASES = {
    "uniform x; y = x + uniform noise": (_cheapest, 0, 1),
    "uniform x; a sine with normal noise": (partial(_noisy_sine, "random"), 0, 1),
    "normal x; the same": (partial(_noisy_sine, "standard_normal"), -6, 6),
}


def _measure(client, make, low, high, rows):
    rng = da.random.default_rng(0)
    x, y = make(lambda kind: getattr(rng, kind)(size=rows, chunks=_CHUNK))

    def job():
        h = fs.select_bandwidth(x, y, (high - low) * np.geomspace(0.001, 0.1, 50))
        return fs.loclin(x, y, h, at=np.linspace(low, high, 1000))

    before = seconds(summing := partial(dask.compute, x.sum(), y.sum()))
    get, memory = mock.Mock(wraps=client.get), MemorySampler()
    with dask.config.set(scheduler=get), memory.sample("job", client=client):
        time = seconds(job)
    one_pass = (before + seconds(summing)) / 2
    return time, get.call_count, one_pass, max(size for _, size in memory.samples["job"])


@cache
def _measured():
    """For each case: the time, the passes, the time of a pass that only sums, and the peak."""
    options = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
    results = {}
    with Client(n_workers=2, host="127.0.0.1", **options) as client:
        for name, case in _CASES.items():
            _measure(client, *case, 4 * _CHUNK)  # to compile
            results[name] = _measure(client, *case, _ROWS)
    return results


def dask_targets():
    """A search and a fit on a billion rows, over the time of as many passes that only sum."""

    def row(name, time, passes, one_pass, _):
        ratio = time / (passes * one_pass)
        return name, f"{ratio:.2f}", _TARGET if ratio <= _TARGET else f"{_TARGET}, missed"

    rows = (row(name, *figures) for name, figures in _measured().items())
    return table(["data", "ratio", "target"], rows)


def dask_times():
    """A search and a fit on a billion rows, on two workers."""
    rows = (
        (name, duration(time), passes, duration(one_pass), f"{peak / 1e9:.1f} GB")
        for name, (time, passes, one_pass, peak) in _measured().items()
    )
    return table(["data", "time", "passes", "a pass that only sums", "peak of both workers"], rows)
