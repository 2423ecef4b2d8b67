"""Keeping the engine's numbers in range, whatever the units of x and y."""

import math

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.problem import FIT, VARIANCE, Target
from fastsmooth._engine.runtime import OutFloats

_ORDINARY_EXPONENT = 64  # of two, for a length in x
_SMALLEST_X, _LARGEST_X = 1e-280, 1e300  # so that distances and their reciprocals stay in range


def refuse_extreme_x(low: float, high: float) -> None:
    """For the smoothers that take their lengths from the data, given its least and greatest x."""
    if not (size := max(-low, high)) or _SMALLEST_X <= size <= _LARGEST_X:
        return
    raise ValueError(
        f"the greatest |x| must be between {_SMALLEST_X:g} and {_LARGEST_X:g} for this "
        f"smoother, got {size:g}; rescale x"
    )


def _unit_exponent(sample: Sample, h: float) -> int:
    """In extreme units of x, a derivative's intermediate steps would leave the range of floats."""
    x = sample.checked.x
    return math.frexp(min(h, x.high - x.low, _LARGEST_X) or 1.0)[1]


def variance_target(sample: Sample, degree: int, deriv: int, h: float = math.inf) -> Target:
    """It always has a unit of its own, as squares leave that range sooner."""
    return Target(degree, deriv, VARIANCE, VARIANCE, math.ldexp(1, _unit_exponent(sample, h)))


def in_units(sample: Sample, target: Target, h: float = math.inf) -> tuple[Target, int]:
    """The target for scaled rows, and the power of two that its values are to be multiplied by."""
    if target.first == VARIANCE:
        return target, 0
    checked, unit = sample.checked, _unit_exponent(sample, h)
    unit = unit if abs(unit) > _ORDINARY_EXPONENT else 0
    if not unit and checked.y_scale == 1:
        return target, 0
    y_exponent = round(math.log2(checked.y_scale)) if target.first == FIT else 0
    return target._replace(unit=math.ldexp(1, unit)), -y_exponent - unit * target.deriv


def rescale(out: OutFloats, exponent: int) -> OutFloats:
    if exponent:
        with np.errstate(over="ignore"):
            np.ldexp(out, exponent, out=out)
    return out
