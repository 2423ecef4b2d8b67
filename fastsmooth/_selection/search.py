"""Choosing the smoothing parameter of an estimator, from a grid or over its whole scale."""

import os
import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastsmooth._core.estimator import (
    Estimator,
    Judge,
    Parameter,
    Scale,
    Scorer,
    Scoring,
    Smoothness,
)
from fastsmooth._engine.runtime import Meter
from fastsmooth._engine.tolerances import VALUE_PROMISE
from fastsmooth._io.arguments import as_choice, as_grid, as_positive
from fastsmooth._io.presentation import as_text
from fastsmooth._selection.columns import minimise_columns
from fastsmooth._selection.counts import minimise_count
from fastsmooth._selection.design import repeated_rows
from fastsmooth._selection.folds import cluster_folds, fold_numbers, fold_scorer
from fastsmooth._selection.ladder import match_df, minimise
from fastsmooth._selection.trials import CRITERIA, Trials


class Choice(NamedTuple):
    """The outcome of a search, with the parameter's values as the estimator measures them."""

    best: Any
    criterion: str
    grid: list[Any]
    scores: list[float]
    df: list[float]


class AllRows(Protocol):
    """The scale and scorer of all the rows, if the estimator's sample holds only some of them."""

    def scale(self) -> Scale: ...
    def judge(self) -> Judge | None: ...
    def scorer(self, scoring: Scoring) -> Scorer: ...


def warn(message: str) -> None:
    """Warn from the first line outside this package."""
    package = os.path.dirname(os.path.dirname(__file__))
    warnings.warn(message, skip_file_prefixes=(package + os.sep,))


def read_candidates(grid: Any, parameter: Parameter, columns: int) -> list[Any]:
    """Return the checked values of the caller's grid, which are none if it is None."""
    given = [] if grid is None else as_grid(grid, columns)
    return [parameter.read(value, "each value of grid") for value in given]


def check_options(criterion: Any, df: Any, folds: Any) -> float | None:
    """Refuse ways of choosing that do not go together, and return df as a float."""
    as_choice(criterion, "criterion", CRITERIA)
    wanted = None if df is None else as_positive(df, "df")
    if folds is not None and criterion not in ("auto", "loocv"):
        raise ValueError(f"folds give their own score, so leave out criterion={criterion!r}")
    if folds is not None and df is not None:
        raise ValueError("df and folds are different ways to choose; give only one of them")
    return wanted


def _scorer(estimator: Estimator, rows: AllRows, scoring: Scoring, folds: Any) -> Scorer:
    if folds is not None:
        numbers = fold_numbers(folds, estimator.cache)
        if numbers.max() + 1 < len(numbers):  # With one row in each fold, PRESS needs no refits.
            return fold_scorer(estimator, numbers, rows.scorer(scoring._replace(press=False)))
    return rows.scorer(scoring)


def _minimise(estimator: Estimator, trials: Trials, scale: Scale) -> None:
    if columns := estimator.column_scales():
        minimise_columns(trials, columns, estimator.sample.n)
    elif scale.is_count:
        minimise_count(estimator.cache, trials, scale)
    else:
        minimise(estimator.cache.sites, trials, scale)


def _falls_short(best: Smoothness, trials: Trials, df: float | None) -> bool:
    """Whether a better value may lie beyond the grid."""
    if df is not None:
        reached = [totals.df for totals in trials.totals.values()]
        return not min(reached) * (1 - VALUE_PROMISE) <= df <= max(reached) * (1 + VALUE_PROMISE)
    beyond = {min(trials.totals): 1 / 4, max(trials.totals): 4}  # a factor outwards from each end
    if len(beyond) == 1 or best not in beyond:
        return False
    if isinstance(best, tuple):
        return True
    return bool(trials.nearest_valid(best * beyond[best]) != trials.nearest_valid(best))


def _warn_of_end(estimator: Estimator, chosen: Smoothness, trials: Trials) -> None:
    best, parameter = trials.values[chosen], estimator.parameter
    if np.ndim(best):
        end = "roughest" if chosen == min(trials.totals) else "smoothest"
    else:
        end = "smallest" if best == min(trials.values.values()) else "largest"
    warn(
        f"the best {parameter.name} is the {end} of the grid, "
        f"{as_text(parameter.present(best, estimator.sample))}; "
        "extend the grid, or leave it out to search the whole range"
    )


def select(
    estimator: Estimator,
    grid: Any = None,
    criterion: Any = "auto",
    df: Any = None,
    folds: Any = None,
    all_rows: AllRows | None = None,
) -> Choice:
    """Search as `Smoother.select` describes."""
    df = check_options(criterion, df, folds)
    sample, parameter, rows = estimator.sample, estimator.parameter, all_rows or estimator
    given = read_candidates(grid, parameter, sample.columns)
    given = [parameter.measure(value, sample) for value in given]
    is_auto = criterion == "auto" and folds is None and df is None  # Matching df needs no judge.
    judge = rows.judge() if is_auto else None
    if is_auto and not judge and sample.clusters is not None:
        folds = cluster_folds(sample, sample.clusters)
    score = criterion if folds is None else "loocv"
    known = given or (judge.candidates() if judge else [])
    counts_repeats = score == "auto" and not judge and all_rows is None  # That needs every row.
    is_sorted = not known or folds is not None  # Known candidates need no sort.
    repeats = repeated_rows(estimator.cache.sites) if counts_repeats else 0

    with Meter(f"choosing {parameter.name}", len(set(known)) or None) as meter:

        def trials_from(roughest: Any) -> Trials:
            scorer = _scorer(estimator, rows, Scoring(roughest, score == "loocv", is_sorted), folds)
            return Trials(estimator, scorer, judge or score, repeats, meter)

        if known:
            trials = trials_from(min(known, key=estimator.smoothness))
            trials.add_values(known)
        else:
            scale = rows.scale()
            trials = trials_from(estimator.value_at(scale.roughest))
            if df is None:
                _minimise(estimator, trials, scale)
            else:
                match_df(trials, scale, df)
            trials.finish()
        chosen = trials.best() if df is None else trials.nearest_in_df(df)

    if given and _falls_short(chosen, trials, df):
        _warn_of_end(estimator, chosen, trials)
    tried = given or sorted(trials.values.values())
    keys = [*map(estimator.smoothness, tried)]
    scores, dfs = [*map(trials.score, keys)], [trials.totals[key].df for key in keys]
    name = criterion if folds is None else "folds"
    return Choice(trials.values[chosen], name, tried, scores, dfs)
