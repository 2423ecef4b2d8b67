"""Rows in Dask arrays, with a sample of them in memory to plan the work by."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import read_sample
from fastsmooth._dask.passes import MisalignedError, Passes, Reader
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arrays import as_array
from fastsmooth._io.frames import is_chunked
from fastsmooth._io.presentation import Conventions
from fastsmooth._io.reading import NO_Y, finite_survey, usable_in
from fastsmooth._io.times import as_times, holds_times

_SAMPLED = 1 << 16  # The sample has about this many rows, few enough to search in a moment.

ByRow = Callable[[Rows], Floats]  # It gives a value for each row of a slice, and can be pickled.


class _Drawn(NamedTuple):
    """A sample of the rows that take part. Its columns x, y and perhaps w keep their dtypes."""

    total: int  # This many rows take part,
    others: int  # and this many do not.
    picks: list[Any]  # Each column has its sampled values here,
    ends: list[Any]  # and its least and greatest here.


def _ends(column: Any) -> Any:
    """Return the least and the greatest value, or nothing if the column is empty."""
    if not len(column):
        return column
    if column.dtype.kind in "OUT" and holds_times(column):  # Text need not sort as its dates do.
        times = as_times(column, "x").values
        return column[[times.argmin(), times.argmax()]]
    return np.array([column.min(), column.max()], column.dtype)


def _some(columns: list[Any], count: int) -> list[Any]:
    """Return a random choice of `count` rows, which is the same each time."""
    if count >= (n := len(columns[0])):
        return columns
    picks = np.random.default_rng(n).choice(n, count, replace=False, shuffle=False)
    return [column[picks] for column in columns]


def _sample_chunk(*columns: Any) -> _Drawn | None:
    """Check every value in a chunk, and draw a sample from it unless it is empty."""
    if len({*map(len, columns)}) > 1:
        raise MisalignedError
    if not len(columns[0]):
        return None
    try:
        data = read_sample(*columns)
        found = data.x_survey, finite_survey(data.rows.y, "y")
    except ValueError as error:
        raise ValueError(f"in one of the chunks, {error}") from None
    plain, known = [*map(np.asarray, columns)], {}
    if found[0].has_nan or found[1].has_nan or data.has_weight_holes:
        usable = usable_in(data.rows)
        plain = [column[usable] for column in plain]
    else:  # The surveys have already found the ends of float columns.
        known = {k: np.array(each[:2]) for k, each in enumerate(found) if plain[k].dtype == float}
    ends = [known[k] if k in known else _ends(column) for k, column in enumerate(plain)]
    n = len(plain[0])
    return _Drawn(n, len(data.rows.x) - n, _some(plain, _SAMPLED), ends)


def _joined(first: list[Any], second: list[Any]) -> list[Any]:
    return [*map(np.concatenate, zip(first, second, strict=True))]


def _merge_samples(first: _Drawn, second: _Drawn) -> _Drawn:
    """Draw from each sample in proportion to the rows that it stands for."""
    ends = [*map(_ends, _joined(first.ends, second.ends))]
    total = first.total + second.total
    picks = (
        _some(part.picks, round(_SAMPLED * part.total / (total or 1))) for part in (first, second)
    )
    return _Drawn(total, first.others + second.others, _joined(*picks), ends)


class Chunks:
    """Checked data in Dask arrays, of which `n` rows take part. Making it takes one pass.

    The `sample` includes two rows made of each column's extremes, so that its range, origin and
    scales serve all the rows. It guides the work, and no result is computed from it. `x` is its
    survey, and `scales` are those of y and w.
    """

    def __init__(self, x: Any, y: Any, weights: Any) -> None:
        self.y_columns = () if y is NO_Y else (y if is_chunked(y) else as_array(y, "y")).shape[1:]
        try:
            passes = Passes(x, y, weights, measure=False)
            found: _Drawn | None = passes.summarise(_sample_chunk, _merge_samples)
        except MisalignedError:
            passes = Passes(x, y, weights, measure=True)
            found = passes.summarise(_sample_chunk, _merge_samples)
        if found is None or not found.total:
            raise ValueError(
                "the data must leave a row to fit, but has none without a missing value or "
                "zero weight"
            )
        self._passes, self.n, self.has_holes = passes, found.total, found.others > 0
        x, y, *weights = _joined(found.picks, found.ends)
        self.sample = sample = read_sample(x, y.reshape(-1, *self.y_columns), *weights).copy()
        self.cache = SampleCache(sample)
        self.x = sample.checked.x
        self.scales = sample.checked.y_scale, sample.weight_scale
        self._reader = Reader(sample.conventions.axes[0], *self.scales)

    def reduce[T](self, function: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """Make a pass that merges a function of each slice of scaled rows, holes included."""
        return cast(T, self._passes.reduce(self._reader, function, merge))

    def lazy_array(self, function: ByRow, deriv: Any, like_y: bool) -> Any:
        """Return the function's values in the caller's units, and with y's shape if `like_y`."""
        values = self._passes.map(
            self._reader, partial(_in_units, function, self.sample.conventions, deriv)
        )
        return values[:, None] if like_y and self.y_columns else values


def _in_units(function: ByRow, conventions: Conventions, deriv: Any, rows: Rows) -> Floats:
    return conventions.in_units(function(rows), deriv)


def usable_rows(rows: Rows) -> Rows:
    usable = usable_in(rows)
    return rows if usable.all() else rows.chosen(usable)


def joined_rows(first: Rows, second: Rows) -> Rows:
    return Rows(*map(read_only, _joined([*first], [*second])))
