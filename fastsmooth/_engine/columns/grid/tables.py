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

from fastsmooth._engine.problem import ABSENT
from fastsmooth._engine.runtime.array_types import Floats, Table

TAPS = 16
LISTS = 7  # one to spread, and one to read each moment up to the fourth, padded to pairs
SHORT = 0.75  # half the length of the longest short axis
SHORT_BASIS = 2.5  # the basis along a short axis runs to ± this, which evens its moments' errors

ERROR_REACH, FAR_ERROR = 9.0, 2e-19  # beyond that distance, an axis's error is at most this

_TERMS = 10
_CUT = 8.6  # of the wide Gaussian, which is below 1e-18 there


class Split(NamedTuple):
    spacing: float  # of the nodes, in units of h
    narrow: float  # the variance that gives the least error at that spacing
    error: float


_COARSE, _FINE = Split(0.23, 0.075, 3e-15), Split(0.19, 0.05, 2e-15)
SPLITS = _COARSE, _COARSE, _FINE  # by degree, as fourth moments lose more digits


class Taps(NamedTuple):
    lists: Table  # a row for each, with the taps of one term after those of the last
    terms: int
    length: int  # of a list
    between_nodes: Floats  # what to convolve with, if anything
    error: float  # in moment j, over 8^j, from a site of unit weight


def _gaussian(u: Floats, variance: float) -> Floats:
    return np.asarray(np.exp(-u * u / (2 * variance)) / math.sqrt(variance))


@functools.cache
def interpolation(terms: int) -> tuple[Floats, Table]:
    """Chebyshev's nodes in [−1, 1], and the matrix that takes values there to his series."""
    places = chebyshev.chebpts1(terms)
    return places, np.asarray(np.linalg.inv(chebyshev.chebvander(places, terms - 1)), np.float64)


def _taps(lists: list[Table], between_nodes: Floats, error: float) -> Taps:
    table, (terms, count) = np.zeros((LISTS, TAPS, TAPS)), lists[0].shape
    table[: len(lists), :terms, :count] = lists
    return Taps(table.reshape(LISTS, -1), terms, count, between_nodes, error)


@functools.cache
def long_taps(split: Split, unit: float) -> Taps:
    """For the moments of u, where the kernel is that of unit·u."""
    (spacing, narrow, error), (places, to_series) = split, interpolation(_TERMS)
    sites, nodes = np.linspace(-11, 11, 221)[:, None], (np.arange(TAPS) - (TAPS - 1) / 2) * spacing
    u, reach = sites - places * spacing / 2, math.floor(_CUT / spacing)

    def fitted(variance: float, wanted: Table) -> Table:
        """Gaussians at the nodes that add up to what is wanted at every site."""
        taps = np.linalg.lstsq(_gaussian(sites - nodes, variance), wanted @ to_series.T, 1e-17)[0]
        return np.asarray(taps.T, np.float64)

    reading = (fitted(1 - narrow, u**j * _gaussian(u, 1)) / unit**j for j in range(5))
    between_nodes = _gaussian(
        spacing * np.arange(-reach, reach + 1, dtype=np.float64), 1 - 2 * narrow
    )
    return _taps([fitted(1 - 2 * narrow, _gaussian(u, 1 - narrow)), *reading], between_nodes, error)


def short_reach(half_length: float) -> float:
    """How far from the middle of a short axis it can be read."""
    return max(half_length, 0.5)


def short_taps(half_length: float, unit: float) -> Taps:
    places, to_series = interpolation(TAPS)
    kernel = _gaussian(
        unit * (half_length * places - short_reach(half_length) * places[:, None]), 1
    )
    reading = (to_series @ (kernel * (SHORT_BASIS * places) ** j) @ to_series.T for j in range(5))
    return _taps([np.eye(TAPS), *reading], ABSENT, 4e-15 + 4e-13 * (half_length / SHORT) ** 12)


NO_AXIS = _taps([np.ones((1, 1))] * 2, ABSENT, 0.0)
