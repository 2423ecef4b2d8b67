"""The protocol of an estimator: one kind of smoother on one sample, with its parameter open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import CurveModel, Model
from fastsmooth._core.sample import Sample
from fastsmooth._core.scores import Totals
from fastsmooth._engine.groups import Batch, Fitted
from fastsmooth._engine.runtime import Floats, Meter

# A search knows a value of the parameter by its smoothness, which grows roughly in step with 1/ν.
# It is a positive number or, with a value for each column, a tuple that starts with one.
Smoothness = Any


def _unchanged(value: Any, sample: Sample) -> Any:
    return value


class Parameter(NamedTuple):
    """The smoothing parameter, and its way from the caller's terms to an estimator's and back."""

    name: str
    read: Callable[[Any, str], Any]  # It returns a valid value, or raises an error with that name.
    measure: Callable[[Any, Sample], Any] = _unchanged  # It may refuse a value for this sample.
    present: Callable[[Any, Sample], Any] = _unchanged
    companions: tuple[str, ...] = ()  # These options belong to its value, and are None without one.


class Scale(NamedTuple):
    """The range of smoothness that is worth searching, and how to go through it."""

    roughest: float
    typical: float
    smoothest: float
    limits: tuple[float, float]  # No smoothness outside these is valid.
    is_count: bool = False
    is_ragged: bool = False  # One count can fit far better than those beside it.
    starts_rough: bool = False  # The smooth counts are too slow to start from.
    batch: int = 1  # This many counts cost little more to try than one.


class ColumnScales(NamedTuple):
    """For each column, the least and the greatest bandwidth worth trying, and its spread."""

    roughest: Floats
    spreads: Floats
    smoothest: Floats
    start: Floats | None = None  # If it is given, only its neighbourhood is searched.

    def clip(self, h: Floats) -> tuple[float, ...]:
        return tuple(np.clip(h, self.roughest, self.smoothest).tolist())


class Scorer(Protocol):
    def __call__(
        self, values: Sequence[Any], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        """Return the totals at each value of the parameter, and count each on the meter."""


@runtime_checkable
class RoughScorer(Scorer, Protocol):
    def finish(self) -> None:
        """Give exact totals from now on. Those so far were only near enough to guide a search."""


class Judge(Protocol):
    """What stands in for AICc under the criterion "auto"."""

    def scores(self, values: Sequence[Any]) -> list[float]: ...

    def candidates(self) -> list[Any]:
        """Return the best value of the parameter, and some on either side of it."""


type BatchFitter = Callable[[Batch], Fitted]


class Scoring(NamedTuple):
    """What a search tells a scorer in advance."""

    roughest: Any  # No rougher value will be asked for.
    press: bool  # The sum of squared loo residuals is needed.
    is_sorted: bool  # The search needs the sorted rows itself, so they cost a scorer nothing.


def scorer_of_models(model: Callable[[Any], Any], scoring: Scoring) -> Scorer:
    """Return the scorer that makes a model for each value."""

    def score(values: Sequence[Any], meter: Meter, residual_df: bool = False) -> list[Totals]:
        def totals(value: Any) -> Any:
            return model(value).compute_totals(residual_df, scoring.press)

        return [*map(meter.counting(totals), values)]

    return score


@dataclass(frozen=True)
class CurveEstimator(ABC):
    """A subclass has a field for each of its smoother's options, apart from the parameter.

    It is made with all of them by keyword, so an option that it lacks is an error. Its
    `__post_init__` refuses a sample that it cannot take.
    """

    parameter: ClassVar[Parameter]
    cache: SampleCache

    @property
    def sample(self) -> Sample:
        return self.cache.sample

    @abstractmethod
    def model(self, value: Any) -> CurveModel:
        """Return the model for a measured value of the parameter."""

    @abstractmethod
    def choose(self) -> dict[str, Any]:
        """Return the parameter of the automatic fit by name, with any options chosen with it."""

    def batch_fitter(self, value: Any, deriv: Any) -> BatchFitter | None:
        """Return what fits many small groups of one column at once, if anything can.

        The value is measured, or None if each group is to choose its own.
        """
        return None


@dataclass(frozen=True)
class Estimator(CurveEstimator):
    """The estimator of a `Model`, whose parameter can be searched."""

    @abstractmethod
    def model(self, value: Any) -> Model: ...

    @abstractmethod
    def scale(self) -> Scale:
        """Return where to search for the parameter."""

    @abstractmethod
    def value_at(self, smoothness: float) -> Any:
        """Return the nearest value of the parameter that is valid for this sample."""

    def smoothness(self, value: Any) -> Smoothness:
        return float(value)

    def judge(self) -> Judge | None:
        return None

    def column_scales(self) -> ColumnScales | None:
        """Return where to search if each column has a value of its own."""
        return None

    def scorer(self, scoring: Scoring) -> Scorer:
        """Return what scores many values."""
        return scorer_of_models(self.model, scoring)
