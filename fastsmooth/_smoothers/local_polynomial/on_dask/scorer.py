"""Totals at many Gaussian bandwidths, from a few passes over the chunks."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._core.scores import Totals, scoring_target
from fastsmooth._dask.chunks import Chunks, batches
from fastsmooth._dask.settling import Settler, all_needs
from fastsmooth._engine.gaussian import (
    CELL,
    Cells,
    Proxies,
    condense,
    finest_h,
    merged_proxies,
    tally_pieces,
    tally_proxies,
    tier_for,
)
from fastsmooth._engine.problem import Rows, Target
from fastsmooth._engine.runtime import Floats, Meter, OutFloats, run
from fastsmooth._engine.solving import TRACE, ScoredRows
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.on_dask.cells import (
    MOST_CELLS,
    affordable,
    cells_for,
    place,
    sum_chunks,
)
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubt, doubt_in, tally_doubts

_MOST_PROXIES = 1 << 18  # cells, which take 52 MB
_SERVED = 32  # the ratio of the bandwidths that proxies serve, if they leave rows out
_MOST_DECLINED = 1 / 16  # of the weight; with more, a bandwidth has cells of its own
_TAIL_ROWS = 1 << 17  # on each side, that the roughest candidate's cells may leave out
_FINE = 200  # times the finest h for cells; a narrower x has few enough values for a digest
_SPARE = 0.2  # of h, so that a digest serves the next steps of a search


def least_in_one_pass(chunks: Chunks) -> float:
    """The least h whose proxies cover the bulk of x, with room to spare."""
    tail = min(_TAIL_ROWS / chunks.n, 1 / 8)
    low, high = np.quantile(chunks.sample.x / 2, [tail, 1 - tail], method="nearest").tolist()
    least = (high - low) / affordable(chunks, _MOST_PROXIES) * (4 / CELL)
    finest = 2 * finest_h(2 * low, 2 * high)
    return float(max(least, finest) if high - low > _FINE * finest else least)


class _Start(NamedTuple):
    tally: OutFloats
    doubt: Doubt  # whose rows it lacks


def _tally_slice(solved: list[tuple[Floats, Doubt]], rows: Rows) -> OutFloats:
    scored = ScoredRows(rows)
    return np.array([tally_pieces(scored, own.window.h, own.cells, p)[0] for p, own in solved])


class GaussianScorer:
    """As `SharedScorer`: from the proxies if they serve, or from the bandwidth's own cells."""

    def __init__(self, chunks: Chunks, form: Form, roughest: float, press: bool) -> None:
        self._chunks, self._form, self._roughest, self._press = chunks, form, roughest, press
        self._pyramids: dict[int, list[Proxies]] = {}
        self._settler = Settler(chunks)

    def _holds_all(self, cells: Cells) -> bool:
        low, high = (end * cells.per_x - cells.first for end in self._chunks.x[:2])
        return bool(low > 1 and high < cells.size - 2)

    def _proxies_for(self, h: float) -> Proxies | None:
        if self._press and len(self._chunks.sample.rows.w):
            return None
        tier = math.floor((math.log(h) - math.log(self._roughest)) / math.log(_SERVED))
        for own, pyramid in self._pyramids.items():
            if own == tier or (own < tier and pyramid and self._holds_all(pyramid[0].cells)):
                return tier_for(pyramid, h)
        least = math.exp(math.log(self._roughest) + tier * math.log(_SERVED))
        cells = place(self._chunks, min(least, h), _MOST_PROXIES)
        self._pyramids[tier] = []
        if cells:
            task = partial(condense, cells=cells, one_thread=True)
            self._pyramids[tier].append(self._chunks.reduce(task, merged_proxies))
        return tier_for(self._pyramids[tier], h)

    def _from_proxies(self, proxies: Proxies, h: float, target: Target) -> _Start | None:
        window, occupied = self._form.window(h), ~np.isnan(proxies.baselines)
        ends = 0
        if not self._holds_all(proxies.cells):  # those within reach of the rows beyond
            ends = math.ceil((window.radius + h) / (CELL * proxies.least_h)) + 2
        tally, apart, declined = tally_proxies(proxies, h, target, ends)
        doubt = doubt_in(
            proxies.cells, apart, occupied if self._press else None, window, target, proxies.merged
        )
        has_spare = tally[TRACE] <= self._chunks.n / 2  # with weights, a high leverage goes unseen
        return _Start(tally, doubt) if has_spare and declined <= _MOST_DECLINED else None

    def _from_cells(self, placed: dict[float, Cells], target: Target) -> list[_Start]:
        sums = zip(placed, sum_chunks(self._chunks, [*placed.values()]), strict=True)
        solved = [own.solve(self._form.window(h), target, self._press) for h, own in sums]
        tallies = self._chunks.reduce(partial(_tally_slice, solved), operator.add)
        return [_Start(tally, doubt) for tally, (_, doubt) in zip(tallies, solved, strict=True)]

    def _starts(self, values: Sequence[float], target: Target) -> dict[float, _Start]:
        served = {h: proxies for h in sorted(values) if (proxies := self._proxies_for(h))}
        begun = run(lambda h: self._from_proxies(served[h], h, target), [*served])
        starts = {h: start for h, start in zip(served, begun, strict=True) if start}
        rest = {h: cells_for(self._chunks, h) for h in values if h not in starts}
        for batch in batches(rest, [cells.size for cells in rest.values()], MOST_CELLS):
            placed = {h: rest[h] for h in batch}
            starts.update(zip(placed, self._from_cells(placed, target), strict=True))
        return starts

    def totals(self, values: Sequence[float], residual_df: bool) -> list[Totals]:
        chunks = self._chunks
        starts = self._starts(values, scoring_target(residual_df, self._form.degree))
        if unfinished := [start for start in starts.values() if len(start.doubt.bounds)]:
            doubts = [start.doubt for start in unfinished]
            needs, ample = (
                all_needs([doubt.needs(chunks, spare) for doubt in doubts]) for spare in (0, _SPARE)
            )
            rests = self._settler.settle(needs, partial(tally_doubts, doubts), ample)[1]
            for start, rest in zip(unfinished, rests, strict=True):
                start.tally[:] += rest
        found = [
            Totals.from_tally(starts[h].tally, chunks.n, residual_df, *chunks.scales)
            for h in values
        ]
        return found if self._press else [own._replace(press=math.nan) for own in found]

    def __call__(
        self, values: Sequence[float], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        found = self.totals(values, residual_df)
        meter.advance(len(values))
        return found
