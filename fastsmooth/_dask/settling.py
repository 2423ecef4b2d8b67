"""Exact answers for the strays: the rows or points that sums over cells or bins cannot settle.

A pass digests the rows near them, and the sorted methods take that digest for the data. If a
blurred edge shows in an answer, the next pass keeps the rows around that edge as they are.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._dask.chunks import Chunks, joined_rows
from fastsmooth._dask.summary import NO_MARKS, Summary
from fastsmooth._dask.zones import NOWHERE, RAW, Zones, around, union
from fastsmooth._engine.ordering import REAL, Digest, digest, sorted_rows
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._io.reading import usable_in

MOST_DIGEST_ROWS = 1 << 22  # in a digest, which then takes 130 MB
_FEW_DOUBTED = 1 << 18  # which are gathered, so that they need no pass of their own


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
    """The marks are of edges that have to be sharp. If there are none, the values stand."""

    values: OutFloats
    marks: Floats = NO_MARKS


def _merge_findings(first: Findings, second: Findings) -> Findings:
    marks = np.hstack([first.marks, second.marks])
    refuse_many(marks.shape[1])
    return Findings(first.values + second.values, marks)


class _Gathered(NamedTuple):
    digest: Digest
    strays: Rows | None  # None if they are many


def _digested(rows: Rows, kinds: Floats, near: Zones) -> Digest:
    made = digest(Digest(rows, read_only(kinds)), *near)
    refuse_many(len(made.kinds))
    return made


def _gather(near: Zones, where: Zones, rows: Rows) -> _Gathered:
    kept, strays = sorted_rows(rows, near.holds(rows.x) & usable_in(rows)), where.holds(rows.x)
    few = rows.chosen(strays) if np.count_nonzero(strays) <= _FEW_DOUBTED else None
    return _Gathered(_digested(kept, np.full(len(kept.x), REAL), near), few)


def _merge_gathered(near: Zones, first: _Gathered, second: _Gathered) -> _Gathered:
    rows = joined_rows(first.digest.rows, second.digest.rows)
    order = rows.x.argsort(kind="stable")  # which merges two runs in linear time
    kinds = np.append(first.digest.kinds, second.digest.kinds)[order]
    strays = None
    if (
        first.strays
        and second.strays
        and len(first.strays.x) + len(second.strays.x) <= _FEW_DOUBTED
    ):
        strays = joined_rows(first.strays, second.strays)
    return _Gathered(_digested(rows.chosen(order), kinds, near), strays)


# Given the summary and sorted rows, which include all the strays of a slice.
Examine = Callable[[Summary, Rows], Findings]


def _examine_slice(examine: Examine, summary: Summary, where: Zones, rows: Rows) -> Findings:
    return examine(summary, sorted_rows(rows, where.holds(rows.x)))


class Needs(NamedTuple):
    """The zones to digest, and those that the strays lie in."""

    near: Zones
    where: Zones = NOWHERE

    def covers(self, other: Needs) -> bool:
        return self.near.covers(other.near) and self.where.covers(other.where)


def all_needs(needs: list[Needs]) -> Needs:
    return Needs(union([own.near for own in needs]), union([own.where for own in needs]))


class Settler:
    """It keeps its last pass, which a search can often use again."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._last: tuple[Needs, Summary, Rows | None] | None = None

    def _pass(self, needs: Needs) -> tuple[Needs, Summary, Rows | None]:
        merge = partial(_merge_gathered, needs.near)
        digested, strays = self._chunks.reduce(partial(_gather, *needs), merge)
        self._last = needs, Summary(digested, needs.near), strays and sorted_rows(strays)
        return self._last

    def _pass_for(self, needs: Needs, ample: Needs) -> tuple[Needs, Summary, Rows | None]:
        return self._last if self._last and self._last[0].covers(needs) else self._pass(ample)

    def summary(self, needs: Needs) -> Summary:
        """One whose edges may be blurred."""
        return self._pass_for(needs, needs)[1]

    def settle(
        self, needs: Needs, examine: Examine, ample: Needs | None = None
    ) -> tuple[Summary, OutFloats]:
        """A summary that leaves no marks, and the sum of the values. A new pass may be `ample`."""
        held, summary, strays = self._pass_for(needs, ample or needs)
        while True:
            if strays:
                values, marks = examine(summary, strays)
            else:
                task = partial(_examine_slice, examine, summary, needs.where)
                values, marks = self._chunks.reduce(task, _merge_findings)
            if not marks.size:
                return summary, values
            sharp = around(np.sort(marks[0]), np.sort(marks[1]), 0.0, RAW)
            held, summary, strays = self._pass(held._replace(near=union([held.near, sharp])))
