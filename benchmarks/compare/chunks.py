"""A billion rows on two small workers, beside passes that only sum the columns."""

from functools import partial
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


def _row(client, name, case):
    _measure(client, *case, 4 * _CHUNK)  # to compile
    time, passes, one_pass, peak = _measure(client, *case, _ROWS)
    ratio = time / (passes * one_pass)
    wanted = _TARGET if ratio <= _TARGET else f"{_TARGET}, missed"
    figures = duration(time), passes, duration(one_pass), f"{ratio:.2f}", wanted
    return name, *figures, f"{peak / 1e9:.1f} GB"


def beyond_memory():
    options = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
    with Client(n_workers=2, host="127.0.0.1", **options) as client:
        rows = [_row(client, *case) for case in _CASES.items()]
    header = "data", "time", "passes", "a pass that only sums", "ratio", "target"
    return table([*header, "peak of both workers"], rows)
