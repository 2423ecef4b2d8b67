"""A model whose leverages and scores all follow from its outputs at each row."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastsmooth._core.model import Model, Product
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.ordering import Points
from fastsmooth._engine.problem import LEVERAGE, Rows, Target
from fastsmooth._engine.runtime import LONG_ROWS, Floats, Indices, OutFloats, is_present, run, spans
from fastsmooth._engine.solving import (
    TALLY_SIZE,
    LeftOut,
    RowOutputs,
    ScoredRows,
    loo_residuals,
    tally_with_refits,
)
from fastsmooth._io.presentation import At
from fastsmooth._models.matrices import matrix_factors

_TASK_POINTS = 1 << 15  # The outputs at this many points stay in cache.


class RowModel(Model):
    """A subclass gives the outputs at its `rows`, and refits for those of high leverage.

    The outputs are the fit, the leverage of a unit weight and perhaps the variance, as in `Target`.
    Outputs and refits are in the engine's units, and in the order of `rows`.
    """

    @abstractmethod
    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        """Return a serial function that gives the outputs from FIT on, for a span of the rows."""

    @abstractmethod
    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        """Refit without each chosen row. They are in order of x, and each the heaviest at its x."""

    def scoring_outputs(self, target: Target) -> Callable[[slice], RowOutputs]:
        """Return the same outputs, and any rows that need a refit despite a low leverage."""
        outputs = self.outputs_at_rows(target)
        return lambda span: RowOutputs(outputs(span))

    def unit_leverages(self) -> Callable[[slice], Floats]:
        """Return a serial function that gives the leverage of a unit weight at those rows."""
        outputs = self.outputs_at_rows(scoring_target())
        return lambda span: outputs(span).reshape(2, -1)[LEVERAGE]

    @cached_property
    def arranged(self) -> tuple[Rows, Points]:
        """The rows that take part, and their way back to the caller's order."""
        return self.cache.sites.members, self.cache.order.points

    @property
    def rows(self) -> Rows:
        return self.arranged[0]

    @property
    def n(self) -> int:
        return len(self.rows.x)

    def tasks(self, points: Floats) -> list[slice]:
        """Cut the points into the spans that threads take."""
        return spans(len(points), _TASK_POINTS)

    def weights(self, which: slice | Indices) -> Floats | float:
        return self.rows.w[which] if is_present(self.rows.w) else 1.0

    def factors(self, at: At, deriv: int, most_entries: float) -> list[Product]:
        return matrix_factors(self, at, deriv, most_entries)

    def _refit(self, chosen: Indices, target: Target) -> LeftOut:
        """Call `leave_out` for rows in any order."""
        order = self.rows.x[chosen].argsort()
        left = self.leave_out(chosen[order], target)
        for column in left:
            column[order] = column.copy()
        left.weights[:] = self.weights(chosen)
        return left

    def compute_leverage(self) -> OutFloats:
        per_weight, x = self.unit_leverages(), self.sample.rows.x
        out = np.empty(len(x)) if self.n == len(x) else np.where(x == x, 0.0, math.nan)
        tasks = self.tasks(self.rows.x)
        self.arranged[1].restore(lambda span: per_weight(span) * self.weights(span), tasks, out)
        return out

    def set_loo_residuals(self, out: OutFloats) -> None:
        """Write the loo residuals of the rows that take part to their places in `out`."""
        target, y_scale = scoring_target(), self.sample.checked.y_scale
        outputs = self.scoring_outputs(target)

        def residuals_in(span: slice) -> Floats:
            def refit(chosen: Indices) -> Floats:
                return self._refit(span.start + chosen, target).loo_residuals

            values, needs_refit = outputs(span)
            fitted, per_weight = values.reshape(2, -1)
            leverage = per_weight * self.weights(span)
            scaled = loo_residuals(self.rows.y[span], fitted, leverage, refit, needs_refit)
            with np.errstate(over="ignore"):
                return np.asarray(scaled / y_scale)

        self.arranged[1].restore(residuals_in, self.tasks(self.rows.x), out)

    def compute_loo_residuals(self) -> OutFloats:
        size = len(self.sample.x)
        # Leaving out a row that takes no part changes nothing, so it keeps its residual.
        out = np.empty(size) if self.n == size else self.residuals.copy()
        self.set_loo_residuals(out)
        return out

    def compute_totals(self, residual_df: bool = False, press: bool = True) -> Totals:
        target = scoring_target(residual_df)
        outputs = self.scoring_outputs(target)

        def tally_span(span: slice) -> OutFloats:
            def refit(chosen: Indices) -> LeftOut:
                return self._refit(span.start + chosen, target)

            return tally_with_refits(ScoredRows(self.rows.part(span)), outputs(span), target, refit)

        tallies = run(tally_span, self.tasks(self.rows.x), self.n > LONG_ROWS)
        scales = self.sample.checked.y_scale, self.sample.weight_scale
        return Totals.from_tally(sum(tallies, np.zeros(TALLY_SIZE)), self.n, residual_df, *scales)
