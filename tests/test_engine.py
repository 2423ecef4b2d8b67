"""Parts of the engine whose faults the estimators would show only rarely."""

import importlib
import pkgutil
import threading

import numpy as np
import pytest
from fastsmooth._engine.space import grid_tables
from numpy.polynomial.chebyshev import chebvander

from fastsmooth import _engine
from fastsmooth._engine import gauss_tables as tables
from fastsmooth._engine import intervals
from fastsmooth._engine.arrays.surveys import survey
from fastsmooth._engine.means.bins import look_up
from fastsmooth._engine.ordering.sort import sort_rows, undeal
from fastsmooth._engine.ordering.ties import may_have_ties
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime.compiling import _Lazy
from fastsmooth._engine.runtime.pool import STREAM_ROWS, run
from tests.designs import DESIGNS
from tests.processes import output, start

SORTED_DESIGNS = {
    **DESIGNS,
    "constant": lambda rng, n: np.zeros(n),
    "descending": lambda rng, n: -np.arange(float(n)),
    "whole float range": lambda rng, n: rng.uniform(-1, 1, n) * 1.79e308,
    "subnormal": lambda rng, n: rng.integers(-999, 999, n) * 5e-324,
}


@pytest.mark.parametrize("design", SORTED_DESIGNS)
@pytest.mark.parametrize(("n", "share"), [(5000, 1), (700_000, 1), (300_000, 0.3)])
def test_sort_and_the_way_back(design, n, share):
    rng = np.random.default_rng(n)
    x, keep = SORTED_DESIGNS[design](rng, n), rng.random(n) < share
    rows = Rows(read_only(x), read_only(np.arange(float(n))), ABSENT)
    ordered = sort_rows(rows, None if share == 1 else keep)
    assert np.array_equal(ordered.x, np.sort(x[keep]))
    assert np.array_equal(x[ordered.y.astype(int)], ordered.x)
    dealt, back = np.empty(len(ordered.x)), np.full(n, -1.0)
    dealt[ordered.order] = ordered.y
    undeal(dealt, ordered.deal, back)
    assert np.array_equal(back, np.where(keep, rows.y, -1))


@pytest.mark.parametrize(
    "place", [0, 7, 8, 2 * STREAM_ROWS - 1, 2 * STREAM_ROWS, 4 * STREAM_ROWS - 2]
)
def test_survey_sees_a_single_flaw_anywhere(place):
    x = np.arange(4.0 * STREAM_ROWS)
    assert survey(x) == (0, len(x) - 1, False, True, True)
    for value, expected in (
        (place, (False, True, False)),
        (-1, (False,) * 3),
        (np.nan, (True, False, False)),
    ):
        x[place + 1] = value
        assert survey(x)[2:] == expected


def test_noise_table_bounds_the_transform_for_any_single_row():
    t = np.linspace(-0.5, 0.5, 15, dtype=np.longdouble)[:, None]
    moments, mirror = t ** np.arange(8), (-1.0) ** np.arange(8)
    for cell in range(tables.GROUP_CELLS):
        left, middle, right = (moments * (cell == k) for k in range(3))
        even = np.hstack([left + mirror * right, middle[:, 0::2]]) @ tables.SPREAD[:, 0]
        odd = np.hstack([left - mirror * right, middle[:, 1::2]]) @ tables.SPREAD[:, 1]
        for group in range(tables.NOISE_TAPS):
            grid = np.zeros((len(t), 200), np.longdouble)
            grid[:, group : group + 32] = np.hstack([even + odd, (even - odd)[:, ::-1]])
            taps = grid[:, tables.HALO : tables.HALO + tables.PANEL_TAPS]
            first, last = taps[:, :17], taps[:, :15:-1]
            sums = (first + last) @ tables.READ[:, :, 0] + (first - last) @ tables.READ[:, :, 1]
            centre = (group - (tables.NOISE_TAPS - 1) / 2) * np.longdouble(tables.SPACING)
            u = centre + (cell - 1 + t) * tables.CELL - tables.PANEL_NODES[:8]
            sigma = np.sqrt(tables.NOISE_PER_WEIGHT[:, group])
            for a, b in np.ndindex(4, 4):
                error = sums[a + b] - u ** (a + b) * np.exp(-(u**2) / 2) * (abs(u) <= 8)
                assert np.abs(error).max() <= sigma[a] * sigma[b]


