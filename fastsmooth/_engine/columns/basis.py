"""The polynomials of a local fit in several columns, and their normal equations.

Given coordinates z_1 … z_d and z_0 = 1, function φ_a is z_i·z_k for the pair (i, k) in row a of
`pairs`. The constant comes first, then the linear functions, and then the quadratic ones.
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
    """The number of rows of results: the target's outputs for the fit, or for each slope."""
    return target.outputs * (d if target.deriv else 1)


@functools.cache
def pairs_for(d: int, degree: int) -> IndexTable:
    pairs = combinations_with_replacement(range(d + 1), 2)
    return np.array([next(pairs) for _ in range(basis_size(d, degree))])


class NormalEquations(NamedTuple):
    """The local sums of eight windows, with a vector for each entry, and room to solve them."""

    pairs: IndexTable
    sums: OutFloats  # row a holds G_ab for b ≥ a, and then T_a
    squares: OutFloats  # the same sums under K², with the variance weights
    error_scale: OutFloats  # σ_a
    probe: OutFloats  # e_a
    system: OutFloats  # the solver's working space, which ends up holding the outputs
    c: OutFloats  # G⁻¹e


ROW_MARGIN = 4  # A row of the sums has this many more entries: T_a, and room to write in fours.


def new_equations(d: int, degree: int) -> NormalEquations:
    size = basis_size(d, degree)
    sums, squares = aligned_zeros(2, size * (size + ROW_MARGIN) * LANES)
    error_scale, probe, c = aligned_zeros(3, size * LANES)
    system = aligned_zeros(parts_for(size).size)
    return NormalEquations(pairs_for(d, degree), sums, squares, error_scale, probe, system, c)


@inlined
def entry(size: int, a: int, b: int) -> int:
    """The offset of G_ab in the sums of `size` functions, or that of T_a if b = size."""
    return (a * (size + ROW_MARGIN) + b) * LANES


@helper
def set_probe(
    pairs: IndexTable, z: Floats, slopes: Floats, of_slope: bool, probe: OutFloats
) -> None:
    """Set the probe to each φ_a at z or, if `of_slope`, to its slope given the `slopes` of z."""
    for a in range(len(pairs)):
        i, k = pairs[a, 0] * LANES, pairs[a, 1] * LANES
        value = load(z, i) * load(z, k)
        if of_slope:
            value = load(slopes, i) * load(z, k) + load(z, i) * load(slopes, k)
        store(probe, a * LANES, value)


@helper
def solve_equations(equations: NormalEquations, with_variance: bool, drop_zeros: bool) -> Vector:
    """Set c and the outputs, and return the doubt.

    If `drop_zeros`, a function that is 0 throughout its window gets no coefficient and no doubt.
    """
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
            diagonal = parts.gram + b * (size + 1) * LANES
            store(system, diagonal, where(magnitude(square) <= 0, 1, square))
        orthogonalise(system, 1, size, b, size)
    substitute(system, parts.probe, size, size, equations.c)
    if with_variance:
        variance = quadratic_form(equations.squares, size + ROW_MARGIN, size, equations.c)
        store(system, parts.value + VARIANCE * LANES, variance)
    return load(system, parts.doubt)


@inlined
def output_of(equations: NormalEquations, output: int) -> Vector:
    return load(equations.system, compiled_parts_for(len(equations.pairs)).value + output * LANES)
