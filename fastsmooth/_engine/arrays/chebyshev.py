"""Chebyshev nodes, on which a polynomial interpolates a smooth function almost as well as any."""

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats


def chebyshev_angles(count: int) -> Floats:
    """The θ whose cosines are the Chebyshev nodes, in increasing order of node."""
    return np.pi * (np.arange(count)[::-1] + 0.5) / count
