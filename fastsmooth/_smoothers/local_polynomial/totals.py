"""The sums that scores are made from, at one bandwidth: choose the method for each row."""

import numpy as np

from fastsmooth._core.sample import Data
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.gaussian import place_cells, rows_near, solve_cells, sum_cells, tally_pieces
from fastsmooth._engine.ordering import FEW_ROWS, Sites, sorted_rows
from fastsmooth._engine.problem import VARIANCE, Target, Window
from fastsmooth._engine.runtime import OutFloats
from fastsmooth._engine.solving import RSS, Groups, groups_of
from fastsmooth._engine.sweep import tally_in_order, tally_widened
from fastsmooth._smoothers.local_polynomial.estimates import Form, unsorted_cells

_LEAST_SQUARES, _MOST_SQUARES = 1e-100, 1e100  # a sum in between shows that y needs no scaling
_FARTHEST_NEIGHBOR = 8e9  # bandwidths; beyond it, ties for the nearest row span more than a window
MOSTLY = 0.75  # the share of the rows from which gathering them costs more than sweeping the rest


def as_totals(data: Data, tally: OutFloats, target: Target, checked: bool = True) -> Totals:
    """Data need not be `checked` if the tally shows that every row is usable as it is."""
    n, y_scale = (data.count, data.check().y_scale) if checked else (len(data.rows.x), 1.0)
    return Totals.from_tally(tally, n, target.last == VARIANCE, y_scale, data.weight_scale)


def groups_for(sites: Sites, form: Form) -> Groups:
    groups = groups_of(sites)
    return groups._replace(floors=form.floors(sites, groups.rows.x)) if form.neighbors else groups


def sorted_tally(
    sites: Sites, groups: Groups, window: Window, target: Target, one_thread: bool = False
) -> OutFloats:
    """As `tally_in_order` for all the sites' groups, with the Gaussian's cells first."""
    if window.gaussian and (cells := place_cells(groups.rows.x, window.h)):
        pieces = solve_cells(sum_cells(groups.rows, cells), cells.per_x, target)
        tally, apart = tally_pieces(groups, window.h, cells, pieces)
        if apart is None:
            return tally
        if np.count_nonzero(apart) < MOSTLY * len(apart):
            rest = groups.part(apart.nonzero()[0])
            return tally + tally_in_order(sites, rest, window, target, one_thread)
    return tally_in_order(sites, groups, window, target, one_thread)


def _unsorted_totals(data: Data, window: Window, target: Target) -> Totals | None:
    """The Gaussian with no sort, but for the rows near those set apart. None if they are many."""
    x, h = data.rows.x, window.h
    if not (cells := unsorted_cells(data, window)):
        return None
    binned = sum_cells(data.rows, cells)
    pieces = solve_cells(binned, cells.per_x, target)
    tally, apart = tally_pieces(Groups(data.rows), h, cells, pieces)
    if not binned.skipped and apart is None and _LEAST_SQUARES < tally[RSS] < _MOST_SQUARES:
        return as_totals(data, tally, target, checked=False)
    checked = data.check()
    if checked.y_scale != 1:
        return None
    if apart is not None and len(rows := (apart := data.usable_among(apart)).nonzero()[0]):
        if len(rows) > len(x) / 2:
            return None
        near = None
        if len(x) > FEW_ROWS and checked.x.high - checked.x.low < _FARTHEST_NEIGHBOR * h:
            near = data.usable_among(rows_near(x, x[rows], cells, ~np.isnan(binned.baselines)))
        groups = Groups(sorted_rows(data.rows, apart))
        tally += tally_in_order(data.in_order(near)[0], groups, window, target)
    return as_totals(data, tally, target)


def totals_at(data: Data, h: float, form: Form, residual_df: bool) -> Totals:
    window, target = form.window(h), scoring_target(residual_df, form.degree)
    was_sorted = data.is_sorted or form.neighbors
    if not was_sorted and (found := _unsorted_totals(data, window, target)):
        return found
    sites = data.in_order()[0]
    method = sorted_tally if was_sorted else tally_in_order  # the cells need no second try
    tally = method(sites, groups := groups_for(sites, form), window, target)
    if form.neighbors:
        tally += tally_widened(sites, groups, window, target)
    return as_totals(data, tally, target)
