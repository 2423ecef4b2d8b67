"""Pieces for crowded points that the cells cannot serve, as in a cluster or with a varying h.

The answer is analytic in x, so it is solved at the sixteen nodes of a panel and interpolated by six
pieces, as in `transform`. Here the panels are uneven. They start as wide as the cells' panels, and
each is halved until its pieces follow the answer. A sample of the points shows where they are worth
having, and draws each panel in around its points.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.arrays.chebyshev import barycentric_weights
from fastsmooth._engine.arrays.intervals import (
    BLOCK,
    Intervals,
    intervals_to,
    locate_block,
    slots_for,
)
from fastsmooth._engine.gaussian.pieces import piece_at
from fastsmooth._engine.gaussian.tables import (
    CELL,
    NODES,
    PANEL_CELLS,
    PANEL_NODES,
    PIECES,
    ROUGHNESS,
)
from fastsmooth._engine.problem import FIT, GAUSSIAN_RADIUS, VARIANCE, Rows, Target, read_only
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable, Table
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, stream_spans
from fastsmooth._engine.runtime.simd import (
    item,
    larger,
    load,
    load_indexed_columns,
    load_part,
    magnitude,
    nearest,
    prefetch,
    put,
    scratch,
    smaller,
    store,
    store_indices,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import (
    EPS,
    LENIENCE_FOR_SCORES,
    NEGLIGIBLE_JITTER,
    PANEL_BANDWIDTH_LIMIT,
    PANEL_LIMIT,
    ROUNDING_OF_Y,
)

_WIDEST = PANEL_CELLS * CELL  # in units of h
_MOST_HALVINGS = 8
_END_GAPS = 6  # The end panels reach out by this many gaps, and at most h over this.
_NARROWEST = 2**12 * EPS  # A panel with a width spans this share of |x|, so that its nodes differ.
_PLACES = PANEL_NODES / _WIDEST  # The nodes lie this share of the width from the centre.
_MIDDLE = (PANEL_CELLS - 1) / 2  # A panel's centre lies this many cells from that of its first.
_BLUR = 0.05  # No point of a panel is farther than this share of its width from a node.
_HALVES = 0.5 ** np.arange(LANES)

# It returns a row of each output at sorted nodes, given each one's bandwidth and blur. The blur is
# how far the edges move between a node and any point that it stands for.
type SolveNodes = Callable[[Floats, Floats, Floats], OutTable]


class Panels(NamedTuple):
    """Interval 2k + 1 is panel k, and the others are the gaps, whose pieces are NaN.

    A point lies (x − centres)·per_x pieces from its panel's centre. The pieces have the axes
    [interval, cell, output, power], where a last output is the bandwidth.
    """

    intervals: Intervals
    centres: Floats
    per_x: Floats
    pieces: Floats


def _first_panels(sample: Floats, bandwidths: Floats) -> tuple[Floats, Floats]:
    """Return the ends of adjacent panels of about the greatest width, with none across a gap."""
    steps = np.diff(sample) / (_WIDEST * np.minimum(bandwidths[:-1], bandwidths[1:]))
    is_gap = ~(steps < 0.5)
    numbers = np.floor(np.append(0.0, np.where(is_gap, 1.0, steps).cumsum()))
    cuts = np.flatnonzero(np.diff(numbers))
    highs = np.where(is_gap[cuts], sample[cuts], np.nextafter(sample[cuts + 1], -math.inf))
    # Other points lie a little beyond each end of the sample.
    inner = sample[[min(_END_GAPS, len(sample) - 1), -min(_END_GAPS + 1, len(sample))]]
    below, above = np.fmin(np.abs(inner - sample[[0, -1]]), bandwidths[[0, -1]] / _END_GAPS)
    return np.append(sample[0] - below, sample[cuts + 1]), np.append(highs, sample[-1] + above)


def _drawn_in(sample: Floats, lows: Floats, highs: Floats, least: int) -> tuple[Floats, Floats]:
    """Keep the panels with that many sampled points, and shrink any that they fill in part."""
    starts, stops = sample.searchsorted(lows), sample.searchsorted(highs, "right")
    kept = stops - starts >= least
    first, last = sample[starts[kept]], sample[stops[kept] - 1]
    margin = last - first  # Other points may lie a little beyond those of the sample.
    return np.maximum(lows[kept], first - margin), np.minimum(highs[kept], last + margin)


def _at_exact_places(values: Any, jitter: Table) -> Any:
    """Return the values at the nodes before rounding, by Lagrange's formula on the rounded ones."""
    places, is_own = _PLACES + jitter, np.eye(NODES, dtype=bool)
    weights = barycentric_weights(places)
    offsets = np.where(is_own, 1, _PLACES[:, None] - places[:, None])
    shares = np.where(is_own, 1, -jitter[..., None] / offsets)
    return np.einsum("pmn,opn->opm", shares, values * weights) * offsets.prod(axis=-1)


