"""Solving at single points by direct sums over a summary, each with its own bandwidth.

The basis is Newton's, φ_a = (X − z_0) … (X − z_(a−1)) in units of h. Each *pick* z_a is the x at
which w·K·φ_a² is greatest, as in pivoting, so G is well conditioned however the rows cluster.

A leaf errs by rounding, by the terms past degree 7, and by any rows that an edge cuts off from it.
All three go into the error scales, so the solver's guard finds the leaves that are too coarse.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.gaussian.leaves import (
    BASELINE,
    CENTRE,
    COUNT,
    LEAF_SIZE,
    MOST_PART_ROWS,
    SQUARE,
    WEIGHT,
    WIDTH,
    WY,
    Leaves,
    W,
)
from fastsmooth._engine.gaussian.summaries import Summary
from fastsmooth._engine.gaussian.tables import CELL_NODES
from fastsmooth._engine.problem import (
    BASIS,
    FIT,
    GAUSSIAN_RADIUS,
    VARIANCE,
    Rows,
    Target,
    channels,
    load_weights,
)
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, Indices, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import run, spans
from fastsmooth._engine.runtime.simd import (
    accumulate,
    greatest,
    item,
    larger,
    load,
    load_part,
    magnitude,
    nearest,
    put,
    scratch,
    smaller,
    splat,
    store,
    total,
    two_to,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.expansions import exp
from fastsmooth._engine.solving.solver import (
    COEFFICIENTS_SIZE,
    DOUBT,
    ERROR_SCALE,
    GENERAL,
    RESPONSE,
    SUMS_SIZE,
    SYSTEM_SIZE,
    cancellation_doubt,
    gram,
    set_newton_probe,
    set_outputs,
    set_variance,
    sharper_doubt,
    solve,
)
from fastsmooth._engine.tolerances import (
    DIRECT_ROUNDING,
    DISTINCT_PICKS,
    EPS,
    FIRST_ORDER_DOUBT,
    LEAF_ROUNDING,
    LENIENCE_FOR_SCORES,
    TIED_DISTANCE,
    X_ROUNDING,
)
from fastsmooth._engine.windows.edges import first_near

_KERNEL_AT_EDGE = math.exp(-(GAUSSIAN_RADIUS**2) / 2)
# For each degree p, a leaf's terms past degree 7 are at most this times (width·rate/4)^8, where the
# rate bounds the kernel's derivatives. `_add_terms` supplies the basis functions' part.
_TRUNCATION = np.array(
    [2 / math.factorial(8 - 2 * p) / (9 - 2 * p) ** (2 * p) for p in range(BASIS)]
)
_BOTH_SYSTEMS_SIZE = 2 * SYSTEM_SIZE  # One is for each channel.
_BEST_SIZE = 2 * LANES
_TASK_WORK = 1 << 15  # A task sums about this many vectors, in a third of a millisecond.


class Sources(NamedTuple):
    """What the sums run over. The leaves keep their own variance weights, as their squares."""

    leaves: Leaves
    sites: Rows
    variance_weights: Floats
    has_variance_weights: bool


class _Window(NamedTuple):
    """One point's leaves and sites. Those beyond `sure` may lie outside some point's window."""

    point: float
    per_h: float
    sure: float
    first_leaf: int
    stop_leaf: int
    first_site: int
    stop_site: int
    without_site: bool  # The site at the point itself is left out.


@inlined
def _weights(rows: Rows, i: int, stop: int, x: Vector, window: _Window) -> Vector:
    w = load_weights(rows, i, stop)
    return where(magnitude(x - window.point) > 0.0, w, 0.0) if window.without_site else w


@inlined
def _best_pick(
    x: Floats, w: Floats, deviations: Floats, window: _Window, picks: Floats, best: OutFloats
) -> None:
    """Update each lane's best score and its x, for the pick that follows these."""
    for i in range(0, len(x), LANES):
        places = load_part(x, i, len(x), window.point)
        u = (places - window.point) * window.per_h
        score = two_to(nearest(larger(-0.72 * u * u, -99.0)))  # This is K to within a factor of 2.
        score *= _weights(Rows(x, x, w), i, len(x), places, window)
        for a in range(len(picks)):
            distance = magnitude(places - item(picks, a))
            if is_present(deviations):  # A leaf that was picked still has its spread to offer.
                distance += load_part(deviations, i, len(x), 0.0)
            is_tied = distance <= DISTINCT_PICKS * magnitude(places)
            score *= where(is_tied, 0.0, (distance * window.per_h) * (distance * window.per_h))
        store(best, LANES, where(load(best, 0) < score, places, load(best, LANES)))
        store(best, 0, larger(score, load(best, 0)))


