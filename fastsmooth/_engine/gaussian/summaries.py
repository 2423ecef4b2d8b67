"""A summary of the rows: leaves where they are dense, and the rows themselves elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastsmooth._engine.arrays.borrowing import require_sorted, require_weights
from fastsmooth._engine.gaussian.leaves import (
    BASELINE,
    CENTRE,
    COUNT,
    HIGH,
    LEAF_SIZE,
    LOW,
    SQUARE,
    WIDTH,
    WY,
    Condensed,
    Leaves,
    W,
    finish_leaves,
)
from fastsmooth._engine.gaussian.tables import CELL_NODES
from fastsmooth._engine.ordering.points import Points
from fastsmooth._engine.ordering.sites import Sites, sites_of
from fastsmooth._engine.ordering.sort import sort_rows
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime.array_types import Floats, Indices, Table
from fastsmooth._engine.runtime.optional import is_present

_NO_LEAVES = Leaves(*[ABSENT] * len(Leaves._fields))


@dataclass(frozen=True)
class Summary:
    """The `leaves` and the sorted `raw` rows together hold each row once.

    The leaves begin with the `spread` ones, in order of x. The others are *heaps*, whose rows are
    all tied. A heap loses nothing, so the `sites` include the heaps with the raw rows, and they are
    exact in any window that no spread leaf reaches.
    """

    leaves: Leaves
    spread: Leaves
    raw: Rows
    sites: Sites
    has_variance_weights: bool  # Otherwise Var y is 1/w, and the leaves' squares are w·y².
    is_rough: bool = False  # A leaf that an edge cuts then counts whole, with no doubt.

    @classmethod
    def of_sites(cls, sites: Sites) -> Summary:
        """Return the summary in which every row is raw."""
        return cls(_NO_LEAVES, _NO_LEAVES, sites.members, sites, sites.variance_sites is not None)

    @cached_property
    def nodes(self) -> Floats:
        """The x of each leaf's eight proxies, rounded to floats."""
        centres, widths = self.leaves.facts(CENTRE), self.leaves.facts(WIDTH)
        return read_only((centres[:, None] + widths[:, None] * CELL_NODES).ravel())

    def spread_within(self, lows: Floats, highs: Floats) -> tuple[Indices, Indices]:
        """Return the starts and stops of the runs of spread leaves that reach into these ranges."""
        return self.spread.highs.searchsorted(lows), self.spread.lows.searchsorted(highs, "right")


def _in_order(rows: Rows, variance_weights: Floats) -> tuple[Rows, Floats]:
    """Sort copies of usable rows, and check them in case the originals have changed."""
    if not len(rows.x):
        return rows, variance_weights
    x, y, w, order, deal = sort_rows(rows, None)
    require_sorted(x)
    require_weights(w)
    if is_present(variance_weights):
        variance_weights = Points(x, order, deal).arrange(variance_weights)
    return Rows(*map(read_only, (x, y, w))), variance_weights


def _sites_of(rows: Rows, variance_weights: Floats) -> Sites:
    sites = sites_of(*rows, tied=bool((rows.x[1:] == rows.x[:-1]).any()))
    return sites.with_variance_weights(variance_weights) if is_present(variance_weights) else sites


def _joined(
    rows: Rows, variance_weights: Floats, tied: Table, copies: int, has_variance_weights: bool
) -> tuple[Rows, Floats]:
    """Add the records of tied rows to sorted rows, each as copies that share its weight."""
    if not len(tied):
        return rows, variance_weights
    x, weights = tied[:, LOW], tied[:, W] / copies
    places = rows.x.searchsorted(x).repeat(copies)

    def inserted(column: Floats, values: Floats) -> Floats:
        return read_only(np.insert(column, places, values.repeat(copies)))

    w = rows.w
    if is_present(w) or (weights != 1).any():
        w = inserted(w if is_present(w) else np.ones(len(rows.x)), weights)
    if has_variance_weights:
        variance_weights = inserted(variance_weights, tied[:, SQUARE] / copies)
    y = tied[:, BASELINE] + tied[:, WY] / tied[:, W]
    return Rows(inserted(rows.x, x), inserted(rows.y, y), w), variance_weights


def summarise(condensed: Condensed, has_variance_weights: bool) -> Summary:
    """Return the summary of all the rows, once the pass over them is complete."""
    records = condensed.records.reshape(-1, LEAF_SIZE)
    counts, is_spread = records[:, COUNT], records[:, LOW] < records[:, HIGH]
    spread, heaps = np.flatnonzero(is_spread), np.flatnonzero(~is_spread & (counts > 1))
    leaves = finish_leaves(condensed.records, np.append(spread, heaps))
    raw = _in_order(condensed.raw, condensed.raw_variance_weights)
    raw = _joined(*raw, records[counts == 1], 1, has_variance_weights)
    # A heap has two members, so that no rule takes it for a row that is alone at its site.
    sites = _sites_of(*_joined(*raw, records[heaps], 2, has_variance_weights))
    return Summary(leaves, leaves.first(len(spread)), raw[0], sites, has_variance_weights)
