"""Turning some functions of a basis onto their principal axes, in eight windows at once.

Jacobi's method finds even the least eigenvalue of a nearly diagonal matrix to full relative
accuracy (Demmel and Veselić 1992). So a second turn, from sums in the turned basis, is accurate.
"""

from fastsmooth._engine.columns.basis import entry
from fastsmooth._engine.runtime.array_types import OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import every, load, magnitude, root, splat, store, where
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import JACOBI_NEGLIGIBLE, JACOBI_SETTLED

_MOST_SWEEPS = 20  # Convergence is quadratic, and takes about six sweeps.


@inlined
def _combine(
    matrix: OutFloats, a: int, b: int, step: int, count: int, c: Vector, s: Vector, t: Vector
) -> None:
    """Replace the rows or columns at offsets a and b by c·a − t·b and s·a + c·b."""
    for k in range(0, count * step, step):
        first, second = load(matrix, a + k), load(matrix, b + k)
        store(matrix, a + k, c * first - t * second)
        store(matrix, b + k, s * first + c * second)


@helper
def _recombine(
    sums: OutFloats,
    size: int,
    change: OutFloats,
    count: int,
    a: int,
    b: int,
    c: Vector,
    s: Vector,
    t: Vector,
) -> None:
    """Replace φ_a and φ_b by c·φ_a − t·φ_b and s·φ_a + c·φ_b, in the sums and in `change`."""
    _combine(sums, entry(size, a, 0), entry(size, b, 0), LANES, count, c, s, t)
    _combine(sums, entry(size, 0, a), entry(size, 0, b), entry(size, 1, 0), count, c, s, t)
    _combine(change, a * count * LANES, b * count * LANES, LANES, count, c, s, t)


@helper
def turn_to_axes(sums: OutFloats, size: int, change: OutFloats, first: int, stop: int) -> None:
    """Make functions first:stop orthogonal to the earlier ones, and rotate them onto their axes.

    Their mean squares are left on the diagonal of the sums. `change` is a square of side `stop`
    with a row of coefficients for each function, and it is updated to match.
    """
    weight, one, zero = load(sums, 0), splat(1.0), splat(0.0)
    for a in range(stop):
        for b in range(a, stop):
            mean = where(weight <= 0.0, 0.0, load(sums, entry(size, a, b)) / weight)
            store(sums, entry(size, a, b), mean)
            store(sums, entry(size, b, a), mean)
    for a in range(first):  # Gram–Schmidt
        pivot = load(sums, entry(size, a, a))
        for b in range(a + 1, stop):
            share = where(pivot <= 0.0, 0.0, load(sums, entry(size, a, b)) / pivot)
            _recombine(sums, size, change, stop, a, b, one, 0.0 - share, zero)
    for _ in range(_MOST_SWEEPS):  # Jacobi's rotations
        settled = True
        for a in range(first, stop):
            for b in range(a + 1, stop):
                g_aa, g_bb = load(sums, entry(size, a, a)), load(sums, entry(size, b, b))
                g_ab, half = load(sums, entry(size, a, b)), 0.5 * (g_bb - g_aa)
                small = g_ab * g_ab <= JACOBI_SETTLED * magnitude(g_aa * g_bb) + JACOBI_NEGLIGIBLE
                if not every(small):
                    length = root(half * half + g_ab * g_ab)
                    tangent = g_ab / where(half < 0.0, half - length, half + length)
                    tangent, settled = where(small, 0.0, tangent), False
                    cosine = 1.0 / root(1.0 + tangent * tangent)
                    sine = tangent * cosine
                    _recombine(sums, size, change, stop, a, b, cosine, sine, sine)
        if settled:
            return
