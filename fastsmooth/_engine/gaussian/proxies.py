"""Scores at many Gaussian bandwidths from one look at the rows.

Eight proxies, at a cell's Chebyshev nodes, share out its rows' w, w·y and w·y² so that sums of any
polynomial of degree 7 are unchanged. They are summed, solved for and scored in place of the rows,
at any bandwidth whose cells would be no narrower. For wider bandwidths, pairs of cells merge again
and again. The list of these ever coarser proxies is the *pyramid*.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.cells import (
    Cells,
    CellSums,
    cell_of,
    offset_in,
    open_cell,
    parts_of,
    sum_cells,
)
from fastsmooth._engine.gaussian.pieces import piece_at, solve_cells
from fastsmooth._engine.gaussian.tables import (
    CELL,
    CELL_NODES,
    CELL_SIZE,
    FROM_HALVES,
    FROM_POWERS,
    PANEL_CELLS,
    TOP_COEFFICIENT,
)
from fastsmooth._engine.problem import LEVERAGE, VARIANCE, Rows, Target, weight_of
from fastsmooth._engine.runtime.array_types import Flags, Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run
from fastsmooth._engine.runtime.simd import (
    accumulate,
    every,
    fused,
    greatest,
    item,
    load,
    load_broadcast,
    load_part,
    magnitude,
    powers,
    prefetch,
    put,
    scratch,
    splat,
    store,
    store_indices,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.power_sums import TERMS, quartet, term_at
from fastsmooth._engine.solving.tally import (
    LANES_SIZE,
    PRESS,
    TALLY_SIZE,
    add_lanes,
    add_to_lanes,
    clear_lanes,
)
from fastsmooth._engine.tolerances import (
    CELL_RESIDUAL_ROUNDING,
    EPS,
    H_ROUNDING,
    HIGH_LEVERAGE,
    SCORE_ERROR_LIMIT,
)

# A cell's shares are a vector each of w, w·y and w·y², with y taken from the cell's baseline.
_W, _WY, _WYY, _SIZE = (k * LANES for k in range(4))
_BLOCK = 64  # The cells of this many rows are found together.
_PAD = PANEL_CELLS + 1  # A bandwidth's cells get this many empty ones at each end, to go unsolved.


class Proxies(NamedTuple):
    """One tier of the pyramid, whose cell c covers `merged` of the `cells` from c·merged on.

    An empty cell's baseline is NaN. `weighted` says whether the rows had weights.
    """

    shares: OutFloats
    baselines: OutFloats
    cells: Cells
    merged: int
    weighted: bool

    @property
    def least_h(self) -> float:
        """The bandwidth whose cells are as wide as these."""
        return self.merged / (self.cells.per_x * CELL)


def _total_weight(proxies: Proxies) -> float:
    shares = proxies.shares.reshape(-1, _SIZE)[:, _W:_WY]
    return float(shares.sum(where=~np.isnan(proxies.baselines)[:, None]))


@compiled
def _sum_squares(rows: Rows, cells: Cells, baselines: Floats, squares: OutFloats) -> None:
    """Add Σ w (y − baseline)² t^k to each cell. Cell 0 takes the unusable rows."""
    numbers, ts = scratch(_BLOCK, np.int64), scratch(_BLOCK, np.float64)
    for start in range(0, len(rows.x), _BLOCK):
        stop = min(start + _BLOCK, len(rows.x))
        for i in range(start, stop, LANES):
            prefetch(rows.x, i + 4 * _BLOCK)
            prefetch(rows.y, i + 4 * _BLOCK)
            x, y = load_part(rows.x, i, stop, 0.0), load_part(rows.y, i, stop, 0.0)
            w = load_part(rows.w, i, stop, 0.0) if is_present(rows.w) else splat(1.0)
            cell = where(0.0 * y < w, cell_of(x, cells), 0.0)
            store_indices(numbers, i - start, cell)
            store(ts, i - start, offset_in(x, cell, cells))
        for i in range(start, stop):
            number = item(numbers, i - start)
            square = (item(rows.y, i) - item(baselines, number)) ** 2 * weight_of(rows, i)
            accumulate(squares, number * LANES, square * powers(item(ts, i - start)))


@compiled
def _from_powers(sums: Floats, squares: Floats, baselines: Floats, shares: OutFloats) -> None:
    """Set each occupied cell's shares from its power sums of w, w·y and w·y²."""
    for cell in range(len(baselines)):
        if not math.isnan(item(baselines, cell)):
            w = wy = wyy = splat(0.0)
            for k in range(LANES):
                share, at = load(FROM_POWERS, k * LANES), cell * CELL_SIZE + term_at(k)
                w += item(sums, at) * share
                wy += item(sums, at + TERMS) * share
                wyy += item(squares, cell * LANES + k) * share
            store(shares, cell * _SIZE + _W, w)
            store(shares, cell * _SIZE + _WY, wy)
            store(shares, cell * _SIZE + _WYY, wyy)


