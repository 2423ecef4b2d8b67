"""The one solver: the normal equations of eight local polynomials at once, and their guard.

A system is a flat array with one point in each lane. For any basis φ_0 … φ_p of the polynomials,
the caller sets these parts of it:

    GRAM         G_ab = Σ w K φ_a φ_b, for a ≤ b
    RESPONSE     T_a = Σ w K φ_a y
    PROBE        e_a = φ_a, or a derivative of it, at the point
    ERROR_SCALE  σ_a, such that G_ab is off by at most σ_a σ_b

With c = G⁻¹e, the fit is c·T, the leverage of a unit weight is c·e, and the variance is cᵀG₂c,
where G₂ has K² in place of K. At degree 1 in powers of X − x, the fit is
(S_2 T_0 − S_1 T_1)/(S_0 S_2 − S_1²), the local linear closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import BASIS, FIT, LEVERAGE, VARIANCE, Target
from fastsmooth._engine.runtime.array_types import Floats, OutFloats, OutTable
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import (
    item,
    larger,
    load,
    magnitude,
    put,
    root,
    scratch,
    smaller,
    splat,
    store,
    store_part,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.tolerances import (
    DOUBT_LIMIT,
    EPS,
    LENIENCE_FOR_SCORES,
    LENIENCE_FOR_STANDARD_ERRORS,
)


class Parts(NamedTuple):
    """Where each part of a system starts. Entry a of a part lies a·LANES further on."""

    probe: int
    error_scale: int
    inverse: int  # 1/d_a, from G = L D Lᵀ
    gram: int
    factor: int  # L, laid out by `_factor`
    value: int  # a vector for each output
    doubt: int
    size: int


def parts_for(room: int) -> Parts:
    """The layout of a system with room for that many basis functions. RESPONSE comes first."""
    row = room * LANES
    value = (4 + 2 * room) * row
    doubt = value + (VARIANCE + 1) * LANES
    return Parts(row, 2 * row, 3 * row, 4 * row, (4 + room) * row, value, doubt, doubt + LANES)


compiled_parts_for = inlined(parts_for)

RESPONSE = 0
PROBE, ERROR_SCALE, INVERSE, GRAM, _FACTOR, VALUE, DOUBT, SYSTEM_SIZE = parts_for(BASIS)
SUMS_SIZE = _FACTOR  # A system this long holds every part that the caller sets.

# The strides of G: G_ab is entry a·stride + b. In the basis t^a it depends on a + b alone.
GENERAL, POWERS = BASIS, 1

COEFFICIENTS_SIZE = BASIS * LANES

# A doubt divides by at least this, so that a window with no noise is not doubted.
_TINY = 1e-300
# This is added to every error scale, so that sums near underflow are never trusted.
_ERROR_SCALE_FLOOR = 1e-130


@inlined
def gram(a: int, b: int) -> int:
    """Where G_ab lies in a system whose stride is GENERAL."""
    return GRAM + (a * GENERAL + b) * LANES


@inlined
def _factor(a: int, b: int, room: int) -> int:
    """Where L_ab lies for a > b, and L_ba d_a for a < b."""
    return compiled_parts_for(room).factor + (a * room + b) * LANES


@inlined
def adds_baseline(target: Target, output: int) -> bool:
    """Whether the baseline that was taken off y has to be added back to this output."""
    return target.deriv == 0 and output == FIT


@inlined
def set_power_probe(system: OutFloats, t: Vector, per_x: Vector, target: Target) -> None:
    """Set the probe of the basis t^a at the point t, where `per_x` is dt/dx."""
    e0, e1, e2, e3 = splat(1.0), t, t * t, t * t * t
    rate = per_x * target.unit
    for _ in range(target.deriv):  # (t^a)' = a t^(a − 1)
        e0, e1, e2, e3 = splat(0.0), rate * e0, 2 * rate * e1, 3 * rate * e2
    store(system, PROBE, e0)
    store(system, PROBE + LANES, e1)
    store(system, PROBE + 2 * LANES, e2)
    store(system, PROBE + 3 * LANES, e3)


@inlined
def set_newton_probe(
    system: OutFloats, point: float, picks: Floats, per_x: float, target: Target
) -> None:
    """Set the first lane's probe of the basis φ_a = Π (X − pick)·per_x over the first a picks.

    By Leibniz's rule, (f·φ)^(j) = f·φ^(j) + j·f′·φ^(j−1).
    """
    e0, e1, e2, e3, rate = 1.0, 0.0, 0.0, 0.0, target.unit * per_x
    for a in range(target.degree + 1):
        put(system, PROBE + a * LANES, (e0, e1, e2, e3)[target.deriv])
        f = (point - item(picks, a)) * per_x
        e0, e1, e2, e3 = f * e0, f * e1 + rate * e0, f * e2 + 2 * rate * e1, f * e3 + 3 * rate * e2


@inlined
def _add_term(systems: OutFloats, at: int, term: Vector, b: int) -> None:
    """Add basis function b's term to a sum. The term for b = 0 starts the sum."""
    store(systems, at, term + load(systems, at) if b else term)


