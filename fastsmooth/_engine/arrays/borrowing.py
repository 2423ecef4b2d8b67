"""Staying safe on borrowed arrays: the caller's, which another thread may write to during a call.

Four methods read such arrays in place, and stay in bounds whatever values they meet: the Gaussian's
cells, the search of intervals, the narrow method and the sweep. All the others trust x to be in
order and the weights to be in range, so they get copies of those, which are checked after they are
made. No index depends on y.
"""

import math

import numpy as np

from fastsmooth._engine.arrays.surveys import Survey, survey
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run, stream_spans

# The greatest weight has a binary exponent between these, so that sums of w·y² stay in range.
WEIGHT_EXPONENTS = -100, 100
WIDEST_WEIGHTS = 1e100  # Sums underflow if positive weights have a greater ratio than this.

_HEAVIEST = 2.0 ** WEIGHT_EXPONENTS[1]
_LIGHTEST = 2.0 ** (WEIGHT_EXPONENTS[0] - 2) / WIDEST_WEIGHTS


def copy_of(values: Floats) -> OutFloats:
    """Copy an array on several threads, which share the cost of mapping the new memory."""
    if len(values) <= STREAM_ROWS:
        return values.copy()
    copy = np.empty(values.shape)
    run(lambda span: np.copyto(copy[span], values[span]), stream_spans(len(values)))
    return copy


def require_unchanged(is_as_checked: bool) -> None:
    """Raise if a copy lacks a property that the borrowed array had when it was checked."""
    if not is_as_checked:
        raise RuntimeError(
            "the data changed during the call; if another thread writes to it, pass a copy"
        )


def require_sorted(x: Floats) -> Survey:
    """Check that a copy of x is finite, in order and not empty, and return its survey."""
    require_unchanged(len(x) > 0)
    found = survey(x)
    require_unchanged(found.sorted and found.greatest < math.inf)
    return found


def require_weights(w: Floats) -> None:
    """Check that a copy of the scaled, positive weights is in range, if there are weights."""
    if is_present(w):
        found = survey(w)
        require_unchanged(not found.has_nan and _LIGHTEST <= found.low <= found.high <= _HEAVIEST)


def copy_of_sites(borrowed: Rows) -> Rows:
    """Return borrowed sites with checked copies of x and w. Their y stays borrowed."""
    x, w = read_only(copy_of(borrowed.x)), read_only(copy_of(borrowed.w))
    require_unchanged(require_sorted(x).increasing)
    require_weights(w)
    return Rows(x, borrowed.y, w)
