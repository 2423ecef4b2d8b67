"""Surveying an array, and finding the interval that holds each point."""

import numpy as np
import pytest

from fastsmooth._engine.arrays import intervals, median_of_many, spread_picks
from fastsmooth._engine.arrays.intervals import intervals_to, locate
from fastsmooth._engine.arrays.surveys import survey
from fastsmooth._engine.means.bins import look_up
from fastsmooth._engine.runtime.pool import STREAM_ROWS
from tests.support.designs import DESIGNS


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


@pytest.mark.parametrize("design", ["lognormal", "clusters", "geometric", "ties"])
def test_intervals_are_found_however_their_ends_crowd(design):
    x = DESIGNS[design](np.random.default_rng(2), 5000)
    uppers = np.append(np.sort(x[:300]), np.inf)
    assert np.array_equal(locate(intervals_to(uppers, 64), x), uppers.searchsorted(x))


@pytest.mark.parametrize("n", [1, 2, 9, 200_000, 200_001])
@pytest.mark.parametrize("shape", [np.array, np.sort, np.round, np.sign])
def test_the_median_of_many_is_exact(n, shape):
    values = shape(np.random.default_rng(n).normal(size=n))
    assert median_of_many(values) == np.median(values)


def test_the_median_is_exact_when_the_sample_misses_it():
    values = np.random.default_rng(0).random(200_000)
    values[spread_picks(len(values), 1 << 14)] = 9
    assert median_of_many(values) == np.median(values)
