"""What every linear smoother shares, and what each has to supply."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from fastsmooth._engine.compiled import Flags, Floats, OutFloats
from fastsmooth._fit import Fit
from fastsmooth._inputs import Data
from fastsmooth._scores import Totals
from fastsmooth._search import Scale
from fastsmooth._selection import Selection, select
from fastsmooth._trials import Scorer

_MOST_ENTRIES = 1 << 28  # of a smoother matrix: 3.2 GB
_ENTRY_BYTES = 12


def refuse_large_matrix(entries: float) -> None:
    if entries > _MOST_ENTRIES:
        gigabytes = entries * _ENTRY_BYTES / 1e9
        raise ValueError(
            f"the matrix may have at most {_MOST_ENTRIES:,} entries, but would have {entries:,.0f} "
            f"and take {gigabytes:,.1f} GB; ask for fewer points at a time with at="
        )


class Smoother(ABC):
    """An immutable description of a linear smoother with one smoothing parameter."""

    _parameter: ClassVar[str]  # the name of the field that holds it

    def fit(self, x: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None) -> Fit:
        """Apply the smoother to a copy of the data. A parameter left as None is chosen for it."""
        return self._fit(Data(x, y, weights).copy())

    def select(
        self,
        x: ArrayLike,
        y: ArrayLike,
        grid: ArrayLike | None = None,
        *,
        criterion: str = "auto",
        weights: ArrayLike | None = None,
        df: float | None = None,
        folds: ArrayLike | None = None,
    ) -> Selection:
        """Choose the smoothing parameter, whatever this smoother's own is.

        Parameters
        ----------
        x, y, weights
            The data, as in `fit`.
        grid
            The candidates. The default searches from the roughest that makes sense for these x to
            the smoothest, and refines the best to 0.5%.
        criterion
            "auto", "aicc", "loocv", "gcv" or "cp". "auto" is AICc with repeated rows counted once.
        df
            Choose the parameter that gives these degrees of freedom, or the nearest in `grid`.
        folds
            A label for each row. The score is then the mean squared error of predicting the rows of
            each label from all the others.

        Warns
        -----
        UserWarning
            If the best value may lie beyond an end of `grid`.
        """
        return select(self, Data(x, y, weights), grid, criterion, df, folds)

    @property
    def _value(self) -> Any:
        return getattr(self, self._parameter)

    def _with(self, value: Any) -> Self:
        return replace(self, **{self._parameter: value})  # type: ignore[type-var]

    def _fit(self, data: Data) -> Fit:
        """As `fit`, on data that may be borrowed."""
        return Fit(self._automatic(data) if self._value is None else self, data)

    def _automatic(self, data: Data) -> "Smoother":
        """This smoother with its parameter chosen for the data."""
        return select(self, data).smoother

    @abstractmethod
    def _as_parameter(self, value: Any, name: str) -> Any:
        """A valid value of the parameter, or an error that calls it `name`."""

    @abstractmethod
    def _scale(self, data: Data) -> Scale:
        """Where to search for the parameter."""

    @abstractmethod
    def _totals(self, data: Data, residual_df: bool = False) -> Totals: ...

    @abstractmethod
    def _scorer(self, data: Data, roughest: Any, press: bool) -> Scorer:
        """`_totals` for many values from `roughest` on. PRESS may be NaN unless asked for."""

    @abstractmethod
    def _predict(self, data: Data, points: Floats, deriv: Any) -> OutFloats: ...

    @abstractmethod
    def _leverage(self, data: Data) -> OutFloats: ...

    @abstractmethod
    def _refit_rows(self, data: Data, chosen: Flags, errors: OutFloats) -> None:
        """Set y less the fit without the row, for the chosen and wherever r/(1 − S) is not it."""

    @abstractmethod
    def _matrix(self, data: Data, points: Floats) -> Any: ...
