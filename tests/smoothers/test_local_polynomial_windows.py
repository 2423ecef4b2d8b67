"""Windows on a circle, and windows on one side."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastsmooth as fs

CUTS = [{"period": 24}, {"side": "past"}, {"side": "future"}]


def rows(n, is_tied=False):
    rng = np.random.default_rng(n)
    x = rng.integers(0, 72, n) * 1.0 if is_tied else rng.uniform(-20, 50, n)
    return x, np.sin(x * np.pi / 12) + rng.normal(0, 0.3, n), rng.lognormal(size=n)


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize(("n", "is_tied"), [(9, False), (150, True), (3000, False)])
@pytest.mark.parametrize("h", [1.3, 40.0, lambda t: 2 + np.sin(t * np.pi / 12)])
def test_every_kernel_matches_the_reference(kernel, cut, n, is_tied, h):
    x, y, w = rows(n, is_tied)
    for degree, deriv in (0, 0), (1, 0), (3, 1):
        options = {"degree": degree, "deriv": deriv, "kernel": kernel, "weights": w, **cut}
        expected = fs.reference.locpoly(x, y, h, at=x[:9], **options)
        np.testing.assert_allclose(fs.locpoly(x, y, h, **options)[:9], expected, 1e-8, 1e-8)


@pytest.mark.parametrize("h", [0.2, 1.49, 5.0])
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_period_is_the_textbook_fit_to_the_nearest_images(h, is_tied):
    x, y, _ = rows(40_000, is_tied)
    for point in 0, 23, -37, 1000:
        d = (x - point + 12) % 24 - 12
        line = np.polyfit(d, y, 1, w=np.exp(-((d / h) ** 2) / 4) * (np.abs(d) <= 8 * h))
        assert fs.loclin(x, y, h, period=24, at=point) == pytest.approx(line[1], abs=1e-9)


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("h", [1.0, 6.0])
def test_a_fit_s_parts_follow_from_its_matrix(cut, h):
    x, y, w = rows(120)
    fit = fs.LocalPolynomial(h, 0, **cut).fit(x, y, weights=w)
    matrix = fit.matrix().toarray()
    np.testing.assert_allclose([matrix @ y, np.diag(matrix)], [fit.fitted, fit.leverage], atol=1e-9)
    variances = matrix**2 @ (1 / w)
    sigma2 = w @ fit.residuals**2 / (120 - 2 * np.trace(matrix) + w @ variances)
    np.testing.assert_allclose(fit.se(variance="constant") ** 2, sigma2 * variances, 1e-7)
    for row in x.argsort()[[30, 60]]:
        others = np.arange(120) != row
        without = fs.nadaraya_watson(x[others], y[others], h, at=x[row], weights=w[others], **cut)
        assert fit.loo_residuals[row] == pytest.approx(y[row] - without)


@pytest.mark.parametrize("cut", CUTS)
def test_holes_follow_the_reference(cut):
    x, y, _ = rows(200)
    y[(x % 24 > 20) | (x % 24 < 3) | (np.arange(200) % 5 == 0)] = np.nan
    found = fs.loclin(x, y, 0.6, **cut)
    np.testing.assert_allclose(found, fs.reference.loclin(x, y, 0.6, **cut), 1e-8, 1e-8)
    assert 0 < np.isnan(found).sum() < np.isnan(y).sum()


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("h", [0.05, 2.0])
def test_no_later_row_changes_an_earlier_value(kernel, n, h):
    x, y, _ = rows(n)
    before = fs.loclin(x, y, h, kernel=kernel, side="past")[x < 10]
    wild = fs.loclin(x, np.where(x < 10, y, 1e15), h, kernel=kernel, side="past")
    np.testing.assert_allclose(wild[x < 10], before, 0, 1e-9)
    np.testing.assert_allclose(
        fs.loclin(x[x < 10], y[x < 10], h, kernel=kernel, side="past"), before, 0, 1e-9
    )


def test_the_two_sides_measure_a_jump():
    x = np.linspace(-1, 1, 200)
    past, future = (
        fs.loclin(x, x + 3 * (x > 0), 0.1, at=0, side=side) for side in ("past", "future")
    )
    assert future - past == pytest.approx(3)


def test_the_automatic_one_sided_h_predicts_best():
    x = np.arange(400.0)
    y = np.sin(x / 30) + np.random.default_rng(0).normal(0, 0.3, 400)
    chosen = fs.LocalPolynomial(side="past").fit(x, y).smoother
    assert chosen.profile is None

    def error(h):
        return np.mean(fs.LocalPolynomial(h, side="past").fit(x, y).loo_residuals[9:] ** 2)

    assert error(chosen.h) < 1.01 * min(map(error, np.geomspace(1, 100, 20)))


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("is_tied", [False, True])
def test_the_automatic_cycle_joins_up_and_its_band_covers(n, is_tied):
    x, y, _ = rows(n, is_tied)
    fit, at = fs.LocalPolynomial(period=24).fit(x, y), np.linspace(0, 24, 49)
    ends = [-1e-7, 1e-7, 48 - 1e-7]
    assert np.ptp(fit.predict(ends)) < (1e-6 if n > 60 else 0.01)
    assert np.ptp(fit.bandwidth(ends)) < 1e-6
    lower, upper = fit.interval(at, kind="simultaneous")
    assert np.mean((lower < np.sin(at * np.pi / 12)) & (np.sin(at * np.pi / 12) < upper)) > 0.95
    np.testing.assert_allclose(fit.smoother.fit(x + 240, y).fitted, fit.fitted, atol=1e-7)
    drawn = fit.plot(Figure().subplots()).lines[0].get_xdata()
    assert 0 <= drawn.min() < 2 < 22 < drawn.max() <= 24


def test_phases_that_differ_by_rounding_are_one():
    months, y = np.arange(480), np.random.default_rng(0).normal(size=480)
    means = np.tile(y.reshape(-1, 12).mean(axis=0), 40)
    np.testing.assert_allclose(fs.loclin(1950 + months / 12, y, 0.001, period=1), means, atol=1e-12)


def test_a_period_of_dates_is_elapsed_time():
    times = pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Paris")
    y = np.random.default_rng(0).normal(size=300)
    np.testing.assert_allclose(
        fs.loclin(times, y, "1h", period="1D"), fs.loclin(range(300), y, 1, period=24)
    )
    on_clocks = fs.loclin(times.tz_localize(None), y, "1h", period="1D")
    np.testing.assert_allclose(on_clocks, fs.loclin(times.hour, y, 1, period=24))
    with pytest.raises(TypeError, match="period needs a unit"):
        fs.loclin(times, y, "1h", period=24)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": 0}, "period must be"),
        ({"period": 1e-15}, "may be at most"),
        ({"side": "left"}, "side must be one of"),
        ({"period": 1, "min_neighbors": 3}, "cannot go with period or side"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fs.LocalPolynomial(1.0, **options).fit([1, 2], [1, 2])


@pytest.mark.parametrize("of_days", [0, 3])
def test_the_band_allows_for_days_that_run_high_together(of_days):
    rng, hours = np.random.default_rng(0), np.arange(24 * 200)
    y = (
        np.sin(hours * np.pi / 12)
        + rng.normal(size=4800)
        + of_days * rng.normal(size=200).repeat(24)
    )
    fit = fs.LocalPolynomial(period=24).fit(hours, y)
    variance = np.sum(fit.matrix(12).toarray() ** 2) + of_days**2 / 200
    assert fit.se(12) == pytest.approx(np.sqrt(variance), rel=0.35)
    assert fit.plot(Figure().subplots()).lines[0].get_xdata()[-1] == 24
