"""The protocol of a model: one smoother, with its parameter set, on one sample."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._core.scores import Totals
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.solving import Factor
from fastsmooth._engine.windows import set_nearest_means
from fastsmooth._io.presentation import At


class Product(NamedTuple):
    """Sparse factors whose product is ℓ at some of the points."""

    points: Flags
    factors: list[Factor]


def refuse_bandwidth() -> NoReturn:
    raise TypeError("bandwidth is for local polynomials and LOWESS; the other smoothers have no h")


class CurveModel(ABC):
    """What the functions that give a curve ask of a smoother.

    Results are in the caller's order and units of y. Where a method takes `at`, None means at each
    row's own x.
    """

    def __init__(self, cache: SampleCache) -> None:
        self.cache, self.sample = cache, cache.sample

    @property
    def n(self) -> int:
        """The number of rows that take part."""
        return self.sample.n

    @abstractmethod
    def predict(self, at: At, deriv: Any) -> OutFloats:
        """Return the curve or a derivative at each point. It checks `deriv`."""

    @abstractmethod
    def extrapolates(self) -> Indices:
        """Return the holes at which the fit would be extrapolating. They are to get NaN."""

    def bandwidths(self, at: At, deriv: Any) -> Floats:
        """Return the h in use at each point, or NaN at a missing one. Each column has its own."""
        refuse_bandwidth()

    @property
    def jumps_at_rows(self) -> bool:
        """Whether the curve between rows is only an extrapolation, which a plot is to skip."""
        return False

    def stretch(self) -> Floats:
        """Return the sorted x that a plot is to join up."""
        return self.cache.sites.distinct

    def filter_series(self, y: Floats, out: OutFloats) -> bool:
        """Set the curves of whole series that lie end to end, if a filter can. Say if it did."""
        return False

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        """Return ℓ in a form that serves any y, or nothing. Later products override earlier."""
        return []

    @cached_property
    def fitted(self) -> Floats:
        return read_only(self.predict(None, 0))

    @cached_property
    def unfilled(self) -> Indices:
        return self.extrapolates()

    def blank(self, values: Floats) -> Floats:
        """Return these values of the rows with NaN at the unfilled holes, in place if writable."""
        if not len(self.unfilled):
            return values
        blanked = values if values.flags.writeable else values.copy()
        blanked[self.unfilled] = np.nan
        return blanked if values.flags.writeable else read_only(blanked)

    def fill(self, deriv: Any) -> Floats:
        """Return the curve or a derivative at each row, as users get it when they give no `at`."""
        return self.blank(self.predict(None, deriv))

    def curve(self, at: At, deriv: Any) -> Floats:
        """Return the curve as users get it: only without `at` are holes left unfilled."""
        return self.fill(deriv) if at is None else self.predict(at, deriv)


class Model(CurveModel):
    """What fits, searches and intervals ask of a smoother whose curve is Σ ℓ·y.

    A subclass supplies the abstract methods. It may also supply those of the second group, whose
    defaults all claim nothing. The third group is derived, and keeps each result.
    """

    # A row's share in the variances that it enters is typically this part of its leverage.
    peak_share = 0.7

    @abstractmethod
    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        """Return √Σ ℓ²·Var y at each point."""

    @abstractmethod
    def matrix(self, at: At) -> Any:
        """Return ℓ at each point, as the rows of a sparse array."""

    @abstractmethod
    def compute_leverage(self) -> OutFloats:
        """Return S_ii for each row: 0 if it takes no part, and NaN if its x is missing."""

    @abstractmethod
    def compute_loo_residuals(self) -> OutFloats:
        """Return y less the fit without the row, for each row."""

    @abstractmethod
    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        """Return the sums that scores are made from. Those that are not asked for may be NaN."""

    # What a model may add.

    def path_length(self, deriv: int) -> float | None:
        """Return the length of the path of ℓ/‖ℓ‖ across the range of x, if that is continuous."""
        return None

    @cached_property
    def less_biased(self) -> Model | None:
        """The model to centre an interval on, if another has less bias."""
        return None

    @cached_property
    def less_smooth(self) -> Model | None:
        """The model that stands in for `less_biased` under the variance "auto"."""
        return None

    @cached_property
    def noise_cache(self) -> SampleCache:
        """The sample whose noise is the one that moves this fit."""
        return self.cache

    @property
    def linear(self) -> Model:
        """The model whose ℓ has the same shape, and whose standard errors are in the units of y."""
        return self

    @property
    def on_link(self) -> Model:
        """The model whose residuals have the noise that `standard_errors` takes."""
        return self

    def allowing_for_weights(self, at: At, errors: OutFloats) -> OutFloats:
        """Return the standard errors, raised if ℓ itself follows the noise in y."""
        return errors

    # What follows from those.

    @cached_property
    def residuals(self) -> Floats:
        with np.errstate(over="ignore"):
            return read_only(self.sample.rows.y - self.fitted)

    @cached_property
    def leverage(self) -> Floats:
        return read_only(self.compute_leverage())

    @cached_property
    def loo_residuals(self) -> Floats:
        return read_only(self.compute_loo_residuals())

    @cached_property
    def totals(self) -> Totals:
        return self.compute_totals()

    @cached_property
    def residual_totals(self) -> Totals:
        """Totals that have the residual degrees of freedom, which cost a variance at each row."""
        return self.compute_totals(residual_df=True, press=False)

    @property
    def deviance(self) -> float:
        return self.totals.deviance

    def inverse_df(self, at: At, deriv: int) -> OutFloats:
        """Return Σ ℓ⁴/(Σ ℓ²)² at each point, the reciprocal of Satterthwaite's degrees of freedom.

        It is the mean, weighted by ℓ², of each row's share in the variance. This estimate takes
        those shares from the leverages, and a model that knows the shape of ℓ can do better.
        """
        by_leverage = Noise(self.cache, np.sqrt(np.abs(self.leverage)))
        equal = Noise(self.cache, np.ones(len(self.leverage)))
        weighted, plain = (self.standard_errors(at, deriv, each) for each in (by_leverage, equal))
        with np.errstate(invalid="ignore"):
            mean = (weighted / plain) ** 2
        return np.asarray(mean * (self.peak_share + (1 - self.peak_share) * mean))

    def nearest_means(self, points: Floats) -> OutFloats:
        """Return the mean y of the nearest rows, which predicts where the curve is NaN."""
        means = np.empty(len(points))
        set_nearest_means(self.cache.sites.rows, points, means)
        return means / self.sample.checked.y_scale
