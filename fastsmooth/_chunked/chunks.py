"""Rows beyond memory, and the sample that tells what they hold."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from fastsmooth._chunked.passes import Passes, Reader, T
from fastsmooth._engine.compiled import Flags, Floats
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.sort import sort_rows, spread_picks
from fastsmooth._engine.survey import survey
from fastsmooth._engine.windows import TIED_DISTANCE
from fastsmooth._inputs import Data
from fastsmooth._reading import ANY_Y, finite_survey, usable_in

_SAMPLED = 1 << 16


class _Sample(NamedTuple):
    """Of the rows that take part, as columns in their own dtypes."""

    total: int
    picks: list[Any]
    extremes: list[Any]  # the rows with the least and the greatest value of each column


def _extremes(rows: Rows, columns: list[Any]) -> list[Any]:
    found = np.unique([pick(own) for own in rows if len(own) for pick in (np.argmin, np.argmax)])
    return [column[found] for column in columns]


def _as_data(x: Any, y: Any, weights: Any = None) -> Data:
    return Data(x, y, weights)


def _sample_chunk(quota: int, *columns: Any) -> _Sample | None:
    if len({*map(len, columns)}) > 1:
        raise ValueError("x, y and weights have different chunks; call .compute_chunk_sizes()")
    if not len(columns[0]):
        return None
    try:
        rows = (data := _as_data(*columns)).rows
        has_holes = data.x_survey().has_nan | finite_survey(rows.y, "y").has_nan
    except ValueError as error:
        raise ValueError(f"in one of the chunks, {error}") from None
    plain = [np.asarray(column) for column in columns]
    if has_holes or data.has_weight_holes:
        usable = usable_in(rows)
        rows, plain = rows.chosen(usable), [column[usable] for column in plain]
    if not (n := len(rows.x)):
        return None
    picks = np.unique(spread_picks(n, quota)) if n > quota else np.arange(n)
    return _Sample(n, [column[picks] for column in plain], _extremes(rows, plain))


def _joined(first: list[Any], second: list[Any]) -> list[Any]:
    return [*map(np.concatenate, zip(first, second, strict=True))]


def _merge_samples(first: _Sample, second: _Sample) -> _Sample:
    extremes = _joined(first.extremes, second.extremes)
    extremes = _extremes(_as_data(*extremes).rows, extremes)
    return _Sample(first.total + second.total, _joined(first.picks, second.picks), extremes)


class Chunks:
    """Making it takes one pass, which checks every value.

    The `sample` has each column's extremes, so its range, origin and scales serve all the rows.
    """

    def __init__(self, x: Any, y: Any, weights: Any) -> None:
        self.y_columns = () if y is ANY_Y else np.shape(y)[1:]
        self._passes = Passes(x, y, weights)
        quota = math.ceil(_SAMPLED / self._passes.count)
        found = self._passes.summarise(functools.partial(_sample_chunk, quota), _merge_samples)
        if found is None:
            raise ValueError(
                "the data must leave a row to fit, but has none without a missing value or "
                "zero weight"
            )
        self.n: int = found.total
        x, y, *weights = _joined(found.picks, found.extremes)
        self.sample = sample = _as_data(x, y.reshape(-1, *self.y_columns), *weights).copy()
        self.x, self.heaviest = sample.check().x, 1.0
        if weights:
            self.heaviest = survey(sample.rows.w).high * sample.weight_scale
        # How far beyond a row's nearest neighbour another may lie, and count as tied with it.
        self.tie_reach = 4 * TIED_DISTANCE * (self.x.high / 2 - self.x.low / 2)
        self.scales = sample.check().y_scale, sample.weight_scale
        self._reader = Reader(sample.terms.axes[0], *self.scales)

    def reduce(self, function: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """One pass. The rows come a slice at a time, scaled and with their holes."""
        return cast(T, self._passes.reduce(self._reader, function, merge))

    def map(self, function: Callable[[Rows], Floats]) -> Any:
        """A lazy array with a value for each row, from the same slices."""
        return self._passes.map(self._reader, function)


def usable_rows(rows: Rows) -> Rows:
    usable = usable_in(rows)
    return rows if usable.all() else rows.chosen(usable)


def joined_rows(first: Rows, second: Rows) -> Rows:
    return Rows(*map(read_only, _joined([*first], [*second])))


def sorted_rows(rows: Rows, keep: Flags | None = None) -> Rows:
    return Rows(*map(read_only, sort_rows(rows, keep)[:3]))
