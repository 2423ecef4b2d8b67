"""Fits with the real kernel at a few points, for eight trial bandwidths at each."""

from typing import Any

import numpy as np

from fastsmooth._engine.automatic.left_out import solve_with_ridge
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Window
from fastsmooth._engine.runtime.array_types import Floats, OutTable
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.simd import (
    accumulate,
    greatest,
    item,
    larger,
    load,
    magnitude,
    scratch,
    store,
    where,
)
from fastsmooth._engine.runtime.vector_type import LANES
from fastsmooth._engine.solving.expansions import exp, raised
from fastsmooth._engine.solving.solver import GRAM, RESPONSE, SUMS_SIZE, SYSTEM_SIZE, VALUE
from fastsmooth._engine.windows.edges import first_near


@compiled
def _fit_trials(
    sites: Rows, points: Floats, h: Floats, window: Window, degree: int, out: OutTable
) -> None:
    system, start, stop = scratch(SYSTEM_SIZE, np.float64), 0, 0
    for q in range(len(points)):
        point, per_h = item(points, q), 1 / load(h, q * LANES)
        reach = window.radius * greatest(load(h, q * LANES))
        start, stop = (
            first_near(sites.x, start, point - reach),
            first_near(sites.x, stop, point + reach),
        )
        for at in range(0, SUMS_SIZE, LANES):
            store(system, at, 0.0)
        for i in range(start, stop):
            u = (item(sites.x, i) - point) * per_h
            if window.gaussian:
                kernel = exp(larger(-0.5 * u * u, -700.0))
            else:
                kernel = raised(1 - raised(magnitude(u), window.inner), window.outer)
            term = where(magnitude(u) < window.radius, kernel * item(sites.w, i), 0.0)
            for j in range(2 * degree + 1):
                accumulate(system, GRAM + j * LANES, term)
                if j <= degree:
                    accumulate(system, RESPONSE + j * LANES, term * item(sites.y, i))
                term *= u
        solve_with_ridge(system, degree)
        store(out[FIT], q * LANES, load(system, VALUE + FIT * LANES))
        store(out[LEVERAGE], q * LANES, load(system, VALUE + LEVERAGE * LANES))


def fit_trials(sites: Rows, points: Floats, h: Any, window: Window, degree: int) -> Any:
    """Return the fits and the leverages of a unit weight, each in the shape of h.

    That has the shape of the points, and a last axis of eight. The `window` is for an h of 1.
    """
    out = np.empty((2, h.size))
    _fit_trials(sites, points.ravel(), h.ravel(), window, degree, out)
    return out.reshape(2, *h.shape)
