"""Bundles: the rows that are left out together, as they may share their noise.

Up to a few thousand distinct x, a bundle is the rows at one x. With more, it is the rows in a
narrow interval. The intervals come from splitting the range of x, in a way that depends only on
each one's share of the rows. So row order, chunks and repeated data make no difference.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import intervals_to, locate, require_unchanged, slots_for, survey
from fastsmooth._engine.automatic import (
    FIELDS,
    BundleFields,
    filled,
    merged_bundles,
    set_fields,
    sum_bundles,
    x_scale_for,
)
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime import Floats, Indices, OutTable, Table, is_present
from fastsmooth._engine.tolerances import X_ROUNDING
from fastsmooth._engine.windows import distinct_values

ENOUGH_BUNDLES = 2048  # Bundles are split until there are this many, or each has a single x.
_FIRST_PIECES = 2561
_CROWDED = 4  # They are also split if they hold over this many times their share of the rows.
_MOST_PASSES = 16  # Each resolves x a thousand times more finely.
_FEW_ROWS = 1 << 13  # Up to here, a sort is the quicker way to find that the distinct x are few.
_OFF_LATTICE = 1 - math.pi / 1e4  # It keeps the cuts away from evenly spaced x.


class BundleSource(NamedTuple):
    """The rows in the engine's units. `sample` has them all, or else some with their extremes."""

    cache: SampleCache
    n: int
    reduce: Callable[[Callable[[Rows], OutTable], Callable[[Table, Table], OutTable]], OutTable]

    @classmethod
    def in_memory(cls, cache: SampleCache) -> BundleSource:
        rows = cache.sample.scaled_rows(None)
        return cls(cache, cache.sample.n, lambda function, _: function(rows))


class Bundles:
    """The bundles in order of x, with a name for each of their `BundleFields`.

    With clusters, `folds` has Σ w and Σ w·y of each fold's rows in each bundle.
    """

    def __init__(self, fields: BundleFields, folds: Any = None) -> None:
        self.fields, self.folds = fields, folds
        self.means, self.lows, self.highs = (
            Rows(fields.x, fields.y, fields.w),
            fields.lows,
            fields.highs,
        )
        self.counts, self.concentrations = fields.counts, fields.concentrations
        self.scatters, self.x_scale, self.y_centre = (
            fields.scatters,
            fields.x_scale,
            fields.y_centre,
        )
        self.y_unit, self.w_unit, self.negligible = fields.y_unit, fields.w_unit, fields.negligible

    def __len__(self) -> int:
        return len(self.lows)

    @cached_property
    def widths(self) -> Floats:
        """Each bundle's range of scaled x, which is 0 if its x are ties or near-ties."""
        widths = self.highs * self.x_scale - self.lows * self.x_scale
        return np.where(widths > X_ROUNDING * np.abs(self.means.x), widths, 0.0)

    @cached_property
    def training_sets(self) -> list[Rows]:
        """The means of all the rows, and then of those outside each fold."""
        if self.folds is None:
            return [self.means]
        others = 1 - np.eye(self.folds.shape[1])
        w, wy = np.einsum("gf,sfi->sgi", others, self.folds)
        y = np.divide(wy, w, out=np.zeros(w.shape), where=w > 0)
        pairs = zip(y, w, strict=True)
        return [self.means, *(Rows(self.means.x, *map(read_only, pair)) for pair in pairs)]

    @cached_property
    def folds_each(self) -> Floats:
        """The effective number of folds in each bundle, each of which gives an error."""
        return np.asarray(self.means.w**2 / (self.folds[0] ** 2).sum(axis=0))

    def errors(self, fits: list[OutTable]) -> OutTable:
        """Return the errors of the leave-out fits to the `training_sets`, which are used up.

        With folds, each is the root of a mean square, scaled to the noise of the whole bundle.
        """
        if self.folds is None:
            return np.subtract(self.means.y[:, None], fits[0], out=fits[0])
        squares = np.zeros(fits[0].shape)
        for w, wy, fit in zip(*self.folds, fits[1:], strict=True):
            fit -= np.divide(wy, w, out=np.zeros(len(w)), where=w > 0)[:, None]
            squares += np.square(fit, out=fit) * (w / self.means.w / self.folds_each)[:, None]
        return np.sqrt(squares, out=squares)


