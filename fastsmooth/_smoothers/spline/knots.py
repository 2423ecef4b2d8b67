"""Where the knots go, such that rounding never decides what the data pins down."""

from typing import Any

import numpy as np

from fastsmooth._engine.ordering import Sites, sites_of
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import NEGLIGIBLE_MOVE


def merge_near_ties(sites: Sites) -> Sites:
    """Return the sites with each near-tie moved onto its distinct x, if that move is negligible."""
    distinct, (x, y, w) = sites.distinct, sites.members
    if len(distinct) == len(sites.rows.x):
        return sites
    below = distinct.searchsorted(x, "right") - 1
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    longest_move = NEGLIGIBLE_MOVE * np.minimum(gaps[below], gaps[below + 1])
    moved = np.where(x - distinct[below] <= longest_move, distinct[below], x)
    return sites_of(moved, y, w, tied=True)


def quantiles(x: Floats, count: int, starts: Any = 0, sizes: Any = None) -> Floats:
    """Return the quantiles of sorted x at j/(count + 1), as NumPy and R interpolate them.

    Columns of `starts` and `sizes` give a row for each of those runs of x.
    """
    gaps = (len(x) if sizes is None else sizes) - 1
    below, remainder = np.divmod(np.arange(1, count + 1) * gaps, count + 1)
    low, high = x[starts + below], x[starts + below + (remainder > 0)]
    share = remainder / (count + 1)
    gap = high - low
    return np.asarray(np.where(share < 0.5, low + gap * share, high - gap * (1 - share)))


def breakpoints(x: Floats, knots: Floats) -> Floats:
    """Return the first x, the distinct knots strictly inside the sorted x, and the last x.

    A knot that is a negligible distance from an x is moved onto it.
    """
    breaks = np.unique(np.concatenate([x[:1], knots[(x[0] < knots) & (knots < x[-1])], x[-1:]]))
    inner, lengths = breaks[1:-1], np.diff(breaks)
    above = x.searchsorted(inner)
    nearest = np.where(x[above] - inner <= inner - x[above - 1], x[above], x[above - 1])
    close = np.abs(nearest - inner) <= NEGLIGIBLE_MOVE * np.minimum(lengths[:-1], lengths[1:])
    inner[close] = nearest[close]
    return breaks
