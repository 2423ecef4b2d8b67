"""Ways that x can be spread, from friendly to hostile. Each takes a generator and a size."""

import numpy as np

import fastsmooth as fs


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


def hostile_case(name, rng, n, kernel):
    """Data of the named design, with the bandwidth, y, weights and points drawn to make trouble."""
    x, radius = DESIGNS[name](rng, n), fs.kernels.KERNELS[kernel].radius
    spread = rng.choice([np.ptp(x), np.subtract(*np.percentile(x, [90, 10]))]) or 1.0
    h = spread * 10 ** rng.uniform(-3, 0.5)
    if rng.random() < 0.25:  # put rows on, or barely inside, other rows' edges
        h = np.ptp(rng.choice(x, 2)) / radius * (1 + rng.choice([0, 1e-8, 1e-5, 1e-2])) or h
    noise = rng.normal(size=n)
    spiky = np.where(rng.random(n) < 2 / n, 1e15, noise)
    y = rng.choice([noise, 1e9 + noise, np.sin(x / h), 1e6 * (x > np.median(x)) + 0.1, spiky])
    weights = [None, None, 0.01 + rng.random(n), 10 ** rng.uniform(-15, 15, n)][rng.integers(4)]
    at = rng.choice(x, n) + radius * h * rng.uniform(-1.1, 1.1, n) if rng.random() < 0.4 else None
    return (x, y, float(h)), {"kernel": kernel, "weights": weights, "at": at}
