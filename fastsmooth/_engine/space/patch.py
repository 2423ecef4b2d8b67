"""One grid laid over some sites and points, along the axes that their x really has."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, OutTable, Table, compiled
from fastsmooth._engine.problem import ABSENT, EPS, FIT, VARIANCE, Target, read_only
from fastsmooth._engine.progress import Meter
from fastsmooth._engine.space.basis import THIN, new_equations, pairs_for
from fastsmooth._engine.space.grid import (
    AXES,
    ORDERS,
    Grid,
    new_grid,
)
from fastsmooth._engine.space.grid_fits import Setting, read_fits
from fastsmooth._engine.space.grid_noise import survey_cells
from fastsmooth._engine.space.grid_spread import TASK_ROWS, deal, fill_grid
from fastsmooth._engine.space.grid_tables import (
    NO_AXIS,
    SHORT,
    SHORT_BASIS,
    SPACING,
    TAPS,
    long_taps,
    short_taps,
)
from fastsmooth._engine.threads import STREAM_ROWS, run, spans
from fastsmooth._engine.vector_type import LANES
from fastsmooth._engine.wide import difference, plus, times

# Half the length of an axis that is left out, beside that of the longest or h: for a fit, which it
# changes by its square, and for a slope.
_FLAT = 3e-7, 1e-10
_LEAST_SLACK, _MOST_SLACK = 8e-9, 0.01
_WORTH_TURNING = 8  # times less volume
_SLOTS = [2], [0, 2], [0, 1, 2]  # the grid's axes that serve one, two and three of the data's
_FAR_Y = 1e-26  # the most that a site beyond two radii adds to a moment, over the least noise


@compiled
def _project(x: Table, origin: Floats, matrix: Table, start: int, stop: int, out: OutTable) -> None:
    """matrix·(x − origin), in 32 digits so that a thin axis has all of its own."""
    for i in range(start, stop):
        for axis in range(len(matrix)):
            value = 0j
            for j in range(len(origin)):
                if matrix[axis, j]:
                    value = plus(
                        value, times(difference(x[i, j], origin[j]), complex(matrix[axis, j], 0))
                    )
            out[axis, i] = value.real


def _projected(x: Table, origin: Floats, matrix: Table) -> OutTable:
    out = np.empty((len(matrix), len(x)))
    run(
        lambda span: _project(x, origin, matrix, span.start, span.stop, out),
        spans(len(x), STREAM_ROWS),
    )
    return out


def own_axes(u: Table) -> tuple[Table, int]:
    """For a sample in units of h: the columns or its principal axes as rows, and how many count."""
    frames = np.eye(u.shape[1]), np.linalg.eigh((u - u.mean(axis=0)).T @ (u - u.mean(axis=0)))[1].T
    lengths = [np.maximum(np.ptp(frame @ u.T, axis=1) / 2, _FLAT[0]) for frame in frames]
    turned = int(np.log(lengths[0] / lengths[1]).sum() > math.log(_WORTH_TURNING))
    return frames[turned], int(np.count_nonzero(lengths[turned] > _FLAT[0]))


class _Axis(NamedTuple):
    """Its sites lie within `half` of the middle, in units of h. Its grid covers low to high."""

    middle: float
    half: float
    low: float
    high: float

    @property
    def is_long(self) -> bool:
        return self.half > SHORT

    @property
    def scale(self) -> float:
        return 1.0 if self.is_long else SHORT_BASIS / self.half

    def cells(self, unit: float) -> int:
        return int((self.high - self.low) * (unit / SPACING)) + 1 if self.is_long else 1

    def cover(self, unit: float, half: float) -> tuple[float, float]:
        """Its low end and its cells per unit. A short axis has one cell, of this half length."""
        return (self.low, unit / SPACING) if self.is_long else (self.middle - half, 0.5 / half)


class Patch:
    """`served` marks the points that are near enough to every short or flat axis."""

    def __init__(self, x: Table, points: Table, h: Floats, frame: Table, target: Target) -> None:
        origin, matrix = x[len(x) // 2], read_only(np.ascontiguousarray(frame / h))
        sites = _projected(x, origin, matrix)
        read = sites if points is x else _projected(points, origin, matrix)
        low, high = sites.min(axis=1), sites.max(axis=1)
        middles, halves = low / 2 + high / 2, high / 2 - low / 2
        flat = _FLAT[target.deriv] * min(halves.max(), 1)
        self.served = np.ones(len(points), np.bool_)
        for own, middle, half in zip(read, middles, halves, strict=True):
            if not half > SHORT:
                self.served &= np.abs(own - middle) <= (SHORT if half > flat else 2 * flat)
        kept = np.argsort(-halves)[: np.count_nonzero(halves > flat)]
        self._sites, self._read = sites, read if self.served.all() else read[:, self.served].copy()
        if read is not sites and self.served.any():
            low, high = (
                np.minimum(low, self._read.min(axis=1)),
                np.maximum(high, self._read.max(axis=1)),
            )
        self._kept, self._axes = (
            kept,
            [*map(_Axis, middles[kept], halves[kept], low[kept], high[kept])],
        )
        self._frame, self._target = frame[kept], target
        self._slack = _LEAST_SLACK + 4 * EPS * math.hypot(
            *np.abs(origin / h) + math.hypot(*high - low)
        )
        thickness = math.hypot(*np.delete(halves, kept))
        self._least_spread = thickness / THIN if thickness > _LEAST_SLACK else 0.0

    @property
    def _units(self) -> tuple[float, ...]:
        """K is the Gaussian of u, and K² that of √2·u."""
        return (1.0, math.sqrt(2))[: 1 + (self._target.last == VARIANCE)]

    @property
    def nodes(self) -> float:
        """About how many it takes; infinite if no grid will do."""
        if not (0 < len(self._axes) <= AXES and self._slack < _MOST_SLACK):
            return math.inf
        return sum(
            math.prod(a.cells(unit) + TAPS + 3.0 for a in self._axes) for unit in self._units
        )

    def _by_slot(self, values: Iterable[Any], absent: Any) -> list[Any]:
        given = dict(zip(_SLOTS[len(self._axes) - 1], values, strict=True))
        return [given.get(slot, absent) for slot in range(AXES)]

    def _covers(self, unit: float, of_sites: bool) -> list[Floats]:
        covers = (axis.cover(unit, axis.half if of_sites else SHORT) for axis in self._axes)
        return [*map(read_only, np.array(self._by_slot(covers, (0.0, 0.0))).T.copy())]

    def _empty_grid(self, unit: float) -> Grid:
        cells = self._by_slot((axis.cells(unit) for axis in self._axes), 1)
        taps = (long_taps(unit) if a.is_long else short_taps(a.half, unit) for a in self._axes)
        return new_grid(cells, *self._covers(unit, of_sites=True), self._by_slot(taps, NO_AXIS))

    def _setting(self, y: Floats) -> Setting:
        target, count = self._target, len(self._axes)
        steps = np.array([0, *(LANES * ORDERS ** (AXES - 1 - slot) for slot in _SLOTS[count - 1])])
        moments = steps[pairs_for(count, target.degree)].sum(axis=1)
        scales = np.array([1, *(axis.scale for axis in self._axes)])
        slopes = np.column_stack([np.zeros(self._frame.shape[1]), self._frame.T * scales[1:]])
        slopes = np.ascontiguousarray(slopes if target.deriv else slopes[:1])
        # This level is no farther from any y than 0 is, so it costs no accuracy anywhere.
        low, high = float(y.min()), float(y.max())
        of_y = min(max(0.0, low), high), _FAR_Y * (high - low)
        return Setting(
            target,
            moments,
            read_only(slopes),
            np.array(_SLOTS[count - 1]),
            read_only(scales),
            read_only(np.array([0, *(math.nan if a.is_long else a.middle for a in self._axes)])),
            self._slack,
            self._least_spread,
            *of_y,
        )

    def fit(self, y: Floats, w: Floats) -> OutTable:
        """As `read_fits`, at the served points."""
        setting, target, count = self._setting(y), self._target, self._read.shape[1]
        sources, long = (
            np.array(self._by_slot(self._kept, -1)),
            self._by_slot((a.is_long for a in self._axes), False),
        )
        out, grids = np.empty((target.outputs * len(setting.slopes), count)), []
        with Meter("fitting", len(self._units) * len(y) + count) as meter:
            for unit in reversed(self._units):
                grid = self._empty_grid(unit)
                sites, order = deal(grid, self._sites, sources, y, w)
                level = setting.level if unit == 1 and target.first == FIT else math.nan
                lows, per_u = self._covers(unit, of_sites=False)
                grids.insert(
                    0,
                    grid._replace(
                        lows=lows, per_u=per_u, fields=fill_grid(grid, long, sites, level, meter)
                    ),
                )
            box = np.array(
                self._by_slot(((a.low, a.high) for a in self._axes), (0.0, 0.0))
            ).T.copy()
            cells = survey_cells(sites, box[0], box[1], target.degree, self._slack)
            if self._read is not self._sites:
                sites, order = deal(grid, self._read, sources, ABSENT, ABSENT)

            def fit_span(span: slice) -> None:
                equations = new_equations(len(self._axes), target.degree)
                read_fits(
                    grids[0], grids[-1], cells, sites[span], order[span], setting, equations, out
                )
                meter.advance(span.stop - span.start)

            run(fit_span, spans(count, TASK_ROWS))
        return out
