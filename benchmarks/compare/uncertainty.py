"""Standard errors, intervals and plots of a million rows, with the fit included."""

import fastsmooth as fs
from benchmarks.compare.pages import number, table
from benchmarks.compare.studies import unit_call
from benchmarks.designs import MILLION, Sample
from benchmarks.measure import interleaved
from benchmarks.workloads import drawn

_PARTS = {
    "`se`": lambda fit: fit.se(),
    "`interval`": lambda fit: fit.interval(),
    "prediction": lambda fit: fit.interval(kind="prediction"),
    "`plot`, drawn": drawn,
}


def _smoothers(h):
    local = fs.LocalPolynomial
    yield "Gaussian local linear", local(h), "0.5 P, 1 P"
    others = {
        "Gaussian, degree 2": local(h, 2),
        "Gaussian, h = 0.001%": local(h / 1000),
        "Epanechnikov": local(h, kernel="epanechnikov"),
        "tricube, degree 2": local(h, 2, "tricube"),
        "LOWESS, span 0.05": fs.Lowess(0.05),
        "LOWESS, span 2/3, degree 2": fs.Lowess(degree=2),
        "k-NN, k = 50": fs.NearestNeighbors(50),
        "regressogram, 100 bins": fs.Regressogram(100),
        "spline, 30 knots": fs.Spline(30),
    }
    yield from ((name, smoother, "20 P") for name, smoother in others.items())


def uncertainty():
    """At each of a million rows, with the fit included. The targets are for se and interval."""
    data, peer = Sample("uniform", MILLION), unit_call()

    def row(name, smoother, target):
        calls = (lambda part=part: part(smoother.fit(data.x, data.y)) for part in _PARTS.values())
        p, *times = interleaved(peer, *calls, rounds=3, budget=5.0)
        return name, *(f"{number(time / p)} P" for time in times), target

    return table(["smoother", *_PARTS, "target"], (row(*case) for case in _smoothers(data.h)))
