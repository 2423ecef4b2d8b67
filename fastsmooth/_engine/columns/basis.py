"""The polynomials of a local fit in several columns, and their system of normal equations.

With z_0 = 1, function a is z_i·z_k for the pair (i, k) in row a of `pairs`: the constant, then the
linear ones, then the quadratic ones.
"""

import functools
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.problem import VARIANCE, Target, aligned_zeros
from fastsmooth._engine.runtime.array_types import Floats, IndexTable, OutFloats
from fastsmooth._engine.runtime.compiling import helper, inlined
from fastsmooth._engine.runtime.simd import load, magnitude, store, where
from fastsmooth._engine.runtime.vector_type import LANES, Vector
from fastsmooth._engine.solving.solver import (
    compiled_parts_for,
    orthogonalise,
    parts_for,
    quadratic_form,
    substitute,
)


def basis_size(d: int, degree: int) -> int:
    return (1, d + 1, (d + 1) * (d + 2) // 2)[degree]


def value_rows(target: Target, d: int) -> int:
    """Results have a run of outputs for the fit, or one for each slope."""
    return target.outputs * (d if target.deriv else 1)


@functools.cache
def pairs_for(d: int, degree: int) -> IndexTable:
    pairs = combinations_with_replacement(range(d + 1), 2)
    return np.array([next(pairs) for _ in range(basis_size(d, degree))])


class NormalEquations(NamedTuple):
    """Row a of `sums` holds G_ab for b ≥ a, and then T_a. `squares` has the same under K²."""

    pairs: IndexTable
    sums: OutFloats
    squares: OutFloats
    error_scale: OutFloats  # the σ_a
    probe: OutFloats
    system: OutFloats
    c: OutFloats  # G⁻¹e


SPARE = 4  # entries at the end of a row of the sums: T_a, and room to write four at a time


def new_equations(d: int, degree: int) -> NormalEquations:
    size = basis_size(d, degree)
    sums, squares = aligned_zeros(2, size * (size + SPARE) * LANES)
    error_scale, probe, c = aligned_zeros(3, size * LANES)
    return NormalEquations(
        pairs_for(d, degree),
        sums,
        squares,
        error_scale,
        probe,
        aligned_zeros(parts_for(size).size),
        c,
    )


@inlined
def entry(size: int, a: int, b: int) -> int:
    """Where G_ab lies in the sums, or T_a if b is their size."""
    return (a * (size + SPARE) + b) * LANES


@helper
def set_probe(pairs: IndexTable, z: Floats, slopes: Floats, probe: OutFloats) -> None:
    """Each function at z or, given the slopes of z along a column, its own slope."""
    for a in range(len(pairs)):
        i, k = pairs[a, 0] * LANES, pairs[a, 1] * LANES
        value = load(z, i) * load(z, k)
        if len(slopes):
            value = load(slopes, i) * load(z, k) + load(z, i) * load(slopes, k)
        store(probe, a * LANES, value)


@helper
def solve_equations(equations: NormalEquations, with_variance: bool, drop_zeros: bool) -> Vector:
    """Set c and the outputs. Returns the doubt, which a function that is 0 may be kept out of."""
    size, system = len(equations.pairs), equations.system
    parts = compiled_parts_for(size)
    for b in range(size):
        store(system, b * LANES, load(equations.sums, entry(size, b, size)))
        store(system, parts.probe + b * LANES, load(equations.probe, b * LANES))
        store(system, parts.error_scale + b * LANES, load(equations.error_scale, b * LANES))
        for a in range(b + 1):
            at = parts.gram + (a * size + b) * LANES
            store(system, at, load(equations.sums, entry(size, a, b)))
        if drop_zeros:
            square = load(equations.sums, entry(size, b, b))
            store(
                system,
                parts.gram + b * (size + 1) * LANES,
                where(magnitude(square) <= 0, 1, square),
            )
        orthogonalise(system, 1, size, b, size)
    substitute(system, parts.probe, size, size, equations.c)
    if with_variance:
        variance = quadratic_form(equations.squares, size + SPARE, size, equations.c)
        store(system, parts.value + VARIANCE * LANES, variance)
    return load(system, parts.doubt)


@inlined
def output_of(equations: NormalEquations, output: int) -> Vector:
    return load(equations.system, compiled_parts_for(len(equations.pairs)).value + output * LANES)
