"""The sweep keeps groups apart, and its loops count as `range` does."""

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine.ordering import sites_of
from fastsmooth._engine.ordering.points import IN_PLACE
from fastsmooth._engine.problem import ABSENT, Bounds, Target, Window
from fastsmooth._engine.runtime import Indices
from fastsmooth._engine.runtime.compiling import compiled
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.sweep.slide import sweep

# Each group's rows and points. Some fill whole blocks, and some have none.
SIZES = (300, 300), (0, 5), (128, 128), (50, 0), (1000, 7), (0, 0), (400, 257)
H = 0.2


@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_gets_what_it_would_alone(kernel, weighted):
    rng, shape = np.random.default_rng(0), fs.kernels.KERNELS[kernel]
    xs = [np.sort(rng.random(rows)) for rows, _ in SIZES]
    ats = [np.sort(rng.random(points)) for _, points in SIZES]
    x, points = np.concatenate(xs), np.concatenate(ats)
    y, w = rng.normal(size=len(x)), rng.uniform(0.5, 2, len(x)) if weighted else np.ones(len(x))
    bounds = Bounds(*(np.cumsum([0, *sizes]) for sizes in zip(*SIZES, strict=True)))
    window = Window(H, shape.radius * H, not shape.exponents, *(shape.exponents or (0, 0)))
    sites = sites_of(x, y, w if weighted else ABSENT, tied=False)
    out, doubted = np.empty(len(points)), np.zeros(len(points), np.bool_)
    assert not sweep(sites, points, ABSENT, IN_PLACE, window, Target(1), out, doubted, bounds)
    for g, at in enumerate(ats):
        rows, found = slice(*bounds.rows[g : g + 2]), out[slice(*bounds.points[g : g + 2])]
        if not len(xs[g]):
            assert np.isnan(found).all()
        elif len(at):
            options = {"kernel": kernel, "at": at, "weights": w[rows]}
            expected = fs.reference.loclin(x[rows], y[rows], H, **options)
            assert found == pytest.approx(expected, rel=0, abs=1e-9)


@compiled
def _list_steps(start: int, stop: int, step: int, out: Indices) -> int:
    count = 0
    for number in steps(start, stop, step):
        out[count] = number
        count += 1
    return count


@pytest.mark.parametrize("limits", [(0, 0, 1), (5, 3, 1), (0, 5, 1), (-3, 16, 8), (0, 16, 8)])
def test_steps_are_those_of_a_range(limits):
    out = np.empty(9, np.int64)
    assert out[: _list_steps(*limits, out)].tolist() == [*steps(*limits)] == [*range(*limits)]
