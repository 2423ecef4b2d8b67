"""Exact answers at the doubted rows or points, which sums over cells or bins cannot serve.

A pass digests the rows near them, and the sorted methods take that digest for the data. If a
blurred edge (see `summary`) shows in an answer, the next pass keeps the rows at that edge as they
are. The answers are settled when no blurred edge shows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._dask.chunks import Chunks, joined_rows
from fastsmooth._dask.summary import Summary
from fastsmooth._dask.zones import NOWHERE, RAW, Zones, around, union
from fastsmooth._engine.ordering import REAL, Digest, digest, sorted_rows
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.reading import usable_in

MOST_DIGEST_ROWS = 1 << 22  # A digest this long takes 130 MB.
_FEW_DOUBTED = 1 << 18  # Up to this many doubted rows are gathered, which saves them a pass.


class TooFineError(ValueError):
    """The digest would be too large."""


def refuse_many(count: int) -> None:
    if count > MOST_DIGEST_ROWS:
        raise TooFineError(
            f"on Dask arrays, at most {MOST_DIGEST_ROWS:,} rows may be brought together, and "
            "this fit needs more: x has too few rows to a bandwidth, or spans over 120,000 of "
            "them; smooth more, split the data by ranges of x, or call .compute() on it"
        )


class Findings(NamedTuple):
    """What a look at some doubted rows gives. The tallies stand only if there are no marks."""

    marks: Floats  # These edges are blurred, and have to be made sharp.
    tallies: Floats = ABSENT


def _merge_findings(first: Findings, second: Findings) -> Findings:
    marks = np.hstack([first.marks, second.marks])
    refuse_many(marks.shape[1])
    return Findings(marks, first.tallies + second.tallies)


class _Gathered(NamedTuple):
    digest: Digest
    doubted: Rows | None  # It is None if they are too many to gather.


def _digested(rows: Rows, kinds: Floats, near: Zones) -> Digest:
    made = digest(Digest(rows, read_only(kinds)), *near)
    refuse_many(len(made.kinds))
    return made


def _gather(needs: Needs, rows: Rows) -> _Gathered:
    kept = sorted_rows(rows, needs.near.holds(rows.x) & usable_in(rows))
    is_doubted = needs.doubted.holds(rows.x)
    few = rows.chosen(is_doubted) if np.count_nonzero(is_doubted) <= _FEW_DOUBTED else None
    return _Gathered(_digested(kept, np.full(len(kept.x), REAL), needs.near), few)


def _merge_gathered(near: Zones, first: _Gathered, second: _Gathered) -> _Gathered:
    rows = joined_rows(first.digest.rows, second.digest.rows)
    order = rows.x.argsort(kind="stable")  # This sort merges two runs in linear time.
    kinds = np.append(first.digest.kinds, second.digest.kinds)[order]
    a, b, doubted = first.doubted, second.doubted, None
    if a is not None and b is not None and len(a.x) + len(b.x) <= _FEW_DOUBTED:
        doubted = joined_rows(a, b)
    return _Gathered(_digested(rows.chosen(order), kinds, near), doubted)


# It is given sorted rows that include all the doubted ones, of either a slice or the whole data.
Examine = Callable[[Summary, Rows], Findings]


def _examine_slice(examine: Examine, summary: Summary, doubted: Zones, rows: Rows) -> Findings:
    return examine(summary, sorted_rows(rows, doubted.holds(rows.x)))


class Needs(NamedTuple):
    """What a pass is to bring together: a digest of the `near` zones, and the `doubted` rows."""

    near: Zones
    doubted: Zones = NOWHERE

    def covers(self, other: Needs) -> bool:
        return self.near.covers(other.near) and self.doubted.covers(other.doubted)


def all_needs(needs: list[Needs]) -> Needs:
    return Needs(union([each.near for each in needs]), union([each.doubted for each in needs]))


class _Pass(NamedTuple):
    needs: Needs
    summary: Summary
    doubted: Rows | None  # They are sorted, or None if they were too many to gather.


class Settler:
    """The maker of digests for one set of chunks. It keeps its last pass, for a search to reuse."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._last: _Pass | None = None

    def _pass(self, needs: Needs) -> _Pass:
        merge = partial(_merge_gathered, needs.near)
        digested, doubted = self._chunks.reduce(partial(_gather, needs), merge)
        doubted = None if doubted is None else sorted_rows(doubted)
        self._last = _Pass(needs, Summary(digested, needs.near), doubted)
        return self._last

    def _pass_for(self, needs: Needs, ample: Needs) -> _Pass:
        return self._last if self._last and self._last.needs.covers(needs) else self._pass(ample)

    def summary(self, needs: Needs) -> Summary:
        """Return a summary that meets the needs, and whose edges may be blurred."""
        return self._pass_for(needs, needs).summary

    def settle(
        self, needs: Needs, examine: Examine, ample: Needs | None = None
    ) -> tuple[Summary, Floats]:
        """Return a summary in which `examine` marks no edge, and the sum of the tallies it gives.

        If a new pass has to be made, it meets the `ample` needs, so that later calls may reuse it.
        """
        held, summary, doubted = self._pass_for(needs, ample or needs)
        while True:
            if doubted is not None:
                marks, tallies = examine(summary, doubted)
            else:
                task = partial(_examine_slice, examine, summary, needs.doubted)
                marks, tallies = self._chunks.reduce(task, _merge_findings)
            if not marks.size:
                return summary, tallies
            sharp = around(np.sort(marks[0]), np.sort(marks[1]), 0.0, RAW)
            held, summary, doubted = self._pass(held._replace(near=union([held.near, sharp])))
