"""Tables of x in d columns, of about unit size, each awkward in its own way."""

import numpy as np


def _with_last(column):
    """Uniform columns, and a last one made from the first."""

    def design(rng, n, d):
        x = rng.random((n, d))
        x[:, -1] = column(rng, x[:, 0])
        return x

    return design


def _clusters(rng, n, d):
    x = rng.random((6, d))[rng.integers(6, size=n)] + 1e-6 * rng.normal(size=(n, d))
    return np.where(rng.random((n, 1)) < 0.03, rng.random((n, d)), x)


def _lattice(rng, n, d):
    side = max(round((0.7 * n) ** (1 / d)), 2)
    return rng.integers(side, size=(n, d)) * (1 / side) + 0.1


def _circle(rng, n, d):
    x, angle = rng.random((n, d)), rng.uniform(0, 2 * np.pi, n)
    x[:, 0], x[:, 1] = np.cos(angle) / 2, np.sin(angle) / 2
    return x


DESIGNS = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "normal": lambda rng, n, d: rng.normal(0, 0.15, (n, d)),
    "Cauchy": lambda rng, n, d: 0.05 * rng.standard_cauchy((n, d)),
    "lognormal": lambda rng, n, d: 0.1 * rng.lognormal(size=(n, d)),
    "offset": lambda rng, n, d: 1.7e9 + rng.random((n, d)),
    "outlier": lambda rng, n, d: np.vstack([rng.random((n - 1, d)), np.full(d, 1e9)]),
    "clusters": _clusters,
    "lattice": _lattice,
    "circle": _circle,
    "few values": lambda rng, n, d: rng.random((4, d))[rng.integers(4, size=n)],
    "constant column": _with_last(lambda rng, x: 7.3),
    "repeated column": _with_last(lambda rng, x: x),
    "collinear column": _with_last(lambda rng, x: 32 - 1.8 * x),
    "nearly collinear": _with_last(lambda rng, x: x + 1e-5 * rng.normal(size=len(x))),
    "narrow column": _with_last(lambda rng, x: 1e-4 * rng.random(len(x))),
    "dummy column": _with_last(lambda rng, x: rng.integers(2, size=len(x))),
}


def column_case(design, n, d, seed=0):
    rng = np.random.default_rng([list(DESIGNS).index(design), n, d, seed])
    weights = np.ones(n), rng.lognormal(size=n), 10 ** rng.uniform(-8, 8, n)
    return rng, DESIGNS[design](rng, n, d), rng.normal(size=n), weights[rng.integers(3)]
