"""Numbers of 32 digits, each the unevaluated sum of two floats (Dekker 1971).

One is held as a `complex`, whose real part is the rounded value and whose imaginary part is what
rounding left out. That gives Numba arrays of them, but only negation works as an operator.
"""

from fastsmooth._engine.runtime.compiling import inlined
from fastsmooth._engine.runtime.simd import fused_number
from fastsmooth._engine.runtime.vector_type import Vector


@inlined
def difference(a: float, b: float) -> complex:
    """Return a − b exactly, by Knuth's two-sum."""
    high = a - b
    b_part = high - a
    return complex(high, (a - (high - b_part)) - (b + b_part))


@inlined
def two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Return a + b in each lane, as the rounded sum and what rounding left out."""
    high = a + b
    b_part = high - a
    return high, (a - (high - b_part)) + (b - b_part)


@inlined
def _normalized(high: float, low: float) -> complex:
    """Return high + low with the rounded value first, by Dekker's fast two-sum."""
    rounded = high + low
    return complex(rounded, low - (rounded - high))


@inlined
def is_less(a: complex, b: complex) -> bool:
    return (a.real < b.real) | ((a.real == b.real) & (a.imag < b.imag))


@inlined
def minus(a: complex, b: complex) -> complex:
    """Return a − b, to 32 digits of the larger operand."""
    leading = difference(a.real, b.real)
    return _normalized(leading.real, leading.imag + (a.imag - b.imag))


@inlined
def plus(a: complex, b: complex) -> complex:
    return minus(a, -b)


@inlined
def times(a: complex, b: complex) -> complex:
    high = fused_number(a.real, b.real, 0.0)  # A plain product might be fused into the next sum.
    return _normalized(
        high, fused_number(a.real, b.real, -high) + (a.real * b.imag + a.imag * b.real)
    )


@inlined
def reciprocal(a: complex) -> complex:
    """Return 1/a, by one Newton step from the reciprocal of the rounded value."""
    high = 1 / a.real
    return _normalized(high, high * (fused_number(-high, a.real, 1.0) - high * a.imag))
