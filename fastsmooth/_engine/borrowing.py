"""Staying safe on the caller's arrays, which another thread may write to during a call.

Three methods read such arrays in place, and keep to their bounds whatever values they meet: the
Gaussian's cells, the search of intervals, and the sweep. All the other methods trust their rows to
be in order and in range, so they get copies, which are checked after they are made.
"""

import math

from fastsmooth._engine.compiled import Floats
from fastsmooth._engine.problem import Rows, read_only
from fastsmooth._engine.survey import Survey, survey

# The binary exponents that the greatest weight and the greatest |y| may have for sums of
# w·y² to stay in range. Beyond these they are rescaled.
WEIGHT_EXPONENTS, Y_EXPONENTS = (-100, 100), (-300, 400)
WIDEST_WEIGHTS = 1e100  # the greatest ratio of positive weights; sums underflow beyond it

_LARGEST_Y, _HEAVIEST = 2.0 ** Y_EXPONENTS[1], 2.0 ** WEIGHT_EXPONENTS[1]
_LIGHTEST = 2.0 ** (WEIGHT_EXPONENTS[0] - 2) / WIDEST_WEIGHTS


def require_unchanged(is_as_checked: bool) -> None:
    if not is_as_checked:
        raise RuntimeError(
            "the data changed during the call; if another thread writes to it, pass a copy"
        )


def require_sorted(x: Floats) -> Survey:
    """For a copy of values that were found to be finite, and should now be in order."""
    require_unchanged(len(x) > 0)
    found = survey(x)
    require_unchanged(found.sorted and found.greatest < math.inf)
    return found


def require_in_range(y: Floats, w: Floats) -> None:
    """For copies of the scaled y and weights of rows that were found to take part."""
    found = survey(y)
    require_unchanged(not found.has_nan and found.greatest <= _LARGEST_Y)
    if len(w):
        found = survey(w)
        require_unchanged(not found.has_nan and _LIGHTEST <= found.low <= found.high <= _HEAVIEST)


def copy_of_sites(borrowed: Rows) -> Rows:
    """Of rows that were found to have increasing x."""
    x, y, w = (read_only(column.copy()) for column in borrowed)
    require_unchanged(require_sorted(x).increasing)
    require_in_range(y, w)
    return Rows(x, y, w)
