"""Putting rows in order of their group, and a batch of groups in order of x."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.borrowing import require_unchanged, require_weights
from fastsmooth._engine.arrays.indices import NO_ROWS
from fastsmooth._engine.arrays.surveys import survey
from fastsmooth._engine.problem import Bounds, Rows, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, put


class Batch(NamedTuple):
    """Copies of the rows that take part, and the points. No group is without a row.

    Unless points were given, they are the x of all the rows, and some of them may be `holes`.
    """

    rows: Rows
    points: Floats
    bounds: Bounds
    holes: Indices = NO_ROWS

    @property
    def groups(self) -> int:
        return len(self.bounds.rows) - 1

    def groups_of(self, points: Indices) -> Indices:
        return self.bounds.points.searchsorted(points, "right") - 1

    def at(self, points: Indices) -> Batch:
        """Return the same rows, with only these of the points, which must be in order."""
        bounds = Bounds(self.bounds.rows, points.searchsorted(self.bounds.points))
        return Batch(self.rows, read_only(self.points[points]), bounds)

    def at_rows(self) -> Batch:
        return Batch(self.rows, self.rows.x, Bounds(self.bounds.rows, self.bounds.rows))

    def keeping(self, kept: Flags) -> Batch:
        """Return the same points, with only these of the rows."""
        rows = np.flatnonzero(kept)
        bounds = Bounds(rows.searchsorted(self.bounds.rows), self.bounds.points)
        return self._replace(rows=self.rows.chosen(rows), bounds=bounds)


class Fitted(NamedTuple):
    """A value at each point of a batch, but for the `unsettled` groups, which must go alone."""

    values: OutFloats
    unsettled: Indices = NO_ROWS


@compiled
def _count_groups(numbers: Indices, counts: Indices) -> None:
    for i in range(len(numbers)):
        at = item(numbers, i) + 1
        put(counts, at, item(counts, at) + 1)


@compiled
def _deal_to_groups(numbers: Indices, places: Indices, order: Indices) -> None:
    for i in range(len(numbers)):
        at = item(numbers, i) + 1
        put(order, item(places, at), i)
        put(places, at, item(places, at) + 1)


def order_by_group(numbers: Indices, groups: int) -> tuple[Indices, Indices]:
    """Return a stable order of the rows by their numbers, and where each group starts in it.

    A row numbered −1 is in no group, and comes before them all. The last group's end is appended.
    """
    counts, order = np.zeros(groups + 1, np.int64), np.empty(len(numbers), np.int64)
    _count_groups(numbers, counts)
    starts = counts.cumsum()
    _deal_to_groups(numbers, starts - counts, order)
    return order, starts


def _sorted_within(x: Floats, members: Indices, starts: Indices) -> tuple[Floats, Indices]:
    """Return the members' x and the members, in order of x within each group."""
    own = x[members]
    falls = own[1:] < own[:-1]
    falls[starts[1:-1] - 1] = False
    if falls.any():
        by_x, numbers = own.argsort(), np.arange(len(starts) - 1).repeat(np.diff(starts))
        order = by_x[order_by_group(numbers[by_x], len(starts) - 1)[0]]
        own, members = own[order], members[order]
    found = survey(own)
    require_unchanged(not found.has_nan and found.greatest < np.inf)
    return read_only(own), members


def batch_of(
    rows: Rows, usable: Flags | None, members: Indices, starts: Indices, at: Floats | None
) -> tuple[Batch, Indices]:
    """Return the batch whose group g is members[starts[g] : starts[g + 1]], and its members sorted.

    Every member has an x. Each group is to be fitted at its own rows, or else `at` sorted points.
    """
    x, members = _sorted_within(rows.x, members, starts)
    _, y, w = rows._replace(x=rows.x[:0]).chosen(members)
    batch = Batch(Rows(x, y, w), x, Bounds(starts, starts))
    if usable is not None and not (kept := usable[members]).all():
        batch = batch.keeping(kept)._replace(holes=np.flatnonzero(~kept))
    require_weights(batch.rows.w)
    if at is not None:
        bounds = Bounds(batch.bounds.rows, len(at) * np.arange(len(starts)))
        batch = Batch(batch.rows, read_only(np.tile(at, batch.groups)), bounds)
    return batch, members


def with_ties_merged(batch: Batch) -> Batch:
    """Return the batch with a row for each site."""
    x, y, w = batch.rows
    is_first = np.append(True, x[1:] != x[:-1])
    is_first[batch.bounds.rows[batch.bounds.rows < len(x)]] = True
    if is_first.all():
        return batch
    firsts, w = np.flatnonzero(is_first), w if is_present(w) else np.ones(len(x))
    weights, baselines = np.add.reduceat(w, firsts), y[firsts]
    moments = np.add.reduceat(w * (y - baselines.repeat(np.diff(firsts, append=len(x)))), firsts)
    sites = Rows(*map(read_only, (x[firsts], baselines + moments / weights, weights)))
    bounds = Bounds(firsts.searchsorted(batch.bounds.rows), batch.bounds.points)
    return batch._replace(rows=sites, bounds=bounds)
