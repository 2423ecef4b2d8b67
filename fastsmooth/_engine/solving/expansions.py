"""The kernels as power series for the methods on sorted rows, and a vectorised exponential."""

import functools
import math

import numpy as np

from fastsmooth._engine.runtime.array_types import Floats
from fastsmooth._engine.runtime.compiling import inlined
from fastsmooth._engine.runtime.simd import exponent_of, nearest, splat, two_to
from fastsmooth._engine.runtime.vector_type import Vector

MOST_TERMS = 32  # power sums, which is enough for the Gaussian's series times two cubics
INVERSE_FACTORIALS = np.array([1 / math.factorial(k) for k in range(MOST_TERMS + 1)])

# A shift table is square, and wide enough for the 19 coefficients of the tricube's square.
TABLE_WIDTH = 24
TABLE_SIZE = TABLE_WIDTH * TABLE_WIDTH
SQUARED_TABLES = 2 * TABLE_SIZE  # where those for K² start in `tables_about_edge`

# These add up to ln 2. The first has so few digits that k times it is exact (Cody and Waite, 1980).
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_BELL_RATE = -0.5 / math.log(2)
# These are the coefficients of the polynomial that interpolates 2^r for |r| ≤ 1/2.
_POWER_OF_TWO = (
    np.polynomial.Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


def _shift_table(polynomial: np.polynomial.Polynomial) -> Floats:
    """The table A for which P(a + b) = Σ A[j, k] a^j b^k, given the polynomial P."""
    table = np.zeros((TABLE_WIDTH, TABLE_WIDTH))
    for n, coefficient in enumerate(polynomial.coef.tolist()):
        for k in range(n + 1):
            table[n - k, k] = coefficient * math.comb(n, k)
    return table


@functools.cache
def tables_about_centre(inner: int, outer: int) -> Floats:
    """The sweep's tables for K = (1 − |u|^inner)^outer, and then for K².

    Where u = t − s is positive, the kernel is Σ A[j, k] s^j t^k.
    """
    u = np.polynomial.Polynomial([0, 1])
    mirror = (-1.0) ** np.arange(TABLE_WIDTH)[:, None]
    return np.ravel([mirror * _shift_table((1 - u**inner) ** (n * outer)) for n in (1, 2)])


@functools.cache
def tables_about_edge(inner: int, outer: int) -> Floats:
    """The careful method's tables for K where u < 0 and where u > 0, and then the same for K².

    At u = t − s the kernel is Σ A[j, k] v^j s^k, with v = 1 − |t|. Powers of v do not cancel near
    the edge, so the smallest weights keep their relative accuracy.
    """
    v = np.polynomial.Polynomial([0, 1])
    tables = [_shift_table((1 - (1 - v) ** inner) ** (n * outer)) for n in (1, 2)]
    return np.ravel([(table * (-1.0) ** np.arange(TABLE_WIDTH), table) for table in tables])


@inlined
def raised(base: Vector, exponent: int) -> Vector:
    power = splat(1.0)
    for _ in range(exponent):
        power *= base
    return power


@inlined
def log(value: Vector) -> Vector:
    """ln v for v from 1e-300 to 1e300, as k·ln 2 + 2 artanh s, with |s| < 0.18."""
    k = exponent_of(value * math.sqrt(2))
    fraction = value * two_to(0.0 - k)
    s = (fraction - 1) / (fraction + 1)
    series = splat(0.0)
    for n in range(19, 0, -2):
        series = series * (s * s) + 2 / n
    return k * math.log(2) + s * series


@inlined
def log1p(z: Vector) -> Vector:
    """ln(1 + z). The second term puts back what rounding took from a small z."""
    return log(1 + z) + (z - ((1 + z) - 1)) / (1 + z)


@inlined
def bell(u: Vector, power: int) -> Vector:
    """exp(−power·u²/2) to 13 digits, for |u| < 20. It takes two thirds of the time of `exp`."""
    z = (u * u) * (power * _BELL_RATE)
    k = nearest(z)
    r = z - k
    even, odd = splat(_POWER_OF_TWO[8]), splat(_POWER_OF_TWO[9])
    for n in range(6, -1, -2):
        even = even * (r * r) + _POWER_OF_TWO[n]
        odd = odd * (r * r) + _POWER_OF_TWO[n + 1]
    return (even + odd * r) * two_to(k)


@inlined
def exp(z: Vector) -> Vector:
    """e^z for |z| < 700, as 2^k e^r with |r| ≤ ln(2)/2. The library's exp does not vectorise."""
    k = nearest(z * (1 / _LN2_HIGH))
    r = z - k * _LN2_HIGH - k * _LN2_LOW
    even = odd = splat(0.0)
    for n in range(12, -1, -2):
        even = even * (r * r) + INVERSE_FACTORIALS[n]
        odd = odd * (r * r) + INVERSE_FACTORIALS[n + 1]
    return (even + odd * r) * two_to(k)
