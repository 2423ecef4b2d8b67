"""The registry: what is timed, and against what. A new feature adds one entry to WORKLOADS.

Nothing here imports fastsmooth. A workload is handed the module, so that one entry times any commit
and the naive reference too.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from scipy.ndimage import gaussian_filter1d

from benchmarks.designs import MILLION, sample
from benchmarks.peers import (
    Binned,
    KernSmooth,
    bincount,
    bincount_in_two_columns,
    fastlowess,
    gaussian_filter,
    grouped_rolling_mean,
    lsq_spline,
    neighbors_regressor,
    rolling_mean,
    savitzky_golay,
    statsmodels,
    statsmodels_in_five_columns,
)

# Every workload is timed at each of these sizes on each of these designs.
SIZES = 1000, MILLION
USUAL_DESIGNS = "sorted", "uniform", "lognormal", "10 clusters"
_USUAL = "uniform", MILLION

# How an earlier commit refuses a name, an argument or a shape that came after it.
NOT_YET_THERE = AttributeError, TypeError, ValueError


@dataclass(frozen=True)
class Workload:
    call: Callable  # of the fastsmooth module and a Sample
    peer: Callable | None = None  # of a Sample
    peer_name: str = "KernSmooth"
    has_reference: bool = False  # `call` also takes fastsmooth.reference as the module
    targets: dict = field(default_factory=dict)  # (design, n): times the peer's speed
    most_rows: float = math.inf  # for one that would hold up every run at the usual large size
    designs: tuple = USUAL_DESIGNS


def _by_order(sorted_and_shuffled):
    """Targets from {n: (on sorted x, on shuffled x)}."""
    return {
        (design, n): target
        for n, pair in sorted_and_shuffled.items()
        for design, target in zip(("sorted", "uniform"), pair, strict=True)
    }


def _function(call, peer=KernSmooth.fitted, **options):
    """One that takes arrays, and has a namesake in the reference."""
    return Workload(call, peer, has_reference=True, **options)


def _on_even_x(call, peer=None, peer_name="", target=None):
    """One that ignores the design, which is then timed only once."""
    targets = {_USUAL: target} if target else {}
    return _function(call, peer, peer_name=peer_name, targets=targets, designs=("uniform",))


def _of_fit(part, peer):
    """Each part is computed once, so it is timed on a new fit, with the copy that a fit makes."""
    return Workload(lambda fs, d: part(fs.LocalPolynomial(d.h).fit(d.x, d.y), d), peer)


def _of_quantiles(part):
    def call(fs, d):
        return part(fs.LocalQuantile([0.5, 0.9], d.h).fit(d.x, d.y), d)

    return Workload(call, most_rows=20_000, designs=("uniform", "lognormal"))


def _every_part(smoother):
    """Of a fit by `smoother(fs)`. No peer offers them."""

    def call(fs, d):
        fit = smoother(fs).fit(d.x, d.y)
        return fit.fitted[0], fit.leverage[0], fit.loo_residuals[0], fit.loocv, fit.sigma2

    return Workload(call)


def _in_columns(columns, call, most_rows, peer=None, **options):
    """`call` takes the module, x, y and the columns' ranges."""
    return Workload(lambda fs, d: call(fs, *d.table(columns)), peer, most_rows=most_rows, **options)


def _every_part_in_columns(fs, x, y, ranges):
    fit = fs.LocalPolynomial(0.1 * ranges).fit(x, y)
    return fit.leverage[0], fit.loo_residuals[0], fit.loocv, fit.sigma2, *fit.predict(x[0], 1)


def _without_bars(fs, d):
    with fs.progress(False):
        return fs.loclin(d.x, d.y, d.h)


def _on_one_thread(fs, d):
    with fs.threads(1):
        return fs.loclin(d.x, d.y, d.h)


def drawn(result):
    """Plotted and turned into pixels."""
    plot, canvas = result.plot, FigureCanvasAgg(Figure())
    limits = plot(canvas.figure.subplots()).get_ylim()
    canvas.draw()
    return limits


def _binned_gcv(d):
    return Binned(d).gcv(d.h)


