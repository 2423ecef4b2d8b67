"""What a smoother has to work out on chunks, and the fit that shows it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._api.fit import Fit
from fastsmooth._core.scores import Totals
from fastsmooth._dask.chunks import Chunks
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, is_present
from fastsmooth._io.presentation import Conventions
from fastsmooth._io.reading import usable_in
lazy from fastsmooth._api.backends import refit_chunks
lazy from fastsmooth._api.smoother import Smoother

Curve = Callable[[Floats], OutFloats]  # it can be pickled, and holds no chunks


def refuse(what: str) -> NoReturn:
    raise TypeError(
        f"{what} cannot work on Dask arrays, which are for Gaussian local polynomials and the "
        "regressogram; call .compute() on the data, or on a sample of it, to use it in memory"
    )


class ChunkedModel(ABC):
    """Each method makes the passes that it needs, and returns what serves any slice of the rows."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks = chunks

    @property
    def n(self) -> int:
        return self.chunks.n

    @abstractmethod
    def curve(self, points: Floats | None, deriv: Any) -> Curve:
        """In the caller's units of y. It is good at these points, or else at the rows."""

    @abstractmethod
    def unit_leverage(self) -> Curve:
        """Of a row whose scaled weight is 1."""

    @abstractmethod
    def errors(self) -> Callable[[Rows], OutFloats]:
        """y less the fit without the row, in scaled units."""

    @abstractmethod
    def totals(self, residual_df: bool = False, press: bool = True) -> Totals: ...

    def extrapolation(self) -> Callable[[Floats], Flags] | None:
        """What tells the holes at which the fit would be extrapolating, if there may be any."""
        return None

    def leverage(self) -> Any:
        return self.chunks.map(partial(leverages, self.unit_leverage()))


def leverages(unit: Curve, rows: Rows) -> OutFloats:
    with np.errstate(invalid="ignore"):
        values = unit(rows.x) * (rows.w if is_present(rows.w) else 1)
    return np.where(usable_in(rows), values, np.where(rows.x == rows.x, 0.0, np.nan))


def _predictions(curve: Curve, terms: Conventions, deriv: int, rows: Rows) -> Floats:
    return terms.in_units(curve(rows.x), deriv)


def _residuals(curve: Curve, y_scale: float, rows: Rows) -> Floats:
    with np.errstate(over="ignore"):
        return rows.y / y_scale - curve(rows.x)


def _unscaled(errors: Callable[[Rows], Floats], y_scale: float, rows: Rows) -> Floats:
    with np.errstate(over="ignore"):
        return errors(rows) / y_scale


def _blanked(
    function: Callable[[Rows], Floats], extrapolates: Callable[[Floats], Flags], rows: Rows
) -> Floats:
    values, holes = function(rows), np.flatnonzero(~usable_in(rows) & (rows.x == rows.x))
    values[holes[extrapolates(read_only(rows.x[holes]))]] = np.nan
    return values


class ChunkedFit(Fit):
    """A `Fit` on Dask arrays. It holds them rather than a copy, and its own arrays are lazy."""

    _model: Any

    def __init__(self, smoother: Smoother, model: ChunkedModel) -> None:
        self._smoother, self._data, self._model = smoother, model.chunks.sample, model
        self._chunks = model.chunks

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._smoother, self._model)

    def _at_rows(self, values: Any) -> Any:
        return values[:, None] if self._chunks.y_columns else values

    def _leverage_at_rows(self) -> Any:
        return self.leverage

    @cached_property
    def _extrapolates(self) -> Any:
        return self._model.extrapolation()

    def _filled(self, function: Callable[[Rows], Floats]) -> Any:
        """A lazy value for each row, with NaN at the holes where it would be extrapolating."""
        if self._extrapolates:
            function = partial(_blanked, function, self._extrapolates)
        return self._chunks.map(function)

    def _at_each_x(self, deriv: int, lazily: Callable[[Callable[[Rows], Floats]], Any]) -> Any:
        curve = self._curve if deriv == 0 else self._model.curve(None, deriv)
        return self._at_rows(lazily(partial(_predictions, curve, self._data.terms, deriv)))

    def predict_at_x(self, deriv: int) -> Any:
        """What `at=x` asks for, which is the textbook's value at the holes too."""
        return self._at_each_x(deriv, self._chunks.map)

    @cached_property
    def _curve(self) -> Any:
        return self._model.curve(None, 0)

    def predict(self, at: ArrayLike | None = None, deriv: int = 0) -> Any:
        if at is not None:
            query = self._data.points(at)
            return query.present(self._model.curve(query.points, deriv)(query.points), deriv)
        return self._at_each_x(deriv, self._filled)

    def _refit(self, smoother: Smoother) -> Fit:
        return refit_chunks(smoother, self._chunks)

    @cached_property
    def fitted(self) -> Any:
        return self.predict()

    @cached_property
    def leverage(self) -> Any:
        return self._model.leverage()

    @cached_property
    def _residuals(self) -> Any:
        return self._filled(partial(_residuals, self._curve, self._chunks.scales[0]))

    @cached_property
    def _loo_residuals(self) -> Any:
        return self._filled(partial(_unscaled, self._model.errors(), self._chunks.scales[0]))

    def se(self, *_: Any, **__: Any) -> NoReturn:
        refuse("se")

    def interval(self, *_: Any, **__: Any) -> NoReturn:
        refuse("interval")

    def plot(self, *_: Any, **__: Any) -> NoReturn:
        refuse("plot")

    def matrix(self, *_: Any, **__: Any) -> NoReturn:
        refuse("matrix")
