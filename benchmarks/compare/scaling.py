"""How the main job's time grows with n, beside the peers and the naive reference."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import fastsmooth as fs
from benchmarks.compare.pages import Picture, duration, number, table
from benchmarks.designs import MILLION, sample
from benchmarks.measure import interleaved
from benchmarks.workloads import EXACT_PEERS, WORKLOADS

_MAIN = WORKLOADS["loclin"]
_QUADRATIC = {**EXACT_PEERS, "fastsmooth.reference": partial(_MAIN.call, fs.reference)}
_METHODS = {"fastsmooth": partial(_MAIN.call, fs), _MAIN.peer_name: _MAIN.peer, **_QUADRATIC}
_MOST_QUADRATIC_ROWS = 10**4  # seconds for a call


def _times(methods, n):
    data = sample("uniform", n)
    calls = (partial(method, data) for method in methods.values())
    return dict(zip(methods, interleaved(*calls, rounds=3), strict=True))


def exact_methods():
    """Gaussian `loclin` on 10,000 rows. Errors are against the reference."""
    data, times = sample("uniform", _MOST_QUADRATIC_ROWS), _times(_METHODS, _MOST_QUADRATIC_ROWS)
    expected = _MAIN.call(fs.reference, data)
    rows = (
        (
            name,
            duration(times[name]),
            number(times[name] / times["fastsmooth"]),
            f"{np.abs(method(data) - expected).max():.0e}",
        )
        for name, method in _METHODS.items()
    )
    return table(["method", "time", "times fastsmooth's", "greatest error"], rows)


def time_against_n():
    """The plot of time against n, which is saved only with the docs."""
    linear = {
        "fastsmooth": _METHODS["fastsmooth"],
        "fastsmooth, Epanechnikov": partial(WORKLOADS["loclin, epanechnikov"].call, fs),
        f"{_MAIN.peer_name} (approximate)": _MAIN.peer,
        "x + y in NumPy": lambda d: d.x + d.y,
    }
    figure = Figure(figsize=(7.5, 4.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    for methods, most in (linear, 10 * MILLION), (_QUADRATIC, _MOST_QUADRATIC_ROWS):
        sizes = [n for n in np.geomspace(100, 1e7, 11).round().astype(int).tolist() if n <= most]
        times = [_times(methods, n) for n in sizes]
        for name in methods:
            style = "o-" if name.startswith("fastsmooth") and methods is linear else ".--"
            axes.loglog(sizes, [at_n[name] for at_n in times], style, label=name)
    axes.set(xlabel="n", ylabel="seconds", title="Local linear fit at every row, shuffled x")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return Picture(figure, "time_against_n.png", "Time against n, on logarithmic axes")
