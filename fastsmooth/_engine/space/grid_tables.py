"""How one axis of the grid takes in a site, and gives out the moments at a point.

Each is a list of TAPS weights on consecutive nodes, as Chebyshev series in the place within a cell.

On a long axis, the Gaussian is split in three: a narrow one to spread, a wide one between the nodes
and a narrow one to read. The narrow ones are least-squares fits rather than samples, which takes
fewer taps. A short axis is a single cell, whose nodes are the Chebyshev moments of the sites.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._engine.compiled import Floats, Table

TAPS = 16
LISTS = 7  # one to spread, and one to read each moment up to the fourth, padded to pairs
SPACING = 0.23  # of the nodes, in units of h: the most that leaves errors near rounding
SHORT = 0.5  # half the length of the longest short axis, and how far from its middle it is read
SHORT_BASIS = 4.0  # the basis along a short axis runs from minus this to this

_NARROW = 0.075  # the variance that gives the least error at this spacing
_TERMS = 10
_REACH = math.floor(8.6 / SPACING)


class Taps(NamedTuple):
    lists: Table  # [list, term, tap], flattened to two dimensions
    terms: int
    count: int


def _gaussian(u: Floats, variance: float) -> Floats:
    return np.asarray(np.exp(-u * u / (2 * variance)) / math.sqrt(variance))


BETWEEN_NODES = _gaussian(SPACING * np.arange(-_REACH, _REACH + 1), 1 - 2 * _NARROW)


def _interpolation(terms: int) -> tuple[Floats, Table]:
    """Places in [−1, 1], and the matrix that takes values there to a Chebyshev series."""
    places = chebyshev.chebpts1(terms)
    return places, np.linalg.inv(chebyshev.chebvander(places, terms - 1))


def _padded(lists: list[Table], count: int = TAPS) -> Taps:
    table = np.zeros((LISTS, TAPS, TAPS))
    for own, given in zip(table, lists, strict=False):
        own[: len(given), :count] = given
    return Taps(table.reshape(LISTS, -1), len(lists[0]), count)


@functools.cache
def long_taps(unit: float) -> Taps:
    """For the moments of u, where the kernel is that of unit·u."""
    places, to_series = _interpolation(_TERMS)
    sites, nodes = np.linspace(-11, 11, 221)[:, None], (np.arange(TAPS) - (TAPS - 1) / 2) * SPACING
    u = sites - places * SPACING / 2

    def taps(variance: float, wanted: Table) -> Table:
        """Gaussians at the nodes that add up to what is wanted at every site."""
        return np.linalg.lstsq(_gaussian(sites - nodes, variance), wanted @ to_series.T, 1e-17)[0].T

    reading = (taps(1 - _NARROW, u**j * _gaussian(u, 1)) / unit**j for j in range(5))
    return _padded([taps(1 - 2 * _NARROW, _gaussian(u, 1 - _NARROW)), *reading])


def short_taps(half_length: float, unit: float) -> Taps:
    places, to_series = _interpolation(TAPS)
    kernel = _gaussian(unit * (half_length * places - SHORT * places[:, None]), 1)
    reading = (to_series @ (kernel * (SHORT_BASIS * places) ** j) @ to_series.T for j in range(5))
    return _padded([np.eye(TAPS), *reading])


NO_AXIS = _padded([np.ones((1, 1))] * 2, 1)


def error_bound(distance: Floats, degree: int) -> Floats:
    """On moment j along one axis, over 8^j, from a unit weight this far away or farther."""
    return np.asarray((2e-15, 2e-15, 7e-15)[degree] * (1 + 4 * _gaussian(distance, 2)))


ERROR_REACH, FAR_ERROR = 9.0, 2e-19  # beyond that distance, the bound is this
