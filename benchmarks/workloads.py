"""The data that is timed, and the peers that fastsmooth is timed against."""

import numpy as np
import r2py_kernsmooth


def _clusters(rng, n, count, width):
    x = rng.random(count)[rng.integers(count, size=n)] + width * rng.normal(size=n)
    return np.where(rng.random(n) < 0.01, rng.random(n), x)  # one row in a hundred straggles


DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "sorted": lambda rng, n: np.sort(rng.random(n)),
    "regular": lambda rng, n: np.linspace(0, 1, n),
    "lognormal": lambda rng, n: rng.lognormal(sigma=2, size=n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "10 clusters": lambda rng, n: _clusters(rng, n, 10, 1e-6),
    "1,000 clusters": lambda rng, n: _clusters(rng, n, 1000, 1e-9),
    "5 values": lambda rng, n: rng.integers(5, size=n).astype(float),
    "1,000 values": lambda rng, n: rng.integers(1000, size=n).astype(float),
    "far outlier": lambda rng, n: np.append(rng.random(n - 1), 1e9),
    "large offset": lambda rng, n: 1.7e9 + rng.random(n),
}

# For judging a choice of bandwidth, on x in [0, 1].
UNIT_DESIGNS = {
    "uniform": DESIGNS["uniform"],
    "regular": DESIGNS["regular"],
    "bell": lambda rng, n: rng.beta(4, 4, n),
    "skewed": lambda rng, n: rng.beta(1, 4, n),
}
CURVES = {
    "parabola": lambda x: 4 * (x - 0.5) ** 2,
    "one wave": lambda x: np.sin(2 * np.pi * x),
    "five waves": lambda x: np.sin(10 * np.pi * x),
    "bump": lambda x: x + 2 * np.exp(-200 * (x - 0.5) ** 2),
    "chirp": lambda x: 3 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.25)),
}


def data(design, n):
    """x, and a noisy curve over its range."""
    rng = np.random.default_rng(n)
    x = DESIGNS[design](rng, n)
    return x, np.sin(9 * (x - x.min()) / np.ptp(x)) + rng.normal(size=n)


def variants(x):
    """The optional arguments that change the work."""
    rng = np.random.default_rng(1)
    return {
        "plain": {},
        "weights": {"weights": rng.lognormal(size=len(x))},
        "at": {"at": rng.uniform(x.min(), x.max(), len(x))},
    }


def kernsmooth(x, y, h):
    """The fastest peer: a binned fit on 401 grid points, interpolated back to every x."""
    grid = r2py_kernsmooth.locpoly(x, y, degree=1, bandwidth=h)
    return np.interp(x, grid["x"], grid["y"])


def statsmodels(x, y, h):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    return KernelReg(y, x, "c", reg_type="ll", bw=[h], rng=0).fit()[0]
