"""Sorting rows, merging their ties into sites, and the summaries that are built over sites."""

from fastsmooth._engine.ordering.points import IN_PLACE, Points, order_points, order_rows
from fastsmooth._engine.ordering.sites import Sites, sites_of
from fastsmooth._engine.ordering.sort import MOST_ROWS, sorted_rows
from fastsmooth._engine.ordering.ties import may_have_ties

__all__ = [
    "IN_PLACE",
    "MOST_ROWS",
    "Points",
    "Sites",
    "may_have_ties",
    "order_points",
    "order_rows",
    "sites_of",
    "sorted_rows",
]
