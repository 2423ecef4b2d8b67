"""Several columns at full size, where a call takes up to seconds."""

from functools import cache, partial

import numpy as np

import fastsmooth as fs
from benchmarks.compare.pages import duration, number, speed_up, table
from benchmarks.compare.studies import unit_call
from benchmarks.designs import MILLION, Sample
from benchmarks.measure import interleaved, peak_bytes, seconds
from benchmarks.workloads import WORKLOADS

# The most P for a workload with no peer, and otherwise the least multiple of its peer's speed.
_TARGETS = (
    ("loclin, 2 columns", MILLION, 6),
    ("loclin, 3 columns", MILLION, 60),
    ("loclin, 2 columns, no h", MILLION, 300),
    ("loclin, 5 columns", 10_000, 20),
    ("knn, 2 columns", MILLION, 3),
    ("regressogram, 2 columns", MILLION, 2),
)

# What takes the place of the last uniform column.
_LAST_COLUMNS = {
    "uniform": lambda rng, x: x[:, -1],
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "lognormal": lambda rng, x: rng.lognormal(size=len(x)),
    "constant": lambda rng, x: np.ones(len(x)),
    "collinear": lambda rng, x: 32 + 1.8 * x[:, 0],
    "0 or 1": lambda rng, x: x[:, -1].round(),
    "12 values": lambda rng, x: np.floor(12 * x[:, -1]),
}
_SHARES = {2: (0.003, 0.03, 0.3), 3: (0.01, 0.03, 0.3)}


@cache
def _measured(name, n):
    """Our time, that of the peer or else P, and our peak of memory."""
    workload, data = WORKLOADS[name], Sample("uniform", n)
    ours = partial(workload.call, fs, data)
    other = partial(workload.peer, data) if workload.peer else unit_call()
    return *interleaved(ours, other, rounds=3, budget=3.0), peak_bytes(ours)


def column_targets():
    """Several uniform columns. A target is the most P, or the least multiple of a peer's speed."""

    def row(name, n, target):
        workload, (time, beside, _) = WORKLOADS[name], _measured(name, n)
        if workload.peer:
            met, figure = beside / time >= target, f"{number(beside / time)}× {workload.peer_name}"
        else:
            met, figure = time / beside <= target, f"{number(time / beside)} P"
        wanted = f"{target}{'×' if workload.peer else ' P'}{'' if met else ', missed'}"
        return name, f"{n:,}", figure, wanted

    return table(["workload", "n", "measured", "target"], (row(*case) for case in _TARGETS))


def column_times():
    """Several uniform columns, with the peak of memory beyond the inputs."""

    def row(name, n):
        workload, (time, beside, peak) = WORKLOADS[name], _measured(name, n)
        versus = f"{speed_up(beside / time)} {workload.peer_name}" if workload.peer else ""
        return name, f"{n:,}", duration(time), versus, f"{peak / 1e6:,.0f} MB"

    header = "call", "rows", "time", "speed-up", "peak memory"
    return table(header, (row(name, n) for name, n, _ in _TARGETS))


def column_designs():
    """`loclin` on a million rows, as the last column varies. h is a share of each range."""

    def time(last, columns, share):
        rng = np.random.default_rng(0)
        x = rng.random((MILLION, columns))
        x[:, -1], y = last(rng, x), np.sin(9 * x[:, 0]) + rng.normal(size=MILLION)
        ranges = np.ptp(x, axis=0)
        return duration(seconds(partial(fs.loclin, x, y, share * np.where(ranges, ranges, 1))))

    cases = [(columns, share) for columns, shares in _SHARES.items() for share in shares]
    time(_LAST_COLUMNS["lognormal"], *cases[0])  # which compiles both methods
    rows = ((name, *(time(last, *case) for case in cases)) for name, last in _LAST_COLUMNS.items())
    return table(["last column", *(f"d = {d}, h = {100 * share:g}%" for d, share in cases)], rows)
