"""The local polynomial η in Newton's basis, φ_a = (X − z_0) … (X − z_(a−1)) in a unit of x.

It is an array with the *picks* z_a, the coefficients, and the reciprocal of that unit.
"""

from fastsmooth._engine.problem import BASIS
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import item, put, splat
from fastsmooth._engine.runtime.vector_type import Vector

PICKS, PER_X, BETAS, POLYNOMIAL_SIZE = 0, BASIS - 1, BASIS, 2 * BASIS


@inlined
def basis_at(
    polynomial: Floats, x: Vector, offset: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return each φ_a at x + offset. Differences of raw x keep the digits of a tight cluster."""
    per_x = item(polynomial, PER_X)
    first = ((x - item(polynomial, PICKS)) + offset) * per_x
    second = first * ((x - item(polynomial, PICKS + 1)) + offset) * per_x
    return splat(1.0), first, second, second * ((x - item(polynomial, PICKS + 2)) + offset) * per_x


@inlined
def value_at(polynomial: Floats, x: Vector, offset: Vector) -> Vector:
    value = splat(item(polynomial, BETAS + BASIS - 1))
    for a in range(BASIS - 2, -1, -1):
        factor = ((x - item(polynomial, PICKS + a)) + offset) * item(polynomial, PER_X)
        value = item(polynomial, BETAS + a) + factor * value
    return value


@helper
def put_pick_first(polynomial: OutFloats, pick: float) -> None:
    """Write the same polynomial with this as its first pick, and the others moved back."""
    for a in range(BASIS - 2, -1, -1):
        factor = (pick - item(polynomial, PICKS + a)) * item(polynomial, PER_X)
        put(
            polynomial,
            BETAS + a,
            item(polynomial, BETAS + a) + factor * item(polynomial, BETAS + a + 1),
        )
        put(polynomial, PICKS + a, item(polynomial, PICKS + a - 1) if a else pick)


@helper
def set_sum(polynomial: Floats, step: Floats, share: float, out: OutFloats) -> None:
    """Set the polynomial plus this share of another with the same picks."""
    for at in range(POLYNOMIAL_SIZE):
        put(out, at, item(polynomial, at) + (share * item(step, at) if at >= BETAS else 0.0))
