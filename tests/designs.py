"""Ways that x can be spread, from friendly to hostile. Each takes a generator and a size."""

import numpy as np


def clusters(rng, n, count=None, width=None):
    """Tight clusters, with one row in a hundred scattered between them."""
    count, width = count or rng.integers(2, 12), width or 10 ** rng.uniform(-13, -3)
    x = rng.random(count)[rng.integers(count, size=n)] + width * rng.normal(size=n)
    return np.where(rng.random(n) < 0.01, rng.random(n), x)


def outlier(rng, n):
    return rng.permutation(np.append(rng.random(n - 1), 10 ** rng.uniform(2, 12)))


def near_ties(rng, n):
    """A lattice whose points are each off by a few units in the last place."""
    return rng.integers(1, 12, n) / 10 * (1 + 2.0**-52 * rng.integers(-4, 5, n))


DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "sorted": lambda rng, n: np.sort(rng.random(n)),
    "regular": lambda rng, n: np.linspace(-10, 10, n),
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(sigma=2, size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "clusters": clusters,
    "ties": lambda rng, n: rng.integers(0, rng.integers(2, 40), n).astype(float),
    "jittered ties": lambda rng, n: (
        rng.integers(0, 9, n) + 10 ** rng.uniform(-12, -2) * rng.random(n)
    ),
    "near ties": near_ties,
    "geometric": lambda rng, n: 10 ** rng.uniform(-24, 0, n),
    "outlier": outlier,
    "offset": lambda rng, n: 1.7e9 + 10 ** rng.uniform(-4, 3) * rng.random(n),
}
