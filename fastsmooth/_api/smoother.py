"""What every linear smoother shares, and what each has to supply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from fastsmooth._api.fit import Fit
from fastsmooth._api.selection import Selection
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals
from fastsmooth._engine.runtime import Meter
from fastsmooth._io.frames import is_chunked, open_up, refuse_unaligned
from fastsmooth._selection.counts import minimise_count
from fastsmooth._selection.ladder import Scale, minimise
from fastsmooth._selection.search import select
from fastsmooth._selection.trials import Scorer, Smoothness, Trials
lazy from fastsmooth._api.backends import fit_chunks, select_chunks


class Smoother(ABC):
    """An immutable description of a linear smoother with one smoothing parameter."""

    _parameter: ClassVar[str]  # the name of the field that holds it
    _one_column: ClassVar[str] = ""  # what to call it, if it takes no more
    _fit_type: ClassVar[type[Fit]] = Fit

    def fit(self, x: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None) -> Fit:
        """Apply the smoother to a copy of the data. A parameter left as None is chosen for it."""
        if is_chunked(x, y, weights):
            return fit_chunks(self, x, y, weights)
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
            The candidates: numbers, or rows with a bandwidth or a number of bins for each column.
            The default searches from the roughest that makes sense for these x to the smoothest,
            and refines the best.
        criterion
            "auto", "aicc", "loocv", "gcv" or "cp". "auto" is AICc with repeated rows counted once.
        df
            Choose the parameter, in `grid` if there is one, that comes nearest to these degrees of
            freedom.
        folds
            A label for each row. The score is then the mean squared error of predicting the rows of
            each label from all the others.

        Warns
        -----
        UserWarning
            If the best value may lie beyond an end of `grid`.
        """
        if is_chunked(x, y, weights):
            return select_chunks(self, x, y, weights, grid, criterion, df, folds)
        data = Data(x, y, weights)
        refuse_unaligned(x=data.terms.x, y=data.terms.y, folds=open_up(folds).labels)
        return select(self, data, grid, criterion, df, folds)._as_given(data)

    @property
    def _value(self) -> Any:
        return getattr(self, self._parameter)

    @property
    def _fewest_rows(self) -> int:
        """That it can be fitted to."""
        return 1

    def _given(self) -> Any:
        """The parameter, where it may not be left to choose."""
        return self._as_parameter(None, self._parameter) if self._value is None else self._value

    def _with(self, value: Any) -> Self:
        return replace(self, **{self._parameter: value})  # type: ignore[type-var]

    def _fit(self, data: Data) -> Fit:
        """As `fit`, on data that may be borrowed."""
        self._admit(data)
        return self._fit_type(
            self._automatic(data)._as_given(data) if self._value is None else self, data
        )

    def _measured(self, data: Data) -> Self:
        """With any duration as a number on the data's axes, which is what the other hooks take."""
        return self

    def _as_given(self, data: Data) -> Self:
        """The reverse."""
        return self

    def _admit(self, data: Data) -> None:
        """Refuse data with columns that this smoother cannot take."""
        if self._one_column:
            data.refuse_columns(self._one_column)

    def _automatic(self, data: Data) -> Smoother:
        """This smoother with its parameter chosen for the data."""
        return select(self, data).smoother

    def _less_biased(self, data: Data) -> Smoother:
        """The smoother that an interval is centred on."""
        return self

    def _smoothness(self, value: Any) -> Smoothness:
        """It grows as the parameter smooths more: roughly in step with 1/ν."""
        return float(value)

    def _from_smoothness(self, smoothness: float, data: Data) -> Any:
        """The nearest value of the parameter that is valid for this data."""
        return smoothness

    def _valid_for(self, value: Any, data: Data) -> Any:
        """The nearest value that suits other data."""
        return self._from_smoothness(self._smoothness(value), data)

    def _scorer(self, data: Data, roughest: Any, press: bool) -> Scorer:
        """Totals for many values from `roughest` on. PRESS may be NaN unless asked for."""

        def score(values: Sequence[Any], meter: Meter, residual_df: bool = False) -> list[Totals]:
            def totals(value: Any) -> Totals:
                return self._with(value)._apply(data).totals(residual_df, press)

            return [*map(meter.counting(totals), values)]

        return score

    def _minimise(self, data: Data, trials: Trials, scale: Scale) -> None:
        """Try the values that it takes to find the least score."""
        (minimise_count if scale.whole else minimise)(data, trials, scale)

    @abstractmethod
    def _as_parameter(self, value: Any, name: str) -> Any:
        """A valid value of the parameter, or an error that calls it `name`."""

    @abstractmethod
    def _scale(self, data: Data) -> Scale:
        """Where to search for the parameter."""

    @abstractmethod
    def _apply(self, data: Data) -> Model:
        """For a parameter that is not None."""
