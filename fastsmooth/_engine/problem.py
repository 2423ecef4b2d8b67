"""What the engine is asked: which rows, which window, which output."""

from typing import NamedTuple

import numpy as np

from fastsmooth._engine.compiled import Floats, inlined
from fastsmooth._engine.simd import item

EPS = 2.0**-52


def read_only(array: Floats) -> Floats:
    """A view that cannot be written to. Numba matches the arrays in a record by exact type."""
    view = array.view()
    view.setflags(write=False)
    return view


UNWEIGHTED = read_only(np.empty(0))


class Rows(NamedTuple):
    """The data, as read-only arrays. An empty `w` means that every weight is 1."""

    x: Floats
    y: Floats
    w: Floats

    def part(self, span: slice) -> "Rows":
        return Rows(self.x[span], self.y[span], self.w[span])


@inlined
def weight_of(rows: Rows, i: int) -> float:
    return float(item(rows.w, i)) if len(rows.w) else 1.0


class Window(NamedTuple):
    """A kernel at one bandwidth: exp(−u²/2) or (1 − |u|^inner)^outer, for u = (X − x)/h."""

    h: float
    radius: float
    gaussian: bool
    inner: int
    outer: int

    @property
    def pieces(self) -> int:
        """How many analytic pieces the kernel has: an odd power of |u| has a kink at 0."""
        return 1 + self.inner % 2


class Target(NamedTuple):
    """Derivative `deriv` of the local polynomial, or else the leverage of a unit weight.

    The derivative is with respect to x/unit.
    """

    degree: int
    deriv: int
    leverage: bool
    unit: float = 1.0
