"""Simulate the automatic fits of rates, counts and quantiles, and write the tables into the docs.

This takes about five minutes on two cores. It is seeded, so any machine gives the same figures.
"""

import sys

import joblib
import numpy as np
from scipy import stats
from scipy.special import expit

import fastsmooth as fs
lazy from benchmarks.compare import pages

_POINTS = 21


def _uniform(rng, n):
    return rng.random(n)


def _normal(rng, n):
    return rng.normal(size=n)


def _wave(x):
    return np.sin(2 * np.pi * x)


def _pulse(x):
    return np.exp(-(((x - 0.5) / 0.05) ** 2))


# Each has its rows, its x, its true mean, and the distribution that draws y.
MEANS = {
    "0/1, a wave": (500, _uniform, lambda x: expit(2 * _wave(x)), "binomial"),
    "0/1, a wave ": (50_000, _uniform, lambda x: expit(2 * _wave(x)), "binomial"),
    "0/1, a steep rise": (60, _uniform, lambda x: expit(8 * x - 4), "binomial"),
    "0/1, logistic(1.2x − 6)": (5000, _normal, lambda x: expit(1.2 * x - 6), "binomial"),
    "0/1, a rare pulse": (20_000, _uniform, lambda x: 0.0005 + 0.05 * _pulse(x), "binomial"),
    "shares of 40 trials, overdispersed": (300, _uniform, lambda x: expit(_wave(x) - 2), "beta"),
    "counts, a wave": (500, _uniform, lambda x: np.exp(1 + _wave(x)), "poisson"),
    "counts, rare": (2000, _uniform, lambda x: np.exp(_wave(x) - 4), "poisson"),
    "counts, overdispersed": (2000, _uniform, lambda x: np.exp(1.5 + _wave(x)), "gamma"),
}
# Each has its rows, its level, and the distribution of y at x.
QUANTILES = {
    "normal": (500, 0.5, lambda x: stats.norm(_wave(x), 0.4)),
    "normal ": (50_000, 0.1, lambda x: stats.norm(_wave(x), 0.4)),
    "Cauchy": (2000, 0.5, lambda x: stats.cauchy(_wave(x), 0.3)),
    "growing with x": (2000, 0.9, lambda x: stats.norm(_wave(x), 0.1 + x)),
    "only the spread varies": (5000, 0.9, lambda x: stats.norm(0, 1.2 + _wave(x))),
    "exponential": (5000, 0.1, lambda x: stats.expon(_wave(x), 0.5 + x)),
    "lognormal": (5000, 0.99, lambda x: stats.lognorm(0.5, scale=np.exp(_wave(x) / 2))),
    "lognormal ": (50_000, 0.99, lambda x: stats.lognorm(0.5, scale=np.exp(_wave(x) / 2))),
    "Poisson": (5000, 0.75, lambda x: stats.poisson(np.exp(1 + _wave(x)))),
}


def _fit_mean(rng, x, means, kind):
    if kind == "binomial":
        return fs.LocalPolynomial().fit(x, rng.random(len(x)) < means)
    if kind == "beta":
        y = rng.binomial(40, rng.beta(15 * means, 15 * (1 - means))) / 40
        return fs.LocalPolynomial(family="binomial").fit(x, y, weights=np.full(len(x), 40))
    y = rng.poisson(means * (rng.gamma(1.5, 1 / 1.5, len(x)) if kind == "gamma" else 1))
    return fs.LocalPolynomial(family="poisson").fit(x, y)


def _coverages(covered):
    shares = np.mean(covered, axis=0)
    return f"{shares.mean():.1%}", f"{shares.min():.0%}"


def _mean_row(name, runs):
    n, design, truth, kind = MEANS[name]
    at = np.linspace(*np.quantile(design(np.random.default_rng(0), 10**5), [0.01, 0.99]), _POINTS)
    covered, errors = [], []
    for seed in range(runs):
        x = design(rng := np.random.default_rng([n, seed]), n)
        fit = _fit_mean(rng, x, truth(x), kind)
        lower, upper = fit.interval(at)
        covered.append((lower <= truth(at)) & (truth(at) <= upper))
        if seed < runs // 4:
            plain = fit.refit(fs.LocalPolynomial(family="normal"))
            errors.append([np.mean((each.fitted - truth(x)) ** 2) for each in (fit, plain)])
    return name, f"{n:,}", *_coverages(covered), f"{np.divide(*np.mean(errors, axis=0)):.2f}"


def _quantile_row(name, runs):
    n, level, noise = QUANTILES[name]
    at, dense = np.linspace(0.01, 0.99, _POINTS), np.linspace(0, 1, 400)
    truth, covered, errors, shares = noise(at).ppf(level), [], [], []
    for seed in range(runs := runs if n < 10_000 else runs // 2):
        x = (rng := np.random.default_rng([n, seed])).random(n)
        y = noise(x).rvs(random_state=rng)
        fit = fs.LocalQuantile(level).fit(x, y)
        lower, upper = fit.interval(at)
        covered.append((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
        shares.append(max(np.mean(y < fit.fitted) - level, level - np.mean(y <= fit.fitted), 0))
        if seed < runs // 4:
            fixed = (fs.quantile(x, y, level, h, at=dense) for h in np.geomspace(0.008, 0.18, 10))
            curves = np.array([fit.predict(dense), *fixed])
            errors.append(np.nanmean((curves - noise(dense).ppf(level)) ** 2, axis=1))
    automatic, *fixed = np.mean(errors, axis=0)
    ratio = f"{automatic / min(fixed):.2f}"
    return name, f"{n:,}", level, *_coverages(covered), ratio, f"{max(shares):.4f}"


def main(runs=200):
    def rows(row, names):
        return joblib.Parallel(-1)(joblib.delayed(row)(name, runs) for name in names)

    coverage = "coverage", "at the worst point"
    blocks = {
        "likelihood": pages.table(
            ["y", "n", *coverage, "error over least squares'"], rows(_mean_row, MEANS)
        ),
        "quantiles": pages.table(
            ["noise", "n", "q", *coverage, "error over the best h's", "worst miss of the share"],
            rows(_quantile_row, QUANTILES),
        ),
    }
    print(*blocks.values(), sep="\n\n")
    pages.write(blocks, [pages.ROOT / "docs" / "beyond-means.md"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
