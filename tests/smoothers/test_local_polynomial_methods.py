"""Each method, and each switch between methods, at a size where it really runs."""

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._smoothers.local_polynomial.routes import estimates
from tests.support.compiled import (
    BUILD_TREE,
    CAREFUL,
    CONDENSE,
    DIRECT,
    EVALUATE_PIECES,
    MERGE_CELLS,
    MERGE_TIES,
    NARROW,
    PANELS,
    SINGLE_POINTS,
    SORT,
    SWEEP,
)
from tests.support.condensing import as_if_wide
from tests.support.designs import DESIGNS, clusters

N = 300_000
RNG = np.random.default_rng(0)
UNIFORM, NOISE, WEIGHTS = RNG.random(N), RNG.normal(size=N), RNG.uniform(0.5, 2, N)
SORTED, NORMAL, TIGHT = np.sort(UNIFORM), RNG.normal(size=N), clusters(RNG, N, 40, 1e-9)
FAR = np.append(UNIFORM[1:], 1e9)
HOLES = np.where(RNG.random(N) < 0.05, np.nan, 1.0)

CELLS = MERGE_CELLS, EVALUATE_PIECES
THEN_RAW = *CELLS, SINGLE_POINTS, CONDENSE, SWEEP
STEPS = (
    *CELLS,
    SINGLE_POINTS,
    CONDENSE,
    DIRECT,
    PANELS,
    SORT,
    MERGE_TIES,
    SWEEP,
    CAREFUL,
    BUILD_TREE,
)
POLYNOMIAL = {"kernel": "epanechnikov"}

