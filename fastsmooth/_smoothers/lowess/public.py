"""LOWESS: a local polynomial over the nearest rows, refitted so as to ignore outliers."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

from fastsmooth._api.smoother import Smoother
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Data
from fastsmooth._engine.tolerances import WIDEST_SPAN
from fastsmooth._io.arguments import as_positive, as_whole
from fastsmooth._selection.ladder import Scale
from fastsmooth._selection.steady import steady_choice
from fastsmooth._smoothers.lowess.model import LowessModel
from fastsmooth._smoothers.lowess.windows import neighbors_for

_MOST_ITERATIONS = 1000  # a handful is all that ever matters


@dataclass(frozen=True, init=False)
class Lowess(Smoother):
    """Cleveland's LOWESS, computed at every point, as an immutable description.

    Parameters
    ----------
    span
        The share of the rows in each window, up to 1. The tricube kernel reaches to the farthest
        of them. With None, `fit` chooses it.
    degree
        0, 1 or 2.
    iterations
        How many times to refit with less weight on the rows that have large residuals. Leverages
        and scores take the last weights as fixed.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> x, y = range(9), [0, 1.1, 1.9, 3, 90, 5.1, 5.9, 7, 8]
    >>> round(fs.Lowess(1).fit(x, y).predict(4), 1)
    4.0
    """

    span: float | None
    degree: int
    iterations: int

    _parameter: ClassVar[str] = "span"
    _one_column: ClassVar[str] = "LOWESS"

    def __init__(self, span: float | None = 2 / 3, degree: int = 1, iterations: int = 3) -> None:
        vars(self).update(
            span=None if span is None else self._as_parameter(span, "span"),
            degree=as_whole(degree, "degree", 0, 2),
            iterations=as_whole(iterations, "iterations", 0, _MOST_ITERATIONS),
        )

    def _as_parameter(self, value: Any, name: str) -> float:
        if (span := as_positive(value, name)) > WIDEST_SPAN:
            raise ValueError(
                f"{name} must be at most 1, as a span is a share of the rows, got {span:g}; "
                f"for {span:g} rows, give {span:g} / len(x)"
            )
        return span

    def _from_smoothness(self, smoothness: float, data: Data) -> float:
        return neighbors_for(min(smoothness, 1), data.count) / data.count

    def _automatic(self, data: Data) -> Smoother:
        return steady_choice(self, data)

    def _scale(self, data: Data) -> Scale:
        least = min(2 / data.count, 1)
        return Scale(least, data.count**-0.2, 1, limits=(least, 1), whole=True)

    def _less_biased(self, data: Data) -> Smoother:
        higher = copy.copy(self)
        vars(higher).update(degree=self.degree + 1)  # which may be more than users can ask for
        return higher

    def _apply(self, data: Data) -> Model:
        return LowessModel(
            data, neighbors_for(self._value, data.count), self.degree, self.iterations
        )
