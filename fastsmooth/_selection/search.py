"""Choosing a smoothing parameter, for any linear smoother."""

import os
import warnings
from functools import partial
from typing import Any, Protocol

import numpy as np

from fastsmooth._api.selection import Selection, as_text
from fastsmooth._core.sample import Data
from fastsmooth._engine.runtime import Meter
from fastsmooth._engine.tolerances import VALUE_PROMISE
from fastsmooth._io.arguments import as_choice, as_grid, as_positive
from fastsmooth._selection.folds import fold_numbers, fold_scorer
from fastsmooth._selection.ladder import Scale, match_df
from fastsmooth._selection.trials import CRITERIA, Scorer, Smoothness, Trials
lazy from fastsmooth._api.smoother import Smoother


class Whole(Protocol):
    """All the rows, where the data in memory is only a sample of them."""

    def scale(self, of_sample: Scale) -> Scale: ...

    def scorer(self, roughest: Any, press: bool) -> Scorer: ...


def warn(message: str) -> None:
    """From the first line outside this package."""
    warnings.warn(message, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def candidates_in(grid: Any, smoother: Smoother, columns: int) -> list[Any]:
    given = [] if grid is None else as_grid(grid, columns)
    return [smoother._as_parameter(value, "each value of grid") for value in given]


def check_options(criterion: Any, df: Any, folds: Any) -> float | None:
    """Returns df as a float."""
    as_choice(criterion, "criterion", CRITERIA)
    wanted = None if df is None else as_positive(df, "df")
    if folds is not None and criterion not in ("auto", "loocv"):
        raise ValueError(f"folds give their own score, so leave out criterion={criterion!r}")
    if folds is not None and df is not None:
        raise ValueError("df and folds are different ways to choose; give only one of them")
    return wanted


def _new_trials(
    smoother: Smoother,
    data: Data,
    criterion: str,
    folds: Any,
    whole: Whole | None,
    meter: Meter,
    roughest: Any,
) -> Trials:
    numbers = None if folds is None else fold_numbers(folds, data)
    criterion = criterion if numbers is None else "loocv"
    if whole:
        scorer = whole.scorer(roughest, criterion == "loocv")
    elif numbers is None or numbers.max() + 1 == len(numbers):  # a row in each needs no refits
        scorer = smoother._scorer(data, roughest, criterion == "loocv")
    else:
        scorer = fold_scorer(smoother, data, numbers, smoother._scorer(data, roughest, False))
    return Trials(smoother, data, scorer, criterion, meter)


def _falls_short(best: Smoothness, trials: Trials, df: float | None) -> bool:
    """Whether a better value may lie beyond the grid."""
    if df is not None:
        reached = [totals.df for totals in trials.totals.values()]
        return not min(reached) * (1 - VALUE_PROMISE) <= df <= max(reached) * (1 + VALUE_PROMISE)
    ends = {min(trials.totals): 1 / 4, max(trials.totals): 4}
    if len(ends) == 1 or best not in ends:
        return False
    if isinstance(best, tuple):
        return True
    return bool(trials.nearest_valid(best * ends[best]) != trials.nearest_valid(best))


def select(
    smoother: Smoother,
    data: Data,
    grid: Any = None,
    criterion: Any = "auto",
    df: Any = None,
    folds: Any = None,
    whole: Whole | None = None,
) -> Selection:
    """See `Smoother.select`."""
    df = check_options(criterion, df, folds)
    smoother._admit(data)
    data.keep_order()
    given = candidates_in(grid, smoother, data.columns)
    tried = [smoother._with(value)._measured(data)._value for value in given]
    with Meter(f"choosing {smoother._parameter}", len(set(tried)) or None) as meter:
        trials_from = partial(_new_trials, smoother, data, criterion, folds, whole, meter)
        if tried:
            trials = trials_from(min(tried, key=smoother._smoothness))
            trials.add_parameters(tried)
        else:
            scale = whole.scale(smoother._scale(data)) if whole else smoother._scale(data)
            trials = trials_from(smoother._from_smoothness(scale.roughest, data))
            if df is None:
                smoother._minimise(data, trials, scale)
            else:
                match_df(trials, scale, df)
            tried = sorted(trials.parameters.values())
        chosen = trials.best() if df is None else trials.nearest_in_df(df)
    best = trials.parameters[chosen]
    if given and _falls_short(chosen, trials, df):
        ends = ("roughest", "smoothest") if np.ndim(best) else ("smallest", "largest")
        end = ends[chosen != min(trials.totals) if np.ndim(best) else best != min(tried)]
        values = as_text(smoother._with(best)._as_given(data)._value)
        warn(
            f"the best {smoother._parameter} is the {end} of the grid, {values}; "
            "extend the grid, or leave it out to search the whole range"
        )
    return Selection(smoother._with(best), criterion if folds is None else "folds", tried, trials)
