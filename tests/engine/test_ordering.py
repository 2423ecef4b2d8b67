"""Sorting the rows, and finding ties among them."""

import numpy as np
import pytest

from fastsmooth._engine.ordering.sort import sort_rows, undeal
from fastsmooth._engine.ordering.ties import may_have_ties
from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime.pool import STREAM_ROWS
from tests.support.designs import DESIGNS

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


@pytest.mark.parametrize("pair", [(0.25, 0.25), (0.0, -0.0), (-1e300, -1e300)])
def test_one_tie_is_found_among_many_rows(pair):
    x = np.random.default_rng(0).normal(size=2 * STREAM_ROWS)
    x[[7, -1]] = pair
    assert may_have_ties(read_only(x), None)
    assert not may_have_ties(read_only(x), np.arange(len(x)) != 7)
