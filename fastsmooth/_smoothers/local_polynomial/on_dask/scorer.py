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
from fastsmooth._engine.runtime import Floats, Meter, OutFloats, is_present, run
from fastsmooth._engine.solving import TRACE, ScoredRows
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.on_dask.cells import (
    MOST_CELLS,
    affordable,
    cells_for,
    place,
    sum_chunks,
)
from fastsmooth._smoothers.local_polynomial.on_dask.doubts import Doubts, doubts_in, tally_doubts

_MOST_PROXIES = 1 << 18  # The proxies of this many cells take 52 MB.
_BAND = 32  # A pyramid that leaves rows out serves only a band of bandwidths with this ratio.
_MOST_DECLINED = 1 / 16  # If proxies decline more of the weight, a bandwidth gets its own cells.
_TAIL_ROWS = 1 << 17  # The roughest candidate's cells may leave this many rows out on each side.
_FINE = 200  # An x that spans fewer times the finest h has few enough distinct values to digest.
_MARGIN = 0.2  # A digest suits any h within this share, so that it serves a search's next steps.


def least_in_one_pass(chunks: Chunks) -> float:
    """Return the least h at which the affordable proxies span twice the bulk of x."""
    tail = min(_TAIL_ROWS / chunks.n, 1 / 8)
    low, high = np.quantile(chunks.sample.x / 2, [tail, 1 - tail], method="nearest").tolist()
    least = (high - low) / affordable(chunks, _MOST_PROXIES) * (4 / CELL)
    finest = 2 * finest_h(2 * low, 2 * high)
    return float(max(least, finest) if high - low > _FINE * finest else least)


class _Start(NamedTuple):
    """A bandwidth's tally, which still lacks the rows of the doubted cells."""

    tally: OutFloats
    doubts: Doubts


def _tally_slice(solved: list[tuple[Floats, Doubts]], rows: Rows) -> OutFloats:
    scored = ScoredRows(rows)
    return np.array(
        [tally_pieces(scored, each.window.h, each.cells, pieces)[0] for pieces, each in solved]
    )


class GaussianScorer:
    """A `Scorer` for Dask arrays.

    A tally starts from a pyramid of proxies, which many bandwidths share, or else from the
    bandwidth's own cells, which take two passes. One digest then serves all the doubted rows.
    """

    def __init__(self, chunks: Chunks, form: Form, roughest: float, press: bool) -> None:
        self._chunks, self._form, self._roughest, self._press = chunks, form, roughest, press
        self._pyramids: dict[int, list[Proxies]] = {}
        self._settler = Settler(chunks)

    def _holds_all(self, cells: Cells) -> bool:
        low, high = (end * cells.per_x - cells.first for end in self._chunks.x[:2])
        return bool(low > 1 and high < cells.size - 2)

    def _proxies_for(self, h: float) -> Proxies | None:
        """Return proxies that serve h, if any can. The first h of a band may cost a pass."""
        if self._press and is_present(self._chunks.sample.rows.w):
            return None  # PRESS then needs each row's own weight.
        band = math.floor((math.log(h) - math.log(self._roughest)) / math.log(_BAND))
        for known, pyramid in self._pyramids.items():
            if known == band or (known < band and pyramid and self._holds_all(pyramid[0].cells)):
                return tier_for(pyramid, h)
        least = math.exp(math.log(self._roughest) + band * math.log(_BAND))
        cells = place(self._chunks, min(least, h), _MOST_PROXIES)
        self._pyramids[band] = []
        if cells:
            task = partial(condense, cells=cells, one_thread=True)
            self._pyramids[band].append(self._chunks.reduce(task, merged_proxies))
        return tier_for(self._pyramids[band], h)

    def _from_proxies(self, proxies: Proxies, h: float, target: Target) -> _Start | None:
        """Tally the proxies, or return None if the bandwidth's own cells would do better."""
        window, occupied = self._form.window(h), ~np.isnan(proxies.baselines)
        ends = 0
        if not self._holds_all(proxies.cells):  # Cells within reach of the rows beyond are doubted.
            ends = math.ceil((window.radius + h) / (CELL * proxies.least_h)) + 2
        tally, unscored, declined = tally_proxies(proxies, h, target, ends)
        # With weights, proxies cannot see a high leverage. It does no harm while n − ν ≥ n/2.
        if not (tally[TRACE] <= self._chunks.n / 2 and declined <= _MOST_DECLINED):
            return None
        for_refits = occupied if self._press else None
        doubts = doubts_in(proxies.cells, unscored, for_refits, window, target, proxies.merged)
        return _Start(tally, doubts)

    def _from_cells(self, placed: dict[float, Cells], target: Target) -> list[_Start]:
        sums = zip(placed, sum_chunks(self._chunks, [*placed.values()]), strict=True)
        solved = [
            summed.solve_for_scores(self._form.window(h), target, self._press) for h, summed in sums
        ]
        tallies = self._chunks.reduce(partial(_tally_slice, solved), operator.add)
        return [_Start(tally, doubts) for tally, (_, doubts) in zip(tallies, solved, strict=True)]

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
        if unfinished := [start for start in starts.values() if len(start.doubts.bounds)]:
            all_doubts = [start.doubts for start in unfinished]
            needs = all_needs([doubts.needs(chunks) for doubts in all_doubts])
            ample = all_needs([doubts.needs(chunks, _MARGIN) for doubts in all_doubts])
            rests = self._settler.settle(needs, partial(tally_doubts, all_doubts), ample)[1]
            for start, rest in zip(unfinished, rests, strict=True):
                start.tally[:] += rest
        found = [
            Totals.from_tally(starts[h].tally, chunks.n, residual_df, *chunks.scales)
            for h in values
        ]
        return found if self._press else [totals._replace(press=math.nan) for totals in found]

    def __call__(
        self, values: Sequence[float], meter: Meter, residual_df: bool = False
    ) -> list[Totals]:
        found = self.totals(values, residual_df)
        meter.advance(len(values))
        return found
