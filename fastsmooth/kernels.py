"""The seven kernels.

>>> from fastsmooth import kernels
>>> kernels.epanechnikov([0.0, 0.5, 2.0])
array([0.75  , 0.5625, 0.    ])
>>> kernels.KERNELS["boxcar"].radius
0.5
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "KERNELS",
    "Kernel",
    "biweight",
    "boxcar",
    "epanechnikov",
    "gaussian",
    "triangular",
    "tricube",
    "triweight",
]


@dataclass(frozen=True)
class Kernel:
    """A kernel K(u), with u = (X − x)/h. Calling it gives K, which integrates to 1.

    Attributes
    ----------
    name
        What the ``kernel`` argument of the smoothing functions calls it.
    radius
        Half the width of its window, in units of h.
    peak
        K(0).
    mu2, roughness
        μ₂ = ∫ u² K and R(K) = ∫ K².
    exponents
        (a, b) for the shape (1 − |u|^a)^b, or None for the Gaussian's exp(−u²/2).
    """

    name: str
    radius: float
    peak: float
    mu2: float
    roughness: float
    exponents: tuple[int, int] | None

    def __call__(self, u: ArrayLike) -> NDArray[np.float64]:
        distance = np.abs(np.asarray(u, dtype=np.float64))
        inside = np.minimum(distance, self.radius)
        if self.exponents is None:
            shape = np.exp(-(inside**2) / 2)
        else:
            shape = (1 - inside ** self.exponents[0]) ** self.exponents[1]
        density: NDArray[np.float64] = self.peak * shape * np.heaviside(self.radius - distance, 1)
        return density


gaussian = Kernel("gaussian", 8.0, 1 / math.sqrt(2 * math.pi), 1.0, 0.5 / math.sqrt(math.pi), None)
epanechnikov = Kernel("epanechnikov", 1.0, 3 / 4, 1 / 5, 3 / 5, (2, 1))
boxcar = Kernel("boxcar", 0.5, 1.0, 1 / 12, 1.0, (2, 0))
triangular = Kernel("triangular", 1.0, 1.0, 1 / 6, 2 / 3, (1, 1))
biweight = Kernel("biweight", 1.0, 15 / 16, 1 / 7, 5 / 7, (2, 2))
triweight = Kernel("triweight", 1.0, 35 / 32, 1 / 9, 350 / 429, (2, 3))
tricube = Kernel("tricube", 1.0, 70 / 81, 35 / 243, 175 / 247, (3, 3))

KERNELS = frozendict(
    {k.name: k for k in (gaussian, epanechnikov, boxcar, triangular, biweight, triweight, tricube)}
)
