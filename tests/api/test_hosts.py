"""The stat for seaborn and the method for plotnine, drawn by the real libraries."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plotnine as gg
import pytest
import seaborn.objects as so
from matplotlib import dates
from matplotlib.figure import Figure

import fastsmooth as fs
from fastsmooth.plotnine import smooth
from fastsmooth.seaborn import Smooth

pytestmark = pytest.mark.filterwarnings("ignore:The copy keyword")  # seaborn's own, from pandas
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 240)
DATA = pd.DataFrame(
    {
        "x": X,
        "y": np.exp(np.sin(X) + RNG.normal(0, 0.2, 240)),
        "w": RNG.uniform(1, 5, 240),
        "g": np.tile(["a", "b"], 120),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(X, "D"),
    }
)
ODD_GROUPS = pd.DataFrame(
    {"x": [1.0, 2, 3], "y": [1, np.nan, np.nan], "g": ["one", "none", "none"]}
)


def by_seaborn(data=DATA, facet=False, log=False, level=0.95, options=frozendict(), **variables):
    stat = Smooth(level=level, gridsize=80, **options)
    weight = {"weight": variables.pop("weight")} if "weight" in variables else {}
    plot = so.Plot(data, **{"x": "x", "y": "y"} | variables)
    plot = plot.add(so.Line(), stat, **weight).add(so.Band(), stat, **weight)
    plot = plot.facet("g") if facet else plot
    (plot.scale(x="log", y="log") if log else plot).on(figure := Figure()).plot()
    lines = [line.get_xydata() for ax in figure.axes for line in ax.lines]
    bands = [patch.get_xy() for ax in figure.axes for patch in ax.patches]
    return [[np.log10(each) if log else each for each in drawn] for drawn in (lines, bands)]


def by_plotnine(data=DATA, facet=False, log=False, level=0.95, options=frozendict(), **variables):
    plot = gg.ggplot(data, gg.aes(**{"x": "x", "y": "y"} | variables))
    plot += gg.geom_smooth(method=smooth, level=level, method_args=dict(options))
    plot += [gg.facet_wrap("g")] * facet + [gg.scale_x_log10(), gg.scale_y_log10()] * log
    plt.close(figure := plot.draw())
    lines = [line.get_xydata() for ax in figure.axes for line in ax.lines]
    return lines, [each.get_paths()[0].vertices for ax in figure.axes for each in ax.collections]


def assert_drawn(line, band, fit, level=0.95):
    np.testing.assert_allclose(line[:, 1], fit.predict(line[:, 0]), 1e-6, 1e-6)
    lower, upper = fit.interval(line[:, 0], level=level)
    assert (band[:, 1].min(), band[:, 1].max()) == pytest.approx((lower.min(), upper.max()), 1e-6)


each_host = pytest.mark.parametrize("draw", [by_seaborn, by_plotnine])


@each_host
def test_weights_the_level_and_options_are_followed(draw):
    [line], [band] = draw(weight="w", level=0.8, options={"degree": 2, "period": 6.3})
    assert_drawn(
        line,
        band,
        fs.LocalPolynomial(None, 2, period=6.3).fit(X, DATA.y.values, weights=DATA.w),
        0.8,
    )


@each_host
@pytest.mark.filterwarnings("ignore:Smoothing requires 2")
@pytest.mark.parametrize("split", [{"color": "g"}, {"facet": True}])
def test_each_group_gets_its_own_fit_and_odd_ones_draw_nothing(draw, split):
    drawn = draw(pd.concat([DATA, ODD_GROUPS], ignore_index=True), **split)
    lines, bands = ([each for each in kind if len(each)] for kind in drawn)
    for line, band, (_, rows) in zip(lines, bands, DATA.groupby("g"), strict=True):
        assert_drawn(line, band, fs.LocalPolynomial().fit(rows.x, rows.y.values))


@each_host
def test_the_fit_is_on_the_plot_s_scales(draw):
    [line], [band] = draw(log=True)
    assert_drawn(line, band, fs.LocalPolynomial().fit(np.log10(X), np.log10(DATA.y.values)))


@each_host
def test_dates_take_a_duration(draw):
    [line], [band] = draw(x="day", options={"h": "12h"})
    assert_drawn(line, band, fs.LocalPolynomial(0.5).fit(dates.date2num(DATA.day), DATA.y.values))


def test_seaborn_s_other_orientation_and_no_rows_at_all():
    plot = so.Plot(DATA, x="y", y="x").add(so.Line(), Smooth(0.5), orient="y")
    plot.add(so.Band(), Smooth(0.5), orient="y").on(figure := Figure()).plot()
    [ax], fit = figure.axes, fs.LocalPolynomial(0.5).fit(X, DATA.y.values)
    assert_drawn(ax.lines[0].get_xydata()[:, ::-1], ax.patches[0].get_xy()[:, ::-1], fit)
    assert not any(len(each) for kind in by_seaborn(ODD_GROUPS, color="g") for each in kind)


def test_seaborn_with_no_level_draws_the_same_curve():
    so.Plot(DATA, x="x", y="y").add(so.Line(), Smooth(level=None, gridsize=80)).on(
        figure := Figure()
    ).plot()
    assert np.array_equal(figure.axes[0].lines[0].get_xydata(), by_seaborn()[0][0])


def test_a_mistaken_option_is_refused_at_once():
    with pytest.raises(ValueError, match="kernel must be"):
        Smooth(kernel="bell")
