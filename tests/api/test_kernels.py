import numpy as np
import pytest
from scipy.integrate import quad

import fastsmooth as fs


def test_constants_are_the_integrals(kernel):
    k = fs.kernels.KERNELS[kernel]
    integrands = k, lambda u: u**2 * k(u), lambda u: k(u) ** 2
    integrals = [2 * quad(integrand, 0, k.radius)[0] for integrand in integrands]
    assert integrals == pytest.approx([1, k.mu2, k.roughness], rel=1e-10)
    assert k([-1.01 * k.radius, np.inf]).tolist() == [0, 0]


def test_a_record_serves_as_its_name(kernel):
    x = np.arange(20.0)
    by_record = fs.loclin(x, x**2, 4, kernel=getattr(fs.kernels, kernel))
    assert np.array_equal(by_record, fs.loclin(x, x**2, 4, kernel=kernel))