@inlined
def _set_picks(sources: Sources, window: _Window, degree: int, picks: OutFloats) -> bool:
    """Return whether there are degree + 1 picks, so that the window surely supports the degree."""
    best, leaves, sites = scratch(_BEST_SIZE, np.float64), sources.leaves, sources.sites
    _, _, _, i, j, k, m, _ = window
    for a in range(degree + 1):
        store(best, 0, 0.0)
        store(best, LANES, 0.0)
        _best_pick(
            leaves.means[i:j], leaves.weights[i:j], leaves.deviations[i:j], window, picks[:a], best
        )
        _best_pick(sites.x[k:m], sites.w[k:m], sites.x[:0], window, picks[:a], best)
        score = greatest(load(best, 0))
        if not score > 0:
            return False
        put(picks, a, greatest(where(load(best, 0) < score, -math.inf, load(best, LANES))))
    return True


class _Terms(NamedTuple):
    """Eight rows or proxies at x + offset, with w·K, w·K·y, and their errors.

    Their share of σ_a² is `error`·φ_a² + `truncation`·ψ_a², where ψ_a is φ_a with (9 − 2p)/2 added
    to the size of each factor.
    """

    x: Vector
    offset: Vector
    w: Vector
    wy: Vector
    error: Vector
    truncation: Vector


@inlined
def _add_terms(terms: _Terms, picks: Floats, per_h: float, degree: int, sums: OutFloats) -> None:
    """Add to `sums`, which is laid out as a system but has partial sums in its lanes."""
    phis, phi, psi = scratch(COEFFICIENTS_SIZE, np.float64), splat(1.0), splat(1.0)
    for a in range(BASIS):  # A fixed count lets the loops unroll, and the sums stay in registers.
        if a <= degree:
            store(phis, a * LANES, phi)
            accumulate(sums, RESPONSE + a * LANES, terms.wy * phi)
            square = terms.error * phi * phi + terms.truncation * psi * psi
            accumulate(sums, ERROR_SCALE + a * LANES, square)
            for b in range(a + 1):
                accumulate(sums, gram(b, a), terms.w * phi * load(phis, b * LANES))
            factor = ((terms.x - item(picks, a)) + terms.offset) * per_h
            phi *= factor
            psi *= (4.5 - degree) + magnitude(factor)


@inlined
def _leaf_terms(
    leaves: Leaves, k: int, measure: int, power: int, window: _Window, degree: int, baseline: float
) -> _Terms:
    """Return the terms of leaf k under K^power, with the shares of that measure as weights."""
    leaf = leaves.records[k * LEAF_SIZE :]
    centre, width = item(leaf, CENTRE), item(leaf, WIDTH) * window.per_h
    offset = load(CELL_NODES, 0) * item(leaf, WIDTH)
    u = magnitude(((centre - window.point) + offset) * window.per_h)
    kernel = exp(larger(-0.5 * power * u * u, -700.0))
    shares = load(leaf, measure)
    wy = load(leaf, WY) + (item(leaf, BASELINE) - baseline) * shares

    # The sums' rounding is relative to the leaf's width, which its rows may fill only in part.
    rounding = LEAF_ROUNDING + EPS / 8 * min(item(leaf, COUNT), MOST_PART_ROWS)
    filled = 4 * item(leaves.deviations, k) * window.per_h
    if filled < width / 2:
        rounding *= width / max(filled, width * width)
    error = kernel * (rounding if width < 1 else math.inf)
    if max(window.point - item(leaves.lows, k), item(leaves.highs, k) - window.point) > window.sure:
        error += _KERNEL_AT_EDGE if power == 1 else _KERNEL_AT_EDGE**2
    term = (u + 2) * (power * width / 4)
    term *= term
    term *= term
    truncation = kernel * item(_TRUNCATION, degree) * term * term
    even = (item(leaf, WEIGHT) if measure == W else abs(total(shares))) / LANES
    return _Terms(
        splat(centre), offset, kernel * shares, kernel * wy, even * error, even * truncation
    )


