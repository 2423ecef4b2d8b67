"""The one solver: the normal equations of eight local polynomials at once, and their guard.

For any basis φ_0 … φ_p of the polynomials, a system holds a vector for each

    GRAM      G_ab = Σ w K φ_a φ_b, for a ≤ b
    RESPONSE  T_a = Σ w K φ_a y
    PROBE     e_a = φ_a, or a derivative of it, at the point
    NOISE     σ_a, such that G_ab is off by at most σ_a σ_b

With c = G⁻¹e, the fit is c·T, the leverage of a unit weight is c·e, and the variance is cᵀG₂c,
where G₂ has K² in place of K. At degree 1 in powers of X − x, the fit is
(S_2 T_0 − S_1 T_1)/(S_0 S_2 − S_1²), the local linear closed form.
"""

import numpy as np

from fastsmooth._engine.compiled import Floats, OutFloats, helper, inlined
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.simd import larger, load, magnitude, root, scratch, smaller, splat, store
from fastsmooth._engine.vector_type import LANES, Vector

BASIS = 4  # functions at most, for degree 3

# Offsets in a system. Entry a of a part lies a·LANES further on. Solving sets INVERSE to 1/d_a.
RESPONSE, PROBE, NOISE, INVERSE, GRAM = (k * BASIS * LANES for k in range(5))

# G_ab is entry a·stride + b of its part. In powers of t it depends on a + b alone.
GENERAL, POWERS = BASIS, 1
SUMS_SIZE = GRAM + BASIS * BASIS * LANES  # of the parts above

_FACTOR = SUMS_SIZE
VALUE = _FACTOR + BASIS * BASIS * LANES  # a vector for each output
_LEVERAGE, _VARIANCE = VALUE + LEVERAGE * LANES, VALUE + VARIANCE * LANES
DOUBT = _VARIANCE + LANES
SYSTEM_SIZE = DOUBT + LANES

# The largest bound on the relative error that is accepted; the promise is 1e-9.
DOUBT_LIMIT = 2.5e-10
_VARIANCE_LENIENCE = 100  # variances serve scores, whose promise is 1e-7

COEFFICIENTS_SIZE = BASIS * LANES

# Added to the noise, so that sums near underflow are never trusted.
_NOISE_FLOOR = 1e-130


@inlined
def gram(a: int, b: int) -> int:
    """Where G_ab lies in a general system."""
    return GRAM + (a * GENERAL + b) * LANES


@inlined
def _factor(a: int, b: int) -> int:
    """Where L_ab lies for a > b, and L_ba d_a for a < b."""
    return _FACTOR + (a * BASIS + b) * LANES


@inlined
def adds_level(target: Target, output: int) -> bool:
    """Whether a constant that was taken off y has to be added back to this output."""
    return target.deriv == 0 and output == FIT


@inlined
def set_power_probe(system: OutFloats, t: Vector, per_x: Vector, target: Target) -> None:
    """The probe of the basis t^a at the point t, where `per_x` is dt/dx."""
    e0, e1, e2, e3 = splat(1.0), t, t * t, t * t * t
    rate = per_x * target.unit
    for _ in range(target.deriv):  # (t^a)' = a t^(a − 1)
        e0, e1, e2, e3 = splat(0.0), rate * e0, 2 * rate * e1, 3 * rate * e2
    store(system, PROBE, e0)
    store(system, PROBE + LANES, e1)
    store(system, PROBE + 2 * LANES, e2)
    store(system, PROBE + 3 * LANES, e3)


@inlined
def _orthogonalise(systems: OutFloats, count: int, stride: int, b: int) -> None:
    """Row b of G = L D Lᵀ, and its term of the fit, the leverage and the doubt."""
    for at in range(0, count * SYSTEM_SIZE, SYSTEM_SIZE):
        own = at + b * LANES
        pivot = load(systems, own + GRAM + b * stride * LANES)
        probe, response = load(systems, own + PROBE), load(systems, own + RESPONSE)
        noise = load(systems, own + NOISE) + _NOISE_FLOOR
        for a in range(b):
            other = at + a * LANES
            overlap = load(systems, own + GRAM + a * stride * LANES)
            for c in range(a):
                overlap -= load(systems, at + _factor(a, c)) * load(systems, at + _factor(c, b))
            share = overlap * load(systems, other + INVERSE)
            store(systems, at + _factor(a, b), overlap)
            store(systems, at + _factor(b, a), share)
            pivot -= share * overlap
            probe -= share * load(systems, other + PROBE)
            response -= share * load(systems, other + RESPONSE)
            noise += magnitude(share) * load(systems, other + NOISE)
        inverse = 1.0 / larger(pivot, 0.0)
        store(systems, own + INVERSE, inverse)
        if b:
            store(systems, own + PROBE, probe)
            store(systems, own + RESPONSE, response)
        store(systems, own + NOISE, noise)
        share, doubt = probe * inverse, noise * noise * inverse
        fit, leverage = share * response, share * probe
        store(systems, at + VALUE, fit + load(systems, at + VALUE) if b else fit)
        store(systems, at + _LEVERAGE, leverage + load(systems, at + _LEVERAGE) if b else leverage)
        store(systems, at + DOUBT, doubt + load(systems, at + DOUBT) if b else doubt)


