"""The scores of any linear smoother, from its sums over the rows."""

import math
from typing import NamedTuple

from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import DF_SUM_ROUNDING


def scoring_target(residual_df: bool = False, degree: int = 0) -> Target:
    """The outputs that a tally is made from."""
    return Target(degree, 0, FIT, VARIANCE if residual_df else LEVERAGE)


class Totals(NamedTuple):
    """Sums over the n rows, with y in units of `y_unit` and weights in units of `w_unit`."""

    n: int
    weight: float  # Σ w
    rss: float  # Σ w r²
    press: float  # Σ w e², for the residuals e of fits without the row
    df: float  # ν = tr S
    n_less_df: float  # n − ν, summed so that it is accurate however small
    residual_df: float  # n − 2ν + Σ_i w_i Σ_j S_ij²/w_j; NaN unless it was asked for
    y_unit: float = 1.0
    w_unit: float = 1.0

    @classmethod
    def from_tally(
        cls, tally: Floats, n: int, with_variances: bool, y_scale: float, w_scale: float
    ) -> Totals:
        weight, rss, press, trace, variances, refitted, refitted_complement, refitted_df = (
            tally.tolist()
        )
        df, n_less_df = (
            trace + (refitted - refitted_complement),
            (n - refitted - trace) + refitted_complement,
        )
        residual_df = (
            (n - refitted - 2 * trace + variances) + refitted_df if with_variances else math.nan
        )
        return cls(
            n, weight or math.nan, rss, press, df, n_less_df, residual_df, 1 / y_scale, 1 / w_scale
        )

    @property
    def mse(self) -> float:
        return self.rss / self.weight * self.y_unit * self.y_unit

    @property
    def loocv(self) -> float:
        return self.press / self.weight * self.y_unit * self.y_unit

    @property
    def gcv(self) -> float:
        if not self.n_less_df > 0:
            return math.inf
        return self.mse * (self.n / self.n_less_df) * (self.n / self.n_less_df)

    def aicc(self, repeats: int = 0) -> float:
        """The corrected AIC of Hurvich, Simonoff and Tsai, with `repeats` rows left out of n."""
        n, room = self.n - repeats, self.n_less_df - repeats - 2
        if not room > DF_SUM_ROUNDING * n:
            return math.inf
        if not self.rss > 0:
            return -math.inf
        log_mse = math.log(self.rss) - math.log(self.weight) + 2 * math.log(self.y_unit)
        return log_mse + (n + self.df) / room

    @property
    def sigma2(self) -> float:
        if not self.residual_df > 0:
            return math.nan
        return self.rss / self.residual_df * self.y_unit * self.w_unit * self.y_unit

    @property
    def sigma(self) -> float:
        """The root of `sigma2`, which may itself be out of range."""
        plain = self._replace(y_unit=1.0, w_unit=1.0)
        return math.sqrt(plain.sigma2) * math.sqrt(self.w_unit) * self.y_unit

    def cp(self, sigma2: float) -> float:
        return self.mse + 2 * self.df * (sigma2 / self.w_unit / self.weight)
