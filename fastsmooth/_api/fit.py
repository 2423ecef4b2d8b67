"""A linear smoother applied to data."""

from functools import cached_property
from typing import Any, cast

from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from fastsmooth._api.backends import Backend
from fastsmooth._api.description import Description, recipe_of
from fastsmooth._core.model import Model
from fastsmooth._core.scores import Totals
from fastsmooth._engine.runtime import Floats
from fastsmooth._inference.intervals import interval_at, standard_errors
from fastsmooth._io.arguments import as_variance
from fastsmooth._io.presentation import Query
lazy from fastsmooth._api.plots import plot_model
lazy from fastsmooth._dask.model import refuse_on_dask


class Fit[S: Description = Any]:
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

    def __init__(self, smoother: S, backend: Backend, model: Any) -> None:
        """The model is a `Model`, or the `ChunkedModel` that has its results on Dask arrays."""
        self._smoother, self._backend, self._model = smoother, backend, model

    def __repr__(self) -> str:
        return f"Fit({self.smoother!r}, n={self.n})"

    def __reduce__(self) -> tuple[Any, ...]:
        return make_fit, (self._smoother, self._backend)

    def _in_memory(self, method: str) -> Model:
        if not isinstance(self._model, Model):
            refuse_on_dask(method)
        return self._model

    @property
    def smoother(self) -> S:
        """The smoother, with its parameter filled in."""
        return self._smoother

    @property
    def n(self) -> int:
        """The number of rows that take part."""
        return int(self._model.n)

    def predict(self, at: ArrayLike | None = None, deriv: int = 0) -> Any:
        """The curve, or a derivative of it, at these points or else at every row's x.

        For several columns, `deriv=1` gives the gradient along a last axis.
        """
        if at is None:
            return self._backend.present_rows(self._model.fill(deriv), deriv)
        query = self._backend.sample.query(at)
        return query.present(self._model.predict(query.points, deriv), deriv)

    def _present(self, query: Query, values: Floats, deriv: int) -> Any:
        return query.present(self._model.blank(values) if query.points is None else values, deriv)

    def se(self, at: ArrayLike | None = None, *, deriv: int = 0, variance: str = "robust") -> Any:
        """The standard error of `predict(at, deriv)`. It does not allow for the curve's bias.

        A "robust" variance is Σ ℓ²e², for the `loo_residuals` e, and is right however the noise
        varies. A "constant" one is `sigma2`·Σ ℓ²/w.
        """
        model = self._in_memory("se")
        query = model.sample.query(at)
        return self._present(query, standard_errors(model, query.points, deriv, variance), deriv)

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
        model = self._in_memory("interval")
        query = model.sample.query(at)
        lower, upper = interval_at(
            model, query.points, level, kind, deriv, variance, bias_correction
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
        return plot_model(self._in_memory("plot"), ax, deriv, kind, level)

    def refit[Other: Description](self, smoother: Other) -> Fit[Other]:
        """Another smoother on the same data, which is not checked or sorted again."""
        if not isinstance(smoother, Description):
            raise TypeError(f"smoother must be one such as LocalPolynomial(h), got {smoother!r}")
        return make_fit(smoother, self._backend)

    def matrix(self, at: ArrayLike | None = None) -> Any:
        """The weights ℓ that give the curve at each point, as the rows of a SciPy sparse array.

        It has a column for every row given. Without `at` it is the smoother matrix S. The row of a
        point where the curve is NaN has no entries.
        """
        model = self._in_memory("matrix")
        if at is None and len(model.unfilled):
            return model.matrix(model.blank(model.sample.x))
        return model.matrix(model.sample.query(at).points)

    def _at_rows(self, values: Any) -> Any:
        return self._backend.present_rows(self._model.blank(values))

    @cached_property
    def fitted(self) -> Any:
        """The curve at each row's x, or NaN at a row with no y where it would be extrapolating."""
        return self._at_rows(self._model.fitted)

    @cached_property
    def residuals(self) -> Any:
        """y less `fitted`."""
        return self._at_rows(self._model.residuals)

    @cached_property
    def leverage(self) -> Any:
        """S_ii, the share that each row's y has in its own fitted value."""
        return self._backend.present_rows(self._model.leverage, like_y=False)

    @cached_property
    def loo_residuals(self) -> Any:
        """y less the fit at its x without that row."""
        return self._at_rows(self._model.loo_residuals)

    @property
    def _totals(self) -> Totals:
        return cast(Totals, self._model.totals)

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

    @property
    def sigma2(self) -> float:
        """The variance of a row of weight 1, as the residuals estimate it. NaN if S = I."""
        return float(self._model.residual_totals.sigma2)

    def cp(self, sigma2: float) -> float:
        """Mallows' Cp for this noise variance: mse + 2ν·sigma2/Σw."""
        return self._totals.cp(as_variance(sigma2))


def make_fit[S: Description](smoother: S, backend: Backend) -> Fit[S]:
    chosen, model = backend.apply(smoother)
    fit: Fit[S] = (recipe_of(smoother).fit or Fit)(chosen, backend, model)
    return fit


def model_of(fit: Fit[Any]) -> Any:
    """Return the model behind a fit, for the package's own use."""
    return fit._model
