"""Exact answers for the strays: the rows or points that sums over cells or bins cannot settle.

A pass digests the rows near them, and the sorted methods take that digest for the data. It is as
good as the rows, except where a window's edge cuts through proxies. If that shows in an answer,
the next pass keeps the rows around that edge as they are.
"""

import functools
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastsmooth._chunked.chunks import Chunks, joined_rows
from fastsmooth._chunked.zones import NOWHERE, RAW, Zones, around, union
from fastsmooth._engine.compiled import Flags, Floats, OutFloats
from fastsmooth._engine.digest import PROXY, REAL, Digest, digest
from fastsmooth._engine.problem import ABSENT, EPS, Rows, read_only
from fastsmooth._engine.sites import Sites
from fastsmooth._engine.sort import sorted_rows
from fastsmooth._engine.windows import add_slack
from fastsmooth._reading import usable_in

MOST_ROWS = 1 << 22  # in a digest, which then takes 130 MB
_FEW_STRAYS = 1 << 18  # which are gathered, so that they need no pass of their own


def _refuse_many(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(
            f"on Dask arrays, at most {MOST_ROWS:,} rows may lie where x is too sparse to be "
            "summed in cells, and this fit has more; smooth more, split the data by ranges of x, "
            "or call .compute() on it"
        )


class Summary:
    """A digest, with the zones that it was made for."""

    def __init__(self, digested: Digest, zones: Zones) -> None:
        self._digest, self.zones = digested, zones

    def __reduce__(self) -> tuple[type, tuple[Digest, Zones]]:
        return Summary, (self._digest, self.zones)

    @cached_property
    def sites(self) -> Sites | None:
        return self._digest.sites() if len(self._digest.kinds) else None

    @cached_property
    def _proxies(self) -> Floats:
        return read_only(self._digest.rows.x[self._digest.kinds == PROXY])

    def blurred_edges(self, points: Floats, radii: Floats) -> tuple[Flags, Floats]:
        """For each side, whether the edge at that radius may cut through proxies, and its x."""
        add_slack(points, radii := radii.copy())
        with np.errstate(over="ignore", invalid="ignore"):
            edges = points + np.array([[-1], [1]]) * radii
            zones = self.zones.uppers.searchsorted(edges)
            widths, ends = self.zones.widths[zones], np.append(-math.inf, self.zones.uppers)
            lows, highs = (
                np.fmax(edges - widths, ends[zones]),
                np.fmin(edges + widths, ends[zones + 1]),
            )
        count = self._proxies.searchsorted(highs, "right") - self._proxies.searchsorted(
            lows, "right"
        )
        return count > 0, edges

    def blurred_nearest(self, points: Floats, beyond: float) -> Floats:
        """The blurred edges of the nearest other rows, for sites that have none within a radius."""
        x = np.pad(
            self.sites.rows.x if self.sites else ABSENT, 1, constant_values=(-np.inf, np.inf)
        )
        below, above = x[x.searchsorted(points) - 1], x[x.searchsorted(points, "right")]
        with np.errstate(over="ignore"):
            distances = np.minimum(points - below, above - points)
        lone = (beyond < distances) & (distances < math.inf)
        blurred, edges = self.blurred_edges(points[lone], distances[lone])
        return marks_of(points[lone], edges, blurred)


def marks_of(points: Floats, edges: Floats, chosen: Flags) -> Floats:
    """Two rows: where the chosen edges lie at least, and at most, however they were rounded."""
    rounding = 8 * EPS * (np.abs(points) + np.abs(edges))
    return np.array([(edges - rounding)[chosen], (edges + rounding)[chosen]])


NO_MARKS = np.empty((2, 0))


class Findings(NamedTuple):
    """The marks are of edges that have to be sharp. If there are none, the values stand."""

    values: OutFloats
    marks: Floats = NO_MARKS


def _merge_findings(first: Findings, second: Findings) -> Findings:
    marks = np.hstack([first.marks, second.marks])
    _refuse_many(marks.shape[1])
    return Findings(first.values + second.values, marks)


class _Gathered(NamedTuple):
    digest: Digest
    strays: Rows | None  # None if they are many


def _digested(rows: Rows, kinds: Floats, near: Zones) -> Digest:
    made = digest(Digest(rows, read_only(kinds)), *near)
    _refuse_many(len(made.kinds))
    return made


def _gather(near: Zones, where: Zones, rows: Rows) -> _Gathered:
    kept, strays = sorted_rows(rows, near.holds(rows.x) & usable_in(rows)), where.holds(rows.x)
    few = rows.chosen(strays) if np.count_nonzero(strays) <= _FEW_STRAYS else None
    return _Gathered(_digested(kept, np.full(len(kept.x), REAL), near), few)


def _merge_gathered(near: Zones, first: _Gathered, second: _Gathered) -> _Gathered:
    rows = joined_rows(first.digest.rows, second.digest.rows)
    order = rows.x.argsort(kind="stable")  # which merges two runs in linear time
    kinds = np.append(first.digest.kinds, second.digest.kinds)[order]
    strays = None
    if first.strays and second.strays and len(first.strays.x) + len(second.strays.x) <= _FEW_STRAYS:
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

    def covers(self, other: "Needs") -> bool:
        return self.near.covers(other.near) and self.where.covers(other.where)


def all_needs(needs: list[Needs]) -> Needs:
    return Needs(union([own.near for own in needs]), union([own.where for own in needs]))


class Strays:
    """It keeps its last pass, which a search can often use again."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._last: tuple[Needs, Summary, Rows | None] | None = None

    def _pass(self, needs: Needs) -> tuple[Needs, Summary, Rows | None]:
        merge = functools.partial(_merge_gathered, needs.near)
        digested, strays = self._chunks.reduce(partial(_gather, *needs), merge)
        self._last = needs, Summary(digested, needs.near), strays and sorted_rows(strays)
        return self._last

    def settle(
        self, needs: Needs, examine: Examine, ample: Needs | None = None
    ) -> tuple[Summary, OutFloats]:
        """A summary that leaves no marks, and the sum of the values. A new pass may be `ample`."""
        last = self._last
        held, summary, strays = (
            last if last and last[0].covers(needs) else self._pass(ample or needs)
        )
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