@helper
def solve(systems: OutFloats, count: int, stride: int, degree: int) -> None:
    """Set each system's fit and leverage, and its DOUBT: a bound on their relative error.

    A system is rewritten, but for G, in an orthogonal basis with squared norms d_a. The doubt is
    Σ σ_a²/d_a there. It is infinite or NaN where a pivot is not positive.
    """
    # A row at a time, so that its loops unroll and the systems' divisions overlap.
    _orthogonalise(systems, count, stride, 0)
    _orthogonalise(systems, count * (degree >= 1), stride, 1)
    _orthogonalise(systems, count * (degree >= 2), stride, 2)
    _orthogonalise(systems, count * (degree >= 3), stride, 3)


@inlined
def lower_factor(system: Floats, a: int, b: int) -> Vector:
    """L_ab of a solved system, for a > b."""
    return load(system, _factor(a, b))


@inlined
def set_coefficients(system: Floats, degree: int, c: OutFloats) -> None:
    """c = G⁻¹e for a solved system, so that ℓ_i = w_i K_i Σ c_a φ_a(X_i)."""
    for a in range(degree, -1, -1):
        term = load(system, PROBE + a * LANES) * load(system, INVERSE + a * LANES)
        for b in range(a + 1, degree + 1):
            term -= load(system, _factor(b, a)) * load(c, b * LANES)
        store(c, a * LANES, term)


@helper
def set_variance(
    system: OutFloats, squares: Floats, stride: int, degree: int, stretch: float
) -> Vector:
    """Set a solved system's variance from the sums under K². Returns the doubt that they add.

    Basis function a of `squares` is stretch^a times the system's own.
    """
    c = scratch(COEFFICIENTS_SIZE, np.float64)
    set_coefficients(system, degree, c)
    variance = noise = splat(0.0)
    shrink = 1.0
    for b in range(degree + 1):
        own = load(c, b * LANES) * shrink
        store(c, b * LANES, own)
        row = own * load(squares, GRAM + (b * stride + b) * LANES)
        for a in range(b):
            row += 2 * load(c, a * LANES) * load(squares, GRAM + (a * stride + b) * LANES)
        variance += own * row
        noise += magnitude(own) * load(squares, NOISE + b * LANES)
        shrink /= stretch
    store(system, _VARIANCE, variance)
    return noise * noise / (_VARIANCE_LENIENCE * larger(variance, 0.0))


@inlined
def error_ratio(system: Floats, target: Target, y_range: float) -> Vector:
    """A sharper bound than the doubt, for a solved system whose y span at least `y_range`.

    The doubt allows for any probe and any y. To first order the error is at most
    (Σ σ_a |c_a|)(Σ σ_a |β_a| + σ_0 · range) for the actual c = G⁻¹e and β = G⁻¹T.
    """
    c_noise = beta_noise = norm = unevenness = splat(0.0)
    for a in range(0, (target.degree + 1) * LANES, LANES):
        inverse, probe = load(system, INVERSE + a), load(system, PROBE + a)
        noise = load(system, NOISE + a) * inverse
        c_noise += noise * magnitude(probe)
        beta_noise += noise * magnitude(load(system, RESPONSE + a))
        norm += probe * inverse * probe
        unevenness += inverse
    leverage_ratio = c_noise * c_noise / norm
    if target.first != FIT:
        return leverage_ratio
    # Σ|ℓ_i| is about √(norm · d_0), less a factor √(unevenness · d_0) where the weight is lopsided.
    y_noise = load(system, NOISE) + larger(beta_noise / y_range, 0.0)
    fit_ratio = c_noise * y_noise * root(unevenness / norm)
    return fit_ratio if target.last == FIT else larger(leverage_ratio, fit_ratio)


@inlined
def lopsidedness(system: Floats, target: Target, reach: Vector, per_x: Vector) -> Vector:
    """For a solved system in powers of t, about how far √(Σ w K · Σ ℓ²/(w K)) exceeds Σ|ℓ|.

    The doubt is relative to the first and the promise to the second. They are alike unless light
    rows have a say beside far heavier ones. `reach` is the |t| out to which rows have weight.
    """
    norm = spread = splat(0.0)
    for a in range(target.degree * LANES, -1, -LANES):
        inverse, probe = load(system, INVERSE + a), load(system, PROBE + a)
        norm += probe * inverse * probe
        spread = spread * reach * reach + inverse
    for _ in range(target.deriv):  # Σ|ℓ| is at least 1, or about length^−j for derivative j
        length = reach / (per_x * target.unit)
        norm *= length * length
    return root(smaller(norm, spread) / load(system, INVERSE))
