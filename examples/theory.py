"""Check the theory of smoothing by simulation, and draw it.

python examples/theory.py FOLDER    prints the rates, and saves five figures there
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import fastsmooth as fs

NOISE = 0.5
rng = np.random.default_rng(0)


def wave(x):
    return np.sin(2 * np.pi * x)


def kink(x):
    """Lipschitz, and no smoother than that at 0.5."""
    return 4 * np.abs(x - 0.5)


def noisy(curve, x):
    return curve(x) + NOISE * rng.normal(size=len(x))


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def panels(count):
    figure = Figure(figsize=(4.6 * count, 3.7), dpi=110, layout="constrained")
    return figure, figure.subplots(1, count)


def mark_bandwidths(axes, ticks):
    axes.set_xticks(ticks, labels=ticks)
    axes.set_xticks([], minor=True)


class Study(NamedTuple):
    smoother: Callable
    parameter: str
    candidates: Callable  # of n
    curve: Callable
    points: np.ndarray  # where the error is measured
    samples: int
    predicted: tuple[float, float]  # the powers of n in the best parameter, and in its error


def counts(low, high):
    return np.unique(np.geomspace(low, high, 14).round().astype(int))


INSIDE = np.linspace(0.2, 0.8, 200)
STUDIES = {
    "regressogram": Study(
        fs.Regressogram, "bins", lambda n: counts(8, 200), wave, INSIDE, 60, (1 / 3, -2 / 3)
    ),
    "k-NN at a kink": Study(
        fs.NearestNeighbors,
        "k",
        lambda n: counts(n / 300, n / 3),
        kink,
        np.array([0.5]),
        300,
        (2 / 3, -2 / 3),
    ),
    **{
        name: Study(
            lambda h, degree=degree: fs.LocalPolynomial(h, degree),
            "h",
            lambda n: np.geomspace(0.007, 0.08, 14),
            wave,
            INSIDE,
            60,
            (-1 / 5, -4 / 5),
        )
        for degree, name in enumerate(["Nadaraya–Watson", "local linear"])
    },
}


def best_at(study, n):
    """The parameter with the least mean squared error over many samples, and that error."""
    values = study.candidates(n)
    errors = np.zeros(len(values))
    for _ in range(study.samples):
        x = rng.random((n, *study.points.shape[1:]))
        fit = study.smoother(values[0]).fit(x, noisy(study.curve, x))
        curves = [fit.refit(study.smoother(value)).predict(study.points) for value in values]
        errors += np.mean((curves - study.curve(study.points)) ** 2, axis=1) / study.samples
    near = np.argsort(errors)[:4]  # a parabola through these finds the minimum between candidates
    parabola = np.polynomial.Polynomial.fit(np.log(values[near]), np.log(errors[near]), 2)
    least = parabola.deriv().roots()[0]
    return np.exp(least), np.exp(parabola(least))


def draw_rate(axes, sizes, found, power, label):
    (dots,) = axes.loglog(sizes, found, "o", label=label)
    line = sizes**power * np.exp(np.mean(np.log(found / sizes**power)))
    axes.loglog(sizes, line, color=dots.get_color(), linewidth=1)


def rates():
    figure, (left, right) = panels(2)
    sizes = np.geomspace(1000, 100_000, 5).astype(int)
    print(f"{'powers of n':<18}{'parameter':>18}{'predicted':>11}{'error':>9}{'predicted':>11}")
    for name, study in STUDIES.items():
        best, errors = np.transpose([best_at(study, n) for n in sizes])
        print(
            f"{name:<18}{study.parameter:>10}{slope(sizes, best):>8.2f}{study.predicted[0]:>11.2f}"
            f"{slope(sizes, errors):>9.2f}{study.predicted[1]:>11.2f}"
        )
        for axes, found, power in zip(
            (left, right), (best / best[0], errors), study.predicted, strict=True
        ):
            label = f"{name}: {study.parameter}" if axes is left else name
            draw_rate(axes, sizes, found, power, label)
    left.set(xlabel="n", title="Best parameter, relative to n = 1,000")
    right.set(xlabel="n", title="Its mean squared error")
    left.legend(fontsize="small")
    return figure


def bias_and_variance():
    """At one point, for x with the density f(x) = 2x. A fit's mean is the fit with no noise."""
    figure, all_axes = panels(2)
    n, point, bandwidths, kernel = 2000, 0.35, np.geomspace(0.008, 0.08, 9), fs.kernels.gaussian
    density, bend = 2 * point, -4 * np.pi**2 * wave(point)
    tilt = 2 * (2 * np.pi * np.cos(2 * np.pi * point)) * (2 / density)  # 2 m′ f′/f
    variance = NOISE**2 * kernel.roughness / (n * bandwidths * density)
    samples = [(x, noisy(wave, x)) for x in np.sqrt(rng.random((1000, n)))]
    smoothers = (
        ("Nadaraya–Watson", fs.nadaraya_watson, bend + tilt),
        ("Local linear", fs.loclin, bend),
    )
    for axes, (name, smooth, factor) in zip(all_axes, smoothers, strict=True):
        fits = np.array([[smooth(x, y, h, at=point) for h in bandwidths] for x, y in samples])
        means = np.mean(
            [[smooth(x, wave(x), h, at=point) for h in bandwidths] for x, _ in samples], 0
        )
        squared_bias = (bandwidths**2 * kernel.mu2 * factor / 2) ** 2
        for label, found, formula in (
            ("bias²", (means - wave(point)) ** 2, squared_bias),
            ("variance", fits.var(axis=0), variance),
            ("their sum", np.mean((fits - wave(point)) ** 2, axis=0), squared_bias + variance),
        ):
            (dots,) = axes.loglog(bandwidths, found, "o", label=label)
            axes.loglog(bandwidths, formula, color=dots.get_color(), linewidth=1)
        axes.set(xlabel="h", title=name, ylim=(1e-5, 0.1))
        mark_bandwidths(axes, [0.01, 0.02, 0.04, 0.08])
    all_axes[0].legend()
    return figure