@inlined
def orthogonalise(systems: OutFloats, count: int, stride: int, b: int, room: int) -> None:
    """Make φ_b orthogonal to the functions before it, in each of `count` systems.

    This finds row b of G = L D Lᵀ, carries e_b, T_b and σ_b into the orthogonal basis, and adds
    e_b T_b/d_b to the fit, e_b²/d_b to the leverage and σ_b²/d_b to the doubt.
    """
    parts = compiled_parts_for(room)
    for at in range(0, count * parts.size, parts.size):
        at_b = at + b * LANES
        pivot = load(systems, at_b + parts.gram + b * stride * LANES)
        probe, response = load(systems, at_b + parts.probe), load(systems, at_b + RESPONSE)
        error_scale = load(systems, at_b + parts.error_scale) + _ERROR_SCALE_FLOOR
        for a in range(b):
            at_a = at + a * LANES
            overlap = load(systems, at_b + parts.gram + a * stride * LANES)
            for c in range(a):
                lower, upper = _factor(a, c, room), _factor(c, b, room)
                overlap -= load(systems, at + lower) * load(systems, at + upper)
            share = overlap * load(systems, at_a + parts.inverse)
            store(systems, at + _factor(a, b, room), overlap)
            store(systems, at + _factor(b, a, room), share)
            pivot -= share * overlap
            probe -= share * load(systems, at_a + parts.probe)
            response -= share * load(systems, at_a + RESPONSE)
            error_scale += magnitude(share) * load(systems, at_a + parts.error_scale)
        inverse = 1.0 / larger(pivot, 0.0)
        store(systems, at_b + parts.inverse, inverse)
        if b:
            store(systems, at_b + parts.probe, probe)
            store(systems, at_b + RESPONSE, response)
        store(systems, at_b + parts.error_scale, error_scale)
        c_b = probe * inverse
        _add_term(systems, at + parts.value + FIT * LANES, c_b * response, b)
        _add_term(systems, at + parts.value + LEVERAGE * LANES, c_b * probe, b)
        _add_term(systems, at + parts.doubt, error_scale * error_scale * inverse, b)


@helper
def solve(systems: OutFloats, count: int, stride: int, degree: int) -> None:
    """Set each system's fit and leverage, and its DOUBT: a bound on their relative error.

    All parts but G are rewritten in an orthogonal basis with squared norms d_a. The doubt is
    Σ σ_a²/d_a in that basis. It is infinite or NaN where a pivot d_a is not positive.
    """
    # With a constant b the inner loops unroll, and the divisions of the systems overlap.
    orthogonalise(systems, count, stride, 0, BASIS)
    orthogonalise(systems, count * (degree >= 1), stride, 1, BASIS)
    orthogonalise(systems, count * (degree >= 2), stride, 2, BASIS)
    orthogonalise(systems, count * (degree >= 3), stride, 3, BASIS)


@inlined
def lower_factor(system: Floats, a: int, b: int) -> Vector:
    """L_ab of a solved system, for a > b."""
    return load(system, _factor(a, b, BASIS))


@inlined
def substitute(system: Floats, part: int, size: int, room: int, c: OutFloats) -> None:
    """Set c to G⁻¹ times a solved system's probe or response, by back substitution."""
    for a in range(size - 1, -1, -1):
        inverse = load(system, compiled_parts_for(room).inverse + a * LANES)
        term = load(system, part + a * LANES) * inverse
        for b in range(a + 1, size):
            term -= load(system, _factor(b, a, room)) * load(c, b * LANES)
        store(c, a * LANES, term)


@inlined
def set_coefficients(system: Floats, degree: int, c: OutFloats) -> None:
    """Set c = G⁻¹e for a solved system, so that ℓ_i = w_i K_i Σ c_a φ_a(X_i)."""
    substitute(system, PROBE, degree + 1, BASIS, c)


@inlined
def quadratic_form(matrix: Floats, stride: int, size: int, c: Floats) -> Vector:
    """cᵀGc, for a G laid out as in a system."""
    result = splat(0.0)
    for b in range(size):
        row = load(c, b * LANES) * load(matrix, (b * stride + b) * LANES)
        for a in range(b):
            row += 2 * load(c, a * LANES) * load(matrix, (a * stride + b) * LANES)
        result += load(c, b * LANES) * row
    return result