@inlined
def _site_terms(sites: Rows, i: int, power: int, window: _Window, baseline: float) -> _Terms:
    """Return the terms of up to eight sites from i on, under K^power."""
    x, zero = load_part(sites.x, i, window.stop_site, window.point), splat(0.0)
    distance, w = magnitude(x - window.point), _weights(sites, i, window.stop_site, x, window)
    u, at_edge = distance * window.per_h, _KERNEL_AT_EDGE if power == 1 else _KERNEL_AT_EDGE**2
    kw = w * exp(larger(-0.5 * power * u * u, -700.0))
    error = DIRECT_ROUNDING * kw + where(distance > window.sure, at_edge * w, 0.0)
    y = load_part(sites.y, i, window.stop_site, baseline) - baseline
    return _Terms(x, zero, kw, kw * y, error, zero)


@helper
def _set_sums(
    sources: Sources,
    window: _Window,
    picks: Floats,
    degree: int,
    power: int,
    baseline: float,
    system: OutFloats,
) -> None:
    """Set the first lane of a system to the local sums under K^power, and their error scales."""
    sums, sites, measure = scratch(SYSTEM_SIZE, np.float64), sources.sites, W
    if power == 2 and sources.has_variance_weights:
        sites, measure = Rows(sites.x, sites.y, sources.variance_weights), SQUARE
    for at in range(0, SUMS_SIZE, LANES):
        store(sums, at, 0.0)
    for k in range(window.first_leaf, window.stop_leaf):
        terms = _leaf_terms(sources.leaves, k, measure, power, window, degree, baseline)
        _add_terms(terms, picks, window.per_h, degree, sums)
    for i in range(window.first_site, window.stop_site, LANES):
        terms = _site_terms(sites, i, power, window, baseline)
        _add_terms(terms, picks, window.per_h, degree, sums)
    for a in range(BASIS):
        if a <= degree:
            at = a * LANES
            put(system, RESPONSE + at, total(load(sums, RESPONSE + at)))
            put(system, ERROR_SCALE + at, math.sqrt(total(load(sums, ERROR_SCALE + at))))
            for b in range(a + 1):
                put(system, gram(b, a), total(load(sums, gram(b, a))))


