"""The bundles' noise and their bandwidths, each estimated in turn from the other."""

import math
from typing import NamedTuple

from fastsmooth._engine.automatic.bundles import BundleFields
from fastsmooth._engine.automatic.ladder import (
    Evidence,
    compiled_long_run,
    figure_at,
    leaks,
    set_choice,
    set_expected,
)
from fastsmooth._engine.automatic.noise import estimate_noise
from fastsmooth._engine.automatic.noise_models import ERRORS
from fastsmooth._engine.automatic.workspace import mean_of, take
from fastsmooth._engine.runtime.array_types import Floats, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put

# The first estimate of the noise is from fits with this leverage, or the second under dependence.
_FIRST_LEVERAGE, _FIRST_IF_DEPENDENT = 0.15, 0.45
_ROUNDS = 2  # The noise and the bandwidths are each estimated from the other this many times.
SMALLEST_VARIANCE = 1e-200


class Settled(NamedTuple):
    """What the rounds arrive at for each bundle."""

    noise: OutFloats  # This is the variance of its mean.
    variances: OutFloats  # These judge the errors. They are the noise's, but never 0.
    of_line: OutFloats  # This is the bandwidth of the local line,
    errors: OutFloats  # and these are that line's leave-out errors and leverages.
    leverages: OutFloats


@inlined
def _start(errors: Floats, leverages: Floats, first_leverage: float, settled: Settled) -> None:
    """Start from rough fits. A smooth one would take a narrow peak for noise, and never see it."""
    m, width, best, least = len(settled.errors), len(errors) // len(settled.errors), 0, math.inf
    for k in steps(width):
        size = leverage = 0.0
        for at in steps(k, len(errors), width):
            size, leverage = size + abs(item(errors, at)), leverage + item(leverages, at)
        if size * math.exp(leverage / m) < least:
            best, least = k, size * math.exp(leverage / m)
    for i in steps(m):
        rough = 0
        for at in steps(i * width, (i + 1) * width):
            rough += item(leverages, at) > first_leverage
        put(settled.errors, i, item(errors, i * width + min(rough, best)))
        put(settled.leverages, i, item(leverages, i * width + min(rough, best)))


@inlined
def _set_noise(
    bundles: BundleFields,
    evidence: Evidence,
    replicated: Floats,
    settled: Settled,
    space: OutFloats,
) -> tuple[float, float]:
    """Set the noise from the errors and any replicates. Return its precise share and its df."""
    (squares, space), trust, hint = take(space, len(bundles.x)), evidence.trust, 0
    for i in steps(len(bundles.x)):
        error, leverage, growth = item(settled.errors, i), item(settled.leverages, i), 1.0
        if leaks(evidence):
            growth, hint = figure_at(evidence, ERRORS, leverage, hint)
        # An error's variance is the noise's over 1 − S.
        put(squares, i, error * error * (1 - leverage) / growth)
    precise, df = estimate_noise(
        bundles, squares, compiled_long_run(evidence), settled.noise, space
    )
    least = max(bundles.negligible * bundles.negligible, SMALLEST_VARIANCE)
    for i in steps(len(bundles.x)):
        if trust:
            put(
                settled.noise,
                i,
                item(settled.noise, i) ** (1 - trust) * item(replicated, i) ** trust,
            )
        put(settled.variances, i, item(settled.noise, i) + least)
    return precise, max(df * (1 - mean_of(settled.leverages)), 1.0)


@compiled
def settle(
    bundles: BundleFields,
    evidence: Evidence,
    replicated: Floats,
    rungs: Floats,
    errors: Floats,
    leverages: Floats,
    settled: Settled,
    space: OutFloats,
) -> tuple[float, float]:
    """Go through the rounds on a line's ladder. Return the noise's precise share and its df."""
    _start(errors, leverages, _FIRST_IF_DEPENDENT if leaks(evidence) else _FIRST_LEVERAGE, settled)
    x, chances, rounds = bundles.x, space[: len(errors)], 0
    while True:
        found = _set_noise(bundles, evidence, replicated, settled, space)
        if rounds == _ROUNDS:
            return found
        set_choice(x, evidence, rungs, errors, leverages, settled.variances, settled.of_line, space)
        set_expected(chances, errors, len(rungs), settled.errors)
        set_expected(chances, leverages, len(rungs), settled.leverages)
        rounds += 1
