"""Where a grid is quicker than direct sums: cutting the points into patches that each get one."""

import math

import numpy as np

from fastsmooth._engine.compiled import Floats, Indices, OutTable, Table
from fastsmooth._engine.problem import Target, read_only
from fastsmooth._engine.sort import spread_picks
from fastsmooth._engine.space.grid import AXES
from fastsmooth._engine.space.grid_tables import SPLITS
from fastsmooth._engine.space.patch import Patch, own_axes

_RADIUS, _HALO = 8.0, 9.0  # in units of h; the second allows for any slack
_SAMPLED_SITES, _SAMPLED_POINTS = 1024, 128

# Costs, in pairs of a point and a site summed directly.
_PATCH_PAIRS, _NODE_PAIRS = 3e6, 12
_ROW_PAIRS = 50, 50, 150, 1000  # of a site or a point, by the number of axes

_SPARE_NODES, _NODES_PER_ROW = 1 << 22, 6  # the most that are held at once


def _sample(x: Table, count: int) -> Table:
    return x if len(x) <= count else x[spread_picks(len(x), count)]


def _cut_at_gap(u: Table) -> tuple[int, float] | None:
    """Across the gap nearest the median that no window spans, as between the values of a dummy."""
    ordered = np.sort(u, axis=0)
    rows, columns = np.nonzero(np.diff(ordered, axis=0) > _HALO)
    if not len(rows):
        return None
    best = np.abs(rows - len(u) / 2).argmin()
    return int(columns[best]), float(ordered[rows[best] : rows[best] + 2, columns[best]].mean())


def _bounds(x: Table) -> Table:
    return np.array([(column.min(), column.max()) for column in x.T]).T


def _cut_to_fit(points: Table, h: Floats, length: float) -> tuple[int, float] | None:
    """Across the longest side: in the middle, or so as to leave about that length for the bulk."""
    low, high = _bounds(points) / 2
    column = int(((high - low) / h).argmax())
    if high[column] - low[column] < _RADIUS * h[column]:
        return None
    median = np.sort(_sample(points, _SAMPLED_SITES)[:, column])
    reach, median = max(length / 2 - _HALO, _RADIUS) * h[column], median[len(median) // 2]
    return column, float(np.clip(low[column] + high[column], median - reach, median + reach))


def _fill(
    x: Table,
    y: Floats,
    w: Floats,
    points: Table,
    places: Indices,
    h: Floats,
    target: Target,
    out: OutTable,
) -> None:
    if len(x) * len(points) < _PATCH_PAIRS:
        return
    if points is not x:
        near = np.ones(len(x), np.bool_)
        for column, low, high, own in zip(x.T, *_bounds(points), h, strict=True):
            near &= (low - _HALO * own <= column) & (column <= high + _HALO * own)
        if not near.any():
            return
        x, y, w = (read_only(column.compress(near, axis=0)) for column in (x, y, w))
    origin = x[len(x) // 2]
    u = np.nan_to_num((_sample(x, _SAMPLED_SITES) - origin) / h).clip(-1e100, 1e100)
    read = (_sample(points[::-1], _SAMPLED_POINTS) - origin) / h
    squares = sum((own - other[:, None]) ** 2 for own, other in zip(u.T, read.T, strict=True))
    pairs = np.mean(squares <= _RADIUS**2) * len(x) * len(points)
    frame, axes = own_axes(u)
    gain = pairs - _PATCH_PAIRS - _ROW_PAIRS[min(axes, AXES)] * (len(x) + len(points))
    if gain <= 0:
        return
    cut = None
    if gap := _cut_at_gap(u):
        cut = gap[0], origin[gap[0]] + gap[1] * h[gap[0]]
    if not cut or np.ptp(1 * (points[:, cut[0]] <= cut[1])) == 0:
        if axes > AXES:
            return
        most = min(gain / _NODE_PAIRS, _SPARE_NODES + _NODES_PER_ROW * (len(x) + len(points)))
        patch = Patch(x, points, h, frame, target)
        if patch.nodes <= most:
            if patch.served.any():
                whole = len(points) == out.shape[1] and patch.served.all()
                out[:, slice(None) if whole else places[patch.served]] = patch.fit(y, w)
            return
        del patch
        cut = _cut_to_fit(points, h, SPLITS[target.degree].spacing * most ** (1 / max(axes, 1)))
    below = points[:, cut[0]] <= cut[1] if cut else np.empty(0, np.bool_)
    for side in (below, ~below) if below.any() and not below.all() else ():
        _fill(x, y, w, read_only(points.compress(side, axis=0)), places[side], h, target, out)


def fit_on_grids(
    x: Table, y: Floats, w: Floats, points: Table, h: Floats, target: Target
) -> OutTable:
    """As `read_fits`, with NaN too wherever no grid was worth laying."""
    out = np.full((target.outputs * (len(h) if target.deriv else 1), len(points)), math.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        _fill(x, y, w, points, np.arange(len(points)), h, target, out)
    return out