# A name starts with the public name that it times. Rename an entry if its work changes, as asv
# keeps its history by name.
WORKLOADS = {
    "loclin": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.h),
        targets=_by_order(
            {100: (1, 1), 1000: (2, 2), 10**4: (2, 2), MILLION: (5, 20), 10 * MILLION: (5, 20)}
        ),
    ),
    "loclin, epanechnikov": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.h, kernel="epanechnikov"),
        targets=_by_order({MILLION: (1, 3), 10 * MILLION: (1, 3)}),
    ),
    "loclin, tricube": _function(lambda fs, d: fs.loclin(d.x, d.y, d.h, kernel="tricube")),
    "loclin, weights": _function(lambda fs, d: fs.loclin(d.x, d.y, d.h, weights=d.weights)),
    "loclin, at": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.h, at=d.at),
        lambda d: KernSmooth.curve(d.x, d.y, d.h, d.at),
    ),
    "loclin, missing y": _function(
        lambda fs, d: fs.loclin(d.x, d.y_with_holes, d.h), KernSmooth.with_holes
    ),
    "loclin, tied x": _function(
        lambda fs, d: fs.loclin(d.rounded_x, d.y, d.h, kernel="epanechnikov"),
        lambda d: KernSmooth.curve(d.rounded_x, d.y, d.h, d.rounded_x),
    ),
    "loclin, narrow": _function(lambda fs, d: fs.loclin(d.x, d.y, d.range / len(d.x)), peer=None),
    **{
        f"loclin, windows of {rows} rows{name}": _function(
            lambda fs, d, rows=rows, kernel=kernel, width=width: fs.loclin(
                d.x, d.y, rows / width * d.range / len(d.x), kernel=kernel
            ),
            peer=None,
        )
        for rows in (5, 50)
        for name, kernel, width in (("", "gaussian", 16), (", epanechnikov", "epanechnikov", 2))
    },
    **{
        f"loclin, even x, h = {steps} steps": _on_even_x(
            lambda fs, d, h=float(steps): fs.loclin(d.even_x, d.y, h),
            partial(gaussian_filter, steps=steps),
            "gaussian_filter1d",
            target,
        )
        for steps, target in ((1, 1), (4, 2), (20, 2))
    },
    **{
        f"locpoly, even x, boxcar quadratic of {rows} rows": _on_even_x(
            lambda fs, d, h=rows - 1.0: fs.locpoly(d.even_x, d.y, h, degree=2, kernel="boxcar"),
            partial(savitzky_golay, rows=rows),
            "savgol_filter",
            target,
        )
        for rows, target in ((5, 1), (21, 2))
    },
    **{
        f"nadaraya_watson, even x, boxcar of {rows} rows": _on_even_x(
            lambda fs, d, h=rows - 1.0: fs.nadaraya_watson(d.even_x, d.y, h, kernel="boxcar"),
            partial(rolling_mean, rows=rows),
            "polars",
            target=1,
        )
        for rows in (5, 101)
    },
    "loclin, even x, missing y": _on_even_x(lambda fs, d: fs.loclin(d.even_x, d.y_with_holes, 2.0)),
    "loclin, groups of 100": _function(
        lambda fs, d: fs.loclin(d.x, d.y, 5 * d.h, by=d.groups),
        grouped_rolling_mean,
        peer_name="pandas",
        targets={_USUAL: 2},
    ),
    "loclin, groups of 100, no h": Workload(
        lambda fs, d: fs.loclin(d.x, d.y, by=d.groups), most_rows=100_000
    ),
    "lowess, groups of 100": Workload(
        lambda fs, d: fs.lowess(d.x, d.y, by=d.groups), most_rows=100_000
    ),
    "loclin, series with holes": Workload(
        lambda fs, d: fs.loclin(d.even_x[:100], d.series_with_holes, 5.0, at=d.even_x[:100])
    ),
    "loclin, varying h": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.varying_h), KernSmooth.varying
    ),
    "loclin, varying h, epanechnikov": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.varying_h, kernel="epanechnikov"), KernSmooth.varying
    ),
    "loclin, no h": Workload(
        lambda fs, d: fs.loclin(d.x, d.y),
        KernSmooth.automatic,
        targets={("uniform", n): 1 for n in (100, 300, 2000, 20_000)},
    ),
    "loclin, pandas": Workload(
        lambda fs, d: fs.loclin(d.frame["x"], d.frame["y"], d.h), KernSmooth.fitted
    ),
    "loclin, dates": Workload(lambda fs, d: fs.loclin(d.dates, d.y, "1D"), KernSmooth.fitted),
    "loclin, Dask": Workload(lambda fs, d: np.asarray(fs.loclin(*d.chunks, d.h))),
    "select_bandwidth, Dask": Workload(lambda fs, d: fs.select_bandwidth(*d.chunks, d.grid[::11])),
    "regressogram, Dask": Workload(lambda fs, d: fs.regressogram(*d.chunks, 100, at=d.x[:400])),
    "loclin, 300 series": Workload(
        lambda fs, d: fs.loclin(d.x, d.series(300), d.h), most_rows=3000
    ),
    "nadaraya_watson": _function(
        lambda fs, d: fs.nadaraya_watson(d.x, d.y, d.h), partial(KernSmooth.fitted, degree=0)
    ),
    "locpoly, cubic": _function(
        lambda fs, d: fs.locpoly(d.x, d.y, d.h, degree=3), partial(KernSmooth.fitted, degree=3)
    ),
    "locpoly, slope": _function(
        lambda fs, d: fs.locpoly(d.x, d.y, d.h, degree=2, deriv=1),
        partial(KernSmooth.fitted, degree=2, drv=1),
    ),
    "leverage": _function(lambda fs, d: fs.leverage(d.x, d.h), KernSmooth.leverage),
    "loocv": _function(lambda fs, d: fs.loocv(d.x, d.y, d.h), KernSmooth.loocv),
    "gcv": _function(lambda fs, d: fs.gcv(d.x, d.y, d.h), _binned_gcv),
    "select_bandwidth": Workload(lambda fs, d: fs.select_bandwidth(d.x, d.y), KernSmooth.plug_in),
    "select_bandwidth, 100 given": Workload(
        lambda fs, d: fs.select_bandwidth(d.x, d.y, d.grid), lambda d: Binned(d).scores(d.grid)
    ),
    "select_bandwidth, 10 epanechnikov": Workload(
        lambda fs, d: fs.select_bandwidth(d.x, d.y, d.grid[::11], kernel="epanechnikov"),
        lambda d: Binned(d).scores(d.grid[::11]),
    ),
    "loclin, binomial": _function(
        lambda fs, d: fs.loclin(d.x, d.events, d.h, family="binomial"), None
    ),
    "loclin, poisson": Workload(lambda fs, d: fs.loclin(d.x, d.counts, d.h, family="poisson")),
    "loclin, binomial, epanechnikov": Workload(
        lambda fs, d: fs.loclin(d.x, d.events, d.h, kernel="epanechnikov", family="binomial"),
        most_rows=20_000,
    ),
    "Fit.interval, automatic, binomial": Workload(
        lambda fs, d: fs.LocalPolynomial(family="binomial").fit(d.x, d.events).interval()[0],
        most_rows=100_000,
    ),
    "loclin, period": _function(
        lambda fs, d: fs.loclin(d.x, d.y, d.h, period=1.01 * d.range), None
    ),
    "loclin, past": _function(lambda fs, d: fs.loclin(d.x, d.y, d.h, side="past"), None),
    "loclin, cube": Workload(
        lambda fs, d: fs.loclin(np.arange(len(d.x)), d.cube.transpose(2, 0, 1), 3.0),
        lambda d: gaussian_filter1d(d.cube, 3.0),
        peer_name="SciPy",
        most_rows=3650,
        designs=("uniform",),
    ),
    "Fit.deviance": _of_fit(lambda fit, d: fit.deviance, lambda d: Binned(d).mse(d.h)),
    "quantile": Workload(lambda fs, d: fs.quantile(d.x, d.y, 0.9, d.h)),
    "LocalQuantile.fit, three automatic": Workload(
        lambda fs, d: fs.LocalQuantile([0.1, 0.5, 0.9]).fit(d.x, d.y).fitted, most_rows=100_000
    ),
    "QuantileFit.fitted": _of_quantiles(lambda fit, d: fit.fitted),
    "QuantileFit.predict": _of_quantiles(lambda fit, d: fit.predict(d.at[:400])),
    "QuantileFit.bandwidth": _of_quantiles(lambda fit, d: fit.bandwidth()),
    "QuantileFit.interval": _of_quantiles(lambda fit, d: fit.interval()[0]),
    "QuantileFit.plot": _of_quantiles(lambda fit, d: drawn(fit)),
    "threads, one": Workload(_on_one_thread, KernSmooth.fitted),
    "progress, off": Workload(_without_bars, KernSmooth.fitted, most_rows=1000),
    "loclin, 2 columns": _in_columns(
        2, lambda fs, x, y, ranges: fs.loclin(x, y, 0.03 * ranges), 100_000, has_reference=True
    ),
    "loclin, 3 columns": _in_columns(
        3, lambda fs, x, y, ranges: fs.loclin(x, y, 0.03 * ranges), 20_000
    ),
    "loclin, 5 columns": _in_columns(
        5,
        lambda fs, x, y, ranges: fs.loclin(x, y, 0.25 * ranges),
        2000,
        statsmodels_in_five_columns,
        peer_name="statsmodels",
        has_reference=True,
    ),
    "loclin, 2 columns, epanechnikov": _in_columns(
        2, lambda fs, x, y, ranges: fs.loclin(x, y, 0.03 * ranges, kernel="epanechnikov"), 5000
    ),
    "loclin, 2 columns, no h": _in_columns(2, lambda fs, x, y, _: fs.loclin(x, y), 500),
    "LocalPolynomial.fit, 2 columns": _in_columns(2, _every_part_in_columns, 20_000),
    "knn, 2 columns": _in_columns(
        2,
        lambda fs, x, y, _: fs.knn(x, y, 20),
        100_000,
        partial(neighbors_regressor, k=20, columns=2),
        peer_name="scikit-learn",
        has_reference=True,
    ),
    "regressogram, 2 columns": _in_columns(
        2,
        lambda fs, x, y, _: fs.regressogram(x, y, 30),
        MILLION,
        bincount_in_two_columns,
        peer_name="np.bincount",
        has_reference=True,
    ),
    "LocalPolynomial.fit, min_neighbors": Workload(
        lambda fs, d: fs.LocalPolynomial(d.h, min_neighbors=10).fit(d.x, d.y).fitted,
        KernSmooth.fitted,
    ),
    "LocalPolynomial.fit, bridge_gaps": Workload(
        lambda fs, d: fs.LocalPolynomial(d.h, bridge_gaps=True).fit(d.x, d.y).predict(d.at),
        lambda d: KernSmooth.curve(d.x, d.y, d.h, d.at),
    ),
    "LocalPolynomial.select, df": Workload(
        lambda fs, d: fs.LocalPolynomial().select(d.x, d.y, df=10).best,
        lambda d: Binned(d).bandwidth_for(10),
    ),
    "LocalPolynomial.select, folds": Workload(
        lambda fs, d: fs.LocalPolynomial().select(d.x, d.y, d.grid[33::33], folds=d.folds).scores,
        lambda d: KernSmooth.folds(d, d.grid[33::33]),
    ),
    "regressogram": _function(
        lambda fs, d: fs.regressogram(d.x, d.y, 100),
        bincount,
        peer_name="np.bincount",
        targets={_USUAL: 2},
    ),
    "knn": _function(
        lambda fs, d: fs.knn(d.x, d.y, 50),
        neighbors_regressor,
        peer_name="scikit-learn",
        targets={_USUAL: 100},
    ),
    "knn, a tenth of the rows": _function(lambda fs, d: fs.knn(d.x, d.y, len(d.x) // 10), None),
    "lowess": _function(
        lambda fs, d: fs.lowess(d.x, d.y, 0.05, iterations=0),
        fastlowess,
        peer_name="fastlowess",
        targets={_USUAL: 2},
    ),
    "lowess, robust": _function(
        lambda fs, d: fs.lowess(d.x, d.y, 0.05),
        partial(fastlowess, iterations=3),
        peer_name="fastlowess",
        targets={_USUAL: 1},
    ),
    "spline": _function(
        lambda fs, d: fs.spline(d.x, d.y, 30), lsq_spline, peer_name="SciPy", targets={_USUAL: 2}
    ),
    "Regressogram.fit": _every_part(lambda fs: fs.Regressogram(100)),
    "NearestNeighbors.fit": _every_part(lambda fs: fs.NearestNeighbors(50)),
    "Lowess.fit": _every_part(lambda fs: fs.Lowess(0.05, iterations=0)),
    "Spline.fit": _every_part(lambda fs: fs.Spline(30)),
    "Regressogram.select": Workload(lambda fs, d: fs.Regressogram().select(d.x, d.y).best),
    "NearestNeighbors.select": Workload(lambda fs, d: fs.NearestNeighbors().select(d.x, d.y).best),
    "Lowess.select, 3 given": Workload(
        lambda fs, d: fs.Lowess(iterations=0).select(d.x, d.y, [0.03, 0.1, 0.3]).best
    ),
    "Spline.select": Workload(lambda fs, d: fs.Spline().select(d.x, d.y).best),
    "Fit.fitted": _of_fit(lambda fit, d: fit.fitted, KernSmooth.fitted),
    "Fit.residuals": _of_fit(lambda fit, d: fit.residuals, KernSmooth.residuals),
    "Fit.leverage": _of_fit(lambda fit, d: fit.leverage, KernSmooth.leverage),
    "Fit.loo_residuals": _of_fit(lambda fit, d: fit.loo_residuals, KernSmooth.loo_residuals),
    "Fit.df": _of_fit(lambda fit, d: fit.df, lambda d: Binned(d).df(d.h)),
    "Fit.mse": _of_fit(lambda fit, d: fit.mse, lambda d: Binned(d).mse(d.h)),
    "Fit.loocv": _of_fit(lambda fit, d: fit.loocv, KernSmooth.loocv),
    "Fit.gcv": _of_fit(lambda fit, d: fit.gcv, _binned_gcv),
    "Fit.aicc": _of_fit(lambda fit, d: fit.aicc, _binned_gcv),
    "Fit.cp": _of_fit(lambda fit, d: fit.cp(1.0), _binned_gcv),
    "Fit.sigma2": _of_fit(lambda fit, d: fit.sigma2, lambda d: Binned(d).sigma2(d.h)),
    "Fit.predict, 400 points": _of_fit(
        lambda fit, d: fit.predict(d.at[:400]),
        lambda d: KernSmooth.curve(d.x, d.y, d.h, d.at[:400]),
    ),
    "Fit.refit": _of_fit(
        lambda fit, d: fit.refit(type(fit.smoother)(2 * d.h)).fitted,
        lambda d: KernSmooth.curve(d.x, d.y, 2 * d.h, d.x),
    ),
    "Fit.bandwidth": _of_fit(lambda fit, d: fit.bandwidth(), peer=None),
    "Fit.se": _of_fit(lambda fit, d: fit.se(), peer=None),
    "Fit.interval": _of_fit(lambda fit, d: fit.interval()[0], peer=None),
    "Fit.interval, simultaneous": _of_fit(
        lambda fit, d: fit.interval(d.at[:400], kind="simultaneous")[0], peer=None
    ),
    "Fit.interval, prediction": _of_fit(lambda fit, d: fit.interval(kind="prediction")[0], None),
    "Fit.interval, LOWESS": Workload(
        lambda fs, d: fs.Lowess(0.05).fit(d.x, d.y).interval()[0], most_rows=100_000
    ),
    "Fit.interval, spline": Workload(lambda fs, d: fs.Spline(30).fit(d.x, d.y).interval()[0]),
    "Fit.interval, automatic": Workload(
        lambda fs, d: fs.LocalPolynomial().fit(d.x, d.y).interval()[0]
    ),
    "Fit.interval, automatic, random walk": Workload(
        lambda fs, d: fs.LocalPolynomial().fit(d.x, d.walk).interval()[0], most_rows=100_000
    ),
    "Fit.interval, clusters": Workload(
        lambda fs, d: fs.LocalPolynomial().fit(d.x, d.y, cluster=d.clusters).interval()[0],
        most_rows=100_000,
    ),
    "Fit.se, 2 columns": _in_columns(
        2, lambda fs, x, y, ranges: fs.LocalPolynomial(0.1 * ranges).fit(x, y).se(), 20_000
    ),
    "Fit.plot": Workload(
        lambda fs, d: drawn(fs.LocalPolynomial(d.h).fit(d.x, d.y)), most_rows=20_000
    ),
    "Selection.plot": Workload(
        lambda fs, d: drawn(fs.select_bandwidth(d.x, d.y, d.grid[::11])), most_rows=1000
    ),
    "Fit.matrix, 5 points": _of_fit(lambda fit, d: fit.matrix(d.x[:5]), peer=None),
}


def sample_for(name, design, n):
    """The data that a workload is timed on when n rows are asked for."""
    return sample(design, min(n, WORKLOADS[name].most_rows))


# Exact methods for the job of "loclin", whose time grows as n².
EXACT_PEERS = {"statsmodels": statsmodels}


def first_call(arguments, n):
    """A whole program, for timing how long a new process takes to give its first result."""
    return (
        "import numpy as np, fastsmooth as fs\n"
        f"x = np.random.default_rng(0).random({n})\n"
        f"fs.loclin(x, x{arguments})\n"
    )


FIRST_CALLS = {
    **{
        f"{kernel}, n = {n:,}": first_call(f", 0.01, kernel={kernel!r}", n)
        for kernel, n in itertools.product(("gaussian", "epanechnikov"), (100, *SIZES))
    },
    "no h, n = 1,000": first_call("", 1000),
    "fit, interval and plot, n = 700": (
        "import matplotlib; matplotlib.use('agg')\n"
        "import numpy as np, fastsmooth as fs\n"
        "x, noise = np.random.default_rng(0).random((2, 700))\n"
        "fit = fs.LocalPolynomial().fit(x, np.sin(6 * x) + noise)\n"
        "fit.interval(), fit.plot()\n"
    ),
}
