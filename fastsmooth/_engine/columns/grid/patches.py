"""Where a grid is quicker than direct sums: cutting the points into patches that each get one."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.indices import spread_picks
from fastsmooth._engine.columns.basis import value_rows
from fastsmooth._engine.columns.grid.moments import AXES
from fastsmooth._engine.columns.grid.patch import Patch, own_axes
from fastsmooth._engine.columns.grid.tables import SPLITS
from fastsmooth._engine.columns.kd_tree import bounds_of
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, Target, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutTable, Table
from fastsmooth._engine.tolerances import MOST_SLACK

_HALO = GAUSSIAN_RADIUS * (1 + MOST_SLACK)
_SAMPLED_SITES, _SAMPLED_POINTS = 1024, 128

# Costs, in pairs of a point and a site summed directly.
_PATCH_PAIRS, _NODE_PAIRS = 2e6, 6
_ROW_PAIRS = 30, 30, 80, 400  # of a site or a point, by the number of axes

_SPARE_NODES, _NODES_PER_ROW = 1 << 22, 6  # the most that are held at once


def _sample(x: Table, count: int) -> Table:
    return x if len(x) <= count else x[spread_picks(len(x), count)]


def _below_gap(sites: Table, points: Table, h: Floats) -> Flags | None:
    """The points on one side of a gap that no window spans, as between the values of a dummy."""
    ordered = np.sort(sites, axis=0)
    rows, columns = np.nonzero(np.diff(ordered, axis=0) > _HALO * h)
    if not len(rows):
        return None
    best = np.abs(rows - len(sites) / 2).argmin()
    low, high = ordered[rows[best] : rows[best] + 2, columns[best]]
    return _cut(points[:, columns[best]], low / 2 + high / 2)


def _below_middle(points: Table, h: Floats, length: float) -> Flags | None:
    """Of the longest side, or else of a place that leaves about that length for the bulk."""
    low, high = bounds_of(points) / 2
    column = int(((high - low) / h).argmax())
    if high[column] - low[column] < GAUSSIAN_RADIUS * h[column]:
        return None
    sample = np.sort(_sample(points, _SAMPLED_SITES)[:, column])
    reach, median = max(length / 2 - _HALO, GAUSSIAN_RADIUS) * h[column], sample[len(sample) // 2]
    return _cut(
        points[:, column], np.clip(low[column] + high[column], median - reach, median + reach)
    )


def _cut(column: Floats, place: float) -> Flags | None:
    below = column <= place
    return below if below.any() and not below.all() else None


class Spread(NamedTuple):
    """The sites that go onto a grid."""

    x: Table
    y: Floats
    w: Floats
    twin: Floats  # the weights under K², unless those are w

    def near(self, points: Table, h: Floats) -> Spread:
        near = np.ones(len(self.x), np.bool_)
        for column, low, high, own in zip(self.x.T, *bounds_of(points), h, strict=True):
            near &= (low - _HALO * own <= column) & (column <= high + _HALO * own)
        return Spread(*(read_only(own.compress(near[: len(own)], axis=0)) for own in self))


def _share_in_windows(sample: Table, points: Table, h: Floats) -> float:
    columns = zip(sample.T, _sample(points[::-1], _SAMPLED_POINTS).T, h, strict=True)
    squares = sum(((own - other[:, None]) / unit) ** 2 for own, other, unit in columns)
    return float(np.mean(squares <= GAUSSIAN_RADIUS**2))


def _fill(
    sites: Spread, points: Table | None, places: Indices, h: Floats, target: Target, out: OutTable
) -> None:
    if len(sites.x) * len(places) < _PATCH_PAIRS:
        return
    sites, at = (sites, sites.x) if points is None else (sites.near(points, h), points)
    if not len(sites.x):
        return
    sample, rows = _sample(sites.x, _SAMPLED_SITES), len(sites.x) + len(at)
    frame, axes = own_axes(((sample - sample[len(sample) // 2]) / h).clip(-1e100, 1e100))
    pairs = _share_in_windows(sample, at, h) * len(sites.x) * len(at)
    below = _below_gap(sample, at, h)
    row_pairs = _ROW_PAIRS[min(axes if below is None else axes - 1, AXES)]
    if (gain := pairs - _PATCH_PAIRS - row_pairs * rows) <= 0:
        return
    if below is None and axes <= AXES:
        most = min(gain / _NODE_PAIRS, _SPARE_NODES + _NODES_PER_ROW * max(rows, 2 * out.shape[1]))
        patch = Patch(sites.x, points, h, frame, target)
        if patch.nodes > most:
            below = _below_middle(at, h, SPLITS[target.degree].spacing * most ** (1 / max(axes, 1)))
        elif patch.served.any():
            whole = len(at) == out.shape[1] and patch.served.all()
            out[:, slice(None) if whole else places[patch.served]] = patch.fit(*sites[1:])
        del patch  # free its memory first
    for side in () if below is None else (below, ~below):
        _fill(sites, read_only(at.compress(side, axis=0)), places[side], h, target, out)


def fit_on_grids(sites: Spread, points: Table | None, h: Floats, target: Target) -> OutTable:
    """As `read_fits`, with NaN too wherever no grid was worth laying."""
    count = len(sites.x if points is None else points)
    out = np.full((value_rows(target, len(h)), count), math.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        _fill(sites, points, np.arange(count), h, target, out)
    return out
