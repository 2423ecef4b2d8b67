"""Cross-validation by folds, each of which is all the rows that have one label."""

import reprlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import Estimator, Scorer
from fastsmooth._core.sample import read_sample
from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Indices, Meter, is_present
from fastsmooth._io.arrays import as_array


def fold_numbers(folds: Any, cache: SampleCache) -> Indices:
    """Return the number of each usable row's fold, counted from 0, with the rows in order of x."""
    n = len(cache.sample.x)
    folds = as_array(folds, "folds") if isinstance(folds, range) else folds
    # A list is read as objects, or NumPy would turn a NaN among text into the label "nan".
    labels = np.ma.asanyarray(
        np.fromiter(folds, object) if isinstance(folds, (list, tuple)) else folds
    )
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"folds must have a label for each of the {n} rows of x, got {reprlib.repr(folds)}; "
            "np.arange(n) * k // n makes k blocks"
        )
    labels = labels.reshape(-1)[cache.order.points.places(n)]
    try:
        missing = np.ma.is_masked(labels) or np.any(labels != labels)
        distinct, numbers = np.unique(labels.data, return_inverse=True)
    except TypeError, ValueError:
        raise TypeError("folds must hold labels of one kind, with none missing") from None
    if missing:
        raise ValueError("folds must have a label for every row that takes part, got a missing one")
    if len(distinct) < 2:
        raise ValueError(f"folds must hold at least two labels, got only {distinct.item(0)!r}")
    return numbers


def fold_scorer(estimator: Estimator, numbers: Indices, plain: Scorer) -> Scorer:
    """Return a scorer like `plain`, whose PRESS comes from a fit without each fold.

    Where such a fit is NaN, the mean of the nearest rows predicts in its place.
    """
    sample, (keys, all_y, all_w) = estimator.sample, estimator.cache.sites.members
    all_x = keys if sample.columns == 1 else sample.x[keys.astype(np.intp)]
    folds = numbers.max() + 1

    def score(values: Sequence[Any], meter: Meter, residual_df: bool = False) -> list[Totals]:
        press = np.zeros(len(values))
        for fold in range(folds):
            held = numbers == fold
            x, y, w = read_only(all_x[held]), all_y[held], all_w[held] if is_present(all_w) else 1.0
            rest = read_sample(
                all_x[~held], all_y[~held], all_w[~held] if is_present(all_w) else None
            )
            on_rest = replace(estimator, cache=SampleCache(rest))
            for k, value in enumerate(values):
                model = on_rest.model(value)
                predicted = model.predict(x, 0)
                if (empty := np.isnan(predicted)).any():
                    predicted[empty] = model.nearest_means(x[empty])
                with np.errstate(over="ignore"):
                    press[k] += (w * (y - predicted) ** 2).sum()
                meter.advance(1 / folds)
        totals = plain(values, Meter("", None, wanted=False), residual_df)
        return [
            each._replace(press=squares)
            for each, squares in zip(totals, press.tolist(), strict=True)
        ]

    return score
