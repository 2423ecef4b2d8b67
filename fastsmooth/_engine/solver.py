"""The one solver: the normal equations of eight local polynomials at once, and their guard.

For any basis φ_0 … φ_p of the polynomials, a system holds

    GRAM      G_ab = Σ w K φ_a φ_b, for a ≤ b
    RESPONSE  T_a = Σ w K φ_a y
    PROBE     e_a = φ_a, or a derivative of it, at the point
    NOISE     σ_a, such that G_ab is off by at most σ_a σ_b

The estimate is eᵀG⁻¹T, and the leverage of a unit weight is eᵀG⁻¹e. At degree 1 in powers of
X − x, the estimate is (S_2 T_0 − S_1 T_1)/(S_0 S_2 − S_1²), the local linear closed form.
"""

from fastsmooth._engine.compiled import Floats, OutFloats, inlined
from fastsmooth._engine.problem import Target
from fastsmooth._engine.simd import (
    LANES,
    Vector,
    accumulate,
    larger,
    load,
    magnitude,
    root,
    splat,
    store,
)

BASIS = 4  # functions at most, for degree 3

# Offsets in a system. Entry a of a part lies a·LANES further on; G_ab is entry a·BASIS + b.
GRAM = 0
RESPONSE = GRAM + BASIS * BASIS * LANES
PROBE = RESPONSE + BASIS * LANES
NOISE = PROBE + BASIS * LANES
SYSTEM_SIZE = NOISE + BASIS * LANES

# The largest bound on the relative error that is accepted; the promise is 1e-9.
DOUBT_LIMIT = 2.5e-10

# Added to the noise, so that sums near underflow are never trusted.
_NOISE_FLOOR = 1e-130


@inlined
def gram(a: int, b: int) -> int:
    return GRAM + (a * BASIS + b) * LANES


@inlined
def adds_level(target: Target) -> bool:
    """Whether a constant that was taken off y has to be added back to the value."""
    return target.deriv == 0 and not target.leverage


@inlined
def set_power_basis(
    system: OutFloats,
    s_sums: Floats,
    t_sums: Floats,
    start: int,
    t: Vector,
    per_x: float,
    target: Target,
) -> None:
    """Fill in all but the noise for φ_a = t^a, from the sums of w K t^k and of w K t^k y.

    Term k of each sum is at start + k·LANES, `t` is the point, and `per_x` is dt/dx.
    """
    probe = splat(1.0)
    for a in range(BASIS):
        if a <= target.degree:
            for b in range(a, BASIS):
                if b <= target.degree:
                    store(system, gram(a, b), load(s_sums, start + (a + b) * LANES))
            store(system, RESPONSE + a * LANES, load(t_sums, start + a * LANES))
            falling = 1.0  # a (a − 1) …, to `deriv` factors
            for k in range(target.deriv):
                falling *= (a - k) * per_x
            store(system, PROBE + a * LANES, falling * probe)
            if a >= target.deriv:
                probe *= t


@inlined
def solve(system: OutFloats, target: Target) -> tuple[Vector, Vector]:
    """The target's value, and the doubt: a bound on its relative error. Overwrites the system.

    Elimination makes the basis orthogonal, with squared norms d_a, and carries the noise along.
    The doubt is Σ σ_a²/d_a. It is infinite or NaN where a pivot is not positive.
    """
    value, doubt = splat(0.0), splat(0.0)
    for a in range(BASIS):  # constant bounds let the compiler unroll all three loops
        if a <= target.degree:
            inverse = 1.0 / larger(load(system, gram(a, a)), 0.0)
            probe = load(system, PROBE + a * LANES)
            response = load(system, RESPONSE + a * LANES)
            noise = load(system, NOISE + a * LANES) + _NOISE_FLOOR
            value += probe * inverse * (probe if target.leverage else response)
            doubt += noise * inverse * noise
            for b in range(a + 1, BASIS):
                if b <= target.degree:
                    share = load(system, gram(a, b)) * inverse
                    for c in range(b, BASIS):
                        if c <= target.degree:
                            accumulate(system, gram(b, c), -1.0 * share * load(system, gram(a, c)))
                    accumulate(system, PROBE + b * LANES, -1.0 * share * probe)
                    accumulate(system, RESPONSE + b * LANES, -1.0 * share * response)
                    accumulate(system, NOISE + b * LANES, magnitude(share) * noise)
    return value, doubt


@inlined
def error_ratio(system: Floats, target: Target, y_range: float) -> Vector:
    """A sharper bound than the doubt, for a solved system whose y span at least `y_range`.

    The doubt allows for any probe and any y. To first order the error is at most
    (Σ σ_a |c_a|)(Σ σ_a |β_a| + σ_0 · range) for the actual c = G⁻¹e and β = G⁻¹T.
    """
    c_noise = beta_noise = norm = unevenness = splat(0.0)
    for a in range(target.degree + 1):
        inverse, probe = 1.0 / load(system, gram(a, a)), load(system, PROBE + a * LANES)
        noise = (load(system, NOISE + a * LANES) + _NOISE_FLOOR) * inverse
        c_noise += noise * magnitude(probe)
        beta_noise += noise * magnitude(load(system, RESPONSE + a * LANES))
        norm += probe * inverse * probe
        unevenness += inverse
    if target.leverage:
        return c_noise * c_noise / norm
    # Σ|ℓ_i| is about √(norm · d_0), less a factor √(unevenness · d_0) where the weight is lopsided.
    y_noise = load(system, NOISE) + larger(beta_noise / y_range, 0.0)
    return c_noise * y_noise * root(unevenness / norm)