def neighbors_and_kernel():
    figure, all_axes = panels(2)
    x, at = rng.beta(1.5, 5, 400), np.linspace(0, 0.75, 1500)
    y = noisy(lambda x: wave(2 * x), x)
    smoothers = {"k-NN": fs.NearestNeighbors(), "Nadaraya–Watson": fs.LocalPolynomial(degree=0)}
    for axes, (name, smoother) in zip(all_axes, smoothers.items(), strict=True):
        fit = smoother.select(x, y, df=14).smoother.fit(x, y)
        axes.plot(x, y, ".", color="0.75", markersize=4)
        axes.plot(at, wave(2 * at), "k--", linewidth=1, label="true curve")
        axes.plot(at, fit.predict(at), label="fit")
        axes.set(xlabel="x", xlim=(0, 0.75), title=f"{name}, {fit.df:.0f} degrees of freedom")
    all_axes[0].legend()
    return figure


def boundary_bias():
    """With no noise, a fit's whole error is bias."""
    figure, (left, right) = panels(2)
    x, bandwidths = np.linspace(0, 1, 100_001), np.geomspace(0.003, 0.05, 7)
    y = np.exp(2 * x)
    left.plot(x, y, "k--", linewidth=1, label="true curve")
    print(f"\n{'power of h':<18}{'bias at the edge':>18}{'predicted':>11}")
    for name, smooth, power in (
        ("Nadaraya–Watson", fs.nadaraya_watson, 1),
        ("local linear", fs.loclin, 2),
    ):
        bias = [abs(smooth(x, y, h, at=0) - y[0]) for h in bandwidths]
        print(f"{name:<18}{slope(bandwidths, bias):>18.2f}{power:>11.2f}")
        left.plot(x, smooth(x, y, 0.1), label=name)
        right.loglog(bandwidths, bias, "o-")
    left.set(xlabel="x", title="Fits with h = 0.1")
    right.set(xlabel="h", title="Bias at x = 0")
    mark_bandwidths(right, [0.003, 0.01, 0.03])
    left.legend()
    return figure


def bowl(x):
    """Its bend is shared among the columns, so that one h gives one bias in any dimension."""
    return 40 * np.mean((x - 0.5) ** 2, axis=1)


def dimensions():
    """The curse of dimensionality, for local linear fits near the middle of a unit cube."""
    figure, (left, right) = panels(2)
    sizes, columns = np.geomspace(1000, 30_000, 4).astype(int), np.arange(1, 21)
    print(f"\n{'power of n':<18}{'error':>18}{'predicted':>11}")
    for d in 1, 2, 3, 4:
        middle, predicted = rng.uniform(0.25, 0.75, (64, d)), -4 / (4 + d)
        bandwidths = np.geomspace(0.008, 0.05, 7) * d**0.7
        study = Study(fs.LocalPolynomial, "h", lambda n, h=bandwidths: h, bowl, middle, 12, ())
        errors = np.array([best_at(study, n)[1] for n in sizes])
        print(f"{f'd = {d}':<18}{slope(sizes, errors):>18.2f}{predicted:>11.2f}")
        draw_rate(left, sizes, errors, predicted, f"d = {d}")
    left.set(xlabel="n", title="Mean squared error at the best h")
    left.legend()
    distances = []
    for d in columns:  # the mean of the distances to the nearest rows is itself a k-NN fit
        x, point = rng.random((10_000, d)), np.full(d, 0.5)
        distances.append(fs.knn(x, np.linalg.norm(x - point, axis=1), 100, at=[point]))
    right.plot(columns, distances, "o")
    right.axhline(0.5, color="k", linestyle="--", linewidth=1, label="to a face of the cube")
    right.set(xlabel="d", xticks=[1, 5, 10, 15, 20], title="From the middle to the nearest 1%")
    right.legend()
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    for draw in rates, bias_and_variance, neighbors_and_kernel, boundary_bias, dimensions:
        draw().savefig(folder / f"{draw.__name__}.png")
