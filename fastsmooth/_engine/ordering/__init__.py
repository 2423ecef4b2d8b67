"""Sorting rows, merging their ties into sites, and the summaries that are built over sites."""

from fastsmooth._engine.ordering.digests import PROXY, REAL, Digest, digest
from fastsmooth._engine.ordering.points import IN_PLACE, Points, order_points, order_rows
from fastsmooth._engine.ordering.sites import Sites, sites_of
from fastsmooth._engine.ordering.sort import FEW_ROWS, MOST_ROWS, sorted_rows
from fastsmooth._engine.ordering.ties import may_have_ties

__all__ = [
    "FEW_ROWS",
    "IN_PLACE",
    "MOST_ROWS",
    "PROXY",
    "REAL",
    "Digest",
    "Points",
    "Sites",
    "digest",
    "may_have_ties",
    "order_points",
    "order_rows",
    "sites_of",
    "sorted_rows",
]
