"""A linear smoother applied to data."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, Indices
from fastsmooth._inference.intervals import interval_at, standard_errors
from fastsmooth._io.arguments import as_variance
from fastsmooth._io.presentation import Query
lazy from fastsmooth._api.plots import plot_fit
lazy from fastsmooth._api.smoother import Smoother


class Fit:
    """What a smoother's `fit` returns. Each part is computed when it is first used.

    Its arrays are read-only, with a value for each row in the order given, and are series if y was
    one. It holds its own copy of the data. A pickle of it is for the same version only.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 1, 101)
    >>> fit = fs.LocalPolynomial(0.1).fit(x, x**2)
    >>> round(fit.df, 2), round(fit.predict(0.5, deriv=1), 6)
    (5.41, 1.0)
    """

    def __init__(self, smoother: Smoother, data: Data) -> None:
        self._smoother, self._data, self._model = (
            smoother,
            data,
            smoother._measured(data)._apply(data),
        )

    def __repr__(self) -> str:
        return f"Fit({self.smoother!r}, n={self.n})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._smoother, self._data)

    @property
    def smoother(self) -> Smoother:
        """The smoother, with its parameter filled in."""
        return self._smoother

    @property
    def n(self) -> int:
        """The number of rows that take part."""
        return self._model.n

    def predict(self, at: ArrayLike | None = None, deriv: int = 0) -> Any:
        """The curve, or a derivative of it, at these points or else at every row's x.

        For several columns, `deriv=1` gives the gradient along a last axis.
        """
        query = self._data.points(at)
        return query.present(self._values_at(query, deriv), deriv)

    def _values_at(self, query: Query, deriv: Any) -> Floats:
        return self._blanked(query, self._model.predict(query.points, deriv))

    @cached_property
    def _unfilled(self) -> Indices:
        return self._model.unfilled_rows()

    def _blanked(self, query: Query, values: Floats) -> Floats:
        """With NaN at the holes where the fit would be extrapolating, unless `at` was given."""
        if query.at is None and len(self._unfilled):
            values = values if values.flags.writeable else values.copy()
            values[self._unfilled] = np.nan
        return values

    def _present(self, query: Query, values: Floats, deriv: int) -> Any:
        return query.present(self._blanked(query, values), deriv)

    def se(self, at: ArrayLike | None = None, *, deriv: int = 0, variance: str = "robust") -> Any:
        """The standard error of `predict(at, deriv)`. It does not allow for the curve's bias.

        A "robust" variance is Σ ℓ²e², for the `loo_residuals` e, and is right however the noise
        varies. A "constant" one is `sigma2`·Σ ℓ²/w.
        """
        query = self._data.points(at)
        return self._present(query, standard_errors(self, query.points, deriv, variance), deriv)

    def interval(
        self,
        at: ArrayLike | None = None,
        *,
        level: float = 0.95,
        kind: str = "pointwise",
        deriv: int = 0,
        variance: str = "robust",
        bias_correction: bool = True,
    ) -> tuple[Any, Any]:
        """The lower and the upper ends of an interval at these points, or else at every row's x.

        Parameters
        ----------
        level
            The probability that it covers.
        kind
            "pointwise" covers the true curve at each point, and "simultaneous" covers it over the
            whole range of one column of x at once. "prediction" covers the y of a new row.
        deriv, variance
            As in `se`. With a "constant" variance, a prediction interval has a constant width.
        bias_correction
            Centre the interval of a local polynomial or of LOWESS on the fit of the next degree, so
            that it allows for the bias of smoothing. It is then widened to hold the fit itself.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 500)
        >>> y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.3, 500)
        >>> lower, upper = fs.LocalPolynomial().fit(x, y).interval(0.25)
        >>> lower < np.sin(1.5) < upper
        np.True_
        """
        query = self._data.points(at)
        lower, upper = interval_at(
            self, query.points, level, kind, deriv, variance, bias_correction
        )
        return self._present(query, lower, deriv), self._present(query, upper, deriv)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        deriv: int = 0,
        kind: str | None = "pointwise",
        level: float = 0.95,
    ) -> Axes:
        """Draw the data, the curve and its `interval`, on these matplotlib axes or on new ones.

        Many rows are shaded by their density, and gaps in x are left blank. A derivative is drawn
        without the data, and `kind=None` leaves out the band. Two columns give a contour map.
        """
        return plot_fit(self, ax, deriv, kind, level)

    @cached_property
    def _less_biased(self) -> Fit | None:
        smoother = self._smoother._less_biased(self._data)
        return None if smoother == self._smoother else Fit(smoother, self._data)

    def refit(self, smoother: Smoother) -> Fit:
        """Another smoother on the same data, which is not checked or sorted again."""
        if not isinstance(smoother, Smoother):
            raise TypeError(f"smoother must be one such as LocalPolynomial(h), got {smoother!r}")
        return self._refit(smoother)

    def _refit(self, smoother: Smoother) -> Fit:
        return smoother._fit(self._data)

    def matrix(self, at: ArrayLike | None = None) -> Any:
        """The weights ℓ that give the curve at each point, as the rows of a SciPy sparse array.

        It has a column for every row given. Without `at` it is the smoother matrix S. The row of a
        point where the curve is NaN has no entries.
        """
        query = self._data.points(at)
        return self._model.matrix(self._blanked(query, query.points))

    @cached_property
    def _fitted(self) -> Floats:
        return read_only(self._model.predict(self._data.x, 0))

    @cached_property
    def _residuals(self) -> Floats:
        with np.errstate(over="ignore"):
            return read_only(self._data.rows.y - self._fitted)

    @cached_property
    def _leverage(self) -> Floats:
        return read_only(self._model.leverage())

    @cached_property
    def _loo_residuals(self) -> Floats:
        return read_only(self._model.loo_residuals(self))

    def _leverage_at_rows(self) -> Any:
        """For the function `leverage`, which has no y and whose result is the caller's own."""
        return self._data.points(None).present(self._model.leverage())

    def _at_rows(self, values: Floats) -> Any:
        rows = self._data.points(None)
        return rows.present(read_only(self._blanked(rows, values)))

    @cached_property
    def fitted(self) -> Any:
        """The curve at each row's x, or NaN at a row with no y where it would be extrapolating."""
        return self._at_rows(self._fitted)

    @cached_property
    def residuals(self) -> Any:
        """y less `fitted`."""
        return self._at_rows(self._residuals)

    @cached_property
    def leverage(self) -> Any:
        """S_ii, the share that each row's y has in its own fitted value."""
        rows = self._data.points(None)
        return rows._replace(terms=rows.terms._replace(y_columns=())).present(self._leverage)

    @cached_property
    def loo_residuals(self) -> Any:
        """y less the fit at its x without that row."""
        return self._at_rows(self._loo_residuals)

    @cached_property
    def _totals(self) -> Totals:
        return self._model.totals()

    @property
    def df(self) -> float:
        """The effective degrees of freedom ν, the trace of S."""
        return self._totals.df

    @property
    def mse(self) -> float:
        """The weighted mean of the squared residuals."""
        return self._totals.mse

    @property
    def loocv(self) -> float:
        """The weighted mean of the squared `loo_residuals`."""
        return self._totals.loocv

    @property
    def gcv(self) -> float:
        """mse/(1 − ν/n)², or infinity if ν = n."""
        return self._totals.gcv

    @property
    def aicc(self) -> float:
        """ln mse + (n + ν)/(n − ν − 2), or infinity if ν + 2 ≥ n."""
        return self._totals.aicc()

    @cached_property
    def _residual_totals(self) -> Totals:
        return self._model.totals(residual_df=True, press=False)

    @property
    def sigma2(self) -> float:
        """The variance of a row of weight 1, as the residuals estimate it. NaN if S = I."""
        return self._residual_totals.sigma2

    def cp(self, sigma2: float) -> float:
        """Mallows' Cp for this noise variance: mse + 2ν·sigma2/Σw."""
        return self._totals.cp(as_variance(sigma2))
