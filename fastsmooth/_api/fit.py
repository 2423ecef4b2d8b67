"""A linear smoother applied to data."""

from functools import cached_property
from typing import Any, cast

from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from fastsmooth._api.backends import Backend
from fastsmooth._api.description import Description, recipe_of, value_of
from fastsmooth._core.model import Model
from fastsmooth._core.scores import Totals
from fastsmooth._engine.runtime import Floats
from fastsmooth._inference.intervals import interval_at
from fastsmooth._inference.variances import standard_errors
from fastsmooth._io.arguments import as_variance
from fastsmooth._io.presentation import Query, as_text
lazy from fastsmooth._api.plots.curves import plot_model
lazy from fastsmooth._api.plots.drawing import Style
lazy from fastsmooth._dask.model import refuse_on_dask


class Fit[S: Description = Any]:
    """A smoother applied to data, as its `fit` returns it. Each part is computed on first use.

    Its arrays are read-only, with a value for each row in the order given, and are series if y was
    one. It holds its own copy of the data. A pickle of it is for the same version only.

    The curve at a point is Σ ℓ_i y_i. The weights ℓ at the rows' own x make the smoother matrix S.

    Attributes
    ----------
    smoother : smoother
        The smoother, with its parameter filled in.
    n : int
        The number of rows that take part.
    fitted, residuals, leverage, loo_residuals : ndarray or series
        The results for each row.
    df, mse, loocv, gcv, aicc, deviance, sigma2 : float
        The degrees of freedom, the scores, and the variance of the noise.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.NearestNeighbors(2).fit([1, 2, 4, 8], [0, 4, 8, 2])
    >>> fit.fitted, fit.residuals
    (array([2., 2., 6., 5.]), array([-2.,  2.,  2., -3.]))
    >>> fit.leverage, fit.loo_residuals
    (array([0.5, 0.5, 0.5, 0.5]), array([-6.,  0.,  6., -4.]))
    >>> fit.n, [round(each, 6) for each in (fit.df, fit.mse, fit.loocv, fit.gcv)]
    (4, [2.0, 5.25, 22.0, 21.0])
    """

    def __init__(self, smoother: S, backend: Backend, model: Any, is_automatic: bool) -> None:
        """Hold a `Model`, or the `ChunkedModel` that has the same results on Dask arrays."""
        self._smoother, self._backend, self._model = smoother, backend, model
        self._is_automatic = is_automatic

    def __repr__(self) -> str:
        sample, noise = self._backend.sample, ""
        if sample.clusters is not None:
            noise = f", in {sample.clusters.max() + 1} clusters"
        elif self._is_automatic and (pilot := self._backend.pilot()) and pilot.dependence_length:
            length = sample.conventions.axes[0].length(float(f"{pilot.dependence_length:.2g}"))
            noise = f", with dependence in the noise over {as_text(length)}"
        return f"Fit({self.smoother!r}, n={self.n}{noise})"

    def __reduce__(self) -> tuple[Any, ...]:
        return make_fit, (self._smoother, self._backend, self._is_automatic)

    def _in_memory(self, method: str) -> Model:
        """Return the model, for a method that Dask arrays do not support."""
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
        """Return the curve, or a derivative of it.

        Parameters
        ----------
        at : array_like, optional
            The points, or one point. The default is every row's x.
        deriv : int, optional
            Which derivative to estimate, where 0 is the curve itself. For several columns, 1 gives
            the gradient along a last axis.

        Returns
        -------
        ndarray, float, series or frame
            A value for each point, as in `locpoly`.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 101)
        >>> fit = fs.LocalPolynomial(0.1, degree=2).fit(x, x**2)
        >>> fit.predict([0.5, 1]).round(6), round(fit.predict(0.5, deriv=1), 6)
        (array([0.25, 1.  ]), 1.0)
        """
        if at is None:
            return self._backend.present_rows(self._model.fill(deriv), deriv)
        query = self._backend.sample.query(at)
        return query.present(self._model.predict(query.points, deriv), deriv)

    def bandwidth(self, at: ArrayLike | None = None, deriv: int = 0) -> Any:
        """Return the h in use at each point, for a local polynomial or LOWESS.

        A local polynomial's is its h, or h(point) if that varies, after any widening by
        `min_neighbors`. LOWESS's is the distance to the k-th nearest row.

        Parameters
        ----------
        at : array_like, optional
            As in `predict`.
        deriv : int, optional
            As in `predict`. Only the automatic fit gives a derivative a bandwidth of its own.

        Returns
        -------
        ndarray, float, timedelta64, series or frame
            A bandwidth for each point, in the kind of container that `predict` gives. It is a
            timedelta64 if x holds dates, and NaN or NaT at a missing point. For several columns,
            a last axis has the bandwidth of each.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> x, y = [1, 2, 4, 8], [0, 4, 8, 2]
        >>> fs.LocalPolynomial(lambda t: t / 2).fit(x, y).bandwidth()
        array([0.5, 1. , 2. , 4. ])
        >>> fs.Lowess(0.75).fit(x, y).bandwidth([2, 7])
        array([2., 5.])
        """
        if at is None:
            return self._backend.present_lengths(self._model.bandwidths(None, deriv))
        query = self._backend.sample.query(at)
        return query.present_lengths(self._model.bandwidths(query.points, deriv))

    def _present(self, query: Query, values: Floats, deriv: int) -> Any:
        """Label values at the query's points. Without `at`, the unfilled holes get NaN."""
        return query.present(self._model.blank(values) if query.points is None else values, deriv)

    def se(self, at: ArrayLike | None = None, *, deriv: int = 0, variance: str = "auto") -> Any:
        """Return the standard error of `predict(at, deriv)`, which ignores the curve's bias.

        Parameters
        ----------
        at : array_like, optional
            As in `predict`.
        deriv : int, optional
            As in `predict`.
        variance : {"auto", "robust", "constant"}, optional
            "auto" is Σ ℓ²v, where the noise v is pooled from nearby rows, and allows for ties,
            weights and dependence along x. With clusters it is their sandwich. "robust" is Σ ℓ²e²,
            for the `loo_residuals` e, and "constant" is `sigma2`·Σ ℓ²/w.

        Returns
        -------
        ndarray, float, series or frame
            A standard error for each value that `predict` gives.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.NearestNeighbors(2).fit([1, 2, 4, 8], [0, 4, 8, 2])
        >>> fit.se([1, 8], variance="robust").round(3)
        array([3.   , 3.606])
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
        variance: str = "auto",
        bias_correction: bool = True,
    ) -> tuple[Any, Any]:
        """Return a confidence interval for the curve, or a prediction interval for a new row.

        Parameters
        ----------
        at : array_like, optional
            The points, as in `predict`.
        level : float, optional
            The probability that the interval covers.
        kind : {"pointwise", "simultaneous", "prediction"}, optional
            "pointwise" covers the true curve at each point, and "simultaneous" covers it over the
            whole range of one column of x at once. "prediction" covers the y of a new row.
        deriv : int, optional
            As in `predict`.
        variance : {"auto", "robust", "constant"}, optional
            As in `se`. With a "constant" variance, a prediction interval has a constant width.
        bias_correction : bool, optional
            Centre the interval of a local polynomial or of LOWESS on the fit of the next degree, so
            that it allows for the bias of smoothing. It is then widened to hold the fit itself.
            With the variance "auto", a spline's or k-NN's is centred on a less smooth fit.

        Returns
        -------
        lower, upper : ndarray, float, series or frame
            The ends of the interval, for each value that `predict` gives.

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
        label: str | None = None,
        color: Any = None,
        data: bool = True,
    ) -> Axes:
        """Draw the data, the curve and its `interval`.

        Many rows are shaded by their density, and gaps in x are left blank. Two columns give a
        contour map or, if one has up to eight values, a curve for each.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is those of a new figure.
        deriv : int, optional
            Which derivative to draw. A derivative is drawn without the data.
        kind : str or None, optional
            The kind of band, as in `interval`. None leaves out the band.
        level : float, optional
            As in `interval`.
        label : str, optional
            The curve's name in a legend, as plain text. Its band then has no entry of its own.
        color : color, optional
            The colour of the curve and its band. With it or a label, the rows take that colour too.
        data : bool, optional
            Whether to draw the rows.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import matplotlib.pyplot as plt, fastsmooth as fs
        >>> ax = fs.LocalPolynomial(2.0).fit(range(6), [0, 3, 1, 6, 4, 5]).plot(level=0.9)
        >>> ax.get_legend_handles_labels()[1]
        ['fit', '90% pointwise interval']
        >>> plt.close(ax.figure)
        """
        return plot_model(
            self._in_memory("plot"), ax, deriv, kind, level, Style.read(label, color, data)
        )

    def refit[Other: Description](self, smoother: Other) -> Fit[Other]:
        """Apply another smoother to the same data, which is not checked or sorted again.

        Parameters
        ----------
        smoother : smoother
            Any smoother, such as `LocalPolynomial(h)`.

        Returns
        -------
        Fit
            The fit of that smoother.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.NearestNeighbors(2).fit([1, 2, 4, 8], [0, 4, 8, 2])
        >>> fit.refit(fs.Regressogram(2)).fitted
        array([4., 4., 4., 2.])
        """
        if not isinstance(smoother, Description):
            raise TypeError(f"smoother must be one such as LocalPolynomial(h), got {smoother!r}")
        return make_fit(smoother, self._backend)

    def matrix(self, at: ArrayLike | None = None) -> Any:
        """Return the weights ℓ that give the curve at each point, as the rows of a sparse array.

        Parameters
        ----------
        at : array_like, optional
            The points, as in `predict`. Without them, the result is the smoother matrix S.

        Returns
        -------
        scipy.sparse.csr_array
            A row for each point, and a column for every row of the data given. The row of a point
            where the curve is NaN has no entries.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.NearestNeighbors(2).fit([1, 2, 4, 8], [0, 4, 8, 2])
        >>> fit.matrix([1, 7]).toarray()
        array([[0.5, 0.5, 0. , 0. ],
               [0. , 0. , 0.5, 0.5]])
        """
        model = self._in_memory("matrix")
        if at is None and len(model.unfilled):
            return model.matrix(model.blank(model.sample.x))
        return model.matrix(model.sample.query(at).points)

    def _at_rows(self, values: Any) -> Any:
        """Label a value for each row, with NaN at the unfilled holes."""
        return self._backend.present_rows(self._model.blank(values))

    @cached_property
    def fitted(self) -> Any:
        """The curve at each row's x, or NaN at a row with no y where it would be extrapolating."""
        return self._at_rows(self._model.fitted)

    @cached_property
    def residuals(self) -> Any:
        """Each row's y less its `fitted` value."""
        return self._at_rows(self._model.residuals)

    @cached_property
    def leverage(self) -> Any:
        """The share S_ii that each row's y has in its own fitted value."""
        return self._backend.present_rows(self._model.leverage, like_y=False)

    @cached_property
    def loo_residuals(self) -> Any:
        """Each row's y less the fit at its x without that row."""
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
        """The generalised cross-validation score mse/(1 − ν/n)², or infinity if ν = n."""
        return self._totals.gcv

    @property
    def aicc(self) -> float:
        """The corrected AIC, ln mse + (n + ν)/(n − ν − 2), or infinity if ν + 2 ≥ n."""
        return self._totals.aicc()

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost beside an exact fit. For least squares it is Σ w r²."""
        return float(self._model.deviance)

    @property
    def sigma2(self) -> float:
        """The variance of a row of weight 1, or NaN if S = I. With a family, the dispersion."""
        return float(self._model.residual_totals.sigma2)

    def cp(self, sigma2: float) -> float:
        """Return Mallows' Cp, which is mse + 2ν·sigma2/Σw.

        Parameters
        ----------
        sigma2 : float
            The variance of the noise in a row of weight 1.

        Returns
        -------
        float
            The score, in the units of `mse`.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.NearestNeighbors(2).fit([1, 2, 4, 8], [0, 4, 8, 2])
        >>> fit.mse, fit.cp(1.0)
        (5.25, 6.25)
        """
        return self._totals.cp(as_variance(sigma2))


def make_fit[S: Description](smoother: S, backend: Backend, was_chosen: bool = False) -> Fit[S]:
    """Apply the smoother, and return the kind of `Fit` that its recipe names."""
    chosen, model = backend.apply(smoother)
    is_automatic = was_chosen or value_of(smoother) is None
    fit: Fit[S] = (recipe_of(smoother).fit or Fit)(chosen, backend, model, is_automatic)
    return fit


def model_of(fit: Fit[Any]) -> Any:
    """Return the model behind a fit, for the package's own use."""
    return fit._model
