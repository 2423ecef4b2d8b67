"""The Gaussian's leaves and uneven panels, against the oracle and against sorted rows."""

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._smoothers.local_polynomial.condensed import on_summary
from fastsmooth._smoothers.local_polynomial.routes import estimates
from tests.support.compiled import CONDENSE, PANELS, SORT
from tests.support.condensing import condensing
from tests.support.designs import DESIGNS, clusters, hostile_case
from tests.support.oracles.local_polynomial import assert_exact, assert_scores_exact


def widening(x, h):
    centre = np.median(x)
    return lambda points: np.hypot(h, (points - centre) / 10)


def small_case(seed, n):
    """Return hostile rows with an h that may vary, the options, and whether cells are used."""
    rng = np.random.default_rng(seed)
    design, degree = rng.choice([*DESIGNS]), int(rng.integers(4))
    (x, y, h), options = hostile_case(design, rng, n, "gaussian")
    h = widening(x, h) if rng.random() < 0.3 else h
    return (x, y, h), {**options, "degree": degree}, rng.random() < 0.5


# In the last five, rounding moves the nodes of a panel by a large share of its width.
@pytest.mark.parametrize("seed", [*range(60), 912, 942, 1780, 2425, 2897])
def test_values_meet_the_oracle(seed):
    data, options, with_cells = small_case(seed, 90)
    with condensing(with_cells):
        assert_exact(*data, **options)


@pytest.mark.parametrize("seed", [*range(16), 341, 368])
def test_scores_and_errors_meet_the_oracle(seed):
    data, options, with_cells = small_case(seed, 45)
    del options["at"]
    with condensing(with_cells):
        assert_scores_exact(*data, **options)


N = 200_000
SKEWED = {
    "lognormal": lambda rng: rng.lognormal(0, 2, N),
    "Cauchy": lambda rng: rng.standard_cauchy(N),
    "clusters": lambda rng: clusters(rng, N, 8, 1e-4),
    "a mass at zero": lambda rng: rng.exponential(size=N) * (rng.random(N) < 0.4),
    "heaps": lambda rng: rng.geometric(0.1, N) * 5.0,
}


def skewed_case(design):
    rng = np.random.default_rng(0)
    x = SKEWED[design](rng)
    central = np.ptp(np.quantile(x, [0.01, 0.99]))
    return x, np.sin(9 * x / central) + rng.normal(size=N), 0.02 * central


@pytest.mark.parametrize("design", SKEWED)
@pytest.mark.parametrize("is_varying", [False, True])
def test_every_point_of_a_skewed_design_gets_what_sorted_rows_give(
    design, is_varying, calls, monkeypatch
):
    x, y, h = skewed_case(design)
    h = widening(x, h) if is_varying else h
    fitted = fs.loclin(x, y, h)
    assert all(len(arguments[0].x) < N / 8 for arguments in calls[SORT])
    assert not is_varying or calls.among(CONDENSE, PANELS) == {CONDENSE, PANELS}
    chosen = np.argsort(x)[np.r_[:300, -300:0, 0:N:997]] if is_varying else slice(None)
    monkeypatch.setattr(estimates.Form, "is_analytic", False)  # No kernel is then condensed.
    expected = fs.loclin(x, y, h, at=x[chosen])
    np.testing.assert_allclose(fitted[chosen], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("design", SKEWED)
def test_results_do_not_depend_on_the_thread_count(design):
    x, y, h = skewed_case(design)

    def results():
        scores = fs.select_bandwidth(x, y, h * 2.0 ** np.arange(-2, 7), criterion="gcv").scores
        return np.concatenate([fs.loclin(x, y, h), fs.loclin(x, y, widening(x, h)), scores])

    with fs.threads(1):
        expected = results()
    assert np.array_equal(results(), expected)


def test_panels_serve_x_that_is_coarsely_rounded(monkeypatch):
    rng, solved, solve = np.random.default_rng(0), [], on_summary.solve_directly
    monkeypatch.setattr(
        on_summary, "solve_directly", lambda *given: solved.append(len(given[1])) or solve(*given)
    )
    x = 1.7e9 + rng.random(60_000)
    y = np.sin(9 * (x - 1.7e9)) + rng.normal(size=len(x))

    def h(t):
        return 0.01 + 0.02 * (t - 1.7e9)

    fitted = fs.loclin(x, y, h)
    assert sum(solved) < len(x) / 10
    assert fitted[:60] == pytest.approx(fs.reference.loclin(x, y, h, at=x[:60]), abs=1e-9)
