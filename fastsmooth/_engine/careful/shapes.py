"""The shape of a local polynomial's weights ℓ, found without listing them.

The degrees of freedom need Σ ℓ⁴/(Σ ℓ²)², and the tube formula needs the angle between the ℓ of
neighbouring points. ℓ_i is w_i·f(X_i) for a smooth profile f, so Σ ℓ² and Σ ℓ⁴ can be taken over
the proxies of trees whose weights are w² and w⁴.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.careful.cover import Cover, WindowRows, with_covers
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
from fastsmooth._engine.windows.edges import NO_ROW, supported_degree, variable_edges

# The rows of the results: Σ ℓ⁴/(Σ ℓ²)², and the cosine between ℓ and that of the point before.
INVERSE_DF, COSINE = range(2)

# The partial sums of ℓ², of ℓ⁴, and of ℓ times that of the point before take a vector each.
_SQUARES, _FOURTHS, _PRODUCTS, _SUMS_SIZE = range(0, 4 * LANES, LANES)
_SPACES_SIZE, _BOTH_COEFFICIENTS_SIZE = 2 * SPACE_SIZE, 2 * COEFFICIENTS_SIZE
_LEAST_POINTS, _MOST_POINTS = 1 << 6, 1 << 11  # in a task, at 0.3 to 10 µs for each


class _Profile(NamedTuple):
    """One point's f: `scale` times its equivalent kernel for x in [low, high], and 0 elsewhere.

    The scale cancels in the results, and only keeps f⁴ in range.
    """

    sums: Expansion
    c: OutFloats
    scale: float
    low: float
    high: float


@inlined
def _f_at(profile: _Profile, x: Vector) -> Vector:
    inside = smaller(larger(x, profile.low), profile.high)
    value = profile.scale * equivalent_kernel(profile.sums, inside, profile.c)
    return where(magnitude(inside - x) <= 0.0, value, 0.0)


@helper
def _add(
    profile: _Profile, before: _Profile, x: Vector, w2: Vector, w4: Vector, sums: OutFloats
) -> None:
    """Add the terms of eight rows or proxies at x, whose w² and w⁴ are given."""
    f = _f_at(profile, x)
    accumulate(sums, _SQUARES, w2 * f * f)
    accumulate(sums, _FOURTHS, w4 * (f * f) * (f * f))
    if before.scale:  # Otherwise its f is 0 everywhere.
        accumulate(sums, _PRODUCTS, w2 * f * _f_at(before, x))


@inlined
def _add_cover(
    profile: _Profile, before: _Profile, powers: Source, cover: Cover, rows: int, sums: OutFloats
) -> None:
    """Add the terms of the cover's items, which hold that many `rows` in all.

    `powers` has the weights w² and, as its variance weights, w⁴. If it has no tree, a node is
    summed row by row.
    """
    x, i = powers.sites.x, 0
    while rows:
        start, size, i = item(cover.starts, i), item(cover.sizes, i), i + 1
        if size > 1 and is_present(powers.tree):
            at, width = node_at(start, size), 2 * half_width(x, start, size)
            for k in range(0, PROXIES, LANES):
                w2, w4 = load(powers.tree, at + k), load(powers.squared_tree, at + k)
                _add(profile, before, item(x, start) + load(PLACES, k) * width, w2, w4, sums)
        else:  # Join the single rows that follow, to fill the vectors.
            while size < rows and item(cover.starts, i) == start + size and cover.sizes[i] == 1:
                size, i = size + 1, i + 1
            stop = start + size
            for k in range(start, stop, LANES):
                w2 = load_weights(powers.sites, k, stop)
                w4 = load_weights(powers.squared_sites, k, stop)
                _add(profile, before, load_part(x, k, stop, profile.low), w2, w4, sums)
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
    """Set the results at points first:end. Returns where it stopped, as `with_covers` needs.

    It starts a point early, for the first cosine. Alternate points use alternate work spaces, so
    that the profile `before` stays valid.
    """
    spaces, cs = scratch(_SPACES_SIZE, np.float64), scratch(_BOTH_COEFFICIENTS_SIZE, np.float64)
    x, sums, last_norm = source.sites.x, scratch(_SUMS_SIZE, np.float64), math.nan
    zero = before = _Profile(Expansion(0.0, 0, 0, False, window, tables, spaces), cs, 0.0, 0.0, 0.0)
    for q in range(max(first - 1, 0), end):
        start, kink, stop = edges[0, q + 1], edges[1, q + 1], edges[2, q + 1]
        degree = supported_degree(x, start, stop, NO_ROW, target.degree)
        if degree < target.deriv:
            before, last_norm = zero, math.nan
            continue
        space, c = spaces[q % 2 * SPACE_SIZE :], cs[q % 2 * COEFFICIENTS_SIZE :]
        point_window = window_at(window, widths, q)
        expansion = Expansion(points[q], degree, 0, False, point_window, tables, space)
        leverage = solve_row(
            source, WindowRows(start, kink, kink, stop), expansion, target, cover, c
        )
        if leverage < 0:
            return max(q, first)
        profile = _Profile(expansion, c, 1 / math.sqrt(leverage), item(x, start), item(x, stop - 1))
        for at in range(0, _SUMS_SIZE, LANES):
            store(sums, at, 0.0)
        _add_cover(profile, before if cosines else zero, powers, cover, stop - start, sums)
        square = total(load(sums, _SQUARES))
        if q >= first:
            out[INVERSE_DF, q] = total(load(sums, _FOURTHS)) / square / square
            out[COSINE, q] = total(load(sums, _PRODUCTS)) / (math.sqrt(square) * last_norm)
        before, last_norm = profile, math.sqrt(square)
    return end


class Shapes:
    """The inverse df and the cosines of ℓ on these sites, to a few digits.

    If the sites have variance weights, the cosines are those of ℓ_i·√Var y_i, and are exact at a
    cost of O(window) each. The inverse df then has no meaning.
    """

    def __init__(self, sites: Sites, window: Window, target: Target) -> None:
        self._sites, self._window, self._target = sites, window, target
        self._squares = self._fourths = sites.squared
        if is_present(w := sites.members.w) and not sites.variance_sites:
            self._squares = sites.with_variance_weights(w**2).squared
            self._fourths = sites.with_variance_weights(w**4).squared

    def _powers(self, longest: int) -> Source:
        """The sites with weights w² and w⁴, for windows of up to `longest` sites."""
        if self._sites.variance_sites:
            return Source(self._squares.rows, ABSENT, self._fourths.rows, ABSENT)
        squares, fourths = self._squares.source_for(longest), self._fourths.source_for(longest)
        return Source(squares.sites, squares.tree, fourths.sites, fourths.tree)

    def at(self, points: Floats, widths: Widths, cosines: bool) -> OutTable:
        """The INVERSE_DF and COSINE rows at sorted points, with NaN wherever the fit is NaN.

        Unless `cosines` are asked for, they are not computed.
        """
        window, out = self._window, np.full((2, len(points)), math.nan)
        edges, longest = variable_edges(self._sites.rows.x, points, widths.h, window)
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
