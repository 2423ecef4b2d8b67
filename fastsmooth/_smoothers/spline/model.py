"""A cubic spline fitted to data.

Its sites may have had near-ties *moved* onto one x. A table of moves has a row with the sorted x
that were moved, and a row with where they went.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, rescale, variance_target
from fastsmooth._engine.arrays import intervals_to, slots_for
from fastsmooth._engine.careful import RowRuns
from fastsmooth._engine.ordering import Points, Sites
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Target, read_only
from fastsmooth._engine.runtime import (
    Flags,
    Floats,
    Indices,
    OutFloats,
    Table,
    is_present,
    run,
    spans,
    stream_spans,
)
from fastsmooth._engine.solving import LeftOut, put_back
from fastsmooth._engine.spline import TASK_INTERVALS, evaluate
from fastsmooth._engine.tolerances import (
    SIZE_OVER_RANGE,
    SPLINE_LEAST_WORTH,
    SPLINE_MOST_GROWTH,
    SPLINE_STIFFNESS,
    SPLINE_UNSEEN_MOVE,
)
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.presentation import At
from fastsmooth._models.extrapolation import holes_where, is_noisier, nearest_known
from fastsmooth._models.matrices import outline_at
from fastsmooth._models.row_model import RowModel
from fastsmooth._smoothers.spline.knots import breakpoints
from fastsmooth._smoothers.spline.solution import Solution

# The path of ℓ is measured at these shares of an interval. They crowd at its ends, where ℓ turns
# fastest.
_STEPS = np.sin(np.linspace(0, math.pi / 2, 25)) ** 2

_FEWEST_TO_CORRECT = 5  # A spline that corrects another's bias has at least this many intervals.


def as_cubic_deriv(deriv: Any) -> int:
    return as_deriv(deriv, 3, "for a cubic")


def _moved(points: Floats, moves: Floats) -> Floats:
    """Return the points, with each that is on a moved x taken to where that x went."""
    if not moves.size:
        return points
    which = moves[0].searchsorted(points).clip(max=moves.shape[1] - 1)
    return read_only(np.where(moves[0, which] == points, moves[1, which], points))


class SplineModel(RowModel):
    """The spline on two or more sites, whose `breaks` are the knots and the two ends of x."""

    def __init__(self, cache: SampleCache, sites: Sites, breaks: Floats) -> None:
        super().__init__(cache)
        self._sites, self.breaks = sites, breaks
        self._heaviest = sites.members.w.max().item() if is_present(sites.members.w) else 1.0
        last = cache.sites.rows.x[-1]  # The range of x ends where it did before any move.
        uppers = np.append(np.nextafter(breaks[:-1], -math.inf), [last, math.inf])
        self._intervals = intervals_to(uppers, slots_for(len(uppers), len(cache.sample.rows.x)))

    @cached_property
    def arranged(self) -> tuple[Rows, Points]:
        return self._sites.members, self.cache.order.points

    @cached_property
    def less_smooth(self) -> Model:
        """The spline with each interval's rows cut in two, or more if that leaves too few."""
        x, pieces = self._sites.members.x, max(-(-_FEWEST_TO_CORRECT // (len(self.breaks) - 1)), 2)
        ends = x.searchsorted(self.breaks)
        rows = ends[:-1, None] + np.diff(ends)[:, None] * np.arange(1, pieces) // pieces
        knots = np.append(self.breaks, x[rows])
        return SplineModel(self.cache, self._sites, breakpoints(self._sites.rows.x, knots))

    @cached_property
    def _solution(self) -> Solution:
        return Solution.of(self._sites, self.breaks, SPLINE_STIFFNESS * self._heaviest)

    @cached_property
    def _curve(self) -> Table:
        """The table of the fit's pieces."""
        _, _, y, y_scale = self.sample.checked
        low, high = y.low * y_scale, y.high * y_scale
        return self._solution.curve(SPLINE_MOST_GROWTH * (high - low + SIZE_OVER_RANGE * abs(high)))

    @cached_property
    def _moves(self) -> Floats:
        """The table of all the moves."""
        given = self.cache.sites
        moved = slice(0) if self._sites is given else given.members.x != self.rows.x
        return np.array([given.members.x[moved], self.rows.x[moved]])

    @cached_property
    def _steep_moves(self) -> Floats:
        """The moves across which the curve changes visibly. Points must follow those."""
        if not self._moves.size:
            return self._moves
        before, after = (self._evaluate(x.copy(), self._curve, Target(3)) for x in self._moves)
        _, _, y, y_scale = self.sample.checked
        is_unseen = np.abs(before - after) <= SPLINE_UNSEEN_MOVE * (y.high - y.low) * y_scale
        return self._moves[:, ~is_unseen]

    def _evaluate(self, points: Floats, pieces: Table, target: Target) -> OutFloats:
        out = np.empty(target.outputs * len(points))
        evaluate(points, self._intervals, pieces, target, out)
        return out

    def predict(self, at: At, deriv: Any) -> OutFloats:
        target, exponent = in_units(self.sample, Target(3, as_cubic_deriv(deriv)))
        points = _moved(self.sample.points(at), self._steep_moves)
        curve, out = self._curve, np.empty(len(points))

        def set_span(span: slice) -> None:
            evaluate(points[span], self._intervals, curve, target, out[span])

        run(set_span, stream_spans(len(points)))
        return rescale(out, exponent)

    def outputs_at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        solution, x = self._solution, self.rows.x
        pieces = solution.site_pieces()
        pieces[0] = self._curve[0]  # The curve has a piece in every interval, loose or not.
        loose_x = self._sites.rows.x[solution.loose_sites]
        _, loose_leverages = solution.at_loose_sites()

        def at_rows(span: slice) -> OutFloats:
            values = self._evaluate(x[span], pieces, target).reshape(target.outputs, -1)
            if len(loose_x):
                rows = np.isnan(values[LEVERAGE]).nonzero()[0]
                values[LEVERAGE:, rows] = loose_leverages[loose_x.searchsorted(x[span][rows])]
            return values.reshape(-1)

        return at_rows

    def leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        points, sites = self.rows.x[chosen], self._sites
        fits, leverages = self._solution.without(sites.rows.x.searchsorted(points))
        if len(sites.rows.x) == 2:  # No line is the smoothest through one site.
            fits[:], leverages[:] = math.nan, math.inf
        # Where only ∫ f″² ties a site to the others, they say nothing about it.
        leverages[leverages * self._heaviest * SPLINE_LEAST_WORTH > 1] = math.inf
        # The fit is a projection, so the leverage also serves as the variance.
        without = np.concatenate([fits, *[leverages] * target.last])
        return put_back(sites, points, without, without, target)

    def _row_per_weight(self, point: float) -> OutFloats:
        """Return ℓ_i/w_i at the point, for each sorted row i."""
        (response, factor), sites = self._solution.response_to(point), self._sites
        fits = self._evaluate(sites.rows.x, response.site_pieces(), Target(3))
        fits[response.loose_sites] = response.at_loose_sites()[0]
        fits = fits.repeat(np.diff(sites.starts)) if len(fits) < self.n else fits
        return factor * fits

    def matrix(self, at: At) -> Any:
        whole, x = outline_at(self.cache, at), self.cache.sites.members.x
        outline = whole.part((x[0] <= whole.x) & (whole.x <= x[-1]))
        points = np.minimum(_moved(outline.x, self._moves), self.breaks[-1])
        weights = self.weights(slice(None))

        def set_rows(layout: RowRuns, entries: OutFloats) -> None:
            for point, place in zip(points.tolist(), layout.places.tolist(), strict=True):
                entries[place : place + self.n] = self._row_per_weight(point) * weights

        starts = np.zeros(len(points), np.int64)
        return outline.fill(starts, starts + self.n, set_rows)

    def _roots(self, points: Floats, pieces: Table, target: Target) -> OutFloats:
        """Return four roots at each point, whose squares add up to the variance.

        Within an interval, they are the coordinates of ℓ·√Var y in one orthonormal basis.
        """
        of_curve = target._replace(first=FIT, last=FIT)
        return np.array([self._evaluate(points, table[None], of_curve) for table in pieces])

    def standard_errors(self, at: At, deriv: Any, noise: Noise) -> OutFloats:
        target = variance_target(self.sample, 3, as_cubic_deriv(deriv))
        variances = self._variances(self.sample.points(at), noise.on(self._sites), target)
        return noise.roots(variances, target)

    def extrapolates(self) -> Indices:
        return holes_where(self.sample, self._extrapolates_at)

    def _extrapolates_at(self, holes: Floats) -> Flags:
        """Judge the holes by the variance alone, as a spline has no window."""
        nearest = nearest_known(self._sites.rows.x, holes)
        target = variance_target(self.sample, 3, 0)
        return is_noisier(holes, nearest, lambda x: self._variances(x, self._sites, target))

    def _variances(self, points: Floats, sites: Sites, target: Target) -> OutFloats:
        """Return Σ ℓ²·Var y at the points. Var y is 1/w unless the sites have variance weights."""
        noisy = sites if sites.variance_sites else replace(sites, variance_sites=sites)
        pieces, out = self._solution.noise_pieces(noisy), np.empty(len(points))

        def set_span(span: slice) -> None:
            roots = self._roots(_moved(points[span], self._steep_moves), pieces, target)
            np.einsum("ij,ij->j", roots, roots, out=out[span])

        run(set_span, self.tasks(points))
        return out

    def path_length(self, deriv: int) -> float | None:
        """Add up the chords of the path within each interval."""
        if deriv == 3:  # The third derivative jumps at the knots.
            return None
        ones = Noise(self.cache, np.ones(len(self.sample.x)))
        target = variance_target(self.sample, 3, deriv)
        pieces = self._solution.noise_pieces(ones.on(self._sites))
        lefts, rights = self.breaks[:-1, None], np.nextafter(self.breaks[1:, None], -math.inf)

        def length_in(span: slice) -> float:
            points = np.minimum(lefts[span] + (rights[span] - lefts[span]) * _STEPS, rights[span])
            roots = self._roots(points.ravel(), pieces, target).reshape(-1, *points.shape)
            with np.errstate(invalid="ignore"):
                path = roots / np.hypot.reduce(roots)
            return float(np.nansum(np.hypot.reduce(np.diff(path))))

        return sum(run(length_in, spans(len(lefts), TASK_INTERVALS)))
