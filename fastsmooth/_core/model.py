"""What a smoother has to work out once it has data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.noise import Noise
from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.ordering import Points
from fastsmooth._engine.problem import Rows, Target, read_only
from fastsmooth._engine.runtime import (
    LONG_ROWS,
    Flags,
    Floats,
    Indices,
    OutFloats,
    is_present,
    run,
    spans,
)
from fastsmooth._engine.solving import (
    TALLY_SIZE,
    Factor,
    Groups,
    LeftOut,
    as_factor,
    set_errors,
    tally_groups,
    tally_left_out,
)
from fastsmooth._engine.tolerances import HIGH_LEVERAGE
from fastsmooth._engine.windows import set_nearest_means
lazy from fastsmooth._api.fit import Fit

_TASK_POINTS = 1 << 15  # whose outputs stay in cache
_SAMPLED = 8  # points, whose windows show how large a matrix would be


class Model(ABC):
    """Results are in the caller's units and order."""

    _peak_share = 0.7  # of its leverage, that a row typically has in the variances that it enters

    def __init__(self, data: Data) -> None:
        self.data = data

    @property
    def n(self) -> int:
        return self.data.count

    @abstractmethod
    def predict(self, points: Floats, deriv: Any) -> OutFloats: ...

    @abstractmethod
    def leverage(self) -> OutFloats: ...

    @abstractmethod
    def loo_residuals(self, fit: Fit) -> OutFloats: ...

    @abstractmethod
    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        """What is not asked for may be NaN."""

    @abstractmethod
    def matrix(self, points: Floats) -> Any: ...

    @abstractmethod
    def standard_errors(self, points: Floats, deriv: Any, noise: Noise) -> OutFloats:
        """√Σ ℓ²·Var y"""

    def extrapolates(self, holes: Floats) -> Flags:
        """Whether the fit would be extrapolating at the x of these holes. A mean never is."""
        return np.zeros(len(holes), np.bool_)

    def unfilled_rows(self) -> Indices:
        """The holes that are to get NaN. A fit that left the data unchecked has met no hole."""
        if not (self.data.is_checked and len(holes := self.data.holes())):
            return NO_ROWS
        return holes[self.extrapolates(read_only(self.data.x[holes]))]

    def factors(self, points: Floats, deriv: int, most: float) -> list[tuple[Flags, list[Factor]]]:
        """Sets of the points, each with sparse factors whose product is their ℓ for any y.

        There are none if ℓ depends on y, or if they would have over `most` entries.
        """
        sample = points[:: len(points) // _SAMPLED + 1].copy()
        if deriv or self.matrix(sample).nnz / len(sample) * len(points) > most:
            return []
        return [(np.ones(len(points), np.bool_), [as_factor(self.matrix(points))])]

    def inverse_df(self, points: Floats, deriv: int, fit: Fit) -> OutFloats:
        """Σ ℓ⁴/(Σ ℓ²)², the mean over the variance of each row's share in it.

        This estimate takes those shares from the leverages.
        """
        leverages = Noise(self.data, np.sqrt(np.abs(fit._leverage)))
        ones = Noise(self.data, np.ones(len(fit._leverage)))
        weighted, plain = (self.standard_errors(points, deriv, own) for own in (leverages, ones))
        with np.errstate(invalid="ignore"):
            mean = (weighted / plain) ** 2
        return np.asarray(mean * (self._peak_share + (1 - self._peak_share) * mean))

    def path_length(self, deriv: int) -> float | None:
        """Of ℓ/‖ℓ‖ as the point crosses the range of x, unless that is not a continuous curve."""
        return None

    def allowing_for_weights(self, points: Floats, errors: OutFloats) -> OutFloats:
        """The standard errors, raised if ℓ itself follows the noise in y."""
        return errors

    def nearest_means(self, points: Floats) -> OutFloats:
        """The mean y of the nearest rows, which predicts where the curve is NaN."""
        means = np.empty(len(points))
        set_nearest_means(self.data.in_order()[0].rows, points, means)
        return means / self.data.check().y_scale


class RowModel(Model):
    """A model whose leverages and scores all follow from its outputs at each row.

    Its own methods work on the rows that take part, in its own order and in scaled units.
    """

    @abstractmethod
    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        """A serial function that gives the outputs from FIT on, for a span of the rows."""

    @abstractmethod
    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        """For rows that are each the heaviest at their x, in order of x."""

    @cached_property
    def _arranged(self) -> tuple[Rows, Points]:
        """The rows, and their way back to the caller's order."""
        self.data.keep_order()
        sites, ordered = self.data.in_order()
        return sites.members, ordered

    @property
    def _rows(self) -> Rows:
        return self._arranged[0]

    @property
    def n(self) -> int:
        return len(self._rows.x)

    def _tasks(self, points: Floats) -> list[slice]:
        return spans(len(points), _TASK_POINTS)

    def _for_scores(self, target: Target) -> Callable[[slice], OutFloats]:
        """As `_at_rows`, with an infinite leverage for any other row that needs a real refit."""
        return self._at_rows(target)

    def _for_leverage(self) -> Callable[[slice], OutFloats]:
        """As `_at_rows`, for outputs that end with the leverage."""
        return self._at_rows(scoring_target())

    def _weights(self, which: slice | Indices) -> Floats | float:
        return self._rows.w[which] if is_present(self._rows.w) else 1.0

    def _left_out(self, chosen: Indices, target: Target) -> LeftOut:
        order = self._rows.x[chosen].argsort()
        left = self._leave_out(chosen[order], target)
        for column in left:
            column[order] = column.copy()
        left.weights[:] = self._weights(chosen)
        return left

    def _in_sorted_spans(self, points: Floats, curve: Callable[[Floats], Floats]) -> OutFloats:
        """A function of sorted points, at any points. It is NaN at the missing ones."""
        out, ordered = self.data.order_for(points)
        if len(x := ordered.x):
            ordered.restore(lambda span: curve(x[span]), self._tasks(x), out)
        return out

    def leverage(self) -> OutFloats:
        at_rows, x = self._for_leverage(), self.data.rows.x

        def leverages(span: slice) -> Floats:
            return at_rows(span)[span.start - span.stop :] * self._weights(span)

        out = np.empty(len(x)) if self.n == len(x) else np.where(x == x, 0.0, math.nan)
        self._arranged[1].restore(leverages, self._tasks(self._rows.x), out)
        return out

    def loo_residuals(self, fit: Fit) -> OutFloats:
        target, y_scale = scoring_target(), self.data.check().y_scale
        at_rows = self._for_scores(target)

        def errors_in(span: slice) -> Floats:
            fitted, unit = at_rows(span).reshape(2, -1)
            leverage = unit * self._weights(span)
            high = leverage > HIGH_LEVERAGE  # where the shortcut cancels, or does not hold
            set_errors(self._rows.y[span], fitted, leverage, errors := np.empty(len(fitted)))
            if high.any():
                errors[high] = self._left_out(span.start + high.nonzero()[0], target).errors
            with np.errstate(over="ignore"):
                return np.asarray(errors / y_scale)

        size = len(self.data.rows.x)
        out = np.empty(size) if self.n == size else fit._residuals.copy()
        self._arranged[1].restore(errors_in, self._tasks(self._rows.x), out)
        return out

    def totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        target = scoring_target(residual_df)
        at_rows = self._for_scores(target)

        def tally_span(span: slice) -> OutFloats:
            tally, apart = np.zeros(TALLY_SIZE), np.zeros(span.stop - span.start, np.bool_)
            if not tally_groups(Groups(self._rows.part(span)), at_rows(span), tally, apart):
                tally_left_out(self._left_out(span.start + apart.nonzero()[0], target), tally)
            return tally

        tallies = run(tally_span, self._tasks(self._rows.x), self.n > LONG_ROWS)
        scales = self.data.check().y_scale, self.data.weight_scale
        return Totals.from_tally(sum(tallies, np.zeros(TALLY_SIZE)), self.n, residual_df, *scales)
