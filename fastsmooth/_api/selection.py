"""The outcome of a search, in the forms that callers get it."""

import datetime
from typing import Any, Self

import numpy as np
lazy from matplotlib.axes import Axes

from fastsmooth._core.sample import Data
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.durations import Duration, duration_text, nanoseconds_of
from fastsmooth._selection.trials import Trials
lazy from fastsmooth._api.plots import plot_selection
lazy from fastsmooth._api.smoother import Smoother


def _as_public(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return np.array(value, None if all(isinstance(own, (int, float)) for own in value) else object)


class Selection:
    """The outcome of a search. A pickle of it is for the same version of fastsmooth only.

    Attributes
    ----------
    best
        The chosen value of the smoothing parameter, which is an array if each column has its own.
    smoother
        The smoother with that value.
    criterion
        The name of the score, or "folds".
    grid, scores, df
        Every candidate tried, with its score and its degrees of freedom. A given grid keeps its
        order; otherwise they are in increasing order.
    """

    def __init__(self, smoother: Smoother, criterion: str, grid: list[Any], trials: Trials) -> None:
        self.best: Any = _as_public(smoother._value)
        self.smoother, self.criterion, self.grid = smoother, criterion, np.array(grid)
        tried = [*map(smoother._smoothness, grid)]
        self.scores = np.array([trials.score(value) for value in tried])
        self.df = np.array([trials.totals[value].df for value in tried])

    def __repr__(self) -> str:
        return f"Selection({self.smoother!r}, criterion={self.criterion!r}, tried={len(self.grid)})"

    def _as_given(self, data: Data) -> Self:
        """With durations for the bandwidths of columns that hold times."""
        if (smoother := self.smoother._as_given(data)) is not self.smoother:
            grid = [smoother._with(own)._as_given(data)._value for own in self.grid.tolist()]
            self.smoother, self.best = smoother, _as_public(smoother._value)
            self.grid = (
                np.array(grid, object)
                if data.columns > 1
                else np.array([*map(np.timedelta64, grid)])
            )
        return self

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each candidate's score and mark the best, on these matplotlib axes or on new ones.

        Candidates with a value for each column are placed by their degrees of freedom.
        """
        return plot_selection(self, ax)


class SelectedBandwidth(Selection, float):
    """A `Selection` that is also the float `best`, so that it goes wherever a bandwidth does."""

    def __init__(self, best: float) -> None:
        self.best = best

    __repr__ = float.__repr__


class SelectedDuration(Selection, datetime.timedelta):
    """The same for a duration. As a timedelta it lacks any nanoseconds that `best` has."""

    def __new__(cls, best: Duration) -> Self:
        return super().__new__(cls, microseconds=nanoseconds_of(best) // 1000)

    def __init__(self, best: Duration) -> None:
        self.best = best

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.best,), vars(self)

    def __repr__(self) -> str:
        return repr(self.best)


class SelectedBandwidths(Selection, np.ndarray[Any, np.dtype[np.float64]]):
    """The same for the array of a bandwidth for each column. Arithmetic gives plain arrays."""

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


def as_text(value: Any) -> str:
    """A value of the parameter."""
    values = value if isinstance(value, tuple) else [value]
    return ", ".join(
        duration_text(own) if isinstance(own, Duration) else f"{own:g}" for own in values
    )


def selected_bandwidth(
    chosen: Selection,
) -> SelectedBandwidth | SelectedDuration | SelectedBandwidths:
    single = SelectedBandwidth if isinstance(chosen.best, float) else SelectedDuration
    bandwidth = (SelectedBandwidths if np.ndim(chosen.best) else single)(chosen.best)
    vars(bandwidth).update(vars(chosen))
    return bandwidth
