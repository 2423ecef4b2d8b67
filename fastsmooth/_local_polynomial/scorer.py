"""Totals at many bandwidths, which share the sort and the Gaussian's proxies."""

from collections.abc import Sequence
from functools import cached_property

from fastsmooth._engine.compiled import Flags, OutFloats
from fastsmooth._engine.gauss_cells import cells_over
from fastsmooth._engine.gauss_proxies import Proxies, condense, merge_pairs, runs_in, tally_proxies
from fastsmooth._engine.gauss_tables import CELL
from fastsmooth._engine.in_order import tally_in_order
from fastsmooth._engine.problem import Target
from fastsmooth._engine.sort import concatenated_ranges
from fastsmooth._engine.tally import Groups
from fastsmooth._engine.threads import run, run_jobs
from fastsmooth._inputs import Data
from fastsmooth._local_polynomial.estimates import Form
from fastsmooth._local_polynomial.totals import (
    as_totals,
    groups_of,
    scoring_target,
    sorted_tally,
    unsorted_totals,
)
from fastsmooth._scores import Totals
from fastsmooth.kernels import gaussian

_ROWS_PER_CELL = 32  # at least, for a cell's proxies to be quicker to score than its rows
_LEAST_CELLS, _MOST_CELLS = 1 << 6, 1 << 16  # of proxies; the most take 25 MB
_MOST_APART = 1 / 16  # of the rows; sweeping more takes longer than giving all to the cells
_FEW = 3  # passes over unsorted rows that are quicker than sorting them first
_MANY_ROWS = 1 << 12  # from which a bandwidth's work outweighs Python's, and is worth a thread

_Start = tuple[Proxies, OutFloats, Flags]  # with their tally, and the cells that it lacks


class SharedScorer:
    """For data that keeps its order, and bandwidths from `finest` up.

    Unless `press` is wanted, that total may be wrong.
    """

    def __init__(self, data: Data, form: Form, finest: float, press: bool) -> None:
        self._data, self._form, self._finest, self._press = data, form, finest, press

    @cached_property
    def _groups(self) -> Groups:
        return groups_of(self._data.in_order()[0], self._form)

    @cached_property
    def _pyramid(self) -> list[Proxies]:
        """Proxies in cells that double in width; none where they would be wrong or no quicker."""
        data, checked = self._data, self._data.check()
        scored = len(self._groups.rows.x) if data.is_sorted else data.count
        most = min(scored // _ROWS_PER_CELL, _MOST_CELLS)
        if self._form.kernel is not gaussian or most < _LEAST_CELLS:
            return []
        if (self._press and len(data.rows.w)) or not checked.y_scale == data.weight_scale == 1:
            return []
        floor = float(self._groups.floors.max()) if self._form.neighbors else 0.0
        low, high = checked.x.low, checked.x.high
        cells = cells_over(low, high, max(self._finest, floor, (high - low) / (CELL * most)))
        rows = data.in_order()[0].members if data.is_sorted else data.rows
        return [condense(rows, cells)] if cells else []

    def _proxies_for(self, h: float) -> Proxies | None:
        """The widest that serve this bandwidth."""
        pyramid = self._pyramid
        while pyramid and 2 * pyramid[-1].least_h <= h and len(pyramid[-1].levels) > 1:
            pyramid.append(merge_pairs(pyramid[-1]))
        fitting = [proxies for proxies in pyramid if proxies.least_h <= h * (1 + 1e-12)]
        return fitting[-1] if fitting else None

    def _from_rows(self, h: float, target: Target) -> Totals:
        data, window = self._data, self._form.window(h)
        if not (data.is_sorted or self._form.neighbors) and (
            found := unsorted_totals(data, window, target)
        ):
            return found
        return as_totals(
            data, sorted_tally(data.in_order()[0], self._groups, window, target), target
        )

    def _finish(self, h: float, target: Target, start: _Start | None) -> Totals:
        """Add the rows that the proxies left out, or else begin again from the rows."""
        if start is None:
            return self._from_rows(h, target)
        proxies, tally, apart = start
        if apart.any():
            starts, stops = runs_in(self._groups.rows.x, proxies, apart)
            if (stops - starts).sum() > _MOST_APART * len(self._groups.rows.x):
                return self._from_rows(h, target)
            sites, rest = (
                self._data.in_order()[0],
                self._groups.part(concatenated_ranges(starts, stops)),
            )
            tally += tally_in_order(sites, rest, self._form.window(h), target)
        return as_totals(self._data, tally, target)

    def __call__(self, values: Sequence[float], residual_df: bool = False) -> list[Totals]:
        target = scoring_target(self._form, residual_df)

        def begin(job: tuple[float, Proxies]) -> _Start:
            return job[1], *tally_proxies(job[1], job[0], target)

        served = {h: proxies for h in values if (proxies := self._proxies_for(h))}
        starts = dict(zip(served, run(begin, [*served.items()]), strict=True))

        def finish(h: float) -> Totals:
            return self._finish(h, target, starts.get(h))

        unfinished = sum(h not in starts or starts[h][2].any() for h in values)
        if unfinished > _FEW and len(self._groups.rows.x) > _MANY_ROWS:  # which sorts, if need be
            return run_jobs(finish, values)
        return [*map(finish, values)]