@inlined
def _some_range(sources: Sources, window: _Window, baseline: float) -> float:
    """Return a lower bound on the range of y in the window, from a few of its leaves and sites."""
    _, _, _, i, j, k, m, _ = window
    found = 0.0
    for leaf in range(i, j, (j - i) // LANES + 1):
        found = max(
            found, abs(item(sources.leaves.records, leaf * LEAF_SIZE + BASELINE) - baseline)
        )
    for site in range(k, m, (m - k) // LANES + 1):
        found = max(found, abs(item(sources.sites.y, site) - baseline))
    return found


@inlined
def _doubt(systems: OutFloats, target: Target, y_ranges: Vector) -> Vector:
    """Return the doubt of solved systems, after setting their variances if those are wanted.

    Degrees 2 and 3 need the sharper bound near an end of x, as u^6 magnifies the weight at 8h.
    """
    doubt = load(systems, DOUBT)
    if target.degree > 1:
        sharper = smaller(sharper_doubt(systems, target, y_ranges), doubt)
        lenience = LENIENCE_FOR_SCORES if target.first == VARIANCE else 1.0
        doubt = where(doubt <= FIRST_ORDER_DOUBT, sharper / lenience, doubt)
    if target.first == FIT:
        doubt += cancellation_doubt(systems, target.degree)
    if target.last == VARIANCE:
        doubt += set_variance(systems, systems[SYSTEM_SIZE:], GENERAL, target.degree, 1.0, target)
    return doubt


@compiled
def _solve_directly(
    sources: Sources,
    points: Floats,
    bandwidths: Floats,
    blurs: Floats,
    runs: IndexTable,
    target: Target,
    without_site: bool,
    table: OutTable,
) -> None:
    systems, picks = scratch(_BOTH_SYSTEMS_SIZE, np.float64), scratch(BASIS, np.float64)
    baselines, y_ranges = scratch(LANES, np.float64), scratch(LANES, np.float64)
    for first in range(0, len(points), LANES):
        size = min(LANES, len(points) - first)
        for at in range(0, _BOTH_SYSTEMS_SIZE, LANES):
            store(systems, at, math.nan)  # A point that is left out below is then doubted.
        for k in range(size):
            q, h = first + k, item(bandwidths, first + k)
            sure = GAUSSIAN_RADIUS * h - item(blurs, q)
            window = _Window(
                item(points, q),
                1 / h,
                sure,
                runs[q, 0],
                runs[q, 1],
                runs[q, 2],
                runs[q, 3],
                without_site,
            )
            if not _set_picks(sources, window, target.degree, picks):
                continue
            if window.first_leaf < window.stop_leaf:
                baseline = item(sources.leaves.records, window.first_leaf * LEAF_SIZE + BASELINE)
            else:
                baseline = item(sources.sites.y, window.first_site)
            put(baselines, k, baseline)
            put(y_ranges, k, _some_range(sources, window, baseline))
            set_newton_probe(systems[k:], window.point, picks, window.per_h, target)
            for channel in range(channels(target)):
                system = systems[channel * SYSTEM_SIZE + k :]
                _set_sums(sources, window, picks, target.degree, 1 + channel, baseline, system)
        solve(systems, 1, GENERAL, target.degree)
        doubt = _doubt(systems, target, load(y_ranges, 0))
        set_outputs(systems, doubt, load(baselines, 0), target, first, first + size, table)


def reach_of(points: Floats, bandwidths: Floats) -> Floats:
    """Return a distance from each point that is surely beyond the slack of its window's edge."""
    return np.asarray(
        GAUSSIAN_RADIUS * (1 + 2 * TIED_DISTANCE) * bandwidths + 2 * X_ROUNDING * np.abs(points)
    )


@compiled
def _set_runs(leaves: Leaves, x: Floats, points: Floats, reach: Floats, runs: IndexTable) -> None:
    i = j = k = m = 0
    for q in range(len(points)):
        low, high = item(points, q) - item(reach, q), item(points, q) + item(reach, q)
        i, j = first_near(leaves.highs, i, low), first_near(leaves.lows, j, high)
        k, m = first_near(x, k, low), first_near(x, m, high)
        runs[q, 0], runs[q, 1], runs[q, 2], runs[q, 3] = i, j, k, m


def runs_in_windows(summary: Summary, points: Floats, reach: Floats) -> IndexTable:
    """Return each point's start and stop among the spread leaves, and then among the sites."""
    runs = np.empty((len(points), 4), np.int64)
    _set_runs(summary.spread, summary.sites.rows.x, points, reach, runs)
    return runs


def work_of(runs: IndexTable) -> Indices:
    """Return about how many vectors each point costs, at 10 ns each."""
    return np.asarray(runs[:, 1] - runs[:, 0] + (runs[:, 3] - runs[:, 2]) // LANES + 16)


def solve_directly(
    summary: Summary,
    points: Floats,
    bandwidths: Floats,
    reach: Floats,
    runs: IndexTable,
    target: Target,
    without_site: bool = False,
) -> OutTable:
    """Return a row of each output, with NaN at the doubted points.

    The sums run out to each point's `reach`, which is a little beyond its radius. Whatever lies
    within that much of the edge counts as error. `without_site` leaves out the site at the point.
    """
    sites = summary.sites
    sources = Sources(
        summary.spread, sites.rows, sites.squared.rows.w, summary.has_variance_weights
    )
    blurs, work = reach - GAUSSIAN_RADIUS * bandwidths, int(work_of(runs).sum())
    if summary.is_rough:
        blurs[:] = -math.inf

    def solve_span(span: slice) -> OutTable:
        table = np.empty((target.outputs, span.stop - span.start))
        problem = points[span], bandwidths[span], blurs[span], runs[span]
        _solve_directly(sources, *problem, target, without_site, table)
        return table

    tasks = spans(len(points), max(len(points) * _TASK_WORK // max(work, 1), LANES))
    return np.hstack([np.empty((target.outputs, 0)), *run(solve_span, tasks)])
