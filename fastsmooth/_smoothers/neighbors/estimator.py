"""The number of neighbours, and where to search for it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from fastsmooth._core.estimator import BatchFitter, Estimator, Parameter, Scale
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Sample, TooFewRowsError
from fastsmooth._engine.groups import nearest_means
from fastsmooth._engine.ordering import MOST_ROWS
from fastsmooth._io.arguments import as_size
from fastsmooth._models.nearest import nearest_model
from fastsmooth._selection.automatic.counts import (
    CountJudge,
    neighbors_judge,
)
from fastsmooth._selection.automatic.pilot import pilot_of
from fastsmooth._selection.design import thinned
from fastsmooth._selection.search import select

_ROWS_TO_SEARCH = 30_000
_FLAT_DEVIATION = 3**-0.5  # This is the standard deviation of a flat kernel of radius 1.


def as_k(value: Any, name: str) -> int:
    return as_size(value, name, 1, MOST_ROWS)


def _within_rows(k: int, sample: Sample) -> int:
    if k > sample.n:
        raise TooFewRowsError(f"k must be at most the {sample.n} rows that take part, got {k}")
    return k


@dataclass(frozen=True)
class NeighborsEstimator(Estimator):
    parameter: ClassVar[Parameter] = Parameter("k", as_k, _within_rows)

    def __post_init__(self) -> None:
        if self.sample.columns > 1 and self.sample.conventions.has_times:
            raise TypeError(
                "k-NN needs one distance across the columns of x, but one of them holds times; "
                "convert it to numbers in a unit that compares with the others"
            )

    def model(self, value: int) -> Model:
        return nearest_model(self.cache, value)

    def choose(self) -> dict[str, Any]:
        """Several columns are searched on a sample. The best k goes as n^(4/(4 + d))."""
        if judge := self.judge():
            return {"k": judge.best}
        few = replace(self, cache=thinned(self.cache, _ROWS_TO_SEARCH))
        growth = (self.sample.n / few.sample.n) ** (4 / (4 + self.sample.columns))
        return {"k": round(select(few).best * growth)}

    def batch_fitter(self, value: int | None, deriv: Any) -> BatchFitter | None:
        return None if value is None else partial(nearest_means, k=value)

    def judge(self) -> CountJudge | None:
        if self.sample.columns > 1:
            return None
        return neighbors_judge(pilot_of(self.cache), _FLAT_DEVIATION, 0)

    def scale(self) -> Scale:
        n, has_columns = self.sample.n, self.sample.columns > 1
        return Scale(1, n**0.8 / 2, n, limits=(1, n), is_count=True, starts_rough=has_columns)

    def value_at(self, smoothness: float) -> int:
        return min(max(round(smoothness), 1), self.sample.n)
