"""What needs the weights ℓ_i of single rows: the smoother matrix, and leaving a row out."""

from typing import Any

import numpy as np

from fastsmooth._engine.compiled import Flags, Floats, OutFloats
from fastsmooth._engine.in_order import errors_left_out
from fastsmooth._engine.left_out import may_hold_degree
from fastsmooth._engine.problem import FIT, LEVERAGE, Target
from fastsmooth._engine.smoother_rows import Layout, set_entries
from fastsmooth._engine.sort import concatenated_ranges
from fastsmooth._engine.threads import STREAM_ROWS
from fastsmooth._engine.windows import own_edges
from fastsmooth._inputs import Data
from fastsmooth._local_polynomial.estimates import Form
from fastsmooth._smoother import refuse_large_matrix


def refit_rows(data: Data, chosen: Flags, h: float, form: Form, errors: OutFloats) -> None:
    """Set the errors when left out of the rows of high leverage, and of any others that need it."""
    if not (chosen.any() or data.is_sorted):  # the cells gave every leverage, so none is needed
        return
    (sites, ordered), window = data.in_order(), form.window(h)
    if window.radius <= sites.near_tie_reach:
        chosen, needed = chosen.copy(), may_hold_degree(sites, ordered.x, window, form.degree)
        chosen[ordered.places(len(chosen))] |= needed
    if len(rows := chosen.nonzero()[0]):
        rows = rows[data.rows.x[rows].argsort()]
        x, target = data.rows.x[rows], Target(form.degree, 0, FIT, LEVERAGE)
        scaled = errors_left_out(sites, x, form.bandwidths(sites, x, h), window, target)
        errors[rows] = scaled / data.check().y_scale


def matrix(data: Data, points: Floats, h: float, form: Form) -> Any:
    """ℓ at each point, as the rows of a sparse array."""
    from scipy.sparse import csr_array

    sites, ordered = data.in_order()
    order = points.argsort()[: np.count_nonzero(points == points)]
    x, window = points[order], form.window(h)
    bandwidths = form.bandwidths(sites, x, h)
    edges = own_edges(sites.rows.x, x, bandwidths, window)[0][:, 1:]
    firsts, stops = np.zeros((2, len(points)), np.int64)
    firsts[order], stops[order] = sites.starts[edges[0]], sites.starts[edges[2]]
    counts = stops - firsts
    refuse_large_matrix(counts.sum(dtype=np.float64))
    places = np.append(0, counts.cumsum())
    entries, layout = np.empty(places[-1]), Layout(firsts[order], counts[order], places[order])
    set_entries(sites, x, bandwidths, edges, window, Target(form.degree), layout, entries)

    index = np.int32 if len(data.rows.x) < 2**31 else np.int64
    columns, rows = np.empty(len(entries), index), ordered.places(len(data.rows.x))
    step = max(STREAM_ROWS // max(counts.max(initial=0), 1), 1)
    for first in range(0, len(points), step):
        members = concatenated_ranges(firsts[first : first + step], stops[first : first + step])
        columns[places[first] : places[first] + len(members)] = rows[members]
    result = csr_array((entries, columns, places.astype(index)), (len(points), len(data.rows.x)))
    result.sort_indices()
    return result
