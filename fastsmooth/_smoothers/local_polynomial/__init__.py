"""Local polynomial regression."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastsmooth._arguments import (
    LARGEST_H,
    SMALLEST_H,
    as_bandwidth,
    as_count,
    as_degree,
    as_deriv,
    as_flag,
    as_kernel,
)
from fastsmooth._design import Spacing
from fastsmooth._engine.compiled import Floats, OutFloats
from fastsmooth._engine.problem import Target
from fastsmooth._engine.tally import HIGH_LEVERAGE
from fastsmooth._fit import Fit
from fastsmooth._inputs import Data
from fastsmooth._model import Model
from fastsmooth._scores import Totals
from fastsmooth._search import Scale
from fastsmooth._smoother import Smoother
from fastsmooth._smoothers.local_polynomial.bridges import bridge_values, bridged_matrix
from fastsmooth._smoothers.local_polynomial.estimates import Form, estimate, leverages
from fastsmooth._smoothers.local_polynomial.inspection import find_flaws
from fastsmooth._smoothers.local_polynomial.rows import matrix, refit_rows
from fastsmooth._smoothers.local_polynomial.scorer import SharedScorer
from fastsmooth._smoothers.local_polynomial.totals import totals_at
from fastsmooth.kernels import KERNELS, Kernel

_MOST_NEIGHBORS = 10  # in the automatic fit, and a tenth of the distinct x at most
_SMOOTHEST = 4  # standard deviations of the kernel, in ranges of x: all but one global polynomial


class _LocalModel(Model):
    def __init__(self, data: Data, h: float, form: Form, bridged: bool) -> None:
        super().__init__(data)
        self._h, self._form, self._bridged = h, form, bridged

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        target = Target(self._form.degree, as_deriv(deriv, self._form.degree))
        values = estimate(self.data, points, self._h, self._form, target)
        if self._bridged:
            bridge_values(self.data, points, self._h, self._form, target.deriv, values)
        return values

    def leverage(self) -> OutFloats:
        return leverages(self.data, self._h, self._form)

    def loo_residuals(self, fit: Fit) -> OutFloats:
        high = fit.leverage > HIGH_LEVERAGE  # where the shortcut cancels, or does not hold
        with np.errstate(over="ignore"):
            errors = fit.residuals.reshape(-1) / np.where(high, 1, 1 - fit.leverage)
            refit_rows(self.data, high, self._h, self._form, errors)
        return errors

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        return totals_at(self.data, self._h, self._form, residual_df)

    def matrix(self, points: Floats) -> Any:
        return (bridged_matrix if self._bridged else matrix)(self.data, points, self._h, self._form)


@dataclass(frozen=True, init=False)
class LocalPolynomial(Smoother):
    """A local polynomial smoother: an immutable description that `fit` and `select` apply to data.

    Parameters
    ----------
    h
        The bandwidth, as in `locpoly`. With None, `fit` chooses it.
    degree, kernel
        As in `locpoly`.
    min_neighbors
        Widens the kernel where x is sparse, so that its standard deviation at a point is at least
        half the distance to the `min_neighbors`-th nearest distinct x. None means 0, except that
        `fit` chooses it together with h.
    bridge_gaps
        Makes the curve a straight line across each gap in x that is wider than three of the
        kernel's standard deviations, or than a tenth of the range. When `fit` chooses both h and
        `min_neighbors`, it turns this on if the curve would stray in such a gap.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.LocalPolynomial(2.0, degree=0, kernel="boxcar").fit([1, 2, 3, 4], [0, 3, 0, 6])
    >>> fit.fitted.round(6), round(fit.loocv, 6)
    (array([1.5, 1. , 3. , 3. ]), 18.5625)
    """

    h: float | None
    degree: int
    kernel: str
    min_neighbors: int | None
    bridge_gaps: bool

    _parameter: ClassVar[str] = "h"

    def __init__(
        self,
        h: float | None = None,
        degree: int = 1,
        kernel: str | Kernel = "gaussian",
        min_neighbors: int | None = None,
        *,
        bridge_gaps: bool = False,
    ) -> None:
        if min_neighbors is not None:
            min_neighbors = as_count(min_neighbors, "min_neighbors")
        vars(self).update(
            h=None if h is None else as_bandwidth(h),
            degree=as_degree(degree),
            kernel=as_kernel(kernel).name,
            min_neighbors=min_neighbors,
            bridge_gaps=as_flag(bridge_gaps, "bridge_gaps"),
        )

    @property
    def _form(self) -> Form:
        return Form(self.degree, KERNELS[self.kernel], self.min_neighbors or 0)

    def _as_parameter(self, value: Any, name: str) -> float:
        return as_bandwidth(value, name)

    def _automatic(self, data: Data) -> Smoother:
        if self.min_neighbors is not None:
            return super()._automatic(data)
        data.keep_order()
        drafts = []
        for draft in self._drafts(data):
            flaws = find_flaws(data, draft._value, draft._form)
            drafts.append(replace(draft, bridge_gaps=self.bridge_gaps or flaws.in_gaps))
            if not flaws.at_rows:
                return drafts[-1]
        return drafts[0]

    def _drafts(self, data: Data) -> Iterator["LocalPolynomial"]:
        """Automatic fits, in order of preference."""
        spacing, narrow = Spacing(data), replace(self, min_neighbors=1)
        k = min(max(spacing.count // 10, 1), _MOST_NEIGHBORS)
        usual = narrow if spacing.is_even(k) else replace(self, min_neighbors=k)
        h = usual._automatic(data)._value
        yield usual._with(h)
        if usual != narrow:  # a far outlier's kernel may have taken in the bulk, and its slope
            yield narrow._with(h)
            yield narrow._with(narrow._automatic(data)._value)

    def _scale(self, data: Data) -> Scale:
        spacing, per_deviation = Spacing(data), 1 / math.sqrt(self._form.kernel.mu2)
        typical = spacing.spread * spacing.count**-0.2 / 2
        deviations = spacing.median_gap / 8, typical, _SMOOTHEST * spacing.range
        low, middle, high = (min(max(per_deviation * s, SMALLEST_H), LARGEST_H) for s in deviations)
        return Scale(low, middle, high, limits=(SMALLEST_H, LARGEST_H))

    def _scorer(self, data: Data, roughest: float, press: bool) -> SharedScorer:
        return SharedScorer(data, self._form, roughest, press)

    def _apply(self, data: Data) -> Model:
        return _LocalModel(data, self._value, self._form, self.bridge_gaps)
