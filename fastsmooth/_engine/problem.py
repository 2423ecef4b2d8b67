"""What the engine is asked: which rows, which window, which output."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.runtime.array_types import Flags, Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import inlined
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.simd import item, lane_numbers, load_part, where
from fastsmooth._engine.runtime.vector_type import LANES, Vector

GAUSSIAN_RADIUS = 8.0  # The Gaussian's window ends this many h from its centre.
BASIS = 4  # A cubic, the highest degree in one column, has this many basis functions.


def read_only(array: Floats) -> Floats:
    """Return a read-only view. Records need one, as Numba matches their arrays by exact type."""
    view = array.view()
    view.setflags(write=False)
    return view


def _aligned(padded: OutFloats) -> OutFloats:
    """Drop LANES values so that the rest start on a cache line, and no vector lies across two."""
    return padded[-padded.ctypes.data // 8 % LANES :][: len(padded) - LANES]


def aligned_empty(size: int) -> OutFloats:
    return _aligned(np.empty(size + LANES))


def aligned_zeros(*shape: int) -> OutFloats:
    return _aligned(np.zeros(math.prod(shape) + LANES)).reshape(shape)


ABSENT = read_only(np.empty(0))  # It stands for an optional array that is not there.


class Rows(NamedTuple):
    """The data, as read-only arrays. If `w` is absent, every weight is 1."""

    x: Floats
    y: Floats
    w: Floats

    def part(self, span: slice) -> Rows:
        return Rows(self.x[span], self.y[span], self.w[span])

    def chosen(self, which: Indices | Flags) -> Rows:
        return Rows(*(part_of(column, which) for column in self))


@inlined
def rows_between(rows: Rows, start: int, stop: int) -> Rows:
    """This is `Rows.part` for compiled code."""
    return Rows(rows.x[start:stop], rows.y[start:stop], rows.w[start:stop])


@inlined
def weight_of(rows: Rows, i: int) -> float:
    return float(item(rows.w, i)) if is_present(rows.w) else 1.0


@inlined
def load_weights(rows: Rows, i: int, stop: int) -> Vector:
    """Return the weights of eight rows from row i on, with 0 for those at or past `stop`."""
    if is_present(rows.w):
        return load_part(rows.w, i, stop, 0.0)
    return where(lane_numbers() < stop - i, 1.0, 0.0)


class Bounds(NamedTuple):
    """Group g has the rows from rows[g] to rows[g + 1], and likewise the points.

    Each is sorted within its group, and no window reaches into another.
    """

    rows: Indices
    points: Indices

    @classmethod
    def of_one(cls, rows: int, points: int) -> Bounds:
        return cls(np.array([0, rows]), np.array([0, points]))


class Window(NamedTuple):
    """A kernel at one bandwidth: exp(−u²/2) or (1 − |u|^inner)^outer, for u = (X − x)/h."""

    h: float
    radius: float  # The kernel is 0 beyond this distance from the point.
    gaussian: bool
    inner: int
    outer: int
    excess: float = 0.0  # If the radius is a distance to some x, this is what rounding took off.
    before: float = math.inf  # The window is cut off this far before the point,
    after: float = math.inf  # and this far after it. A row right at a cut is in.

    @property
    def branches(self) -> int:
        """How many analytic pieces the kernel has: an odd power of |u| has a kink at 0."""
        return 1 + self.inner % 2


def part_of(column: Floats, which: slice | Indices | Flags) -> Floats:
    """Return part of an optional column. An absent column stays absent."""
    return read_only(column[which]) if is_present(column) else column


class Widths(NamedTuple):
    """Each point's h and `Window.excess`. If `h` is absent, one window serves all the points."""

    h: Floats = ABSENT
    excess: Floats = ABSENT

    def part(self, which: slice | Indices | Flags) -> Widths:
        return Widths(part_of(self.h, which), part_of(self.excess, which))


FIXED = Widths()


@inlined
def window_at(window: Window, widths: Widths, q: int) -> Window:
    """Return the window of point q, which is the same kernel at that point's bandwidth."""
    if not is_present(widths.h):
        return window
    h, excess = item(widths.h, q), item(widths.excess, q) if is_present(widths.excess) else 0.0
    _, _, gaussian, inner, outer, _, before, after = window
    return Window(h, window.radius / window.h * h, gaussian, inner, outer, excess, before, after)


def squared(window: Window) -> Window:
    """Return the window of K², which is a kernel of the same family."""
    h, radius, gaussian, inner, outer, excess, before, after = window
    h *= math.sqrt(0.5) if gaussian else 1.0
    return Window(h, radius, gaussian, inner, 2 * outer, excess, before, after)


compiled_squared = inlined(squared)


# The outputs at a point are Σ ℓ_i y_i, the leverage of a unit weight there, and Σ ℓ_i² Var y_i.
# Var y is 1/w, unless the rows have been given variance weights w²·Var y.
FIT, LEVERAGE, VARIANCE = range(3)


class Target(NamedTuple):
    """The outputs `first` to `last`, for derivative `deriv` with respect to x/unit.

    A result is a flat array, in which the k-th of these outputs at point q of n is at k·n + q.
    """

    degree: int
    deriv: int = 0
    first: int = FIT
    last: int = FIT
    unit: float = 1.0

    @property
    def outputs(self) -> int:
        return self.last - self.first + 1


@inlined
def channels(target: Target) -> int:
    """Count the sets of local sums needed: one under K, and for a variance another under K²."""
    return 2 if target.last == VARIANCE else 1