def condense(rows: Rows, cells: Cells, one_thread: bool = False) -> Proxies:
    """Return the proxies of the usable rows that lie within the cells."""
    sums, baselines, _ = sum_cells(rows, cells, one_thread)

    def sum_part(span: slice) -> OutFloats:
        squares = np.zeros(cells.size * LANES)
        _sum_squares(rows.part(span), cells, baselines, squares)
        return squares

    squares, *others = run(sum_part, parts_of(len(rows.x), cells, one_thread))
    for other in others:
        squares[LANES:] += other[LANES:]
    shares = np.empty(cells.size * _SIZE)
    _from_powers(sums, squares, baselines, shares)
    return Proxies(shares, baselines, cells, 1, is_present(rows.w))


@compiled
def _add_proxies(other: Proxies, shares: OutFloats, baselines: OutFloats) -> None:
    """Add the other's shares to `shares`, after moving them to the same baselines."""
    for cell in range(len(baselines)):
        at = cell * _SIZE
        baseline, given = item(other.baselines, cell), other.shares[at:]
        if math.isnan(baseline):
            continue
        if math.isnan(item(baselines, cell)):
            put(baselines, cell, baseline)
            for part in range(at, at + _SIZE, LANES):
                store(shares, part, 0.0)
        shift = baseline - item(baselines, cell)
        raised = load(given, _WY) + shift * load(given, _W)
        accumulate(shares, at + _W, load(given, _W))
        accumulate(shares, at + _WY, raised)
        accumulate(shares, at + _WYY, load(given, _WYY) + shift * (load(given, _WY) + raised))


def merged_proxies(first: Proxies, second: Proxies) -> Proxies:
    """Return the proxies of the rows of both, which must be over the same cells."""
    shares, baselines = first.shares.copy(), first.baselines.copy()
    _add_proxies(second, shares, baselines)
    return first._replace(shares=shares, baselines=baselines)


@compiled
def _merge_pairs(halves: Proxies, shares: OutFloats, baselines: OutFloats) -> None:
    """Set the next tier, in which each cell takes over the proxies of two halves."""
    for cell in range(len(baselines)):
        baseline, w = math.nan, splat(0.0)
        wy = wyy = w
        for half in range(2 * cell, min(2 * cell + 2, len(halves.baselines))):
            if math.isnan(item(halves.baselines, half)):
                continue
            baseline = item(halves.baselines, half) if math.isnan(baseline) else baseline
            shift, given = item(halves.baselines, half) - baseline, halves.shares[half * _SIZE :]
            for k in range(LANES):
                share = load(FROM_HALVES, (half % 2 * LANES + k) * LANES)
                raised = item(given, _WY + k) + shift * item(given, _W + k)
                w += item(given, _W + k) * share
                wy += raised * share
                wyy += (item(given, _WYY + k) + shift * (item(given, _WY + k) + raised)) * share
        put(baselines, cell, baseline)
        if not math.isnan(baseline):
            store(shares, cell * _SIZE + _W, w)
            store(shares, cell * _SIZE + _WY, wy)
            store(shares, cell * _SIZE + _WYY, wyy)


def tier_for(pyramid: list[Proxies], h: float) -> Proxies | None:
    """Return the coarsest tier that serves h, if any. The pyramid grows as far as is needed."""
    while pyramid and 2 * (top := pyramid[-1]).least_h <= h and len(top.baselines) > 1:
        size = (len(top.baselines) + 1) // 2
        shares, baselines = np.empty(size * _SIZE), np.empty(size)
        _merge_pairs(top, shares, baselines)
        pyramid.append(top._replace(shares=shares, baselines=baselines, merged=2 * top.merged))
    return next((tier for tier in reversed(pyramid) if tier.least_h <= h * H_ROUNDING), None)


@inlined
def _places(cell: int, ratio: float) -> tuple[int, Vector]:
    """Return the bandwidth's cell in which a cell of proxies starts, and each proxy's t there.

    `ratio` is the proxies' cell width over the bandwidth's. A t over ½ lies in the next cell.
    """
    wide = int(cell * ratio + 0.5)
    return wide + _PAD, fused(cell + 0.5, ratio, -wide) + ratio * load(CELL_NODES, 0)


