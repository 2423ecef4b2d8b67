"""A patch: one grid, laid over some sites and points along the axes that their x really has.

Along those axes, u is measured in units of h. An axis is long, short (see `tables`) or flat. A flat
one has so little extent that it is left out. The kernel is exp(−‖zoom·u‖²/2).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.columns.basis import new_equations, pairs_for
from fastsmooth._engine.columns.grid.error_scales import CoarseCells, survey_cells
from fastsmooth._engine.columns.grid.fits import Setting, read_fits
from fastsmooth._engine.columns.grid.moments import AXES, ORDERS, Grid, new_grid
from fastsmooth._engine.columns.grid.spreading import TASK_ROWS, deal, fill_grid
from fastsmooth._engine.columns.grid.tables import (
    NO_AXIS,
    SHORT,
    SHORT_BASIS,
    SPLITS,
    TAPS,
    Split,
    Taps,
    long_taps,
    short_reach,
    short_taps,
)
from fastsmooth._engine.problem import ABSENT, FIT, VARIANCE, Target, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.double_double import difference, plus, times
from fastsmooth._engine.runtime.meters import Meter
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, spans
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import (
    FLAT_AXIS,
    GRID_LEAST_SLACK,
    GRID_LENIENCE,
    GRID_MOST_SLACK,
    THIN_SPREAD,
    X_ROUNDING,
)

_WORTH_TURNING = 8  # The principal axes are used if they divide the volume by more than this.
_SLOTS = [2], [0, 2], [0, 1, 2]  # These of the grid's axes serve one, two or three of the data's.
_FAR_Y = 1e-26  # A site beyond two radii adds at most this share of the least error to a moment.


@compiled
def _project(x: Table, origin: Floats, matrix: Table, start: int, stop: int, out: OutTable) -> None:
    """Set out[:, i] = matrix·(x_i − origin), in 32 digits so that a thin axis loses none."""
    for i in range(start, stop):
        for axis in range(len(matrix)):
            value = 0j
            for j in range(len(origin)):
                if matrix[axis, j]:
                    term = times(difference(x[i, j], origin[j]), complex(matrix[axis, j], 0))
                    value = plus(value, term)
            out[axis, i] = value.real


def _projected(x: Table, origin: Floats, matrix: Table) -> OutTable:
    out = np.empty((len(matrix), len(x)))
    tasks = spans(len(x), STREAM_ROWS)
    run(lambda span: _project(x, origin, matrix, span.start, span.stop, out), tasks)
    return out


def choose_frame(u: Table) -> tuple[Table, int]:
    """Choose between the columns and the principal axes of a sample in units of h.

    Return a matrix with a row for each axis, and the number of axes that are not flat.
    """
    frames = np.eye(u.shape[1]), np.linalg.eigh((u - u.mean(axis=0)).T @ (u - u.mean(axis=0)))[1].T
    lengths = [np.maximum(np.ptp(frame @ u.T, axis=1) / 2, FLAT_AXIS[0]) for frame in frames]
    turned = int(np.log(lengths[0] / lengths[1]).sum() > math.log(_WORTH_TURNING))
    return frames[turned], int(np.count_nonzero(lengths[turned] > FLAT_AXIS[0]))


class _Axis(NamedTuple):
    """The sites lie within `half` of the `middle`. Sites and points lie from `low` to `high`."""

    middle: float
    half: float
    low: float
    high: float
    split: Split

    @property
    def is_long(self) -> bool:
        return self.half > SHORT

    @property
    def scale(self) -> float:
        """How much the basis's coordinate z changes per unit of u."""
        return 1.0 if self.is_long else SHORT_BASIS / self.half

    def cells(self, zoom: float) -> int:
        return int((self.high - self.low) * (zoom / self.split.spacing)) + 1 if self.is_long else 1

    def placement(self, zoom: float, of_sites: bool) -> tuple[float, float]:
        """The grid's start and its cells per unit of u. A short axis's cell is wider for points."""
        half = self.half if of_sites else short_reach(self.half)
        if self.is_long:
            return self.low, zoom / self.split.spacing
        return self.middle - half, 0.5 / half

    def taps(self, zoom: float) -> Taps:
        return long_taps(self.split, zoom) if self.is_long else short_taps(self.half, zoom)


