"""Tallies at many bandwidths from a few summaries, at a cost that does not depend on n.

Bandwidths within a factor of four share a *tier*, whose summary was planned for the least of them.
Its leaves are summed, solved for and scored in place of the rows.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from fastsmooth._core.estimator import Scoring
from fastsmooth._engine.gaussian import (
    COUNT,
    Summary,
    Transformed,
    cells_around,
    solve_cells,
    sum_leaves,
    tally_leaves,
)
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, Rows, Target
from fastsmooth._engine.runtime import LANES, OutFloats, batches, is_present, run
from fastsmooth._engine.solving import ScoredRows
from fastsmooth._smoothers.local_polynomial.condensed.curves import Curve, over_rows
from fastsmooth._smoothers.local_polynomial.condensed.refining import (
    Refiner,
    Snapshot,
    TooCoarseError,
    attempt,
    leaf_width,
    make_summaries,
    until_settled,
)
from fastsmooth._smoothers.local_polynomial.condensed.sources import RowSource, sum_rows

_TIER = 4
_SMALL_TIER = 2400  # With up to this many leaves, a tier serves the wider bandwidths too.
_MOST_DECLINED = 1 / 16  # If the declined leaves hold a greater share of the rows, all are scored.
_MOST_CELLS = 1 << 20  # The bandwidths that share a pass have about this many, which take 270 MB.
_DENSE = 12  # With this many raw rows to a bandwidth, cells are quicker than the sweep.
# Cells go this many h beyond the leaves, so few mixed windows remain.
_MARGIN = 2 * GAUSSIAN_RADIUS


def least_for_leaves(source: RowSource, degree: int) -> float:
    """Return the least h for which the source can afford to score leaves."""
    gaps = np.sort(np.diff(source.guide.x / 2))
    dense = 2.2 * float(gaps[: len(gaps) * 49 // 50].sum())  # The other gaps hold a tenth if even.
    return dense / (leaf_width(degree) * source.limits.leaves)


def tally_chunk(curve: Curve, rows: Rows) -> OutFloats:
    return curve.tally(ScoredRows(rows))


class GaussianScorer:
    """It scores the rows themselves where leaves cannot serve.

    That is at the roughest bandwidths, for PRESS with weights, and for y with hardly any noise.
    """

    def __init__(self, source: RowSource, degree: int, scoring: Scoring) -> None:
        self._source, self._degree, self._press = source, degree, scoring.press
        self._least = math.inf
        if source.exact is None:
            self._least = max(scoring.roughest, least_for_leaves(source, degree))
        self._tiers: list[Refiner] = []
        self.is_rough = False  # Tallies then need fewer passes, and serve only to guide a search.

    def tier(self, h: float) -> Refiner | None:
        if h < self._least:
            return None
        number = int((math.log(h) - math.log(self._least)) / math.log(_TIER))
        while len(self._tiers) <= number:
            if self._tiers:
                plan = self._tiers[-1].plan
                if len(plan.uppers) + plan.raw_rows / LANES <= _SMALL_TIER:
                    return self._tiers[-1]
            least = math.exp(math.log(self._least) + len(self._tiers) * math.log(_TIER))
            self._tiers.append(Refiner(self._source, least, self._degree))
        return self._tiers[number]

    def prepare(self, values: Sequence[float]) -> None:
        """Make the tiers for all these bandwidths, in one pass."""
        tiers = [tier for h in values if (tier := self.tier(h))]
        for tier in tiers:
            tier.want()
        make_summaries(tiers)

    def _transformed(self, summary: Summary, h: float, target: Target) -> Transformed | None:
        raw, means = summary.raw.x, summary.leaves.means
        with np.errstate(over="ignore"):
            dense = raw[_DENSE:][raw[_DENSE:] - raw[:-_DENSE] < h]
        x = np.concatenate([means, dense[:1], dense[-1:]]) if len(means) else raw
        cells = cells_around(
            x, h, 2 * self._source.limits.leaves + _SMALL_TIER, _MARGIN * h, _MARGIN * h
        )
        return cells and solve_cells(cells, sum_leaves(summary.leaves, summary.raw, cells), target)

    def _tally_leaves(self, h: float, target: Target, snapshot: Snapshot) -> OutFloats | None:
        summary = replace(cast(Summary, snapshot.summary), is_rough=self.is_rough)
        snapshot = snapshot._replace(summary=summary)
        curve = Curve(h, target, self._transformed(summary, h, target), snapshot, self._press)
        tally, declined = tally_leaves(summary, curve.outputs(summary.nodes))
        if not declined.any():
            return tally + curve.tally(ScoredRows(summary.raw)) if len(summary.raw.x) else tally
        if summary.leaves.facts(COUNT)[declined].sum() > _MOST_DECLINED * self._source.n:
            return None
        raise TooCoarseError(np.flatnonzero(declined))

    def by_leaves(self, values: Sequence[float], target: Target) -> dict[float, OutFloats]:
        """Return the tallies at those of the bandwidths that leaves can serve."""
        if self._press and is_present(self._source.guide.w):
            return {}

        def attempt_all(snapshots: dict[float, Snapshot]) -> list[Any]:
            return run(lambda h: attempt(self._tally_leaves, h, target, snapshots[h]), [*snapshots])

        self.prepare(values)
        found = until_settled({h: tier for h in values if (tier := self.tier(h))}, attempt_all)
        return {h: tally for h, tally in found.items() if tally is not None}

    def curves(
        self, values: Sequence[float], target: Target, exact: Summary | None = None
    ) -> dict[float, Curve]:
        """Return a curve for each bandwidth. Those with no tier may use an `exact` summary."""
        source, curves = self._source, {}
        self.prepare(values)
        placed = {h: cells for h in values if not self.tier(h) and (cells := source.cells_for(h))}
        sums = dict(zip(placed, sum_rows(source, [*placed.values()]), strict=True))
        for h in values:
            if refiner := self.tier(h):
                transformed = self._transformed(cast(Summary, refiner.summary), h, target)
            else:
                refiner = Refiner(source, h, self._degree, exact)
                transformed = solve_cells(placed[h], sums[h], target) if h in placed else None
            curves[h] = Curve(h, target, transformed, refiner, self._press)
        return curves

    def tallies(self, values: Sequence[float], target: Target) -> dict[float, OutFloats]:
        """Return the tally at each bandwidth, in few passes."""
        source, found = self._source, self.by_leaves(values, target)
        rest = [h for h in values if h not in found]
        sizes = [cells.size if (cells := source.cells_for(h)) else 0 for h in rest]
        for batch in batches(rest, sizes, _MOST_CELLS):
            found |= over_rows(source, self.curves(batch, target), tally_chunk, operator.add)
        return found