def test_noise_table_bounds_the_sums_under_the_squared_kernel():
    t = np.linspace(-0.5, 0.5, 15, dtype=np.longdouble)[:, None]
    table = tables.squared_table().reshape(7, tables.SQUARED_TAPS, 8, tables.NODES)
    for cell in range(tables.NOISE_TAPS * tables.GROUP_CELLS):
        tap = cell - tables.HALO * tables.GROUP_CELLS + tables.SQUARED_REACH
        sums = t ** np.arange(8) @ table[:, tap] if 0 <= tap < tables.SQUARED_TAPS else np.zeros(7)
        u = (tap - (tables.SQUARED_TAPS - 1) / 2 + t) * tables.CELL - tables.PANEL_NODES
        sigma = tables.SQUARED_NOISE * np.sqrt(
            tables.NOISE_PER_WEIGHT[:, cell // tables.GROUP_CELLS]
        )
        for a, b in np.ndindex(4, 4):
            assert np.abs(sums[a + b] - u ** (a + b) * np.exp(-(u**2))).max() <= sigma[a] * sigma[b]


@pytest.mark.parametrize("pair", [(0.25, 0.25), (0.0, -0.0), (-1e300, -1e300)])
def test_one_tie_is_found_among_many_rows(pair):
    x = np.random.default_rng(0).normal(size=2 * STREAM_ROWS)
    x[[7, -1]] = pair
    assert may_have_ties(read_only(x), None)
    assert not may_have_ties(read_only(x), np.arange(len(x)) != 7)


@pytest.mark.parametrize("offset", [0, 1e3, 1.7e9])
def test_equal_intervals_are_located_as_a_search_would(offset):
    uppers = np.append(offset + np.linspace(0, 1, 31), np.inf)
    inside = offset + np.random.default_rng(0).random(50 * intervals.BLOCK)
    odd = [*uppers[:-1], *np.nextafter(uppers[:-1], np.inf), -1e300, 1e300]
    points = np.append(inside, inside)
    points[: len(odd) * 300 : 300] = odd  # one to a block, so that each decides its own
    found, numbers = np.empty(len(points)), np.arange(32.0)
    look_up(numbers, intervals.intervals_to(uppers, 4000), points, found)
    assert np.array_equal(found, uppers.searchsorted(points))


def _series(taps, which, t):
    terms = taps.lists.reshape(grid_tables.LISTS, grid_tables.TAPS, -1)[which]
    return chebvander(t, len(terms) - 1) @ terms


@pytest.mark.parametrize("degree", range(3))
def test_a_long_axis_of_the_grid_keeps_its_stated_error(degree):
    split, t, k = grid_tables.SPLITS[degree], np.linspace(-1, 1, 9, dtype=np.longdouble), np.r_[:16]
    taps = grid_tables.long_taps(split, 1.0)
    between = np.pad(taps.between_nodes, 100)
    for cells in range(-70, 71):
        u = (cells + (t[:, None] - t) / 2) * split.spacing
        field = _series(taps, 0, t) @ between[len(between) // 2 + cells + k[:, None] - k]
        near = np.abs(u) < grid_tables.ERROR_REACH
        for j in range(2 * degree + 1):
            error = np.abs(field @ _series(taps, 1 + j, t).T - u**j * np.exp(-(u**2) / 2)) / 8**j
            assert np.all(error <= np.where(near, taps.error, grid_tables.FAR_ERROR))


@pytest.mark.parametrize("half", [1e-6, 0.3, 0.5, 0.6, grid_tables.SHORT])
def test_a_short_axis_of_the_grid_keeps_its_stated_error(half):
    taps, t = grid_tables.short_taps(half, 1.0), np.linspace(-1, 1, 33, dtype=np.longdouble)
    kernel = np.exp(-((half * t - grid_tables.short_reach(half) * t[:, None]) ** 2) / 2)
    for j in range(5):
        moments = _series(taps, 1 + j, t) @ _series(taps, 0, t).T
        error = moments - kernel * (grid_tables.SHORT_BASIS * t) ** j
        assert np.abs(error).max() <= taps.error * 8**j


def test_each_compiled_function_has_one_signature_and_loads_without_the_compiler():
    names = [own.name for own in pkgutil.walk_packages(_engine.__path__, _engine.__name__ + ".")]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    entries = {member for member in members if isinstance(member, _Lazy) and member._cache}
    assert len(entries) > 10
    assert {len(entry.dispatcher.signatures) for entry in entries} == {1}

    # Loading skips the compiler's set-up, so no cached function may need a symbol from that.
    script = f"""
        import importlib, sys
        for module, name in {[(entry.__module__, entry.__name__) for entry in entries]}:
            getattr(importlib.import_module(module), name).dispatcher
        print(line_is_kept(), "numba.np.arraymath" in sys.modules)
    """
    assert output(start(script)) == "True False"


@pytest.mark.parametrize("long", [False, True])
def test_an_error_in_any_task_reaches_the_caller(long):
    with pytest.raises(ZeroDivisionError):
        run(lambda task: 1 / task, range(-50, 50), long)


def test_long_tasks_leave_the_caller_free():
    assert threading.get_ident() not in run(lambda _: threading.get_ident(), range(99), long=True)