CASES = {
    "cells, shuffled": (UNIFORM, 0.01, {}, {*CELLS}),
    "cells, sorted": (SORTED, 0.01, {"weights": WEIGHTS}, {*CELLS}),
    "cells, many tiles": (UNIFORM, 3e-4, {}, {*CELLS}),
    "cells, other points": (UNIFORM, 0.01, {"at": SORTED[::2]}, {*CELLS}),
    "cells, missing weights": (SORTED, 0.01, {"weights": HOLES}, {*CELLS}),
    "cells, then the ends": (UNIFORM, 0.003, {"degree": 3}, {*THEN_RAW, SORT}),
    "cells, then sparse tails": (NORMAL, 0.003, {}, {*THEN_RAW, CAREFUL}),
    "cells, then an outlier": (FAR, 0.01, {}, {*THEN_RAW, CAREFUL}),
    "panels, one cluster": (UNIFORM, 1e4, {}, {CONDENSE, DIRECT, PANELS}),
    "too many cells": (UNIFORM, 2e-5, {}, {SORT, SWEEP}),
    "too large an offset": (1e12 + SORTED, 0.01, {}, {MERGE_TIES, SWEEP}),
    "sweep, sorted": (SORTED, 0.01, POLYNOMIAL, {SWEEP}),
    "sweep, shuffled": (UNIFORM, 0.01, {"kernel": "tricube", "weights": WEIGHTS}, {SORT, SWEEP}),
    "sweep, whole range": (SORTED, 2.0, {"kernel": "triangular"}, {SWEEP}),
    "sweep, few points": (SORTED, 0.1, {"at": UNIFORM[:50], **POLYNOMIAL}, {SWEEP}),
    "sweep, missing x": (UNIFORM * HOLES, 0.01, POLYNOMIAL, {SORT, SWEEP}),
    "careful, tiny windows": (SORTED, 3e-6, POLYNOMIAL, {SWEEP, CAREFUL}),
    "careful, ties": (np.floor(5 * UNIFORM), 0.5, POLYNOMIAL, {SORT, MERGE_TIES, SWEEP, CAREFUL}),
    "tree": (FAR, 2e9, {"degree": 3, "kernel": "tricube"}, {SORT, SWEEP, CAREFUL, BUILD_TREE}),
    "panels, an outlier": (FAR, 1e9, {"degree": 3}, {CONDENSE, DIRECT, PANELS}),
    "tree, clusters": (
        TIGHT,
        0.03,
        {"degree": 3, "weights": WEIGHTS, **POLYNOMIAL},
        {SORT, MERGE_TIES, SWEEP, CAREFUL, BUILD_TREE},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_path_is_taken_and_right(case, calls):
    x, h, options, expected = CASES[case]
    fitted = fs.locpoly(x, NOISE, h, **options)
    with as_if_wide():
        calls.clear()
        np.testing.assert_allclose(fs.locpoly(x, NOISE, h, **options), fitted, 0, 1e-9)
    assert calls.among(*STEPS) == expected
    points = options.get("at", x)
    assert np.array_equal(np.isnan(fitted), np.isnan(points))
    chosen = np.argsort(points)[np.r_[:3, -3:0, 5 : len(points) : len(points) // 8]]
    reference = fs.reference.locpoly(x, NOISE, h, **{**options, "at": points[chosen]})
    assert fitted[chosen] == pytest.approx(reference, rel=0, abs=1e-9, nan_ok=True)


def test_narrow_windows_and_few_rows_need_only_the_narrow_method(kernel, calls):
    fs.loclin(SORTED, NOISE, 4 / N / fs.kernels.KERNELS[kernel].radius, kernel=kernel)
    fs.LocalPolynomial(kernel=kernel).fit(UNIFORM[:200], NOISE[:200]).interval()
    assert calls.among(NARROW, SWEEP, DIRECT, *CELLS) == {NARROW}


@pytest.mark.parametrize("design", DESIGNS)
def test_every_point_of_a_large_fit_reproduces_a_line(design, kernel):
    x = DESIGNS[design](np.random.default_rng(1), 100_000)
    y = (x - x.min()) / np.ptp(x)
    for fraction in 1e-3, 0.3:
        assert np.abs(fs.loclin(x, y, fraction * np.ptp(x), kernel=kernel) - y).max() < 1e-9


def test_cover_grows_when_a_window_has_many_items(calls):
    x = np.append(np.linspace(4, 12, 3000), 0.0)
    weights = np.append(np.ones(3000), 1e12)
    fitted = fs.locpoly(x, NOISE[: len(x)], 1.0, degree=3, at=[0.0, 4.0, 4.1], weights=weights)
    assert len(calls[CAREFUL]) > 1
    reference = fs.reference.locpoly(
        x, NOISE[: len(x)], 1.0, degree=3, at=[0.0, 4.0, 4.1], weights=weights
    )
    assert fitted == pytest.approx(reference, rel=0, abs=1e-9)


CROWDED = {
    "clusters": (clusters(RNG, N, 6, 1e-6), 0.01),
    "clusters one window apart": (np.floor(4 * UNIFORM) * 0.08 + 1e-7 * NORMAL, 0.01),
    "a heavy tail's core": (RNG.standard_cauchy(N), 300.0),
    "an offset": (1e6 + clusters(RNG, N, 3, 1e-5), 0.02),
}


@pytest.mark.parametrize("case", CROWDED)
def test_crowded_points_get_what_sorted_rows_give(case, degree, monkeypatch):
    def outputs():
        fit = fs.LocalPolynomial(h, degree).fit(x, NOISE, weights=WEIGHTS)
        return fit.fitted, fit.predict(deriv=degree), fit.leverage, fit.se(), fit.sigma2

    x, h = CROWDED[case]
    fitted, slopes, leverage, errors, sigma2 = outputs()
    monkeypatch.setattr(estimates.Form, "is_analytic", False)  # No kernel is then condensed.
    expected = outputs()
    np.testing.assert_allclose(fitted, expected[0], rtol=0, atol=1e-9)
    np.testing.assert_allclose(slopes, expected[1], rtol=1e-8, atol=1e-8 / h**degree)
    np.testing.assert_allclose(leverage, expected[2], rtol=1e-9)
    np.testing.assert_allclose(errors, expected[3], rtol=1e-6)
    assert sigma2 == pytest.approx(expected[4], rel=1e-9)


def test_a_fit_sorts_only_its_sparse_tails(calls):
    fit = fs.LocalPolynomial(0.05).fit(NORMAL, NOISE)
    assert fit.gcv == pytest.approx(fs.gcv(NORMAL, NOISE, 0.05), rel=1e-12)
    assert np.isfinite(fit.fitted).all()
    assert calls[NARROW]
    assert not calls[SORT]
