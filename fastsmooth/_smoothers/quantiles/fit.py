"""Quantile curves applied to data."""

from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from fastsmooth._api.backends import Backend
from fastsmooth._api.description import query_for
from fastsmooth._api.fit import make_fit
from fastsmooth._engine.problem import read_only
from fastsmooth._io.arguments import as_level
from fastsmooth._io.presentation import Query
from fastsmooth._smoothers.quantiles.model import QuantileModel
lazy from fastsmooth._api.plots.drawing import Style
lazy from fastsmooth._api.plots.fans import plot_fan


class QuantileFit:
    """A `LocalQuantile` applied to data, as its `fit` returns it.

    If `q` is a list, each result has a column for each level. It holds its own copy of the data. A
    pickle of it is for the same version only.

    Attributes
    ----------
    smoother : LocalQuantile
        The smoother, with h filled in.
    n : int
        The number of rows that take part.
    fitted : ndarray, series or frame
        The curves at each row's x.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.LocalQuantile(0.5, 9.0).fit(range(5), [0, 1, 50, 3, 4]).fitted.round(6)
    array([0., 1., 2., 3., 4.])
    """

    def __init__(
        self, smoother: Any, backend: Backend, model: QuantileModel, is_automatic: bool
    ) -> None:
        self._smoother, self._backend, self._model = smoother, backend, model

    def __repr__(self) -> str:
        return f"QuantileFit({self.smoother!r}, n={self.n})"

    def __reduce__(self) -> tuple[Any, ...]:
        return make_fit, (self._smoother, self._backend)

    def _query(self, at: ArrayLike | None) -> Query:
        return query_for(self._smoother, self._model.sample, at)

    @property
    def smoother(self) -> Any:
        """The smoother, with h filled in."""
        return self._smoother

    @property
    def n(self) -> int:
        """The number of rows that take part."""
        return self._model.n

    @cached_property
    def fitted(self) -> Any:
        """The curves at each row's x, or NaN at a row with no y where they would extrapolate."""
        return self._query(None).present(read_only(self._model.fill(0)))

    def predict(self, at: ArrayLike | None = None) -> Any:
        """Return the curves.

        Parameters
        ----------
        at : array_like, optional
            The points, or one point. The default is every row's x.

        Returns
        -------
        ndarray, float, series or frame
            A value for each point and level, as in `quantile`.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> round(fs.LocalQuantile(0.5, 9.0).fit(range(5), [0, 1, 50, 3, 4]).predict(2.5), 6)
        2.5
        """
        query = self._query(at)
        return query.present(self._model.curve(query.points, 0))

    def bandwidth(self, at: ArrayLike | None = None) -> Any:
        """Return the h in use at each point.

        Parameters
        ----------
        at : array_like, optional
            As in `predict`.

        Returns
        -------
        ndarray, float, timedelta64, series or frame
            A bandwidth for each value that `predict` gives.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fs.LocalQuantile(0.5, lambda t: 1 + t).fit(range(3), [0, 1, 5]).bandwidth()
        array([1., 2., 3.])
        """
        query = self._query(at)
        return query.present_lengths(self._model.bandwidths(query.points, 0))

    def interval(self, at: ArrayLike | None = None, *, level: float = 0.95) -> tuple[Any, Any]:
        """Return a pointwise confidence interval for each true quantile.

        Its ends are the curves of a lower and a higher level, so they follow any skew or ties in y.

        Parameters
        ----------
        at : array_like, optional
            As in `predict`.
        level : float, optional
            The probability that the interval covers.

        Returns
        -------
        lower, upper : ndarray, float, series or frame
            The ends of the interval, for each value that `predict` gives.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 2000)
        >>> y = np.random.default_rng(0).exponential(1 + x)
        >>> lower, upper = fs.LocalQuantile(0.9).fit(x, y).interval(0.5)
        >>> lower < 1.5 * np.log(10) < upper
        np.True_
        """
        query, model = self._query(at), self._model
        lower, upper = (
            query.present(model.blank(end) if at is None else end)
            for end in model.interval(query.points, as_level(level))
        )
        return lower, upper

    def plot(
        self,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        label: str | None = None,
        color: Any = None,
        data: bool = True,
    ) -> Axes:
        """Draw the data, with several levels as a fan, or a single one with its `interval`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            As in `Fit.plot`.
        level : float, optional
            As in `interval`.
        label, color, data : optional
            As in `Fit.plot`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import matplotlib.pyplot as plt, fastsmooth as fs
        >>> ax = fs.LocalQuantile([0.1, 0.5, 0.9], 2.0).fit(range(6), [0, 3, 1, 6, 4, 5]).plot()
        >>> ax.get_legend_handles_labels()[1]
        ['10%', '50%', '90%']
        >>> plt.close(ax.figure)
        """
        model, style = self._model, Style.read(label, color, data)
        return plot_fan(model, model.levels, model.interval, ax, as_level(level), style)
