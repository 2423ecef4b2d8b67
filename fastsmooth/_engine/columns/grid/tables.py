"""The taps by which one axis of the grid takes in a site, and gives out the moments at a point.

A tap is a weight on a node. A site or a point has lists of taps on TAPS consecutive nodes. Each tap
depends on the place t within the cell, and is stored as a Chebyshev series in t.

On a long axis, the Gaussian is the convolution of three: a narrow one to spread, a wide one between
the nodes and a narrow one to read. The narrow ones are least-squares fits rather than samples,
which takes fewer taps. A short axis is one cell, whose nodes are the sites' Chebyshev moments.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._engine.problem import ABSENT
from fastsmooth._engine.runtime.array_types import Floats, Table

TAPS = 16  # A list of taps fills two vectors.
LISTS = 7  # One list spreads, five read the moments up to the fourth, and one pads those to pairs.
SHORT = 0.75  # An axis is short up to this half length, beyond which TAPS terms are too few.
SHORT_BASIS = 2.5  # Along a short axis z runs to ± this, which evens out the moments' errors.

ERROR_REACH, FAR_ERROR = 9.0, 2e-19  # Beyond the first, an axis's error is at most the second.

_TERMS = 10  # A tap's series has this many terms on a long axis, where cells are narrow.
_CUT = 8.6  # The wide Gaussian is cut off here, where it is below 1e-18.


class Split(NamedTuple):
    """How a long axis splits the Gaussian in three."""

    spacing: float  # the distance between nodes, in units of h
    narrow: float  # the variance of each narrow part, chosen for the least error at that spacing
    error: float  # as in `Taps`


_COARSE, _FINE = Split(0.23, 0.075, 3e-15), Split(0.19, 0.05, 2e-15)
SPLITS = _COARSE, _COARSE, _FINE  # These are by degree, as fourth moments lose more digits.


class Taps(NamedTuple):
    lists: Table  # a row for each list, with TAPS coefficients for each term of the series
    terms: int  # how many terms are in use
    length: int  # how many taps of a list are in use
    between_nodes: Floats  # the wide Gaussian's samples, or absent if there is no convolution
    error: float  # a site of unit weight puts moment j off by at most this times 8^j


def _gaussian(u: Floats, variance: float) -> Floats:
    return np.asarray(np.exp(-u * u / (2 * variance)) / math.sqrt(variance))


@functools.cache
def interpolation(terms: int) -> tuple[Floats, Table]:
    """Chebyshev's nodes in [−1, 1], and the matrix from values there to a series' coefficients."""
    places = chebyshev.chebpts1(terms)
    return places, np.asarray(np.linalg.inv(chebyshev.chebvander(places, terms - 1)), np.float64)


def _taps(lists: list[Table], between_nodes: Floats, error: float) -> Taps:
    table, (terms, count) = np.zeros((LISTS, TAPS, TAPS)), lists[0].shape
    table[: len(lists), :terms, :count] = lists
    return Taps(table.reshape(LISTS, -1), terms, count, between_nodes, error)


@functools.cache
def long_taps(split: Split, zoom: float) -> Taps:
    """The taps of a long axis, for the moments of u under the kernel exp(−(zoom·u)²/2)."""
    (spacing, narrow, error), (places, to_series) = split, interpolation(_TERMS)
    sites, nodes = np.linspace(-11, 11, 221)[:, None], (np.arange(TAPS) - (TAPS - 1) / 2) * spacing
    u, reach = sites - places * spacing / 2, math.floor(_CUT / spacing)

    def fitted(variance: float, wanted: Table) -> Table:
        """Weights for Gaussians at the nodes, such that their sum is as `wanted` at every site."""
        taps = np.linalg.lstsq(_gaussian(sites - nodes, variance), wanted @ to_series.T, 1e-17)[0]
        return np.asarray(taps.T, np.float64)

    reading = (fitted(1 - narrow, u**j * _gaussian(u, 1)) / zoom**j for j in range(5))
    offsets = spacing * np.arange(-reach, reach + 1, dtype=np.float64)
    between_nodes = _gaussian(offsets, 1 - 2 * narrow)
    return _taps([fitted(1 - 2 * narrow, _gaussian(u, 1 - narrow)), *reading], between_nodes, error)


def short_reach(half_length: float) -> float:
    """How far from the middle of a short axis a point may lie."""
    return max(half_length, 0.5)


def short_taps(half_length: float, zoom: float) -> Taps:
    """The taps of a short axis: K·z^j as a series in the places of both the point and the site."""
    places, to_series = interpolation(TAPS)
    u = half_length * places - short_reach(half_length) * places[:, None]
    kernel = _gaussian(zoom * u, 1)
    reading = (to_series @ (kernel * (SHORT_BASIS * places) ** j) @ to_series.T for j in range(5))
    return _taps([np.eye(TAPS), *reading], ABSENT, 4e-15 + 4e-13 * (half_length / SHORT) ** 12)


NO_AXIS = _taps([np.ones((1, 1))] * 2, ABSENT, 0.0)  # An unused axis has one tap, which is 1.
