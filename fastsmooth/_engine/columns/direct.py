"""Local polynomials by direct sums over the tree: dividing the work into tasks, and listing ℓ.

Work is counted in pairs of a point and a site in its window.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.columns.basis import basis_size, new_equations, value_rows
from fastsmooth._engine.columns.covers import BoxProxies, count_windows, new_cover
from fastsmooth._engine.columns.kd_tree import Tree, new_batch
from fastsmooth._engine.columns.proxies import NO_PROXIES, build_proxies
from fastsmooth._engine.columns.window_fits import EXTRA_ROWS, fit_windows
from fastsmooth._engine.columns.window_sums import Work, new_buffers
from fastsmooth._engine.problem import Target, Window, part_of, read_only
from fastsmooth._engine.runtime.array_types import (
    Floats,
    IndexTable,
    Indices,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.meters import run_shown
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.vector_type import LANES

_TASK_WORK = 1 << 24  # A task's pairs times the cost of its basis come to this, or about 20 ms.
_POINT_PAIRS = 256  # Finding and solving a window costs as much as this many pairs.
_SAMPLED = 64  # Among many points, one in this many has its window counted to plan the work.
_PROXY_PAIRS = 1000  # Making proxies repays itself from this many pairs for each site.
_COUNTED_POINTS = 1 << 9  # A task counts the windows of this many points.

_NO_LISTS = np.empty((0, 2), np.int64), np.empty(0, np.int64), np.empty(0)


class TreeWindows(NamedTuple):
    """The windows around some points, which are arranged so that near ones are together."""

    tree: Tree
    points: Table
    h: Floats
    stretches: Floats  # what each point multiplies h by, or absent if that is always 1
    window: Window  # the kernel for h = 1

    def part(self, which: slice | Indices) -> TreeWindows:
        points = read_only(np.ascontiguousarray(self.points[which]))
        stretches = read_only(np.ascontiguousarray(part_of(self.stretches, which)))
        return self._replace(points=points, stretches=stretches)

    def counts(self) -> OutTable:
        """A table whose two rows are the numbers of sites and of rows in each window."""

        def count(span: slice) -> OutTable:
            out = np.empty((2, span.stop - span.start))
            count_windows(*self.part(span), new_batch(len(self.h)), out)
            return out

        return np.concatenate(run(count, spans(len(self.points), _COUNTED_POINTS)), axis=1)


def _tasks(costs: Floats) -> list[slice]:
    """Cut the points into spans of whole batches and about equal work, given each point's cost."""
    work = costs.cumsum()
    cuts = work.searchsorted(np.arange(_TASK_WORK, work[-1], max(_TASK_WORK, work[-1] / len(work))))
    bounds = np.unique([0, *(cuts // LANES * LANES), len(costs)]).tolist()
    return [slice(*pair) for pair in pairwise(bounds)]


def _fit(
    windows: TreeWindows,
    target: Target,
    sites: Floats,
    proxies: BoxProxies = NO_PROXIES,
    without_site: bool = False,
    lists: tuple[IndexTable, Indices, OutFloats] = _NO_LISTS,
) -> OutTable:
    """Run `fit_windows` on the pool, given about how many `sites` each window holds."""
    tree, d, halted = windows.tree, len(windows.h), np.zeros(1, np.bool_)
    out = np.empty((value_rows(target, d) + EXTRA_ROWS, len(windows.points)))
    places, columns, entries = lists

    def fit_span(span: slice) -> None:
        _, points, h, stretches, window = windows.part(span)
        part = np.empty_like(out[:, span])
        batch, cover, equations = new_batch(d), new_cover(tree), new_equations(d, target.degree)
        buffers = new_buffers(d, target.degree)
        work = Work(tree, proxies, window, without_site, halted, batch, cover, *buffers)
        listing = places[span], columns, entries
        fit_windows(work, equations, points, h, stretches, target, part, *listing)
        out[:, span] = part

    size = basis_size(d, target.degree)
    costs = (sites + _POINT_PAIRS) * (2 + size + size * size / 16)
    try:
        run_shown(fit_span, _tasks(costs), "fitting", long=costs.max().item() * LANES > _TASK_WORK)
    finally:
        halted[0] = True  # This stops the tasks after Ctrl-C, as a window can take many seconds.
    return out


def fit_directly(windows: TreeWindows, target: Target, without_site: bool = False) -> OutTable:
    """The results of `fit_windows`, where a slope is per unit of the point's stretched h.

    If `without_site`, a site at the point itself is left out.
    """
    tree, points, h, stretches, window = windows
    out = np.empty((value_rows(target, len(h)) + EXTRA_ROWS, len(points)))
    # Points whose stretches are within a factor of 4 share their proxies.
    scales = np.floor(np.log2(stretches) / 2) if is_present(stretches) else np.zeros(len(points))
    for scale in np.unique(scales).tolist():
        which = np.flatnonzero(scales == scale)
        some, sites = windows.part(which), np.full(len(which), float(len(tree.x)))
        if len(which) * len(tree.x) > _TASK_WORK / 16:
            step = _SAMPLED if len(which) > _SAMPLED**2 else 1
            sites = some.part(slice(None, None, step)).counts()[0].repeat(step)[: len(which)]
        crowded = window.gaussian and sites.sum() > _PROXY_PAIRS * len(tree.x) + _TASK_WORK
        proxies = build_proxies(tree, h * 4**scale, target.degree) if crowded else NO_PROXIES
        if is_present(proxies.sizes):
            sites = np.minimum(sites, len(proxies.rows) + len(tree.x) / 16)
        out[:, which] = _fit(some, target, sites, proxies, without_site)
    return out


def list_weights(
    windows: TreeWindows, degree: int, sites: Floats
) -> tuple[OutFloats, Indices, Indices]:
    """ℓ for the sites of each window, as the data, indices and indptr of a CSR array.

    `sites` has the exact number of sites in each window, from `TreeWindows.counts`.
    """
    starts: Indices = np.append(0, sites.astype(np.int64).cumsum())
    size = int(starts[-1])
    columns, entries = np.zeros(size, np.int64), np.zeros(size)
    places = np.column_stack([starts[:-1], starts[1:]])
    _fit(windows, Target(degree), sites, lists=(places, columns, entries))
    return entries, columns, starts
