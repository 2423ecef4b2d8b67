"""What the sites between two knots say about a cubic, as a *record* of at most four equations.

Equation a is f(z_a) + Σ_{b > a} mix_ab f(z_b) = response_a, for f less a baseline and *nodes* z
among the sites. With their weights, the equations pose the same least-squares problem as the sites.
They come from G = L D Lᵀ in the careful method's Lagrange basis, so they are accurate for any
spread of x: the mix is Lᵀ, the weights are D and the responses are D⁻¹L⁻¹T.

For standard errors, the noise in the responses is split into four independent *parts*.
"""

from functools import partial

import numpy as np

from fastsmooth._engine.careful.cover import Cover, WindowRows, with_covers
from fastsmooth._engine.careful.fits import sum_window
from fastsmooth._engine.careful.lagrange_sums import (
    SPACE_SIZE,
    Expansion,
    basis_zero,
    in_channel,
    set_lane,
)
from fastsmooth._engine.ordering.sites import Sites
from fastsmooth._engine.ordering.tree import Source
from fastsmooth._engine.problem import BASIS, Target, Window, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import item, lane, put, scratch
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import tables_about_edge
from fastsmooth._engine.solving.solver import (
    GENERAL,
    INVERSE,
    RESPONSE,
    SYSTEM_SIZE,
    gram,
    lower_factor,
    solve,
)
from fastsmooth._engine.tolerances import SPLINE_UNRESOLVED_VARIANCE

# These are the offsets in a record. COUNT holds how many equations; mix_ab is at MIX + 3a + b.
COUNT, BASELINE, NODES, WEIGHTS, RESPONSES, MIX, RECORD = 0, 1, 2, 6, 10, 13, 24
# A part of the noise holds its effect on each of the four responses, and then its variance.
PART, NOISE_SIZE = BASIS + 1, BASIS * (BASIS + 1)
TASK_INTERVALS = 1 << 10  # A task of this many intervals takes a few milliseconds.


@inlined
def _record_sites(source: Source, reach: WindowRows, record: OutFloats, noise: OutFloats) -> None:
    """Record fewer than four sites, each as an equation and as a part of the noise."""
    sites, count = source.sites, 0
    for i in range(reach.start, reach.stop):
        if not reach.kink <= i < reach.resume:
            put(record, NODES + count, item(sites.x, i))
            put(record, WEIGHTS + count, weight_of(sites, i))
            put(record, RESPONSES + count, item(sites.y, i))
            if is_present(noise):
                put(noise, count * PART + count, 1 / weight_of(sites, i))
                put(noise, count * PART + BASIS, weight_of(source.squared_sites, i))
            count += 1
    put(record, COUNT, count)


@inlined
def _record_sums(sums: Expansion, baseline: float, record: OutFloats) -> None:
    """Record four or more sites, by factoring their local sums."""
    system = scratch(SYSTEM_SIZE, np.float64)
    set_lane(sums, sums.point, sums.window, Target(BASIS - 1, 0, 0, 0, 1.0), system, 0)
    solve(system, 1, GENERAL, BASIS - 1)
    put(record, COUNT, BASIS)
    put(record, BASELINE, baseline)
    for a in range(BASIS):
        inverse = item(system, INVERSE + a * LANES)
        put(record, NODES + a, basis_zero(sums, a))
        put(record, WEIGHTS + a, 1 / inverse)
        put(record, RESPONSES + a, item(system, RESPONSE + a * LANES) * inverse)
        for b in range(a + 1, BASIS):
            put(record, MIX + 3 * a + b, lane(lower_factor(system, b, a), 0))


@inlined
def _record_noise(sums: Expansion, record: Floats, noise: OutFloats) -> None:
    """Set the parts of a record's noise from the sums of the variance weights."""
    system = scratch(SYSTEM_SIZE, np.float64)
    set_lane(sums, sums.point, sums.window, Target(BASIS - 1, 0, 0, 0, 1.0), system, 0)
    # This G is the covariance of the sums T. Its own L D Lᵀ splits them into independent parts.
    for a in range(BASIS):
        part = noise[a * PART :]
        for b in range(a, BASIS):
            part[b] = item(system, gram(a, b))
            for c in range(0, a * PART, PART):
                part[b] -= noise[c + a] * noise[c + b] * noise[c + BASIS]
        resolved = part[a] > SPLINE_UNRESOLVED_VARIANCE * item(system, gram(a, a))
        part[BASIS] = part[a] if resolved else 0.0
        for b in range(a, BASIS):
            part[b] = part[b] / part[BASIS] if part[BASIS] else 0.0
    # The responses are D⁻¹L⁻¹T for the record's L and D, and so are each part's effects.
    for at in range(0, NOISE_SIZE, PART):
        for a in range(BASIS):
            for b in range(a + 1, BASIS):
                noise[at + b] -= record[MIX + 3 * a + b] * noise[at + a]
            noise[at + a] /= record[WEIGHTS + a]


@compiled
def _record_from(
    source: Source,
    starts: Indices,
    stops: Indices,
    left_out: Indices,
    flat: Window,
    tables: Floats,
    records: OutFloats,
    noises: OutFloats,
    first: int,
    cover: Cover,
) -> int:
    """Record the ranges from `first` on. Return how far the cover sufficed (see `with_covers`)."""
    space, omitted = scratch(SPACE_SIZE, np.float64), int(is_present(left_out))
    for q in range(first, len(starts)):
        start, stop, record = item(starts, q), item(stops, q), records[q * RECORD :]
        noise = noises[q * NOISE_SIZE :]
        gap = item(left_out, q) if omitted else start
        reach = WindowRows(start, gap, gap + omitted, stop)
        if stop - start - omitted < BASIS:
            _record_sites(source, reach, record, noise)
            continue
        point = item(source.sites.x, start)
        sums = Expansion(point, BASIS - 1, 0, False, flat, tables, space)
        channels = 2 if is_present(noise) else 1
        work, baseline = sum_window(source, point, reach, sums, channels, cover)
        if not work:
            return q
        _record_sums(sums, baseline, record)
        if is_present(noise):
            _record_noise(in_channel(sums, 1), record, noise)
    return len(starts)


def record_ranges(
    sites: Sites, starts: Indices, stops: Indices, left_out: Indices
) -> tuple[OutFloats, OutFloats]:
    """Return a record for each range of sites, and its noise if the sites have variance weights.

    `left_out` is optional, and names a site to omit from each range.
    """
    source = sites.source_for(int((stops - starts).max()))
    width = float(np.ptp(sites.rows.x[[0, -1]]))
    kernel = Window(width, width, False, 2, 0), tables_about_edge(2, 0)  # K is 1 everywhere.
    records = np.zeros((len(starts), RECORD))
    noises = np.zeros((len(starts), NOISE_SIZE if sites.variance_sites else 0))

    def record_span(span: slice) -> None:
        ranges = starts[span], stops[span], left_out[span]
        out = records[span].ravel(), noises[span].ravel()
        with_covers(partial(_record_from, source, *ranges, *kernel, *out), span.stop - span.start)

    run(record_span, spans(len(starts), TASK_INTERVALS))
    return records.ravel(), noises.ravel()