def _pieces_of(values: OutTable, jitter: Table) -> tuple[Any, Any]:
    """Return the pieces and their errors, from values with the axes [output, panel, node].

    Each node was rounded to a float, which moved it by the `jitter` times the panel's width.
    """
    first = values[..., :1]
    values = values - first
    if (is_moved := np.abs(jitter).max(axis=-1) > NEGLIGIBLE_JITTER).any():
        values[:, is_moved] = _at_exact_places(values[:, is_moved], jitter[is_moved])
    pieces = np.einsum("opn,nck->opck", values, PIECES)
    pieces[..., 0] += first
    return pieces, np.abs(np.einsum("opn,nk->opk", values, ROUGHNESS)).sum(axis=-1)


def _allowed_errors(
    pieces: Any, centres: Floats, h: Floats, target: Target, guide: Rows | None
) -> OutTable:
    """Return the error that each output may have in each panel, and then that of the bandwidth."""
    # A piece stays within `spread` of its value at its centre.
    middles = np.abs(pieces[..., 0])
    spread = np.einsum("opck,k->opc", np.abs(pieces[..., 1:]), _HALVES[1:])
    allowed = np.maximum(middles - spread, 0).min(axis=-1) * PANEL_LIMIT
    allowed[-1] *= PANEL_BANDWIDTH_LIMIT / PANEL_LIMIT
    if target.last == VARIANCE:
        allowed[-2] *= LENIENCE_FOR_SCORES
    if target.first == FIT and guide is None:
        allowed[FIT] = np.maximum(allowed[FIT], PANEL_LIMIT * (target.unit / h) ** target.deriv)
    elif target.first == FIT and guide:
        # The y of a few of the guide's rows show at least part of the range of y in the window.
        starts, stops = guide.x.searchsorted(centres + np.outer([-1, 1], GAUSSIAN_RADIUS * h))
        y = guide.y.take(
            (starts + np.outer(_PLACES / 2 + 0.5, stops - starts)).astype(int), mode="clip"
        )
        of_y = PANEL_LIMIT * np.ptp(y, axis=0) + ROUNDING_OF_Y * np.abs(y).max(axis=0)
        of_y *= (starts < stops) * (target.unit / h) ** target.deriv
        allowed[FIT] = np.maximum(allowed[FIT], of_y) if target.deriv else of_y
    return np.asarray(allowed)


def _joined(lows: Floats, highs: Floats, pieces: Any, points: int) -> Panels:
    """Lay out trusted panels, given in any order, with a gap on each side of each."""
    order = lows.argsort()
    lows, highs, widths = lows[order], highs[order], (highs - lows)[order]
    uppers = np.append(np.column_stack([np.nextafter(lows, -math.inf), highs]), math.inf)
    centres, per_x = np.zeros((2, len(uppers)))
    centres[1::2], per_x[1::2] = lows / 2 + highs / 2, np.where(widths > 0, PANEL_CELLS / widths, 0)
    table = np.full((len(uppers), PANEL_CELLS, len(pieces), LANES), math.nan)
    table[1::2] = pieces[:, order].transpose(1, 2, 0, 3)
    intervals = intervals_to(uppers, slots_for(len(uppers), points))
    return Panels(intervals, *map(read_only, (centres, per_x, table.ravel())))


