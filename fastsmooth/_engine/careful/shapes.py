"""The shape of a local polynomial's weights ℓ, without listing them.

ℓ_i is w_i·f(X_i) for a smooth f, so sums of its powers can be taken over the proxies of trees whose
weights are powers of w.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.careful.cover import Cover, Reach, with_covers
from fastsmooth._engine.careful.lagrange_sums import SPACE_SIZE, Expansion, equivalent_kernel
from fastsmooth._engine.careful.smoother_rows import solve_row
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.ordering.tree import PLACES, PROXIES, Source, half_width, node_at
from fastsmooth._engine.problem import ABSENT, Target, Widths, Window, load_weights, window_at
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    item,
    larger,
    load,
    load_part,
    magnitude,
    scratch,
    smaller,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import tables_about_edge
from fastsmooth._engine.solving.solver import COEFFICIENTS_SIZE
from fastsmooth._engine.windows.edges import NO_ROW, own_edges, supported_degree

# The results: Σ ℓ⁴/(Σ ℓ²)², and the cosine of the angle between ℓ and that of the point before.
INVERSE_DF, COSINE = range(2)

_SQUARES, _FOURTHS, _PRODUCTS, _SUMS_SIZE = range(0, 4 * LANES, LANES)
_SPACES_SIZE, _BOTH_COEFFICIENTS = 2 * SPACE_SIZE, 2 * COEFFICIENTS_SIZE
_LEAST_POINTS, _MOST_POINTS = 1 << 6, 1 << 11  # in a task; a point takes 0.3 to 10 µs


class _Row(NamedTuple):
    """f is `scale` times the equivalent kernel from x = low to high, and 0 elsewhere."""

    sums: Expansion
    c: OutFloats
    scale: float
    low: float
    high: float


@inlined
def _f(row: _Row, x: Vector) -> Vector:
    inside = smaller(larger(x, row.low), row.high)
    value = row.scale * equivalent_kernel(row.sums, inside, row.c)
    return where(magnitude(inside - x) <= 0.0, value, 0.0)


@helper
def _add(row: _Row, before: _Row, x: Vector, w2: Vector, w4: Vector, sums: OutFloats) -> None:
    f = _f(row, x)
    accumulate(sums, _SQUARES, w2 * f * f)
    accumulate(sums, _FOURTHS, w4 * (f * f) * (f * f))
    if before.scale:
        accumulate(sums, _PRODUCTS, w2 * f * _f(before, x))


@inlined
def _add_cover(
    row: _Row, before: _Row, powers: Source, cover: Cover, rows: int, sums: OutFloats
) -> None:
    """`powers` has the weights w², and then w⁴. With no tree, a node's own rows are summed."""
    x, i = powers.sites.x, 0
    while rows:
        start, size, i = item(cover.starts, i), item(cover.sizes, i), i + 1
        if size > 1 and is_present(powers.tree):
            at, width = node_at(start, size), 2 * half_width(x, start, size)
            for k in range(0, PROXIES, LANES):
                w2, w4 = load(powers.tree, at + k), load(powers.squared_tree, at + k)
                _add(row, before, item(x, start) + load(PLACES, k) * width, w2, w4, sums)
        else:
            while size < rows and item(cover.starts, i) == start + size and cover.sizes[i] == 1:
                size, i = size + 1, i + 1
            stop = start + size
            for k in range(start, stop, LANES):
                w2 = load_weights(powers.sites, k, stop)
                w4 = load_weights(powers.squared_sites, k, stop)
                _add(row, before, load_part(x, k, stop, row.low), w2, w4, sums)
        rows -= size


@compiled
def _set_shapes_from(
    source: Source,
    powers: Source,
    points: Floats,
    widths: Widths,
    edges: IndexTable,
    window: Window,
    tables: Floats,
    target: Target,
    cosines: bool,
    out: OutTable,
    first: int,
    end: int,
    cover: Cover,
) -> int:
    spaces, cs = scratch(_SPACES_SIZE, np.float64), scratch(_BOTH_COEFFICIENTS, np.float64)
    x, sums, last_norm = source.sites.x, scratch(_SUMS_SIZE, np.float64), math.nan
    none = before = _Row(Expansion(0.0, 0, 0, False, window, tables, spaces), cs, 0.0, 0.0, 0.0)
    for q in range(max(first - 1, 0), end):
        start, kink, stop = edges[0, q + 1], edges[1, q + 1], edges[2, q + 1]
        degree = supported_degree(x, start, stop, NO_ROW, target.degree)
        if degree < target.deriv:
            before, last_norm = none, math.nan
            continue
        space, c = spaces[q % 2 * SPACE_SIZE :], cs[q % 2 * COEFFICIENTS_SIZE :]
        own = Expansion(points[q], degree, 0, False, window_at(window, widths, q), tables, space)
        size = solve_row(source, Reach(start, kink, kink, stop), own, target, cover, c)
        if size < 0:
            return max(q, first)
        row = _Row(own, c, 1 / math.sqrt(size), item(x, start), item(x, stop - 1))
        for at in range(0, _SUMS_SIZE, LANES):
            store(sums, at, 0.0)
        _add_cover(row, before if cosines else none, powers, cover, stop - start, sums)
        square = total(load(sums, _SQUARES))
        if q >= first:
            out[INVERSE_DF, q] = total(load(sums, _FOURTHS)) / square / square
            out[COSINE, q] = total(load(sums, _PRODUCTS)) / (math.sqrt(square) * last_norm)
        before, last_norm = row, math.sqrt(square)
    return end


class Shapes:
    """Of ℓ on these sites, or of ℓ_i·√Var y_i if they have a twin.

    The first are estimates, to a few digits. The second have exact cosines, which cost O(window).
    """

    def __init__(self, sites: Sites, window: Window, target: Target) -> None:
        self._sites, self._window, self._target = sites, window, target
        self._squares = self._fourths = sites.squared
        if len(w := sites.members.w) and not sites.variance_sites:
            self._squares, self._fourths = (
                sites.with_variance_weights(w**k).squared for k in (2, 4)
            )

    def _powers(self, longest: int) -> Source:
        if self._sites.variance_sites:
            return Source(self._squares.rows, ABSENT, self._fourths.rows, ABSENT)
        squares, fourths = self._squares.source_for(longest), self._fourths.source_for(longest)
        return Source(squares.sites, squares.tree, fourths.sites, fourths.tree)

    def at(self, points: Floats, widths: Widths, cosines: bool) -> OutTable:
        """At sorted points, with NaN where the fit is. The cosines may be left at 0."""
        window, out = self._window, np.full((2, len(points)), math.nan)
        edges, longest = own_edges(self._sites.rows.x, points, widths.h, window)
        tables = tables_about_edge(window.inner, window.outer)
        sources = self._sites.source_for(longest), self._powers(longest)
        problem = *sources, points, widths, edges, window, tables, self._target, cosines, out

        def set_span(span: slice) -> None:
            first: int = span.start

            def work(done: int, cover: Cover) -> int:
                return _set_shapes_from(*problem, first + done, span.stop, cover) - first

            with_covers(work, span.stop - span.start)

        run(set_span, spans(len(points), min(max(len(points) // 8, _LEAST_POINTS), _MOST_POINTS)))
        return out
