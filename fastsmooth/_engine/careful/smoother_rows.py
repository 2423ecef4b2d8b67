"""Rows of the smoother matrix: the weights ℓ_i at each point, from the careful method's basis."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.careful.cover import Cover, WindowRows, with_covers
from fastsmooth._engine.careful.fits import sum_window
from fastsmooth._engine.careful.lagrange_sums import (
    SPACE_SIZE,
    Expansion,
    equivalent_kernel,
    set_lane,
)
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.ordering.tree import Source
from fastsmooth._engine.problem import LEVERAGE, Rows, Target, Widths, Window, window_at
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import item, load_part, scratch, store_part
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import tables_about_edge
from fastsmooth._engine.solving.solver import (
    COEFFICIENTS_SIZE,
    GENERAL,
    SYSTEM_SIZE,
    VALUE,
    set_coefficients,
    solve,
)
from fastsmooth._engine.windows.edges import NO_ROW, supported_degree

_TASK_POINTS = 1 << 10  # Tasks are short, because each point costs as much as its whole window.


class RowRuns(NamedTuple):
    """The layout of a sparse matrix in which each point's entries are for consecutive members.

    Point q has `counts[q]` entries from `places[q]` on. The first is for member `firsts[q]`.
    """

    firsts: Indices
    counts: Indices
    places: Indices


@helper
def solve_row(
    source: Source, reach: WindowRows, sums: Expansion, target: Target, cover: Cover, c: OutFloats
) -> float:
    """Sum and solve the window of `sums.point`, and set the c that `equivalent_kernel` needs.

    Returns the leverage of a unit weight, Σ ℓ²/(w K), or −1 if the cover is too small.
    """
    system = scratch(SYSTEM_SIZE, np.float64)
    work, _ = sum_window(source, sums.point, reach, sums, 1, cover)
    if not work:
        return -1.0
    set_lane(sums, sums.point, sums.window, target, system, 0)
    solve(system, 1, GENERAL, sums.degree)
    set_coefficients(system, sums.degree, c)
    return float(item(system, VALUE + LEVERAGE * LANES))


@compiled
def _set_entries_from(
    source: Source,
    members: Rows,
    points: Floats,
    widths: Widths,
    edges: IndexTable,
    window: Window,
    tables: Floats,
    target: Target,
    layout: RowRuns,
    entries: OutFloats,
    first_point: int,
    cover: Cover,
) -> int:
    """Set the entries from `first_point` on. Returns where it stopped, as `with_covers` needs."""
    space, c = scratch(SPACE_SIZE, np.float64), scratch(COEFFICIENTS_SIZE, np.float64)
    for q in range(first_point, len(points)):
        point, first, count = item(points, q), item(layout.firsts, q), item(layout.counts, q)
        if not count:
            continue
        reach = WindowRows(edges[0, q], edges[1, q], edges[1, q], edges[2, q])
        degree = supported_degree(source.sites.x, reach.start, reach.stop, NO_ROW, target.degree)
        sums = Expansion(point, degree, 0, False, window_at(window, widths, q), tables, space)
        if solve_row(source, reach, sums, target, cover, c) < 0:
            return q
        row = entries[item(layout.places, q) :]
        for i in range(0, count, LANES):
            x = load_part(members.x, first + i, first + count, point)
            weight = equivalent_kernel(sums, x, c)
            if is_present(members.w):
                weight *= load_part(members.w, first + i, first + count, 0.0)
            store_part(row, i, count, weight)
    return len(points)


def set_entries(
    sites: Sites,
    points: Floats,
    widths: Widths,
    edges: IndexTable,
    window: Window,
    target: Target,
    layout: RowRuns,
    entries: OutFloats,
) -> None:
    """Set the entries to ℓ_i. Column q of `edges` is the start, kink and stop of window q."""
    source = sites.source_for(int((edges[2] - edges[0]).max(initial=0)))
    tables = tables_about_edge(window.inner, window.outer)

    def set_span(span: slice) -> None:
        where = points[span], widths.part(span), edges[:, span].copy()
        part = RowRuns(*(column[span] for column in layout))
        problem = source, sites.members, *where, window, tables, target, part, entries
        with_covers(partial(_set_entries_from, *problem), span.stop - span.start)

    run(set_span, spans(len(points), _TASK_POINTS))
