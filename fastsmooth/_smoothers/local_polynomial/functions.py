"""The functions of a local polynomial, which take the data and return a curve or a score."""

from typing import Any

from numpy.typing import ArrayLike

from fastsmooth._api.backends import Backend, open_backend, smooth
from fastsmooth._api.description import required_value
from fastsmooth._api.selection import (
    SelectedBandwidth,
    SelectedBandwidths,
    SelectedDuration,
    selected_bandwidth,
)
from fastsmooth._io.reading import NO_Y
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth.kernels import Kernel


def locpoly(
    x: ArrayLike,
    y: ArrayLike,
    h: Any = None,
    *,
    degree: int = 1,
    deriv: int = 0,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Estimate a curve, or a derivative of it, by local polynomial regression.

    At each point, fit a polynomial in x by least squares with weights w·K(‖(x − point)/h‖). A
    window with too few distinct x for the degree is fitted at the degree that it supports.

    Parameters
    ----------
    x, y : array_like
        The rows, in any order: arrays, lists, series or frames. x has shape (n,), or (n, d) for
        several predictors, and may hold dates. y has shape (n,), or (n, m) for several series that
        are each smoothed as if alone. A row with a missing value takes no part. With the Gaussian
        and one column each, they may be Dask arrays, and a result for every row is then lazy. A y
        of more dimensions is smoothed along its first, and an xarray along the one that x names.
    h : float, duration, array_like or callable, optional
        The bandwidth, in the units of x: the Gaussian's standard deviation, the boxcar's full
        width, and the half width of the other kernels. Each column may have its own, and dates need
        a timedelta or text such as "7D". With None it is chosen from the data and varies along x,
        as `Fit.bandwidth` shows. For one column it may be a vectorised function of x, and the fit
        at each point then has the bandwidth h(point). The function gets a read-only array of
        points, and returns a positive number for each, or a duration if x holds dates.
    degree : int, optional
        The degree of the polynomial: 0, 1, 2 or, for one column, 3.
    deriv : int, optional
        Which derivative to estimate, from 0 (the curve itself) to `degree`. For several columns, 1
        gives the gradient along a last axis of length d. With dates it is per second.
    at : array_like, optional
        The points, or one point. The default is x.
    kernel : str or Kernel, optional
        "gaussian", "epanechnikov", "boxcar", "triangular", "biweight", "triweight" or "tricube".
    weights : array_like, optional
        A precision for each row, proportional to 1/variance. A row of weight 0 takes no part.
    by : array_like, optional
        A label for each row, or several columns of labels. Each group then gets the curve that it
        would get alone, and a row with a missing label gets NaN. With `at`, the result has a column
        for each group, in order of their labels.
    family : {"normal", "binomial", "poisson"}, optional
        "binomial" is for proportions, with any trials as weights, and "poisson" for amounts that
        are not negative. The polynomial is then the log odds or the logarithm of the curve, and
        maximises the local likelihood. They take one column of x, and a degree up to 2. None is
        "normal", or least squares, except that with no h a y of only 0 and 1 gets the binomial.
    period : float or duration, optional
        Puts one column of x on a circle of this length, so that the curve repeats and joins up.
        Distances are then to each row's nearest image. Dates need a duration, of elapsed time.
    side : {"both", "past", "future"}, optional
        "past" keeps only the rows with x up to the point, and "future" those from it on. With no h,
        one is chosen by the error of predicting each row from that side.

    Returns
    -------
    ndarray, float, series or frame
        One float64 for each point, in the order given and in the kind of container that y is; a
        float if `at` is one number. It is NaN where the point is missing, the window is empty, or
        the window cannot support `deriv`. Without `at`, it is also NaN at a row that takes no part,
        if the fit would be extrapolating.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 2, 101)
    >>> fs.locpoly(x, x**2, 0.1, degree=2, deriv=1, at=[0.5, 1.5, 9.0]).round(6)
    array([ 1.,  3., nan])
    >>> fs.locpoly(x, x**2, lambda t: 0.1 + 0.2 * t, degree=2, deriv=1, at=[0.5, 9.0]).round(6)
    array([ 1., 18.])
    >>> xy = np.random.default_rng(0).random((500, 2))
    >>> fs.locpoly(xy, xy[:, 0] * xy[:, 1], [0.1, 0.2], degree=2, deriv=1, at=[0.25, 0.5]).round(6)
    array([0.5 , 0.25])
    """
    return smooth(
        LocalPolynomial(h, degree, kernel, family=family, period=period, side=side),
        x,
        y,
        weights,
        at,
        by,
        deriv,
    )


def loclin(
    x: ArrayLike,
    y: ArrayLike,
    h: Any = None,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Estimate a curve by local linear regression, which is `locpoly` at degree 1.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`.
    h : float, duration, array_like or callable, optional
        The bandwidth, as in `locpoly`. With None it is chosen from the data.
    at : array_like, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.
    by : array_like, optional
        As in `locpoly`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `locpoly`.
    period : float or duration, optional
        As in `locpoly`.
    side : {"both", "past", "future"}, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.loclin([3, 1, 2, 4], [7, 3, None, 9], 1.0).round(6)
    array([7., 3., 5., 9.])
    """
    return locpoly(
        x,
        y,
        h,
        degree=1,
        at=at,
        kernel=kernel,
        weights=weights,
        by=by,
        family=family,
        period=period,
        side=side,
    )