def fit_panels(
    sample: Floats,
    least: int,
    points: int,
    h_at: Callable[[Floats], Floats],
    breaks: Floats,
    solve_nodes: SolveNodes,
    target: Target,
    guide: Rows | None,
) -> Panels | None:
    """Return trusted panels wherever the sorted sample has `least` points to each, if anywhere.

    `h_at` gives NaN where there is no bandwidth. Any `breaks` in its smoothness are about a panel
    apart. `guide` is a sorted sample of the rows, or None if the fit is a link, whose unit is 1.
    """
    found = []
    with np.errstate(all="ignore"):
        if is_present(breaks):
            lows = np.append(min(sample[0], breaks[0]), np.nextafter(breaks, math.inf))
            highs = np.append(breaks, max(sample[-1], breaks[-1]))
        else:
            lows, highs = _first_panels(sample, h_at(sample))
        for _ in range(_MOST_HALVINGS):
            lows, highs = _drawn_in(sample, lows, highs, least)
            if not len(lows):
                break
            centres, widths = (lows / 2 + highs / 2)[:, None], (highs - lows)[:, None]
            nodes = centres + widths * _PLACES
            jitter = np.where(widths > 0, (nodes - centres) / widths - _PLACES, 0.0)
            h = h_at(nodes.ravel()).reshape(nodes.shape)
            blurs = _BLUR * (widths + GAUSSIAN_RADIUS * np.ptp(h, axis=1, keepdims=True))
            is_resolved = (widths == 0) | (widths > _NARROWEST * np.abs(centres) + 1e-290)
            order = np.flatnonzero((is_resolved & (blurs < h)).ravel())
            order = order[nodes.ravel()[order].argsort()]
            values = np.full((target.outputs + 1, nodes.size), math.nan)
            values[-1] = h.ravel()
            if len(order):
                asked = nodes.ravel()[order], h.ravel()[order], blurs.ravel()[order // NODES]
                values[:-1, order] = solve_nodes(*asked)
            values = values.reshape(-1, *nodes.shape)
            pieces, errors = _pieces_of(values, jitter)
            allowed = _allowed_errors(pieces, centres[:, 0], h[:, 0], target, guide)
            is_trusted = ((errors <= allowed) & (allowed < math.inf)).all(axis=0)
            found.append((lows[is_trusted], highs[is_trusted], pieces[:, is_trusted]))
            # Halving is no use where every node was doubted.
            split = ~is_trusted & (widths[:, 0] > 0) & ~np.isnan(values[0]).all(axis=1)
            middles = centres[split, 0]
            lows = np.append(lows[split], np.nextafter(middles, math.inf))
            highs = np.append(middles, highs[split])
        if not any(len(lows) for lows, _, _ in found):
            return None
        all_lows, all_highs, all_pieces = zip(*found, strict=True)
        return _joined(
            np.concatenate(all_lows), np.concatenate(all_highs), np.hstack(all_pieces), points
        )


@compiled
def _evaluate_panels(
    panels: Panels, points: Floats, bandwidths: Floats, outputs: int, values: OutFloats, stride: int
) -> None:
    found, at, ts = scratch(BLOCK, np.int32), scratch(BLOCK, np.int64), scratch(BLOCK, np.float64)
    size_of_cell, firsts = (outputs + 1) * LANES, scratch(BLOCK, np.float64)
    for start in range(0, len(points), BLOCK):
        size = min(BLOCK, len(points) - start)
        locate_block(panels.intervals, points[start : start + size], found)
        for i in range(size):
            k = item(found, i)
            put(firsts, i, k)
            put(ts, i, (item(points, start + i) - item(panels.centres, k)) * item(panels.per_x, k))
        for i in range(0, size, LANES):
            prefetch(values, start + i + BLOCK)
            place = load_part(ts, i, size, 0.0)
            cell = smaller(larger(nearest(place + _MIDDLE), 0.0), PANEL_CELLS - 1)
            store(ts, i, place - (cell - _MIDDLE))
            store_indices(
                at, i, (load_part(firsts, i, size, 0.0) * PANEL_CELLS + cell) * size_of_cell
            )
        if is_present(bandwidths):  # A point's own h must be the one that its piece assumes.
            given, pieces = bandwidths[start:], panels.pieces[outputs * LANES :]
            for i in range(0, size, LANES):
                prefetch(given, i + BLOCK)
                t, h = load(ts, i), load_part(given, i, size, 1.0)
                error = magnitude(h - piece_at(load_indexed_columns(pieces, at, i), t))
                store(ts, i, where(error <= 2 * PANEL_BANDWIDTH_LIMIT * h, t, math.nan))
        for output in range(outputs):
            row, pieces = values[output * stride + start :], panels.pieces[output * LANES :]
            for i in range(0, size, LANES):
                value = piece_at(load_indexed_columns(pieces, at, i), load(ts, i))
                known = load_part(row, i, size, 0.0)
                store_part(row, i, size, where(known <= math.inf, known, value))


def evaluate_panels(panels: Panels, points: Floats, bandwidths: Floats, table: OutTable) -> None:
    """Replace the table's NaNs at the points in a panel. A varying h gives `bandwidths`."""
    values, (outputs, m) = table.ravel(), table.shape

    def evaluate_span(span: slice) -> None:
        _evaluate_panels(panels, points[span], bandwidths[span], outputs, values[span.start :], m)

    run(evaluate_span, stream_spans(m))
