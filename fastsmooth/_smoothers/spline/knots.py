"""Where the knots go, such that rounding never decides what the data pins down."""

import numpy as np

from fastsmooth._engine.ordering import Sites, sites_of
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import NEGLIGIBLE_MOVE


def merge_near_ties(sites: Sites) -> Sites:
    """The sites, with x that differ only by rounding made equal where that is negligible."""
    distinct, (x, y, w) = sites.distinct, sites.members
    if len(distinct) == len(sites.rows.x):
        return sites
    kept = distinct.searchsorted(x, "right") - 1
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    room = NEGLIGIBLE_MOVE * np.minimum(gaps[kept], gaps[kept + 1])
    return sites_of(np.where(x - distinct[kept] <= room, distinct[kept], x), y, w, tied=True)


def quantiles(x: Floats, count: int) -> Floats:
    """Of sorted x at j/(count + 1), as NumPy and R interpolate them."""
    below, remainder = np.divmod(np.arange(1, count + 1) * (len(x) - 1), count + 1)
    low, high, share = x[below], x[below + (remainder > 0)], remainder / (count + 1)
    gap = high - low
    return np.asarray(np.where(share < 0.5, low + gap * share, high - gap * (1 - share)))


def breakpoints(x: Floats, knots: Floats) -> Floats:
    """The ends of the sorted x, with the knots between. One that is all but on an x moves to it."""
    breaks = np.unique(np.concatenate([x[:1], knots[(x[0] < knots) & (knots < x[-1])], x[-1:]]))
    inner, lengths = breaks[1:-1], np.diff(breaks)
    above = x.searchsorted(inner)
    nearest = np.where(x[above] - inner <= inner - x[above - 1], x[above], x[above - 1])
    close = np.abs(nearest - inner) <= NEGLIGIBLE_MOVE * np.minimum(lengths[:-1], lengths[1:])
    inner[close] = nearest[close]
    return breaks