def nadaraya_watson(
    x: ArrayLike,
    y: ArrayLike,
    h: Any = None,
    *,
    at: ArrayLike | None = None,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    by: Any = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> Any:
    """Estimate a curve by the kernel-weighted mean of y, which is `locpoly` at degree 0.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`.
    h : float, duration, array_like or callable, optional
        The bandwidth, as in `locpoly`. With None it is chosen from the data.
    at : array_like, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.
    by : array_like, optional
        As in `locpoly`.
    family : {"normal", "binomial", "poisson"}, optional
        As in `locpoly`.
    period : float or duration, optional
        As in `locpoly`.
    side : {"both", "past", "future"}, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.nadaraya_watson([1, 2, 3, 4], [0, 3, 0, 6], 2.0, kernel="boxcar").round(6)
    array([1.5, 1. , 3. , 3. ])
    """
    return locpoly(
        x,
        y,
        h,
        degree=0,
        at=at,
        kernel=kernel,
        weights=weights,
        by=by,
        family=family,
        period=period,
        side=side,
    )


def _apply(
    x: Any, y: Any, weights: Any, h: Any, degree: int, kernel: str | Kernel
) -> tuple[Backend, Any]:
    """Return the data and its model, for a function that cannot choose h."""
    smoother = LocalPolynomial(h, degree, kernel)
    required_value(smoother)  # This refuses h=None.
    backend = open_backend(x, y, weights)
    return backend, backend.apply(smoother)[1]


def leverage(
    x: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Any:
    """Return the share S_ii that each row's own y has in its fitted value.

    Parameters
    ----------
    x : array_like
        The rows' x, as in `locpoly`.
    h : float, duration, array_like or callable
        The bandwidth, as in `locpoly`.
    degree : int, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.

    Returns
    -------
    ndarray or series
        A leverage for each row. Their sum is the fit's effective degrees of freedom. A row of
        weight 0 has leverage 0, and a row whose x is missing has NaN.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.leverage([1, 2, 3, 9], 2.0, degree=0, kernel="boxcar").round(3)
    array([0.5  , 0.333, 0.5  , 1.   ])
    """
    backend, model = _apply(x, NO_Y, weights, h, degree, kernel)
    return backend.present_rows(model.compute_leverage())


def loocv(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Return the leave-one-out cross-validation score of a local polynomial, from one fit.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, with one column of y.
    h : float, duration, array_like or callable
        The bandwidth, as in `locpoly`.
    degree : int, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.

    Returns
    -------
    float
        The weighted mean squared error of predicting each row from all the others. A row with no
        other in its window is predicted by the nearest rows.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> round(fs.loocv([1, 2, 3, 4], [0, 3, 0, 6], 2.0, degree=0, kernel="boxcar"), 6)
    18.5625
    """
    return float(_apply(x, y, weights, h, degree, kernel)[1].compute_totals().loocv)


def gcv(
    x: ArrayLike,
    y: ArrayLike,
    h: Any,
    *,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> float:
    """Return the generalised cross-validation score of a local polynomial.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, with one column of y.
    h : float, duration, array_like or callable
        The bandwidth, as in `locpoly`.
    degree : int, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.

    Returns
    -------
    float
        mse/(1 − ν/n)², where mse is the weighted mean squared residual and ν is the sum of the
        leverages of the n rows that take part.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> round(fs.gcv([1, 2, 3, 4], [0, 3, 0, 6], 2.0, degree=0, kernel="boxcar"), 3)
    17.816
    """
    return float(_apply(x, y, weights, h, degree, kernel)[1].compute_totals(press=False).gcv)


def select_bandwidth(
    x: ArrayLike,
    y: ArrayLike,
    grid: ArrayLike | None = None,
    *,
    criterion: str = "auto",
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    weights: ArrayLike | None = None,
    family: str | None = None,
    period: Any = None,
    side: str = "both",
) -> SelectedBandwidth | SelectedDuration | SelectedBandwidths:
    """Return the bandwidth with the least score.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, with one column of y.
    grid : array_like, optional
        The candidates, as in `LocalPolynomial.select`. The default searches the whole range that x
        allows.
    criterion : str, optional
        The score, as in `LocalPolynomial.select`.
    degree : int, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    weights : array_like, optional
        As in `locpoly`.
    family, period, side : optional
        As in `locpoly`.

    Returns
    -------
    float, timedelta or ndarray
        The bandwidth, or an array with one for each column. It is also a `Selection`, which holds
        the score of every candidate.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 1, 200)
    >>> y = np.sin(9 * x) + np.random.default_rng(0).normal(0, 0.3, 200)
    >>> h = fs.select_bandwidth(x, y, [0.01, 0.03, 0.1], criterion="loocv")
    >>> h, h.scores.round(3)
    (0.03, array([0.092, 0.087, 0.132]))
    """
    smoother = LocalPolynomial(None, degree, kernel, family=family, period=period, side=side)
    return selected_bandwidth(smoother.select(x, y, grid, criterion=criterion, weights=weights))
