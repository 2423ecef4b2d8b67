"""Simulate how often nominal 95% intervals cover, and write the tables into the docs.

This takes about 15 minutes on two cores. It is seeded, so any machine gives the same figures.
"""

import itertools

import joblib
import numpy as np

import fastsmooth as fs
from benchmarks.designs import CURVES, DEPENDENT_NOISES, in_clusters
lazy from benchmarks.compare import pages

# Each draws the noise at x.
NOISES = {
    "equal": lambda rng, x: rng.normal(0, 0.3, len(x)),
    "unequal": lambda rng, x: rng.normal(0, 0.1 + 0.5 * x),
    "heavy tails": lambda rng, x: 0.2 * rng.standard_t(3, len(x)),
}
TARGETS = {"pointwise": (0.93, 0.97), "simultaneous": (0.91, 0.99), "prediction": (0.93, 0.97)}

_POINTS = 400
_RUNS = {500: 400, 100_000: 100}  # by the number of rows
_SMOOTH = [name for name in CURVES if name != "chirp"]  # whose slope is infinite at the ends
_OTHERS = {
    "`LocalPolynomial(degree=0)`": fs.LocalPolynomial(degree=0),
    "`LocalPolynomial(degree=2)`": fs.LocalPolynomial(degree=2),
    '`LocalPolynomial(kernel="epanechnikov")`': fs.LocalPolynomial(kernel="epanechnikov"),
    "`Lowess(None)`": fs.Lowess(None),
    "`Lowess(0.2)`": fs.Lowess(0.2),
    "`Spline()`": fs.Spline(),
    "`NearestNeighbors()`": fs.NearestNeighbors(),
    "`Regressogram()`": fs.Regressogram(),
}
_ON_SERIES = {
    "automatic": fs.LocalPolynomial(),
    "h = 0.03": fs.LocalPolynomial(0.03),
    "LOWESS": fs.Lowess(None),
    "spline": fs.Spline(),
    "k-NN": fs.NearestNeighbors(),
}
_CLUSTERS = {
    "200 clusters of 12, each near one x": (200, 12, 0.03),
    "200 clusters of 12, each across x": (200, 12, 9),
    "8 clusters of 100, each across x": (8, 100, 9),
}


def coverage(smoother, curve, noise, n, runs, kinds=tuple(TARGETS), **options):
    """By kind: the share of the points that it covers, or of the runs that it covers whole."""
    covered = {kind: [] for kind in kinds}
    for seed in range(runs):
        rng = np.random.default_rng([n, seed])
        x = rng.random(n)
        fit = smoother.fit(x, curve(x) + noise(rng, x))
        at = np.linspace(x.min(), x.max(), _POINTS)
        for kind in kinds:
            lower, upper = fit.interval(at, kind=kind, **options)
            truth = curve(at) + (noise(rng, at) if kind == "prediction" else 0)
            inside = (lower <= truth) & (truth <= upper)
            covered[kind].append(inside.all() if kind == "simultaneous" else inside.mean())
    return {kind: np.mean(shares) for kind, shares in covered.items()}


def cluster_coverage(smoother, count, size, spread, runs):
    at, shares = np.linspace(0.01, 0.99, _POINTS), []
    for seed in range(runs):
        x, y, labels = in_clusters(np.random.default_rng([count, seed]), count, size, spread)
        lower, upper = smoother.fit(x, y, cluster=labels).interval(at)
        shares.append(
            np.mean((lower <= CURVES["one wave"](at)) & (CURVES["one wave"](at) <= upper))
        )
    return np.mean(shares)


def _percent(share, low=0, high=1):
    return f"{share:.1%}{'' if low <= share <= high else ', missed'}"


def _automatic_row(n, noise, curve):
    case = fs.LocalPolynomial(), CURVES[curve], NOISES[noise], n
    found = coverage(*case, _RUNS[n])
    plain = coverage(*case, _RUNS[n] // 4, ["pointwise"], bias_correction=False)["pointwise"]
    shares = (_percent(found[kind], *target) for kind, target in TARGETS.items())
    return f"{n:,}", noise, curve, *shares, _percent(plain)


def _chirp_row():
    found = coverage(fs.LocalPolynomial(), CURVES["chirp"], NOISES["unequal"], 100_000, 100)
    return "`LocalPolynomial()`, chirp, n = 100,000", "unequal", *map(_percent, found.values())


def _other_row(name, noise):
    is_stepped = isinstance(_OTHERS[name], (fs.NearestNeighbors, fs.Regressogram))
    kinds = [kind for kind in TARGETS if not (is_stepped and kind == "simultaneous")]
    found = coverage(_OTHERS[name], CURVES["one wave"], NOISES[noise], 500, 200, kinds)
    return name, noise, *(_percent(found[kind]) if kind in found else "" for kind in TARGETS)


def _dependent_row(name):
    def share(smoother):
        if name in _CLUSTERS:
            return cluster_coverage(smoother, *_CLUSTERS[name], 100)
        case = CURVES["one wave"], DEPENDENT_NOISES[name], 2000, 100
        return coverage(smoother, *case, ["pointwise"])["pointwise"]

    return name, *(_percent(share(smoother)) for smoother in _ON_SERIES.values())


def _rows(row, *choices):
    """Make a row for each combination of the choices, on every core."""
    return joblib.Parallel(-1)(itertools.starmap(joblib.delayed(row), itertools.product(*choices)))


def main():
    header = "n", "noise", "curve", *TARGETS, "pointwise, uncorrected"
    blocks = {
        "coverage": pages.table(header, _rows(_automatic_row, _RUNS, NOISES, _SMOOTH)),
        "other_coverage": pages.table(
            ["smoother", "noise", *TARGETS],
            [_chirp_row(), *_rows(_other_row, _OTHERS, ("equal", "unequal"))],
        ),
        "dependent_coverage": pages.table(
            ["noise", *_ON_SERIES], _rows(_dependent_row, DEPENDENT_NOISES | _CLUSTERS)
        ),
    }
    print(*blocks.values(), sep="\n\n")
    pages.write(blocks, [pages.ROOT / "docs" / "uncertainty.md"])


if __name__ == "__main__":
    main()
