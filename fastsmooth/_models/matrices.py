"""Smoother matrices, in which each point's entries are for a run of rows in order of x."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model, Product
from fastsmooth._engine.arrays import concatenated_ranges
from fastsmooth._engine.careful import RowRuns, set_entries
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Target, Widths, Window
from fastsmooth._engine.runtime import STREAM_ROWS, Flags, Floats, Indices, OutFloats
from fastsmooth._engine.solving import as_factor
from fastsmooth._engine.windows import variable_edges
from fastsmooth._io.presentation import At

MOST_ENTRIES, _ENTRY_BYTES = 1 << 28, 12  # That many take 3.2 GB, with their column numbers.
_SAMPLED = 8  # The windows of this many points show how large a matrix would be.


def refuse_large(entries: float) -> None:
    if entries > MOST_ENTRIES:
        gigabytes = entries * _ENTRY_BYTES / 1e9
        raise ValueError(
            f"the matrix may have at most {MOST_ENTRIES:,} entries, but would have {entries:,.0f} "
            f"and take {gigabytes:,.1f} GB; ask for fewer points at a time with at="
        )


class Outline(NamedTuple):
    """The shape of a smoother matrix, and where its sorted points and sorted rows belong in it.

    The listed points are at the increasing `x`, and point q has the matrix's row `order[q]`. Its
    other rows are empty. Sorted row i of the data has the column `columns[i]`.
    """

    shape: tuple[int, int]
    order: Indices
    x: Floats
    columns: Indices

    def part(self, chosen: Indices | Flags) -> Outline:
        """Return the outline that lists only the chosen points."""
        return self._replace(order=self.order[chosen], x=self.x[chosen])

    def fill(
        self, starts: Indices, stops: Indices, set_rows: Callable[[RowRuns, OutFloats], None]
    ) -> Any:
        """Return the sparse array in which point q has entries for the rows starts[q]:stops[q].

        `set_rows` is given the layout of the entries, and writes their values.
        """
        order, (firsts, ends) = self.order, np.zeros((2, self.shape[0]), np.int64)
        firsts[order], ends[order] = starts, stops
        counts = ends - firsts
        refuse_large(counts.sum(dtype=np.float64))
        places = np.append(0, counts.cumsum())
        entries = np.empty(places[-1])
        set_rows(RowRuns(firsts[order], counts[order], places[order]), entries)

        # The column numbers are made a few points at a time, to bound the memory.
        index = np.int32 if self.shape[1] < 2**31 else np.int64
        columns = np.empty(len(entries), index)
        step = max(STREAM_ROWS // int(counts.max(initial=1)), 1)
        for first in range(0, len(counts), step):
            members = concatenated_ranges(firsts[first : first + step], ends[first : first + step])
            columns[places[first] : places[first] + len(members)] = self.columns[members]
        result = csr_array((entries, columns, places.astype(index)), self.shape)
        result.sort_indices()
        return result

    def fill_windows(self, sites: Sites, widths: Widths, window: Window, degree: int) -> Any:
        """Return the sparse array of a local polynomial's ℓ at the listed points."""
        edges = variable_edges(sites.rows.x, self.x, widths.h, window)[0][:, 1:]

        def set_rows(layout: RowRuns, entries: OutFloats) -> None:
            set_entries(sites, self.x, widths, edges, window, Target(degree), layout, entries)

        return self.fill(sites.starts[edges[0]], sites.starts[edges[2]], set_rows)


def outline_at(cache: SampleCache, at: At) -> Outline:
    """Return the outline for the points that are not missing, and all the rows that take part."""
    ordered, m, n = cache.order_points(at)[1], len(cache.sample.points(at)), len(cache.sample.x)
    return Outline((m, n), ordered.places(m), ordered.x, cache.order.points.places(n))


def matrix_factors(model: Model, at: At, deriv: int, most_entries: float) -> list[Product]:
    """Return the smoother matrix as the only factor, for a model whose ℓ does not depend on y.

    There is no factor for a derivative, or if the matrix would exceed about `most_entries`.
    """
    points = model.sample.points(at)
    some = points[:: len(points) // _SAMPLED + 1].copy()
    if deriv or model.matrix(some).nnz / len(some) * len(points) > most_entries:
        return []
    return [Product(np.ones(len(points), np.bool_), [as_factor(model.matrix(at))])]
