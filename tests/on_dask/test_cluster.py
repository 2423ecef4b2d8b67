"""On worker processes, which share no memory with the client and may die."""

import os
import threading

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster

import fastsmooth as fs

N, CHUNK = 1_200_000, 200_000  # a chunk is large enough for a call in memory to use the pool
GRID, AT = np.geomspace(0.01, 1, 8), np.linspace(-9, 9, 200)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as connection,
    ):
        yield connection


def rows():
    rng = da.random.default_rng(0)
    x = rng.standard_normal(N, chunks=CHUNK)
    return x, da.sin(3 * x) + rng.standard_normal(N, chunks=CHUNK)


def answers(x, y):
    h = fs.select_bandwidth(x, y, GRID, criterion="loocv")
    fit, bins = fs.LocalPolynomial(h).fit(x, y), fs.Regressogram(500).fit(x, y)
    return h.scores, fit.predict(AT), fit.fitted, fit.loo_residuals, bins.fitted, bins.loocv


def assert_close(found, expected):
    for answer, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(answer, other, 1e-8, 1e-8)


def _pool_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("fastsmooth")]


def _die_once(block, counter, fatal, block_id=None):
    """End this worker at the `fatal` reading of the fourth chunk."""
    if block_id == (3,):
        with counter.open("a") as file:
            file.write(f"{os.getpid()}\n")
        if len(counter.read_text().split()) == fatal:
            os._exit(1)
    return block


def test_workers_match_memory_on_one_thread_each_and_survive_a_death(client, tmp_path):
    """One test, so that a parallel run starts one cluster."""
    x, y = rows()
    held = x.compute(), y.compute()
    assert_close(answers(x, y), answers(*held))
    assert [*client.run(_pool_threads).values()] == [[], []]

    counter = tmp_path / "readings"
    doomed = x.map_blocks(_die_once, counter, 2, meta=np.empty(0))  # in the pass that sums cells
    found = fs.loclin(doomed, y, 0.05)
    assert_close([found], [fs.loclin(*held, 0.05)])
    _, victim, *later = counter.read_text().split()
    assert later
    assert victim not in later