def _records(source: BundleSource, uppers: Floats, x_scale: float) -> OutTable:
    """Return the sums of the rows in each interval that has any. These ends part the intervals."""
    uppers = read_only(np.append(uppers, math.inf))
    records = filled(source.reduce(partial(sum_bundles, uppers, x_scale), merged_bundles))
    require_unchanged(len(records) > 0)
    return records


def _summed(source: BundleSource, uppers: Floats, x_scale: float) -> Bundles:
    records = _records(source, uppers, x_scale)
    values, m = np.empty(FIELDS * len(records)), len(records)
    units = set_fields(records.ravel(), x_scale, values, np.empty(m))
    fields: list[Any] = [*read_only(values).reshape(FIELDS, m), x_scale, *units]
    bundles = Bundles(BundleFields(*fields))
    is_in_order = (bundles.highs[:-1] < bundles.lows[1:]).all()
    require_unchanged(bundles.counts.sum() == source.n and bool(is_in_order))
    return bundles


def with_folds(bundles: Bundles, sample: Sample, folds: Indices) -> Bundles:
    """Return the bundles with the sums of each fold, given the fold of each row."""
    x, y, w = sample.scaled_rows(sample.checked.usable)
    m, count = len(bundles), int(folds.max()) + 1
    which = locate(intervals_to(np.append(bundles.highs, math.inf), slots_for(m, len(x))), x)
    cells, weights = sample.usable_part(folds) * m + which, w if is_present(w) else np.ones(len(x))
    scaled = (y - bundles.y_centre) / bundles.y_unit * weights
    sums = np.array([np.bincount(cells, each, count * m) for each in (weights, scaled)])
    return Bundles(bundles.fields, sums.reshape(2, count, m) / bundles.w_unit)


def gaps_around(source: BundleSource, places: Floats) -> Table:
    """Return a row of the last x before each of the sorted places, and a row of the first after."""
    lows, highs = _records(source, places, 1.0)[:, -2:].T
    return np.array([highs[:-1], lows[1:]])


def _cuts(lows: Floats, highs: Floats, pieces: Indices) -> Floats:
    """Return the ends of that many pieces of each range, where each count is odd."""
    which = np.repeat(np.arange(len(pieces)), pieces - 1)
    number = np.arange(len(which)) - (np.cumsum(pieces - 1) - pieces)[which]
    places = (2 * number / pieces[which] - 1) * _OFF_LATTICE
    cuts: Floats = (lows / 2 + highs / 2)[which] + (highs / 2 - lows / 2)[which] * places
    return cuts


def split(source: BundleSource, bundles: Bundles, pieces: Floats) -> Bundles:
    """Cut each bundle into at least that many pieces of equal width, unless it has a single x."""
    odd = np.where(bundles.widths > 0, np.ceil(pieces), 1).astype(np.int64) | 1
    uppers = np.union1d(bundles.highs[:-1], _cuts(bundles.lows, bundles.highs, odd))
    return _summed(source, uppers if len(uppers) else bundles.highs, bundles.x_scale)


def make_bundles(source: BundleSource) -> Bundles:
    sample = source.cache.sample
    x = sample.usable_part(sample.x)
    extent = sample.checked.x if len(x) == len(sample.x) else survey(x)
    x_scale = float(x_scale_for(extent.low, extent.high))
    if source.n <= min(_FEW_ROWS, len(x)):
        distinct = distinct_values(np.sort(x))
        if len(distinct) < ENOUGH_BUNDLES:
            uppers = np.nextafter(distinct[1:], -math.inf) if len(distinct) > 1 else [extent.high]
            return _summed(source, np.asarray(uppers), x_scale)
    cuts = _cuts(np.array([extent.low]), np.array([extent.high]), np.array([_FIRST_PIECES]))
    bundles = _summed(source, np.unique(cuts), x_scale)
    for _ in range(_MOST_PASSES):
        shares, is_spread = bundles.counts / source.n * ENOUGH_BUNDLES, bundles.widths > 0
        pieces = np.where(shares > _CROWDED, shares, 1.0)
        if len(bundles) < ENOUGH_BUNDLES and is_spread.any():
            pieces = np.maximum(pieces, max(2, ENOUGH_BUNDLES / np.count_nonzero(is_spread)))
        if not (is_spread & (pieces > 1)).any():
            break
        bundles = split(source, bundles, pieces)
    return bundles
