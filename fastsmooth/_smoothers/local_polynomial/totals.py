"""The totals at one bandwidth. The Gaussian's cells score what they can, and the sweep the rest."""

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
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth

_LEAST_RSS, _MOST_RSS = 1e-100, 1e100  # A sum of squares in between shows that y needs no scaling.
# Beyond this many bandwidths, the rows that tie as a row's nearest can span more than a window.
_FARTHEST_NEIGHBOR = 8e9
MOST_GATHERED = 0.75  # Picking out a greater share of the rows costs more than sweeping them all.


def as_totals(sample: Sample, tally: OutFloats, target: Target) -> Totals:
    scales = sample.checked.y_scale, sample.weight_scale
    return Totals.from_tally(tally, sample.n, target.last == VARIANCE, *scales)


def scored_rows_for(sites: Sites, form: Form) -> ScoredRows:
    """Return the rows to be scored, with their floors if the form widens."""
    scored = scored_rows_of(sites)
    return scored._replace(floors=form.floors(sites, scored.rows.x)) if form.neighbors else scored


def sorted_tally(
    sites: Sites, scored: ScoredRows, window: Window, target: Target, one_thread: bool = False
) -> OutFloats:
    """Return the tally of all the `scored` rows that are not widened, trying the cells first."""
    if window.gaussian and (cells := place_cells(scored.rows.x, window.h)):
        pieces = solve_cells(sum_cells(scored.rows, cells), cells.per_x, target)
        tally, unscored = tally_pieces(scored, window.h, cells, pieces)
        if unscored is None:
            return tally
        if np.count_nonzero(unscored) < MOST_GATHERED * len(unscored):
            rest = scored.part(unscored.nonzero()[0])
            return tally + tally_in_order(sites, rest, window, target, one_thread)
    return tally_in_order(sites, scored, window, target, one_thread)


def _unsorted_totals(cache: SampleCache, window: Window, target: Target) -> Totals | None:
    """Score the rows by the Gaussian's cells, and sort only those near the rows that they leave.

    The result is None if cells cannot serve, or if they leave most of the rows.
    """
    sample, x, h = cache.sample, cache.sample.rows.x, window.h
    if not (cells := unsorted_cells(sample, window)):
        return None
    binned = sum_cells(sample.rows, cells)
    pieces = solve_cells(binned, cells.per_x, target)
    tally, unscored = tally_pieces(ScoredRows(sample.rows), h, cells, pieces)
    if not binned.skipped and unscored is None and _LEAST_RSS < tally[RSS] < _MOST_RSS:
        # The tally shows that every row takes part as it is, so they need no other look.
        return Totals.from_tally(tally, len(x), target.last == VARIANCE, 1.0, sample.weight_scale)
    checked = sample.checked
    if checked.y_scale != 1:
        return None
    if unscored is None or not (unscored := sample.usable_among(unscored)).any():
        return as_totals(sample, tally, target)
    if len(rows := unscored.nonzero()[0]) > len(x) / 2:
        return None
    near = None
    if len(x) > FEW_ROWS and checked.x.high - checked.x.low < _FARTHEST_NEIGHBOR * h:
        # A row that is alone in its window is refitted from the nearest occupied cells.
        near = sample.usable_among(rows_near(x, x[rows], cells, ~np.isnan(binned.baselines)))
    scored = ScoredRows(sorted_rows(sample.rows, unscored))
    tally += tally_in_order(cache.order_of(near).sites, scored, window, target)
    return as_totals(sample, tally, target)


def totals_at(cache: SampleCache, h: Bandwidth, form: Form, residual_df: bool) -> Totals:
    window, target = form.window(h), scoring_target(residual_df, form.degree)
    if not isinstance(h, float):
        scored = scored_rows_of(sites := cache.sites)
        scored = scored._replace(floors=h(scored.rows.x))
        return as_totals(cache.sample, tally_widened(sites, scored, window, target, 0.0), target)
    if form.neighbors:
        scored = scored_rows_for(sites := cache.sites, form)
        tally = sorted_tally(sites, scored, window, target)
        return as_totals(
            cache.sample, tally + tally_widened(sites, scored, window, target, h), target
        )
    if found := _unsorted_totals(cache, window, target):
        return found
    # The cells have failed or do not apply, so they need no second try.
    tally = tally_in_order(cache.sites, scored_rows_of(cache.sites), window, target)
    return as_totals(cache.sample, tally, target)