@compiled
def _bin_proxies(proxies: Proxies, ratio: float, sums: OutFloats, baselines: OutFloats) -> None:
    """Add the proxies, as if they were rows, to the power sums of the bandwidth's cells."""
    ts = scratch(LANES, np.float64)
    for cell in range(len(proxies.baselines)):
        baseline, shares = item(proxies.baselines, cell), proxies.shares[cell * _SIZE :]
        if math.isnan(baseline):
            continue
        first, places = _places(cell, ratio)
        store(ts, 0, places)
        split = int(total(where(places <= 0.5, 1.0, 0.0)))
        # The proxies before the split go to the first cell (step 0), and the rest to the next.
        for step in range(split == 0, 1 + (split < LANES)):
            shift = baseline - open_cell(first + step, baseline, sums, baselines)
            low = high = splat(0.0)
            for k in range(split * step, LANES if step else split):
                t, w = item(ts, k) - step, item(shares, _W + k)
                terms = quartet(t, w, item(shares, _WY + k) + shift * w)
                low += terms
                high += terms * ((t * t) * (t * t))
            accumulate(sums, (first + step) * CELL_SIZE, low)
            accumulate(sums, (first + step) * CELL_SIZE + LANES, high)


@inlined
def _output(pieces: Floats, at: int, stride: int, t: Vector) -> Vector:
    """Evaluate the piece at `at`, or the next cell's piece where t is past its end."""
    here = piece_at(load_broadcast(pieces, at), t)
    return where(t <= 0.5, here, piece_at(load_broadcast(pieces, at + stride), t - 1))


@inlined
def _square_error(shares: Floats, baseline: float, fit: Vector, inflation: Vector) -> float:
    """Estimate the error in a cell's Σ w r²·inflation, where the inflation is 1/(1 − S)².

    It is the top Chebyshev term of the summand's size across the cell, plus rounding as the terms
    of r² cancel. Whatever the rounding of the baseline adds to that top term is excused.
    """
    weight, spread = total(load(shares, _W)), total(load(shares, _WYY))
    size = inflation * (weight * fit * fit + spread)
    top = abs(total(load(TOP_COEFFICIENT, 0) * size))
    excused = 8 * EPS * abs(baseline) * weight * greatest(magnitude(fit * inflation))
    return float(max(top - excused, 0.0) + CELL_RESIDUAL_ROUNDING * greatest(size))


@compiled
def _tally_proxies(
    proxies: Proxies, ratio: float, pieces: Floats, outputs: int, tally: OutFloats, unscored: Flags
) -> float:
    """Tally the cells that are not yet `unscored`, and flag those that cannot be trusted.

    Return the weight of the flagged cells that did have a fit.
    """
    lanes, stride, declined = scratch(LANES_SIZE, np.float64), outputs * LANES, 0.0
    clear_lanes(lanes)
    for cell in range(len(proxies.baselines)):
        baseline, shares = item(proxies.baselines, cell), proxies.shares[cell * _SIZE :]
        if math.isnan(baseline) or unscored[cell]:
            continue
        first, t = _places(cell, ratio)
        fit, variance = _output(pieces, first * stride, stride, t) - baseline, splat(0.0)
        unit = _output(pieces, first * stride + LEVERAGE * LANES, stride, t)
        if outputs > VARIANCE:
            variance = _output(pieces, first * stride + VARIANCE * LANES, stride, t)
        w, leverage = load(shares, _W), splat(0.0) if proxies.weighted else unit
        square = load(shares, _WYY) - fit * (2 * load(shares, _WY) - fit * w)
        inflation = 1 / ((1 - leverage) * (1 - leverage))
        error = _square_error(shares, baseline, fit, inflation)
        if every(leverage <= HIGH_LEVERAGE) and error <= SCORE_ERROR_LIMIT * total(square):
            add_to_lanes(lanes, w, square, leverage, unit, variance)
        else:
            unscored[cell] = True
            declined += 0.0 if math.isnan(error) else total(w)
    add_lanes(lanes, tally)
    return declined


class Tallied(NamedTuple):
    """The tally of the cells that their proxies could score."""

    tally: OutFloats
    unscored: Flags  # The tally lacks the rows of these cells.
    declined: float  # This share of the weight was solved, but its squares were not trusted.


def tally_proxies(proxies: Proxies, h: float, target: Target, ends: int = 0) -> Tallied:
    """Score the proxies at an h of at least `least_h`, but for `ends` cells at each end."""
    ratio = proxies.least_h / h
    size = math.ceil((len(proxies.baselines) * ratio + 2 * _PAD + 2) / PANEL_CELLS) * PANEL_CELLS
    sums, baselines = np.empty(size * CELL_SIZE), np.full(size, math.nan)
    _bin_proxies(proxies, ratio, sums, baselines)
    pieces = solve_cells(CellSums(sums, baselines, 0), 1 / (CELL * h), target)
    tally, unscored = np.zeros(TALLY_SIZE), np.ones(len(proxies.baselines), np.bool_)
    unscored[ends : max(len(unscored) - ends, 0)] = False
    declined = _tally_proxies(proxies, ratio, pieces, target.outputs, tally, unscored)
    if proxies.weighted:  # Leverage then varies from row to row within a cell.
        tally[PRESS] = math.nan
    return Tallied(tally, unscored, declined / _total_weight(proxies) if declined else 0.0)
