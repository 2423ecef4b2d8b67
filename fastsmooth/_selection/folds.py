"""Cross-validation by folds, each of which is all the rows that have one label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Estimator, Scorer
from fastsmooth._core.families import FamilyModel
from fastsmooth._core.sample import Sample, read_sample
from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices, Meter, is_present
from fastsmooth._io.labels import read_labels

_CLUSTER_FOLDS, _MANY_FOLDS = 5, 20
_USUAL_ROUNDS = 10  # A search with no grid scores its candidates in about this many batches.


def fold_numbers(folds: Any, cache: SampleCache) -> Indices:
    """Return the number of each usable row's fold, counted from 0, with the rows in order of x."""
    n, hint = len(cache.sample.x), "; np.arange(n) * k // n makes k blocks"
    numbers = read_labels(folds, n, cache.sample.checked.usable, "folds", hint)
    return numbers[cache.order.points.places(n)]


def cluster_folds(sample: Sample, clusters: Indices) -> Indices:
    """Return a fold for each row. Whole clusters are dealt out in order of their mean x and y.

    So every fold spans the range of x, and the labels themselves make no difference.
    """
    used, x = sample.usable_part(clusters), sample.x if sample.columns == 1 else sample.x[:, 0]
    shares = 1 / np.bincount(used)[used]
    # The means are rounded, so that the order of the rows cannot break a tie.
    means = [np.bincount(used, shares * sample.usable_part(each)) for each in (sample.rows.y, x)]
    keys = [np.round((each - each.min()) / (np.ptp(each) or 1), 9) for each in means]
    return np.asarray(np.lexsort(keys).argsort() % _CLUSTER_FOLDS)[clusters]


def fold_scorer(estimator: Estimator, numbers: Indices, plain: Scorer) -> Scorer:
    """Return a scorer like `plain`, whose PRESS comes from a fit without each fold.

    Where such a fit is NaN, the mean of the nearest rows predicts in its place.
    """
    sample, (keys, all_y, all_w) = estimator.sample, estimator.cache.sites.members
    all_x = keys if sample.columns == 1 else sample.x[keys.astype(np.intp)]
    folds = int(numbers.max()) + 1

    def squares_in(fold: int, values: Sequence[Any], meter: Meter) -> Floats:
        held, squares = numbers == fold, np.zeros(len(values))
        x, y, w = read_only(all_x[held]), all_y[held], all_w[held] if is_present(all_w) else 1.0
        rest = read_sample(all_x[~held], all_y[~held], all_w[~held] if is_present(all_w) else None)
        on_rest = replace(estimator, cache=SampleCache(rest))
        for k, value in enumerate(values):
            model = on_rest.model(value)
            predicted = model.predict(x, 0)
            if isinstance(model, FamilyModel):  # Beyond the rows, its curve may grow exponentially.
                predicted.clip(max=sample.checked.y.high, out=predicted)
            if (empty := np.isnan(predicted)).any():
                predicted[empty] = model.nearest_means(x[empty])
            with np.errstate(over="ignore"):
                squares[k] = (w * (y - predicted) ** 2).sum()
            meter.advance(1 / folds)
        return squares

    def score(values: Sequence[Any], meter: Meter, residual_df: bool = False) -> list[Totals]:
        press = np.zeros(len(values))
        rounds = 1 if meter.is_bounded else _USUAL_ROUNDS
        of_folds = Meter("leaving out folds", folds, folds > _MANY_FOLDS, rounds)
        with of_folds, np.errstate(over="ignore"):
            for fold in range(folds if values else 0):
                press += squares_in(fold, values, meter)
                of_folds.advance()
        totals = plain(values, Meter("", None, wanted=False), residual_df)
        return [
            each._replace(press=squares)
            for each, squares in zip(totals, press.tolist(), strict=True)
        ]

    return score