@helper
def set_variance(
    system: OutFloats, squares: Floats, stride: int, degree: int, stretch: float, target: Target
) -> Vector:
    """Set a solved system's variance cᵀG₂c, and return the doubt that G₂ adds.

    `squares` is the system of sums under K². Its basis function a is stretch^a times φ_a.
    """
    c = scratch(COEFFICIENTS_SIZE, np.float64)
    set_coefficients(system, degree, c)
    error_scale, shrink = splat(0.0), 1.0
    for b in range(0, (degree + 1) * LANES, LANES):
        store(c, b, load(c, b) * shrink)
        error_scale += magnitude(load(c, b)) * load(squares, ERROR_SCALE + b)
        shrink /= stretch
    variance = quadratic_form(squares[GRAM:], stride, degree + 1, c)
    store(system, VALUE + VARIANCE * LANES, variance)
    lenience = LENIENCE_FOR_STANDARD_ERRORS if target.first == VARIANCE else LENIENCE_FOR_SCORES
    return error_scale * error_scale / (lenience * larger(variance, _TINY))


@inlined
def sharper_doubt(system: Floats, target: Target, y_range: Vector) -> Vector:
    """A sharper bound on a solved system's relative error, if its y vary by at least `y_range`.

    The doubt allows for any probe and any y. To first order the fit's error is at most
    (Σ σ_a |c_a|)(Σ σ_a |β_a| + σ_0 · range) for the actual c = G⁻¹e and β = G⁻¹T.
    """
    c_bound = beta_bound = leverage = sum_of_inverses = splat(0.0)
    for a in range(0, (target.degree + 1) * LANES, LANES):
        inverse, probe = load(system, INVERSE + a), load(system, PROBE + a)
        per_norm = load(system, ERROR_SCALE + a) * inverse
        c_bound += per_norm * magnitude(probe)
        beta_bound += per_norm * magnitude(load(system, RESPONSE + a))
        leverage += probe * inverse * probe
        sum_of_inverses += inverse
    leverage_ratio = c_bound * c_bound / leverage
    if target.first != FIT:
        return leverage_ratio
    # The fit's error is relative to range · Σ|ℓ_i|, and Σ|ℓ_i| is about √(leverage / Σ 1/d_a).
    y_bound = load(system, ERROR_SCALE) + larger(beta_bound / y_range, 0.0)
    fit_ratio = c_bound * y_bound * root(sum_of_inverses / leverage)
    return fit_ratio if target.last == FIT else larger(leverage_ratio, fit_ratio)


@inlined
def lopsidedness(system: Floats, target: Target, reach: Vector, per_x: Vector) -> Vector:
    """Estimate the ratio of √(Σ w K · Σ ℓ²/(w K)) to Σ|ℓ|, for a solved system in powers of t.

    The doubt is relative to the first and the promise to the second. They are alike unless light
    rows shape the fit beside far heavier ones. Rows have weight out to |t| = `reach`.
    """
    leverage = sum_of_inverses = splat(0.0)
    for a in range(target.degree * LANES, -1, -LANES):
        inverse, probe = load(system, INVERSE + a), load(system, PROBE + a)
        leverage += probe * inverse * probe
        sum_of_inverses = sum_of_inverses * reach * reach + inverse
    for _ in range(target.deriv):  # Σ|ℓ| is at least 1, or about length^−j for derivative j
        length = reach / (per_x * target.unit)
        leverage *= length * length
    return root(smaller(leverage, sum_of_inverses) / load(system, INVERSE))


@inlined
def cancellation_doubt(system: Floats, degree: int) -> Vector:
    """Return the relative error of a solved system's fit as its terms e_a T_a/d_a cancel.

    They do if a light row far from the others decides the fit. The first term is the window's mean,
    so neither it nor the fit exceeds the range of y times Σ|ℓ|.
    """
    sizes = term = splat(0.0)
    for a in range(degree * LANES, -1, -LANES):
        inverse, probe = load(system, INVERSE + a), load(system, PROBE + a)
        term = magnitude(probe * inverse * load(system, RESPONSE + a))
        sizes += term
    fit = magnitude(load(system, VALUE + FIT * LANES))
    return 8 * EPS * sizes / (fit + term + _TINY)


@inlined
def set_outputs(
    system: Floats,
    doubt: Vector,
    baseline: Vector,
    target: Target,
    start: int,
    stop: int,
    table: OutTable,
) -> None:
    """Write a solved system's outputs to the table's columns start:stop, as NaN where doubted."""
    unless_infinite = splat(0.0)  # It turns to NaN in a lane with an output that is not finite.
    for output in range(target.first, target.last + 1):
        unless_infinite *= load(system, VALUE + output * LANES)
    for output in range(target.first, target.last + 1):
        value = load(system, VALUE + output * LANES)
        value += baseline if adds_baseline(target, output) else splat(0.0)
        value = where(doubt + unless_infinite <= DOUBT_LIMIT, value, math.nan)
        store_part(table[output - target.first], start, stop, value)
