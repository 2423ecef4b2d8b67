"""Choosing a smoothing parameter, for any linear smoother."""

import reprlib
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._engine.problem import read_only
from fastsmooth._folds import fold_numbers, fold_scorer
from fastsmooth._inputs import Data, as_grid, as_positive
from fastsmooth._search import match_df, minimise
from fastsmooth._trials import CRITERIA, Trials

if TYPE_CHECKING:
    from fastsmooth._smoother import Smoother


@dataclass(frozen=True, eq=False, repr=False)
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

    best: float
    smoother: "Smoother"
    criterion: str
    grid: NDArray[np.float64]
    scores: NDArray[np.float64]
    df: NDArray[np.float64]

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
    values = [] if grid is None else [smoother._as_parameter(v, "grid") for v in as_grid(grid)]
    data.keep_order()
    numbers = None if folds is None else fold_numbers(folds, data)
    refits = numbers is not None and numbers.max() + 1 < len(numbers)  # else it is plain LOOCV
    scale = None if values else smoother._scale(data)
    press = not refits and (criterion == "loocv" or folds is not None)
    scorer = smoother._scorer(data, scale.roughest if scale else min(values), press)
    if numbers is not None and refits:
        scorer = fold_scorer(smoother, data, numbers, scorer)
    trials = Trials(data, scorer, criterion if folds is None else "loocv")
    if scale is None:
        trials.add(values)
    elif df is None:
        minimise(data, trials, scale)
    else:
        match_df(trials, scale, df)

    tried = values or sorted(trials.totals)
    if df is not None:
        best = min(sorted(tried, reverse=True), key=lambda v: abs(trials.totals[v].df - df))
    else:
        best = trials.best()
        if len(set(values)) > 1 and best in (min(values), max(values)):
            end = "smallest" if best == min(values) else "largest"
            warnings.warn(
                f"the best score is at the {end} {smoother._parameter} of the grid, {best:g}; "
                "extend the grid, or leave it out to search the whole range",
                stacklevel=3,
            )
    columns = tried, [trials.score(v) for v in tried], [trials.totals[v].df for v in tried]
    name = criterion if folds is None else "folds"
    return Selection(best, smoother._with(best), name, *(read_only(np.array(c)) for c in columns))
