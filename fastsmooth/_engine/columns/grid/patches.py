"""Deciding where a grid is quicker than direct sums, and cutting the points into patches.

The points are cut in two at any gap that no window spans, and wherever one grid would be too large.
Each side is then judged afresh, with only the sites that it can reach.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.arrays.indices import spread_picks
from fastsmooth._engine.columns.basis import value_rows
from fastsmooth._engine.columns.grid.moments import AXES
from fastsmooth._engine.columns.grid.patch import Patch, choose_frame
from fastsmooth._engine.columns.grid.tables import SPLITS
from fastsmooth._engine.columns.kd_tree import bounds_of
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, VARIANCE, Target, read_only
from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutTable, Table
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.tolerances import MOST_SLACK

_HALO = GAUSSIAN_RADIUS * (1 + MOST_SLACK)  # No window reaches farther, in units of h.
_SAMPLED_SITES, _SAMPLED_POINTS = 1024, 128  # Samples of these sizes are enough to plan with.

# A patch, a node, and a site or point (by the number of axes) each cost as much as summing this
# many pairs of a point and a site directly.
_PATCH_PAIRS, _NODE_PAIRS, _ROW_PAIRS = 2e6, 6, (30, 30, 80, 400)

# To bound the memory, a patch has at most the first of these plus the second for each row.
_BASE_NODES, _NODES_PER_ROW = 1 << 22, 6
_FOR_VARIANCE = 5  # Its second grid is finer, so a variance needs this many times the base.


def _sample(x: Table, count: int) -> Table:
    return x if len(x) <= count else x[spread_picks(len(x), count)]


def _below_gap(sites: Table, points: Table, h: Floats) -> Flags | None:
    """Mark the points below the most central gap that no window spans, or return None.

    Such gaps lie between the values of a dummy column, for instance.
    """
    ordered = np.sort(sites, axis=0)
    rows, columns = np.nonzero(np.diff(ordered, axis=0) > _HALO * h)
    if not len(rows):
        return None
    best = np.abs(rows - len(sites) / 2).argmin()
    low, high = ordered[rows[best] : rows[best] + 2, columns[best]]
    return _cut(points[:, columns[best]], low / 2 + high / 2)


def _below_middle(points: Table, h: Floats, length: float) -> Flags | None:
    """Mark the points below the middle of their longest side, or return None if that is short.

    The cut stays near the median, so that two cuts leave the bulk on a grid of about `length`.
    """
    low, high = bounds_of(points) / 2
    column = int(((high - low) / h).argmax())
    if high[column] - low[column] < GAUSSIAN_RADIUS * h[column]:
        return None
    sample = np.sort(_sample(points, _SAMPLED_SITES)[:, column])
    reach, median = max(length / 2 - _HALO, GAUSSIAN_RADIUS) * h[column], sample[len(sample) // 2]
    middle = low[column] + high[column]  # The bounds were halved, so this cannot overflow.
    return _cut(points[:, column], np.clip(middle, median - reach, median + reach))


def _cut(column: Floats, place: float) -> Flags | None:
    """Mark the values up to `place`, or return None if all would be on one side."""
    below = column <= place
    return below if below.any() and not below.all() else None


class GridSites(NamedTuple):
    """The sites that go onto a grid."""

    x: Table
    y: Floats
    w: Floats
    variance_weights: Floats  # absent if they equal w

    def near(self, points: Table, h: Floats) -> GridSites:
        """Keep the sites that lie within the halo of the points' box."""
        near = np.ones(len(self.x), np.bool_)
        for column, low, high, halo in zip(self.x.T, *bounds_of(points), _HALO * h, strict=True):
            near &= (low - halo <= column) & (column <= high + halo)
        kept = (field.compress(near, axis=0) if is_present(field) else field for field in self)
        return GridSites(*map(read_only, kept))


def _share_in_windows(sample: Table, points: Table, h: Floats) -> float:
    """Estimate the share of the sites that an average point's window holds."""
    columns = zip(sample.T, _sample(points[::-1], _SAMPLED_POINTS).T, h, strict=True)
    squares = sum(((site - point[:, None]) / unit) ** 2 for site, point, unit in columns)
    return float(np.mean(squares <= GAUSSIAN_RADIUS**2))


def _fill(
    sites: GridSites, points: Table | None, which: Indices, h: Floats, target: Target, out: OutTable
) -> None:
    """Set columns `which` of `out` from one patch, or from two halves, if grids are worth it."""
    if len(sites.x) * len(which) < _PATCH_PAIRS:
        return
    sites, at = (sites, sites.x) if points is None else (sites.near(points, h), points)
    if not len(sites.x):
        return
    sample, rows = _sample(sites.x, _SAMPLED_SITES), len(sites.x) + len(at)
    frame, axes = choose_frame(((sample - sample[len(sample) // 2]) / h).clip(-1e100, 1e100))
    pairs = _share_in_windows(sample, at, h) * len(sites.x) * len(at)
    below = _below_gap(sample, at, h)
    row_pairs = _ROW_PAIRS[min(axes if below is None else axes - 1, AXES)]
    if (gain := pairs - _PATCH_PAIRS - row_pairs * rows) <= 0:
        return
    if below is None and axes <= AXES:
        base = _BASE_NODES * (_FOR_VARIANCE if target.last == VARIANCE else 1)
        most = min(gain / _NODE_PAIRS, base + _NODES_PER_ROW * max(rows, 2 * out.shape[1]))
        patch = Patch(sites.x, points, h, frame, target)
        if patch.nodes > most:
            below = _below_middle(at, h, SPLITS[target.degree].spacing * most ** (1 / max(axes, 1)))
        elif patch.served.any():
            whole = len(at) == out.shape[1] and patch.served.all()
            out[:, slice(None) if whole else which[patch.served]] = patch.fit(*sites[1:])
        del patch  # Free its memory before the halves take theirs.
    if below is not None:
        for side in below, ~below:
            _fill(sites, read_only(at.compress(side, axis=0)), which[side], h, target, out)


def fit_on_grids(sites: GridSites, points: Table | None, h: Floats, target: Target) -> OutTable:
    """The `value_rows` of each point, or NaN where it is doubted or no grid was worth laying.

    `points` is None for the sites themselves.
    """
    count = len(sites.x if points is None else points)
    out = np.full((value_rows(target, len(h)), count), math.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        _fill(sites, points, np.arange(count), h, target, out)
    return out
