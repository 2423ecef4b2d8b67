"""The function and the class for quantile curves."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._api.backends import open_backend, smooth
from fastsmooth._api.description import Description, Recipe
from fastsmooth._api.fit import make_fit
from fastsmooth._io.arguments import as_levels
from fastsmooth._smoothers.local_polynomial.automatic import Profile
from fastsmooth._smoothers.local_polynomial.bandwidths import read_h
from fastsmooth._smoothers.quantiles.estimator import QuantileEstimator
from fastsmooth._smoothers.quantiles.fit import QuantileFit

_RECIPE = Recipe(QuantileEstimator, QuantileFit, columns="q")


@dataclass(frozen=True, init=False)
class LocalQuantile(Description, recipe=_RECIPE):
    """Quantile curves: an immutable description that `fit` applies to data.

    Parameters
    ----------
    q : float or array_like, optional
        As in `quantile`.
    h : float, duration or callable, optional
        As in `quantile`. With None, `fit` chooses it.
    profiles : optional
        How each level's bandwidth varies along x, as a multiple of h. The automatic fit sets them
        in `fit.smoother`, which therefore reproduces that fit.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.LocalQuantile([0.1, 0.9], 2.0)
    LocalQuantile(q=(0.1, 0.9), h=2.0)
    """

    q: float | tuple[float, ...]
    h: Any
    profiles: tuple[Profile, ...] | None

    def __init__(
        self, q: Any = 0.5, h: Any = None, *, profiles: tuple[Profile, ...] | None = None
    ) -> None:
        vars(self).update(q=as_levels(q), h=read_h(h), profiles=profiles)
        is_valid = isinstance(profiles, tuple) and [*map(type, profiles)] == [Profile] * np.size(q)
        if profiles is not None and (callable(h) or not is_valid):
            raise ValueError(
                "profiles must be those of an automatic fit's smoother, with its q and a number "
                "for h; set profiles=None"
            )

    def __repr__(self) -> str:
        profiles = f", profiles={self.profiles!r}" if self.profiles else ""
        return f"{type(self).__name__}(q={self.q!r}, h={self.h!r}{profiles})"

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> QuantileFit:
        """Apply the smoother to a copy of the data. An h left as None is chosen for it.

        Parameters
        ----------
        x, y : array_like
            The rows, as in `quantile`, with one column of y.
        weights : array_like, optional
            As in `quantile`.
        cluster : array_like, optional
            As in `LocalPolynomial.fit`.

        Returns
        -------
        QuantileFit
            The curves, with their intervals.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fs.LocalQuantile(0.5, 9.0).fit(range(5), [0, 1, 50, 3, 4])
        QuantileFit(LocalQuantile(q=0.5, h=9.0), n=5)
        """
        return cast(QuantileFit, make_fit(self, open_backend(x, y, weights, cluster, copy=True)))


def quantile(
    x: ArrayLike,
    y: ArrayLike,
    q: Any = 0.5,
    h: Any = None,
    *,
    at: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Any = None,
) -> Any:
    """Estimate quantiles of y along x, by local lines that minimise the check loss.

    The line with the Gaussian kernel is exact at nodes up to h/3 apart, and the curve joins them.
    Several levels are sorted at each point, so that they never cross.

    Parameters
    ----------
    x, y : array_like
        The rows, as in `locpoly`, in memory and with one column of x.
    q : float or array_like, optional
        The level, between 0 and 1, or a list of levels for one column of y.
    h : float, duration or callable, optional
        The bandwidth, as in `locpoly`. With None, each level gets its own, which varies along x.
    at : array_like, optional
        As in `locpoly`.
    weights : array_like, optional
        How much each row counts. A row of weight 0 takes no part.
    by : array_like, optional
        As in `locpoly`.

    Returns
    -------
    ndarray, float, series or frame
        The curve at each point, as in `locpoly`. A list of levels adds a last axis, or gives a
        frame a column for each.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 1, 20_000)
    >>> y = np.random.default_rng(0).uniform(0, 1 + x)
    >>> fs.quantile(x, y, [0.1, 0.5, 0.9], at=[0, 1]).round(1)
    array([[0.1, 0.5, 0.9],
           [0.2, 1. , 1.8]])
    """
    return smooth(LocalQuantile(q, h), x, y, weights, at, by)
