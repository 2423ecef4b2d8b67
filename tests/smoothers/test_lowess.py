"""LOWESS. The files named test_every_smoother hold more of its tests."""

import numpy as np
import pytest

import fastsmooth as fs
from tests.support.compiled import CAREFUL
from tests.support.designs import DESIGNS
from tests.support.oracles.checks import assert_fit_exact

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(400), RNG.normal(size=400)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("span", "degree", "iterations"), [(0.004, 1, 0), (0.3, 2, 1), (0.8, 0, 1)]
)
def test_the_lowess_sweep_agrees_with_fitting_each_point_alone(design, span, degree, iterations):
    rng = np.random.default_rng(2)
    x, y, w = DESIGNS[design](rng, 700), rng.standard_t(3, 700), rng.uniform(0.5, 2, 700)
    fit = fs.Lowess(span, degree, iterations).fit(x, y, weights=w)
    matrix = fit.matrix().toarray()
    rest = np.eye(700) - matrix
    assert np.all(np.abs(fit.fitted - matrix @ y) <= 1e-9 * np.ptp(y) * np.abs(matrix).sum(1))
    assert fit.leverage == pytest.approx(matrix.diagonal(), rel=1e-9, abs=0)
    if fit.df < 699:
        assert fit.sigma2 == pytest.approx(w @ (rest @ y) ** 2 / (w @ rest**2 @ (1 / w)), rel=1e-7)


def test_lowess_follows_a_cluster_at_the_edge_without_starting_afresh(calls):
    x = np.append(1e-7 * X, 0.1 + 1e-7 * X)
    y = np.append(NOISE, NOISE)
    expected = fs.reference.lowess(x, y, 0.7, iterations=0, at=x[::50])
    assert fs.lowess(x, y, 0.7, iterations=0)[::50] == pytest.approx(expected, rel=0, abs=1e-9)
    assert calls[CAREFUL]


def test_lowess_gives_derivatives():
    fit = fs.Lowess(0.2, degree=2).fit(X, 3 * X**2)
    assert (fit.predict(0.5, 1), fit.predict(0.5, 2)) == pytest.approx((3, 6))


def test_a_window_that_robustness_empties_keeps_its_fit():
    x, y = np.arange(60.0), 0.01 * NOISE[:60]
    y[27:34] += [9, -9, 9, -9, 9, -9, 9]
    smoother = fs.Lowess(0.1, iterations=2)
    assert_fit_exact(smoother, x, y, at=[29.5, 30.25])
    assert smoother.fit(x, y).predict(30) == pytest.approx(
        fs.lowess(x, y, 0.1, iterations=0, at=30)
    )


@pytest.mark.parametrize("span", [0.1, 0.2, 0.3, 0.5, 2 / 3, 1])
def test_a_step_stays_finite_and_symmetric(span):
    fitted = fs.lowess(np.linspace(0, 1, 24), [3] * 12 + [7] * 12, span)
    assert fitted + fitted[::-1] == pytest.approx(10, rel=0, abs=1e-9)


def test_a_span_is_a_share_and_not_a_number_of_rows():
    x = np.arange(100.0)
    for call in fs.lowess, fs.reference.lowess, lambda *data: fs.Lowess().select(x, x, data[2:]):
        with pytest.raises(ValueError, match=r"a span is a share of the rows, got 30; .* len\(x\)"):
            call(x, x, 30)
