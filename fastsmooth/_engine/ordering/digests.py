"""A digest: a few weighted rows that give the same local sums as many, for any sorted method.

Sixteen proxies stand in for an evenly filled stretch of x, as in a node of the `tree`. Here each
lies exactly on a float and has a fair, positive share of the weight, so proxies are ordinary rows.
A sum of squares over them then has a small relative error in any basis, which is all that the guard
and the solver ask. Other stretches are halved until they are even, or short enough to keep. Two
digests merge by digesting their union.

Each `_write` function appends to the `count` rows already in `out`, and returns the new count.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.ordering.sites import Sites, sites_of
from fastsmooth._engine.ordering.tree import (
    BARYCENTRIC_WEIGHTS,
    NODE_SIZE,
    PLACES,
    PROXIES,
    SHARES_SIZE,
    add_up_shares,
    clear_shares,
    share_out,
)
from fastsmooth._engine.problem import Rows, load_weights, read_only, weight_of
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.simd import (
    every,
    greatest,
    item,
    larger,
    load,
    load_part,
    put,
    scratch,
    splat,
    store,
    total,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.tolerances import EPS
from fastsmooth._engine.windows.edges import first_from

# A REAL row is one of the data. A TIED row merges the other rows at its x. A PROXY is a proxy, or
# is merged from rows that include one. Merged rows take the greatest of their kinds.
REAL, TIED, PROXY = 0.0, 1.0, 2.0

_FEWEST = 2 * PROXIES  # Fewer rows than this are not worth replacing.
_NARROWEST = 4096 * EPS  # In a narrower stretch, relative to |x|, proxies could be near-ties.
_TINY_WIDTH = 1e-290  # This floor keeps the gaps between proxies clear of underflow.
# A proxy has at least a fifth of the share of weight that it would have in an even stretch, and a
# real row at most 1/256 of the stretch's weight. So no row with a high leverage is ever replaced.
_LEAST_SHARES = np.abs(BARYCENTRIC_WEIGHTS) / np.abs(BARYCENTRIC_WEIGHTS).sum() / 5
_LEAST_ROWS = 256
_DEEPEST = 2200  # Fewer halvings than this lead from the greatest float to the least.


class Digest(NamedTuple):
    """Rows in order of x, and the kind of each: REAL, TIED or PROXY."""

    rows: Rows
    kinds: Floats

    def sites(self) -> Sites:
        return sites_of(*self.rows, tied=True)


class _Output(NamedTuple):
    """The columns of a digest that is being written."""

    x: OutFloats
    y: OutFloats
    w: OutFloats
    kinds: OutFloats


@inlined
def _write(out: _Output, count: int, x: float, y: float, w: float, kind: float) -> int:
    put(out.x, count, x)
    put(out.y, count, y)
    put(out.w, count, w)
    put(out.kinds, count, kind)
    return count + 1


@inlined
def _real_weight(given: Digest, i: int) -> float:
    return weight_of(given.rows, i) if item(given.kinds, i) == REAL else 0.0


@helper
def _write_sites(given: Digest, start: int, stop: int, out: _Output, count: int) -> int:
    """Write each site as its heaviest real row, which scores may leave out, and the rest merged."""
    rows = given.rows
    while start < stop:
        x, heaviest, end = item(rows.x, start), start, start + 1
        while end < stop and item(rows.x, end) == x:
            heaviest = end if _real_weight(given, end) > _real_weight(given, heaviest) else heaviest
            end += 1
        y, w = item(rows.y, heaviest), weight_of(rows, heaviest)
        count = _write(out, count, x, y, w, item(given.kinds, heaviest))
        first_other = start + 1 if heaviest == start and start + 1 < end else start
        baseline = item(rows.y, first_other)
        weight, moment, kind = 0.0, 0.0, TIED
        for i in range(start, end):
            if i != heaviest:
                weight += weight_of(rows, i)
                moment += weight_of(rows, i) * (item(rows.y, i) - baseline)
                kind = max(kind, item(given.kinds, i))
        if weight:
            count = _write(out, count, x, baseline + moment / weight, weight, kind)
        start = end
    return count


@helper
def _write_proxies(given: Digest, start: int, stop: int, out: _Output, count: int) -> int:
    """Write the proxies for the rows start:stop, or nothing if they are too uneven or narrow."""
    rows, node, lanes = given.rows, scratch(NODE_SIZE, np.float64), scratch(SHARES_SIZE, np.float64)
    places, scales = scratch(PROXIES, np.float64), scratch(PROXIES, np.float64)
    low, baseline, heaviest_real = item(rows.x, start), item(rows.y, start), splat(0.0)
    width, quarter = item(rows.x, stop - 1) - low, (stop - start) // 4
    if not item(rows.x, stop - quarter) - item(rows.x, start + quarter) > width / 4:
        return count  # The middle half of the rows is bunched up.
    if not width > _NARROWEST * (abs(low) + width) + _TINY_WIDTH:
        return count
    # Round each proxy's x to a float, and find the Lagrange scales 1/Π gaps for those places.
    for at in range(0, PROXIES, LANES):
        store(places, at, ((low + load(PLACES, at) * width) - low) / width)
    for at in range(0, PROXIES, LANES):
        product = splat(1.0)
        for k in range(PROXIES):
            gaps = load(places, at) - item(places, k)
            product *= where(gaps * gaps <= 0.0, 1.0, gaps)
        store(scales, at, 1.0 / product)
    clear_shares(lanes)
    for i in range(start, stop, LANES):
        place, w = (load_part(rows.x, i, stop, low) - low) / width, load_weights(rows, i, stop)
        share_out(places, place, w, w * (load_part(rows.y, i, stop, baseline) - baseline), lanes)
        real_w = where(load_part(given.kinds, i, stop, TIED) < TIED, w, 0.0)
        heaviest_real = larger(real_w, heaviest_real)
    add_up_shares(lanes, scales, node)
    weight = total(load(node, 0) + load(node, LANES))
    is_even = weight >= _LEAST_ROWS * greatest(heaviest_real)
    for at in range(0, PROXIES, LANES):
        is_even &= every(weight * load(_LEAST_SHARES, at) <= load(node, at))
    if not is_even:
        return count
    for k in range(PROXIES):
        x, w = low + item(places, k) * width, item(node, k)
        count = _write(out, count, x, baseline + item(node, PROXIES + k) / w, w, PROXY)
    return count


@inlined
def _roundest_between(low: float, high: float) -> float:
    """The multiple of the greatest power of two with low < x ≤ high.

    Cutting there, rather than midway, cuts every set of rows at the same places.
    """
    if low < 0 <= high:
        return 0.0
    step = math.ldexp(1.0, min(math.frexp(high - low)[1], 1023))
    while not np.floor(high / step) * step > low:
        step /= 2
    return float(np.floor(high / step) * step)


@helper
def _write_stretch(given: Digest, start: int, stop: int, out: _Output, count: int) -> int:
    """Write a stretch as proxies, or as sites if its rows are few, or else write nothing.

    The sites at its two ends stay as they are, since they may be the nearest to a lone row.
    """
    x = given.rows.x
    first = first_from(x, start, stop, np.nextafter(item(x, start), math.inf))
    last = first_from(x, first, stop, item(x, stop - 1))
    if last - first < _FEWEST:
        return _write_sites(given, start, stop, out, count)
    begun = _write_sites(given, start, first, out, count)
    filled = _write_proxies(given, first, last, out, begun)
    return _write_sites(given, last, stop, out, filled) if filled > begun else count


@compiled
def _digest(given: Digest, uppers: Floats, widths: Floats, out: _Output) -> int:
    """Halve each zone's rows, depth first, until every stretch is written. Returns the count."""
    x, stops, start, count = given.rows.x, scratch(_DEEPEST, np.int64), 0, 0
    for zone in range(len(uppers)):
        stop = first_from(x, start, len(x), np.nextafter(item(uppers, zone), math.inf))
        widest, depth = item(widths, zone), 0
        while start < stop:
            low, high, written = item(x, start), item(x, stop - 1), count
            if widest == 0 or low == high:
                written = _write_sites(given, start, stop, out, count)
            elif high - low < widest and np.floor(low / widest) == np.floor(high / widest):
                written = _write_stretch(given, start, stop, out, count)
            if written == count:  # Go on with the left half, and stack the stop of the right.
                put(stops, depth, stop)
                stop, depth = first_from(x, start, stop, _roundest_between(low, high)), depth + 1
                continue
            start, count = stop, written
            if depth:
                stop, depth = item(stops, depth - 1), depth - 1
    return count


def digest(given: Digest, uppers: Floats, widths: Floats) -> Digest:
    """Digest rows, in the detail that each zone asks for. Zone k holds the x up to uppers[k].

    No stretch of proxies crosses the end of a zone, or a multiple of the zone's width. A width is a
    power of two, or 0 to keep every site.
    """
    out = np.empty((len(_Output._fields), len(given.kinds)))
    count = _digest(given, uppers, widths, _Output(*out))
    x, y, w, kinds = map(read_only, out[:, :count].copy())
    return Digest(Rows(x, y, w), kinds)
