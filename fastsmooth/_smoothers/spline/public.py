"""The least-squares cubic spline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._api.fit import Fit
from fastsmooth._api.smoother import Smoother
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.units import refuse_extreme_x
from fastsmooth._engine.problem import ABSENT, read_only
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._io.arguments import as_breaks, as_deriv, as_size
from fastsmooth._selection.ladder import Scale
from fastsmooth._selection.steady import steady_choice
from fastsmooth._smoothers.regressogram.bins import Bins
from fastsmooth._smoothers.spline.knots import breakpoints, merge_near_ties, quantiles
from fastsmooth._smoothers.spline.model import SplineModel

_MOST_KNOTS, _KNOT_BYTES = 1 << 20, 800
_LEAST_SHARE = 1e-30  # a B-spline can be its cube, and the square of that must not underflow
_LEAST_DF = 4  # of one cubic


def _refuse_lopsided(x: Floats) -> None:
    if 0 < (middle := x[3 * len(x) // 4] - x[len(x) // 4]) < _LEAST_SHARE * (x[-1] - x[0]):
        raise ValueError(
            f"for a spline, the middle half of x must span at least {_LEAST_SHARE:g} of its range, "
            f"got {middle:g} of {x[-1] - x[0]:g}; mark fill values as missing, or take logarithms"
        )


class _Constant(Bins):
    """The spline on a single x."""

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        return super().predict(points, 0) * (np.nan if as_deriv(deriv, 3, "for a cubic") else 1)

    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        return super().standard_errors(points, 0, noise) + 0 * self.predict(points, deriv)

    def path_length(self, deriv: int) -> float:
        return 0.0


class SplineFit(Fit):
    """A `Fit` that also shows its knots."""

    @cached_property
    def knots(self) -> Any:
        """The distinct knots that are strictly inside the range of x."""
        inner = self._model.breaks[1:-1] if isinstance(self._model, SplineModel) else ABSENT
        return read_only(self._data.terms.axes[0].places(inner))


@dataclass(frozen=True, init=False)
class Spline(Smoother):
    """The weighted least-squares cubic spline, as an immutable description.

    Where the data does not pin it down, it is the solution with the least ∫ f″². It is NaN outside
    the range of x.

    Parameters
    ----------
    knots
        A number of interior knots at equally spaced quantiles of x, or their increasing places.
        With None, `fit` chooses the number.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 3, 31)
    >>> fit = fs.Spline(2).fit(x, x**3)
    >>> fit.knots, round(fit.df, 9), round(fit.predict(2, deriv=1), 9)
    (array([1., 2.]), 6.0, 12.0)
    """

    knots: int | tuple[float, ...] | None

    _parameter: ClassVar[str] = "knots"
    _one_column: ClassVar[str] = "a spline"
    _fit_type: ClassVar[type[Fit]] = SplineFit

    def __init__(self, knots: int | ArrayLike | None = None) -> None:
        if knots is not None:
            knots = as_breaks(knots, "knots", 0, _MOST_KNOTS, self._as_parameter)
        vars(self).update(knots=knots)

    def _as_parameter(self, value: Any, name: str) -> int:
        return as_size(value, name, 0, _MOST_KNOTS, _KNOT_BYTES)

    def _smoothness(self, value: int) -> float:
        return 1 / (value + _LEAST_DF)

    def _from_smoothness(self, smoothness: float, data: Data) -> int:
        return min(max(round(1 / smoothness) - _LEAST_DF, 0), _MOST_KNOTS)

    def _automatic(self, data: Data) -> Smoother:
        return steady_choice(self, data)

    def _scale(self, data: Data) -> Scale:
        m = len(data.in_order()[0].distinct)
        limits = 1 / (2 * data.count + _LEAST_DF), 1 / _LEAST_DF
        return Scale(1 / (m + _LEAST_DF), 1 / 10, limits[1], limits, whole=True, ragged=True)

    def _apply(self, data: Data) -> Model:
        data.keep_order()
        sites, knots = merge_near_ties(data.in_order()[0]), data.from_origin(self._value, "knots")
        x = sites.rows.x
        refuse_extreme_x(x[0], x[-1])
        if len(x) == 1:
            return _Constant(data, 1)
        _refuse_lopsided(x)
        given = quantiles(sites.members.x, knots) if isinstance(knots, int) else np.array(knots)
        return SplineModel(data, sites, breakpoints(x, given))
