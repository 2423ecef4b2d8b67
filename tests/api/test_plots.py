"""What the pictures hold."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.contour import ContourSet

import fastsmooth as fs
from tests.support.examples import SMOOTHERS, W, X, Y


@pytest.fixture(autouse=True)
def figures_are_drawn_and_closed():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def drawn(ax, kind):
    return [artist for artist in ax.collections if isinstance(artist, kind)]


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_the_data_the_curve_and_the_band_are_drawn_with_a_blank_in_a_gap(smoother):
    x = X + 0.4 * (X > 0.5)
    fit = smoother.fit(x, np.where(W > 1.9, np.nan, Y))
    ax = fit.plot()
    places, curve = ax.lines[0].get_data()
    in_gap = (x[(X <= 0.5) & (W <= 1.9)].max() < places) & (
        places < x[(X > 0.5) & (W <= 1.9)].min()
    )
    assert np.array_equal(np.isnan(curve), in_gap)
    assert curve[~in_gap] == pytest.approx(fit.predict(places[~in_gap]))
    assert len(drawn(ax, PathCollection)[0].get_offsets()) == fit.n
    outline = np.vstack([path.vertices for path in drawn(ax, PolyCollection)[0].get_paths()])
    ends = np.array(fit.interval(outline[:, 0]))
    assert np.abs(ends - outline[:, 1]).min(axis=0).max() < 1e-9


def test_a_calm_curve_reaches_the_last_rows_of_a_tail():
    x = np.append(X, [1.3, 1.7])
    assert np.isfinite(fs.LocalPolynomial(1.0).fit(x, x).plot().lines[0].get_ydata()).all()
    assert np.isnan(fs.LocalPolynomial(0.01).fit(x, x).plot().lines[0].get_ydata()).any()


def test_many_rows_are_shaded_but_lone_ones_and_narrow_peaks_show():
    x = np.arange(200_000.0)
    y = np.sin(x) / 100 + 5 * np.exp(-((x - 77_777) ** 2) / 50)
    ax = fs.LocalPolynomial(1.0).fit(x, y).plot(plt.subplots()[1], kind=None)
    assert drawn(ax, QuadMesh)[0].get_array().sum() == len(x)
    assert 0 < len(drawn(ax, PathCollection)[0].get_offsets()) < 50
    assert ax.lines[0].get_ydata().max() == pytest.approx(5, rel=0.05)
    assert not drawn(ax, PolyCollection)


def test_a_derivative_is_drawn_alone_and_at_huge_integers():
    x = 2**60 + np.arange(0, 10**10, 10**8)
    ax = fs.LocalPolynomial(5e8).fit(x, np.arange(100) / 10).plot(deriv=1)
    assert ax.lines[0].get_xdata()[[0, -1]] == pytest.approx(x[[0, -1]], rel=1e-15)
    assert ax.lines[0].get_ydata() == pytest.approx(1e-9)
    assert not drawn(ax, PathCollection)


def test_a_wild_band_does_not_flatten_the_rest():
    ax = fs.Spline(40).fit(X[:50], Y[:50]).plot()
    curve = ax.lines[0].get_ydata()
    assert np.ptp(ax.get_ylim()) < 1.7 * np.ptp(np.append(curve[curve == curve], Y[:50]))


@pytest.mark.parametrize("smoother", [fs.LocalPolynomial(0.2), *SMOOTHERS[-2:]])
def test_two_columns_give_a_map_that_is_blank_far_from_the_rows(smoother):
    x = np.column_stack([X, X + W / 10])
    [contours] = drawn(smoother.fit(x, X).plot(), ContourSet)
    assert -0.2 < contours.levels[0] < 0.2 < 0.8 < contours.levels[-1] < 1.2
    corners = np.vstack([path.vertices for path in contours.get_paths()])
    assert np.abs(corners[:, 1] - corners[:, 0]).max() < 0.4


@pytest.mark.parametrize("column", [0, 1])
def test_a_column_with_few_values_gets_a_curve_for_each(column):
    x = np.roll(np.column_stack([W.round(), X]), column, axis=1)
    fit = fs.LocalPolynomial().fit(x, Y + W.round())
    ax, values = fit.plot(), np.unique(W.round())
    assert [line.get_label() for line in ax.lines] == [f"{value:g}" for value in values]
    places, curve = ax.lines[-1].get_data()
    at = np.roll(np.column_stack([0 * places + values[-1], places]), column, axis=1)
    assert curve == pytest.approx(fit.predict(at))


def test_a_column_of_whole_numbers_gets_a_whole_map():
    x = np.random.default_rng(0).random((30_000, 2)) * [10, 1]
    x[:, 0] = x[:, 0].round()
    [contours] = drawn(fs.LocalPolynomial([2, 0.2]).fit(x, x[:, 1]).plot(), ContourSet)
    assert any(path.contains_point((4.5, 0.52)) for path in contours.get_paths())


@pytest.mark.parametrize("x", [[3], [3, 3, 3], [[1, 2]], [[1, 2], [1, 3]], [1, 2] * 4000])
def test_degenerate_data_is_drawn(x):
    assert fs.LocalPolynomial(1.0).fit(x, np.ones(len(x))).plot().collections


@pytest.mark.parametrize("smoother", [fs.LocalPolynomial(), fs.Spline(), fs.NearestNeighbors()])
def test_the_best_candidate_is_marked(smoother):
    selection = smoother.select(X, Y, criterion="gcv")
    curve, mark, _ = selection.plot().lines
    assert np.array_equal(curve.get_xdata(), selection.grid)
    assert np.ravel(mark.get_data()).tolist() == [selection.best, selection.scores.min()]


def test_candidates_for_several_columns_are_placed_by_their_degrees_of_freedom():
    selection = fs.select_bandwidth(np.column_stack([X, W]), Y)
    mark = selection.plot().lines[1]
    assert mark.get_xdata() == selection.df[selection.scores.argmin()]


def test_what_cannot_be_drawn_is_refused_before_a_figure_opens():
    fit = fs.LocalPolynomial(1.0).fit(X, Y)
    with pytest.raises(ValueError, match="one or two columns"):
        fs.LocalPolynomial(1.0).fit(np.column_stack([X, W, X * W]), Y).plot()
    with pytest.raises(TypeError, match="ax must be"):
        fit.plot("left")
    with pytest.raises(ValueError, match="level"):
        fit.plot(level=2)
    assert not plt.get_fignums()
