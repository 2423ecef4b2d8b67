"""The fastest way that we know to do each job with another library. Each takes a `Sample`."""

import numpy as np
lazy import polars
lazy import r2py_kernsmooth
lazy from fastlowess import Lowess
lazy from scipy.interpolate import make_lsq_spline
lazy from scipy.ndimage import gaussian_filter1d
lazy from scipy.optimize import brentq
lazy from scipy.signal import savgol_filter
lazy from sklearn.neighbors import KNeighborsRegressor
lazy from statsmodels.nonparametric.kernel_regression import KernelReg


class KernSmooth:
    """A Gaussian fit to data binned on 401 points, with `np.interp` to read it anywhere else."""

    @staticmethod
    def _read(function, at, *columns, **options):
        grid = getattr(r2py_kernsmooth, function)(*columns, **options)
        return np.interp(at, grid["x"], grid["y"])

    @classmethod
    def curve(cls, x, y, h, at, degree=1, drv=0):
        return cls._read("locpoly", at, x, y, bandwidth=h, degree=degree, drv=drv)

    @classmethod
    def fitted(cls, d, **options):
        return cls.curve(d.x, d.y, d.h, d.x, **options)

    @classmethod
    def varying(cls, d):
        return cls.curve(d.x, d.y, d.varying_h(np.linspace(d.x.min(), d.x.max(), 401)), d.x)

    @classmethod
    def with_holes(cls, d):
        known = ~np.isnan(d.y_with_holes)
        return cls.curve(d.x[known], d.y_with_holes[known], d.h, d.x)

    @classmethod
    def residuals(cls, d):
        return d.y - cls.fitted(d)

    @classmethod
    def leverage(cls, d):
        return cls._read("sdiag", d.x, d.x, bandwidth=d.h)

    @classmethod
    def loo_residuals(cls, d):
        return cls.residuals(d) / (1 - cls.leverage(d))

    @classmethod
    def loocv(cls, d):
        return np.mean(cls.loo_residuals(d) ** 2)

    @staticmethod
    def plug_in(d):
        """A formula for h, with no search."""
        return r2py_kernsmooth.dpill(d.x, d.y)

    @classmethod
    def automatic(cls, d):
        return cls.curve(d.x, d.y, cls.plug_in(d), d.x)

    @classmethod
    def folds(cls, d, grid):
        press = np.zeros(len(grid))
        for held in (d.folds == fold for fold in np.unique(d.folds)):
            others, x, y = (d.x[~held], d.y[~held]), d.x[held], d.y[held]
            press += [np.sum((y - cls.curve(*others, h, x)) ** 2) for h in grid]
        return press / len(d.x)


class Binned:
    """KernSmooth's scores from its bins alone, which is quicker than going back to the rows."""

    def __init__(self, d):
        self._ends = (d.x.min(), d.x.max())
        bins = r2py_kernsmooth.rlbin(d.x, d.y, np.linspace(*self._ends, 401))
        self._counts, self._sums = bins["xcounts"], bins["ycounts"]
        self._n, self._squares, self._range = len(d.x), np.einsum("i,i", d.y, d.y), d.range

    def _on_bins(self, function, h, *sums):
        options = {"bandwidth": h, "degree": 1, "range_x": self._ends, "binned": True}
        return function(self._counts, *sums, **options)["y"]

    def df(self, h):
        return self._counts @ self._on_bins(r2py_kernsmooth.sdiag, h)

    def mse(self, h):
        fit = self._on_bins(r2py_kernsmooth.locpoly, h, self._sums)
        return (self._squares - 2 * self._sums @ fit + self._counts @ fit**2) / self._n

    def gcv(self, h):
        """The other criteria are as quick, given ν and the mse."""
        return self.mse(h) / (1 - self.df(h) / self._n) ** 2

    def sigma2(self, h):
        spread = self._counts @ self._on_bins(r2py_kernsmooth.sstdiag, h)
        return self.mse(h) * self._n / (self._n - 2 * self.df(h) + spread)

    def scores(self, grid):
        return [self.gcv(h) for h in grid]

    def bandwidth_for(self, df):
        return brentq(lambda h: self.df(h) - df, 0.01 * self._range, self._range, rtol=1e-7)


def grouped_rolling_mean(d):
    return d.frame["y"].groupby(d.groups).rolling(11, center=True, min_periods=1).mean()


def gaussian_filter(d, steps):
    return gaussian_filter1d(d.y, steps)


def savitzky_golay(d, rows):
    return savgol_filter(d.y, rows, 2)


def rolling_mean(d, rows):
    return polars.Series(d.y).rolling_mean(rows, center=True, min_samples=1)


def statsmodels(d):
    return KernelReg(d.y, d.x, "c", reg_type="ll", bw=[d.h], rng=0).fit()[0]


def statsmodels_in_five_columns(d):
    x, y, ranges = d.table(5)
    return KernelReg(y, x, "c" * 5, reg_type="ll", bw=ranges / 4, rng=0).fit()[0]


def bincount_in_two_columns(d, bins=30):
    x, y, _ = d.table(2)
    index = _bin_numbers(x[:, 0], bins) * bins + _bin_numbers(x[:, 1], bins)
    return (np.bincount(index, y) / np.bincount(index))[index]


def _bin_numbers(x, bins):
    low, high = x.min(), x.max()
    return np.minimum(((x - low) * (bins / (high - low))).astype(np.intp), bins - 1)


def bincount(d, bins=100):
    """By hand, which is ten times as fast as SciPy's `binned_statistic`."""
    index = _bin_numbers(d.x, bins)
    return (np.bincount(index, d.y, bins) / np.bincount(index, None, bins))[index]


def neighbors_regressor(d, k=50, columns=1):
    x, y = (d.x[:, None], d.y) if columns == 1 else d.table(columns)[:2]
    regressor = KNeighborsRegressor(min(k, len(d.x)), n_jobs=-1)
    return regressor.fit(x, y).predict(x)


def fastlowess(d, span=0.05, iterations=0):
    """With its defaults, which fit at some points and interpolate between them."""
    return Lowess(span, iterations=iterations).fit(d.x, d.y).y


def lsq_spline(d, knots=30):
    order = np.argsort(d.x)
    x, picks = d.x[order], np.arange(knots + 2) * (len(d.x) - 1) // (knots + 1)
    return make_lsq_spline(x, d.y[order], np.pad(x[picks], 3, "edge"), method="norm-eq")(d.x)
