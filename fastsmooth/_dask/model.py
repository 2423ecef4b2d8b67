"""What an estimator and its model must supply to work on Dask arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, NoReturn

import numpy as np

from fastsmooth._core.estimator import Estimator
from fastsmooth._core.model import refuse_bandwidth
from fastsmooth._core.scores import Totals
from fastsmooth._dask.chunks import ByRow, Chunks
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Flags, Floats, OutFloats, is_present
from fastsmooth._io.presentation import At
from fastsmooth._io.reading import usable_in
from fastsmooth._selection.automatic.bundles import BundleSource
from fastsmooth._selection.automatic.pilot import Pilot, make_pilot
from fastsmooth._selection.search import Choice

Curve = Callable[[Floats], OutFloats]  # It maps points to values, is picklable and holds no chunks.


def refuse_on_dask(what: str) -> NoReturn:
    raise TypeError(
        f"{what} cannot work on Dask arrays, which are for Gaussian local polynomials and the "
        "regressogram; call .compute() on the data, or on a sample of it, to use it in memory"
    )


class _Anything:
    def __contains__(self, value: object) -> bool:
        return True


ANY = _Anything()  # An option that has this in `supports` may have any value.


def require_supported(options: Mapping[str, Any], supported: Mapping[str, Container[Any]]) -> None:
    """Refuse any value that is not listed, and so any option that is not."""
    for name, value in options.items():
        if value not in supported.get(name, ()):
            refuse_on_dask(f"{name}={value!r}")


def leverages(unit_leverage: Curve, rows: Rows) -> OutFloats:
    """Return S_ii for each row: 0 if it takes no part, and NaN if its x is missing."""
    with np.errstate(invalid="ignore"):
        values = unit_leverage(rows.x) * (rows.w if is_present(rows.w) else 1)
    return np.where(usable_in(rows), values, np.where(rows.x == rows.x, 0.0, np.nan))


# These are bound with `partial` to make a `ByRow`, as a closure could not be pickled.
def _predictions(curve: Curve, rows: Rows) -> Floats:
    return curve(rows.x)


def _residuals(curve: Curve, y_scale: float, rows: Rows) -> Floats:
    with np.errstate(over="ignore"):
        return rows.y / y_scale - curve(rows.x)


def _unscaled(function: ByRow, y_scale: float, rows: Rows) -> Floats:
    with np.errstate(over="ignore"):
        return function(rows) / y_scale


def _blanked(function: ByRow, extrapolates: Callable[[Floats], Flags], rows: Rows) -> Floats:
    values, holes = function(rows), np.flatnonzero(~usable_in(rows) & (rows.x == rows.x))
    values[holes[extrapolates(read_only(rows.x[holes]))]] = np.nan
    return values


class ChunkedModel(ABC):
    """Those results of a `Model` that can be had from Dask arrays, under the same names.

    Each makes the passes that it needs. Where a `Model` has an array with a value for each row,
    this has a function that gives the values for any slice of the rows.
    """

    def __init__(self, chunks: Chunks) -> None:
        self.chunks, self.sample = chunks, chunks.sample

    @property
    def n(self) -> int:
        return self.chunks.n

    @abstractmethod
    def curve(self, at: At, deriv: Any) -> Curve:
        """Return the curve in the caller's units of y. It need only be right at these points."""

    @abstractmethod
    def unit_leverage(self) -> Curve:
        """Return the leverage of a row whose weight is 1 in the engine's units."""

    @abstractmethod
    def scaled_loo_residuals(self) -> ByRow:
        """Return y less the fit without the row, in the engine's units."""

    @abstractmethod
    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals: ...

    @property
    @abstractmethod
    def extrapolates_at(self) -> Callable[[Floats], Flags] | None:
        """A test of whether the fit would be extrapolating at a hole, or None if it never is."""

    def bandwidths(self, at: At, deriv: Any) -> Any:
        refuse_bandwidth()

    @cached_property
    def _curve_at_rows(self) -> Curve:
        return self.curve(None, 0)

    def predict(self, points: Any, deriv: Any) -> OutFloats:
        return self.curve(points, deriv)(points)

    def at_x(self, deriv: Any) -> ByRow:
        """Return the curve or a derivative at each row's x, with every hole filled."""
        return partial(_predictions, self._curve_at_rows if deriv == 0 else self.curve(None, deriv))

    def blank(self, values: ByRow) -> ByRow:
        return partial(_blanked, values, self.extrapolates_at) if self.extrapolates_at else values

    def fill(self, deriv: Any) -> ByRow:
        return self.blank(self.at_x(deriv))

    def compute_leverage(self) -> ByRow:
        return partial(leverages, self.unit_leverage())

    leverage = cached_property(compute_leverage)

    @property
    def fitted(self) -> ByRow:
        return self.at_x(0)

    @property
    def residuals(self) -> ByRow:
        return partial(_residuals, self._curve_at_rows, self.chunks.scales[0])

    @property
    def loo_residuals(self) -> ByRow:
        return partial(_unscaled, self.scaled_loo_residuals(), self.chunks.scales[0])

    @cached_property
    def totals(self) -> Totals:
        return self.compute_totals()

    @property
    def deviance(self) -> float:
        return self.totals.deviance

    @cached_property
    def residual_totals(self) -> Totals:
        return self.compute_totals(residual_df=True, press=False)


class ChunkedEstimator[Guide: Estimator = Any](ABC):
    """An estimator on Dask arrays. Its `guide` is the same estimator on the chunks' sample.

    `supports` lists the values that each option may have. Any other is refused before a pass.
    """

    supports: ClassVar[Mapping[str, Container[Any]]]

    def __init__(self, guide: Guide, chunks: Chunks) -> None:
        self.guide, self.chunks = guide, chunks

    @abstractmethod
    def model(self, value: Any) -> ChunkedModel: ...

    @abstractmethod
    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        """Search with scores from all the rows."""

    def choose(self) -> dict[str, Any]:
        """Return the parameter of the automatic fit by name, with any options chosen with it."""
        return {self.guide.parameter.name: self.select(None, "auto", None).best}


def bundle_source(chunks: Chunks) -> BundleSource:
    return BundleSource(chunks.cache, chunks.n, chunks.reduce)


def pilot_on_dask(chunks: Chunks) -> Pilot:
    """Return the pilot of all the rows, which is made only once."""
    return chunks.cache.once(Pilot, lambda: make_pilot(bundle_source(chunks)))
