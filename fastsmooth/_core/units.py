"""Keeping the engine's numbers in range, whatever the units of x and y.

The engine takes derivatives with respect to x/unit, on y times a scale. Both factors are powers of
two, so undoing them is exact.
"""

import math

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime import OutFloats

_ORDINARY_EXPONENT = 64  # A length in x from about 2^−64 to 2^64 needs no unit.
_SMALLEST_X, _LARGEST_X = 1e-280, 1e300  # These keep distances and their reciprocals in range.


def refuse_extreme_x(low: float, high: float) -> None:
    """Refuse this range of x if it is too extreme for a smoother that takes its lengths from x."""
    if not (size := max(-low, high)) or _SMALLEST_X <= size <= _LARGEST_X:
        return
    raise ValueError(
        f"the greatest |x| must be between {_SMALLEST_X:g} and {_LARGEST_X:g} for this "
        f"smoother, got {size:g}; rescale x"
    )


def _unit_exponent(sample: Sample, h: float) -> int:
    """Return the binary exponent of the length over which the curve changes: h, or x's range."""
    x = sample.checked.x
    return math.frexp(min(h, x.high - x.low, _LARGEST_X) or 1.0)[1]


def variance_target(sample: Sample, degree: int, deriv: int, h: float = math.inf) -> Target:
    """Ask for a variance. It always gets a unit of x, as squares leave the range of floats soon."""
    return Target(degree, deriv, VARIANCE, VARIANCE, math.ldexp(1, _unit_exponent(sample, h)))


def in_units(sample: Sample, target: Target, h: float = math.inf) -> tuple[Target, int]:
    """Return the target with a unit of x if one is needed, and the exponent to `rescale` by.

    A `variance_target` has its unit already, and `Noise.roots` undoes it.
    """
    if target.first == VARIANCE:
        return target, 0
    y_scale, x_exponent = sample.checked.y_scale, _unit_exponent(sample, h)
    if abs(x_exponent) <= _ORDINARY_EXPONENT:
        x_exponent = 0
    if not x_exponent and y_scale == 1:
        return target, 0
    y_exponent = round(math.log2(y_scale)) if target.first == FIT else 0
    return target._replace(unit=math.ldexp(1, x_exponent)), -y_exponent - x_exponent * target.deriv


def is_ordinary(sample: Sample) -> bool:
    """Return whether x, y and the weights are all of sizes that need no unit."""
    is_unscaled = sample.weight_scale == sample.checked.y_scale == 1
    return is_unscaled and abs(math.frexp(sample.checked.x.greatest)[1]) <= _ORDINARY_EXPONENT


def rescale(out: OutFloats, exponent: int) -> OutFloats:
    """Multiply by 2^exponent in place, and return the same array."""
    if exponent:
        with np.errstate(over="ignore"):
            np.ldexp(out, exponent, out=out)
    return out
