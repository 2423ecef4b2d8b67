"""What the Gaussian asks of the rows, and the answers for rows in memory, which are one chunk."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units
from fastsmooth._engine.arrays import spread_picks
from fastsmooth._engine.gaussian import (
    Cells,
    CellSums,
    Summary,
    merged_sums,
    place_cells,
    sum_cells,
)
from fastsmooth._engine.ordering import sorted_rows
from fastsmooth._engine.problem import ABSENT, Rows, Target
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.reading import usable_in

FEW_ROWS_TO_SORT = 1 << 13  # Up to here, sorting the rows is as quick as condensing them.
_ROWS_PER_PICK, _LEAST_PICKS, _MOST_PICKS = 256, 1 << 10, 1 << 14  # These size the guide.
_ROWS_PER_LEAF = 64  # With fewer, a search is quicker to score the rows themselves.
_MOSTLY_HOLES = 16  # If under one row in this many takes part, those few are quick to sort.
_SORTED_WORK = 6  # Sorting and sweeping a row costs as much as this many vectors of direct sums.


class TooFineError(ValueError):
    """The summary would not be much smaller than the rows. In memory, they are then sorted."""


class Limits(NamedTuple):
    """What a source can afford."""

    leaves: int  # A search may score this many for each bandwidth.
    raw_rows: float
    work: float  # Direct sums may take this many vectors at one bandwidth.


class RowSource(Protocol):
    """Rows in the engine's units, of which `n` take part."""

    @property
    def n(self) -> int: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def variance_weights(self) -> Floats:
        """They are ABSENT unless a variance is wanted for some other Var y than 1/w."""

    @property
    def guide(self) -> Rows:
        """A sorted sample of the rows that take part. It plans the work, and gives no result."""

    @property
    def exact(self) -> Summary | None:
        """The summary that keeps every row, if that costs no more than any other."""

    def cells_for(self, h: float) -> Cells | None: ...

    def reduce[T](self, function: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """Merge a function of each chunk, which may have holes."""


class InMemoryRows:
    """A `RowSource`. Only the cells can take a sample that is unchecked, or in extreme units."""

    def __init__(self, cache: SampleCache, h: float, noise: Noise | None = None) -> None:
        self._cache, self._rows, self._h, self._noise = cache, cache.sample.rows, h, noise

    @cached_property
    def n(self) -> int:
        sample, slope = self._cache.sample, Target(1, deriv=1)
        if sample.weight_scale != 1 or in_units(sample, slope, self._h) != (slope, 0):
            raise TooFineError
        return sample.n

    @property
    def limits(self) -> Limits:
        size = len(self._rows.x)
        return Limits(size // _ROWS_PER_LEAF, size / 2, _SORTED_WORK * size)

    @cached_property
    def variance_weights(self) -> Floats:
        return self._noise.variance_rows().w if self._noise else ABSENT

    @cached_property
    def guide(self) -> Rows:
        size = len(self._rows.x)
        count = min(max(size // _ROWS_PER_PICK, _LEAST_PICKS), _MOST_PICKS)
        picked = self._rows.chosen(spread_picks(size, count)) if count < size else self._rows
        usable = usable_in(picked) & np.isfinite(picked.x)
        if size > FEW_ROWS_TO_SORT and np.count_nonzero(usable) < count / _MOSTLY_HOLES:
            raise TooFineError
        return sorted_rows(picked, usable)

    @cached_property
    def exact(self) -> Summary | None:
        if len(self._rows.x) > FEW_ROWS_TO_SORT or not self.n:
            return None
        sites = self._cache.sites
        return Summary.of_sites(self._noise.on(sites) if self._noise else sites)

    def cells_for(self, h: float) -> Cells | None:
        return place_cells(self._rows.x, h)

    def reduce[T](self, function: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return function(self._rows)


def _sum_each(placed: list[Cells], rows: Rows) -> list[CellSums]:
    return [sum_cells(rows, cells) for cells in placed]


def merge_each[T](merge: Callable[[T, T], T], firsts: list[T], seconds: list[T]) -> list[T]:
    return [*map(merge, firsts, seconds, strict=True)]


def sum_rows(source: RowSource, placed: list[Cells]) -> list[CellSums]:
    """Sum the rows into each set of cells, in one pass."""
    return (
        source.reduce(partial(_sum_each, placed), partial(merge_each, merged_sums))
        if placed
        else []
    )
