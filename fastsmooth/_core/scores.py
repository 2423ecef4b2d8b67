"""The scores of any linear smoother, from its sums over the rows."""

import math
from typing import NamedTuple

from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import DF_SUM_ROUNDING


def scoring_target(residual_df: bool = False, degree: int = 0) -> Target:
    """Ask for the outputs that a tally is made from. Only the residual df needs the variance."""
    return Target(degree, 0, FIT, VARIANCE if residual_df else LEVERAGE)


class Totals(NamedTuple):
    """Sums over the n rows, with y in units of `y_unit` and weights in units of `w_unit`.

    S is the smoother matrix and r the residual. The scores are in the caller's units. They apply
    one factor at a time, as the square of a unit may be out of range.
    """

    n: int
    weight: float  # Σ w
    rss: float  # Σ w r²
    press: float  # Σ w e², for the loo residuals e
    df: float  # ν = tr S
    n_less_df: float  # n − ν, summed so that it is accurate however small
    residual_df: float  # n − 2ν + Σ_i w_i Σ_j S_ij²/w_j; NaN unless it was asked for
    y_unit: float = 1.0
    w_unit: float = 1.0

    @classmethod
    def from_tally(
        cls, tally: Floats, n: int, with_variances: bool, y_scale: float, w_scale: float
    ) -> Totals:
        """Combine a tally's sums over ordinary rows with its sums over refitted ones."""
        weight, rss, press, trace, variances, refitted, complements, refitted_df = tally.tolist()
        df = trace + (refitted - complements)
        n_less_df = (n - refitted - trace) + complements
        ordinary_df = n - refitted - 2 * trace + variances
        residual_df = ordinary_df + refitted_df if with_variances else math.nan
        return cls(
            n, weight or math.nan, rss, press, df, n_less_df, residual_df, 1 / y_scale, 1 / w_scale
        )

    @property
    def mse(self) -> float:
        return self.rss / self.weight * self.y_unit * self.y_unit

    @property
    def deviance(self) -> float:
        return self.rss * self.y_unit * self.w_unit * self.y_unit

    @property
    def loocv(self) -> float:
        return self.press / self.weight * self.y_unit * self.y_unit

    @property
    def gcv(self) -> float:
        """The generalised cross-validation of Craven and Wahba (1979), mse/(1 − ν/n)²."""
        if not self.n_less_df > 0:
            return math.inf
        return self.mse * (self.n / self.n_less_df) * (self.n / self.n_less_df)

    def aicc(self, repeats: int = 0) -> float:
        """Return ln mse + (n + ν)/(n − ν − 2), the AICc of Hurvich, Simonoff and Tsai (1998).

        `repeats` counts rows that repeat another, which are left out of n.
        """
        n, denominator = self.n - repeats, self.n_less_df - repeats - 2
        if not denominator > DF_SUM_ROUNDING * n:
            return math.inf
        if not self.rss > 0:
            return -math.inf
        log_mse = math.log(self.rss) - math.log(self.weight) + 2 * math.log(self.y_unit)
        return log_mse + (n + self.df) / denominator

    @property
    def sigma2(self) -> float:
        """The estimated variance of a y of unit weight."""
        if not self.residual_df > 0:
            return math.nan
        return self.rss / self.residual_df * self.y_unit * self.w_unit * self.y_unit

    @property
    def sigma(self) -> float:
        """The root of `sigma2`. It stays in range where `sigma2` itself would not."""
        plain = self._replace(y_unit=1.0, w_unit=1.0)
        return math.sqrt(plain.sigma2) * math.sqrt(self.w_unit) * self.y_unit

    def cp(self, sigma2: float) -> float:
        """Return Mallows's Cp as a mean square, mse + 2νσ²/Σ w."""
        return self.mse + 2 * self.df * (sigma2 / self.w_unit / self.weight)
