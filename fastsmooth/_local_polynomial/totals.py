"""The sums that scores are made from: choose the method for each bandwidth and each row."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastsmooth._engine import tally as places
from fastsmooth._engine.compiled import Flags, OutFloats
from fastsmooth._engine.gauss_cells import cells_over, place_cells, sum_cells
from fastsmooth._engine.gauss_pieces import rows_near, solve_cells, tally_pieces
from fastsmooth._engine.gauss_proxies import Proxies, condense, merge_pairs, runs_in, tally_proxies
from fastsmooth._engine.gauss_tables import CELL
from fastsmooth._engine.in_order import tally_in_order
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.sort import FEW_ROWS, concatenated_ranges
from fastsmooth._engine.tally import Groups, groups_of
from fastsmooth._engine.threads import run
from fastsmooth._inputs import Data
from fastsmooth._local_polynomial.estimates import Form
from fastsmooth._scores import Totals
from fastsmooth.kernels import gaussian

_ROWS_PER_CELL = 32  # at least, for a cell's proxies to be quicker to score than its rows
_LEAST_CELLS, _MOST_CELLS = 1 << 6, 1 << 16  # of proxies; the most take 25 MB
_SAFE_SQUARES = 1e-100, 1e100  # a sum of squares in here shows that y needs no scaling
_FARTHEST_NEIGHBOR = 8e9  # bandwidths; beyond it, ties for the nearest row span more than a window


def _as_totals(data: Data, n: int, tally: OutFloats, target: Target, y_scale: float) -> Totals:
    sums = tally.tolist()
    ordinary, trace = n - sums[places.APART], sums[places.TRACE]
    residual_df = ordinary - 2 * trace + sums[places.VARIANCES] + sums[places.APART_DF]
    return Totals(
        n=n,
        weight=sums[places.WEIGHT],
        rss=sums[places.RSS],
        press=sums[places.PRESS],
        df=trace + (sums[places.APART] - sums[places.APART_SPARE]),
        spare=(ordinary - trace) + sums[places.APART_SPARE],
        residual_df=residual_df if target.last == VARIANCE else math.nan,
        y_unit=1 / y_scale,
        w_unit=1 / data.weight_scale,
    )


def _target(form: Form, residual_df: bool) -> Target:
    return Target(form.degree, 0, FIT, VARIANCE if residual_df else LEVERAGE)


def _unsorted_totals(data: Data, h: float, form: Form, target: Target) -> Totals | None:
    """The Gaussian with no sort, but for the rows near those set apart. None if they are many."""
    x, cells = data.rows.x, place_cells(data.rows.x, h)
    if cells is None:
        return None
    binned = sum_cells(data.rows, cells)
    pieces = solve_cells(binned, cells.per_x, target)
    tally, apart = tally_pieces(Groups(data.rows), h, cells, pieces)
    if (
        not binned.skipped
        and apart is None
        and _SAFE_SQUARES[0] < tally[places.RSS] < _SAFE_SQUARES[1]
    ):
        return _as_totals(data, len(x), tally, target, 1.0)
    checked = data.check()
    if checked.y_scale != 1:
        return None
    if apart is not None and (count := np.count_nonzero(apart := data.usable_among(apart))):
        if count > len(x) / 2:
            return None
        near = None
        if len(x) > FEW_ROWS and checked.x.high - checked.x.low < _FARTHEST_NEIGHBOR * h:
            near = data.usable_among(rows_near(x, x, apart, cells, ~np.isnan(binned.levels)))
        groups = Groups(data.rows).part((rows := apart.nonzero()[0])[x[rows].argsort()])
        tally += tally_in_order(data.in_order(near)[0], groups, form.window(h), target)
    return _as_totals(data, data.count, tally, target, 1.0)


class Scorer:
    """Totals at any number of bandwidths, which share the sort and the Gaussian's proxies.

    Proxies are made for bandwidths from `finest` up, or as near to it as pays. Without `press`,
    that total may be wrong.
    """

    def __init__(
        self, data: Data, form: Form, finest: float = math.inf, press: bool = True
    ) -> None:
        self._data, self._form, self._finest, self._press = data, form, finest, press

    @cached_property
    def _groups(self) -> Groups:
        sites = self._data.in_order()[0]
        groups = groups_of(sites)
        if self._form.neighbors:
            return groups._replace(floors=self._form.floors(sites, groups.rows.x))
        return groups

    @cached_property
    def _highest_floor(self) -> float:
        return float(self._groups.floors.max()) if self._form.neighbors else 0.0

    @cached_property
    def _pyramid(self) -> list[Proxies]:
        """Proxies in cells that double in width; none where they would be wrong or no quicker."""
        data = self._data
        if self._form.kernel is not gaussian or self._finest == math.inf:
            return []
        checked, rows = data.check(), data.rows
        scored = len(self._groups.rows.x) if data.is_sorted else data.count
        most = min(scored // _ROWS_PER_CELL, _MOST_CELLS)
        if most < _LEAST_CELLS or (self._press and len(rows.w)):
            return []
        low, high = checked.x.low, checked.x.high
        finest = max(self._finest, self._highest_floor, (high - low) / (CELL * most))
        cells = cells_over(low, high, finest)
        if cells is None or not checked.y_scale == data.weight_scale == 1:
            return []
        return [condense(data.in_order()[0].members if data.is_sorted else rows, cells)]

    def _proxies_for(self, h: float) -> Proxies | None:
        """The widest that serve this bandwidth."""
        pyramid = self._pyramid
        while pyramid and 2 * pyramid[-1].least_h <= h and len(pyramid[-1].levels) > 1:
            pyramid.append(merge_pairs(pyramid[-1]))
        fitting = [proxies for proxies in pyramid if proxies.least_h <= h * (1 + 1e-12)]
        return fitting[-1] if fitting else None

    def _add_the_rest(self, tally: OutFloats, rest: Groups, h: float, target: Target) -> Totals:
        data = self._data
        if len(rest.rows.x):
            tally = tally + tally_in_order(data.in_order()[0], rest, self._form.window(h), target)
        return _as_totals(data, data.count, tally, target, data.check().y_scale)

    def _from_rows(self, h: float, target: Target) -> Totals:
        data, form = self._data, self._form
        if form.kernel is gaussian and not (data.is_sorted or form.neighbors):
            found = _unsorted_totals(data, h, form, target) if data.needs_no_scaling else None
            if found is not None:
                return found
        elif form.kernel is gaussian and (cells := place_cells(self._groups.rows.x, h)):
            pieces = solve_cells(sum_cells(self._groups.rows, cells), cells.per_x, target)
            tally, apart = tally_pieces(self._groups, h, cells, pieces)
            rest = self._groups.part(slice(0) if apart is None else apart.nonzero()[0])
            return self._add_the_rest(tally, rest, h, target)
        return self._add_the_rest(np.zeros(places.TALLY_SIZE), self._groups, h, target)

    def _from_proxies(
        self, h: float, target: Target, proxies: Proxies, tally: OutFloats, apart: Flags
    ) -> Totals:
        if not apart.any():
            return _as_totals(self._data, self._data.count, tally, target, 1.0)
        starts, stops = runs_in(self._groups.rows.x, proxies, apart)
        if (stops - starts).sum() > len(self._groups.rows.x) / 16:  # then the cells are quicker
            return self._from_rows(h, target)
        return self._add_the_rest(
            tally, self._groups.part(concatenated_ranges(starts, stops)), h, target
        )

    def __call__(self, bandwidths: Sequence[float], residual_df: bool = False) -> list[Totals]:
        target = _target(self._form, residual_df)
        if self._finest == math.inf:
            return [self._from_rows(h, target) for h in bandwidths]
        served = [(h, proxies) for h in bandwidths if (proxies := self._proxies_for(h))]
        tallies = run(lambda task: tally_proxies(task[1], task[0], target), served)
        totals = {
            h: self._from_proxies(h, target, proxies, *tally)
            for (h, proxies), tally in zip(served, tallies, strict=True)
        }
        return [totals[h] if h in totals else self._from_rows(h, target) for h in bandwidths]
