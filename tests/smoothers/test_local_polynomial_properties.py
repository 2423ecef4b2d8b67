"""What must hold for any data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsmooth as fs
from tests.support.designs import DESIGNS


@st.composite
def problems(draw, designs=("uniform", "sorted", "regular", "normal", "lognormal", "ties")):
    """x on a lattice of 2^-20, so that shifts are exact, and no row near a window's edge."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, 400))
    x = np.round(DESIGNS[draw(st.sampled_from(designs))](rng, n) * 2**20) / 2**20
    h = (int((np.ptp(x) or 1) * 2**20 * 10 ** draw(st.floats(-2.5, 0.5))) + 0.3) / 2**20
    options = {
        "degree": draw(st.integers(0, 3)),
        "kernel": draw(st.sampled_from(list(fs.kernels.KERNELS))),
        "weights": rng.uniform(0.1, 10, n) if draw(st.booleans()) else None,
    }
    return x, np.round(rng.random(n) * 2**20) / 2**20, h, options


def same(expected):
    """Within 1e-9 of y's range of 1. The promised bound is never tighter than that."""
    return pytest.approx(expected, rel=0, abs=1e-9)


@given(problems())
def test_agrees_with_the_reference(problem):
    x, y, h, options = problem
    assert fs.locpoly(x, y, h, **options) == same(fs.reference.locpoly(x, y, h, **options))
    expected = fs.reference.leverage(x, h, **options)
    assert fs.leverage(x, h, **options) == pytest.approx(expected, rel=1e-9, abs=0)


@given(problems())
def test_polynomials_up_to_the_degree_are_reproduced(problem):
    x, _, h, options = problem
    y = ((x - x.min()) / (np.ptp(x) or 1) - 0.3) ** options["degree"]
    assert fs.locpoly(x, y, h, **options) == same(y)


@given(problems(), st.integers(0, 399))
def test_weights_sum_to_one_and_the_own_weight_is_the_leverage(problem, row):
    x, _, h, options = problem
    is_row = np.arange(len(x)) == row % len(x)
    from_row, from_others = (
        fs.locpoly(x, is_row, h, **options),
        fs.locpoly(x, ~is_row, h, **options),
    )
    assert from_row + from_others == same(1)
    assert from_row[is_row] == same(fs.leverage(x, h, **options)[is_row])


@given(problems())
def test_row_order_changes_nothing(problem):
    x, y, h, options = problem
    order = np.random.default_rng(0).permutation(len(x))
    expected = fs.locpoly(x, y, h, **options)[order]
    if options["weights"] is not None:
        options["weights"] = options["weights"][order]
    assert fs.locpoly(x[order], y[order], h, **options) == same(expected)


@given(problems(), st.integers(-(2**20), 2**20), st.integers(-1000, 1000))
def test_exact_shifts_change_nothing(problem, x_shift, y_shift):
    x, y, h, options = problem
    shifted = fs.locpoly(x + x_shift, y + y_shift, h, **options)
    assert shifted - y_shift == same(fs.locpoly(x, y, h, **options))


@given(problems(), st.integers(-900, 900), st.integers(-900, 1020), st.integers(-900, 900))
def test_units_change_nothing(problem, x_power, y_power, w_power):
    x, y, h, options = problem
    expected, leverage = fs.locpoly(x, y, h, **options), fs.leverage(x, h, **options)
    if options["weights"] is not None:
        options["weights"] = options["weights"] * 2.0**w_power
    x, h = x * 2.0**x_power, h * 2.0**x_power
    assert fs.locpoly(x, y * 2.0**y_power, h, **options) / 2.0**y_power == same(expected)
    assert fs.leverage(x, h, **options) == same(leverage)


@given(problems())
def test_at_the_rows_is_the_fit(problem):
    x, y, h, options = problem
    assert fs.locpoly(x, y, h, at=x[::-2], **options) == same(fs.locpoly(x, y, h, **options)[::-2])


@given(
    st.sampled_from(sorted(DESIGNS)), st.sampled_from(list(fs.kernels.KERNELS)), st.floats(-5, 0)
)
@settings(max_examples=25)
def test_thread_count_changes_no_bit(design, kernel, log_h):
    rng = np.random.default_rng(0)
    x, y = DESIGNS[design](rng, 300_000), rng.normal(size=300_000)
    h = np.ptp(x) * 10**log_h
    with fs.threads(1):
        alone = fs.loclin(x, y, h, kernel=kernel)
    assert np.array_equal(fs.loclin(x, y, h, kernel=kernel), alone)
