"""Choosing a smoothing parameter, for any linear smoother."""

import reprlib
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsmooth._arguments import as_grid, as_positive
from fastsmooth._count_search import minimise_count
from fastsmooth._folds import fold_numbers, fold_scorer
from fastsmooth._inputs import Data
from fastsmooth._search import match_df, minimise
from fastsmooth._trials import CRITERIA, Trials

if TYPE_CHECKING:
    from fastsmooth._smoother import Smoother

_DF_ROUNDING = 1e-9


class Selection:
    """The outcome of a search. A pickle of it is for the same version of fastsmooth only.

    Attributes
    ----------
    best
        The chosen value of the smoothing parameter.
    smoother
        The smoother with that value.
    criterion
        The name of the score, or "folds".
    grid, scores, df
        Every candidate tried, with its score and its degrees of freedom. A given grid keeps its
        order; otherwise they are in increasing order.
    """

    def __init__(
        self, smoother: "Smoother", criterion: str, grid: list[Any], trials: Trials
    ) -> None:
        self.best: Any = smoother._value
        self.smoother, self.criterion, self.grid = smoother, criterion, np.array(grid)
        tried = [*map(smoother._smoothness, grid)]
        self.scores = np.array([trials.score(value) for value in tried])
        self.df = np.array([trials.totals[value].df for value in tried])

    def __repr__(self) -> str:
        return f"Selection({self.smoother!r}, criterion={self.criterion!r}, tried={len(self.grid)})"


def _check_options(criterion: Any, df: Any, folds: Any) -> None:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        error = ValueError if isinstance(criterion, str) else TypeError
        names = ", ".join(map(repr, CRITERIA))
        raise error(f"criterion must be one of {names}, got {reprlib.repr(criterion)}")
    if folds is not None and criterion not in ("auto", "loocv"):
        raise ValueError(f"folds give their own score, so leave out criterion={criterion!r}")
    if folds is not None and df is not None:
        raise ValueError("df and folds are different ways to choose; give only one of them")


def _new_trials(
    smoother: "Smoother", data: Data, roughest: Any, criterion: str, folds: Any
) -> Trials:
    if folds is None:
        return Trials(
            smoother, data, smoother._scorer(data, roughest, criterion == "loocv"), criterion
        )
    numbers = fold_numbers(folds, data)
    if numbers.max() + 1 == len(numbers):  # a row in each, which needs no refits
        return _new_trials(smoother, data, roughest, "loocv", None)
    plain = smoother._scorer(data, roughest, False)
    return Trials(smoother, data, fold_scorer(smoother, data, numbers, plain), "loocv")


def _falls_short(best: float, trials: Trials, df: float | None) -> bool:
    """Whether a better value may lie beyond the grid."""
    if df is not None:
        reached = [totals.df for totals in trials.totals.values()]
        return not min(reached) * (1 - _DF_ROUNDING) <= df <= max(reached) * (1 + _DF_ROUNDING)
    ends = {min(trials.totals): best / 4, max(trials.totals): best * 4}
    if len(ends) == 1 or best not in ends:
        return False
    return trials.nearest_valid(ends[best]) != trials.nearest_valid(best)


def select(
    smoother: "Smoother",
    data: Data,
    grid: Any = None,
    criterion: Any = "auto",
    df: Any = None,
    folds: Any = None,
) -> Selection:
    """See `Smoother.select`."""
    _check_options(criterion, df, folds)
    df = None if df is None else as_positive(df, "df")
    data.keep_order()
    if grid is None:
        scale = smoother._scale(data)
        roughest = smoother._from_smoothness(scale.roughest, data)
        trials = _new_trials(smoother, data, roughest, criterion, folds)
        if df is not None:
            match_df(trials, scale, df)
        else:
            (minimise_count if scale.whole else minimise)(data, trials, scale)
        tried = sorted(trials.parameters.values())
    else:
        tried = [smoother._as_parameter(value, "each value of grid") for value in as_grid(grid)]
        trials = _new_trials(smoother, data, min(tried, key=smoother._smoothness), criterion, folds)
        trials.add_parameters(tried)
    chosen = trials.best() if df is None else trials.nearest_in_df(df)
    best = trials.parameters[chosen]
    if grid is not None and _falls_short(chosen, trials, df):
        end = "smallest" if best == min(tried) else "largest"
        warnings.warn(
            f"the best {smoother._parameter} is the {end} of the grid, {best:g}; "
            "extend the grid, or leave it out to search the whole range",
            stacklevel=3,
        )
    return Selection(smoother._with(best), criterion if folds is None else "folds", tried, trials)
