"""A short cycle that a smooth fit has left in its errors.

With a few noisy rows to a period, each turn of a cycle is weak evidence, and the chain judges them
one at a time. The periodogram adds them all up.
"""

import math

import numpy as np

from fastsmooth._engine.runtime import Floats

_FEWEST_TURNS, _SHORTEST = 16, 4.5  # A cycle turns this often, and has this many bundles to a turn.
_LEAST_SHARE = 0.25  # It holds this share of the errors' variance,
_LINE = 2  # within this many frequencies of its peak.
_AROUND = 16  # This many on each side give its background.
_SURE = 15  # Noise gives a peak of ln m plus this times the background with a chance of e^−this.


def leftover_period(scaled_errors: Floats) -> float | None:
    """Return the period in bundles of any clear cycle in these errors of equal variance."""
    m = len(scaled_errors)
    if m < _FEWEST_TURNS * _SHORTEST + 1:
        return None
    powers = np.abs(np.fft.rfft(scaled_errors)) ** 2
    k = _FEWEST_TURNS + int(powers[_FEWEST_TURNS : int(m / _SHORTEST) + 1].argmax())
    if not powers[k - _LINE : k + _LINE + 1].sum() > _LEAST_SHARE * powers.sum():
        return None
    background = np.median(powers[k - _AROUND : k + _AROUND + 1]) / math.log(2)
    return m / k if powers[k] > (math.log(m) + _SURE) * background else None
