"""The sums that scores are made from, at one bandwidth: choose the method for each row."""

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample
from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._engine.gaussian import place_cells, rows_near, solve_cells, sum_cells, tally_pieces
from fastsmooth._engine.ordering import FEW_ROWS, Sites, sorted_rows
from fastsmooth._engine.problem import VARIANCE, Target, Window
from fastsmooth._engine.runtime import OutFloats
from fastsmooth._engine.solving import RSS, ScoredRows, scored_rows_of
from fastsmooth._engine.sweep import tally_in_order, tally_widened
from fastsmooth._smoothers.local_polynomial.estimates import unsorted_cells
from fastsmooth._smoothers.local_polynomial.form import Form

_LEAST_SQUARES, _MOST_SQUARES = 1e-100, 1e100  # a sum in between shows that y needs no scaling
_FARTHEST_NEIGHBOR = 8e9  # bandwidths; beyond it, ties for the nearest row span more than a window
MOSTLY = 0.75  # the share of the rows from which gathering them costs more than sweeping the rest


def as_totals(sample: Sample, tally: OutFloats, target: Target) -> Totals:
    scales = sample.checked.y_scale, sample.weight_scale
    return Totals.from_tally(tally, sample.n, target.last == VARIANCE, *scales)


def scored_rows_for(sites: Sites, form: Form) -> ScoredRows:
    scored = scored_rows_of(sites)
    return scored._replace(floors=form.floors(sites, scored.rows.x)) if form.neighbors else scored


def sorted_tally(
    sites: Sites, scored: ScoredRows, window: Window, target: Target, one_thread: bool = False
) -> OutFloats:
    """As `tally_in_order` for all the sites' scored, with the Gaussian's cells first."""
    if window.gaussian and (cells := place_cells(scored.rows.x, window.h)):
        pieces = solve_cells(sum_cells(scored.rows, cells), cells.per_x, target)
        tally, unscored = tally_pieces(scored, window.h, cells, pieces)
        if unscored is None:
            return tally
        if np.count_nonzero(unscored) < MOSTLY * len(unscored):
            rest = scored.part(unscored.nonzero()[0])
            return tally + tally_in_order(sites, rest, window, target, one_thread)
    return tally_in_order(sites, scored, window, target, one_thread)


def _unsorted_totals(cache: SampleCache, window: Window, target: Target) -> Totals | None:
    """The Gaussian with no sort, but for the rows near those set apart. None if they are many."""
    sample, x, h = cache.sample, cache.sample.rows.x, window.h
    if not (cells := unsorted_cells(sample, window)):
        return None
    binned = sum_cells(sample.rows, cells)
    pieces = solve_cells(binned, cells.per_x, target)
    tally, unscored = tally_pieces(ScoredRows(sample.rows), h, cells, pieces)
    if not binned.skipped and unscored is None and _LEAST_SQUARES < tally[RSS] < _MOST_SQUARES:
        # The tally shows that every row takes part as it is, so they need no other look.
        return Totals.from_tally(tally, len(x), target.last == VARIANCE, 1.0, sample.weight_scale)
    checked = sample.checked
    if checked.y_scale != 1:
        return None
    if unscored is not None and len(
        rows := (unscored := sample.usable_among(unscored)).nonzero()[0]
    ):
        if len(rows) > len(x) / 2:
            return None
        near = None
        if len(x) > FEW_ROWS and checked.x.high - checked.x.low < _FARTHEST_NEIGHBOR * h:
            near = sample.usable_among(rows_near(x, x[rows], cells, ~np.isnan(binned.baselines)))
        scored = ScoredRows(sorted_rows(sample.rows, unscored))
        tally += tally_in_order(cache.order_of(near).sites, scored, window, target)
    return as_totals(sample, tally, target)


def totals_at(cache: SampleCache, h: float, form: Form, residual_df: bool) -> Totals:
    window, target = form.window(h), scoring_target(residual_df, form.degree)
    if form.neighbors:
        scored = scored_rows_for(sites := cache.sites, form)
        tally = sorted_tally(sites, scored, window, target)
        return as_totals(cache.sample, tally + tally_widened(sites, scored, window, target), target)
    if found := _unsorted_totals(cache, window, target):
        return found
    sites = cache.sites  # The cells have failed, and need no second try.
    return as_totals(
        cache.sample, tally_in_order(sites, scored_rows_of(sites), window, target), target
    )
