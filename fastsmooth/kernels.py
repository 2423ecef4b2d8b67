"""The seven kernels. ``KERNELS`` maps their names to them.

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

    The smoothers take only the seven kernels of this module, as objects or by name.

    Attributes
    ----------
    name : str
        The name by which the ``kernel`` argument of a smoother selects it.
    radius : float
        Half the width of its window, in units of h. K is 0 beyond that, even for the Gaussian,
        whose radius is 8.
    peak : float
        The greatest value, K(0).
    mu2 : float
        The second moment, μ₂ = ∫ u² K(u) du, which scales a fit's bias.
    roughness : float
        R(K) = ∫ K(u)² du, which scales a fit's variance.
    exponents : tuple of (int, int) or None
        (a, b) for the shape (1 − |u|^a)^b, or None for the Gaussian's exp(−u²/2).

    Examples
    --------
    >>> from fastsmooth.kernels import epanechnikov
    >>> epanechnikov.peak, epanechnikov.mu2, epanechnikov.exponents
    (0.75, 0.2, (2, 1))
    """

    name: str
    radius: float
    peak: float
    mu2: float
    roughness: float
    exponents: tuple[int, int] | None

    def __call__(self, u: ArrayLike) -> NDArray[np.float64]:
        """Evaluate the kernel.

        Parameters
        ----------
        u : array_like
            Signed distances from the centre of the window, in units of h.

        Returns
        -------
        ndarray
            K(u), with the shape of `u`. A single number gives a NumPy float, and NaN gives NaN.

        Examples
        --------
        >>> from fastsmooth.kernels import triangular
        >>> triangular([-0.5, 0.0, 0.25, 2.0])
        array([0.5 , 1.  , 0.75, 0.  ])
        """
        distance = np.abs(np.asarray(u, dtype=np.float64))
        inside = np.minimum(distance, self.radius)
        if self.exponents is None:
            shape = np.exp(-(inside**2) / 2)
        else:
            a, b = self.exponents
            shape = (1 - inside**a) ** b
        # The step is 1 at the edge, so the window is closed, and unlike a comparison it keeps NaN.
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
