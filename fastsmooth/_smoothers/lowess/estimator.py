"""LOWESS's span, and where to search for it."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastsmooth._core.estimator import Estimator, Parameter, Scale
from fastsmooth._core.model import Model
from fastsmooth._engine.tolerances import WIDEST_SPAN
from fastsmooth._io.arguments import as_positive
from fastsmooth._selection.steady import steady_choice
from fastsmooth._smoothers.lowess.model import LowessModel
from fastsmooth._smoothers.lowess.windows import neighbors_for


def as_span(value: Any, name: str) -> float:
    if (span := as_positive(value, name)) > WIDEST_SPAN:
        raise ValueError(
            f"{name} must be at most 1, as a span is a share of the rows, got {span:g}; "
            f"for {span:g} rows, give {span:g} / len(x)"
        )
    return span


@dataclass(frozen=True)
class LowessEstimator(Estimator):
    parameter: ClassVar[Parameter] = Parameter("span", as_span)
    degree: int
    iterations: int

    def __post_init__(self) -> None:
        self.sample.refuse_columns("LOWESS")

    def model(self, value: float) -> Model:
        k = neighbors_for(value, self.sample.n)
        return LowessModel(self.cache, k, self.degree, self.iterations)

    def choose(self) -> dict[str, Any]:
        return {"span": steady_choice(self)}

    def scale(self) -> Scale:
        least = min(2 / self.sample.n, 1)
        return Scale(least, self.sample.n**-0.2, 1, limits=(least, 1), is_count=True)

    def value_at(self, smoothness: float) -> float:
        return neighbors_for(min(smoothness, 1), self.sample.n) / self.sample.n
