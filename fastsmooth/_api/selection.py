"""The outcome of a search, in the forms that callers get it."""

import datetime
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from fastsmooth._api.description import Description, parameter_of, value_of, with_choice
from fastsmooth._core.sample import Sample
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.durations import Duration, nanoseconds_of
from fastsmooth._selection.search import Choice
lazy from fastsmooth._api.plots.searches import Tried, plot_search


def _as_public(value: Any) -> Any:
    """Turn a value for each column into an array, which holds objects if any is a duration."""
    if not isinstance(value, tuple):
        return value
    return np.array(value, object if any(isinstance(each, Duration) for each in value) else None)


def _as_grid(values: list[Any]) -> Any:
    """Return the candidates as one array, with a row for each if it has several values."""
    if isinstance(values[0], Duration):
        return np.array([*map(np.timedelta64, values)])
    return np.array([*map(_as_public, values)])


class Selection:
    """The outcome of a search, as a smoother's `select` returns it.

    A pickle of it is for the same version of fastsmooth only.

    Attributes
    ----------
    best : int, float, timedelta or ndarray
        The chosen value of the smoothing parameter, which is an array if each column has its own.
    smoother : smoother
        The smoother with that value.
    criterion : str
        The name of the score, or "folds".
    grid, scores, df : ndarray
        Every candidate tried, with its score and its degrees of freedom. A given grid keeps its
        order; otherwise they are in increasing order.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> chosen = fs.Regressogram().select(range(12), [0, 1] * 3 + [8, 9] * 3, [1, 2, 4])
    >>> chosen.best, chosen.smoother
    (2, Regressogram(bins=2))
    >>> chosen.grid, chosen.df.round(6), chosen.scores.round(2)
    (array([1, 2, 4]), array([1., 2., 4.]), array([7.3 , 0.3 , 0.53]))
    """

    def __init__(self, smoother: Description, choice: Choice, sample: Sample) -> None:
        parameter = parameter_of(smoother)
        self.smoother: Any = with_choice(smoother, {parameter.name: choice.best}, sample)
        self.best: Any = _as_public(value_of(self.smoother))
        self.criterion = choice.criterion
        self.grid = _as_grid([parameter.present(value, sample) for value in choice.grid])
        self.scores, self.df = np.array(choice.scores), np.array(choice.df)

    def __repr__(self) -> str:
        return f"Selection({self.smoother!r}, criterion={self.criterion!r}, tried={len(self.grid)})"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each candidate's score, and mark the best.

        Candidates with a value for each column are placed by their degrees of freedom.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import matplotlib.pyplot as plt, fastsmooth as fs
        >>> ax = fs.Regressogram().select(range(12), [0, 1] * 3 + [8, 9] * 3, [1, 2, 4]).plot()
        >>> ax.get_legend_handles_labels()[1]
        ['tried', 'bins = 2']
        >>> plt.close(ax.figure)
        """
        tried = Tried(self.criterion, self.grid, self.scores, self.df)
        return plot_search(tried, parameter_of(self.smoother).name, self.best, ax)


class SelectedBandwidth(Selection, float):
    """A `Selection` that is also the float `best`, so that it goes wherever a bandwidth does."""

    def __init__(self, best: float) -> None:
        self.best = best

    __repr__ = float.__repr__


class SelectedDuration(Selection, datetime.timedelta):
    """A `Selection` that is also a duration. Only `best` has any nanoseconds."""

    def __new__(cls, best: Duration) -> Self:
        return super().__new__(cls, microseconds=nanoseconds_of(best) // 1000)

    def __init__(self, best: Duration) -> None:
        self.best = best

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.best,), vars(self)

    def __repr__(self) -> str:
        return repr(self.best)


class SelectedBandwidths(Selection, np.ndarray[Any, np.dtype[np.float64]]):
    """A `Selection` that is also the array `best`. Arithmetic gives plain arrays."""

    def __new__(cls, best: Floats) -> Self:
        return np.array(best).view(cls)

    def __init__(self, best: Floats) -> None:
        self.best = best

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (np.asarray(self),), vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def selected_bandwidth(
    chosen: Selection,
) -> SelectedBandwidth | SelectedDuration | SelectedBandwidths:
    """Return the best bandwidth, as an object that has all the attributes of the selection."""
    single = SelectedBandwidth if isinstance(chosen.best, float) else SelectedDuration
    kind = SelectedBandwidths if np.ndim(chosen.best) else single
    bandwidth = kind(chosen.best)
    vars(bandwidth).update(vars(chosen))
    return bandwidth
