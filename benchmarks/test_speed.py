"""Every workload under pytest-benchmark, for quick local work.

pytest benchmarks -k "loclin and uniform and small"
"""

import numpy as np

import fastsmooth as fs
from benchmarks.measure import ignore_grid_warnings
from benchmarks.workloads import SIZES, WORKLOADS, sample_for


def pytest_generate_tests(metafunc):
    cases = {
        f"{name}-{design}-{size}-{module.__name__}": (name, design, n, module)
        for size, n in zip(("small", "large"), SIZES, strict=True)
        for name, workload in WORKLOADS.items()
        for design in workload.designs
        for module in (fs, fs.reference)
        if module is fs or (workload.has_reference and size == "small")
    }
    metafunc.parametrize(("name", "design", "n", "module"), cases.values(), ids=cases)


def test_speed(benchmark, name, design, n, module):
    ignore_grid_warnings()
    call, data = WORKLOADS[name].call, sample_for(name, design, n)
    expected = call(fs, data)  # which also compiles
    benchmark.group, benchmark.name = f"{name}; {design}; n = {len(data.x):,}", module.__name__
    result = benchmark(call, module, data)
    if module is fs.reference:
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-8)
    else:
        assert np.shape(result) == np.shape(expected)