class Patch:
    """The plan for one grid, which `fit` carries out. `points` is None for the sites themselves.

    `served` marks the points that are near enough to the middle of every short or flat axis.
    """

    def __init__(
        self, x: Table, points: Table | None, h: Floats, frame: Table, target: Target
    ) -> None:
        origin, matrix = x[len(x) // 2], read_only(np.ascontiguousarray(frame / h))
        site_u = _projected(x, origin, matrix)
        point_u = site_u if points is None else _projected(points, origin, matrix)
        low, high = site_u.min(axis=1), site_u.max(axis=1)
        middles, halves = low / 2 + high / 2, high / 2 - low / 2
        flat = FLAT_AXIS[target.deriv] * min(halves.max(), 1)
        self.served = np.ones(point_u.shape[1], np.bool_)
        for u, middle, half in zip(point_u, middles, halves, strict=True):
            if not half > SHORT:
                reach = short_reach(half) if half > flat else 2 * flat
                self.served &= np.abs(u - middle) <= reach
        point_u = point_u if self.served.all() else point_u.compress(self.served, axis=1)
        self._at_every_site = points is None and bool(self.served.all())
        if points is not None and point_u.size:
            low, high = np.minimum(low, point_u.min(axis=1)), np.maximum(high, point_u.max(axis=1))

        kept, split = np.argsort(-halves)[: np.count_nonzero(halves > flat)], SPLITS[target.degree]
        self._axes = [_Axis(middles[j], halves[j], low[j], high[j], split) for j in kept]
        self._site_u, self._point_u, self._kept, self._frame = site_u, point_u, kept, frame[kept]
        farthest = math.hypot(*origin / h) + math.hypot(*high - low)
        self._slack, self._target = GRID_LEAST_SLACK + X_ROUNDING * farthest, target
        thickness = math.hypot(*np.delete(halves, kept))
        self._least_spread = thickness / THIN_SPREAD if thickness > GRID_LEAST_SLACK else 0.0

    @property
    def _zooms(self) -> tuple[float, ...]:
        """The zoom of each grid that is needed: 1 for K, and √2 for K² if there is a variance."""
        return (1.0, math.sqrt(2))[: 1 + (self._target.last == VARIANCE)]

    @property
    def nodes(self) -> float:
        """About how many nodes the grids take, or infinity if no grid will do."""
        if not (0 < len(self._axes) <= AXES and self._slack < GRID_MOST_SLACK):
            return math.inf
        return sum(
            math.prod(a.cells(zoom) + TAPS + 3.0 for a in self._axes) for zoom in self._zooms
        )

    def _by_slot(self, of_axis: Callable[[_Axis], Any], absent: Any) -> list[Any]:
        """List a property of each of the grid's three axes, with `absent` for those not in use."""
        given = dict(zip(_SLOTS[len(self._axes) - 1], map(of_axis, self._axes), strict=True))
        return [given.get(slot, absent) for slot in range(AXES)]

    def _pairs_by_slot(self, of_axis: Callable[[_Axis], tuple[float, float]]) -> list[Floats]:
        """Gather a pair of numbers for each axis into two arrays."""
        return [*map(read_only, np.array(self._by_slot(of_axis, (0.0, 0.0))).T.copy())]

    def _deal(self, grid: Grid, u: Table, y: Floats, w: Floats) -> tuple[Table, Indices]:
        sources = np.full(AXES, -1)
        sources[_SLOTS[len(self._axes) - 1]] = self._kept
        return deal(grid, u, sources, y, w)

    def _grid(
        self, zoom: float, y: Floats, w: Floats, baseline: float | None, meter: Meter
    ) -> tuple[Grid, Table, Indices]:
        """Fill a grid, ready to be read. Return it with the sites and their order from `deal`."""
        taps = self._by_slot(lambda axis: axis.taps(zoom), NO_AXIS)
        lows, per_u = self._pairs_by_slot(lambda axis: axis.placement(zoom, of_sites=True))
        grid = new_grid(self._by_slot(lambda axis: axis.cells(zoom), 1), lows, per_u, taps)
        sites, order = self._deal(grid, self._site_u, y, w)
        fields = fill_grid(grid, taps, sites, baseline, meter)
        lows, per_u = self._pairs_by_slot(lambda axis: axis.placement(zoom, of_sites=False))
        return grid._replace(lows=lows, per_u=per_u, fields=fields), sites, order

    def _coarse_cells(self, dealt: Table) -> CoarseCells:
        lows, highs = self._pairs_by_slot(lambda axis: (axis.low, axis.high))
        errors = [axis.taps(1.0).error for axis in self._axes]
        return survey_cells(dealt, lows, highs, errors, self._target.degree, self._slack)

    def _setting(self, y: Floats) -> Setting:
        target, slots = self._target, np.array(_SLOTS[len(self._axes) - 1])
        steps = np.append(0, LANES * ORDERS ** (AXES - 1 - slots))
        scales = np.array([1, *(axis.scale for axis in self._axes)])
        slopes = np.column_stack([np.zeros(self._frame.shape[1]), self._frame.T * scales[1:]])
        low, high = float(y.min()), float(y.max())
        return Setting(
            target,
            lenience=GRID_LENIENCE[target.first],
            moments=steps[pairs_for(len(slots), target.degree)].sum(axis=1),
            slopes=read_only(np.ascontiguousarray(slopes if target.deriv else slopes[:1])),
            axes=slots,
            scales=read_only(scales),
            is_short=np.array([False, *(not axis.is_long for axis in self._axes)]),
            middles=read_only(np.array([0, *(axis.middle for axis in self._axes)])),
            slack=self._slack,
            least_spread=self._least_spread,
            baseline=min(max(0.0, low), high),  # This is no farther from any y than 0 is.
            far_y=_FAR_Y * (high - low),
        )

    def fit(self, y: Floats, w: Floats, variance_weights: Floats) -> OutTable:
        """The results of `read_fits` at the served points."""
        setting, target, count = self._setting(y), self._target, self._point_u.shape[1]
        out = np.empty((target.outputs * len(setting.slopes), count))
        with Meter("fitting", len(self._zooms) * len(y) + count) as meter:
            baseline = setting.baseline if target.first == FIT else None
            grid, rows, order = self._grid(1.0, y, w, baseline, meter)
            cells = self._coarse_cells(rows)
            squared, variance_cells = grid, cells
            if target.last == VARIANCE:
                weights = variance_weights if is_present(variance_weights) else w
                squared, dealt, _ = self._grid(self._zooms[1], y, weights, None, meter)
                if is_present(variance_weights):
                    variance_cells = self._coarse_cells(dealt)
                del dealt  # Free its memory.
            problem = grid, squared, cells, variance_cells
            if not self._at_every_site:
                rows, order = self._deal(grid, self._point_u, ABSENT, ABSENT)

            def fit_span(span: slice) -> None:
                equations = new_equations(len(self._axes), target.degree)
                read_fits(*problem, rows[span], order[span], setting, equations, out)
                meter.advance(span.stop - span.start)

            run(fit_span, spans(count, TASK_ROWS))
        return out
