"""k-NN. The files named test_every_smoother hold more of its tests."""

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.column_designs import column_case


@pytest.mark.parametrize(
    "design", ["uniform", "clusters", "lattice", "Cauchy", "circle", "few values"]
)
@pytest.mark.parametrize("k", [1, 20, 700, 9000, 20_000])
def test_neighbours_among_many_rows(design, k):
    rng, x, y, w = column_case(design, 20_000, 2)
    at = np.vstack([x[:10], rng.normal(size=(20, 2)), [0, 0], [1e200, 0]])  # a circle's centre
    expected = fs.reference.knn(x, y, k, at=at, weights=w)
    assert fs.knn(x, y, k, at=at, weights=w) == pytest.approx(expected, rel=0, abs=1e-10)
